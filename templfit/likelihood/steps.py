"""Where formulas of parameters jump, so that the minimiser can try both sides of each jump."""

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.data import Data
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.protocol import Edge
from templfit.likelihood.sweeps import OFF_ZERO, OPEN_REACH, along

_CELLS = 512  # of the first look; a comparison that turns twice within one is missed
_SPLITS = 32  # of a cell, in each round
_ROUNDS = 8  # which leave 2e-15 of the range
_VISIBLE = 1e-6  # the least jump that counts, relative to the formula's size; a root that starts at 0 stays below it
_ROUGHNESS = 1.5  # in -ln L: a guess at what one jump changes


class FormulaSteps:
    """An edge finder in which each parameter is an edge, and the places of its jumps are the points that it passes."""

    def __init__(self, formulas: Formulas, parameters: Parameters) -> None:
        self._formulas = formulas
        reach = OPEN_REACH * np.maximum(np.abs(parameters.inits), 1.0)
        self._low = np.where(parameters.low > -np.inf, parameters.low, parameters.inits - reach)
        self._high = np.where(parameters.high < np.inf, parameters.high, parameters.inits + reach)
        self._latest: dict[int, tuple[bytes, Array]] = {}
        # A formula such as k > 0 ? k : 0 only bends, which Newton's method copes with.
        start = np.where((parameters.inits == 0) & ~parameters.fixed, OFF_ZERO, parameters.inits)
        self.movers = np.array([k for k in formulas.stepping if self._jumps(start, k).size], int)
        self.untraced = self.movers[:0]

    def edges(self, x: Array, data: Data) -> list[Edge]:
        found = []
        for position in self.movers.tolist():
            places = self._places(x, position)
            if places.size:
                length = self._high[position] - self._low[position]
                unit = np.eye(1, len(x), position).ravel()
                found.append(Edge(position, length, x[position], unit, places, np.ones(len(places)), _ROUGHNESS, True))
        return found

    def _places(self, x: Array, position: int) -> Array:
        """Only the other parameters in steps can move them, so the latest are mostly still right."""
        key = x[np.setdiff1d(self._formulas.stepping, position)].tobytes()
        latest = self._latest.get(position)
        if latest is None or latest[0] != key:
            latest = key, self._brackets(x, position).mean(axis=1)
            self._latest[position] = latest
        return latest[1]

    def _jumps(self, x: Array, position: int) -> Array:
        """The brackets across which a formula really jumps."""
        brackets = self._brackets(x, position)
        if not brackets.size:
            return brackets
        left, right = (self._formulas.values(along(x, position, side)) for side in brackets.T)
        is_continuous = np.isclose(left, right, rtol=_VISIBLE, atol=_VISIBLE, equal_nan=True).all(axis=1)
        jumps: Array = brackets[~is_continuous]
        return jumps

    def _brackets(self, x: Array, position: int) -> Array:
        """[places, 2]: values on both sides of each place where a comparison or a rounding changes."""
        brackets = self._changing(x, position, np.linspace(self._low[[position]], self._high[[position]], _CELLS + 1).T)
        for _ in range(_ROUNDS):
            if not brackets.size:
                break
            finer = self._changing(x, position, np.linspace(brackets[:, 0], brackets[:, 1], _SPLITS + 1).T)
            if len(finer) > 2 * _CELLS:  # Steps this fine are as good as a slope.
                return brackets[:0]
            brackets = finer
        return brackets

    def _changing(self, x: Array, position: int, grids: Array) -> Array:
        """The cells of the rows of ``grids`` in which a branch changes."""
        branches = self._formulas.branches(along(x, position, grids.ravel()))
        branches = branches.reshape(*grids.shape, branches.shape[1])
        changes = (np.abs(np.diff(branches, axis=1)) > 0).any(axis=2)
        return np.stack([grids[:, :-1][changes], grids[:, 1:][changes]], axis=1)
