"""How far the cumulative fraction E of a channel's data lies from that of its prediction, F."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.infer.problem import Problem
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model
from templfit.likelihood.selection import Selection

TITLES = {"ks": "Kolmogorov-Smirnov", "ad": "Anderson-Darling"}
_ROUNDING = 1e-15  # of F. An event at the very end of the range would make the Anderson-Darling integral infinite.


@dataclass(frozen=True)
class Distances:
    """As a statistic of toys it gives [toys, channels], each at its own best fit. A channel without data has 0."""

    test_stat: str
    binned: dict[str, Array]  # by channel, the positions of the bins that are compared
    unbinned: dict[str, int]  # the number of each channel among the unbinned ones

    @classmethod
    def of(cls, model: Model, test_stat: str, left_out: Selection) -> Self:
        compared = {name: bins.start + np.flatnonzero(~left_out.bins[bins]) for name, bins in model.channels.items()}
        unbinned = {}
        for number, channel in enumerate(model.terms.events.channels if model.terms.events else ()):
            if channel.name in left_out.events:
                continue
            if len(channel.observables) > 1 or any(item.states for item in channel.observables.values()):
                raise InputError(
                    f"{model.source}: the {TITLES[test_stat]} test needs bins or one continuous observable, "
                    f"and channel {channel.name!r} has neither; use the saturated test"
                )
            unbinned[channel.name] = number
        return cls(test_stat, {name: bins for name, bins in compared.items() if bins.size}, unbinned)

    @property
    def channels(self) -> list[str]:
        return [*self.binned, *self.unbinned]

    def __call__(self, problem: Problem, data: Data, start: Array) -> Array:
        found = problem.attempt(problem.batch(len(data), data), start)
        distances = np.full((len(data), len(self.channels)), np.nan)
        fitted = np.flatnonzero(found.converged & np.isfinite(found.value))
        if fitted.size:
            distances[fitted] = self.at(problem.model, found.x[fitted], data.take(fitted))
        return distances

    def at(self, model: Model, x: Array, data: Data) -> Array:
        """[data sets, channels], with a row of ``x`` for each set."""
        columns = []
        with np.errstate(all="ignore"):
            if self.binned:
                expected = model.expected_counts(x)
                columns += [self._of_bins(data.counts[:, bins], expected[:, bins]) for bins in self.binned.values()]
            for number in self.unbinned.values():
                columns.append(np.array([self._of_events(model, number, *row) for row in _rows(x, data)]))
        return np.column_stack(columns)

    def sizes(self, data: Data) -> Array:
        """[data sets, channels]: how many events are compared."""
        of_bins = [data.counts[:, bins].sum(axis=1) for bins in self.binned.values()]
        of_events = [[data.events_in(row)[k].sums[0] for row in range(len(data))] for k in self.unbinned.values()]
        return np.column_stack([*of_bins, *of_events])

    def _of_bins(self, counts: Array, expected: Array) -> Array:
        """E and F are taken at the upper edges."""
        events = counts.sum(axis=1, keepdims=True)
        running = expected.cumsum(axis=1)
        total = running[:, -1:]
        below = running / total
        gaps = counts.cumsum(axis=1) / events - below
        if self.test_stat == "ks":
            distances = np.abs(gaps).max(axis=1)
        else:
            terms = events * gaps**2 * (expected / total) / (below * (1 - below))
            distances = terms.sum(axis=1, where=(below > 0) & (below < 1))
        return np.where((events[:, 0] > 0) & (total[:, 0] > 0), distances, 0.0)

    def _of_events(self, model: Model, number: int, x: Array, data: Data) -> float:
        """The limit of ever finer bins."""
        from templfit.likelihood.unbinned.cumulative import cumulative

        assert model.terms.events is not None
        events = data.event_sets[number]
        if not events.sums[0] > 0:
            return 0.0
        parts = cumulative(model.terms.events.channels[number], x, events)
        order = parts.argsort()
        # E is level while F goes from one event to the next.
        levels = np.append(0, events.every_weight()[order].cumsum()) / events.sums[0]
        ends = np.clip(np.concatenate([[0], parts[order], [1]]), _ROUNDING, 1 - _ROUNDING)
        if self.test_stat == "ks":
            return float(np.abs([levels - ends[:-1], levels - ends[1:]]).max())
        integral = levels**2 @ np.diff(np.log(ends)) - (1 - levels) ** 2 @ np.diff(np.log1p(-ends)) - 1
        return float(events.sums[0] * integral)


def _rows(x: Array, data: Data) -> list[tuple[Array, Data]]:
    return [(point, data.take([row])) for row, point in enumerate(x)]
