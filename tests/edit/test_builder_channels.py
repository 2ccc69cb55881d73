"""The bins of a builder's channels: where they come from, how they merge, and which are fitted."""

from types import SimpleNamespace

import hist
import numpy as np
import pytest
from uhi.numpy_plottable import ensure_plottable_histogram

import templfit


class BareAxis(list):
    def __init__(self, bins, discrete=False):
        super().__init__(bins)
        self.traits = SimpleNamespace(discrete=discrete, circular=False)


def bare(values, *axes):
    """A histogram with nothing but what the UHI protocol demands."""
    array = np.array(values, float)
    return SimpleNamespace(axes=axes, kind="COUNT", values=lambda: array, variances=lambda: 4 * array)


def started(histogram, **options):
    builder = templfit.Builder()
    builder.add_channel("sr", histogram, **options)
    builder.add_sample("sr", "s", histogram, normfactors=["mu"])
    return builder


def edges_and_yields(workspace):
    [channel] = workspace.to_dict()["channels"]
    return [axis["edges"] for axis in channel["axes"]], channel["samples"][0]["data"]


def test_any_uhi_histogram_is_taken():
    plottable = ensure_plottable_histogram(np.histogram([0.5, 1.5, 1.5], [0, 1, 3]))
    assert edges_and_yields(started(plottable).workspace()) == ([[0, 1, 3]], [1, 2])
    workspace = started(bare([[1, 4], [9, 16]], BareAxis([(0, 1), (1, 5)]), BareAxis("ab", discrete=True))).workspace()
    assert edges_and_yields(workspace) == ([[0, 1, 5], [0, 1, 2]], [1, 4, 9, 16])
    assert workspace.to_dict()["channels"][0]["samples"][0]["modifiers"][1]["data"] == [2, 4, 6, 8]
    with pytest.raises(templfit.InputError, match="must start where the one before ends"):
        started(bare([1, 2], BareAxis([(0, 1), (2, 3)])))


@pytest.mark.parametrize(("lacking", "yields"), [("underflow", [1, 3]), ("overflow", [2, 1])])
def test_an_axis_with_one_flow_bin(lacking, yields):
    histogram = hist.Hist.new.Reg(2, 0, 2, **{lacking: False}).Double().fill([-1, 0.5, 1.5, 3, 3])
    assert edges_and_yields(started(histogram, overflow="fold").workspace())[1] == yields


@pytest.mark.parametrize(
    ("edges", "rebin", "stored", "yields"),
    [
        ([0, 1, np.inf], None, [0, 1, 2], [1, 2]),
        ([-np.inf, 1, 3, 25, np.inf], None, [-1, 1, 3, 25, 47], [1, 0, 1, 1]),
        ([-np.inf, 1, 3, 25, np.inf], [-np.inf, 1, 25, np.inf], [-23, 1, 25, 49], [1, 1, 1]),
        ([-np.inf, 1, 3, 25, np.inf], 2, [0, 3, 6], [1, 2]),
        ([-np.inf, np.inf], None, [-1, 1], [3]),
    ],
)
def test_infinite_edges_are_stored_as_finite_ones(tmp_path, edges, rebin, stored, yields):
    started(np.histogram([0.5, 20, 30], edges), rebin=rebin).workspace().save(tmp_path / "built.json")
    assert edges_and_yields(templfit.load(tmp_path / "built.json")) == ([stored], yields)


def search(signal, background, data, **options):
    edges = np.arange(len(signal) + 1) * 10
    builder = templfit.Builder()
    builder.add_channel("sr", (data, edges), **options)
    builder.add_sample("sr", "s", (signal, edges), normfactors=["mu"], mc_stats=False)
    builder.add_sample("sr", "b", (background, edges))  # Whole numbers are their own variances.
    return builder


