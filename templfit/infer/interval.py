"""Profile-likelihood intervals, with all their pieces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from templfit.base import normal
from templfit.base.arrays import Array
from templfit.base.checks import check_number
from templfit.base.errors import RegionWarning
from templfit.base.jsontext import Json, JsonObject
from templfit.base.lists import as_list
from templfit.base.tables import Table, rounded
from templfit.infer.best_fit import BestFit
from templfit.infer.blinding import pose
from templfit.infer.encoding import decode
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.pieces import Region, minima_in_region, parameter_regions, slice_region
from templfit.infer.problem import Problem
from templfit.infer.regions import Piece
from templfit.infer.result import Result
from templfit.infer.rows import Cell, Labels
from templfit.infer.settings import Bounds, Settings
from templfit.infer.slices import Slice, chosen_parameters, from_best_fit
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model

ONE_SIGMA = 0.6826894921370859  # erf(1 / sqrt(2)); written out, so that results record the same on every machine


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class IntervalResult(Result):
    """``pieces`` has the parts of each region, and ``intervals`` their outer ends.

    An end that is listed in ``open_ends`` is a bound, or infinite: the likelihood does not fall enough before it.
    """

    kind = "interval"
    intervals: Mapping[str, tuple[float, ...]]
    pieces: Mapping[str, tuple[Piece, ...]]
    best: Mapping[str, float]
    errors: Mapping[str, float]  # from the covariance
    open_ends: Mapping[str, tuple[str, ...]]
    cl: float

    @classmethod
    def from_dict(cls, document: JsonObject) -> Self:
        return super().from_dict({"pieces": single_pieces(document), **document})

    def tables(self) -> Iterator[Table]:
        labels = Labels(self)
        rows = [row for name in self.pieces for row in self._rows(name, labels.parameter(name))]
        header = ["name", "best", "low", "high", "errors", "open end"]
        yield Table(f"Intervals at {100 * self.cl:.4g}% CL", header, rows)

    def _rows(self, name: str, shown_as: str) -> Iterator[list[Cell]]:
        best = self.best[name]
        pieces = self.pieces[name]
        for number, (low, high) in enumerate(pieces, 1):
            outermost = {"low": number == 1, "high": number == len(pieces)}
            open_ends = " and ".join(side for side in self.open_ends.get(name, ()) if outermost[side])
            label = shown_as if len(pieces) == 1 else f"{shown_as}, piece {number} of {len(pieces)}"
            if len(pieces) == 1 or low <= best <= high:
                error = min((size for size in (best - low, high - best) if size > 0), default=0.0)
                errors = f"{rounded(low - best, error, '+')} {rounded(high - best, error, '+')}"
                yield [label, *(rounded(value, error) for value in (best, low, high)), errors, open_ends]
            else:
                yield [label, None, *(rounded(end, (high - low) / 2) for end in (low, high)), "", open_ends]


def single_pieces(document: JsonObject) -> JsonObject:
    """Version 0.2 saved no pieces: each of its intervals is one."""
    return {name: [ends] for name, ends in decode(dict[str, Json], document["intervals"]).items()}


@verb
def interval(
    model: Model,
    parameters: Sequence[str] | str | None = None,
    *,
    cl: float = ONE_SIGMA,
    derived: Mapping[str, str] | None = None,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
) -> IntervalResult:
    """The values at which the profiled -2 ln L has risen by less than the chi-square quantile of ``cl``.

    Args:
        model: From ``Workspace.model``.
        parameters: Names, groups, patterns or the model's named formulas; by default the POIs.
        cl: The confidence level; by default one sigma.
        derived: Formulas of parameters that get an interval too, such as {"r": "a / b"}.

    >>> model = templfit.load("examples/search.json").model()
    >>> low, high = templfit.interval(model, cl=0.95).intervals["mu"]
    """
    problem = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts)).for_errors()
    derived = dict(derived or {})
    sigmas = normal.central_sigmas(check_number("cl", cl, 0, 1))
    positions, formulas = _chosen(problem, parameters, list(derived))

    measured = from_best_fit(problem, lambda best: _measure(problem, best, positions, formulas, derived, sigmas))
    for name, item in measured.items():
        measured[name] = item.relative_to(problem.zero_point(name, item.positions, item.best))
    if split := [name for name, item in measured.items() if len(item.region.pieces) > 1]:
        problem.note("the region of {} has several pieces; its interval spans them all", split, category=RegionWarning)
    return IntervalResult(
        intervals={name: item.region.ends for name, item in measured.items()},
        pieces={name: tuple(item.region.pieces) for name, item in measured.items()},
        best={name: float(item.best) for name, item in measured.items()},
        errors={name: float(item.error) for name, item in measured.items()},
        open_ends={name: tuple(item.region.open_ends) for name, item in measured.items() if item.region.open_ends},
        cl=float(cl),
        **problem.record(Settings(derived=derived)),
    )


def _chosen(problem: Problem, parameters: Sequence[str] | str | None, derived: list[str]) -> tuple[Array, list[str]]:
    """The positions of the parameters, and the names of the formulas. With formulas, the POIs are not implied."""
    listed = as_list(parameters or ())
    formulas = derived + [name for name in listed if name in problem.model.named_formulas]
    plain = [name for name in listed if name not in formulas]
    if formulas and not plain:
        return np.zeros(0, int), formulas
    return chosen_parameters(problem, None if parameters is None else plain), formulas


class _Measured(NamedTuple):
    best: float
    error: float
    region: Region
    positions: Array  # of the parameters that the quantity depends on

    def relative_to(self, zero: float) -> "_Measured":
        pieces = [(low - zero, high - zero) for low, high in self.region.pieces]
        return self._replace(best=self.best - zero, region=self.region._replace(pieces=pieces))


def _measure(
    problem: Problem, best: BestFit, positions: Array, formulas: list[str], derived: Mapping[str, str], sigmas: float
) -> dict[str, _Measured]:
    slices = {name: Slice(problem, best, [name], derived) for name in formulas}
    involved = np.concatenate([positions, *(held.positions for held in slices.values())])
    minima = minima_in_region(best, involved, sigmas)
    measured = {}
    for k, region in zip(positions, parameter_regions(problem, best, minima, positions, sigmas), strict=True):
        measured[problem.parameters.labels[k]] = _Measured(best.x[k], best.errors[k], region, np.array([k]))
    for name, held in slices.items():
        error = np.nan if np.isnan(best.errors[held.positions]).any() else held.errors[0]
        measured[name] = _Measured(held.centre[0], error, slice_region(held, minima, sigmas), held.positions)
    return measured
