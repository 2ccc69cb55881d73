"""The fit of examples/lifetime.py beside RooFit: python -m validation.lifetime --root ROOT_BIN_FOLDER

Both get the same events and sWeights, and are timed from the declaration to the errors, in CPU time.
"""

import argparse
import contextlib
import io
import json
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.interpolate import PPoly

import templfit
from templfit import unbinned as u
from validation.stopwatch import run_process, timed

_EXAMPLE = Path(__file__).parents[1] / "examples" / "lifetime.py"
_LEAST_RATIO = 10
_VALUE_TOLERANCE = 0.05  # of an error: MIGRAD may stop this far from the minimum
_ERROR_TOLERANCE = 0.01


def _fit(events, knots, coefficients):
    t = u.Observable("t", -0.5, 4)
    error = u.Observable("error", 0.02, 0.25)
    decay = u.Decay(
        t,
        u.Parameter("tau", 0.45, 0.1, 1),
        bias=u.Parameter("bias", 0, -0.1, 0.1),
        resolution=u.Parameter("scale", 1, 0.5, 2) * error,
        acceptance=u.Spline(t, knots, coefficients),
    )
    return templfit.fit(decay.model(events, weight="weights", conditional=[error]))


def _spline_formula(knots, coefficients):
    """ROOT has no B-splines, so it gets SciPy's polynomial for each piece."""
    pieces = PPoly.from_spline((np.pad(knots, 3, "edge"), np.array(coefficients), 3))
    formula = ""
    for start, (cubic, square, linear, constant) in zip(knots[:-1], pieces.c.T[3:-3].tolist(), strict=True):
        x = f"(t-({start}))"
        piece = f"({constant})+{x}*(({linear})+{x}*(({square})+{x}*({cubic})))"
        formula = f"t<{start}?({formula}):({piece})" if formula else piece
    return formula


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, metavar="FOLDER", help="ROOT's bin folder")
    python = parser.parse_args().root.resolve() / "python"
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.chdir(scratch), contextlib.redirect_stdout(io.StringIO()):
            example = runpy.run_path(str(_EXAMPLE))
        candidates = example["candidates"]
        events = {"t": candidates["time"], "error": candidates["error"], "weights": example["weights"]}
        spline = example["acceptance"].knots, example["acceptance"].coefficients
        ours, fit = timed(lambda _: _fit(events, *spline))
        path = Path(scratch) / "events.npz"
        np.savez(path, **events)
        script = Path(__file__).with_name("lifetime_in_roofit.py")
        theirs = json.loads(run_process([python, script, path, _spline_formula(*spline)]).output.splitlines()[-1])

    print(f"templfit: {ours:.3f} s")
    for name, result in theirs.items():
        print(f"RooFit, {name}: {result['seconds']:.2f} s, {result['seconds'] / ours:.1f} times as long")
    # A user could correct the errors more quickly than RooFit does, but needs the fit.
    is_right = theirs["without the correction of the errors"]["seconds"] > _LEAST_RATIO * ours
    is_right &= theirs["whole"]["status"] == 0
    for name, (value, error) in theirs["whole"]["found"].items():
        print(f"{name}: {fit.values[name]:.6f} +- {fit.errors[name]:.6f}; RooFit {value:.6f} +- {error:.6f}")
        is_right &= abs(fit.values[name] - value) < _VALUE_TOLERANCE * error
        is_right &= abs(fit.errors[name] / error - 1) < _ERROR_TOLERANCE
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
