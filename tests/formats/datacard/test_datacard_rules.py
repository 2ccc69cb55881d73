"""The finer rules of datacards, against closed forms of the likelihood that Combine builds."""

import json
import math

import numpy as np
import pytest
from cards import HEAD, with_shapes, write_shapes, yields
from click.testing import CliRunner

import templfit
from templfit.base.errors import TemplfitWarning
from templfit.cli.documents import combine

SHAPES = with_shapes("* * shapes.root $PROCESS $PROCESS_$SYSTEMATIC")
CONTROL = "bin cr\nobservation 120\nbin cr\nprocess top\nprocess 1\nrate 100\n"
TEMPLATES = {
    "data_obs": [18, 12],
    "sig": [1, 3],
    "top": [15, 5],
    "qcd": [4, 2],
    "top_jesUp": [15, 7],
    "top_jesDown": [13, 3],
}
OTHERS = np.array([5, 5])  # sig and qcd


@pytest.fixture
def card(write, tmp_path):
    write_shapes(tmp_path / "shapes.root", TEMPLATES)
    return lambda text, **options: templfit.load(write("card.txt", text), **options)


def written(workspace, folder, **options):
    """The text of the workspace as a card, and that card read again."""
    templfit.convert(workspace, folder / "again.txt", to="datacard", **options)
    return (folder / "again.txt").read_text(), templfit.load(folder / "again.txt")


def constraint_rise(workspace, name, start, end):
    """The rise of -2 ln L without that of the counts."""
    model = workspace.model()
    total = model.twice_nll({name: end}) - model.twice_nll({name: start})
    before, after = (model.yields({name: value})["sr"][0] for value in (start, end))
    return total - 2 * (after - before - 30 * math.log(after / before))


@pytest.mark.parametrize("kind", ["shape", "shapeN", "shape?"])
@pytest.mark.parametrize("tail", ["", "sr autoMCStats 0"])
@pytest.mark.parametrize(("pull", "template"), [(1, "top_jesUp"), (-1, "top_jesDown")])
def test_one_sigma_gives_the_up_or_down_histogram(card, kind, tail, pull, template):
    workspace = card(SHAPES + f"jes {kind} - 1 -\n{tail}")
    assert yields(workspace, jes=pull) == pytest.approx(OTHERS + TEMPLATES[template], rel=1e-6)


@pytest.mark.parametrize(
    ("tail", "total"),
    [("", 20 * 0.8**2), ("sr autoMCStats 0 0 1", 20 * 0.8**2), ("sr autoMCStats 0 0 2", 20 - 2 * 4)],
)
def test_the_down_yield_goes_on_as_a_power_or_a_line(card, tail, total):
    assert yields(card(SHAPES + f"jes shape - 1 -\n{tail}"), jes=-2).sum() == pytest.approx(10 + total, rel=1e-6)


def test_a_pair_is_down_then_up(card):
    workspace = card(HEAD + "a lnN - 0.8/1.1 -")
    assert [yields(workspace, a=pull)[0] for pull in (-1, 1)] == pytest.approx([10 + 16, 10 + 22])


def test_hist_mode_0_is_combines_with_a_warning(card):
    with pytest.warns(TemplfitWarning, match="hist-mode 0 .* doubles the process"):
        workspace = card(SHAPES + "jes shape - 1 -\nsr autoMCStats 0 0 0")
    for pull, factor in ((1, 2 * 1.1), (-1, 0.8)):
        assert yields(workspace, jes=pull) == pytest.approx(OTHERS + factor * np.array(TEMPLATES["top"]))
    with pytest.raises(templfit.InputError, match=r"line 11: .*shapeN has no meaning in hist-mode 0"):
        card(SHAPES + "jes shapeN - 1 -\nsr autoMCStats 0 0 0")


