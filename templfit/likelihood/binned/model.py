"""The compiled likelihood of a workspace's bins."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, listing
from templfit.base.threads import side_by_side
from templfit.likelihood import poisson
from templfit.likelihood.binned.curves import FREE, Curves
from templfit.likelihood.binned.evaluation import BinnedEvaluation, Prediction
from templfit.likelihood.binned.layout import Layout, plan_layouts
from templfit.likelihood.binned.rows import Lowering, Region
from templfit.likelihood.binned.screen import FarScreen, Screen
from templfit.likelihood.binned.stack import Stack
from templfit.likelihood.binned.sums import sum_variances, yield_sums
from templfit.likelihood.binned.turns import plan_sweeps
from templfit.likelihood.curvature import Pattern
from templfit.likelihood.data import Data
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.model import Model
from templfit.likelihood.protocol import Evaluation
from templfit.likelihood.steps import FormulaSteps

if TYPE_CHECKING:
    from templfit.likelihood.unbinned.bins import BinIntegrals

MAX_NUMBERS = 1_000_000_000  # in the largest dense array
_WORTH_THREADS = 1_500_000
_BATCH_NUMBERS = 800_000  # about what stays in the cache


class BinnedModel(Model):
    """A model with bins."""

    formulas: Formulas
    pdf_samples: Sequence["BinIntegrals"]
    curves: Curves
    stacks: list[Stack]
    bin_sources: Array  # where each bin lies among the stacks' padded bins
    has_shifts: bool
    floor: Array | None

    def _compile(self) -> None:
        self.floor = self.by_bin("floor", lambda channel: np.full(channel.bins, channel.spec.get("floor", -np.inf)))
        lowering = Lowering(self.workspace.declared, self.parameters)
        regions, self.formulas = lowering.regions(self.workspace.channels), lowering.formulas
        self.pdf_samples = lowering.pdf_samples
        self.edge_finders += lowering.edge_finders
        if self.formulas.stepping.size and (steps := FormulaSteps(self.formulas, self.parameters)).movers.size:
            self.edge_finders.append(steps)
        size, joint = self.parameters.size, self._joint_footprints()
        padding = size + len(self.formulas)
        self.curves, curved = _curves(regions, size, padding)
        always_shared = np.concatenate(
            [self.formulas.arguments, np.arange(size, padding), *(item.columns[0] for item in joint)]
        )
        layouts = plan_layouts(regions, always_shared, padding)
        _check_size(layouts)
        self.stacks = [Stack(layout, self.curves, self.bins) for layout in layouts]
        footprints = [stack.footprint for stack in self.stacks] + joint
        is_large = len(self.stacks) > 1 and sum(stack.numbers for stack in self.stacks) > _WORTH_THREADS
        self.pattern = Pattern(
            footprints, size, len(self.formulas), self.formulas.arguments, side_by_side if is_large else map
        )
        if len(self.pattern.root) ** 2 > MAX_NUMBERS / 4:
            raise InputError(
                f"{len(self.pattern.root):,} shared parameters are above the limit of {int((MAX_NUMBERS / 4) ** 0.5):,}"
            )
        self.bin_sources = np.concatenate([stack.bins.ravel() for stack in self.stacks]).argsort()[: self.bins]
        self.screen = Screen(self.stacks, self.curves, curved)
        pois = self.parameters.positions(self.parameters.present(self.pois))
        self.far_screen = FarScreen(self.parameters, self.constraints, curved, pois)
        self.has_shifts = any(stack.templates.sizes is not None for stack in self.stacks)
        self.cheap_steering = (
            self.pattern.single and not self.formulas and self.bins < 0.6 * size and self.bins * size < 1e5
        )
        numbers = sum(stack.numbers for stack in self.stacks) + len(self.pattern.root) ** 2 + 8 * size
        self.batch_size = max(1, _BATCH_NUMBERS // numbers)
        self.sweeps = plan_sweeps(
            self._may_turn(pois, curved), self.formulas.stepping, self.parameters, self.constraints, self._many_yields
        )

    def _may_turn(self, pois: Array, curved: Array) -> Array:
        """The parameters in a formula that can turn back, or whose several effects can cancel."""
        arguments = self.formulas.arguments
        if not arguments.size and (self.constraints.widths[curved] < np.inf).all():
            return arguments
        modifiers = [name for name, item in self.parameters.sets.items() if item.types != ["free"]]
        direct = np.intersect1d(arguments, [*pois, *self.parameters.positions(modifiers)])
        hunted = [k for sample in self.pdf_samples for peak in sample.peaks for k in peak.positions]
        direct = np.setdiff1d(direct, hunted)
        unconstrained = curved[self.constraints.widths[curved] == np.inf]
        return np.unique(np.concatenate([self.formulas.folding, direct, unconstrained])).astype(int)

    def _searches_ranges(self) -> bool:
        return bool(self.formulas or self.sweeps) or super()._searches_ranges()

    def _many_yields(self, x: Array) -> Array:
        firsts = range(0, len(x), self.batch_size)
        return np.concatenate([self.expected_counts(x[first : first + self.batch_size]) for first in firsts])

    @cached_property
    def _never_filled(self) -> Array:
        """The bins whose yield is zero whatever the parameters."""
        content = np.zeros(self.bins + 1)
        for stack in self.stacks:
            templates = stack.templates
            cells = (
                np.abs(templates.nominal)
                + stack.own.variances
                + (0 if templates.floor is None else templates.floor > 0)
            )
            if not cells.any(axis=-1)[stack.bins < self.bins].all():
                cells = cells + templates.reach
            content[stack.bins] = cells.sum(axis=-1)
        empty: Array = content[:-1] == 0
        return empty if self.floor is None else empty & ~(self.floor > 0)

    def _check_data(self, data: Data) -> None:
        stray = self._never_filled & (data.counts > 0).any(axis=0) & ~self.terms.gaussian
        if names := self.bin_names(stray & ~self.unfitted):
            raise InputError(f"events are observed where the model always predicts none: {listing(names)}")

    def evaluate(self, x: Array, data: Data, softness: float = 0.0) -> Evaluation:
        return BinnedEvaluation(self, x, data, softness)

    def expected_counts(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            yields = Prediction(self, x).yields
        return np.where(np.abs(yields) < poisson.NOTHING, 0.0, yields)

    def yield_sums(self, x: Array, weights: Sequence[Array]) -> list[Array]:
        with np.errstate(all="ignore"):
            return yield_sums(self, x, weights)

    def sum_variances(self, x: Array, inverse: Any, weights: Sequence[Array], softness: float) -> list[Array]:
        with np.errstate(all="ignore"):
            return sum_variances(self, x, inverse, weights, softness)


def _curves(regions: list[Region], parameters: int, padding: int) -> tuple[Curves, Array]:
    """The model's curves, and the parameters that have an interpolated effect."""
    rows = [row for region in regions for row in region.rows]
    items = [item for row in rows for item in row.effects]
    sizes = [len(item.variables) for item in items]
    variables = np.concatenate([[padding], *(item.variables for item in items)])
    radii = np.repeat([1.0, *(item.radius for item in items)], [1, *sizes])
    interpolated = np.repeat([False, *(getattr(item, "scheme", None) != FREE for item in items)], [1, *sizes])
    curved = np.flatnonzero(np.bincount(variables[interpolated], minlength=1)[:parameters])
    return Curves(variables, radii, padding + 1), curved


def _check_size(layouts: list[Layout]) -> None:
    for layout in layouts:
        (groups, channels, bins, samples), width = layout.shape, layout.columns.shape[1]
        shifted = any(row.shifts for *_, row in layout.rows())
        numbers = groups * width * max(channels * (2 * bins * samples if shifted else bins + samples), 4 * width)
        if numbers > MAX_NUMBERS:
            raise InputError(
                f"bins times samples times systematics need {numbers:,} numbers; the limit is {MAX_NUMBERS:,}"
            )
