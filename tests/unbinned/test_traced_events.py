"""The term of the events, as the engine runs it from a trace, against its definition in NumPy and a closed form."""

import pickle

import numpy as np
import pytest
from scipy import stats
from shapes import SHAPES, X, shape

import templfit
from templfit import unbinned as u
from templfit.base import threads
from templfit.likelihood.events import Events
from templfit.likelihood.unbinned import routines
from templfit.likelihood.unbinned.channel import EventChannel

# These use tables that move with the parameters, Python, or integrals with moving edges.
IN_NUMPY = {"accepted decay", "kernel_estimate", "python", "multivariate_gaussian"}
IN_NUMPY |= {kind for kind in SHAPES if kind.endswith(("spline", "_morph", "convolution"))}


def channel_of(model):
    return model.terms.events.channels[0]


def compare(channel, x, events, softness):
    """Returns whether the engine gave all results."""
    with np.errstate(all="ignore"):
        found = [channel._routines.value(x, events, softness)]
        if found[0] is not None:
            assert found[0] == pytest.approx(channel._value_in_numpy(x, events, softness), rel=1e-9, nan_ok=True)
        for exact in (False, True):
            found.append(channel._routines.derivatives(x, events, softness, exact))
            if found[-1] is not None:
                expected = channel._derivatives_in_numpy(x, events, softness, exact, 1)
                for ours, theirs in zip(found[-1], expected, strict=True):
                    assert ours == pytest.approx(theirs, rel=1e-7, abs=1e-7)
    return None not in found


def refuse_numpy(monkeypatch):
    for name in ("_value_in_numpy", "_derivatives_in_numpy"):
        monkeypatch.setattr(EventChannel, name, lambda *_: pytest.fail("the events were evaluated in NumPy"))


@pytest.mark.parametrize("kind", SHAPES)
def test_every_shape_away_from_the_traced_point(kind):
    rng = np.random.default_rng(1)
    pdf = shape(kind, [1.5, 1.4, 1.6, 1.3])
    given = {"x": rng.uniform(1, 9, 150)} if kind == "efficiency" else {}
    columns = pdf.sample(150, seed=1, given=given)
    model = pdf.model(columns, conditional=list(given))
    channel = channel_of(model)
    in_engine = []
    for softness, weights in [(0.0, None), (0.0, rng.normal(1, 1, 150)), (1e-5, None), (0.1, rng.uniform(0, 2, 150))]:
        x = model.parameters.vector({name: rng.uniform(1.2, 1.8) for name in "abcd" if name in pdf.variables})
        in_engine.append(compare(channel, x, Events(columns, weights), softness))
    assert all(in_engine) or kind in IN_NUMPY, in_engine


def peak_on_steps():
    mean = u.Parameter("mean", 5, 2, 8)
    width = u.Parameter("width", 0.7, 0.1, 3)
    rate = u.Parameter("rate", 1, -5, 50)
    lumi = u.Parameter("lumi", 1, 0.1, 3)
    steps = u.Histogram(X, [0, 2, 3, 7, 10], [1, 5, 3, 2])
    return u.Sum([u.Gaussian(X, mean, width * lumi), steps], yields=[20 * rate * lumi**2, 100 * lumi])


@pytest.mark.parametrize("count", [0, 1, 127, 128, 129, 1000])
@pytest.mark.parametrize("rate", [2, 0, -0.1])
def test_any_number_of_events_gives_the_closed_form(count, rate, monkeypatch):
    x = np.random.default_rng(count).uniform(X.low, X.high, count)
    model = peak_on_steps().model({"x": [4.0]})
    channel = channel_of(model)
    point = model.parameters.vector({"mean": 4.5, "width": 0.8, "rate": rate, "lumi": 1.25})
    events = Events({"x": x})
    assert compare(channel, point, events, 0.0)
    refuse_numpy(monkeypatch)
    signal = 20 * rate * 1.25**2
    heights = np.array([1 / 2, 5, 3 / 4, 2 / 3])
    steps = heights[np.searchsorted([2, 3, 7], x)] / (heights @ [1.5, 1, 4, 2.5])
    densities = signal * stats.truncnorm.pdf(x, -4, 5, 4.5, 1) + 125 * steps
    expected = signal + 125 - np.log(densities).sum()
    assert channel.value(point, events, 0.0) - channel.offset(events) == pytest.approx(expected, rel=1e-12)


