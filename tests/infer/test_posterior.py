"""Posteriors with several modes, against sums over dense grids."""

import json

import numpy as np
import pytest
from models import model_of
from scipy import stats

import templfit
from templfit.infer.sampling.marginal import highest_density, humps
from validation.random_models import modifier, sample, workspace

pytestmark = pytest.mark.filterwarnings("ignore")
OPEN = np.array([-np.inf, np.inf])


def model_with(formulas, counts, ranges, *modifiers):
    """Each bin's yield is a formula. The first parameter is the POI."""
    settings = [{"name": name, "inits": [1], "bounds": [list(ends)]} for name, ends in ranges.items()]
    yields = sample("all", [1] * len(counts), modifier("f", "formula", formulas), *modifiers)
    document = workspace({"sr": (counts, yields)}, settings)
    document["measurements"][0]["config"]["poi"] = next(iter(ranges))
    return model_of({**document, "version": "templfit-1"})


def middles(low, high, count=20_000):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def likelihood(counts, yields):
    return np.exp(sum(stats.poisson.logpmf(count, mean) for count, mean in zip(counts, yields, strict=True)))


def assert_follows(result, name, grid, density):
    """Kolmogorov's distance stays below 2 / sqrt(n) in 999 of 1,000 sets of n independent samples."""
    cumulative = (np.cumsum(density) - density / 2) / density.sum()
    summary = result.parameters[name]
    distance = stats.ks_1samp(result.samples[name].ravel(), lambda x: np.interp(x, grid, cumulative)).statistic
    assert summary["ess"] > 2000
    assert distance < 2 / np.sqrt(summary["ess"])
    assert summary["upper_limit"] == pytest.approx(np.interp(0.95, cumulative, grid), abs=4 * summary["limit_error"])


ONE_PARAMETER = {
    "shallow dip": (["20 + 5 * c^2", "30 + c"], lambda c: [20 + 5 * c**2, 30 + c], [27, 30], (-10, 10)),
    "at a bound": (["100 + 20 * c * (c - 4)"], lambda c: [100 + 20 * c * (c - 4)], [104], (0, 10)),
    "flat top": (["100 + 2 * (c^2 * (c - 6))^2"], lambda c: [100 + 2 * (c**2 * (c - 6)) ** 2], [100], (-20, 20)),
    "twenty": (
        ["100 + 50 * sin(c)", "100 + 0.3 * c"],
        lambda c: [100 + 50 * np.sin(c), 100 + 0.3 * c],
        [120, 109],
        (0, 63),
    ),
}


@pytest.mark.parametrize("kind", ONE_PARAMETER)
def test_modes_have_the_weights_of_a_grid(kind):
    formulas, yields, counts, ends = ONE_PARAMETER[kind]
    result = templfit.posterior(model_with(formulas, counts, {"c": ends}))
    grid = middles(*ends)
    assert_follows(result, "c", grid, likelihood(counts, yields(grid)))


def test_a_prior_can_favour_a_high_minimum():
    formulas = ["1000 + 600 * c + 100 * c^2", "100 + 10 * c", "100 * other"]
    model = model_with(formulas, [1000, 110, 100], {"c": (-9, 9), "other": (0, 9)})
    result = templfit.posterior(model, priors={"c": "exp(-7.5 * c)", "other": "flat"})
    c = middles(-9, 9)
    density = likelihood([1000, 110], [1000 + 600 * c + 100 * c**2, 100 + 10 * c]) * np.exp(-7.5 * c)
    assert_follows(result, "c", c, density)


def test_a_prior_can_make_the_modes():
    prior = "exp(-8 * (c - 8)^2) + exp(-2 * (c + 9)^2)"
    result = templfit.posterior(model_with(["100 + c"], [101], {"c": (-30, 30)}), priors={"c": prior})
    c = middles(-30, 30)
    density = likelihood([101], [100 + c]) * (np.exp(-8 * (c - 8) ** 2) + np.exp(-2 * (c + 9) ** 2))
    assert_follows(result, "c", c, density)


def test_a_weak_peak_has_its_plateau():
    counts = [50] * 5 + [58, 72, 58] + [50] * 12
    formulas = [f"50 + mu * exp(-(mass - {k})^2)" for k in range(20)]
    result = templfit.posterior(model_with(formulas, counts, {"mu": (0, 80), "mass": (0, 19)}), ["mu", "mass"])
    mu = middles(0, 80, 400)
    mass = middles(0, 19, 400)
    density = likelihood(counts, [50 + mu[:, None] * np.exp(-((mass - k) ** 2)) for k in range(20)])
    assert_follows(result, "mu", mu, density.sum(axis=1))
    assert_follows(result, "mass", mass, density.sum(axis=0))