@pytest.mark.parametrize(
    ("lines", "wanted"),
    [
        ("x lnN - 1.3 -\ny lnN - 1.1 1.5\nnuisance edit rename x y", 4 + 20 * 1.3 * 1.1 + 9),
        ("x lnN - 0.7/1.3 -\ny lnN - 0.9 -\nnuisance edit rename x y", 10 + 20 * 1.3 * 0.9),
        ("x lnN - 1.3 -\ny lnN - 1.1 1.5\nnuisance edit rename top sr x y", 4 + 26 + 9),
        ("x lnN - 1.3 -\ny lnN - 1.1 1.5\nnuisance edit rename * * x y", 4 + 26 + 6),
        ("x lnN - 1.3 -\ny lnU - 1.1 -\nnuisance edit rename top sr x y", 10 + 20 * 1.3 * 1.1),
        ("x lnN - 1.3 -\nnuisance edit add top sr y lnN 1.1\nnuisance edit rename top sr x y", 10 + 20 * 1.3 * 1.1),
        ("x lnN - 1.3 -\nx rateParam sr qcd 2\nnuisance edit rename x y", 4 + 26 + 12),
        ("x param 2 1\nf rateParam sr qcd 3*@0 x\nall group = x\nnuisance edit rename x y", 24 + 18),
    ],
)
def test_renaming_onto_a_name(card, lines, wanted):
    assert yields(card(HEAD + lines), y=1) == pytest.approx([wanted])


def test_a_renamed_line_keeps_its_histograms_and_stays_frozen(card):
    workspace = card(SHAPES + "jes shape - 1 -\ny lnN - 1.5 -\nnuisance edit freeze jes\nnuisance edit rename jes y")
    assert yields(workspace, y=1) == pytest.approx(OTHERS + 1.5 * np.array(TEMPLATES["top_jesUp"]))
    assert workspace.declared.sets["y"].fixed == (True,)


def test_an_overwritten_effect_is_reported(card):
    with pytest.warns(TemplfitWarning, match="overwrites the effect of 'y' on sr/qcd.*line 12"):
        card(HEAD + "x lnN - 1.3 -\ny lnN - - 1.5\nnuisance edit rename * * x y")


@pytest.mark.parametrize(
    ("lines", "rise", "start", "limits"),
    [
        ("x lnN - 1.2 -\nx param 0.5 0.25", 1, 0.5, (-math.inf, math.inf)),
        ("x param 0.2 0.5\nx lnN - 1.2 -", (0.8**2 - 0.2**2) / 0.25, 0, (-math.inf, math.inf)),
        ("x lnN - 1.2 -\nx param 0 1 [-1,2]", 1, 0, (-1, 2)),
        ("x trG - 0.5 -\nx param 0 2", 1, 0, (-2, math.inf)),
        ("x rateParam sr top 1\nx param 1 0.5\nx param 1 0.1 [0,3]", -4, 1, (0, 3)),
    ],
)
def test_the_first_line_of_a_name_gives_its_one_constraint(card, tmp_path, lines, rise, start, limits):
    workspace = card(HEAD + lines)
    assert workspace.declared.sets["x"].inits == (start,)
    for version in (workspace, written(workspace, tmp_path)[1]):
        assert constraint_rise(version, "x", 0, 1) == pytest.approx(rise)
        assert version.declared.sets["x"].limits() == limits


@pytest.mark.parametrize(
    ("options", "pois", "wanted"),
    [
        (["verbose", "map=.*/sig:k[2,0,5]"], ("k",), 8 + 26),
        (["turnoff=top,qcd", "map=.*:k[2,0,5]"], ("k",), 8),
        (["turnoff=qcd"], ("r",), 24),
        (["higgsMassRange=120,130", "map=.*/sig:f=expr;;f('@0/25.',MH)"], ("MH",), 20 + 26),
    ],
)
def test_options_of_the_multi_signal_model(card, options, pois, wanted):
    workspace = card(HEAD, maps=options)
    assert (workspace.pois, yields(workspace)[0]) == (pois, pytest.approx(wanted))


def test_a_control_region_combines_and_is_written(card, write, tmp_path):
    with pytest.warns(TemplfitWarning, match="the card has no POI"):
        control = templfit.load(write("control.txt", CONTROL + "k rateParam cr top 1"))
    search = card(HEAD.replace("30", "38") + "k rateParam sr top 1")
    for part in (control, written(control, tmp_path)[1]):
        best = templfit.fit(templfit.combine([part, search]).model()).to_dict()["mle_parameters"]
        assert best["k"] + best["r"] == pytest.approx([1.2, (38 - 24 - 6) / 4], abs=1e-4)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("stated", "limits"), [("", (0, math.inf)), ("[0.9,1.4]", (0.9, 1.4))])
