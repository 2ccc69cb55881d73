"""Cards with histograms, against closed forms of the templates that Combine builds."""

import numpy as np
import pytest
import uproot
from cards import HEAD, with_shapes, write_shapes, yields
from reference import additive, factor

import templfit

EVERYTHING = "* * shapes.root $PROCESS $PROCESS_$SYSTEMATIC"
SHAPES = with_shapes(EVERYTHING)
TOP = np.array([15, 5])
OTHERS = np.array([5, 5])  # sig and qcd
TEMPLATES = {
    "data_obs": [18, 12],
    "sig": [1, 3],
    "top": TOP,
    "qcd": [4, 2],
    "top_jesUp": [15, 7],
    "top_jesDown": [13, 3],
    "top_jerUp": [12, 8],
    "top_jerDown": [16, 4],
    "top_faintUp": [15, 5 + 2**-6],
    "top_faintDown": [15, 5 - 2**-6],
    "top_weakUp": [15, 5],
    "top_weakDown": [15, 5 - 2**-5],
    "top_tallUp": [15, 5 + 2**-5],
    "top_tallDown": [15, 5],
    "top_emptyUp": [0.5, 0],
    "top_emptyDown": [0, 0],
    "top_goneUp": [0, 0],
    "top_goneDown": [15, 5],
    "top_tinyUp": [0.5, 0],
    "top_tinyDown": [0.25, 0],
    "flat": [10, 10],
    "tilted": [2, 18],
    "top125.5x": [8, 12],
    "dip": [25, -5],
    "dip_jesUp": [25, -5],
    "dip_jesDown": [25, -5],
    "negative": [-3, -1],
    "tenths": [0.1, 29.9],
    "nothing": [0, 0],
    "three": [10, 5, 5],
}
VARIANCES = {"sig": [0.25, 9], "top": [4, 1]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cards")
    write_shapes(folder / "shapes.root", TEMPLATES, VARIANCES)
    return folder


@pytest.fixture
def card(folder):
    def load(text, **options):
        (folder / "card.txt").write_text(text)
        return templfit.load(folder / "card.txt", **options)

    return load


def top_from(histogram, rate="20"):
    line = f"top sr shapes.root {histogram} {histogram}_$SYSTEMATIC"
    return with_shapes(EVERYTHING, line, head=HEAD.replace(" 20 ", f" {rate} "))


@pytest.mark.parametrize(
    ("lines", "wanted"),
    [
        ([EVERYTHING, "top * shapes.root flat"], [10, 10]),
        (["top * shapes.root flat", "* sr shapes.root $PROCESS"], TOP),
        (["* sr shapes.root $PROCESS", "top sr shapes.root tilted"], [2, 18]),
        ([EVERYTHING, "top sr $FILE.root $PROCESS$MASSx"], [8, 12]),
    ],
)
def test_the_most_specific_shapes_line_is_used(card, lines, wanted):
    workspace = card(with_shapes(*lines), mass=125.5, keywords={"F": "other", "FILE": "shapes"})
    assert yields(workspace) == pytest.approx(OTHERS + wanted)


def test_the_working_directory_comes_before_the_cards_folder(card, tmp_path, monkeypatch):
    write_shapes(tmp_path / "shapes.root", TEMPLATES | {"top": [2, 18]})
    monkeypatch.chdir(tmp_path)
    assert yields(card(SHAPES)) == pytest.approx(OTHERS + np.array([2, 18]))


def test_a_fake_channel_counts_and_has_no_mc_stats(card):
    workspace = card(with_shapes(EVERYTHING, "* sr FAKE") + "sr autoMCStats 0\njes shape - 1 -")
    assert (list(yields(workspace)), workspace.channels[0].auto_mc_stats) == ([30], None)


def test_the_data_are_the_histogram_in_single_precision(card):
    workspace = card(with_shapes(EVERYTHING, "data_obs sr shapes.root tenths", head=HEAD.replace("30", "-1")))
    assert workspace.observations["sr"].data == tuple(np.float32([0.1, 29.9]).tolist())
    assert workspace.channels[0].axes[0].edges == (0, 1, 2)


@pytest.mark.parametrize("tail", ["", "sr autoMCStats -1"])
def test_templates_are_rounded_to_single_precision(card, tail):
    first, second = yields(card(top_from("tenths", "-1").replace("  6\n", "  0\n") + tail), r=0)
    assert first / second == pytest.approx(float(np.float32(0.1)) / float(np.float32(29.9)), rel=1e-12)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (top_from("top", "20.1"), TOP * 20.1 / 20),
        (top_from("top", "20.1") + "sr autoMCStats -1", TOP),
        (top_from("top", "-1"), TOP),
        (top_from("negative", "-4"), [-3, -1]),
        (top_from("dip"), [20, 20 * 1e-9 / 1.25]),
        (top_from("dip") + "jes shapeN - 1 -", [20, 0]),
        (top_from("dip") + "sr autoMCStats -1", [25, 1e-9]),
    ],
    ids=range(7),
)
def test_the_yield_and_the_floor_of_a_template(card, text, wanted):
    assert yields(card(text)) - OTHERS == pytest.approx(wanted, rel=1e-5, abs=1e-13)


@pytest.mark.parametrize(("kind", "reach"), [("shape", 4), ("shapeN", 7), ("shape?", 7), ("shape2", 7), ("shapeU", 1)])
def test_the_range_of_a_shape(card, kind, reach):
    item = card(SHAPES + f"jes {kind} - 1 -").declared.sets["jes"]
    assert (item.low, item.high, item.flat_prior) == ((-reach,), (reach,), kind == "shapeU")


