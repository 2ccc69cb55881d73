"""One factor of a term, as a pdf that takes the cheapest rule which integrates it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from functools import cached_property, partial
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.jets import Numeric, linear, plain
from templfit.model.pdfs.integrals.expansion import Product
from templfit.model.pdfs.integrals.grids import Rule, grid_integral, unit_rule
from templfit.model.pdfs.integrals.nodes import NO_POLYNOMIAL, Graph, Node, Part, Program, whole_power
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.quadrature import hints_around, leading
from templfit.model.pdfs.scope import INTEGRATOR, Box, Scope
from templfit.model.pdfs.terms import Names, Variable

GRID_DIMENSIONS = 3  # With fewer observables, one checked integral inside another is quick enough.
_HIGHEST_DEGREE = 200  # of a polynomial that gets an exact rule
_GENTLE = ("sqrt", "sin", "cos")
_GENTLE_ORDERS = (37, 48)  # of two rules that must agree; one has a node in the middle
_GENTLE_TOLERANCE = 1e-11


def are_finite_ranges(scope: Scope, names: Iterable[str]) -> bool:
    return not any(scope.observables[name].states or scope.observables[name].is_unbounded for name in names)


def _dimensions(pdf: Pdf, scope: Scope) -> int:
    return sum(not scope.observables[name].states for name in pdf.observables)


def on_grid(pdf: Pdf, scope: Scope, box: Box) -> Numeric | None:
    """The integral of ``raw``, unless a grid does not pay or does not suit it."""
    if len(box) < 2 or pdf.motion.has_edges or _dimensions(pdf, scope) < GRID_DIMENSIONS or INTEGRATOR in scope.known:
        return None
    return grid_integral(pdf.raw, pdf.hints, scope, box) if are_finite_ranges(scope, box) else None


class Piece(Pdf):
    """A product of nodes; or several, which are still, side by side along the last axis."""

    _graph: Graph = field(init=False)
    _products: Sequence[Sequence[int]] = field(init=False)
    _observables: Names = field(init=False)

    @classmethod
    def of(cls, graph: Graph, products: Sequence[Product], observables: Names) -> Self:
        # Factors of few observables come first, so that a grid has few products of its full size.
        ordered = [sorted(product, key=lambda number: len(graph[number].observables)) for product in products]
        return cls._assembled({"_graph": graph, "_products": ordered, "_observables": observables})

    @cached_property
    def observables(self) -> Names:
        return self._observables

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        return {}

    @cached_property
    def _is_constant(self) -> bool:
        return False

    @cached_property
    def _factors(self) -> list[int]:
        return sorted({number for product in self._products for number in product})

    @cached_property
    def _program(self) -> Program:
        return Program(self._graph, self._factors)

    @cached_property
    def _degree(self) -> float:
        return max(sum(self._graph[number].degree for number in product) for product in self._products)

    @cached_property
    def _nodes(self) -> list[Node]:
        """All those with observables that its factors are made of."""
        return [node for node in map(self._graph.__getitem__, self._graph.behind(self._factors)) if node.observables]

    @cached_property
    def _is_gentle(self) -> bool:
        """Whether it is made of powers, roots and waves of one observable alone, none of which hides a narrow peak."""
        peaked = (node for node in self._nodes if _has_features(self._graph, node) and node.operation not in _GENTLE)
        return len(self.observables) == 1 and not any(node.moves for node in self._nodes) and not any(peaked)

    def raw(self, scope: Scope) -> Numeric:
        values = dict(zip(self._factors, self._program.run(scope), strict=True))
        products: list[Numeric] = [math.prod([values[number] for number in product]) for product in self._products]
        if len(products) == 1:
            return products[0]
        return np.concatenate(np.broadcast_arrays(*(np.atleast_1d(plain(item)) for item in products)), axis=-1)

    def closed_form(self, scope: Scope, box: Box) -> Numeric | None:
        leaves = [self._graph[number].leaf for number in self._products[0]]
        match leaves:
            case [Part(pdf, over)] if len(self._products) == 1 and over is not None and over >= box.keys():
                return pdf.evaluate(scope, over, box)
        name = min(box)
        if len(box) > 1 or scope.observables[name].states:
            return on_grid(self, scope, box)
        if self._degree <= _HIGHEST_DEGREE:
            exact = unit_rule(int(self._degree) // 2 + 1, is_warped=False)
            return linear(partial(np.sum, axis=0), self._summands(scope, box, exact))
        if not self._is_gentle:
            return None
        crude, fine = (np.asarray(plain(self._summands(scope, box, unit_rule(n, True)))) for n in _GENTLE_ORDERS)
        agree = np.abs(crude.sum(axis=0) - fine.sum(axis=0)) <= _GENTLE_TOLERANCE * np.abs(fine).sum(axis=0)
        return fine.sum(axis=0) if agree.all() else None

    def _summands(self, scope: Scope, box: Box, rule: Rule) -> Numeric:
        """The nodes are on the leading axis."""
        ((name, (low, high)),) = box.items()
        scope = scope.beyond(box)
        nodes, weights = (leading(scope, side) for side in rule)
        return self.raw(scope.at({name: low + (high - low) * nodes})) * (weights * (high - low))

    def _hints(self, scope: Scope, name: str) -> Array:
        """As for a formula, but a number that only scales a term is no place."""
        graph = self._graph
        nodes = [node for node in self._nodes if name in node.observables]
        inner = [item for node in nodes if _has_features(graph, node) for item in node.operands]
        leaves = [graph[number] for number in graph.behind(inner) if not graph[number].operands]
        places = [leaf.leaf for leaf in leaves if isinstance(leaf.leaf, float)]
        places += [float(plain(scope.values[key])) for leaf in leaves for key in leaf.parameters]
        of_parts = [node.leaf.pdf.hints(scope, name) for node in nodes if isinstance(node.leaf, Part)]
        return np.concatenate([hints_around(places, scope.observables[name]), *of_parts])


def _has_features(graph: Graph, node: Node) -> bool:
    """Whether it can make a peak or a step of operands that have none."""
    is_linear = node.operation in ("+", "-", "*", "negative")
    is_scaled = node.operation == "/" and not graph[node.operands[1]].observables
    is_power = node.operation == "pow" and whole_power(graph[node.operands[1]]) > 0
    return node.degree == NO_POLYNOMIAL and not (is_linear or is_scaled or is_power)
