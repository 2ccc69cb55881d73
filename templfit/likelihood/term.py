"""What a term of a likelihood must offer. The terms are the constraints, the bins, and the events; and what
RooFit adds for a pdf at bin centres.

A term never sees another. It states where its second derivatives lie, and adds its own to a running total.
"""

from __future__ import annotations  # so that numpy.random is imported only when it is used

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.curvature import BlockCurvature, Blocks, Footprint, Pattern
from templfit.likelihood.data import Data
from templfit.likelihood.leads import Leads
from templfit.likelihood.lowrank import LowRankCurvature
from templfit.likelihood.protocol import Curvature, EdgeFinder, Evaluation, Likelihood
from templfit.likelihood.selection import Selection


class Matrix(Enum):
    """Which second derivatives are wanted with the gradient."""

    NONE = auto()
    LOW_RANK = auto()  # a diagonal plus J' J; asked for only if no term but the bins has blocks
    FISHER = auto()
    HESSIAN = auto()


class Derivatives:
    """The running total of the terms' derivatives. *Variables* are explained in ``curvature.py``."""

    root: Array | None = None  # [N, rows, parameters]: the J of a low-rank matrix
    formula_jacobian: Array | None = None  # [N, formulas, arguments]
    formula_bending: Array | None = None  # [N, arguments, arguments]

    def __init__(self, pattern: Pattern, count: int, wanted: Matrix) -> None:
        self.pattern = pattern
        self.wanted = wanted
        self.exact = wanted is Matrix.HESSIAN
        self.gradient = np.zeros((count, pattern.parameters))
        self.diagonal = np.zeros((count, pattern.size))  # by variable
        self.blocks: list[Blocks] = []  # one for each footprint

    def curvature(self) -> Curvature:
        if self.root is not None:
            return LowRankCurvature(self.root, self.diagonal[:, :-1])
        return BlockCurvature(self.pattern, self.blocks, self.diagonal, self.formula_jacobian, self.formula_bending)


class Search(NamedTuple):
    """A request for the minima that lie at most ``reach`` above those of ``whole``."""

    likelihood: Likelihood  # the sum of all terms
    whole: Evaluation  # of that sum
    reach: float


class TermPoint(Protocol):
    """One term at a batch of points. ``Evaluation`` explains the members that have the same name there."""

    value: Array

    def add_derivatives(self, total: Derivatives) -> None: ...

    def misfit(self) -> Array:
        return self.value

    def leads(self, search: Search) -> Leads | None:
        return None

    def walls(self) -> list[str]:
        return []

    def impossible(self) -> list[str]:
        return []

    def excess_variance(self) -> tuple[Array, Array] | None:
        return None


class Term(Protocol):
    footprints: Sequence[Footprint]  # of the blocks that ``add_derivatives`` appends
    edge_finders: Sequence[EdgeFinder] = ()

    def evaluate(self, x: Array, data: Data, softness: float) -> TermPoint: ...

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
