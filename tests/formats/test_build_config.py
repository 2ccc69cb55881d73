"""Configs over trees, against plain loops over the events."""

import awkward
import fsspec
import numpy as np
import pytest
import uproot

import templfit
from templfit.formats import filling

EDGES = [0, 1, 2, 4]
COUNT = 600


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(5)
    lengths = rng.integers(0, 4, COUNT)
    return [
        {
            "x": rng.uniform(0, 4),
            "y": rng.uniform(0, 4),
            "w": rng.uniform(0.5, 1.5),
            "sf": float(rng.integers(0, 3)),
            "best": int(rng.integers(-1, 3)),
            "pt": rng.uniform(10, 60, length).tolist(),
            "eta": rng.uniform(-3, 3, length).tolist(),
            "order": rng.permutation(length)[:2].tolist(),
        }
        for length in lengths
    ]


@pytest.fixture(scope="module", params=["mktree", "mkrntuple"])
def file(request, events, tmp_path_factory):
    path = tmp_path_factory.mktemp("trees") / "events.root"
    with uproot.recreate(path) as output:
        columns = {name: awkward.Array([event[name] for event in events]) for name in events[0]}
        getattr(output, request.param)("events", columns)
    return str(path)


def config_of(file, *, channel=None, sample=None, **top):
    return {
        "file": file,
        "tree": "events",
        "overflow": "drop",
        "data": {},
        "channels": [{"name": "sr", "variable": "x", "edges": EDGES, **(channel or {})}],
        "samples": [{"name": "top", "normfactors": ["mu"], **(sample or {})}],
        **top,
    }


def samples_of(config, **options):
    return templfit.build(config, **options).to_dict()["channels"][0]["samples"]


def upward(config):
    (data,) = [item["data"] for item in samples_of(config)[0]["modifiers"] if item["type"] == "histosys"]
    return data["hi_data"]


def varied(**up):
    return [{"name": "shift", "up": up, "down": {}, "split": False}]


def looped(events, weight, variable=lambda event: event["x"]):
    return pytest.approx(
        np.histogram(list(map(variable, events)), EDGES, weights=[float(weight(e)) for e in events])[0]
    )


def central(event):
    return [pt for pt, eta in zip(event["pt"], event["eta"], strict=True) if abs(eta) < 2]


LIST_FORMULAS = {
    "Sum$(pt)": lambda e: sum(e["pt"]),
    "Sum$(pt * (abs(eta) < 2))": lambda e: sum(central(e)),
    "Sum$(pt > 10 * x)": lambda e: sum(pt > 10 * e["x"] for pt in e["pt"]),
    "Sum$(pt * order)": lambda e: sum(pt * k for pt, k in zip(e["pt"], e["order"], strict=False)),
    "Sum$(pt[order])": lambda e: sum(e["pt"][k] for k in e["order"]),
    "Sum$(pt > Sum$(pt) / Length$(pt))": lambda e: sum(pt > sum(e["pt"]) / len(e["pt"]) for pt in e["pt"]),
    "Length$(pt) + Length$(x)": lambda e: len(e["pt"]) + 1,
    "Max$(pt) - Min$(pt)": lambda e: max(e["pt"], default=0) - min(e["pt"], default=0),
    "MaxIf$(pt, abs(eta) < 2)": lambda e: max(central(e), default=0),
    "MinIf$(pt, abs(eta) < 2)": lambda e: min(central(e), default=0),
    "Alt$(pt[1], y)": lambda e: e["pt"][1] if len(e["pt"]) > 1 else e["y"],
    "Alt$(pt[1] > 30, 1)": lambda e: e["pt"][1] > 30 if len(e["pt"]) > 1 else 1,
    "Alt$(pt[best], 7)": lambda e: e["pt"][e["best"]] if 0 <= e["best"] < len(e["pt"]) else 7,
    "Alt$(pt[Length$(pt) - 1], 0)": lambda e: e["pt"][-1] if e["pt"] else 0,
    "pt[1] && x > 0": lambda e: len(e["pt"]) > 1,
    "pt[2] ? 3 : !pt[0]": lambda e: 3 if len(e["pt"]) > 2 else not e["pt"],
    "(Length$(pt) > 0) * pt[0]": lambda e: e["pt"][0] if e["pt"] else 0,
}


