"""The cumulative distribution of a channel with one observable."""

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.jets import plain
from templfit.likelihood.events import Events, within
from templfit.likelihood.unbinned.channel import EventChannel

_CELLS_AT_ONCE = 2000  # Each may need a quadrature.


def cumulative(channel: EventChannel, x: Array, events: Events) -> Array:
    """For each event, the part of the pdf in the fit ranges that lies below it."""
    ((name, observable),) = channel.observables.items()
    spans = channel.ranges.get(name, [(observable.low, observable.high)])
    edges = np.union1d(events.columns[name], np.ravel(spans))
    lows = edges[:-1]
    highs = edges[1:]
    fitted = np.flatnonzero(within({name: (lows + highs) / 2}, {name: spans}))
    scope = channel.compiled.scope(x)
    below = np.zeros(len(edges))
    for first in range(0, len(fitted), _CELLS_AT_ONCE):
        cells = fitted[first : first + _CELLS_AT_ONCE]
        below[cells + 1] = plain(channel.expected_in(scope, events, {name: (lows[cells], highs[cells])}))
    below = below.cumsum()
    parts: Array = below[np.searchsorted(edges, events.columns[name])] / below[-1]
    return parts
