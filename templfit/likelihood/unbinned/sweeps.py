"""The sweeps of a model with events, which can often be spared or made on fewer of them."""

from collections.abc import Callable, Iterable, Mapping

from templfit.base.arrays import Array
from templfit.likelihood.analytic.turns import Cause, Sweep
from templfit.likelihood.data import Data
from templfit.likelihood.sweeps import Sweeps
from templfit.likelihood.unbinned.evaluation import Fitted
from templfit.likelihood.unbinned.oscillations import is_beyond_doubt


class EventSweeps(Sweeps):
    def __init__(
        self,
        of_bins: Mapping[int, Array],
        of_events: Iterable[Sweep],
        fitted: Fitted,
        coarse: Callable[[Data], Data | None] | None,
    ) -> None:
        """Without ``coarse``, all events are always used."""
        finest = dict(of_bins)
        self._causes = {position: {Cause.ARGUMENT} for position in of_bins}
        for position, values, cause in of_events:
            finest[position] = max(values, finest.get(position, values), key=len)
            self._causes.setdefault(position, set()).add(cause)
        super().__init__(finest)
        self._fitted = fitted
        self._coarse = coarse

    def data_for(self, x: Array, data: Data, position: int, reach: float) -> Data | None:
        causes = self._causes[position]
        if Cause.ARGUMENT not in causes and all(
            is_beyond_doubt(list(self._fitted(data, row % len(data))), point, position, self[position], reach)
            for row, point in enumerate(x)
        ):
            return None
        # Coarse events blur the fine features that the other causes are about.
        if causes == {Cause.ARGUMENT} and self._coarse:
            return self._coarse(data) or data
        return data
