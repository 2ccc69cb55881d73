"""Complex numbers in a trace, as pairs of real values."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from templfit.engine.compiled import Recording, UntraceableError
from templfit.likelihood.tape.error_functions import complex_erfcx


def _operator(name: str, reflected: bool = False) -> Callable[["TracedComplex", Any], Any]:
    return lambda a, b: a.trace.by_name(name, (b, a) if reflected else (a, b))


class TracedComplex:
    """Each part is a value of the trace, or a constant."""

    __slots__ = ("imag", "real", "trace")

    def __init__(self, trace: Recording, real: Any, imag: Any) -> None:
        self.trace = trace
        self.real = real
        self.imag = imag

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("multiply")
    __sub__ = _operator("subtract")
    __rsub__ = _operator("subtract", reflected=True)
    __truediv__ = _operator("divide")
    __rtruediv__ = _operator("divide", reflected=True)
    __pow__ = _operator("power")

    def __neg__(self) -> "TracedComplex":
        return TracedComplex(self.trace, -self.real, -self.imag)

    def __abs__(self) -> Any:
        return np.hypot(self.real, self.imag)

    def __eq__(self, other: object) -> bool:
        raise UntraceableError("a comparison of complex numbers")

    def __bool__(self) -> bool:
        raise UntraceableError("the truth of a complex number")

    def __array__(self, *_: object, **__: object) -> Any:
        raise UntraceableError("a plain array")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **options: object) -> Any:
        return self.__array_function__(ufunc if method == "__call__" else np.ufunc, (), inputs, options)

    def __array_function__(
        self, function: Any, _: object, inputs: Iterable[object], options: Mapping[str, object]
    ) -> Any:
        if options:
            raise UntraceableError(f"this use of the function {function.__name__!r}")
        return self.trace.by_name(function.__name__, tuple(inputs))


def is_complex(item: object) -> bool:
    return isinstance(item, (TracedComplex, complex)) or (isinstance(item, np.ndarray) and item.dtype.kind == "c")


def _add(trace: Recording, a: Any, b: Any) -> TracedComplex:
    return TracedComplex(trace, a.real + b.real, a.imag + b.imag)


def _multiply(trace: Recording, a: Any, b: Any) -> TracedComplex:
    real = _times(a.real, b.real) - _times(a.imag, b.imag)
    return TracedComplex(trace, real, _times(a.real, b.imag) + _times(a.imag, b.real))


def _times(a: Any, b: Any) -> Any:
    """A part that a number lacks costs nothing."""
    if (isinstance(a, (float, int)) and a == 0) or (isinstance(b, (float, int)) and b == 0):
        return 0.0
    return a * b


def _divide(trace: Recording, a: Any, b: Any) -> TracedComplex:
    if not is_complex(b):
        return _multiply(trace, a, 1 / b)
    scale = 1 / (b.real * b.real + b.imag * b.imag)
    return _multiply(trace, a, TracedComplex(trace, b.real * scale, b.imag * -scale))


def _power(trace: Recording, base: Any, exponent: Any) -> TracedComplex:
    if not (isinstance(exponent, (float, int)) and exponent == 2):
        raise UntraceableError("a complex power")
    return _multiply(trace, base, base)


def _exp(trace: Recording, z: Any) -> TracedComplex:
    size = np.exp(z.real)
    return TracedComplex(trace, size * np.cos(z.imag), size * np.sin(z.imag))


def _where(trace: Recording, condition: Any, a: Any, b: Any) -> TracedComplex:
    return TracedComplex(trace, np.where(condition, a.real, b.real), np.where(condition, a.imag, b.imag))


def _erfcx(trace: Recording, z: Any) -> Any:
    if np.any(z.real < 0):
        raise UntraceableError("the function 'erfcx' in the left half plane")
    return complex_erfcx(z)


COMPLEX_RULES: dict[str, Callable[..., Any]] = {
    "add": _add,
    "subtract": lambda trace, a, b: _add(trace, a, -b),
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "negative": lambda trace, z: -z,
    "square": lambda trace, z: z * z,
    "absolute": lambda trace, z: abs(z),
    "real": lambda trace, z: z.real,
    "imag": lambda trace, z: z.imag,
    "conjugate": lambda trace, z: TracedComplex(trace, z.real, -z.imag),
    "ndim": lambda trace, z: 1,
    "exp": _exp,
    "where": _where,
    "erfcx": _erfcx,
    "wofz": lambda trace, z: _erfcx(trace, TracedComplex(trace, z.imag, -z.real)),
}
