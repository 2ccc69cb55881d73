"""Pulls, breakdowns, impacts on several POIs and bias studies, against closed forms and SciPy."""

import numpy as np
import pytest
from models import MU, deviance, model_of
from scipy import optimize

import templfit
from templfit import unbinned as u
from validation.random_models import modifier, sample, workspace

SHIFTS = {"a": 12.0, "b": 5.0}


def shifting(name, nominal, shift):
    nominal = np.array(nominal, float)
    return modifier(name, "histosys", {"hi_data": (nominal + shift).tolist(), "lo_data": (nominal - shift).tolist()})


def one_bin(count=160, background=100):
    """The yield is 40 mu + background + 12 a + 5 b."""
    shifts = [shifting(name, [background], shift) for name, shift in SHIFTS.items()]
    return templfit.load(workspace({"sr": ([count], sample("s", [40], MU), sample("bkg", [background], *shifts))}))


def profile(count, mean, width):
    """-2 ln L and the shift of the yield, when a Gaussian of this width is profiled."""
    if not width:
        return deviance(mean, count), 0.0
    fitted = max(np.roots([1, width**2 - mean, -count * width**2]))
    return deviance(fitted, count) + ((fitted - mean) / width) ** 2, fitted - mean


def errors(count, width):
    def above(change):
        return profile(count, count + 40 * change, width)[0] - 1

    return np.abs([optimize.brentq(above, 0, end) for end in (-2, 2)])


def test_pulls_of_one_bin():
    result = templfit.pulls(one_bin().model())
    _, shift = profile(160, 100, 13)
    slopes = np.array(list(SHIFTS.values()))
    covariance = np.linalg.inv(np.eye(2) + np.outer(slopes, slopes) * 160 / (100 + shift) ** 2)
    assert [item.name for item in result.pulls] == ["a", "b"]
    for k, item in enumerate(result.pulls):
        assert item.background.pull == pytest.approx(shift * slopes[k] / 13**2, abs=1e-5)
        assert item.background.constraint == pytest.approx(np.sqrt(covariance[k, k]), abs=1e-5)
        assert (item.free.pull, item.free.constraint) == pytest.approx((0, 1), abs=1e-5)
        assert item.correlation == pytest.approx(-slopes[k] / np.sqrt(160 + 13**2), abs=1e-5)
    assert (result["mu"].background.value, result["mu"].free.value) == pytest.approx((0, 1.5))
    assert result["a"].background.text().endswith(" !!")
    assert templfit.pulls(one_bin().model(), "b", poi_value=1.5)["b"].background.pull == pytest.approx(0, abs=1e-5)


def test_pulls_hide_a_blinded_parameter_that_is_no_poi():
    result = templfit.pulls(one_bin().model(blind="a"))
    assert np.isnan([result["a"].background.value, result["a"].free.pull]).all()
    assert "blinded" in result.text()


@pytest.mark.parametrize("count", [160, 105])
def test_a_breakdown_of_one_bin(count):
    result = templfit.breakdown(one_bin(count).model(), ["a"], ranges={"mu": (0, 2)}, points=5)
    total, without_a, statistical = (errors(count, width) for width in (13, 5, 0))
    assert result.bounds_lifted == (count == 105)
    assert list(result.parts) == ["a", "other systematics", "statistical"]
    assert result.total == pytest.approx(total, abs=1e-4)
    assert result["a"] == pytest.approx(np.sqrt(total**2 - without_a**2), abs=1e-4)
    assert result["other systematics"] == pytest.approx(np.sqrt(without_a**2 - statistical**2), abs=2e-4)
    assert result["statistical"] == pytest.approx(statistical, abs=1e-4)
    for step, width in zip(result.steps, (13, 5, 0), strict=True):
        wanted = [profile(count, 100 + 40 * mu, width)[0] for mu in np.linspace(0, 2, 5)]
        assert step.twice_delta_nll == pytest.approx(wanted, abs=2e-3)


