"""Workspaces of any structure, against the numbers that ROOT gave for them (data/make.py)."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import templfit
from templfit import unbinned as u
from templfit.formats.roofit.translation.stated import USERS_FUNCTIONS
from templfit.model.pdfs.node import SUBCLASSES

DATA = Path(__file__).parent / "data"
CASES = json.loads((DATA / "expected.json").read_text())


def load(name):
    case = CASES[name]
    return templfit.load(DATA / case["file"], measurement=f"with_{name}", dataset=case["data"])


def rises(name, workspace):
    model = workspace.model()
    values = np.array([model.twice_nll(point) for point in CASES[name]["points"]])
    return values - values[0]


def settings(workspace):
    return {setting["name"]: setting for setting in workspace.to_dict()["measurements"][0]["config"]["parameters"]}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "refused" not in case])
def test_the_likelihood_is_roots_also_as_json(name):
    workspace = templfit.load(json.loads(json.dumps(load(name).to_dict())))
    assert rises(name, workspace) == pytest.approx(CASES[name]["rises"], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("unknown", r"classes RooChiSquarePdf \(as in 'chi2'\), RooPullVar .*RooFunction"),
        ("blinded", "RooUnblindOffset 'hidden' hides a value"),
        ("mirrored", "RooFFTConvPdf 'mirrored'.*_bufStrat"),
        ("own_range", "RooGaussian 'partial'.*'core'"),
        ("of_pdf", "'peak' is a pdf that is used as a function"),
        ("other_reference", "_refCoefNorm"),
    ],
)
def test_what_would_change_the_value_is_refused_by_name(name, cause):
    with pytest.raises(templfit.InputError, match=cause):
        load(name)


@pytest.mark.parametrize(
    ("name", "parameter", "expected"),
    [
        ("shared", "a", {"constraint": "gaussian", "auxdata": [1.2], "sigmas": [0.2]}),
        ("inside_a_sum", "a", {"constraint": "gaussian", "auxdata": [1.2], "sigmas": [0.2]}),
        ("poisson_of_one", "b", {"constraint": "poisson", "auxdata": [14], "factors": [9]}),
        ("gamma_prior", "b", {"constraint": "gamma", "auxdata": [8], "factors": [5]}),
        ("constant_state", "tag", {"inits": [-1], "fixed": True}),
    ],
)
def test_a_variable_becomes_a_setting(name, parameter, expected):
    found = settings(load(name))
    assert expected.items() <= found[parameter].items()
    assert "a0" not in found


def test_data_become_bins_counts_or_events():
    assert [channel.name for channel in load("on_off").channels] == ["signal", "control"]
    assert sorted(channel.name for channel in load("joint_bins").channels) == ["B0", "B0bar"]
    (weighted,) = load("with_weights").to_dict()["unbinned"]
    assert "weights" in weighted
    assert "frequencies" not in weighted


def test_each_pdf_in_a_binned_sum_is_a_sample():
    workspace = load("terms")
    assert [sample.name for sample in workspace.channels[0].samples] == ["peak", "flat"]
    expected = templfit.yields(workspace.model(), postfit=False)
    assert expected.row("terms", "flat")["total"] == pytest.approx(1.7 * 40)
    assert expected.row("terms", "peak")["total"] == pytest.approx(1.6 * 10 - 1.3, rel=1e-2)  # by its centres


@pytest.mark.parametrize(("pdf", "warnings"), [("of_b0", 1), ("fall", 0)])
def test_a_part_of_a_simultaneous_pdf_gets_the_rows_of_its_states(pdf, warnings, recwarn):
    case = CASES["by_tag"]["parts"][pdf]
    model = templfit.load(DATA / case["file"], measurement="with_by_tag", pdf=pdf, dataset="of_tagged").model()
    values = np.array([model.twice_nll(point) for point in case["points"]])
    assert values - values[0] == pytest.approx(case["rises"], abs=1e-6)
    assert sum("only for B0," in str(item.message) for item in recwarn) == warnings


def test_a_range_that_lacks_only_unlikely_counts_leaves_them_counts():
    assert [channel.name for channel in load("above_zero").channels] == ["p_on", "p_off"]


@pytest.mark.filterwarnings("ignore::templfit.TemplfitWarning")
@pytest.mark.parametrize(("name", "expected"), [("many_counts", []), ("few_counts", ["about 1 background"])])
def test_counts_in_a_narrow_range_are_judged_by_their_means(name, expected):
    test = templfit.hypotest(load(name).model(), 2, poi="a", bounds={"a": (0, 5)})
    assert [text[:18] for text in test.warnings if "background events" in text] == expected


def test_a_constraint_that_is_a_channel_is_projected_only_by_name():
    model = load("gaussian_of_two").model()
    assert [panel["channel"] for panel in templfit.project(model, postfit=False).panels] == ["gaussian_of_two"]
    assert len(templfit.project(model, channels="product", postfit=False).panels) == 1


def test_an_envelope_is_chosen_afresh():
    model = load("envelope").model()
    assert len(model.parameters.discrete) == 1
    held = [templfit.fit(model, fixed={"choice": index}).twice_nll for index in (0, 1)]
    assert held[0] < held[1]  # The data are flat, and the file has the peak.
    assert templfit.fit(model).twice_nll == pytest.approx(held[0], abs=1e-5)


def test_yields_by_integrals_have_their_closed_forms():
    x = u.Observable("x", 0, 10)
    core = u.ExtendedInRange(u.Gaussian(x, 4, 1), 30, [x], [3], [5])
    assert core.total(core.scope()) == pytest.approx(
        30 * np.ptp(stats.norm.cdf([-4, 6])) / np.ptp(stats.norm.cdf([-1, 1]))
    )
    ramp = u.ExtendedByArea(u.Formula(2 * x + 1))
    assert ramp.total(ramp.scope()) == pytest.approx(110)


@pytest.fixture
def forgetting_classes():
    known = len(SUBCLASSES)
    functions = dict(USERS_FUNCTIONS)
    yield
    del SUBCLASSES[known:]
    USERS_FUNCTIONS.clear()
    USERS_FUNCTIONS.update(functions)


def define_classes(members, pull):
    class ChiSquare(u.Shape):
        kind = "chi_square"
        roofit = u.RooFit("ChiSquarePdf", members=members)

        degrees: u.Argument

        def shape(self, x, a):
            return x ** (a.degrees / 2 - 1) * np.exp(-x / 2)

    class Pull(u.RooFunction):
        roofit = u.RooFit("PullVar")
        formula = pull


MEMBERS = {"x": "_x", "degrees": "_ndof"}
PULL = "({_meas} - {_true}) / 2"


def test_a_users_classes_give_roots_numbers(forgetting_classes):
    define_classes(MEMBERS, PULL)
    assert rises("unknown", load("unknown")) == pytest.approx(CASES["unknown"]["rises"], abs=1e-6)


@pytest.mark.parametrize(
    ("members", "pull", "cause"),
    [
        ({"x": "_x"}, PULL, "no member 'degrees', but _ndof, _x"),
        (MEMBERS, "{_meas} / 2", "'_true' is not used"),
        (MEMBERS, "{_meas} - {_true} + other", "'other' is no observable"),
    ],
)
def test_a_users_class_must_fit_the_members(forgetting_classes, members, pull, cause):
    define_classes(members, pull)
    with pytest.raises(templfit.InputError, match=cause):
        load("unknown")
