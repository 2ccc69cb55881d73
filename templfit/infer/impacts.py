"""How much each parameter matters to the POI."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import FitError, choose
from templfit.base.parallel import Workers
from templfit.base.tables import Table
from templfit.infer.best_fit import BestFit
from templfit.infer.blinding import pose
from templfit.infer.options import FitOptions, Fixed, Scheduler, Start
from templfit.infer.pieces import parameter_regions
from templfit.infer.problem import Problem
from templfit.infer.result import Result
from templfit.infer.settings import Bounds, Groups, Settings
from templfit.infer.slices import LowerMinimum, check_not_lower, chosen_parameters, from_best_fit, responses
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model

METHODS = ("refit", "covariance", "global")
SHIFTS = ("postfit", "prefit", "interval")
_TASK = 40  # parameters
_CUSP = 1e-12  # an error this small comes from the infinite slope of a root
_MOST_ROWS = 30
_DOWN_AND_UP = (-1, 1)


class Impact(NamedTuple):
    name: str
    up: float  # the change of the POI when the parameter moves up
    down: float
    value: float
    error: float
    pull: float  # the distance from the constraint's centre, in its widths; NaN for a free parameter
    constraint: float  # the error over that width


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ImpactsResult(Result):
    """``result["name"]`` is the impact of one parameter."""

    kind = "impacts"
    impacts: tuple[Impact, ...]  # largest first
    groups: Mapping[str, float]
    poi: str
    poi_value: float
    poi_error: float
    statistical: float
    systematic: float
    bounds_lifted: bool = False  # those of the POI, which would have cut the impacts short

    def __getitem__(self, name: str) -> Impact:
        known = {item.name: item for item in self.impacts}
        return known[choose("parameter", name, known)]

    def tables(self) -> Iterator[Table]:
        value = "blinded" if np.isnan(self.poi_value) else f"{self.poi_value:.4g}"
        title = f"{self.poi} = {value} +- {self.poi_error:.4g}: {self.settings['method']} impacts"
        if len(self.impacts) > _MOST_ROWS:
            title += f", the largest {_MOST_ROWS} of {len(self.impacts)}"
        yield Table(title, Impact._fields, self.impacts[:_MOST_ROWS])
        rows = [("statistical", self.statistical), ("systematic", self.systematic), *self.groups.items()]
        yield Table("Groups", ["group", "impact"], rows)


@verb
def impacts(
    model: Model,
    parameters: Sequence[str] | str = "*",
    *,
    method: str = "refit",
    shift: str = "postfit",
    groups: Groups | None = None,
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
) -> ImpactsResult:
    """The change of the POI that each parameter causes, with its pull and constraint.

    Args:
        model: From ``Workspace.model``.
        parameters: Names, groups or patterns.
        method: "refit" holds a parameter away from its best value and fits the rest. "covariance" is that to first
            order. "global" moves its auxiliary data by one sigma.
        shift: How far "refit" moves it: by its "postfit" error or "prefit" width, or to the ends of its "interval".
        groups: Further groups of parameters, beside the workspace's: names or patterns, by the name of their group.

    >>> model = templfit.load("examples/search.json").model()
    >>> largest = templfit.impacts(model, method="covariance").impacts[0].name
    """
    posed = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    problem = posed.for_errors()
    settings = Settings(method=choose("method", method, METHODS))
    choose("shift", shift, SHIFTS)
    if method == "refit":
        settings["shift"] = shift
    measured = _Poi(problem)
    positions = chosen_parameters(problem, parameters)
    positions = positions[positions != measured.position]
    if method == "global" or (method == "refit" and shift == "prefit"):
        positions = positions[~problem.unconstrained[positions]]
    members = {name: problem.mask_of(listed) for name, listed in {**model.parameters.groups, **(groups or {})}.items()}

    def work(best: BestFit) -> tuple[BestFit, _Linear, Array]:
        measured.check(best)
        linear = _Linear(problem, best, is_global=method == "global")
        if method != "refit":
            return best, linear, np.outer(linear.impacts(positions), _DOWN_AND_UP)
        tasks = [positions[first : first + _TASK] for first in range(0, max(len(positions), 1), _TASK)]
        with Workers(_Refitter(problem, best, shift), workers, scheduler, progress, problem.fits_in_engine) as pool:
            refits = pool.map(_Refitter.refit, tasks, "impacts")
        return best, linear, _checked_changes(measured, best, positions, refits)

    best, linear, changes = from_best_fit(problem, work)
    values = problem.shown_values(best.x)
    widths = np.where(problem.unconstrained, np.nan, model.constraints.widths)
    pulls = (values - model.constraints.centres(posed.data.auxiliary[0])) / widths
    order = np.argsort(-np.nan_to_num(np.abs(changes)).max(axis=1, initial=0), kind="stable")
    ranked = tuple(
        Impact(
            name=model.parameters.labels[k],
            up=up,
            down=down,
            value=float(values[k]),
            error=float(best.errors[k]),
            pull=float(pulls[k]),
            constraint=float(best.errors[k] / widths[k]),
        )
        for k, (down, up) in zip(positions[order].tolist(), changes[order].tolist(), strict=True)
    )
    systematic = linear.group(~problem.unconstrained)
    return ImpactsResult(
        impacts=ranked,
        groups={name: linear.group(chosen) for name, chosen in members.items()},
        poi=measured.name,
        poi_value=float(values[measured.position]),
        poi_error=float(best.errors[measured.position]),
        statistical=float(np.sqrt(max(linear.variance - systematic**2, 0))),
        systematic=systematic,
        bounds_lifted=measured.is_released,
        **problem.record(settings),
    )


class _Poi:
    """To have impacts, the POI needs an error and room to move."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.position = problem.poi
        self.name = problem.parameters.labels[self.position]
        self.stated_low = problem.low[self.position]
        self.stated_high = problem.high[self.position]
        self.is_released = False

    def make_room(self, best: BestFit) -> None:
        """If it still has bounds, lift them and start again."""
        if self.problem.release(self.position):
            self.is_released = True
            self.problem.note(f"the bounds of {self.name} would cut its impacts short, so they are lifted")
            raise LowerMinimum(best.x)

    def check(self, best: BestFit) -> None:
        if best.at_bound[self.position]:
            self.make_room(best)
        source = self.problem.model.source
        error = best.errors[self.position]
        is_at_end = np.isclose(best.x[self.position], [self.stated_low, self.stated_high]).any()
        if is_at_end and error < _CUSP * min(self.stated_high - self.stated_low, 1):
            raise FitError(
                f"{source}: the best {self.name} is where its formula ends, so it has no error and no impacts; "
                "use Asimov data with a signal"
            )
        if not np.isfinite(error):
            raise FitError(f"{source}: the data do not determine {self.name}, so there are no impacts")


