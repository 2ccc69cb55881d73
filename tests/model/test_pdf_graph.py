"""Functions and pdfs are one graph: what is used twice is stored once and evaluated once."""

import copy
import dataclasses
import hashlib
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import templfit
from templfit import unbinned as u

X = u.Observable("x", -8, 10)
MU = u.Parameter("mu", 1, 0, 3)
EVENTS = np.random.default_rng(5).normal(1.3, 1, 100)
LINKS = 1000
LEVELS = 45  # Written out, so many doublings would never end.


def document_with(pdf, **more):
    channel = {"name": "data", "observables": [{"name": "x", "range": [-8, 10]}], "events": {"x": EVENTS.tolist()}}
    parameters = [{"name": "mu", "inits": [1], "bounds": [[0, 3]]}]
    return {
        "channels": [],
        "unbinned": [channel | {"pdf": pdf}],
        "observations": [],
        "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": parameters}}],
        "version": "templfit-1",
        **more,
    }


def assert_fits_the_mean(workspace):
    for again in (workspace, templfit.load(workspace.to_dict())):
        fit = templfit.fit(again.model())
        assert (fit.values["mu"], fit.errors["mu"]) == pytest.approx((EVENTS.mean(), 0.1), rel=1e-4)
        assert again.digest() == workspace.digest()


def size_of(workspace):
    return len(json.dumps(workspace.to_dict()))


@pytest.mark.parametrize("link", [lambda term: (term + term) / 2, lambda term: term * 1.0], ids=["twice", "once"])
@pytest.mark.parametrize("of_events", [False, True])
def test_a_long_chain_of_formulas_in_python(link, of_events):
    term = X - MU if of_events else MU
    for _ in range(LINKS):
        term = link(term)
    pdf = u.Formula(u.formula("exp(-z^2 / 2)", z=term)) if of_events else u.Gaussian(X, term, 1)
    assert pdf.density(1.5) == pytest.approx(stats.norm.pdf(0.5))
    workspace = pdf.workspace(EVENTS)
    assert size_of(workspace) < 150 * LINKS
    assert_fits_the_mean(workspace)
    model = workspace.model()
    assert pickle.loads(pickle.dumps(model)).twice_nll() == model.twice_nll()


def test_a_formula_that_is_used_once_is_written_in_place():
    document = u.Gaussian(X, 2 * (MU + 1), 1).workspace(EVENTS).to_dict()
    assert document["unbinned"][0]["pdf"]["mean"] == "2.0 * (mu + 1.0)"
    assert "formulas" not in document


def test_a_named_formula_has_an_interval():
    from_python = u.Gaussian(X, (2 * MU).named("twice") / 2, 1).model(EVENTS)
    statements = ["x[-8,10]", "expr::twice('2*mu',mu[1,0,3])", "Gaussian::g(expr::y('2*x',x),twice,2)"]
    for model in (from_python, u.factory(statements).model("g", EVENTS)):
        ends = templfit.interval(model, ["twice"]).intervals["twice"]
        assert ends == pytest.approx(2 * EVENTS.mean() + np.array([-0.2, 0.2]), rel=1e-3)


def test_one_name_is_one_function():
    with pytest.raises(templfit.InputError, match="two different functions are named 'f'"):
        u.Gaussian(X, (MU + 1).named("f"), (MU + 2).named("f")).density(1.0)
    with pytest.raises(templfit.InputError, match="both a function and a variable"):
        u.Gaussian(X, (MU + 1).named("x"), 1).workspace(EVENTS)


class Counted:
    """A unit Gaussian that counts how often it is asked for all events."""

    def __init__(self):
        self.calls = 0

    def __call__(self, x, mu):
        self.calls += np.shape(x) == EVENTS.shape
        return np.exp(-((x - mu) ** 2) / 2)


