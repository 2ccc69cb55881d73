"""MultiDimFit's outlines and ranges, against the Poisson likelihood of two bins."""

import numpy as np
import pytest
from scipy import stats

MODEL = (
    "two.txt -M MultiDimFit --text2workspace '-P HiggsAnalysis.CombinedLimit.PhysicsModel:multiSignalModel "
    "--PO map=.*/x:a[1,-4,9] --PO map=.*/y:b[1,-2,9]'"
)
ONE_BIN = "one.txt -M MultiDimFit --freezeParameters syst"


def rise(count, expected):
    return 2 * (stats.poisson.logpmf(count, count) - stats.poisson.logpmf(count, expected))


def rises(found):
    return (rise(70, 50 + 10.0 * found["a"]) + rise(48, 40 + 16.0 * found["b"]))[1:]


def test_the_cross_has_the_extremes_of_the_joint_region(rows):
    found = rows(f"{MODEL} --algo cross --cl 0.68")
    assert rises(found) == pytest.approx([stats.chi2.ppf(0.68, 2)] * 4, abs=2e-3)
    assert list(np.sign(np.round(found["a"] - 2, 2))) == [0, -1, 1, 0, 0]
    assert list(np.sign(np.round(found["b"] - 0.5, 2))) == [0, 0, 0, -1, 1]
    assert found["quantileExpected"][1:] == pytest.approx([0.32] * 4, abs=1e-3)


def test_a_contour_has_two_points_at_each_height(rows):
    found = rows(f"{MODEL} --algo contour2d --points 4")
    assert rises(found) == pytest.approx([stats.chi2.ppf(0.95, 2)] * (4 + 2 * 5), abs=3e-3)
    assert found["b"][9] == found["b"][10] == pytest.approx(np.mean(found["b"][3:5]), abs=1e-5)
    assert found["a"][9] > 2 > found["a"][10]


def test_a_contour_leaves_out_what_a_bound_cuts(rows):
    found = rows(f"{MODEL} --algo contour2d --points 2 --firstPoint 1 --lastPoint 1 --setParameterRanges a=1,9")
    assert rises(found)[4:] == pytest.approx([stats.chi2.ppf(0.95, 2)], abs=3e-3)


def test_random_points_fill_the_ranges(rows):
    found = rows(f"{MODEL} --algo random --points 60")
    assert 2 * found["deltaNLL"][1:] == pytest.approx(rises(found), rel=1e-4, abs=1e-4)
    assert stats.kstest(found["a"][1:], stats.uniform(-4, 13).cdf).pvalue > 0.01


@pytest.mark.parametrize("flags", ["--rMax 1 --autoMaxPOIs r", "--rMin 4 --rMax 5 --autoBoundsPOIs *"])
def test_automatic_bounds_cut_neither_fit_nor_interval(rows, flags):
    found = rows(f"{ONE_BIN} --algo singles {flags}")
    assert rise(70, 50 + 10.0 * found["r"]) == pytest.approx([0, 1, 1], abs=2e-3)


def test_an_automatic_maximum_keeps_the_minimum(rows):
    assert rows(f"{ONE_BIN} --rMin 4 --rMax 5 --autoMaxPOIs r")["r"] == pytest.approx([4])


def test_a_grid_has_the_widened_range(rows):
    found = rows(f"{ONE_BIN} --algo grid --points 2 --alignEdges 1 --rMax 0.75 --autoMaxPOIs r")
    assert sorted(found["r"]) == pytest.approx([0, 2, 3], abs=1e-3)  # It is doubled twice.
