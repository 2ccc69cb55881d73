"""Checks of numbers that a caller gives."""

import numpy as np

from templfit.base.errors import InputError


def check_number(name: str, value: object, low: float = -np.inf, high: float = np.inf) -> float:
    """``value``, if it is a number strictly between the two."""
    if isinstance(value, bool) or not isinstance(value, int | float | np.number) or not low < value < high:
        limits = []
        if low > -np.inf:
            limits.append(f" above {low:g}")
        if high < np.inf:
            limits.append(f" below {high:g}")
        raise InputError(f"{name} must be a finite number{' and'.join(limits)}, not {value!r}")
    return float(value)


def check_count(name: str, value: object, least: int, most: float = 2**62) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float | np.number)
        or not least <= value <= most
        or value != int(value)
    ):
        raise InputError(f"{name} must be a whole number from {least} to {most:.3g}, not {value!r}")
    return int(value)
