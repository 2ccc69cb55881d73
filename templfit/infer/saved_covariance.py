"""The part of a fit's covariance that its file holds."""

from typing import TypedDict

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.likelihood.parameters import Names


class SavedMatrix(TypedDict):
    parameters: list[str]
    lower_triangle: list[list[float]]


def without_unknown(block: Array, row_errors: Array, column_errors: Array) -> Array:
    """A parameter without an error has no covariances either."""
    return np.where(np.isnan(row_errors)[:, None] | np.isnan(column_errors), np.nan, block)


class SavedCovariance:
    """Gives blocks of the covariance, as the fit itself did."""

    def __init__(self, names: Names, errors: Array, saved: SavedMatrix) -> None:
        self.names = names
        self.errors = errors
        self.positions = names.positions(saved["parameters"])
        size = len(self.positions)
        # One more row and column, of zeros, stands for every parameter that was not saved.
        lower = np.zeros((size + 1, size + 1))
        lower[np.tril_indices(size)] = [value for row in saved["lower_triangle"] for value in row]
        self.matrix = lower + np.tril(lower, -1).T
        self.slots = np.full(names.size, size)
        self.slots[self.positions] = np.arange(size)

    def __call__(self, rows: Array, columns: Array) -> Array:
        for k in (*rows, *columns):
            is_saved = self.slots[k] < len(self.positions)
            if not is_saved and self.errors[k] > 0:
                raise InputError(f"the saved fit of this large model has no covariance for {self.names.labels[k]!r}")
        block = self.matrix[np.ix_(self.slots[rows], self.slots[columns])]
        return without_unknown(block, self.errors[rows], self.errors[columns])
