"""The chosen measurement as a <Measurement>, with the luminosity."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from templfit.formats.losses import Losses
from templfit.formats.rootmodel import LUMI_TOP, Component
from templfit.formats.rootwriting import LUMI_PULL, LUMI_VALUE
from templfit.model.declared_model import DeclaredModel
from templfit.model.modifiers import Lumi, NormFactor

_PULL_REACH = 100.0  # sigmas; a function's dependents need a range, and no fit comes near this one
_ANY_ERROR = 0.1  # for a Lumi that has no constraint, and is fixed by a ParamSetting


class MeasurementWriter:
    """ROOT's Lumi scales every sample. One that only some have is a function of a unit Gaussian without effect."""

    def __init__(self, model: DeclaredModel, losses: Losses) -> None:
        self._model = model
        self._sets = model.declared.sets
        self._losses = losses
        self._lumi = next((item for item in self._sets.values() if item.types == (Lumi.kind,)), None)
        self.has_root_lumi = all(sample.of_kind(Lumi) for channel in model.channels for sample in channel.samples)
        lumi = self._lumi
        if lumi and not lumi.fixed[0] and (lumi.constraint != "gaussian" or lumi.sigmas_low):
            losses.impossible("a luminosity without a plain Gaussian constraint", "'lumi'")

    def functions(self) -> list[Element]:
        lumi = self._lumi
        if lumi is None or self.has_root_lumi:
            return []
        self._losses.minor(f"a lumi on only some samples becomes a function of the systematic {LUMI_PULL}", "'lumi'")
        is_constant = lumi.fixed[0] or lumi.constraint != "gaussian"
        centre = float(lumi.inits[0] if is_constant else lumi.auxdata[0])
        sigma = 0.0 if is_constant else float(lumi.sigmas[0])
        pulls = [(bound - centre) / sigma for bound in lumi.limits()] if sigma else [-_PULL_REACH, _PULL_REACH]
        low, high = np.clip(pulls, -_PULL_REACH, _PULL_REACH).tolist()
        start = min(max(0.0, low), high)
        expression = f"{centre!r}+{sigma!r}*alpha_{LUMI_PULL}"
        dependents = f"alpha_{LUMI_PULL}[{start!r},{low!r},{high!r}]"
        return [Element("Function", Name=LUMI_VALUE, Expression=expression, Dependents=dependents)]

    def element(self, parameters: Mapping[str, Component]) -> Element:
        """``parameters`` are those of the channels, by ROOT's names."""
        lumi = self._lumi if self.has_root_lumi else None
        centre = (lumi.auxdata or lumi.inits)[0] if lumi else 1.0
        error = lumi.sigmas[0] / centre if lumi and lumi.constraint != "none" else 0.0
        element = Element(
            "Measurement",
            Name=self._model.measurement,
            Lumi=repr(centre),
            LumiRelErr=repr(error or _ANY_ERROR),
            ExportOnly="True",
        )
        SubElement(element, "POI").text = " ".join(self._root_pois(parameters))
        if lumi:
            parameters = {**parameters, "Lumi": Component(lumi.name, 0)}
            self._losses.bounds(lumi, 0, LUMI_TOP * centre, open_above=True)

        fixed = [root_name for root_name, (name, position) in parameters.items() if self._sets[name].fixed[position]]
        if lumi is None:
            fixed.append("Lumi")
        if fixed:
            SubElement(element, "ParamSetting", Const="True").text = " ".join(fixed)
        for root_name, (name, position) in parameters.items():
            item = self._sets[name]
            has_its_start = item.types == (NormFactor.kind,)
            if not has_its_start and item.inits[position] != _default_start(root_name, centre):
                SubElement(element, "ParamSetting", Val=repr(item.inits[position])).text = root_name
        return element

    def _root_pois(self, parameters: Mapping[str, Component]) -> list[str]:
        root_names = {component: root_name for root_name, component in parameters.items()}
        pois = []
        for label in self._model.pois:
            if found := self._model.declared.components.get(label):
                item, position = found
                pois.append(root_names.get(Component(item.name, position), label))
            else:
                pois.append(label)
        return pois


def _default_start(root_name: str, lumi: float) -> float:
    if root_name.startswith("alpha_"):
        return 0
    return lumi if root_name == "Lumi" else 1
