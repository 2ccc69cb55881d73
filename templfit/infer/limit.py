"""Upper limits from the asymptotic CLs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from templfit.base.arrays import Array
from templfit.base.errors import FitError, choose
from templfit.base.tables import Table
from templfit.infer import asymptotics
from templfit.infer.crossing import crossings
from templfit.infer.hypotest import band_rows
from templfit.infer.problem import Problem
from templfit.infer.profile import Profile
from templfit.infer.result import Result
from templfit.likelihood.data import Data
from templfit.optimize.batch import Minima
from templfit.optimize.step import PIN

_FURTHEST = 1e9  # times the first guess


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LimitResult(Result):
    kind = "limit"
    observed: float
    expected: tuple[float, ...]
    quantiles: tuple[float, ...]
    cl: float
    poi: str
    values: tuple[float, ...] = ()  # of the POI
    curves: Any = ()  # at each, the observed CLs and the expected ones

    def tables(self) -> Iterator[Table]:
        rows = [["observed", self.observed], *band_rows(self.quantiles, self.expected)]
        yield Table(f"Upper limit on {self.poi} at {100 * self.cl:g}% CL", ["", "limit"], rows)


class _Curves:
    """Row 0 is the observed CLs in sigmas; the others are the root of the Asimov statistic."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.poi = profile, profile.poi
        # The fits so far, to the observed and to the Asimov data. A new one starts from the nearest.
        self.known = [np.vstack([profile.best.x, profile.null.x]), profile.null.x]
        self.data = Data.join([profile.problem.data, profile.asimov_data])
        self.restarted = False

    def fit(self, values: Array, asimov: Array) -> Minima:
        start = np.empty((len(values), self.profile.problem.parameters.size))
        for kind, known in enumerate(self.known):
            start[asimov == kind] = known[np.abs(values[asimov == kind, None] - known[:, self.poi]).argmin(axis=1)]
        warm = bool((np.abs(start[:, self.poi] - values) < 0.2 * values).all())
        batch = self.profile.conditional_batch(values, self.data[asimov])
        found = self.profile.problem.minimise(batch, start, warm=warm, may_be_impossible=True)
        usable = found.value < np.inf
        self.known = [np.vstack([known, found.x[(asimov == kind) & usable]]) for kind, known in enumerate(self.known)]
        return found

    def __call__(self, rows: Array, values: Array) -> tuple[Array, Array]:
        count, observed = len(rows), int(rows[0] == 0)
        found = self.fit(np.append(values, values[:observed]), np.repeat([1, 0], [count, observed]))
        q, slope = (
            2 / self.profile.inflation * own for own in (np.maximum(found.value, 0), found.gradient[:, self.poi])
        )
        with np.errstate(all="ignore"):
            result, result_slope = np.sqrt(q[:count]), slope[:count] / (2 * np.sqrt(q[:count]))
            if observed:
                self.restarted |= self.profile.update_best(found[count:])
                q_observed, nudge = self.profile.observed(found[count:])[0], np.array([0, 1e-6 * values[0]])
                moved = (
                    np.maximum(q_observed + nudge * slope[-1] * (q_observed > 0), 0),
                    np.abs(q[0] + nudge * slope[0]),
                )
                sigmas = asymptotics.cls_sigmas(*moved, self.profile.tilde)
                result[0], result_slope[0] = np.nan_to_num(sigmas[0], nan=np.inf), (sigmas[1] - sigmas[0]) / nudge[1]
        return result, result_slope


def poi_scale(profile: Profile) -> float:
    """About one sigma of the POI on the Asimov data."""
    problem, poi = profile.problem, profile.poi
    with np.errstate(all="ignore"):
        gradient, fisher = problem.model.evaluate(profile.null.x, profile.asimov_data).derivatives(False)
        held = problem.fixed & (np.arange(len(problem.fixed)) != poi)
        factorisation = fisher.factorise(np.where(held, PIN, 1e-10 * fisher.diagonal + 1e-100))
        variance = factorisation.solve(np.eye(1, len(held), poi)[..., None])[0, poi, 0]
        # Where the background is zero the statistic rises linearly.
        scale = 1 / (variance**-0.5 + abs(gradient[0, poi]))
    return (
        float(scale) if 1e-15 < scale < 1e15 else 1.0
    )  # A square or a root of the POI has no slope, or no finite one.


def asymptotic_limits(profile: Profile, alpha: float, quantiles: Sequence[float]) -> Array:
    """The observed limit, then the expected ones."""
    targets = np.append(-ndtri(alpha / 2), asymptotics.asimov_roots(alpha, quantiles))
    guess = poi_scale(profile) * targets + np.eye(1, len(targets))[0] * max(profile.poi_hat, 0)
    curves, model = _Curves(profile), profile.problem.model
    limits = crossings(curves, guess, targets, _FURTHEST * guess)
    if curves.restarted:
        limits[:1] = crossings(curves, guess[:1], targets, _FURTHEST * guess)
    if not np.isfinite(limits).all():
        hint = "; with blinded channels, use Asimov data" * ("blind" in model.choices)
        raise FitError(
            f"{model.source}: CLs does not fall to {alpha:.3g} for any {profile.name}, so there is no limit{hint}"
        )
    return limits


def _cls_curves(profile: Profile, values: Array, quantiles: Sequence[float]) -> list[list[float]]:
    found = _Curves(profile).fit(np.tile(values, 2), np.repeat([0, 1], len(values)))
    observed, asimov = profile.observed(found[: len(values)]), 2 * found.value[len(values) :] / profile.inflation
    with np.errstate(all="ignore"):
        both, alone = asymptotics.log_tails(observed, asimov := np.maximum(asimov, 0) * (values > 0), profile.tilde)
        cls = np.nan_to_num(np.exp(np.minimum(both - alone, 0)))
    return [
        [own, *asymptotics.expected_cls(q, quantiles).tolist()] for own, q in zip(cls.tolist(), asimov, strict=True)
    ]


def asymptotic_limit(
    problem: Problem, cl: float, test_stat: str, quantiles: tuple[float, ...], values: Sequence[float] | int | None
) -> LimitResult:
    profile = Profile(problem, choose("test statistic", test_stat, ("qtilde", "q")), [])
    limits = asymptotic_limits(profile, 1 - cl, quantiles)
    if limits.max() > (high := min(problem.high[profile.poi], problem.parameters.default_high[profile.poi])):
        problem.note(f"a limit lies above the range of {profile.name}, which ends at {high:g}")
    profile.check_counts(limits[0])
    tested = np.linspace(0, 1.15 * limits.max(), values) if isinstance(values, int) else np.sort(values or [])
    return LimitResult(
        values=tuple(tested.tolist()),
        curves=_cls_curves(profile, tested, quantiles) if tested.size else (),
        observed=float(limits[0]),
        expected=tuple(limits[1:].tolist()),
        quantiles=quantiles,
        cl=float(cl),
        poi=profile.name,
        **problem.record(test_stat=test_stat),
    )
