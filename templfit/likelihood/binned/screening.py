"""Which screens for second minima are worth their cost at a minimum, and the leads that they give."""

from collections.abc import Callable

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.binned.kernel import Kernel, Prediction
from templfit.likelihood.binned.screen import Bound, FarScreen, Screen, scattered
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.curvature import BlockCurvature
from templfit.likelihood.leads import NO_ROWS, Leads, Starts
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.protocol import ESTIMATE_MARGIN
from templfit.likelihood.term import Search

_CHEAPER_TO_TRY = 2  # so few suspects for each point cost less to try than to clear
_NO_ROOM = 1e-3  # a value this low leaves no constrained parameter room for a second minimum
_GOOD_FIT = 3  # sigmas: how far the chi-square of a good fit may lie above the number of bins
# Scattered starts are for models so small that a batch of them costs little more than one fit. Toys get the fewest.
_FEWEST_SCATTERED = 8
_MOST_SCATTERED = 24
_SCATTER_SHARE = 32  # a pair of them for so many points of a batch


class Screening:
    """It judges the bins together with the constraints. Events are left out."""

    def __init__(
        self, kernel: Kernel, parameters: Parameters, constraints: Constraints, pois: Array, beside_events: bool
    ) -> None:
        self._constraints = constraints
        self._beside_events = beside_events
        self._near = Screen(kernel.stacks, kernel.curves, kernel.curved)
        self._far = FarScreen(parameters, constraints, kernel.curved, pois)

    def leads(
        self,
        search: Search,
        prediction: Prediction,
        deviance: Array,
        auxiliary: Array,
        slopes: Callable[[bool], tuple[Array, Array]],
    ) -> Leads:
        """``slopes(exact)`` gives the derivatives of each bin's term, whose sum is ``deviance``."""
        x = prediction.x
        value = search.whole.value
        if self._beside_events:
            value = deviance + self._constraints.value(x, auxiliary, prediction.softness)
        bins = prediction.kernel.bins
        is_poor = 2 * value > bins + _GOOD_FIT * (2 * bins) ** 0.5
        refitted = self._far.suspects(x, auxiliary, is_poor)
        higher = search.reach if search.reach > ESTIMATE_MARGIN else 0.0
        if not (self._near.curved.size and value.max() + higher > _NO_ROOM):
            return Leads(Starts(NO_ROWS, x[:0]), refitted=refitted)

        first, second = slopes(False)
        tilts = self._near.tilts(prediction.points, prediction.by_stack(first))
        bound = self._near.bound(tilts, x, auxiliary, self._constraints)
        starts = self._starts(search, bound, x, value)
        if not value.max() > _NO_ROOM:
            return Leads(starts, refitted=refitted)

        scanned = bound.suspects(value)
        is_worth_clearing = len(scanned.rows) > _CHEAPER_TO_TRY * len(x) and not search.likelihood.cheap_steering
        if is_worth_clearing and not self._beside_events:
            # Far from the data, the curvature at one minimum says little about another.
            tilts = tilts + np.where(is_poor[:, None, None], 0.0, self._stiffening(search, prediction, second))
            scanned = self._near.bound(tilts, x, auxiliary, self._constraints).suspects(value)
        return Leads(starts, scanned, refitted)

    def _stiffening(self, search: Search, prediction: Prediction, second: Array) -> Array:
        _, fisher = search.whole.derivatives(False)
        assert isinstance(fisher, BlockCurvature)
        seconds = prediction.by_stack(second)
        return self._near.stiffening(prediction.points, seconds, fisher, self._constraints.stiffness)

    def _starts(self, search: Search, bound: Bound, x: Array, value: Array) -> Starts:
        found = []
        if search.reach > ESTIMATE_MARGIN:
            dips = bound.dips(search.reach)
            moved = x[dips.rows]
            moved[np.arange(len(moved)), dips.parameters] = dips.values
            found.append(Starts(dips.rows, moved))
        wanted = _MOST_SCATTERED if search.reach else _FEWEST_SCATTERED
        count = min(wanted, search.likelihood.batch_size // _SCATTER_SHARE * 2)
        if count >= _FEWEST_SCATTERED and (rows := self._in_doubt(search, bound, x, value)).size:
            parameters = search.likelihood.parameters
            free = np.flatnonzero((self._constraints.widths == np.inf) & (parameters.low == 0))
            found.append(Starts(rows.repeat(count), scattered(x[rows], self._near.curved, parameters, free, count)))
        return Starts.join(found) if found else Starts(NO_ROWS, x[:0])

    def _in_doubt(self, search: Search, bound: Bound, x: Array, value: Array) -> Array:
        """The rows that get scattered starts."""
        rows = bound.in_doubt(value + search.reach)
        if not search.reach:
            return rows
        # A sample that is scaled to nothing hides what its variations could do.
        switched_off = np.flatnonzero((self._far.switches & (x == 0)).any(axis=1))
        return np.union1d(rows, switched_off)
