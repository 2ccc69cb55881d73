"""How much each parameter matters to the POIs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, choose
from templfit.base.jsontext import JsonObject
from templfit.base.tables import Table, rounded, rounded_part, rounded_pull
from templfit.infer.best_fit import BestFit
from templfit.infer.blinding import pose
from templfit.infer.encoding import decode, decode_fields
from templfit.infer.impact_refits import DOWN_AND_UP, Poi, make_room, refitted_changes
from templfit.infer.options import FitOptions, Fixed, Scheduler, Start
from templfit.infer.problem import Problem
from templfit.infer.pulls import estimates
from templfit.infer.result import Result, saved_origin
from templfit.infer.rows import Labels
from templfit.infer.settings import Bounds, Groups, Settings
from templfit.infer.slices import chosen_parameters, from_best_fit
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model
from templfit.model.mcstats import MCSTAT
from templfit.model.modifiers import ShapeSys, StatError

METHODS = ("refit", "covariance", "global")
SHIFTS = ("postfit", "prefit", "both", "interval")
_MOST_ROWS = 30
_ROUNDING = 1e-5  # in errors; what a fit leaves of a pull or an impact that is 0
_MC_STATISTICS = frozenset({StatError.kind, ShapeSys.kind, MCSTAT})  # types of parameters


class Impact(NamedTuple):
    name: str
    up: float  # the change of the POI when the parameter moves up
    down: float
    value: float
    error: float
    pull: float  # the distance from the constraint's centre, in its widths; NaN for a free parameter
    constraint: float  # the error over that width

    def is_idle(self, poi_error: float) -> bool:
        """Whether it is neither pulled nor constrained, and does not move the POI."""
        signs_of_life = (self.pull, self.constraint - 1, self.up / poi_error, self.down / poi_error)
        return all(abs(sign) < _ROUNDING for sign in signs_of_life)

    def texts(self, poi_error: float) -> list[str]:
        """The numbers, rounded for a table."""
        return [
            rounded_part(self.up, poi_error, "+"),
            rounded_part(self.down, poi_error, "+"),
            rounded(self.value, self.error),
            rounded(self.error, self.error),
            rounded_pull(self.pull, "+"),
            rounded_pull(self.constraint),
        ]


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
    prefit_impacts: tuple[Impact, ...] = ()  # with the shift "both": of the constrained parameters, largest first
    # If there are groups: "MC statistics" and "Other systematics", of the constrained parameters that are in none.
    ungrouped: Mapping[str, float] = field(default_factory=dict)

    @property
    def ranked(self) -> tuple[Impact, ...]:
        """The impacts without those of parameters that the fit does not feel, such as a masked channel's own."""
        return tuple(item for item in self.impacts if not item.is_idle(self.poi_error)) or self.impacts

    def __getitem__(self, name: str) -> Impact:
        known = {item.name: item for item in self.impacts}
        return known[choose("parameter", name, known)]

    def tables(self) -> Iterator[Table]:
        value = "blinded" if np.isnan(self.poi_value) else rounded(self.poi_value, self.poi_error)
        labels = Labels(self)
        error = rounded(self.poi_error, self.poi_error)
        title = f"{labels.parameter(self.poi)} = {value} +- {error}: {self.settings['method']} impacts"
        shown = self.ranked[:_MOST_ROWS]
        if len(shown) < len(self.impacts):
            title += f", the largest {len(shown)} of {len(self.impacts)}"
        ranked = [[labels.parameter(item.name), *item.texts(self.poi_error)] for item in shown]
        yield Table(title, Impact._fields, ranked)
        if self.prefit_impacts:
            rows_before = [
                (
                    labels.parameter(item.name),
                    *(rounded_part(change, self.poi_error, "+") for change in (item.up, item.down)),
                )
                for item in self.prefit_impacts[:_MOST_ROWS]
                if not item.is_idle(self.poi_error)
            ]
            yield Table("Pre-fit impacts", ["name", "up", "down"], rows_before)
        rows = [("statistical", self.statistical), ("systematic", self.systematic)]
        rows += [(labels.group(name), size) for name, size in self.groups.items()]
        rows += self.ungrouped.items()
        yield Table("Groups", ["group", "impact"], [(name, rounded_part(size, self.poi_error)) for name, size in rows])


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MultiImpactsResult(Result):
    """``result["name"]`` has the impacts on one POI."""

    kind = "multi impacts"
    pois: Mapping[str, ImpactsResult]

    def __getitem__(self, name: str) -> ImpactsResult:
        return self.pois[choose("POI", name, self.pois)]

    def tables(self) -> Iterator[Table]:
        for result in self.pois.values():
            yield from result.tables()

    def content(self) -> JsonObject:
        return {"pois": {name: result.content() for name, result in self.pois.items()}}

    @classmethod
    def from_dict(cls, document: JsonObject) -> Self:
        contents = decode(dict[str, JsonObject], document["pois"])
        pois = {name: ImpactsResult.from_dict({**document, **content}) for name, content in contents.items()}
        return cls(pois=pois, origin=saved_origin(document), **decode_fields(cls, document, ["pois", "origin"]))


