"""What holds for every verb: its signature, its warnings, its saved result and its blinding."""

import inspect
import json
import pickle
import warnings

import numpy as np
import pytest
from models import MU, counting

import templfit
from validation.random_models import normsys, sample, workspace

FUNCTIONS = {name: member for name in templfit.__all__ if inspect.isfunction(member := getattr(templfit, name))}
VERBS = [name for name, function in FUNCTIONS.items() if "optimizer" in inspect.signature(function).parameters]
TOYS = {"toys": 60, "workers": 1}
CALLS = {
    "fit": templfit.fit,
    "hypotest": templfit.hypotest,
    "toy hypotest": lambda model: templfit.hypotest(model, **TOYS),
    "upper_limit": lambda model: templfit.upper_limit(model, points=3),
    "toy upper_limit": lambda model: templfit.upper_limit(model, values=[1, 3, 6], **TOYS),
    "significance": templfit.significance,
    "toy significance": lambda model: templfit.significance(model, **TOYS),
    "global_significance": lambda model: templfit.global_significance(model, "theory", [-1, 1], **TOYS),
    "statistic": templfit.statistic,
    "interval": templfit.interval,
    "feldman_cousins": lambda model: templfit.feldman_cousins(model, values=[0, 2, 4], **TOYS),
    "scan": lambda model: templfit.scan(model, points=5, workers=1),
    "profile": lambda model: templfit.profile(model, {"mu": [0, 2]}, track="theory"),
    "impacts": templfit.impacts,
    "multi impacts": lambda model: templfit.impacts(model, pois=["mu", "theory"]),
    "pulls": templfit.pulls,
    "breakdown": lambda model: templfit.breakdown(model, points=5, workers=1),
    "gof": templfit.gof,
    "toy gof": lambda model: templfit.gof(model, **TOYS),
    "compatibility": templfit.compatibility,
    "sensitivity": templfit.sensitivity,
    "yields": lambda model: templfit.yields(model, postfit=False),
    "simplify": templfit.simplify,
    "study": lambda model: templfit.study(model, **TOYS),
}
REFUSED_IF_BLINDED = {
    *("hypotest", "upper_limit", "significance", "global_significance", "statistic", "feldman_cousins", "simplify"),
    *("toy hypotest", "toy upper_limit", "toy significance", "profile", "pulls"),
}


def two_channels(mu):
    """The counts are exactly the prediction."""
    signal = sample("s", [20], MU, normsys("theory", 1.1, 0.9))
    return templfit.load(workspace({name: ([20 * mu + 50], signal, sample("b", [50])) for name in "ab"}))