class _Linear:
    """What follows from the covariance alone."""

    def __init__(self, problem: Problem, best: BestFit, is_global: bool) -> None:
        self.poi = problem.poi
        self.best = best
        self.is_global = is_global
        self.constraints = problem.model.constraints
        self.with_poi = best.covariance.block(np.arange(len(best.x)), np.array([self.poi]))[:, 0]
        self.variance = self.with_poi[self.poi]
        self.global_impacts = self.constraints.pushes(best.x, problem.data.auxiliary[0], self.with_poi)

    def impacts(self, positions: Array) -> Array:
        """The change of the POI when each moves up."""
        if self.is_global:
            changes: Array = self.global_impacts[positions]
        else:
            changes = self.with_poi[positions] / self.best.errors[positions]
        return changes

    def group(self, members: Array) -> float:
        """The part of the POI's error that fixing the members removes; if global, that their data bring."""
        members = members & (np.arange(len(members)) != self.poi)
        if not self.is_global:
            remaining = self.best.covariance.variance_holding(self.poi, members)
            return float(np.sqrt(max(self.variance - remaining, 0)))
        impacts = self.global_impacts * members
        variance = impacts @ impacts
        for block in self.constraints.joint:  # Its auxiliary data are correlated.
            of_block = impacts[block.index]
            slopes = of_block / self.constraints.widths[block.index]
            variance += slopes @ block.covariance @ slopes - of_block @ of_block
        return float(np.sqrt(variance))


class _Refits(NamedTuple):
    changes: Array  # [parameters, 2]: of the POI, for down and up; NaN where there is no fit
    lowest_value: float  # of these fits
    lowest_x: Array
    met_bound: bool = False  # whether one took the POI to its bound


@dataclass(frozen=True)
class _Refitter:
    problem: Problem
    best: BestFit
    shift: str

    def refit(self, positions: Array) -> _Refits:
        problem = self.problem
        best = self.best
        changes = np.full(2 * len(positions), np.nan)
        try:
            targets = self._targets(positions).ravel()
        except LowerMinimum as lower:  # If it were raised here, the quickest task would choose the fresh start.
            return _Refits(changes.reshape(-1, 2), -np.inf, lower.x)
        usable = np.isfinite(targets)
        if not usable.any():
            return _Refits(changes.reshape(-1, 2), best.found.value[0], best.x)
        held = positions.repeat(2)[usable]
        values = np.clip(targets[usable], problem.low[held], problem.high[held])
        start = best.x + responses(best, positions).repeat(2, axis=0)[usable] * (values - best.x[held])[:, None]
        batch = problem.batch(len(held))
        found = problem.attempt(batch.holding(held, values), start, warm=self.shift != "prefit")
        has_fit = found.converged & (found.value < np.inf)
        changes[usable] = np.where(has_fit, found.x[:, problem.poi] - best.x[problem.poi], np.nan)
        lowest = found.value.argmin()
        met_bound = bool(problem.at_bound(batch, found, [problem.poi]).any())
        return _Refits(changes.reshape(-1, 2), found.value[lowest], found.x[lowest], met_bound)

    def _targets(self, positions: Array) -> Array:
        """[positions, 2]: the values at which each is held."""
        best = self.best
        if self.shift == "interval":
            regions = parameter_regions(self.problem, best, best.found, positions, 1.0)
            return np.reshape([region.ends for region in regions], (-1, 2))
        widths = self.problem.model.constraints.widths if self.shift == "prefit" else best.errors
        targets: Array = best.x[positions, None] + np.outer(widths[positions], _DOWN_AND_UP)
        return targets


def _checked_changes(poi: _Poi, best: BestFit, positions: Array, refits: list[_Refits]) -> Array:
    if any(part.met_bound for part in refits):
        poi.make_room(best)
    lowest_values = np.array([part.lowest_value for part in refits])
    check_not_lower(best, lowest_values, np.array([part.lowest_x for part in refits]))
    changes = np.concatenate([part.changes for part in refits])
    lost = np.isnan(changes).any(axis=1) & np.isfinite(best.errors[positions])
    if lost.any():
        message = "an impact of {} is missing: that value is not allowed, or its fit did not converge"
        poi.problem.note(message, [poi.problem.parameters.labels[k] for k in positions[lost]])
    return changes
