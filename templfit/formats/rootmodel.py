"""HistFactory as ROOT builds it, which XML and HS3 share: its parameter names, gammas and settings."""

import itertools
import re
from collections.abc import Collection, Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.jsontext import Document
from templfit.formats.aliases import Modifiers
from templfit.formats.losses import Losses
from templfit.workspace.channels import Channel
from templfit.workspace.extensions import TEMPLFIT_VERSION
from templfit.workspace.parameters import ParameterSet
from templfit.workspace.workspace import Workspace


def gamma_names(stem: str, shape: Sequence[int]) -> list[str]:
    """ROOT's names for per-bin parameters, in the order of our bins."""
    return [f"gamma_{stem}_bin_{'_'.join(map(str, index))}" for index in itertools.product(*map(range, shape))]


def relative_widths(item: ParameterSet, channel: Channel) -> tuple[Array, slice]:
    """The widths of a channel's gammas, with 0 where one is fixed for want of an error; and their components."""
    part = slice(first := item.offsets.get(channel.name, 0), first + channel.bins)
    if item.constraint == "none":
        return np.zeros(channel.bins), part
    widths = np.array(item.factors[part]) ** -0.5 if item.constraint == "poisson" else np.array(item.sigmas[part])
    return np.where(np.array(item.fixed[part]) & (widths == 1), 0.0, widths), part


def check_root_names(workspace: Workspace, losses: Losses) -> None:
    names = [name for channel in workspace.channels for name in (channel.name, *(s.name for s in channel.samples))]
    for name in dict.fromkeys([*names, *workspace.declared.sets]):
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            losses.impossible("this name, which ROOT cannot use; rename it", repr(name))
    sets = workspace.declared.sets
    for name, item in sets.items():
        reserved = re.fullmatch(r"Lumi|nominalLumi|lumi_value|nom_.*|obs_[xyz]_.*|gamma_.*_bin_[\d_]+", name)
        taken = item.types == ["normfactor"] and (reserved or (name.startswith("alpha_") and name[6:] in sets))
        if (
            taken
            or name == "lumi_pull"
            or (item.per_bin and name in (f"stat_{c.name}" for c in workspace.channels) and item.types != ["staterror"])
        ):
            losses.impossible("this name, which ROOT gives to something else; rename it", repr(name))


def channel_edges(channel: Channel) -> list[Array]:
    return [np.array(axis["edges"], float) for axis in channel.spec.get("axes", [{"edges": range(channel.bins + 1)}])]


def channel_staterror(channel: Channel) -> str | None:
    """The name of the one staterror that ROOT allows a channel. Further ones must be written as shared ShapeSys."""
    return next(
        (spec["name"] for sample in channel.samples for spec in sample.others if spec["type"] == "staterror"), None
    )


def gamma_stem(item: ParameterSet, channel: Channel, is_staterror: bool) -> str:
    """What ROOT's names for these gammas start with. Equal stems are shared."""
    return (
        f"stat_{channel.name}"
        if is_staterror
        else f"{item.name}_{channel.name}"
        if len(item.offsets) > 1
        else item.name
    )


def staterror_shares(item: ParameterSet, channel: Channel) -> Array:
    """The relative error to give every carrier, so that they add up to the width that the settings made."""
    carriers = [
        sample.nominal for sample in channel.samples if any(spec["name"] == item.name for spec in sample.others)
    ]
    spread, widths = np.sqrt(np.square(carriers).sum(axis=0)), relative_widths(item, channel)[0]
    shares: Array = np.divide(widths * np.abs(np.sum(carriers, axis=0)), spread, out=0 * widths, where=spread > 0)
    return shares


def centred(item: ParameterSet) -> bool:
    """Whether a gamma's constraint is one that ROOT has: Gaussian or Poisson, around 1."""
    wanted = {"gaussian": [1.0] * item.size, "poisson": item.factors, "none": item.auxdata}.get(item.constraint)
    return wanted is not None and not item.sigmas_low and bool(np.allclose(item.auxdata, wanted, rtol=1e-12))


