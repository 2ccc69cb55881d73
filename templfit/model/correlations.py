"""Joint constraints on several parameters."""

from collections.abc import Container, Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import Findings, InputError, suggest
from templfit.model.declared import CorrelatedBlock, Declared
from templfit.model.measurements import Constraint, Correlation, Tikhonov
from templfit.model.parts import MAX_MAGNITUDE, read_only

# A covariance also constrains free parameters, around their start.
_ALLOWED: dict[str, tuple[Constraint, ...]] = {
    "correlation": ("gaussian",),
    "covariance": ("gaussian", "none"),
    "tikhonov": ("none",),
}
_DEFAULT_ORDER = 2  # a penalty on curvature
_ASYMMETRY = 1e-6  # Published matrices are rounded.
_LEAST_EIGENVALUE = 1e-12  # Below it, the inverse of a correlation matrix has hardly a digit.


def correlated_blocks(
    correlations: Sequence[Correlation], declared: Declared, findings: Findings
) -> tuple[CorrelatedBlock, ...]:
    blocks = []
    taken: set[str] = set()
    for correlation in correlations:
        try:
            blocks.append(_block(correlation, declared, taken))
            taken.update(blocks[-1].labels)
        except InputError as error:
            names = ", ".join(map(repr, correlation.parameters[:3]))
            findings.fault(f"the correlation of {names}", str(error))
    return tuple(blocks)


def _block(correlation: Correlation, declared: Declared, taken: Container[str]) -> CorrelatedBlock:
    forms = [key for key in correlation.stated_keys() if key in _ALLOWED]
    if len(forms) != 1:
        raise InputError("give one of 'correlation', 'covariance' and 'tikhonov'")
    labels = _labels(correlation.parameters, _ALLOWED[forms[0]], declared, taken)
    if correlation.tikhonov:
        return CorrelatedBlock(labels, read_only(_curvature(correlation.tikhonov, len(labels))), is_penalty=True)
    if correlation.correlation is not None:
        covariance = _from_correlation(correlation.correlation, labels, declared)
    else:
        covariance = _square(correlation.covariance or (), len(labels))
    if not _is_covariance(covariance):
        raise InputError("the matrix must be symmetric and positive definite")
    return CorrelatedBlock(labels, read_only((covariance + covariance.T) / 2))


def _labels(
    names: Sequence[str], allowed: Sequence[Constraint], declared: Declared, taken: Container[str]
) -> tuple[str, ...]:
    """Of the components that the names stand for."""
    labels: list[str] = []
    for name in names:
        labels += declared.sets[name].labels if name in declared.sets else [name]
    seen = set()
    for label in labels:
        if label not in declared.components:
            raise InputError(f"there is no parameter {label!r}{suggest(label, declared.components)}")
        if label in taken or label in seen:
            raise InputError(f"{label!r} is correlated twice; put all its partners in one entry")
        parameter, _ = declared.components[label]
        if parameter.sigmas_low or parameter.auxdata_bounds or parameter.constraint not in allowed:
            raise InputError(f"{label!r} must have a plain constraint of the kind {' or '.join(allowed)}")
        seen.add(label)
    return tuple(labels)


def _curvature(penalty: Tikhonov, size: int) -> Array:
    order = _DEFAULT_ORDER if penalty.order is None else penalty.order
    differences = penalty.strength * np.diff(np.eye(size), order, axis=0)
    curvature: Array = differences.T @ differences
    return curvature


def _from_correlation(stated: float | tuple[Sequence[float], ...], labels: Sequence[str], declared: Declared) -> Array:
    size = len(labels)
    matrix = _square(stated, size) if isinstance(stated, tuple) else np.where(np.eye(size), 1.0, stated)
    if not np.allclose(matrix.diagonal(), 1):
        raise InputError("a correlation matrix has ones on its diagonal")
    components = [declared.components[label] for label in labels]
    sigmas = [parameter.sigmas[index] for parameter, index in components]
    covariance: Array = matrix * np.outer(sigmas, sigmas)
    return covariance


def _square(rows: Sequence[Sequence[float]], size: int) -> Array:
    if len(rows) != size or any(len(row) != size for row in rows):
        raise InputError(f"the matrix must be {size} by {size}")
    return np.array(rows, float)


def _is_covariance(matrix: Array) -> bool:
    variances = matrix.diagonal()
    if variances.min() <= MAX_MAGNITUDE**-2 or np.abs(matrix).max() > MAX_MAGNITUDE**2:
        return False
    correlation = matrix / np.sqrt(np.outer(variances, variances))
    is_symmetric = np.allclose(correlation, correlation.T, atol=_ASYMMETRY)
    return bool(is_symmetric and np.linalg.eigvalsh(correlation)[0] > _LEAST_EIGENVALUE)
