"""Limits and Feldman-Cousins intervals: tests by toys at many values of the POI, most of them near the crossings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from scipy.special import chdtri

from templfit.base.arrays import Array
from templfit.base.checks import check_number
from templfit.base.errors import FitError, InputError
from templfit.base.tables import Table
from templfit.base.threads import one_thread
from templfit.infer.fit import best_fit
from templfit.infer.hypotest import band_rows, observed_rows
from templfit.infer.interval import ONE_SIGMA
from templfit.infer.limit import LimitResult, allowed_regions
from templfit.infer.pieces import minima_in_region, parameter_regions
from templfit.infer.profile import Profile
from templfit.infer.result import numbers
from templfit.infer.toys.counting import Tail, ToyResult, cls_from, expected_cls, tail
from templfit.infer.toys.options import ToyOptions
from templfit.infer.toys.run import ToyRun
from templfit.infer.toys.statistics import Profiled, Statistic
from templfit.infer.toys.tests import exclusion_profile, exclusion_statistic, observed_value
from templfit.likelihood.protocol import Likelihood

_EXTENSIONS = 8
_WINDOW = 1.8  # in the logarithm of a p-value: the points that a crossing is fitted to


class _Points:
    """The toys and the observed statistic at each tested value. Labels are "signal VALUE" and "background VALUE"."""

    def __init__(
        self, run: ToyRun, profile: Profile, statistic: Callable[[float], Statistic], with_background: bool
    ) -> None:
        self.run, self.profile, self.statistic, self.with_background = run, profile, statistic, with_background
        self.toys: dict[str, Array] = {}
        self.observed: dict[str, float] = {}

    def add(self, values: Sequence[float] | Array, toys: int | None = None) -> None:
        new = [
            value
            for value in dict.fromkeys(float(f"{value:.6g}") for value in values)
            if repr(value) not in self.observed
        ]
        if not new:
            return
        found, wanted = (
            self.run.problem.minimise(self.profile.conditional_batch(np.array(new)), may_be_impossible=True),
            {},
        )
        for value, x in zip(new, found.x, strict=True):
            statistic = self.statistic(value)
            self.observed[repr(value)], wanted[f"signal {value!r}"] = (
                observed_value(self.run, statistic, x),
                (x, statistic),
            )
            wanted.update(
                {f"background {value!r}": (self.profile.null.x[0], statistic)} if self.with_background else {}
            )
        self.toys.update(self.run.sample(wanted, toys))


def _in_order(observed: Mapping[str, Any]) -> list[tuple[float, str, float]]:
    return sorted((float(key), key, numbers(q)) for key, q in observed.items())


def falling_crossing(values: Array, curve: Sequence[Tail], level: float) -> tuple[float, float]:
    """Where a noisy falling p-value last passes ``level``, and the error; NaN if the points do not straddle it."""
    p, error, is_bound = np.array(curve).T
    heights, noise = np.log(p / level), np.maximum(error / p, 1e-4)
    above = np.flatnonzero((heights > 0) & ~is_bound.astype(bool) | (p == 1))
    if not above.size or above[-1] == len(values) - 1 or heights[above[-1] + 1] > 0:
        return np.nan, np.nan
    pair = above[-1] + np.arange(2)
    guess = np.interp(0, heights[pair][::-1], values[pair][::-1])
    near = (np.abs(heights) < _WINDOW) & (is_bound == 0)
    near[pair] |= near.sum() < 3
    # In units in which the curve falls by about 1, it is a line with a little curvature and less of anything else.
    unit = np.ptp(values[near]) / max(np.ptp(heights[near]), 1e-9)
    steps = (values[near] - guess) / unit
    weights = 1 / np.hypot(noise[near], 0.04 * np.abs(steps) ** 3)
    design = np.vander(steps, 3, increasing=True) * weights[:, None]
    covariance = np.linalg.inv(design.T @ design + np.diag([0, 0, 0.15**-2]))
    height, slope, _ = covariance @ design.T @ (heights[near] * weights)
    if not slope < 0 or abs(height / slope) > np.ptp(steps):
        return float(guess), float(np.ptp(values[near]) / 2)
    lever = (-height / slope) ** np.arange(3)
    return float(guess + unit * lever[1]), float(unit * np.sqrt(lever @ covariance @ lever) / -slope)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ToyLimitResult(ToyResult, LimitResult):
    """``curves`` is [values, 1 + quantiles]: the observed and the expected CLs. A limit beyond them is NaN."""

    kind = "toy limit"
    observed_error: float
    expected_errors: tuple[float, ...]
    curves: Array
    curve_errors: Array

    @classmethod
    def summary(cls, toys: Mapping[str, Array], context: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
        values, curves = _cls_curves(toys, context)
        limits, errors = np.array(
            [falling_crossing(values, curve, 1 - context["cl"]) for curve in zip(*curves, strict=True)]
        ).T.tolist()
        if np.isnan(limits).any():
            notes.append(
                "CLs does not cross the level within the tested values for every curve; use more toys or other values"
            )
        return {
            "observed": limits[0],
            "expected": limits[1:],
            "observed_error": errors[0],
            "expected_errors": errors[1:],
            "values": values.tolist(),
            "curves": np.array(curves)[..., 0],
            "curve_errors": np.array(curves)[..., 1],
            **{key: context[key] for key in ("quantiles", "cl", "poi")},
        }

    @property
    def failures(self) -> int:
        is_missing = np.isnan(self.expected).all() if self.expected_only else np.isnan(self.observed)
        return int(is_missing and "of" not in self.settings)

    def tables(self) -> Iterator[Table]:
        band = [
            [*row, error]
            for row, error in zip(band_rows(self.quantiles, self.expected), self.expected_errors, strict=True)
        ]
        title = f"Upper limit on {self.poi} at {100 * self.cl:g}% CL, from toys at {len(self.values)} values"
        yield Table(title, ["", "limit", "error"], [*observed_rows(self, self.observed, self.observed_error), *band])


def _cls_curves(toys: Mapping[str, Array], context: Mapping[str, Any]) -> tuple[Array, list[list[Tail]]]:
    points = _in_order(context["observed"])
    pairs = [(toys[f"signal {key}"], toys[f"background {key}"], q) for _, key, q in points]
    return np.array([value for value, *_ in points]), [
        [cls_from(*pair), *expected_cls(*pair[:2], context["quantiles"])] for pair in pairs
    ]


def _checked_values(values: Sequence[float] | None) -> list[float] | None:
    if values is not None and not len(values):
        raise InputError("the list of values to test is empty")
    return None if values is None else [check_number("a tested POI", value, -1e30, 1e30) for value in values]


def toy_limit(
    model: Likelihood,
    cl: float,
    test_stat: str,
    quantiles: Sequence[float],
    toys: int,
    values: Sequence[float] | None,
    options: Mapping[str, Any],
) -> ToyLimitResult:
    with ToyRun(
        model, toys, options, test_stat=test_stat, cl=cl, quantiles=quantiles, values=_checked_values(values)
    ) as run:
        profile = exclusion_profile(run, test_stat, [])
        points = _Points(run, profile, lambda value: exclusion_statistic(test_stat, value, profile), True)
        context = {"observed": points.observed, "quantiles": quantiles, "cl": cl, "poi": profile.name}
        if values is not None:
            points.add(values)
        else:
            guesses = np.array([pieces[-1][1] for pieces in allowed_regions(profile, 1 - cl, quantiles)])
            guesses = guesses[np.isfinite(guesses)]
            # Shards cannot see each other's toys, so they cover one fixed grid.
            points.add(
                np.geomspace(0.6 * guesses.min(), 2 * guesses.max(), 20 if run.shard else 8),
                None if run.shard else max(toys // 4, min(toys, 500)),
            )
            if not run.shard:
                _refine_limits(points, context)
        result = ToyLimitResult.from_toys(points.toys, context, run.record())
    # The distributions at every value would make a large file, and only merging needs them.
    return result if run.shard or values is not None else replace(result, toys={})


def _refine_limits(points: _Points, context: Mapping[str, Any]) -> None:
    level = 1 - context["cl"]
    for _ in range(_EXTENSIONS):
        values, curves = _cls_curves(points.toys, context)
        lower = [values[0] / 2] * any(item.p < level for item in curves[0])
        higher = [values[-1] * 1.6] * any(item.p > level and not item.is_bound for item in curves[-1])
        if not lower + higher:
            break
        points.add(lower + higher, len(next(iter(points.toys.values()))))
    refined: list[float] = []
    for _ in range(2):
        values, curves = _cls_curves(points.toys, context)
        wanted: list[float] = []
        for curve in zip(*curves, strict=True):
            estimate = falling_crossing(values, curve, level)[0]
            estimate = (
                estimate
                if estimate > 0
                else values[min(sum(item.p > level and not item.is_bound for item in curve), len(values) - 1)]
            )
            if not any(abs(estimate / other - 1) < 0.04 for other in refined + wanted):
                wanted.append(estimate)
        points.add(wanted)
        refined += wanted


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FeldmanCousinsResult(ToyResult):
    """The belt: at each of ``values``, the observed statistic, the critical one and the p-value."""

    kind = "feldman-cousins"
    intervals: Mapping[str, tuple[float, ...]]
    errors: tuple[float, ...]  # of the two ends
    cl: float
    values: tuple[float, ...]
    observed: tuple[float, ...]
    critical: tuple[float, ...]
    p_values: tuple[float, ...]
    p_errors: tuple[float, ...]

    @property
    def failures(self) -> int:
        return int(np.isnan(list(self.intervals.values())).any() and "of" not in self.settings)

    @classmethod
    def summary(cls, toys: Mapping[str, Array], context: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
        points, level = _in_order(context["observed"]), 1 - context["cl"]
        values, curve = (
            np.array([value for value, *_ in points]),
            [tail(toys[f"signal {key}"], q) for _, key, q in points],
        )
        ends = [
            _belt_end(values, curve, level, side, numbers(bound))
            for side, bound in zip((-1, 1), context["bounds"], strict=True)
        ]
        if np.isnan(ends).any():
            notes.append("the interval does not end within the tested values; use more toys or other values")
        return {
            "intervals": {context["poi"]: [end for end, _ in ends]},
            "errors": [error for _, error in ends],
            "cl": context["cl"],
            "values": values.tolist(),
            "observed": [q for *_, q in points],
            "critical": [
                float(np.nanquantile(toys[f"signal {key}"], context["cl"], method="higher")) for _, key, _ in points
            ],
            "p_values": [item.p for item in curve],
            "p_errors": [item.error for item in curve],
        }

    def tables(self) -> Iterator[Table]:
        rows = [[name, *ends, *self.errors] for name, ends in self.intervals.items()]
        yield Table(
            f"Feldman-Cousins interval at {100 * self.cl:.4g}% CL",
            ["name", "low", "high", "error of low", "error of high"],
            rows,
        )


def _outermost(curve: Sequence[Tail], level: float, side: int, margin: float = 0.0) -> int | None:
    """The last point on one side whose p-value is above the level by ``margin`` errors."""
    accepted = np.flatnonzero([item.p - margin * item.error > level and not item.is_bound for item in curve])
    return int(accepted[-1 if side > 0 else 0]) if accepted.size else None


def _bracket(values: Array, curve: Sequence[Tail], level: float, side: int) -> Array:
    """The last value that is surely inside the interval, and the first that is surely outside."""
    inside, maybe = (_outermost(curve, level, side, margin) for margin in (2.0, -2.0))
    ends = [np.argmax([item.p for item in curve]) if inside is None else inside, (maybe or 0) + side]
    bracket: Array = values.take(np.array(ends), mode="clip")
    return bracket


def _belt_end(values: Array, curve: Sequence[Tail], level: float, side: int, bound: float) -> tuple[float, float]:
    """With few events the p-value jumps and has plateaus, so the error comes from the bracket and not from a slope."""
    last = _outermost(curve, level, side)
    if last is None or not 0 <= last + side < len(values):
        return (bound, 0.0) if last is not None and np.isclose(values[last], bound, 1e-5, 0) else (np.nan, np.nan)
    fraction = min((curve[last].p - level) / max(curve[last].p - curve[last + side].p, 1e-12), 1.0)
    end = values[last] + fraction * (values[last + side] - values[last])
    return float(end), float(np.abs(_bracket(values, curve, level, side) - end).max() / 2)


@one_thread
def feldman_cousins(
    model: Likelihood,
    *,
    cl: float = ONE_SIGMA,
    toys: int = 2000,
    values: Sequence[float] | None = None,
    **options: Unpack[ToyOptions],
) -> FeldmanCousinsResult:
    """The interval of the POI with likelihood-ratio ordering. Toys are drawn at the profiled nuisance parameters."""
    level = 1 - check_number("cl", cl, 0, 1)
    with ToyRun(model, toys, options, cl=cl, values=_checked_values(values)) as run:
        problem = run.problem
        if toys * level < 9.999:
            raise InputError(
                f"{toys} toys are too few for {100 * cl:g}% CL; use at least {int(np.ceil(9.999 / level))}"
            )
        profile, bounds = Profile(problem, "t", []), [float(side[problem.poi]) for side in (problem.low, problem.high)]
        points = _Points(run, profile, lambda value: Profiled(value, *bounds), False)
        if values is None:
            best = best_fit(problem)
            poi = np.array([problem.poi])
            sigmas = np.sqrt(chdtri(1, level)) + 1.2
            low, high = parameter_regions(problem, best, minima_in_region(best, poi, sigmas), poi, sigmas)[0].ends
            if not np.isfinite([low, high]).all():
                raise FitError(f"{model.source}: the data do not confine {profile.name}")
            points.add(np.linspace(low, high, 41 if run.shard else 13))
        else:
            points.add(np.clip(values, bounds[0], bounds[1]))
        for stage in range(0 if run.shard or values is not None else _EXTENSIONS):
            if not (wanted := _next_belt_values(points, level, bounds, stage < 3)):
                break
            points.add(wanted)
        context = {"observed": points.observed, "cl": float(cl), "poi": profile.name, "bounds": bounds}
        return FeldmanCousinsResult.from_toys(points.toys, context, run.record())


def _next_belt_values(points: _Points, level: float, bounds: list[float], refine: bool) -> list[float]:
    """Further out where the interval may still be open; otherwise across the bracket, if it is over 1% of the range."""
    listed, wanted = _in_order(points.observed), []
    values, curve = (
        np.array([value for value, *_ in listed]),
        [tail(points.toys[f"signal {key}"], q) for _, key, q in listed],
    )
    for side, bound in zip((-1, 1), bounds, strict=True):
        last, bracket = _outermost(curve, level, side, -2.0), _bracket(values, curve, level, side)
        if last is not None and not 0 <= last + side < len(values) and not np.isclose(values[last], bound, 1e-5, 0):
            wanted += np.clip(
                values[last] + side * np.ptp(values) * np.array([0.1, 0.25]), bounds[0], bounds[1]
            ).tolist()
        elif refine and np.ptp(bracket) > 0.01 * np.ptp(values):
            wanted += np.linspace(bracket[0], bracket[1], 6)[1:-1].tolist()
    return wanted
