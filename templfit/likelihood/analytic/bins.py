"""The shares of a pdf in the bins of a channel, as variables of the binned engine."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.expression.jets import Jet, Numeric, linear, plain
from templfit.likelihood.analytic.compiled import CompiledPdf
from templfit.likelihood.analytic.screen import movable_peaks
from templfit.likelihood.analytic.turns import Turns
from templfit.likelihood.parameters import Parameters
from templfit.model.channels import Channel
from templfit.model.declared import Declared
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.terms import Names
from templfit.model.pdfs.variables import Observable
from templfit.model.samples import Sample

_Key = TypeVar("_Key", int, tuple[int, int])


class PdfBins:
    """Each is the integral over the bin or, ``at_centres``, its volume times the density at its centre.

    The pdf is normalised over the channel's axes. If it has yields, they multiply.
    """

    def __init__(self, channel: Channel, sample: Sample, declared: Declared, parameters: Parameters) -> None:
        assert sample.pdf is not None and channel.axes is not None
        self.channel = channel.name
        self.at_centres = bool(sample.at_centres)
        self.place = [other.name for other in channel.samples].index(sample.name)
        axes = zip(channel.observable_names, channel.axes, strict=True)
        self.edges = {name: np.array(axis.edges, float) for name, axis in axes}
        observables = {name: Observable(name, edges[0], edges[-1]) for name, edges in self.edges.items()}
        self.compiled = CompiledPdf(sample.pdf, observables, declared, parameters)
        self.slots: list[int] = []
        lows = np.ix_(*(edges[:-1] for edges in self.edges.values()))
        highs = np.ix_(*(edges[1:] for edges in self.edges.values()))
        self._box = dict(zip(self.edges, zip(lows, highs, strict=True), strict=True))
        self.centres = {name: (low + high) / 2 for name, (low, high) in self._box.items()}
        self._volumes = math.prod(high - low for low, high in self._box.values())
        self._shape = [ends.size for ends in lows]
        self.index = self.compiled.positions[:, None].repeat(np.prod(self._shape), axis=1)
        self.at_start = plain(self.evaluate(parameters.inits[None], 0.0, False))  # also shows up an unusable pdf
        self.peaks = movable_peaks(self.compiled, parameters, on_background=len(channel.samples) > 1)
        self._swept = {sweep.position for sweep in Turns(self.compiled, declared, parameters).sweeps()}

    def _at(self, x: Array, order: int) -> Numeric:
        scope = self.compiled.scope(x, order)
        with np.errstate(all="ignore"):
            return self._from_centres(scope) if self.at_centres else self._within(scope, self._box)

    def _within(self, scope: Scope, box: Box) -> Numeric:
        """The density at the points of the scope, integrated over the box."""
        pdf = self.compiled.pdf
        evaluate = pdf.intensity if pdf.extended else pdf.evaluate
        return evaluate(scope, Names(self._box), box)

    def _from_centres(self, scope: Scope) -> Numeric:
        return self._within(scope.at(self.centres), {}) * self._volumes

    def shortfall(self, x: Array, order: int, chosen: Array) -> Numeric:
        """How much more the integrals put into the chosen bins than the centres do."""
        pdf = self.compiled.pdf
        scope = self.compiled.scope(x, order)

        def summed(values: Plain) -> Plain:
            return np.asarray(np.broadcast_to(values, self._shape).ravel()[chosen].sum())

        with np.errstate(all="ignore"):
            if chosen.all():
                exact = pdf.total(scope) if pdf.extended else 1.0
            else:
                exact = linear(summed, self._within(scope, self._box))
            return exact - linear(summed, self._from_centres(scope))

    def evaluate(self, x: Array, softness: float, derivatives: bool) -> Numeric:
        """[points, bins]"""
        order = 2 if derivatives else 0
        # Points often differ only in parameters that the pdf does not have.
        keys = [arguments.tobytes() for arguments in x[:, self.compiled.positions]]
        distinct = dict(zip(keys, x, strict=True))
        known = {key: self._at(point, order) for key, point in distinct.items()}
        rows = [known[key] for key in keys]
        values = self._stacked([plain(row) for row in rows])
        if not derivatives:
            return values
        jets = [row if isinstance(row, Jet) else Jet(row, {}, {}) for row in rows]
        first = self._stacked_by_key([jet.first for jet in jets])
        second = self._stacked_by_key([jet.second or {} for jet in jets])
        return Jet(values, first, second)

    def _stacked(self, rows: Sequence[Plain]) -> Array:
        return np.array([np.broadcast_to(row, self._shape).ravel() for row in rows])

    def _stacked_by_key(self, rows: Sequence[Mapping[_Key, Plain]]) -> dict[_Key, Plain]:
        """A derivative that a row lacks is 0."""
        keys = {key for row in rows for key in row}
        return {key: self._stacked([row.get(key, 0.0) for row in rows]) for key in keys}

    def folding(self) -> set[int]:
        return {k for k, position in enumerate(self.compiled.positions) if position in self._swept}
