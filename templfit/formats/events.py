"""Filling a histogram from a TTree or RNTuple, with a selection and a weight."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, shorten, suggest
from templfit.edit.histograms import Histogram
from templfit.expression import constants_among, parse

_CHUNK = 500_000  # entries


def fill(
    trees: Sequence[Any],
    variables: Sequence[str],
    edges: Sequence[Array],
    selections: Sequence[str],
    weights: Sequence[str],
) -> Histogram:
    """All selections must hold, and the weights multiply. Formulas use templfit's grammar, not Python's."""
    parts = [[parse(text) for text in texts] for texts in (variables, selections, weights)]
    names = {name for formulas in parts for formula in formulas for name in formula.names}
    shape = [len(axis) + 1 for axis in edges]
    sums = np.zeros((2, int(np.prod(shape))))
    for tree in trees:
        constants = constants_among(names, tree.keys())
        for start in range(0, tree.num_entries, _CHUNK):
            stop = min(start + _CHUNK, tree.num_entries)
            columns = {name: branch_column(tree, name, start, stop) for name in names - constants.keys()}
            values, cuts, factors = (
                [np.broadcast_to(f.evaluate(constants | columns), stop - start) for f in formulas] for formulas in parts
            )
            kept = np.all([np.ones(stop - start, bool), *(np.nan_to_num(cut) != 0 for cut in cuts)], axis=0)
            weight, values = np.prod([np.ones(stop - start), *factors], axis=0)[kept], [value[kept] for value in values]
            if bad := np.count_nonzero(np.isnan(values).any(axis=0) | ~np.isfinite(weight)):
                raise InputError(
                    f"{bad} selected events have a variable or weight that is missing or not a number; cut them out"
                )
            bins = np.ravel_multi_index(
                [np.searchsorted(axis, value, "right") for axis, value in zip(edges, values, strict=True)], shape
            )
            sums += [np.bincount(bins, power, sums.shape[1]) for power in (weight, weight**2)]
    return Histogram(sums[0].reshape(shape), sums[1].reshape(shape), list(edges), list(variables))


def branch_column(tree: Any, name: str, start: int, stop: int) -> Array:
    """A branch with one number per event. ``jet_pt[0]`` is the first of a list, and NaN where there is none."""
    import awkward

    branch, *index = re.split(r"\[(\d+)\]$", name)
    if branch not in (known := tree.keys()):
        raise InputError(f"there is no branch {branch!r}{suggest(branch, known)}")
    try:
        array = tree[branch].array(entry_start=start, entry_stop=stop)
        if index:
            array = awkward.fill_none(awkward.firsts(array[:, int(index[0]) :]), np.nan)
        column = np.asarray(awkward.to_numpy(array))
    except (ValueError, TypeError, IndexError):
        column = np.zeros((0, 0))
    except Exception as error:  # An unsupported class or a damaged file can raise almost anything.
        raise InputError(f"the branch {branch!r} cannot be read: {shorten(' '.join(str(error).split()))}") from None
    if column.ndim != 1 or column.dtype.kind not in "biuf":
        raise InputError(f"{name!r} is not one number per event; a list takes an index such as [0], and a number none")
    return column.astype(float, copy=False)
