"""HybridNew."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import templfit
from templfit.base import normal
from templfit.base.errors import FitError, InputError, announce, silenced
from templfit.cli.cms.arguments import option, switch
from templfit.cli.cms.job import OBSERVED, Job, Method
from templfit.cli.cms.methods.hybrid_files import Test, read_tests, store_test
from templfit.cli.cms.methods.hybrid_intervals import report_pieces
from templfit.cli.cms.values import boolean, integer, number, one_of
from templfit.infer.feldman_cousins import FeldmanCousinsResult
from templfit.infer.hypotest import ToyHypotestResult
from templfit.infer.limit import ToyLimitResult
from templfit.infer.significance import ToySignificanceResult
from templfit.likelihood.data import Data

_HEADING = " -- Hybrid New -- "
_LIMITS = "LHC-limits"
_SIGNIFICANCE = "LHC-significance"
_FELDMAN_COUSINS = "LHC-feldman-cousins"
_STATISTICS = {"LEP": "lep", "TEV": "tevatron", "LHC": "qtilde", "Atlas": "qtilde"}
_MOST_TOYS = 10**6  # that an accuracy may call for
_MARGIN = 1.2  # on the toys that it seems to call for
_TYPICAL_CLB = 0.25
_MEDIAN = 0.5
_ANY_CL = 0.5  # for one point of a belt, whose p-value does not depend on it

SomeTest = TypeVar("SomeTest", bound=Test)


def _tested_value(text: str) -> tuple[str, float]:
    """3 or r=3"""
    if "," in text:
        raise InputError("points of several parameters are not supported")
    name, _, value = text.rpartition("=")
    return name, number(value)


@dataclass(frozen=True, kw_only=True)
class HybridNew(Method):
    mode: str | None = option("--LHCmode", read=one_of(_LIMITS, _SIGNIFICANCE, _FELDMAN_COUSINS))
    statistic: str | None = option("--testStat", read=one_of(*_STATISTICS))
    rule: str = option("--rule", read=one_of("CLs", "Pmu", "CLsplusb"), default="CLs")
    is_frequentist: bool = switch("--frequentist")
    draws_nuisances: bool | None = option("--generateNuisances", read=boolean)
    draws_measurements: bool | None = option("--generateExternalMeasurements", read=boolean)
    fits_nuisances: bool | None = option("--fitNuisances", read=boolean)

    single_point: tuple[str, float] | None = option("--singlePoint", read=_tested_value)
    quantile: float | None = option("--expectedFromGrid", read=number)
    wants_p_value: bool = switch("--pvalue")
    toys: int = option("--toysH", "-T", read=integer(1), default=500)
    iterations: int = option("--iterations", "-i", read=integer(1), default=1)
    accuracy: float = option("--clsAcc", read=number, default=0.005)

    saves_tests: bool = switch("--saveHybridResult")
    reads_tests: bool = switch("--readHybridResults")
    grid: str | None = option("--grid")

    accepted = """
        --rAbsAcc= --rRelAcc= --interpAcc= --searchAlgo= --fork= --fullBToys --fullGrid --noUpdateGrid --adaptiveToys=
        --optimizeTestStatistics= --optimizeProductPdf= --newToyMCSampler= --importantContours= --maxProbability=
        --confidenceTolerance=
    """
    refused = "--onlyTestStat --signalForSignificance --clsQuantiles --plot --saveGrid"

    def run_on(self, job: Job, data: Data) -> None:
        job.path = job.options.output_path(self.quantile)
        name, value = self.single_point or ("", None)
        if name not in ("", job.poi):
            raise InputError(f"--singlePoint: the tested POI is {job.poi}; for {name} add --redefineSignalPOIs {name}")
        if self.mode == _FELDMAN_COUSINS:
            self._feldman_cousins(job, data, value)
        elif self.mode == _SIGNIFICANCE or job.options.wants_significance:
            self._significance(job, data)
        elif value is not None:
            self._point(job, data, value)
        else:
            self._limit(job, data)

    @property
    def _ensemble(self) -> str:
        usually = self.is_frequentist or self.mode is not None
        draws_measurements = usually if self.draws_measurements is None else self.draws_measurements
        draws_nuisances = not usually if self.draws_nuisances is None else self.draws_nuisances
        if draws_nuisances == draws_measurements or (draws_measurements and self.fits_nuisances is False):
            raise InputError(
                "toys must be frequentist (--generateNuisances 0 --generateExternalMeasurements 1 --fitNuisances 1) "
                "or hybrid (--generateNuisances 1 --generateExternalMeasurements 0)"
            )
        return "frequentist" if draws_measurements else "hybrid"

    @property
    def _test_stat(self) -> str:
        return _STATISTICS[self.statistic or ("LHC" if self.mode or self.is_frequentist else "LEP")]

    @property
    def _quantiles(self) -> list[float]:
        return [_MEDIAN if self.quantile is None else self.quantile]

    def _add_row(self, job: Job, value: float, error: float) -> None:
        job.add_row(OBSERVED if self.quantile is None else self.quantile, value, error)

    def _saved_tests(self, job: Job) -> Sequence[Test]:
        path = self.grid or job.options.toys_file
        if path is None:
            raise InputError("--readHybridResults needs --grid FILE")
        return read_tests(job, path)

    def _test(self, job: Job, data: Data, value: float, toys: int) -> ToyHypotestResult:
        result = templfit.hypotest(
            job.model,
            value,
            data=data,
            poi=job.poi,
            toys=toys,
            seed=job.options.seed,
            ensemble=self._ensemble,
            test_stat=self._test_stat,
            quantiles=self._quantiles,
        )
        assert isinstance(result, ToyHypotestResult)
        return result

    def _tail(self, result: ToyHypotestResult) -> tuple[float, float]:
        """With its error."""
        if self.quantile is None:
            return (result.cls, result.cls_error) if self.rule == "CLs" else (result.clsb, result.clsb_error)
        clb = 1.0 if self.rule == "CLs" else self.quantile
        return clb * result.cls_expected[0], clb * result.cls_expected_errors[0]

    def _point(self, job: Job, data: Data, value: float) -> None:
        if self.reads_tests:
            tests = [test for test in self._saved_tests(job) if isinstance(test, ToyHypotestResult)]
            result = templfit.pool([test for test in tests if test.poi_value == value], quantiles=self._quantiles)
            assert isinstance(result, ToyHypotestResult)
        else:
            result = self._accurate(lambda toys: self._test(job, data, value, toys), lambda test: self._tail(test)[1])
            if self.saves_tests:
                store_test(job, result, value)
        tail, error = self._tail(result)
        self._add_row(job, tail, error)
        job.say(_HEADING, f"{'CLs' if self.rule == 'CLs' else 'Pmu'} = {tail:g} +/- {error:g}")

    def _accurate(self, run: Callable[[int], SomeTest], error_of: Callable[[SomeTest], float]) -> SomeTest:
        """A run with as many toys as the accuracy calls for."""
        toys = self.toys * self.iterations
        result = run(toys)
        while 0 < self.accuracy < (error := error_of(result)) and toys < _MOST_TOYS:
            toys = min(math.ceil(_MARGIN * toys * (error / self.accuracy) ** 2), _MOST_TOYS)
            result = run(toys)
        return result

    def _toys_for(self, level: float) -> int:
        """At each value of a search: enough to measure a tail of ``level`` to the accuracy."""
        needed = level / _TYPICAL_CLB / self.accuracy**2 if self.accuracy > 0 else 0
        return max(self.toys * self.iterations, math.ceil(min(needed, _MOST_TOYS)))

    def _limit(self, job: Job, data: Data) -> None:
        if self.rule != "CLs" or job.options.wants_lower_limit:
            raise InputError(f"a limit with --lowerLimit or --rule Pmu needs --LHCmode {_FELDMAN_COUSINS}")
        cl = job.options.cl
        if self.reads_tests:
            result = templfit.pool_limit(self._saved_tests(job), cl=cl, quantiles=self._quantiles)
        else:
            result = self._search(job, data)
        if self.quantile is None:
            self._report_limit(job, "<", result.observed, result.observed_error)
        else:
            self._report_limit(job, "<", result.expected[0], result.expected_errors[0])

    def _search(self, job: Job, data: Data) -> ToyLimitResult:
        toys = self._toys_for(1 - job.options.cl)
        result = templfit.upper_limit(
            job.model,
            data=data,
            poi=job.poi,
            cl=job.options.cl,
            toys=toys,
            seed=job.options.seed,
            ensemble=self._ensemble,
            test_stat=self._test_stat,
            quantiles=self._quantiles,
        )
        assert isinstance(result, ToyLimitResult)
        with silenced():  # The search has given its warnings.
            for value in result.values if self.saves_tests else ():
                store_test(job, self._test(job, data, value, toys), value)
        return result

    def _report_limit(self, job: Job, relation: str, limit: float, error: float) -> None:
        if math.isnan(limit):
            raise FitError(f"the tested values of {job.poi} do not enclose the limit")
        self._add_row(job, limit, error)
        job.say(_HEADING, f"Limit: {job.poi} {relation} {limit:g} +/- {error:g} @ {100 * job.options.cl:g}% CL")

    def _feldman_cousins(self, job: Job, data: Data, value: float | None) -> None:
        options = job.options
        if self.quantile is not None:
            raise InputError(f"--expectedFromGrid is not supported with {_FELDMAN_COUSINS}")
        if value is not None:
            self._belt_point(job, data, value)
        elif self.reads_tests:
            report_pieces(job, self._saved_belt(job))
        else:
            result = self._belt(job, data, options.cl, self._toys_for(1 - options.cl))
            if self.saves_tests:
                store_test(job, result, result.values[0])
            end = 0 if options.wants_lower_limit else 1
            self._report_limit(job, "><"[end], result.intervals[job.poi][end], result.errors[end])

    def _belt(self, job: Job, data: Data, cl: float, toys: int, at: list[float] | None = None) -> FeldmanCousinsResult:
        seed = job.options.seed
        return templfit.feldman_cousins(
            job.model, data=data, poi=job.poi, cl=cl, toys=toys, values=at, seed=seed, ensemble=self._ensemble
        )

    def _saved_belt(self, job: Job) -> FeldmanCousinsResult:
        belts = [test for test in self._saved_tests(job) if isinstance(test, FeldmanCousinsResult)]
        result = templfit.pool(belts, cl=job.options.cl)
        assert isinstance(result, FeldmanCousinsResult)
        return result

    def _belt_point(self, job: Job, data: Data, value: float) -> None:
        with silenced():  # It would warn that one value encloses no interval.
            if self.reads_tests:
                belt = self._saved_belt(job)
            else:
                belt = self._accurate(
                    lambda toys: self._belt(job, data, _ANY_CL, toys, [value]), lambda run: run.p_errors[0]
                )
        if not self.reads_tests and value != belt.values[0]:
            value = belt.values[0]
            announce([f"--singlePoint is outside the range of {job.poi}, so {value:g} is tested"])
        if value not in belt.values:
            raise InputError(f"--singlePoint: there are no toys at {job.poi} = {value:g}")
        if self.saves_tests and not self.reads_tests:
            store_test(job, belt, value)
        index = belt.values.index(value)
        self._add_row(job, belt.p_values[index], belt.p_errors[index])
        job.say(_HEADING, f"Pmu = {belt.p_values[index]:g} +/- {belt.p_errors[index]:g}")

    def _significance(self, job: Job, data: Data) -> None:
        if self.quantile is not None:
            raise InputError("--expectedFromGrid is not supported for a significance; use -t -1 --expectSignal 1")
        result: templfit.Result
        if self.reads_tests:
            result = templfit.pool([test for test in self._saved_tests(job) if isinstance(test, ToySignificanceResult)])
        else:
            result = templfit.significance(
                job.model,
                data=data,
                poi=job.poi,
                toys=self.toys * self.iterations,
                seed=job.options.seed,
                ensemble=self._ensemble,
                test_stat="q0" if self._test_stat == "qtilde" else self._test_stat,
            )
        assert isinstance(result, ToySignificanceResult)
        if self.saves_tests and not self.reads_tests:
            store_test(job, result, 0.0)
        p0 = result.p0
        below = normal.quantile(p0) - normal.quantile(min(p0 + result.p0_error, 1.0)) if p0 < 1 else 0.0
        above = normal.quantile(p0) - normal.quantile(max(p0 - result.p0_error, 0.0)) if p0 < 1 else 0.0
        self._add_row(job, *((p0, result.p0_error) if self.wants_p_value else (result.z, max(-below, above))))
        job.say(
            _HEADING,
            f"Significance: {result.z:g}  {below:g}/+{above:g}",
            f"Null p-value: {p0:g} +/- {result.p0_error:g}",
        )
