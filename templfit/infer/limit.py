"""Upper limits from CLs, by the asymptotic formulas or from toys."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_count, check_number
from templfit.base.errors import RegionWarning, choose
from templfit.base.files import PathLike
from templfit.base.jsontext import Json, JsonObject
from templfit.base.tables import Table, distinct_digits, significant, value_and_error
from templfit.infer.asymptotics import asymptotic_settings, checked_quantiles, refuse_prefit_toys
from templfit.infer.blinding import pose
from templfit.infer.exclusion import OBSERVED, allowed_regions, cls_curves, excluded_between, poi_scale
from templfit.infer.options import FitOptions, Fixed, Scheduler, Shard, Start, ToyOptions
from templfit.infer.problem import Problem
from templfit.infer.profile import Profile
from templfit.infer.regions import Piece
from templfit.infer.result import Record, Result
from templfit.infer.rows import Labels, band_rows, observed_rows, range_texts, toy_cells
from templfit.infer.settings import Bounds, Settings
from templfit.infer.toys.counting import Context, Tally, ToyResult, Toys
from templfit.infer.toys.limits import Reach, count_at, curves_through, sample_for_limit
from templfit.infer.toys.points import checked_values, in_order
from templfit.infer.toys.run import ToyRun
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model

USUAL_CL = 0.95
_BLANK_SIGMAS = 10.0  # how far the curves go if nothing is excluded
_PAST_LIMITS = 1.15  # and otherwise, as a multiple of the furthest limit
_MOST_POINTS = 10**4
_UNKNOWN_REACH = Reach()  # Version 0.2 saved none.


@verb
def upper_limit(
    model: Model,
    *,
    cl: float = USUAL_CL,
    test_stat: str = "qtilde",
    quantiles: Sequence[float] | None = None,
    prefit: bool = False,
    toys: int | None = None,
    values: Sequence[float] | None = None,
    points: int | None = None,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
    seed: int = 0,
    ensemble: str = "frequentist",
    workers: int | None = None,
    scheduler: Scheduler = None,
    progress: bool = False,
    shard: Shard = None,
    checkpoint: PathLike | None = None,
) -> "LimitResult":
    """The POI at which CLs falls to 1 - ``cl``, observed and expected. The POI's range does not confine it.

    Args:
        model: From ``Workspace.model``.
        cl: The confidence level.
        test_stat: "qtilde" or "q"; with toys also "tevatron" or "lep".
        quantiles: Those of the expected band; by default -2 to +2 sigma.
        prefit: Whether the formulas take their Asimov data at the starting values, and not at the fit without signal.
            The constraints then stay where the data have them.
        toys: How many to draw for each hypothesis at each tested value; more where a crossing needs them. Without
            them, the asymptotic formulas are used.
        values: Of the POI. With toys, exactly these are tested. Without, the result gets the curves of CLs at them.
        points: Without toys: add those curves at this many values, from 0 to beyond the limits.

    >>> model = templfit.load("examples/search.json").model()
    >>> limit = templfit.upper_limit(model, cl=0.9)
    >>> observed, median = limit.observed, limit.expected[2]
    """
    cl = check_number("cl", cl, 0, 1)
    band = checked_quantiles(quantiles)
    fit_options = FitOptions(data, poi, fixed, start, bounds, optimizer, restarts)
    toy_options = ToyOptions(seed, ensemble, workers, scheduler, progress, shard, checkpoint)
    problem = pose(model, fit_options).for_test(is_hybrid=toy_options.is_hybrid)
    if toys is None:
        toy_options.refuse_without_toys(test_stat)
        return asymptotic_limit(problem, cl, test_stat, band, values or (), points or 0, prefit)
    refuse_prefit_toys(prefit)
    settings = Settings(test_stat=test_stat, cl=cl, quantiles=band, values=checked_values(values))
    with ToyRun(problem, toys, toy_options, settings) as run:
        return _from_toys(run, cl, test_stat, band, values)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LimitResult(Result):
    """A limit is the largest value that is not excluded, and infinite if there is none."""

    kind = "limit"
    observed: float
    expected: tuple[float, ...]  # at each of the quantiles
    quantiles: tuple[float, ...]
    cl: float
    poi: str
    excluded: tuple[Piece, ...] = ()  # the ranges of the POI that the observed data exclude
    values: tuple[float, ...] = ()  # of the POI
    curves: Sequence[Sequence[float]] | Array = ()  # at each, the observed CLs and the expected ones

    @classmethod
    def from_dict(cls, document: JsonObject) -> Self:
        observed = document["observed"]
        above: Json = [] if observed is None else [[observed, np.inf]]  # Version 0.2 saved no ranges.
        return super().from_dict({"excluded": above, **document})

    def tables(self) -> Iterator[Table]:
        digits = distinct_digits(self.expected)
        rows = observed_rows(self, significant(self.observed, digits))
        rows += band_rows(self.quantiles, ([significant(limit, digits)] for limit in self.expected))
        yield Table(self._title(), ["", "limit"], rows)
        yield from self.exclusion_tables()

    def _title(self) -> str:
        return f"Upper limit on {Labels(self).parameter(self.poi)} at {100 * self.cl:g}% CL"

    def exclusion_tables(self) -> Iterator[Table]:
        if any(low < self.observed for low, _ in self.excluded):
            yield Table(
                f"Excluded values of {Labels(self).parameter(self.poi)}", ["from", "to"], range_texts(self.excluded)
            )


def asymptotic_limit(
    problem: Problem,
    cl: float,
    test_stat: str,
    quantiles: tuple[float, ...],
    values: Sequence[float] = (),
    points: int = 0,
    prefit: bool = False,
) -> LimitResult:
    tested = np.sort([check_number("a tested POI", value, -1e-300, 1e30) for value in values])
    if points and not values:
        check_count("points", points, 2, _MOST_POINTS)
    profile = Profile(problem, choose("test statistic", test_stat, ("qtilde", "q")), [], prefit)
    regions = allowed_regions(profile, 1 - cl, quantiles)
    limits = np.array([pieces[-1][1] for pieces in regions])

    top = problem.high[profile.poi]
    usual_top = min(top, problem.parameters.default_high[profile.poi])
    ends = np.ravel([piece for pieces in regions for piece in pieces])
    furthest = ends[np.isfinite(ends)].max() or min(usual_top, poi_scale(profile) * _BLANK_SIGMAS)
    if furthest > usual_top:
        message = f"a limit lies above the range of {profile.name}, which ends at {usual_top:g}"
        problem.note(message, category=RegionWarning)
    if np.isinf(limits).any():
        problem.note(_no_end(profile.name, cl), category=RegionWarning)
    if len(regions[OBSERVED]) > 1:
        problem.note(_has_gaps(profile.name), category=RegionWarning)
    profile.check_counts(min(limits[OBSERVED], furthest))

    if points and not values:
        tested = np.linspace(0, _PAST_LIMITS * furthest, points)
    return LimitResult(
        observed=float(limits[OBSERVED]),
        expected=tuple(limits[1:].tolist()),
        excluded=excluded_between(regions[OBSERVED], top),
        values=tuple(tested.tolist()),
        curves=cls_curves(profile, tested, quantiles) if tested.size else (),
        quantiles=quantiles,
        cl=float(cl),
        poi=profile.name,
        **problem.record(asymptotic_settings(test_stat, prefit)),
    )


def _no_end(poi: str, cl: float) -> str:
    return f"a limit is infinite: there are ever larger values of {poi} with CLs above {1 - cl:.3g}"


def _has_gaps(poi: str) -> str:
    return f"some values of {poi} below the limit are excluded too"


def _from_toys(
    run: ToyRun, cl: float, test_stat: str, quantiles: tuple[float, ...], values: Sequence[float] | None
) -> "ToyLimitResult":
    points, reach = sample_for_limit(run, 1 - cl, test_stat, quantiles, values)
    context = LimitContext(observed=points.observed, quantiles=quantiles, cl=cl, poi=points.profile.name, reach=reach)
    result = context.summarise(points.toys, run.record())
    # The distributions at every value would make a large file, and only merging needs them.
    return replace(result, toys={}) if points.adapts else result


@dataclass(frozen=True, kw_only=True)
class LimitContext(Context):
    observed: Mapping[str, float]  # the statistic, by the text of each tested value
    quantiles: tuple[float, ...]
    cl: float
    poi: str
    reach: Reach = _UNKNOWN_REACH

    def summarise(self, toys: Toys, record: Record) -> "ToyLimitResult":
        tally = Tally(toys, record)
        points = in_order(self.observed)
        counted = [count_at(toys, point, self.quantiles, self.reach.least_clb) for point in points]
        curves = curves_through(points, counted, 1 - self.cl, self.reach)
        limits, errors = zip(*(curve.crossing(curve.top_edge) for curve in curves), strict=True)
        excluded = curves[OBSERVED].excluded()
        is_bound = curves[OBSERVED].is_too_high()
        if np.isnan(limits).any():
            tally.warn(
                "CLs does not cross the level within the tested values for every curve; use more toys or other values"
            )
        if np.isinf(limits).any():
            tally.warn(_no_end(self.poi, self.cl), RegionWarning)
        if any(low < limits[OBSERVED] for low, _ in excluded):
            tally.warn(_has_gaps(self.poi), RegionWarning)
        if is_bound:
            tally.warn(
                "too few toys have as large a deficit as the data, so the limit is only an upper bound; use more toys"
            )
        return ToyLimitResult(
            observed=limits[OBSERVED],
            expected=limits[1:],
            observed_error=errors[OBSERVED],
            expected_errors=errors[1:],
            observed_is_bound=is_bound,
            excluded=excluded,
            values=tuple(point.value for point in points),
            curves=np.array([[cls.p for cls in item.cls] for item in counted]),
            curve_errors=np.array([[cls.error for cls in item.cls] for item in counted]),
            quantiles=self.quantiles,
            cl=self.cl,
            poi=self.poi,
            context=self,
            **tally.record(),
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ToyLimitResult(ToyResult, LimitResult):
    """``curves`` is [values, 1 + quantiles]: the observed and the expected CLs. A limit beyond them is NaN."""

    kind = "toy limit"
    context: LimitContext
    observed_error: float
    expected_errors: tuple[float, ...]
    curves: Array
    curve_errors: Array
    observed_is_bound: bool = False  # after a deficit that even the most toys do not reach

    @property
    def failures(self) -> int:
        is_missing = np.isnan(self.expected).all() if self.expected_only else np.isnan(self.observed)
        return int(is_missing and not self.is_shard)

    def tables(self) -> Iterator[Table]:
        title = f"{self._title()}, from toys at {len(self.values)} values"
        rows = observed_rows(self, *toy_cells(self.observed, self.observed_error, self.observed_is_bound))
        rows += band_rows(self.quantiles, map(value_and_error, self.expected, self.expected_errors))
        yield Table(title, ["", "limit", "error"], rows)
        yield from self.exclusion_tables()
