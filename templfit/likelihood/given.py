"""Counts that a user gives by channel."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from templfit.base.arrays import Array
from templfit.base.errors import InputError, suggest
from templfit.likelihood.counts import Bins


def given_counts(by_channel: Mapping[str, ArrayLike], bins: Bins, observed: Array) -> Array:
    """[1, bins]: the ``observed`` counts, with those of the named channels replaced."""
    counts = observed.copy()
    for name, values in by_channel.items():
        if name not in bins.channels:
            raise InputError(f"there is no channel {name!r}{suggest(name, bins.channels)}")
        if np.ma.is_masked(values):
            raise InputError(f"the data of channel {name!r} have masked entries; leave bins out with mask=")
        target = counts[0, bins.channels[name]]
        numbers = _as_numbers(values)
        if numbers is None or numbers.size != target.size:
            raise InputError(f"the data of channel {name!r} must be {target.size} numbers")
        target[:] = numbers.ravel()
    return counts


def _as_numbers(values: ArrayLike) -> Array | None:
    try:
        return None if np.asarray(values).dtype == bool else np.asarray(values, float)
    except (TypeError, ValueError):
        return None
