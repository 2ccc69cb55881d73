"""Workspaces from hist2workspace, and edited ones, against ROOT's likelihood. data/make.py made them."""

import functools
import json
import re
from pathlib import Path

import numpy as np
import pytest

import templfit

DATA = Path(__file__).with_name("data")
EXPECTED = json.loads((DATA / "expected.json").read_text())
CASES = [(name, dataset) for name, datasets in EXPECTED.items() for dataset in datasets]
SHAPES = {"staterror_plane": (2, 3), "staterror_cube": (2, 1, 2)}

pytestmark = pytest.mark.filterwarnings("ignore::templfit.ConversionWarning")


@functools.cache
def loaded(name, dataset="obsData"):
    return templfit.load(DATA / f"{name}.root", dataset=dataset)


def our_label(root_name, model):
    """As from XML, for a parameter that is still in its set."""
    if root_name in model.parameters.labels:
        return root_name
    if match := re.fullmatch(r"gamma_(.+)_bin_([\d_]*\d)(_tag)?", root_name):
        name = re.sub("^stat_", "staterror_", match[1])
        position = np.ravel_multi_index(tuple(map(int, match[2].split("_"))), SHAPES.get(name, 3))
        return next(
            label for label in model.parameters.labels if label in (f"{name}[{position}]", f"{name}_tag[{position}]")
        )
    return "lumi" if root_name == "Lumi" else root_name.removeprefix("alpha_")


def assert_changes_like_root(workspace, points):
    model = workspace.model()
    values = [{our_label(name, model): value for name, value in point["values"].items()} for point in points]
    floating = np.array(model.parameters.labels)[~model.parameters.fixed]
    assert set(floating) == set(values[0])
    changes = [model.twice_nll(point) - model.twice_nll({}) for point in values]
    assert changes == pytest.approx([point["change"] for point in points], abs=1e-6)


def modifiers(workspace):
    return {
        (channel.name, sample.name): {f"{modifier.kind} {modifier.name}" for modifier in sample.modifiers}
        for channel in workspace.channels
        for sample in channel.samples
    }


@pytest.mark.parametrize(("name", "dataset"), CASES)
def test_the_likelihood_is_roots(name, dataset):
    assert_changes_like_root(loaded(name, dataset), EXPECTED[name][dataset])


@pytest.mark.parametrize("name", ["usual", "imported"])
def test_names_are_those_of_the_xml(name):
    top = {"lumi lumi", "normfactor k_top", "normsys xsec"}
    shapes = {"histosys jes", "histosys shower", "histosys recoil"}
    assert modifiers(loaded(name)) == {
        ("SR", "signal"): {"lumi lumi", "normfactor mu", "normsys theory"},
        ("SR", "top"): top | shapes | {"normsys jes", "staterror staterror_SR"},
        ("SR", "w_jets"): {"lumi lumi", "histosys jes", "staterror staterror_SR"},
        ("SR", "fakes"): {"lumi lumi", "shapesys closure"},
        ("CR", "top"): top | {"staterror staterror_CR"},
        ("CR", "fakes"): {"lumi lumi", "shapefactor free"},
    }


def test_templates_and_errors_are_those_of_the_histograms():
    channel = next(channel for channel in loaded("usual").channels if channel.name == "SR")
    assert channel.axes[0].edges == (0, 10, 30, 70)
    samples = {sample.name: sample for sample in channel.samples}
    assert samples["fakes"].data == (6, 6, 6)
    for name in ("top", "w_jets"):
        (staterror,) = (modifier for modifier in samples[name].modifiers if modifier.kind == "staterror")
        assert np.divide(staterror.data, samples[name].data) == pytest.approx([0.08, 0.01, 0.1], rel=1e-6)


@pytest.mark.parametrize(
    ("name", "parameter", "limits"),
    [
        ("usual", "mu", (-2, 8)),
        ("usual", "jes", (-np.inf, np.inf)),
        *(("usual", factor, (0, np.inf)) for factor in ("lumi", "staterror_SR", "closure", "free")),
        ("terms", "flat", (-5, 5)),
        ("terms", "log", (-np.inf, np.inf)),
        ("terms", "beta_count", (0, np.inf)),
        ("edited", "ATLAS_theory", (-3, 3)),
        ("edited", "staterror_CR_tag", (0, 1.2)),
    ],
)
def test_only_implied_ranges_give_way(name, parameter, limits):
    assert loaded(name).declared.sets[parameter].limits() == limits


