"""The fits behind a test of one POI: free, conditional and Asimov. Each is done once."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_number
from templfit.base.errors import AsymptoticsWarning, FitError, InputError, choose
from templfit.infer.covariance import Covariance
from templfit.infer.problem import Problem
from templfit.likelihood.data import Data
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.search import minima_within

STATISTICS = ("q", "qtilde", "q0", "t", "ttilde")
_ONE_SIDED = ("q", "qtilde")
_LARGEST = 1e30  # of a tested value, so that its powers stay finite
_FEW_EVENTS = 5  # With fewer, the asymptotic formulas are not trusted.
_LOWER = 2e-5  # in -ln L: more than the search allows between equal minima


class Profile:
    """Fits the observed data freely, at the tested values, and at 0, which gives the Asimov data."""

    def __init__(self, problem: Problem, statistic: str, tested: list[float]) -> None:
        self.problem = problem
        self.poi = problem.poi
        self.statistic = choose("test statistic", statistic, STATISTICS)
        self.tilde = statistic.endswith("tilde")
        self.is_one_sided = statistic in _ONE_SIDED
        problem.check_may_show("a test")
        for value in tested:
            if check_number("the tested POI", value, -_LARGEST, _LARGEST) < 0 and self.tilde:
                raise InputError(f"{statistic} needs a tested POI of at least 0, not {value:g}")
        self.range = self._free_range(tested)

        batch = self.free_batch(2 + len(tested))
        batch.low[1:, self.poi] = batch.high[1:, self.poi] = [0.0, *tested]
        found = problem.minimise(batch, may_be_impossible=np.arange(len(batch)) > 0)
        self.best = self._past_range(found[:1])
        self.null = found[1:2]
        self.tested = found[2:]
        self.update_best(found[1:])
        found[:1] = self.best

        self._review(batch, found)
        self.inflation = self._inflation(batch[:1]) if problem.weighted else 1.0
        self.impossible = self._impossible_bins(batch, found)
        self._expectations: dict[float, Data] = {}

    def _free_range(self, tested: list[float]) -> tuple[float, float]:
        """The bounds of the POI in the free fit."""
        low = self.problem.low[self.poi]
        high = self.problem.high[self.poi]
        if self.statistic == "t":
            if not all(low <= value <= high for value in tested):
                raise InputError(f"t needs a tested POI within its bounds [{low:g}, {high:g}]")
            return low, high
        lowest = 0.0 if self.tilde or self.statistic == "q0" else min([low, 0.0, *tested])
        highest = high if self.is_one_sided else max([high, *tested])
        return lowest, highest

    def _review(self, batch: Batch, found: Minima) -> None:
        top_matters = not self.is_one_sided and self.poi_hat >= self.problem.high[self.poi]
        self.problem.review(batch, found, ignore_bound=None if top_matters else self.poi)
        if self.statistic == "q" and self.poi_hat <= self.range[0]:
            self.problem.note(
                f"the formulas for q assume no lower bound, but the best {self.name} is at one; use qtilde",
                category=AsymptoticsWarning,
            )

    def _inflation(self, free: Batch) -> float:
        """For weighted events the likelihood ratio is too large by the factor by which its variance is too small."""
        problem = self.problem
        held = problem.fixed | problem.at_bound(free, self.best)[0]
        held[self.poi] = False
        inflation = float(Covariance(free, self.best.x[0], held).inflation[self.poi])
        if not 0 < inflation < np.inf:
            raise FitError(
                f"{problem.model.source}: the fit gives {self.name} no error, which a test of weighted events needs"
            )
        return inflation

    def _impossible_bins(self, batch: Batch, found: Minima) -> list[str]:
        bins = []
        for row in np.flatnonzero(found.value == np.inf).tolist():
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

    def _past_range(self, best: Minima) -> Minima:
        """An upper limit may lie above the POI's range, so for that a fit which presses on its end goes on."""
        if not self.is_one_sided or best.x[0, self.poi] < self.range[1]:
            return best
        batch = self.free_batch(1)
        batch.high[:, self.poi] = np.inf
        # What a formula does far outside the range has no meaning.
        return self.problem.minimise(batch, best.x, screen=self.poi not in self.problem.model.sweeps)

    def update_best(self, others: Minima) -> bool:
        """A fit below the free one shows that the latter is a local minimum: start it again there."""
        values = np.where(others.x[:, self.poi] <= self.range[1], others.value, np.inf)
        if not values.size or values.min() >= self.best.value[0] - _LOWER:
            return False
        self.best = self._past_range(self.problem.minimise(self.free_batch(1), others.x[[values.argmin()]]))
        return True

    def minima(self, reach: float) -> Minima:
        """The local minima on the observed data that are at most ``reach`` above the best, in the statistic."""
        found = minima_within(self.free_batch(1), self.best, reach * self.inflation / 2)
        return self.minima(reach) if self.update_best(found) else found

    def asimov_minima(self, reach: float) -> Minima:
        """The same on the Asimov data."""
        return minima_within(self.free_batch(1, self.asimov_data), self._truth(), reach * self.inflation / 2)

    def dips_above(self, top: float, reach: float) -> Array:
        """The POI at the minima of both kinds that lie above the end of its range."""
        dips = []
        for data, best in ((self.problem.data, self.best), (self.asimov_data, self._truth())):
            batch = self.free_batch(1, data)
            batch.high[:, self.poi] = np.inf
            dips.append(minima_within(batch, best, reach * self.inflation / 2).x[:, self.poi])
        found = np.concatenate(dips)
        return found[found > top]

    def _truth(self) -> Minima:
        """The best fit to the Asimov data."""
        return replace(self.null, value=np.zeros(1), softness=np.zeros(1))

    def observed(self, conditional: Minima) -> Array:
        """The statistic on the observed data."""
        rise = (conditional.value - self.best.value) / self.inflation
        return one_sided(self.statistic, rise, conditional.x[:, self.poi], self.poi_hat)

    def _expected(self, value: float) -> Data:
        """Asimov data at the background fit, without signal and with ``value``."""
        if value not in self._expectations:
            x = self.null.x.repeat(2, axis=0)
            x[1, self.poi] = value
            self._expectations[value] = self.problem.model.expected(x)
        return self._expectations[value]

    @cached_property
    def asimov_data(self) -> Data:
        """Its best fit is the point that generates it, with a value of 0."""
        data = self._expected(self.tested.x[0, self.poi] if len(self.tested) else 0.0)
        auxiliary = data.auxiliary[:1].copy()
        penalised = self.problem.model.constraints.penalised
        auxiliary[:, penalised] = self.null.x[:, penalised]
        return replace(data[:1], counts=np.maximum(data.counts[:1], 0), auxiliary=auxiliary)

    def asimov(self, value: float, start: Array) -> float:
        """The statistic on the Asimov data."""
        batch = self.conditional_batch(np.array([value]), self.asimov_data)
        rise = float(self.problem.minimise(batch, start, may_be_impossible=True).value[0])
        return max(2 * rise / self.inflation, 0.0)

    def check_counts(self, value: float) -> None:
        """Warn if too few background events decide the test of ``value``."""
        events = self.problem.model.effective_events(self._expected(value))
        if events < _FEW_EVENTS:
            self.problem.note(
                f"about {events:.2g} background events decide this test, too few to trust the asymptotic formulas; "
                "use toys (toys=N, or --toys N)",
                category=AsymptoticsWarning,
            )


def one_sided(statistic: str, rise: Array, tested: Array | float, best: Array | float) -> Array:
    """A statistic from the rise of -ln L between the free and the conditional fit."""
    ignored = np.greater(best, tested) if statistic in _ONE_SIDED else False
    return np.where(ignored, 0.0, np.maximum(2 * rise, 0.0))
