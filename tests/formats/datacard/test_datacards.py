"""Datacards, against the formulas that Combine documents."""

import gzip
import math

import hist
import numpy as np
import pytest
import uproot
from cards import HEAD, with_shapes
from models import model_of
from reference import additive, factor
from scipy import stats

import templfit
from validation.random_models import histfactory

SHAPES = with_shapes("* * shapes.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC")
TEMPLATES = {
    "data_obs": [18, 12],
    "sig": [1, 3],
    "top": [15, 5],
    "qcd": [5.5, 0.5],
    "top_jesUp": [15, 7],
    "top_jesDown": [14, 4],
}


@pytest.fixture
def card(write, tmp_path):
    with uproot.recreate(tmp_path / "shapes.root") as file:
        for name, values in TEMPLATES.items():
            file[f"sr/{name}"] = hist.Hist.new.Reg(2, 0, 10).Weight().fill([2, 7] * 4, weight=np.tile(values, 4) / 4)
    return lambda text, **options: templfit.load(write("card.txt", text), **options)


@pytest.mark.parametrize(
    ("lines", "values", "wanted"),
    [
        ("a lnN 1.1 - 1.5", {"a": 1.5}, 4 * 1.1**1.5 + 20 + 6 * 1.5**1.5),
        ("a lnN - 0.8/1.1 -", {"a": -0.3}, 10 + 20 * factor("smoothlog", 1.1, 0.8, -0.3)),
        ("a lnU - 2 -\na lnU - 1.5 -", {"a": 1}, 10 + 60),
        ("a gmN 12 - - 0.5", {}, 24 + 6.5),
        ("a gmM - 0.2 -", {"a": 1.2}, 34),
        ("a trG - -0.1 0.5", {"a": 1}, 4 + 18 + 9),
        ("a unif -1 3 - 0.1 -", {}, 32),
        ("a rateParam * q* 2 [0,5]\nb rateParam sr top (@0/@1)^2 a,c\nc extArg 4", {}, 4 + 5 + 12),
        ("a lnN 1.5 - -\na rateParam sr qcd 1", {"a": 1}, 6 + 20 + 6),
        (
            "a lnN - 1.2 -\nnuisance edit add top sr a lnN 1.1 addq",
            {"a": 1},
            10 + 20 * math.exp(math.hypot(math.log(1.2), math.log(1.1))),
        ),
        (
            "a lnN - 1.2 1.5\nnuisance edit rename qcd * a b\nnuisance edit flip * * a p2n",
            {"a": 1, "b": 1},
            4 + 20 / 1.2 + 9,
        ),
        (
            "a lnN 2 1.2 -\nnuisance edit drop sig * a\nnuisance edit split top sr a b c 1.1 1.5",
            {"b": 1, "c": 1},
            10 + 33,
        ),
    ],
)
def test_yields_of_a_counting_card(card, tmp_path, lines, values, wanted):
    workspace = card(HEAD + lines)
    assert workspace.model().yields(values)["sr"] == pytest.approx([wanted])
    for to, name in (("datacard", "again.txt"), ("templfit", "again.json")):
        templfit.convert(workspace, tmp_path / name, to=to)
        assert templfit.load(tmp_path / name).model().twice_nll(values) == pytest.approx(
            workspace.model().twice_nll(values), abs=1e-9
        )


def test_constraints_groups_and_freezing(card):
    model = card(
        HEAD + "a param 1 -0.1/+0.3\nb gmN 12 - - 0.5\nc lnN 1.1 - -\nall group = a c\nnuisance edit freeze c"
    ).model()
    assert [model.twice_nll({"a": a}) - model.twice_nll() for a in (0.8, 1.3)] == pytest.approx([4, 1])
    wanted = sum(stats.poisson.logpmf([12, 30], [b, 24 + b / 2]) * sign for b, sign in ((13, 2), (9, -2))).sum()
    assert model.twice_nll({"b": 9}) - model.twice_nll() == pytest.approx(wanted)
    assert templfit.fit(model, fixed=["all"]).fixed == ("c", "a")


def test_maps_make_several_pois(card, tmp_path):
    workspace = card(HEAD, maps=[".*/sig:r_a[2,0,5]", "map=sr/top:r_b[1,0,5]", ".*/qcd:0"])
    templfit.convert(workspace, tmp_path / "again.txt", to="datacard")
    for model in (workspace.model(), templfit.load(tmp_path / "again.txt").model()):
        assert (model.pois, model.yields({"r_b": 0.5})["sr"][0]) == (("r_a", "r_b"), 18)


