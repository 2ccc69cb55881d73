"""Adaptive bins: the space of a channel cut into boxes that hold about equally many events."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.events import Events, within
from templfit.likelihood.space import Ranges
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.model.pdfs.variables import Category, Span

_FEWEST_IN_CELL = 10  # events
_FEWEST_WEIGHTED = 40  # effective events, since their variance is estimated from their own weights
_MOST_CELLS = 1000
_CELLS_IN_STRATUM = 8  # Each event is integrated over each of them.
# Of a cut between two events. At the lower one the chi-square is too large by about 1 / (2 events in a cell), and
# midway it is too small by as much. This is where the two effects cancel.
_PLACE_IN_GAP = 0.15


class Cell(NamedTuple):
    box: Mapping[str, Span]
    rows: Array  # of its events


class Stratum(NamedTuple):
    """Events whose conditional observables are alike, and the cells of the others. Without any, it has all events."""

    events: Events
    cells: Sequence[Cell]


def strata(channel: EventChannel, events: Events) -> Iterator[Stratum]:
    sizes = np.ones(len(events)) if events.is_weighted else np.abs(events.every_weight())
    cells = _cell_count(events)
    boxes = _first_boxes(channel)
    continuous = [name for name in sorted(channel.over) if not channel.observables[name].states]
    conditions = [name for name in channel.conditional if name in channel.pdf.observables]
    groups = [Cell({}, np.arange(len(events)))]
    if conditions:
        whole = {name: (channel.observables[name].low, channel.observables[name].high) for name in conditions}
        in_each = len(boxes)
        if continuous:
            in_each = max(in_each, min(round(np.sqrt(cells)), _CELLS_IN_STRATUM))
        groups = _divided(Cell(whole, groups[0].rows), events, sizes, conditions, round(cells / in_each))
    cell_size = sizes.sum() / cells
    for group in groups:
        chosen = events[group.rows]
        chosen_sizes = sizes[group.rows]
        size = cell_size
        if conditions and continuous:  # Conditions with few values make few strata, whose cells must not become many.
            size = max(size, chosen_sizes.sum() / max(_CELLS_IN_STRATUM, len(boxes)))
        found = []
        is_left = np.ones(len(chosen), bool)
        for box in boxes:
            rows = np.flatnonzero(is_left & within(chosen.columns, {name: [span] for name, span in box.items()}))
            is_left[rows] = False
            found += _divided(Cell(box, rows), chosen, chosen_sizes, continuous, round(chosen_sizes[rows].sum() / size))
        yield Stratum(chosen, found)


def _cell_count(events: Events) -> int:
    """Moore's rule for the cells of a chi-square test: twice the number of events to the power 2/5."""
    effective = events.sums[0]
    if events.is_weighted:
        effective = effective**2 / np.square(events.every_weight()).sum()
    fewest = _FEWEST_WEIGHTED if events.is_weighted else _FEWEST_IN_CELL
    return int(np.clip(min(2 * abs(effective) ** 0.4, effective / fewest), 1, _MOST_CELLS))


def _first_boxes(channel: EventChannel) -> list[dict[str, Span]]:
    """They fill the fitted region, and do not overlap."""
    return [box for piece in channel.region.pieces for box in _boxes_of(channel, piece)]


def _boxes_of(channel: EventChannel, piece: Ranges) -> list[dict[str, Span]]:
    """One for each combination of states and ranges, however few events it has."""
    spans: dict[str, Sequence[Span]] = {}
    for name in sorted(channel.over):
        observable = channel.observables[name]
        spans[name] = piece.get(name, [(observable.low, observable.high)])
        if isinstance(observable, Category):
            codes = observable.codes[within({name: observable.codes}, {name: spans[name]})]
            spans[name] = [(code - 0.5, code + 0.5) for code in codes.tolist()]
    return [dict(zip(spans, chosen, strict=True)) for chosen in itertools.product(*spans.values())]


def _divided(cell: Cell, events: Events, sizes: Array, names: Sequence[str], count: int) -> list[Cell]:
    """Into up to ``count`` cells, by halving it along each of the observables in turn."""
    if count < 2:
        return [cell]
    for turn, name in enumerate(names):
        values = events.columns[name][cell.rows]
        order = values.argsort()
        values = values[order]
        rows = cell.rows[order]
        gaps = np.flatnonzero(np.diff(values) > 0)
        if not gaps.size:
            continue
        below = sizes[rows].cumsum()
        gap = gaps[np.abs(below[gaps] - below[-1] * (count // 2) / count).argmin()]
        in_lower = round(count * below[gap] / below[-1])
        if not 0 < in_lower < count:  # Too many events have the same value.
            continue
        is_single = sizes[rows[values == values[gap]]].sum() == 1  # A rounded or repeated value stands for a stretch.
        cut = values[gap] + (_PLACE_IN_GAP if is_single else 0.5) * (values[gap + 1] - values[gap])
        low, high = cell.box[name]
        lower = Cell({**cell.box, name: (low, cut)}, rows[: gap + 1])
        upper = Cell({**cell.box, name: (cut, high)}, rows[gap + 1 :])
        following = [*names[turn + 1 :], *names[: turn + 1]]
        return [
            *_divided(lower, events, sizes, following, in_lower),
            *_divided(upper, events, sizes, following, count - in_lower),
        ]
    return [cell]
