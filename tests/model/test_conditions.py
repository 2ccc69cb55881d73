"""Norms that differ from event to event, and limits that do, against closed forms."""

import numpy as np
import pytest
from scipy import optimize, stats

import templfit
from templfit import unbinned as u
from templfit.model.pdfs.custom import Formula

X = u.Observable("x", 0, 5)
Y = u.Observable("y", 0, 4)
Z = u.Observable("z", 0, 1)
KIND = u.Category("kind", ["a", "b", "c"])
RATE = u.Parameter("rate", 1.2, 0.05, 9)
COUNT = 3000
RNG = np.random.default_rng(0)
EVENTS = {"x": RNG.uniform(0, 5, COUNT), "y": RNG.uniform(0, 4, COUNT), "z": RNG.random(COUNT)}
EVENTS["kind"] = RNG.integers(0, 3, COUNT)
EVENTS["y"][:200] = np.repeat([0, 1, 1.0005, 4], 50)

# The factor of the rate, as a formula and in NumPy.
FACTORS = {
    "1 + y^2": lambda y, z, kind: 1 + y**2,
    "1 + abs(y - 1.7)": lambda y, z, kind: 1 + abs(y - 1.7),
    "1 + (y > 0) + (y >= 1) * (y < 1.001)": lambda y, z, kind: 1.0 + (y > 0) + (y >= 1) * (y < 1.001),
    "1 + (y == 1)": lambda y, z, kind: 1 + (y == 1),
    "1 + exp(-((y - 1) / 0.001)^2)": lambda y, z, kind: 1 + np.exp(-(((y - 1) / 0.001) ** 2)),
    "2 + sin(300 * y)": lambda y, z, kind: 2 + np.sin(300 * y),
    "1 + y * z / 4": lambda y, z, kind: 1 + y * z / 4,
    "1 + y * kind": lambda y, z, kind: 1 + y * kind,
}


def falling(x, rate, low=0.0, high=5.0):
    return rate * np.exp(-rate * (x - low)) / -np.expm1(-rate * (high - low)) * (x >= low) * (x <= high)


@pytest.mark.parametrize("text", FACTORS)
def test_every_event_gets_its_own_norm(text):
    pdf = u.Formula(u.formula(f"exp(-rate * x * ({text}))", X, Y, Z, KIND, RATE))
    found = pdf.density({"x": EVENTS["x"]}, given={name: EVENTS[name] for name in pdf.observables - {"x"}})
    rates = 1.2 * FACTORS[text](EVENTS["y"], EVENTS["z"], EVENTS["kind"])
    assert found == pytest.approx(falling(EVENTS["x"], rates), rel=1e-8)


def test_bins_under_each_condition():
    pdf = u.Formula(u.formula("exp(-x * (1 + y))", X, Y))
    ends = np.linspace(0, 5, 7)[:, None]
    y = np.array([0, 0.5, 3])
    assert pdf.cdf({"x": ends}, given={"y": y}) == pytest.approx(np.expm1(-ends * (1 + y)) / np.expm1(-5 * (1 + y)))


def test_the_integrals_do_not_grow_with_the_events(monkeypatch):
    sizes = []
    raw = Formula.raw
    monkeypatch.setattr(Formula, "raw", lambda pdf, scope: sizes.append(np.size(value := raw(pdf, scope))) or value)
    pdf = u.Formula(u.formula("exp(-rate * x * (1 + y))", X, Y, RATE))
    pdf.density({"x": 1}, given={"y": np.linspace(0.1, 3.9, 200_000)})
    assert sum(sizes) < 5 * 200_000


def test_a_parameter_has_a_rough_effect_where_the_norm_is_smooth():
    size = u.Parameter("size", 0, -1, 1)
    pdf = u.Formula(u.formula("exp(-x * (1 + size * sin(20 * y)))", X, Y, size))
    model = pdf.model(EVENTS, conditional=[Y])

    def nll(value):
        return -np.log(falling(EVENTS["x"], 1 + value * np.sin(20 * EVENTS["y"]))).sum()

    gradient, hessian = model.terms.events.channels[0].derivatives(np.zeros(1), model.observed.event_sets[0], 0.0, True)
    assert gradient[0] == pytest.approx((nll(1e-4) - nll(-1e-4)) / 2e-4, rel=1e-5)
    assert hessian[0, 0] == pytest.approx((nll(1e-3) - 2 * nll(0) + nll(-1e-3)) / 1e-6, rel=1e-4)