def test_a_shared_pdf_is_evaluated_once():
    counted = Counted()
    peak = u.Function(counted, [X, MU])
    flat = u.Uniform(X)
    pdf = u.Sum([u.Sum([peak, flat], fractions=[0.5]), u.Sum([flat, peak], fractions=[0.1])], fractions=[0.25])
    model = pdf.model(EVENTS)
    counted.calls = 0
    densities = 0.8 * stats.norm.pdf(EVENTS, 1.2) + 0.2 / 18
    assert model.twice_nll({"mu": 1.2}) == pytest.approx(-2 * np.log(densities).sum())
    assert counted.calls == 1


def doubled_in_python():
    pdf = u.Gaussian(X, MU, 1)
    for _ in range(LEVELS):
        pdf = u.Sum([pdf, pdf], fractions=[0.3])
    assert pdf.cdf(1.0) == pytest.approx(0.5)
    assert pdf.sample(400)["x"].mean() == pytest.approx(1, abs=0.2)
    return pdf.workspace(EVENTS)


def doubled_in_the_factory():
    links = [f"SUM::{new}{k + 1}(0.3*a{k},b{k})" for k in range(LEVELS) for new in "ab"]
    return u.factory(["Gaussian::a0(x[-8,10],mu[1,0,3],1)", "Gaussian::b0(x,mu,1)", *links]).workspace(
        f"a{LEVELS}", EVENTS
    )


def doubled_in_json():
    """Listed from the top down."""
    sums = [{"name": f"p{k + 1}", "type": "sum", "pdfs": [f"p{k}"] * 2, "fractions": [0.3]} for k in range(LEVELS)]
    peak = {"name": "p0", "type": "formula", "expression": "exp(-abs(x - mu)^2 / 2)"}
    document = document_with(f"p{LEVELS}", pdfs=[*reversed(sums), peak])
    workspace = templfit.load(document)
    assert workspace.to_dict() == document
    return workspace


def doubled_with_yields():
    pdf = u.Extended(u.Gaussian(X, MU, 1), 100 / 2**LEVELS)
    for _ in range(LEVELS):
        pdf = u.Sum([pdf, pdf])
    return pdf.workspace(EVENTS)


@pytest.mark.parametrize("make", [doubled_in_python, doubled_in_the_factory, doubled_in_json, doubled_with_yields])
def test_a_doubling_chain_of_pdfs_stays_linear(make):
    workspace = make()
    assert size_of(workspace) < 400 * LEVELS
    assert_fits_the_mean(workspace)


@pytest.mark.parametrize(
    "edit",
    [
        lambda workspace: templfit.rename(templfit.rename(workspace, modifiers={"mu": "m"}), modifiers={"m": "mu"}),
        lambda workspace: templfit.sort(workspace),
        lambda workspace: templfit.combine([workspace]),
        lambda workspace: templfit.load(templfit.convert(workspace, to="hs3")),
    ],
    ids=["rename", "sort", "combine", "hs3"],
)
def test_edits_keep_shared_pdfs_shared(edit):
    edited = edit(doubled_in_python())
    assert len(edited.to_dict()["pdfs"]) == LEVELS
    assert_fits_the_mean(edited)


def test_a_patch_of_a_listed_pdf_reaches_the_samples_that_use_it():
    sample = {"name": "slope", "data": [1], "pdf": "slope", "modifiers": []}
    document = document_with("slope", pdfs=[{"name": "slope", "type": "exponential", "x": "x", "c": "-mu"}])
    document["channels"] = [{"name": "bins", "axes": [{"edges": [0, 1, 2]}], "samples": [sample]}]
    document["observations"] = [{"name": "bins", "data": [1, 1]}]
    patch = [{"op": "replace", "path": "/pdfs/0/c", "value": "mu"}]
    model = templfit.load(templfit.load(document), patches=[patch]).model()
    assert model.yields()["bins"] == pytest.approx(np.array([1, np.e]) / (1 + np.e))


