"""The quick part of validation.brute_force, and checks of its reference against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.optimize import brentq, minimize
from scipy.stats import chi2, norm, poisson

import templfit
from validation.brute_force import cache, compare, draw
from validation.brute_force.__main__ import main
from validation.brute_force.likelihood import Parameter
from validation.brute_force.profile import Profile
from validation.brute_force.reference import solve
from validation.brute_force.templates import Factor, HistoSys, NormFactor, Sample, Templates

HARD_SEEDS = {
    6019: "a yield that starts at 0 rests just above it",
    6141: "the best fit lies above the range, whose top an expected limit excludes",
    7055: "CLs has a summit beside a dip of the statistic",
    6261: "one trial for a limit misses the lowest valley",
    8381: "a dip in which the Fisher matrix vanishes",
    8421: "an amplitude has a minimum at each bound",
    8224: "bins make ripples along the mass",
    10054: "the reference has to tell the ripples apart",
    10194: "a broad peak takes much of the background at either end",
    10781: "another frequency allows amplitudes far above the range",
    11631: "a narrow valley in which a free factor is twenty times larger",
    8066: "two minima above the range",
    20442: "a shallow dip far from the cusp of a root",
    9750: "two coefficients form a bent valley",
}


@pytest.mark.parametrize("seed", [*range(10), 871, 916, 6257, *HARD_SEEDS], ids=HARD_SEEDS.get)
def test_templfit_agrees_with_brute_force(seed):
    comparison = compare(seed)
    assert not comparison.disagreements, str(comparison)


@pytest.mark.filterwarnings("ignore::templfit.TemplfitWarning")
@pytest.mark.parametrize(
    ("seed", "held"),
    [(119, None), (989, None), (59, 16.3), (8204, 2.12), (8154, 2.35), (8079, 10.16)],
    ids=[
        "a broad peak stands in for the background",
        "two close widths",
        "two close masses",
        "the peak takes much of the background",
        "two widths near a bound of the mass",
        "events make ripples under a sharp core",
    ],
)
def test_a_hunt_finds_a_minimum_that_another_hides(seed, held):
    likelihood = draw(seed).likelihood
    span = (0, likelihood.parameters[0].high) if held is None else (held, held + 1e-6)
    lowest = Profile(likelihood, likelihood.observed, *span).resolve(1).values.min()
    fit = templfit.fit(templfit.load(likelihood.workspace()).model(), fixed={} if held is None else {"mu": held})
    assert fit.twice_nll == pytest.approx(lowest, abs=1e-3)


@pytest.mark.filterwarnings("ignore::templfit.TemplfitWarning")
@pytest.mark.parametrize("seed", [10761, 11211], ids=["two sines that vanish together", "one bin with a free factor"])
def test_an_amplitude_that_other_parameters_cancel_has_no_limit(seed):
    limit = templfit.upper_limit(templfit.load(draw(seed).likelihood.workspace()).model())
    assert {limit.observed, *limit.expected} == {np.inf}


def _lowest_at(poi, likelihood, counts):
    likelihood.observe(np.array(counts))
    return Profile(likelihood, likelihood.observed, poi, poi + 1e-6).values[0]


DIP = Factor("1 - depth * sin(angle)^2", lambda values: 1 - values["depth"] * np.sin(values["angle"]) ** 2)
DEPTH = Parameter("depth", 0.0, 0.0, 1.0, stated=True)


def test_the_reference_finds_a_narrow_window_between_negative_yields():
    angle = Parameter("angle", 2.0, 2.0, 4.0, scale=0.3, stated=True)
    likelihood = Templates([DEPTH, angle], [Sample("flux", np.array([100.0]), [DIP])])
    assert _lowest_at(1e6, likelihood, [70.0]) == pytest.approx(-2 * poisson.logpmf(70, 70), abs=1e-4)


def test_the_reference_makes_up_for_a_negative_yield_with_a_free_factor():
    angle = Parameter("angle", 1.5, 1.0, 2.0, scale=0.3, stated=True)
    samples = [Sample("flux", np.array([100.0]), [DIP]), Sample("rest", np.array([1.0]), [NormFactor("norm")])]
    likelihood = Templates([DEPTH, angle, Parameter("norm", 1.0, low=0.0)], samples)
    assert _lowest_at(30.0, likelihood, [70.0]) == pytest.approx(-2 * poisson.logpmf(70, 70), abs=1e-4)


def test_the_reference_slides_along_two_yields_of_zero():
    likelihood = draw(6321).likelihood
    counts = likelihood.observed.counts

    def rates(others):
        return likelihood.rates(np.append(2.12, others)[:, None])[:, 0]

    def twice_nll(others):
        expected = rates(others)
        return -2 * (poisson.logpmf(counts[0], expected[0]) - expected[1:].sum() + norm.logpdf(others[1:]).sum())

    assert not counts[1:].any()
    peer = minimize(twice_nll, [21.57, 0, 0], method="SLSQP", constraints={"type": "ineq", "fun": rates}, tol=1e-10)
    assert _lowest_at(2.12, likelihood, counts) == pytest.approx(peer.fun, abs=1e-3)


def test_the_reference_follows_a_pull_of_two_hundred_sigma():
    """With a yield of 100 + 100 t, the minimum has t + 100 = count / (1 + t)."""
    shift = HistoSys("t", np.array([200.0]), np.array([0.0]))
    parameters = [DEPTH, Parameter("t", 0.0, scale=0.5, constrained=True)]
    likelihood = Templates(parameters, [Sample("rest", np.array([100.0]), shapes=[shift])])
    expected = -2 * (poisson.logpmf(300 * 201, 100 * 201) + norm.logpdf(200))
    assert _lowest_at(0.0, likelihood, [300.0 * 201]) == pytest.approx(expected, abs=1e-3)


def test_the_reference_integrates_a_breit_wigner_over_its_asimov_events():
    likelihood = draw(724).likelihood
    background = np.array([0.0, 600.0])
    events = likelihood.asimov(background)
    peaks = np.array([np.ones(50), np.linspace(510, 677, 50)])
    without = likelihood.rates(background[:, None], events)[:-1]
    totals = events.counts[:-1] @ (likelihood.rates(peaks, events)[:-1] / without - 1)
    assert totals == pytest.approx(likelihood.signal, rel=1e-4)


def test_the_reference_solves_a_count_with_two_exact_fits():
    """100 events, where 100 - 80 c + 20 c² are expected: both c = 0 and c = 4 fit exactly."""
    effect = Factor("c^2 - 4 * c", lambda values: values["c"] ** 2 - 4 * values["c"])
    samples = [Sample("standard", np.array([100.0])), Sample("effect", np.array([20.0]), [effect])]
    likelihood = Templates([Parameter("c", 1.0, -10.0, 10.0, stated=True)], samples)
    likelihood.observe(np.array([100.0]))
    reference = solve(likelihood, 0.95)

    def crossings(level):
        def excess(c):
            return 2 * (poisson.logpmf(100, 100) - poisson.logpmf(100, 100 - 80 * c + 20 * c**2)) - level

        return [brentq(excess, *bracket) for bracket in [(-10, 0), (0, 2), (2, 4), (4, 10)]]

    assert reference.twice_nll == pytest.approx(-2 * poisson.logpmf(100, 100), abs=1e-6)
    assert np.ravel(reference.pieces[1]) == pytest.approx(crossings(chi2.ppf(0.95, 1)), abs=2e-4)
    # The data are the Asimov data, so CLs = 2 Φ(-√q).
    ends = crossings(norm.isf(0.025) ** 2)[1:]
    assert np.ravel(reference.excluded[1]) == pytest.approx([*ends, 10], abs=2e-4)
    expected = [crossings((sigmas + norm.isf(0.05 * norm.cdf(sigmas))) ** 2)[-1] for sigmas in range(-2, 3)]
    assert [exact for _, exact, _ in reference.limits] == pytest.approx([ends[-1], *expected], abs=2e-4)


def test_the_command_reports_a_cached_reference_that_differs(tmp_path):
    case = draw(5)
    reference = solve(case.likelihood, case.cl)
    moved = [[(low + 0.02 * (high - low), high) for low, high in pieces] for pieces in reference.pieces]
    path = tmp_path / "references.json"
    cache.append(path, case, replace(reference, pieces=moved))
    result = CliRunner().invoke(main, ["--models", "1", "--first", "5", "--cache", str(path)])
    assert result.exit_code == 1
    assert "seed 5 (quadratic" in result.output
    assert "interval, pieces" in result.output
