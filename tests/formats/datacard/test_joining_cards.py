"""Cards joined as by combineCards.py."""

from pathlib import Path

import pytest

import templfit
from templfit import InputError
from templfit.cli import run
from templfit.formats.datacard.joining.member import JoinOptions
from templfit.formats.datacard.joining.text import join_cards

TWO = """bin low high
observation 30 12
bin low low high high
process top sig top sig
process 1 0 1 0
rate 20 4 8 2
"""
ONE = """bin low
observation 50
bin low low
process top qcd
process 1 2
rate 40 5
"""
SHAPES = "shapes * * t.root $CHANNEL/$PROCESS_$MASS $ERA\nshapes sig high /data/s.root w:$PROCESS\n"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sr").mkdir()


def joined(two="", one="", labels=("a=", "b="), head="", **options):
    """The words of each line."""
    Path("sr/two.txt").write_text(head + TWO + two)
    Path("one.txt").write_text(ONE + one)
    text = join_cards([labels[0] + "sr/two.txt", labels[1] + "one.txt"], JoinOptions(**options))
    Path("all.txt").write_text(text)
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.parametrize(
    ("labels", "options", "channels"),
    [
        (("", ""), {}, "ch1_low ch1_high ch2"),
        ((".=", "cr="), {}, "low high cr"),
        (("a=", "b="), {"excluded_channels": ["lo"]}, "a_high b"),
        (("a=", "b="), {"included_channels": ["low", "b"]}, "a_low b"),
    ],
)
def test_the_names_of_channels(labels, options, channels):
    assert f"bin {channels}" in joined(labels=labels, **options)


def test_the_lines_of_a_joined_card():
    two = "z[nofloat] lnN 1.1 - - -\nj shape 1 - - -\nidle lnN - - - -\ng group = z idle\n* autoMCStats 5\nx extArg 1\n"
    one = "j lnN 0.9/1.2 -\nn gmN 10 - 0.5\ng group = j\nx extArg 2 [0,3]\np discrete\nq flatParam\n"
    lines = joined(two, one, head=SHAPES, keywords={"ERA": "2018"})
    assert [line for line in lines[1:] if not line.startswith("--")] == [
        "imax 3 number of bins",
        "jmax 2 number of processes minus 1",
        "kmax 3 number of nuisance parameters",
        "shapes * a_low sr/t.root low/$PROCESS_$MASS 2018",
        "shapes * a_high sr/t.root high/$PROCESS_$MASS 2018",
        "shapes sig a_high /data/s.root w:$PROCESS",
        "shapes * b FAKE",
        "bin a_low a_high b",
        "observation 30 12 50",
        "bin a_low a_low a_high a_high b b",
        "process sig top sig top top qcd",
        "process 0 1 0 1 1 2",
        "rate 4 20 2 8 40 5",
        "j shape? - 1 - - 0.9/1.2 -",
        "n gmN 10 - - - - - 0.5",
        "z[nofloat] lnN - 1.1 - - - -",
        "q flatParam",
        "p discrete",
        "x extArg 2 [0,3]",
        "g group = z j",
        "a_low autoMCStats 5 0 1",
        "a_high autoMCStats 5 0 1",
    ]


def test_wildcards_and_edits_stay_in_their_card():
    two = "f rateParam * top @0*@1 k,e\nlumi lnN 2 - 2 -\nnuisance edit drop * high lumi\nnuisance edit rename lumi L\n"
    one = "k rateParam * q* 3 [0,9]\ne param 2 1\nlumi lnN 2 -\nnuisance edit rename top low lumi own\n"
    joined(two, one + "nuisance edit rename lumi L\n")
    counts = templfit.load("all.txt").model().yields({"L": 1, "own": -1})
    assert {name: values[0] for name, values in counts.items()} == pytest.approx(
        {"a_low": 20 * 6 * 2 + 4, "a_high": 8 * 6 + 2, "b": 40 / 2 + 5 * 3}
    )


@pytest.mark.parametrize("options", [{"statistical_only": True}, {"excluded_names": ["lu", "e"]}])
def test_nuisances_are_left_out(options):
    joined("lumi lnN 2 - 2 -\nk rateParam * top 1\ng group = lumi k\n", "e param 2 1\n", **options)
    workspace = templfit.load("all.txt")
    assert (set(workspace.declared.sets), workspace.groups) == ({"r", "k"}, {"g": ("k",)})


@pytest.mark.parametrize(
    ("two", "one", "words"),
    [
        ("n lnN 2 - - -", "n lnU 2 -", "line 7: 'n' is a lnU here, but a lnN"),
        ("n gmN 10 2 - - -", "n gmN 20 2 -", "line 7: the gmN 'n' counts 20 here, but 10"),
        ("p param 0 1", "p param 1 1", "line 7: the param 'p' is 1 1 here, but 0 1"),
        ("p discrete", "p discrete", "line 7: an earlier card has the discrete 'p'"),
        ("", "k rateParam low tpo 1", "line 7: the rateParam 'k' matches no process"),
    ],
)
def test_clashes_are_refused(two, one, words):
    with pytest.raises(InputError, match=f"one.txt: {words}"):
        joined(two, one)


def test_two_channels_cannot_share_a_name():
    with pytest.raises(InputError, match="a channel 'low' too"):
        joined(labels=(".=", ".="))


@pytest.mark.filterwarnings("ignore:.*no POI")
def test_labels_in_combine():
    joined()
    Path("x=1.txt").write_text(ONE)
    inputs = ["a=sr/two.txt", "b=one.txt", "x=1.txt"]
    assert run(["combine", *inputs, "-o", "all.json"]) == 0
    for workspace in (templfit.combine(inputs), templfit.load("all.json")):
        assert [channel.name for channel in workspace.channels] == ["a_low", "a_high", "b", "low"]
