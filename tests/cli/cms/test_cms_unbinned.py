"""The shapes of an unbinned channel, whose two yields are measured by two counts."""

import numpy as np
import pytest
import uproot

import templfit
from templfit.formats.packed_workspace import PackedWorkspace
from templfit.formats.rootoutput.write import write_root

EVENTS = [*np.linspace(0.01, 0.99, 50), *np.linspace(1.01, 3.99, 60)]
SIGNAL = {"type": "histogram", "x": "x", "edges": [0, 1, 2, 3, 4], "contents": [1, 0, 0, 0]}
TERMS = [
    {"type": "extended", "name": "s", "pdf": SIGNAL, "events": "10 * r"},
    {"type": "extended", "name": "b", "pdf": {"type": "uniform", "x": "x"}, "events": "n"},
]
PARAMETERS = [{"name": "r", "inits": [1], "bounds": [[0, 20]]}, {"name": "n", "inits": [40], "bounds": [[0, 400]]}]


@pytest.fixture
def shapes(cms, tmp_path):
    channel = {
        "name": "c",
        "observables": [{"name": "x", "range": [0, 4], "bins": 8}],
        "pdf": {"type": "sum", "pdfs": TERMS},
        "events": {"x": EVENTS},
    }
    measurement = {"name": "m", "config": {"poi": "r", "parameters": PARAMETERS}}
    document = {"unbinned": [channel], "measurements": [measurement], "version": "1.0.0"}
    write_root(tmp_path / "w.root", {"w": PackedWorkspace(templfit.load(document)).as_text()})

    def runner(flags):
        cms(f"combine w.root -M FitDiagnostics --saveShapes --saveWithUncertainties {flags}")
        return uproot.open(tmp_path / "fitDiagnosticsTest.root")

    return runner


def test_shapes_are_densities_at_each_fit(shapes):
    with shapes("") as file:
        assert file["shapes_prefit/c/total"].values() == pytest.approx([20] * 2 + [10] * 6, rel=1e-3)
        assert file["shapes_fit_b/c/total"].values() == pytest.approx([110 / 4] * 8, rel=1e-3)
        assert file["shapes_fit_s/c/total_signal"].values() == pytest.approx([30] * 2 + [0] * 6, rel=1e-3)
        assert file["shapes_fit_s/c/b"].errors() == pytest.approx([60**0.5 / 3] * 8, rel=0.05)
        assert file["shapes_fit_s/c/data"].values()[1] == pytest.approx([50] * 2 + [20] * 6)


def test_asimov_data_lie_on_the_prediction(shapes):
    with shapes("-t -1 --expectSignal 0") as file:
        assert file["shapes_fit_s/c/data"].values()[1] == pytest.approx([10] * 8, rel=0.01)
