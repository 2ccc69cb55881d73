"""One draw of the No-U-Turn sampler, which picks among the points of a trajectory by their probability.

The trajectory doubles, forwards or backwards in time, until it or a part of it turns back on itself.
"""

from math import exp, inf
from typing import final

from templfit.base.arrays import Array
from templfit.engine.loops.frames import Matrices
from templfit.engine.loops.target import Target, checked_array
from templfit.engine.loops.vectors import Owner, add_scaled, copy, dot, row_of
from templfit.engine.native import Index, Vector, as_array, as_vector, native, without_gil

MOST_DOUBLINGS = 10
CHOICES_PER_DOUBLING = 3  # uniform numbers: for its direction, whether to move into it, and where to
_SLOTS = 1024  # the points of the longest trajectory, 2 ** MOST_DOUBLINGS
_DIVERGENCE = 1000.0  # an error in energy beyond which the steps have lost the trajectory
_LARGEST_GAIN = 500.0  # in the logarithm of a weight, so that their sum stays finite


@final
class Trajectory(Owner):
    """A chain in coordinates z with u = centre + root z. Its points have whole times, and are stored in a ring."""

    acceptance: float  # of the latest trajectory: the mean chance that Metropolis's rule would give its points
    has_diverged: bool

    _target: Target
    _root: Matrices
    _size: int
    _centre: Vector
    _label: Index
    _u: Vector
    _gradient: Vector
    _now: int  # the time of the latest draw
    _energy: float  # at the start of the trajectory
    _leaps: int
    _chances: float  # their sum
    # By slot:
    _places: Vector
    _momenta: Vector
    _forces: Vector
    _heights: Vector
    _weights: Vector

    def __init__(self, target: Target, centre: Array, root: Matrices) -> None:
        super().__init__()
        if root.size != target.size or root.frames != 1:
            raise ValueError("a trajectory needs one frame of the target's size")
        self._target = target
        self._root = root
        self._size = target.size
        self._centre = self.keep(checked_array(centre, (self._size,)))
        self._label = self.zero_index(1)
        self._u = self.zeros(self._size)
        self._gradient = self.zeros(self._size)
        self._places = self.zeros(_SLOTS * self._size)
        self._momenta = self.zeros(_SLOTS * self._size)
        self._forces = self.zeros(_SLOTS * self._size)
        self._heights = self.zeros(_SLOTS)
        self._weights = self.zeros(_SLOTS)

    def start_at(self, z: Array) -> bool:
        """Whether the point is allowed."""
        z = checked_array(z, (self._size,))
        self._now = _SLOTS
        copy(self._at(self._places, self._now), as_vector(z), self._size)
        self._evaluate(self._now)
        self._target.guard.raise_kept()
        return self._heights[_slot(self._now)] > -inf

    def advance(self, step: float, momentum: Array, choices: Array, place: Array) -> None:
        """Makes a draw from standard normal and uniform numbers, and writes it to ``place``."""
        if (momentum.size, choices.size, place.size) != (self._size, MOST_DOUBLINGS * CHOICES_PER_DOUBLING, self._size):
            raise ValueError("the random numbers or the place have the wrong size")
        normals = as_vector(momentum)
        uniforms = as_vector(choices)
        with without_gil:
            self._begin(normals)
            self._grow(step, uniforms)
        self._target.guard.raise_kept()
        self.acceptance = self._chances / self._leaps
        copy(as_vector(place), self._at(self._places, self._now), self._size)

    def force(self) -> Array:
        """The gradient of the height in z, at the latest draw."""
        return as_array(self._at(self._forces, self._now), self._size).copy()

    @native
    def _at(self, ring: Vector, time: int) -> Vector:
        return row_of(ring, _slot(time), self._size)

    @native
    def _evaluate(self, time: int) -> None:
        self._root.multiply(self._label, self._at(self._places, time), 1, self._u)
        add_scaled(self._u, 1.0, self._centre, self._size)
        self._target.evaluate(self._u, 1, self._heights[_slot(time) :], self._gradient)
        self._root.multiply_transposed(self._label, self._gradient, 1, self._at(self._forces, time))

    @native
    def _begin(self, momentum: Vector) -> None:
        """Every trajectory starts in the same slot, so that short ones stay in the cache."""
        copy(self._at(self._places, _SLOTS), self._at(self._places, self._now), self._size)
        copy(self._at(self._forces, _SLOTS), self._at(self._forces, self._now), self._size)
        copy(self._at(self._momenta, _SLOTS), momentum, self._size)
        self._heights[_slot(_SLOTS)] = self._heights[_slot(self._now)]
        self._now = _SLOTS
        self._energy = self._energy_at(self._now)
        self._leaps = 0
        self._chances = 0.0
        self.has_diverged = False

    @native
    def _energy_at(self, time: int) -> float:
        momentum = self._at(self._momenta, time)
        return dot(momentum, momentum, self._size) / 2 - self._heights[_slot(time)]

    @native
    def _grow(self, step: float, uniforms: Vector) -> None:
        earliest = self._now
        length = 1
        weight = 1.0
        for doubling in range(MOST_DOUBLINGS):
            choices = row_of(uniforms, doubling, CHOICES_PER_DOUBLING)
            if choices[0] < 0.5:
                first = earliest + length
                added = self._extend(first - 1, 1, length, step)
            else:
                first = earliest - length
                added = self._extend(earliest, -1, length, step)
                earliest = first
            if added < 0:
                return
            # To favour the new half keeps the density, and takes the draw further.
            if choices[1] * weight < added:
                self._now = self._pick(first, length, choices[2] * added)
            weight += added
            length *= 2
            if self._has_turned(earliest, length):
                return

    @native
    def _extend(self, end: int, direction: int, length: int, step: float) -> float:
        """Adds points beyond an end. Returns their weight, or -1 if they diverge or turn among themselves."""
        weight = 0.0
        for count in range(1, length + 1):
            time = end + direction * count
            self._leap(time - direction, time, direction * step)
            self._leaps += 1
            error = self._energy_at(time) - self._energy
            if not error < _DIVERGENCE:
                self.has_diverged = True
                return -1.0
            self._weights[_slot(time)] = exp(min(-error, _LARGEST_GAIN))
            weight += self._weights[_slot(time)]
            self._chances += min(self._weights[_slot(time)], 1.0)
            part = 2
            while count % part == 0:  # each pair, four, eight and so on that this point completes
                if self._has_turned(time - part + 1 if direction > 0 else time, part):
                    return -1.0
                part *= 2
        return weight

    @native
    def _leap(self, source: int, time: int, step: float) -> None:
        place = self._at(self._places, time)
        momentum = self._at(self._momenta, time)
        copy(momentum, self._at(self._momenta, source), self._size)
        add_scaled(momentum, step / 2, self._at(self._forces, source), self._size)
        copy(place, self._at(self._places, source), self._size)
        add_scaled(place, step, momentum, self._size)
        self._evaluate(time)
        add_scaled(momentum, step / 2, self._at(self._forces, time), self._size)

    @native
    def _pick(self, first: int, length: int, threshold: float) -> int:
        """The time at which the sum of the weights passes the threshold."""
        total = 0.0
        for time in range(first, first + length - 1):
            total += self._weights[_slot(time)]
            if total > threshold:
                return time
        return first + length - 1

    @native
    def _has_turned(self, first: int, length: int) -> bool:
        """Each half with one more point is tried too, since after a whole orbit the ends move apart again."""
        last = first + length - 1
        middle = first + length // 2
        if self._approach(first, last):
            return True
        return length > 2 and (self._approach(first, middle) or self._approach(middle - 1, last))

    @native
    def _approach(self, first: int, last: int) -> bool:
        """Whether going on at either end would bring the two closer."""
        gap = self._u
        copy(gap, self._at(self._places, last), self._size)
        add_scaled(gap, -1.0, self._at(self._places, first), self._size)
        if dot(gap, self._at(self._momenta, first), self._size) < 0:
            return True
        return dot(gap, self._at(self._momenta, last), self._size) < 0


@native
def _slot(time: int) -> int:
    return time & (_SLOTS - 1)
