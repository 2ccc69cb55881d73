"""The POI's interval with groups of parameters frozen in turn."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from templfit.base import normal
from templfit.base.arrays import Array
from templfit.base.checks import check_count, check_number
from templfit.base.errors import InputError, RegionWarning, choose
from templfit.base.lists import as_list
from templfit.base.tables import Table, rounded, rounded_part
from templfit.infer.best_fit import BestFit, best_fit
from templfit.infer.blinding import pose
from templfit.infer.grids import profiled_rises
from templfit.infer.interval import ONE_SIGMA
from templfit.infer.options import FitOptions, Fixed, Scheduler, Start
from templfit.infer.pieces import Region, minima_in_region, parameter_regions
from templfit.infer.problem import Problem
from templfit.infer.regions import piece_at
from templfit.infer.result import Result
from templfit.infer.rows import Cell, Labels
from templfit.infer.scan import MAX_POINTS, covering_axes, even_axis
from templfit.infer.settings import Bounds, Groups, Settings
from templfit.infer.slices import LowerMinimum, Slice, check_not_lower, from_best_fit
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model

_TOTAL = "total"
_SYSTEMATIC = "systematic"
_OTHERS = "other systematics"
_STATISTICAL = "statistical"


class Part(NamedTuple):
    """The sizes of an uncertainty below and above the best fit."""

    down: float
    up: float


class Step(NamedTuple):
    name: str  # of the group that is frozen, in addition to those before it; the first step is "total"
    frozen: int  # how many parameters that makes
    low: float
    high: float
    values: Array  # of the POI in the scan
    twice_delta_nll: Array


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class BreakdownResult(Result):
    """The ``parts`` add up to the ``total`` in quadrature. The last is "statistical"."""

    kind = "breakdown"
    poi: str
    best: float  # 0 if it is blinded; the steps are then relative to it
    total: Part
    parts: Mapping[str, Part]
    steps: tuple[Step, ...]
    cl: float
    is_blinded: bool
    bounds_lifted: bool  # those of the POI, which would have cut the interval short

    def __getitem__(self, name: str) -> Part:
        return self.parts[choose("part", name, self.parts)]

    def tables(self) -> Iterator[Table]:
        error = max(self.total.down, self.total.up)
        value = "blinded" if self.is_blinded else rounded(self.best, error)
        labels = Labels(self)
        parts = [*((labels.group(name), part) for name, part in self.parts.items()), (_TOTAL, self.total)]
        rows: list[Sequence[Cell]] = [
            (name, _signed("-", part.down, error), _signed("+", part.up, error)) for name, part in parts
        ]
        title = f"{labels.parameter(self.poi)} = {value}: uncertainty at {100 * self.cl:.4g}% CL"
        yield Table(title, ["part", "down", "up"], rows)
        names = ["nothing", *(f"+ {labels.group(step.name)}" for step in self.steps[1:])]
        rows = [
            (name, step.frozen, rounded_part(step.low, error), rounded_part(step.high, error))
            for name, step in zip(names, self.steps, strict=True)
        ]
        yield Table("Intervals with groups frozen in turn", ["frozen", "parameters", "low", "high"], rows)


def _signed(sign: str, size: float, error: float) -> str | None:
    return None if np.isnan(size) else sign + rounded_part(size, error)


@verb
def breakdown(
    model: Model,
    groups: Groups | Sequence[str] | str = (),
    *,
    cl: float = ONE_SIGMA,
    points: int = 31,
    ranges: Mapping[str, Sequence[float]] | None = None,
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
) -> BreakdownResult:
    """Split the POI's uncertainty by freezing groups in turn at the best fit, and at last all constrained parameters.

    Args:
        model: From ``Workspace.model``.
        groups: In order: groups of the workspace, names or patterns; or lists of those by the name of their part.
        cl: The confidence level; by default one sigma.
        points: How many in the scan of each step; 0 for no scans.
        ranges: (low, high) of the scans, by the POI's name. By default each reaches 3 sigma.

    >>> model = templfit.load("examples/search.json").model()
    >>> down, up = templfit.breakdown(model, {"jets": ["jet_*"]})["statistical"]
    """
    problem = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts)).for_errors()
    position = problem.poi
    name = problem.parameters.labels[position]
    sigmas = normal.central_sigmas(check_number("cl", cl, 0, 1))
    points = check_count("points", points, 2 if points else 0, MAX_POINTS)
    axes = {
        choose("scanned parameter", key, [name]): even_axis(key, ends, points) for key, ends in (ranges or {}).items()
    }
    if axes:
        problem.check_may_show("a scan over a given range", np.array([position]))
    members = dict(groups) if isinstance(groups, Mapping) else {group: [group] for group in as_list(groups)}
    frozen_by_step = _frozen_by_step(problem, members)
    had_bounds = _has_bounds(problem)

    def step(label: str, best: BestFit) -> Step:
        frozen = np.flatnonzero(frozen_by_step[label])
        held = _frozen_slice(problem, best, frozen)
        low, high = _ends(problem, held, sigmas)
        values = rises = np.zeros(0)
        if points:
            values = (axes or covering_axes(held, [name], {}, points))[name]
            rises = profiled_rises(held, values.reshape(1, -1, 1), workers, scheduler, progress)[0]
        zero = problem.zero_point(name, held.positions, best.x[position])
        scanned = 2 * rises / held.best.covariance.inflation[position]
        return Step(label, len(frozen), float(low - zero), float(high - zero), values - zero, scanned)

    best, steps = from_best_fit(problem, lambda best: (best, [step(label, best) for label in frozen_by_step]))
    if failed := sum(np.isnan(item.twice_delta_nll).sum() for item in steps):
        problem.note(f"{failed} fits of the scans did not converge; their points are empty")
    centre = float(best.x[position] - problem.zero_point(name, np.array([position]), best.x[position]))
    errors = {item.name: Part(centre - item.low, item.high - centre) for item in steps}
    parts = {label: _in_quadrature(errors[before], errors[label]) for before, label in pairwise(errors)}
    return BreakdownResult(
        poi=name,
        best=centre,
        total=errors[_TOTAL],
        parts={**parts, _STATISTICAL: errors[steps[-1].name]},
        steps=tuple(steps),
        cl=float(cl),
        is_blinded=not problem.shown[position],
        bounds_lifted=had_bounds and not _has_bounds(problem),
        **problem.record(Settings(groups=members, points=points, ranges=dict(ranges or {}))),
    )


def _has_bounds(problem: Problem) -> bool:
    return bool(np.isfinite([problem.low[problem.poi], problem.high[problem.poi]]).any())


def _frozen_by_step(problem: Problem, groups: Groups) -> dict[str, Array]:
    """For each step and parameter, whether it is frozen."""
    floating = ~problem.fixed
    floating[problem.poi] = False
    frozen = np.zeros(len(floating), bool)
    steps = {_TOTAL: frozen}
    for label, listed in groups.items():
        if label in (_TOTAL, _OTHERS, _STATISTICAL):
            raise InputError(f"a breakdown has its own part {label!r}; give the group another name")
        added = problem.mask_of(listed) & floating & ~frozen
        if not added.any():
            problem.note("nothing is left to freeze in {}, so that part is 0", [label])
        frozen = steps[label] = frozen | added
    constrained = problem.model.constraints.has_prior & floating
    constrained[problem.poi_positions] = False
    if (constrained & ~frozen).any():
        steps[_OTHERS if groups else _SYSTEMATIC] = frozen | constrained
    return steps


def _frozen_slice(problem: Problem, best: BestFit, frozen: Array) -> Slice:
    name = problem.parameters.labels[problem.poi]
    if not frozen.size:
        return Slice(problem, best, [name], {})
    rest = problem.holding(frozen, best.x[frozen])
    rest.notes = {}  # They would repeat those of the best fit.
    refit = best_fit(rest, best.x)
    check_not_lower(best, refit.found.value, refit.found.x)
    return Slice(rest, refit, [name], {})


def _region(held: Slice, sigmas: float) -> Region:
    minima = minima_in_region(held.best, held.positions, sigmas)
    return parameter_regions(held.problem, held.best, minima, held.positions, sigmas)[0]


def _ends(problem: Problem, held: Slice, sigmas: float) -> tuple[float, float]:
    """Of the piece that holds the best fit. If the POI's bounds cut it short, all starts again without them."""
    name = problem.parameters.labels[problem.poi]
    (centre,) = held.centre
    region = _region(held, sigmas)
    low, high = piece_at(region.pieces, centre)
    is_cut = (low == problem.low[problem.poi] > -np.inf) or (high == problem.high[problem.poi] < np.inf)
    if is_cut and problem.release(problem.poi):
        problem.note(f"the bounds of {name} would cut its interval short, so they are lifted")
        raise LowerMinimum(held.best.x)
    if len(region.pieces) > 1:
        message = "the region of {} has several pieces; only that of the best fit is broken down"
        problem.note(message, [name], category=RegionWarning)
    return low, high


def _in_quadrature(wider: Part, narrower: Part) -> Part:
    """NaN where both are infinite."""
    with np.errstate(invalid="ignore"):
        return Part(*np.sqrt(np.maximum(np.square(wider) - np.square(narrower), 0)).tolist())
