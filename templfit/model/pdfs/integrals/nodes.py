"""A density as a graph of elementary operations, in which each node knows what it depends on."""

from collections.abc import Collection, Container, Hashable, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np

from templfit.base.arrays import Array
from templfit.expression import OPERATIONS
from templfit.expression.jets import Numeric
from templfit.model.pdfs.scaled import Scaled, as_scaled, scaled_operation
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.terms import Names, Term, Variable

NUMBER = "number"
_LEAF = "leaf"
NO_POLYNOMIAL = np.inf  # as a degree


class Factor(Hashable, Protocol):
    """A pdf, as far as the graph goes."""

    @property
    def variables(self) -> Mapping[str, Variable]: ...
    @property
    def observables(self) -> Names: ...
    def raw(self, scope: Scope) -> Numeric: ...
    def evaluate(self, scope: Scope, over: Names, box: Box) -> Numeric: ...
    def hints(self, scope: Scope, name: str) -> Array: ...


class Part(NamedTuple):
    """A pdf that the graph cannot look into. It is normalised ``over`` some observables, or not at all."""

    pdf: Factor
    over: Names | None


class Node(NamedTuple):
    operation: str
    operands: tuple[int, ...]  # the numbers of earlier nodes
    leaf: float | Term | Part | None
    observables: Names
    parameters: Names
    moves: bool  # whether a fit changes it
    degree: float  # as a polynomial of the observables


Factors = tuple[int | None, ...]  # of a product: the one without observables, the one that is still, and the rest


