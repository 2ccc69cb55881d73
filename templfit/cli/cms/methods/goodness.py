"""GoodnessOfFit."""

import math
from dataclasses import dataclass, replace

import numpy as np

import templfit
from templfit.base.errors import FitError, InputError, announce, silenced
from templfit.cli.cms.arguments import option
from templfit.cli.cms.job import Job, Located, Method
from templfit.cli.cms.methods.fitting import fitted_together
from templfit.cli.cms.state import assigned
from templfit.cli.cms.table import FLOAT
from templfit.cli.cms.values import Assignment, assignments, number, one_of
from templfit.edit.configure import Changes, with_changes
from templfit.infer.distances import TITLES, Distances
from templfit.infer.problem import require_bins_alone
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model
from templfit.likelihood.selection import Selection

_HEADING = " --- GoodnessOfFit --- "
_WITHOUT_DATA = -1.0  # the distance of an empty channel


@dataclass(frozen=True, kw_only=True)
class GoodnessOfFit(Method):
    algorithm: str | None = option("--algorithm", read=one_of("saturated", "KS", "AD"))
    signal_strength: float | None = option("--fixedSignalStrength", read=number)
    for_fit: tuple[Assignment, ...] = option("--setParametersForFit", read=assignments, default=())
    for_evaluation: tuple[Assignment, ...] = option("--setParametersForEval", read=assignments, default=())

    floats_poi = False
    refused = "--plots"

    def run(self, job: Job) -> None:
        if self.algorithm is None:
            raise InputError("GoodnessOfFit needs --algorithm: saturated, KS or AD")
        if self.algorithm != "saturated":
            self._compare_shapes(job, self.algorithm.lower())
            return
        fitted = self._fitted_model(job, self.for_fit)
        require_bins_alone(fitted, "a goodness of fit")
        if job.options.toys > 0 and not self.for_evaluation:
            self._saturated_toys(job, fitted)
            return
        judged = self._judged_model(job, fitted)
        job.for_each(lambda data: self._saturated(job, fitted, judged, data))

    def _fitted_model(self, job: Job, for_fit: tuple[Assignment, ...]) -> Model:
        if self.signal_strength is None and not for_fit:
            return job.model
        workspace = assigned(replace(job.original, workspace=job.workspace), for_fit, "--setParametersForFit")
        if self.signal_strength is not None:
            workspace = with_changes(workspace, Changes({job.poi: self.signal_strength}, {job.poi: True}))
        return workspace.model()

    def _judged_model(self, job: Job, fitted: Model) -> Model:
        if not self.for_evaluation:
            return fitted
        packed = replace(job.original, workspace=fitted.workspace)
        return assigned(packed, self.for_evaluation, "--setParametersForEval").model()

    def _saturated(self, job: Job, fitted: Model, judged: Model, data: Data) -> None:
        best = templfit.fit(fitted, data=data)
        starts = zip(judged.parameters.labels, judged.parameters.inits, fitted.parameters.inits, strict=True)
        named = {name for name, _ in self.for_evaluation}
        values = best.as_start() | {label: new for label, new, old in starts if new != old or label in named}
        with silenced():  # Its warnings are about a p-value, which is not given here.
            statistic = templfit.gof(judged, data=data, fixed=values).statistic
        job.add_row(limit=statistic, at=best)
        job.say(_HEADING, f"Best fit test statistic: {statistic:g}")

    def _compare_shapes(self, job: Job, test_stat: str) -> None:
        """Masked channels are not fitted, but they are compared."""
        if self.for_fit or self.for_evaluation:
            announce(["as in Combine, --setParametersForFit and --setParametersForEval act only on saturated"])
        model = self._fitted_model(job, ())
        labels = model.parameters.labels
        distances = Distances.of(model, test_stat, Selection(np.zeros(model.bins.size, bool)))
        job.table.declare(FLOAT, distances.channels)
        fits = fitted_together(job, model, labels) if job.options.toys > 0 else None

        def add_row(given: Data) -> None:
            data = model.data(given)
            fit: Located = templfit.fit(model, data=data) if fits is None else next(fits)
            x = np.array([[fit.values[label] for label in labels]])
            if np.isnan(x).any():
                raise FitError("the fit failed")
            (values,) = np.where(distances.sizes(data) > 0, distances.at(model, x, data), _WITHOUT_DATA)
            job.add_row(limit=values.sum(), at=fit, branches=dict(zip(distances.channels, values, strict=True)))
            job.say(_HEADING, f"{TITLES[test_stat]} test statistic: {values.sum():g}")

        job.for_each(add_row)

    def _saturated_toys(self, job: Job, fitted: Model) -> None:
        fits = fitted_together(job, fitted, ())

        def add_row(_: Data) -> None:
            fit = next(fits)
            if math.isnan(fit.saturated):
                raise FitError("the fit failed")
            job.add_row(limit=fit.saturated, at=fit)
            job.say(_HEADING, f"Best fit test statistic: {fit.saturated:g}")

        job.for_each(add_row)
