"""References kept in a file, one JSON object a line, so that several runs can add to it."""

import hashlib
import json
from dataclasses import asdict

from validation.brute_force.reference import MINIMUM_TOLERANCE, REVISION, STATISTIC_TOLERANCE, Reference


def key_of(case):
    """Changes with the model, its data, the confidence level, the tolerances and the definitions."""
    inputs = [case.likelihood.workspace(), case.cl, MINIMUM_TOLERANCE, STATISTIC_TOLERANCE, REVISION]
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def read(path):
    if path is None or not path.exists():
        return {}
    entries = map(json.loads, path.read_text().splitlines())
    return {entry["key"]: Reference(**entry["reference"]) for entry in entries}


def append(path, case, reference):
    entry = {"seed": case.seed, "key": key_of(case), "reference": asdict(reference)}
    with path.open("a") as file:
        file.write(json.dumps(entry) + "\n")
