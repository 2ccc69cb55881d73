"""A pdf must not turn negative where there are no events, or it would lend them more than all probability."""

from collections.abc import Mapping

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.jets import Jet, Value, linear, plain, unary
from templfit.likelihood import poisson
from templfit.model.pdfs.pdf import Names, Pdf
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.variables import Category, Observable

_PROBES = 400
_WALL = 1e-5  # of the mean density


class Positivity:
    """The density is watched on a grid, each point of which is a wall as an empty bin is."""

    def __init__(self, pdf: Pdf, observables: Mapping[str, Observable], over: Names) -> None:
        self.pdf, self.over, self._parts = pdf, over, list(pdf.walk())
        count = max(int(_PROBES ** (1 / len(observables))), 3)
        axes = [
            item.codes if isinstance(item, Category) else np.linspace(item.low, item.high, count)
            for item in observables.values()
        ]
        self.points = {name: own.ravel() for name, own in zip(observables, np.meshgrid(*axes), strict=True)}

    def _is_watched(self, scope: Scope) -> bool:
        return any(part.may_be_negative(scope) for part in self._parts)

    def _densities(self, scope: Scope) -> Value:
        """Relative to their mean."""
        values = self.pdf.evaluate(scope.at(self.points), self.over, {}, 1 / scope.flat(self.over, {}))
        return np.where(np.isfinite(values), values, 1.0)

    def barrier(self, scope: Scope, softness: float) -> Value:
        """What is added to -ln L: infinity beyond a wall, or with a ``softness`` a steep rise near it."""
        if not softness:
            return np.inf if self._is_watched(scope) and np.min(plain(self._densities(scope))) < -1e-12 else 0.0
        densities = self._densities(scope)
        at, none = np.atleast_1d(plain(densities)), np.zeros(1)
        terms, (slope, bend) = poisson.deviance(at, none, softness) - at, poisson.slopes(at, none, True, softness)
        return linear(np.mean, unary(densities, terms, slope - 1, bend) if isinstance(densities, Jet) else terms)

    def walls(self, scope: Scope) -> list[str]:
        if not self._is_watched(scope):
            return []
        densities: Array = np.broadcast_to(self._densities(scope), len(next(iter(self.points.values()))))
        lowest = np.where(densities == 0, np.inf, densities).argmin()
        place = ", ".join(f"{name} = {own[lowest]:g}" for name, own in self.points.items())
        return [place] if densities[lowest] < _WALL else []
