"""Solving with stacks of symmetric matrices, of which some may not be positive definite."""

import numpy as np
from scipy.linalg import lapack

from templfit.base.arrays import Array, product

_LARGEST_SWEPT = 12


class Cholesky:
    """Takes over ``matrices``. Many small ones are inverted side by side; others by LAPACK."""

    def __init__(self, matrices: Array) -> None:
        *stack, size, _ = self.shape = matrices.shape
        self._inverse: Array | None = None
        if size <= 1 or (size <= _LARGEST_SWEPT and matrices.size > 4 * size**3):
            self._inverse, self.definite = _sweep(matrices)
            return
        # The transpose is the same matrix in the order that LAPACK factorises in place.
        results = [lapack.dpotrf(item.T, lower=1, clean=0, overwrite_a=1) for item in matrices.reshape(-1, size, size)]
        good = [not failed and factor[-1, -1] > 0 for factor, failed in results]
        self._factors = [factor if ok else np.eye(size) for (factor, _), ok in zip(results, good, strict=True)]
        self.definite = np.array(good).reshape(stack)

    def solve(self, right: Array) -> Array:
        if self._inverse is not None:
            return product(self._inverse, right)
        pairs = zip(self._factors, right.reshape(len(self._factors), *right.shape[-2:]), strict=True)
        return np.array([lapack.dpotrs(factor, item, lower=1)[0] for factor, item in pairs]).reshape(right.shape)

    def inverse(self) -> Array:
        if self._inverse is not None:
            return self._inverse
        lower = np.tril([lapack.dpotri(factor, lower=1)[0] for factor in self._factors]).reshape(self.shape)
        full: Array = lower + np.tril(lower, -1).mT
        return full


def _sweep(matrices: Array) -> tuple[Array, Array]:
    """Gauss-Jordan inversion. A matrix is positive definite exactly if all its pivots are positive."""
    size = matrices.shape[-1]
    if size == 1:
        return 1 / np.where(matrices > 0, matrices, 1.0), matrices[..., 0, 0] > 0
    work = np.moveaxis(matrices, (-2, -1), (0, 1)).copy()
    definite = np.ones(matrices.shape[:-2], bool)
    for k in range(size):
        definite &= work[k, k] > 0
        reciprocal = 1 / np.where(definite, work[k, k], np.inf)
        column = work[k] * reciprocal
        work -= column[:, None] * work[k]
        work[k], work[:, k], work[k, k] = column, column, -reciprocal
    return np.moveaxis(-work, (0, 1), (-2, -1)).copy(), definite
