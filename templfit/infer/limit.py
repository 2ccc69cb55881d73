"""Upper limits from the asymptotic CLs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from templfit.base.errors import choose
from templfit.base.jsontext import Document
from templfit.base.tables import Table
from templfit.infer.exclusion import OBSERVED, allowed_regions, cls_curves, excluded_between, poi_scale
from templfit.infer.hypotest import band_rows, observed_rows
from templfit.infer.problem import Problem
from templfit.infer.profile import Profile
from templfit.infer.regions import Piece
from templfit.infer.result import Result

_BLANK_SIGMAS = 10.0  # how far the curves go if nothing is excluded


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LimitResult(Result):
    """A limit is the largest value that is not excluded, and infinite if there is none."""

    kind = "limit"
    observed: float
    expected: tuple[float, ...]
    quantiles: tuple[float, ...]
    cl: float
    poi: str
    excluded: tuple[Piece, ...] = ()  # the ranges of the POI that the observed data exclude
    values: tuple[float, ...] = ()  # of the POI
    curves: Any = ()  # at each, the observed CLs and the expected ones

    @classmethod
    def arguments(cls, document: Document) -> dict[str, Any]:
        above = [] if document["observed"] is None else [[document["observed"], np.inf]]  # Version 0.2 saved no ranges.
        return super().arguments({"excluded": above, **document})

    def tables(self) -> Iterator[Table]:
        rows = [*observed_rows(self, self.observed), *band_rows(self.quantiles, self.expected)]
        yield Table(f"Upper limit on {self.poi} at {100 * self.cl:g}% CL", ["", "limit"], rows)
        yield from self.exclusion_tables()

    def exclusion_tables(self) -> Iterator[Table]:
        if any(low < self.observed for low, _ in self.excluded):
            yield Table(f"Excluded values of {self.poi}", ["from", "to"], [list(piece) for piece in self.excluded])


def asymptotic_limit(
    problem: Problem, cl: float, test_stat: str, quantiles: tuple[float, ...], values: Sequence[float] | int | None
) -> LimitResult:
    profile = Profile(problem, choose("test statistic", test_stat, ("qtilde", "q")), [])
    regions = allowed_regions(profile, 1 - cl, quantiles)
    limits = np.array([pieces[-1][1] for pieces in regions])
    ends = np.ravel([piece for pieces in regions for piece in pieces])
    top = problem.high[profile.poi]
    usual_top = min(top, problem.parameters.default_high[profile.poi])
    furthest = ends[np.isfinite(ends)].max() or min(usual_top, poi_scale(profile) * _BLANK_SIGMAS)
    if furthest > usual_top:
        problem.note(f"a limit lies above the range of {profile.name}, which ends at {usual_top:g}")
    if np.isinf(limits).any():
        problem.note(f"a limit is infinite: there are ever larger values of {profile.name} with CLs above {1 - cl:.3g}")
    if len(regions[OBSERVED]) > 1:
        problem.note(f"some values of {profile.name} below the limit are excluded too")
    profile.check_counts(min(limits[OBSERVED], furthest))
    tested = np.linspace(0, 1.15 * furthest, values) if isinstance(values, int) else np.sort(values or [])
    return LimitResult(
        observed=float(limits[OBSERVED]),
        expected=tuple(limits[1:].tolist()),
        excluded=excluded_between(regions[OBSERVED], top),
        values=tuple(tested.tolist()),
        curves=cls_curves(profile, tested, quantiles) if tested.size else (),
        quantiles=quantiles,
        cl=float(cl),
        poi=profile.name,
        **problem.record(test_stat=test_stat),
    )
