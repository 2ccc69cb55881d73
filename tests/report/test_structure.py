"""The report says which parameter acts on which sample, or on which part of a pdf."""

from models import MU, modifier, sample, workspace

import templfit
from templfit import unbinned
from templfit.report import structure


def test_the_matrix_of_a_binned_channel():
    scale = modifier("jes", "normsys", {"hi": 1.1, "lo": 0.9})
    shape = modifier("jes", "histosys", {"hi_data": [11], "lo_data": [9]})
    loaded = templfit.load(workspace({"sr": ([12], sample("s", [2], MU), sample("b", [10], scale, shape))}))
    (matrix,) = structure.matrices(loaded)
    assert matrix == ("sr", ["s", "b"], [("jes", ["", "normsys + histosys"]), ("mu", ["normfactor", ""])])
    titles = [box.title for box in structure.diagram(loaded).boxes]
    assert titles == ["POI mu", "histosys (1)", "normsys (1)", "s", "b", "sr"]


def test_the_matrix_of_a_sum_of_pdfs():
    shapes = unbinned.factory("SUM::m(f[0.3,0,1]*Gaussian::g(x[0,9],4,w[1,0.1,3]),Uniform::u(x))")
    (matrix,) = structure.matrices(shapes.model("m", {"x": [1.0, 4.0]}).workspace)
    assert matrix.samples == ["g", "u"]
    assert matrix.rows == [("f", ["yield", ""]), ("w", ["shape", ""])]
