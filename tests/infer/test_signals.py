"""Many signals against one background."""

import json

import numpy as np
import pandas
import pytest
from models import MU, counting_cls, counting_limit, model_of

import templfit
from templfit.cli import run
from templfit.infer import signal_runs
from validation.random_models import histfactory, modifier, normsys, rescaled, sample, workspace

ONE_BIN = workspace({"sr": ([12], sample("background", [10]))})
TWO_CHANNELS = workspace(
    {
        "sr": ([12, 3], sample("background", [10, 4], normsys("theory", 1.2, 0.8), modifier("lumi", "lumi"))),
        "cr": ([95], sample("background", [100], normsys("theory", 1.1, 0.9))),
    },
    [{"name": "lumi", "auxdata": [1.0], "sigmas": [0.05], "inits": [1.0], "bounds": [[0.5, 1.5]]}],
)


def signal_patch(yields, *modifiers, name="signal"):
    return [{"op": "add", "path": "/channels/0/samples/-", "value": sample(name, yields, MU, *modifiers)}]


def test_counts_have_their_closed_forms():
    background = templfit.load(ONE_BIN)
    signals = [2.0, 5.0, 11.0]
    tested = templfit.scan_signals(background, {"sr": signals}, poi_value=1.5)
    assert tested.observed == pytest.approx([counting_cls(1.5, 12, s, 10) for s in signals], rel=1e-6)
    assert tested.expected[:, 2] == pytest.approx([counting_cls(1.5, 10, s, 10) for s in signals], rel=1e-6)
    limits = templfit.scan_signals(background, [{"sr": s} for s in signals], "limit", cl=0.9)
    assert limits.observed == pytest.approx([counting_limit(12, s, 10, 0.9) for s in signals], rel=1e-4)


def test_a_new_signal_is_that_of_a_patch():
    modifiers = modifier("lumi", "lumi"), normsys("signal_uncertainty", 1.25, 0.75)
    patched = templfit.load(TWO_CHANNELS, patches=[signal_patch([3, 4], *modifiers)])
    background = templfit.load(TWO_CHANNELS)
    assert templfit.add_signal(background, {"sr": [3, 4]}, uncertainty=0.25).to_dict() == patched.to_dict()
    result = templfit.scan_signals(background, {"sr": [[0, 1], [3, 4]]}, uncertainty=0.25)
    assert result.observed[1] == pytest.approx(templfit.hypotest(patched.model()).cls, rel=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_a_signal_keeps_its_modifiers_and_vanishes_from_other_channels(seed):
    document = histfactory(seed, channels=2)
    for number, channel in enumerate(document["channels"]):
        signal = channel["samples"][0]
        signal["modifiers"].append(modifier(f"stat_{number}", "staterror", [0.3 * value for value in signal["data"]]))
    first, second = (channel["samples"] for channel in document["channels"])
    table = np.random.default_rng(seed).uniform(0, 20, (2, len(first[0]["data"])))
    found = templfit.scan_signals(templfit.load(document), {"channel_0": table}).observed[1]
    first[0] = rescaled(first[0], table[1])
    second[0] = rescaled(second[0], np.zeros(len(second[0]["data"])))
    assert found == pytest.approx(templfit.hypotest(model_of(document)).cls, rel=1e-4)


def test_a_file_a_frame_and_arrays_agree(write, capsys):
    background = templfit.load(TWO_CHANNELS)
    arrays = {"name": ["light one", "heavy"], "mass": [100, 200], "sr": [[3, 1], [0, 2]], "cr": [0.5, 0]}
    wanted = templfit.scan_signals(background, arrays, coordinates=["mass"])
    path = write(
        "signals.csv", '\ufeffMy scan\r\nsr[1],name,mass,cr,sr[0]\r\n1,"light one",100,0.5,3\r\n\r\n2,heavy,200,0,0\r\n'
    )
    flags = ["--signals", str(path), "--coordinates", "mass"]
    assert run(["cls", str(write("background.json", TWO_CHANNELS)), *flags]) == 0
    assert json.loads(capsys.readouterr().out)["points"] == wanted.to_dict()["points"]
    frame = pandas.read_csv(path, skiprows=1)
    assert templfit.scan_signals(background, frame, coordinates="mass").points == wanted.points
    assert [(point["name"], point["values"]) for point in wanted.points] == [("light one", (100,)), ("heavy", (200,))]


def test_the_result_does_not_depend_on_how_the_work_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(signal_runs, "_FEWEST_TASKS", 2)
    background = templfit.load(TWO_CHANNELS)
    table = {"sr": np.random.default_rng(1).uniform(0, 9, (11, 2))}
    whole = templfit.scan_signals(background, table, workers=1)
    assert templfit.scan_signals(background, table, workers=2) == whole
    assert templfit.merge([templfit.scan_signals(background, table, shard=(k, 2)) for k in (1, 2)]) == whole
    for _ in range(2):
        assert templfit.scan_signals(background, table, checkpoint=tmp_path / "run.jsonl") == whole
    with pytest.raises(templfit.InputError, match="not a checkpoint of this model and these settings"):
        templfit.scan_signals(background, table, uncertainty=0.1, checkpoint=tmp_path / "run.jsonl")


def test_a_failure_and_a_blinded_result_are_nan():
    background = templfit.load(TWO_CHANNELS)
    result = templfit.scan_signals(background, {"sr": [[0, 0], [1, 2]]}, "limit")
    assert np.isnan(result.expected).all(axis=1).tolist() == np.isnan(result.observed).tolist() == [True, False]
    blinded = templfit.scan_signals(background, {"sr": [[1, 2]]}, blind="sr")
    wanted = templfit.hypotest(templfit.add_signal(background, {"sr": [1, 2]}).model(blind="sr"))
    assert np.isnan(blinded.observed).all()
    assert blinded.expected[0] == pytest.approx(wanted.cls_expected)


def test_patches_that_differ_only_in_yields_are_compiled_once(monkeypatch):
    background = templfit.load(TWO_CHANNELS)
    patches = {f"m{k}": ([k], signal_patch([k, 3], normsys("pdf", 1.1, 0.9), name=f"m{k}")) for k in range(4)}
    patches["wider"] = ([9], signal_patch([1, 3], normsys("pdf", 1.5, 0.5)))
    patchset = templfit.PatchSet.create(background, patches, labels=["mass"])
    compiled = []
    compile_model = signal_runs.compile_model
    monkeypatch.setattr(signal_runs, "compile_model", lambda *a, **k: compiled.append(a) or compile_model(*a, **k))
    wanted = [templfit.hypotest(patchset.apply(background, name).model()).cls for name in patches]
    assert templfit.scan_patchset(background, patchset, workers=1).observed == pytest.approx(wanted, rel=1e-6)
    assert len(compiled) == 2


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"sr": [[1, 2]], "mass": [1]}, {}, "the column 'mass' is no channel or bin of one; the channels are sr, cr"),
        ({"sr_0": [1]}, {}, r"did you mean 'sr\[0\]'"),
        (np.ones((3, 2)), {}, "needs its channel's name"),
        ({"sr[1]": [1], "sr[2]": [1]}, {}, r"no bin 'sr\[2\]': those of this channel count from 0 to 1"),
        ({"sr[1]": [1]}, {}, "needs one column for each bin"),
        ({"sr": [1, 2]}, {}, "each signal needs 2 yields"),
        ({"sr": [[1, 2]], "sr[0]": [1]}, {}, "and also columns for its bins"),
        ({"sr": [[1, 2]], "cr": [1, 2]}, {}, "the columns differ in length"),
        ({"cr": [1, np.nan]}, {}, "signal 1, channel 'cr': the yield of bin 0 is nan"),
        ({"cr": []}, {}, "there are no signals"),
        ([{"cr": 1, "name": "a"}, {"cr": 2}], {}, "signal 1 has no 'name'"),
        ({"cr": [1]}, {"coordinates": ["m"]}, "there is no column 'm'"),
        ({"cr": [1]}, {"uncertainty": 20}, "relative uncertainty"),
        ({"cr": [1]}, {"poi_value": -1}, "at least 0"),
        ({"cr": [1]}, {"fixed": ["thoery"]}, "did you mean 'theory'"),
    ],
)
def test_a_bad_table_is_refused(table, options, message):
    with pytest.raises(templfit.InputError, match=message):
        templfit.scan_signals(templfit.load(TWO_CHANNELS), table, **options)


