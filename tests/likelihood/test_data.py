"""Data from one model in another, and yields that the data do not determine."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from models import MU, counting, model_of
from scipy import stats

import templfit
from templfit import unbinned as u
from validation.random_models import modifier, normsys, sample, workspace

BACKGROUNDS = {"a": [50.0], "b": [80.0, 40.0], "c": [30.0, 20.0, 10.0]}
METHODS = ["linear", "shifted", "sampled"]


def regions(order="abc", systematics="yz", with_stat="abc", settings=()):
    """Each bin has 5 signal events. One staterror of 10% is shared by the channels ``with_stat``."""
    channels = {}
    for name in order:
        nominal = np.array(BACKGROUNDS[name])
        modifiers = [normsys(key, 1.1, 0.9) for key in systematics]
        if name in with_stat:
            modifiers.append(modifier("stat", "staterror", list(nominal / 10)))
        channels[name] = (nominal, sample("s", np.full(len(nominal), 5), MU), sample("b", nominal, *modifiers))
    return workspace(channels, settings)


def auxiliary(model, data, name):
    return model.data(data).auxiliary[0, model.parameters.positions(name)]


def test_channels_and_parameters_go_by_name():
    source = model_of(regions())
    other = model_of(regions("cab", systematics="wz"))
    truth = {"mu": 2, "z": 1, "stat": [1.1, 0.9, 1.05, 1, 0.95, 1.2]}
    fit = templfit.fit(other, data=templfit.asimov(source, truth))
    for name, value in (truth | {"w": 0}).items():
        assert fit.values[name] == pytest.approx(value, abs=1e-4)


def test_the_likelihood_of_a_toy_in_another_model():
    source = model_of(regions(with_stat=""))
    other = model_of(regions("cba", systematics="wz", with_stat="", settings=[{"name": "w", "auxdata": [0.3]}]))
    (toy,) = templfit.generate(source, seed=5)
    log_l = sum(stats.poisson.logpmf(toy[name], np.add(nominal, 5)).sum() for name, nominal in BACKGROUNDS.items())
    log_l += stats.norm.logpdf([0.3, *auxiliary(source, toy, "z")]).sum()
    for data in (toy, pickle.loads(pickle.dumps(toy))):
        assert other.twice_nll(data=data) == pytest.approx(-2 * log_l)


def test_a_shared_staterror_goes_by_channel_and_bin():
    data = templfit.asimov(model_of(regions(with_stat="ab")), {"stat": [1.1, 1.2, 1.3]})
    assert auxiliary(model_of(regions(with_stat="bc")), data, "stat") == pytest.approx([1.2, 1.3, 1, 1, 1])


def test_a_bin_without_an_uncertainty_has_no_measurement():
    exact, uncertain = (model_of(counting(9, 3, 9, modifier("stat", "staterror", [error]))) for error in (0, 0.5))
    assert auxiliary(uncertain, templfit.generate(exact)[0], "stat") == [1]


def constrained(**setting):
    return model_of(counting(20, 5, 20, modifier("k", "normfactor"), settings=[{"name": "k", **setting}]))


KINDS = [
    ({"constraint": "gaussian", "sigmas": [0.2]}, 1),
    ({"constraint": "lognormal", "sigmas": [0.2]}, 1),
    ({"constraint": "poisson", "factors": [25]}, 25),
    ({"constraint": "gamma", "factors": [100]}, 100),
]


@pytest.mark.parametrize(("setting", "factor"), KINDS)
def test_constraints_of_another_kind_prefer_the_same_value(setting, factor):
    model = constrained(**setting)
    for other, _ in KINDS:
        data = templfit.asimov(constrained(**other), {"k": 1.3})
        assert auxiliary(model, data, "k") == pytest.approx(1.3 * factor)
    free = constrained()
    assert auxiliary(model, templfit.asimov(free, {"k": 1.3}), "k") == auxiliary(model, None, "k")
    fit = templfit.fit(free, data=templfit.asimov(model, {"k": 1.3}), fixed={"mu": 1})
    assert fit.values["k"] == pytest.approx(1.3, abs=1e-4)


def test_a_negative_measurement_in_a_positive_constraint():
    data = constrained(constraint="gaussian", sigmas=[1], auxdata=[-0.5]).data()
    assert auxiliary(constrained(constraint="poisson", factors=[4]), data, "k") == [0]
    with pytest.raises(templfit.InputError, match="'k' is not positive"):
        constrained(constraint="lognormal", sigmas=[0.2]).data(data)


def test_automatic_mc_statistics_of_another_template_stay_nominal():
    def with_error(error):
        document = counting(9, 3, 8) | {"version": "templfit-1"}
        document["channels"][0]["auto_mc_stats"] = {"threshold": 10}
        document["channels"][0]["samples"][1]["errors"] = [error]
        return model_of(document)

    data = templfit.asimov(with_error(4))  # 4 effective events
    assert auxiliary(with_error(8), data, "autoMCStats") == [1]


def one_channel(name, counts, edges=None):
    document = workspace({name: (counts, sample("s", counts, MU))})
    if edges:
        document["version"] = "templfit-1"
        document["channels"][0]["axes"] = [{"edges": edges}]
    return document


@pytest.mark.parametrize(
    ("source", "target", "words"),
    [
        (regions("ab"), regions("abc"), "the data have no channel 'c'"),
        (regions("abc"), regions("ac"), "the model has no channel 'b'"),
        (one_channel("cr", [1]), one_channel("sr", [1]), "no channel 'sr', and the model has no channel 'cr'"),
        (one_channel("sr", [1, 2]), one_channel("sr", [1]), "channel 'sr': the data have 2 bins"),
        (one_channel("sr", [1], [0, 5]), one_channel("sr", [1], [0, 6]), "channel 'sr': .* other bin edges"),
    ],
)
def test_channels_without_a_match_are_refused(source, target, words):
    with pytest.raises(templfit.InputError, match=words):
        templfit.fit(model_of(target), data=templfit.asimov(model_of(source)))


def test_blinded_counts_are_neither_shown_nor_fitted_as_zero():
    blinded = templfit.load(regions()).model(blind="b")
    plain = model_of(regions("cba"))
    with pytest.raises(templfit.InputError, match="'b' is blinded"):
        plain.data(blinded.data())
    for data in (blinded.data(), blinded.data(plain.data())):
        assert np.isnan(data["b"]).all()
        assert "b: blinded, c: 60 events in 3 bins" in repr(data)
    assert plain.data(templfit.asimov(blinded))["b"] == pytest.approx([85, 45])


def test_counts_by_name():
    model = model_of(regions("ba"))
    data = templfit.asimov(model, {"mu": 2})
    assert data.channels == ["b", "a"]
    assert data["a"] == pytest.approx([60])
    assert model.data(replace(data, layout=None))["a"] == pytest.approx([60])
    with pytest.raises(templfit.InputError, match="no channel 'c'"):
        data["c"]


def test_compatibility_keeps_the_auxiliary_data():
    model = model_of(regions())
    result = templfit.compatibility(model, data=templfit.asimov(model, {"mu": 2, "z": 1.5}))
    assert list(result.values.values()) == pytest.approx([2] * 4, abs=1e-3)


def falling(low=0, high=10, name="falling"):
    x = u.Observable("x", low, high)
    return u.Sum([u.Exponential(x, u.Parameter("c", -0.3, -2, 1))], yields=[u.Parameter("n", 1000, 0)], name=name)


def fraction_in(low, high):
    return (np.exp(-0.3 * low) - np.exp(-0.3 * high)) / (1 - np.exp(-3))


def test_asimov_events_stay_exact_in_a_narrower_range():
    data = pickle.loads(pickle.dumps(templfit.asimov(falling().model({"x": [5]}), {"n": 1e6})))
    middle = falling(0.5, 9, "other").model({"x": [5]}).data(data)
    for given in (data, middle):
        fit = templfit.fit(falling(1.234, 7.77).model({"x": [5]}), data=given)
        assert fit.values["n"] == pytest.approx(1e6 * fraction_in(1.234, 7.77), rel=1e-6)
        assert fit.values["c"] == pytest.approx(-0.3, rel=1e-5)
    sidebands = falling().model({"x": [1]}, ranges={"x": [(0, 3.33), (6.1, 10)]})
    assert templfit.fit(sidebands, data=data).values["n"] == pytest.approx(1e6, rel=1e-6)


def test_toy_events_are_cut_to_the_range_and_must_cover_it():
    wide, narrow = (falling(*ends).model({"x": [5]}) for ends in ((0, 10), (2, 8)))
    toy = pickle.loads(pickle.dumps(templfit.generate(wide, seed=2)[0]))
    inside = np.count_nonzero((toy["falling"]["x"] > 2) & (toy["falling"]["x"] < 8))
    assert templfit.fit(narrow, data=toy).values["n"] == pytest.approx(inside, rel=1e-5)
    with pytest.raises(templfit.InputError, match=r"cover 'x' in \[2, 8\]"):
        wide.data(templfit.generate(narrow)[0])
    with pytest.raises(templfit.InputError, match="'falling' is binned in one model"):
        falling().model({"x": [5]}, bins=5).data(toy)
    with pytest.raises(templfit.InputError, match="no observable 'y'"):
        u.Gaussian(u.Observable("y", 0, 10), u.Parameter("m", 5), 1).model({"y": [5]}).data(toy)


def test_states_go_by_name():
    def tagged(states):
        tag = u.Category("tag", states)
        sign = 1 if states[0] == "low" else -1
        mean = 5 + sign * (tag - 0.5) * u.Parameter("gap", 2, -4, 4)
        pdf = u.Gaussian(u.Observable("x", 0, 10), mean, 1)
        return pdf.model({"x": [4, 6], "tag": ["low", "high"]}, conditional=[tag])

    data = templfit.asimov(tagged(["low", "high"]), {"gap": 1.5})
    assert templfit.fit(tagged(["high", "low"]), data=data).values["gap"] == pytest.approx(1.5, abs=1e-4)


def test_mixed_models_in_another_order():
    def mixed(order):
        document = templfit.combine([templfit.load(regions(order)), *parts]).to_dict()
        return model_of({**document, "unbinned": document["unbinned"][:: 1 if order == "abc" else -1]})

    x = u.Observable("x", 0, 10)
    parts = [u.Gaussian(x, u.Parameter(f"mean_{n}", 5), 1, name=n).workspace({"x": [4, 5, 6]}) for n in ("p", "q")]
    truth = {"mu": 2, "z": 1, "mean_p": 4, "mean_q": 6}
    fit = templfit.fit(mixed("cba"), data=templfit.asimov(mixed("abc"), truth))
    assert {name: fit.values[name] for name in truth} == pytest.approx(truth, abs=1e-3)


def test_a_discrete_choice_keeps_the_penalty_of_the_truth():
    x = u.Observable("x", 0, 10)
    pdfs = [u.Exponential(x, u.Parameter("c", -0.3, -2, 1)), u.Gaussian(x, u.Parameter("m", 3), u.Parameter("s", 2, 1))]
    events = {"x": np.linspace(1, 9, 200)}
    source = u.Envelope(pdfs).model(events)
    other = u.Envelope(pdfs[::-1]).model(events)
    data = templfit.asimov(source, {"choice": 1})
    assert auxiliary(other, data, "choice") == [2 * 0.5]
    assert templfit.fit(other, data=data).values["choice"] == 0
    assert auxiliary(other, templfit.asimov(pdfs[0].model(events)), "choice") == [0]


def masked_signal(signal, signal_modifier=MU, settings=()):
    norm = modifier("k", "normfactor")
    channels = {
        "cr": ([120], sample("b", [100], norm)),
        "sr": ([9, 9], sample("b", [5, 10], norm), sample("s", signal, signal_modifier)),
    }
    return templfit.load(workspace(channels, settings, version="templfit-1")).model(mask="sr")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "model",
    [
        masked_signal([5, 0]),
        masked_signal([1e-6, 0]),
        masked_signal([5, 0], modifier("square", "formula", "mu^2"), [{"name": "mu", "inits": [0]}]),
    ],
)
def test_a_masked_signal_has_no_error(model, method):
    result = templfit.yields(model, method=method)
    error_of_k = np.sqrt(120) / 100
    tolerance = 0.05 if method == "sampled" else 1e-4
    assert result.row("sr", "s")["errors"] == pytest.approx([np.nan, 0], nan_ok=True)
    assert result.row("sr")["errors"] == pytest.approx([np.nan, 10 * error_of_k], rel=tolerance, nan_ok=True)
    assert np.isnan([result.row("sr", name)["total_error"] for name in ("s", "total")]).all()
    assert result.row("sr", "b")["total_error"] == pytest.approx(15 * error_of_k, rel=tolerance)


@pytest.mark.parametrize("method", METHODS)
def test_what_degenerate_parameters_determine_together_keeps_its_error(method):
    p, q, r, s = (modifier(name, "normfactor") for name in "pqrs")
    channels = {
        "sum": ([400], sample("first", [100], p), sample("second", [200], q)),
        "product": ([100], sample("both", [80], r, s)),
    }
    result = templfit.yields(model_of(workspace(channels, poi="p")), method=method)
    tolerance = 0.05 if method == "sampled" else 1e-4
    assert np.isnan([result.row("sum", name)["total_error"] for name in ("first", "second")]).all()
    assert result.row("sum")["total_error"] == pytest.approx(20, rel=tolerance)
    assert result.row("product", "both")["total_error"] == pytest.approx(10, rel=tolerance)


def test_a_systematic_that_degenerate_factors_absorb_keeps_its_effect_elsewhere():
    shift = normsys("shift", 1.1, 1 / 1.1)
    halves = [sample(name, [1e8], modifier(name, "normfactor"), shift) for name in "pq"]
    document = workspace({"cr": ([2e8], *halves), "sr": ([5], sample("b", [5], shift))}, poi="p")
    result = templfit.yields(templfit.load(document).model(mask="sr"))
    assert result.row("cr")["total_error"] == pytest.approx(np.sqrt(2e8), rel=1e-3)
    assert result.row("sr")["total_error"] == pytest.approx(5 * np.log(1.1), rel=1e-2)


def test_the_curve_of_a_masked_channel_has_no_error():
    parts = [templfit.load(regions()), falling().workspace({"x": [1, 2, 5]})]
    (panel,) = templfit.project(templfit.combine(parts).model(mask="falling")).panels
    assert np.isnan(panel["curve_errors"]).all()