@pytest.mark.parametrize(
    ("name", "pull", "total"), [("faint", -1, 20), ("weak", -1, 20 * 0.998437), ("tall", 1, 20 * 1.001562)]
)
def test_a_yield_effect_below_a_part_in_1000_is_dropped(card, name, pull, total):
    assert yields(card(SHAPES + f"{name} shape - 1 -"), **{name: pull}).sum() == pytest.approx(10 + total, rel=1e-6)


@pytest.mark.parametrize("pull", [-1.5, -0.3, 0.3, 1.5])
@pytest.mark.parametrize("scale", [0.5, 2])
@pytest.mark.parametrize("tail", ["", "sr autoMCStats -1 0 1", "sr autoMCStats -1 0 2"])
def test_a_scale_stretches_its_own_shape_and_narrows_the_others(card, tail, scale, pull):
    workspace = card(SHAPES + f"jes shape - {scale} -\njer shape - 1 -\n{tail}")
    has_factor = not tail.endswith("2")
    wanted = TOP.astype(float)
    for name, position in (("jes", scale * pull), ("jer", 0.4)):
        up, down = (np.array(TEMPLATES[f"top_{name}{side}"]) for side in ("Up", "Down"))
        if has_factor:
            up, down = (20 * side / side.sum() for side in (up, down))
        wanted += additive("polylinear", up - TOP, TOP - down, position, min(scale, 1))
    if has_factor:
        wanted *= factor("smoothlog", round(1.1**scale, 6), round(0.8**scale, 6), pull)
    tolerance = 1e-6 if tail.endswith("1") else 1e-12  # Hist-mode 1 rounds the scaled histograms.
    assert yields(workspace, jes=pull, jer=0.4) == pytest.approx(OTHERS + wanted, rel=tolerance)


def test_a_shape_with_a_question_mark_is_a_lnn_without_histograms(card):
    added = "jes lnN - - 1.5\nnuisance edit add top sr jes shape 1"
    for lines in ("jes shape? - 1 1.5", added):
        assert yields(card(SHAPES + lines), jes=1) == pytest.approx([1 + 15 + 6, 3 + 7 + 3])


def test_a_shape_that_is_renamed_twice_keeps_its_histograms(card):
    edits = "nuisance edit rename top sr jes a\nnuisance edit rename a b\nnuisance edit rename top sr b c"
    assert yields(card(SHAPES + f"jes shape - 1 -\n{edits}"), c=1) == pytest.approx(OTHERS + np.array([15, 7]))


@pytest.mark.parametrize("tail", ["", "sr autoMCStats -1"])
def test_a_count_scales_the_histogram(card, tail):
    assert yields(card(SHAPES + f"x gmN 40 - 0.5 -\n{tail}"), x=60) == pytest.approx(OTHERS + 1.5 * TOP)


# The effective numbers of events in the second bin are 7^2 / 1 = 49, and with the signal 10^2 / 10 = 10.
@pytest.mark.parametrize(
    ("options", "is_split"),
    [("48", False), ("49", True), ("20 0", False), ("20 1", True), ("20 0 1", False), ("20 1 2", True)],
)
def test_the_options_of_auto_mc_stats(card, options, is_split):
    sets = card(SHAPES + f"sr autoMCStats 1000\n* autoMCStats {options}").declared.sets
    assert ("prop_binsr_bin1_top" in sets, "prop_binsr_bin1" in sets) == (is_split, not is_split)


def test_auto_mc_stats_floors_the_total(card):
    assert yields(card(SHAPES + "sr autoMCStats 0"), prop_binsr_bin1=-6)[1] == 1e-9


def test_a_histogram_without_weights_has_poisson_errors(card, tmp_path):
    with uproot.recreate(tmp_path / "plain.root") as file:
        file["top"] = np.array([16.0, 4.0]), np.arange(3.0)
    workspace = card(with_shapes(EVERYTHING, f"top sr {tmp_path / 'plain.root'} top"))
    assert [sample.errors for sample in workspace.channels[0].samples] == [(0.5, 3), (4, 2), (0, 0)]


@pytest.mark.parametrize(
    ("accepted", "refused", "words"),
    [
        (top_from("top", "20.19"), top_from("top", "20.21"), "histogram sums to 20"),
        (top_from("top_emptyUp", "0.509"), top_from("top_emptyUp", "0.511"), "histogram sums to 0.5"),
        (top_from("nothing", "0"), top_from("nothing", "-1"), "write 0 to leave"),
        (top_from("flat"), top_from("three"), "has 3 bins but the data have 2"),
        (SHAPES.replace("30", "30.14"), SHAPES.replace("30", "30.16"), "histogram has 30"),
        (SHAPES + "jes shape - 100 -", SHAPES + "jes shape - 101 -", "one scale"),
        (SHAPES + "tiny shape - 1 -", SHAPES + "gone shape - 1 -", "positive sums"),
        (SHAPES + "empty shape - - -", SHAPES + "empty shape - 1 -", "positive sums"),
        (SHAPES + "jes shape - 1 -", SHAPES + "jes shape - 1 -\njes shape - 1 -", "listed twice"),
        (SHAPES + "jes shapeN - 1 -\njer shapeN? - 1 -", SHAPES + "jes shapeN - 1 -\njer shape - 1 -", "mixed"),
        (SHAPES, with_shapes(EVERYTHING, "top sr FAKE"), "needs a histogram"),
    ],
    ids=range(11),
)
def test_where_histograms_become_a_fault(card, accepted, refused, words):
    card(accepted)
    with pytest.raises(templfit.InputError, match=words):
        card(refused)
