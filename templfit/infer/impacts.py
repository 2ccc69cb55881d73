"""How much each parameter matters to the POI."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import FitError, choose
from templfit.base.jsontext import Document
from templfit.base.parallel import Workers
from templfit.base.tables import Table
from templfit.base.threads import one_thread
from templfit.infer.blinding import shown_values, stand_in
from templfit.infer.fit import BestFit
from templfit.infer.pieces import parameter_regions
from templfit.infer.problem import Options, Problem
from templfit.infer.result import Result, numbers
from templfit.infer.slices import LowerMinimum, check_not_lower, chosen_parameters, from_best_fit, responses
from templfit.likelihood.model import Model

METHODS, SHIFTS = ("refit", "covariance", "global"), ("postfit", "prefit", "interval")
_TASK = 40  # parameters
_CUSP = 1e-12  # an error this small comes from the infinite slope of a root
_MOST_ROWS = 30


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
    kind = "impacts"
    impacts: tuple[Impact, ...]  # largest first
    groups: Mapping[str, float]
    poi: str
    poi_value: float
    poi_error: float
    statistical: float
    systematic: float

    def __getitem__(self, name: str) -> Impact:
        known = {item.name: item for item in self.impacts}
        return known[choose("parameter", name, known)]

    @classmethod
    def arguments(cls, document: Document) -> dict[str, Any]:
        listed = [
            Impact(item["name"], *numbers([item[key] for key in Impact._fields[1:]])) for item in document["impacts"]
        ]
        return {**super().arguments(document), "impacts": listed}

    def tables(self) -> Iterator[Table]:
        value = "blinded" if np.isnan(self.poi_value) else f"{self.poi_value:.4g}"
        title = f"{self.poi} = {value} +- {self.poi_error:.4g}: {self.settings['method']} impacts"
        cut = f", the largest {_MOST_ROWS} of {len(self.impacts)}" * (len(self.impacts) > _MOST_ROWS)
        yield Table(title + cut, Impact._fields, self.impacts[:_MOST_ROWS])
        yield Table(
            "Groups",
            ["group", "impact"],
            [["statistical", self.statistical], ["systematic", self.systematic], *self.groups.items()],
        )


def _refit(shared: tuple[Problem, BestFit, str], positions: Array) -> tuple[Array, Array, Array]:
    """The POI's shifts [positions, 2] for down and up; and the lowest value that a refit found, with its point.

    The shifts are infinite if the POI's bound got in the way.
    """
    problem, best, shift = shared
    if shift == "interval":
        regions = parameter_regions(problem, best, best.found, positions, 1.0)
        values = np.reshape([region.ends for region in regions], (-1, 2))
    else:
        widths = problem.model.constraints.widths[positions] if shift == "prefit" else best.errors[positions]
        values = best.x[positions, None] + np.outer(widths, [-1, 1])
    index, usable = positions.repeat(2), np.isfinite(values.ravel())
    index, values = index[usable], np.clip(values.ravel(), problem.low[index], problem.high[index])[usable]
    shifts = np.full(len(usable), np.nan)
    if not usable.any():
        return shifts.reshape(-1, 2), best.found.value, best.found.x
    start = best.x + responses(best, positions).repeat(2, axis=0)[usable] * (values - best.x[index])[:, None]
    found = problem.attempt(problem.batch(len(index)).holding(index, values), start)
    if problem.at_bound(problem.batch(len(index)), found)[:, problem.poi].any():
        return np.full((len(positions), 2), np.inf), best.found.value, best.found.x
    shifts[usable] = np.where(
        found.converged & (found.value < np.inf), found.x[:, problem.poi] - best.x[problem.poi], np.nan
    )
    return shifts.reshape(-1, 2), found.value[[found.value.argmin()]], found.x[[found.value.argmin()]]


class _Linear:
    """What follows from the covariance alone."""

    def __init__(self, problem: Problem, best: BestFit, use_global: bool) -> None:
        self.problem, self.best, self.use_global, self.constraints = (
            problem,
            best,
            use_global,
            problem.model.constraints,
        )
        self.column = best.covariance.block(np.arange(len(best.x)), np.array([problem.poi]))[:, 0]
        self.variance = self.column[problem.poi]
        self.global_impacts = self.constraints.pushes(best.x, problem.data.auxiliary[0], self.column)

    def group(self, members: Array) -> float:
        """The part of the POI's error that fixing the members removes; if global, that their data bring."""
        members = members & (np.arange(len(members)) != self.problem.poi)
        if not self.use_global:
            return float(
                np.sqrt(max(self.variance - self.best.covariance.variance_holding(self.problem.poi, members), 0))
            )
        impacts = self.global_impacts * members
        variance = impacts @ impacts
        for block in self.constraints.joint:
            own = impacts[block.index] / self.constraints.widths[block.index]
            variance += own @ block.covariance @ own - impacts[block.index] @ impacts[block.index]
        return float(np.sqrt(variance))


