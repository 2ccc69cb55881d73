"""What the corpus check and the benchmark share."""

import contextlib
import gzip
import io
import json
from dataclasses import dataclass

import jsonpatch
import numpy as np

import templfit
from templfit.base.memory import collection_paused
from templfit.cli import run


@dataclass
class Row:
    """One comparison. ``used`` is the worst deviation as a fraction of its tolerance."""

    case: str
    what: str
    used: float


def close(case, what, found, wanted, rel=0.0, absolute=0.0):
    found = np.asarray(found, float)
    wanted = np.asarray(wanted, float)
    used = np.max(np.abs(found - wanted) / (absolute + rel * np.abs(wanted) + 1e-300))
    return Row(case, what, float(np.nan_to_num(used, nan=np.inf)))


def holds(case, what, condition):
    return Row(case, what, 0.0 if condition else np.inf)


def expected(folder, name="expected.json"):
    return json.loads((folder / name).read_text())


def command(*arguments):
    """Exit status, JSON output and standard error of a command line, run in this process."""
    out = io.StringIO()
    err = io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = run([str(argument) for argument in arguments])
    return status, json.loads(out.getvalue()) if out.getvalue() else None, err.getvalue()


def atlas_workspace(folder):
    return templfit.load(folder / "workspace.json.gz", patches=[folder / "signal.json"])


@collection_paused()
def pyhf_problem(folder):
    """The data and the model of an ATLAS case, made by pyhf alone. Its Workspace would only add two slow copies."""
    import pyhf

    document = json.loads(gzip.decompress((folder / "workspace.json.gz").read_bytes()))
    config = document["measurements"][0]["config"]
    spec = {"channels": document["channels"], "parameters": config["parameters"]}
    spec = jsonpatch.apply_patch(spec, expected(folder, "signal.json"), in_place=True)
    model = pyhf.Model(spec, poi_name=config["poi"], validate=False)
    counts = {observation["name"]: observation["data"] for observation in document["observations"]}
    return [count for name in model.config.channels for count in counts[name]] + model.config.auxdata, model


def card_workspace(folder, reference):
    maps = reference.get("multi_signal_maps", [])
    return templfit.load(folder / reference["card"], mass=reference["mass"], maps=maps)


def default_bounds(parameters):
    """The bounds that a peer fits in, for which a default bound holds like a stated one."""
    return np.maximum(parameters.low, parameters.default_low), np.minimum(parameters.high, parameters.default_high)


def folders(parent):
    return sorted(path for path in parent.iterdir() if path.is_dir())


def minuit_error(value, error, low, high):
    """MINUIT finds errors in an arcsine of a bounded parameter, which distorts wide ones."""
    half = (high - low) / 2
    angle = np.arcsin((2 * value - low - high) / (high - low))
    step = error / (half * np.cos(angle))
    up, down = (half * np.abs(np.sin(angle + sign * step) - np.sin(angle)) for sign in (1, -1))
    return (np.where(step > 1, 2 * half, up) + down) / 2
