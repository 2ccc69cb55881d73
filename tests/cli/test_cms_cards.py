"""The flags of text2workspace.py and combineCards.py."""

from pathlib import Path

import numpy as np
import pytest
import uproot

import templfit
from templfit.cli import run
from templfit.formats.packed_workspace import unpack

CARD = """jmax 1
shapes * * shapes.root $PROCESS $PROCESS_$SYSTEMATIC
bin sr
observation -1
bin sr sr
process sig top
process 0 1
rate 4 20
lumi lnN 1.1 1.1
jes shape - 1
eff param 1 0.1
eff rateParam sr sig 1
exp group = jes eff
"""
HISTOGRAMS = {
    "data_obs": [12, 13],
    "toy": [3, 4],
    "sig": [1, 3],
    "top": [10, 10],
    "top_jesUp": [12, 8],
    "top_jesDown": [8, 12],
}


@pytest.fixture(autouse=True)
def in_a_folder_with_a_card(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("card.txt").write_text(CARD)
    with uproot.recreate("shapes.root") as file:
        for name, counts in HISTOGRAMS.items():
            file[name] = (np.array(counts, float), np.arange(3.0))


def opened(path):
    return unpack(Path(path).read_bytes(), path, "w")


def converted(*flags):
    assert run(["cms", "text2workspace.py", "card.txt", *flags]) == 0
    return opened("card.root")


@pytest.mark.parametrize(
    ("flags", "widths"),
    [
        ("--stat", {}),
        ("--X-exclude-nuisance j --X-exclude-nuisance e.f", {"lumi": 1}),
        ("--X-rescale-nuisance .* 0.5 --X-rescale-nuisance lu 2", {"lumi": 2, "jes": 0.5, "eff": 0.1}),
        ("--X-nuisance-function eff 2", {"lumi": 1, "jes": 1, "eff": 0.2}),
        ("--X-nuisance-group-function exp 0.5", {"lumi": 1, "jes": 0.5, "eff": 0.05}),
    ],
)
def test_constraints_are_dropped_and_rescaled(flags, widths):
    sets = converted(*flags.split()).workspace.declared.sets
    assert {name: item.sigmas[0] for name, item in sets.items() if item.constraint == "gaussian"} == widths


def test_other_data_and_morphing():
    workspace = templfit.load(converted("--dataMapName", "toy", "--default-morphing", "shapeN").workspace)
    assert workspace.observations["sr"].data == (3, 4)
    shape = np.array([1.2, 0.8]) ** 2
    assert workspace.model().yields({"r": 0, "jes": 2})["sr"] == pytest.approx(20 * shape / shape.sum())


def test_checks_are_lifted():
    Path("card.txt").write_text(CARD.replace("jmax 1", "jmax 5").replace("rate 4", "rate 8"))
    workspace = templfit.load(converted("--X-no-jmax", "--X-no-check-norm").workspace)
    assert workspace.model().yields()["sr"] == pytest.approx([12, 16])


def test_a_model_may_have_no_background_hypothesis():
    assert converted().has_background_model
    assert not converted("-P", "HiggsAnalysis.CombinedLimit.HiggsJPC:twoHypothesisHiggs").has_background_model


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--no-data", "--no-data is not supported"),
        ("--X-nuisance-function lumi prod::f(a[1])", "give a number"),
        ("--X-rescale-nuisance lumi", "two values"),
    ],
)
def test_flags_are_refused(flags, words, capsys):
    assert run(["cms", "text2workspace.py", "card.txt", *flags.split()]) == 2
    assert words in capsys.readouterr().err
    assert not Path("card.root").exists()


def test_combine_cards_prints_a_card(capsys):
    Path("dropped").write_text("jes\n\n")
    Path("edits").write_text("nuisance edit rename lumi luminosity\n")
    flags = ["--xc=b", "--xn-file", "dropped", "--en-file", "edits"]
    assert run(["cms", "combineCards.py", "a=card.txt", "b=card.txt", "card.txt", *flags]) == 0
    Path("card.txt").write_text(capsys.readouterr().out)
    workspace = converted().workspace
    assert (list(workspace.observations), set(workspace.declared.sets)) == (["a", "ch3"], {"r", "eff", "luminosity"})


def test_the_tool_converts_folders_and_cards():
    Path("125").mkdir()
    for name in ("ee", "mm"):
        Path(f"125/{name}.txt").write_text(CARD.replace("shapes.root", "../shapes.root"))
    assert run(["cms", "combineTool.py", "-M", "T2W", "-i", "125", "card.txt", "-o", "ws.root", "--cc"]) == 0
    assert list(opened("125/ws.root").workspace.observations) == ["ee", "mm"]
    assert list(opened("ws.root").workspace.observations) == ["card"]
