"""The Hessian as a sum of small dense blocks, solved by eliminating the parameters of one bin or one channel.

Blocks are indexed by *variables*: the parameters, then the values of formulas, then one slot that pads.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from templfit.base.arrays import Array, diagonal_view, product, scatter_add
from templfit.likelihood.cholesky import Cholesky

CACHED_NUMBERS = 800_000  # about what stays in the cache
Each = Callable[..., Iterable[Any]]  # ``map``, or its like on threads


@dataclass(frozen=True, eq=False)
class Footprint:
    """The variables of G equally shaped blocks."""

    columns: Array  # [G, K]; the first `private` of each row belong to that block alone
    private: int = 0
    leaves: Array | None = None  # [G, bins, m]: parameters that act on one bin


@dataclass(frozen=True)
class Blocks:
    matrix: Array  # [N, G, K, K]
    leaf_matrix: Array | None = None  # [N, G, bins, m, m]
    leaf_coupling: Array | None = None  # [N, G, bins, m, K]

    def __getitem__(self, rows: Array) -> "Blocks":
        return Blocks(
            self.matrix[rows],
            *(None if part is None else part[rows] for part in (self.leaf_matrix, self.leaf_coupling)),
        )


class Pattern:
    """Where the blocks sit. What no block owns alone is *shared*, and meets in one dense root matrix."""

    def __init__(
        self, footprints: Sequence[Footprint], parameters: int, formulas: int, arguments: Array, each: Each = map
    ) -> None:
        """``each`` maps a function over the blocks."""
        self.each = each
        self.footprints, self.parameters, self.size = footprints, parameters, parameters + formulas + 1
        shared, owned = np.zeros((2, self.size), bool)
        shared[arguments] = True
        for item in footprints:
            shared[item.columns[:, item.private :]] = owned[item.columns] = True
            if item.leaves is not None:
                owned[item.leaves] = True
        self.shared = np.flatnonzero(shared[:parameters])
        self.isolated = np.flatnonzero(~(shared | owned)[:parameters])
        self.root = np.concatenate([self.shared, np.arange(parameters, self.size)])
        self.slots = np.full(self.size, -1)
        self.slots[self.root] = np.arange(len(self.root))
        self.formulas, self.arguments = slice(parameters, self.size - 1), arguments
        self.single = len(footprints) == 1 and np.array_equal(footprints[0].columns, self.shared[None])

    @cached_property
    def root_entries(self) -> list[Array]:
        """For each footprint, the flat positions in the root of its shared part."""
        slots = [self.slots[item.columns[:, item.private :]] for item in self.footprints]
        return [own[:, :, None] * len(self.root) + own[:, None, :] for own in slots]


@dataclass(frozen=True)
class BlockCurvature:
    pattern: Pattern
    blocks: Sequence[Blocks]
    extra: Array  # [N, variables], added to the diagonal
    jacobian: Array | None = None  # [N, formulas, arguments]
    bending: Array | None = None  # [N, arguments, arguments]: the formulas' own second derivatives

    def __getitem__(self, rows: Array) -> "BlockCurvature":
        if len(rows) == len(self.extra):
            return self
        chain = (None if part is None else part[rows] for part in (self.jacobian, self.bending))
        return BlockCurvature(self.pattern, [item[rows] for item in self.blocks], self.extra[rows], *chain)

    @cached_property
    def diagonal(self) -> Array:
        """For the arguments of formulas this leaves out cross terms; it only sets scales."""
        pattern, total = self.pattern, self.extra.copy()
        for footprint, item in zip(pattern.footprints, self.blocks, strict=True):
            total += scatter_add(diagonal_view(item.matrix), footprint.columns, pattern.size)
            if item.leaf_matrix is not None:
                total[:, footprint.leaves] += diagonal_view(item.leaf_matrix)
        if self.jacobian is not None and self.bending is not None:
            through = (total[:, None, pattern.formulas] @ self.jacobian**2)[:, 0]
            total[:, pattern.arguments] += through + diagonal_view(self.bending)
        return total[:, : pattern.parameters]

    def factorise(self, shift: Array) -> "BlockFactorisation":
        extra = self.extra.copy()
        extra[:, : self.pattern.parameters] += shift
        extra[:, -1] = 1.0
        return BlockFactorisation(replace(self, extra=extra))


class _Elimination:
    """Removes the variables ``index`` [G, n, m], each set of m coupled only to the ``parents`` [G, K] of its block."""

    def __init__(self, index: Array, parents: Array, matrix: Array, coupling: Array, extra: Array) -> None:
        self.index, self.parents = index, parents
        matrix = matrix.copy()
        diagonal_view(matrix)[...] += extra[:, index]
        self.own = Cholesky(matrix)
        flat = (*coupling.shape[:2], index[0].size, coupling.shape[-1])
        self.response = self.own.solve(coupling).reshape(flat)
        self.correction = product(coupling.reshape(flat).mT, self.response)

    def reduce(self, right: Array) -> Array:
        """Move the right-hand side onto the parents, in place, and return the solution if they stay at zero."""
        count, size, width = right.shape
        own = right[:, self.index]
        moved = product(self.response.mT, own.reshape(*self.response.shape[:3], width))
        if len(self.parents) == 1:
            right[:, self.parents[0]] -= moved[:, 0]
        else:
            targets = self.parents[..., None] * width + np.arange(width)
            right -= scatter_add(moved, targets, size * width).reshape(count, size, width)
        return self.own.solve(own)

    def restore(self, solution: Array, own: Array) -> None:
        solution[:, self.index] = own - product(self.response, solution[:, self.parents]).reshape(own.shape)


class BlockFactorisation:
    def __init__(self, curvature: BlockCurvature) -> None:
        pattern = self.pattern = curvature.pattern
        extra, self.jacobian = curvature.extra, curvature.jacobian
        done = list(pattern.each(partial(self._eliminate, extra=extra), pattern.footprints, curvature.blocks))
        reduced, self.stages = [matrix for matrix, _ in done], [stage for _, stage in done]
        self.eliminations = [step for stage in self.stages for step in stage if step]
        root = reduced[0][:, 0].copy() if pattern.single else self._gather(reduced, curvature)
        diagonal_view(root)[...] += extra[:, pattern.shared]
        self.root = Cholesky(root)
        self.isolated = extra[:, pattern.isolated]
        self.definite = self.root.definite & (self.isolated > 0).all(axis=1)
        for step in self.eliminations:
            self.definite &= step.own.definite.all(axis=(1, 2))

    def _eliminate(self, footprint: Footprint, blocks: Blocks, extra: Array) -> tuple[Array, tuple[Any, Any]]:
        matrix, columns, p = blocks.matrix, footprint.columns, footprint.private
        leaves = private = None
        if footprint.leaves is not None and blocks.leaf_matrix is not None and blocks.leaf_coupling is not None:
            leaves = _Elimination(footprint.leaves, columns, blocks.leaf_matrix, blocks.leaf_coupling, extra)
            matrix = np.subtract(matrix, leaves.correction, out=leaves.correction)
        if p:
            own = matrix[:, :, None, :p]
            private = _Elimination(columns[:, None, :p], columns[:, p:], own[..., :p], own[..., p:], extra)
            matrix = np.subtract(matrix[..., p:, p:], private.correction, out=private.correction)
        return matrix, (leaves, private)

    def _gather(self, reduced: list[Array], curvature: BlockCurvature) -> Array:
        """The root matrix over the shared parameters, with formulas replaced through the chain rule."""
        pattern, size, s = self.pattern, len(self.pattern.root), len(self.pattern.shared)
        parts = (scatter_add(part, where, size**2) for part, where in zip(reduced, pattern.root_entries, strict=True))
        full = sum(parts, next(parts)).reshape(-1, size, size)
        root: Array = full[:, :s, :s].astype(float)
        if self.jacobian is not None:
            own, jacobian = pattern.slots[pattern.arguments], self.jacobian
            cross = full[:, :s, s:-1] @ jacobian
            inner = full[:, s:-1, s:-1] @ jacobian + curvature.extra[:, pattern.formulas, None] * jacobian
            root[:, :, own] += cross
            root[:, own] += cross.mT
            root[:, own[:, None], own] += jacobian.mT @ inner + curvature.bending
        return root

    def solve(self, right: Array) -> Array:
        work = np.zeros((len(right), self.pattern.size, right.shape[2]))
        work[:, : self.pattern.parameters] = right
        return self.solve_variables(work)[:, : self.pattern.parameters]

    def solve_variables(self, work: Array) -> Array:
        """In place, for right-hand sides that also have rows for the formulas."""
        pattern = self.pattern
        partials = [step.reduce(work) for step in self.eliminations]
        if self.jacobian is not None:
            work[:, pattern.arguments] += self.jacobian.mT @ work[:, pattern.formulas]
        work[:, pattern.shared] = self.root.solve(work[:, pattern.shared])
        if self.jacobian is not None:
            work[:, pattern.formulas] = self.jacobian @ work[:, pattern.arguments]
        for step, own in zip(reversed(self.eliminations), reversed(partials), strict=True):
            step.restore(work, own)
        if pattern.isolated.size:
            work[:, pattern.isolated] /= self.isolated[..., None]
        return work

    @cached_property
    def _root_covariance(self) -> Array:
        pattern, s = self.pattern, len(self.pattern.shared)
        root = np.zeros((len(self.definite), len(pattern.root), len(pattern.root)))
        root[:, :s, :s] = self.root.inverse()
        if self.jacobian is not None:
            own = pattern.slots[pattern.arguments]
            root[:, s:-1] = self.jacobian @ root[:, own]
            root[:, :, s:-1] = root[:, :, own] @ self.jacobian.mT
        return root

    def block_covariance(self, footprint: Footprint) -> tuple[Array, _Elimination | None]:
        """The covariance [N, G, K, K] of the footprint's columns, and how its leaves were eliminated."""
        place = self.pattern.footprints.index(footprint)
        leaves, private = self.stages[place]
        covariance = self._root_covariance.reshape(len(self.definite), -1)[:, self.pattern.root_entries[place]]
        if private:
            cross = -private.response @ covariance
            inner = private.own.inverse()[:, :, 0] - cross @ private.response.mT
            covariance = np.block([[inner, cross], [cross.mT, covariance]])
        return covariance, leaves

    def variances(self) -> Array:
        """The diagonal of the inverse, from the root's covariance down through each block."""
        pattern, result = self.pattern, np.zeros((len(self.definite), self.pattern.size))
        result[:, pattern.root], result[:, pattern.isolated] = diagonal_view(self._root_covariance), 1 / self.isolated
        for footprint in pattern.footprints:
            covariance, leaves = self.block_covariance(footprint)
            result[:, footprint.columns] = diagonal_view(covariance)
            if leaves:
                spread = np.vecdot(leaves.response @ covariance, leaves.response).reshape(-1, *leaves.index.shape)
                result[:, leaves.index] = diagonal_view(leaves.own.inverse()) + spread
        return result[:, : pattern.parameters]
