"""Checks of numbers that a caller gives."""

import math

import numpy as np

from templfit.base.errors import InputError

_NUMBERS = (float, int, np.number)


def check_number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """``value``, if it is a number strictly between the two."""
    if isinstance(value, bool) or not isinstance(value, _NUMBERS) or not low < value < high:
        limits = []
        if low > -math.inf:
            limits.append(f" above {low:g}")
        if high < math.inf:
            limits.append(f" below {high:g}")
        raise InputError(f"{name} must be a finite number{' and'.join(limits)}, not {value!r}")
    return float(value)


def check_count(name: str, value: object, least: int, most: float = 2**62) -> int:
    if isinstance(value, bool) or not isinstance(value, _NUMBERS) or not least <= value <= most or value != int(value):
        raise InputError(f"{name} must be a whole number from {least} to {most:.3g}, not {value!r}")
    return int(value)
