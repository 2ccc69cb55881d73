"""Cards with shapes in workspaces, trees and tables, against Combine's numbers and closed forms."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import uproot
from cards import write_shapes
from scipy import interpolate, stats

import templfit

DATA = Path(__file__).parent / "data"
COMBINE = json.loads((DATA / "combine.json").read_text())


@pytest.fixture
def card(write, tmp_path):
    """One channel, whose processes are the words of ``processes``; the first is the signal."""
    shutil.copy(DATA / "shapes.root", tmp_path)

    def loader(data, processes, rates, *lines, shapes="shapes.root w:$PROCESS w:$PROCESS_$SYSTEMATIC", **options):
        count = len(processes.split())
        head = [f"shapes * * {shapes}", f"shapes data_obs * {data}", "bin sr", "observation -1", "bin" + " sr" * count]
        columns = [f"process {processes}", "process " + " ".join(map(str, range(count))), f"rate {rates}"]
        return templfit.load(write("card.txt", "\n".join([*head, *columns, *lines])), **options)

    return loader


def rises(model, points):
    values = np.array([model.twice_nll(point["values"]) for point in points])
    return values - values[0]


@pytest.mark.parametrize("name", COMBINE)
def test_the_likelihood_is_combines(name, tmp_path):
    points = COMBINE[name]
    workspace = templfit.load(DATA / f"{name}.txt", mass=4.5)
    templfit.convert(workspace, tmp_path / "card.json", to="templfit")
    for model in (workspace.model(), templfit.load(tmp_path / "card.json").model()):
        parameters = model.parameters
        floating = zip(np.array(parameters.labels)[~parameters.fixed], parameters.inits[~parameters.fixed], strict=True)
        assert dict(floating) == pytest.approx(points[0]["values"])
        wanted = [point["twice_nll"] - points[0]["twice_nll"] for point in points]
        assert rises(model, points) == pytest.approx(wanted, abs=2e-6)


@pytest.mark.parametrize(
    ("name", "words"), [("templates", "per-bin formula"), ("events", "unbinned channel"), ("envelopes", "a pdf")]
)
def test_what_a_card_of_histograms_cannot_say_is_not_written(name, words, tmp_path):
    with pytest.raises(templfit.InputError, match=words):
        templfit.convert(templfit.load(DATA / f"{name}.txt", mass=4.5), tmp_path / "card.txt", to="datacard")


def test_uneven_bins_keep_their_contents(card, tmp_path):
    shapes = "shapes.root w:uneven_$PROCESS w:uneven_$PROCESS_$SYSTEMATIC"
    workspace = card("shapes.root w:uneven_data", "top", "-1", "jes shape 1", shapes=shapes)
    assert workspace.channels[0].axes[0].edges == (0, 1, 3, 10)
    templfit.convert(workspace, tmp_path / "again.txt", to="datacard")
    for model in (workspace.model(), templfit.load(tmp_path / "again.txt").model()):
        for jes, contents in {0: [20, 30, 50], 1: [30, 30, 40], -1: [10, 30, 60]}.items():
            assert model.yields({"jes": jes})["sr"] == pytest.approx(contents, rel=1e-6)


def test_a_shape_line_on_two_axes(card):
    shapes = "shapes.root w:plane_$PROCESS w:plane_$PROCESS_$SYSTEMATIC"
    model = card("shapes.root w:plane_data", "top", "-1", "jes shape 1", shapes=shapes).model()
    assert np.ravel(model.yields({"jes": 1})["sr"]) == pytest.approx([9, 5, 7, 6, 4, 5, 3, 5], rel=1e-5)


def test_events_that_meet_only_histograms_are_counted_in_their_bins(card):
    workspace = card("shapes.root w:events", "sig z_cr", "-1 0.2")
    assert not workspace.unbinned_channels
    assert sum(workspace.observations["sr"].data) == 40
    assert workspace.model().yields({"z1": 50})["sr"] == pytest.approx([17, 13, 9, 4])


def test_a_limit_keeps_away_from_the_pole_of_an_interpolation_between_pdfs(card):
    """At res = -4 the integral of the peak is 0. The limit is Combine's, whose Asimov data have only 4 bins."""
    model = card("shapes.root w:events", "peak fall", "1 1", "res shape 2 -", mass=4.5).model()
    assert templfit.upper_limit(model).observed == pytest.approx(3.0955, rel=3e-3)
    position = model.parameters.position("res")
    assert (model.parameters.low[position], model.parameters.high[position]) == (-4, 4)


