"""The morphed template of each cell, before any floor, and its derivatives in the nominal yields."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array, joined
from templfit.likelihood.binned.curves import PARABOLA, SMOOTH_ABS, radius_of, unit_curve, values_of
from templfit.likelihood.binned.lowering import changes_of
from templfit.likelihood.response.grid import CellGrid, Strip, Variables
from templfit.model.effects import MULTIPLYING, Interpolation, TemplateSum


class Morphed(NamedTuple):
    values: Array  # by cell
    slopes: Array  # of each in its own nominal, to which it is proportional


class _Shifts(NamedTuple):
    """The variations of one sample."""

    cells: slice
    variations: slice
    changes: Array  # [sides, bins], the upper sides first


class Templates:
    def __init__(self, grid: CellGrid, variables: Variables) -> None:
        self._grid = grid
        self._is_logarithmic = np.array([strip.sample.morphing == "log" for strip in grid.strips])[grid.rows]
        # A ratio to a nominal of 0 has no limit as that nominal grows.
        self.has_no_limit = np.zeros(grid.size, bool)
        self._shifts: list[_Shifts] = []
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

    def _amounts(self, variables: Array, softness: float) -> Array:
        """[2, variations]: how much of the upper and of the lower side is taken."""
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
        bases = grid.nominals.astype(variables.dtype)
        for cells, weights, morph in self._morphs:
            bases[cells] = morph.base + variables[weights] @ morph.templates

        values = bases + shifts
        chosen = self._is_logarithmic
        values[chosen] = np.maximum(grid.nominals[chosen], 0.0) * np.exp(shifts[chosen])
        return Morphed(values, np.where(grid.is_zero, 1.0, grid.per_nominal(values)))
