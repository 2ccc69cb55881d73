"""Values, intervals and the pieces of a region, in words."""

from collections.abc import Sequence

import numpy as np

from templfit.base.tables import distinct_digits, error_digits, significant, with_error
from templfit.infer.regions import Piece

_MOST_LISTED = 4


def with_minus(text: str) -> str:
    """Numbers with the sign that the axes have, in place of a hyphen."""
    return text.replace("-", "\N{MINUS SIGN}")


def value_text(value: float, error: float) -> str:
    return "blinded" if np.isnan(value) else with_minus(with_error(value, error))


def p_text(p_value: float, is_bound: bool) -> str:
    return f"{'<' if is_bound else '='} {significant(p_value)}"


def interval_text(value: float, pieces: Sequence[Piece]) -> str:
    if len(pieces) != 1:
        return with_minus(f"{significant(value)} in ") + ", ".join(piece_texts(pieces))
    ((low, high),) = pieces
    down = abs(value - low)
    up = abs(high - value)
    digits = error_digits(min((error for error in (down, up) if error > 0), default=1.0))
    return with_minus(f"{value:z.{digits}f}  -{down:.{digits}f}  +{up:.{digits}f}")


def piece_texts(pieces: Sequence[Piece]) -> list[str]:
    """One text for each of the first pieces, with the digits that tell all ends apart. An infinite end is open."""
    digits = distinct_digits(end for piece in pieces for end in piece)
    texts = [with_minus(_piece_text(low, high, digits)) for low, high in pieces]
    if len(texts) > _MOST_LISTED:
        return [*texts[: _MOST_LISTED - 1], f"and {len(texts) - _MOST_LISTED + 1} more"]
    return texts


def _piece_text(low: float, high: float, digits: int) -> str:
    if np.isfinite(low) and np.isfinite(high):
        return f"{significant(low, digits)} to {significant(high, digits)}"
    if np.isfinite(low):
        return f"> {significant(low, digits)}"
    return f"< {significant(high, digits)}" if np.isfinite(high) else "no end found"
