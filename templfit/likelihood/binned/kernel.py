"""The arrays that the bins of a model are compiled into, and the yields that they give."""

from collections.abc import Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.threads import side_by_side
from templfit.likelihood import poisson
from templfit.likelihood.binned.curves import FREE, Curves
from templfit.likelihood.binned.layout import Layout, plan_layouts
from templfit.likelihood.binned.rows import Factors, Region
from templfit.likelihood.binned.stack import Stack, StackPoint
from templfit.likelihood.binned.templates import floored
from templfit.likelihood.curvature import CACHED_NUMBERS, Each
from templfit.likelihood.formulas import Formulas

MAX_NUMBERS = 1_000_000_000  # in the largest dense array
_WORTH_THREADS = 1_500_000  # numbers in all stacks


class Kernel:
    def __init__(
        self, regions: list[Region], formulas: Formulas, size: int, elsewhere: Sequence[Array], floor: Array | None
    ) -> None:
        """There are ``size`` parameters. Those ``elsewhere`` are also in the blocks of other terms."""
        self.formulas = formulas
        self.floor = floor  # of each bin's yield
        self.bins = sum(len(region.bins) for region in regions)
        padding = size + len(formulas)
        self.curves, self.curved = _curves(regions, size, padding)
        always_shared = np.concatenate([formulas.arguments, np.arange(size, padding), *elsewhere])
        layouts = plan_layouts(regions, always_shared, padding)
        for layout in layouts:
            _check_size(layout)
        self.stacks = [Stack(layout, self.curves, self.bins) for layout in layouts]
        self.numbers = sum(stack.numbers for stack in self.stacks)  # that one point takes
        self.each: Each = side_by_side if len(self.stacks) > 1 and self.numbers > _WORTH_THREADS else map
        # Where each bin lies among the stacks' padded bins.
        self.bin_sources = np.concatenate([stack.bins.ravel() for stack in self.stacks]).argsort()[: self.bins]
        self.has_shifts = any(stack.templates.sizes is not None for stack in self.stacks)

    def counts(self, x: Array) -> Array:
        """[N, bins]: the yields, with what stands for zero made zero."""
        with np.errstate(all="ignore"):
            yields = Prediction(self, x).yields
        return np.where(np.abs(yields) < poisson.NOTHING, 0.0, yields)

    def many_counts(self, x: Array) -> Array:
        """``counts`` for more points than the cache holds."""
        step = max(1, CACHED_NUMBERS // self.numbers)
        return np.concatenate([self.counts(x[first : first + step]) for first in range(0, len(x), step)])

    def never_filled(self) -> Array:
        """The bins whose yield is zero whatever the parameters."""
        content = np.zeros(self.bins + 1)
        for stack in self.stacks:
            templates = stack.templates
            cells = np.abs(templates.nominal) + stack.own.variances
            if templates.floor is not None:
                cells = cells + np.maximum(templates.floor, 0)
            if not cells.any(axis=-1)[stack.bins < self.bins].all():
                cells = cells + templates.reach
            content[stack.bins] = cells.sum(axis=-1)
        empty: Array = content[:-1] == 0
        return empty if self.floor is None else empty & ~(self.floor > 0)


def _curves(regions: list[Region], size: int, padding: int) -> tuple[Curves, Array]:
    """The model's curves, and the parameters that have an interpolated effect."""
    effects = [effect for region in regions for row in region.rows for effect in row.effects]
    repeats = [1, *(len(effect.variables) for effect in effects)]
    variables = np.concatenate([[padding], *(effect.variables for effect in effects)])
    radii = np.repeat([1.0, *(effect.radius for effect in effects)], repeats)
    is_free = np.repeat([True, *(isinstance(effect, Factors) and effect.scheme == FREE for effect in effects)], repeats)
    curved = np.flatnonzero(np.bincount(variables[~is_free], minlength=1)[:size])
    return Curves(variables, radii, padding + 1), curved


def _check_size(layout: Layout) -> None:
    groups, channels, bins, samples = layout.shape
    width = layout.columns.shape[1]
    has_shifts = any(row.shifts for *_, row in layout.rows())
    by_channel = 2 * bins * samples if has_shifts else bins + samples
    numbers = groups * width * max(channels * by_channel, 4 * width)
    if numbers > MAX_NUMBERS:
        raise InputError(f"bins times samples times systematics need {numbers:,} numbers; the limit is {MAX_NUMBERS:,}")


class Prediction:
    """The yields of all bins, [N, bins]."""

    def __init__(self, kernel: Kernel, x: Array, softness: float = 0.0) -> None:
        self.kernel = kernel
        self.x = x
        self.softness = softness
        z = kernel.formulas.variables(x, softness)
        basis = kernel.curves.at(z, softness)
        unit_curves = basis.unit_curves() if kernel.has_shifts else None
        self.points = list(kernel.each(lambda stack: StackPoint(stack, z, basis, unit_curves, softness), kernel.stacks))
        if len(self.points) == 1:
            padded = self.points[0].yields.reshape(len(x), -1)
        else:
            padded = np.concatenate([point.yields.reshape(len(x), -1) for point in self.points], axis=1)
        self.yields = padded.take(kernel.bin_sources, axis=1)
        if kernel.floor is not None:
            self.yields, self.floor_slope, self.floor_bend = floored(self.yields, kernel.floor, softness or None)

    def by_stack(self, values: Array) -> list[Array]:
        """Per-bin values in the padded shape of each stack."""
        padded = np.zeros((len(values), values.shape[1] + 1))
        padded[:, :-1] = values
        return [padded.take(stack.bins, axis=1) for stack in self.kernel.stacks]

    def sample_yields(self) -> Array:
        """[N, cells]: channel by channel, then sample by sample."""
        cells = np.zeros((len(self.x), max(stack.cells.max() for stack in self.kernel.stacks) + 2))
        for point in self.points:
            cells[:, point.stack.cells] = point.cells.yields
        return np.where(np.abs(cells) > poisson.NOTHING, cells, 0.0)[:, :-1]

    def uncancelled(self) -> Array:
        """What the bins of the first point would hold if nothing cancelled."""
        totals = np.zeros(self.kernel.bins + 1)
        for point in self.points:
            templates = point.stack.templates
            sizes = (np.abs(point.cells.multipliers[0]) * (np.abs(templates.nominal) + templates.reach)).sum(axis=-1)
            totals[point.stack.bins] = np.where(sizes > poisson.NOTHING, sizes, 0.0)
        return totals[:-1]
