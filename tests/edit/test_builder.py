"""From histograms and trees to a workspace."""

import awkward
import boost_histogram as bh
import hist
import numpy as np
import pytest
import uproot

import templfit

MASSES, WEIGHTS = np.array([0.5, 1.5, 1.5, 2.5, 3.5, 9.0]), np.array([1.0, 2, 3, 4, 5, 6])


def only_sample(builder):
    [sample] = builder.workspace().to_dict()["channels"][0]["samples"]
    return sample["data"], {item["type"]: item["data"] for item in sample["modifiers"]}


def started(histogram, **options):
    builder = templfit.Builder()
    builder.add_channel("sr", histogram, **options)
    builder.add_sample("sr", "s", histogram, normfactors=["mu"])
    return builder


def test_every_library_gives_the_same_sample(tmp_path):
    filled = hist.Hist.new.Reg(4, 0, 4, label="mass").Weight().fill(MASSES, weight=WEIGHTS)
    with uproot.recreate(tmp_path / "h.root") as file:
        file["h"] = filled
    with uproot.open(tmp_path / "h.root") as file:
        for source in (filled, bh.Histogram(filled), file["h"]):
            builder = started(source, rebin=2, overflow="fold")
            assert only_sample(builder) == (
                [6, 15],
                {"normfactor": None, "staterror": pytest.approx([14**0.5, 77**0.5])},
            )
    assert builder.workspace().to_dict()["channels"][0]["axes"] == [{"edges": [0, 2, 4], "label": "mass"}]
    assert only_sample(started(np.histogram(MASSES, [0, 2, 4])))[1]["staterror"] == pytest.approx([3**0.5, 2**0.5])
    assert only_sample(started(np.histogram2d(MASSES, MASSES, [[0, 2, 4], [0, 1, 4]])))[0] == [1, 2, 0, 2]


def test_nothing_is_dropped_silently():
    filled = hist.Hist.new.Reg(4, 0, 4).Weight().fill(MASSES, weight=WEIGHTS)
    with pytest.raises(templfit.InputError, match="channel 'sr': 6 events lie outside"):
        started(filled)
    with pytest.raises(templfit.InputError, match="1 events lie outside"):
        started(np.histogram(MASSES, [0, 1, 2, 4]), rebin=[1, 4])
    with pytest.raises(templfit.InputError, match="bins are not those"):
        started(filled, overflow="drop").add_sample("sr", "b", np.histogram(MASSES, 4))
    assert "no variances" in started(np.histogram(MASSES, 2, weights=WEIGHTS / 7)).workspace().warnings[0]


def test_variations_are_split_symmetrised_and_smoothed():
    def varied(*sides, **options):
        builder = started([10, 10, 10, 10])
        builder.add_variation("sr", "s", "a", *sides, **options)
        return only_sample(builder)[1]

    split = varied([24, 8, 8, 8], [9, 9, 9, 9])
    assert (split["normsys"], split["histosys"]["hi_data"]) == (
        {"hi": 1.2, "lo": 0.9},
        pytest.approx([20, 20 / 3, 20 / 3, 20 / 3]),
    )
    assert varied([12, 10, 10, 9], symmetrise=True, split=False)["histosys"]["lo_data"] == [8, 10, 10, 11]
    assert varied([14] * 4, [8] * 4, symmetrise=True, split=False)["histosys"] == {
        "hi_data": [13] * 4,
        "lo_data": [7] * 4,
    }
    assert varied([10, 14, 10, 10], [10] * 4, smooth=1, split=False)["histosys"]["hi_data"] == [11, 12, 11, 10]


CONFIG = """
file = "events.root"
tree = "events"
overflow = "fold"
data = {}

[[channels]]
name = "sr"
variable = "mass"
edges = [0, 2, 4]
selection = "jet_pt[0] > 20 && !(mass < 1)"

[[samples]]
name = "s"
weight = "2 * w"
normfactors = ["mu"]

[[systematics]]
name = "scale"
up = {variable = "1.5 * mass"}
down = {reweight = "0.5"}
split = false
"""


@pytest.mark.parametrize("make", ["mktree", "mkrntuple"])
def test_a_config_over_trees(write, tmp_path, make):
    columns = {"mass": MASSES, "w": WEIGHTS, "jet_pt": awkward.Array([[30.0], [50.0, 5.0], [], [25.0], [10.0], [90.0]])}
    with uproot.recreate(tmp_path / "events.root") as file:
        getattr(file, make)("events", columns)
    document = templfit.build(write("config.toml", CONFIG)).to_dict()
    [sample] = document["channels"][0]["samples"]
    assert (document["observations"][0]["data"], sample["data"]) == ([1, 2], [4, 20])
    assert sample["modifiers"][-1]["data"] == {"hi_data": [0, 24], "lo_data": [2, 10]}
    for old, new, words in (
        ("2 * w", "2 * ww", "sample 's'.*no branch 'ww'"),
        ("2 * w", "open(w)", "unknown function"),
        ("weight =", "wieght =", "did you mean"),
        ("mass < 1", "0 < mass < 1", "chained"),
    ):
        with pytest.raises(templfit.InputError, match=words):
            templfit.build(write("config.toml", CONFIG.replace(old, new)))


def test_a_config_over_histograms(write, tmp_path):
    with uproot.recreate(tmp_path / "h.root") as file:
        for name, count in {"data": 5, "s": 2, "s_a_up": 3}.items():
            file[f"sr/{name}"] = np.histogram(MASSES[:count], [0, 2, 4])
    systematic = {"name": "a", "up": {"histogram": "{channel}/{sample}_{systematic}_up"}, "symmetrise": True}
    config = {
        "file": "h.root",
        "histogram": "{channel}/{sample}",
        "data": {},
        "channels": [{"name": "sr", "rebin": 2}],
        "samples": [{"name": "s"}],
        "systematics": [systematic],
    }
    assert templfit.build(write("config.json", config)).model().yields({"a": 1})["sr"] == pytest.approx([3])
    systematic["up"] = {"reweight": "2"}
    with pytest.raises(templfit.InputError, match="systematic 'a': 'reweight' cannot be applied to a histogram"):
        templfit.build(write("config.json", config))
