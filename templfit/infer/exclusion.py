"""Which values of the POI the asymptotic CLs allows, observed and expected."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from templfit.base import normal
from templfit.base.arrays import Array
from templfit.base.errors import FitError
from templfit.engine.compiled import PIN
from templfit.infer import asymptotics
from templfit.infer.profile import Profile
from templfit.infer.regions import Curve, Piece, Samples, bottoms_beside, regions_below, step_in_sweep
from templfit.infer.trail import Trail
from templfit.likelihood.data import Data
from templfit.optimize.batch import Batch, Minima

OBSERVED = 0  # the number of the observed curve; the expected ones follow
_RESTARTS = 4  # each after a lower minimum has turned up
_NUDGE = 1e-6  # of the POI, to find the slope of CLs
_PAST_RANGE = np.geomspace(0.03, 1000, 40)  # in spans of a range: the places above it that are tried
_FAR_PAST_RANGE = np.geomspace(1e5, 1e7, 15)  # places beyond all the turns of a polynomial
_WOBBLE = 1e-6  # a smaller relative fall is rounding
_MOST_DIPS = 6  # If the POI cannot turn back, more minima than this are the floor of a level valley.
_RIDGE = 1e-10  # of its diagonal, keeps the Fisher matrix definite
_DEGENERATE = 1e-2  # of the variance that this ridge alone gives
_PART_OF_RANGE = 1e-4  # the least scale of a POI that has no other
_LOWER = 1e-3  # in -ln L: a smaller fall moves no limit
_FOLLOWING = 0.1  # of the POI: a fit this close to another stays in its valley, if the limits are checked afterwards
_WARM = 0.2  # of the POI: a start this close needs no cheap steps


class _Statistic(NamedTuple):
    values: Array  # NaN where a fit failed
    slopes: Array


class _Search(Enum):
    """How each conditional fit looks for lower minima. Trying the hideouts of a signal costs a dozen fits."""

    FULL = auto()
    NO_HIDEOUTS = auto()
    FOLLOWING = auto()  # without hideouts, and not at all near an earlier fit; the limits are checked afterwards
    BOTH_SIDES = auto()  # That check has found another valley. Each fit follows those of its two neighbours.


class _Fits:
    """Conditional fits to the observed data and to the Asimov data. A new one starts from the nearest so far."""

    def __init__(self, profile: Profile, observed: Array, asimov: Array, search: _Search) -> None:
        self.profile = profile
        self.search = search
        self.observed = Trail(profile.poi, np.vstack([observed, profile.null.x]))
        self.asimov = Trail(profile.poi, asimov)
        self.data = Data.join([profile.problem.data, profile.asimov_data])
        self.found_lower = False

    def statistics(self, values: Array, on_asimov: Array) -> _Statistic:
        profile = self.profile
        found = self._fit(values, on_asimov)
        self.found_lower |= profile.update_best(found[~on_asimov])
        q = np.where(on_asimov, profile.on_asimov(found), profile.observed(found))
        slopes = np.where(q > 0, 2 * found.gradient[:, profile.poi] / profile.inflation, 0.0)
        return _Statistic(np.where(found.settled, q, np.nan), slopes)

    def _fit(self, values: Array, on_asimov: Array, start: Array | None = None) -> Minima:
        if start is None:
            start = self._nearest(values, on_asimov)
        batch = self._batch(values, on_asimov)
        is_near = np.abs(start[:, self.profile.poi] - values) < _FOLLOWING * values
        if self.search is _Search.FOLLOWING:
            found = Minima.unfinished(start)
            for rows, screen in ((is_near, False), (~is_near, True)):
                if rows.any():
                    found[rows] = self._attempt(batch[rows], start[rows], screen)
        elif self.search is _Search.BOTH_SIDES:
            beyond = np.where(on_asimov[:, None], self.asimov.beyond(values), self.observed.beyond(values))
            found = _lower_of(self._attempt(batch, start, screen=False), self._attempt(batch, beyond, screen=False))
        else:
            found = self._attempt(batch, start, screen=True)
        self.asimov.add(found, on_asimov)
        self.observed.add(found, ~on_asimov)
        return found

    def _nearest(self, values: Array, on_asimov: Array) -> Array:
        return np.where(on_asimov[:, None], self.asimov.nearest(values), self.observed.nearest(values))

    def _batch(self, values: Array, on_asimov: Array) -> Batch:
        return self.profile.conditional_batch(values, self.data[on_asimov.astype(int)])

    def _attempt(self, batch: Batch, start: Array, screen: bool) -> Minima:
        values = batch.low[:, self.profile.poi]
        warm = bool((np.abs(start[:, self.profile.poi] - values) < _WARM * values).all())
        return self.profile.problem.attempt(
            batch, start, warm=warm, screen=screen, hideouts=self.search is _Search.FULL
        )

    def finds_hidden_signal(self, limits: list[float]) -> bool:
        """Whether the full search ends lower at any limit. If so, all fits but those at the limits are forgotten."""
        values = np.array([limits[OBSERVED], *limits])  # The observed limit depends on both kinds of data.
        usable = np.flatnonzero((values > 0) & (values < np.inf))
        if not usable.size:
            return False
        values = values[usable]
        on_asimov = usable > 0
        batch = self._batch(values, on_asimov)
        followed = self._attempt(batch, self._nearest(values, on_asimov), screen=False)
        found = self._searched(batch, followed.x, on_asimov)
        self.found_lower |= self.profile.update_best(found[~on_asimov])
        is_lower = found.converged & (found.value < followed.value - _LOWER)
        for trail, rows in ((self.asimov, on_asimov), (self.observed, ~on_asimov)):
            if (is_lower & rows).any():
                trail.begin_again(found.x[rows & found.converged])
                self.search = _Search.BOTH_SIDES
        return bool(is_lower.any())

    def _searched(self, batch: Batch, start: Array, on_asimov: Array) -> Minima:
        """A hideout is the best one over a wide range of the POI, so inner values try those of the outermost."""
        problem = self.profile.problem
        values = batch.low[:, self.profile.poi]
        is_inner = on_asimov & (values > values.min()) & (values < values.max())
        found = Minima.unfinished(start)
        found[~is_inner] = problem.attempt(batch[~is_inner], start[~is_inner], warm=True)
        if is_inner.any():
            inner = batch[is_inner]
            lowest = problem.attempt(inner, start[is_inner], warm=True, hideouts=False)
            for outer in found.x[on_asimov & ~is_inner]:
                lowest = _lower_of(lowest, problem.attempt(inner, outer, screen=False))
            found[is_inner] = lowest
        return found

    def finds_lower_valley(self, limit: float, on_asimov: bool) -> bool:
        """Whether a fit at this limit ends lower if it starts in another valley that was met on the way."""
        trail = self.asimov if on_asimov else self.observed
        starts = trail.valleys(limit, self.profile.problem.model.sweeps)
        if len(starts) < 2:
            return False
        found = self._fit(np.full(len(starts), limit), np.full(len(starts), on_asimov), starts)
        return bool((found.converged & (found.value < found.value[0] - _LOWER)).any())

    def heights(self, curves: Array, values: Array) -> tuple[Array, Array]:
        """The observed curve is CLs in sigmas. The expected ones are the root of the Asimov statistic."""
        is_observed = curves == OBSERVED
        count = len(values)
        tested = values[is_observed]
        q, slopes = self.statistics(np.append(values, tested), on_asimov=np.arange(count + len(tested)) < count)
        asimov = _Statistic(q[:count], slopes[:count])
        with np.errstate(all="ignore"):
            heights = np.sqrt(asimov.values)
            rises = asimov.slopes / (2 * heights)
            if tested.size:
                observed = _Statistic(q[count:], slopes[count:])
                asimov = _Statistic(asimov.values[is_observed], asimov.slopes[is_observed])
                heights[is_observed], rises[is_observed] = _cls_sigmas(tested, observed, asimov, self.profile.tilde)
        return heights, rises


def _lower_of(found: Minima, others: Minima) -> Minima:
    is_lower = others.converged & ((others.value < found.value) | ~found.converged)
    found[is_lower] = others[is_lower]
    return found


def _cls_sigmas(tested: Array, observed: _Statistic, asimov: _Statistic, tilde: bool) -> tuple[Array, Array]:
    """CLs in sigmas, and its slope."""
    nudges = np.outer([0, _NUDGE], tested)
    here, nudged = asymptotics.cls_sigmas(
        np.maximum(observed.values + nudges * observed.slopes, 0), np.abs(asimov.values + nudges * asimov.slopes), tilde
    )
    is_forbidden = np.isinf(observed.values) | np.isinf(asimov.values)
    return np.where(is_forbidden, np.inf, here), (nudged - here) / nudges[1]


def poi_scale(profile: Profile) -> float:
    """About one sigma of the POI on the Asimov data."""
    problem = profile.problem
    poi = profile.poi
    with np.errstate(all="ignore"):
        gradient, fisher = problem.model.evaluate(profile.background, profile.asimov_data).derivatives(False)
        held = problem.fixed & (np.arange(len(problem.fixed)) != poi)
        factorisation = fisher.factorise(np.where(held, PIN, _RIDGE * fisher.diagonal + 1e-100))
        variance = factorisation.solve(np.eye(1, len(held), poi)[..., None])[0, poi, 0]
        if variance * fisher.diagonal[0, poi] * _RIDGE > _DEGENERATE:
            variance = 1 / fisher.diagonal[0, poi]  # The others cancel the POI, so only the ridge limits its error.
        # Where the background is zero the statistic rises linearly.
        scale = 1 / (variance**-0.5 + abs(gradient[0, poi]))
    if 1e-15 < scale < 1e15:
        return float(scale)
    # A square or a root of the POI has no slope, or no finite one.
    top = problem.high[poi]
    return max(1.0, _PART_OF_RANGE * top) if top < np.inf else 1.0


def allowed_regions(profile: Profile, alpha: float, quantiles: Sequence[float]) -> list[list[Piece]]:
    """The values of the POI that are not excluded: by the observed data, and then at each expected quantile."""
    targets = np.append(-normal.quantile(alpha / 2), asymptotics.asimov_roots(alpha, quantiles))
    asimov = profile.asimov_minima(targets.max() ** 2)
    source = profile.problem.model.source
    sweeps = profile.problem.model.sweeps
    search = _search_for_limits(profile)
    for _ in range(_RESTARTS):
        # With a tilde CLs is at most exp(-q / 2). Without, it is that high only near a minimum of the Asimov data.
        observed = profile.minima(-2 * np.log(alpha))
        fits = _Fits(profile, observed.x, asimov.x, search)
        dips = observed.x[1:, profile.poi]
        if profile.poi not in sweeps:
            dips = dips[dips > profile.poi_hat]  # Nothing below the best fit is excluded. A bump hunt has many there.
        dips = np.append(dips, asimov.x[1:, profile.poi])
        regions = _checked_regions(fits, targets, dips, has_other_minima=len(observed) > 1 or len(asimov) > 1)
        if not fits.found_lower:
            break
    else:
        raise FitError(f"{source}: refits keep finding lower minima; try restarts")
    if any(np.isnan(pieces).any() for pieces in regions):
        raise FitError(f"{source}: the fits near a limit on {profile.name} did not converge")
    if all(pieces == [(0, np.inf)] for pieces in regions) and not sweeps:
        raise FitError(f"{source}: CLs does not fall to {alpha:.3g} for any {profile.name}, so there is no limit")
    return regions


def _search_for_limits(profile: Profile) -> _Search:
    if not profile.problem.model.has_peaks:
        return _Search.NO_HIDEOUTS
    batch = profile.conditional_batch(np.array([poi_scale(profile)]), profile.asimov_data)
    with np.errstate(all="ignore"):
        hideouts = batch.evaluate(batch.clip(profile.background)).hideouts(batch.low, batch.high)
    if not hideouts.rows.size:
        return _Search.NO_HIDEOUTS
    # Where the POI can turn back, a missed valley can lose a whole piece, which no check of the limits would show.
    return _Search.FULL if profile.poi in profile.problem.model.sweeps else _Search.FOLLOWING


def _checked_regions(fits: _Fits, targets: Array, dips: Array, has_other_minima: bool) -> list[list[Piece]]:
    """The usual search can miss a narrow valley of a swept parameter, or a hidden signal. So the limits are checked."""
    poi = fits.profile.poi
    sweeps = fits.profile.problem.model.sweeps
    for _ in range(_RESTARTS):
        regions = _regions(fits, targets, dips)
        if poi not in sweeps and (sweeps or has_other_minima):
            regions = _with_dips_above(fits, targets, dips, regions)
        limits = [pieces[-1][1] for pieces in regions]
        if fits.search in (_Search.FOLLOWING, _Search.BOTH_SIDES) and fits.finds_hidden_signal(limits):
            continue
        if set(sweeps) <= {poi} or _limits_hold(fits, limits):
            break
    return regions


def _limits_hold(fits: _Fits, limits: list[float]) -> bool:
    """The observed limit is checked on the observed data, and the furthest finite one on the Asimov data."""
    if 0 < limits[OBSERVED] < np.inf and fits.finds_lower_valley(limits[OBSERVED], on_asimov=False):
        return False
    furthest = max((limit for limit in limits if limit < np.inf), default=0.0)
    return furthest == 0 or not fits.finds_lower_valley(furthest, on_asimov=True)


def _regions(fits: _Fits, targets: Array, dips: Array) -> list[list[Piece]]:
    """``dips`` are the values of the POI, beside 0 and the best fit, near which CLs can rise again."""
    profile = fits.profile
    best = max(profile.poi_hat, 0.0)
    sweep = profile.problem.model.sweeps.get(profile.poi)
    steps = step_in_sweep(poi_scale(profile), sweep) * targets
    tops = np.full(len(targets), np.inf)
    if sweep is not None:
        tops[:] = max(profile.range[1], 0.0)
        tops[OBSERVED] = max(tops[OBSERVED], best)
        # On the end of a range, a falling curve has a dip that is no minimum of a fit.
        dips = np.concatenate([dips, [best], tops])
    dips = np.unique(dips[(dips > 0) & (dips < np.inf)])
    if sweep is None and len(dips) > _MOST_DIPS:
        dips = np.quantile(dips, np.linspace(0, 1, _MOST_DIPS), method="nearest")
    inside = _inside(fits, targets, dips, 0.0)
    if len(inside[OBSERVED]) > 1:
        inside[OBSERVED].append(best)
    else:
        steps[OBSERVED] += best
    curves = [
        Curve(target, 0.0, top, [place for place in places if place <= top], step)
        for target, top, places, step in zip(targets, tops, inside, steps, strict=True)
    ]
    regions = regions_below(fits.heights, curves)
    if unfinished := [number for number, pieces in enumerate(regions) if pieces[-1][1] == tops[number] < np.inf]:
        for number, limit in zip(unfinished, _limits_above(fits, targets, unfinished, tops), strict=True):
            regions[number][-1] = regions[number][-1][0], limit
    return regions


def _with_dips_above(fits: _Fits, targets: Array, dips: Array, regions: list[list[Piece]]) -> list[list[Piece]]:
    """Other parameters can give a likelihood minima above the POI's range. They count for the limits that lie there."""
    top = fits.profile.range[1]
    is_above = [top < pieces[-1][1] < np.inf for pieces in regions]
    if not any(is_above):
        return regions
    further = fits.profile.dips_above(top, targets.max() ** 2)
    if not further.size:
        return regions
    wider = _regions(fits, targets, np.append(dips, further))
    return [new if counts else old for old, new, counts in zip(regions, wider, is_above, strict=True)]


