"""An uncertainty on the template of a sample."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Literal, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.model.effects import LOGARITHMIC, Interpolation, ShapeVariations
from templfit.model.modifiers.modifier import Template, YieldChange
from templfit.model.modifiers.variations import Variation, positions_by_curve
from templfit.model.parts import Numbers, Part, Positive, read_only, rounded, table_of, times


class HistoSysData(Part, frozen=True, kw_only=True, gc=False):
    hi_data: Numbers
    lo_data: Numbers


class HistoSys(Variation, frozen=True, kw_only=True):
    """The template becomes hi_data at +1 sigma and lo_data at -1 sigma."""

    data: HistoSysData
    scale: Positive | None = None  # The templates are reached where this times the parameter is 1 or -1.
    # Scale both templates to the nominal's sum, and perhaps round them to 32 bits again.
    shape_only: bool | Literal["single_precision"] | None = None

    options = (*Variation.options, "scale", "shape_only")
    needs_template = True

    @property
    def curve(self) -> Interpolation:
        return Interpolation(self.interpolation or "polylinear", self.smoothing, self.scale or 1.0)

    def effect(self, template: Template) -> ShapeVariations:
        return shape_variations([self], template)

    def check(self, template: Template) -> None:
        if not len(self.data.hi_data) == len(self.data.lo_data) == len(template.nominal):
            template.require_bins("hi_data", self.data.hi_data)
            template.require_bins("lo_data", self.data.lo_data)
        if not self.shape_only and self.interpolation not in LOGARITHMIC:
            return
        sides = rounded([self.data.hi_data, self.data.lo_data], template.single_precision)
        with np.errstate(all="ignore"):  # Numbers that are too large get a message of their own.
            if self.shape_only and not sides.sum(axis=1).all():
                raise InputError("a shape_only template must not sum to 0")
            if self.interpolation in LOGARITHMIC and (sides * template.nominal).min() < 0:
                raise InputError("this interpolation needs variations of the nominal's sign")

    def scaled(self, on_yields: float, on_errors: float) -> Self:
        hi_data = times(self.data.hi_data, on_yields)
        lo_data = times(self.data.lo_data, on_yields)
        return self.replace(data=HistoSysData(hi_data=hi_data, lo_data=lo_data))

    def with_yields(self, template: Template, change: YieldChange) -> Self:
        """The variation keeps the relative size with which it acts, after any scaling to the nominal's sum."""
        effect = self.effect(template)
        data = HistoSysData(hi_data=change.of_yields(effect.hi[0]), lo_data=change.of_yields(effect.lo[0]))
        return self.replace(data=data, shape_only=None)

    def with_bins(self, kept: Sequence[int]) -> Self:
        hi_data = tuple(self.data.hi_data[k] for k in kept)
        lo_data = tuple(self.data.lo_data[k] for k in kept)
        return self.replace(data=HistoSysData(hi_data=hi_data, lo_data=lo_data))


def shape_variations(modifiers: Sequence[HistoSys], template: Template) -> ShapeVariations:
    """The effect of many at once."""
    ups = [modifier.data.hi_data for modifier in modifiers]
    downs = [modifier.data.lo_data for modifier in modifiers]
    sides = table_of(ups + downs, template.bins).reshape(2, len(modifiers), template.bins)
    if template.single_precision:
        sides = rounded(sides, single_precision=True)
    if any(map(attrgetter("shape_only"), modifiers)):
        sides = _with_sums_kept(sides, modifiers, template.nominal.sum())
    names = tuple([modifier.name for modifier in modifiers])
    return ShapeVariations(names, sides[0], sides[1], positions_by_curve(modifiers))


def _with_sums_kept(sides: Array, modifiers: Sequence[HistoSys], total: float) -> Array:
    """``sides[2, n, bins]``, with those marked shape_only scaled to the nominal's sum."""
    chosen = np.array([[bool(modifier.shape_only)] for modifier in modifiers])
    round_again = np.array([[modifier.shape_only == "single_precision"] for modifier in modifiers])
    with np.errstate(all="ignore"):
        scaled = sides * np.where(chosen, total / sides.sum(axis=2, keepdims=True), 1.0)
        return read_only(np.where(round_again, scaled.astype(np.float32), scaled))
