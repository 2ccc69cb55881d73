"""NumPy's interface on an array of another library, through the array API, so that one kernel serves CPU and GPU.

A NumPy operand is uploaded as needed. A function that is not listed here works on a copy that is brought back.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from templfit.base.arrays import Array
from templfit.base.errors import InputError, choose

DEVICES = ("cpu", "cuda", "torch")
_UFUNC_NAMES = {
    "absolute": "abs",
    "power": "pow",
    "invert": "bitwise_invert",
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
}
_SAME_NAME = ("abs", "all", "any", "max", "min", "sum", "moveaxis", "broadcast_to", "where", "stack", "einsum")


@dataclass(frozen=True)
class Device:
    xp: Any  # an array-API namespace, which also has bincount, einsum and indexing as in NumPy
    place: Any = None

    @staticmethod
    def named(name: str) -> "Device":
        """For "cuda", CuPy or else PyTorch; for "torch", PyTorch on the CPU."""
        library = "cupy" if choose("device", name, DEVICES) == "cuda" and find_spec("cupy") else "torch"
        if not find_spec(library) or not find_spec("array_api_compat"):
            raise InputError(
                f"the device {name!r} needs PyTorch or CuPy; from templfit's folder run: pip install '.[torch]'"
            )
        try:
            xp = import_module(f"array_api_compat.{library}")
            device = Device(xp, None if library == "cupy" else "cuda" if name == "cuda" else "cpu")
            device.upload(np.zeros(1))
        except (AssertionError, ImportError, RuntimeError) as error:
            raise InputError(f"the device {name!r} cannot be used: {str(error).splitlines()[0]}") from None
        return device

    def raw(self, item: Any) -> Any:
        """As the library takes it. A Python number becomes an array too, or PyTorch would make it single precision."""
        if isinstance(item, DeviceArray):
            return item.raw
        if isinstance(item, list | tuple):
            return type(item)(map(self.raw, item))
        if isinstance(item, np.ndarray | np.generic | float):
            return self.xp.asarray(np.array(item, order="C"), device=self.place)
        return item

    def upload(self, values: Any) -> "DeviceArray":
        return DeviceArray(self.raw(values), self)

    def dtype(self, kind: Any) -> Any:
        return getattr(self.xp, np.dtype(kind).name)


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(self, raw: Any, device: Device) -> None:
        self.raw, self.device = raw, device

    def _call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return DeviceArray(function(*self.device.raw(arguments), **options), self.device)

    def _method(self, name: str, *arguments: Any, **options: Any) -> Any:
        return self._call(getattr(self.device.xp, name), self, *arguments, **options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(
            self.raw.get()
            if hasattr(self.raw, "get")
            else self.raw.cpu().numpy()
            if hasattr(self.raw, "cpu")
            else self.raw,
            dtype,
        )

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        xp, name = self.device.xp, _UFUNC_NAMES.get(ufunc.__name__, ufunc.__name__)
        if not all(isinstance(item, DeviceArray | np.ndarray | np.generic | int | float) for item in inputs):
            return NotImplemented
        if (name, method) == ("multiply", "reduceat"):
            return _products(*inputs)
        if method != "__call__" or not hasattr(xp, name):
            return self.device.upload(getattr(ufunc, method)(*map(np.asarray, inputs), **options))
        operands = [self.device.raw(np.asarray(item) if isinstance(item, int) else item) for item in inputs]
        if any(own.dtype == xp.float64 for own in operands) or name == "divide":
            operands = [xp.astype(own, xp.float64, copy=False) for own in operands]
        elif not name.startswith(("bitwise", "logical")):
            operands = [xp.astype(own, xp.int64, copy=False) for own in operands]
        result = self._call(getattr(xp, name), *operands)
        if out is None:
            return result
        out[0][...] = result if (chosen := options.get("where", True)) is True else np.where(chosen, result, out[0])
        return out[0]

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        xp, name = self.device.xp, function.__name__
        if name in ("zeros", "ones", "empty"):
            kind = self.device.dtype(arguments[1] if len(arguments) > 1 else options.get("dtype") or float)
            return self._call(getattr(xp, name), arguments[0], dtype=kind, device=self.device.place)
        if name == "asarray":
            return self.device.upload(arguments[0])
        if name == "bincount":
            return self._call(
                lambda slots, weights: xp.bincount(slots, weights=weights, minlength=arguments[2]), *arguments[:2]
            )
        if name == "where":
            arguments = [
                arguments[0],
                *(self.device.upload(np.asarray(own)) if isinstance(own, int) else own for own in arguments[1:]),
            ]
        if name in (*_SAME_NAME, "concatenate", "solve"):
            return self._call(
                {"concatenate": xp.concat, "solve": xp.linalg.solve}.get(name) or getattr(xp, name),
                *arguments,
                **options,
            )
        if name == "count_nonzero":
            return int(xp.count_nonzero(self.raw))
        return function(*_downloaded(arguments), **options)

    def __getitem__(self, index: Any) -> Any:
        return self._call(operator.getitem, self, index)

    def __setitem__(self, index: Any, values: Any) -> None:
        values = self.device.raw(values if isinstance(values, DeviceArray) else np.asarray(values))
        self.raw[self.device.raw(index)] = self.device.xp.astype(values, self.raw.dtype, copy=False)

    def __len__(self) -> int:
        return len(self.raw)

    def __iter__(self) -> Any:
        return (self[k] for k in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.raw)

    def __getattr__(self, name: str) -> Any:
        if name in _SAME_NAME:
            return partial(self._method, name)
        if name.startswith("_") or name == "raw":
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    shape = property(lambda self: tuple(self.raw.shape))
    ndim = property(lambda self: self.raw.ndim)
    size = property(lambda self: int(np.prod(self.shape)))
    mT = property(lambda self: self.swapaxes(-1, -2))
    T = property(lambda self: self.transpose(*reversed(range(self.ndim))))

    def reshape(self, *shape: Any) -> Any:
        return self._method("reshape", tuple(map(int, shape[0] if isinstance(shape[0], tuple) else shape)))

    def ravel(self) -> Any:
        return self.reshape(self.size)

    def transpose(self, *axes: int) -> Any:
        return self._method("permute_dims", axes)

    def swapaxes(self, first: int, second: int) -> Any:
        return self._method("swapaxes", first, second)

    def diagonal(self, *axes: int) -> Any:
        view = self._method("diagonal", *axes)
        if isinstance(view.raw, np.ndarray):
            view.raw.flags.writeable = True
        return view

    def take(self, index: Any, axis: int | None = None, mode: str = "") -> Any:
        return self.ravel()[index] if axis is None else self[(*[slice(None)] * axis, index)]

    def repeat(self, counts: Any, axis: int) -> Any:
        return self._method("repeat", counts, axis=axis)

    def dot(self, other: Any) -> Any:
        return self @ other

    def astype(self, kind: Any, copy: bool = True) -> Any:
        return self._method("astype", self.device.dtype(kind), copy=copy)

    def copy(self) -> Any:
        return self._method("asarray", copy=True)


def _downloaded(item: Any) -> Any:
    if isinstance(item, list | tuple):
        return type(item)(map(_downloaded, item))
    return np.asarray(item) if isinstance(item, DeviceArray) else item


def _products(values: DeviceArray, starts: Any) -> Any:
    """``multiply.reduceat`` along axis 1, as a product over runs that are padded to one length."""
    starts = np.asarray(starts)
    lengths = np.diff(starts, append=values.shape[1])
    steps = np.arange(lengths.max(initial=0))
    inside = steps < lengths[:, None]
    padded: Any = np.where(inside, values[:, (starts[:, None] + steps) * inside], 1.0)
    return padded._method("prod", axis=2)
