"""The searches for the ends of regions, on curves that are formulas and so cost nothing."""

import numpy as np
import pytest
from scipy import stats

from templfit.infer.crossing import crossings
from templfit.infer.regions import Curve, Samples, bottoms_beside, regions_below
from templfit.infer.toys.acceptance import Acceptance, Edge
from templfit.infer.toys.counting import Tail


def heights_of(function):
    def heights(_, places):
        steps = 1e-7 * np.abs(places) + 1e-30
        with np.errstate(all="ignore"):
            return function(places), (function(places + steps) - function(places - steps)) / (2 * steps)

    return heights


# Each curve with the place where it reaches 2.
RISING = {
    "line": (lambda x: x / 3, 6),
    "root": (np.sqrt, 4),
    "steep": (np.expm1, np.log(3)),
    "slow": (np.log1p, np.expm1(2)),
    "saturating": (lambda x: 2.1 * x / (1 + x), 20),
    "late": (lambda x: np.maximum(x - 50, 0), 52),
    "stairs": (lambda x: x + 0.9 * np.sin(3 * np.pi * x) / (3 * np.pi), 2),
    "wall": (lambda x: np.where(x < 1.5, x, np.inf), 1.5),
    "jump": (lambda x: np.where(x < 0.7, x, x + 5), 0.7),
    "level": (lambda x: 1.5 * x / (1 + x), np.inf),
    "flat": (np.zeros_like, np.inf),
    "failing": (lambda x: np.where(x < 1, x, np.nan), np.nan),
}


@pytest.mark.parametrize("name", RISING)
@pytest.mark.parametrize("unit", [1e-6, 1e4])
def test_a_crossing_is_found_from_poor_guesses_and_within_its_reach(name, unit):
    function, wanted = RISING[name]
    heights = heights_of(lambda x: function(x / unit))
    guesses = unit * np.geomspace(0.1, 1000, 30)
    targets = np.full(30, 2.0)
    found = crossings(heights, guesses, targets, np.full(30, np.inf), 30.0)
    np.testing.assert_allclose(found, wanted * unit, rtol=2e-6)
    within = crossings(heights, guesses, targets, np.full(30, 5 * unit), 30.0)
    np.testing.assert_allclose(within, np.inf if wanted > 5 else wanted * unit, rtol=2e-6)


@pytest.mark.parametrize("from_afar", [np.nan, 9.0])
def test_a_fit_that_fails_or_misses_its_valley_is_tried_again_from_nearby(from_afar):
    """Beyond 1.2, a fit finds the line only after one has succeeded at that edge."""
    reached = [0.0]

    def heights(_, places):
        if places[0] > 1.2 and max(reached) < 1.2 - 1e-5:
            return np.array([from_afar]), np.zeros(1)
        reached.append(places[0])
        return places, np.ones(1)

    assert crossings(heights, np.ones(1), np.array([2.0]), np.array([np.inf]), 30.0) == pytest.approx([2])


@pytest.mark.parametrize("summit", [0.13, 0.3, 0.47, 0.58, 0.77, 0.9])
@pytest.mark.parametrize("unit", [0.01, 100])
def test_a_gap_is_found_wherever_a_hump_just_passes_the_target(summit, unit):
    def tent(x):
        """0 at 3 and 4, and 1 at the summit between them."""
        return np.interp(x / unit - 3, [-10, 0, summit, 1, 11], [20, 0, 1, 0, 20])

    curves = [Curve(target, 2.7 * unit, np.inf, [4 * unit, 3 * unit], unit / 3) for target in (0.97, 1.01)]
    split, joined = regions_below(heights_of(tent), curves)
    wanted = [[2.7, 3 + 0.97 * summit], [4 - 0.97 * (1 - summit), 4 + 0.97 / 2]]
    np.testing.assert_allclose(split, unit * np.array(wanted), rtol=1e-6)
    np.testing.assert_allclose(joined, unit * np.array([[2.7, 4 + 1.01 / 2]]), rtol=1e-6)


@pytest.mark.parametrize("bottom", [1.4, 2.7, 4.1, 4.87, 5.2, 5.73, 6.6, 8.1])
@pytest.mark.parametrize("depth", [0.002, -0.002])
def test_a_dip_beside_a_known_place_is_found_if_it_passes_the_target(bottom, depth):
    def dip(x):
        return 2 - depth + 2 * (x - bottom) ** 2 / (1 + (x - bottom) ** 2)

    heights = heights_of(dip)
    (height,), (slope,) = heights(None, np.array([5.0]))
    known = Samples(np.array([0.0, 5.0, 10.0]), np.array([9, height, 9]), np.array([0, slope, 0]))
    found = np.array(bottoms_beside(heights, 0, 2.0, known))
    assert (dip(found) < 2).all()
    assert bool(found.size) == (depth > 0)


