"""cabinetry's configs, against its conventions worked out by hand, and against itself where it is installed."""

import numpy as np
import pytest
import uproot

import templfit
from templfit.edit.running_medians import smoothed_353qh_twice
from templfit.expression import parse
from templfit.expression.from_python import from_python

CONFIG = """
General:
  Measurement: example
  POI: mu
  InputPath: "{SamplePath}.root"
  HistogramFolder: histograms
  Fixed: [{Name: lumi, Value: 0.5}]
Regions:
  - {Name: signal region, Variable: x, Binning: [0, 1, 2], Filter: "(y > 0) & ~(x > 5)"}
Samples:
  - {Name: data, Tree: events, SamplePath: events, Data: True}
  - {Name: top, Tree: events, SamplePath: events, Weight: "2"}
  - {Name: other, Tree: events, SamplePath: events, Filter: "y < 0", DisableStaterror: True}
Systematics:
  - {Name: lumi, Type: Normalization, Up: {Normalization: 0.05}, Down: {Normalization: -0.04}}
  - {Name: model, ModifierName: shared, Samples: top, Type: NormPlusShape, Up: {Weight: w}, Down: {Symmetrize: True}}
NormFactors:
  - {Name: mu, Samples: top, Nominal: 1, Bounds: [0, 5]}
"""


@pytest.fixture
def config(write, tmp_path):
    columns = {"x": [0.5, 0.5, 1.5, 1.5, 3.0], "y": [1.0, 1, 1, -1, 1], "w": [2.0, 2, 4, 9, 9]}
    with uproot.recreate(tmp_path / "events.root") as file:
        file.mktree("events", {name: np.array(values) for name, values in columns.items()})
    return lambda text=CONFIG: write("config.yml", text)


def test_it_normalises_and_then_mirrors(config):
    document = templfit.build(config()).to_dict()
    top, other = document["channels"][0]["samples"]
    assert document["observations"][0]["data"] == [2, 1]
    assert top["data"] == [4, 2]
    assert other["data"] == [0, 1]  # Its filter replaces the region's.
    effects = {(item["name"], item["type"]): item["data"] for item in top["modifiers"]}
    assert effects["staterror_signal-region", "staterror"] == pytest.approx([8**0.5, 2])
    assert effects["lumi", "normsys"] == {"hi": 1.05, "lo": 0.96}
    assert effects["shared", "normsys"] == pytest.approx({"hi": 4 / 3, "lo": 2 / 3})
    assert effects["shared", "histosys"] == {"hi_data": [3, 3], "lo_data": [5, 1]}
    assert document["measurements"][0]["config"]["parameters"] == [
        {"name": "lumi", "inits": [0.5], "fixed": True},
        {"name": "mu", "inits": [1], "bounds": [[0, 5]]},
    ]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("Samples: top, Type", "Samples: tpo, Type", "'tpo'"),
        ("Weight: w", "Wieght: w", "Wieght"),
        ("Weight: w", "Weight: ww", "region 'signal region', sample 'top', systematic 'model'.*no branch 'ww'"),
        ("Weight: w", "Weight: \"__import__('os')\"", "not supported"),
        (", Data: True", "", "exactly one"),
        ("Regions:", "Regions: [", "not valid YAML"),
    ],
)
def test_faults_are_named(old, new, words, config):
    with pytest.raises(templfit.InputError, match=f"config.yml.*{words}"):
        templfit.build(config(CONFIG.replace(old, new)))


X = np.array([-3.5, -1.0, 0.0, 2.0, 7.0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(x > 0) | ~(x > -2)", (X > 0) | ~(X > -2)),
        ("-x**2 + x % 3 + x // 2", -(X**2) + X % 3 + X // 2),
        ("where(x > 0, arctan(x), maximum(x, -2))", np.where(X > 0, np.arctan(X), np.maximum(X, -2))),
        ("(x > 0) == True", X > 0),
    ],
)
def test_formulas_mean_what_they_do_in_numpy(text, expected):
    assert parse(from_python(text)).evaluate({"x": X}) == pytest.approx(expected.astype(float))


def test_running_medians_remove_a_spike_and_keep_a_line():
    line = np.arange(1.0, 10)
    assert smoothed_353qh_twice(line) == pytest.approx(line)
    assert smoothed_353qh_twice(np.array([1.0, 1, 1, 9, 1, 1, 1])) == pytest.approx(np.ones(7))


def test_running_medians_are_cabinetrys():
    peer = pytest.importorskip("cabinetry.smooth")
    rng = np.random.default_rng(1)
    for length in rng.integers(3, 14, 300):
        values = rng.integers(0, 6, length) + rng.choice([0, 1]) * rng.uniform(size=length)
        assert smoothed_353qh_twice(values) == pytest.approx(peer.smooth_353qh_twice(values.copy()))
