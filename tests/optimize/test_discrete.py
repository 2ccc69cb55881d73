"""Discrete profiling against a fit of every combination of functions."""

import itertools

import numpy as np
import pytest

import templfit
from templfit import unbinned as u
from templfit.optimize import discrete
from validation.diphoton import diphoton


def indices_of(model):
    return [model.parameters.labels[position] for position in model.parameters.discrete]


def without_envelopes(document, choices):
    """The model with one function in each category, and the penalty of these in -2 ln L."""
    channels = []
    penalty = 0
    for channel, choice in zip(document["channels"], choices, strict=True):
        *signals, background = channel["samples"]
        channels.append(channel | {"samples": [*signals, background | {"pdf": background["pdf"]["pdfs"][choice]}]})
        penalty += (3, 1, 4, 2)[choice]
    return templfit.load(document | {"channels": channels}).model(), penalty


def test_categories_give_the_lowest_of_all_combinations():
    document = diphoton(3, processes=1, functions=2, bins=(20, 30), seed=2)
    combinations = {choices: without_envelopes(document, choices) for choices in itertools.product((0, 1), repeat=3)}
    model = templfit.load(document).model()
    for fixed in ({}, {"r": -2.0}):
        values = {
            choices: templfit.fit(plain, fixed=fixed).twice_nll + penalty
            for choices, (plain, penalty) in combinations.items()
        }
        fit = templfit.fit(model, fixed=fixed)
        assert fit.twice_nll == pytest.approx(min(values.values()), abs=1e-4)
        assert tuple(fit.values[name] for name in indices_of(model)) == min(values, key=values.get)


def tugging(categories, penalty):
    """Each category has a signal and a background of 1000 events in two bins, which see 550 and 500 events.

    The flat function leaves an excess for the signal. The other has a fixed step, and wants less signal.
    """

    def steps(*heights):
        return {"type": "histogram", "x": "x", "edges": [0, 1, 2], "contents": heights}

    channels = []
    for number in range(categories):
        envelope = {"type": "envelope", "pdfs": [steps(1, 1), steps(1.4, 1)], "index": f"i{number}"}
        norm = {"name": f"n{number}", "type": "normfactor", "data": None}
        samples = [
            {"name": "s", "data": [50, 0], "modifiers": [{"name": "mu", "type": "normfactor", "data": None}]},
            {"name": "b", "pdf": envelope | {"penalties": [penalty, 0]}, "data": [1000], "modifiers": [norm]},
        ]
        channels.append({"name": f"c{number}", "axes": [{"name": "x", "edges": [0, 1, 2]}], "samples": samples})
    settings = [{"name": "mu", "bounds": [[-10, 10]]}, *({"name": f"i{k}", "inits": [0]} for k in range(categories))]
    return {
        "channels": channels,
        "observations": [{"name": channel["name"], "data": [550, 500]} for channel in channels],
        "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": settings}}],
        "version": "templfit-1",
    }


@pytest.mark.parametrize("categories", [2, 3, 8])
def test_indices_that_gain_only_together(categories, monkeypatch):
    """Either function fits exactly if all categories have it, but they want very different signals."""
    monkeypatch.setattr(discrete, "_FEW_COMBINATIONS", 0)
    fit = templfit.fit(templfit.load(tugging(categories, penalty=0.3)).model())
    assert [fit.values[f"i{k}"] for k in range(categories)] == [1] * categories
    assert fit.values["mu"] == pytest.approx((550 - 1.4 * 500) / 50, abs=1e-3)


def test_a_region_has_a_piece_for_each_choice():
    result = templfit.interval(templfit.load(tugging(3, penalty=0.05)).model())
    (low, high) = result.pieces["mu"]
    assert low[0] < -3 < low[1] < high[0] < 1 < high[1]


def test_a_masked_category_takes_its_cheapest_function():
    fit = templfit.fit(templfit.load(tugging(4, penalty=0.3)).model(mask="c0"), fixed={"mu": 1, "n0": 1})
    assert [fit.values[f"i{k}"] for k in range(4)] == [1, 0, 0, 0]


def test_a_bias_study_draws_with_one_function_and_fits_with_another():
    """The flat function takes the step of 1000 * (1.4 - 1) / 2.4 events for a signal."""
    model = templfit.load(tugging(1, penalty=0)).model()
    study = templfit.study(model, {"mu": 1, "i0": 1}, fixed={"i0": 0}, toys=100, workers=1).parameters["mu"]
    assert study["bias"] == pytest.approx(400 / 2.4 / 50, abs=0.25)


def test_the_templates_of_a_figure_leave_out_pdfs():
    from templfit import plot

    with pytest.raises(templfit.InputError, match="acts on a template"):
        plot.templates(templfit.load(diphoton(1, processes=1, functions=2)))


def test_unbinned_categories():
    x = u.Observable("x", 0, 10)
    size = u.Parameter("size", 30, -50, 300)
    states = u.Category("state", {"a": 0, "b": 1, "c": 2})

    def model(choose):
        pdfs = {}
        for name in states.states:
            functions = [u.Uniform(x), u.Exponential(x, u.Parameter(f"slope_{name}", -0.1, -2, 2))]
            parts = [u.Gaussian(x, 5, 1), choose(name, functions)]
            pdfs[name] = u.Sum(parts, yields=[size, u.Parameter(f"n_{name}", 200, 0, 1000)])
        return u.Simultaneous(states, pdfs).model(events, poi="size")

    rng = np.random.default_rng(3)
    places = [10 * rng.random(200) ** power for power in (1.0, 1.3, 1.08)]
    events = {"x": np.concatenate(places), "state": np.repeat([0, 1, 2], 200)}
    values = []
    for choices in itertools.product((0, 1), repeat=3):
        chosen = dict(zip("abc", choices, strict=True))
        plain = model(lambda name, functions, chosen=chosen: functions[chosen[name]])
        values.append(templfit.fit(plain).twice_nll + sum(choices))
    fit = templfit.fit(model(lambda name, functions: u.Envelope(functions, f"index_{name}")))
    assert fit.twice_nll == pytest.approx(min(values), abs=1e-4)
