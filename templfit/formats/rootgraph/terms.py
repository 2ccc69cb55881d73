"""Names and numbers as the parts of formulas."""

import re
from collections.abc import Iterable

from templfit.base.errors import InputError
from templfit.expression import quote

NameOrNumber = str | float

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def is_number(given: NameOrNumber) -> bool:
    """ROOT writes some numbers as strings."""
    return not isinstance(given, str) or bool(_NUMBER.fullmatch(given))


def term(given: NameOrNumber) -> str:
    """An argument as a part of a formula."""
    return f"({float(given)!r})" if is_number(given) else quote(str(given))


def argument(given: NameOrNumber) -> str | float:
    """An argument as one of a pdf."""
    return float(given) if is_number(given) else quote(str(given))


def all_weights(coefficients: Iterable[str], count: int) -> list[str]:
    """Of terms. If one is missing, it is what the others leave of 1."""
    weights = list(coefficients)
    if len(weights) == count - 1:
        weights.append(f"({' - '.join(['1', *weights])})")
    if len(weights) != count:
        raise InputError(f"{count} parts need {count} or {count - 1} coefficients")
    return weights


def polynomial(x: str, coefficients: Iterable[str]) -> str:
    """Of terms, from the power 0 on."""
    constant, *others = coefficients
    powers = [f"{coefficient} * {x}^{power}" for power, coefficient in enumerate(others, 1)]
    return " + ".join([constant, *powers])
