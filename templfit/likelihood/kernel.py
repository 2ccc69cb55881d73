"""The compiled terms of a model, and the room to evaluate them in."""

from typing import NamedTuple, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import NOTHING, BinTable, Grid, Screen, Total, yields_at
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.data import Data
from templfit.likelihood.formulas import Formulas


class Tables(NamedTuple):
    bins: BinTable
    grid: Grid  # of the screen for second minima
    constraints: Constraints
    formulas: Formulas
    has_low_rank: bool  # whether a matrix of low rank steers the fits
    can_stiffen: bool  # whether the screen may use the Fisher matrix


class FitRoom:
    """All that one thread needs for a fit. At the end of a ``with`` block it goes back to its kernel."""

    def __init__(self, tables: Tables) -> None:
        constraints = tables.constraints
        self.total = Total(tables.bins, constraints.priors, constraints.stiffness, tables.has_low_rank)
        if tables.formulas:
            self.total.use_formulas(tables.formulas.point(self.total.guard))
        self.screen = Screen(self.total, tables.grid, tables.can_stiffen)
        self.pool: list[FitRoom] | None = None  # Only while it is lent, so that no cycle keeps a model alive.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        pool = self.pool
        self.pool = None
        if pool is not None and failure is None:  # After a failure, what it remembers may be half done.
            pool.append(self)


class Kernel:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.table = tables.bins
        self.formulas = tables.formulas
        self._idle = [FitRoom(tables)]

    def __reduce__(self) -> tuple[type[Self], tuple[Tables]]:
        return type(self), (self.tables,)

    def room(self) -> FitRoom:
        try:
            room = self._idle.pop()
        except IndexError:
            room = FitRoom(self.tables)
        room.pool = self._idle
        return room

    def room_for(self, data: Data, is_fitted: Array) -> FitRoom:
        """``is_fitted`` is [1, bins]."""
        room = self.room()
        room.total.use_data(data.counts, data.auxiliary, is_fitted)
        return room

    def yields(self, x: Array, softness: float = 0.0) -> Array:
        """[points, bins]"""
        with self.room() as room:
            return yields_at(room.total, x, softness)

    def counts(self, x: Array) -> Array:
        """The yields, with what stands for zero made zero."""
        yields = self.yields(x)
        yields[np.abs(yields) < NOTHING] = 0.0
        return yields
