"""Named formulas in results and messages."""

import pytest
from models import MU

import templfit
from templfit import unbinned as u
from validation.random_models import sample, workspace

FORMULAS = [{"name": "events", "expression": "4*mu"}, {"name": "squared", "expression": "events^2"}]


def counting(poi="mu", channel="sr"):
    return templfit.load(workspace({channel: ([100], sample("s", [4], MU))}, poi=poi, formulas=FORMULAS))


def test_propagate_knows_them_also_from_a_saved_fit(tmp_path):
    templfit.fit(counting().model()).save(tmp_path / "fit.json")
    derived = templfit.propagate(templfit.load_result(tmp_path / "fit.json"), {"n": "events", "half": "squared/2"})
    assert derived.values == pytest.approx({"n": 100, "half": 5000})
    assert derived.errors == pytest.approx({"n": 10, "half": 1000})


def test_a_formula_as_the_poi_is_called_a_formula():
    model = counting(poi="events").model()
    with pytest.raises(templfit.InputError, match="the POI 'events' is a named formula"):
        templfit.hypotest(model)


def test_a_name_that_blinds_two_things_is_pointed_out():
    with pytest.warns(templfit.InputWarning, match="'mu' is both a channel and a parameter"):
        counting(channel="mu").model(blind="mu")


def test_the_measured_value_of_a_factory_constraint_leaves_no_setting():
    lines = ["x[0,10]", "Gaussian::g(x,m[5,0,10],2)", "Gaussian::con(m0[4.5],m,1)", "PROD::p(g,con)"]
    assert u.factory(lines).workspace("p", {"x": [4.0, 5, 6]}).warnings == ()
