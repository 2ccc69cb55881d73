"""Pdfs in bins, which the engine runs from a trace, against their definitions in NumPy and against closed forms."""

import numpy as np
import pytest
from models import matrix_of
from scipy import integrate, stats
from shapes import SHAPES, shape

import templfit
from templfit.likelihood.analytic.bins import PdfBins

EDGES = np.array([0.5, 1, 2, 2.5, 3.5, 4, 4.5, 5.5, 7, 9.5])
CENTRES = (EDGES[1:] + EDGES[:-1]) / 2
ONE_AXIS = [kind for kind in SHAPES if shape(kind, [1.5] * 4).observables == {"x"} and kind != "python"]
COMMON = {"gaussian", "crystal_ball", "double_crystal_ball", "exponential", "bernstein", "chebychev", "formula"}


def model_of(pdf, at_centres, edges=EDGES, **starts):
    sample = {"name": "s", "pdf": pdf, "at_centres": at_centres, "data": [100], "modifiers": []}
    settings = [{"name": name, "inits": [value], "bounds": [[-50, 50]]} for name, value in starts.items()]
    document = {
        "channels": [{"name": "c", "axes": [{"name": "x", "edges": edges.tolist()}], "samples": [sample]}],
        "observations": [{"name": "c", "data": [7] * (len(edges) - 1)}],
        "measurements": [{"name": "fit", "config": {"poi": "", "parameters": settings}}],
        "version": "templfit-1",
    }
    return templfit.load(document).model()


def refuse_python(monkeypatch):
    monkeypatch.setattr(PdfBins, "evaluate", lambda *_: pytest.fail("the pdf was evaluated in Python"))


@pytest.mark.parametrize("at_centres", [True, False])
@pytest.mark.parametrize("kind", ONE_AXIS)
def test_yields_and_derivatives_away_from_the_traced_point(kind, at_centres, monkeypatch):
    pdf = shape(kind, [1.5, 1.4, 1.6, 1.3])
    starts = {name: item.value for name, item in pdf.variables.items() if name != "x"}
    model = model_of(pdf.spec(), at_centres, **starts)
    if kind in COMMON:
        refuse_python(monkeypatch)
    values = {name: value for name, value in zip("abcd", (1.23, 1.71, 1.37, 1.55), strict=True) if name in starts}
    shares = pdf.density(CENTRES, values) * np.diff(EDGES) if at_centres else np.diff(pdf.cdf(EDGES, values))
    events = 100 * (pdf.total(pdf.scope(values)) if pdf.extended else 1)
    assert model.yields(values)["c"] == pytest.approx(events * shares, rel=1e-8, abs=1e-10)
    if not values:
        return
    free = model.parameters.positions(list(values))
    x = model.parameters.vector(values)[None]
    gradient, curvature = model.evaluate(x, model.observed).derivatives(True)
    up, down = (model.evaluate(x + step * np.eye(x.size)[free], model.observed) for step in (1e-5, -1e-5))
    assert gradient[0, free] == pytest.approx((up.value - down.value) / 2e-5, rel=1e-5, abs=1e-4)
    hessian = (up.gradient() - down.gradient()) / 2e-5
    assert matrix_of(curvature, 1 + 2 * np.abs(hessian).sum())[free] == pytest.approx(hessian, rel=1e-4, abs=2e-3)


@pytest.mark.parametrize("slope", [-40, -3, -0.11, -1e-9, 0, 1e-4, 0.12, 25])
def test_an_exponential_of_any_slope_stays_in_the_engine(slope, monkeypatch):
    model = model_of({"type": "exponential", "x": "x", "c": "k"}, True, k=-0.3)
    refuse_python(monkeypatch)
    area = integrate.quad(lambda x: np.exp(slope * x), 0.5, 9.5, epsabs=0, epsrel=1e-13)[0]
    expected = 100 * np.exp(slope * CENTRES) * np.diff(EDGES) / area
    assert model.yields({"k": slope})["c"] == pytest.approx(expected, rel=1e-11, abs=1e-40)


@pytest.mark.parametrize("width", [1.0, 0.1, 0.02, 1e-4])
def test_a_peak_that_the_first_panels_cannot_resolve_is_integrated_afresh(width):
    pdf = {"type": "formula", "expression": "1 + exp(-((x - m) / s)^2 / 2) / s"}
    model = model_of(pdf, True, m=5, s=2)
    peak = stats.norm(3.3333, width)
    area = 9 + np.sqrt(2 * np.pi) * (peak.cdf(9.5) - peak.cdf(0.5))
    expected = 100 * (1 + np.sqrt(2 * np.pi) * peak.pdf(CENTRES)) * np.diff(EDGES) / area
    assert model.yields({"m": 3.3333, "s": width})["c"] == pytest.approx(expected, rel=1e-8)


def test_a_range_far_in_a_tail_leaves_the_traced_branch():
    edges = np.linspace(0, 0.1, 6)
    model = model_of({"type": "gaussian", "x": "x", "mean": "m", "sigma": 1}, False, edges, m=0)
    for mean in (-45, 0.3, -45):
        expected = 100 * np.diff(stats.truncnorm(-mean, 0.1 - mean, mean).cdf(edges))
        assert model.yields({"m": mean})["c"] == pytest.approx(expected, rel=1e-8)
