"""Profile-likelihood intervals, with all their pieces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np
from scipy.special import erf, erfinv

from templfit.base.checks import check_number
from templfit.base.jsontext import Document
from templfit.base.lists import as_list
from templfit.base.tables import Table
from templfit.base.threads import one_thread
from templfit.infer.blinding import stand_in
from templfit.infer.fit import BestFit
from templfit.infer.pieces import Region, minima_in_region, parameter_regions, slice_region
from templfit.infer.problem import Options, Problem
from templfit.infer.regions import Piece
from templfit.infer.result import Result
from templfit.infer.slices import Slice, chosen_parameters, from_best_fit
from templfit.likelihood.model import Model

ONE_SIGMA = float(erf(np.sqrt(0.5)))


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
    def arguments(cls, document: Document) -> dict[str, Any]:
        whole = {name: [ends] for name, ends in document["intervals"].items()}  # Version 0.2 saved no pieces.
        return super().arguments({"pieces": whole, **document})

    def tables(self) -> Iterator[Table]:
        rows = [row for name in self.pieces for row in self._rows(name)]
        header = ["name", "best", "low", "high", "errors", "open end"]
        yield Table(f"Intervals at {100 * self.cl:.4g}% CL", header, rows)

    def _rows(self, name: str) -> Iterator[list[Any]]:
        best = self.best[name]
        pieces = self.pieces[name]
        for number, (low, high) in enumerate(pieces, 1):
            outermost = {"low": number == 1, "high": number == len(pieces)}
            open_ends = " and ".join(side for side in self.open_ends.get(name, ()) if outermost[side])
            label = name if len(pieces) == 1 else f"{name}, piece {number} of {len(pieces)}"
            if len(pieces) == 1 or low <= best <= high:
                yield [label, best, low, high, f"{low - best:+.4g} {high - best:+.4g}", open_ends]
            else:
                yield [label, None, low, high, "", open_ends]


class _Measured(NamedTuple):
    best: float
    error: float
    region: Region
    is_blinded: bool

    def shown(self) -> "_Measured":
        if not self.is_blinded:
            return self
        pieces = [(low - self.best, high - self.best) for low, high in self.region.pieces]
        return self._replace(best=0.0, region=self.region._replace(pieces=pieces))


@one_thread
def interval(
    model: Model,
    parameters: Sequence[str] | str | None = None,
    *,
    cl: float = ONE_SIGMA,
    derived: Mapping[str, str] | None = None,
    **options: Unpack[Options],
) -> IntervalResult:
    """Intervals for the POIs, or for the named parameters, and for ``derived`` formulas such as {"r": "a / b"}.

    >>> model = templfit.load("examples/search.json").model()
    >>> low, high = templfit.interval(model, cl=0.95).intervals["mu"]
    """
    problem = stand_in(Problem(model, **options))
    texts = dict(derived or {})
    sigmas = float(np.sqrt(2) * erfinv(check_number("cl", cl, 0, 1)))
    listed = None if parameters is None else as_list(parameters)
    formulas = [*texts, *(name for name in listed or () if name in model.named_formulas)]
    plain = None if listed is None else [name for name in listed if name not in formulas]
    positions = chosen_parameters(problem, plain) if plain or not formulas else np.zeros(0, int)

    def measure(best: BestFit) -> dict[str, _Measured]:
        slices = {name: Slice(problem, best, [name], texts) for name in formulas}
        involved = np.concatenate([positions, *(held.positions for held in slices.values())])
        minima = minima_in_region(best, involved, sigmas)
        found = {}
        for k, region in zip(positions, parameter_regions(problem, best, minima, positions, sigmas), strict=True):
            found[problem.parameters.labels[k]] = _Measured(best.x[k], best.errors[k], region, problem.blinded[k])
        for name, held in slices.items():
            error = np.nan if np.isnan(best.errors[held.positions]).any() else held.errors[0]
            found[name] = _Measured(held.centre[0], error, slice_region(held, minima, sigmas), held.blinded)
        return found

    measured = {name: item.shown() for name, item in from_best_fit(problem, measure).items()}
    if hidden := [name for name, item in measured.items() if item.is_blinded]:
        problem.note("blinded, and so given relative to the best fit: {}", hidden)
    if split := [name for name, item in measured.items() if len(item.region.pieces) > 1]:
        problem.note("the region of {} has several pieces; its interval spans them all", split)
    return IntervalResult(
        intervals={name: item.region.ends for name, item in measured.items()},
        pieces={name: tuple(item.region.pieces) for name, item in measured.items()},
        best={name: float(item.best) for name, item in measured.items()},
        errors={name: float(item.error) for name, item in measured.items()},
        open_ends={name: tuple(item.region.open_ends) for name, item in measured.items() if item.region.open_ends},
        cl=float(cl),
        **problem.record(derived=texts),
    )
