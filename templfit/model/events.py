"""The unbinned channels of a workspace: their events, and the checks on them."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import Findings, InputError, suggest
from templfit.base.jsontext import Document
from templfit.model.pdf_trees import channel_pdfs, map_leaves, names_in

MAX_EVENTS = 200_000_000


class Column:
    """A list of numbers in a document, held as an array because it may have many millions."""

    def __init__(self, values: Any) -> None:
        self.array = np.array(values, float)
        self.array.flags.writeable = False

    def tolist(self) -> Any:
        return self.array.tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.array

    def __len__(self) -> int:
        return len(self.array)

    def __eq__(self, other: Any) -> bool:
        return np.array_equal(self.array, other)


def with_stand_ins(document: Any, for_column: Callable[[Any], Any]) -> Any:
    """The document with its columns of events replaced, and each Python function by its name."""

    def pdf(spec: Any) -> Any:
        parts = {key: map_leaves(pdf, spec[key]) for key in ("pdf", "pdfs") if key in spec}
        named = {"function": getattr(spec["function"], "__qualname__", "")} if callable(spec.get("function")) else {}
        return {**spec, **parts, **named}

    def channel(spec: Document) -> Document:
        events = {name: for_column(column) for name, column in spec["events"].items()}
        return {**pdf(spec), "events": events} | ({"weights": for_column(spec["weights"])} if "weights" in spec else {})

    def binned(spec: Document) -> Document:
        return {**spec, "samples": [pdf(item) if "pdf" in item else item for item in spec["samples"]]}

    try:
        rules = {"unbinned": channel, "channels": binned}
        return {
            **document,
            **{key: [rule(c) for c in document[key] + []] for key, rule in rules.items() if key in document},
        }
    except (TypeError, KeyError, AttributeError):
        return document  # The schema says what is wrong with it.


def column_digest(column: Any) -> str:
    return hashlib.sha256(np.ascontiguousarray(column, "<f8").data).hexdigest()


def check_pdfs(channel: Document, findings: Findings) -> None:
    for place, pdf, _ in channel_pdfs(channel):
        try:
            names_in(pdf)
        except InputError as error:
            findings.fault(place, str(error))


def check_events(channel: Document, findings: Findings) -> None:
    check_pdfs(channel, findings)
    for cause in event_faults(channel):
        findings.fault(f"channel {channel['name']!r}", cause)


def event_faults(channel: Document) -> Iterator[str]:
    known, events = {item["name"]: item for item in channel["observables"]}, channel.get("events", {})
    if "source" in channel:
        yield "a source of events cannot come from a patch"
    if len(known) < len(channel["observables"]):
        yield "an observable is listed twice"
    for name, item in known.items():
        if ("range" in item) == ("states" in item):
            yield f"the observable {name!r} needs either a range or states"
        if name not in events:
            yield f"the events have no column {name!r}{suggest(name, events)}"
    for name in [*events, *channel.get("conditional", ()), *channel.get("ranges", ())]:
        if name not in known:
            yield f"there is no observable {name!r}{suggest(name, known)}"
    if known.keys() <= set(channel.get("conditional", ())):
        yield "every observable is conditional"
    columns = {f"the column {name!r}": column for name, column in events.items()}
    columns |= {"the weights": channel["weights"]} if "weights" in channel else {}
    if len(lengths := {len(column) for column in columns.values()}) > 1:
        yield "the columns differ in length: " + ", ".join(f"{name} has {len(own)}" for name, own in columns.items())
    if max(lengths, default=0) > MAX_EVENTS:
        yield f"more events than the limit of {MAX_EVENTS:,}"
    for name, column in columns.items():
        if (bad := np.flatnonzero(~np.isfinite(column))).size:
            yield f"{len(bad)} events have no finite number in {name}; the first is event {bad[0]}"
