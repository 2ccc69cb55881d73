"""Large dense matrices, for which LAPACK beats plain loops. Each is square and flat, and is changed in place.

Only upper triangles count. Stored row after row, those are the lower triangles of Fortran.
SciPy's wrappers for Python hold the GIL, so its routines for Cython are called, through ctypes, which releases it.
"""

import ctypes
import math
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_double, c_int, c_void_p, py_object
from importlib import import_module

import numpy as np

from templfit.base.arrays import Array
from templfit.base.threads import blas_limit

_LOWER = b"L"
_NOT_TRANSPOSED = b"N"
_INT = POINTER(c_int)
_FLOAT = POINTER(c_double)
_MATRIX = np.ctypeslib.ndpointer(np.float64, flags=("C_CONTIGUOUS", "WRITEABLE"))

_capsule_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_address = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


def _routine(library: str, name: str, *argument_types: type) -> Callable[..., None]:
    capsule = import_module(f"scipy.linalg.cython_{library}").__pyx_capi__[name]
    return ctypes.CFUNCTYPE(None, *argument_types)(_capsule_address(capsule, _capsule_name(capsule)))


_dpotrf = _routine("lapack", "dpotrf", c_char_p, _INT, _MATRIX, _INT, _INT)
_dpotri = _routine("lapack", "dpotri", c_char_p, _INT, _MATRIX, _INT, _INT)
_dpotrs = _routine("lapack", "dpotrs", c_char_p, _INT, _INT, _MATRIX, _INT, _MATRIX, _INT, _INT)
_dsyrk = _routine("blas", "dsyrk", c_char_p, c_char_p, _INT, _INT, _FLOAT, _MATRIX, _INT, _FLOAT, _MATRIX, _INT)
blas_limit.cover_scipy()


def _width(matrix: Array) -> c_int:
    return c_int(math.isqrt(matrix.size))


def factorise(matrix: Array) -> bool:
    """Whether it is positive definite."""
    width = _width(matrix)
    failure = c_int()
    _dpotrf(_LOWER, width, matrix, width, failure)
    return not failure.value and bool(matrix[-1] > 0)


def invert(factor: Array) -> None:
    width = _width(factor)
    _dpotri(_LOWER, width, factor, width, c_int())


def solve(factor: Array, rows: Array) -> None:
    """Each row is a right-hand side."""
    width = _width(factor)
    _dpotrs(_LOWER, width, c_int(rows.size // width.value), factor, width, rows, width, c_int())


def add_outer_products(matrix: Array, rows: Array, weights: Array) -> None:
    width = _width(matrix)
    scaled = rows.reshape(len(weights), width.value) * np.sqrt(np.abs(weights))[:, None]
    is_negative = weights < 0
    for sign, part in ((1.0, scaled[~is_negative]), (-1.0, scaled[is_negative])):
        if len(part):
            _dsyrk(
                _LOWER,
                _NOT_TRANSPOSED,
                width,
                c_int(len(part)),
                c_double(sign),
                part,
                width,
                c_double(1.0),
                matrix,
                width,
            )
