"""The distributions of the type histfactory_dist as channels."""

import math

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, choose
from templfit.base.jsontext import Document
from templfit.expression import quote
from templfit.formats.drafts import SampleDraft
from templfit.formats.hs3.data import counts_in
from templfit.formats.hs3.entries import axis_edges, check_keys, inside, is_number, term
from templfit.formats.hs3.functions import last_axis_fastest
from templfit.formats.hs3.graph import bin_centres
from templfit.formats.hs3.interpolation import (
    ADDITIVE_SCHEMES,
    NUMBER_SCHEMES,
    Variation,
    interpolated,
    scheme_of,
)
from templfit.formats.hs3.symbols import Symbols
from templfit.formats.rootmodel import Carrier, gamma_names
from templfit.model.measurements import Constraint, Setting
from templfit.model.modifiers import Formula, HistoSys, Lumi, NormFactor, NormSys
from templfit.model.modifiers.histosys import HistoSysData
from templfit.model.modifiers.normsys import NormSysData

_ONE_PARAMETER = ("parameter", "constraint", "constraint_type", "constraint_name")
_PER_BIN = ("parameters", "constraint", "constraint_type")
_MODIFIER_KEYS = {
    "normfactor": _ONE_PARAMETER,
    "custom": _ONE_PARAMETER,
    "normsys": (*_ONE_PARAMETER, "data", "interpolation"),
    "histosys": (*_ONE_PARAMETER, "data", "interpolation"),
    "shapesys": (*_PER_BIN, "data"),
    "shapefactor": (*_PER_BIN, "data"),
    "staterror": _PER_BIN,
}
_GAMMA_CONSTRAINTS: dict[str, Constraint] = {
    "Gauss": "gaussian",
    "Gaussian": "gaussian",
    "Poisson": "poisson",
    "Const": "gaussian",
}
# The standard's constraints of a factor have the centre 1 and the width 1.
_UNIT_CONSTRAINTS: dict[str, Document] = {
    "Gauss": {"constraint": "gaussian", "auxdata": [1.0], "sigmas": [1.0]},
    "Poisson": {"constraint": "poisson", "auxdata": [1.0], "factors": [1.0]},
    "LogNormal": {"constraint": "lognormal", "auxdata": [1.0], "sigmas": [1.0]},
}
_TEMPLATE_SCHEMES = {4: "polylinear"}  # ROOT takes no other code from a histosys.


def _constraint_key(spec: Document, default: str) -> str:
    """ROOT and the standard name it differently."""
    return str(spec.get("constraint_type") or spec.get("constraint") or default)


