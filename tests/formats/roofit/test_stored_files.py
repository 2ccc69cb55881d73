"""Choosing from ROOT files, their data stores, and damage. data/make_stored.py made the files."""

import gzip
import json
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import templfit
from templfit import InputError
from templfit.cli import run
from templfit.formats.roofit.read import read_rooworkspace
from templfit.formats.roofit.stored.choosing import Wishes, choose_likelihood
from templfit.formats.roofit.stored.workspace import StoredWorkspace
from templfit.formats.rootblocks import decompressed
from templfit.formats.rootobjects.branches import branch_values
from templfit.formats.rootobjects.file import StoredFile
from templfit.formats.rootreader import Reader

DATA = Path(__file__).parent / "data"
CHOICES = DATA / "choices.root"
PEAK = Path(__file__).parents[3] / "examples" / "peak.root"  # not compressed
ROOTS_ROWS = json.loads((DATA / "stores.json").read_text())
EVENTS = np.array([-1, 0.5, 2, 2.5])


@pytest.fixture(scope="module")
def stores():
    return StoredWorkspace(StoredFile((DATA / "stores.root").read_bytes()).object("w"))


@pytest.mark.parametrize("name", ROOTS_ROWS)
def test_rows_are_those_that_root_reads(stores, name):
    rows = stores.datasets[name].rows
    columns = {**rows.columns, "weight": rows.counts}
    ours = sorted(zip(*(columns[key] for key in sorted(columns)), strict=True))
    theirs = sorted([row[key] for key in sorted(row)] for row in ROOTS_ROWS[name])
    assert len(ours) == len(theirs)
    np.testing.assert_allclose(ours, theirs)


def test_trees_with_several_baskets_or_with_baskets_inside(stores):
    assert np.array_equal(stores.datasets["longTree"].rows.columns["x"], 0.5 + np.arange(9000) % 9)
    branch = stores.objects["inside"].parts("fBranches")[0]
    assert np.array_equal(branch_values(branch), 0.5 + np.arange(12) % 9)


def best_mean(path=PEAK, **choices):
    model = templfit.load(path, **choices).model()
    return templfit.fit(model, fixed=[] if "snapshot" in choices else ["width"]).values["mean"]


@pytest.mark.parametrize(
    ("choices", "events", "width", "measured"),
    [
        ({}, EVENTS, 2, 0),
        ({"dataset": "asimovData"}, EVENTS[1:], 2, 0),
        ({"snapshot": "narrow"}, EVENTS, 1, -1),
        ({"snapshot": "narrow", "dataset": "toy"}, EVENTS[:2], 1, 3),
    ],
)
def test_the_chosen_likelihood_has_its_weighted_mean(choices, events, width, measured):
    wanted = (events.sum() / width**2 + measured) / (len(events) / width**2 + 1)
    assert best_mean(**choices) == pytest.approx(wanted, abs=1e-5)


def test_another_pdf_or_model_config():
    assert best_mean(pdf="peak") == pytest.approx(EVENTS.mean(), abs=1e-5)
    assert list(templfit.load(PEAK, pdf="peak").pois) == ["mean"]
    assert not templfit.load(PEAK, measurement="ModelConfig_bonly").pois
    assert list(templfit.load(CHOICES, workspace="rivals", pdf="null", dataset="more").pois) == ["width"]


@pytest.mark.parametrize(("name", "start"), [("old/bare", 2), ("old/bare;1", 1)])
def test_folders_cycles_and_a_poi_without_a_model_config(name, start):
    model = templfit.load(CHOICES, workspace=name).model()
    assert model.parameters.inits[model.parameters.positions(["mean"])] == [start]
    interval = templfit.interval(model, poi="mean", fixed=["width"]).intervals["mean"]
    assert interval == pytest.approx((0, 2), abs=1e-3)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({}, "choose a workspace .* it has usual, rivals, odd, old/bare"),
        ({"workspace": "usal"}, "did you mean 'usual'"),
        ({"workspace": "old/bare;3"}, "its cycles are 2, 1"),
        ({"workspace": "rivals"}, "choose a ModelConfig with --measurement .* location, scale"),
        ({"workspace": "rivals", "measurement": "scale"}, "choose a dataset .* events, more"),
        ({"workspace": "odd"}, "choose a pdf .* peak, fall, rare"),
        ({"workspace": "odd", "pdf": "fall", "dataset": "events"}, "does not have the observables"),
        ({"workspace": "odd", "pdf": "rare"}, "RooNonCentralChiSquare"),
        ({"workspace": "usual", "pdf": "mean"}, "is not a pdf"),
        ({"workspace": "usual", "snapshot": "wide"}, "no snapshot 'wide'; it has narrow"),
        ({"workspace": "usual", "maps": ["a:b"]}, "maps apply only to datacards"),
    ],
)
def test_what_is_unclear_is_refused_with_the_alternatives(choices, message):
    with pytest.raises(InputError, match=f"choices.root: .*{message}"):
        templfit.load(CHOICES, **choices)


@pytest.mark.parametrize("option", ["workspace", "pdf", "dataset", "snapshot"])
def test_choices_are_refused_for_other_formats(option):
    with pytest.raises(InputError, match=f"a {option} can be chosen only"):
        templfit.load(PEAK.with_name("search.json"), **{option: "w"})


