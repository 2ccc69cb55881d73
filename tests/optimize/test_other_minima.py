"""Minima that are easy to lose."""

import numpy as np
import pytest
from models import model_of

import templfit
from validation.random_models import modifier, sample, workspace

pytestmark = pytest.mark.filterwarnings("ignore")


def middles_of_pieces(formulas, counts, ranges):
    settings = [{"name": name, "inits": [1], "bounds": [list(ends)]} for name, ends in ranges.items()]
    yields = sample("all", [1] * len(counts), modifier("f", "formula", formulas))
    document = workspace({"sr": (counts, yields)}, settings)
    document["measurements"][0]["config"]["poi"] = "c"
    return np.mean(templfit.interval(model_of({**document, "version": "templfit-1"})).pieces["c"], axis=1)


def test_the_mirror_image_of_an_exact_fit_is_found():
    middles = middles_of_pieces(["10 + 100 * a^2", "10 + 30 * c^2"], [110, 130], {"a": (-5, 5), "c": (-5, 5)})
    assert middles == pytest.approx([-2, 2], abs=0.01)


def test_the_last_period_is_found():
    middles = middles_of_pieces(["100 + 50 * sin(c)"], [100], {"c": (1, 64)})
    assert middles == pytest.approx(np.pi * np.arange(1, 21), abs=0.02)
