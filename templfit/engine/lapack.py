"""Large dense matrices, for which LAPACK beats plain loops. Each is square and flat, and is changed in place.

Only upper triangles count. Stored row after row, those are the lower triangles of Fortran.
"""

import math

import numpy as np
from scipy.linalg import blas, lapack

from templfit.base.arrays import Array


def _for_fortran(matrix: Array) -> Array:
    size = math.isqrt(matrix.size)
    return matrix.reshape(size, size).T


def factorise(matrix: Array) -> bool:
    """Whether it is positive definite."""
    _, failure = lapack.dpotrf(_for_fortran(matrix), lower=1, clean=0, overwrite_a=1)
    return not failure and bool(matrix[-1] > 0)


def invert(factor: Array) -> None:
    lapack.dpotri(_for_fortran(factor), lower=1, overwrite_c=1)


def solve(factor: Array, rows: Array) -> None:
    """Each row is a right-hand side."""
    lapack.dpotrs(_for_fortran(factor), rows.T, lower=1, overwrite_b=1)


def add_outer_products(matrix: Array, rows: Array, weights: Array) -> None:
    scaled = rows.reshape(len(weights), -1) * np.sqrt(np.abs(weights))[:, None]
    is_negative = weights < 0
    for sign, part in ((1.0, scaled[~is_negative]), (-1.0, scaled[is_negative])):
        if len(part):
            blas.dsyrk(sign, part.T, 1.0, _for_fortran(matrix), lower=1, overwrite_c=1)
