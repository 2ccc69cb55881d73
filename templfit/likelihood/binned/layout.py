"""Packing regions into dense arrays.

A *stack* holds G groups of C regions, padded to B bins and S samples. The regions of a group share K columns: the
variables that scale or shift their rows. A small model is one group, so that its Hessian is a few matrix products.
In a large one each region is a group, so that work and memory follow the entries that exist.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.binned.rows import Region, Row

# Costs in units of one number in an elementwise pass.
_STACK_COST = 200_000
_PASSES = 12
_PRODUCT_COST = 0.1
_PADDING = 1.6
_LARGEST_COST = 8e6


@dataclass(frozen=True)
class Layout:
    groups: list[list[Region]]
    columns: Array  # [G, K]
    private: int
    padding: int  # the variable that fills unused places

    @cached_property
    def regions(self) -> list[Region]:
        return [region for group in self.groups for region in group]

    @cached_property
    def shape(self) -> tuple[int, int, int, int]:
        """(G, C, B, S)"""
        return len(self.groups), len(self.groups[0]), *_extent(self.regions)

    def rows(self) -> Iterator[tuple[int, int, Row]]:
        """Each row with its region's position, among G * C, and its own within the region."""
        return ((place, k, row) for place, region in enumerate(self.regions) for k, row in enumerate(region.rows))

    def column_of(self, places: Array, variables: Array) -> Array:
        """The columns that hold ``variables`` for the regions at ``places``."""
        size, (groups, width) = self.padding + 1, self.columns.shape
        keys = (np.arange(groups)[:, None] * size + self.columns).ravel()
        order = keys.argsort()
        found: Array = order[np.searchsorted(keys[order], places // self.shape[1] * size + variables)] % max(width, 1)
        return found

    def by_cell(self, values: Sequence[Array | float | None], fill: float) -> Array:
        """[G, C, B, S], from a value or per-bin values for each row."""
        groups, channels, bins, samples = self.shape
        table = np.full((groups * channels, bins, samples), fill)
        for (place, k, row), value in zip(self.rows(), values, strict=True):
            if value is not None:
                table[place, : len(row.nominal), k] = value
        return table.reshape(self.shape)


def _extent(regions: Sequence[Region]) -> tuple[int, int]:
    return max(len(region.bins) for region in regions), max(len(region.rows) for region in regions)


def _cost(regions: Sequence[Region], groups: int, columns: int) -> float:
    bins, samples = _extent(regions)
    cells = len(regions) * bins * samples * (columns + _PASSES)
    products = len(regions) * 2 * (bins + samples) * columns**2 * _PRODUCT_COST
    return _STACK_COST + _PASSES / 3 * cells + products + _PASSES * groups * columns**2


def plan_layouts(regions: list[Region], always_shared: Array, padding: int) -> list[Layout]:
    users = np.bincount(np.concatenate([region.variables for region in regions]), minlength=padding + 1)
    used = np.flatnonzero(users)
    stacks = _similar(regions)
    apart = (
        sum(_cost(stack, len(stack), _width(stack)) for stack in stacks) + (users > 1).sum() ** 3 * _PRODUCT_COST / 3
    )
    if len(regions) == 1 or _cost(regions, 1, len(used)) + len(used) ** 3 * _PRODUCT_COST / 3 <= apart:
        return [Layout([regions], used[None], 0, padding)]
    users[always_shared] = 2
    largest = max(_LARGEST_COST, _PASSES * 20.0 * (users > 1).sum() ** 2)  # Each stack adds to the whole shared matrix.
    parts = (stack[first::count] for stack in stacks for count in [_pieces(stack, largest)] for first in range(count))
    return [_separate_groups(part, users == 1, padding) for part in parts]


def _pieces(regions: Sequence[Region], largest: float) -> int:
    """A huge stack is cut into an even number of pieces that stay in the cache, and that threads can share."""
    share = _cost(regions, len(regions), _width(regions)) / largest
    return min(2 * math.ceil(share / 2), len(regions)) if share > 1 else 1


def _width(regions: Sequence[Region]) -> int:
    return max(len(region.variables) for region in regions)


def _similar(regions: list[Region]) -> list[list[Region]]:
    """Regions by size class, with classes joined where padding costs less than another stack."""
    classes: dict[tuple[int, ...], list[Region]] = {}
    for region in regions:
        sizes = len(region.bins), len(region.variables), len(region.rows)
        classes.setdefault(tuple(int(math.log(size + 1, _PADDING)) for size in sizes), []).append(region)
    stacks: list[list[Region]] = []
    for _, members in sorted(classes.items()):
        options = [stacks[-1] + members, stacks[-1], members] if stacks else []
        costs = [_cost(option, len(option), _width(option)) for option in options]
        if stacks and costs[0] < costs[1] + costs[2]:
            stacks[-1] = options[0]
        else:
            stacks.append(members)
    return stacks


def _separate_groups(regions: list[Region], is_private: Array, padding: int) -> Layout:
    own = [region.variables[is_private[region.variables]] for region in regions]
    shared = [region.variables[~is_private[region.variables]] for region in regions]
    private = max(map(len, own))
    columns = np.full((len(regions), private + max(map(len, shared))), padding)
    for row, first, second in zip(columns, own, shared, strict=True):
        row[: len(first)], row[private : private + len(second)] = first, second
    return Layout([[region] for region in regions], columns, private, padding)
