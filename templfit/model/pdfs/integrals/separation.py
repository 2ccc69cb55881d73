"""The integral of a density as a sum of terms. What is still in each is integrated once, and kept."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, reduce
from operator import add
from typing import ClassVar, NamedTuple

import numpy as np

from templfit.base.arrays import Plain
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.integrals.columns import Pinned, Tabulating, pinned_values, scope_with
from templfit.model.pdfs.integrals.expansion import Product, expanded
from templfit.model.pdfs.integrals.nodes import Graph
from templfit.model.pdfs.scope import Box, Memo, Scope, part_of
from templfit.model.pdfs.terms import Names

_MOST_KEPT = 64  # results, for different boxes or values of the fixed parameters
_CANCELLED = 1e-4  # A sum this small, relative to its terms, has lost too many of their digits.


class Group(NamedTuple):
    """One factor of a term: a product that is integrated over ``names``, which may be none."""

    names: Names
    product: Product


Groups = tuple[Group, ...]
Weights = Mapping[Groups, Plain]


class Batch(NamedTuple):
    """Products that are integrated together."""

    names: Names
    products: tuple[Product, ...]
    observables: Names
    moves: bool


class _Plan(NamedTuple):
    """For the integral over certain observables."""

    terms: list[tuple[float, Groups, Groups]]  # each with its factor, the groups that are kept, and the others
    kept: list[Batch]
    others: list[Batch]
    at_points: list[int]  # the nodes that are not integrated
    of_points: Tabulating


class Separation:
    """A subclass says how products are integrated."""

    factorises: ClassVar[bool]  # whether the integral of f(x) g(y) is the product of two

    def __init__(self, graph: Graph, root: int) -> None:
        self.graph = graph
        self.root = root
        self._plans = Memo()
        self._kept = Memo()

    def integrals(self, batch: Batch, scope: Scope, box: Box) -> Sequence[Numeric]:
        raise NotImplementedError

    def is_worthwhile(self, others: Sequence[Batch], names: Names) -> bool:
        """Whether it pays to integrate these anew each time, and not the whole density."""
        raise NotImplementedError

    def at_points(self, scope: Scope) -> Numeric:
        return self._density.run(scope)[0]

    def integral(self, scope: Scope, box: Box) -> Numeric | None:
        """None if the density must be integrated as a whole."""
        names = Names(box)
        plan = self._plans.once(names, lambda: self._plan(names))
        if not self.is_worthwhile(plan.others, names) or (pinned := pinned_values(scope, self._pinned)) is None:
            return None
        still = scope_with(pinned, scope)
        key = _key(pinned, scope, box)
        with np.errstate(all="ignore"):
            weights, sizes = self._room().once(key, lambda: self._weights(plan, pinned, still, box))
            at_points = zip(plan.at_points, plan.of_points.run(scope), strict=True)
            values: dict[Group, Numeric] = {Group(Names(), (number,)): value for number, value in at_points}
            for batch in plan.others:
                conditions = {name: scope.points[name] for name in batch.observables - names}
                where = (scope.alone() if batch.moves else still).at(conditions)
                values.update(_by_group(batch, self.integrals(batch, where, part_of(box, batch.names))))
            total = _nested_sum(weights, values)
            size = _nested_sum(sizes, {group: np.abs(plain(value)) for group, value in values.items()})
            is_precise = (plain(size) * _CANCELLED <= np.abs(plain(total))) & (plain(size) < np.inf)
        return total if np.all(is_precise) else None

    def _room(self) -> Memo:
        if len(self._kept) > _MOST_KEPT:
            self._kept = Memo()
        return self._kept

    @cached_property
    def _density(self) -> Tabulating:
        return Tabulating(self.graph, [self.root])

    @cached_property
    def _terms(self) -> Mapping[Product, float]:
        return expanded(self.graph, self.root, self.factorises)

    @cached_property
    def _pinned(self) -> list[str]:
        nodes = [self.graph[number] for number in {number for product in self._terms for number in product}]
        return sorted({name for node in nodes if node.observables and not node.moves for name in node.parameters})

    def _plan(self, names: Names) -> _Plan:
        terms = []
        batches: dict[Hashable, dict[Product, None]] = defaultdict(dict)
        kinds: dict[Group, Batch] = {}
        at_points: dict[int, None] = {}
        for product, factor in self._terms.items():
            kept: list[Group] = []
            others = []
            for group in self._groups(product, names):
                if not group.names:
                    at_points[group.product[0]] = None
                    others.append(group)
                    continue
                if group not in kinds:
                    kinds[group] = self._kind(group)
                    batches[kinds[group]][group.product] = None
                (kept if _is_kept(kinds[group]) else others).append(group)
            terms.append((factor, tuple(kept), tuple(others)))
        listed = [kind._replace(products=tuple(batches[kind])) for kind in dict.fromkeys(kinds.values())]
        return _Plan(
            terms=terms,
            kept=[batch for batch in listed if _is_kept(batch)],
            others=[batch for batch in listed if not _is_kept(batch)],
            at_points=list(at_points),
            of_points=Tabulating(self.graph, list(at_points)),
        )

    def _groups(self, product: Product, names: Names) -> list[Group]:
        """Factors that share an observable of the integral belong together."""
        blocks = {name: Names([name]) if self.factorises else names for name in sorted(names)}
        used = [(number, self.graph[number].observables & names) for number in product]
        for _, own in used:
            if len(own) > 1:
                block = own.union(*(blocks[name] for name in own))
                blocks.update(dict.fromkeys(block, block))
        inside: dict[Names, Product] = dict.fromkeys(blocks.values(), ())
        outside = []
        for number, own in used:
            if own:
                inside[blocks[min(own)]] += (number,)
            else:
                outside.append(Group(own, (number,)))
        return [*map(Group, inside, inside.values()), *outside]

    def _kind(self, group: Group) -> Batch:
        """A batch without products, which is the same for all groups that can join it."""
        nodes = [self.graph[number] for number in group.product]
        observables = group.names.union(*(node.observables for node in nodes))
        return Batch(group.names, (), observables, any(node.moves for node in nodes))

    def _weights(self, plan: _Plan, pinned: Pinned, still: Scope, box: Box) -> tuple[Weights, Weights]:
        """For each product of groups that are not kept, the sum of all that multiplies it; and that of the sizes."""
        values: dict[Group, Numeric] = {}
        for batch in plan.kept:
            values.update(_by_group(batch, self._kept_integrals(batch, pinned, still, part_of(box, batch.names))))
        weights: dict[Groups, Plain] = defaultdict(float)
        sizes: dict[Groups, Plain] = defaultdict(float)
        for factor, kept, others in plan.terms:
            weight = math.prod([plain(values[group]) for group in kept], start=factor)
            weights[others] = weights[others] + weight
            sizes[others] = sizes[others] + np.abs(weight)
        return weights, sizes

    def _kept_integrals(self, batch: Batch, pinned: Pinned, still: Scope, box: Box) -> Sequence[Numeric]:
        return self._room().once((batch, _key(pinned, still, box)), lambda: self.integrals(batch, still, box))


def _is_kept(batch: Batch) -> bool:
    return not batch.moves and batch.observables == batch.names


def _by_group(batch: Batch, integrals: Sequence[Numeric]) -> dict[Group, Numeric]:
    return {Group(batch.names, product): value for product, value in zip(batch.products, integrals, strict=True)}


def _key(pinned: Pinned, scope: Scope, box: Box) -> Hashable:
    ends = [(name, np.shape(end), np.asarray(end, float).tobytes()) for name in sorted(box) for end in box[name]]
    return pinned, *ends, *map(scope.span, scope.observables)


def _nested_sum(weights: Weights, values: Mapping[Group, Numeric]) -> Numeric:
    """Of the weights times their groups. As in Horner's scheme, a common first factor is applied once."""
    by_first: dict[Group, dict[Groups, Plain]] = defaultdict(dict)
    for groups, weight in weights.items():
        if groups:
            by_first[groups[0]][groups[1:]] = weight
    summands = [values[first] * _nested_sum(rest, values) for first, rest in by_first.items()]
    if () in weights:
        summands.append(weights[()])
    total: Numeric = reduce(add, summands)
    return total
