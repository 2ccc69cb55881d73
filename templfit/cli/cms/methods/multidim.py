"""MultiDimFit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import FitError, InputError, located
from templfit.cli.cms.arguments import option, repeated, switch
from templfit.cli.cms.job import OBSERVED, Job, Located
from templfit.cli.cms.methods.fitting import WIDE_CL, Ends, FittingMethod, fitted_together, intervals
from templfit.cli.cms.methods.grid import Grid
from templfit.cli.cms.methods.multidim_rows import NARROW_QUANTILE, Fits
from templfit.cli.cms.names import expand, groups_of
from templfit.cli.cms.table import FLOAT, INTEGER
from templfit.cli.cms.values import Assignment, assignments, boolean, names, one_of
from templfit.formats.packed_workspace import MASS, Snapshot
from templfit.likelihood.data import Data

_HEADING = " --- MultiDimFit ---"
_WIDE_QUANTILE = 0.05
_AT_POINTS = ("grid", "random", "fixed")
_AROUND_BEST_FIT = ("singles", "impact", "cross", "contour2d")


@dataclass(frozen=True, kw_only=True)
class MultiDimFit(FittingMethod, Grid):
    algorithm: str = option("--algo", read=one_of("none", *_AT_POINTS, *_AROUND_BEST_FIT), default="none")
    parameters: tuple[str, ...] = repeated("--parameters", "-P")
    floats_other_pois: bool = option("--floatOtherPOIs", read=boolean, default=False)
    fixed_point: tuple[Assignment, ...] = option("--fixedPointPOIs", read=assignments, default=())
    skips_initial_fit: bool = switch("--skipInitialFit")
    is_fast: bool = switch("--fastScan")

    saved_nuisances: tuple[str, ...] = option("--saveSpecifiedNuis", read=names, default=())
    saved_functions: tuple[str, ...] = option("--saveSpecifiedFunc", read=names, default=())
    saved_indices: tuple[str, ...] = option("--saveSpecifiedIndex", read=names, default=())
    saves_other_pois: bool = option("--saveInactivePOI", read=boolean, default=False)
    saves_fit: bool = switch("--saveFitResult")
    saves_matrices: bool = option("--robustHesse", read=boolean, default=False)
    folder: str = option("--out", default=".")

    floats_poi = False
    accepted = """
        --startFromPreFit= --skipDefaultStart= --robustHesseLoad= --robustHesseSave= --pointsRandProf= --randPointsSeed=
        --setParameterRandomInitialValueRanges=
    """
    refused = "--squareDistPoiStep --maxDeltaNLLForProf --setParametersForGrid"

    def run(self, job: Job) -> None:
        if self.skips_initial_fit and self.algorithm in _AROUND_BEST_FIT:
            raise InputError(f"--algo {self.algorithm} needs the fit that --skipInitialFit leaves out")
        saved = self.declare_branches(job)
        needs_whole_fit = self.saves_fit or self.saves_matrices or job.options.saves_workspace
        if self.algorithm == "none" and job.options.toys > 0 and not (needs_whole_fit or self.skips_initial_fit):
            self._fit_toys(job, saved)
        else:
            job.for_each(lambda data: self._fit(Fits(job, data, self.held(job), saved)))

    def selected(self, job: Job) -> Sequence[str]:
        return list(dict.fromkeys(self.parameters)) or job.model.pois

    def _other_pois(self, job: Job) -> list[str]:
        return [name for name in job.model.pois if name not in self.selected(job)]

    def held(self, job: Job) -> list[str]:
        return [] if self.floats_other_pois or self.algorithm == "impact" else self._other_pois(job)

    def declare_branches(self, job: Job) -> list[str]:
        """Returns the quantities that get one."""
        with located("-P"):
            for name in self.parameters:
                job.model.parameters.position(name)  # refuses an unknown one
        labels = job.model.parameters.labels
        groups = {"all": job.nuisances, **groups_of(job.workspace)}
        named = [member for word in self.saved_nuisances for member in groups.get(word, [word])]
        floats = [*self.selected(job), *expand(named, labels, "--saveSpecifiedNuis")]
        if self.saves_other_pois or self.algorithm == "impact":
            floats += self._other_pois(job)
        floats += expand(self.saved_functions, [*job.quantities, MASS], "--saveSpecifiedFunc")
        indices = expand(self.saved_indices, labels, "--saveSpecifiedIndex")
        self.declare_nll(job)
        job.table.declare(FLOAT, floats)
        job.table.declare(INTEGER, indices)
        job.table.declare(FLOAT, ["deltaNLL"])
        return floats + indices

    def _fit_toys(self, job: Job, saved: Sequence[str]) -> None:
        toy_fits = fitted_together(job, job.model, saved, self.held(job))

        def add_row(data: Data) -> None:
            fit = next(toy_fits)
            if math.isnan(fit.twice_nll):
                raise FitError("the fit failed")
            Fits(job, data, (), saved, self.nll_branches(job, data, fit.twice_nll)).add_row(OBSERVED, fit)
            self._say_values(job, fit)

        job.for_each(add_row)

    def _fit(self, fits: Fits) -> None:
        job = fits.job
        points = []
        if self.algorithm in _AT_POINTS:  # They come first, since they may show a lower minimum.
            points = fits.profile(self._points(job, self._reference(fits)[0]), refit=not self.is_fast)
        reference, twice_nll = self._reference(fits)
        fits.constants = self.nll_branches(job, fits.data, twice_nll)
        if not self.skips_initial_fit or job.options.snapshot or not points:
            fits.add_row(OBSERVED, reference)

        floating = [name for name in self._other_pois(job) if job.is_free(name) and name not in fits.held]
        freedom = len(self.selected(job)) + len(floating)
        fits.add_profile_rows(points, twice_nll, freedom)
        if self.algorithm in ("cross", "contour2d"):
            self._outline(fits, freedom)
        ends = {}
        if self.algorithm in ("singles", "impact"):
            ends = intervals(job.model, fits.data, fits.best, self.selected(job), self.narrow_cl(job), fits.held)
        if self.algorithm == "singles":
            self._singles(fits, ends)
        elif self.algorithm == "impact":
            self._impacts(fits, ends)
        else:
            self._say_values(job, reference)
        self._save(fits, reference, ends)

    def _outline(self, fits: Fits, freedom: int) -> None:
        from templfit.cli.cms.methods.region import Region

        region = Region(fits, self.selected(fits.job), freedom)
        if self.algorithm == "cross":
            region.add_box()
        else:
            last = self.points if self.last_point is None else min(self.last_point, self.points)
            region.add_contour(self.points, range(self.first_point, last + 1))

    def _reference(self, fits: Fits) -> tuple[Located, float]:
        """The point of the first row, and its -2 ln L."""
        if self.skips_initial_fit:
            return fits.job.start, fits.job.model.twice_nll(data=fits.data)
        return fits.best, fits.best.twice_nll

    def _points(self, job: Job, best: Located) -> Mapping[str, Array]:
        selected = self.selected(job)
        if self.algorithm != "fixed":
            ranges = {name: self.scanned_range(name, self.widened_range(job, name, best), best) for name in selected}
            return self.grid_points(ranges, best) if self.algorithm == "grid" else self.random_points(job, ranges)
        point = {name: best.values[name] for name in selected}
        labels = job.model.parameters.labels
        if not self.fixed_point and not job.options.new_values:
            raise InputError("--algo fixed needs --fixedPointPOIs or --setParameters")
        for pattern, value in self.fixed_point:
            for name in expand([pattern], labels, "--fixedPointPOIs"):
                if name in selected or name in self.held(job) or not job.is_free(name):
                    point[name] = value
        if not self.fixed_point:
            point |= {name: value for name, value in job.options.new_values if name in selected}
        return {name: np.array([value]) for name, value in point.items()}

    def _say_values(self, job: Job, best: Located) -> None:
        selected = self.selected(job)
        width = max(map(len, selected))
        lines = [f"   {name:>{width}} :  {best.values[name]:+8.3f}" for name in selected]
        job.say(_HEADING, "best fit parameter values: ", *lines)

    def _singles(self, fits: Fits, narrow: Mapping[str, Ends]) -> None:
        best = fits.best
        levels = [(NARROW_QUANTILE, "68%", narrow)]
        if self.wants_95:
            wide = intervals(fits.job.model, fits.data, best, list(narrow), WIDE_CL, fits.held)
            levels.append((_WIDE_QUANTILE, "95%", wide))
        width = max(map(len, narrow))
        lines = []
        for name in narrow:
            value = best.values[name]
            errors = []
            for quantile, label, ends in levels:
                low, high = ends[name]
                fits.add_row(-quantile, best, {name: low})
                fits.add_row(quantile, best, {name: high})
                errors.append(f"{-(value - low):+6.3f}/{high - value:+6.3f} ({label})")
            lines.append(f"   {name:>{width}} :  {value:+8.3f}   {'    '.join(errors)}")
        fits.job.say(_HEADING, "best fit parameter values and profile-likelihood uncertainties: ", *lines)

    def _impacts(self, fits: Fits, ends: Mapping[str, Ends]) -> None:
        lines = []
        for name, (low, high) in ends.items():
            below, above = fits.add_impact_rows(name, ends[name])
            values = fits.best.values
            line = f"  {name} : {values[name]:+8.3f}  {low - values[name]:+6.3f}/{high - values[name]:+6.3f}"
            for poi in self._other_pois(fits.job):
                line += f"   {poi} {below.values[poi] - values[poi]:+6.3f}/{above.values[poi] - values[poi]:+6.3f}"
            lines.append(line)
        fits.job.say(_HEADING, "Parameter impacts: ", *lines)

    def _save(self, fits: Fits, reference: Located, ends: Mapping[str, Ends]) -> None:
        job = fits.job
        if job.options.saves_workspace:
            values = {label: reference.values[label] for label in job.model.parameters.labels}
            job.snapshots["MultiDimFit"] = Snapshot.of(job.workspace_for(fits.data), values)
        if not (self.saves_fit or self.saves_matrices):
            return
        from templfit.cli.cms.methods.fit_objects import fit_object, matrix_histogram

        offset = fits.best.twice_nll / 2 - fits.constants.get("nll", 0.0)
        fit = fit_object(job.model, fits.data, fits.best, ends, offset)
        if self.saves_fit:
            job.other_files[job.options.path_beside("multidimfit", self.folder)] = {"fit_mdf": fit}
        if self.saves_matrices:
            matrices = {"h_covariance": matrix_histogram(fit, False), "h_correlation": matrix_histogram(fit, True)}
            job.other_files[Path(f"robustHesse{job.options.name}.root")] = matrices
