"""Real ROOT reads, extends, chains and merges a file of results. It must find what was written, and not complain."""

import json
import math
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from templfit.formats.rootoutput.values import ArgSet, FitResult, Folder, Graph, Histogram, Text, Tree, Variable
from templfit.formats.rootoutput.write import write_root
from validation.common import holds

_VARIABLES = [
    Variable("r", 1.25, 0.5, 0.0, 20.0, (-0.25, 0.75)),
    Variable("channel/process", -0.5, 2.0),
    Variable("jes", 0.125, 1.0, -4.0, 4.0),
]
_CORRELATION = np.array([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]])
_GLOBAL_CORRELATIONS = [0.5, 0.5, 0]
_ERRORS = np.array([variable.error for variable in _VARIABLES])
_EDGES = [np.array([0.5, 1, 4]), np.arange(4.0), np.array([-1.0, 0, 2, 5, 9])]
_ROWS = np.arange(10_000)  # more than ROOT puts into a basket

CONTENTS = {
    "limit": Tree({"limit": _ROWS / 3, "iToy": _ROWS.astype("i4") - 1, "deltaNLL": (_ROWS / 4).astype("f4")}),
    "no_rows": Tree({"limit": np.zeros(0)}),
    "empty": Folder(),
    "toys/text": Text("".join(map(str, range(2_000_000)))),  # more than one compressed block
    "shapes/channel/total": Histogram(np.array([3.5, 0.25]), _EDGES[:1], np.array([4.0, 9.0])),
    "shapes/labelled": Histogram(np.eye(3), [_EDGES[1]] * 2, labels=["a", "b", "c"], single_precision=False),
    "shapes/plane": Histogram(np.arange(6.0).reshape(2, 3), _EDGES[:2]),
    "shapes/volume": Histogram(np.arange(24.0).reshape(2, 3, 4), _EDGES, single_precision=False),
    "shapes/data": Graph(*np.arange(15.0).reshape(5, 3)),
    "nuisances_prefit": ArgSet(_VARIABLES),
    "no_nuisances": ArgSet([]),
    "fit_s": FitResult(
        final=_VARIABLES,
        initial=[variable._replace(value=1.0, asymmetric_errors=None) for variable in _VARIABLES],
        constants=[Variable("MH", 125.0, is_constant=True)],
        covariance=_CORRELATION * np.outer(_ERRORS, _ERRORS),
        min_nll=-3.5,
        edm=1e-9,
        covariance_quality=3,
    ),
}


def _variables(variables):
    return [[*item[:5], *(item.asymmetric_errors or ()), item.is_constant] for item in variables]


def _expected(value):
    """As read_in_root.py prints it."""
    match value:
        case Folder():
            return []
        case Text(text):
            return text
        case Tree(branches):
            return {name: column.tolist() for name, column in branches.items()}
        case Histogram(values, edges, variances, labels):
            errors = np.zeros(values.size) if variances is None else np.sqrt(variances.T.ravel())
            lists = {"values": values.T.ravel().tolist(), "errors": errors.tolist()}
            return lists | {"edges": [axis.tolist() for axis in edges], "labels": list(labels)}
        case Graph(x, y, x_errors, y_low, y_high):
            return np.array([x, y, x_errors, x_errors, y_low, y_high]).tolist()
        case ArgSet(variables):
            return _variables(variables)
        case FitResult():
            return {
                **{name: _variables(getattr(value, name)) for name in ("final", "initial", "constants")},
                "covariance": value.covariance.tolist(),
                "correlation": _CORRELATION.tolist(),
                "global": _GLOBAL_CORRELATIONS,
                "state": [0, value.covariance_quality, value.min_nll, value.edm],
                "steps": [["MINIMIZE", 0], ["HESSE", 0]],
            }


def _agree(found, expected):
    if isinstance(expected, dict):
        return list(found) == list(expected) and all(_agree(found[name], expected[name]) for name in expected)
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(_agree, found, expected))
    return found == expected if isinstance(expected, str) else math.isclose(found, expected, rel_tol=1e-14)


def read_by_root(root_bin):
    commands = {
        "hadd": ["merged.root", "first.root", "second.root"],
        "python": [Path(__file__).with_name("read_in_root.py"), "first.root", "merged.root", *CONTENTS],
    }
    environment = {**os.environ, "PATH": f"{root_bin}{os.pathsep}{os.environ['PATH']}"}  # ROOT looks for its compiler.
    with tempfile.TemporaryDirectory() as folder:
        for name in ("first.root", "second.root"):
            write_root(Path(folder, name), CONTENTS)
        for program, arguments in commands.items():
            output = subprocess.run(
                [root_bin / program, *arguments], cwd=folder, env=environment, capture_output=True, text=True
            )
            complaints = [line for line in output.stderr.splitlines() if not line.startswith("Info in")]
            yield holds("results", " ".join([program, *complaints]), not (output.returncode or complaints))
    found = json.loads(output.stdout.splitlines()[-1])

    expected = {name: _expected(value) for name, value in CONTENTS.items()}
    twice = {name: 2 * column for name, column in expected["limit"].items()}
    doubled = Histogram(np.array([7.0, 0.5]), _EDGES[:1], np.array([8.0, 18.0]))
    expected["longer"] = {name: [*column, column[0]] for name, column in expected["limit"].items()}
    expected["chained"] = twice
    expected["merged"] = {
        "limit": twice,
        "shapes/channel/total": _expected(doubled),
        "toys/text": expected["toys/text"],
    }
    for name, right in expected.items():
        yield holds("results", name, _agree(found[name], right))
