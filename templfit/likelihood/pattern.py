"""Where the blocks of a model's Hessian lie. ``engine/loops/pattern.py`` explains the words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array, joined, starts_of
from templfit.engine.compiled import Pattern
from templfit.likelihood.formulas import Formulas


class BinBlocks(NamedTuple):
    """The blocks of the bins. They come before those of all other terms."""

    columns: list[Array]
    private: list[int]
    tile_blocks: Array
    tile_bins: Array
    depths: Array
    leaves: Array


def pattern_of(of_bins: BinBlocks, others: Sequence[Array], size: int, formulas: Formulas, is_large: bool) -> Pattern:
    """``others`` has the parameters of each further block, which are all shared. There are ``size`` in all."""
    blocks = [*of_bins.columns, *others]
    private = [*of_bins.private, *(0 for _ in others)]
    widths = np.array([len(columns) for columns in blocks], int)
    tile_starts = np.searchsorted(of_bins.tile_blocks, np.arange(len(blocks) + 1))
    singles = np.bincount(of_bins.tile_blocks[of_bins.tile_bins == 1], minlength=len(blocks))
    leaves = of_bins.depths * of_bins.tile_bins
    tile_widths = widths[of_bins.tile_blocks]
    columns = joined(blocks, int)

    variables = size + len(formulas)
    is_shared = np.zeros(variables, bool)
    is_shared[joined([block[count:] for block, count in zip(blocks, private, strict=True)], int)] = True
    is_shared[formulas.arguments] = True
    shared = np.flatnonzero(is_shared[:size])
    is_isolated = ~is_shared
    is_isolated[columns] = False
    is_isolated[of_bins.leaves] = False
    isolated = np.flatnonzero(is_isolated[:size])

    return Pattern(
        parameters=size,
        variables=variables,
        blocks=len(blocks),
        tiles=len(leaves),
        room_size=int(max(len(shared), widths.max(initial=0), of_bins.tile_bins.max(initial=0))),
        panel_size=int(np.maximum(tile_widths * of_bins.tile_bins, leaves).max(initial=0)),
        is_large=is_large,
        column_starts=starts_of(widths),
        columns=columns,
        private=np.array(private, int),
        matrix_starts=starts_of(widths**2),
        tile_starts=tile_starts,
        single_ends=tile_starts[:-1] + singles,
        bin_starts=starts_of(of_bins.tile_bins),
        depths=of_bins.depths,
        leaf_starts=starts_of(leaves),
        leaves=of_bins.leaves,
        leaf_matrix_starts=starts_of(leaves * of_bins.depths),
        coupling_starts=starts_of(leaves * tile_widths),
        shared_count=len(shared),
        shared=shared,
        places_in_root=is_shared[:size].cumsum() - 1,
        isolated_count=len(isolated),
        isolated=isolated,
        dependency_starts=formulas.dependencies.starts,
        dependencies=formulas.dependencies.parameters,
        argument_count=len(formulas.arguments),
        arguments=formulas.arguments,
    )
