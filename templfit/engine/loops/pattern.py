"""The Hessian as a sum of small dense blocks.

A *variable* is a parameter or, numbered after those, the value of a formula. A *block* is a matrix over a few
variables, its *columns*. The first columns are *private*: no other block has them. The rest are *shared*, and meet in
one dense *root* matrix over parameters. A *leaf* is a parameter of one bin. It is coupled only to the other leaves of
that bin and to the columns of its block. The bins of a block form *tiles*, in which all have the same number of leaves,
the tile's *depth*. The tiles of a single bin come first.

Lists of lists are stored flat: the columns of block b are from ``column_starts[b]`` to ``column_starts[b + 1]``.
"""

from dataclasses import dataclass
from typing import final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.vectors import Owner, copy, fill
from templfit.engine.native import Index, Vector, as_array, as_vector, native


@dataclass
class Pattern(Owner):
    parameters: int
    variables: int
    blocks: int
    tiles: int
    room_size: int  # the most columns of a block, bins of a tile, or shared parameters
    panel_size: int  # the most bins of a tile times its columns or its depth
    is_large: bool  # enough for threads

    # By block
    column_starts: Index
    columns: Index
    private: Index  # how many
    matrix_starts: Index
    tile_starts: Index
    single_ends: Index  # of the tiles of one bin

    # By tile
    bin_starts: Index
    depths: Index
    leaf_starts: Index  # of [depths, bins]
    leaves: Index
    leaf_matrix_starts: Index  # of [depths, depths, bins]
    coupling_starts: Index  # of [depths, columns, bins]

    shared_count: int
    shared: Index
    places_in_root: Index  # by parameter
    isolated_count: int
    isolated: Index  # the parameters that are in no block

    dependency_starts: Index  # by formula
    dependencies: Index  # the parameters behind it
    argument_count: int
    arguments: Index  # all those, each once and in order

    @native
    def width(self, block: int) -> int:
        return self.column_starts[block + 1] - self.column_starts[block]

    @native
    def bins(self, tile: int) -> int:
        return self.bin_starts[tile + 1] - self.bin_starts[tile]

    @native
    def leaf_matrix_start(self, tile: int, i: int, j: int) -> int:
        return self.leaf_matrix_starts[tile] + (i * self.depths[tile] + j) * self.bins(tile)

    @native
    def dependency_count(self) -> int:
        return self.dependency_starts[self.variables - self.parameters]


@final
class Hessian(Owner):
    """The Hessian at one point, or the Fisher matrix. Its matrices have only their upper triangles."""

    pattern: Pattern
    matrices: Vector
    leaf_matrices: Vector
    couplings: Vector
    extra: Vector  # added to the diagonal
    formula_slopes: Vector  # by dependency
    formula_bending: Vector  # [arguments, arguments]: what the formulas' own second derivatives add
    _by_variable: Vector

    def __init__(self, pattern: Pattern) -> None:
        super().__init__()
        self.pattern = pattern
        self.matrices = self.zeros(pattern.matrix_starts[pattern.blocks])
        self.leaf_matrices = self.zeros(pattern.leaf_matrix_starts[pattern.tiles])
        self.couplings = self.zeros(pattern.coupling_starts[pattern.tiles])
        self.extra = self.zeros(pattern.parameters)
        self.formula_slopes = self.zeros(pattern.dependency_count())
        self.formula_bending = self.zeros(pattern.argument_count * pattern.argument_count)
        self._by_variable = self.zeros(pattern.variables)

    @native
    def copy_from(self, other: "Hessian") -> None:
        copy(self.matrices, other.matrices, self.pattern.matrix_starts[self.pattern.blocks])
        copy(self.leaf_matrices, other.leaf_matrices, self.pattern.leaf_matrix_starts[self.pattern.tiles])
        copy(self.couplings, other.couplings, self.pattern.coupling_starts[self.pattern.tiles])
        copy(self.extra, other.extra, self.pattern.parameters)
        copy(self.formula_slopes, other.formula_slopes, self.pattern.dependency_count())
        copy(self.formula_bending, other.formula_bending, self.pattern.argument_count * self.pattern.argument_count)

    def set_block(self, block: int, matrix: Array) -> None:
        """For a term that is evaluated in Python."""
        if not 0 <= block < self.pattern.blocks:
            raise IndexError(f"the Hessian has no block {block}")
        everything = as_array(self.matrices, self.pattern.matrix_starts[self.pattern.blocks])
        everything[self.pattern.matrix_starts[block] : self.pattern.matrix_starts[block + 1]] = matrix.ravel()

    def diagonal(self) -> Array:
        found = np.empty(self.pattern.parameters)
        self.find_diagonal(as_vector(found))
        return found

    @native
    def find_diagonal(self, diagonal: Vector) -> None:
        """For the arguments of formulas this leaves out cross terms; it only sets scales."""
        total = self._by_variable
        fill(total, 0.0, self.pattern.variables)
        for block in range(self.pattern.blocks):
            width = self.pattern.width(block)
            columns = self.pattern.columns[self.pattern.column_starts[block] :]
            matrix = self.matrices[self.pattern.matrix_starts[block] :]
            for i in range(width):
                total[columns[i]] += matrix[i * width + i]
        for tile in range(self.pattern.tiles):
            bins = self.pattern.bins(tile)
            for depth in range(self.pattern.depths[tile]):
                leaves = self.pattern.leaves[self.pattern.leaf_starts[tile] + depth * bins :]
                curvatures = self.leaf_matrices[self.pattern.leaf_matrix_start(tile, depth, depth) :]
                for b in range(bins):
                    total[leaves[b]] = curvatures[b]
        for formula in range(self.pattern.variables - self.pattern.parameters):
            for k in range(self.pattern.dependency_starts[formula], self.pattern.dependency_starts[formula + 1]):
                slope = self.formula_slopes[k]
                total[self.pattern.dependencies[k]] += total[self.pattern.parameters + formula] * slope * slope
        for i in range(self.pattern.argument_count):
            total[self.pattern.arguments[i]] += self.formula_bending[i * self.pattern.argument_count + i]
        for k in range(self.pattern.parameters):
            diagonal[k] = total[k] + self.extra[k]
