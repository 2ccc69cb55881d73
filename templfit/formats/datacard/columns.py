"""One sample of a workspace as a column of a datacard."""

from dataclasses import dataclass, field

import numpy as np

from templfit.base.arrays import Array
from templfit.base.jsontext import Document
from templfit.formats.aliases import without_alias
from templfit.formats.datacard.read import yield_factors
from templfit.formats.losses import Losses
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel
from templfit.model.samples import Sample


@dataclass
class ColumnOut:
    channel: str
    process: str
    rate: float
    entries: list[tuple[str, str, str]] = field(default_factory=list)  # parameter, kind of line, value
    factors: list[str] = field(default_factory=list)  # names of parameters and formulas
    histograms: dict[str, Array] = field(default_factory=dict)  # by suffix
    variances: Array | None = None

    def rescale(self, factor: float) -> None:
        self.histograms = {suffix: values * factor for suffix, values in self.histograms.items()}
        self.variances = None if self.variances is None else self.variances * factor**2


def histogram_mode(channel: Channel) -> int | None:
    """None for a counting channel, 0 for renormalised templates, or else the hist-mode of autoMCStats."""
    shapes = [spec for sample in channel.samples for spec in sample.specs("histosys")]
    gammas = has_gammas(channel)
    if not ("auto_mc_stats" in channel.spec or gammas):
        if all("total" in sample.spec for sample in channel.samples) and all(spec.get("shape_only") for spec in shapes):
            return 0
        if channel.bins == 1 and not shapes:
            return None
    return 1 if shapes and all(spec.get("shape_only") for spec in shapes) else 2


