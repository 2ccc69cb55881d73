"""Drawing several observables at once, by trying events that are spread evenly."""

import math

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.jets import plain
from templfit.model.pdfs.integrals.grids import Hints, Lines
from templfit.model.pdfs.quadrature import Integrand, leading
from templfit.model.pdfs.sampling import NEGLIGIBLE
from templfit.model.pdfs.scope import Box, Scope

_TOLERANCE = 1e-4  # of a grid that has nodes on every peak
_FEWEST_NODES = 6
_MOST_NODES = 4_000_000
_MARGIN = 1.3  # over the highest value seen
_LEAST_EFFICIENCY = 1e-4
_BLOCK = 100_000  # tries


def ceiling_of(density: Integrand, hints: Hints, scope: Scope, box: Box) -> tuple[float, float]:
    """About the highest value of a density, and its mean. They are NaN if it has a pole, or is negative."""
    rules = [Lines(density, hints, scope, box, name).rule(_TOLERANCE, _FEWEST_NODES) for name in box]
    found = [rule for rule in rules if rule]
    if len(found) < len(box) or math.prod(len(rule.nodes) for rule in found) > _MOST_NODES:
        return np.nan, np.nan
    shares = np.ones(())
    for name, (nodes, weights) in zip(box, found, strict=True):
        shares = shares * leading(scope, weights / weights.sum())
        scope = scope.at({name: leading(scope, nodes)})
    values = np.asarray(plain(density(scope)))
    mean = float(np.sum(values * shares))
    if not np.sum(np.minimum(values, 0) * shares) >= -NEGLIGIBLE * mean:
        return np.nan, np.nan
    return _MARGIN * float(values.max()), mean


def by_rejection(
    density: Integrand, scope: Scope, box: Box, ceiling: float, mean: float, count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """Nothing, if too few tries would pass. A try above the ceiling raises it, and all starts again."""
    lows, highs = np.array(list(box.values()), float).T[..., None]
    passed = np.zeros((len(box), 0))
    while passed.shape[1] < count:
        if not mean > _LEAST_EFFICIENCY * ceiling:
            return {}
        size = min(math.ceil(_MARGIN * (count - passed.shape[1]) * ceiling / mean), _BLOCK)
        tries = rng.uniform(lows, highs, (len(box), size))
        values = np.asarray(plain(density(scope.at(dict(zip(box, tries, strict=True))))))
        if values.max() <= ceiling:
            passed = np.hstack([passed, tries[:, rng.random(size) * ceiling < values]])
        else:
            ceiling = _MARGIN * values.max()
            passed = passed[:, :0]
    return dict(zip(box, passed[:, :count], strict=True))
