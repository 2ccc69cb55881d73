"""What ``templfit/engine/native.py`` describes, in Cython's terms, with vectors that know their bounds.

An overrun ends the process, since native code cannot raise and would go on with wrong numbers.
"""

import os
import sys
import traceback

import cython
from numpy import asarray

_OVERRUN = "Out of bounds on buffer access"  # Cython's words


def _stop(error):
    """Test runners capture the standard error, and lose it with the process. So they can name a file."""
    report = "templfit's engine stopped:\n" + "".join(traceback.format_exception(error))
    try:
        if path := os.environ.get("TEMPLFIT_OVERRUNS"):
            with open(path, "a", encoding="utf-8") as file:
                file.write(report)
        print(report, file=sys.stderr, flush=True)
    finally:
        os.abort()


def _stop_if_unraisable(event, arguments):
    if event == "sys.unraisablehook":
        unraisable = arguments[1]
        place = unraisable.object
        if isinstance(place, str) and place.startswith("templfit.engine.compiled."):
            unraisable.exc_value.add_note(f"in {place}")
            _stop(unraisable.exc_value)


# Unlike ``sys.unraisablehook`` itself, this cannot be replaced.
sys.addaudithook(_stop_if_unraisable)


def stop_if_overrun(error):
    if str(error).startswith(_OVERRUN):
        _stop(error)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def checked_start(start: cython.Py_ssize_t, stop: cython.Py_ssize_t, size: cython.Py_ssize_t) -> cython.Py_ssize_t:
    if not 0 <= start <= stop <= size:
        with cython.gil:
            raise IndexError(f"{_OVERRUN}: the slice {start}:{stop} of {size} numbers")
    return start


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
    checked_start(0, size, len(vector))
    return asarray(vector)[:size]