def test_a_breakdown_freezes_at_the_best_fit():
    """The control region pulls "a" to 1, and the best mu stays within every interval."""
    control = sample("bkg", [1e6], shifting("a", [1e6], 1e5))
    signal_region = ([152], sample("s", [40], MU), sample("bkg", [100], shifting("a", [100], 12)))
    result = templfit.breakdown(model_of(workspace({"sr": signal_region, "cr": ([1.1e6], control)})), points=0)
    assert list(result.parts) == ["systematic", "statistical"]
    assert result.best == pytest.approx(1, abs=1e-3)
    assert result["statistical"] == pytest.approx(errors(152, 0), abs=1e-4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"groups": ["c"]}, "no parameter 'c'"),
        ({"groups": {"statistical": ["a"]}}, "its own part"),
        ({"ranges": {"a": (0, 1)}}, "scanned parameter"),
        ({"points": 1}, "points"),
    ],
)
def test_a_breakdown_refuses(options, words):
    with pytest.raises(templfit.InputError, match=words):
        templfit.breakdown(one_bin().model(), **options)


@pytest.mark.parametrize("method", ["refit", "covariance", "global"])
def test_impacts_on_two_pois(method):
    """Each POI has a bin of its own, and makes up for the shift in it."""
    channels = {
        name: (
            [160],
            sample("s", [40], modifier(name, "normfactor")),
            sample("bkg", [100], shifting("a", [100], shift)),
        )
        for name, shift in {"mu": 12, "nu": -4}.items()
    }
    both = templfit.load(workspace(channels)).model(poi=["mu", "nu"])
    result = templfit.impacts(both, method=method)
    assert (result["mu"]["a"].up, result["nu"]["a"].up) == pytest.approx((-0.3, 0.1), abs=1e-4)
    for name in result.pois:
        alone = templfit.impacts(both, poi=name, method=method)
        assert [item.name for item in result[name].impacts] == [item.name for item in alone.impacts]
        for item in alone.impacts:
            assert result[name][item.name][1:] == pytest.approx(item[1:], abs=1e-6, nan_ok=True)
        assert result[name].statistical == pytest.approx(np.sqrt(160) / 40, abs=1e-5)
    assert list(templfit.impacts(both, pois="nu", method=method).pois) == ["nu"]


def test_a_generator_with_more_background_gives_its_bias():
    fitted = model_of(workspace({"sr": ([0], sample("s", [40], MU), sample("bkg", [100]))}))
    result = templfit.study(fitted, {"mu": 2, "a": 1}, generator=one_bin(background=108).model(), toys=1000)
    summary = result.parameters["mu"]
    assert summary["truth"] == 2
    assert summary["bias"] == pytest.approx((8 + 12) / 40, abs=3 * summary["bias_error"])
    assert summary["spread"] == pytest.approx(np.sqrt(200) / 40, rel=0.07)


def test_a_generator_in_another_order_is_matched_by_name():
    model = one_bin().model()
    shifts = [shifting(name, [100], SHIFTS[name]) for name in "ba"]
    extra = modifier("A", "normfactor")
    channel = ([1], sample("bkg", [100], *shifts, extra), sample("s", [40], MU))
    result = templfit.study(model, {"mu": 2, "a": 1}, ["a", "mu"], generator=model_of(workspace({"sr": channel})))
    for summary in result.parameters.values():
        assert summary["bias"] == pytest.approx(0, abs=3 * summary["bias_error"])
        assert summary["pull_width"] == pytest.approx(1, abs=0.07)


def test_a_generator_that_does_not_match_is_refused():
    model = one_bin().model()
    with pytest.raises(templfit.InputError, match="no channel 'sr'"):
        templfit.study(model, generator=model_of(workspace({"cr": ([1], sample("s", [40], MU))})))
    with pytest.raises(templfit.InputError, match="the generator has no a"):
        templfit.study(model, None, "a", generator=model_of(workspace({"sr": ([1], sample("s", [40], MU))})))


def test_toys_of_one_pdf_of_an_envelope_fitted_with_another_or_with_all():
    x = u.Observable("x", -10, 10)
    mean = u.Parameter("mean", 0, -5, 5)
    model = u.Envelope([u.Gaussian(x, mean, 1), u.Gaussian(x, mean + 1, 2)]).model({"x": np.zeros(100)}, poi="mean")
    for fixed, bias in (({"choice": 0}, 1), (None, 0)):
        summary = templfit.study(model, {"choice": 1}, fixed=fixed, toys=12, workers=1).parameters["mean"]
        assert summary["bias"] == pytest.approx(bias, abs=3 * 0.2 / np.sqrt(12))
    with pytest.raises(templfit.InputError, match="takes the values 0 to 1"):
        templfit.study(model, {"choice": 2})
