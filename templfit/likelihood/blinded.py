"""What a model states to be blinded, and the guards that keep it out of the model's own data and values.

What results may show of it is decided in ``infer/blinding.py``.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.likelihood.counts import Bins
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.selection import Selection, select


@dataclass(frozen=True, eq=False)
class Blinded:
    parameters: Array  # a flag for each parameter whose fitted value no result may show
    data: Selection  # Real data are blank there.

    @classmethod
    def by_name(
        cls, names: Sequence[str], parameters: Parameters, bins: Bins, unbinned: Sequence[str], source: str
    ) -> Self:
        """A name that is both a parameter's and a channel's blinds both."""
        of_parameters = parameters.present(names)
        flags = np.zeros(parameters.size, bool)
        flags[parameters.positions(of_parameters)] = True
        channels = {*bins.channels, *unbinned}
        of_data = [name for name in names if name in channels or name not in of_parameters]
        return cls(flags, select(of_data, bins, unbinned, "channel or parameter", source))

    def refuse_given(self, channels: Iterable[str], bins: Bins) -> None:
        """Data that a user gives by channel count as real."""
        for name in channels:
            if name in self.data.events or (name in bins.channels and self.data.bins[bins.channels[name]].any()):
                raise InputError(f"channel {name!r} is blinded, so it takes only simulated data")

    def refuse_real_value(self, source: str) -> None:
        """Values of the likelihood of real data would trace out where its minimum is."""
        if self.parameters.any():
            raise InputError(f"{source}: -2 ln L would reveal a blinded parameter; use Asimov data")
