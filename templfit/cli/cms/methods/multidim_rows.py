"""The fits of MultiDimFit to one data set, and the rows that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

import templfit
from templfit.base import normal
from templfit.base.arrays import Array
from templfit.base.errors import FitError
from templfit.cli.cms.job import Job, Located, Point
from templfit.cli.cms.methods.fitting import Ends
from templfit.edit.configure import Changes, with_changes
from templfit.infer.fit import FitResult
from templfit.likelihood.data import Data

NARROW_QUANTILE = 0.32
_LOWER = 2e-3  # in -2 ln L: more than two fits of one minimum differ by


@dataclass
class Fits:
    job: Job
    data: Data
    held: Sequence[str]  # the POIs that are not selected
    saved: Sequence[str]  # the quantities with a branch
    constants: Mapping[str, float] = field(default_factory=dict)  # branches that are equal in all rows

    @cached_property
    def best(self) -> FitResult:
        return templfit.fit(self.job.model, data=self.data, fixed=self.held)

    def add_row(self, quantile: float, at: Located, changed: Mapping[str, float] | None = None) -> None:
        branches = {name: self.job.value_of(name, at) for name in self.saved}
        self.job.add_row(quantile, at=at, branches={**branches, **self.constants, **(changed or {})})

    def profile(self, points: Mapping[str, Array], refit: bool = True) -> list[tuple[Point, float]]:
        """Each point with its -2 ln L. A point may move a parameter that is frozen in the best fit."""
        job = self.job
        frozen = [name for name in points if not job.is_free(name)]
        model = (
            with_changes(job.workspace, Changes(fixed=dict.fromkeys(frozen, False))).model() if frozen else job.model
        )
        held = [name for name in self.held if name not in points]
        track = job.parameters_behind(self.saved)
        result = templfit.profile(model, points, track=track, refit=refit, data=self.data, fixed=held, start=self.best)
        if result.twice_nll < self.best.twice_nll - _LOWER and not frozen and held == list(self.held):
            start = self.best.as_start() | dict(result.best)
            self.best = templfit.fit(model, data=self.data, fixed=held, start=start)

        columns = {name: column.ravel().tolist() for name, column in result.values.items()}
        heights = (result.twice_nll + result.twice_delta_nll).ravel().tolist()
        return [(Point({name: column[k] for name, column in columns.items()}), nll) for k, nll in enumerate(heights)]

    def add_profile_rows(self, points: Sequence[tuple[Point, float]], lowest: float, freedom: int) -> None:
        """A point at which the data are impossible has no row, and neither has one whose fit failed."""
        for point, twice_nll in points:
            if np.isfinite(twice_nll):
                rise = twice_nll - lowest
                self.add_row(normal.chi_square_tail(max(rise, 0.0), freedom), point, {"deltaNLL": rise / 2})
        if failed := sum(np.isnan(twice_nll) for _, twice_nll in points):
            self.job.failures.append(f"the fits of {failed} points failed")

    def add_impact_rows(self, name: str, ends: Ends) -> list[Point]:
        if not np.isfinite(ends).all():
            raise FitError(f"the data do not determine {name}, so it has no impact")
        refits = self.profile({name: np.array(ends)})
        if not all(np.isfinite(twice_nll) for _, twice_nll in refits):
            raise FitError(f"a fit with {name} at an end of its interval failed")
        for point, _ in refits:
            self.add_row(NARROW_QUANTILE, point)
        return [point for point, _ in refits]
