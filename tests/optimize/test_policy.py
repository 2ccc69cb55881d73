"""Awkward models get the right answer. Each expected value is worked out here, apart from the engine."""

import numpy as np
import pytest
from models import MU, counting, counting_cls, counting_limit, deviance, model_of
from reference import additive, factor
from scipy import optimize

import templfit
from templfit.optimize import local
from templfit.optimize.batch import Minima
from validation.optimizers import compare
from validation.random_models import histosys, modifier, normsys, sample, workspace


def warned(result, *words):
    return any(all(word in message for word in words) for message in result.warnings)


def lowest(curve, low=-5, high=5):
    """The global minimum of a function of one number."""
    grid = np.linspace(low, high, 2001)
    start = grid[np.argmin([curve(t) for t in grid])]
    return optimize.minimize_scalar(curve, bounds=(start - 0.01, start + 0.01), options={"xatol": 1e-10})


def test_a_fit_that_does_not_converge_fails_by_name(monkeypatch):
    monkeypatch.setattr(local, "descend", lambda batch, start, **_: Minima.unfinished(batch.clip(start)))
    with pytest.raises(templfit.FitError, match=r"did not converge.*mu"):
        templfit.fit(model_of(counting(180, 10, 100)))


def test_a_saddle_is_left():
    model = model_of(workspace({"cr": ([150], sample("b", [100], histosys("a", [130], [130])))}, poi=""))
    right = lowest(lambda a: deviance(100 + additive("polylinear", 30, -30, a, 1), 150) + a**2)
    fit = templfit.fit(model)
    assert abs(fit.values["a"]) == pytest.approx(abs(right.x), abs=1e-5)
    assert fit.other_minimum == pytest.approx(0, abs=1e-5)
    assert warned(fit, "another minimum", "a")


@pytest.mark.parametrize(("hi", "lo", "count"), [(1.12, 1.5, 135), (40.0, 0.02, 300), (1.3, 1.6, 150)])
def test_the_lower_of_two_minima_is_found(hi, lo, count):
    model = model_of(workspace({"cr": ([count], sample("b", [100], normsys("a", hi, lo)))}, poi=""))
    right = lowest(lambda a: deviance(max(100 * factor("polyexp", hi, lo, a), 1e-9), count) + a**2)
    for options in ({}, {"restarts": 5}, {"optimizer": "minuit"}):
        assert templfit.fit(model, **options).values["a"] == pytest.approx(right.x, abs=1e-5)


def test_the_other_root_of_a_formula_is_found():
    samples = [sample("s", [10], modifier("f", "formula", "k^2")), sample("i", [0.0], modifier("g", "formula", "k"))]
    side = sample("i", [4], modifier("g", "formula", "k")), sample("b", [50])
    model = model_of(workspace({"a": ([40], *samples), "b": ([42], *side)}, [{"name": "k", "inits": [1]}], poi="k"))
    assert templfit.fit(model).values["k"] == pytest.approx(-2)


@pytest.mark.parametrize("scheme", ["linear", "exponential"])
def test_a_minimum_on_a_kink_is_found(scheme):
    model = model_of(
        workspace({"cr": ([80], sample("b", [100], normsys("a", 1.2, 1.1, interpolation=scheme)))}, poi="")
    )
    fit = templfit.fit(model)
    assert fit.values["a"] == pytest.approx(0, abs=1e-6)
    assert fit.twice_nll == pytest.approx(model.twice_nll(), abs=1e-5)


def test_a_default_bound_gives_way_and_a_stated_one_holds():
    fit = templfit.fit(model_of(counting(600, 10, 100)))
    assert fit.values["mu"] == pytest.approx(50)
    assert warned(fit, "widened", "mu")
    held = templfit.fit(model_of(counting(600, 10, 100, settings=[{"name": "mu", "bounds": [[0, 10]]}])))
    assert (held.values["mu"], held.at_bound) == (10, ("mu",))
    assert np.isnan(held.errors["mu"])


@pytest.mark.parametrize("signal", [1e-5, 1e-2, 1e7])
@pytest.mark.parametrize("count", [90, 130])
def test_a_limit_finds_its_own_range(signal, count):
    limit = templfit.upper_limit(model_of(counting(count, signal, 100, settings=[{"name": "mu", "bounds": [[0, 5]]}])))
    assert limit.observed == pytest.approx(counting_limit(count, signal, 100), rel=1e-5)
    assert warned(limit, "above the range") == (signal < 1)


def test_q_tilde_ignores_a_negative_lower_bound():
    model = model_of(counting(70, 10, 100, settings=[{"name": "mu", "bounds": [[-8, 10]]}]))
    assert templfit.hypotest(model).cls == pytest.approx(counting_cls(1, 70, 10, 100))
    assert templfit.hypotest(model, 0).cls == 1
    assert templfit.fit(model).values["mu"] == pytest.approx(-3)


