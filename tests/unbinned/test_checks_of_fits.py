"""Goodness of fit, yields in windows and projections, where the events or the pdf are not the simplest."""

import numpy as np
import pytest

import templfit
from templfit import unbinned as u

X = u.Observable("x", 0, 1)
Y = u.Observable("y", 0, 1)


def test_goodness_of_fit_in_a_union_of_boxes():
    pdf = u.Product([u.Exponential(X, u.Parameter("c", 0, -5, 5)), u.Uniform(Y)])
    corner = [{"x": (0.5, 1)}, {"y": (0.5, 1)}]

    def p_value(x, y):
        inside = (x > 0.5) | (y > 0.5)
        return templfit.gof(pdf.model({"x": x[inside], "y": y[inside]}, ranges=corner)).p_value

    x, y = np.random.default_rng(0).uniform(size=(2, 4000))
    assert p_value(x, y) > 0.01
    assert p_value(x, y**1.5) < 1e-6