def test_a_ring_is_covered():
    model = model_with(["10 + 100 * (a^2 + b^2)", "50 + 3 * a * b"], [410, 52], {"a": (-3, 3), "b": (-3, 3)})
    b = middles(-3, 3, 600)
    a = b[:, None]
    density = likelihood([410, 52], [10 + 100 * (a**2 + b**2), 50 + 3 * a * b])
    assert_follows(templfit.posterior(model), "a", b, density.sum(axis=1))


@pytest.fixture(scope="module")
def two_modes():
    scale = modifier("scale", "normsys", {"hi": 1.05, "lo": 1 / 1.05})
    formulas = ["1000 + 600 * c + 100 * c^2", "100 + 60 * c + 10.4 * c^2"]
    return templfit.posterior(model_with(formulas, [1000, 104], {"c": (-10, 10)}, scale))


def test_modes_and_pieces_with_a_nuisance_parameter(two_modes):
    assert two_modes.divergences == 0  # Walkers have no trajectories.
    c = middles(-10, 10, 4000)
    pull = middles(-6, 6, 120)[:, None]
    yields = [1.05**pull * (1000 + 600 * c + 100 * c**2), 1.05**pull * (100 + 60 * c + 10.4 * c**2)]
    density = (likelihood([1000, 104], yields) * stats.norm.pdf(pull)).sum(axis=0)
    density /= density.sum()
    assert_follows(two_modes, "c", c, density)
    far, near = two_modes.modes["c"]
    assert far.weight == pytest.approx(density[c < -3].sum(), abs=3 * far.weight_error)
    assert far.weight + near.weight == pytest.approx(1)
    falling = np.sort(density)[::-1]
    inside = density >= falling[np.searchsorted(falling.cumsum(), 0.95)]
    assert np.ravel(two_modes.pieces["c"]) == pytest.approx(c[np.flatnonzero(np.diff(inside))], abs=0.03)


def test_modes_are_printed_drawn_and_saved(two_modes, tmp_path):
    weights = [mode.weight for mode in two_modes.modes["c"]]
    _, region, modes = two_modes.tables()
    assert [float(end) for row in region.rows for end in row[1:]] == pytest.approx(
        np.ravel(two_modes.pieces["c"]), rel=5e-3
    )
    assert [float(row[1]) for row in modes.rows] == pytest.approx(weights, abs=5e-4)
    (ax,) = templfit.plot.posterior(two_modes).axes
    assert {text.get_text() for text in ax.texts} == {f"{weight:.1%}" for weight in weights}
    two_modes.save(tmp_path / "result.json")
    loaded = templfit.load_result(tmp_path / "result.json")
    assert loaded.modes == two_modes.modes
    assert loaded.pieces == two_modes.pieces


def test_a_result_saved_without_modes_opens(two_modes, tmp_path):
    document = {key: value for key, value in two_modes.to_dict().items() if key not in ("modes", "pieces")}
    (tmp_path / "old.json").write_text(json.dumps(document))
    loaded = templfit.load_result(tmp_path / "old.json")
    assert loaded.parameters == two_modes.parameters
    assert "Modes" not in loaded.text()
    assert len(templfit.plot.posterior(loaded).axes) == 1


@pytest.mark.parametrize("shape", [stats.norm(), stats.expon(), stats.uniform(), stats.cauchy(), stats.chi2(1)])
def test_noise_makes_no_modes(shape):
    for seed in range(10):
        parts = humps(np.sort(shape.rvs(8000, random_state=seed)), 1.0)
        ((low, high),) = highest_density(parts, 0.95, 1.0, np.array(shape.support()))
        assert len(parts) == 1
        assert shape.cdf(high) - shape.cdf(low) == pytest.approx(0.95, abs=0.01)


def test_a_narrow_mode_is_seen_on_a_wide_one():
    random = np.random.default_rng(0)
    values = np.concatenate([random.normal(0, 1, 7600), random.normal(3, 1e-4, 400)])
    wide, narrow = highest_density(humps(np.sort(values), 1.0), 0.9, 1.0, OPEN)
    assert wide == pytest.approx(stats.norm.interval(0.85 / 0.95), abs=0.1)
    assert narrow == pytest.approx((3 - 4e-4, 3 + 4e-4), abs=1e-3)
