"""The term of the constraints."""

from dataclasses import dataclass
from math import log

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.cuts import Cuts
from templfit.engine.loops.poisson import poisson_bend, poisson_deviance, poisson_slope
from templfit.engine.loops.vectors import Owner, Rows
from templfit.engine.native import Index, Vector, as_vector, native


@dataclass
class Priors(Owner):
    size: int
    # 1 / sigma^2 on each side of an independent Gaussian; else 0.
    weights_above: Vector
    weights_below: Vector
    cuts: Cuts

    counted_count: int
    counted: Index
    rates: Vector  # the count that is expected for each unit of the parameter

    lognormal_count: int
    lognormal: Index
    log_sigmas: Vector

    # Gaussians of several parameters, and quadratic penalties.
    blocks: int
    member_starts: Index
    members: Index
    precision_starts: Index
    precisions: Vector

    # Parameters that choose between pdfs, with a penalty for each value.
    choice_count: int
    choices: Index
    penalty_starts: Index
    penalties: Vector

    @native
    def value(self, x: Vector, auxiliary: Vector, softness: float) -> float:
        squares = 0.0
        for k in range(self.size):
            offset = x[k] - auxiliary[k]
            squares += self._weight(k, offset) * offset * offset
        for i in range(self.lognormal_count):
            pull = self._log_pull(i, x, auxiliary)
            squares += pull * pull
        for block in range(self.blocks):
            for i in range(self.member_starts[block], self.member_starts[block + 1]):
                squares += (x[self.members[i]] - auxiliary[self.members[i]]) * self._force(block, i, x, auxiliary)
        total = squares / 2 + self.cuts.value(x, auxiliary)
        for i in range(self.counted_count):
            total += poisson_deviance(x[self.counted[i]] * self.rates[i], auxiliary[self.counted[i]], softness)
        for i in range(self.choice_count):
            total += max(self._penalty(i, x[self.choices[i]]) - auxiliary[self.choices[i]], 0.0)
        return total

    @native
    def differentiate(
        self, x: Vector, auxiliary: Vector, softness: float, is_exact: bool, gradient: Vector, diagonal: Vector
    ) -> None:
        """Sets the gradient, and the diagonal curvature of all but the blocks."""
        for k in range(self.size):
            offset = x[k] - auxiliary[k]
            diagonal[k] = self._weight(k, offset)
            gradient[k] = diagonal[k] * offset
        self.cuts.differentiate(x, is_exact, gradient, diagonal)
        for i in range(self.counted_count):
            k = self.counted[i]
            rate = self.rates[i]
            gradient[k] = rate * poisson_slope(x[k] * rate, auxiliary[k], softness)
            diagonal[k] = rate * rate * poisson_bend(x[k] * rate, auxiliary[k], softness, is_exact)
        for i in range(self.lognormal_count):
            k = self.lognormal[i]
            pull = self._log_pull(i, x, auxiliary)
            spread = self.log_sigmas[i] * x[k]
            gradient[k] = pull / spread
            diagonal[k] = (1 - pull * self.log_sigmas[i] if is_exact else 1.0) / (spread * spread)
        for block in range(self.blocks):
            for i in range(self.member_starts[block], self.member_starts[block + 1]):
                gradient[self.members[i]] += self._force(block, i, x, auxiliary)

    @native
    def _weight(self, k: int, offset: float) -> float:
        below = self.weights_below[k]
        above = self.weights_above[k]
        return below if offset < 0 else above

    @native
    def _penalty(self, choice: int, value: float) -> float:
        first = self.penalty_starts[choice]
        last = self.penalty_starts[choice + 1] - 1
        if not value > 0:
            return self.penalties[first]
        offset: int = int(min(value, last - first))
        return self.penalties[first + offset]

    @native
    def _log_pull(self, i: int, x: Vector, auxiliary: Vector) -> float:
        return log(x[self.lognormal[i]] / auxiliary[self.lognormal[i]]) / self.log_sigmas[i]

    @native
    def _force(self, block: int, member: int, x: Vector, auxiliary: Vector) -> float:
        first = self.member_starts[block]
        count = self.member_starts[block + 1] - first
        precisions = self.precisions[self.precision_starts[block] + (member - first) * count :]
        force = 0.0
        for j in range(count):
            force += precisions[j] * (x[self.members[first + j]] - auxiliary[self.members[first + j]])
        return force

    def values(self, x: Array, auxiliary: Array) -> Array:
        count: int = len(x)
        points = Rows(x, count, self.size)
        measured = Rows(auxiliary, count, self.size)
        found = np.empty(count)
        values = as_vector(found)
        for row in range(count):
            values[row] = self.value(points.at(row), measured.at(row), 0.0)
        return found
