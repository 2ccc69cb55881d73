"""Finite differences of expected figures, by editing a workspace's JSON and compiling it again."""

import json

import numpy as np

import templfit
from validation.random_models import rescaled

FIGURES = ("significance", "limit", "error")


def samples_of(document):
    for channel in document["channels"]:
        for sample in channel["samples"]:
            yield channel["name"], sample


def flat(by_name):
    return np.concatenate([slopes for samples in by_name.values() for slopes in samples.values()])


def nominals_of(document):
    return np.concatenate([sample["data"] for _, sample in samples_of(document)]).astype(float)


def _errors_of(sample):
    yield from (modifier["data"] for modifier in sample["modifiers"] if modifier["type"] in ("staterror", "shapesys"))
    if "errors" in sample:
        yield sample["errors"]


def in_double_precision(document):
    """Rounding to 32 bits makes a figure a staircase, on which small differences mean nothing."""
    document = json.loads(json.dumps(document))
    for _, sample in samples_of(document):
        sample.pop("single_precision", None)
        for modifier in sample["modifiers"]:
            if modifier.get("shape_only"):
                modifier["shape_only"] = True
    return document


def changed(document, added, log_errors):
    """With yields added and MC errors stretched, each given for all cells. Variations and errors follow the yields."""
    document = json.loads(json.dumps(document))
    start = 0
    for _, sample in samples_of(document):
        cells = slice(start, start + len(sample["data"]))
        start = cells.stop
        sample.update(rescaled(sample, sample["data"] + added[cells]))
        for errors in _errors_of(sample):
            errors[:] = (errors * np.exp(log_errors[cells])).tolist()
    return document


def difference(document, figure_of, added, log_errors, step, one_sided=False):
    """The slope of ``figure_of(workspace)`` along this change, with an error of the order of the step squared."""

    def at(distance):
        return figure_of(templfit.load(changed(document, distance * added, distance * log_errors)))

    if one_sided:  # It passes over 0 itself, where a token floor still acts.
        return (-5 * at(step) + 8 * at(2 * step) - 3 * at(3 * step)) / (2 * step)
    return (at(step) - at(-step)) / (2 * step)


def from_other_verbs(model, figure, truth, **options):
    """The figure as ``significance``, ``upper_limit`` and ``fit`` give it."""
    data = templfit.asimov(model, truth, **options)
    if figure == "significance":
        return templfit.significance(model, data=data, **options).z
    if figure == "limit":
        return templfit.upper_limit(model, data=data, **options).expected[2]
    return templfit.fit(model, data=data, start=truth, **options).errors[options.get("poi") or model.pois[0]]
