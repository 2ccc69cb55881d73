"""Sums of functions, harmonics and the angular fit beside RooFit: python -m validation.amplitudes --root BIN_FOLDER."""

import argparse
import json
import math
import os
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
from tabulate import tabulate

import templfit
from templfit import unbinned as u
from validation.common import close
from validation.stopwatch import ONE_THREAD, run_process, timed

_HERE = Path(__file__).parent
_POINTS = {"c": [-0.9, -0.2, 0.3, 0.8], "phi": [-2.5, 0.7, 1.9, -0.4]}
_FUNCTIONS = [
    *(f"Legendre::f{k}(c,{numbers})" for k, numbers in enumerate(["1", "4", "1,1", "3,2", "5,3", "2,1,3,1"])),
    *(f"SpHarmonic::y{k}(c,phi,{numbers})" for k, numbers in enumerate(["2,0", "1,1", "3,-2", "4,-3", "2,1,3,-1"])),
]
_STATEMENTS = [
    "c[-1,1]",
    f"phi[{-math.pi},{math.pi}]",
    "a[0.7,0,1]",
    "n[60,0,100]",
    *(f"ASUM::sum{k}(n*Legendre::one{k}(c,0),a*{function})" for k, function in enumerate(_FUNCTIONS)),
    "ASUM::shared(a*Gaussian::bell(c,0.2,0.5),one0)",
    "RealSumPdf::listed({bell,one0},{a,n})",
    "RealSumPdf::counted({bell,one0},{a,n},1)",
]
_EVENTS = (1000, 5000, 20_000, 100_000)
_REPEATS = 7
_ERRORS = 0.05  # of an error, for values and errors; MIGRAD ends within about 0.03


def _in_root(root, script, *arguments):
    path = f"{root}{os.pathsep}{os.environ['PATH']}"  # ROOT looks there for its compiler.
    finished = run_process([root / "python", _HERE / script, *arguments], env=os.environ | ONE_THREAD | {"PATH": path})
    return json.loads(finished.output.splitlines()[-1])


def functions(root, scratch):
    """Each pdf from the factory, and from the RooWorkspace that ROOT saved."""
    file = scratch / "harmonics.root"
    task = json.dumps({"statements": _STATEMENTS, "points": _POINTS, "file": str(file)})
    shapes = u.factory(_STATEMENTS)
    for name, theirs in _in_root(root, "harmonics_in_root.py", task).items():
        pdf = shapes.pdf(name, list(_POINTS))
        points = {key: _POINTS[key] for key in pdf.observables}
        yield close(name, "density", pdf.density(points), theirs["densities"], rel=1e-7)
        events = pdf.total(pdf.scope()) if pdf.extended else 0.0
        yield close(name, "events", events, theirs["events"], rel=1e-7)
        half = theirs["events"] - np.log(np.multiply(theirs["densities"], theirs["events"] or 1.0)).sum()
        yield close(name, "read", templfit.load(file, pdf=name).model().twice_nll(), 2 * half, absolute=1e-4)


def angular_fit(root, scratch, count):
    """Both times run from the declaration to the errors. They are the shortest of several in one process."""
    example = runpy.run_path(str(_HERE.parent / "examples" / "angular_fit.py"))
    events = example["declare"]().sample(count, example["TRUTH"], seed=1)
    np.savez(scratch / "events.npz", **events)
    ours, fit = timed(lambda _: templfit.fit(example["declare"]().model(events)), repeats=_REPEATS)
    times, found = _in_root(root, "angular_in_root.py", scratch / "events.npz", str(_REPEATS))
    values = max(abs(fit.values[name] - value) / error for name, (value, error) in found.items())
    errors = max(abs(fit.errors[name] / error - 1) for name, (_, error) in found.items())
    return [count, ours, min(times), min(times) / ours, times[0], values, errors]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="ROOT's bin folder")
    parser.add_argument("--events", type=int, nargs="*", default=_EVENTS, help="of the angular fits")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = list(functions(arguments.root, Path(folder)))
        fits = [angular_fit(arguments.root, Path(folder), count) for count in arguments.events]
    failed = [row for row in rows if row.used > 1]
    print(f"{len(rows) - len(failed)} of {len(rows)} values equal RooFit's", *failed, sep="\n")
    heads = ["events", "templfit s", "RooFit s", "ratio", "RooFit's first s", "values / error", "errors, relative"]
    print(tabulate(fits, heads, floatfmt=".3g"))
    return bool(failed) or any(max(row[-2:]) > _ERRORS for row in fits)


if __name__ == "__main__":
    sys.exit(main())
