"""The parts of a posterior that have exact answers: its density, its summaries and its shortest regions."""

import numpy as np
import pytest
from models import model_of
from scipy import special, stats

import templfit
from templfit import unbinned
from templfit.infer.best_fit import best_fit
from templfit.infer.options import FitOptions
from templfit.infer.problem import Problem
from templfit.infer.sampling.density import Density, Peak, Unbounded
from templfit.infer.sampling.marginal import highest_density, humps
from templfit.infer.sampling.peaks import fitted_peak, survey
from validation.random_models import modifier, sample, workspace

pytestmark = pytest.mark.filterwarnings("ignore")
# Between two near bounds, above one, below one, and far from any.
RANGES = {"a": [0.5, 2], "b": [0.7, 900], "c": [-900, 1.6], "d": [-900, 900]}
COUNTS = np.array([12, 9, 14, 11])


@pytest.fixture(scope="module")
def model():
    channels = {
        name: ([count], sample("all", [10], modifier(name, "normfactor")))
        for name, count in zip(RANGES, COUNTS, strict=True)
    }
    return model_of(workspace(channels, [{"name": name, "bounds": [ends]} for name, ends in RANGES.items()], poi="a"))


def test_the_density_in_unbounded_coordinates_has_its_priors_jacobian_and_gradient(model):
    density = Density(Problem(model, FitOptions()), {"a": "1 / a", "c": "exp(-c * d)"})
    peak = Peak(COUNTS / 10, np.full(4, 0.25), np.eye(4))
    target = Unbounded(density, [peak, Peak(np.array([1.0, 50, -50, 1]), np.full(4, 0.01), np.eye(4))])
    points = np.random.default_rng(0).uniform(0.2, 1.4, (20, 4)) - [1, 1, 1, 0]
    x = target.parameters(points)
    steps = 1e-6 * np.eye(4)

    def slopes(function):
        return np.array([function(points + step) - function(points - step) for step in steps]) / 2e-6

    jacobian = np.abs(np.linalg.det(slopes(target.parameters).swapaxes(0, 1)))
    wanted = stats.poisson.logpmf(COUNTS, 10 * x).sum(axis=1) - np.log(x[:, 0]) - x[:, 2] * x[:, 3] + np.log(jacobian)
    heights, gradients = target.log(points)
    assert heights - heights[0] == pytest.approx(wanted - wanted[0], abs=1e-6)
    assert gradients == pytest.approx(slopes(lambda moved: target.log(moved)[0]).T, abs=1e-5)

    many = np.repeat(points, model.batch_size // 8, axis=0)
    for in_batches, at_once in zip(target.log(many), (heights, gradients), strict=True):
        np.testing.assert_allclose(in_batches[:: len(many) // 20], at_once, atol=1e-9)

    ends = target.parameters(np.array([[-50.0, -50, -50, 1], [50, 0, 0, 1]]))
    assert [*ends[0], ends[1, 0]] == pytest.approx([0.5, 0.7, 1.6, 1, 2])
    assert density.log(np.array([[2.1, 1, 1, 1], [1, 0.6, 1, 1], [1, 1, 1, -1]]))[0].tolist() == [-np.inf] * 3

    centre, root = target.gaussian(peak, np.arange(4))
    assert target.parameters(centre[None])[0] == pytest.approx(peak.x)
    assert target.parameters(centre + 1e-6 * root.T) - peak.x == pytest.approx(1e-6 * np.diag(peak.widths), abs=1e-11)


def test_every_number_of_a_summary(model):
    arviz = pytest.importorskip("arviz")
    priors = {"a": "log-flat", "b": "jeffreys"}
    result = templfit.posterior(model, ["a", "b"], cl=0.8, priors=priors, fixed=["c", "d"], draws=1000, chains=2)
    for name, shape in (("a", 12), ("b", 9.5)):
        values = result.samples[name]
        low, median, upper_limit, high = np.quantile(values, [0.1, 0.5, 0.8, 0.9])
        wanted = {
            "mean": values.mean(),
            "sd": values.std(),
            "median": median,
            "low": low,
            "high": high,
            "upper_limit": upper_limit,
            "limit_error": np.squeeze(arviz.mcse(values, method="quantile", prob=0.8)),
            "r_hat": arviz.rhat(values),
            "ess": arviz.ess(values),
        }
        assert dict(result.parameters[name]) == pytest.approx(wanted)
        (mode,) = result.modes[name]
        assert mode == pytest.approx((1, 0, median, values.std(), values.min(), values.max()))
        ((first, last),) = result.pieces[name]
        assert np.mean((values >= first) & (values <= last)) == pytest.approx(0.8, abs=0.004)

        mass = np.diff(special.gammainc(shape, 10 * np.array(RANGES[name])))
        mean = shape / 10 * np.diff(special.gammainc(shape + 1, 10 * np.array(RANGES[name]))) / mass
        assert values.mean() == pytest.approx(mean[0], abs=3.5 * arviz.mcse(values))


def evenly(shape, count):
    return shape.ppf((np.arange(count) + 0.5) / count)


@pytest.mark.parametrize("unit", [1e-5, 1e5])
@pytest.mark.parametrize(
    ("shape", "wanted"),
    [
        (stats.norm(3), stats.norm(3).interval(0.9)),
        (stats.expon(2), (2, 2 + np.log(10))),
        (stats.weibull_max(1, 2), (2 - np.log(10), 2)),
        (stats.triang(0.25, 1), (1 + 0.25 * 0.1**0.5, 2 - 0.75 * 0.1**0.5)),
    ],
)
def test_the_shortest_region_of_one_hump(shape, wanted, unit):
    bounds = unit * np.array(shape.support())
    (piece,) = highest_density([unit * evenly(shape, 4000)], 0.9, 1.0, bounds)
    assert np.divide(piece, unit) == pytest.approx(wanted, abs=2e-3)
    assert np.isin(piece, bounds).tolist() == np.isin(wanted, shape.support()).tolist()


def test_humps_are_split_at_their_gaps_and_cut_at_one_density():
    parts = [evenly(stats.norm(0, 1), 3000), evenly(stats.norm(9, 0.5), 1500), evenly(stats.norm(30, 3), 200)]
    found = humps(np.concatenate(parts), 1.0)
    assert [len(part) for part in found] == [3000, 1500, 200]
    reach = stats.norm.isf((1 - 0.8 * 4700 / 4500) / 2)
    pieces = highest_density(found, 0.8, 1.0, np.array([-np.inf, np.inf]))
    assert np.ravel(pieces) == pytest.approx([-reach, reach, 9 - reach / 2, 9 + reach / 2], abs=5e-3)


@pytest.mark.parametrize(("worth", "count"), [(1.0, 2), (0.01, 1)])
def test_a_shallow_dip_counts_only_with_enough_independent_samples(worth, count):
    values = np.sort(np.concatenate([evenly(stats.norm(centre), 4000) for centre in (0, 3.3)]))
    assert len(humps(values, worth)) == count


def test_the_shortest_region_of_a_flat_density_holds_no_more_than_it_must():
    values = np.concatenate([np.linspace(0, 1, 1000), np.linspace(5, 5.1, 1000)])
    wide, narrow = highest_density(np.split(values, 2), 0.8, 1.0, np.array([-9, 9]))
    assert [np.ptp(wide), *narrow] == pytest.approx([0.6, 5, 5.1], abs=2e-3)


@pytest.mark.parametrize(
    ("room", "seen", "worth", "count"),
    [(8, 0, 1.0, 1), (10, 0, 1.0, 2), (38, 20, 1.0, 1), (40, 20, 1.0, 2), (60, 20, 0.25, 1), (42, 40, 1.0, 2)],
)
def test_a_gap_must_lack_three_sigma_of_samples_or_hold_too_many(room, seen, worth, count):
    """Two stretches with a sample at every unit, and ``seen`` samples in the ``room`` between them."""
    stretch = np.arange(5000.0)
    between = np.linspace(0, room, seen + 2)[1:-1]
    parts = [np.append(-stretch[::-1], between), room + stretch]
    pieces = highest_density(parts, 9999.5 / (10_000 + seen), worth, np.array([-5003, 9000]))
    assert len(pieces) == count
    assert (pieces[0][0], pieces[-1][1]) == (-5003, 4999 + room)


def peaks_of(formulas, counts, ranges, priors):
    settings = [{"name": name, "inits": [np.mean(ends)], "bounds": [ends]} for name, ends in ranges.items()]
    channel = counts, sample("all", [1] * len(counts), modifier("f", "formula", formulas))
    problem = Problem(model_of(workspace({"sr": channel}, settings)), FitOptions())
    with np.errstate(all="ignore"):
        landscape = survey(Density(problem, priors), best_fit(problem), 25.0)
    order = problem.parameters.positions(list(ranges))
    return np.array([[peak.x[order], peak.widths[order]] for peak in landscape.peaks]).swapaxes(0, 1)


@pytest.mark.parametrize("ends", [[0, 90], [-90, 0]])
def test_the_plateau_at_zero_yield_is_a_peak_as_wide_as_its_range(ends):
    sign = np.sign(sum(ends))
    formulas = [f"100 + {sign} * mu * (1 + shape)", f"100 + {sign} * mu * (1 - shape)", "100 * other"]
    places, widths = peaks_of(formulas, [145, 125, 100], {"mu": ends, "shape": [-0.6, 1], "other": [0.5, 9]}, {})
    assert places == pytest.approx(np.array([[35 * sign, 2 / 7, 1], [0, 0.2, 1]]), abs=1e-4)
    assert 1.6 / 10 < widths[1, 1] < 1.6 / 3


def test_the_peaks_of_a_prior_are_found_with_their_widths_unless_they_have_no_weight():
    prior = "exp(-2 * (mu + 9)^2) + exp(-8 * (mu - 8)^2) + 1e-9 * exp(-8 * (mu - 20)^2) + 1e-30"
    places, widths = peaks_of(["100 + mu"], [101], {"mu": [-30, 30]}, {"mu": prior})
    assert places[-2:, 0] == pytest.approx([-9, 8], abs=0.01)
    # A width is found on a ladder with steps of a factor 2.
    assert np.log2(widths[-2:, 0] / [0.5, 0.25]) == pytest.approx([-0.5, -0.5], abs=0.6)


def test_no_other_window_with_as_many_samples_is_shorter():
    for seed in range(5):
        values = np.sort(np.random.default_rng(seed).uniform(3, 4, 2000))
        ((low, high),) = highest_density([values], 0.5, 1.0, np.array([-9, 9]))
        assert np.count_nonzero((values >= low) & (values <= high)) == 1000
        shortest = (values[999:] - values[:-999]).min()
        assert high - low == pytest.approx(shortest, rel=0.005)


def test_the_peak_of_a_fit_has_its_errors_and_correlation():
    channel = [400, 100], sample("all", [1, 1], modifier("f", "formula", ["mu + other", "other"]))
    settings = [{"name": name, "inits": [50], "bounds": [[0, 900]]} for name in ("mu", "other")]
    problem = Problem(model_of(workspace({"sr": channel}, settings)), FitOptions())
    peak = fitted_peak(Density(problem, {}), best_fit(problem))
    covariance = peak.correlation * np.outer(peak.widths, peak.widths)
    assert covariance == pytest.approx(np.array([[500, -100], [-100, 100]]))


@pytest.mark.parametrize("prior", ["a", "TMath::BesselI1(a * b)"])
def test_special_functions_of_the_model_and_of_a_prior_have_their_values_and_slopes(prior):
    formulas = ["10 * TMath::BesselI0(a + TMath::BesselI1(b))", "9 * TMath::BesselI1(a) * TMath::BesselI1(2 * b)"]
    settings = [{"name": name, "inits": [1], "bounds": [[0.1, 3]]} for name in "ab"]
    channel = [14, 8], sample("all", [1, 1], modifier("f", "formula", formulas))
    problem = Problem(model_of(workspace({"sr": channel}, settings, poi="a")), FitOptions())
    points = np.random.default_rng(0).uniform(0.5, 1.5, (300, 2))
    points[[0, 5, 6]] = best_fit(problem).x  # The engine remembers its latest point.
    problem.model.expected_counts(points[:1])

    def wanted(x):
        a, b = x.T
        yields = np.array([10 * special.i0(a + special.i1(b)), 9 * special.i1(a) * special.i1(2 * b)])
        return stats.poisson.logpmf([14, 8], yields.T).sum(axis=1) + np.log(a if prior == "a" else special.i1(a * b))

    heights, gradients = Density(problem, {"a": prior}).log(points)
    assert heights - heights[0] == pytest.approx(wanted(points) - wanted(points)[0], abs=1e-6)
    slopes = np.array([wanted(points + step) - wanted(points - step) for step in 1e-6 * np.eye(2)]) / 2e-6
    assert gradients == pytest.approx(slopes.T, abs=1e-5)


def test_the_yield_of_events_follows_a_gamma_distribution():
    pdf = unbinned.Sum([unbinned.Gaussian(unbinned.Observable("x", -5, 5), 0, 1)], [unbinned.Parameter("n", 5, 0, 99)])
    model = pdf.model({"x": np.linspace(-1, 1, 6)}, poi="n")
    summary = templfit.posterior(model, draws=500, chains=2).parameters["n"]
    assert summary["upper_limit"] == pytest.approx(stats.gamma(7).ppf(0.95), abs=3.5 * summary["limit_error"])
    assert summary["mean"] == pytest.approx(7, abs=3.5 * np.sqrt(7 / summary["ess"]))


def test_the_draws_of_a_chain_depend_only_on_the_seed(model):
    def draws(seed, chains):
        return templfit.posterior(model, draws=200, chains=chains, seed=seed).samples["a"]

    first = draws(1, 2)
    assert np.array_equal(first, draws(1, 3)[:2])
    assert not np.isin(first, draws(2, 2)).any()
    assert not np.isin(first[0], first[1]).any()
