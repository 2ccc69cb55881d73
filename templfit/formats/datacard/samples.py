"""One column of a card as a sample."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Literal

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression import quote
from templfit.formats.combine_defaults import FLOOR, RATIO_SUFFIX, six_digits
from templfit.formats.datacard.card import (
    SHAPE_TYPES,
    Card,
    Column,
    HistMode,
    Nuisance,
    ShapesLine,
    down_and_up,
    single_value,
)
from templfit.formats.datacard.shapes import Shapes
from templfit.formats.drafts import ModifierList, ModifierNames
from templfit.formats.rootfile import RootHistogram
from templfit.model.modifiers import HistoSys, NormFactor, NormSys
from templfit.model.modifiers.histosys import HistoSysData
from templfit.model.modifiers.normsys import NormSysData
from templfit.model.parts import rounded
from templfit.model.samples import Sample

FROM_HISTOGRAM = -1  # as a rate or an observation
DECIMALS = 6  # to which Combine rounds the slope of a trG and the yield effect of a shape
_LEAST_YIELD_EFFECT = 1e-3  # Combine drops a smaller one of a shape.
_SYMMETRIC = 1e-5  # Combine takes a lnN pair whose product is this near to 1 as one value.
# A value of a shape line outside these is a slip, and as a power it could overflow.
_LEAST_SCALE = 1e-3
_LARGEST_SCALE = 100

_SHAPE_ONLY: dict[HistMode | None, bool | Literal["single_precision"]] = {
    None: True,
    HistMode.RESCALED: "single_precision",
}
_UNSET_SHAPES = (
    "in hist-mode 0 of autoMCStats, as in Combine, a shape line ignores the shapes of its histograms "
    "and doubles the process at +1 sigma; hist-mode 1 is almost certainly what you want"
)


def yield_factors(nominal: Array, down: Array, up: Array, scale: float) -> NormSysData | None:
    """The normalisation effect that Combine splits off a shape variation, if it keeps one."""
    low = float(down.sum() / nominal.sum())
    high = float(up.sum() / nominal.sum())
    if max(abs(low - 1), abs(high - 1)) < _LEAST_YIELD_EFFECT:
        return None
    return NormSysData(hi=round(high**scale, DECIMALS), lo=round(low**scale, DECIMALS))


def smoothing_of(scales: Sequence[float]) -> float:
    """The smallest scale narrows the smoothed region of all shapes of a column."""
    return min([1.0, *scales])


def rate_matches_histogram(rate: float, total: float) -> bool:
    """Combine's check."""
    return abs(total - rate) <= 0.01 * max(1, abs(rate))


def rate_matches_count(rate: float, count: float, transfer: float) -> bool:
    """Combine's check of a gmN line."""
    return abs(transfer * count - rate) <= max(transfer, 0.05 * max(rate, 1))


