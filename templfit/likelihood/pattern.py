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
    bins: list[int]  # how many each has
    leaf_counts: Array  # by bin
    leaves: Array


def pattern_of(of_bins: BinBlocks, others: Sequence[Array], size: int, formulas: Formulas, is_large: bool) -> Pattern:
    """``others`` has the parameters of each further block, which are all shared. There are ``size`` in all."""
    blocks = [*of_bins.columns, *others]
    private = [*of_bins.private, *(0 for _ in others)]
    widths = np.array([len(columns) for columns in blocks], int)
    bin_starts = starts_of([*of_bins.bins, *(0 for _ in others)])
    leaf_starts = starts_of(of_bins.leaf_counts)
    columns = joined(blocks, int)

    variables = size + len(formulas)
    is_shared = np.zeros(variables, bool)
    is_shared[joined([own[count:] for own, count in zip(blocks, private, strict=True)], int)] = True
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
        room_size=int(max(len(shared), widths.max(initial=0), of_bins.leaf_counts.max(initial=0))),
        is_large=is_large,
        column_starts=starts_of(widths),
        columns=columns,
        private=np.array(private, int),
        matrix_starts=starts_of(widths**2),
        bin_starts=bin_starts,
        coupling_starts=starts_of(np.diff(leaf_starts[bin_starts]) * widths),
        leaf_starts=leaf_starts,
        leaves=of_bins.leaves,
        leaf_matrix_starts=starts_of(of_bins.leaf_counts**2),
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
