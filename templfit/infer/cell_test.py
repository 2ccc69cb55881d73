"""What unbinned channels add to the saturated goodness of fit: a chi-square in adaptive bins.

The unbinned fit does not minimise that chi-square, which would therefore have no known distribution (Chernoff and
Lehmann). Less what one linear step towards its own minimum would gain, it has one (Dzhaparidze and Nikulin).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import PIN
from templfit.infer.problem import Problem
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model
from templfit.likelihood.selection import Selection

_RIDGE = 1e-9  # of a parameter's information in all data. Bins that keep less than this do not determine it.


class CellTest(NamedTuple):
    statistic: float  # of the whole model
    parts: dict[str, float]  # by unbinned channel
    cells: dict[str, int]
    gain: float  # of the step
    ndof: int  # less that of the binned channels' bins


def without_events(model: Model) -> Model:
    return model.masking(Selection(np.zeros(model.bins.size, bool), frozenset(model.event_channels)))


@dataclass(frozen=True)
class Cells:
    """The test of the unbinned channels ``tested``, with all bins and constraints. It is also a statistic of toys."""

    tested: frozenset[str]

    def __call__(self, problem: Problem, data: Data, start: Array) -> Array:
        found = problem.attempt(problem.batch(len(data), data), start)
        statistics = np.full(len(data), np.nan)
        for row in np.flatnonzero(found.converged & np.isfinite(found.value)).tolist():
            statistics[row] = self.at(problem, found.x[row], data.take([row]), found.softness[row]).statistic
        return statistics

    @np.errstate(all="ignore")
    def at(self, problem: Problem, x: Array, data: Data, softness: float) -> CellTest:
        from templfit.likelihood.unbinned.residuals import residuals

        model = problem.model
        assert model.terms.events is not None
        found = {}
        blocks = []
        for channel, events in model.terms.events.fitted(data):
            if channel.name in self.tested:
                found[channel.name] = residuals(channel, x, events, are_toys=data.simulated)
                blocks.append(np.zeros((len(found[channel.name].values), len(x))))
                blocks[-1][:, channel.compiled.positions] = found[channel.name].slopes
        values = np.concatenate([part.values for part in found.values()])
        held = problem.fixed | np.isin(np.arange(len(x)), list(problem.parameters.discrete))
        jacobian = np.vstack(blocks) * ~held

        rest = without_events(model)
        gradient, fisher = rest.evaluate(x[None], data, softness).derivatives(False)
        information = model.evaluate(x[None], data, softness).derivatives(False)[1].diagonal[0]
        ridge = _RIDGE * np.where(information > 0, information, 1.0)
        inverse = fisher.factorise(np.where(held, PIN, ridge)[None])
        gradient = gradient[0] * ~held
        # The step is found among the residuals, by Woodbury's identity, since the other terms keep a sparse form.
        responses = inverse.solve(np.column_stack([gradient, jacobian.T])[None])[0]
        pulled = values + jacobian @ responses[:, 0]
        spread = np.eye(len(values)) + jacobian @ responses[:, 1:]
        solved = np.linalg.solve(spread, np.column_stack([pulled, responses[:, 1:].T]))
        after_step = pulled @ solved[:, 0] - gradient @ responses[:, 0]
        variances = inverse.variances()[0] - np.vecdot(responses[:, 1:], solved[:, 1:].T)
        determined = (1 - ridge * variances)[~held & problem.unconstrained].sum()

        of_rest = 2 * float(rest.evaluate(x[None], data).value[0])
        if model.terms.centres:
            of_rest -= 2 * model.terms.centres.in_all(x[None], data)
        return CellTest(
            statistic=float(np.maximum(of_rest + after_step, 0.0)),
            parts={name: float(part.values @ part.values) for name, part in found.items()},
            cells={name: part.cells for name, part in found.items()},
            gain=float(values @ values - after_step),
            ndof=round(np.nan_to_num(sum(part.measurements for part in found.values()) - determined)),
        )
