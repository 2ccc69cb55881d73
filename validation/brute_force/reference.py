"""The best fit, the interval and the CLs limits that follow from the profiles.

Each answer comes in three versions: exact, and with the statistic moved down and up by the tolerance.
"""

from dataclasses import dataclass
from math import inf, isfinite

import numpy as np
from scipy.special import chdtri, log_ndtr

from validation.brute_force.profile import Profile

REVISION = 2  # of the definitions; raise it to outdate cached references
MINIMUM_TOLERANCE = 0.01
STATISTIC_TOLERANCE = 0.02
SHIFTS = (-STATISTIC_TOLERANCE, 0.0, STATISTIC_TOLERANCE)
BAND = (-2, -1, 0, 1, 2)  # in sigma
EQUAL_MINIMA = (1e-5, 1e-3)  # two readings of "equal"; an answer may follow either
OBSERVED_CEILING = 12.0  # a larger statistic excludes at 99%, whatever the Asimov data say
ASIMOV_CEILING = 36.0  # with a larger one, CLb is 1 wherever CLs is near its threshold
SEGMENT = 4  # above the stated range, each profile ends at this multiple of its start
REACH = SEGMENT**6  # a crossing is sought up to this multiple of the stated upper bound

Ranges = list[tuple[float, float]]


@dataclass(frozen=True)
class Reference:
    twice_nll: float
    best_poi: float
    near_best: Ranges  # where the profile is within MINIMUM_TOLERANCE of the minimum
    pieces: list[Ranges]  # narrowest, exact, widest
    excluded: list[Ranges]  # likewise, inside the stated range
    limits: list[list[float]]  # observed, then the five expected; each lowest, exact, highest
    reach: float  # an infinite limit means that there is no crossing up to here


def solve(likelihood, cl):
    poi = likelihood.parameters[0]
    positive = Profile(likelihood, likelihood.observed, 0.0, poi.high).resolve(OBSERVED_CEILING)
    profiles = [positive]
    if poi.low < 0:
        negative = Profile(likelihood, likelihood.observed, poi.low, 0.0)
        negative.resolve(OBSERVED_CEILING, lambda values: min(values.min(), positive.values.min()))
        profiles.insert(0, negative)
    pois, values = _joined(profiles)
    heights = values - values.min()
    threshold = chdtri(1, 1 - cl)
    limits = _Limits(likelihood, positive, cl)
    return Reference(
        twice_nll=float(values.min()),
        best_poi=float(pois[values.argmin()]),
        near_best=_negative_ranges(pois, heights - MINIMUM_TOLERANCE),
        pieces=[_negative_ranges(pois, heights - threshold - shift) for shift in SHIFTS],
        excluded=[limits.excluded(None, shift) for shift in SHIFTS],
        limits=[limits.versions(sigmas) for sigmas in (None, *BAND)],
        reach=limits.reach,
    )


