"""The fits behind a test of one POI: free, conditional and Asimov. Each is done once."""

from functools import cached_property

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, choose
from templfit.infer.problem import Problem, check_number
from templfit.likelihood.protocol import Data
from templfit.optimize.batch import Batch, Minima

STATISTICS = ("q", "qtilde", "q0", "t", "ttilde")
_FEW_EVENTS = 5


class Profile:
    """Fits the observed data freely, at the tested values, and at ``null``, the POI value of the Asimov data."""

    def __init__(self, problem: Problem, statistic: str, tested: list[float], null: float = 0.0) -> None:
        self.problem, self.poi, self.null_value = problem, problem.poi, null
        self.statistic, self.tilde = choose("test statistic", statistic, STATISTICS), statistic.endswith("tilde")
        for value in tested:
            if check_number("the tested POI", value, -1e30, 1e30) < 0 and self.tilde:
                raise InputError(f"{statistic} needs a tested POI of at least 0, not {value:g}")
        low, high = problem.low[self.poi], problem.high[self.poi]
        # An upper limit may lie above the POI's range, and one-sided statistics do not depend on its upper end.
        self.range = (
            0.0 if self.tilde or statistic == "q0" else min([low, null, *tested]),
            np.inf if statistic in ("q", "qtilde") else max([high, *tested]),
        )
        batch = self.free_batch(2 + len(tested))
        batch.low[1:, self.poi] = batch.high[1:, self.poi] = [null, *tested]
        found = problem.minimise(batch, may_be_impossible=np.arange(len(batch)) > 0)
        self.best, self.null, self.tested = found[:1], found[1:2], found[2:]
        self.update_best(found[1:])
        found[:1] = self.best
        problem.review(batch, found, ignore_bound=self.poi if self.poi_hat < self.range[1] else None)
        self.impossible = self._impossible_bins(batch, found)

    def _impossible_bins(self, batch: Batch, found: Minima) -> list[str]:
        bins = []
        for row in np.flatnonzero(found.value == np.inf):
            with np.errstate(all="ignore"):
                names = batch[[row]].evaluate(found.x[[row]]).impossible()
            self.problem.note(f"the data in {{}} cannot occur at {self.name} = {found.x[row, self.poi]:g}", names)
            bins += names
        return bins

    @property
    def name(self) -> str:
        return self.problem.pois[0]

    @property
    def poi_hat(self) -> float:
        return float(self.best.x[0, self.poi])

    def free_batch(self, count: int, data: Data | None = None) -> Batch:
        batch = self.problem.batch(count, data)
        batch.low[:, self.poi], batch.high[:, self.poi] = self.range
        return batch

    def conditional_batch(self, values: Array, data: Data | None = None) -> Batch:
        return self.problem.batch(len(values), data).holding(self.poi, values)

    def update_best(self, conditional: Minima) -> bool:
        """A conditional fit below the free one shows that the latter is a local minimum: start it again there."""
        if not len(conditional) or conditional.value.min() >= self.best.value[0] - 1e-7:
            return False
        self.best = self.problem.minimise(self.free_batch(1), conditional.x[[conditional.value.argmin()]])
        return True

    def observed(self, conditional: Minima) -> Array:
        """The statistic on the observed data."""
        return one_sided(self.statistic, conditional.value - self.best.value, conditional.x[:, self.poi], self.poi_hat)

    @cached_property
    def asimov_data(self) -> Data:
        """Its best fit is the point that generates it, with a value of 0."""
        data = self.problem.model.expected(self.null.x)
        return Data(np.maximum(data.counts, 0), data.auxiliary, data.label)

    def asimov(self, value: float, start: Array) -> float:
        """The statistic on the Asimov data."""
        batch = self.conditional_batch(np.array([value]), self.asimov_data)
        return max(2 * float(self.problem.minimise(batch, start, may_be_impossible=True).value[0]), 0.0)

    def check_counts(self, value: float, null: Array) -> None:
        """Warn if too few background events decide the test of ``value``."""
        background, alternative = null.copy(), null.copy()
        background[self.poi], alternative[self.poi] = 0.0, value
        events = self.problem.model.effective_events(background, alternative)
        if events < _FEW_EVENTS:
            self.problem.note(
                f"about {events:.2g} background events decide this test, too few to trust the asymptotic formulas; "
                "use toys (toys=N, or --toys N)"
            )


def one_sided(statistic: str, rise: Array, tested: Array | float, best: Array | float) -> Array:
    """A statistic from the rise of -ln L between the free and the conditional fit."""
    ignored = np.greater(best, tested) if statistic in ("q", "qtilde") else False
    return np.where(ignored, 0.0, np.maximum(2 * rise, 0.0))
