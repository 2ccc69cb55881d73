"""Where the arithmetic of events differs from that of floats: in 64-bit words, and in weights of 0."""

from collections.abc import Callable

import numpy as np

from templfit.base.arrays import Array
from templfit.expression import OPERATIONS

Arithmetic = Callable[..., Array]  # takes an operation's name, and its operands

_LARGEST_EXACT = 2**53  # of the whole numbers in a float
_ON_WORDS: dict[str, Arithmetic] = {
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "<<": np.left_shift,
    ">>": np.right_shift,
    "~": np.invert,
    "fmod": np.fmod,
    "trunc": np.positive,
}


def as_operand(stored: Array) -> Array:
    """Floats, unless they would lose bits, as of a trigger word or a hashed event number."""
    is_word = stored.dtype.kind in "iu" and stored.dtype.itemsize == 8 and stored.size
    if is_word and max(int(stored.max()), -int(stored.min())) > _LARGEST_EXACT:
        return stored
    return stored.astype(float, copy=False)


def keeping_bits(operation: str, *operands: Array) -> Array:
    word_types = [operand.dtype for operand in operands if operand.dtype.kind in "iu"]
    if word_types and operation in _ON_WORDS:
        return _ON_WORDS[operation](*(_as_word(operand, word_types[0]) for operand in operands))
    result: Array = OPERATIONS[operation].function(*(operand.astype(float, copy=False) for operand in operands))
    return np.asarray(result)


def _as_word(operand: Array, word_type: np.dtype[np.integer]) -> Array:
    """A negative mask, such as ~2, has its upper bits set."""
    return np.where(operand < 0, operand.astype(np.int64).astype(word_type), operand.astype(word_type))


def keeping_zeros(operation: str, *operands: Array) -> Array:
    """0 stays 0 when it is multiplied or divided by anything, as the weight of an event should."""
    result = keeping_bits(operation, *operands)
    if operation == "*":
        return np.where((operands[0] == 0) | (operands[1] == 0), 0.0, result)
    if operation == "/":
        return np.where(operands[0] == 0, 0.0, result)
    return result
