"""What ``templfit/engine/native.py`` describes, in Cython's terms, with vectors as bare addresses."""

import cython
from cython.cimports.cpython import buffer
from cython.cimports.cpython.memoryview import PyMemoryView_FromMemory
from numpy import frombuffer


@cython.cfunc
def _address(array, codes: bytes) -> cython.p_void:
    view = cython.declare(cython.Py_buffer)
    buffer.PyObject_GetBuffer(array, cython.address(view), buffer.PyBUF_C_CONTIGUOUS | buffer.PyBUF_FORMAT)
    is_right = view.itemsize == 8 and view.format[0] in codes
    address = view.buf
    buffer.PyBuffer_Release(cython.address(view))
    if not is_right:
        raise TypeError(f"compiled code cannot take an array of {array.dtype} here")
    return address


@cython.cfunc
def as_vector(array) -> cython.p_double:
    return cython.cast(cython.p_double, _address(array, b"d"))


@cython.cfunc
def as_index(array) -> cython.pointer[cython.Py_ssize_t]:
    return cython.cast(cython.pointer[cython.Py_ssize_t], _address(array, b"lqn"))


@cython.cfunc
def as_array(vector: cython.p_double, size: cython.Py_ssize_t):
    return frombuffer(PyMemoryView_FromMemory(cython.cast(cython.p_char, vector), 8 * size, buffer.PyBUF_WRITE))
