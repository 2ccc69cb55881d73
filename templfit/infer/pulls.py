"""The fit without signal beside the free fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from templfit.base.checks import check_number
from templfit.base.errors import InputError, choose
from templfit.base.tables import Table, first_rows, with_error
from templfit.infer.best_fit import BestFit, best_fit
from templfit.infer.blinding import pose
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.problem import Problem
from templfit.infer.result import Result
from templfit.infer.rows import Cell, Labels
from templfit.infer.settings import Bounds, Settings
from templfit.infer.slices import chosen_parameters
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model

# The mark of a pull, or of a change of the error, beyond so many pre-fit widths. They are Combine's thresholds.
_MARKS = (("!!", 2.0, 0.5), ("!", 0.3, 0.1))


class Estimate(NamedTuple):
    value: float
    error: float
    pull: float  # the distance from the constraint's centre, in its widths; NaN for a free parameter
    constraint: float  # the error over that width

    def text(self) -> str:
        if np.isnan(self.value):
            return "blinded"
        if np.isnan(self.pull):
            return with_error(self.value, self.error)
        marks = (mark for mark, pull, change in _MARKS if abs(self.pull) > pull or abs(self.constraint - 1) > change)
        error = "" if np.isnan(self.constraint) else f" ± {self.constraint:.2f}"
        return f"{self.pull:+z.2f}{error} {next(marks, '')}".rstrip()


class PullPair(NamedTuple):
    name: str
    background: Estimate
    free: Estimate
    correlation: float  # with the first POI, in the free fit

    @property
    def is_constrained(self) -> bool:
        return not np.isnan(self.free.constraint) or not np.isnan(self.free.pull)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PullsResult(Result):
    """``result["name"]`` has one parameter in the ``background``-only and in the ``free`` fit."""

    kind = "pulls"
    pulls: tuple[PullPair, ...]  # the unconstrained ones first, then by their larger pull
    pois: tuple[PullPair, ...]

    def __getitem__(self, name: str) -> PullPair:
        known = {item.name: item for item in (*self.pois, *self.pulls)}
        return known[choose("parameter", name, known)]

    def tables(self) -> Iterator[Table]:
        labels = Labels(self)
        row = partial(_row, labels)
        header = ["parameter", "background only", "free fit", f"correlation with {labels.parameter(self.pois[0].name)}"]
        free = [*self.pois, *(item for item in self.pulls if not item.is_constrained)]
        yield Table("Values of the POIs and free parameters", header, first_rows(map(row, free), len(free)))
        if constrained := [item for item in self.pulls if item.is_constrained]:
            title = "Pulls and errors, in pre-fit widths; ! marks a change and !! a large one"
            yield Table(title, header, first_rows(map(row, constrained), len(constrained)))


def _row(labels: Labels, item: PullPair) -> list[Cell]:
    correlation = None if np.isnan(item.correlation) else f"{item.correlation:+z.2f}"
    return [labels.parameter(item.name), item.background.text(), item.free.text(), correlation]


@verb
def pulls(
    model: Model,
    parameters: Sequence[str] | str = "*",
    *,
    poi_value: float = 0.0,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
) -> PullsResult:
    """Each parameter's pull and constraint in the background-only fit and in the free fit.

    Args:
        model: From ``Workspace.model``.
        parameters: Names, groups or patterns.
        poi_value: Where the background-only fit holds the POIs.

    >>> model = templfit.load("examples/search.json").model()
    >>> pull = templfit.pulls(model)["jet_energy_scale"].background.pull
    """
    posed = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    poi_value = check_number("poi_value", poi_value)
    pois = chosen_parameters(posed, None)
    if not pois.size:
        raise InputError(f"{model.source}: the background-only fit needs a continuous POI to hold")
    posed.check_may_show("the background-only fit", pois)
    held = posed.holding(pois, poi_value)
    held.notes = {}
    problem = posed.for_errors()
    background_problem = held.for_errors()
    background_problem.shown = problem.shown = problem.shown & background_problem.shown

    best = best_fit(problem)
    free = estimates(posed, problem, best)
    background = estimates(posed, background_problem, best_fit(background_problem))
    for (category, message), names in held.notes.items():
        problem.note(f"in the background-only fit, {message}", names, category=category)

    with np.errstate(all="ignore"):
        covariances = best.covariance.block(np.arange(len(best.x)), pois[:1])[:, 0]
        correlations = (covariances / (best.errors * best.errors[pois[0]])).tolist()
    pairs = list(map(PullPair, problem.parameters.labels, background, free, correlations))
    chosen = [pairs[k] for k in np.setdiff1d(chosen_parameters(posed, parameters), pois)]
    return PullsResult(
        pulls=tuple(sorted(chosen, key=_rank)),
        pois=tuple(pairs[k] for k in pois),
        **problem.record(Settings(poi_value=poi_value)),
    )


def _rank(item: PullPair) -> tuple[bool, float]:
    return item.is_constrained, -float(np.nan_to_num(np.abs([item.background.pull, item.free.pull])).max())


def estimates(posed: Problem, problem: Problem, best: BestFit) -> list[Estimate]:
    """Of every parameter. ``best`` is the fit of ``problem``, which is ``posed.for_errors()``."""
    constraints = problem.model.constraints
    values = problem.shown_values(best.x)
    widths = np.where(problem.unconstrained, np.nan, constraints.widths)
    with np.errstate(all="ignore"):  # A fixed parameter may have a width of 0.
        shifts = (values - constraints.centres(posed.data.auxiliary[0])) / widths
        columns = np.column_stack([values, best.errors, shifts, best.errors / widths])
    return list(map(Estimate._make, columns.tolist()))
