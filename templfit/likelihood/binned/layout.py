"""Which regions share a block of the Hessian.

A small model is one block. In a large one each region is a block, so that work and memory follow what exists.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array, distinct, joined, starts_of
from templfit.base.caching import cached_property
from templfit.base.errors import InputError
from templfit.engine.compiled import LARGE_MATRIX
from templfit.likelihood.binned.rows import NO_PARAMETER, Region, Row
from templfit.likelihood.formulas import Formulas

MAX_NUMBERS = 1_000_000_000  # in the dense arrays of all blocks
# Costs of an exact step, in multiplications.
_BLOCK_COST = 3_000  # whatever its size
_LINE_PASSES = 10  # over the columns, for each bin and each row
_MATRIX_PASSES = 12  # over a block's matrix, to clear it, copy it and add it to the root
# A matrix of low rank pays if there are fewer bins than this for each parameter, and its Jacobian is this small.
_FEW_BINS = 0.6
_SMALL_JACOBIAN = 1e5
_LOW_RANK_GAIN = 4  # About so many of the steps of a fit are then almost free.


@dataclass(frozen=True)
class Layout:
    blocks: list[list[Region]]
    columns: list[Array]  # of each block
    private: list[int]  # how many of them are
    variables: int
    has_low_rank: bool  # whether a matrix of low rank steers the fits

    @cached_property
    def regions(self) -> list[Region]:
        return [region for block in self.blocks for region in block]

    @cached_property
    def rows(self) -> list[Row]:
        return [row for region in self.regions for row in region.rows]

    @cached_property
    def row_counts(self) -> Array:
        """By block."""
        return np.array([sum(len(region.rows) for region in block) for block in self.blocks], int)

    @cached_property
    def row_blocks(self) -> Array:
        return np.arange(len(self.blocks)).repeat(self.row_counts)

    @cached_property
    def bin_counts(self) -> Array:
        """By block."""
        return np.array([sum(len(region.bins) for region in block) for block in self.blocks], int)

    @cached_property
    def widths(self) -> Array:
        return np.array([len(columns) for columns in self.columns], int)

    def columns_of(self, blocks: Array, variables: Array) -> Array:
        """Where each of the variables is among the columns of its block."""
        keys = np.arange(len(self.blocks)).repeat(self.widths) * self.variables + joined(self.columns, int)
        order = keys.argsort()
        found = order[np.searchsorted(keys[order], blocks * self.variables + variables)]
        columns: Array = found - starts_of(self.widths)[blocks]
        return columns


def plan_layout(regions: list[Region], formulas: Formulas, size: int, elsewhere: Sequence[Array]) -> Layout:
    """There are ``size`` parameters. Those ``elsewhere`` are in the blocks of other terms."""
    variables = size + len(formulas)
    always_shared = joined([formulas.arguments, np.arange(size, variables), *elsewhere], int)
    members = [_members(region, formulas) for region in regions]
    users = np.bincount(joined(members, int), minlength=variables)
    used = np.flatnonzero(users)
    users[always_shared] = 2
    together = _cost(regions, len(used)) + _root_cost(len(used))
    apart = sum(_cost([region], len(used)) for region, used in zip(regions, members, strict=True))
    apart += _root_cost(int((users > 1).sum()))
    bins = sum(len(region.bins) for region in regions)
    has_few_bins = bins < _FEW_BINS * size and bins * size < _SMALL_JACOBIAN
    wants_low_rank = has_few_bins and not formulas and not elsewhere
    if regions and together <= (_LOW_RANK_GAIN * apart if wants_low_rank else apart):
        blocks = [regions]
        members = [used]
        users[:] = 1
        users[always_shared] = 2
    else:
        blocks = [[region] for region in regions]
    if len(blocks) == 1 and len(used) >= LARGE_MATRIX:
        users[:] = 2  # The root is what LAPACK solves with.
    is_private = users == 1
    columns = [np.concatenate([used[is_private[used]], used[~is_private[used]]]) for used in members]
    layout = Layout(
        blocks, columns, [int(is_private[own].sum()) for own in members], variables, wants_low_rank and len(blocks) == 1
    )
    _check_size(layout)
    return layout


def _members(region: Region, formulas: Formulas) -> Array:
    """The variables that scale or shift its rows, and the parameters behind those that differ by bin."""
    parts = [item.variables for row in region.rows for item in row.effects]
    if by_bin := [variables for row in region.rows for variables in row.bin_variables]:
        variables = np.concatenate(by_bin)
        parts.append(formulas.behind(variables[variables != NO_PARAMETER]).parameters)
    return distinct(joined(parts, int))


def _cost(regions: Sequence[Region], width: int) -> float:
    bins = sum(len(region.bins) for region in regions)
    rows = sum(len(region.rows) for region in regions)
    return _BLOCK_COST + _LINE_PASSES * (bins + rows) * width + (bins + _MATRIX_PASSES) * width**2


def _root_cost(size: int) -> float:
    return size**3 / 6


def _numbers(layout: Layout) -> Iterator[int]:
    """About how many the arrays of each block hold."""
    for block, width in zip(layout.blocks, layout.widths.tolist(), strict=True):
        lines = sum(len(region.bins) + len(region.rows) for region in block)
        yield width * (3 * lines + 4 * width)


def _check_size(layout: Layout) -> None:
    numbers = sum(_numbers(layout))
    if numbers > MAX_NUMBERS:
        raise InputError(f"bins and samples times systematics need {numbers:,} numbers; the limit is {MAX_NUMBERS:,}")
