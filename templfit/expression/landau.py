"""The Landau density, with its derivatives."""

from functools import cache

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.functions import arcsinh, exp, maximum
from templfit.expression.jets import Jet, Numeric, plain, unary
from templfit.expression.tabulated import Tabulated, grid

_LANDAU_RANGE = -3.0, 25.0  # in arcsinh(z)
_LANDAU_TABLE_START = np.sinh(_LANDAU_RANGE[0])
_LANDAU_CLIFF = -16.0  # Here it falls by e in 3e-7 widths. It gets no steeper, since floats could not resolve that.


@cache
def _landau_table() -> Tabulated:
    """ln(Landau) + exp(-z - 1), which is smooth, from two integrals that are each stable on one side."""
    z = np.sinh(grid(*_LANDAU_RANGE, 28 * 96))[:, None]
    left = z[z[:, 0] < 0]
    right = z[z[:, 0] >= 0]
    angles = (np.arange(800) + 0.5) * np.pi / 800
    logs = np.minimum(np.log(angles / np.sin(angles)) - angles / np.tan(angles), 50)
    below: Array = np.exp(logs - left - np.exp(-left - 1) * np.expm1(logs + 1)).mean(axis=1)
    t = np.exp(np.arange(-18, 4, 1 / 12)) / (1 + right)
    above: Array = (t * np.exp(-t * (np.log(t) + right)) * np.sin(np.pi * t)).sum(axis=1) / (12 * np.pi)
    return Tabulated(*_LANDAU_RANGE, np.append(np.log(below), np.log(above) + np.exp(-right[:, 0] - 1)))


def log_landau(z: Numeric) -> Numeric:
    """The logarithm of ROOT's standard Landau density."""
    if not isinstance(z, Jet | np.ndarray) and hasattr(z, "__array_function__"):  # It stands in for an array.
        stand_in: Numeric = z.__array_function__(log_landau, (type(z),), (z,), {})
        return stand_in
    if not isinstance(z, Jet):
        return tabulated_log_landau(z)
    # Derivatives in z alone cost less than in all that z depends on.
    log = tabulated_log_landau(Jet.variable(z.value, 0))
    assert isinstance(log, Jet) and log.second is not None
    return unary(z, log.value, log.first[0], log.second[0, 0])


def tabulated_log_landau(z: Numeric) -> Numeric:
    smooth = _landau_table().at(arcsinh(z))
    if isinstance(plain(z), np.ndarray) and np.min(plain(z), initial=0) > _LANDAU_TABLE_START:
        return smooth - exp(-z - 1)
    beyond_table = maximum(_LANDAU_TABLE_START - z, 0.0)
    held = maximum(z, _LANDAU_CLIFF)
    return smooth + beyond_table / 2 - exp(-held - 1) * (1 + (held - z))