@one_thread
def impacts(
    model: Model,
    parameters: Sequence[str] | str = "*",
    *,
    method: str = "refit",
    shift: str = "postfit",
    groups: Mapping[str, Sequence[str]] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = False,
    **options: Unpack[Options],
) -> ImpactsResult:
    """The change of the POI that each parameter causes, with its pull and constraint.

    "refit" holds the parameter one ``shift`` ("postfit" error, "prefit" width or profile "interval") from its best
    value and fits the rest. "covariance" is that to first order. "global" moves its auxiliary data by one sigma.
    ``groups`` adds to the workspace's groups.

    >>> model = templfit.load("examples/search.json").model()
    >>> largest = templfit.impacts(model, method="covariance").impacts[0].name
    """
    real = Problem(model, **options)
    problem = stand_in(real)
    names = model.parameters
    method, shift, poi = choose("method", method, METHODS), choose("shift", shift, SHIFTS), problem.poi
    constrained = model.constraints.widths < np.inf
    positions = chosen_parameters(problem, parameters)
    positions = positions[
        (positions != poi) & (constrained[positions] | (method != "global" and (method, shift) != ("refit", "prefit")))
    ]
    members = {
        name: np.isin(np.arange(names.size), names.positions(listed))
        for name, listed in {**names.groups, **(groups or {})}.items()
    }

    stated = problem.low[poi], problem.high[poi]

    def lift_bounds(best: BestFit, needed: object) -> None:
        if needed and problem.release(poi):
            problem.note(f"the bounds of {names.labels[poi]} would cut its impacts short, so they are lifted")
            raise LowerMinimum(best.x)

    def work(best: BestFit) -> tuple[BestFit, _Linear, Array]:
        lift_bounds(best, best.at_bound[poi])
        if best.errors[poi] < _CUSP * min(stated[1] - stated[0], 1) and np.isclose(best.x[poi], stated).any():
            raise FitError(
                f"{model.source}: the best {names.labels[poi]} is where its formula ends, so it has no error and no "
                "impacts; use Asimov data with a signal"
            )
        if not np.isfinite(best.errors[poi]):
            raise FitError(f"{model.source}: the data do not determine {names.labels[poi]}, so there are no impacts")
        linear = _Linear(problem, best, method == "global")
        if method != "refit":
            ups = (
                linear.global_impacts[positions]
                if method == "global"
                else linear.column[positions] / best.errors[positions]
            )
            return best, linear, np.outer(ups, [-1, 1])
        with Workers((problem, best, shift), workers, scheduler, progress) as pool:
            done = pool.map(
                _refit, [positions[first : first + _TASK] for first in range(0, len(positions) or 1, _TASK)], "impacts"
            )
        shifts, values, points = map(np.concatenate, zip(*done, strict=True))
        lift_bounds(best, np.isinf(shifts).any())
        check_not_lower(best, values, points)
        if (lost := np.isnan(shifts).any(axis=1) & np.isfinite(best.errors[positions])).any():
            message = "an impact of {} is missing: that value is not allowed, or its fit did not converge"
            problem.note(message, [names.labels[k] for k in positions[lost]])
        return best, linear, shifts

    best, linear, shifts = from_best_fit(problem, work)
    widths = np.where(constrained, model.constraints.widths, np.nan)
    x = shown_values(problem, best.x)
    pulls = (x - model.constraints.centres(real.data.auxiliary[0])) / widths
    columns = x, best.errors, pulls, best.errors / widths
    table = np.column_stack([shifts[:, ::-1], *(column[positions] for column in columns)])
    order = np.argsort(-np.nan_to_num(np.abs(shifts)).max(axis=1, initial=0), kind="stable")
    systematic = linear.group(constrained)
    return ImpactsResult(
        impacts=tuple(
            Impact(names.labels[k], *row) for k, row in zip(positions[order], table[order].tolist(), strict=True)
        ),
        groups={name: linear.group(chosen) for name, chosen in members.items()},
        poi=names.labels[poi],
        poi_value=float(x[poi]),
        poi_error=float(best.errors[poi]),
        statistical=float(np.sqrt(max(linear.variance - systematic**2, 0))),
        systematic=systematic,
        **problem.record(method=method, **({"shift": shift} if method == "refit" else {})),
    )
