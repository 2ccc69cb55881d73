"""Changes of a sampler's coordinates, and Hamiltonian trajectories of many walkers side by side."""

from math import exp, inf, log1p
from typing import final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.target import Target, checked_array, checked_positions
from templfit.engine.loops.vectors import Owner, add_scaled, dot, fill, row_of
from templfit.engine.native import Index, Vector, as_index, as_vector, native, without_gil


@final
class Matrices(Owner):
    """Square matrices, one for each frame. Only the *runs* of entries between the zeros of a row are kept.

    A product takes ``count`` vectors, each with the label of its frame. A row is read from memory once for them all.
    """

    frames: int
    size: int
    _entries: Vector
    _first_runs: Index  # of each row
    _run_starts: Index  # among the entries
    _run_columns: Index

    def __init__(self, matrices: Array) -> None:
        super().__init__()
        self.frames = len(matrices)
        self.size = matrices.shape[1]
        matrices = checked_array(matrices, (self.frames, self.size, self.size))
        rows, columns = np.nonzero(matrices.reshape(self.frames * self.size, self.size))
        firsts = np.flatnonzero((np.diff(rows, prepend=-1) != 0) | (np.diff(columns, prepend=0) != 1))
        self._entries = self.keep(matrices[matrices != 0])
        self._first_runs = self.keep_index(np.searchsorted(rows[firsts], np.arange(self.frames * self.size + 1)))
        self._run_starts = self.keep_index(np.append(firsts, len(rows)))
        self._run_columns = self.keep_index(columns[firsts])

    @native
    def _length(self, run: int) -> int:
        return self._run_starts[run + 1] - self._run_starts[run]

    @native
    def multiply(self, labels: Index, vectors: Vector, count: int, products: Vector) -> None:
        size = self.size
        for i in range(size):
            for k in range(count):
                row = labels[k] * size + i
                total = 0.0
                for run in range(self._first_runs[row], self._first_runs[row + 1]):
                    part = vectors[k * size + self._run_columns[run] :]
                    total += dot(self._entries[self._run_starts[run] :], part, self._length(run))
                products[k * size + i] = total

    @native
    def multiply_transposed(self, labels: Index, vectors: Vector, count: int, products: Vector) -> None:
        size = self.size
        fill(products, 0.0, count * size)
        for i in range(size):
            for k in range(count):
                row = labels[k] * size + i
                for run in range(self._first_runs[row], self._first_runs[row + 1]):
                    part = products[k * size + self._run_columns[run] :]
                    add_scaled(part, vectors[k * size + i], self._entries[self._run_starts[run] :], self._length(run))

    def times(self, labels: Array, vectors: Array) -> Array:
        count: int = len(vectors)
        labels = checked_positions(labels, count, self.frames)
        vectors = checked_array(vectors, (count, self.size))
        products = np.empty((count, self.size))
        self.multiply(as_index(labels), as_vector(vectors), count, as_vector(products))
        return products


def glide_rows(
    target: Target, roots: Matrices, labels: Array, u: Array, gradients: Array, momenta: Array, steps: Array, leaps: int
) -> tuple[Array, Array, Array, Array]:
    """Where the walkers are after so many leapfrog steps in their frames: u, heights, gradients and momenta."""
    count: int = len(u)
    size = target.size
    if roots.size != size or leaps < 1:
        raise ValueError("a trajectory needs a step, and frames of the target's size")
    labels = checked_positions(labels, count, roots.frames)
    steps = checked_array(steps, (count,))
    u = checked_array(u, (count, size))
    gradients = checked_array(gradients, (count, size))
    momenta = checked_array(momenta, (count, size))
    heights = np.empty(count)
    scratch = np.empty((count, size))
    frames = as_index(labels)
    lengths = as_vector(steps)
    points = as_vector(u)
    slopes = as_vector(gradients)
    speeds = as_vector(momenta)
    values = as_vector(heights)
    change = as_vector(scratch)
    with without_gil:
        roots.multiply_transposed(frames, slopes, count, change)
        _add_steps(speeds, 0.5, lengths, change, count, size)
        for leap in range(leaps):
            roots.multiply(frames, speeds, count, change)
            _add_steps(points, 1.0, lengths, change, count, size)
            target.evaluate(points, count, values, slopes)
            roots.multiply_transposed(frames, slopes, count, change)
            _add_steps(speeds, 0.5 if leap == leaps - 1 else 1.0, lengths, change, count, size)
    target.guard.raise_kept()
    return u, heights, gradients, momenta


@native
def _add_steps(rows: Vector, part: float, steps: Vector, rates: Vector, count: int, size: int) -> None:
    for k in range(count):
        add_scaled(row_of(rows, k, size), part * steps[k], row_of(rates, k, size), size)


@final
class Mixture(Owner):
    """A sum of Student t distributions with ``tail`` degrees of freedom, one for each frame."""

    _inverses: Matrices  # of the roots of their scale matrices
    _centres: Vector
    _log_tops: Vector  # their heights at the centres
    _tail: float
    _label: Index
    _offset: Vector
    _z: Vector

    def __init__(self, centres: Array, inverses: Matrices, log_tops: Array, tail: float) -> None:
        super().__init__()
        self._inverses = inverses
        self._centres = self.keep(checked_array(centres, (inverses.frames, inverses.size)))
        self._log_tops = self.keep(checked_array(log_tops, (inverses.frames,)))
        self._tail = tail
        self._label = self.zero_index(1)
        self._offset = self.zeros(inverses.size)
        self._z = self.zeros(inverses.size)

    def shares_at(self, points: Array) -> Array:
        """[points, frames]: how much of the sum each one gives."""
        count: int = len(points)
        points = checked_array(points, (count, self._inverses.size))
        found = np.empty((count, self._inverses.frames))
        places = as_vector(points)
        shares = as_vector(found)
        for row in range(count):
            self._set_shares(row_of(places, row, self._inverses.size), row_of(shares, row, self._inverses.frames))
        return found

    @native
    def _set_shares(self, point: Vector, shares: Vector) -> None:
        size = self._inverses.size
        frames = self._inverses.frames
        highest = -inf
        for frame in range(frames):
            for k in range(size):
                self._offset[k] = point[k] - self._centres[frame * size + k]
            self._label[0] = frame
            self._inverses.multiply(self._label, self._offset, 1, self._z)
            fall = (self._tail + size) / 2 * log1p(dot(self._z, self._z, size) / self._tail)
            shares[frame] = self._log_tops[frame] - fall
            highest = max(highest, shares[frame])
        total = 0.0
        for frame in range(frames):
            shares[frame] = exp(shares[frame] - highest)
            total += shares[frame]
        for frame in range(frames):
            shares[frame] /= total
