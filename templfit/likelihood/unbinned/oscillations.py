"""Whether a fitted frequency is beyond doubt. Few events can show that, while a sweep would take them all."""

from collections.abc import Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.events import Events
from templfit.likelihood.sweeps import along
from templfit.likelihood.unbinned.channel import EventChannel

_FIRST_EVENTS = 800
_GROWTH = 4
_HINT = 4.0  # sigmas: the residuals show an oscillation at another frequency
_CLEAR = 50.0  # in -ln L. An oscillation that costs this much to detune is stronger than any that gave no hint.


def is_beyond_doubt(
    fitted: Sequence[tuple[EventChannel, Events]], x: Array, position: int, values: Array, reach: float
) -> bool:
    """Whether the parameter at ``position`` has no other minimum within reach near any of the ``values``."""
    fitted = [(channel, events) for channel, events in fitted if position in channel.compiled.positions]
    total = sum(len(events) for _, events in fitted)
    points = along(x, position, values)
    # Asimov data are a quadrature rule, which has no sample.
    is_asimov = any(events.origin is not None for _, events in fitted)
    stride = 1 if is_asimov else max(total // _FIRST_EVENTS, 1)
    while total:
        sample = [(channel, events[::stride]) for channel, events in fitted]
        rises, hints = _compared(sample, x, points)
        if not np.abs(hints).max() < _HINT:
            return False
        if rises.max() > _CLEAR and _low_dips(rises, _CLEAR / 2 + reach) == 1:
            return True
        if stride == 1:
            break
        stride = max(stride // _GROWTH, 1)
    return False


def _compared(sample: Sequence[tuple[EventChannel, Events]], x: Array, points: Array) -> tuple[Array, Array]:
    """For each point: how much higher -ln L is than at ``x``, and how significant an admixture of its pdf is."""
    weights = np.concatenate([events.every_weight() for _, events in sample])

    def logarithms(point: Array) -> Array:
        return np.concatenate([channel.every_log(point, events) for channel, events in sample])

    at_fit = logarithms(x)
    rises = np.empty(len(points))
    hints = np.empty(len(points))
    for k, point in enumerate(points):
        changes = logarithms(point) - at_fit
        scores = weights * np.expm1(changes)
        rises[k] = -weights @ changes
        hints[k] = scores.sum() / (np.linalg.norm(scores) or 1.0)
    return rises, hints


def _low_dips(rises: Array, limit: float) -> int:
    padded = np.pad(rises, 1, constant_values=np.inf)
    is_dip = (rises < padded[:-2]) & (rises <= padded[2:])
    return int(np.count_nonzero(is_dip & (rises < rises.min() + limit)))
