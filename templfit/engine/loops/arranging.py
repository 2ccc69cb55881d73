"""The one step of compiling a model that touches every number."""

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.native import as_index, as_vector


def gather_sizes(
    of_rows: Array, firsts: Array, strides: Array, lines: Array, cell_starts: Array, offsets: Array
) -> Array:
    """For each strip, a matrix [lines, its cells], cut out of a wider one in ``of_rows``.

    By strip: where that starts, its width, and how many lines it has. By cell: its offset within a line.
    """
    strips: int = len(firsts)
    bins = np.diff(cell_starts)
    last_offsets = np.maximum.reduceat(offsets, cell_starts[:strips])
    ends = firsts + (lines - 1) * strides + last_offsets
    if cell_starts[strips] != len(offsets) or np.any((ends >= len(of_rows)) & (lines > 0)):
        raise ValueError("a strip lies outside its row")
    found = np.empty(lines @ bins)
    source = as_vector(of_rows)
    target = as_vector(found)
    first_of = as_index(firsts)
    stride_of = as_index(strides)
    lines_of = as_index(lines)
    starts = as_index(cell_starts)
    offset_of = as_index(offsets)
    filled: int = 0
    for strip in range(strips):
        for line in range(lines_of[strip]):
            start = first_of[strip] + line * stride_of[strip]
            for cell in range(starts[strip], starts[strip + 1]):
                target[filled] = source[start + offset_of[cell]]
                filled += 1
    return found
