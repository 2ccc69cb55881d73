"""Decays with their resolutions and acceptances, against numerical convolutions and SciPy's splines."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import BSpline

import templfit
from templfit import unbinned as u

T = u.Observable("t", -2, 9)
ERROR = u.Observable("error", 0.05, 0.6)
TAG = u.Category("tag", {"B0bar": -1, "B0": 1})
TIMES = np.array([-1.1, -0.2, 0.3, 1.7, 4.2, 8.5])
KNOTS = [-1, 0.2, 0.6, 1.5, 4, 8]
HEIGHTS = [0.5, 0.6, 0.9, 1.3, 1.0, 1.2, 0.8, 0.7]
NODES, WEIGHTS = np.polynomial.legendre.leggauss(16)


def rule(edges):
    edges = np.unique(edges)
    halves = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + halves * (NODES + 1)).ravel(), (halves * WEIGHTS).ravel()


def spline(t, knots=KNOTS, heights=HEIGHTS):
    curve = BSpline(np.pad(knots, 3, "edge"), np.array(heights, float), 3)
    inside = np.clip(t, knots[0], knots[-1])
    return curve(inside) + curve(inside, 1) * (t - inside)


def convolved(shape, resolution):
    true, weights = rule(np.linspace(-30, 30, 61))
    return lambda t: resolution(np.subtract.outer(t, true)) @ (shape(true) * weights)


def normalised(function, t=TIMES, edges=(-2, 0, 2, 6, 9, *KNOTS)):
    nodes, weights = rule(edges)
    return function(t) / (function(nodes) @ weights)


def falling(tau):
    return lambda t: np.exp(-abs(t) / tau) * (t > 0)


def with_tail(life, sigma, side=1, mean=0.0):
    return lambda t: stats.exponnorm.pdf(side * (t - mean), life / sigma, 0, sigma)


def test_a_spline_is_that_of_scipy():
    pdf = u.Spline(T, KNOTS, HEIGHTS)
    assert pdf.density(TIMES) == pytest.approx(normalised(spline), rel=1e-12)


# A tail as long as the lifetime makes the closed form 0 / 0.
@pytest.mark.parametrize("life", [0.4, 1.5, 1.501, 1.502])
@pytest.mark.parametrize("side", [1, -1])
def test_a_resolution_with_a_tail_and_an_acceptance(life, side):
    tail = u.Decay(T, life, bias=0.1, resolution=0.4, sides="positive" if side > 0 else "negative")
    smearing = u.Sum([tail, u.Gaussian(T, -0.2, 0.7)], fractions=[0.8])
    pdf = u.Decay(T, 1.5, smearing=smearing, acceptance=u.Spline(T, KNOTS, HEIGHTS))
    smeared = convolved(
        falling(1.5), lambda t: 0.8 * with_tail(life, 0.4, side, 0.1)(t) + 0.2 * stats.norm.pdf(t, -0.2, 0.7)
    )
    assert pdf.density(TIMES) == pytest.approx(normalised(lambda t: smeared(t) * spline(t)), rel=1e-8)


def test_derivatives_where_the_tail_is_as_long_as_the_lifetime():
    tail = u.Decay(T, u.Parameter("life", 1.5), resolution=0.4)
    model = u.Decay(T, u.Parameter("tau", 1.5), smearing=tail).model(TIMES)

    def nll(tau, life):
        return -np.log(normalised(convolved(falling(tau), with_tail(life, 0.4)))).sum()

    channel = model.terms.events.channels[0]
    gradient, hessian = channel.derivatives(model.parameters.inits, model.observed.event_sets[0], 0.0, True)
    up, middle, down = (nll(1.5 + step, 1.5) for step in (1e-3, 0, -1e-3))
    assert gradient == pytest.approx([(up - down) / 2e-3] * 2, rel=1e-5)
    assert np.diag(hessian) == pytest.approx([(up - 2 * middle + down) / 1e-6] * 2, rel=1e-4)


@pytest.mark.parametrize("sigma", [1e-7, 1e-3, 0.05, 1, 12, 300])
@pytest.mark.parametrize("tau", [0.02, 1.5, 14, 5000])
def test_the_integral_with_an_acceptance_keeps_its_digits(sigma, tau):
    """The density at the nodes needs no integral but the norm."""
    pdf = u.Decay(T, tau, resolution=sigma, acceptance=u.Spline(T, KNOTS, HEIGHTS))
    near_zero = np.outer([sigma, tau], [-8, -4, -2, 0, 2, 4, 8, 16, 32]).clip(-2, 9).ravel()
    nodes, weights = rule([-2, 9, *KNOTS, *near_zero, *np.geomspace(1e-7, 9, 20)])
    assert pdf.density(nodes) @ weights == pytest.approx(1, abs=2e-10)


@pytest.mark.parametrize("resolution", [0, 0.4])
def test_oscillations_with_an_acceptance(resolution):
    acceptance = u.Spline(T, KNOTS, HEIGHTS)
    keywords = {"resolution": resolution, "sides": "both", "acceptance": acceptance}
    pdf = u.GeneralDecay(T, 1.5, 0.2, 1, 0.3, 0.4, -0.5, 2, **keywords)

    def shape(t):
        mixing = np.cosh(0.1 * t) + 0.3 * np.sinh(0.1 * t) + 0.4 * np.cos(2 * t) - 0.5 * np.sin(2 * t)
        return np.exp(-abs(t) / 1.5) * mixing

    smeared = convolved(shape, stats.norm(0, resolution).pdf) if resolution else shape
    assert pdf.density(TIMES) == pytest.approx(normalised(lambda t: smeared(t) * spline(t)), rel=1e-9)


MODELS = ["t[-2,9]", "error[0.05,0.6]", "tag[B0=1,B0bar=-1]", "GaussModel::core(t,0.1,0.5)", "TruthModel::exact(t)"]


@pytest.mark.parametrize(
    ("arguments", "resolution"),
    [
        ("0.4,0.7", with_tail(0.7, 0.4, -1)),
        ("0.4,0.7,1", with_tail(0.7, 0.4, -1)),
        ("0.4,0.7,false,Flipped", with_tail(0.7, 0.4)),
        ("0.8,1.4,error,0,Normal", with_tail(0.7, 0.4, -1)),
        ("0.8,0.7,error,1,0,Flipped", with_tail(0.7, 0.4)),
        ("0.2,0.8,0.35,error,error,2", with_tail(0.7, 0.4, -1, 0.1)),
    ],
)
def test_the_constructors_of_gexp_model(arguments, resolution):
    shapes = u.factory([*MODELS, f"Decay::p(t,1.5,GExpModel::r(t,{arguments}),SingleSided)"])
    pdf = shapes.pdf("p", ["t", "error"])
    found = pdf.density({"t": TIMES}, given={"error": 0.5} if "error" in arguments else None)
    assert found == pytest.approx(normalised(convolved(falling(1.5), resolution)), rel=1e-9)


def test_a_cp_eigenstate_under_a_sum_with_the_truth():
    decay = "BCPEffDecay::p(t,tag,1.5,0.5,0.1,-1,0.9,0.7,1.1,0.02,AddModel::r({core,exact},{0.7}),DoubleSided)"
    pdf = u.factory([*MODELS, decay]).pdf("p", ["t"])

    def shape(t):
        return np.exp(-abs(t) / 1.5) * (0.98 * 0.905 + 0.8 * 0.63 * np.sin(0.5 * t) - 0.8 * 0.095 * np.cos(0.5 * t))

    smeared = convolved(shape, stats.norm(0.1, 0.5).pdf)
    right = normalised(lambda t: 2 * 0.7 * smeared(t) + 0.3 * shape(t))  # ROOT counts a Gaussian twice.
    assert pdf.density({"t": TIMES}, given={"tag": "B0"}) == pytest.approx(right, rel=1e-9)


def test_a_workspace_with_tails_and_a_cp_eigenstate():
    """``data/make_decays.py`` has its statements."""
    model = templfit.load(Path(__file__).with_name("data") / "decays.root", pdf="p", dataset="data").model()

    def wave(t):
        return 0.63 * np.sin(0.5 * t) - 0.095 * np.cos(0.5 * t)

    def shape(tag):
        return lambda t: np.exp(-abs(t) / 1.5) * ((1 - 0.02 * tag) * 0.905 + tag * 0.8 * wave(t))

    def resolution(t):
        return 0.6 * with_tail(0.7, 0.4, -1, 0.1)(t) + 0.4 * with_tail(0.9, 0.5)(t)

    plus, minus = (convolved(shape(tag), resolution) for tag in (1, -1))
    right = normalised(lambda t: plus(t) + minus(t)) * plus(TIMES) / (plus(TIMES) + minus(TIMES))
    assert model.twice_nll() == pytest.approx(-2 * np.log(right).sum())


def test_a_fit_with_a_floating_acceptance_is_drawn_saved_and_fitted(tmp_path):
    heights = [u.Parameter("early", 0.5, 0.1, 3), 0.8, 1, 1, u.Parameter("late", 0.7, 0.1, 3)]
    smearing = u.Sum(
        [u.Gaussian(T, 0, u.Parameter("scale", 1.1, 0.5, 3) * ERROR), u.Decay(T, 0.4, resolution=ERROR)],
        fractions=[0.8],
    )
    pdf = u.Decay(T, 1.5, smearing=smearing, acceptance=u.Spline(T, [-2, 1, 9], heights))
    events = pdf.sample(given={"error": np.linspace(0.1, 0.5, 600)})
    pdf.workspace(events, conditional=[ERROR]).save(tmp_path / "decay.json")
    assert json.loads((tmp_path / "decay.json").read_text())["unbinned"][0]["pdf"]["acceptance"]["knots"] == [-2, 1, 9]
    model = templfit.load(tmp_path / "decay.json").model()
    alone = [
        pdf.density({"t": t}, given={"error": error})
        for t, error in zip(events["t"][:9], events["error"], strict=False)
    ]
    assert pdf.density({"t": events["t"]}, given={"error": events["error"]})[:9] == pytest.approx(alone, rel=1e-9)
    fit = templfit.fit(model)
    # So few events leave the first height at a bound, so the truth is judged by its likelihood.
    assert 0 < model.twice_nll() - fit.twice_nll < stats.chi2.isf(1e-3, 3)
    assert abs(fit.values["scale"] - 1.1) < 4 * fit.errors["scale"]


def test_asimov_data_and_integrals_of_a_decay_with_an_acceptance():
    smearing = u.Decay(T, 0.4, resolution=0.3)
    pdf = u.Decay(T, u.Parameter("tau", 1.5, 0.5, 3), smearing=smearing, acceptance=u.Spline(T, KNOTS, HEIGHTS))
    model = pdf.model(TIMES)
    fit = templfit.fit(model, data=templfit.asimov(model, {"tau": 2}))
    assert fit.values["tau"] == pytest.approx(2, abs=1e-4)
    nodes, weights = rule([0.2, 0.6, 1.5, 3])
    smeared = convolved(falling(1.5), with_tail(0.4, 0.3))
    assert pdf.integral((0.2, 3)) == pytest.approx(normalised(lambda t: smeared(t) * spline(t), nodes) @ weights)


def test_hs3_has_plain_decays_under_gaussians():
    sigma = u.Parameter("sigma", 0.5, 0.1, 2)
    smearing = u.Sum([u.Gaussian(T, 0.1, sigma), u.Gaussian(T, 0, 0)], fractions=[0.7])
    document = templfit.convert(u.Decay(T, 1.5, smearing=smearing).workspace(TIMES), to="hs3")
    smeared = convolved(falling(1.5), stats.norm(0.1, 0.5).pdf)
    right = normalised(lambda t: 0.7 * smeared(t) + 0.3 * falling(1.5)(t))
    assert templfit.load(document).model().twice_nll() == pytest.approx(-2 * np.log(right).sum())
    for other in ({"smearing": u.Decay(T, 0.3)}, {"bias": -3}, {"acceptance": u.Spline(T, KNOTS, HEIGHTS)}):
        with pytest.raises(templfit.InputError, match="cannot express this decay"):
            templfit.convert(u.Decay(T, sigma, **other).workspace(TIMES), to="hs3")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: u.Spline(T, [0, 1, 2], [1, 1, 1]), "3 knots need 5 coefficients"),
        (lambda: u.Spline(T, [0, 2, 1], [1] * 5), "the knots must increase"),
        (lambda: u.Decay(T, 1, acceptance=u.Spline(ERROR, [0, 1], [1] * 4)), "the same x"),
        (lambda: u.Decay(T, 1, smearing=u.Landau(T, 0, 1)), "convolve with the landau pdf"),
        (lambda: u.Decay(T, 1, resolution=1, smearing=u.Gaussian(T, 0, 1)), "not both"),
    ],
)
def test_what_does_not_fit_together_is_refused(make, cause):
    with pytest.raises(templfit.InputError, match=cause):
        make()
