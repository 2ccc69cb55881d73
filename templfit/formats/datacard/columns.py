"""One sample of a workspace as a column of a datacard."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.formats.combine_defaults import RATIO_SUFFIX
from templfit.formats.datacard.samples import (
    DECIMALS,
    FROM_HISTOGRAM,
    rate_matches_count,
    rate_matches_histogram,
    yield_factors,
)
from templfit.formats.drafts import without_alias
from templfit.formats.losses import Losses
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel
from templfit.model.effects import LOGARITHMIC
from templfit.model.modifiers import (
    Formula,
    HistoSys,
    Lumi,
    Modifier,
    NormFactor,
    NormSys,
    ShapeFactor,
    ShapeSys,
    StatError,
)
from templfit.model.parameters import ParameterSet
from templfit.model.samples import Sample

NOMINAL = ""  # the suffix of the nominal histogram

# Beside normsys and histosys. A subclass of one of them is another kind, which may act otherwise.
_OTHER_KINDS = (NormFactor, Lumi, StatError, ShapeSys, Formula)
_ROUNDING = 1e-12
_LEAST_KAPPA = 1e-6  # stands for a factor of 0, which a lnN cannot have
_LNN_SMOOTHING = 0.5


class Style(Enum):
    """How a channel is written. The numbers are the hist-modes of autoMCStats."""

    COUNTING = "counting"
    RENORMALISED = "templates that are scaled to their rates"
    RESCALED = 1
    AS_THEY_ARE = 2

    @property
    def has_mc_stats(self) -> bool:
        return self in (Style.RESCALED, Style.AS_THEY_ARE)


def has_gammas(channel: Channel) -> bool:
    return any(sample.of_kind(StatError) or sample.of_kind(ShapeSys) for sample in channel.samples)


def style_of(channel: Channel) -> Style:
    shapes = [modifier for sample in channel.samples for modifier in sample.of_kind(HistoSys)]
    all_keep_sums = all(modifier.shape_only for modifier in shapes)
    if channel.auto_mc_stats is None and not has_gammas(channel):
        if all_keep_sums and all(sample.total is not None for sample in channel.samples):
            return Style.RENORMALISED
        if channel.bins == 1 and not shapes:
            return Style.COUNTING
    return Style.RESCALED if shapes and all_keep_sums else Style.AS_THEY_ARE


class Entry(NamedTuple):
    """A column's word in a nuisance line."""

    parameter: str
    kind: str
    word: str


@dataclass
class WrittenColumn:
    channel: str
    process: str
    rate: float
    entries: list[Entry] = field(default_factory=list)
    factors: list[str] = field(default_factory=list)  # names of parameters and formulas
    histograms: dict[str, Array] = field(default_factory=dict)  # by suffix
    variances: Array = field(default_factory=lambda: np.zeros(0))  # of the nominal histogram

    def rescale(self, factor: float) -> None:
        self.histograms = {suffix: values * factor for suffix, values in self.histograms.items()}
        self.variances = self.variances * factor**2