def acceptance(values, p, errors=0.001):
    errors = np.broadcast_to(errors, len(p))
    return Acceptance(values, [Tail(*pair, False) for pair in zip(p, errors, strict=True)], 0.05)


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("unit", [0.01, 30])
@pytest.mark.parametrize("sigmas", [[1.3, 1.6, 1.9, 2.2], [0.5, 1.1, 1.45, 2.0, 2.3, 3.0]])
def test_a_smooth_crossing_has_no_bias_and_the_error_that_it_states(sigmas, unit, side):
    sigmas = np.array(sigmas)[::side]
    rng = np.random.default_rng(0)
    estimates = []
    for p in rng.binomial(4000, stats.norm.sf(sigmas), (150, len(sigmas))) / 4000:
        curve = acceptance(side * unit * sigmas, p, np.sqrt(p * (1 - p) / 4000))
        estimates.append(curve.smooth_crossing(curve.pieces()[0][side > 0]))
    values, errors = np.transpose(estimates) / unit
    assert values.mean() == pytest.approx(side * stats.norm.isf(0.05), abs=0.3 * values.std())
    assert errors.mean() == pytest.approx(values.std(), rel=0.2)
    # It uses its neighbours too, and so does no worse than one point exactly on the level.
    assert values.std() < (0.05 * 0.95 / 4000) ** 0.5 / stats.norm.pdf(stats.norm.isf(0.05))


@pytest.mark.parametrize("unit", [0.01, 30])
def test_the_crossing_of_a_signal_that_saturates_has_no_bias_and_the_error_that_it_states(unit):
    values = np.array([*np.geomspace(0.8, 2, 8), 3.2, 4.2, 6, 13.6])
    toys = np.repeat([500, 2000], [8, 4])
    estimates = []
    for p in np.random.default_rng(0).binomial(toys, np.exp(-3.5 * values / (1 + values)), (150, 12)) / toys:
        curve = acceptance(unit * values, p, np.sqrt(p * (1 - p) / toys))
        estimates.append(curve.smooth_crossing(curve.pieces()[0][1]))
    found, errors = np.transpose(estimates) / unit
    pulls = (found - 1 / (3.5 / np.log(20) - 1)) / errors
    assert [np.nanmean(pulls), np.nanstd(pulls)] == pytest.approx([0, 1], abs=0.25)


@pytest.mark.parametrize("side", [-1, 1])
def test_a_smooth_crossing_of_an_exponential_is_exact_and_ignores_other_flanks(side):
    values = np.arange(9.0) - 4
    p = 0.05 * np.exp([0.2, 0.5, 1.2, 0.7, 0.2, -0.3, -0.8, -0.4, -0.2])
    curve = acceptance((side * values)[::side], p[::side], 1e-5)
    assert curve.smooth_crossing(curve.pieces()[0][side > 0]).value == pytest.approx(side * 0.4)


def test_two_points_give_the_crossing_and_error_of_their_line():
    curve = acceptance([-2, 1], 0.05 * np.exp([0.01, -2]), [0.005, 0.001])
    value, error = curve.smooth_crossing(Edge(0, 1))
    assert value == pytest.approx(-2 + 3 * 0.01 / 2.01, abs=0.005)
    assert error == pytest.approx(0.1 * 3 / 2, rel=0.05)
    assert acceptance([2, 5], [0.3, 0]).smooth_crossing(Edge(0, 1)) == (3.5, 1.5)


def test_two_points_cannot_tell_a_line_from_a_power_law():
    curve = acceptance([1, 9], 0.05 * np.exp([1, -1]), 1e-9)
    value, error = curve.smooth_crossing(Edge(0, 1))
    assert value == pytest.approx((5 + 3) / 2)
    assert (5 - 3) / 2 < error < 2


def test_noise_makes_no_gap_but_widens_the_error_of_a_step():
    p = [0.01, 0.09, 0.0485, 0.2, 0.0475, 0.06, 0.0515, 0.0485, 0.0475]
    curve = acceptance(2 * np.arange(9), p)
    first, second = curve.pieces()
    assert [first, second] == [(Edge(1, -1), Edge(3, 1)), (Edge(5, -1), Edge(6, 1))]
    # The error is half of the way to the furthest of the two nearest points that are sure.
    assert curve.stepped_crossing(first[0]) == pytest.approx((1, 0.5))
    assert curve.stepped_crossing(second[0]) == pytest.approx((8.4, 0.8))
    assert curve.stepped_crossing(second[1]) == pytest.approx((13, 1.5))


def test_points_that_show_no_fall_give_half_their_range_as_the_error():
    curve = acceptance([-3, -2, -1, 0, 1], [0.051, 0.052, 0.053, 0.054, 0.049], [0.003] * 4 + [0.03])
    assert curve.smooth_crossing(Edge(3, 1)) == pytest.approx((np.log(54 / 50) / np.log(54 / 49), 2))
