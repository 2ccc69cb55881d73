"""The morphed template of each cell, before any floor, and its derivatives in the nominal yields.

A template is proportional to its own nominal, except that variations with ``shape_only`` are scaled to the sum of all.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array, joined
from templfit.likelihood.binned.curves import PARABOLA, SMOOTH_ABS, radius_of, unit_curve, values_of
from templfit.likelihood.binned.lowering import changes_of
from templfit.likelihood.response.grid import CellGrid, Strip, Variables
from templfit.model.effects import MULTIPLYING, Interpolation, TemplateSum
from templfit.model.modifiers import HistoSys


class Morphed(NamedTuple):
    values: Array  # by cell
    slopes: Array  # of each in its own nominal, with the factors of shape_only held
    amounts: Array  # [2, variations]: how much of the upper and of the lower side is taken


class _Shifts(NamedTuple):
    """The variations of one sample."""

    cells: slice
    variations: slice
    changes: Array  # [sides, bins], the upper sides first


class _KeptSums:
    """How the variations of one sample follow its nominal yields, if any of them is scaled to their sum."""

    def __init__(self, strip: Strip, variations: slice) -> None:
        self.cells = strip.cells
        self.variations = variations
        sample = strip.sample
        nominal = sample.nominal
        modifiers = sample.of_kind(HistoSys)
        is_kept = np.array([[bool(modifier.shape_only)] for modifier in modifiers])
        stated_sums = np.array([(sum(item.data.hi_data), sum(item.data.lo_data)) for item in modifiers]).T
        stretches = np.where(is_kept, nominal.sum() / stated_sums[..., None], 1.0)
        sides = np.array([sample.shapes.hi, sample.shapes.lo])
        # A side grows by this for each event added to its bin. What that adds to its sum beyond 1 is scaled away.
        growth = np.where(nominal == 0, stretches, sides / nominal)
        self._restretches = (is_kept * (1 - growth) / nominal.sum()).reshape(-1, len(nominal))
        is_logarithmic = sample.morphing == "log"
        exposures = (sides > 0) & (nominal > 0) if is_logarithmic else sides
        self._exposures = exposures.reshape(-1, len(nominal))
        # The changes of the first events in an empty bin, relative to these.
        self.first_changes = changes_of(stretches.ravel(), np.ones(1), is_logarithmic)

    def pull_back(self, amounts: Array, of_shifts: Array) -> Array:
        of_stretches = amounts[:, self.variations].ravel() * (self._exposures @ of_shifts[self.cells])
        slopes: Array = of_stretches @ self._restretches
        return slopes


class Templates:
    def __init__(self, grid: CellGrid, variables: Variables) -> None:
        self._grid = grid
        self._is_logarithmic = np.array([strip.sample.morphing == "log" for strip in grid.strips])[grid.rows]
        # A ratio to a nominal of 0 has no limit as that nominal grows.
        self.has_no_limit = np.zeros(grid.size, bool)
        self._shifts: list[_Shifts] = []
        self._kept_sums: list[_KeptSums] = []
        self._morphs: list[tuple[slice, Array, TemplateSum]] = []
        names: list[str] = []
        positions: dict[Interpolation, list[Array]] = defaultdict(list)
        for strip in grid.strips:
            shapes = strip.sample.shapes
            if shapes.names:
                self._add_shifts(strip, slice(len(names), len(names) + len(shapes.names)))
                for interpolation, chosen in shapes.interpolations.items():
                    positions[interpolation].append(len(names) + chosen)
                names += shapes.names
            for effect in strip.effects:
                if isinstance(effect, TemplateSum):
                    self._morphs.append((strip.cells, variables.of_formulas(effect.weights), effect))
        self._variables = variables.of_names(names)
        self._positions = {key: joined(parts, int) for key, parts in positions.items() if key.scheme not in MULTIPLYING}

    def _add_shifts(self, strip: Strip, variations: slice) -> None:
        sample = strip.sample
        sides = np.concatenate([sample.shapes.hi, sample.shapes.lo])
        is_logarithmic = sample.morphing == "log"
        self._shifts.append(_Shifts(strip.cells, variations, changes_of(sides, sample.nominal, is_logarithmic)))
        if is_logarithmic:
            self.has_no_limit[strip.cells] = (sample.nominal == 0) & sides.any(axis=0)
        if sample.shapes.keeps_sums:
            self._kept_sums.append(_KeptSums(strip, variations))

    def _amounts(self, variables: Array, softness: float) -> Array:
        amounts = np.zeros((2, len(self._variables)), variables.dtype)
        for interpolation, positions in self._positions.items():
            x = variables[self._variables[positions]]
            radius = radius_of(interpolation)
            terms = unit_curve(PARABOLA if interpolation.scheme == "quadratic" else SMOOTH_ABS, radius)
            even = values_of(terms, x, max(radius, softness))
            amounts[:, positions] = np.array([even + x, even - x]) * (interpolation.scale / 2)
        return amounts

    def at(self, variables: Array, softness: float) -> Morphed:
        grid = self._grid
        amounts = self._amounts(variables, softness)
        shifts = np.zeros(grid.size, variables.dtype)
        for cells, variations, changes in self._shifts:
            shifts[cells] = amounts[:, variations].ravel() @ changes
        first_shifts = np.zeros_like(shifts)
        for item in self._kept_sums:
            first_shifts[item.cells] = amounts[:, item.variations].ravel() @ item.first_changes
        bases = grid.nominals.astype(variables.dtype)
        for cells, weights, morph in self._morphs:
            bases[cells] = morph.base + variables[weights] @ morph.templates

        values = bases + shifts
        first_slopes = 1 + first_shifts
        chosen = self._is_logarithmic
        values[chosen] = np.maximum(grid.nominals[chosen], 0.0) * np.exp(shifts[chosen])
        first_slopes[chosen] = np.exp(first_shifts[chosen])
        return Morphed(values, np.where(grid.is_zero, first_slopes, grid.per_nominal(values)), amounts)

    def pull_back(self, morphed: Morphed, weights: Array) -> Array:
        """The derivatives of ``weights @ morphed.values`` in the nominal yields."""
        slopes: Array = weights * morphed.slopes
        of_shifts = np.where(self._is_logarithmic, weights * morphed.values, weights)
        for item in self._kept_sums:
            slopes[item.cells] += item.pull_back(morphed.amounts, of_shifts)
        return slopes
