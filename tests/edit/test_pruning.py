"""What pruning does to the formulas and parameters of the parts that stay."""

import numpy as np
import pytest
from models import MU
from scipy import stats

import templfit
from validation.random_models import modifier, normsys, sample, workspace


def named(**texts):
    return [{"name": name, "expression": text} for name, text in texts.items()]


def test_a_formula_goes_with_its_last_user_and_takes_its_parameters_along():
    channels = {
        "a": ([12], sample("s", [10], MU, modifier("shared", "normfactor"))),
        "b": ([20], sample("s", [10], modifier("outer", "normfactor"))),
    }
    settings = [{"name": name, "constraint": "gaussian", "auxdata": [1], "sigmas": [0.1]} for name in ("p", "q")]
    formulas = named(shared="p^2", inner="2*q", outer="inner*shared", derived="3*mu")
    pruned = templfit.prune(templfit.load(workspace(channels, settings, formulas=formulas)), channels="b")
    assert pruned.to_dict()["formulas"] == named(shared="p^2", derived="3*mu")
    wanted = stats.poisson.logpmf(12, 10 * 1.5 * 0.9**2) + stats.norm.logpdf(0.9, 1, 0.1)
    assert pruned.model().twice_nll({"mu": 1.5, "p": 0.9}) == pytest.approx(-2 * wanted)


def test_a_parameter_keeps_its_constraint_and_range_while_a_formula_uses_it():
    channels = {
        "a": ([12], sample("s", [10], modifier("f", "formula", "mu * 1.2^jes"))),
        "b": ([20], sample("s", [10], MU, normsys("jes", 1.1, 0.9))),
    }
    model = templfit.prune(
        templfit.load(workspace(channels, [{"name": "jes", "auxdata": [0.5]}])), channels="b"
    ).model()
    wanted = stats.poisson.logpmf(12, 10 * 2 * 1.2**-1) + stats.norm.logpdf(-1, 0.5)
    assert model.twice_nll({"mu": 2, "jes": -1}) == pytest.approx(-2 * wanted)
    position = model.parameters.position("mu")
    assert model.parameters.low[position] == 0
    assert model.parameters.high[position] == np.inf
