"""A likelihood that is evaluated on a device. The minimiser stays on the host, and only vectors pass between them."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.device import Device, DeviceArray
from templfit.base.errors import InputError
from templfit.likelihood.data import Data

_WIDER = 100  # A GPU takes this many times the points that fit a CPU's cache.
_ON_THE_HOST = ("workspace", "parameters", "far_screen", "observed", "formulas", "named_formulas")


class Offloaded:
    def __init__(self, model: Any, device: Device | str) -> None:
        device = Device.named(device) if isinstance(device, str) else device
        if model.event_channels or any("pdf" in s.spec for c in model.workspace.channels for s in c.samples):
            raise InputError(f"{model.source}: a model with pdfs runs only on the CPU")
        self.model, self.device, self.batch_size = model, device, _WIDER * model.batch_size
        self._kernel = _uploaded(model, device, {})

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "model"), name)

    def evaluate(self, x: Array, data: Data, softness: float = 0.0) -> Any:
        there: Any = self.device.upload
        data = replace(data, counts=there(data.counts), auxiliary=there(data.auxiliary))
        return _Remote(self._kernel.evaluate(there(x), data, float(softness)), self.device)


def _uploaded(item: Any, device: Device, done: dict[int, Any]) -> Any:
    """A copy of a model with its tables on the device."""
    if isinstance(item, np.ndarray):
        return device.upload(item)
    if type(item) in (list, tuple):
        return type(item)(_uploaded(own, device, done) for own in item)
    if type(item).__module__.startswith("templfit.") and id(item) not in done:
        other = done[id(item)] = copy.copy(item)
        vars(other).update(
            {key: _uploaded(own, device, done) for key, own in vars(item).items() if key not in _ON_THE_HOST}
        )
    return done.get(id(item), copy.copy(item) if isinstance(item, dict) else item)


class _Remote:
    """An evaluation, curvature or factorisation on the device, which takes and gives NumPy arrays."""

    def __init__(self, item: Any, device: Device) -> None:
        self._item, self._device = item, device

    def _fetched(self, item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(self._fetched, item))
        if isinstance(item, DeviceArray):
            return np.asarray(item)
        return item if isinstance(item, np.ndarray | list | None) else _Remote(item, self._device)

    def __getattr__(self, name: str) -> Any:
        found = self._fetched(getattr(self._item, name))
        setattr(self, name, found)
        return found

    def __call__(self, *arguments: Any) -> Any:
        return self._fetched(
            self._item(*(self._device.upload(own) if isinstance(own, np.ndarray) else own for own in arguments))
        )

    def __getitem__(self, rows: Array) -> Any:
        return self._fetched(self._item[rows])