def test_workspaces_with_different_pdfs_and_functions_of_one_name_combine():
    parts = []
    for channel, slope in (("low", 1), ("high", 2)):
        peak = u.Gaussian(X, (slope * MU).named("mean"), slope, name="peak")
        parts.append(u.Sum([peak, peak], fractions=[0.5]).workspace(EVENTS, channel=channel))
    parts.append(u.Gaussian(X, u.Parameter("mean", 2, 0, 3), 1).workspace(EVENTS, channel="free"))
    combined = templfit.combine(parts)
    assert any("mean_1" in warning for warning in combined.warnings)
    combined = templfit.load(combined.to_dict())
    wanted = -2 * stats.norm.logpdf(EVENTS[:, None], [1.1, 2.2, 2], [1, 2, 1]).sum()
    assert combined.model().twice_nll({"mu": 1.1}) == pytest.approx(wanted, abs=0.02)  # The range cuts 5e-5 off one.


def test_a_shared_formula_without_a_name_follows_the_renaming_of_one_input():
    width = MU / 2
    parts = [u.BifurcatedGaussian(X, 1, width, width).workspace(EVENTS, channel=name) for name in "ab"]
    combined = templfit.combine([parts[0], templfit.rename(parts[1], modifiers={"mu": "nu"})])
    wanted = -2 * stats.norm.logpdf(EVENTS[:, None], 1, [0.8, 1.2]).sum()
    assert combined.model().twice_nll({"mu": 1.6, "nu": 2.4}) == pytest.approx(wanted)


def test_a_listed_pdf_takes_the_observables_of_each_channel():
    slope = {"name": "slope", "type": "exponential", "x": "x", "c": "-mu"}
    document = document_with("slope", pdfs=[slope])
    document["unbinned"] = [
        {"name": name, "observables": [{"name": "x", "range": [0, end]}], "pdf": "slope", "events": {"x": [0.5]}}
        for name, end in (("short", 1), ("long", 3))
    ]
    densities = [stats.truncexpon.pdf(0.5, end) for end in (1, 3)]
    assert templfit.load(document).model().twice_nll({"mu": 1}) == pytest.approx(-2 * np.log(densities).sum())


def test_a_weak_peak_is_found_behind_two_uses():
    """The fit starts far from the peak, so only a search over all masses finds it."""
    rng = np.random.default_rng(2)
    events = np.append(rng.uniform(-8, 10, 2000), rng.normal(7, 0.1, 60))
    peak = u.Gaussian(X, u.Parameter("mass", -5, -7, 9), 0.1)
    both = u.Sum([u.Extended(peak, 10 * MU), u.Extended(peak, 20 * MU)])
    pdf = u.Sum([both, u.Extended(u.Uniform(X), u.Parameter("rest", 2000, 0))])
    fit = templfit.fit(pdf.model(events))
    assert fit.values["mass"] == pytest.approx(7, abs=0.06)
    assert 30 * fit.values["mu"] == pytest.approx(60, abs=25)


def test_events_from_a_file_meet_a_listed_pdf(tmp_path):
    document = document_with("peak", pdfs=[{"name": "peak", "type": "gaussian", "x": "x", "mean": "mu", "sigma": 1}])
    del document["unbinned"][0]["events"]
    document["unbinned"][0]["source"] = {"file": "events.csv"}
    np.savetxt(tmp_path / "events.csv", EVENTS, header="x", comments="")
    (tmp_path / "model.json").write_text(json.dumps(document))
    assert_fits_the_mean(templfit.load(tmp_path / "model.json"))


def test_a_python_function_survives_a_patch():
    workspace = u.Function(Counted(), [X, MU]).workspace(EVENTS)
    patched = templfit.load(workspace, patches=[[{"op": "add", "path": "/unbinned/0/scale", "value": 4}]])
    assert templfit.fit(patched.model()).errors["mu"] == pytest.approx(0.05, rel=1e-4)


