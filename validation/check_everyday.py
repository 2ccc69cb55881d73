"""Yields in a window and a cut on a likelihood ratio against RooFit; and pdfs that are taken out of workspaces."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import templfit
from validation.common import close, folders


def against_roofit(root_bin):
    environment = {**os.environ, "PATH": f"{root_bin}{os.pathsep}{os.environ['PATH']}"}  # ROOT looks for its compiler.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "workspace.root")
        command = [root_bin / "python", Path(__file__).with_name("everyday_in_root.py"), path]
        printed = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
        model = templfit.load(path, pdf="model", dataset="data").model()
    wanted = json.loads(printed.splitlines()[-1])

    found = templfit.yields(model, ranges={"x": wanted["window"]})
    for name, (value, error) in zip(["sig", "bkg", "total"], wanted["yields"], strict=True):
        row = found.row("model", name)
        yield close("window", name, row["total"], value, absolute=0.02 * error)
        yield close("window errors", name, row["total_error"], error, rel=2e-3)

    (panel,) = templfit.project(model, "x", bins=10, ratio_above={"sig": wanted["threshold"]}).panels
    passing = panel["expected"].sum()
    yield close("ratio cut", "data", panel["data"], wanted["counts"], absolute=0.5)
    # RooFit's numbers have the noise of the 30,000 simulated events that pass.
    yield close("ratio cut", "events", passing, wanted["passing"], rel=0.02)
    shape = np.interp(wanted["points"], panel["x"], panel["curve"]) / passing
    yield close("ratio cut", "shape", shape, wanted["shape"], rel=0.005)


def restored_pdfs(corpus):
    """Each unbinned workspace's pdf, given its events again, has the same fit."""
    paths = [folder / "workspace.root" for folder in folders(corpus / "rooworkspace")]
    for path in [*filter(Path.exists, paths), *sorted((corpus / "roofit" / "hs3").rglob("*.json"))]:
        if "histf" in str(path) or path.name.startswith("expected"):
            continue
        workspace = templfit.load(path)
        if workspace.channels:
            continue
        first = workspace.unbinned_channels[0]
        events = workspace.events()
        options = {"conditional": first.conditional, "ranges": first.ranges, "frequencies": bool(first.frequencies)}
        if first.weights is not None:
            options["weight"] = "weights"
        again = templfit.fit(workspace.pdf().model(events, **options))
        wanted = templfit.fit(workspace.model())
        case = str(path.relative_to(corpus))
        for name in again.values:
            yield close(case, name, again.values[name], wanted.values[name], absolute=1e-3 * wanted.errors[name] + 1e-9)
            yield close(case, f"error of {name}", again.errors[name], wanted.errors[name], rel=1e-4)