@pytest.mark.parametrize("formula", LIST_FORMULAS)
def test_functions_of_lists(formula, file, events):
    (sample,) = samples_of(config_of(file, sample={"weight": formula}))
    assert sample["data"] == looped(events, LIST_FORMULAS[formula])


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("pt", "not one number per event"),
        ("x[0]", "takes no index"),
        ("Sum$(ptt)", "no branch 'ptt'"),
        ("sum$(pt)", "unknown function"),
        ("Alt$(pt[0])", "takes 2 arguments"),
        ("pt[0]", "missing or not a number"),
        ("w / sf", "missing or not a number"),
    ],
)
def test_bad_formulas_are_located(formula, words, file):
    with pytest.raises(templfit.InputError, match=f"channel 'sr', sample 'top'.*{words}"):
        templfit.build(config_of(file, sample={"weight": formula}))


def test_a_shifted_branch_acts_in_cuts_variables_and_weights(file, events):
    config = config_of(
        file,
        selection="x < 3.5",
        channel={"selection": "x > 1.5 && Sum$(pt > 30) > 0"},
        sample={"selection": "pt[0] > 20", "weight": "1 + x"},
        systematics=varied(branches={"x": "1.1 * x", "pt": "pt + x"}),
    )
    moved = [{"x": 1.1 * event["x"], "pt": [pt + event["x"] for pt in event["pt"]]} for event in events]
    passing = [e for e in moved if 1.5 < e["x"] < 3.5 and max(e["pt"], default=0) > 30 and e["pt"][0] > 20]
    assert upward(config) == looped(passing, lambda event: 1 + event["x"])


def test_a_varied_variable_moves_events_across_its_cut(file, events):
    config = config_of(file, channel={"selection": "x > 1.5"}, systematics=varied(variable="1.2 * x"))
    assert upward(config) == looped(events, lambda e: 1.2 * e["x"] > 1.5, lambda e: 1.2 * e["x"])


def test_an_item_of_a_list_can_be_shifted(file, events):
    config = config_of(file, channel={"selection": "pt[0] > 30"}, systematics=varied(branches={"pt[0]": "2 * pt[0]"}))
    assert upward(config) == looped(events, lambda e: bool(e["pt"]) and e["pt"][0] > 15)


@pytest.mark.parametrize(
    ("up", "words"),
    [
        ({"selection": "1.1 * x > 2"}, "cannot change the channel's"),
        ({"selection": "y > 2"}, "cannot change the channel's"),
        ({"branches": {"xx": "1.1 * x"}}, "'xx'.*no cut, variable or weight"),
    ],
)
def test_a_variation_that_cannot_act_is_refused(up, words, file):
    with pytest.raises(templfit.InputError, match=f"systematic 'shift'.*{words}"):
        templfit.build(config_of(file, channel={"selection": "x > 2"}, systematics=varied(**up)))


def test_an_event_without_weight_keeps_none(file, events):
    config = config_of(file, sample={"weight": "sf"}, systematics=varied(reweight="(sf + w) / sf"))
    assert upward(config) == looped(events, lambda e: e["sf"] + e["w"] if e["sf"] else 0)


def test_the_luminosity_and_the_common_weight_are_for_simulation(file, events):
    config = config_of(file, luminosity=140, weight="w", selection="y > 1", sample={"weight": "y", "scale": 0.5})
    config["samples"].append({"name": "fakes", "simulated": False})
    document = templfit.build(config).to_dict()
    top, fakes = document["channels"][0]["samples"]
    assert top["data"] == looped(events, lambda e: 70 * e["w"] * e["y"] * (e["y"] > 1))
    assert np.square(top["modifiers"][1]["data"]) == looped(
        events, lambda e: (70 * e["w"] * e["y"]) ** 2 * (e["y"] > 1)
    )
    assert fakes["data"] == document["observations"][0]["data"] == looped(events, lambda e: e["y"] > 1)


