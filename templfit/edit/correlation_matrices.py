"""Published covariance and correlation matrices, whose digits are rounded, as sound correlation matrices."""

import math
from collections.abc import Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError

ROUNDING = 0.01  # of a correlation: published ones have at least two decimals
_UNNOTICED = 1e-6  # a change of a correlation that is not worth a warning
_LEAST_EIGENVALUE = 1e-8  # Below it, the errors of a fit lose their digits. It is a width of 1e-4 sigma.
_PERCENT = 100.0


def worst_pair(faults: Array, bins: Sequence[str]) -> tuple[tuple[int, int], str]:
    """The place of the largest entry of a matrix, and words for it."""
    row, column = divmod(int(faults.argmax()), len(faults))
    return (row, column), f"bins {bins[row]} and {bins[column]}"


def covariance_of(correlation: Array, errors: Array, bins: Sequence[str]) -> Array:
    """The correlations may be in percent. A bin without an error may have anything on the diagonal."""
    has_error = errors > 0
    if has_error.any() and np.allclose(correlation.diagonal()[has_error], _PERCENT, rtol=ROUNDING):
        correlation = correlation / _PERCENT
    is_wrong = has_error & (np.abs(correlation.diagonal() - 1) > ROUNDING)
    if is_wrong.any():
        index = int(is_wrong.argmax())
        found = correlation[index, index]
        raise InputError(f"the diagonal has {found:g} in bin {bins[index]}, not 1; is this a covariance?")
    covariance: Array = correlation * np.outer(errors, errors)
    np.fill_diagonal(covariance, errors**2)
    return covariance


def errors_and_correlation(covariance: Array, bins: Sequence[str], notes: list[str]) -> tuple[Array, Array]:
    """The correlation is symmetric. In it, a bin without a variance is independent of the others."""
    variances = covariance.diagonal()
    if variances.min() < 0:
        raise InputError(f"bin {bins[int(variances.argmin())]} has the negative variance {variances.min():g}")
    errors = np.sqrt(variances)
    scales = np.outer(errors, errors)
    excess = np.abs(covariance) - (1 + ROUNDING) * scales
    if excess.max() > 0:
        place, pair = worst_pair(excess, bins)
        raise InputError(
            f"{pair} have the covariance {covariance[place]:g}, above the product of their errors, {scales[place]:g}"
        )
    correlation = covariance / np.where(scales > 0, scales, 1.0)
    np.fill_diagonal(correlation, 1.0)
    return errors, _symmetric(correlation, bins, notes)


def _symmetric(correlation: Array, bins: Sequence[str], notes: list[str]) -> Array:
    asymmetry = np.abs(correlation - correlation.T)
    if asymmetry.max() > _UNNOTICED:
        if not np.triu(correlation, 1).any() or not np.tril(correlation, -1).any():
            notes.append("one triangle of the matrix has only zeros, and is taken to mirror the other")
            return np.asarray(correlation + correlation.T - np.eye(len(correlation)))
        place, pair = worst_pair(asymmetry, bins)
        both = f"{pair} have the correlations {correlation[place]:.4g} and {correlation.T[place]:.4g}"
        if asymmetry.max() > ROUNDING + _UNNOTICED:
            raise InputError(f"the matrix is not symmetric: {both}")
        notes.append(f"the matrix is averaged with its transpose, since {both}")
    return np.asarray((correlation + correlation.T) / 2)


def positive_definite(correlation: Array, bins: Sequence[str], notes: list[str]) -> Array:
    """Eigenvalues that are zero, or negative by rounding, are raised to just above 0. The diagonal stays 1."""
    if np.linalg.eigvalsh(correlation)[0] >= _LEAST_EIGENVALUE:
        return correlation
    eigenvalues, vectors = np.linalg.eigh(correlation)
    # Independent errors in the entries move an eigenvalue by about their size times the root of the matrix's size.
    if eigenvalues[0] < -ROUNDING * math.sqrt(len(correlation)):
        first, second = np.argsort(-np.abs(vectors[:, 0]))[:2]
        raise InputError(
            f"the correlation matrix has the eigenvalue {eigenvalues[0]:.3g}, which rounding cannot explain; "
            f"bins {bins[first]} and {bins[second]} have most to do with it"
        )
    raised = (vectors * np.maximum(eigenvalues, _LEAST_EIGENVALUE)) @ vectors.T
    widths = np.sqrt(raised.diagonal())
    repaired: Array = (raised + raised.T) / 2 / np.outer(widths, widths)
    notes.append(
        f"the correlation matrix has the eigenvalue {eigenvalues[0]:.2g}; raising it to {_LEAST_EIGENVALUE:g} "
        f"changes the correlations by up to {np.abs(repaired - correlation).max():.2g}"
    )
    return repaired
