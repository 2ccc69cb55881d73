"""Scans of the likelihood over one or two quantities."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_count, check_number
from templfit.base.errors import InputError
from templfit.base.jsontext import JsonObject
from templfit.base.lists import as_list
from templfit.base.tables import Table
from templfit.infer.best_fit import BestFit
from templfit.infer.blinding import pose
from templfit.infer.encoding import encode
from templfit.infer.grids import profiled_rises, unprofiled_rises
from templfit.infer.interval import ONE_SIGMA
from templfit.infer.options import FitOptions, Fixed, Scheduler, Start
from templfit.infer.pieces import minima_in_region, slice_region
from templfit.infer.result import Result
from templfit.infer.rows import Labels, two_decimals
from templfit.infer.settings import Bounds, Settings
from templfit.infer.slices import Slice, from_best_fit
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model

MAX_POINTS = 1_000_000
_SIGMAS = 3.0  # the reach of a scan that chooses its own range
_OPEN_REACH = 10  # errors: how far it goes on a side where the region has no end
_IN_GAPS = 0.2  # the part of the points that goes between the pieces of a region
_LEVELS = (ONE_SIGMA, 0.95)  # of the contours that are shown and saved
_HIGHEST = 1e6  # stands for infinity in a contour


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ScanResult(Result):
    """``twice_delta_nll`` has one axis for each name. It is NaN where a fit failed."""

    kind = "scan"
    names: tuple[str, ...]
    axes: tuple[tuple[float, ...], ...]
    twice_delta_nll: Array
    best: Mapping[str, float]

    @property
    def failures(self) -> int:
        return int(np.isnan(self.twice_delta_nll).sum())

    def contours(self, cl: float = ONE_SIGMA) -> list[Array]:
        """The edge of the region at ``cl``: lines of points [n, 2] for two quantities, or the crossings for one."""
        from scipy.special import chdtri

        # The root of a parabola is straight, and so is interpolated well.
        level = np.sqrt(chdtri(len(self.names), 1 - check_number("cl", cl, 0, 1)))
        roots = np.sqrt(np.clip(self.twice_delta_nll, 0, _HIGHEST))
        axes = [np.array(axis) for axis in self.axes]
        if len(axes) == 2:
            from contourpy import contour_generator

            return [np.asarray(line) for line in contour_generator(axes[0], axes[1], roots.T).lines(level)]
        before = np.flatnonzero((roots[:-1] - level) * (roots[1:] - level) < 0)
        shares = (level - roots[before]) / (roots[before + 1] - roots[before])
        return [axes[0][before] + shares * np.diff(axes[0])[before]]

    def content(self) -> JsonObject:
        return {**super().content(), "contours": {f"{cl:.4g}": encode(self.contours(cl)) for cl in _LEVELS}}

    def tables(self) -> Iterator[Table]:
        names = list(map(Labels(self).parameter, self.names))
        if len(names) == 1:
            points = list(zip(self.axes[0], map(two_decimals, self.twice_delta_nll), strict=True))
            yield Table("Scan", [names[0], "-2 delta ln L"], points)
            return
        rows = []
        for cl in _LEVELS:
            if lines := self.contours(cl):
                extents = [f"{values.min():.4g} to {values.max():.4g}" for values in np.vstack(lines).T]
                rows.append([f"{cl:.1%}", *extents])
        shape = " x ".join(str(len(axis)) for axis in self.axes)
        yield Table(f"Extent of the contours of a {shape} scan", ["CL", *names], rows)


@verb
def scan(
    model: Model,
    parameters: Sequence[str] | str | None = None,
    *,
    points: int = 41,
    ranges: Mapping[str, Sequence[float]] | None = None,
    profile: bool = True,
    derived: Mapping[str, str] | None = None,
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
) -> ScanResult:
    """-2 ln L above the best fit, on a grid of one or two quantities.

    Args:
        model: From ``Workspace.model``.
        parameters: Their names; by default the POIs, unless there are ``derived`` formulas.
        points: How many on each axis.
        ranges: (low, high) by name. A range that is not given reaches 3 sigma.
        profile: Whether the other parameters are fitted at each point. Otherwise they stay at the best fit.
        derived: Formulas of parameters to scan, such as {"r": "a / b"}.

    >>> model = templfit.load("examples/search.json").model()
    >>> rises = templfit.scan(model, "mu", ranges={"mu": (0, 2)}, points=11).twice_delta_nll
    """
    problem = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts)).for_errors()
    texts = dict(derived or {})
    given = dict(ranges or {})
    if parameters is None:
        parameters = () if texts else problem.pois
    names = list(dict.fromkeys([*as_list(parameters), *texts]))
    if len(names) not in (1, 2) or set(given) - set(names):
        raise InputError(
            f"a scan takes one or two quantities, and ranges only for those; it was given {names} and {list(given)}"
        )
    points = check_count("points", points, 2, MAX_POINTS ** (1 / len(names)))

    def work(best: BestFit) -> tuple[Slice, list[Array], Array]:
        held = Slice(problem, best, names, texts)
        if given:
            problem.check_may_show("a scan over a given range", held.positions)
        if held.tether is not None and not profile:
            raise InputError("a derived quantity must be profiled")
        by_name = {name: even_axis(name, ends, points) for name, ends in given.items()}
        by_name |= covering_axes(held, [name for name in names if name not in given], texts, points)
        axes = [by_name[name] for name in names]
        grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, points, len(names))
        rises = profiled_rises(held, grid, workers, scheduler, progress) if profile else unprofiled_rises(held, grid)
        return held, axes, rises.reshape([points] * len(names))

    held, axes, rises = from_best_fit(problem, work)
    if failed := np.isnan(rises).sum():
        problem.note(f"{failed} fits of the scan did not converge; their points are empty")
    zeros = [problem.zero_point(name, held.behind(k), held.centre[k]) for k, name in enumerate(names)]
    inflation = held.best.covariance.inflation[held.positions[0]]  # 1 unless the events are weighted
    return ScanResult(
        names=tuple(names),
        axes=tuple((axis - zero).tolist() for axis, zero in zip(axes, zeros, strict=True)),
        twice_delta_nll=2 * rises / inflation,
        best=dict(zip(names, (held.centre - zeros).tolist(), strict=True)),
        **problem.record(Settings(profile=profile, derived=texts)),
    )


def even_axis(name: str, ends: Sequence[float], points: int) -> Array:
    if np.shape(ends) != (2,):
        raise InputError(f"the range of {name!r} needs two numbers")
    low = check_number(f"the lower end of {name!r}", ends[0])
    high = check_number(f"the upper end of {name!r}", ends[1], low)
    return np.linspace(low, high, points)


def covering_axes(held: Slice, names: Sequence[str], derived: Mapping[str, str], points: int) -> dict[str, Array]:
    """Axes that cover all pieces of the region of each quantity."""
    if not names:
        return {}
    minima = minima_in_region(held.best, held.positions, _SIGMAS)
    axes = {}
    for name in names:
        single = Slice(held.problem, held.best, [name], derived)
        ends = np.ravel(slice_region(single, minima, _SIGMAS).pieces)
        finite = np.append(ends[np.isfinite(ends)], single.centre)
        reach = _OPEN_REACH * single.errors[0]
        ends = np.nan_to_num(ends, neginf=finite.min() - reach, posinf=finite.max() + reach)
        # Each piece gets an equal share of the points, however narrow it is.
        is_gap = np.arange(len(ends) - 1) % 2 == 1
        shares = np.where(is_gap, _IN_GAPS, 1 - _IN_GAPS)
        axes[name] = np.interp(np.linspace(0, shares.sum(), points), np.append(0, shares.cumsum()), ends)
    return axes
