"""The unbinned channels of a workspace: their events, and the checks on them."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Annotated

import numpy as np
from immutabledict import immutabledict
from msgspec import Meta
from msgspec.structs import force_setattr
from numpy.typing import ArrayLike, DTypeLike

from templfit.base.arrays import Array
from templfit.base.errors import suggest
from templfit.model.parts import NOT_EMPTY, UNLISTED, Name, Number, Part, Positive
from templfit.model.pdf_uses import PdfUse
from templfit.model.pdfs.node import PdfNode

MAX_EVENTS = 200_000_000

_MOST_BINS = 10**7


class Column:
    """A list of numbers in a document, held as an array because it may have many millions. It cannot be changed."""

    __slots__ = ("_bytes", "_shape")

    def __init__(self, values: ArrayLike) -> None:
        array = np.asarray(values, float)
        self._bytes = array.tobytes()  # An array that owned its numbers could be made writable again.
        self._shape = array.shape

    @property
    def array(self) -> Array:
        return np.frombuffer(self._bytes, float).reshape(self._shape)

    def tolist(self) -> list[float]:
        listed: list[float] = self.array.tolist()
        return listed

    def digest(self) -> str:
        return hashlib.sha256(np.ascontiguousarray(self.array, "<f8").data).hexdigest()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.array)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Column) and np.array_equal(self.array, other.array)


class ObservableRange(Part, frozen=True, kw_only=True):
    """An observable of an unbinned channel: a range, or the states of a category. 1e30 stands for infinity."""

    name: Name
    range: Annotated[tuple[Number, ...], Meta(min_length=2, max_length=2)] | None = None
    states: Annotated[Mapping[str, int], NOT_EMPTY] | None = None
    label: str | None = None
    unit: str | None = None
    bins: Annotated[int, Meta(ge=1, le=_MOST_BINS)] | None = None  # of its histograms; no fit depends on them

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
FitBox = Mapping[str, FitRanges]  # by observable


class UnbinnedChannel(Part, frozen=True, kw_only=True, dict=True):
    """Events, as a column for each observable, and their pdf."""

    name: Name
    label: str | None = None
    observables: Annotated[tuple[ObservableRange, ...], NOT_EMPTY]
    pdf: PdfNode
    conditional: tuple[Name, ...] = UNLISTED
    ranges: FitBox | Annotated[tuple[FitBox, ...], NOT_EMPTY] | None = None  # A list is the union of its boxes.
    scale: Positive | None = None  # multiplies the yields and the weights
    masked: bool | None = None
    frequencies: bool | None = None  # The weights count repeated events.
    source: EventSource | None = None
    events: Mapping[str, Column] | None = None
    weights: Column | None = None

    def __post_init__(self) -> None:
        if self.events is not None:
            force_setattr(self, "events", immutabledict(self.events))
        if isinstance(self.ranges, Mapping):
            force_setattr(self, "ranges", immutabledict(self.ranges))
        elif self.ranges is not None:
            force_setattr(self, "ranges", tuple(map(immutabledict, self.ranges)))

    @property
    def fit_boxes(self) -> tuple[FitBox, ...]:
        if self.ranges is None:
            return ({},)
        return (self.ranges,) if isinstance(self.ranges, Mapping) else self.ranges

    @property
    def observable_names(self) -> list[str]:
        return [observable.name for observable in self.observables]

    def pdf_uses(self) -> Iterator[PdfUse]:
        yield PdfUse(f"channel {self.name!r}", self.pdf, self.observable_names)


def event_faults(channel: UnbinnedChannel) -> Iterator[str]:
    known = channel.observable_names
    events = channel.events or {}
    if channel.source is not None:
        yield "a source of events cannot come from a patch"
    if len(set(known)) < len(known):
        yield "an observable is listed twice"
    for observable in channel.observables:
        if (observable.range is None) == (observable.states is None):
            yield f"the observable {observable.name!r} needs either a range or states"
        if observable.name not in events:
            yield f"the events have no column {observable.name!r}{suggest(observable.name, events)}"
    for name in [*events, *channel.conditional, *(name for box in channel.fit_boxes for name in box)]:
        if name not in known:
            yield f"there is no observable {name!r}{suggest(name, known)}"
    if set(known) <= set(channel.conditional):
        yield "every observable is conditional"
    yield from column_faults(events, channel.weights)


def column_faults(events: Mapping[str, Column], weights: Column | None) -> Iterator[str]:
    columns = {f"the column {name!r}": column for name, column in events.items()}
    if weights is not None:
        columns["the weights"] = weights
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1:
        yield "the columns differ in length: " + ", ".join(f"{name} has {len(item)}" for name, item in columns.items())
    if max(lengths, default=0) > MAX_EVENTS:
        yield f"more events than the limit of {MAX_EVENTS:,}"
    for name, column in columns.items():
        if (bad := np.flatnonzero(~np.isfinite(column.array))).size:
            yield f"{len(bad)} events have no finite number in {name}; the first is event {bad[0]}"
