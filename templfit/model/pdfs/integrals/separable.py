"""Pdfs without a closed form, whose integral is taken apart into terms and factors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cached_property, partial
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.jets import Numeric, linear, plain
from templfit.model.pdfs.integrals.expansion import Product
from templfit.model.pdfs.integrals.grids import grid_integral
from templfit.model.pdfs.integrals.nodes import NO_POLYNOMIAL, Graph, Node, Part, Program
from templfit.model.pdfs.integrals.rejection import by_rejection, ceiling_of
from templfit.model.pdfs.integrals.separation import Batch, Separation
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.quadrature import gauss_rule, hints_around, leading
from templfit.model.pdfs.rescaling import Rescalable
from templfit.model.pdfs.scope import INTEGRATOR, Box, Memo, Scope
from templfit.model.pdfs.terms import Names, Variable

GRID_DIMENSIONS = 3  # With fewer observables, one checked integral inside another is quick enough.
_HIGHEST_DEGREE = 200  # of a polynomial that gets an exact rule


def _is_plain_box(scope: Scope, box: Box) -> bool:
    """Whether it is one range in each observable, and has no category."""
    return not any(scope.observables[name].states or np.ndim(low) or np.ndim(high) for name, (low, high) in box.items())


def _dimensions(pdf: Pdf, scope: Scope) -> int:
    return sum(not scope.observables[name].states for name in pdf.observables)


def _on_grid(pdf: Pdf, scope: Scope, box: Box) -> Numeric | None:
    if len(box) < 2 or _dimensions(pdf, scope) < GRID_DIMENSIONS or INTEGRATOR in scope.known:
        return None
    return grid_integral(pdf.raw, pdf.hints, scope, box) if _is_plain_box(scope, box) else None


class Separable(Rescalable):
    """Its ``raw`` equals what ``in_graph`` gives."""

    @cached_property
    def _separations(self) -> Memo:
        return Memo()

    @property
    def separation(self) -> Separation:
        # A fixed mass of a spectrum is often scanned, so only pdfs of several observables take one as given.
        varying = self.motion.varying if len(self.observables) > 1 else Names(self.variables)
        return self._separations.once(varying, partial(self._separated, varying))

    def _separated(self, varying: Names) -> Separation:
        graph = Graph(varying)
        return _OverBoxes(graph, self.in_graph(graph, self.observables))

    @property
    def _has_moving_edges(self) -> bool:
        return bool(self.motion.movers) or self.motion.is_slanted

    def closed_form(self, scope: Scope, box: Box) -> Numeric | None:
        if self._has_moving_edges:
            return None
        separated = self.separation.integral(scope, box)
        return _on_grid(self, scope, box) if separated is None else separated

    def draw_together(self, scope: Scope, box: Box, count: int, rng: np.random.Generator) -> dict[str, Array]:
        if len(box) < GRID_DIMENSIONS or not _is_plain_box(scope, box):
            return {}
        find = partial(ceiling_of, self.raw, self.hints, scope, box)
        ceiling, mean = scope.known.once((self, "ceiling", *box.items()), find)
        return by_rejection(self.raw, scope, box, ceiling, mean, count, rng)


class _OverBoxes(Separation):
    factorises = True

    @cached_property
    def _pieces(self) -> Memo:
        return Memo()

    def is_worthwhile(self, others: Sequence[Batch], names: Names) -> bool:
        return not any(batch.names == names for batch in others)

    def integrals(self, batch: Batch, scope: Scope, box: Box) -> Sequence[Numeric]:
        has_one_range = not any(np.ndim(end) for ends in box.values() for end in ends)
        if len(batch.products) > 1 and has_one_range and not (batch.moves or scope.points):
            together = self._piece(batch, batch.products)._raw_integral(scope.at({}, 1), box)
            return list(np.broadcast_to(plain(together), len(batch.products)))
        return [self._piece(batch, (product,))._raw_integral(scope, box) for product in batch.products]

    def _piece(self, batch: Batch, products: Sequence[Product]) -> "_Piece":
        key = batch.observables, products
        return self._pieces.once(key, partial(_Piece.of, self.graph, products, batch.observables))


class _Piece(Pdf):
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
        if len(box) > 1 or scope.observables[name].states or self._degree > _HIGHEST_DEGREE:
            return _on_grid(self, scope, box)
        low, high = box[name]
        scope = scope.beyond(box)
        nodes, weights = (leading(scope, side) for side in gauss_rule(int(self._degree) // 2 + 1))
        values = self.raw(scope.at({name: low + (high - low) * nodes})) * (weights * (high - low))
        return linear(lambda terms: terms.sum(axis=0), values)

    def _hints(self, scope: Scope, name: str) -> Array:
        """As for a formula, but a number that only scales a term is no place."""
        graph = self._graph
        nodes = [node for node in map(graph.__getitem__, graph.behind(self._factors)) if name in node.observables]
        inner = [item for node in nodes if _has_features(graph, node) for item in node.operands]
        leaves = [graph[number] for number in graph.behind(inner) if not graph[number].operands]
        places = [leaf.leaf for leaf in leaves if isinstance(leaf.leaf, float)]
        places += [float(plain(scope.values[key])) for leaf in leaves for key in leaf.parameters]
        of_parts = [node.leaf.pdf.hints(scope, name) for node in nodes if isinstance(node.leaf, Part)]
        return np.concatenate([hints_around(places, scope.span(name)), *of_parts])


def _has_features(graph: Graph, node: Node) -> bool:
    """Whether it can make a peak or a step of operands that have none."""
    is_linear = node.operation in ("+", "-", "*", "negative")
    is_scaled = node.operation == "/" and not graph[node.operands[1]].observables
    return node.degree == NO_POLYNOMIAL and not is_linear and not is_scaled