def test_bins_merge_until_the_background_suffices():
    def fine():
        return search([50] * 6, [3, 30, 20, 9, 6, 1], [1, 2, 3, 4, 5, 6])

    assert fine().auto_rebin("sr", min_yield=7) == [0, 20, 30, 40, 60]
    builder = fine()
    assert builder.auto_rebin("sr", max_mc_error=0.25) == [0, 20, 30, 60]  # 16 events in each
    builder.add_variation("sr", "b", "a", [4, 30, 20, 9, 6, 3], symmetrise=True, split=False)
    document = builder.workspace().to_dict()
    assert edges_and_yields(builder.workspace()) == ([[0, 20, 30, 60]], [100, 50, 150])
    assert document["observations"][0]["data"] == [3, 3, 15]
    errors, variation = document["channels"][0]["samples"][1]["modifiers"]
    assert errors["data"] == pytest.approx(np.sqrt([33, 20, 16]))
    assert variation["data"]["hi_data"] == [34, 20, 18]
    with pytest.raises(templfit.InputError, match=r"channel 'sr': .* histosys 'a'; choose the bins before"):
        builder.auto_rebin("sr", min_yield=30)


def test_bins_merge_twice_or_into_one():
    builder = search([1] * 4, [4, 3, 2, 1], [1] * 4)
    assert builder.auto_rebin("sr", min_yield=3) == [0, 10, 20, 40]
    assert builder.auto_rebin("sr", min_yield=4) == [0, 10, 40]
    assert builder.auto_rebin("sr", min_yield=11) == [0, 40]
    assert "less background than asked for" in builder.workspace().warnings[0]


def test_a_validation_region_is_not_fitted():
    builder = started([10])
    builder.add_channel("vr", [500], validation=True)
    builder.add_sample("vr", "s", [20], normfactors=["mu"])
    assert templfit.fit(builder.workspace().model()).values["mu"] == pytest.approx(1)


def test_blinded_data_are_not_in_the_workspace(tmp_path):
    workspace = search([1, 10, 11, 1], [99, 90, 89, 0], [100, 100, 7654, 4567], blind_above=0.1).workspace()
    workspace.save(tmp_path / "blind.json")
    document = templfit.load(tmp_path / "blind.json").to_dict()
    assert document["channels"][0]["blinded"] == [2, 3]
    assert document["observations"][0]["data"] == [100, 100, 89, 0]


def test_blinding_needs_a_signal():
    builder = templfit.Builder()
    builder.add_channel("sr", [5], blind_above=0.1)
    builder.add_sample("sr", "s", [5])
    with pytest.raises(templfit.InputError, match="channel 'sr': blind_above needs a signal"):
        builder.workspace()


def test_a_bin_without_background_is_blinded():
    signal = [0, 0, 0, 2, -1]
    document = search(signal, [50, 0, -3, -3, 0], [48, 11, 12, 13, 14], blind_above=0.1).workspace().to_dict()
    assert document["channels"][0]["blinded"] == [1, 2, 3, 4]
    assert document["observations"][0]["data"] == [48, 0, 0, 0, 0]


def test_a_threshold_that_no_signal_exceeds_gets_a_warning():
    def warnings(threshold):
        return " ".join(search([1, 10, 0], [99, 30, 0], [100, 30, 0], blind_above=threshold).workspace().warnings)

    assert "blind_above = 0.3 blinds no signal: the largest S / (S + B) is 0.250" in warnings(0.3)
    assert "blinds no" not in warnings(0.2)


def test_nothing_tells_of_blinded_data_outside_the_axis():
    def built(outside, **options):
        builder = templfit.Builder()
        builder.add_channel("sr", np.histogram([0.5] + [1.5] * outside, [0, 1, 2]), rebin=[0, 1], **options)
        builder.add_sample("sr", "s", np.histogram([0.5], [0, 1, 2]), normfactors=["mu"])
        return builder.workspace().to_dict()

    assert built(7, blind_above=0.1) == built(0, blind_above=0.1)
    with pytest.raises(templfit.InputError, match="7 events lie outside the axis in the data"):
        built(7)