def test_conditions_that_put_the_range_far_in_a_tail():
    y = np.linspace(0, 4, 300)
    pdf = u.Formula(u.formula("exp(-x - 400 * y)", X, Y))
    assert pdf.density({"x": 1}, given={"y": y}) == pytest.approx(falling(1, np.ones(300)), rel=1e-9)


SHAPE = u.Exponential(X, -RATE)
LIMITED = {
    "declared": u.Truncated(SHAPE, X, low=Y, high=4 + Z),
    "of a formula": u.Truncated(u.Formula(u.formula("exp(-rate * x)", X, RATE)), X, low=Y, high=4 + Z),
    "product": u.Product([u.Formula(u.formula("x > y && (x - z) / 2 <= 2", X, Y, Z)), SHAPE]),
    "formula": u.Formula(u.formula("exp(-rate * x) * (x > y) * (x < 4 + z)", X, Y, Z, RATE)),
    "curved step": u.Product([SHAPE, u.Formula(u.formula("(x^2 > y^2) * (x < 4 + z)", X, Y, Z))], [[], [Y, Z]]),
}


@pytest.mark.parametrize("way", LIMITED)
def test_a_fit_between_limits_for_each_event(way):
    rng = np.random.default_rng(1)
    low = rng.uniform(0, 2, 60)
    z = rng.choice([0.2, 0.9], 60)
    x = stats.truncexpon.rvs(4 + z - low, low, random_state=rng)
    model = LIMITED[way].model({"x": x, "y": low, "z": z}, conditional=[Y, Z])
    best = optimize.minimize_scalar(lambda rate: -np.log(falling(x, rate, low, 4 + z)).sum(), (0.5, 2))
    fit = templfit.fit(model)
    assert fit.values["rate"] == pytest.approx(best.x, abs=1e-4)
    assert model.twice_nll(fit.values) == pytest.approx(2 * best.fun)


@pytest.mark.parametrize("way", ["declared", "product"])
def test_events_are_drawn_between_their_limits(way):
    low = EVENTS["y"] / 2
    x = LIMITED[way].sample(given={"y": low, "z": EVENTS["z"]})["x"]
    levels = stats.truncexpon.cdf(x, 1.2 * (4 + EVENTS["z"] - low), low, 1 / 1.2)
    assert levels.min() > 0 and levels.max() < 1
    assert stats.kstest(levels, "uniform").pvalue > 0.01


def test_asimov_data_have_the_information_of_each_limit():
    low = np.repeat([0.0, 1.0, 2.5], 100)
    model = u.Truncated(SHAPE, X, low=Y).model({"x": low + 0.5, "y": low}, conditional=[Y])
    fit = templfit.fit(model, data=templfit.asimov(model))
    information = stats.truncexpon.var(1.2 * (5 - low), scale=1 / 1.2).sum()
    assert (fit.values["rate"], fit.errors["rate"]) == pytest.approx((1.2, information**-0.5), rel=1e-5)


def test_the_derivatives_of_a_limit_that_a_parameter_moves():
    shift = u.Parameter("shift", 0.3, 0, 1)
    events = {"x": np.array([2.0, 3.0, 4.5]), "y": np.array([0.5, 1.0, 2.0])}
    model = u.Truncated(u.Gaussian(X, 2, 1.5), X, low=Y + shift).model(events, conditional=[Y])

    def nll(value):
        return -stats.truncnorm.logpdf(events["x"], (events["y"] + value - 2) / 1.5, 2, 2, 1.5).sum()

    channel = model.terms.events.channels[0]
    gradient, hessian = channel.derivatives(model.parameters.inits, model.observed.event_sets[0], 0.0, True)
    assert gradient[0] == pytest.approx((nll(0.3001) - nll(0.2999)) / 2e-4, rel=1e-6)
    assert hessian[0, 0] == pytest.approx((nll(0.301) - 2 * nll(0.3) + nll(0.299)) / 1e-6, rel=1e-5)


@pytest.mark.parametrize(
    ("pdf", "limits", "cause"),
    [
        (SHAPE, {}, "needs low or high"),
        (SHAPE, {"low": X / 2}, "cannot use 'x'"),
        (SHAPE, {"low": 3, "high": 2}, "leave no range"),
        (u.Uniform(Z), {"low": Y}, "not an observable of its pdf"),
        (u.Extended(SHAPE, 10), {"low": Y}, "truncate each part"),
    ],
)
def test_limits_without_a_meaning_are_refused(pdf, limits, cause):
    with pytest.raises(templfit.InputError, match=cause):
        u.Truncated(pdf, X, **limits)
