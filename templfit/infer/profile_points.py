"""Fits with some parameters held at each of a list of points."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.tables import Table
from templfit.infer.best_fit import BestFit
from templfit.infer.blinding import pose
from templfit.infer.grids import profiled_points, unprofiled_rises
from templfit.infer.options import FitOptions, Fixed, Scheduler, Start
from templfit.infer.result import Result
from templfit.infer.rows import Labels
from templfit.infer.scan import MAX_POINTS
from templfit.infer.settings import Bounds, Settings
from templfit.infer.slices import Slice, from_best_fit
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ProfileResult(Result):
    """The arrays have the shape of the points. ``twice_delta_nll`` is NaN where a fit failed."""

    kind = "profile"
    values: Mapping[str, Array]  # of the held parameters, and then of the tracked ones
    twice_delta_nll: Array
    best: Mapping[str, float]  # the same parameters in the free fit
    twice_nll: float  # of that fit

    @property
    def failures(self) -> int:
        return int(np.isnan(self.twice_delta_nll).sum())

    def tables(self) -> Iterator[Table]:
        columns = [column.ravel().tolist() for column in (*self.values.values(), self.twice_delta_nll)]
        header = [*map(Labels(self).parameter, self.values), "-2 delta ln L"]
        yield Table("Profile", header, list(zip(*columns, strict=True)))


@verb
def profile(
    model: Model,
    points: Mapping[str, Sequence[float] | Array],
    *,
    track: Sequence[str] | str = (),
    refit: bool = True,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
    workers: int | None = None,
    scheduler: Scheduler = None,
    progress: bool = False,
) -> ProfileResult:
    """-2 ln L above the best fit at given points of any number of parameters, and the values that others take there.

    Args:
        model: From ``Workspace.model``.
        points: For each held parameter, its value at every point. Grids are quicker as the arrays of ``meshgrid``.
        track: The other parameters to report: names, groups or patterns.
        refit: Whether the other parameters are fitted at each point. Otherwise they stay at the best fit.

    >>> model = templfit.load("examples/search.json").model()
    >>> top = templfit.profile(model, {"mu": [0, 1, 2]}, track="norm_top").values["norm_top"]
    """
    posed = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    problem = posed.for_errors()
    names = problem.parameters
    held_positions = [names.position(name) for name in points]
    tracked = np.array([k for k in names.positions(track) if k not in held_positions], int)
    positions = np.append(held_positions, tracked).astype(int)
    for guarded in (posed, problem):  # The second also hides what would give a blinded value away.
        guarded.check_may_show("a profile at given points", positions)
    stacked = _stacked(points)
    shape = stacked.shape[:-1]
    grid = stacked.reshape(-1, shape[-1], len(points))

    def work(best: BestFit) -> tuple[BestFit, Array, Array]:
        held = Slice(problem, best, list(points), {})
        if refit:
            return best, *profiled_points(held, grid, tracked, workers, scheduler, progress)
        return best, unprofiled_rises(held, grid), np.tile(best.x[tracked], (*grid.shape[:2], 1))

    best, rises, others = from_best_fit(problem, work)
    if failed := np.isnan(rises).sum():
        problem.note(f"{failed} fits of the profile did not converge; their points are empty")
    columns = np.concatenate([grid, others], axis=-1)
    return ProfileResult(
        values={names.labels[k]: columns[..., column].reshape(shape) for column, k in enumerate(positions)},
        twice_delta_nll=2 * rises.reshape(shape) / best.covariance.inflation[held_positions[0]],
        best={names.labels[k]: float(best.x[k]) for k in positions},
        twice_nll=problem.twice_nll(float(best.found.value[0])),
        **problem.record(Settings(profile=refit)),
    )


def _stacked(points: Mapping[str, Sequence[float] | Array]) -> Array:
    """[..., parameters]"""
    try:
        stacked = np.stack([np.atleast_1d(np.asarray(values, float)) for values in points.values()], axis=-1)
    except (TypeError, ValueError):
        raise InputError("the points need at least one parameter, and as many numbers for each") from None
    if not 0 < stacked[..., 0].size <= MAX_POINTS or not np.isfinite(stacked).all():
        raise InputError(f"there must be 1 to {MAX_POINTS:,} points, and all finite")
    return stacked
