"""Every interpolation scheme as a piecewise polynomial of one variable.

With u = variable / radius, a curve is a combination of 11 terms: u^0..u^6 where |u| < 1, and 1 and u on each side
beyond. It is multiplied by the radius, so that its slope does not depend on it. A radius of 0 leaves a kink.
"""

import numpy as np

from templfit.base.arrays import Array

TERMS = 11
_POWERS = np.array([0, 1, 2, 3, 4, 5, 6, 0, 1, 0, 1])
_REGIONS = np.array([1, 1, 1, 1, 1, 1, 1, 0, 0, 2, 2])

CONSTANT = np.array([1.0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0])
IDENTITY, SMOOTH_ABS, PARABOLA = range(3)
UNIT_CURVES = np.array(
    [
        [0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 1],
        [0, 0, 15 / 8, 0, -10 / 8, 0, 3 / 8, 0, -1, 0, 1],
        [0, 0, 1, 0, 0, 0, 0, -1, -2, -1, 2],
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

_DERIVATIVE = np.diag(_POWERS[1:].astype(float), 1)
_ORDERS = np.hstack([np.eye(TERMS), _DERIVATIVE, _DERIVATIVE @ _DERIVATIVE])
# From value - 1, slope and curvature at +1 and at -1 to the coefficients of u^1..u^6.
_ENDS = np.array([(np.where(_REGIONS == 1, u**_POWERS, 0) @ _ORDERS).reshape(3, TERMS)[:, 1:7] for u in (1.0, -1.0)])
_POLYEXP = np.linalg.inv(_ENDS.reshape(6, 6)).T


def factor_terms(scheme: str, hi: Array, lo: Array) -> tuple[Array, bool, bool]:
    """The terms [n, 11] of factors that reach ``hi`` and ``lo``; and if they are logarithms inside, outside."""
    if scheme == FREE:
        return np.tile(UNIT_CURVES[IDENTITY], (len(hi), 1)), False, False
    if scheme not in ("exponential", "smoothlog", "polyexp"):
        even = UNIT_CURVES[PARABOLA if scheme == "quadratic" else SMOOTH_ABS]
        return (
            CONSTANT + np.outer((hi - lo) / 2, UNIT_CURVES[IDENTITY]) + np.outer((hi + lo) / 2 - 1, even),
            False,
            False,
        )
    up, down = np.log(np.maximum(hi, 1e-300)), np.log(np.maximum(lo, 1e-300))
    terms = np.stack([(up - down) / 2, (up + down) / 2], axis=1) @ UNIT_CURVES[:2]
    if scheme == "polyexp":
        ends = np.stack([hi - 1, hi * up, hi * up**2, lo - 1, -lo * down, lo * down**2], axis=1)
        terms[:, 0], terms[:, 1:7] = 1.0, ends @ _POLYEXP
    return terms, scheme != "polyexp", True


class Curves:
    """The distinct (variable, radius) pairs of a model."""

    def __init__(self, variables: Array, radii: Array, size: int) -> None:
        self._radii, self._size = np.unique(radii), size
        self._keys = np.unique(self._key(variables, radii))
        self.variables, self.radii = self._keys % size, self._radii[self._keys // size]
        self._sharp = _stretch(self.radii)

    def _key(self, variables: Array, radii: Array) -> Array:
        keys: Array = np.searchsorted(self._radii, radii) * self._size + variables
        return keys

    def find(self, variables: Array, radii: Array) -> Array:
        return np.searchsorted(self._keys, self._key(variables, radii))

    def at(self, z: Array, softness: float = 0.0) -> "Basis":
        radii = np.maximum(self.radii, softness) if softness else self.radii
        return Basis(z.take(self.variables, axis=1), radii, *(_stretch(radii) if softness else self._sharp))


def _stretch(radii: Array) -> tuple[Array, Array | None]:
    """The unit of u, and what turns derivatives in u into those of the curve (None if that is nothing)."""
    unit = np.where(radii > 0, radii, 1.0)
    if (unit == 1).all():
        return unit, None
    column = unit[:, None]
    return unit, np.stack([column ** np.minimum(_POWERS, 1), np.ones((len(unit), TERMS)), column**-1 + 0 * _POWERS], 1)


class Basis:
    """``terms`` is [N, curves, 3, 11]: the value, slope and curvature of each term."""

    def __init__(self, values: Array, radii: Array, unit: Array, stretch: Array | None) -> None:
        self.inside = np.abs(values) < radii
        u = values if stretch is None else values / unit
        powers = np.empty((TERMS, *u.shape))
        powers[0] = self.inside
        for k in range(1, 7):
            np.multiply(powers[k - 1], u, out=powers[k])
        powers[9] = values >= radii
        powers[7] = 1 - powers[0] - powers[9]
        np.multiply(powers[7::2], u, out=powers[8::2])
        self.terms = powers.reshape(TERMS, -1).T.dot(_ORDERS).reshape(*u.shape, 3, TERMS)
        if stretch is not None:
            self.terms *= stretch

    def unit_curves(self) -> Array:
        """[N, curves * 3 * 3]: for each curve the value, slope and curvature of the three unit curves."""
        result: Array = self.terms.reshape(-1, TERMS).dot(UNIT_CURVES.T).reshape(len(self.terms), -1)
        return result