def test_a_fit_converges_in_the_corner_of_an_interpolation_between_pdfs(card):
    """The data want a wider peak. Their pull halves at res = 1, and there falls below that of the constraint."""
    model = card("shapes.root w:events", "peak fall", "1 1", "res shape 1 -", mass=4.5).model()
    assert templfit.fit(model, fixed={"r": 4.4}).values["res"] == pytest.approx(1, abs=1e-3)


def test_the_penalty_of_an_envelope_is_no_part_of_a_chi_square(card):
    def goodness(process):
        return templfit.gof(card("shapes.root w:data_sr", f"sig {process}", "-1 1").model(), fixed={"r": 0})

    envelope, alone = goodness("either"), goodness("fall")
    assert envelope.statistic > alone.statistic + 0.9
    assert envelope.p_value == pytest.approx(stats.chi2.sf(envelope.channels["sr"], 2))
    assert envelope.pearson == pytest.approx(alone.pearson, abs=1e-5)


@pytest.mark.parametrize(("process", "rate", "places"), [("z_cr", 1, []), ("z_cr", 0.1, ["bin 2, 3"]), ("fall", 1, [])])
def test_a_background_is_checked_with_its_factors(card, process, rate, places):
    """The bins of z_cr start at 80, 40, 20 and 10."""
    findings = templfit.check(card("shapes.root w:data_sr", f"sig {process}", f"-1 {rate}")).findings
    assert [(item.kind, item.place) for item in findings] == [("thin bin", f"channel 'sr', {at}") for at in places]


def test_a_process_of_an_unbinned_channel_can_be_pruned(card):
    whole = card("shapes.root w:events", "peak fall top", "1 1 -1", "lumi lnN 1.1 - 1.2")
    without = card("shapes.root w:events", "peak fall", "1 1", "lumi lnN 1.1 -").model()
    pruned = templfit.prune(whole, samples="top").model()
    assert pruned.twice_nll({"lumi": 0.7}) == pytest.approx(without.twice_nll({"lumi": 0.7}))
    with pytest.raises(templfit.InputError, match="no sample left"):
        templfit.prune(whole, samples="*")
    with pytest.raises(templfit.InputError, match="'lumi', only a parameter"):
        templfit.prune(whole, modifiers="lumi")


def test_a_spline_of_a_fixed_mass_follows_a_new_value(card):
    model = card("shapes.root w:events", "peak fall", "1 1", mass=4).model()
    moved = card("shapes.root w:events", "peak fall", "1 1", mass=5).model()
    before = model.twice_nll()
    assert model.twice_nll({"MH": 5}) == pytest.approx(moved.twice_nll())
    assert model.twice_nll() == before != moved.twice_nll()


def test_an_index_without_a_discrete_line_is_fixed(card):
    for lines, is_fixed in ((["index discrete"], False), ([], True)):
        parameters = card("shapes.root w:data_sr", "sig either", "-1 1", *lines).model().parameters
        assert parameters.fixed[parameters.positions(["index"])] == is_fixed


def test_a_spline_follows_a_floating_mass(card):
    model = card("shapes.root w:data_sr", "peak", "2", maps=["higgsMassRange=3,6"]).model()
    section = interpolate.CubicSpline([3, 4, 5, 6], [9, 7, 6, 5.5], bc_type="natural")
    for mass in (3.3, 5.1):
        peak = stats.truncnorm(-mass / 0.8, (8 - mass) / 0.8, mass, 0.8)
        assert model.yields({"MH": mass})["sr"] == pytest.approx(2 * section(mass) * 2 * peak.pdf([1, 3, 5, 7]))


def test_a_line_on_the_old_name_of_a_norm_is_pointed_out(card):
    with pytest.warns(templfit.InputWarning, match="'fall_norm' becomes 'shapeBkg_fall_sr__norm'"):
        card("shapes.root w:data_sr", "sig fall", "-1 1", "fall_norm param 60 5")


def test_empty_data_overrule_the_observation(card, write, tmp_path):
    write_shapes(tmp_path / "blind.root", {"data": [0, 0], "sig": [1, 2]})
    card("blind.root data", "sig", "-1", shapes="blind.root $PROCESS")
    text = (tmp_path / "card.txt").read_text().replace("observation -1", "observation 30")
    with pytest.warns(templfit.InputWarning, match="are empty"):
        assert templfit.load(write("card.txt", text)).observations["sr"].data == (0, 0)


def test_a_mass_of_many_digits_names_its_file(card, tmp_path):
    write_shapes(tmp_path / "80500010001.root", {"data": [3, 4], "sig": [1, 2]})
    workspace = card("$MASS.root data", "sig", "-1", shapes="$MASS.root $PROCESS", mass=80500010001)
    assert workspace.model().yields()["sr"] == pytest.approx([1, 2])