class _Limits:
    """The CLs curves, extended above the stated range when a limit needs it. `sigmas` is None for the observed one."""

    def __init__(self, likelihood, profile, cl):
        self._likelihood = likelihood
        self._log_size = np.log(1 - cl)
        self._top = likelihood.parameters[0].high
        self._periodic = isfinite(likelihood.period)
        self.reach = inf if self._periodic else REACH * self._top
        self._observed = [profile]
        self._minimum = profile.values.min()
        self._best_pois = _nearest_minima(profile, likelihood.initial)
        if self._best_pois[1] == self._top and not self._periodic:
            if likelihood.is_linear:
                self._find_lowest_above()
            else:
                self._follow_downhill()

        # The Asimov data are matched exactly by the point that made them, so that is their best fit.
        background = profile.best[:, 0]
        self._asimov_data = likelihood.asimov(background)
        self._asimov_minimum = likelihood.twice_nll(background[:, None], self._asimov_data)[0]
        self._asimov = [self._asimov_profile(0.0, self._top)]

    def excluded(self, sigmas, shift):
        """Inside the stated range."""
        pois, margins = self._margins(sigmas, shift)
        inside = pois <= self._top
        return _negative_ranges(pois[inside], margins[inside])

    def versions(self, sigmas):
        return [self._limit(sigmas, shift) for shift in reversed(SHIFTS)]

    def _limit(self, sigmas, shift):
        """The largest value that is not excluded; inside the stated range, if its top is excluded."""
        inside = self.excluded(sigmas, shift)
        if inside and inside[-1][1] == self._top:
            return inside[-1][0]
        if self._periodic:  # the yields return to those at 0 again and again
            return inf
        while True:
            pois, margins = self._margins(sigmas, shift)
            if margins[-1] < 0 and pois[-1] >= self._likelihood.last_return:
                return _negative_ranges(pois, margins)[-1][0]
            if pois[-1] >= self.reach:
                return inf
            segment = pois[-1], SEGMENT * pois[-1]
            if self._asimov[-1].pois[-1] == pois[-1]:
                self._asimov.append(self._asimov_profile(*segment))
            if sigmas is None and self._observed[-1].pois[-1] == pois[-1]:
                profile = Profile(self._likelihood, self._likelihood.observed, *segment)
                self._observed.append(profile.resolve(OBSERVED_CEILING, lambda _: self._minimum))

    def _asimov_profile(self, low, high):
        profile = Profile(self._likelihood, self._asimov_data, low, high)
        return profile.resolve(ASIMOV_CEILING, lambda _: self._asimov_minimum)

    def _find_lowest_above(self):
        """Moves a best fit that presses on the upper bound to the lowest minimum above it."""
        last = self._observed[-1]
        while last.pois[-1] < self.reach and (
            last.values[-1] < self._minimum + OBSERVED_CEILING or last.pois[-1] < self._likelihood.last_return
        ):
            last = Profile(self._likelihood, self._likelihood.observed, last.pois[-1], SEGMENT * last.pois[-1])
            last.resolve(OBSERVED_CEILING, lambda values: min(values.min(), self._minimum))
            self._observed.append(last)
            if last.values.min() < self._minimum - EQUAL_MINIMA[0]:
                self._minimum = last.values.min()
                self._best_pois = _nearest_minima(last, self._likelihood.initial)

    def _follow_downhill(self):
        """Moves a best fit that presses on the upper bound to the first minimum above it."""
        end = self._top
        while self._best_pois[1] == end and end < self.reach:
            profile = Profile(self._likelihood, self._likelihood.observed, end, SEGMENT * end)
            profile.resolve(OBSERVED_CEILING, lambda values: values[_first_minimum(values)])
            self._observed.append(profile)
            index = _first_minimum(profile.values)
            self._minimum = profile.values[index]
            self._best_pois = [profile.pois[index]] * 3
            end = profile.pois[-1]

    def _margins(self, sigmas, shift):
        """A grid, and ln(CLs / (1 - CL)) on it, with the statistics moved by `shift`."""
        pois, values = _joined(self._asimov)
        asimov = values - self._asimov_minimum
        if sigmas is not None:
            return pois, log_ndtr(sigmas - _root(asimov, shift)) - log_ndtr(sigmas) - self._log_size

        observed_pois, observed_values = _joined(self._observed)
        grid = np.union1d(pois, observed_pois)
        grid = grid[grid <= min(pois[-1], observed_pois[-1])]
        # CLs is not linear between grid points even where both statistics are.
        grid = np.interp(np.arange(8 * len(grid) - 7) / 8, np.arange(len(grid)), grid)
        best_poi = self._best_pois[1 - int(np.sign(shift))]
        statistic = np.where(grid < best_poi, 0, np.interp(grid, observed_pois, observed_values) - self._minimum)
        return grid, _log_cls(_root(statistic, shift), _root(np.interp(grid, pois, asimov), shift)) - self._log_size


def _root(statistic, shift):
    """The root of a statistic that is moved by `shift`, or in proportion if it is below 1."""
    statistic = np.clip(statistic, 1e-8, 1e6)
    return np.sqrt(statistic + shift * np.minimum(statistic, 1))


def _log_cls(observed, asimov):
    """From the roots of q-tilde on the data and on the Asimov data."""
    distance = np.where(observed > asimov, (observed**2 + asimov**2) / (2 * asimov), observed)
    return log_ndtr(-distance) - log_ndtr(asimov - distance)


def _nearest_minima(profile, initial):
    """The POI of the minimum nearest the initial values, by the lowest, plainest and highest reading of that."""
    values = profile.values
    padded = np.pad(values, 1, constant_values=inf)
    dips = values <= np.minimum(padded[:-2], padded[2:]) + EQUAL_MINIMA[0] / 10
    readings = []
    for equal in EQUAL_MINIMA:
        minima = profile.best[:, dips & (values <= values.min() + equal)]
        offsets = minima - initial[:, None]
        readings.append(minima[0, np.abs(offsets[0]).argmin()])
        readings.append(minima[0, np.linalg.norm(offsets, axis=0).argmin()])
    return [min(readings), readings[0], max(readings)]


def _first_minimum(values):
    risen = np.flatnonzero(values > np.minimum.accumulate(values) + EQUAL_MINIMA[1])
    return values[: risen[0]].argmin() if risen.size else len(values) - 1


def _joined(profiles):
    return np.concatenate([each.pois for each in profiles]), np.concatenate([each.values for each in profiles])


def _negative_ranges(grid, values):
    """Where the straight lines through these values are below 0."""
    below = values < 0
    cells = np.flatnonzero(below[1:] != below[:-1])
    fractions = values[cells] / (values[cells] - values[cells + 1])
    ends = (grid[cells] + fractions * (grid[cells + 1] - grid[cells])).tolist()
    if below[0]:
        ends.insert(0, float(grid[0]))
    if below[-1]:
        ends.append(float(grid[-1]))
    return list(zip(ends[::2], ends[1::2], strict=True))
