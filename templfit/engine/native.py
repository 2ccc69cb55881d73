"""All that compiled code may use besides loops, arithmetic and ``math``.

These definitions state the meaning, for readers and type checkers. ``compiler/`` puts machine code in their place.

- ``int``, ``float`` and ``bool`` are machine numbers, and division by zero gives what it gives in NumPy.
- A ``Vector`` or an ``Index`` has one axis. It has no ``len``, and no negative positions.
  Native code can slice it, within its bounds and without a step, and gets a view.
- A class lists its attributes with their types. Python can read those that are public, unless they are vectors.
- The members of an ``IntEnum`` are the numbers that they are given. Python imports the class from its own module.
- A ``dataclass`` is a table: Python can read all its fields, and it can be sent to another process.
- A ``native`` function cannot keep an object in a local variable, but can pass it on and use its attributes.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Protocol, Self, TypeVar, overload

import numpy as np

from templfit.base.arrays import Array

Number = TypeVar("Number", int, float)
Function = TypeVar("Function", bound=Callable[..., object])

without_gil = nullcontext()  # Other threads run during such a block, which may call only native functions.


class _Numbers(Protocol[Number]):
    @overload
    def __getitem__(self, position: int, /) -> Number: ...

    @overload
    def __getitem__(self, part: slice, /) -> Self: ...

    def __setitem__(self, position: int, value: Number, /) -> None: ...

    def __array__(self) -> Array:
        """Outside compiled code, the field of a table is the array that it was given."""


Vector = _Numbers[float]
Index = _Numbers[int]


def native(function: Function) -> Function:
    """It uses no Python object and raises nothing. Only compiled code can call it."""
    return function


def calls_python(function: Function) -> Function:
    """A native function can call it, and waits for the interpreter meanwhile. It must raise nothing."""
    return function


def registers(size: int) -> Vector:
    """Room for a few numbers, which loops of constant length keep in the processor. It cannot be passed on."""
    return np.empty(size)


def bits_of(number: float) -> int:
    """The integer that has the same 64 bits."""
    return int(np.float64(number).view(np.int64))


def from_bits(bits: int) -> float:
    return float(np.int64(bits).view(np.float64))


def as_vector(array: Array) -> Vector:
    """A view of contiguous floats, valid while the caller keeps the array."""
    return array.reshape(-1)


def as_index(array: Array) -> Index:
    """The same for integers."""
    return array.reshape(-1)


def as_array(vector: Vector, size: int) -> Array:
    """A view of the first numbers, for Python code."""
    return np.asarray(vector[:size])