def categories(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call()
    assert [str(item.message) for item in caught] == list(result.warnings)
    assert {item.filename for item in caught} == {__file__}
    return {item.category for item in caught}


@pytest.mark.parametrize("name", VERBS)
def test_every_option_is_in_the_signature_and_explained(name):
    function = FUNCTIONS[name]
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert f"\n    {parameter.name}: " in function.__doc__


@pytest.mark.parametrize(
    "name", sorted(set(VERBS) - {"scan_patchset", "project", "generate", "asimov", "survey", "fit_each", "sensitivity"})
)
def test_every_verb_passes_the_shared_options_on(name):
    particular = {
        "global_significance": {"over": "theory", "values": [0], **TOYS},
        "feldman_cousins": {"values": [0, 2], **TOYS},
        "study": TOYS,
        "profile": {"points": {"mu": [1]}},
        "posterior": {"draws": 200, "chains": 2},
    }
    shared = {
        "poi": "mu",
        "fixed": {"theory": 0.5},
        "start": {"mu": 2},
        "bounds": {"mu": (0, 20)},
        "optimizer": "newton",
        "restarts": 1,
    }
    result = FUNCTIONS[name](two_channels(1).model(), data={"a": [75]}, **shared, **particular.get(name, {}))
    assert {key: result.settings[key] for key in shared} == shared
    assert result.settings["data"] == "given counts"


@pytest.mark.parametrize("name", CALLS)
def test_a_result_survives_a_file_and_a_pickle(name, tmp_path):
    result = CALLS[name](two_channels(1).model())
    result.save(tmp_path / "result.json")
    for copy in (templfit.load_result(tmp_path / "result.json"), pickle.loads(pickle.dumps(result))):
        assert type(copy) is type(result)
        assert copy == result
        assert str(copy) == str(result)


def test_special_numbers_and_flags_come_back_with_their_types(tmp_path):
    model = two_channels(1).model(mask="a", blind="b")
    templfit.yields(model, postfit=False).save(tmp_path / "yields.json")
    masked, blinded = templfit.load_result(tmp_path / "yields.json").channels
    assert masked["masked"].dtype == bool
    assert np.isnan(blinded["data"]).all()

    statistic = templfit.statistic(two_channels(1).model(), test_stat="t")
    assert statistic.to_dict()["q_asimov"] == "Infinity"
    assert type(statistic).from_dict(statistic.to_dict()).q_asimov == np.inf


def test_a_loaded_simplified_likelihood_has_a_whole_workspace(tmp_path):
    templfit.simplify(two_channels(1).model()).save(tmp_path / "simple.json")
    simple = templfit.load_result(tmp_path / "simple.json").workspace
    assert isinstance(simple, templfit.Workspace)
    assert simple.model().yields()["simplified"] == pytest.approx([70, 70])


@pytest.mark.parametrize("name", CALLS)
def test_every_verb_refuses_a_blinded_parameter_or_does_not_depend_on_it(name):
    models = [two_channels(mu).model(blind="mu") for mu in (0.7, 2.3)]
    if name in REFUSED_IF_BLINDED:
        with pytest.raises(templfit.InputError, match="mu is blinded"):
            CALLS[name](models[0])
        return
    first, second = (CALLS[name](model).content() for model in models)
    if name == "toy gof":  # Its toys are drawn at the real fit, as the manual says.
        del first["toys"], second["toys"]

    def rounded(content):
        return json.loads(json.dumps(content), parse_float=lambda digits: round(float(digits), 3) + 0.0)

    assert rounded(first) == rounded(second)


def test_a_blinded_scan_takes_no_range():
    with pytest.raises(templfit.InputError, match="blinded, and a scan over a given range"):
        templfit.scan(two_channels(1).model(blind="mu"), ranges={"mu": (0, 2)})


@pytest.mark.parametrize(
    ("call", "category"),
    [
        (lambda: templfit.fit(two_channels(1).model(), bounds={"mu": (2, 3)}), templfit.FitWarning),
        (lambda: templfit.hypotest(templfit.load(counting(2, 1, 1)).model()), templfit.AsymptoticsWarning),
        (lambda: templfit.upper_limit(two_channels(1).model(), bounds={"mu": (0, 1.2)}), templfit.RegionWarning),
        (lambda: templfit.significance(two_channels(3).model(), **TOYS), templfit.SamplingWarning),
        (lambda: templfit.fit(two_channels(1).model(blind="mu")), templfit.BlindingWarning),
        (lambda: templfit.load(counting(2, 1, -0.5)), templfit.InputWarning),
    ],
)
def test_a_warning_has_its_class_and_stays_a_text_in_the_result(call, category):
    assert issubclass(category, templfit.TemplfitWarning)
    assert categories(call) == {category}


def test_impacts_say_whether_they_lifted_the_bounds():
    assert templfit.impacts(two_channels(0).model()).bounds_lifted
    assert not templfit.impacts(two_channels(2).model()).bounds_lifted


def test_the_warning_of_missing_shards_goes_when_they_come():
    model = two_channels(1).model()
    first, second, third = (templfit.hypotest(model, toys=150, shard=(k, 3), workers=1) for k in (1, 2, 3))
    with pytest.warns(templfit.SamplingWarning, match="shards of 3 are missing: 2"):
        part = templfit.merge([first, third])
    assert templfit.merge([part, second]) == templfit.hypotest(model, toys=150, workers=1)


def test_a_patchset_with_simulated_data_can_be_saved(tmp_path):
    with_signal = two_channels(1)
    background = templfit.prune(with_signal, samples="s")
    patchset = templfit.PatchSet.create(background, {"point": ([1], with_signal)}, labels=["mass"])
    data = templfit.asimov(with_signal.model(), {"mu": 0})
    templfit.scan_patchset(background, patchset, data=data).save(tmp_path / "scan.json")
    (point,) = templfit.load_result(tmp_path / "scan.json").points
    assert point["CLs_obs"] == pytest.approx(point["CLs_exp"][2], rel=1e-3)
