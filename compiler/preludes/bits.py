"""The part of ``templfit/engine/native.py`` that is the same for both forms of vectors."""

import cython
from cython.cimports.libc.string import memcpy


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def bits_of(number: cython.double) -> cython.Py_ssize_t:
    bits: cython.Py_ssize_t = 0
    memcpy(cython.address(bits), cython.address(number), 8)
    return bits


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def from_bits(bits: cython.Py_ssize_t) -> cython.double:
    number: cython.double = 0
    memcpy(cython.address(number), cython.address(bits), 8)
    return number