@verb
def impacts(
    model: Model,
    parameters: Sequence[str] | str = "*",
    *,
    pois: Sequence[str] | str | None = None,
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
) -> ImpactsResult | MultiImpactsResult:
    """The change of the POI that each parameter causes, with its pull and constraint.

    Args:
        model: From ``Workspace.model``.
        parameters: Names, groups or patterns.
        pois: Several POIs, which share the refits; by default those of a measurement that has several. The result
            then holds one for each.
        method: "refit" holds a parameter away from its best value and fits the rest. "covariance" is that to first
            order. "global" moves its auxiliary data by one sigma.
        shift: How far "refit" moves it: by its "postfit" error or "prefit" width, or to the ends of its "interval".
            "both" gives the post-fit impacts, and the pre-fit ones as ``prefit_impacts``.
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
    is_single = pois is None and len(problem.pois) < 2
    if pois is not None and poi is not None:
        raise InputError("give either poi or pois, not both")
    of_pois = [problem.poi] if is_single else chosen_parameters(problem, pois).tolist()
    if not of_pois:
        raise InputError(f"{model.source}: a choice between pdfs has no impacts")
    measured = [Poi(problem, position) for position in of_pois]
    positions = chosen_parameters(problem, parameters)
    if len(of_pois) == 1:
        positions = positions[positions != of_pois[0]]
    if method == "global" or (method == "refit" and shift == "prefit"):
        positions = positions[~problem.unconstrained[positions]]
    members = {name: problem.mask_of(listed) for name, listed in {**model.parameters.groups, **(groups or {})}.items()}
    ungrouped = _ungrouped(problem, list(members.values()))
    constrained = positions[~problem.unconstrained[positions]]

    def work(best: BestFit) -> tuple[BestFit, Array | None, Array | None]:
        make_room(measured, np.flatnonzero(best.at_bound).tolist(), best)
        for item in measured:
            item.check(best)
        if method != "refit":
            return best, None, None
        if shift != "both":
            return best, refitted_changes(measured, best, positions, shift, workers, scheduler, progress), None
        postfit = refitted_changes(measured, best, positions, "postfit", workers, scheduler, progress)
        return best, postfit, refitted_changes(measured, best, constrained, "prefit", workers, scheduler, progress)

    best, refitted, prefit = from_best_fit(problem, work)
    fitted = estimates(posed, problem, best)

    def ranking(moved: Array, changes: Array, of_poi: int) -> tuple[Impact, ...]:
        order = np.argsort(-np.nan_to_num(np.abs(changes)).max(axis=1, initial=0), kind="stable")
        ranked = zip(moved[order].tolist(), changes[order].tolist(), strict=True)
        labels = model.parameters.labels
        return tuple(Impact(labels[k], up, down, *fitted[k]) for k, (down, up) in ranked if k != of_poi)

    record = problem.record(settings)
    results = {}
    for number, item in enumerate(measured):
        linear = _Linear(problem, best, item.position, is_global=method == "global")
        changes = np.outer(linear.impacts(positions), DOWN_AND_UP) if refitted is None else refitted[:, :, number]
        systematic = linear.group(~problem.unconstrained)
        results[item.name] = ImpactsResult(
            impacts=ranking(positions, changes, item.position),
            prefit_impacts=() if prefit is None else ranking(constrained, prefit[:, :, number], item.position),
            groups={name: linear.group(chosen) for name, chosen in members.items()},
            ungrouped={name: linear.group(chosen) for name, chosen in ungrouped.items()},
            poi=item.name,
            poi_value=fitted[item.position].value,
            poi_error=fitted[item.position].error,
            statistical=float(np.sqrt(max(linear.variance - systematic**2, 0))),
            systematic=systematic,
            bounds_lifted=item.is_released,
            **record,
        )
    return results[measured[0].name] if is_single else MultiImpactsResult(pois=results, **record)


def _ungrouped(problem: Problem, groups: Sequence[Array]) -> dict[str, Array]:
    """Masks of the constrained parameters that the groups leave over."""
    if not groups:
        return {}
    sets = problem.model.outline.declared.sets.values()
    is_statistical = problem.mask_of(item.name for item in sets if _MC_STATISTICS.intersection(item.types))
    left_over = ~problem.unconstrained & ~problem.fixed & ~np.any(groups, axis=0)
    left_over[problem.poi_positions] = False
    parts = {"MC statistics": left_over & is_statistical, "Other systematics": left_over & ~is_statistical}
    return {name: members for name, members in parts.items() if members.any()}


class _Linear:
    """What follows from the covariance alone."""

    def __init__(self, problem: Problem, best: BestFit, poi: int, is_global: bool) -> None:
        self.poi = poi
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
