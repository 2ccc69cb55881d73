"""The terms of the events at a batch of points, added to those of the bins and constraints."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from templfit.base.arrays import Array, diagonal_view
from templfit.likelihood.cholesky import Cholesky
from templfit.likelihood.curvature import Blocks
from templfit.likelihood.protocol import Curvature, Data
from templfit.unbinned.channel import EventChannel
from templfit.unbinned.events import Events
from templfit.unbinned.screen import other_places

if TYPE_CHECKING:
    from templfit.unbinned.model import UnbinnedModel


class EventEvaluation:
    def __init__(self, model: "UnbinnedModel", base: Any, x: Array, data: Data, softness: float) -> None:
        self.model, self.base, self.x, self.data, self.softness = model, base, x, data, softness
        self.own = np.zeros(max(len(x), len(data)))
        for row, channel, point, events in self._terms():
            self.own[row] += channel.value(point, events, softness)
        self.value = np.fmin(base.value + self.own, np.inf)
        self._known: dict[bool, tuple[Array, Array]] = {}
        self.scan_suspects = base.scan_suspects

    def _terms(self) -> Iterator[tuple[int, EventChannel, Array, Events]]:
        for row in range(len(self.own)):
            for channel, events in self.model.fitted(self.data, row % len(self.data)):
                yield row, channel, self.x[row % len(self.x)], events

    def _summed(self, exact: bool, only_weighted: bool = False) -> tuple[Array, Array]:
        size = len(self.model.coupled)
        gradient, matrix = np.zeros((len(self.own), size)), np.zeros((len(self.own), size, size))
        for row, channel, point, events in self._terms():
            if events.is_weighted or not only_weighted:
                slopes, own = channel.derivatives(point, events, self.softness, exact, 1 + only_weighted)
                places = self.model.places[channel.name]
                gradient[row, places] += slopes
                matrix[row, places[:, None], places] += own
        return gradient, matrix

    def _cached(self, exact: bool) -> tuple[Array, Array]:
        if exact not in self._known:
            self._known[exact] = self._summed(exact)
        return self._known[exact]

    def derivatives(self, exact: bool) -> tuple[Array, Curvature]:
        return self._with_base(*self._cached(exact), exact)

    def _with_base(self, slopes: Array, matrix: Array, exact: bool) -> tuple[Array, Curvature]:
        gradient, curvature = self.base.derivatives(exact)
        gradient[:, self.model.coupled] += slopes
        return gradient, replace(curvature, blocks=[*curvature.blocks, Blocks(matrix[:, None])])

    def steering(self) -> tuple[Array, Curvature]:
        """The events' Hessian costs little more than their squared gradients, so it steers wherever it is positive."""
        slopes, matrix = self._cached(True)
        scale = np.sqrt(np.abs(diagonal_view(matrix))) + 1e-100
        scaled = np.nan_to_num(matrix / scale[:, None] / scale[..., None], nan=-1.0) + 1e-9 * np.eye(matrix.shape[1])
        if not (definite := Cholesky(scaled).definite).all():
            matrix = np.where(definite[:, None, None], matrix, self._cached(False)[1])
        return self._with_base(slopes, matrix, False)

    def gradient(self) -> Array:
        return self.derivatives(False)[0]

    def misfit(self) -> Array:
        misfit: Array = self.base.misfit() + self.own
        return misfit

    def refit_suspects(self) -> tuple[Array, Array, Array]:
        found = [(row, *place) for row, *term in self._terms() for place in other_places(*term)]  # type: ignore[arg-type]
        parts = zip(self.base.refit_suspects(), np.array(found).reshape(-1, 3).T, strict=True)
        rows, parameters, values = (np.append(first, second.astype(first.dtype)) for first, second in parts)
        return rows, parameters, values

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
