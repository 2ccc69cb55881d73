"""Starts for the other minima that the screen does not cover, because several parameters have to move together."""

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.leads import Places
from templfit.likelihood.parameters import Parameters

_SCATTER = (0.5, 2.5)  # sigmas
_OTHER_FACTORS = (0.1, 0.3, 3.0)  # times its best value: where scattered starts put a free factor

_MOST_FAR = 3  # parameters of one fit
_LARGE_PULL = 3.0  # sigmas; a third of it for a parameter with an interpolated effect
_OTHER_PULLS = (0.3, -1.0)  # times a large pull: where to refit from
_SWITCHED_ON = (0.5, 8.0)  # times its initial value: where to refit a factor of 0 from


class FarStarts:
    def __init__(self, parameters: Parameters, constraints: Constraints, curved: Array, pois: Array) -> None:
        """``curved`` lists the parameters with an interpolated effect."""
        self._inits = parameters.inits
        self._constraints = constraints
        self._curved = curved
        self._limits = _LARGE_PULL * constraints.widths
        self._limits[curved] /= 3
        is_switch = (constraints.widths == np.inf) & (parameters.low == 0) & (parameters.inits > 0)
        is_switch[pois] = False
        is_switch[list(parameters.discrete)] = False
        self._switches = np.flatnonzero(is_switch)

    def switched_off(self, x: Array) -> Array:
        """[points, switches]. A sample that is scaled to nothing hides what its other parameters could do."""
        is_off: Array = x.take(self._switches, axis=1) == 0
        return is_off

    def switched_on(self, is_off: Array) -> list[Places]:
        points, columns = _largest(is_off.astype(float), 0.0)
        places = self._switches[columns]
        return [Places(points, places, times * self._inits[places]) for times in _SWITCHED_ON]

    def other_pulls(self, x: Array, auxiliary: Array, is_poor: Array) -> list[Places]:
        """In the fits that match their data badly, large pulls are suspect."""
        centres = np.broadcast_to(self._constraints.centres(auxiliary), x.shape)
        points, places = _largest(np.where(is_poor[:, None], np.abs(x - centres) / self._limits, 0.0), 1.0)
        pulls = (x - centres)[points, places]
        return [Places(points, places, centres[points, places] + part * pulls) for part in _OTHER_PULLS]

    def scattered(self, x: Array, parameters: Parameters, count: int) -> Array:
        """``count`` starts for each point, with the interpolated parameters on changing sides of 0.

        They are the same on every run. The free factors take turns at their best, initial and other values.
        """
        free = np.flatnonzero((self._constraints.widths == np.inf) & (parameters.low == 0))
        rng = np.random.default_rng(0)
        starts = np.repeat(x[:, None], count, axis=1)
        # Each pattern comes with its mirror image, so that every parameter is on both sides equally often.
        sides = rng.choice([-1.0, 1.0], (count // 2, len(self._curved)))
        sizes = rng.uniform(*_SCATTER, (count, len(self._curved)))
        starts[..., self._curved] = np.stack([sides, -sides], axis=1).reshape(count, -1) * sizes
        starts[:, 1::3, free] = parameters.inits[free]
        starts[:, 2::3, free] *= rng.choice(_OTHER_FACTORS, (len(range(2, count, 3)), len(free)))
        return starts.reshape(-1, x.shape[1])


def _largest(scores: Array, least: float) -> tuple[Array, Array]:
    """(row, column) of the few highest scores of each row that are above ``least``."""
    columns = np.argsort(-scores, axis=1, kind="stable")[:, :_MOST_FAR]
    rows, ranks = np.nonzero(np.take_along_axis(scores, columns, axis=1) > least)
    return rows, columns[rows, ranks]