def test_a_fit_stops_where_a_yield_reaches_zero():
    channel = ([50, 0], sample("s", [10, 2], MU), sample("b", [100, 3]))
    fit = templfit.fit(model_of(workspace({"sr": channel}, [{"name": "mu", "bounds": [[-9, 9]]}])))
    assert fit.values["mu"] == pytest.approx(-1.5, abs=1e-6)
    assert fit.at_wall == ("channel 'sr' bin 1",)
    assert warned(fit, "bin 1")


def test_a_start_with_a_negative_yield_is_repaired():
    assert templfit.fit(model_of(counting(5, 10, -25))).values["mu"] == pytest.approx(3)
    with pytest.raises(templfit.FitError, match="channel 'sr' bin 0"):
        templfit.fit(model_of(counting(5, 10, -25)), fixed=["mu"])


def test_events_without_background_give_a_limit_but_no_significance():
    model = model_of(workspace({"sr": ([2], sample("s", [1.5], MU))}))
    limit = templfit.upper_limit(model)
    # On the Asimov data, which are empty, the statistic is twice the signal.
    assert limit.expected[2] == pytest.approx(1.959964**2 / 3, rel=1e-5)
    assert limit.observed == pytest.approx(counting_limit(2, 1.5, 0), rel=1e-5)
    assert warned(limit, "bin 0")
    assert warned(limit, "toys")
    with pytest.raises(templfit.FitError, match=r"no finite significance.*bin 0"):
        templfit.significance(model)


def test_many_events_need_no_toys():
    assert not templfit.hypotest(model_of(counting(100, 10, 100))).warnings


def test_a_staterror_on_a_negative_yield_has_a_width():
    samples = sample("s", [50], MU), sample("i", [-20], modifier("stat", "staterror", [9])), sample("b", [200])
    assert templfit.fit(model_of(workspace({"sr": ([230], *samples)}))).errors["mu"] == pytest.approx(
        (230 + 81) ** 0.5 / 50
    )


def test_one_staterror_name_in_two_channels_is_independent():
    def channel(name, error):
        return [120], sample("s", [20], MU), sample(name, [100], modifier("stat", "staterror", [error]))

    fit = templfit.fit(model_of(workspace({"a": channel("x", 5), "b": channel("y", 20)})))
    assert fit.errors["mu"] ** -2 == pytest.approx(400 / 145 + 400 / 520)


def test_a_normsys_factor_of_zero_is_accepted():
    with pytest.warns(templfit.TemplfitWarning, match="rare"):
        model = model_of(counting(30, 10, 20, normsys("rare", 2, 0)))
    assert [model.yields({"rare": t})["sr"][0] for t in (-2, -1, 0, 1)] == pytest.approx([10, 10, 30, 50])


def test_yields_and_constraints_over_a_wide_range():
    tight = modifier("tight", "shapesys", [1e3, 0, 0])  # tau = 1e12
    channel = ([1e9 + 2e5, 0, 0], sample("s", [1e5, 0, 0], MU), sample("b", [1e9, 1e-6, 0], tight))
    fit = templfit.fit(model_of(workspace({"sr": channel, "empty": ([0], sample("nothing", [0]))})))
    assert fit.values["mu"] == pytest.approx(2, rel=1e-7)
    assert fit.errors["mu"] == pytest.approx((1e9 + 2e5 + 1e6) ** 0.5 / 1e5, rel=1e-6)


@pytest.mark.parametrize("signal", [1e-6, 1e6])
def test_a_poi_of_any_scale(signal):
    fit = templfit.fit(model_of(counting(130.5, signal, 100)))
    assert [fit.values["mu"] * signal, fit.errors["mu"] * signal] == pytest.approx([30.5, 130.5**0.5], rel=1e-6)


def test_degenerate_parameters_get_no_error():
    a, b = modifier("a", "normfactor"), modifier("b", "normfactor")
    channels = {"sr": ([150], sample("s", [10], MU), sample("b", [50], a, b)), "cr": ([400], sample("b", [200], a, b))}
    fit = templfit.fit(model_of(workspace(channels)))
    assert fit.degenerate == ("a", "b")
    assert np.isnan([fit.errors["a"], fit.errors["b"], fit.covariance["a", "mu"]]).all()
    assert fit.errors["mu"] == pytest.approx((150 + 400 / 16) ** 0.5 / 10, rel=1e-5)
    assert warned(fit, "a, b")


def test_a_poi_without_effect_has_no_limit():
    with pytest.raises(templfit.FitError, match="no limit"):
        templfit.upper_limit(model_of(counting(100, 0, 100)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3, 13))
def test_no_peer_finds_a_lower_minimum(seed):
    assert compare(seed) is None


def test_limits_where_a_free_background_hides_a_small_signal():
    """The background can shrink to make room, so the Asimov statistic is 0 until the signal alone is too large."""
    limit = templfit.upper_limit(model_of(counting(60, 10, 50, modifier("k", "normfactor"))))
    assert list(limit.expected) == sorted(limit.expected)
    assert deviance(10 * limit.expected[2], 60) == pytest.approx(1.959964**2, rel=1e-4)