def test_trees_and_histograms_with_a_named_axis(card, tmp_path):
    with uproot.recreate(tmp_path / "trees.root") as file:
        file.mktree("data", {"m": float, "__WEIGHT__": float}).extend({"m": [0, 0.5, 2], "__WEIGHT__": [1, 2, 4]})
        file.mktree("flat", {"m": float}).extend({"m": np.linspace(0.005, 1.995, 200)})
        file["steps"] = (np.array([1.0, 3.0]), np.array([0.0, 1.0, 2.0]))
    model = card("trees.root data:m", "steps flat", "-1 -1", shapes="trees.root $PROCESS:m").model()
    # The kernel estimate of evenly spread events is flat, at 100 events for a unit of m.
    wanted = 2 * (4 * 10 - 3 * np.log(110 / 100) - 4 * np.log(130 / 100))
    assert model.twice_nll({"r": 10}) - model.twice_nll({"r": 0}) == pytest.approx(wanted, rel=2e-3)


ROWS = [
    ("sr", process, systematic, position, content, content)
    for (process, systematic), contents in {
        ("data_obs", "nominal"): [12, 7],
        ("top", "nominal"): [10, 6],
        ("top", "jesUp"): [12, 8],
        ("top", "jesDown"): [9, 3],
    }.items()
    for position, content in enumerate(contents)
]
HEADER = ("channel", "process", "systematic", "bin", "sum_w", "sum_ww")
CSV = "\n".join(",".join(map(str, row)) for row in [HEADER, *ROWS])
TABLES = {
    "plain.csv": CSV,
    "saved.csv": "\ufeff" + CSV.replace("\n", "\r\n").replace(",", ", ") + "\r\n\r\n",
    "columns.json": {name: dict(enumerate(cells)) for name, *cells in zip(HEADER, *ROWS, strict=True)},
    "records.json": [dict(zip(HEADER, row, strict=True)) for row in ROWS],
}


def table_card(card, name):
    shapes = f"{name} $CHANNEL:$PROCESS $CHANNEL:$PROCESS:$SYSTEMATIC,sum_w:sum_ww"
    return card(f"{name} sr:data_obs", "top", "-1", "jes shape 1", shapes=shapes)


@pytest.mark.parametrize("name", TABLES)
def test_tables(card, write, name):
    write(name, TABLES[name])
    workspace = table_card(card, name)
    assert workspace.observations["sr"].data == (12, 7)
    assert workspace.model().yields({"jes": 1})["sr"] == pytest.approx([12, 8])


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("table.pkl", "", "a pickle can run code"),
        ("table.parquet", "", "save it as CSV"),
        ("table.csv", CSV.replace("jesDown", "jesdown"), "no rows 'sr:top:jesDown"),
        ("table.csv", CSV.replace("12,12", "many,12"), "expected a number, found 'many'"),
        ("table.csv", CSV + "\nsr,top", "row 9 has 2 cells for 6 columns"),
        ("table.json", [1, 2], "not a table"),
    ],
)
def test_a_faulty_table_is_named(card, write, name, content, words):
    write(name, content)
    with pytest.raises(templfit.InputError, match=f"card.txt: line .*{words}"):
        table_card(card, name)


@pytest.mark.parametrize(
    ("data", "process", "rate", "line", "words"),
    [
        ("data_sr", "peek", "1", "", "line 1: .*no 'peek'; did you mean 'peak'"),
        ("data_sr", "peak", "-1", "", "line 8: .*no sum to take"),
        ("data_sr", "sig", "20", "", "line 8: .*sums to 11"),
        ("data_sr", "extended", "1", "", "line 1: .*RooExtendPdf 'extended' has a yield"),
        ("data_sr", "centre", "1", "", "line 1: .*'centre' is not a pdf"),
        ("peak", "peak", "1", "", "line 2: .*cannot be the data"),
        ("uneven_data", "peak", "1", "", r"'peak' is not one of the data's observables \(u\)"),
        ("data_sr", "peak", "1", "res shapeN 1", "line 9: .*shapeN takes histograms"),
        ("data_sr", "sig", "-1", "res shape 1", "line 9: .*no 'sig_resDown'"),
        ("data_sr", "sig", "-1", "* autoMCStats 0", "line 9: .*only TH1"),
        ("data_sr", "sig", "-1", "pul extArg shapes.root:w", "line 9: .*no 'pul'.*did you mean 'pull'"),
        ("data_sr", "either", "1", "indx discrete", "line 9: .*'indx'.*did you mean 'index'"),
    ],
)
def test_a_fault_has_line_and_cause(card, data, process, rate, line, words):
    with pytest.raises(templfit.InputError, match=f"card.txt: .*{words}"):
        card(f"shapes.root w:{data}", process, rate, line)
