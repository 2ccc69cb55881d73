"""A batch of minimisations, and its outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.data import Data
from templfit.likelihood.protocol import Evaluation, Likelihood

Rows = Array | slice | list[int]


@dataclass(frozen=True)
class Batch:
    """Each row has its data and bounds [N, parameters]. Equal bounds hold a parameter."""

    likelihood: Likelihood
    data: Data
    low: Array
    high: Array
    tolerance: float = 1e-4  # on the fall that remains before the last step, which removes nearly all of it
    _latest: list[tuple[tuple[bytes, float], Evaluation]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: Rows) -> "Batch":
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        return Batch(self.likelihood, self.data[rows], self.low[rows], self.high[rows], self.tolerance)

    def clip(self, x: Array) -> Array:
        clipped: Array = np.minimum(np.maximum(x, self.low), self.high)
        return clipped

    def below(self, high: Array) -> "Batch":
        """With other upper bounds. The two share their evaluations."""
        return Batch(self.likelihood, self.data, self.low, high, self.tolerance, self._latest)

    def holding(self, parameters: Array | int, values: Array | float) -> "Batch":
        """With one more parameter held in each row."""
        return self.confining(parameters, values, values)

    def confining(self, parameters: Array | int, lowest: Array | float, highest: Array | float) -> "Batch":
        """With other bounds for one parameter in each row."""
        rows = np.arange(len(self))
        low = self.low.copy()
        high = self.high.copy()
        low[rows, parameters] = lowest
        high[rows, parameters] = highest
        return Batch(self.likelihood, self.data, low, high, self.tolerance)

    def evaluate(self, x: Array, softness: float = 0.0) -> Evaluation:
        """The latest evaluation is kept, since what follows a fit starts where it ended."""
        key = (x.tobytes(), softness)
        for known, point in self._latest:
            if known == key:
                return point
        point = self.likelihood.evaluate(x.copy(), self.data, softness)
        self._latest[:] = [(key, point)]
        return point

    def chunks(self) -> list[slice]:
        size = self.likelihood.batch_size
        return [slice(first, first + size) for first in range(0, len(self), size)]


@dataclass
class Minima:
    x: Array
    value: Array
    gradient: Array
    capped: Array  # which parameters still press on a default bound that has been widened
    converged: Array
    distance: Array  # the estimated fall in value that remained before the last step
    iterations: Array
    softness: Array  # above 0 where the minimum lies on a wall or a kink
    other_gap: Array  # how much higher the next minimum that was seen is; infinite if none was
    other_parameter: Array  # the one that differs most there

    @classmethod
    def local(
        cls,
        x: Array,
        value: Array,
        gradient: Array,
        converged: Array,
        distance: Array,
        iterations: Array,
        softness: float,
    ) -> "Minima":
        """Before any other minimum has been seen."""
        count = len(x)
        softnesses = np.empty(count)
        softnesses.fill(softness)
        return cls(
            x=x,
            value=value,
            gradient=gradient,
            capped=np.zeros(x.shape, bool),
            converged=converged,
            distance=distance,
            iterations=iterations,
            softness=softnesses,
            other_gap=softnesses + np.inf,
            other_parameter=np.zeros(count, int),
        )

    @classmethod
    def unfinished(cls, x: Array) -> "Minima":
        count = len(x)
        infinite = np.full(count, np.inf)
        return cls.local(
            x.copy(), infinite, np.zeros(x.shape), np.zeros(count, bool), infinite.copy(), np.zeros(count, int), 0.0
        )

    @property
    def allowed_rows(self) -> Array:
        """Those with a minimum at which the data are possible."""
        return (self.converged & (self.value < np.inf)).nonzero()[0]

    @property
    def settled(self) -> Array:
        """Where the value is an answer: a minimum, or infinite because no allowed point was found."""
        settled: Array = self.converged | (self.value == np.inf)
        return settled

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Rows | int) -> "Minima":
        return Minima(*[column[rows] for column in vars(self).values()])

    def __setitem__(self, rows: Rows | int, other: "Minima") -> None:
        for name, column in vars(self).items():
            column[rows] = getattr(other, name)

    @staticmethod
    def join(parts: Sequence["Minima"]) -> "Minima":
        if len(parts) == 1:
            return parts[0]
        return Minima(*(np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])))


def alike(batch: Batch, minima: Minima) -> Iterator[tuple[Array, Batch, Minima]]:
    """In chunks that can be evaluated at once, since they have the same softness. Each comes with its rows."""
    size = batch.likelihood.batch_size
    softnesses = set(minima.softness.tolist())
    if len(softnesses) == 1 and len(batch) <= size:
        yield np.arange(len(batch)), batch, minima
        return
    for softness in sorted(softnesses):
        (chosen,) = (minima.softness == softness).nonzero()
        for first in range(0, len(chosen), size):
            rows = chosen[first : first + size]
            yield rows, batch[rows], minima[rows]
