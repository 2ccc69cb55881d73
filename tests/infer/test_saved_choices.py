"""Configured workspaces, saved data, batches of fits, profiles at given points and pooled tests."""

import json

import numpy as np
import pytest
from models import MU, deviance
from scipy import stats

import templfit
from templfit.base import normal
from templfit.unbinned import Gaussian, Observable, Parameter
from validation.common import command
from validation.random_models import normsys, sample, workspace


def one_bin(*names, channel="sr"):
    """The yield is 10 mu + 50 times a factor of 1.1 for each sigma of each name."""
    background = sample("b", [50], *(normsys(name, 1.1, 1 / 1.1) for name in names))
    return templfit.load(workspace({channel: ([70], sample("s", [10], MU), background)}))


def test_a_regular_expression_must_match_a_whole_name():
    model = one_bin("eff_e", "eff_m", "eff_mu").model()
    assert templfit.fit(model, fixed="rgx{eff_[em]}").fixed == ("eff_e", "eff_m")
    with pytest.raises(templfit.InputError, match="no parameter"):
        templfit.fit(model, fixed="rgx{eff}")


def test_configure_moves_no_constraint_and_can_be_undone():
    frozen = templfit.load(templfit.configure(one_bin("k"), start={"k": 2}, fixed="k").to_dict())
    assert templfit.fit(frozen.model()).values["mu"] == pytest.approx(7 - 5 * 1.21, abs=1e-4)
    assert templfit.fit(templfit.configure(frozen, free="k").model()).values["k"] == pytest.approx(0, abs=1e-4)
    dropped = templfit.configure(frozen, free="k", unconstrained="k", fixed={"mu": 0}, poi="k")
    assert templfit.fit(dropped.model()).values["k"] == pytest.approx(np.log(1.4) / np.log(1.1), abs=0.1)


def test_configure_keeps_the_parameters_of_auto_mc_stats():
    samples = [{**sample(name, [8.0], *scales), "errors": [3.0]} for name, scales in (("s", [MU]), ("b", []))]
    document = workspace({"sr": ([16], *samples)}) | {"version": "templfit-1"}
    document["channels"][0]["auto_mc_stats"] = {"threshold": 10, "include_signal": True}
    original = templfit.load(document)
    moved = templfit.configure(original, start={"mu": 0}, fixed="autoMCStats")
    assert moved.model().parameters.labels == original.model().parameters.labels == ["mu", "prop_binsr_bin0"]


def test_saved_toys_go_to_another_model_by_name(tmp_path):
    toys = templfit.generate(one_bin("a", "k").model(), {"mu": 4}, toys=6)
    templfit.save_data(toys, tmp_path / "toys.json")
    other = one_bin("k").model()
    counts = np.array([toy["sr"][0] for toy in toys])
    centres = np.array([templfit.fit(one_bin("a", "k").model(), data=toy).prefit["k"][0] for toy in toys])

    fits = templfit.fit_each(other, templfit.load_data(tmp_path / "toys.json", other))
    assert fits.values["k"] == pytest.approx(centres, abs=1e-4)
    fits = templfit.fit_each(other, templfit.load_data(tmp_path / "toys.json", other, auxiliary=False), fixed="k")
    assert fits.values["mu"] == pytest.approx((counts - 50) / 10, abs=1e-4)
    assert fits.errors["mu"] == pytest.approx(counts**0.5 / 10, rel=1e-4)
    assert fits.twice_nll == pytest.approx(-2 * stats.poisson.logpmf(counts, counts) + np.log(2 * np.pi))
    with pytest.raises(templfit.InputError, match="channels are sr, but the model's are cr"):
        templfit.load_data(tmp_path / "toys.json", one_bin(channel="cr").model())


def test_saved_events_keep_their_values_and_weights(tmp_path):
    model = Gaussian(Observable("x", -9, 9), Parameter("mean", 1, -3, 3), 1.0).model({"x": np.zeros(100)})
    (toy,) = templfit.generate(model)
    templfit.save_data([toy, templfit.asimov(model)], tmp_path / "events.json")
    fits = templfit.fit_each(model, templfit.load_data(tmp_path / "events.json", model))
    assert fits.values["mean"] == pytest.approx([toy[toy.channels[0]]["x"].mean(), 1], abs=1e-4)
    assert fits.errors["mean"] == pytest.approx([0.1, 0.1], rel=1e-3)


def test_the_command_writes_and_reads_data(write, tmp_path):
    path = write("model.json", one_bin().to_dict())
    toys = tmp_path / "toys.json"
    assert command("generate", path, "--toys", 3, "--truth", "mu=5", "-o", toys)[0] == 0
    counts = np.ravel(json.loads(toys.read_text())["binned"]["sr"]["counts"])
    assert command("fit", path, "--data", toys)[1]["values"]["mu"] == pytest.approx(counts / 10 - 5, abs=1e-4)
    z = command("significance", path, "--data", f"{toys}:2")[1]["z"]
    assert z == pytest.approx(deviance(50, counts[2]) ** 0.5, rel=1e-5)
    assert "choose one" in command("limit", path, "--data", toys)[2]
    assert "not saved data" in command("fit", path, "--data", path)[2]


def test_a_profile_of_three_parameters():
    points = {"mu": [0, 1], "a": [1, -1], "k": [1, 0]}
    rises = templfit.profile(one_bin("a", "k").model(), points).twice_delta_nll
    assert rises == pytest.approx([deviance(60.5, 70) + 2, deviance(10 + 50 / 1.1, 70) + 1], abs=1e-5)


def test_pooling_adds_toys_and_refuses_the_same_ones():
    model = one_bin().model()
    first, second = (templfit.hypotest(model, 3, toys=100, seed=seed, workers=1) for seed in (1, 2))
    assert templfit.pool([first, second]).clsb == pytest.approx((first.clsb + second.clsb) / 2)
    with pytest.raises(templfit.InputError, match="same toys"):
        templfit.pool([first, first])
    with pytest.raises(templfit.InputError, match="another model"):
        templfit.pool([first, templfit.hypotest(one_bin("k").model(), 3, toys=50, workers=1)])


def test_the_covariance_of_bins_that_share_a_factor():
    shared = sample("b", [50, 20], normsys("k", 1.1, 1 / 1.1))
    model = templfit.load(workspace({"sr": ([50, 20], sample("s", [1, 1], MU), shared)})).model()
    shifts = np.array([50, 20]) * (1.1 - 1 / 1.1) / 2
    assert templfit.yields(model, postfit=False, covariance=True).covariance == pytest.approx(np.outer(shifts, shifts))


@pytest.mark.parametrize("freedom", [1, 2, 3, 8, 301])
def test_the_chi_square_tail(freedom):
    for x in (0, 1e-6, 2.5, 300, 1000):
        assert normal.chi_square_tail(x, freedom) == pytest.approx(stats.chi2.sf(x, freedom), rel=1e-9)
