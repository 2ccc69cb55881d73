"""A table with a row for each pair of bins, as a matrix in the order of the yields."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, listing
from templfit.edit.correlation_matrices import worst_pair
from templfit.formats.hepdata.table import BLANKS, Bin, Column, Table, number

_CORRELATION_DIAGONALS = ({1.0}, {100.0})
_LEFT_OUT = -1  # the position of a bin that the yields do not have


def read_matrix(
    table: Table, column: Column, yields: Table | None, bins: Sequence[str], is_correlation: bool, notes: list[str]
) -> Array:
    """A pair may be given in one order or in both. ``bins`` names those of the yields in messages."""
    if len(table.variables) != 2:
        raise InputError(f"a matrix needs two independent variables, not {len(table.variables)}")
    first, second = (variable.values for variable in table.variables)
    labels = list(dict.fromkeys(first + second))
    if not labels:
        raise InputError("the table has no rows")
    positions = dict(zip(labels, _positions(labels, yields, len(bins), notes), strict=True))
    entries: dict[tuple[int, int], float] = {}
    for row, (one, other, cell) in enumerate(zip(first, second, column.values, strict=True), 1):
        place = (positions[one], positions[other])
        if _LEFT_OUT in place or cell.value.strip() in BLANKS:
            continue
        try:
            value = number(cell.value)
        except InputError as error:
            raise InputError(f"row {row}: {error}") from None
        if entries.setdefault(place, value) != value:
            raise InputError(f"row {row}: bins {one} and {other} already have the value {entries[place]:g}")

    matrix = np.full((len(bins), len(bins)), np.nan)
    for place, value in entries.items():
        matrix[place] = value
    if is_correlation and np.isnan(matrix.diagonal()).all():
        np.fill_diagonal(matrix, 1.0)
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    if np.isnan(matrix).any():
        raise InputError(f"there is no value for {worst_pair(np.isnan(matrix), bins)[1]}")
    if not is_correlation and len(bins) > 1 and set(matrix.diagonal().tolist()) in _CORRELATION_DIAGONALS:
        raise InputError(f"the diagonal has only {matrix[0, 0]:g}, so give this table as the correlation")
    return matrix


def _positions(labels: list[Bin], yields: Table | None, size: int, notes: list[str]) -> list[int]:
    """Where each bin of the matrix is among the yields."""
    if yields is None or not yields.variables:
        return _own_order(labels, size, notes)
    if positions := _matched(labels, yields):
        if extra := [str(label) for label, place in zip(labels, positions, strict=True) if place == _LEFT_OUT]:
            notes.append(f"bins that the yields do not have are left out: {listing(extra)}")
        return positions
    points = {label.point for label in labels}
    for first in (0, 1):
        if points == set(range(first, first + size)):
            notes.append(f"its bins {first} to {first + size - 1} are taken for the rows of {yields.source}, in order")
            return _own_order(labels, size, notes)
    raise InputError(_mismatch(labels, yields))


def _own_order(labels: list[Bin], size: int, notes: list[str]) -> list[int]:
    """Numbers and intervals rise. Names keep the order in which they first appear."""
    keys = [label.edges if label.point is None else label.point for label in labels]
    order = list(dict.fromkeys(keys))
    if len(order) != size:
        raise InputError(f"the matrix has {len(order)} bins, but the yields have {size}")
    numbers = [key for key in order if isinstance(key, float)]
    if len(numbers) == size:
        order = [*sorted(numbers)]
    else:
        notes.append(f"the yields are taken to be in the order of its bins: {listing(list(map(str, order)))}")
    return list(map(order.index, keys))


def _matched(labels: list[Bin], yields: Table) -> list[int] | None:
    """By the first variable of the yields that tells its rows apart, and whose bins are all in the matrix."""
    for variable in yields.variables:
        key = attrgetter("edges" if labels[0].edges and variable.values[0].edges else "point")
        rows = {key(item): row for row, item in enumerate(variable.values)}
        keys = list(map(key, labels))
        if len(rows) == yields.rows and None not in rows and rows.keys() <= set(keys):
            return [rows.get(item, _LEFT_OUT) for item in keys]
    return None


def _mismatch(labels: list[Bin], yields: Table) -> str:
    known = {(label.edges, label.point) for label in labels}
    missing = [str(item) for item in yields.variables[0].values if (item.edges, item.point) not in known]
    if not missing:
        return f"the bins of {yields.source} cannot be matched, since several of its rows have the same one"
    advice = ". To match them by their order, give the yields as arrays"
    present = listing(list(map(str, labels)))
    return f"the matrix lacks the bins {listing(missing)} of {yields.source}; it has {present}{advice}"