def test_a_ghost_stands_in_for_a_sample(file, events):
    config = config_of(file, systematics=varied(sample="other"))
    config["samples"].append({"name": "other", "ghost": True, "weight": "w"})
    assert [sample["name"] for sample in samples_of(config)] == ["top"]
    assert upward(config) == looped(events, lambda event: event["w"])


def test_placeholders_split_parameters_and_exclusions_limit_them(file):
    config = config_of(file, poi="mu_{channel}", sample={"normfactors": ["mu_{channel}"], "mc_stats": False})
    config["channels"] = [{**config["channels"][0], "name": name} for name in ("a", "b", "c")]
    config["systematics"] = [{"name": "{sample}_{channel}", "normsys": {"hi": 1.1}, "exclude_channels": "b"}]
    config["parameters"] = [{"name": "mu_{channel}", "bounds": [[0, 3]]}]
    document = templfit.build(config).to_dict()
    names = [[item["name"] for item in channel["samples"][0]["modifiers"]] for channel in document["channels"]]
    assert names == [["mu_a", "top_a"], ["mu_b"], ["mu_c", "top_c"]]
    settings = document["measurements"][0]["config"]
    assert settings["poi"] == [item["name"] for item in settings["parameters"]] == ["mu_a", "mu_b", "mu_c"]


def test_histograms_have_paths_of_their_own_and_scale(tmp_path):
    with uproot.recreate(tmp_path / "histograms.root") as output:
        output["SR_4j/tt"] = np.array([4.0, 9.0]), np.array([0.0, 1.0, 2.0])
        output["SR_4j/obs"] = np.array([7.0, 20.0]), np.array([0.0, 1.0, 2.0])
    config = {"file": str(tmp_path / "histograms.root"), "histogram": "{channel}/{sample}", "luminosity": 2}
    config |= {"channels": [{"name": "sr", "path": "SR_4j"}], "data": {"path": "obs"}}
    config["samples"] = [{"name": "top", "path": "tt", "normfactors": ["mu"]}]
    document = templfit.build(config).to_dict()
    assert document["channels"][0]["samples"][0]["data"] == [8, 18]
    assert document["observations"][0]["data"] == [7, 20]


def test_chunks_and_workers_change_nothing(file, events, monkeypatch):
    monkeypatch.setattr(filling, "_CHUNK", 70)
    monkeypatch.setattr(filling, "_BYTES_PER_TASK", 15_000)
    config = config_of(file, sample={"weight": "w * Sum$(pt)"})
    (alone,) = samples_of(config, workers=1)
    assert alone["data"] == looped(events, lambda event: event["w"] * sum(event["pt"]))
    assert samples_of(config, workers=3) == [alone]


def test_each_branch_is_read_once(file, monkeypatch):
    read = []
    original = filling.StoredEvents._read
    monkeypatch.setattr(filling.StoredEvents, "_read", lambda self, name: read.append(name) or original(self, name))
    config = config_of(file, sample={"weight": "w"}, channel={"selection": "Sum$(pt) > 20"})
    config["systematics"] = [*varied(branches={"pt": "1.1 * pt"}), {**varied(reweight="y")[0], "name": "other"}]
    templfit.build(config)
    assert sorted(read) == ["pt", "w", "x", "y"]


