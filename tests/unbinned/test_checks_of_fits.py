"""Goodness of fit, yields in windows and projections, where the events or the pdf are not the simplest."""

import numpy as np
import pytest
from scipy import stats

import templfit
from templfit import unbinned as u

X = u.Observable("x", 0, 1)
Y = u.Observable("y", 0, 1)


def test_goodness_of_fit_in_a_union_of_boxes():
    pdf = u.Product([u.Exponential(X, u.Parameter("c", 0, -5, 5)), u.Uniform(Y)])
    corner = [{"x": (0.5, 1)}, {"y": (0.5, 1)}]

    def p_value(x, y):
        inside = (x > 0.5) | (y > 0.5)
        return templfit.gof(pdf.model({"x": x[inside], "y": y[inside]}, ranges=corner)).p_value

    x, y = np.random.default_rng(0).uniform(size=(2, 4000))
    assert p_value(x, y) > 0.01
    assert p_value(x, y**1.5) < 1e-6


def test_yields_and_projections_with_two_conditions():
    time = u.Observable("t", 0, 12)
    error = u.Observable("e", 0.02, 0.15)
    start = u.Observable("s", 0, 2)
    pdf = u.Truncated(u.Decay(time, u.Parameter("tau", 1.5, 1, 2), resolution=error), time, low=start, name="cut")
    rng = np.random.default_rng(0)
    events = pdf.sample(given={"e": rng.uniform(0.02, 0.15, 5000), "s": rng.uniform(0, 2, 5000)})
    model = pdf.model(events, conditional=[error, start])
    decay = stats.exponnorm(templfit.fit(model).values["tau"] / events["e"], 0, events["e"])
    edges = np.linspace(0, 3, 11)
    below = decay.cdf(np.maximum(edges[:, None], events["s"])) / (decay.cdf(12) - decay.cdf(events["s"]))
    exact = np.diff(below.sum(axis=1))

    in_window = templfit.yields(model, ranges={"t": (0, 0.3)}).row("cut", "cut")["total"]
    assert in_window == pytest.approx(exact[0], rel=1e-5)
    (panel,) = templfit.project(model, bins=10, ranges={"t": (0, 3)}).panels
    assert np.abs((panel["expected"] - exact) / np.sqrt(exact)).max() < 0.15


@pytest.mark.parametrize(("mean", "width"), [(5280, 15), (0, 1e-3)])
def test_a_pdf_alone_on_an_infinite_range_is_drawn_where_it_lies(mean, width):
    (panel,) = templfit.project(u.Gaussian(u.Observable("x", -np.inf, np.inf), mean, width)).panels
    assert (panel["edges"][[0, -1]] - mean) / width == pytest.approx([-3, 3], abs=0.5)
    assert panel["curve"] == pytest.approx(stats.norm.pdf(panel["x"], mean, width))
    assert np.isnan(panel["data"]).all()


def test_goodness_of_fit_allows_for_the_size_of_a_simulation():
    rng = np.random.default_rng(0)
    simulated = dict(zip("xy", rng.uniform(size=(2, 10_000)), strict=True))
    pdf = u.Simulated.of(u.Formula(1 + u.Parameter("k", 0, -0.9, 2) * X * Y), simulated)
    x, y = rng.uniform(size=(2, 10_000))
    assert 0.01 < templfit.gof(pdf.model({"x": x, "y": y})).p_value < 0.99
    assert templfit.gof(pdf.model({"x": x, "y": y**1.3})).p_value < 1e-4


def test_a_simultaneous_pdf_says_how_to_get_events():
    both = u.Simultaneous(u.Category("c", ["a", "b"]), {"a": u.Uniform(X), "b": u.Uniform(Y)})
    with pytest.raises(templfit.InputError, match=r"templfit\.generate"):
        both.sample(100, seed=1)