def test_a_nested_pdf_is_kept_as_it_was_written():
    peak = {"type": "gamma", "x": "x + 9", "gamma": 3, "beta": "mu"}
    document = document_with({"type": "sum", "pdfs": [peak, copy.deepcopy(peak)], "fractions": ["0.5"]})
    workspace = templfit.load(document)
    assert json.dumps(workspace.to_dict(), sort_keys=True) == json.dumps(document, sort_keys=True)
    document["unbinned"][0]["events"]["x"] = hashlib.sha256(EVENTS.tobytes()).hexdigest()
    assert workspace.digest() == hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


FLAT = {"name": "flat", "type": "uniform", "x": "x"}
DEEP = [{"name": f"p{k + 1}", "type": "extended", "pdf": f"p{k}", "events": 1} for k in range(2000)]


@pytest.mark.parametrize(
    ("pdf", "listed", "words"),
    [
        ("flot", [FLAT], "no pdf 'flot' is listed .* 'flat'"),
        ("flat", [FLAT, FLAT], "two pdfs .* 'flat'"),
        (FLAT, [{"type": "uniform", "x": "x"}], "must be an object with a name"),
        ("flat", [FLAT | {"y": 1}], "pdf 'flat': unknown key 'y'"),
        ("flat", {"flat": FLAT}, "pdfs: expected array"),
        ("a", [{"name": a, "type": "product", "pdfs": [b]} for a, b in ("ab", "ba")], "a -> b -> a"),
        ("p2000", [FLAT | {"name": "p0"}, *DEEP], "limit of 125 levels"),
        ("p2000", [*DEEP[::-1], FLAT | {"name": "p0"}], "limit of 125 levels"),
    ],
)
def test_a_wrong_list_of_pdfs_is_refused(pdf, listed, words):
    with pytest.raises(templfit.InputError, match=words):
        templfit.load(document_with(pdf, pdfs=listed))


def test_the_deepest_pdf_can_be_fitted_and_sent_to_a_worker():
    pdf = u.Gaussian(X, MU, 1)
    for _ in range(124):
        pdf = u.Sum([pdf, pdf], fractions=[0.3])
    assert_fits_the_mean(pickle.loads(pickle.dumps(pdf.model(EVENTS))).workspace)


def test_a_listed_pdf_without_a_use_is_kept_with_a_warning():
    document = document_with({"type": "gaussian", "x": "x", "mean": "mu", "sigma": 1}, pdfs=[FLAT])
    workspace = templfit.load(document)
    assert "'flat'" in workspace.warnings[0]
    assert workspace.to_dict() == document


def test_pdfs_and_events_cannot_be_changed():
    document = document_with({"type": "polynomial", "x": "x", "coefficients": ["mu / 100"]})
    workspace = templfit.load(document)
    digest = workspace.digest()
    (channel,) = workspace.declaration.unbinned
    with pytest.raises(dataclasses.FrozenInstanceError):
        channel.pdf.coefficients = ()
    with pytest.raises(TypeError):
        channel.pdf.coefficients[0] = 1.0
    with pytest.raises(dataclasses.FrozenInstanceError):
        channel.pdf.x.text = "y"
    with pytest.raises(ValueError, match="WRITEABLE"):
        channel.events["x"].array.flags.writeable = True
    document["unbinned"][0]["pdf"]["coefficients"].append(1)
    workspace.to_dict()["unbinned"][0]["events"]["x"].clear()
    assert templfit.load(workspace.to_dict()).digest() == digest


def test_a_binned_fit_does_not_import_the_shapes():
    search = Path(__file__).parents[2] / "examples" / "search.json"
    code = "import sys, templfit; templfit.fit(templfit.load(sys.argv[1]).model()); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, search], text=True).split()
    assert "templfit.infer.fit" in modules
    assert "templfit.model.pdfs.pdf" not in modules
