"""The fits behind a test of one POI: free, conditional and Asimov. Each is done once."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_number
from templfit.base.errors import AsymptoticsWarning, FitError, InputError, choose
from templfit.infer.asymptotics import effective_events
from templfit.infer.covariance import Covariance
from templfit.infer.problem import Problem
from templfit.likelihood.data import Data
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.search import minima_within

STATISTICS = ("q", "qtilde", "q0", "t", "ttilde")
_ONE_SIDED = ("q", "qtilde")
_LARGEST = 1e30  # of a tested value, so that its powers stay finite
# The rows of the fits to the observed data, after the free one.
_NULL = 1
_FIRST_TESTED = 2
_SAFE_GAP = 0.5  # in -ln L: a signal that the data allow does not make up for so much
_FEW_EVENTS = 5  # With fewer, the asymptotic formulas are not trusted.
_LOWER = 2e-5  # in -ln L: more than the search allows between equal minima


class Profile:
    """Fits the observed data freely, at the tested values, and at 0, which gives the Asimov data."""

    def __init__(self, problem: Problem, statistic: str, tested: list[float], prefit: bool = False) -> None:
        """With ``prefit``, the Asimov data are at the starting values instead, and the constraints stay."""
        self.problem = problem
        self.poi = problem.poi
        self.statistic = choose("test statistic", statistic, STATISTICS)
        self.tilde = statistic.endswith("tilde")
        self.is_one_sided = statistic in _ONE_SIDED
        self._tested_values = tested
        self._is_prefit = prefit
        problem.check_may_show("a test")
        for value in tested:
            if check_number("the tested POI", value, -_LARGEST, _LARGEST) < 0 and self.tilde:
                raise InputError(f"{statistic} needs a tested POI of at least 0, not {value:g}")
        self.range = self._free_range(tested)

        held_values = [0.0, *tested]
        batch = problem.batch(1 + len(held_values))
        batch.low[:, self.poi] = [self.range[0], *held_values]
        batch.high[:, self.poi] = [self.range[1], *held_values]
        self._found = self._fits(batch)
        free = self._found[:1]
        self.best = self._past_range(free)
        self.update_best(self._found)
        if self.best is not free:
            self._found[:1] = self.best

        self._review(batch, self._found)
        self.inflation = self._inflation(batch[:1]) if problem.weighted else 1.0
        self.impossible = self._impossible_bins(batch, self._found)
        self.background = problem.holding(self.poi, 0.0).start[None] if prefit else self.null.x  # of the Asimov data
        self._expectations: dict[float, Data] = {}

    def _fits(self, batch: Batch) -> Minima:
        problem = self.problem
        known = problem.null_fit
        may_be_impossible = [False] + [True] * (len(batch) - 1)
        if known is None:
            return problem.minimise(batch, may_be_impossible=may_be_impossible)
        starts = problem.start[None].repeat(len(batch), 0)
        # Of two close minima, the other may be the lower one for this signal, so it then gets the usual start.
        if known.found.other_gap[0] > _SAFE_GAP:
            starts[:_FIRST_TESTED] = known.found.x
        if not known.is_exact:
            return problem.minimise(batch, starts, may_be_impossible=may_be_impossible)
        others = [row for row in range(len(batch)) if row != _NULL]
        found = problem.minimise(batch[others], starts[others], may_be_impossible=may_be_impossible[:-1])
        return Minima.join([found[:_NULL], known.found, found[_NULL:]])

    def _free_range(self, tested: list[float]) -> tuple[float, float]:
        """The bounds of the POI in the free fit."""
        low = self.problem.low.item(self.poi)
        high = self.problem.high.item(self.poi)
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
        for row, value in enumerate(found.value.tolist()):
            if value != math.inf:
                continue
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
        return float(self.best.x.item(0, self.poi))

    @cached_property
    def null(self) -> Minima:
        """The fit without signal."""
        return self._found[_NULL : _NULL + 1]

    @cached_property
    def tested(self) -> Minima:
        """The fits at the tested values."""
        return self._found[_FIRST_TESTED:]

    def free_batch(self, count: int, data: Data | None = None) -> Batch:
        batch = self.problem.batch(count, data)
        batch.low[:, self.poi], batch.high[:, self.poi] = self.range
        return batch

    def conditional_batch(self, values: Array | Sequence[float], data: Data | None = None) -> Batch:
        batch = self.problem.batch(len(values), data)
        batch.low[:, self.poi] = values
        batch.high[:, self.poi] = values
        return batch

    def _past_range(self, best: Minima) -> Minima:
        """An upper limit may lie above the POI's range, so for that a fit which presses on its end goes on."""
        if not self.is_one_sided or best.x.item(0, self.poi) < self.range[1]:
            return best
        batch = self.free_batch(1)
        batch.high[:, self.poi] = np.inf
        # What a formula does far outside the range has no meaning.
        return self.problem.minimise(batch, best.x, screen=self.poi not in self.problem.model.sweeps)

    def update_best(self, others: Minima) -> bool:
        """A fit below the free one shows that the latter is a local minimum: start it again there."""
        to_beat = self.best.value.item(0) - _LOWER
        if min(others.value.tolist(), default=math.inf) >= to_beat:
            return False
        values = np.where(others.x[:, self.poi] <= self.range[1], others.value, np.inf)
        if values.min() >= to_beat:
            return False
        self.best = self._past_range(self.problem.minimise(self.free_batch(1), others.x[[values.argmin()]]))
        return True

    def minima(self, reach: float) -> Minima:
        """The local minima on the observed data that are at most ``reach`` above the best, in the statistic."""
        found = minima_within(self.free_batch(1), self.best, reach * self.inflation / 2)
        return self.minima(reach) if self.update_best(found) else found

    def asimov_minima(self, reach: float) -> Minima:
        """The same on the Asimov data."""
        return minima_within(self.free_batch(1, self.asimov_data), self._truth, reach * self.inflation / 2)

    def dips_above(self, top: float, reach: float) -> Array:
        """The POI at the minima of both kinds that lie above the end of its range."""
        dips = []
        for data, best in ((self.problem.data, self.best), (self.asimov_data, self._truth)):
            batch = self.free_batch(1, data)
            batch.high[:, self.poi] = np.inf
            dips.append(minima_within(batch, best, reach * self.inflation / 2).x[:, self.poi])
        found = np.concatenate(dips)
        return found[found > top]

    @cached_property
    def _truth(self) -> Minima:
        """The best fit to the Asimov data. Constraints that stayed may pull it from the point that generates them."""
        if self._is_prefit:
            return self.problem.minimise(self.free_batch(1, self.asimov_data), self.background)
        return replace(self.null, x=self.background, value=np.zeros(1), softness=np.zeros(1))

    def observed(self, conditional: Minima) -> Array:
        """The statistic on the observed data."""
        return np.array(list(map(self._statistic, conditional.x[:, self.poi].tolist(), conditional.value.tolist())))

    def _statistic(self, tested: float, value: float) -> float:
        """From the ``value`` of the fit with the POI at ``tested``."""
        if self.is_one_sided and self.poi_hat > tested:
            return 0.0
        rise: float = value - self.best.value.item(0)
        return max(2 * rise / self.inflation, 0.0)

    def at_tested(self) -> tuple[float, float]:
        """The statistic at the first tested value, on the observed and on the Asimov data."""
        tested = self._tested_values[0]
        observed = self._statistic(tested, self._found.value.item(_FIRST_TESTED))
        return observed, self.asimov(tested, self._found.x[_FIRST_TESTED])

    def _expected(self, value: float) -> Data:
        """Asimov data at the background fit, without signal and with ``value``."""
        if value not in self._expectations:
            x = self.background.repeat(2, 0)
            x[1, self.poi] = value
            self._expectations[value] = self.problem.model.expected(x)
        return self._expectations[value]

    @cached_property
    def asimov_data(self) -> Data:
        """Unless the constraints stay, its best fit is the point that generates it, with a value of 0."""
        expected = self._expected(self._tested_values[0] if self._tested_values else 0.0)
        auxiliary = self.problem.data.auxiliary if self._is_prefit else expected.auxiliary[:1]
        penalised = self.problem.model.constraints.penalised
        if penalised.size:
            auxiliary = auxiliary.copy()
            auxiliary[0, penalised] = self.background[0, penalised]
        return Data(
            counts=np.maximum(expected.counts[:1], 0.0),
            auxiliary=auxiliary,
            label=expected.label,
            simulated=True,
            events=None if expected.events is None else expected.events[:1],
            layout=expected.layout,
        )

    def asimov(self, value: float, start: Array) -> float:
        """The statistic on the Asimov data."""
        batch = self.conditional_batch([value], self.asimov_data)
        return float(self.on_asimov(self.problem.minimise(batch, start, may_be_impossible=True))[0])

    def on_asimov(self, conditional: Minima) -> Array:
        """The statistic from these fits to the Asimov data."""
        rises = conditional.value
        if self._is_prefit:
            is_above = conditional.x[:, self.poi] > self._truth.x[0, self.poi]
            rises = np.where(is_above, rises - self._truth.value, 0.0)
        statistics: Array = 2 * np.maximum(rises, 0) / self.inflation
        return statistics

    def check_counts(self, value: float) -> None:
        """Warn if too few background events decide the test of ``value``."""
        events = effective_events(*self.problem.model.rates(self._expected(value)))
        if events < _FEW_EVENTS:
            self.problem.note(
                f"about {events:.2g} background events decide this test, too few to trust the asymptotic formulas; "
                "use toys (toys=N, or --toys N)",
                category=AsymptoticsWarning,
            )
