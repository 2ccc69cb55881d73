"""Models with other yields, against the obvious likelihood of the edited JSON."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from models import MU, check_derivatives, compiled, counting, counting_cls, model_of, random_points
from reference import Reference

import templfit
from templfit.infer.named import NamedValues
from validation.random_models import extended, histfactory, histosys, modifier, rescaled, sample, workspace

seeds = st.integers(0, 10**6)


def edited(document, seed, empty_share=0.0):
    """Random yields for some samples, and the document that has them."""
    rng = np.random.default_rng([seed, 2])
    document = copy.deepcopy(document)
    yields = {}
    for channel in document["channels"]:
        for position, item in enumerate(channel["samples"]):
            if position == 0 or rng.random() < 0.3:
                new = np.where(item["data"], item["data"], 1.0) * rng.uniform(0.6, 1.5, len(item["data"]))
                new *= rng.random(len(new)) >= empty_share
                yields.setdefault(channel["name"], {})[item["name"]] = new
                channel["samples"][position] = rescaled(item, new)
    return yields, document


@given(st.sampled_from([histfactory, extended]), seeds, st.booleans())
def test_the_likelihood_is_that_of_the_edited_workspace(make, seed, apart):
    yields, document = edited(make(seed), seed)
    model = compiled(make(seed), apart).with_yields(yields)
    x = random_points(model, seed)
    values = dict(NamedValues(model.parameters, x[0]))
    wanted = Reference(document, values).twice_nll()
    assume(np.isfinite(wanted))
    assert model.twice_nll(values) == pytest.approx(wanted, rel=1e-10, abs=1e-8)
    assert model.workspace.model().twice_nll(values) == pytest.approx(wanted, rel=1e-10, abs=1e-8)
    if seed % 4 == 0:
        check_derivatives(model, x)


@given(seeds, st.booleans())
def test_bins_may_be_emptied_and_filled(seed, apart):
    original = histfactory(seed, awkward=True)
    yields, document = edited(original, seed, empty_share=0.3)
    base = compiled(original, apart)
    try:
        wanted = model_of(document)
    except templfit.InputError:
        with pytest.raises(templfit.InputError, match="always predicts none"):
            base.with_yields(yields)
        return
    model = base.with_yields(yields)
    values = dict(NamedValues(wanted.parameters, random_points(wanted, seed)[0]))
    assert model.outline is base.outline
    assert model.parameters.fixed.tolist() == wanted.parameters.fixed.tolist()
    assert model.twice_nll(values) == pytest.approx(wanted.twice_nll(values), rel=1e-9, abs=1e-7)
    for channel, counts in wanted.yields(values).items():
        assert model.yields(values)[channel] == pytest.approx(counts, rel=1e-10, abs=1e-12)


def test_a_count_has_the_cls_of_its_closed_form_and_the_original_is_unchanged():
    model = model_of(counting(12, 0, 10))
    signal = np.array([6.0])
    other = model.with_yields({"sr": {"signal": signal}})
    signal[0] = 99
    assert templfit.hypotest(other).cls == pytest.approx(counting_cls(1, 12, 6, 10), rel=1e-6)
    assert other.workspace.to_dict()["channels"][0]["samples"][0]["data"] == [6]
    assert templfit.hypotest(other).digest == other.workspace.digest() != model.workspace.digest()
    assert model.yields()["sr"] == [10]
    assert pickle.loads(pickle.dumps(other)).yields()["sr"] == pytest.approx([16])


def test_relative_sizes_survive_a_step_through_zero():
    signal = sample("signal", [2, 4], MU, histosys("shape", [3, 4], [1, 4]))
    model = model_of(workspace({"sr": ([5, 5], signal, sample("background", [5, 5]))}))
    other = model.with_yields({"sr": {"signal": [0, 0]}}).with_yields({"sr": {"background": [1, 2]}})
    assert other.with_yields({"sr": {"signal": [6, 1]}}).yields({"shape": 1})["sr"] == pytest.approx([10, 3])


def test_masks_and_blinding_stay_also_when_it_must_compile():
    channels = {name: ([7], sample("signal", [1], MU), sample("background", [5])) for name in ("a", "b", "c")}
    model = templfit.load(workspace(channels)).model(mask="a", blind="b")
    for value in (2.0, -2.0):
        other = model.with_yields({"c": {"signal": value}})
        assert np.isnan(other.data()["b"]).all()
        assert templfit.fit(other, bounds={"mu": (-2, 2)}).values["mu"] == pytest.approx(2 / value, abs=1e-4)


def test_a_stated_width_and_a_threshold_still_hold():
    def document(signal, settings):
        shared = [modifier("stat", "staterror", errors) for errors in (np.multiply(signal, 0.5).tolist(), [0.1, 0.1])]
        samples = sample("signal", signal, MU, shared[0]), sample("background", [10, 10], shared[1])
        return workspace({"sr": ([12, 9], *samples)}, [{"name": "stat", **settings}])

    for settings in ({"sigmas": [0.3, 0.2]}, {"threshold": 0.05}, {"constraint": "poisson"}):
        model = model_of(document([0.1, 5], settings)).with_yields({"sr": {"signal": [5, 0.1]}})
        wanted = model_of(document([5, 0.1], settings))
        assert model.parameters.fixed.tolist() == wanted.parameters.fixed.tolist()
        assert model.twice_nll({"stat": [1.1, 0.8]}) == pytest.approx(wanted.twice_nll({"stat": [1.1, 0.8]}))


@pytest.mark.parametrize(
    ("yields", "message"),
    [
        ({"rs": {"signal": [1]}}, "there is no channel 'rs'"),
        ({"sr": {"signl": [1]}}, "channel 'sr' has no sample 'signl'; did you mean 'signal'"),
        ({"sr": {"signal": [1, 2]}}, "sample 'signal': it takes 1 yield, not 2"),
        ({"sr": {"signal": [np.nan]}}, "the yield of bin 0 is nan"),
        ({"sr": {"signal": ["1"]}}, "must be numbers"),
        ({"sr": [1]}, "yields"),
        ({"sr": {"signal": [0], "background": [0]}}, "always predicts none: channel 'sr' bin 0"),
    ],
)
def test_bad_yields_are_refused_by_place(yields, message):
    with pytest.raises(templfit.InputError, match=message):
        model_of(counting(12, 3, 10)).with_yields(yields)