def test_the_builders_treatments_are_keys(file, events, tmp_path):
    envelope = {"name": "scales", "envelope": [{"scale": 1.2}, {"scale": 0.9}, {"scale": 1.1}], "group": "theory"}
    relative = {"name": "shower", "up": {"scale": 3}, "reference": {"scale": 2}, "symmetrise": "one_sided"}
    tiny = {"name": "trigger", "normsys": {"hi": 1.001}}
    config = config_of(file, systematics=[envelope, relative, tiny], prune={"shape": 0.01, "rate": 0.01})
    config["figures"] = {"style": "ATLAS", "colours": {"top": "red"}}
    config["channels"].append({**config["channels"][0], "name": "check", "validation": True})
    document = templfit.build(config, dropped=tmp_path / "dropped.txt").to_dict()
    effects = {item["name"]: item["data"] for item in document["channels"][0]["samples"][0]["modifiers"][2:]}
    assert effects == {"scales": pytest.approx({"hi": 1.2, "lo": 0.9}), "shower": pytest.approx({"hi": 1.5, "lo": 0.5})}
    assert document["groups"] == {"theory": ["scales"]}
    assert document["channels"][1]["masked"]
    assert document["figures"] == config["figures"]
    assert "trigger" in (tmp_path / "dropped.txt").read_text()


def test_a_key_without_effect_is_refused(file):
    with pytest.raises(templfit.InputError, match="systematic 'rate': 'keep' does not go with 'normsys'"):
        templfit.build(config_of(file, systematics=[{"name": "rate", "normsys": {"hi": 1.1}, "keep": "shape"}]))


@pytest.mark.parametrize("last", [np.inf, "inf"])
def test_the_last_edge_may_be_infinite(last, file, events):
    (sample,) = samples_of(config_of(file, channel={"edges": [0, 1, 2, last]}))
    assert sample["data"] == looped(events, lambda _: 1)


def test_files_at_urls(file, events):
    memory = fsspec.filesystem("memory")
    for name in "ab":
        memory.put_file(file, f"/ntuples/{name}.root")
    (sample,) = samples_of(config_of("memory://ntuples/*.root"))
    assert sample["data"] == looped(events, lambda _: 2)
    with pytest.raises(templfit.InputError, match=r"'memory://ntuples/c\.root' cannot be read") as caught:
        templfit.build(config_of("memory://me:secret@ntuples/c.root?token=secret"))
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("formula", "in_python"),
    [
        ("word & 1", lambda word: word & 1),
        ("word >> 63", lambda word: word >> 63),
        ("word % 10", lambda word: word % 10),
        ("(word & (1 << 63)) != 0", lambda word: word >> 63),
        ("(word & ~2) % 8", lambda word: (word & ~2) % 8),
        ("word > 0 && (word & 4)", lambda word: bool(word & 4)),
    ],
)
def test_words_keep_their_64_bits(formula, in_python, tmp_path):
    words = np.random.default_rng(2).integers(2**64, size=200, dtype=np.uint64)
    with uproot.recreate(tmp_path / "words.root") as output:
        output.mktree("events", {"word": words, "x": np.zeros(200)})
    (sample,) = samples_of(config_of(str(tmp_path / "words.root"), sample={"weight": formula}))
    assert sample["data"][0] == sum(map(in_python, words.tolist()))


def test_a_varied_formula_does_not_leave_its_cut_behind(file):
    channel = {"variable": "x / 2", "selection": "x > 1"}
    with pytest.raises(templfit.InputError, match=r"systematic 'shift'.*across the cut on 'x'"):
        templfit.build(config_of(file, channel=channel, systematics=varied(variable="1.1 * x / 2")))


def test_an_empty_bin_lends_nothing_in_smoothing():
    builder = templfit.Builder()
    builder.add_channel("sr", [1, 1, 1])
    builder.add_sample("sr", "top", [100, 0, 20], normfactors=["mu"])
    builder.add_variation("sr", "top", "shift", [110, 52, 15], [100, 0, 20], smooth=1, split=False)
    shift = builder.workspace().to_dict()["channels"][0]["samples"][0]["modifiers"][-1]
    assert shift["data"]["hi_data"] == pytest.approx([110, 52, 15])