class Graph:
    """Nodes are known by their numbers, and what occurs twice is stored once. A node is *still* unless it moves."""

    def __init__(self, varying: Collection[str]) -> None:
        """``varying`` are the parameters that a fit changes."""
        self.nodes: list[Node] = []
        self._varying = varying
        self._numbers: dict[Hashable, int] = {}
        self._factors: dict[int, Factors] = {}

    def __getitem__(self, number: int) -> Node:
        return self.nodes[number]

    def number(self, value: float) -> int:
        return self._added(Node(NUMBER, (), float(value), Names(), Names(), False, 0))

    def part(self, pdf: Factor, over: Names | None, is_pure: bool) -> int:
        """One that is not pure may depend on more than its variables."""
        parameters = Names(pdf.variables) - pdf.observables
        moves = not is_pure or not parameters.isdisjoint(self._varying)
        return self._added(Node(_LEAF, (), Part(pdf, over), pdf.observables, parameters, moves, NO_POLYNOMIAL))

    def formula(self, term: Term) -> int:
        if term.variables and not term.observables:
            return self._term(term)
        leaves = {name: self._term(variable) for name, variable in term.variables.items()}
        return self._as_node(term.expression.evaluate(leaves, self.applied))

    def applied(self, operation: str, *given: float) -> int:
        """Of the numbers of nodes, and of floats."""
        operands = [self._as_node(item) for item in given]
        first = self[operands[0]]
        values = [self[item].leaf for item in operands]
        if all(isinstance(value, float) for value in values):
            return self.number(OPERATIONS[operation].function(*np.array(values)))
        is_square = (operation == "pow" and values[1] == 2) or (operation == "*" and operands[0] == operands[1])
        if is_square and first.operation == "hypot":
            return self.applied("+", *(self.applied("pow", side, 2.0) for side in first.operands))
        if is_square:
            return self._operation("pow", operands[0], self.number(2))
        return self._product(*operands) if operation == "*" else self._operation(operation, *operands)

    def behind(self, roots: Iterable[int], ends: Container[int] = ()) -> list[int]:
        """The roots and all that they need, each after its operands. The ``ends`` need nothing."""
        needed = set(roots)
        pending = list(needed)
        while pending:
            number = pending.pop()
            for operand in () if number in ends else self.nodes[number].operands:
                if operand not in needed:
                    needed.add(operand)
                    pending.append(operand)
        return sorted(needed)

    def _as_node(self, item: float) -> int:
        return item if type(item) is int else self.number(item)

    def _term(self, term: Term) -> int:
        parameters = Names(term.variables) - term.observables
        moves = not parameters.isdisjoint(self._varying)
        return self._added(Node(_LEAF, (), term, term.observables, parameters, moves, len(term.observables)))

    def _product(self, left: int, right: int) -> int:
        """Factors of one kind are multiplied first, so that c * f(x) * g(x) has one part that is still."""
        factors = tuple(self._times(pair) for pair in zip(self._split(left), self._split(right), strict=True))
        product = self._times(factors)
        assert product is not None
        self._factors[product] = factors
        return product

    def _split(self, number: int) -> Factors:
        node = self[number]
        if not node.observables:
            return number, None, None
        return self._factors.get(number) or ((None, None, number) if node.moves else (None, number, None))

    def _times(self, factors: Iterable[int | None]) -> int | None:
        present = [factor for factor in factors if factor is not None]
        return reduce(lambda left, right: self._operation("*", left, right), present) if present else None

    def _operation(self, operation: str, *operands: int) -> int:
        if (known := self._numbers.get((operation, operands, None))) is not None:
            return known
        first = self[operands[0]]
        observables = first.observables
        parameters = first.parameters
        moves = first.moves
        for operand in operands[1:]:
            node = self[operand]
            observables = observables | node.observables
            parameters = parameters | node.parameters
            moves = moves or node.moves
        degree = self._degree(operation, first, self[operands[-1]]) if observables else 0
        return self._added(Node(operation, operands, None, observables, parameters, moves, degree))

    @staticmethod
    def _degree(operation: str, first: Node, last: Node) -> float:
        if operation in ("+", "-", "negative") or (operation == "/" and not last.observables):
            return max(first.degree, last.degree)
        if operation == "*":
            return first.degree + last.degree
        if operation == "pow" and (power := whole_power(last)):
            return first.degree * power
        return NO_POLYNOMIAL

    def _added(self, node: Node) -> int:
        number = self._numbers.setdefault(node[:3], len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(node)
        return number


def whole_power(exponent: Node) -> int:
    """Its value if it is a whole number above 0; else 0."""
    value = exponent.leaf
    return int(value) if isinstance(value, float) and value.is_integer() and value > 0 else 0


class Program:
    """Computes the ``outputs`` of a graph. Each value is dropped after its last use, since it may be a large array."""

    def __init__(self, graph: Graph, outputs: Sequence[int], given: Collection[int] = ()) -> None:
        self._outputs = outputs
        order = [number for number in graph.behind(outputs, given) if number not in given]
        last_uses = {operand: number for number in order for operand in graph[number].operands}
        dropped: dict[int, list[int]] = {number: [] for number in order}
        for operand in last_uses.keys() - outputs:
            dropped[last_uses[operand]].append(operand)
        self._steps = [(number, graph[number], dropped[number]) for number in order]

    def run(self, scope: Scope, given: Iterable[tuple[int, Numeric]] = ()) -> list[Numeric]:
        values = dict(given)
        with np.errstate(all="ignore"):
            for number, node, dropped in self._steps:
                if node.leaf is None:
                    values[number] = OPERATIONS[node.operation].function(*[values[item] for item in node.operands])
                else:
                    values[number] = _value_of(node.leaf, scope)
                for operand in dropped:
                    del values[operand]
        return [values[output] for output in self._outputs]


def scaled_node(graph: Graph, root: int, scope: Scope) -> Scaled:
    """Its value, in a form that neither underflows nor overflows."""
    values: dict[int, Numeric | Scaled] = {}
    for number in graph.behind([root]):
        node = graph[number]
        if node.leaf is None:
            values[number] = scaled_operation(node.operation, *(values[item] for item in node.operands))
        else:
            values[number] = _value_of(node.leaf, scope)
    return as_scaled(values[root])


def _value_of(leaf: float | Term | Part, scope: Scope) -> Numeric:
    if isinstance(leaf, Term):
        return scope.term(leaf)
    if isinstance(leaf, Part):
        return leaf.pdf.raw(scope) if leaf.over is None else leaf.pdf.evaluate(scope, leaf.over, {})
    return np.float64(leaf)
