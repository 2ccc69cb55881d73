"""One sample of a workspace, checked and turned into arrays."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from templfit import expression
from templfit.base.arrays import Array
from templfit.base.errors import Findings, InputError
from templfit.base.jsontext import Document

MAX_MAGNITUDE = 1e30
MULTIPLYING = ("exponential", "polyexp", "polyratio", "smoothlog")


@dataclass(frozen=True)
class Variations:
    """A sample's normsys modifiers (one number a side) or histosys modifiers (one template a side)."""

    specs: list[Document]
    names: list[str]
    hi: Array
    lo: Array

    @cached_property
    def plain(self) -> bool:
        """Whether all are as pyhf has them, with only a name, a type and data."""
        return sum(map(len, self.specs)) == 3 * len(self.specs)


@dataclass(frozen=True, eq=False)
class Sample:
    spec: Document
    nominal: Array
    norms: Variations
    shapes: Variations
    others: list[Document]

    @property
    def name(self) -> str:
        return str(self.spec["name"])

    def variations(self) -> dict[str, Array]:
        """By name, the up and down template [2, bins] of the normsys and histosys together."""
        shapes, norms = self.shapes, self.norms
        sides = (
            [shape_parts(side, shapes.specs, self.nominal) for side in (shapes.hi, shapes.lo)] if shapes.names else []
        )
        found = {name: np.array(own) for name, *own in zip(shapes.names, *sides, strict=True)}
        for name, *factors in zip(norms.names, norms.hi, norms.lo, strict=True):
            found[name] = found.get(name, self.nominal) * np.array(factors)[:, None]
        return found


def formulas_of(modifier: Document) -> list[str]:
    """The expressions of a formula modifier: one for the sample, or one for each bin."""
    return [modifier["data"]] if isinstance(modifier["data"], str) else list(modifier["data"])


def shape_parts(templates: Array, specs: list[Document], nominal: Array) -> Array:
    """One side's templates, with those marked shape_only scaled to the nominal's sum."""
    choices = [spec.get("shape_only", False) for spec in specs]
    chosen, rounded = np.array([(bool(choice), choice == "single_precision") for choice in choices]).T[..., None]
    scaled = templates * np.divide(
        nominal.sum(), templates.sum(axis=1, keepdims=True), np.ones(chosen.shape), where=chosen
    )
    parts: Array = np.where(rounded, scaled.astype(np.float32), scaled)
    return parts


def read_sample(spec: Document, place: str, findings: Findings) -> Sample:
    """The sample as arrays. Modifiers that cannot be used are reported and left out."""
    precision = np.float32 if spec.get("single_precision") else float
    with np.errstate(over="ignore"):
        nominal = np.array(spec["data"], precision).astype(float, copy=False)
    by_type: dict[str, list[Document]] = {}
    for modifier in spec["modifiers"]:
        by_type.setdefault(modifier["type"], []).append(modifier)
    for kind, modifiers in by_type.items():
        if len({modifier["name"] for modifier in modifiers}) < len(modifiers):
            for name, count in Counter(modifier["name"] for modifier in modifiers).items():
                if count > 1:
                    findings.fault(place, f"the {kind} modifier {name!r} is listed {count} times")
    checker = _Checker(place, len(nominal), findings)
    norms = checker.norms(by_type.pop("normsys", []))
    shapes = checker.shapes(by_type.pop("histosys", []), precision)
    others = [modifier for modifiers in by_type.values() for modifier in modifiers if checker.accepts(modifier)]
    sample = Sample(spec, nominal, norms, shapes, others)
    checker.check_template(sample)
    return sample


def read_analytic_sample(spec: Document, channel: Document, bins: int, place: str, findings: Findings) -> list[Sample]:
    """Its ``data`` is one yield, which its pdf shares out. Until the model is compiled, the bins share it evenly."""
    templated = {"errors", "total", "floor", "morphing"} & spec.keys()
    templated |= {item["type"] for item in spec["modifiers"]} & {"histosys", "morph", "staterror", "shapesys"}
    if len(spec["data"]) != 1 or "axes" not in channel or templated:
        cause = f"takes no {min(templated)}" if templated else "needs one number as its data, and a channel with axes"
        findings.fault(place, f"a sample with a pdf {cause}")
        return []
    return [replace(read_sample({**spec, "data": [spec["data"][0] / bins] * bins}, place, findings), spec=spec)]


