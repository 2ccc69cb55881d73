"""The output of text2workspace.py, against Combine's likelihood and against its card."""

import json
from pathlib import Path

import numpy as np
import pytest

import templfit

DATA = Path(__file__).parent / "data"
EXPECTED = json.loads((DATA / "workspaces.json").read_text())
MAPS = [".*/sig:r_sig[1,0,10]", "long/top:r_top[1,0,3]"]
CARDS = {"counting": "counting", "templates": "templates", "mcstats": "mcstats", "histsum": "mcstats"}


def stored(name, **options):
    return templfit.load(DATA / f"{name}.root", snapshot="MultiDimFit" if name == "saved" else None, **options)


def from_card(name):
    return templfit.load(DATA / f"{CARDS[name]}.txt", maps=MAPS if name == "templates" else [])


def rises(workspace, name):
    model = workspace.model()
    first = model.twice_nll()
    return [model.twice_nll(point["values"]) - first for point in EXPECTED[name]["points"]]


def combines_rises(name):
    return pytest.approx([point["rise"] for point in EXPECTED[name]["points"]], abs=1e-6)


@pytest.mark.parametrize("name", EXPECTED)
def test_the_parameters_and_the_likelihood_are_combines(name):
    workspace = stored(name)
    parameters = workspace.model().parameters
    starts = dict(zip(np.array(parameters.labels)[~parameters.fixed], parameters.inits[~parameters.fixed], strict=True))
    for idle in ("index", "c1"):  # Combine lists only the parameters of the chosen function.
        starts.pop(idle, None)
    assert starts == pytest.approx(EXPECTED[name]["start"])
    assert rises(workspace, name) == combines_rises(name)


@pytest.mark.parametrize("name", CARDS)
def test_the_structure_is_the_cards(name):
    def structure(workspace):
        return {
            (channel.name, channel.bins, sample.name, sample.signal): {(m.kind, m.name) for m in sample.modifiers}
            for channel in workspace.channels
            for sample in channel.samples
        }

    def sorted_groups(workspace):
        return {group: sorted(members) for group, members in workspace.groups.items()}

    workspace = stored(name)
    card = from_card(name)
    assert structure(workspace) == structure(card)
    assert workspace.pois == card.pois
    assert sorted_groups(workspace) == sorted_groups(card)
    assert not any(channel.auto_mc_stats and channel.auto_mc_stats.choices for channel in workspace.channels)


def test_implied_ranges_give_way_and_stated_ones_hold():
    sets = stored("counting").declared.sets
    sides = {name: (item.open_below, item.open_above) for name, item in sets.items()}
    assert {name for name in sides if sides[name] == (True, True)} == {"lumi", "scale"}
    assert {name for name in sides if sides[name] == (False, True)} == {"r", "slope", "side", "width", "eff"}
    assert {name for name in sides if sides[name] == (False, False)} == {"free", "flat", "held", "sf"}
    assert sets["free"].flat_prior and sets["flat"].flat_prior and not sets["sf"].flat_prior


def test_a_snapshot_keeps_the_parameters_that_were_chosen_before_it():
    assert stored("saved").model().parameters.labels == stored("mcstats").model().parameters.labels
    assert any(channel.auto_mc_stats.choices for channel in stored("saved").channels)


def test_choices_need_one_entry_for_each_bin():
    document = stored("mcstats").to_dict()
    document["channels"][0]["auto_mc_stats"]["choices"] = ["pooled"]
    with pytest.raises(templfit.InputError, match="has 1 choices but the channel has 4 bins"):
        templfit.load(document)


def test_a_channel_whose_mask_is_set_is_masked():
    assert [channel.masked for channel in stored("templates").channels] == [None, None]
    assert [channel.masked for channel in templfit.load(DATA / "templates.root", snapshot="masked").channels] == [
        None,
        True,
    ]


@pytest.mark.parametrize("name", ["counting", "mcstats"])
def test_the_model_without_signal_is_the_other_at_0(name):
    background = stored(name, measurement="ModelConfig_bonly").model()
    both = stored(name).model()
    shift = {"lumi": 0.7}
    wanted = both.twice_nll({"r": 0, **shift}) - both.twice_nll({"r": 0})
    assert background.twice_nll(shift) - background.twice_nll() == pytest.approx(wanted)


def test_it_is_pruned_and_combined_as_its_card_is():
    def edited(workspace):
        pruned = templfit.prune(workspace, modifiers=["tilt"], channels=["short"])
        return templfit.combine([pruned, from_card("counting")])

    model, of_card = (edited(workspace).model() for workspace in (stored("mcstats"), from_card("mcstats")))
    assert set(model.parameters.labels) == set(of_card.parameters.labels)
    point = {"r": 2, "jes": -0.6, "prop_binlong_bin0": 1}
    assert model.twice_nll(point) == pytest.approx(of_card.twice_nll(point), abs=1e-9)


def test_the_mass_moves_the_signal():
    at_128 = stored("parametric", mass=128).model()
    assert at_128.twice_nll() == pytest.approx(stored("parametric").model().twice_nll({"MH": 128}))
    with pytest.raises(templfit.InputError, match="its points run from 120 to 130, but MH is 140"):
        stored("parametric", mass=140)


@pytest.mark.parametrize("name", EXPECTED)
def test_as_json_it_keeps_combines_likelihood(name, tmp_path):
    templfit.convert(stored(name), tmp_path / "model.json", to="templfit")
    assert rises(templfit.load(tmp_path / "model.json"), name) == combines_rises(name)


@pytest.mark.parametrize("name", ["counting", "templates", "mcstats"])
def test_as_a_card_it_keeps_combines_likelihood(name, tmp_path):
    templfit.convert(stored(name), tmp_path / "card.txt", to="datacard")
    wanted = [point["rise"] for point in EXPECTED[name]["points"]]
    assert rises(templfit.load(tmp_path / "card.txt"), name) == pytest.approx(wanted, abs=1e-5)  # Cards have 32 bits.