def test_many_events_are_taken_in_parts_whose_sum_does_not_depend_on_the_threads(monkeypatch):
    model = peak_on_steps().model({"x": [4.0]})
    channel = channel_of(model)
    point = model.parameters.vector({"mean": 4.5, "lumi": 1.25})
    columns = {"x": np.random.default_rng(0).uniform(X.low, X.high, 1000)}
    monkeypatch.setattr(routines, "_PART", 150)
    monkeypatch.setattr(threads, "_default_count", lambda: 3)
    assert compare(channel, point, Events(columns), 0.0)
    found = []
    for count in (1, 3):
        with threads.fit_threads(count):
            found.append(channel.derivatives(point, Events(columns), 0.0, True)[1])
    assert np.array_equal(*found)


def test_a_trace_serves_events_near_a_peak_though_its_trial_points_underflow():
    mean = u.Parameter("mean", 5, 0, 10)
    pdf = u.Sum([u.Gaussian(X, mean, 0.01), u.Gaussian(X, mean, 0.02)], fractions=[0.5])
    model = pdf.model(pdf.sample(200))
    assert compare(channel_of(model), model.parameters.inits, model.observed.event_sets[0], 0.0)


def test_events_are_compressed_state_by_state():
    rng = np.random.default_rng(0)
    tag = rng.choice([-1.0, 1.0], 5000, p=[0.3, 0.7])
    events = Events({"x": rng.normal(tag, 1), "tag": tag})
    few = events.coarse
    assert len(few) < 1000
    for state in (-1, 1):
        x = events.columns["x"][tag == state]
        chosen = few[few.columns["tag"] == state]
        moments = [chosen.weights @ chosen.columns["x"] ** power for power in range(3)]
        assert moments == pytest.approx([len(x), x.sum(), x @ x], rel=1e-3)


def test_the_cells_of_a_hunt_are_those_of_the_closed_form():
    model = peak_on_steps().model({"x": [4.0]})
    channel = channel_of(model)
    edges = np.array([0.5, 2, 3, 7, 9.5])
    points = np.array([model.parameters.vector({"mean": mean, "rate": 2}) for mean in (3.0, 6.0)])
    total, background = channel.traced_cells(channel.peaks, edges).at(points)
    steps = np.array([0.75, 5, 3, 2.5 * 2 / 3])
    assert background == pytest.approx(np.tile(100 * steps / steps.sum(), (2, 1)))
    for mean, signal in zip((3, 6), total - background, strict=True):
        below = stats.norm.cdf(edges, mean, 0.7)
        assert signal == pytest.approx(40 * np.diff(below) / np.ptp(below))


def test_toys_of_a_sum_follow_its_distribution():
    pdf = u.Sum([u.Gaussian(X, 5, 0.001), u.Uniform(X)], yields=[u.Parameter("n", 3000), 9000])
    x = templfit.generate(pdf.model({"x": [4.0]}), toys=1)[0]["data"]["x"]
    flat = stats.uniform(X.low, X.high - X.low)
    assert abs(len(x) - 12_000) < 500
    assert stats.kstest(x, lambda at: 0.25 * stats.norm.cdf(at, 5, 0.001) + 0.75 * flat.cdf(at)).pvalue > 0.01


def test_a_negative_density_is_a_wall_though_no_event_lies_there():
    model = peak_on_steps().model({"x": [1.0, 2.5, 9.0]})
    point = model.parameters.vector({"rate": -2})
    assert model.evaluate(point[None], model.observed).value[0] == np.inf


def test_numpy_stands_in_where_the_densities_underflow():
    mean = u.Parameter("mean", 5, 0, 10)
    width = u.Parameter("width", 1, 0.001, 3)
    model = u.Sum([u.Gaussian(X, mean, width), u.Gaussian(X, mean, width / 2)], fractions=[0.5]).model({"x": [9.0]})
    (events,) = model.observed.event_sets
    with np.errstate(all="ignore"):
        value = channel_of(model).value(model.parameters.vector({"width": 0.05}), events, 0.0)
    assert value - channel_of(model).offset(events) == pytest.approx(np.log(2) - stats.norm.logpdf(9, 5, 0.05))


def test_fit_ranges_and_fixed_parameters():
    mean = u.Parameter("mean", 5, 2, 8)
    width = u.Parameter("width", 1, fixed=True)
    pdf = u.Sum([u.Gaussian(X, mean * width, width), u.Exponential(X, -mean / 20)], fractions=[mean / 10])
    model = pdf.model(pdf.sample(300), ranges={"x": [(1, 4), (6, 9)]})
    x = model.parameters.vector({"mean": 4.4, "width": 1.2})
    assert compare(channel_of(model), x, model.observed.event_sets[0], 0.0)


