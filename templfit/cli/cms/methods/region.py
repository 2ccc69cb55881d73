"""MultiDimFit's points on the edge of the joint region of its selected parameters."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

import templfit
from templfit.base import normal
from templfit.base.errors import FitError, InputError
from templfit.cli.cms.methods.fitting import Ends, intervals
from templfit.cli.cms.methods.multidim_rows import Fits
from templfit.edit.configure import Changes, with_changes

_ON_EDGE = 2e-3  # in -2 ln L: a fit at the end of an interval is no further from the level


class Region:
    def __init__(self, fits: Fits, selected: Sequence[str], freedom: int) -> None:
        self._fits = fits
        self._selected = selected
        self._freedom = freedom
        self._level = float(chdtri(freedom, 1 - fits.job.options.cl))

    def add_box(self) -> dict[str, Ends]:
        """A row at the lowest and at the highest value of each parameter."""
        fits = self._fits
        box = intervals(fits.job.model, fits.data, fits.best, self._selected, _cl_of(self._level), fits.held)
        for name, ends in box.items():
            if not np.isfinite(ends).all():
                raise FitError(f"the region has no end in {name}")
            fits.add_profile_rows(fits.profile({name: np.array(ends)}), fits.best.twice_nll, self._freedom)
        return box

    def add_contour(self, steps: int, chosen: range) -> None:
        """After the box, the two ends in the first parameter at heights that would be evenly spread on a circle."""
        if len(self._selected) != 2:
            raise InputError(f"--algo contour2d needs 2 parameters, and has {len(self._selected)}")
        low, high = self.add_box()[self._selected[1]]
        for step in chosen:
            self._add_chord((high + low) / 2 + (high - low) / 2 * math.cos(step * math.pi / steps))

    def _add_chord(self, height: float) -> None:
        fits = self._fits
        across, up = self._selected
        model = with_changes(fits.job.workspace, Changes({up: height}, {up: True})).model()
        data = model.data(fits.data)
        lowest = templfit.fit(model, data=data, fixed=fits.held, start=fits.best.as_start() | {up: height})
        room = self._level - (lowest.twice_nll - fits.best.twice_nll)
        ends = Ends(lowest.values[across], lowest.values[across])
        if room > _ON_EDGE:
            ends = intervals(model, data, lowest, [across], _cl_of(room), fits.held)[across]
        points = fits.profile({across: np.array([ends.high, ends.low]), up: np.full(2, height)})
        inside = fits.best.twice_nll + self._level - _ON_EDGE
        crossings = [(point, twice_nll) for point, twice_nll in points if not twice_nll < inside]  # A bound is none.
        fits.add_profile_rows(crossings, fits.best.twice_nll, self._freedom)


def _cl_of(rise: float) -> float:
    """Of the interval of one parameter that ends at this rise of -2 ln L."""
    return 1 - normal.chi_square_tail(rise, 1)
