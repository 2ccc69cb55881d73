"""The yields of the bins at one point, and the derivatives of any weighted sum of them in every cell."""

from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.model import Model
from templfit.likelihood.response.grid import CellGrid, Variables
from templfit.likelihood.response.multipliers import Multipliers
from templfit.likelihood.response.templates import Templates
from templfit.likelihood.response.widths import Widths

# A floor up to this many events, or this part of its sample, only stands for zero. That of datacards is 1e-9.
_TOKEN_FLOOR = 1e-8
_UNDECIDED = 1e-3  # A rounded corner that passes more of a slope than this, and holds back more, is what stops a fit.


class Response:
    """The parts of a model that do not depend on the point."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.grid = grid = CellGrid(model)
        self.variables = Variables(model)
        self.multipliers = Multipliers(model, grid, self.variables)
        self.templates = Templates(grid, self.variables)
        self.widths = Widths(model, grid, self.variables)

        samples = [strip.sample for strip in grid.strips]
        floors = np.array([-np.inf if sample.floor is None else sample.floor for sample in samples])
        self.floors = floors[grid.rows]
        self.sums = grid.row_sums(np.maximum(grid.nominals, self.floors))
        self.has_token_floor = (np.abs(floors) <= _TOKEN_FLOOR * np.maximum(np.abs(self.sums), 1))[grid.rows]
        self.moves_sum = (grid.nominals > self.floors) | (grid.is_zero & self.has_token_floor)
        self.totals = np.array([np.nan if sample.total is None else sample.total for sample in samples])
        self.has_total = ~np.isnan(self.totals)
        has_no_ratio = (self.has_total & (self.sums == 0))[grid.rows]
        # By cell, whether the model itself jumps, or rises with no finite slope, as the nominal changes.
        self.is_abrupt = self.multipliers.has_no_limit | self.templates.has_no_limit | self.widths.jumps | has_no_ratio


class _Floored(NamedTuple):
    values: Array
    passed: Array  # the slope of each in its value before


def _floored(values: Array, floors: Array, widths: Array | float) -> _Floored:
    """As the engine does it, with the corner rounded over the widths."""
    gaps = values.real - floors
    sharp = _Floored(np.where(gaps > 0, values, floors), (gaps > 0).astype(float))
    if not np.any(widths):
        return sharp
    is_rounded = np.isfinite(floors) & (widths > 0)
    roots = np.hypot(gaps, 2 * widths)
    lifts = np.where(is_rounded, 2 * widths**2 / (roots + np.abs(gaps)), 0.0)
    return _Floored(sharp.values + lifts, np.where(is_rounded, (1 + gaps / roots) / 2, sharp.passed))


class Prediction:
    """Events that are added to what is empty count from the first, although a token floor would hide 1e-9 of them."""

    def __init__(self, response: Response, x: Array, softness: float = 0.0) -> None:
        self._response = response
        model = response.model
        grid = response.grid
        variables = response.variables.at(x, softness)
        self._multipliers, self._added = response.multipliers.at(variables, softness)
        self._morphed = response.templates.at(variables, softness)
        templates = self._morphed.values
        cells = _floored(templates, response.floors, softness and softness * model.sample_sums.reaches())
        self._floored_sums = grid.row_sums(cells.values)
        self._stretches = np.where(response.has_total, response.totals / self._floored_sums, 1.0)[grid.rows]
        self._templates = cells.values * self._stretches
        yields = self._multipliers * self._templates + self._added
        bins = _floored(grid.bin_sums(yields), model.bins.floors, softness)
        self.yields = bins.values

        is_token = response.has_token_floor & (cells.passed == 0)
        contents = grid.bin_sums(np.where(is_token, self._added, yields))
        self.is_empty = (contents.real == 0) & (model.bins.floors <= _TOKEN_FLOOR)  # by bin
        self.is_moving = contents.imag != 0  # by bin, along the imaginary part of the point
        self._cell_opens = response.has_token_floor & grid.is_zero & (templates.real == 0)
        self._cells_passed = np.where(self._cell_opens, 0.0, cells.passed)
        self._bins_passed = np.where(self.is_empty, 1.0, bins.passed)

        # By cell, whether the first events free a slope that a floor holds back, or move a corner that holds the fit.
        frees_cell = self._cell_opens & (templates.imag != 0)
        frees_bin = self.is_empty & self.is_moving & (bins.passed == 0)
        is_on_corner = (cells.passed > _UNDECIDED) & (cells.passed < 1 - _UNDECIDED)
        self.is_abrupt = frees_cell | frees_bin[grid.bins] | (grid.is_zero & is_on_corner)

    def first_slopes(self) -> Array:
        """By cell, what its bin gains for each event that is added to it, if that bin is empty."""
        passed = self._cells_passed + self._cell_opens
        slopes: Array = self._multipliers * self._stretches * passed * self._morphed.slopes
        return slopes

    def pull_back(self, weights: Array) -> Array:
        """[2, cells]: the derivatives of ``weights @ yields`` in the nominals at fixed errors, and in ln(error)."""
        response = self._response
        grid = response.grid
        of_yields = (weights * self._bins_passed)[grid.bins]
        of_templates = of_yields * self._multipliers
        # A total takes from all cells of its row what one of them gains, and follows the sum of the floored nominals.
        of_log_totals = grid.row_sums(of_templates * self._templates)
        of_floored_sums = np.where(response.has_total, -of_log_totals / self._floored_sums, 0.0)
        through_totals = np.where(response.has_total, of_log_totals / response.sums, 0.0)
        of_floored = of_templates * self._stretches + of_floored_sums[grid.rows]
        slopes = of_floored * (self._cells_passed + self._cell_opens) * self._morphed.slopes
        return np.array([slopes + through_totals[grid.rows] * response.moves_sum, of_yields * self._added])