def test_each_choice_of_an_envelope_has_its_trace():
    slope = u.Parameter("slope", 0.3, 0, 2)
    pdf = u.Envelope([u.Exponential(X, -slope), u.Polynomial(X, [slope])])
    model = pdf.model(pdf.sample(50))
    for choice in (1, 0, 1):
        x = model.parameters.vector({"choice": choice, "slope": 0.5})
        assert compare(channel_of(model), x, model.observed.event_sets[0], 0.0)


def test_a_fit_stays_in_the_engine_and_the_model_can_then_be_sent(monkeypatch):
    x = np.random.default_rng(0).normal(5, 0.3, 500)
    model = u.Gaussian(X, u.Parameter("mean", 4.9, 4, 6), u.Parameter("width", 0.4, 0.1, 1)).model({"x": x})
    refuse_numpy(monkeypatch)
    for _ in range(2):
        values = templfit.fit(model).values
        assert [values["mean"], values["width"]] == pytest.approx([x.mean(), x.std()], abs=1e-5)
        model = pickle.loads(pickle.dumps(model))


def test_a_fit_finds_a_minimum_on_the_corner_of_a_yield():
    """The yield is 100 + 20 |shift| for 50 events, so the minimum is at 0, where -ln L has no slope."""
    shift = u.Parameter("shift", 0.7, -3, 3)
    pdf = u.Extended(u.Uniform(X), u.formula("100 + 20 * abs(shift) + shift", shift))
    fit = templfit.fit(pdf.model({"x": np.linspace(1, 9, 50)}))
    assert fit.values["shift"] == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("width", [0.02, 0.3])
def test_asimov_nodes_of_a_fine_histogram_are_few_and_serve_a_peak_without_a_yield(width):
    edges = np.linspace(X.low, X.high, 301)
    contents = np.random.default_rng(0).uniform(1, 2, 300)
    pdf = u.Sum(
        [u.Gaussian(X, 5, width), u.Histogram(X, edges, contents)], yields=[u.Parameter("n", 0), contents.sum()]
    )
    model = pdf.model({"x": [4.0]})
    (events,) = model.terms.events.expect(model.parameters.inits[None], model.observed).event_sets
    assert len(events) < 1500
    overlap = events.weights @ stats.norm.pdf(events.columns["x"], 5, width)
    assert overlap == pytest.approx((contents / np.diff(edges)) @ np.diff(stats.norm.cdf(edges, 5, width)), rel=1e-7)


@pytest.mark.parametrize(
    ("text", "is_watched"), [("exp(-a * x) + 2 * exp(-x)", False), ("exp(-x) + a", True), ("exp(-x) - 1e-9", True)]
)
def test_only_a_formula_that_can_be_negative_is_watched(text, is_watched):
    pdf = u.Formula(u.formula(text, X, *([u.Parameter("a", 1)] if "a" in text else [])))
    assert pdf.may_be_negative(pdf.scope()) == is_watched


@pytest.mark.parametrize(
    ("slope", "events", "is_constrained", "is_swept"),
    [
        ("0.2 * t", "cosh(0.3 * t)", True, False),
        ("0.2 * t", "cosh(0.3 * t)", False, True),
        ("0.001 * t", "cosh(0.3 * t)", True, True),
        ("0.2", "cosh(0.3 * t)", True, True),
    ],
)
def test_a_yield_that_turns_back_is_swept_unless_its_shape_moves_on(slope, events, is_constrained, is_swept):
    t = u.Parameter("t", 0, -2, 2, sigma=1 if is_constrained else None)
    shape = u.Formula(u.formula(f"exp(({slope}) * x)", X, *([t] if "t" in slope else [])))
    model = u.Extended(shape, u.formula(f"100 * {events}", t)).model({"x": [4.0]})
    assert bool(model.sweeps) == is_swept


def test_a_python_function_may_change_between_evaluations():
    state = {"slope": 0.0}
    model = u.Function(lambda x, a: a + state["slope"] * x, [X, u.Parameter("a", 1)]).model({"x": [1.0]})
    x = model.parameters.inits[None]
    flat = model.evaluate(x, model.observed).value[0]
    state["slope"] = 1.0
    assert model.evaluate(x, model.observed).value[0] - flat == pytest.approx(np.log(3))
