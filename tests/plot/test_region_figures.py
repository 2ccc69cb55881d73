"""Figures show every piece of a region, and cope with ends that are infinite or withheld."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from models import counting, deviance, model_of, modifier, sample, workspace
from scipy import optimize

import templfit
from templfit import plot

pytestmark = pytest.mark.filterwarnings("ignore::templfit.TemplfitWarning")


def one_bin(count, formula, background, bounds):
    samples = sample("s", [1], modifier("f", "formula", formula)), sample("b", [background])
    return model_of(workspace({"sr": ([count], *samples)}, [{"name": "mu", "bounds": [bounds], "inits": [0.5]}]))


SQUARE = one_bin(30, "mu^2", 5, [-9, 9])
INTERFERING = one_bin(100, "20*mu^2 - 80*mu", 100, [0, 6])
PLAIN = templfit.upper_limit(model_of(counting(22, 10, 20)))


def square_pieces(level):
    low, high = (optimize.brentq(lambda mu: deviance(mu**2 + 5, 30) - level, *ends) for ends in ((0, 5), (5, 9)))
    return np.array([[-high, -low], [low, high]])


def legend_of(figure):
    FigureCanvasAgg(figure).draw()
    return [text.get_text() for text in figure.legends[0].get_texts()]


def spans(ax, label):
    shown = [patch for patch in ax.patches if patch.get_label().startswith(label)]
    return np.array([[patch.get_x(), patch.get_x() + patch.get_width()] for patch in shown])


def test_a_forest_has_a_bar_for_each_piece():
    ax = plot.forest(templfit.interval(SQUARE)).axes[0]
    bars = np.array(ax.containers[0].lines[2][0].get_segments())[..., 0]
    assert bars == pytest.approx(square_pieces(1), abs=1e-3)


def test_the_legend_of_a_scan_lists_pieces_and_open_ends():
    (_, _), (low, high) = square_pieces(1)
    whole = plot.scan(templfit.scan(SQUARE, ranges={"mu": (-8, 8)}, points=161))
    assert f"68% CL:\n\N{MINUS SIGN}{high:.3g} to \N{MINUS SIGN}{low:.3g}\n{low:.3g} to {high:.3g}" in legend_of(whole)
    inner = plot.scan(templfit.scan(SQUARE, ranges={"mu": (-5, 5)}, points=101))
    assert f"68% CL:\n< \N{MINUS SIGN}{low:.3g}\n> {low:.3g}" in legend_of(inner)


def test_a_belt_shades_its_pieces():
    belt = templfit.feldman_cousins(SQUARE, toys=200, values=np.linspace(-7, 7, 15).tolist(), workers=1)
    assert spans(plot.belt(belt).axes[0], "Interval") == pytest.approx(square_pieces(1), abs=0.4)


@pytest.mark.parametrize("points", [None, 20])
def test_a_limit_marks_what_is_excluded(points):
    limit = templfit.upper_limit(INTERFERING, points=points)
    ax = plot.limit(limit).axes[0]
    assert len(limit.excluded) == 2
    assert spans(ax, "Excluded") == pytest.approx(np.minimum(limit.excluded, ax.get_xlim()[1]))


@pytest.mark.parametrize(("observed", "title"), [(np.inf, "No upper limit"), (np.nan, "Expected limit")])
def test_a_limit_without_an_end_is_drawn(observed, title):
    figure = plot.limit(replace(PLAIN, observed=observed, excluded=(), expected=(1, 2, 3, np.inf, np.inf)))
    assert "Observed" not in legend_of(figure)
    assert figure.axes[0].get_title("left").startswith(title)
    assert spans(figure.axes[0], "") == pytest.approx(np.array([[2, 3.3], [1, 3.3]]))


def test_limits_against_a_mass_mark_where_there_is_none():
    endless = replace(PLAIN, observed=np.inf, excluded=((0.5, 0.8),), expected=(*PLAIN.expected[:4], np.inf))
    figure = plot.limits({1: PLAIN, 2: endless, 3: PLAIN})
    assert {"No limit", "Also excluded"} <= set(legend_of(figure))
    assert PLAIN.expected[-1] < figure.axes[0].get_ylim()[1] < 2 * PLAIN.expected[-1]


def test_a_point_of_a_plane_is_excluded_if_a_poi_of_one_is():
    by_column = [
        replace(PLAIN, observed=0.5, excluded=((0.5, np.inf),)),
        replace(PLAIN, observed=4.0, excluded=((0.7, 2.0), (4.0, np.inf))),
        replace(PLAIN, observed=np.inf, excluded=()),
    ]
    ax = plot.exclusion({(x, y): by_column[x] for x, y in itertools.product(range(3), range(2))}).axes[0]
    (excluded,) = (line for line in ax.lines if line.get_label() == "Excluded point")
    assert sorted(excluded.get_xdata()) == [0, 0, 1, 1]
