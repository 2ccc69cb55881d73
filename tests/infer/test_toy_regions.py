"""Limits and belts from toys against exact sums over Poisson counts, where tails are thin or regions have pieces."""

import numpy as np
import pytest
from models import counting, model_of
from scipy import optimize, special, stats

import templfit
from validation.random_models import modifier, sample, workspace

pytestmark = pytest.mark.filterwarnings("ignore::templfit.TemplfitWarning")


def exact_limit(count, background, level=0.05):
    def cls(mu):
        return stats.poisson.cdf(count, mu + background) / stats.poisson.cdf(count, background)

    return optimize.brentq(lambda mu: cls(mu) - level, 0, 2 * count + 50)


class Counts:
    """Bins with the means ``background + formula(mu)``, and every outcome that they can have."""

    def __init__(self, observed, background, formulas, bounds, most=45):
        self.observed = np.array([observed])
        self.background = np.array(background, float)
        self.formulas = formulas
        channels = {
            f"bin{k}": ([observed[k]], sample("s", [1], modifier("f" + str(k), "formula", text)), sample("b", [mean]))
            for k, (mean, (text, _)) in enumerate(zip(background, formulas, strict=True))
        }
        self.model = model_of(workspace(channels, [{"name": "mu", "bounds": [bounds], "inits": [min(0.5, bounds[1])]}]))
        self.outcomes = np.indices([most] * len(observed)).reshape(len(observed), -1).T
        self.row = np.ravel_multi_index(observed, [most] * len(observed))
        self.grid = np.linspace(*bounds, 1201)
        self.log_p = np.array([self.log_probabilities(mu) for mu in self.grid])

    def log_probabilities(self, mu):
        means = self.background + [function(mu) for _, function in self.formulas]
        if (means < 0).any():
            return np.full(len(self.outcomes), -np.inf)
        return (special.xlogy(self.outcomes, means) - means - special.gammaln(self.outcomes + 1)).sum(axis=1)

    def tails(self, one_sided):
        """At each value of the grid, which outcomes are at least as extreme as the observed one."""
        t = 2 * (self.log_p.max(axis=0) - self.log_p)
        if one_sided:
            t[self.grid[:, None] < self.grid[self.log_p.argmax(axis=0)]] = 0
        return t >= t[:, [self.row]] - 1e-9

    def cls(self):
        tails = self.tails(one_sided=True)
        return (np.exp(self.log_p) * tails).sum(axis=1) / (np.exp(self.log_p[0]) * tails).sum(axis=1)

    def p_values(self):
        return (np.exp(self.log_p) * self.tails(one_sided=False)).sum(axis=1)

    def ranges(self, marked, smallest_gap=0.15):
        values = self.grid[marked]
        runs = np.split(values, np.flatnonzero(np.diff(values) > smallest_gap) + 1)
        return np.array([(run[0], run[-1]) for run in runs])


INTERFERING = [("3*mu^2 - 12*mu", lambda mu: 3 * mu**2 - 12 * mu), ("0.2*mu", lambda mu: 0.2 * mu)]
PERIODIC = [("14*sin(mu)^2", lambda mu: 14 * np.sin(mu) ** 2)]


@pytest.mark.parametrize(
    ("count", "background", "cl", "quantile"),
    [(0, 5, 0.95, 0.5), (4, 3, 0.999, 0.5), (900, 3, 0.95, 0.023), (0, 0, 0.9, 0.5)],
)
def test_a_limit_gets_the_toys_that_its_tails_need(count, background, cl, quantile):
    model = model_of(counting(count, 1, background))
    limit = templfit.upper_limit(model, cl=cl, toys=1000, quantiles=[quantile], workers=1)
    assert limit.observed == pytest.approx(exact_limit(count, background, 1 - cl), abs=3 * limit.observed_error)
    assert limit.observed_error < min(0.08 * limit.observed, 5)
    lowest = exact_limit(stats.poisson.ppf(limit.quantiles[0], background), background, 1 - cl)
    assert limit.expected[0] == pytest.approx(lowest, rel=0.12)
    assert limit.excluded == ((limit.observed, np.inf),)
    assert not limit.observed_is_bound


def test_a_deficit_beyond_the_cap_gives_a_bound(monkeypatch):
    monkeypatch.setattr("templfit.infer.toys.points._REPEATING_CAP", 0)
    limit = templfit.upper_limit(model_of(counting(0, 1, 20)), toys=500, quantiles=[0.5], workers=1)
    assert limit.observed_is_bound
    assert exact_limit(0, 20) < limit.observed < exact_limit(12, 20)


