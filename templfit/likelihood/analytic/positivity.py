"""A pdf must not turn negative where there are no events, or it would lend them more than all probability."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.base.caching import cached_property
from templfit.engine.compiled import deviances, empty_bin_derivatives
from templfit.engine.loops.codes import LaneCode
from templfit.expression import functions as fn
from templfit.expression.jets import Jet, Numeric, linear, plain, unary
from templfit.likelihood.tape.tracing import Traced
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.terms import Names
from templfit.model.pdfs.variables import Category, Observable

_PROBES = 400  # in all
_FEWEST_PROBES = 3  # along one observable
# In units of the mean density: a fit is at a wall below the first, and the second is negative beyond rounding.
_WALL = 1e-5
_NEGATIVE = -1e-12


def probe_points(observables: Mapping[str, Observable]) -> dict[str, Array]:
    """A grid over the ranges and states of the observables, as one column for each."""
    count = max(int(_PROBES ** (1 / len(observables))), _FEWEST_PROBES)
    axes = [
        item.codes if isinstance(item, Category) else np.linspace(*item.window, count) for item in observables.values()
    ]
    return {name: grid.ravel() for name, grid in zip(observables, np.meshgrid(*axes), strict=True)}


def _of_empty_bin(code: LaneCode, expected: Any, softness: Any) -> Any:
    """Its deviance, or a derivative of that; of numbers or in a trace."""
    if isinstance(softness, Traced):
        return softness.trace.by_name(code.name.lower(), (expected, softness))
    values = np.atleast_1d(expected)
    if code is LaneCode.EMPTY_BIN:
        return deviances(values, 0.0, 0.0, softness)
    slope, bend = empty_bin_derivatives(values, softness)
    return slope if code is LaneCode.EMPTY_BIN_SLOPE else bend


class Positivity:
    """The density is watched on a grid, each point of which is a wall as an empty bin is."""

    def __init__(self, pdf: Pdf, observables: Mapping[str, Observable], over: Names) -> None:
        self._pdf = pdf
        self._over = over
        self._parts = list(pdf.walk())
        self._observables = observables

    @cached_property
    def _points(self) -> dict[str, Array]:
        points = probe_points(self._observables)
        simulated = self._pdf.simulated
        if simulated:  # Where there are none, as beyond the border of a Dalitz plot, the pdf means nothing.
            count = len(points[min(self._observables)])
            rows = np.linspace(0, len(simulated.volumes) - 1, count).astype(int)
            points |= {name: column[rows] for name, column in simulated.columns.items()}
        return points

    def is_watched(self, scope: Scope) -> bool:
        return any(part.may_be_negative(scope) for part in self._parts)

    def _densities(self, scope: Scope) -> Numeric:
        """Relative to their mean."""
        values = self._pdf.evaluate(scope.at(self._points), self._over, {}, scope.volume(self._over))
        return fn.where(np.isfinite(plain(values)), values, 1.0)

    def are_negative(self, scope: Scope) -> Plain:
        return plain(self._densities(scope)) < _NEGATIVE

    def is_beyond_wall(self, scope: Scope) -> bool:
        return self.is_watched(scope) and bool(np.any(self.are_negative(scope)))

    def barrier(self, scope: Scope, softness: float) -> Numeric:
        """What is added to -ln L: infinity beyond a wall, or with a ``softness`` a steep rise near it."""
        if not softness:
            return np.inf if self.is_beyond_wall(scope) else 0.0
        return self.soft_barrier(scope, softness)

    def soft_barrier(self, scope: Scope, softness: float) -> Numeric:
        densities = self._densities(scope)
        values = plain(densities)
        # The term of an empty bin, without the expectation that it has even far from the wall.
        rises = _of_empty_bin(LaneCode.EMPTY_BIN, values, softness) - values
        if not isinstance(densities, Jet):
            mean: Plain = np.mean(rises)
            return mean
        slope = _of_empty_bin(LaneCode.EMPTY_BIN_SLOPE, values, softness)
        bend = _of_empty_bin(LaneCode.EMPTY_BIN_BEND, values, softness)
        return linear(np.mean, unary(densities, rises, slope - 1, bend))

    def walls(self, scope: Scope) -> list[str]:
        if not self.is_watched(scope):
            return []
        densities = np.atleast_1d(plain(self._densities(scope)))
        lowest = np.where(densities == 0, np.inf, densities).argmin()  # An exact 0 is a gap of the pdf, not a wall.
        if not densities[lowest] < _WALL:
            return []
        return [", ".join(f"{name} = {column[lowest]:g}" for name, column in self._points.items())]
