"""Readers, writers and edits do work in proportion to the model. It is counted in calls, which no machine changes."""

import cProfile

import pytest

import templfit
from templfit.expression import parse
from templfit.formats import rootfile
from templfit.formats.datacard import write as card_writer
from templfit.formats.xml import write as xml_writer

SMALL = 20
GROWTH = 10
FILES = {"pyhf": "model.json", "hs3": "model.json", "xml": "top.xml", "datacard": "card.txt"}

pytestmark = pytest.mark.filterwarnings("ignore::templfit.TemplfitWarning")


def workspace(channels=1, samples=2, systematics=1, bins=2):
    def sample(channel, position):
        modifiers = [
            {"name": f"norm_c{channel}" if position else "mu", "type": "normfactor", "data": None},
            {"name": f"stat{channel}", "type": "staterror", "data": [1.0] * bins},
            *({"name": f"a{k}", "type": "normsys", "data": {"hi": 1.25, "lo": 0.8}} for k in range(systematics)),
        ]
        return {"name": f"s{position}", "data": [10.0] * bins, "modifiers": modifiers}

    document = {
        "channels": [{"name": f"c{k}", "samples": [sample(k, j) for j in range(samples)]} for k in range(channels)],
        "observations": [{"name": f"c{k}", "data": [20] * bins} for k in range(channels)],
        "measurements": [{"name": "main", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }
    return templfit.load(document)


def calls(job, *arguments):
    profile = cProfile.Profile()
    profile.runcall(job, *arguments)
    return {entry.code: entry.callcount for entry in profile.getstats()}


def assert_linear(job, axis):
    """No function is called for nearly each pair of things, unless it grows only in proportion."""
    small = workspace(**{axis: SMALL})
    large = workspace(**{axis: SMALL * GROWTH})
    job(small)  # Imports and caches are not its work.
    few = calls(job, small)
    many = calls(job, large)
    frequent = [code for code in many if many[code] > (SMALL * GROWTH) ** 2 / 4]
    assert not [code for code in frequent if many[code] > 2 * GROWTH * few.get(code, 0)]


@pytest.fixture
def _histograms_in_memory(monkeypatch):
    """The files would take much of the time."""
    stored = {}

    def write(path, histograms):
        path.touch()
        stored.update(histograms)

    monkeypatch.setattr(card_writer, "write_histograms", write)
    monkeypatch.setattr(xml_writer, "write_histograms", write)
    monkeypatch.setattr(rootfile.RootFiles, "histogram", lambda self, path, name: stored[name.strip("/")])


@pytest.mark.usefixtures("_histograms_in_memory")
@pytest.mark.parametrize("axis", ["channels", "samples", "systematics", "bins"])
@pytest.mark.parametrize("to", FILES)
def test_writing_and_reading(tmp_path, to, axis):
    def round_trip(model):
        templfit.convert(model, tmp_path / FILES[to], to=to, lossy=True)
        templfit.load(tmp_path / FILES[to])

    assert_linear(round_trip, axis)


def test_a_rule_for_each_channel():
    def edit(model):
        names = [channel.name for channel in model.channels]
        templfit.rename(model, channels={name: f"new_{name}" for name in names})
        templfit.prune(model, bins={name: [0] for name in names})

    assert_linear(edit, "channels")


def test_formulas_of_bins_are_parsed_once():
    bins = parse.cache_info().maxsize + 1
    document = workspace(bins=bins).to_dict() | {"version": "templfit-1"}
    formulas = {"name": "slope", "type": "formula", "data": [f"mu + {k}" for k in range(bins)]}
    document["channels"][0]["samples"][0]["modifiers"].append(formulas)
    parse.cache_clear()
    templfit.prune(templfit.load(document), samples="s1")
    assert parse.cache_info().misses == bins