class SampleReader:
    def __init__(self, card: Card, column: Column, shapes: Shapes, names: ModifierNames, mode: HistMode | None) -> None:
        """``mode`` is None without autoMCStats."""
        self._card = card
        self._column = column
        self._key = column.key
        self._shapes = shapes
        self._mode = mode
        self._formulas = names.formulas
        self._modifiers = ModifierList(names)
        self._shapes_line = shapes.line_for(column.key)

    def read(self, bins: int, factors: Sequence[str], nuisances: Sequence[Nuisance]) -> Sample:
        """``factors`` are its POIs and rateParams, and ``nuisances`` the lines that act on it."""
        if self._shapes_line is None:
            return self._counted_sample(bins, factors, nuisances)
        return self._template_sample(self._shapes_line, bins, factors, nuisances)

    def _at(self, line: int) -> AbstractContextManager[None]:
        return self._card.at(line, f"channel {self._key.channel!r}, process {self._key.process!r}")

    def _sample(self, data: Sequence[float]) -> Sample:
        signal = True if self._column.is_signal else None
        return Sample(name=self._key.process, signal=signal, data=tuple(data), modifiers=tuple(self._modifiers))

    def _counted_sample(self, bins: int, factors: Sequence[str], nuisances: Sequence[Nuisance]) -> Sample:
        if self._column.rate == FROM_HISTOGRAM or bins > 1:
            with self._at(self._card.rate_line):
                raise InputError("this column needs a histogram, but has no shapes line with one")
        rate, _ = self._add_normalisations(self._column.rate, factors, nuisances)
        return self._sample([rate])

    def _template_sample(
        self, line: ShapesLine, bins: int, factors: Sequence[str], nuisances: Sequence[Nuisance]
    ) -> Sample:
        histogram, rate = self._nominal(line, bins)
        nominal = histogram.values
        rate, shape_lines = self._add_normalisations(rate, factors, nuisances)
        self._add_shapes(line, shape_lines, nominal)
        is_logarithmic = any(item.is_logarithmic for item in shape_lines)

        total: float | None
        if self._mode is None:  # The histogram gives only the shape, and the rate the yield.
            floor = 0.0 if is_logarithmic else FLOOR * abs(float(nominal.sum()))
            total = rate
            if nominal.sum() < 0:
                nominal = -nominal
        else:
            floor = FLOOR
            total = float(rounded(nominal, single_precision=True).sum()) if is_logarithmic else None
        return self._sample(nominal.tolist()).replace(
            errors=tuple(np.sqrt(np.abs(histogram.variances)).tolist()),
            morphing="log" if is_logarithmic else None,
            floor=floor,
            total=total,
            single_precision=True,
        )

    def _nominal(self, line: ShapesLine, bins: int) -> tuple[RootHistogram, float]:
        """The histogram and the rate, checked against each other."""
        with self._at(line.line):
            histogram = self._shapes.read(line, self._key)
            if len(histogram.values) != bins:
                raise InputError(f"the histogram has {len(histogram.values)} bins but the data have {bins}")
        return histogram, self._checked_rate(float(histogram.values.sum()))

    def _checked_rate(self, total: float) -> float:
        stated = self._column.rate
        rate = total if stated == FROM_HISTOGRAM else stated
        with self._at(self._card.rate_line):
            if total == 0 or (self._card.checks_rates and not rate_matches_histogram(rate, total)):
                way_out = "write -1 to use that" if total else "write 0 to leave the process out"
                raise InputError(f"the rate is {stated:g} but the histogram sums to {total:g}; {way_out}")
        return rate

    def _add_normalisations(
        self, rate: float, factors: Sequence[str], nuisances: Sequence[Nuisance]
    ) -> tuple[float, list[Nuisance]]:
        """Returns the yield that they multiply, and the lines that are left because they have histograms."""
        for name in factors:
            self._modifiers.attach(NormFactor(name=name, data=None))
        shape_lines = []
        transfer = None
        for item in nuisances:
            if item.kind == "gmN":
                with self._at(item.line):
                    if transfer:
                        raise InputError("a column takes only one gmN")
                    transfer = self._add_count(item, rate)
            elif item.kind not in SHAPE_TYPES:
                self._add_factor(item)
            elif self._has_histograms(item):
                shape_lines.append(item)
            elif item.falls_back_to_lnn:
                self._add_factor(item)
        if transfer:
            rate = transfer
        elif not self._modifiers:
            rate = six_digits(rate)
        return rate, shape_lines

    def _has_histograms(self, item: Nuisance) -> bool:
        if self._shapes_line is None:
            return False
        if not item.falls_back_to_lnn:
            return True  # They must be there.
        with self._at(item.line):
            return self._has_variation(self._shapes_line, item.histogram_stem(self._key) + "Up")

    def _has_variation(self, line: ShapesLine, systematic: str) -> bool:
        return self._shapes.has(line, self._key, systematic)

    def _add_factor(self, item: Nuisance) -> None:
        value = item.effects[self._key]
        if item.kind == "gmM":
            self._modifiers.attach(NormFactor(name=item.name, data=None))
        elif item.kind in ("trG", "unif"):
            slope = round(single_value(value), DECIMALS)
            factors = NormSysData(hi=1 + slope, lo=1 - slope)
            self._modifiers.attach(NormSys(name=item.name, data=factors, interpolation="linear"))
        else:
            down, up = down_and_up(value)
            if abs(down * up - 1) < _SYMMETRIC and not item.falls_back_to_lnn:
                down = 1 / up
            self._add_lnn(item.name, NormSysData(hi=up, lo=down))

    def _add_lnn(self, name: str, factors: NormSysData) -> None:
        self._modifiers.attach(NormSys(name=name, data=factors, interpolation="smoothlog"))

    def _add_count(self, item: Nuisance, rate: float) -> float:
        """A gmN line. Returns its transfer factor, which replaces the rate."""
        count = item.arguments[0]
        transfer = single_value(item.effects[self._key])
        if not rate_matches_count(rate, count, transfer):
            raise InputError(f"the gmN {item.name!r} gives {count:g} x {transfer:g} events, but the rate is {rate:g}")
        factor = item.name
        if self._mode is not None and count:  # Here the histogram is the yield at the count.
            factor = item.name + RATIO_SUFFIX
            self._formulas[factor] = f"{quote(item.name)} / {count!r}"
        self._modifiers.attach(NormFactor(name=factor, data=None))
        return transfer

    def _add_shapes(self, line: ShapesLine, items: Sequence[Nuisance], nominal: Array) -> None:
        scales = self._scales(items)
        smoothing = smoothing_of(scales)
        for item, scale in zip(items, scales, strict=True):
            with self._at(item.line):
                down, up = self._variations(line, item.histogram_stem(self._key), nominal)
            self._add_shape(item, nominal, down, up, scale, smoothing)

    def _scales(self, items: Sequence[Nuisance]) -> list[float]:
        """The column's values in its shape lines, which are checked here."""
        listed = Counter(item.name for item in items)
        scales = []
        for item in items:
            scale = item.effects[self._key]
            with self._at(item.line):
                if isinstance(scale, tuple) or not _LEAST_SCALE <= scale <= _LARGEST_SCALE:
                    raise InputError(f"{item.name!r} has histograms here, so it takes one scale, usually 1")
                if listed[item.name] > 1:
                    raise InputError(f"the shape {item.name!r} is listed twice for this column")
                if item.is_logarithmic != items[0].is_logarithmic:
                    raise InputError(f"{items[0].kind} and {item.kind} cannot be mixed in one column")
                if item.is_logarithmic and self._mode is HistMode.UNSET:
                    raise InputError(f"{item.kind} has no meaning in hist-mode 0 of autoMCStats; use hist-mode 1")
            scales.append(scale)
        return scales

    def _variations(self, line: ShapesLine, stem: str, nominal: Array) -> tuple[Array, Array]:
        down = self._shapes.read(line, self._key, stem + "Down").values
        up = self._shapes.read(line, self._key, stem + "Up").values
        if not len(down) == len(up) == len(nominal) or min(down.sum(), up.sum(), nominal.sum()) <= 0:
            raise InputError(f"the histograms of {stem!r} need the nominal's bins and positive sums")
        return down, up

    def _add_shape(
        self, item: Nuisance, nominal: Array, down: Array, up: Array, scale: float, smoothing: float
    ) -> None:
        factors = None if self._mode is HistMode.AS_THEY_ARE else yield_factors(nominal, down, up, scale)
        if self._mode is HistMode.UNSET:
            # Where Combine should hold the sum and the difference of the two shifts, it is left with the nominal.
            down = nominal
            up = 2 * nominal
            self._card.warn(item.line, _UNSET_SHAPES)
        histosys = HistoSys(
            name=item.name,
            data=HistoSysData(hi_data=tuple(up.tolist()), lo_data=tuple(down.tolist())),
            scale=None if scale == 1 else scale,
            smoothing=None if smoothing == 1 else smoothing,
            shape_only=_SHAPE_ONLY.get(self._mode),
        )
        self._modifiers.attach(histosys)
        if factors is not None:
            self._add_lnn(item.name, factors)