def _inside(fits: _Fits, targets: Array, places: Array, first: float) -> list[list[float]]:
    """For each curve: ``first``, which none excludes, and what it does not exclude at or near the rising places."""
    inside = [[first] for _ in targets]
    if not places.size:
        return inside
    curves = np.repeat([OBSERVED, OBSERVED + 1], len(places))
    heights, slopes = fits.heights(curves, np.tile(places, 2))
    observed, expected = heights.reshape(2, -1)
    for number, target in enumerate(targets):
        is_allowed = (observed if number == OBSERVED else expected) < target
        inside[number] += places[is_allowed].tolist()
    # CLs rises as either statistic falls. So at a dip of the one, the other still moves its summit to a side.
    known = Samples(np.append(first, places), np.append(0.0, observed), np.append(0.0, slopes[: len(places)]))
    inside[OBSERVED] += bottoms_beside(fits.heights, OBSERVED, targets[OBSERVED], known)
    return inside


def _limits_above(fits: _Fits, targets: Array, numbers: list[int], tops: Array) -> list[float]:
    """The limits of those curves that do not exclude the top of the range, for a POI that can turn back."""
    profile = fits.profile
    top = tops[numbers].min()
    span = np.ptp(profile.problem.model.sweeps[profile.poi])
    if _swings_for_ever(profile, top + span * _FAR_PAST_RANGE):
        return [np.inf] * len(numbers)  # Allowed values keep coming back.
    places = np.union1d(top + span * _PAST_RANGE, profile.dips_above(top, targets.max() ** 2))
    inside = _inside(fits, targets, places, top)
    lasts = [max(*inside[number], tops[number]) for number in numbers]
    curves = [
        Curve(targets[number], last, np.inf, [last], last / 10) for number, last in zip(numbers, lasts, strict=True)
    ]
    found = regions_below(lambda rows, values: fits.heights(np.array(numbers)[rows], values), curves)
    return [pieces[0][1] for pieces in found]


