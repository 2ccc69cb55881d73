"""FitDiagnostics."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import templfit
from templfit.base.errors import FitError
from templfit.cli.cms.arguments import option, switch
from templfit.cli.cms.job import OBSERVED, Job
from templfit.cli.cms.methods.fit_objects import before_fit, error_of, fit_object, matrix_histogram, measured
from templfit.cli.cms.methods.fitting import WIDE_CL, Ends, FittingMethod, intervals
from templfit.cli.cms.methods.shapes import Shapes
from templfit.cli.cms.table import DOUBLE, INTEGER, Rows
from templfit.cli.cms.values import one_of
from templfit.formats.rootoutput.values import ArgSet, Value
from templfit.infer.fit import FitResult
from templfit.likelihood.data import Data

_HEADING = " --- FitDiagnostics ---"
_FAILED = {"fit_status": -1}


@dataclass(frozen=True, kw_only=True)
class FitDiagnostics(FittingMethod, Shapes):
    minos: str = option("--minos", read=one_of("poi", "all", "none"), default="poi")
    skips_errors: bool = switch("--noErrors")
    skips_background_fit: bool = switch("--skipBOnlyFit")
    skips_free_fit: bool = switch("--skipSBFit")
    only_fits: bool = switch("--justFit")
    keeps_start: bool = switch("--customStartingPoint")

    accepted = "--robustHesse= --initFromBonly --ignoreCovWarning"

    def run(self, job: Job) -> None:
        self.declare_nll(job)
        diagnosis = _Diagnosis(self, job)
        job.for_each(diagnosis.add)
        if not self.only_fits:
            job.other_files[job.options.path_beside("fitDiagnostics", self.folder)] = diagnosis.contents()


class _Diagnosis:
    """Its trees get a row for each data set. Its other objects are those of the first."""

    def __init__(self, flags: FitDiagnostics, job: Job) -> None:
        self._flags = flags
        self._job = job
        self._objects: dict[str, Value] = {}
        self._background = Rows("tree_fit_b")
        self._free = Rows("tree_fit_sb")
        self._prefit = Rows("tree_prefit")
        for rows in (self._background, self._free):
            rows.declare(INTEGER, ["fit_status"])
            rows.declare(DOUBLE, [job.poi + suffix for suffix in ("", "Err", "LoErr", "HiErr")])
            rows.declare(INTEGER, ["numbadnll"])
            rows.declare(DOUBLE, ["nll_min"])
        self._free.declare(DOUBLE, ["nll_nll0"])
        for rows in (self._background, self._free, self._prefit):
            rows.declare(DOUBLE, [*measured(job.model, job.model.observed, job.nuisances), *job.nuisances])

    def contents(self) -> dict[str, Value]:
        return {**self._objects, **{rows.title: rows.tree() for rows in (self._free, self._background, self._prefit)}}

    @property
    def _saves_objects(self) -> bool:
        return len(self._prefit.rows) == 1 and not self._flags.only_fits

    def add(self, data: Data) -> None:
        job = self._job
        flags = self._flags
        without_signal = {job.poi: job.start.values[job.poi] if flags.keeps_start else 0.0}
        low, high = job.range_of(job.poi)
        with_signal = without_signal if flags.keeps_start else {job.poi: flags.prefit_value}
        at_start = job.model.twice_nll(without_signal, data=data) / 2
        offset = at_start if math.isfinite(at_start) else 0.0

        self._prefit.rows.append(self._parameters(data, job.prefit.values))
        if self._saves_objects:
            self._objects["nuisances_prefit"] = ArgSet(before_fit(job.model, data, job.nuisances))
            self._objects |= flags.predictions(job, "prefit", data, None, {job.poi: flags.prefit_value})
        background_nll = math.nan
        if not (flags.skips_background_fit or flags.only_fits):
            background_nll = self._fit_background(data, without_signal, offset)
        if flags.skips_free_fit:
            job.add_row(at=job.start)
            return
        try:
            best = templfit.fit(job.model, data=data, start={job.poi: min(max(with_signal[job.poi], low), high)})
            self._add_free_fit(data, best, offset, background_nll)
        except FitError as error:
            self._free.rows.append(_FAILED)
            job.failures.append(f"the free fit: {error}")
            job.say(_HEADING, "Fit failed.")

    def _parameters(self, data: Data, values: Mapping[str, float]) -> dict[str, float]:
        row = measured(self._job.model, data, self._job.nuisances)
        return row | {name: values[name] for name in (self._job.poi, *self._job.nuisances)}

    def _fit_background(self, data: Data, held: Mapping[str, float], offset: float) -> float:
        """Returns -ln L, less the offset."""
        job = self._job
        try:
            best = templfit.fit(job.model, data=data, fixed=held)
        except FitError as error:
            self._background.rows.append(_FAILED)
            job.failures.append(f"the fit without signal: {error}")
            return math.nan
        nll = best.twice_nll / 2 - offset
        self._background.rows.append({**self._parameters(data, best.values), "nll_min": nll})
        self._save("fit_b", data, best, self._all_intervals(data, best), offset)
        return nll

    def _all_intervals(self, data: Data, best: FitResult) -> dict[str, Ends]:
        if self._flags.minos != "all" or not self._saves_objects:
            return {}
        parameters = self._job.model.parameters
        names = [label for k, label in enumerate(parameters.labels) if k not in parameters.discrete]
        free = sorted(set(names).difference(best.fixed))
        return intervals(self._job.model, data, best, free, self._flags.narrow_cl(self._job), best.fixed)

    def _add_free_fit(self, data: Data, best: FitResult, offset: float, background_nll: float) -> None:
        job = self._job
        flags = self._flags
        poi = job.poi
        value = best.values[poi]
        if (flags.minos == "none" or flags.skips_errors) and not math.isnan(best.errors[poi]):
            ends = {}
            low, high = value - best.errors[poi], value + best.errors[poi]
        else:
            ends = self._all_intervals(data, best) or intervals(job.model, data, best, [poi], flags.narrow_cl(job))
            low, high = ends.get(poi, (value, value))
        limits = {0.5: value, 0.16: low, 0.84: high}
        lines = [f"Best fit {poi}: {value:g}  {-(value - low):g}/+{high - value:g}  (68% CL)"]
        if flags.wants_95:
            wide = intervals(job.model, data, best, [poi], WIDE_CL)[poi]
            limits |= {0.025: wide.low, 0.975: wide.high}
            lines.append(f"         {' ' * len(poi)}  {wide.low - value:g}/+{wide.high - value:g}  (95% CL)")
        self._save("fit_s", data, best, ends, offset)

        error = error_of(best, poi, Ends(low, high))
        nll = best.twice_nll / 2 - offset
        row = {f"{poi}Err": error, f"{poi}LoErr": value - low, f"{poi}HiErr": high - value}
        row |= {"nll_min": nll, "nll_nll0": nll - background_nll}
        self._free.rows.append(self._parameters(data, best.values) | row)
        branches = flags.nll_branches(job, data, best.twice_nll)
        for quantile, limit in limits.items():
            job.add_row(quantile, limit, at=best, branches=branches)
        job.add_row(OBSERVED, value, max(error, value - low, high - value), at=best, branches=branches)
        job.say(_HEADING, *lines)

    def _save(self, name: str, data: Data, best: FitResult, ends: Mapping[str, Ends], offset: float) -> None:
        if not self._saves_objects:
            return
        job = self._job
        fit = fit_object(job.model, data, best, ends, offset)
        self._objects[name] = fit
        held = {job.poi: best.values[job.poi]} if job.poi in best.fixed else {}
        self._objects |= self._flags.predictions(job, name, data, best, held)
        if self._flags.draws and fit.final:
            self._objects[f"covariance_{name}"] = matrix_histogram(fit, correlation=True)
