"""Every interpolation scheme as a piecewise polynomial of one variable. ``engine/loops/curves.py`` lists its terms."""

from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.model.effects import Interpolation

CONSTANT = np.array([1.0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0])
IDENTITY, SMOOTH_ABS, PARABOLA, NO_CURVE = range(4)
UNIT_CURVES = np.array(
    [
        [0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 1],
        [0, 0, 15 / 8, 0, -10 / 8, 0, 3 / 8, 0, -1, 0, 1],
        [0, 0, 1, 0, 0, 0, 0, -1, -2, -1, 2],
        [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
    ]
)
RADII = {
    "linear": 0.0,
    "exponential": 0.0,
    "quadratic": 1.0,
    "polylinear": 1.0,
    "polyexp": 1.0,
    "polyratio": 1.0,
    "smoothlog": 0.5,
}
FREE = "free"  # the scheme of a factor that is the variable itself
ADJUSTABLE = ("polylinear", "polyratio", "smoothlog")

_LEAST_FACTOR = 1e-300  # keeps a logarithm finite
_POWERS = np.arange(1, 7)
_INTERCEPTS = [7, 9]  # among the terms: of the lines on the left and on the right
# The value, slope and curvature of u^1 to u^6 at +1, and then at -1.
_AT_ENDS = [
    factors * end ** (_POWERS - order)
    for end in (1.0, -1.0)
    for order, factors in enumerate([np.ones(6), _POWERS, _POWERS * (_POWERS - 1)])
]
_FROM_ENDS = np.linalg.inv(_AT_ENDS).T


class FactorCurves(NamedTuple):
    terms: Array  # [factors, terms]
    is_log_inside: bool = False  # whether they give the logarithms of the factors
    is_log_outside: bool = False


def radius_of(interpolation: Interpolation) -> float:
    """The half-width of the smoothed region, in units of the parameter."""
    smoothing = interpolation.smoothing if interpolation.scheme in ADJUSTABLE else None
    return (smoothing or RADII[interpolation.scheme]) / interpolation.scale


def unit_curve(curve: int, radius: float) -> Array:
    """The lines beside a parabola meet it at the radius."""
    terms: Array = UNIT_CURVES[curve].copy()
    terms[_INTERCEPTS] *= radius
    return terms


def values_of(terms: Array, x: Array, radius: float) -> Array:
    """Of the curves ``terms[..., terms]``, each at its own ``x``, which may be complex."""
    left, right = (terms[..., k] + x * terms[..., k + 1] for k in _INTERCEPTS)
    outside: Array = np.where(x.real >= radius, right, left)
    if not radius:
        return outside
    u = x / radius
    slopes = terms[..., _POWERS[-1]]
    for power in _POWERS[-2::-1]:
        slopes = terms[..., power] + u * slopes
    values: Array = np.where(np.abs(x.real) < radius, terms[..., 0] + x * slopes, outside)
    return values


def factor_curves(scheme: str, radius: float, hi: Array, lo: Array) -> FactorCurves:
    """Of factors that reach ``hi`` at +1 and ``lo`` at -1, if the radius is 1."""
    if scheme == FREE:
        return FactorCurves(np.tile(UNIT_CURVES[IDENTITY], (len(hi), 1)))
    if scheme not in ("exponential", "smoothlog", "polyexp"):
        even = unit_curve(PARABOLA if scheme == "quadratic" else SMOOTH_ABS, radius)
        return FactorCurves(
            CONSTANT + np.outer((hi - lo) / 2, UNIT_CURVES[IDENTITY]) + np.outer((hi + lo) / 2 - 1, even)
        )
    up = np.log(np.maximum(hi, _LEAST_FACTOR))
    down = np.log(np.maximum(lo, _LEAST_FACTOR))
    terms = np.stack([(up - down) / 2, (up + down) / 2], axis=1) @ UNIT_CURVES[:2]
    if scheme != "polyexp":
        return FactorCurves(terms, is_log_inside=True, is_log_outside=True)
    hi = hi**radius
    lo = lo**radius
    up *= radius
    down *= radius
    at_ends = np.stack([hi - 1, hi * up, hi * up**2, lo - 1, -lo * down, lo * down**2], axis=1)
    terms[:, 0] = 1.0
    terms[:, _POWERS] = at_ends @ _FROM_ENDS / radius
    return FactorCurves(terms, is_log_outside=True)
