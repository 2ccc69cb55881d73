"""A part of the data, as masks and blinding choose one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.edit.editing import matching
from templfit.likelihood.counts import Bins

_SPAN = r"\d{1,9}(?:-\d{1,9})?"
_WITH_BINS = re.compile(rf"(?P<channel>.+):(?P<spans>{_SPAN}(?:,{_SPAN})*)")


@dataclass(frozen=True, eq=False)
class Selection:
    bins: Array  # a flag for each bin of the model
    events: frozenset[str] = frozenset()  # the names of unbinned channels

    def __bool__(self) -> bool:
        return bool(self.events or np.count_nonzero(self.bins))

    def __or__(self, other: "Selection") -> "Selection":
        return Selection(self.bins | other.bins, self.events | other.events)


def select(patterns: Sequence[str], bins: Bins, unbinned: Sequence[str], what: str, source: str) -> Selection:
    """From patterns of channel names, which bin numbers may follow: "signal*" or "signal:0,3-5".

    ``what`` says what a pattern could have named, in the error for one that matches nothing.
    """
    flags = np.zeros(bins.size, bool)
    events: set[str] = set()
    for pattern in patterns:
        with_bins = None if pattern in bins.channels else _WITH_BINS.fullmatch(pattern)
        if with_bins:
            for name in matching(with_bins["channel"], bins.channels, what, source):
                _flag_spans(flags[bins.channels[name]], with_bins["spans"], f"{source}: channel {name!r}")
            continue
        for name in matching(pattern, [*bins.channels, *unbinned], what, source):
            if name in bins.channels:
                flags[bins.channels[name]] = True
            else:
                events.add(name)
    return Selection(flags, frozenset(events))


def selection_text(channel: str, flags: Array) -> str:
    """What ``select`` takes for the flagged bins of one channel."""
    if flags.all():
        return channel
    runs = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    spans = [str(first) if end == first + 1 else f"{first}-{end - 1}" for first, end in runs]
    return f"{channel}:{','.join(spans)}"


def _flag_spans(flags: Array, spans: str, place: str) -> None:
    for span in spans.split(","):
        ends = span.split("-")
        first = int(ends[0])
        last = int(ends[-1])
        if not first <= last < len(flags):
            raise InputError(f"{place} has the bins 0 to {len(flags) - 1}, not {span}")
        flags[first : last + 1] = True