def test_a_snapshot_of_hs3_is_a_parameter_point():
    document = templfit.convert(templfit.load(PEAK.with_name("search.json")), to="hs3", lossy=True)
    document["parameter_points"].append({"name": "high", "parameters": [{"name": "mu", "value": 2.5}]})
    parameters = templfit.load(document, snapshot="high").model().parameters
    assert parameters.inits[parameters.positions(["mu"])] == [2.5]


def test_gzip_and_combination_files(tmp_path):
    (tmp_path / "model").write_bytes(gzip.compress(CHOICES.read_bytes()))
    entry = {"file": "model", "workspace": "usual", "pdf": "peak", "dataset": "asimovData"}
    (tmp_path / "all.json").write_text(json.dumps({"inputs": [entry]}))
    assert best_mean(tmp_path / "all.json") == pytest.approx(EVENTS[1:].mean(), abs=1e-5)


def test_inspect_lists_a_file_whose_model_is_unclear(capsys):
    assert run(["inspect", str(CHOICES)]) == 0
    shown = json.loads(capsys.readouterr().out)
    usual, _, odd, _ = shown["workspaces"]
    assert ["ModelConfig", "constrained", ["mean"]] in usual["model_configs"]
    assert ["toy", 2, 2.0, ["x"]] in usual["datasets"]
    assert usual["sets"]["shape"] == ["mean", "width"]
    assert odd["unknown_classes"] == ["RooNonCentralChiSquare"]
    assert "choose a workspace" in shown["warnings"][0]
    assert run(["inspect", str(CHOICES), "--workspace", "usual"]) == 0
    assert json.loads(capsys.readouterr().out)["measurements"][0][:2] == ["ModelConfig", "mean"]
    assert "RooGaussian" in templfit.contents(CHOICES).text()


def test_a_file_of_histograms_is_refused():
    with pytest.raises(InputError, match="no RooWorkspace, but only TH1"):
        templfit.load(DATA.parent / "combine" / "data" / "histograms.root")


@pytest.mark.parametrize("size", [5, 99, 300, 5000, 15000])
def test_a_file_that_is_cut_short(tmp_path, size):
    (tmp_path / "cut.root").write_bytes(PEAK.read_bytes()[:size])
    with pytest.raises(InputError, match=r"cut\.root: the file is cut short"):
        templfit.load(tmp_path / "cut.root")


def test_an_event_that_is_not_finite(tmp_path):
    last_events = struct.pack(">2d", 2, 2.5)
    (tmp_path / "nan.root").write_bytes(PEAK.read_bytes().replace(last_events, struct.pack(">2d", 2, np.nan)))
    with pytest.raises(InputError, match="'obsData': row 3 has the value nan for 'x'"):
        templfit.load(tmp_path / "nan.root")


def test_a_block_cannot_outgrow_its_stated_size():
    packed = zlib.compress(bytes(10**6))
    block = b"ZL\x08" + len(packed).to_bytes(3, "little") + (100).to_bytes(3, "little") + packed
    with pytest.raises(InputError, match="another length"):
        decompressed(Reader(block, 0, len(block)), 100, 0)


def mutated(raw, seed):
    generator = random.Random(seed)
    data = bytearray(raw)
    for _ in range(generator.choice([1, 1, 3, 10])):
        place = generator.randrange(len(data) - 4)
        elsewhere = generator.randrange(len(data) - 4)
        words = [generator.randbytes(1), b"\xff" * 4, b"\x7f\xff\xff\xff", bytes(4), raw[elsewhere : elsewhere + 4]]
        word = generator.choice([*words, elsewhere.to_bytes(4)])
        data[place : place + len(word)] = word
    return bytes(data)


@pytest.mark.parametrize("path", [PEAK, CHOICES], ids=lambda path: path.name)
def test_damage_gives_a_model_or_an_error_that_names_the_file(tmp_path, path):
    damaged = tmp_path / "damaged.root"
    refusals = []
    for seed in range(60):
        damaged.write_bytes(mutated(path.read_bytes(), seed))
        try:
            templfit.load(damaged, workspace="usual").model()
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all("damaged.root" in message for message in refusals)


def outcome(item, member):
    try:
        item.value(member)
    except InputError as error:
        return str(error)
    return None


def test_a_second_reading_ends_like_the_first():
    failures = 0
    for seed in range(100):
        try:
            nodes = StoredFile(mutated(PEAK.read_bytes(), seed)).object("usual").part("_allOwnedNodes").parts("_list")
        except InputError:
            continue
        for node in nodes:
            for member in ("fName", "_boolAttrib", "_value"):
                first = outcome(node, member)
                assert outcome(node, member) == first
                failures += first is not None
    assert failures


@pytest.mark.parametrize(("name", "member"), [("peak", "mean"), ("constrained", "_pdfList"), ("prior", "mean")])
def test_a_node_that_is_its_own_argument(name, member):
    choice = choose_likelihood(StoredFile(PEAK.read_bytes()), "peak.root", Wishes())
    node = choice.workspace.nodes[name]
    node.servers.append(node)
    proxy = node.members.part(member)
    if proxy.has("_list"):
        proxy.items("_list").append(node.members)
    else:
        proxy.value("_arg")
        proxy._holder("_arg").values["_arg"] = node.members
    with pytest.raises(InputError, match=name):
        read_rooworkspace(choice)
