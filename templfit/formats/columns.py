"""The columns of an unbinned channel, taken from a table of events with a selection and a weight."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from templfit.base.arrays import Array
from templfit.base.errors import InputError, listing, located
from templfit.expression import Expression, constants_among, parse, quote
from templfit.formats.delimited import States
from templfit.formats.event_tables import Table, open_table
from templfit.formats.events import is_selected
from templfit.model.declaration import Declaration
from templfit.model.events import Column, UnbinnedChannel
from templfit.model.pdfs.variables import as_floats


class EventColumns(NamedTuple):
    events: dict[str, Column]  # by observable
    weights: Column | None


def read_events(
    data: object, wanted: States, weight: ArrayLike | None = None, selection: str | None = None
) -> EventColumns:
    """``selection`` is a formula of columns. ``weight`` is one too, or the name of a column, or an array."""
    first = next(iter(wanted))
    table = open_table(data, first if len(wanted) == 1 else None)
    weight_formula = None
    if isinstance(weight, str):
        weight_formula = parse(quote(weight) if table.has(weight) else weight)
    selection_formula = None if selection is None else parse(selection)
    formulas = [formula for formula in (weight_formula, selection_formula) if formula is not None]
    columns, constants = _read_columns(table, wanted, formulas)
    count = len(columns[first])

    def for_each_event(formula: Expression) -> Array:
        return np.broadcast_to(formula.evaluate({**constants, **columns}), count)

    kept = slice(None) if selection_formula is None else is_selected(for_each_event(selection_formula))
    events = {name: Column(columns[name][kept]) for name in wanted}
    if weight is None:
        return EventColumns(events, None)
    weights = as_floats(weight, "the weights") if weight_formula is None else for_each_event(weight_formula)
    if weights.shape != (count,):
        raise InputError(f"there are {weights.size} weights for {count} events")
    return EventColumns(events, Column(weights[kept]))


def _read_columns(
    table: Table, wanted: States, formulas: Sequence[Expression]
) -> tuple[dict[str, Array], Mapping[str, float]]:
    """The wanted columns and those that the formulas use; and the constants among the formulas' names."""
    names = [name for formula in formulas for name in formula.names]
    constants = constants_among(names, [name for name in names if table.has(name)])
    columns = table.read({name: None for name in names if name not in constants} | dict(wanted))
    for name, states in wanted.items():
        if not states and table.holds_booleans(name):
            raise InputError(f"the column {name!r} holds booleans, not the values of an observable")
    if len({len(column) for column in columns.values()}) > 1:
        lengths = [f"{name!r} has {len(column)}" for name, column in columns.items()]
        raise InputError(f"the columns differ in length: {listing(lengths)}")
    return columns, constants


def with_events_read(declaration: Declaration, folder: Path, source: str) -> Declaration:
    """Each unbinned channel that names a ``source`` gets the events from it."""
    channels = []
    for channel in declaration.unbinned:
        with located(f"{source}: channel {channel.name!r}"):
            channels.append(_with_events(channel, folder))
    return declaration.replace(unbinned=tuple(channels))


def _with_events(channel: UnbinnedChannel, folder: Path) -> UnbinnedChannel:
    origin = channel.source
    if origin is None:
        return channel
    if channel.events is not None or channel.weights is not None:
        raise InputError("give events or their source, not both")
    path = str(folder / origin.file)
    if origin.tree is not None:
        path += f":{origin.tree}"
    wanted = {observable.name: observable.states for observable in channel.observables}
    found = read_events(path, wanted, origin.weight, origin.selection)
    return channel.replace(source=None, events=found.events, weights=found.weights)
