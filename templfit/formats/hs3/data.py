"""The data sets of an HS3 file as counts or events."""

import math

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, choose
from templfit.base.jsontext import Document
from templfit.formats.hs3.entries import VARIABLE_KEYS, axis_edges, check_keys

_KEYS = {
    "binned": ("contents", "uncertainty"),
    "unbinned": ("entries", "weights", "entries_uncertainties"),
    "point": ("value", "uncertainty"),
}
_ROUNDING = 1e-3  # of errors that are written with few digits


def check_data(data: Document) -> None:
    check_keys(data, ("name", "type", "axes", *_KEYS[choose("type of data", data["type"], _KEYS)]))
    for axis in data.get("axes") or []:
        check_keys(axis, VARIABLE_KEYS)
    if np.any(data.get("entries_uncertainties", 0)):
        raise InputError("the data have 'entries_uncertainties', which a likelihood of events cannot use")
    if data["type"] == "binned" and (stated := data.get("uncertainty")):
        check_keys(stated, ("type", "sigma", "correlation"))
        variances = np.square(stated["sigma"])
        correlation = stated.get("correlation", 0)
        is_independent = not np.any(correlation) or np.array_equal(correlation, np.eye(len(variances)))
        if not is_independent or not np.allclose(variances, data["contents"], rtol=_ROUNDING):
            raise InputError(
                "the 'uncertainty' of the data is not that of independent Poisson counts, which the likelihood "
                "assumes; remove it to fit them as counts"
            )


def columns(data: Document) -> dict[str, Array]:
    entries = np.array(data["entries"], float).reshape(len(data["entries"]), len(data["axes"]))
    return {axis["name"]: column for axis, column in zip(data["axes"], entries.T, strict=True)}


def counts_in(data: Document, edges: dict[str, Array]) -> Array:
    """The counts in these bins, with the last axis fastest."""
    shape = [len(along) - 1 for along in edges.values()]
    if data["type"] == "unbinned":  # ROOT writes counts of several dimensions as weighted bin centres.
        events = columns(data)
        sample = [events[name] for name in edges]
        return np.histogramdd(sample, list(edges.values()), weights=data.get("weights") or None)[0].ravel()
    counts = np.array([data["value"]] if data["type"] == "point" else data["contents"], float)
    if counts.size != math.prod(shape):
        raise InputError(f"the data {data['name']!r} have other bins")
    if data["type"] == "point" or not data.get("axes"):
        return counts.ravel()
    names = [axis["name"] for axis in data["axes"]]
    order = [names.index(name) for name in edges] if set(names) == set(edges) else list(range(len(names)))
    theirs = [axis_edges(axis) for axis in data["axes"]]
    ordered = [theirs[position] for position in order]
    if [len(along) - 1 for along in ordered] != shape or not all(map(np.allclose, ordered, edges.values())):
        raise InputError(f"the data {data['name']!r} have other bins")
    return counts.reshape([len(along) - 1 for along in theirs]).transpose(order).ravel()
