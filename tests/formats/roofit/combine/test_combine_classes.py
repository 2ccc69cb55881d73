"""Combine's classes, against the likelihoods that the real ones give in ROOT."""

import json
from pathlib import Path

import pytest

import templfit

DATA = Path(__file__).parent / "data"
EXPECTED = json.loads((DATA / "classes.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["rises"])
def test_a_class_has_the_likelihood_that_it_has_in_root(name):
    model = templfit.load(DATA / "classes.root", pdf=name).model()
    points = [
        {key: value for key, value in point.items() if key in model.parameters.labels} for point in EXPECTED["points"]
    ]
    first, *others = map(model.twice_nll, points)
    assert [value - first for value in others] == pytest.approx(EXPECTED["rises"][name], abs=1e-6)
