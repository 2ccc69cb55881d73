"""The constraints of staterror and shapesys, whose widths are the root of summed variances over summed yields."""

import numpy as np

from templfit.base.arrays import Array, joined
from templfit.base.errors import InputError
from templfit.engine.compiled import deviances
from templfit.likelihood.model import Model
from templfit.likelihood.response.grid import CellGrid, Variables
from templfit.model.modifiers.gammas import Gammas


class Widths:
    """On Asimov data, the term of each such constraint is proportional to 1 / width^2, whatever its kind."""

    def __init__(self, model: Model, grid: CellGrid, variables: Variables) -> None:
        self._constraints = model.constraints
        self._size = grid.size
        settings = model.workspace.parameter_settings
        stated = {setting.name for setting in settings if setting.sigmas or setting.factors}
        carriers = [
            (strip, modifier)
            for strip in grid.strips
            for modifier in strip.sample.others
            if isinstance(modifier, Gammas) and modifier.name not in stated
        ]
        for name in dict.fromkeys(modifier.name for _, modifier in carriers):
            _check_plain(model, name)
        lengths = [strip.channel.bins for strip, _ in carriers]
        cells = joined([np.arange(strip.cells.start, strip.cells.stop) for strip, _ in carriers], int)
        offsets = [variables.first_of(modifier.name, strip.channel) - strip.cells.start for strip, modifier in carriers]
        gammas = cells + np.repeat(np.array(offsets, int), lengths)
        variances = np.square([error for _, modifier in carriers for error in modifier.data], dtype=float)
        summed_variances = np.bincount(gammas, variances)[gammas]
        summed_yields = np.bincount(gammas, grid.nominals[cells])[gammas]

        has_error = (summed_variances > 0) & np.isfinite(self._constraints.widths[gammas])
        # An error on no yield has no effect, but the first events bring in all of it.
        self.jumps = np.bincount(cells, has_error & (summed_yields == 0), grid.size) > 0
        follows = has_error & (summed_yields != 0)
        self._cells = cells[follows]
        self._gammas = gammas[follows]
        self._log_slopes = np.array([-1 / summed_yields[follows], variances[follows] / summed_variances[follows]])

    def of_value(self, x: Array, truth: Array) -> Array:
        """[2, cells], as ``Prediction.pull_back``: for the constraints' -ln L at x, on the Asimov data of ``truth``."""
        constraints = self._constraints
        counted = constraints.counted
        pulls = x - truth
        pulls[constraints.lognormal] = np.log(x / truth)[constraints.lognormal]
        terms = np.square(pulls / constraints.sigmas) / 2
        terms[counted] = constraints.rates * deviances(x[counted], truth[counted], 0.0, 0.0)
        return self._pull_back(terms)

    def of_curvature(self, direction: Array, truth: Array) -> Array:
        """The same for their curvature along a direction, at ``truth``."""
        constraints = self._constraints
        curvatures = constraints.sigmas**-2
        curvatures[constraints.lognormal] /= np.square(truth[constraints.lognormal])
        curvatures[constraints.counted] = constraints.rates / truth[constraints.counted]
        return self._pull_back(np.where(direction == 0, 0.0, curvatures * np.square(direction)))

    def _pull_back(self, terms: Array) -> Array:
        of_log_widths = -2 * terms[self._gammas]
        return np.array([np.bincount(self._cells, of_log_widths * row, self._size) for row in self._log_slopes], float)


def _check_plain(model: Model, name: str) -> None:
    parameter = model.parameters.sets[name]
    positions = model.parameters.positions([name]) if model.constraints.blocks else np.zeros(0, int)
    is_correlated = any(np.isin(positions, block.index).any() for block in model.constraints.blocks)
    if parameter.sigmas_low or parameter.auxdata_bounds or is_correlated:
        cause = "with sigmas_low, auxdata_bounds or a correlation, derivatives in the yields need stated sigmas"
        raise InputError(f"parameter {name!r}: {cause}")
