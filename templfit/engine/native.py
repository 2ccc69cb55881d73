"""All that compiled code may use besides loops, arithmetic and ``math``.

These definitions state the meaning, for readers and type checkers. ``compiler/`` puts machine code in their place.

- ``int``, ``float`` and ``bool`` are machine numbers, and division by zero gives what it gives in NumPy.
- A ``Vector`` or an ``Index`` has one axis. A slice of it is a view. It has no ``len``, and no negative positions.
- A class lists its attributes with their types. Python can read those that are public, unless they are vectors.
- The members of an ``IntEnum`` are the numbers that they are given. Python imports the class from its own module.
- A ``native`` function cannot keep an object in a local variable, but can pass it on and use its attributes.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from templfit.base.arrays import Array

Vector = NDArray[np.float64]
Index = NDArray[np.intp]
Function = TypeVar("Function", bound=Callable[..., object])

without_gil = nullcontext()  # Other threads run during such a block, which may call only native functions.


def native(function: Function) -> Function:
    """It uses no Python object and raises nothing. Only compiled code can call it."""
    return function


def calls_python(function: Function) -> Function:
    """A native function can call it, and waits for the interpreter meanwhile. It must raise nothing."""
    return function


def as_vector(array: Array) -> Vector:
    """A view of contiguous floats, valid while the caller keeps the array."""
    return array.reshape(-1)


def as_index(array: Array) -> Index:
    """The same for integers."""
    return array.reshape(-1)


def as_array(vector: Vector, size: int) -> Array:
    """A view of the first numbers, for Python code."""
    return vector[:size]


def check_signals() -> None:
    """Raises KeyboardInterrupt if one is pending."""
