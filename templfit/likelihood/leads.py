"""Where a likelihood may have another minimum than the one that a fit has found."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array


class Places(NamedTuple):
    """In each, one parameter of one minimum is moved to another value."""

    rows: Array
    parameters: Array
    values: Array


class Starts(NamedTuple):
    """Whole points to refit from, each with the row of the minimum that it rivals."""

    rows: Array
    x: Array

    @staticmethod
    def join(parts: Sequence["Starts"]) -> "Starts":
        if len(parts) == 1:
            return parts[0]
        return Starts(np.concatenate([part.rows for part in parts]), np.concatenate([part.x for part in parts]))


class Hideouts(NamedTuple):
    """Starts at which a held signal has another shape. The rest of the model has yet to adapt to that."""

    rows: Array
    x: Array
    of_signal: Array  # [starts, parameters]: which parameters make that shape

    @staticmethod
    def none(size: int) -> "Hideouts":
        return Hideouts(NO_ROWS, np.zeros((0, size)), np.zeros((0, size), bool))

    @staticmethod
    def join(parts: Sequence["Hideouts"]) -> "Hideouts":
        return Hideouts(*map(np.concatenate, zip(*parts, strict=True)))


NO_ROWS = np.zeros(0, int)
NO_PLACES = Places(NO_ROWS, NO_ROWS, np.zeros(0))


def join_places(parts: Sequence[Places]) -> Places:
    filled = [part for part in parts if part.rows.size]
    if len(filled) < 2:
        return filled[0] if filled else NO_PLACES
    return Places(*map(np.concatenate, zip(*filled, strict=True)))


class Leads(NamedTuple):
    starts: Starts
    scanned: Places = NO_PLACES  # A one-step estimate can clear these. They are sorted by row, parameter and value.
    refitted: Places = NO_PLACES  # Only a full refit can clear these.

    @staticmethod
    def join(parts: Sequence["Leads"]) -> "Leads":
        if len(parts) == 1:
            return parts[0]
        return Leads(
            Starts.join([part.starts for part in parts]),
            join_places([part.scanned for part in parts]),
            join_places([part.refitted for part in parts]),
        )
