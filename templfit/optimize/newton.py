"""The engine's Newton loop, for a batch of fits."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from templfit.base.arrays import Array
from templfit.base.threads import stop_if_abandoned
from templfit.engine.compiled import Callback, Objective, descend_rows, step_rows
from templfit.likelihood.protocol import Curvature, Evaluation, Factorisation
from templfit.optimize.batch import Batch, Minima

Outcome = TypeVar("Outcome")

_NO_RIVAL = np.full((1, 1), np.inf)


class CheapSteps(NamedTuple):
    """One step from each start, which is neither checked nor kept within the bounds."""

    x: Array
    misfit: Array  # that it predicts there; infinite if the start is not allowed
    fall: Array  # from the start to that


def descend(
    batch: Batch, start: Array, *, softness: float = 0.0, warm: bool = False, to_beat: Array | None = None
) -> Minima:
    """The local minima nearest to ``start``. A ``warm`` start is so near that it needs no cheap steps.

    A row that settles clearly above its value in ``to_beat`` counts as converged without the exact test.
    """
    if len(batch) > batch.likelihood.batch_size:  # Between chunks, the user can interrupt.
        parts = [(batch[rows], start[rows], None if to_beat is None else to_beat[rows]) for rows in batch.chunks()]
        return Minima.join(
            [descend(part, x, softness=softness, warm=warm, to_beat=rivals) for part, x, rivals in parts]
        )
    rivals = _NO_RIVAL if to_beat is None else to_beat[:, None]

    def work(objective: Objective) -> tuple[Array, Array, Array, Array, Array, Array]:
        return descend_rows(objective, start, batch.low, batch.high, rivals, batch.tolerance, softness, warm)

    x, value, gradient, converged, distance, iterations = in_engine(batch, work)
    return Minima.local(x, value, gradient, converged, distance, iterations, softness)


def cheap_steps(batch: Batch, start: Array, softness: float = 0.0) -> CheapSteps:
    return CheapSteps(*in_engine(batch, lambda objective: step_rows(objective, start, batch.low, batch.high, softness)))


def in_engine(batch: Batch, work: Callable[[Objective], Outcome]) -> Outcome:
    stop_if_abandoned()
    room = batch.likelihood.compiled(batch.data)
    if room is None:
        return work(Callback(_RowByRow(batch), batch.likelihood.constraints.stiffness))
    with room:
        return work(room.total)


class _RowByRow:
    """A ``PythonObjective``."""

    _row: Batch
    _point: Evaluation
    _curvature: Curvature
    _factorisation: Factorisation

    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    def choose(self, row: int) -> None:
        self._row = self._batch[row : row + 1]

    def evaluate(self, x: Array, softness: float) -> float:
        self._point = self._row.evaluate(x[None], softness)
        return float(self._point.value[0])

    def differentiate(self, is_exact: bool, gradient: Array, diagonal: Array) -> None:
        (gradient[:],), self._curvature = self._point.derivatives(is_exact)
        diagonal[:] = self._curvature.diagonal[0]

    def misfit(self) -> float:
        return float(self._point.misfit()[0])

    def factorise(self, shift: Array) -> bool:
        self._factorisation = self._curvature.factorise(shift[None])
        return bool(self._factorisation.definite[0])

    def solve(self, right: Array) -> None:
        right[:] = self._factorisation.solve(right[None, :, None])[0, :, 0]