class ColumnWriter:
    def __init__(
        self, model: DeclaredModel, channel: Channel, sample: Sample, formulas: dict[str, str], losses: Losses
    ) -> None:
        """It adds the sample's formula modifiers to the named ``formulas``."""
        self._sets = model.declared.sets
        self._channel = channel
        self._sample = sample
        self._formulas = formulas
        self._losses = losses
        self._nominal = np.array(sample.data, float)
        self._total = float(self._nominal.sum() if sample.total is None else sample.total)
        self._column = WrittenColumn(channel.name, sample.name, self._total)
        self._norms = {modifier.name: modifier for modifier in sample.of_kind(NormSys)}  # that are still to write

    def column(self, style: Style) -> WrittenColumn:
        column = self._column
        sample = self._sample
        if style is not Style.COUNTING:
            if self._nominal.sum() == 0:
                return self._left_out()
            self._add_nominal(style)
        shapes = sample.of_kind(HistoSys)
        smoothing = min([1, *(modifier.scale or 1 for modifier in shapes)])  # as Combine will have it
        for histosys in shapes:
            self._add_shape(histosys, style, smoothing)
        for normsys in self._norms.values():
            self._add_normalisation(normsys)
        for modifier in sample.others:
            self._add_other(modifier, style)
        if style is Style.RENORMALISED and not rate_matches_histogram(column.rate, self._nominal.sum()):
            column.rescale((column.rate or 1e-3) / self._nominal.sum())  # Combine refuses an empty histogram.
        return column

    def _place(self, modifier: Modifier | None = None) -> str:
        return self._channel.place(self._sample, modifier.name if modifier else None)

    def _refuse(self, modifier: Modifier) -> None:
        self._losses.impossible(f"a {modifier.kind} modifier", self._place(modifier))

    def _left_out(self) -> WrittenColumn:
        sample = self._sample
        if self._nominal.any() or sample.shapes.hi.any() or sample.shapes.lo.any():
            self._losses.changes("a sample that sums to 0 is left out", self._place())
        for modifier in sample.others:
            if type(modifier) not in (*_OTHER_KINDS, ShapeFactor):  # Any other may fill an empty template.
                self._refuse(modifier)
        self._column.rate = 0
        return self._column

    def _add_nominal(self, style: Style) -> None:
        sample = self._sample
        self._column.histograms[NOMINAL] = self._nominal
        self._column.variances = np.square(sample.errors) if sample.errors else np.zeros(len(self._nominal))
        if style.has_mc_stats:
            self._column.rate = FROM_HISTOGRAM
            self._check_total()
        if sample.floor is None:
            is_floored_otherwise = sample.nominal.min() < 0
        else:
            is_floored_otherwise = sample.floor > 1e-8 * max(1, sample.nominal.sum())
        if is_floored_otherwise:
            self._losses.changes("templates are floored at 1e-9", self._place())
        elif sample.floor is None or not sample.single_precision:
            self._losses.minor("templates are rounded to 32 bits and floored at 1e-9", self._place())

    def _check_total(self) -> None:
        """With autoMCStats, Combine keeps the sum of a morphed template if, and only if, it morphs in the logarithm."""
        sample = self._sample
        has_total = sample.total is not None
        is_rescaled = has_total and not np.isclose(self._total, sample.nominal.sum(), rtol=1e-6)
        is_morphed_otherwise = bool(sample.shapes.names) and has_total != (sample.morphing == "log")
        if is_rescaled or is_morphed_otherwise:
            self._losses.changes("the normalisation of a morphed template follows Combine's rules", self._place())

    def _add_shape(self, histosys: HistoSys, style: Style, smoothing: float) -> None:
        nominal = self._nominal
        place = self._place(histosys)
        name = without_alias(histosys.name, self._formulas)
        down = np.array(histosys.data.lo_data, float)
        up = np.array(histosys.data.hi_data, float)
        if np.array_equal(up, nominal) and np.array_equal(down, nominal) and histosys.shape_only is None:
            return
        if name not in self._sets or min(down.sum(), up.sum(), nominal.sum()) <= 0:
            self._losses.impossible("a shape variation that a formula drives, or that sums to 0 or less", place)
            return
        if histosys.curve.scheme != "polylinear" or (histosys.smoothing or 1) != smoothing:
            self._losses.changes("shapes are interpolated in Combine's way", place)
        if style is not Style.AS_THEY_ARE:
            down, up = self._with_yield_effect(histosys, down, up)
        elif histosys.shape_only:
            down = down * nominal.sum() / down.sum()
            up = up * nominal.sum() / up.sum()
        self._column.histograms[f"_{name}Down"] = down
        self._column.histograms[f"_{name}Up"] = up
        kind = "shapeN" if self._sample.morphing == "log" else "shape"
        self._column.entries.append(Entry(name, kind, repr(histosys.scale or 1)))

    def _with_yield_effect(self, histosys: HistoSys, down: Array, up: Array) -> tuple[Array, Array]:
        """Combine takes the normsys of the same name from the sums of the templates."""
        nominal = self._nominal
        place = self._place(histosys)
        scale = histosys.scale or 1
        normsys = self._norms.pop(histosys.name, None)
        wanted = normsys.data if normsys else None
        if wanted != yield_factors(nominal, down, up, scale):
            down_ratio, up_ratio = np.array((wanted.lo, wanted.hi) if wanted else (1.0, 1.0)) ** (1 / scale)
            down = down * down_ratio * nominal.sum() / down.sum()
            up = up * up_ratio * nominal.sum() / up.sum()
            self._losses.minor("the yield effect of a shape is rounded, and dropped below 0.1%", place)
        if normsys and normsys.interpolation != "smoothlog":
            self._losses.changes("normsys is interpolated as lnN", place)
        return down, up

    def _add_normalisation(self, normsys: NormSys) -> None:
        name = without_alias(normsys.name, self._formulas)
        hi = normsys.data.hi
        lo = normsys.data.lo
        if hi == lo == 1:
            return
        if name not in self._sets:
            self._losses.impossible("a normsys that a formula drives", self._place(normsys))
        elif normsys.curve.scheme not in LOGARITHMIC and abs(hi + lo - 2) < _ROUNDING:
            self._add_line_of_slope(name, normsys)
        else:
            self._add_lnn(name, normsys)

    def _add_line_of_slope(self, name: str, normsys: NormSys) -> None:
        slope = normsys.data.hi - 1
        written = round(slope, DECIMALS)
        if abs(slope - written) > _ROUNDING:
            self._losses.minor("a linear effect is rounded to 6 decimals", self._place(normsys))
        self._column.entries.append(Entry(name, "trG", repr(written)))

    def _add_lnn(self, name: str, normsys: NormSys) -> None:
        hi = normsys.data.hi
        lo = normsys.data.lo
        scheme = normsys.curve.scheme
        is_symmetric = abs(hi * lo - 1) < _ROUNDING
        is_combines = scheme == "smoothlog" and normsys.smoothing in (None, _LNN_SMOOTHING)
        is_power = scheme == "exponential" and is_symmetric
        if min(hi, lo) <= 0 or not (is_combines or is_power):
            self._losses.changes("normsys is interpolated as lnN", self._place(normsys))
        word = repr(hi) if is_symmetric else f"{max(lo, _LEAST_KAPPA)!r}/{max(hi, _LEAST_KAPPA)!r}"
        self._column.entries.append(Entry(name, "lnN", word))

    def _add_other(self, modifier: Modifier, style: Style) -> None:
        column = self._column
        match modifier:
            case _ if type(modifier) not in _OTHER_KINDS:
                self._refuse(modifier)
            case NormFactor() | Lumi():
                self._add_factor(modifier, style)
            case StatError(data=errors) | ShapeSys(data=errors):
                column.variances = column.variances + np.square(errors)
                self._losses.changes("staterror and shapesys become autoMCStats", self._place(modifier))
            case Formula(data=str(text)):
                name = f"{modifier.name}_{column.channel}_{column.process}"
                self._formulas[name] = text
                column.factors.append(name)
            case Formula():
                self._losses.impossible("a per-bin formula", self._place(modifier))

    def _add_factor(self, modifier: Modifier, style: Style) -> None:
        name = without_alias(modifier.name, self._formulas)
        if style.has_mc_stats and name.removesuffix(RATIO_SUFFIX) in self._sets:
            name = name.removesuffix(RATIO_SUFFIX)
        item = self._sets.get(name)
        if item and item.constraint == "gamma":
            width = item.sigmas[0] if item.sigmas else item.factors[0] ** -0.5
            self._column.entries.append(Entry(name, "gmM", repr(width)))
        elif item and item.constraint == "poisson":
            self._add_count(item, style, is_ratio=modifier.name == name + RATIO_SUFFIX)
            counts = [entry for entry in self._column.entries if entry.kind == "gmN"]
            if item.factors[0] != 1 or len(counts) > 1:
                what = "this Poisson-constrained factor, which is not one plain gmN"
                self._losses.impossible(what, self._place(modifier))
        else:
            self._column.factors.append(name)

    def _add_count(self, item: ParameterSet, style: Style, is_ratio: bool) -> None:
        """A gmN line: the card's rate and histogram are those at the count, not at 1."""
        column = self._column
        count = item.auxdata[0]
        if style.has_mc_stats:
            total = float(column.histograms[NOMINAL].sum())
            transfer = total / count if is_ratio else total
            if count and not is_ratio:
                column.rescale(count)
        else:
            transfer = column.rate
            column.rate = transfer * count
        column.entries.append(Entry(item.name, "gmN", repr(transfer)))
        if style is Style.RENORMALISED:
            total = float(column.histograms[NOMINAL].sum())
            if rate_matches_count(total, count, transfer):
                column.rate = total  # Combine accepts this, and the histogram keeps its digits.
