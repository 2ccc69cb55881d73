"""Building a workspace from a generated analysis, beside one plain pass of uproot and beside cabinetry."""

import json
import sys
from pathlib import Path

import numpy as np
import uproot

from validation.benchmark_run import Run, Table
from validation.stopwatch import Finished, run_process

_SAMPLES = ["signal", *(f"background_{k}" for k in range(7))]
_KINEMATICS = ["mass", "met", "jet_pt", "lepton_pt"]
_WEIGHTS = 80
_SHIFTS = 20
_BASKET = 50_000  # events
_EDGES = np.linspace(0, 500, 11).tolist()
_WHOLE = 10_000_000  # events
_PART = 100_000  # cabinetry reads a file anew for each of 5,808 histograms
_COMMAND = Path(sys.executable).parent / "templfit"

_PLAIN_PASS = """
import glob, uproot
for path in glob.glob("*.root"):
    for _ in uproot.iterate({path: "events"}, library="np"):
        pass
"""
_CABINETRY = """
import cabinetry
config = cabinetry.configuration.load("config.yml")
cabinetry.templates.build(config)
cabinetry.templates.postprocess(config)
cabinetry.workspace.save(cabinetry.workspace.build(config), "cabinetry.json")
"""


def ntuples(run: Run) -> Table:
    """6 regions, 8 samples, 80 varied weights and 20 shifted branches, in whole processes."""
    yield ["events", "work", "wall s", "CPU s", "peak MB"]
    if run.wants("whole"):
        folder = _generated(run, _WHOLE)
        yield _row(_WHOLE, "uproot reads all branches", run_process([sys.executable, "-c", _PLAIN_PASS], folder))
        yield _row(
            _WHOLE, "templfit build", run_process([_COMMAND, "build", "config.json", "-o", "built.json"], folder)
        )
        yield _row(_WHOLE, "templfit report", run_process([_COMMAND, "report", "built.json", "-o", "out.html"], folder))
    if run.wants("part"):
        folder = _generated(run, _PART)
        yield _row(_PART, "cabinetry", run_process([sys.executable, "-c", _CABINETRY], folder))
        yield _row(_PART, "templfit build", run_process([_COMMAND, "build", "config.yml", "-o", "built.json"], folder))


def _row(events: int, work: str, done: Finished) -> list[str | float]:
    return [f"{events:,}", work, done.wall_seconds, done.cpu_seconds, done.megabytes]


def _generated(run: Run, events: int) -> Path:
    folder = run.scratch / f"ntuples-{events}"
    folder.mkdir()
    rng = np.random.default_rng(run.seed)
    per_sample = events // len(_SAMPLES)
    for name in [*_SAMPLES, "data"]:
        count = per_sample // 100 if name == "data" else per_sample
        with uproot.recreate(folder / f"{name}.root", compression=uproot.ZSTD(1)) as file:
            tree = file.mktree("events", {key: values.dtype for key, values in _events(rng, 1, name).items()})
            for start in range(0, count, _BASKET):
                tree.extend(_events(rng, min(_BASKET, count - start), name))
    (folder / "config.json").write_text(json.dumps(_our_config()))
    (folder / "config.yml").write_text(json.dumps(_cabinetry_config()))
    return folder


def _events(rng: np.random.Generator, count: int, sample: str) -> dict[str, np.ndarray]:
    def around_one(width: float) -> np.ndarray:
        return 1 + width * rng.random(count, np.float32)

    columns = {name: rng.exponential(120, count).astype(np.float32) for name in _KINEMATICS}
    columns["jets"] = rng.integers(2, 8, count, np.int32)
    if sample == "signal":
        columns["mass"] = rng.normal(250, 40, count).astype(np.float32)
    if sample != "data":
        columns["weight"] = around_one(0.2) * (1e-4 if sample == "signal" else 1.3e-3)
        columns |= {f"sf_{k}": around_one(0.001 * (k + 1)) for k in range(_WEIGHTS)}
        for k in range(_SHIFTS):
            branch = _shifted_branch(k)
            columns[f"{branch}_{k}_up"] = columns[branch] * around_one(0.04)
            columns[f"{branch}_{k}_down"] = columns[branch] * around_one(-0.04)
    return columns


def _shifted_branch(k: int) -> str:
    return _KINEMATICS[k % len(_KINEMATICS)]


def _cut(jets: int) -> str:
    return f"(jets == {jets}) & (met > 30) & (jet_pt > 25) & (lepton_pt > 20)"


def _our_config() -> dict[str, object]:
    def shift(k: int, side: str) -> dict[str, object]:
        return {"branches": {_shifted_branch(k): f"{_shifted_branch(k)}_{k}_{side}"}}

    regions = [
        {"name": f"jets_{jets}", "variable": "mass", "edges": _EDGES, "selection": _cut(jets).replace("&", "&&")}
        for jets in range(2, 8)
    ]
    weights = [{"name": f"sf_{k}", "up": {"reweight": f"sf_{k}"}, "symmetrise": True} for k in range(_WEIGHTS)]
    shifts = [{"name": f"shift_{k}", "up": shift(k, "up"), "down": shift(k, "down")} for k in range(_SHIFTS)]
    return {
        "file": "{sample}.root",
        "tree": "events",
        "overflow": "fold",
        "weight": "weight",
        "data": {},
        "channels": regions,
        "samples": [{"name": name, "normfactors": ["mu"] if name == "signal" else []} for name in _SAMPLES],
        "systematics": weights + shifts,
    }


def _cabinetry_config() -> dict[str, object]:
    """There a shifted branch needs a filter, and so a systematic, for each region."""

    def shift(k: int, side: str, jets: int) -> dict[str, str]:
        branch = _shifted_branch(k)
        shifted = f"{branch}_{k}_{side}"
        return {"Variable": "mass".replace(branch, shifted), "Filter": _cut(jets).replace(branch, shifted)}

    varied = {"Type": "NormPlusShape"}
    weights = [
        varied | {"Name": f"sf_{k}", "Up": {"Weight": f"weight * sf_{k}"}, "Down": {"Symmetrize": True}}
        for k in range(_WEIGHTS)
    ]
    shifts = [
        varied
        | {"Name": f"shift_{k}_{jets}", "ModifierName": f"shift_{k}", "Regions": f"jets_{jets}"}
        | {"Up": shift(k, "up", jets), "Down": shift(k, "down", jets)}
        for k in range(_SHIFTS)
        for jets in range(2, 8)
    ]
    samples = [{"Name": name, "Tree": "events", "SamplePath": name, "Weight": "weight"} for name in _SAMPLES]
    return {
        "General": {"Measurement": "all", "POI": "mu", "InputPath": "{SamplePath}.root", "HistogramFolder": "filled"},
        "Regions": [
            {"Name": f"jets_{k}", "Variable": "mass", "Binning": _EDGES, "Filter": _cut(k)} for k in range(2, 8)
        ],
        "Samples": [*samples, {"Name": "data", "Tree": "events", "SamplePath": "data", "Data": True}],
        "NormFactors": [{"Name": "mu", "Samples": "signal"}],
        "Systematics": weights + shifts,
    }