class ColumnWriter:
    def __init__(self, workspace: DeclaredModel, losses: Losses) -> None:
        self.sets, self.losses = workspace.declared.sets, losses
        self.formulas = {item["name"]: item["expression"] for item in workspace.document.get("formulas", [])}

    def column(self, channel: Channel, sample: Sample, mode: int | None) -> ColumnOut:
        nominal, place = np.array(sample.spec["data"], float), channel.place(sample)
        total = float(sample.spec.get("total", nominal.sum()))
        column = ColumnOut(channel.name, sample.name, total if mode in (None, 0) else -1)
        if mode is not None:
            if not nominal.sum():
                column.rate = 0
                if nominal.any() or sample.shapes.hi.any() or sample.shapes.lo.any():
                    self.losses.changes("a sample that sums to 0 is left out", place)
                return column
            column.histograms[""], column.variances = nominal, np.square(sample.spec.get("errors", 0 * nominal))
            self._check_template(sample, mode, total, place)
        norms = {spec["name"]: spec for spec in sample.specs("normsys")}
        for spec in sample.specs("histosys"):
            self._shape(column, spec, sample, mode, norms, channel.place(sample, spec["name"]))
        for spec in norms.values():
            self._normalisation(column, spec, channel.place(sample, spec["name"]))
        for spec in sample.other_specs:
            self._other(column, spec, mode, channel.place(sample, spec["name"]))
        if mode == 0 and abs(nominal.sum() - column.rate) > 0.01 * max(1, abs(column.rate)):
            column.rescale((column.rate or 1e-3) / nominal.sum())
        return column

    def _check_template(self, sample: Sample, mode: int, total: float, place: str) -> None:
        spec, logarithmic = sample.spec, sample.spec.get("morphing") == "log"
        rescaled = "total" in spec and not np.isclose(total, sample.nominal.sum(), rtol=1e-6)
        if mode and (rescaled or (sample.shapes.names and ("total" in spec) != logarithmic)):
            self.losses.changes("the normalisation of a morphed template follows Combine's rules", place)
        if spec.get("floor", 0) > 1e-8 * max(1, sample.nominal.sum()) or (
            "floor" not in spec and sample.nominal.min() < 0
        ):
            self.losses.changes("templates are floored at 1e-9", place)
        elif "floor" not in spec or not spec.get("single_precision"):
            self.losses.minor("templates are rounded to 32 bits and floored at 1e-9", place)

    def _shape(
        self, column: ColumnOut, spec: Document, sample: Sample, mode: int | None, norms: Document, place: str
    ) -> None:
        name, nominal = without_alias(spec["name"], self.formulas), np.array(sample.spec["data"], float)
        down, up = (np.array(spec["data"][side], float) for side in ("lo_data", "hi_data"))
        if np.array_equal(up, nominal) and np.array_equal(down, nominal) and "shape_only" not in spec:
            return None
        if name not in self.sets or min(down.sum(), up.sum(), nominal.sum()) <= 0:
            return self.losses.impossible("a shape variation that a formula drives, or that sums to 0 or less", place)
        scale, radius = spec.get("scale", 1), min(1, *(other.get("scale", 1) for other in sample.specs("histosys")))
        if spec.get("interpolation", "polylinear") != "polylinear" or spec.get("smoothing", 1) != radius:
            self.losses.changes("shapes are interpolated in Combine's way", place)
        if mode == 2 and spec.get("shape_only"):
            down, up = (side * nominal.sum() / side.sum() for side in (down, up))
        elif mode != 2:
            # Combine takes the yield effect from the sums of the templates.
            own = norms.pop(spec["name"], None)
            wanted = own and (own["data"]["lo"], own["data"]["hi"])
            if wanted != yield_factors(nominal, down, up, scale):
                ratios = np.array(wanted or (1.0, 1.0)) ** (1 / scale)
                down, up = (
                    side * ratio * nominal.sum() / side.sum() for side, ratio in zip((down, up), ratios, strict=True)
                )
                self.losses.minor("the yield effect of a shape is rounded, and dropped below 0.1%", place)
            if own and own.get("interpolation") != "smoothlog":
                self.losses.changes("normsys is interpolated as lnN", place)
        column.histograms.update({f"_{name}Down": down, f"_{name}Up": up})
        return column.entries.append((name, "shapeN" if sample.spec.get("morphing") == "log" else "shape", repr(scale)))

    def _normalisation(self, column: ColumnOut, spec: Document, place: str) -> None:
        name, (lo, hi) = without_alias(spec["name"], self.formulas), (spec["data"]["lo"], spec["data"]["hi"])
        scheme = spec.get("interpolation", "polyexp")
        if hi == lo == 1:
            return None
        if name not in self.sets:
            return self.losses.impossible("a normsys that a formula drives", place)
        if scheme not in ("polyexp", "exponential", "smoothlog") and abs(hi + lo - 2) < 1e-12:
            if abs(hi - 1 - round(hi - 1, 6)) > 1e-12:
                self.losses.minor("a linear effect is rounded to 6 decimals", place)
            return column.entries.append((name, "trG", repr(round(hi - 1, 6))))
        symmetric = abs(hi * lo - 1) < 1e-12
        if min(hi, lo) <= 0 or not (
            (scheme == "smoothlog" and spec.get("smoothing", 0.5) == 0.5) or (scheme == "exponential" and symmetric)
        ):
            self.losses.changes("normsys is interpolated as lnN", place)
        return column.entries.append((name, "lnN", repr(hi) if symmetric else f"{max(lo, 1e-6)!r}/{max(hi, 1e-6)!r}"))

    def _other(self, column: ColumnOut, spec: Document, mode: int | None, place: str) -> None:
        name, kind = without_alias(spec["name"], self.formulas), spec["type"]
        if mode and name.endswith("#ratio") and name.removesuffix("#ratio") in self.sets:
            name = name.removesuffix("#ratio")
        item = self.sets.get(name)
        if kind in ("staterror", "shapesys") and column.variances is not None:
            column.variances = column.variances + np.square(spec["data"])
            self.losses.changes("staterror and shapesys become autoMCStats", place)
        elif kind == "formula" and isinstance(spec["data"], str):
            self.formulas[own := f"{name}_{column.channel}_{column.process}"] = spec["data"]
            column.factors.append(own)
        elif kind not in ("normfactor", "lumi"):
            self.losses.impossible(f"a per-bin {kind}" if kind == "formula" else f"a {kind} modifier", place)
        elif item and item.constraint == "gamma":
            column.entries.append((name, "gmM", repr(item.sigmas[0] if item.sigmas else item.factors[0] ** -0.5)))
        elif item and item.constraint == "poisson":
            self._count(column, name, item.auxdata[0], mode, spec["name"] != name + "#ratio")
            if item.factors[0] != 1 or sum(entry[1] == "gmN" for entry in column.entries) > 1:
                self.losses.impossible("this Poisson-constrained factor, which is not one plain gmN", place)
        else:
            column.factors.append(name)

    def _count(self, column: ColumnOut, name: str, count: float, mode: int | None, direct: bool) -> None:
        """A gmN line: the card's rate and histogram are those at the count, not at 1."""
        total = float(column.histograms[""].sum()) if mode is not None else 0.0
        transfer = total / (1 if direct else count) if mode else column.rate
        column.entries.append((name, "gmN", repr(transfer)))
        column.rate = -1 if mode else transfer * count
        if mode and direct and count:
            column.rescale(count)
        elif mode == 0 and abs(total - column.rate) <= max(transfer, 0.05 * max(total, 1)):
            column.rate = total  # Combine accepts this, and the histogram keeps its digits.


def has_gammas(channel: Channel) -> bool:
    return any(spec["type"] in ("staterror", "shapesys") for sample in channel.samples for spec in sample.other_specs)
