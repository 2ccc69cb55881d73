"""What diffNuisances.py and mlfitNormsToText.py take from the file of FitDiagnostics."""

from pathlib import Path

import numpy as np
import pytest

from templfit.formats.rootobjects.file import StoredFile


def by_name(collection):
    return {item.text("fName"): item for item in collection.parts("_list")}


def test_the_objects_have_combines_order_ranges_and_constants(cms):
    cms("combine one.txt -M FitDiagnostics --saveNormalizations")
    file = StoredFile(Path("fitDiagnosticsTest.root").read_bytes())
    final = by_name(file.object("fit_s").part("_finalPars"))
    assert [(name, item.part("_binning").number("_xhi")) for name, item in final.items()] == [
        ("syst", np.inf),
        ("r", 20),
    ]
    assert list(by_name(file.object("fit_b").part("_constPars"))) == ["r", "syst_In"]

    background_error = 50 * np.log(1.1)
    correlation = -background_error / np.sqrt(70 + background_error**2)
    assert file.object("fit_s").array("_CM") == pytest.approx([1, correlation, 1], abs=1e-4)

    norms = by_name(file.object("norm_fit_s"))
    assert list(norms) == ["a/b", "a/s", "a/total", "a/total_signal", "a/total_background"]
    assert [item.number("_value") for item in norms.values()] == pytest.approx([50, 20, 70, 20, 50], abs=1e-3)