def _swings_for_ever(profile: Profile, far_values: Array) -> bool:
    model = profile.problem.model
    # Without a signal, an amplitude may rest at 0, where its frequency does nothing.
    for fitted in (profile.background, profile.best.x):
        points = fitted.repeat(len(far_values), axis=0)
        points[:, profile.poi] = far_values
        with np.errstate(all="ignore"):
            misfits = np.concatenate([model.evaluate(x[None], profile.asimov_data).value for x in points])
        if (misfits[1:] < misfits[:-1] * (1 - _WOBBLE)).any():
            return True
    return False


def excluded_between(allowed: Sequence[Piece], top: float) -> tuple[Piece, ...]:
    """The rest of the POI's range, which ends at ``top`` unless the limit lies above that."""
    gaps = [(left[1], right[0]) for left, right in pairwise(allowed)]
    limit = allowed[-1][1]
    if limit < np.inf:
        gaps.append((limit, float(top) if limit < top else np.inf))
    return tuple(gaps)


def cls_curves(profile: Profile, values: Array, quantiles: Sequence[float]) -> list[list[float]]:
    fits = _Fits(profile, profile.best.x, profile.null.x, _Search.FULL)
    on_asimov = np.repeat([False, True], len(values))
    observed, asimov = fits.statistics(np.tile(values, 2), on_asimov).values.reshape(2, -1)
    asimov = np.where(values > 0, asimov, 0.0)
    curves = []
    for q, q_asimov in zip(observed.tolist(), asimov.tolist(), strict=True):
        cls = 0.0 if np.inf in (q, q_asimov) else math.exp(asymptotics.log_cls(q, q_asimov, profile.tilde))
        curves.append([cls, *asymptotics.expected_cls(q_asimov, quantiles)])
    return curves
