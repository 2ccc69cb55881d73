"""Profile-likelihood intervals, as MINOS finds them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np
from scipy.special import erf, erfinv

from templfit.base.arrays import Array
from templfit.base.checks import check_number
from templfit.base.errors import FitError, listing
from templfit.base.lists import as_list
from templfit.base.tables import Table
from templfit.base.threads import one_thread
from templfit.infer.crossing import crossings
from templfit.infer.fit import BestFit
from templfit.infer.problem import Options, Problem
from templfit.infer.result import Result
from templfit.infer.slices import Slice, check_not_lower, chosen_parameters, from_best_fit, responses, rough_errors
from templfit.likelihood.protocol import Likelihood

ONE_SIGMA = float(erf(np.sqrt(0.5)))
_FURTHEST = 1e8  # errors
_SIDES = np.array([-1.0, 1.0])


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class IntervalResult(Result):
    """An end that is listed in ``open_ends`` is a bound, or infinite: the likelihood does not fall enough before it."""

    kind = "interval"
    intervals: Mapping[str, tuple[float, ...]]
    best: Mapping[str, float]
    errors: Mapping[str, float]  # from the covariance
    open_ends: Mapping[str, tuple[str, ...]]
    cl: float

    def tables(self) -> Iterator[Table]:
        rows = [
            [
                name,
                self.best[name],
                low,
                high,
                f"{low - self.best[name]:+.4g} {high - self.best[name]:+.4g}",
                " and ".join(self.open_ends.get(name, ())),
            ]
            for name, (low, high) in self.intervals.items()
        ]
        yield Table(
            f"Intervals at {100 * self.cl:.4g}% CL", ["name", "best", "low", "high", "errors", "open end"], rows
        )


def parameter_ends(problem: Problem, best: BestFit, positions: Array, sigmas: float) -> tuple[Array, Array]:
    """[positions, 2]: where -2 ln L has risen by ``sigmas`` squared, and whether that end is open."""
    index, signs = positions.repeat(2), np.tile(_SIDES, len(positions))
    errors, bounds = rough_errors(best, index), np.where(signs < 0, problem.low[index], problem.high[index])
    room = np.abs(bounds - best.x[index])
    live = np.flatnonzero((room > 1e-9 * errors) & ~best.at_bound[index] | (room > 1e-4 * errors))
    # Each refit starts on the line through the best fit and the last point on its side.
    directions = (responses(best, positions).repeat(2, axis=0) * signs[:, None])[live]

    def curve(rows: Array, distances: Array) -> tuple[Array, Array]:
        own, sign = index[live[rows]], signs[live[rows]]
        batch = problem.batch(len(rows)).holding(
            own, np.clip(best.x[own] + sign * distances, problem.low[own], problem.high[own])
        )
        found = problem.minimise(batch, best.x + directions[rows] * distances[:, None], may_be_impossible=True)
        check_not_lower(best, found.value, found.x)
        directions[rows] = np.where((found.value < np.inf)[:, None], (found.x - best.x) / distances[:, None], 0.0)
        root = np.sqrt(np.maximum(2 * (found.value - best.found.value), 1e-300))
        return root, sign * found.gradient[np.arange(len(rows)), own] / root

    distances = np.full(len(index), np.inf)
    distances[live] = crossings(
        curve,
        sigmas * errors[live],
        sigmas * np.sqrt(best.covariance.inflation[index[live]]),
        np.minimum(room, _FURTHEST * errors)[live],
    )
    if np.isnan(distances).any():
        names = [problem.parameters.labels[k] for k in index[np.isnan(distances)]]
        raise FitError(f"{problem.model.source}: the search for an interval did not settle for {listing(names)}")
    unreached = np.isinf(distances)
    return np.where(unreached, bounds, best.x[index] + signs * distances).reshape(-1, 2), unreached.reshape(-1, 2)


def slice_ends(held: Slice, sigmas: float) -> tuple[Array, Array]:
    """The same for one formula, whose spring is moved until the likelihood has fallen enough."""
    problem, best, error = held.problem, held.best, held.errors[0]
    if held.tether is None:
        ends, unreached = parameter_ends(problem, best, held.positions, sigmas)
        return ends[0], unreached[0]
    latest, reached, pulled = np.tile(best.x, (2, 1)), np.full(2, held.centre[0]), np.zeros(2)

    def curve(rows: Array, distances: Array) -> tuple[Array, Array]:
        anchors = held.centre + (_SIDES[rows] * distances)[:, None]
        x, rises, values = held.fit(
            np.vstack([anchors, anchors + 1e-3 * (anchors - held.centre)]), np.tile(latest[rows], (2, 1))
        )
        if np.isnan(rises).any():
            raise FitError(
                f"{problem.model.source}: a fit with the derived quantity held near {anchors[0, 0]:g} did not converge"
            )
        check_not_lower(best, rises + best.found.value, x)
        roots, values = np.sqrt(np.maximum(2 * rises, 0)).reshape(2, -1), values.reshape(2, -1)
        slopes = (roots[1] - roots[0]) / (1e-3 * distances)
        latest[rows], reached[rows], pulled[rows] = x[: len(rows)], values[0], distances
        return roots[0], slopes

    distances = crossings(curve, np.full(2, sigmas * error), np.full(2, sigmas), np.full(2, _FURTHEST * error), True)
    if np.isnan(distances).any():
        raise FitError(f"{problem.model.source}: the search for the interval of a derived quantity did not settle")
    if (found := np.flatnonzero(np.isfinite(distances))).size:
        curve(found, distances[found])
    # Beyond the end of its range a formula stops following the spring.
    follows = np.isinf(distances) & (np.abs(reached - held.centre) > 0.9 * pulled)
    return np.where(follows, _SIDES * np.inf, reached), np.isinf(distances)


@one_thread
def interval(
    model: Likelihood,
    parameters: Sequence[str] | str | None = None,
    *,
    cl: float = ONE_SIGMA,
    derived: Mapping[str, str] | None = None,
    **options: Unpack[Options],
) -> IntervalResult:
    """Intervals for the POIs, or for the named parameters, and for ``derived`` formulas such as {"r": "a / b"}."""
    problem, texts = Problem(model, **options), dict(derived or {})
    sigmas = float(np.sqrt(2) * erfinv(check_number("cl", cl, 0, 1)))
    listed = None if parameters is None else as_list(parameters)
    formulas = [*texts, *(name for name in listed or () if name in model.named_formulas)]
    plain = None if listed is None else [name for name in listed if name not in formulas]
    positions = chosen_parameters(problem, plain) if plain or not formulas else np.zeros(0, int)

    def work(best: BestFit) -> list[tuple[str, float, float, Array, Array, bool]]:
        labels, ends = (
            [problem.parameters.labels[k] for k in positions],
            parameter_ends(problem, best, positions, sigmas),
        )
        rows = list(
            zip(labels, best.x[positions], best.errors[positions], *ends, problem.blinded[positions], strict=True)
        )
        for name in formulas:
            held = Slice(problem, best, [name], texts)
            error = held.errors[0] + 0 * best.errors[held.positions].sum()
            rows.append((name, held.centre[0], error, *slice_ends(held, sigmas), held.blinded))
        return rows

    rows = from_best_fit(problem, work)
    if hidden := [name for name, *_, blinded in rows if blinded]:
        problem.note("blinded, and so given relative to the best fit: {}", hidden)
    return IntervalResult(
        intervals={name: (ends - centre * blinded).tolist() for name, centre, _, ends, _, blinded in rows},
        best={name: 0.0 if blinded else float(centre) for name, centre, *_, blinded in rows},
        errors={name: float(error) for name, _, error, *_ in rows},
        open_ends={
            name: np.array(["low", "high"])[unreached].tolist() for name, *_, unreached, _ in rows if unreached.any()
        },
        cl=float(cl),
        **problem.record(derived=texts),
    )
