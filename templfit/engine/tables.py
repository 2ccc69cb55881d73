"""What the compiled loops are given. A list of lists is stored flat, with the place where each list starts."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from templfit.base.arrays import Array


class Dependencies(NamedTuple):
    """The parameters behind each formula, each once. Those of formula k are from starts[k] to starts[k + 1]."""

    starts: Array
    parameters: Array


class SpecialNodes(Protocol):
    """Nodes of a tape that Python computes together. The arrays are those of the whole tape."""

    def evaluate(self, values: Array) -> None: ...

    def differentiate(self, values: Array, partials: Array, bends: Array) -> None: ...


class Tape(NamedTuple):
    """All formulas of a model as nodes, each after its operands. The first nodes are the arguments.

    A run is a row of nodes with one code, none of which uses another. An edge joins a node to one of its operands.
    """

    arguments: Array  # their positions among the parameters, rising
    constants: Array  # by node; 0 for those that are none
    run_starts: Array
    run_codes: Array
    specials: Mapping[int, SpecialNodes]  # by run
    edge_starts: Array  # by node
    operands: Array  # by edge
    coefficients: Array  # by edge; 0 outside of sums
    slope_starts: Array  # by node, which has a slope in each argument behind it
    slope_arguments: Array  # by slope
    places: Array  # of the nodes of the graph that it was made from
    results: Array  # the node of each formula
    result_slopes: Array  # the slope for each of the formulas' dependencies


class FamilyRoom(Protocol):
    """Sets the values, or adds the derivatives, of those among the formulas that are no part of the tape."""

    def evaluate(self, arguments: Array, values: Array) -> None: ...

    def differentiate(self, slopes: Array) -> None: ...

    def bend(self, weights: Array, bending: Array) -> None: ...


class EventRoom(Protocol):
    """The term of the events, for one data set at a time."""

    def choose(self, row: int) -> None: ...

    def value(self, x: Array, softness: float) -> float: ...

    def differentiate(self, x: Array, softness: float, is_exact: bool, gradient: Array, block: Array) -> None:
        """Adds to the gradient, and sets the last block of the Hessian."""


class PythonObjective(Protocol):
    """What a ``Callback`` calls. ``Objective`` explains the members."""

    def choose(self, row: int) -> None: ...

    def evaluate(self, x: Array, softness: float) -> float: ...

    def differentiate(self, is_exact: bool, gradient: Array, diagonal: Array) -> None: ...

    def misfit(self) -> float: ...

    def factorise(self, shift: Array) -> bool: ...

    def solve(self, right: Array) -> None: ...