def test_what_is_no_modifier_becomes_a_formula_of_its_sample():
    assert {"normsys alphaOfBeta_log", "shapefactor both"} <= modifiers(loaded("terms"))["two", "top"]
    assert "normfactor rate" in modifiers(loaded("terms"))["one", "signal"]
    edited = modifiers(loaded("edited"))
    assert {"histosys mixed", "normfactor k_a", "normfactor k_b"} <= edited["SR", "top"]
    assert {modifier.split()[0] for modifier in edited["CR", "fakes"]} == {"lumi", "formula"}
    for name in ("added_codes", "boundary"):
        assert {"normfactor top_SR_epsilon", "histosys jes"} <= modifiers(loaded(name))["SR", "top"]


def test_a_channel_whose_variations_do_not_commute_is_left_to_the_general_graph():
    assert [channel for channel, _ in modifiers(loaded("mixed_codes"))] == ["CR", "CR", "SR"]


@pytest.mark.parametrize(
    ("name", "to"),
    [
        ("usual", "templfit"),
        ("usual", "xml"),
        ("usual", "hs3"),
        ("grids", "xml"),
        ("terms", "templfit"),
        ("edited", "templfit"),
    ],
)
def test_a_conversion_keeps_roots_likelihood(name, to, tmp_path):
    path = tmp_path / ("top.xml" if to == "xml" else "model.json")
    templfit.convert(loaded(name), path, to=to)
    assert_changes_like_root(templfit.load(path), EXPECTED[name]["obsData"])


def changed(workspace, edit):
    document = workspace.to_dict()
    edit(document)
    return templfit.load(document)


def test_hs3_keeps_formulas_and_the_codes_that_it_has_names_for(tmp_path):
    def with_formulas_and_codes(document):
        sample = next(sample for sample in document["channels"][1]["samples"] if sample["name"] == "top")
        for modifier in sample["modifiers"]:
            if modifier["name"] == "jes":
                modifier["interpolation"] = "linear" if modifier["type"] == "histosys" else "exponential"
            if modifier["name"] in ("xsec", "shower", "k_top"):
                modifier["name"] = "bent"
        document["formulas"] = [{"name": "bent", "expression": "1.3^shower"}]
        settings = document["measurements"][0]["config"]["parameters"]
        shower = next(setting for setting in settings if setting["name"] == "shower")
        shower |= {"constraint": "gaussian", "auxdata": [0.2], "sigmas": [0.7]}

    workspace = changed(loaded("usual"), with_formulas_and_codes)
    templfit.convert(workspace, tmp_path / "model.json", to="hs3")
    models = [item.model() for item in (workspace, templfit.load(tmp_path / "model.json"))]
    point = {"jes": 0.4, "shower": -0.8, "xsec": 1}
    ours, written = (model.twice_nll(point) - model.twice_nll({}) for model in models)
    assert written == pytest.approx(ours, abs=1e-9)


def test_a_cut_that_a_fit_feels_is_not_dropped_unasked(tmp_path):
    def with_wide_errors(document):
        settings = document["measurements"][0]["config"]["parameters"]
        staterror = next(setting for setting in settings if setting["name"] == "staterror_CR")
        staterror |= {"sigmas": [0.5] * 3, "auxdata_bounds": [[0, 10]] * 3}

    with pytest.raises(templfit.InputError, match=r"would change the results(.|\n)*not cut.*'staterror_CR'"):
        templfit.convert(changed(loaded("usual"), with_wide_errors), tmp_path / "model.json", to="hs3")


def test_it_is_pruned_renamed_and_combined_like_json():
    control = templfit.rename(templfit.prune(loaded("usual"), channels=["SR"]), modifiers={"xsec": "top_rate"})
    assert set(control.declared.sets) == {"lumi", "k_top", "top_rate", "staterror_CR", "free"}
    rate = {"name": "top_rate", "type": "normsys", "data": {"hi": 1.2, "lo": 0.8}}
    sample = {"name": "s", "data": [9], "modifiers": [rate, {"name": "mu", "type": "normfactor", "data": None}]}
    other = {
        "channels": [{"name": "other", "samples": [sample]}],
        "observations": [{"name": "other", "data": [7]}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }
    parts = [control, templfit.load(other)]
    whole, *rises = (
        model.twice_nll({"top_rate": 0.5}) - model.twice_nll({})
        for model in (item.model() for item in [templfit.combine(parts), *parts])
    )
    assert whole == pytest.approx(sum(rises) - 0.5**2)  # The shared constraint counts once.
