"""Special functions at many points in one call of NumPy, ahead of the engine, which asks point by point."""

from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import FormulaPoint, Guard
from templfit.engine.tables import Tape
from templfit.likelihood.tape.special import SpecialRun


class _Answer(NamedTuple):
    values: Array  # by node
    slopes: Array  # [operands, nodes]


class _ForeseenRun:
    """Stands for a run, and gives no second derivatives. Operands that it has not seen are noted, and give NaN."""

    def __init__(self, run: SpecialRun) -> None:
        self._run = run
        self._edges = run.first_edges + np.arange(len(run.operands))[:, None]
        self._asked: dict[bytes, Array] = {}
        self._answers: dict[bytes, _Answer] = {}
        self._unknown = _Answer(np.full(len(run.first_edges), np.nan), np.full(self._edges.shape, np.nan))
        self._latest = self._unknown

    def evaluate(self, values: Array) -> None:
        operands = values[self._run.operands]
        key = operands.tobytes()
        self._asked[key] = operands
        self._latest = self._answers.get(key, self._unknown)
        values[self._run.nodes] = self._latest.values

    def differentiate(self, values: Array, partials: Array, bends: Array) -> None:
        partials[self._edges] = self._latest.slopes

    def forget(self) -> None:
        self._asked.clear()

    def answer(self) -> None:
        """For all that was asked."""
        operands = np.concatenate(list(self._asked.values()), axis=1)
        values, slopes = self._run.values_and_slopes(operands)
        count = len(self._asked)
        answers = map(_Answer, values.reshape(count, -1), slopes.reshape(len(slopes), count, -1).swapaxes(0, 1))
        self._answers = dict(zip(self._asked, answers, strict=True))


class Foresight:
    """Its ``tape`` gives values and slopes at the points of the latest ``look_ahead``, and only there."""

    def __init__(self, tape: Tape) -> None:
        runs = {k: _ForeseenRun(run) for k, run in sorted(tape.specials.items()) if isinstance(run, SpecialRun)}
        self.tape = tape._replace(specials=runs)
        self._runs = list(runs.values())
        self._scout = FormulaPoint(self.tape, Guard())

    def look_ahead(self, x: Array) -> None:
        """The operands of a run may come from those before it, so each takes a pass over the points."""
        for run in self._runs:
            run.forget()
            self._scout.values_at(x, 0.0)
            run.answer()