def test_one_cards_param_line_governs_a_shared_rate_param(card, write, order, stated, limits):
    search = card(HEAD + "k rateParam sr top 0.8 [0.5,1]")
    control = write("control.txt", CONTROL + f"k rateParam cr top 1\nk param 1.1 0.05 {stated}")
    shared = templfit.combine([search, control][::order]).declared.sets["k"]
    assert (shared.inits, shared.auxdata, shared.sigmas, shared.limits()) == ((1.1,), (1.1,), (0.05,), limits)


def test_a_formula_may_use_the_parameters_of_another_card(write):
    search = write("search.txt", HEAD.replace("30", "50") + "f rateParam sr top @0*@0 k")
    control = write("control.txt", CONTROL + "k rateParam cr top 0.9 [0,3]")
    printed = CliRunner().invoke(combine, [str(search), str(control), "--mass", "125"]).stdout
    for combined in (templfit.combine([search, control]), templfit.load(json.loads(printed))):
        best = templfit.fit(combined.model()).to_dict()["mle_parameters"]
        assert best["k"] + best["r"] == pytest.approx([1.2, (50 - 20 * 1.2**2 - 6) / 4], abs=1e-4)
    with pytest.raises(templfit.InputError, match=r"search.txt: a formula uses 'k', which no input declares"):
        templfit.combine([search, write("other.txt", CONTROL)])


def test_a_written_count_is_a_whole_number(card, tmp_path):
    assert " gmN 12 " in written(card(HEAD + "g gmN 12 - - 0.5"), tmp_path)[0]
    fractional = card(HEAD + "g gmN 12.4 - - 0.5")
    with pytest.raises(templfit.InputError, match="would change the results"):
        written(fractional, tmp_path)
    assert " gmN 12 " in written(fractional, tmp_path, lossy=True)[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEAD.replace("sr", "1L"), "starts with a digit.*'1L'"),
        (HEAD.replace("20  6", "0 0"), "no-background.*'sr'"),
        (HEAD + "xs(top) lnN - 1.1 -", "brackets.*'xs.top.'"),
    ],
)
def test_writing_warns_of_what_combine_refuses(card, tmp_path, text, words):
    with pytest.warns(TemplfitWarning, match=words):
        written(card(text), tmp_path)


@pytest.mark.parametrize("formula", ["3/2*@0", "@0^(1/2)*1.5", "(1+2)/2*@0", "1+(@0>0)/2"])
def test_dividing_whole_numbers_gets_a_warning(card, formula):
    with pytest.warns(TemplfitWarning, match="card.txt: .*integer division.*line 11, 'f'"):
        workspace = card(HEAD + f"k extArg 1\nf rateParam sr top {formula} k")
    assert yields(workspace) == pytest.approx([10 + 30])


@pytest.mark.filterwarnings("error::templfit.TemplfitWarning")
@pytest.mark.parametrize(
    ("formula", "value"),
    [("3./2*@0", 3), ("@0*3/2", 3), ("int(3./2)*x[0]", 2), ("(@0>1?pi:e)", math.pi), ("(@0<1||@0>3)+e", math.e)],
)
def test_other_formulas_are_read_and_written_in_silence(card, tmp_path, formula, value):
    workspace = card(HEAD + f"k extArg 2\nf rateParam sr top {formula} k")
    for version in (workspace, written(workspace, tmp_path)[1]):
        assert yields(version) == pytest.approx([10 + 20 * value])


def test_shared_formulas_are_written_once(card, tmp_path):
    document = card(HEAD + "k extArg 1.5\nf10 rateParam sr top @0 k").to_dict()
    document["formulas"] = [{"name": "f0", "expression": "k * cos(2 * pi)"}]
    document["formulas"] += [{"name": f"f{n + 1}", "expression": f"(f{n} + f{n}) / 2 + 1 / 4"} for n in range(10)]
    text, again = written(templfit.load(document), tmp_path)
    assert text.count("rateParam") == 11 and len(text) < 1500
    assert again.declared.initial_values()["f10"] == 1.5 + 10 / 4
    assert yields(again, k=2) == pytest.approx([10 + 20 * (2 + 10 / 4)])
