"""The unbinned channels of a workspace: their events, and the checks on them."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from immutabledict import immutabledict
from msgspec import Meta
from msgspec.structs import force_setattr

from templfit.base.arrays import Array
from templfit.base.errors import suggest
from templfit.base.jsontext import Document
from templfit.model.parts import NOT_EMPTY, UNLISTED, Name, Number, Part, Positive
from templfit.model.pdf_trees import PdfTree, PdfUse, map_leaves, old_view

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


class ObservableRange(Part, frozen=True, kw_only=True):
    """An observable of an unbinned channel: a range, or the states of a category."""

    name: Name
    range: Annotated[tuple[Number, ...], Meta(min_length=2, max_length=2)] | None = None
    states: Annotated[Mapping[str, int], NOT_EMPTY] | None = None
    label: str | None = None
    unit: str | None = None

    def __post_init__(self) -> None:
        if self.states is not None:
            force_setattr(self, "states", immutabledict(self.states))


class EventSource(Part, frozen=True, kw_only=True):
    """Where to read the events and weights from, instead of listing them."""

    file: str
    tree: str | None = None
    weight: str | None = None
    selection: str | None = None


FitRanges = Annotated[tuple[tuple[Number, ...] | str | Number, ...], NOT_EMPTY]  # pairs of ends, or states


class UnbinnedChannel(Part, frozen=True, kw_only=True, dict=True):
    """Events, as a column for each observable, and their pdf."""

    name: Name
    label: str | None = None
    observables: Annotated[tuple[ObservableRange, ...], NOT_EMPTY]
    pdf: PdfTree
    conditional: tuple[Name, ...] = UNLISTED
    ranges: Mapping[str, FitRanges] | None = None  # by observable
    scale: Positive | None = None  # multiplies the yields and the weights
    masked: bool | None = None
    frequencies: bool | None = None  # The weights count repeated events.
    source: EventSource | None = None
    events: Mapping[str, Column] | None = None
    weights: Column | None = None

    def __post_init__(self) -> None:
        if self.events is not None:
            force_setattr(self, "events", immutabledict(self.events))
        if self.ranges is not None:
            force_setattr(self, "ranges", immutabledict(self.ranges))

    @cached_property
    def spec(self) -> Document:
        return old_view(self)

    @property
    def observable_names(self) -> list[str]:
        return [observable.name for observable in self.observables]

    def pdf_uses(self) -> Iterator[PdfUse]:
        yield PdfUse(f"channel {self.name!r}", self.pdf, self.observable_names)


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
            **{key: [rule(c) for c in _listed(document[key])] for key, rule in rules.items() if key in document},
        }
    except (TypeError, KeyError, AttributeError):
        return document  # The schema says what is wrong with it.


def _listed(items: Any) -> Any:
    if not isinstance(items, list | tuple):
        raise TypeError
    return items


def column_digest(column: Any) -> str:
    return hashlib.sha256(np.ascontiguousarray(column, "<f8").data).hexdigest()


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
