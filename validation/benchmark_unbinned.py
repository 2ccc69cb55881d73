"""Unbinned fits beside RooFit."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import templfit
from templfit import unbinned
from validation.common import expected, process, timed

_LARGE_FIT = """
import templfit
from templfit import unbinned
shapes = unbinned.factory({factory})
templfit.fit(shapes.model("model", shapes.pdf("model", "x").sample(10**7, {generated_with})))
"""


def unbinned_fits(corpus, root_bin):
    """Both times include compiling the likelihood. The values differ by at most the given part of an error."""
    yield ["model", "events", "templfit s", "RooFit s", "ratio", "difference"]
    entries = expected(corpus / "roofit", "timing.json")["fits"]
    for entry in [*entries, entries[2] | {"events": 10**4}, entries[3] | {"events": 10**6}]:
        shapes, name = unbinned.factory(entry["factory"]), entry["factory"][0].partition("[")[0]
        events = shapes.pdf("model", name).sample(entry["events"], entry["generated_with"], seed=7)
        repeats = 2 if entry["events"] > 10**5 else 20
        ours, fit = timed(lambda own: templfit.fit(own.model()), partial(shapes.workspace, "model", events), repeats)
        row = [entry["model"], f"{entry['events']:,}", ours]
        if root_bin:
            with tempfile.TemporaryDirectory() as scratch:
                np.save(path := Path(scratch, "events.npy"), events[name])
                words = [
                    root_bin / "python",
                    Path(__file__).with_name("time_roofit.py"),
                    json.dumps(entry),
                    path,
                    str(repeats),
                ]
                theirs, found = json.loads(
                    subprocess.run(words, capture_output=True, check=True).stdout.splitlines()[-1]
                )
            row += [
                theirs,
                theirs / ours,
                max(abs(fit.values[key] - value) / error for key, (value, error) in found.items()),
            ]
        yield row
    wide = [line.replace("1000000]", "1e7]").replace("4000000]", "4e7]") for line in entries[1]["factory"]]
    seconds, megabytes = process(sys.executable, "-c", _LARGE_FIT.format(**entries[1] | {"factory": wide}), repeats=1)
    yield [f"a process that draws and fits, {megabytes:.0f} MB", "10,000,000", seconds]