class RootModel:
    """Collects a workspace document. Parameters get pyhf's names, and can be found by ROOT's."""

    def __init__(self) -> None:
        self.formulas: dict[str, str] = {}
        self.modifiers = Modifiers(self.formulas)
        self.settings: dict[str, Document] = {}
        self.components: dict[str, tuple[str, int]] = {}
        self.channels: list[Document] = []
        self.observations: list[Document] = []
        self._shape_uses: dict[str, list[tuple[Document, Document, Array]]] = {}

    def declare(self, root_names: Sequence[str], preferred: str, **setting: object) -> str:
        """Our name for a parameter or a set of gammas. The first declaration holds."""
        if root_names[0] in self.components:
            name = self.components[root_names[0]][0]
            if [self.components.get(root) for root in root_names] != [
                (name, k) for k in range(len(self.settings[name]["inits"]))
            ]:
                raise InputError(f"{preferred!r} is shared between unequal sets of bins")
            return name
        candidates = itertools.chain([preferred, root_names[0]], (f"{preferred}_{k}" for k in itertools.count(2)))
        name = next(name for name in candidates if name not in self.settings and name not in self.formulas)
        self.settings[name] = {"name": name, **setting, "fixed": setting.get("fixed", [False] * len(root_names))}
        self.components.update({root: (name, k) for k, root in enumerate(root_names)})
        return name

    def systematic(self, root_name: str) -> str:
        return self.declare([root_name], root_name.removeprefix("alpha_"), inits=[0.0], bounds=[[-5.0, 5.0]])

    def _gamma_setting(self, widths: Array, constraint: str, threshold: float) -> Document:
        usable = widths > 0
        return {
            "inits": [1.0] * len(widths),
            "bounds": [[0.0, high] for high in np.where(usable, 1 + 5 * widths, 10.0).tolist()],
            "fixed": (~usable | (widths < threshold)).tolist(),
            "constraint": constraint,
        }

    def add_staterror(
        self,
        channel: str,
        carriers: list[tuple[Document, Array]],
        root_names: list[str],
        constraint: str,
        threshold: float,
    ) -> None:
        """``carriers`` are samples with their absolute errors."""
        total = np.sum([sample["data"] for sample, _ in carriers], axis=0)
        error = np.sqrt(np.sum([errors**2 for _, errors in carriers], axis=0))
        widths = np.divide(error, np.abs(total), out=np.zeros(len(total)), where=total != 0)
        name = self.declare(root_names, f"staterror_{channel}", **self._gamma_setting(widths, constraint, threshold))
        for sample, errors in carriers:
            self.modifiers.attach(sample, name, "staterror", np.abs(errors).tolist())

    def add_shapesys(self, sample: Document, name: str, root_names: list[str], widths: Array, constraint: str) -> None:
        """``widths`` are relative. It stays a constrained shapefactor unless it turns out to be one sample's own."""
        setting = self._gamma_setting(widths, constraint, 0.0) | {"sigmas": np.where(widths > 0, widths, 1.0).tolist()}
        name = self.declare(root_names, name, **setting)
        self.modifiers.attach(sample, name, "shapefactor")
        self._shape_uses.setdefault(name, []).append((sample, sample["modifiers"][-1], widths))

    def add_shapefactor(
        self, sample: Document, name: str, root_names: list[str], inits: list[float], fixed: bool
    ) -> None:
        bounds = [[0.0, max(1000.0, init)] for init in inits]
        name = self.declare(root_names, name, inits=inits, bounds=bounds, fixed=[fixed] * len(inits), open_above=True)
        self.modifiers.attach(sample, name, "shapefactor")

    def add_channel(self, name: str, samples: list[Document], counts: Array, edges: Sequence[Array]) -> None:
        for sample in samples:
            if any(modifier["type"] == "histosys" for modifier in sample["modifiers"]):
                sample["floor"] = 0.0
        self.channels.append({"name": name, "samples": samples, "axes": [{"edges": axis.tolist()} for axis in edges]})
        self.observations.append({"name": name, "data": counts.tolist()})

    def adjust(self, root_name: str, key: str, value: object) -> None:
        name, index = self.components[root_name]
        self.settings[name][key][index] = value

    def label(self, root_name: str) -> str:
        name, index = self.components.get(root_name, (root_name, 0))
        return f"{name}[{index}]" if root_name.startswith("gamma_") and name != root_name else name

    def measurement(self, name: str, pois: Sequence[str], in_pdfs: Collection[str] = ()) -> Document:
        for set_name, [(sample, modifier, widths), *others] in self._shape_uses.items():
            if not others and (np.array(sample["data"])[widths > 0] != 0).all():
                modifier.update(type="shapesys", data=(widths * np.abs(sample["data"])).tolist())
                del self.settings[set_name]["sigmas"]
        used, settings = self.modifiers.used_names(), []
        for setting in (setting for key, setting in self.settings.items() if key in used or key in in_pdfs):
            fixed = setting.pop("fixed")
            settings.append({**setting, **({"fixed": all(fixed) or fixed} if any(fixed) else {})})
        labels = [self.label(poi) for poi in pois]
        return {"name": name, "config": {"poi": labels if len(labels) > 1 else "".join(labels), "parameters": settings}}

    def document(self, measurements: list[Document]) -> Document:
        parts = {"channels": self.channels, "observations": self.observations, "measurements": measurements}
        return {**parts, **self.modifiers.formula_list(), "version": TEMPLFIT_VERSION}