@pytest.mark.parametrize("kind", ["shape", "shapeN"])
@pytest.mark.parametrize("tail", ["", "\nsr autoMCStats 5"])
def test_templates_morph_as_in_combine(card, tmp_path, kind, tail):
    workspace, t = card(SHAPES + f"jes {kind} - 0.5 -{tail}"), 0.6
    nominal, up, down = (
        np.array(TEMPLATES[name]) / sum(TEMPLATES[name]) for name in ("top", "top_jesUp", "top_jesDown")
    )
    if kind == "shape":
        shape = nominal + additive("polylinear", up - nominal, nominal - down, t / 2, 0.5)
    else:
        shape = nominal * np.exp(additive("polylinear", np.log(up / nominal), np.log(nominal / down), t / 2, 0.5))
    wanted = 20 * round(1.1**0.5, 6) ** t * shape / shape.sum() + [6.5, 3.5]
    assert workspace.model().yields({"jes": t})["sr"] == pytest.approx(wanted, rel=1e-6)
    templfit.convert(workspace, tmp_path / "again.txt", to="datacard")
    again = templfit.load(tmp_path / "again.txt").model()
    assert again.twice_nll({"jes": t}) == pytest.approx(workspace.model().twice_nll({"jes": t}), abs=1e-9)


def test_auto_mc_stats_chooses_its_parameters(card):
    model = card(SHAPES + "* autoMCStats 5").model()
    assert model.parameters.groups["autoMCStats"] == [
        "prop_binsr_bin0",
        *(f"prop_binsr_bin1_{name}" for name in ("sig", "top", "qcd")),
    ]
    shifted = model.yields({"r": 2, "prop_binsr_bin0": 1, "prop_binsr_bin1_top": 8})["sr"]
    assert shifted == pytest.approx([22.5 + np.linalg.norm([2, 15, 5.5]) / 2, 16.5])


def test_cards_as_people_type_them(card):
    text = HEAD + "a lnN 1.1 1.2 -"
    variants = [
        text.replace("\n", "\r\n"),
        "\ufeff" + text,
        text.replace(" ", "\t"),
        text.replace("\n", "\n\n"),
        gzip.compress(text.encode()),
    ]
    variants += [
        f"{title}\n{text}" for title in ("My search", "rate and shape analysis", "process list of 2026", "# note")
    ]
    assert {card(variant).digest() for variant in variants} == {card(text).digest()}
    assert list(card(HEAD.replace("sr", "1")).model().channels) == ["1"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEAD + "a lnN 1.1 -", "line 10: 'a' has 2 values for 3 columns"),
        (HEAD + "a lnM 1.1 - -", "line 10: unknown type 'lnM'.*did you mean"),
        (HEAD + "a lnN 1,1 - -", "line 10: expected a number, found '1,1'"),
        (HEAD + "a rateParam sr top @0*( r", "line 10: bad formula"),
        (HEAD + "a rateParam sr top @0 b", "line 10: .*'b', which the card does not declare"),
        (HEAD + "a rateParam sr tpo 1", "line 10: .*did you mean 'top'"),
        (HEAD.replace("imax 1", "imax 2"), "line 1: imax is 2"),
        (HEAD.replace("20  6", "20"), "line 9: 2 entries"),
        (SHAPES + "jer shape - 1 -", "line 11: .*no histogram 'sr/top_jerDown'"),
        (SHAPES.replace("20  6", "25  6"), "line 10: .*sums to 20"),
        (SHAPES.replace("$CHANNEL/$PROCESS ", "w:$PROCESS "), "line 4: .*no RooWorkspace 'w'"),
        (SHAPES.replace("shapes.root", "m$MASS.root"), "line 4: .*--mass"),
        ("Dear reader", "no 'rate' line"),
    ],
)
def test_a_fault_has_file_line_and_cause(card, text, words):
    with pytest.raises(templfit.InputError, match=f"card.txt: .*{words}"):
        card(text)


def test_a_lossy_card_is_refused_unless_asked_for(tmp_path):
    workspace = templfit.load(histfactory(1))
    with pytest.raises(templfit.InputError, match=r"would change the results(.|\n)*autoMCStats"):
        templfit.convert(workspace, tmp_path / "card.txt", to="datacard")
    assert not list(tmp_path.iterdir())
    templfit.convert(workspace, tmp_path / "card.txt", to="datacard", lossy=True)
    limits = (
        templfit.upper_limit(model).expected[2]
        for model in (templfit.load(tmp_path / "card.txt").model(), model_of(histfactory(1)))
    )
    assert next(limits) == pytest.approx(next(limits), rel=0.05)