@dataclass(frozen=True)
class _Checker:
    place: str
    bins: int
    findings: Findings

    def at(self, modifier: Document) -> str:
        return f"{self.place}, modifier {modifier['name']!r}"

    def require(self, condition: object, modifier: Document, cause: str) -> bool:
        if not condition:
            self.findings.fault(self.at(modifier), cause)
        return bool(condition)

    def fits(self, modifier: Document, key: str, values: list[object]) -> bool:
        cause = f"{key} has {len(values)} bins but the sample has {self.bins}"
        return self.require(len(values) == self.bins, modifier, cause)

    def norms(self, specs: list[Document]) -> Variations:
        hi = np.array([spec["data"]["hi"] for spec in specs], float)
        lo = np.array([spec["data"]["lo"] for spec in specs], float)
        least = np.minimum(hi, lo)
        for index in np.flatnonzero(least <= 0):
            spec = specs[index]
            if spec.get("interpolation", "polyexp") not in ("exponential", "polyexp", "smoothlog"):
                continue
            cause = f"the factor {least[index]:g} is negative; hi and lo are factors, such as 1.1 and 0.9"
            if self.require(least[index] == 0, spec, cause):
                self.findings.oddity("a normsys factor of 0 removes the sample at one sigma", self.at(spec))
        return Variations(specs, [spec["name"] for spec in specs], hi, lo)

    def shapes(self, specs: list[Document], precision: type) -> Variations:
        his, los = [spec["data"]["hi_data"] for spec in specs], [spec["data"]["lo_data"] for spec in specs]
        if not {*map(len, his), *map(len, los)} <= {self.bins}:
            sides = ("hi_data", "lo_data")
            usable = [spec for spec in specs if all(self.fits(spec, key, spec["data"][key]) for key in sides)]
            return self.shapes(usable, precision)
        with np.errstate(over="ignore"):
            hi, lo = np.array([his, los], precision).astype(float, copy=False).reshape(2, -1, self.bins)
        return Variations(specs, [spec["name"] for spec in specs], hi, lo)

    def accepts(self, modifier: Document) -> bool:
        kind, data = modifier["type"], modifier["data"]
        if kind == "lumi":
            return self.require(modifier["name"] == "lumi", modifier, "a lumi modifier must be named 'lumi'")
        if kind in ("staterror", "shapesys"):
            if not self.fits(modifier, "data", data):
                return False
            return self.require(min(data) >= 0, modifier, f"the error {min(data):g} is negative") and self.require(
                max(data) <= MAX_MAGNITUDE, modifier, f"an error is above the limit of {MAX_MAGNITUDE:g}"
            )
        if kind == "morph":
            points, templates = data["points"], data["templates"]
            return (
                self.require(len(points) == len(templates), modifier, "there must be one template for each point")
                and self.require((np.diff(points) > 0).all(), modifier, "the points must increase")
                and all(self.fits(modifier, "a template", template) for template in templates)
            )
        if kind == "formula":
            try:
                for text in formulas_of(modifier):
                    expression.parse(text)
            except InputError as error:
                return self.require(False, modifier, str(error))
            return isinstance(data, str) or self.fits(modifier, "data", data)
        return True

    def check_template(self, sample: Sample) -> None:
        spec, shapes = sample.spec, sample.shapes
        numbers = np.concatenate([sample.nominal, sample.norms.hi, sample.norms.lo, shapes.hi, shapes.lo], axis=None)
        if np.abs(numbers).max() > MAX_MAGNITUDE:
            self.findings.fault(self.place, f"a yield or factor is above the limit of {MAX_MAGNITUDE:g}")
        if "errors" in spec and len(spec["errors"]) != self.bins:
            self.findings.fault(self.place, f"errors has {len(spec['errors'])} bins but the sample has {self.bins}")
        if "total" in spec and np.maximum(sample.nominal, spec.get("floor", -np.inf)).sum() == 0:
            self.findings.fault(self.place, "a template that sums to 0 cannot be scaled to a total")
        if sum(modifier["type"] == "morph" for modifier in sample.others) > (spec.get("morphing") != "log"):
            self.findings.fault(self.place, "a sample takes one morph modifier, and only with linear morphing")
        for index, modifier in enumerate([] if shapes.plain else shapes.specs):
            hi, lo = shapes.hi[index], shapes.lo[index]
            if modifier.get("shape_only"):
                self.require(hi.sum() and lo.sum(), modifier, "a shape_only template must not sum to 0")
            if modifier.get("interpolation") in ("exponential", "polyexp", "smoothlog"):
                same_sign = min((hi * sample.nominal).min(), (lo * sample.nominal).min()) >= 0
                self.require(same_sign, modifier, "this interpolation needs variations of the nominal's sign")
