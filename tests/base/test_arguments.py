"""Arguments in Python: a wrong one is refused by name, and any reasonable spelling gives the same result."""

import inspect
import json
import pickle
import re
from typing import TypedDict

import numpy as np
import pytest
from models import two_bins

import templfit
from templfit.base.arguments import checked
from templfit.base.jsontext import Json

WORKSPACE = templfit.load(two_bins())
MODEL = WORKSPACE.model()
FIT = templfit.fit(MODEL)


def public_functions(*packages):
    members = (getattr(package, name) for package in packages for name in package.__all__)
    return [member for member in members if inspect.isfunction(member)]


@pytest.mark.parametrize("function", public_functions(templfit, templfit.plot, templfit.report))
def test_every_function_checks_its_arguments_and_can_be_sent_to_a_worker(function):
    with pytest.raises(templfit.InputError, match="missing a required argument"):
        function()
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: templfit.asimov(MODEL, 0), "values must be a dict by name, not 0"),
        (lambda: templfit.study(MODEL, 0), "truth must be a dict"),
        (lambda: templfit.fit(MODEL, fixed={"mu": True}), "fixed['mu'] must be a number"),
        (lambda: templfit.fit(MODEL, fixed={"stat": np.array([True, False])}), "fixed['stat'][0] must be a number"),
        (lambda: templfit.fit(MODEL, fixed={"mu": "1"}), "fixed['mu'] must be a number"),
        (lambda: templfit.fit(MODEL, fixed=[True, False]), "fixed[0] must be text, not True"),
        (lambda: templfit.fit(MODEL, fix="mu"), "no option 'fix'; did you mean 'fixed'"),
        (lambda: templfit.fit(MODEL, "mu"), "too many positional arguments"),
        (lambda: templfit.fit(WORKSPACE), "expected a model, not a Workspace"),
        (lambda: templfit.hypotest(MODEL, True), "poi_value must be a number"),
        (lambda: templfit.hypotest(MODEL, np.nan), "poi_value must be a number"),
        (lambda: templfit.hypotest(MODEL, toys=2.5), "toys must be a whole number"),
        (lambda: templfit.hypotest(MODEL, toys=10, shard=(1, 2, 3)), "shard must be a tuple"),
        (lambda: templfit.generate(MODEL, seed=None), "seed must be a whole number"),
        (lambda: templfit.upper_limit(MODEL, values=10), "values must be a list of numbers, not 10"),
        (lambda: templfit.upper_limit(MODEL, values={1.0: 2.0}), "values must be a list of numbers"),
        (lambda: templfit.upper_limit(MODEL, values="12"), "values must be a list of numbers"),
        (lambda: templfit.yields(MODEL, postfit="no"), "postfit must be True or False"),
        (lambda: templfit.propagate(FIT, {"width": 0.68}), "derived['width'] must be text"),
        (lambda: templfit.prune(WORKSPACE, bins={"sr": [True, False]}), "bins['sr'][0] must be a whole number"),
        (lambda: templfit.prune(MODEL), "workspace must be a Workspace"),
        (lambda: templfit.unfolding([[1], [1, 2]], [1, 2]), "the response"),
        (lambda: WORKSPACE.model(mask={"sr": [0]}), "mask must be text or a list"),
        (lambda: templfit.Builder().add_channel("sr", [True, False]), "a number for each bin"),
        (lambda: templfit.Builder().add_variation("a", "b", "c", [1], smooth=-1), "smooth must be a whole number"),
        (lambda: templfit.plot.pulls(FIT, labels=["mu"]), "labels must be a dict"),
        (lambda: FIT.save(3), "path must be text or a path"),
        (lambda: FIT.values[True], "chosen by its name"),
        (lambda: FIT.covariance["mu", "mu", "mu"], "one or two parameters"),
    ],
)
def test_a_wrong_argument_is_named(call, words):
    with pytest.raises(templfit.InputError, match=re.escape(words)):
        call()


@pytest.mark.parametrize(
    "names", [("mu",), {"mu"}, {"mu": 0}.keys(), (name for name in ["mu"]), np.array(["mu"]), np.str_("mu")]
)
def test_any_collection_of_names_will_do(names):
    assert templfit.fit(MODEL, fixed=names) == templfit.fit(MODEL, fixed={"mu": None})


@pytest.mark.parametrize("values", [range(1, 4), np.arange(1, 4), np.float32([1, 2, 3]), map(float, "123")])
def test_any_collection_of_numbers_will_do(values):
    assert templfit.upper_limit(MODEL, values=values).values == (1, 2, 3)


def test_numpy_scalars_a_fits_values_and_none_will_do():
    test = templfit.hypotest(MODEL, np.array(2), toys=2e1, seed=np.int8(3), workers=1, optimizer=None)
    assert test == templfit.hypotest(MODEL, 2, toys=20, seed=3, workers=1)
    assert json.loads(json.dumps(test.to_dict()))["settings"]["seed"] == 3
    assert WORKSPACE.model(mask=None).twice_nll(FIT.values) == pytest.approx(FIT.twice_nll)


def test_a_recursive_alias_and_a_typed_dict_can_be_annotations():
    class Options(TypedDict):
        cl: float

    @checked
    def function(document: Json, options: Options):
        return document, options

    assert function({"a": [[1], None]}, {"cl": 0.9}) == ({"a": [[1], None]}, {"cl": 0.9})
    with pytest.raises(templfit.InputError, match="options must be a dict"):
        function(None, 0.9)
