"""The terms of the events at a batch of points, added to those of the bins and constraints."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.curvature import Blocks
from templfit.likelihood.data import Data
from templfit.likelihood.protocol import Curvature
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.likelihood.unbinned.events import Events
from templfit.likelihood.unbinned.hunt.search import peak_starts

if TYPE_CHECKING:
    from templfit.likelihood.unbinned.model import UnbinnedModel


class EventEvaluation:
    def __init__(self, model: "UnbinnedModel", base: Any, x: Array, data: Data, softness: float) -> None:
        self.model, self.base, self.x, self.data, self.softness = model, base, x, data, softness
        self.own = np.zeros(max(len(x), len(data)))
        for row, channel, point, events in self._terms():
            self.own[row] += channel.value(point, events, softness)
        self.value = np.fmin(base.value + self.own, np.inf)
        self._known: dict[bool, tuple[Array, Array]] = {}
        self.scan_suspects = base.scan_suspects
        self.refit_suspects = base.refit_suspects

    def _terms(self) -> Iterator[tuple[int, EventChannel, Array, Events]]:
        for row in range(len(self.own)):
            for channel, events in self.model.fitted(self.data, row % len(self.data)):
                yield row, channel, self.x[row % len(self.x)], events

    def _summed(self, exact: bool, only_weighted: bool = False) -> tuple[Array, Array]:
        size = len(self.model.coupled)
        gradient, matrix = np.zeros((len(self.own), size)), np.zeros((len(self.own), size, size))
        for row, channel, point, events in self._terms():
            if events.is_weighted or not only_weighted:
                squared = only_weighted and not exact
                power = 2 if squared and events.origin is None else 1
                slopes, own = channel.derivatives(point, events, self.softness, exact, power)
                if squared:
                    own = own * events.typical_weight
                places = self.model.places[channel.name]
                gradient[row, places] += slopes
                matrix[row, places[:, None], places] += own
        return gradient, matrix

    def derivatives(self, exact: bool) -> tuple[Array, Curvature]:
        if exact not in self._known:
            self._known[exact] = self._summed(exact)
        (slopes, matrix), (gradient, curvature) = self._known[exact], self.base.derivatives(exact)
        gradient[:, self.model.coupled] += slopes
        return gradient, replace(curvature, blocks=[*curvature.blocks, Blocks(matrix[:, None])])

    def steering(self) -> tuple[Array, Curvature]:
        return self.derivatives(False)

    def gradient(self) -> Array:
        return self.derivatives(False)[0]

    def misfit(self) -> Array:
        misfit: Array = self.base.misfit() + self.own
        return misfit

    def further_starts(self, reach: float, low: Array, high: Array) -> tuple[Array, Array]:
        model = self.model
        rows, starts = self.base.further_starts(reach, low, high)
        more_rows, more = peak_starts(model, model.pdf_samples, model.fitted, self.x, self.data, (low, high), reach)
        return np.append(rows, more_rows), np.vstack([starts, more])

    def walls(self) -> list[str]:
        own = (channel.walls(point) for row, channel, point, _ in self._terms() if row == 0)
        return [*self.base.walls(), *(place for places in own for place in places)]

    def impossible(self) -> list[str]:
        own = (channel.impossible(point, events) for row, channel, point, events in self._terms() if row == 0)
        return [*self.base.impossible(), *(place for places in own for place in places)]

    def excess_variance(self) -> tuple[Array, Array] | None:
        if not any(events.is_weighted for *_, events in self._terms()):
            return None
        return self.model.coupled, self._summed(False, True)[1] - self._summed(True, True)[1]
