"""AsymptoticLimits."""

from dataclasses import dataclass, replace

import templfit
from templfit.base.errors import InputError
from templfit.cli.cms.arguments import option, switch
from templfit.cli.cms.job import OBSERVED, Job, Method
from templfit.cli.cms.table import DOUBLE
from templfit.cli.cms.values import boolean, number, one_of
from templfit.likelihood.data import Data

_QUANTILES = (0.025, 0.16, 0.5, 0.84, 0.975)


@dataclass(frozen=True, kw_only=True)
class AsymptoticLimits(Method):
    wanted: str = option("--run", read=one_of("both", "all", "expected", "observed", "blind"), default="both")
    single_point: float | None = option("--singlePoint", read=number)
    rule: str = option("--rule", read=one_of("CLs", "Pmu", "CLsplusb"), default="CLs")
    is_tilde: bool = option("--qtilde", read=boolean, default=True)
    is_prefit: bool = switch("--noFitAsimov")
    has_strict_bounds: bool = switch("--strictBounds")

    accepted = "--rAbsAcc= --rRelAcc= --minosAlgo= --newExpected= --picky"
    refused = "--signalStrengthForExpected --getLimitFromGrid"

    def run_on(self, job: Job, data: Data) -> None:
        if self.wanted == "blind":
            data = replace(templfit.asimov(job.model, {job.poi: 0.0}), auxiliary=data.auxiliary)
        point = self.single_point
        values = self._limits(job, data) if point is None else self._tails(job, data, point)
        found = dict(zip((*_QUANTILES, OBSERVED), values, strict=True))
        is_blinded = bool(job.model.blinded.data) and not data.simulated
        if is_blinded and self.wanted == "observed":
            raise InputError("the workspace has blinded bins, so there is no observed result")
        if is_blinded or self.wanted in ("expected", "blind"):
            del found[OBSERVED]
        elif self.wanted == "observed":
            found = {OBSERVED: found[OBSERVED]}

        if point is not None:
            job.table.declare(DOUBLE, ["r"])
        for quantile, value in found.items():
            job.add_row(quantile, value, branches={"r": point or 0.0})
        lines = [self._line(job.poi, quantile, found[quantile]) for quantile in sorted(found)]
        job.say(f" -- AsymptoticLimits ( {self.rule} ) --", *lines, "")

    def _skips_fit(self, job: Job) -> bool:
        return self.is_prefit or self.wanted == "blind" or job.options.bypasses_fit

    def _limits(self, job: Job, data: Data) -> list[float]:
        """The expected ones, and then the observed."""
        if self.rule != "CLs":
            raise InputError(f"--rule {self.rule} is supported only with --singlePoint")
        result = templfit.upper_limit(
            job.model,
            data=data,
            poi=job.poi,
            cl=job.options.cl,
            quantiles=_QUANTILES,
            test_stat="qtilde" if self.is_tilde else "q",
            prefit=self._skips_fit(job),
        )
        limits = [*result.expected, result.observed]
        _, top = job.range_of(job.poi)
        return [min(limit, top) for limit in limits] if self.has_strict_bounds else limits

    def _tails(self, job: Job, data: Data, point: float) -> list[float]:
        result = templfit.hypotest(
            job.model,
            point,
            data=data,
            poi=job.poi,
            quantiles=_QUANTILES,
            test_stat="qtilde" if self.is_tilde else "q",
            prefit=self._skips_fit(job),
        )
        if self.rule == "CLs":
            return [*result.cls_expected, result.cls]
        return [*(cls * clb for cls, clb in zip(result.cls_expected, _QUANTILES, strict=True)), result.clsb]

    def _line(self, poi: str, quantile: float, value: float) -> str:
        if self.single_point is None:
            label = "Observed Limit" if quantile == OBSERVED else f"Expected {100 * quantile:4.1f}%"
            return f"{label}: {poi} < {value:6.4f}"
        label = "Observed" if quantile == OBSERVED else f"Expected {100 * quantile:4.1f}%"
        return f"{label} {self.rule} for {poi} = {self.single_point:g}: {value:6.4f}"
