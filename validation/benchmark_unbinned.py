"""Unbinned fits beside RooFit."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np

import templfit
from templfit import unbinned
from validation.benchmark_run import Cell, Run, Table
from validation.common import expected
from validation.stopwatch import process, run_process, timed

_LARGE_FIT = """
import templfit
from templfit import unbinned
shapes = unbinned.factory({factory})
templfit.fit(shapes.model("model", shapes.pdf("model", "x").sample(10**7, {generated_with})))
"""


class _Entry(TypedDict):
    """A fit in the corpus's timing.json."""

    model: str
    factory: list[str]
    events: int
    generated_with: dict[str, float]


def unbinned_fits(run: Run) -> Table:
    """Both times include compiling the likelihood. The values differ by at most the given part of an error."""
    yield ["model", "events", "templfit s", "RooFit s", "ratio", "difference"]
    entries = expected(run.corpus / "roofit", "timing.json")["fits"]
    for entry in [*entries, entries[2] | {"events": 10**4}, entries[3] | {"events": 10**6}]:
        yield [entry["model"], f"{entry['events']:,}", *_fit_cells(run, entry)]
    wide = [line.replace("1000000]", "1e7]").replace("4000000]", "4e7]") for line in entries[1]["factory"]]
    program = _LARGE_FIT.format(factory=wide, generated_with=entries[1]["generated_with"])
    seconds, megabytes = process(sys.executable, "-c", program, repeats=1)
    yield [f"a process that draws and fits, {megabytes:.0f} MB", "10,000,000", seconds]


def _fit_cells(run: Run, entry: _Entry) -> list[Cell]:
    shapes = unbinned.factory(entry["factory"])
    observable = entry["factory"][0].partition("[")[0]
    events = shapes.pdf("model", observable).sample(entry["events"], entry["generated_with"], seed=7)
    repeats = 2 if entry["events"] > 10**5 else 20
    build = partial(shapes.workspace, "model", events)
    ours, fit = timed(lambda workspace: templfit.fit(workspace.model()), build, repeats)
    if run.root is None:
        return [ours]
    path = run.scratch / "events.npy"
    np.save(path, events[observable])
    script = Path(__file__).with_name("time_roofit.py")
    finished = run_process([run.root / "python", script, json.dumps(entry), path, str(repeats)])
    theirs, found = json.loads(finished.output.splitlines()[-1])
    gap = max(abs(fit.values[name] - value) / error for name, (value, error) in found.items())
    return [ours, theirs, theirs / ours, gap]