def test_a_second_signal_is_not_added_under_the_same_poi():
    search = templfit.add_signal(templfit.load(TWO_CHANNELS), {"sr": [1, 2]})
    with pytest.raises(templfit.InputError, match="'mu' already scales signal"):
        templfit.add_signal(search, {"cr": [1]}, name="other")
    with pytest.raises(templfit.InputError, match="has its own modifiers"):
        templfit.scan_signals(search, {"sr": [[1, 2]]}, uncertainty=0.1)
    with pytest.raises(templfit.InputError, match="channel 'cr' has no sample 'signal'"):
        templfit.scan_signals(search, {"cr": [1]})


def test_tables_as_pandas_and_loops_give_them(tmp_path):
    search = templfit.add_signal(templfit.load(TWO_CHANNELS), {"sr": [1, 2]})
    wanted = templfit.scan_signals(search, {"sr": [[3, 1], [0, 2]]}).points
    pandas.DataFrame({"sr[0]": [3, 0], "sr[1]": [1, 2], "cr": [0, 0]}).to_csv(tmp_path / "frame.csv")
    of_arrays = pandas.DataFrame({"sr": [np.array([3, 1]), np.array([0, 2])]})
    for table in (tmp_path / "frame.csv", of_arrays, iter([{"sr": [3, 1], "cr": 0}, {"sr": [0, 2]}])):
        assert templfit.scan_signals(search, table).points == wanted


def test_filling_a_bin_that_cannot_have_a_relative_error_is_named():
    signal = sample("signal", [4, 0], MU, modifier("stat", "staterror", [1, 0]))
    search = templfit.load(workspace({"sr": ([52, 48], signal, sample("background", [50, 50]))}))
    first, second = templfit.scan_signals(search, {"sr": [[9, 0], [0, 9]]}).points
    assert not first["warnings"]
    assert "'signal' in channel 'sr' bin 1: the workspace has no yield there" in second["warnings"][0]
