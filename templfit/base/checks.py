"""Checks of numbers that a caller gives."""

from typing import Any

import numpy as np

from templfit.base.errors import InputError


def check_number(name: str, value: Any, low: float = -np.inf, high: float = np.inf) -> float:
    """``value``, if it is a number strictly between the two."""
    if isinstance(value, bool) or not isinstance(value, int | float | np.number) or not low < value < high:
        limits = " and".join([f" above {low:g}"] * (low > -np.inf) + [f" below {high:g}"] * (high < np.inf))
        raise InputError(f"{name} must be a finite number{limits}, not {value!r}")
    return float(value)


def check_count(name: str, value: Any, least: int, most: float = 2**62) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float | np.number)
        or not least <= value <= most
        or value != int(value)
    ):
        raise InputError(f"{name} must be a whole number from {least} to {most:.3g}, not {value!r}")
    return int(value)