def test_added_toys_resume_and_do_not_depend_on_workers(tmp_path):
    model = model_of(counting(1, 1, 4))
    options = {"toys": 130, "quantiles": [0.5], "checkpoint": tmp_path / "run.checkpoint"}
    whole = templfit.upper_limit(model, workers=1, **options)
    lines = options["checkpoint"].read_bytes().splitlines(keepends=True)
    options["checkpoint"].write_bytes(b"".join(lines[: len(lines) // 2]))
    assert templfit.upper_limit(model, workers=2, **options) == whole


def test_added_toys_continue_their_stream():
    model = model_of(counting(1, 1, 3))
    belt = templfit.feldman_cousins(model, cl=0.9, toys=130, workers=1)
    label, toys = max(belt.toys.items(), key=lambda item: len(item[1]))
    assert len(toys) > 130
    direct = templfit.feldman_cousins(model, cl=0.9, toys=len(toys), values=[float(label.split()[1])], workers=1)
    assert toys == pytest.approx(direct.toys[label], abs=1e-4)


def test_q_tilde_is_zero_if_the_lowest_minimum_is_above_the_tested_value():
    counts = Counts([14, 3], [16, 2], INTERFERING, [0, 6])
    assert counts.grid[counts.log_p[:, counts.row].argmax()] > 3
    assert templfit.hypotest(counts.model, 2.0, toys=50, workers=1).q == 0
    counts = Counts([14, 1], [16, 2], INTERFERING, [0, 6])
    test = templfit.hypotest(counts.model, 1.0, toys=2000, workers=1)
    assert test.cls == pytest.approx(counts.cls()[200], abs=3 * test.cls_error)


def test_a_limit_lists_what_is_excluded_below_it():
    counts = Counts([16, 1], [16, 2], INTERFERING, [0, 6])
    limit = templfit.upper_limit(counts.model, toys=1000, quantiles=[0.5], workers=1)
    wanted = counts.ranges(counts.cls() < 0.05)
    assert len(wanted) == 2
    assert np.array(limit.excluded) == pytest.approx(wanted, abs=0.12)
    assert limit.observed == limit.excluded[-1][0]


def test_a_periodic_limit_is_infinite_and_keeps_its_gap():
    counts = Counts([3], [3], PERIODIC, [0, 3])
    limit = templfit.upper_limit(counts.model, toys=1000, quantiles=[0.5], workers=1)
    assert (limit.observed, *limit.expected) == (np.inf, np.inf)
    assert np.array(limit.excluded) == pytest.approx(counts.ranges(counts.cls() < 0.05), abs=0.06)


def test_an_expected_end_without_a_crossing_costs_nothing_else():
    saturating = Counts([3], [4], [("8*mu/(1+mu)", lambda mu: 8 * mu / (1 + mu))], [0, 10])
    limit = templfit.upper_limit(saturating.model, toys=1000, quantiles=[0.16, 0.977], workers=1)
    events = exact_limit(3, 4)
    assert limit.observed == pytest.approx(events / (8 - events), abs=3 * limit.observed_error)
    assert exact_limit(8, 4) > 8
    assert limit.expected[-1] == np.inf
    assert limit.expected[0] < limit.observed


def test_forbidden_values_are_excluded():
    falling = Counts([6], [6], [("-2*mu", lambda mu: -2 * mu)], [0, 10])
    limit = templfit.upper_limit(falling.model, toys=1000, quantiles=[0.5, 0.977], workers=1)
    assert limit.observed == pytest.approx(falling.grid[falling.cls() > 0.05][-1], abs=3 * limit.observed_error + 0.01)
    assert max(limit.expected) < 3.02


@pytest.mark.parametrize(
    ("observed", "background", "formulas", "bounds"),
    [
        ([9], [2], PERIODIC, [0, 3]),
        ([14], [2], [("mu^2", np.square)], [-6, 6]),
    ],
)
def test_a_belt_has_all_its_pieces(observed, background, formulas, bounds, tmp_path):
    counts = Counts(observed, background, formulas, bounds, most=70)
    belt = templfit.feldman_cousins(counts.model, toys=500, workers=1)
    wanted = counts.ranges(counts.p_values() > 1 - belt.cl)
    assert len(wanted) == 2
    assert (np.abs(belt.pieces["mu"] - wanted) < 3 * np.array(belt.piece_errors) + 0.02).all()
    assert np.max(belt.piece_errors) < 0.1
    assert belt.intervals["mu"] == (belt.pieces["mu"][0][0], belt.pieces["mu"][1][1])
    belt.save(tmp_path / "belt.json")
    assert templfit.load_result(tmp_path / "belt.json").pieces == belt.pieces


@pytest.mark.parametrize(("count", "background", "cl"), [(0, 0, 0.9), (2, 0, 0.9), (6, 1, 0.9973)])
def test_a_belt_copes_with_no_events_no_background_and_a_high_level(count, background, cl):
    counts = Counts([count], [background], [("mu", lambda mu: mu)], [0, 30], most=80)
    belt = templfit.feldman_cousins(model_of(counting(count, 1, background)), cl=cl, toys=500, workers=1)
    with np.errstate(invalid="ignore"):
        accepted = counts.grid[counts.p_values() > 1 - cl]
    assert (np.abs(belt.intervals["mu"] - accepted[[0, -1]]) < 3 * np.array(belt.errors) + 0.03).all()


def test_a_belt_that_levels_off_above_still_has_its_lower_end():
    counts = Counts([11], [4], [("8*mu/(1+mu)", lambda mu: 8 * mu / (1 + mu))], [0, 1e6])
    belt = templfit.feldman_cousins(counts.model, toys=300, workers=1)
    in_events = Counts([11], [4], [("mu", lambda mu: mu)], [0, 8])
    fewest = in_events.grid[in_events.p_values() > 1 - belt.cl][0]
    assert belt.intervals["mu"] == pytest.approx((fewest / (8 - fewest), 1e6), abs=0.1)


def test_a_belt_that_was_saved_without_pieces_has_one():
    belt = templfit.feldman_cousins(model_of(counting(5, 1, 3)), toys=100, values=[0, 2, 4, 8], workers=1)
    document = {key: value for key, value in belt.to_dict().items() if not key.startswith("piece")}
    assert type(belt).from_dict(document).pieces == {"mu": (belt.intervals["mu"],)}


def test_the_fixed_values_of_a_shard_cover_the_pieces_of_a_limit():
    counts = Counts([3], [3], PERIODIC, [0, 3])
    limit = templfit.upper_limit(counts.model, cl=0.8, toys=50, quantiles=[0.5], shard=(1, 1), workers=1)
    wanted = counts.ranges(counts.cls() < 0.2)
    assert limit.observed == np.inf
    assert np.array(limit.excluded) == pytest.approx(wanted, abs=0.1)
    for end in wanted[0]:
        assert np.isclose(limit.values, end, rtol=0.15).sum() >= 3


def test_a_wave_that_is_too_weak_is_excluded_nowhere():
    weak = Counts([30], [30], [("sin(mu)^2", lambda mu: np.sin(mu) ** 2)], [0, 3])
    limit = templfit.upper_limit(weak.model, toys=50, quantiles=[0.5], workers=1)
    assert (limit.observed, limit.expected, limit.excluded) == (np.inf, (np.inf,), ())
    assert max(limit.values) == 3


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_belt_tests_far_out_on_the_side_where_the_likelihood_levels_off(sign):
    rising = sample("all", [8], modifier("f", "formula", f"1 - 0.1 * exp({-sign} * mu)"))
    model = model_of(workspace({"sr": ([7], rising)}, [{"name": "mu", "inits": [0], "bounds": [[None, None]]}]))
    belt = templfit.feldman_cousins(model, toys=50, shard=(1, 1), workers=1)
    assert belt.intervals["mu"][sign > 0] == sign * np.inf
    assert max(sign * np.array(belt.values)) > 30 > max(-sign * np.array(belt.values))


@pytest.mark.parametrize("unit", [0.01, 100])
def test_the_fixed_values_of_a_shard_follow_the_unit_of_a_poi_that_turns_back(unit):
    wave = [(f"14*sin(mu/{unit})^2", lambda mu: 14 * np.sin(mu / unit) ** 2)]
    counts = Counts([3], [3], wave, [0, 1.5 * unit])
    limit = templfit.upper_limit(counts.model, cl=0.8, toys=50, quantiles=[0.5], shard=(1, 1), workers=1)
    assert limit.observed == pytest.approx(counts.grid[counts.cls() > 0.2][-1], abs=3 * limit.observed_error)
    assert min(limit.values) == pytest.approx(0.6 * limit.observed, rel=0.3)


def test_a_limit_above_all_the_first_values_is_followed_outward(monkeypatch):
    monkeypatch.setattr("templfit.infer.toys.limits._BELOW_LIMITS", 0.1)
    monkeypatch.setattr("templfit.infer.toys.limits._ABOVE_LIMITS", 0.2)
    model = model_of(workspace({"sr": ([6], sample("s", [1], modifier("mu", "normfactor")), sample("b", [3]))}))
    limit = templfit.upper_limit(model, toys=2000, quantiles=[0.5])
    assert limit.observed == pytest.approx(exact_limit(6, 3), abs=3 * limit.observed_error)
    assert limit.observed_error < 0.5
