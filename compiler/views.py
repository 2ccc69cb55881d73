"""What ``templfit/engine/native.py`` describes, in Cython's terms, with vectors that know their bounds."""

import cython
from numpy import asarray


@cython.cfunc
def _flat(array):
    """Cython has no view that is read-only or not, as the array is. Read-only ones are not written to."""
    if not array.flags.c_contiguous:
        raise ValueError("compiled code needs a contiguous array")
    return array.reshape(-1) if array.flags.writeable else array.flatten()


@cython.cfunc
def as_vector(array) -> cython.double[::1]:
    return _flat(array)


@cython.cfunc
def as_index(array) -> cython.Py_ssize_t[::1]:
    return _flat(array)


@cython.cfunc
def as_array(vector: cython.double[::1], size: cython.Py_ssize_t):
    if size > len(vector):
        raise IndexError("a view beyond the end of a vector")
    return asarray(vector)[:size]
