"""What a term of a likelihood must offer. The terms are the constraints, the bins, and the events; and what
RooFit adds for a pdf at bin centres.

A term never sees another. The constraints and the bins are evaluated by the engine, and the others in Python.
"""

from __future__ import annotations  # so that numpy.random is imported only when it is used

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.data import Data
from templfit.likelihood.protocol import EdgeFinder
from templfit.likelihood.selection import Selection


class Derivatives(NamedTuple):
    """The running total of the terms' derivatives."""

    exact: bool  # whether the Hessian is wanted, or the Fisher matrix
    gradient: Array  # [points, parameters]
    blocks: list[Array]  # [points, K, K] for each footprint


class TermPoint(Protocol):
    """One term at a batch of points. ``Evaluation`` explains the members that have the same name there."""

    value: Array

    def add_derivatives(self, total: Derivatives) -> None: ...

    def misfit(self) -> Array:
        return self.value

    def walls(self) -> list[str]:
        return []

    def impossible(self) -> list[str]:
        return []

    def excess_variance(self) -> tuple[Array, Array] | None:
        return None


class Term(Protocol):
    edge_finders: Sequence[EdgeFinder] = ()

    def constant(self, data: Data) -> Array:
        """What turns its value into its part of -ln L."""

    def expect(self, x: Array, data: Data) -> Data:
        """``data`` with this term's part at its expectation."""

    def draw(self, x: Array, generators: Sequence[np.random.Generator], count: int, data: Data) -> Data:
        """``data`` with this term's part drawn ``count`` times by each generator, at one point or at one each."""

    def rates(self, expected: Data) -> Array:
        """[2, cells]: the Poisson means of two Asimov sets in the same cells."""

    def check(self, data: Data) -> None:
        """Refuse data that no parameters can describe."""

    def without(self, mask: Selection) -> Self:
        """The term that predicts all that this one does, and fits all but ``mask``."""


class PythonTerm(Term, Protocol):
    footprints: Sequence[Array]  # the parameters of each block that ``add_derivatives`` appends

    def evaluate(self, x: Array, data: Data, softness: float) -> TermPoint: ...
