"""Formulas with their corners and steps rounded, so that Newton's method can reach a minimum that lies on one."""

import numpy as np

from templfit.expression.functions import Function, sqrt, square, tanh, where
from templfit.expression.jets import Numeric, plain
from templfit.expression.operations import OPERATIONS


def softened(operation: str, *arguments: Numeric, softness: float) -> Numeric:
    """An operation of the grammar, smoothed over a distance of ``softness``. Truths then lie between 0 and 1."""
    exact: Function = OPERATIONS[operation].function
    match operation, arguments:
        case "abs", [x]:
            return _abs(x, softness)
        case "max", [a, b]:
            return (a + b + _abs(a - b, softness)) / 2
        case "min", [a, b]:
            return (a + b - _abs(a - b, softness)) / 2
        case (">" | ">=", [high, low]) | ("<" | "<=", [low, high]):
            hard = exact(*arguments)
            soft = (1 + tanh((high - low) / softness)) / 2
            # A switch that is held exactly on its step keeps its side.
            return where((plain(high) < plain(low)) | (plain(high) > plain(low)), soft, hard)
        case "&&", [a, b]:
            return a * b
        case "||", [a, b]:
            return a + b - a * b
        case "!", [a]:
            return 1 - a
        case "?:", [share, if_true, if_false]:
            mixed = share * if_true + (1 - share) * if_false
            return where(np.isfinite(plain(mixed)), mixed, where(plain(share) > 0.5, if_true, if_false))
        case "floor" | "ceil" | "trunc" | "rint", [x]:
            return _rounded(operation, x, softness)
        case "fmod", [a, b]:
            return a - b * _rounded("trunc", a / b, softness)
    return exact(*arguments)


def _abs(x: Numeric, softness: float) -> Numeric:
    return sqrt(square(x) + softness**2)


def _rounded(operation: str, x: Numeric, softness: float) -> Numeric:
    rounding = OPERATIONS[operation].function
    offset = 0.5 if operation == "rint" else 0.0
    step = np.rint(plain(x) - offset) + offset  # the nearest place where it can jump
    below = rounding(step - 0.25)
    above = rounding(step + 0.25)
    share = (1 + tanh((x - step) / softness) / np.tanh(0.5 / softness)) / 2
    return where(plain(x) == step, rounding(step), below + (above - below) * share)