class HistFactoryReader:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.contents = symbols.contents
        self.analysis = symbols.analysis
        self.graph = symbols.graph
        self.model = symbols.model
        self.applied: set[str] = set()  # the constraints that modifiers name, once they are settings
        self.pending: list[str] = []  # those that are more than a plain Gaussian
        self.measured: dict[str, str] = {}  # the variables that were taken as measured values, with their constraints
        self.constrained: set[str] = set()  # our systematics whose modifiers ask for a constraint

    def channel(self, pdf: Document, data: Document) -> None:
        check_keys(pdf, ("name", "type", "axes", "samples", "staterror"))
        name = pdf["name"].removeprefix("model_")
        edges = {axis["name"]: axis_edges(axis) for axis in pdf.get("axes") or data["axes"]}
        bins = math.prod(_shape(edges))
        if bins != len(pdf["samples"][0]["data"]["contents"]):
            raise InputError(f"the axes have {bins} bins, but the samples do not")
        samples = []
        for item in pdf["samples"]:
            with inside(f"sample {item['name']!r}"):
                samples.append(self._sample(item, edges))
        self._staterror(name, pdf, samples, edges)
        self.model.add_channel(name, samples, counts_in(data, edges), list(edges.values()))

    def _sample(self, item: Document, edges: dict[str, Array]) -> SampleDraft:
        check_keys(item, ("name", "data", "modifiers"))
        check_keys(item["data"], ("contents", "errors"))
        sample = self.model.new_sample(item["name"], item["data"]["contents"])
        modifiers = item.get("modifiers") or []
        normsys = [spec for spec in modifiers if spec["type"] == "normsys"]
        # ROOT adds a normsys with an additive code to the others; the standard multiplies them all.
        is_joint = len(normsys) > 1 and any(
            NUMBER_SCHEMES.get(spec.get("interpolation", 4)) in ADDITIVE_SCHEMES for spec in normsys
        )
        variations = []
        for spec in modifiers:
            with inside(f"modifier {spec.get('name', spec.get('parameter'))!r}"):
                kind = choose("modifier type", spec["type"], _MODIFIER_KEYS)
                check_keys(spec, ("name", "type", *_MODIFIER_KEYS[kind]))
                if kind in ("normfactor", "custom"):
                    self._factor(sample, spec, edges)
                elif kind == "normsys" and is_joint:
                    variations.append(self._variation(spec))
                elif kind == "normsys":
                    self._normsys(sample, spec)
                elif kind == "histosys":
                    self._histosys(sample, spec)
                elif kind in ("shapesys", "shapefactor"):
                    self._per_bin(sample, spec, edges)
        if variations:
            stem = f"{item['name']}_normsys"
            total = interpolated("1", variations, lambda text: self.graph.define(stem, text))
            self._add_formula(sample, stem, self.symbols.translated(f"max({total}, 0)"))
        return sample

    def _staterror(self, channel: str, pdf: Document, samples: list[SampleDraft], edges: dict[str, Array]) -> None:
        carriers = []
        settings: Document = {}
        for item, sample in zip(pdf["samples"], samples, strict=True):
            for spec in item.get("modifiers") or []:
                if spec["type"] == "staterror":
                    errors = item["data"].get("errors") or np.sqrt(np.abs(item["data"]["contents"]))
                    carriers.append(Carrier(sample, np.array(errors, float)))
                    settings |= spec
        if not carriers:
            return
        check_keys(pdf.get("staterror", {}), ("constraint", "constraint_type", "relThreshold"))
        settings |= pdf.get("staterror", {})
        kind = choose("constraint", _constraint_key(settings, "Poisson"), _GAMMA_CONSTRAINTS)
        threshold = math.inf if kind == "Const" else settings.get("relThreshold", 0.0)
        names = _gamma_names(settings, f"stat_{channel}", edges)
        self.model.add_staterror(channel, carriers, names, _GAMMA_CONSTRAINTS[kind], threshold)

    def _factor(self, sample: SampleDraft, spec: Document, edges: dict[str, Array]) -> None:
        root_name = spec.get("parameter") or spec["name"]
        constraint = spec.get("constraint_name") or _constraint_key(spec, "")
        if root_name in self.graph or root_name in edges:
            if constraint:
                raise InputError(f"{root_name!r} is no parameter, so it cannot have the constraint {constraint!r}")
            return self._function(sample, root_name, edges)
        is_lumi = root_name == "Lumi" and constraint in self.contents.distributions
        name = self._declare_factor(root_name, "lumi" if is_lumi else root_name)
        if constraint in self.contents.distributions or "constraint_name" in spec:
            self._constrain(root_name, constraint)
        elif constraint == "Const":
            self.model.set_fixed([root_name])
        elif constraint:
            self.model.change(name, **_UNIT_CONSTRAINTS[choose("constraint", constraint, _UNIT_CONSTRAINTS)])
        is_lumi = is_lumi and name == "lumi" and constraint in self.applied
        return sample.attach(Lumi(name=name, data=None) if is_lumi else NormFactor(name=name, data=None))

    def _declare_factor(self, root_name: str, preferred: str) -> str:
        if root_name in self.analysis.values:
            return self.model.declare([root_name], Setting(name=preferred, inits=(1.0,), bounds=((None, None),)))
        setting = Setting(name=preferred, inits=(1.0,), bounds=((-3.0, 5.0),), open_below=True, open_above=True)
        return self.model.declare([root_name], setting)

    def _function(self, sample: SampleDraft, function: str, edges: dict[str, Array]) -> None:
        """A function of the observables is taken at the centre of each bin."""
        text = quote(function)
        if edges.keys().isdisjoint(self.graph.variables(text)):
            return sample.attach(NormFactor(name=self.symbols.named(function), data=None))
        factors = [self.symbols.translated(self.graph.at(text, centre)) for centre in bin_centres(edges)]
        return self._add_formula(sample, function, tuple(factors))

    def _add_formula(self, sample: SampleDraft, name: str, data: str | tuple[str, ...]) -> None:
        taken = {modifier.name for modifier in sample.modifiers}
        while name in taken:
            name += "_"
        sample.modifiers.append(Formula(name=name, data=data))

    def _systematic(self, spec: Document) -> str:
        """Our name for the parameter of a normsys or histosys, with its constraint."""
        root_name = _alpha(spec)
        constraint = spec.get("constraint_name") or _constraint_key(spec, "")
        if root_name in self.graph:
            return self.symbols.named(root_name)
        name = self.model.systematic(root_name)
        if self.model.settings[name].auxdata is None:
            self.model.change(name, auxdata=(self.analysis.start(f"nom_{root_name}"),))
        if constraint in self.contents.distributions or "constraint_name" in spec:
            self._constrain(root_name, constraint)
            return name
        kind = choose("constraint", constraint or "Gauss", ("Gauss", "Gaussian", "Const"))
        if kind == "Const":
            self.model.set_fixed([root_name])
        elif f"{root_name}Constraint" in self.contents.distributions:  # ROOT takes that one, if it is there.
            self._constrain(root_name, f"{root_name}Constraint")
        elif constraint:
            self.constrained.add(name)
        return name

    def _normsys(self, sample: SampleDraft, spec: Document) -> None:
        check_keys(spec["data"], ("hi", "lo"))
        scheme = scheme_of(spec.get("interpolation", 4), NUMBER_SCHEMES)
        sides = NormSysData(hi=spec["data"]["hi"], lo=spec["data"]["lo"])
        modifier = NormSys(name=self._systematic(spec), data=sides)
        sample.attach(modifier if scheme == "polyexp" else modifier.replace(interpolation=scheme))

    def _variation(self, spec: Document) -> Variation:
        """A normsys as a part of a formula, whose parameter has no constraint by default."""
        check_keys(spec["data"], ("hi", "lo"))
        setting = self.model.settings.get(self._systematic(spec))
        if setting is not None and spec.get("constraint_name", spec.get("constraint")) not in self.pending:
            self.model.change(
                setting.name, constraint=setting.constraint or "gaussian", sigmas=setting.sigmas or (1.0,)
            )
        scheme = scheme_of(spec.get("interpolation", 4), NUMBER_SCHEMES)
        return Variation(scheme, quote(_alpha(spec)), term(spec["data"]["lo"]), term(spec["data"]["hi"]))

    def _histosys(self, sample: SampleDraft, spec: Document) -> None:
        check_keys(spec["data"], ("hi", "lo"))
        templates = {}
        for side in ("hi", "lo"):
            check_keys(spec["data"][side], ("contents", "errors"))
            templates[f"{side}_data"] = spec["data"][side]["contents"]
        scheme = scheme_of(spec.get("interpolation", 4), _TEMPLATE_SCHEMES)
        modifier = HistoSys(name=self._systematic(spec), data=HistoSysData(**templates))
        sample.attach(modifier if scheme == "polylinear" else modifier.replace(interpolation=scheme))

    def _per_bin(self, sample: SampleDraft, spec: Document, edges: dict[str, Array]) -> None:
        names = _gamma_names(spec, spec["name"], edges)
        stated = _constraint_key(spec, "")
        kind = choose("constraint", stated or "Gauss", _GAMMA_CONSTRAINTS)
        is_plain_factor = spec["type"] == "shapefactor" and "data" not in spec
        if kind == "Const" or (is_plain_factor and not stated):
            return self.model.add_shapefactor(sample, spec["name"], names, [1.0] * len(names), kind == "Const")
        if is_plain_factor:
            widths = np.ones(len(names))
        else:
            check_keys(spec["data"], ("vals",))
            widths = np.array(spec["data"]["vals"], float).reshape(len(names))
        if widths.any():
            return self.model.add_shapesys(sample, spec["name"], names, widths, _GAMMA_CONSTRAINTS[kind])
        # ROOT fixes a factor without a width, unless its value is listed: that is how it writes a shapefactor.
        self.model.add_shapefactor(sample, spec["name"], names, [1.0] * len(names), False)
        self.model.set_fixed(names, False)
        self.model.set_fixed(name for name in names if name not in self.analysis.values)
        return None

    def _constrain(self, root_name: str, pdf_name: str) -> None:
        if pdf_name in self.applied or pdf_name in self.pending:
            return
        pdf = self.contents.entry("distributions", pdf_name)
        setting = self.model.settings[self.model.components[root_name][0]]
        is_plain = (
            pdf.get("type") in ("gaussian_dist", "normal_dist")
            and pdf.keys() == {"name", "type", "x", "mean", "sigma"}
            and root_name in (pdf["x"], pdf["mean"])
            and not any(pdf[key] in self.graph for key in ("x", "mean", "sigma"))
            and setting.constraint in (None, "none")
        )
        if not is_plain:
            self.pending.append(pdf_name)
            return
        numbers = []
        for slot in (pdf["mean"] if pdf["x"] == root_name else pdf["x"], pdf["sigma"]):
            numbers.append(float(slot if is_number(slot) else self.analysis.values[slot]["value"]))
            if not is_number(slot):
                self.measured[slot] = pdf_name
        centre, width = numbers
        self.model.change(setting.name, constraint="gaussian", auxdata=(centre,), sigmas=(width,))
        self.applied.add(pdf_name)


def _alpha(spec: Document) -> str:
    return str(spec.get("parameter") or f"alpha_{spec['name']}")


def _shape(edges: dict[str, Array]) -> list[int]:
    return [len(along) - 1 for along in edges.values()]


def _gamma_names(spec: Document, stem: str, edges: dict[str, Array]) -> list[str]:
    listed = spec.get("parameters")
    return last_axis_fastest(listed, _shape(edges)) if listed else gamma_names(stem, _shape(edges))
