"""A chain of the No-U-Turn sampler, and the tuning of its step and its scales."""

import math
from collections.abc import Iterator

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import CHOICES_PER_DOUBLING, MOST_DOUBLINGS, Matrices, Target, Trajectory

_WINDOWS = (30, 60, 110)  # draws, after each of which the scales are set anew
_LAST_WINDOW = 100  # draws that tune only the step
_BLOCK = 250  # draws whose random numbers and places are held at once
_TRIES = 300  # to find an allowed point to start from
_SCATTER = 0.5  # of those points, in widths
_ACCEPTANCE = 0.8
_FIRST_STEP = 0.5
_LONGEST_STEP = 3.0  # in widths; the steps across a Gaussian are unstable beyond 2
_STEP_GAIN = 2.0  # the change in the logarithm of the first step, for each unit that the acceptance is off
_GAIN_DECAY = 0.6  # the power of the number of draws by which that falls
_MOST_RESCALING = 1e3  # in one window, since a chain that hardly moved says little


class Chain:
    """It moves in coordinates z with u = centre + root z, and stretches them until it sees widths of 1."""

    def __init__(self, target: Target, centre: Array, root: Array, random: np.random.Generator) -> None:
        self._target = target
        self._centre = centre
        self._root = root
        self._random = random
        self._trajectory = Trajectory(target, centre, Matrices(root[None]))
        self._step = _FIRST_STEP
        self.divergences = 0

    def start(self) -> bool:
        """Whether an allowed point was found."""
        points = (_SCATTER * self._random.normal(size=len(self._centre)) for _ in range(_TRIES))
        return any(map(self._trajectory.start_at, points))

    def warm_up(self) -> None:
        for draws in _WINDOWS:
            self._rescale(*self._tune_step(draws))
        self._tune_step(_LAST_WINDOW)

    def run(self, draws: int) -> Iterator[Array]:
        """Blocks of draws of u."""
        for first in range(0, draws, _BLOCK):
            places = np.empty((min(_BLOCK, draws - first), len(self._centre)))
            for momentum, choices, place in self._rows(places):
                self._trajectory.advance(self._step, momentum, choices, place)
                if self._trajectory.has_diverged:
                    self.divergences += 1
            yield self._centre + places @ self._root.T

    def _rows(self, places: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Each of the places, after the random numbers for its draw."""
        momenta = self._random.normal(size=places.shape)
        choices = self._random.random((len(places), MOST_DOUBLINGS * CHOICES_PER_DOUBLING))
        return zip(momenta, choices, places, strict=True)

    def _tune_step(self, draws: int) -> tuple[Array, Array]:
        """Robbins and Monro's search for the wanted acceptance. Returns the places and the forces that it met."""
        places = np.empty((draws, len(self._centre)))
        forces = []
        steps = []
        for count, (momentum, choices, place) in enumerate(self._rows(places), 1):
            self._trajectory.advance(self._step, momentum, choices, place)
            change = _STEP_GAIN * (self._trajectory.acceptance - _ACCEPTANCE) / count**_GAIN_DECAY
            self._step = min(self._step * math.exp(change), _LONGEST_STEP)
            steps.append(self._step)
            forces.append(self._trajectory.force())
        self._step = float(np.exp(np.log(steps[draws // 3 :]).mean()))
        return places, np.array(forces)

    def _rescale(self, places: Array, forces: Array) -> None:
        """For a Gaussian, the spread of the places over that of the forces is the variance, even from few draws."""
        with np.errstate(all="ignore"):
            scales = np.sqrt(places.std(axis=0) / forces.std(axis=0))
        scales = np.where(np.isfinite(scales) & (scales > 0), scales, 1.0).clip(1 / _MOST_RESCALING, _MOST_RESCALING)
        root = self._root * scales
        trajectory = Trajectory(self._target, self._centre, Matrices(root[None]))
        if trajectory.start_at(places[-1] / scales):  # Rounding could put the point beyond a wall.
            self._root = root
            self._trajectory = trajectory
