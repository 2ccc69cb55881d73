"""Pdfs without a closed form, whose integral is taken apart into terms and factors."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.factors import GRID_DIMENSIONS, Piece, are_finite_ranges, on_grid
from templfit.model.pdfs.integrals.expansion import Product
from templfit.model.pdfs.integrals.nodes import Graph
from templfit.model.pdfs.integrals.rejection import by_rejection, ceiling_of
from templfit.model.pdfs.integrals.separation import Batch, Separation
from templfit.model.pdfs.rescaling import Rescalable
from templfit.model.pdfs.scope import Box, Memo, Scope
from templfit.model.pdfs.terms import Names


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

    def closed_form(self, scope: Scope, box: Box) -> Numeric | None:
        if self.motion.has_edges:
            return None
        separated = self.separation.integral(scope, box)
        return on_grid(self, scope, box) if separated is None else separated

    def draw_together(self, scope: Scope, box: Box, count: int, rng: np.random.Generator) -> dict[str, Array]:
        if len(box) < GRID_DIMENSIONS or not are_finite_ranges(scope, box):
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

    def _piece(self, batch: Batch, products: Sequence[Product]) -> Piece:
        key = batch.observables, products
        return self._pieces.once(key, partial(Piece.of, self.graph, products, batch.observables))
