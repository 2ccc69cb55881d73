"""The shares of a pdf in the bins of a channel, as variables of the binned engine."""

import math
from typing import Any

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.expression.jets import Numeric, linear
from templfit.likelihood.analytic.compiled import CompiledPdf
from templfit.likelihood.analytic.screen import movable_peaks
from templfit.likelihood.analytic.traced import Piece, variants_of
from templfit.likelihood.analytic.turns import Turns
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.tape.tracing import Trace
from templfit.model.channels import Channel
from templfit.model.declared import Declared
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.terms import Names
from templfit.model.pdfs.variables import Observable
from templfit.model.samples import Sample


class PdfBins:
    """Each is the integral over the bin or, ``at_centres``, its volume times the density at its centre.

    The pdf is normalised over the channel's axes. If it has yields, they multiply. At centres, one more value
    follows those of the bins: what their sum lacks of the exact one.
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
        lows = np.ix_(*(edges[:-1] for edges in self.edges.values()))
        highs = np.ix_(*(edges[1:] for edges in self.edges.values()))
        self._box = dict(zip(self.edges, zip(lows, highs, strict=True), strict=True))
        self.centres = {name: (low + high) / 2 for name, (low, high) in self._box.items()}
        self._volumes = math.prod(high - low for low, high in self._box.values())
        self._shape = [ends.size for ends in lows]
        self._bins = channel.bins
        self.size = channel.bins + self.at_centres
        self.positions = self.compiled.positions
        self.at_start = np.asarray(self.evaluate(parameters.inits, False))  # also shows up an unusable pdf
        self.variants = list(variants_of(self.compiled, parameters, self._traced)) if self.positions.size else []
        self.peaks = movable_peaks(self.compiled, parameters, on_background=len(channel.samples) > 1)
        self._swept = {sweep.position for sweep in Turns(self.compiled, declared, parameters).sweeps()}

    def _within(self, scope: Scope, box: Box) -> Numeric:
        """The density at the points of the scope, integrated over the box."""
        pdf = self.compiled.pdf
        evaluate = pdf.intensity if pdf.extended else pdf.evaluate
        return evaluate(scope, Names(self._box), box)

    def _from_centres(self, scope: Scope) -> Numeric:
        return self._within(scope.at(self.centres), {}) * self._volumes

    def _exact_sum(self, scope: Scope) -> Numeric:
        pdf = self.compiled.pdf
        return pdf.total(scope) if pdf.extended else 1.0

    def _flat(self, values: Plain) -> Array:
        return np.broadcast_to(values, self._shape).ravel()

    def shortfall(self, x: Array, order: int, chosen: Array) -> Numeric:
        """How much more the integrals put into the chosen bins than the centres do."""
        scope = self.compiled.scope(x, order)

        def summed(values: Plain) -> Plain:
            return np.asarray(self._flat(values)[chosen].sum())

        with np.errstate(all="ignore"):
            exact = self._exact_sum(scope) if chosen.all() else linear(summed, self._within(scope, self._box))
            return exact - linear(summed, self._from_centres(scope))

    def evaluate(self, x: Array, derivatives: bool) -> Numeric:
        scope = self.compiled.scope(x, 2 if derivatives else 0)
        with np.errstate(all="ignore"):
            if not self.at_centres:
                return linear(self._flat, self._within(scope, self._box))
            shares = linear(self._flat, self._from_centres(scope))
            is_last: Array = np.arange(self.size) == self._bins
            return linear(lambda values: np.append(values, -values.sum()), shares) + self._exact_sum(scope) * is_last

    def _traced(self, scope: Scope, trace: Trace) -> list[Piece]:
        """As ``evaluate``. A trace has only one axis."""
        if not self.at_centres:
            box = {name: (self._flat(low), self._flat(high)) for name, (low, high) in self._box.items()}
            return [Piece(self._bins, self._within(scope, box))]

        def summed(values: Plain) -> Any:
            return trace.folded(trace.filled(values, self._bins))

        centres = {name: self._flat(places) for name, places in self.centres.items()}
        shares = self._within(scope.at(centres), {}) * self._flat(self._volumes)
        return [Piece(self._bins, shares), Piece(1, self._exact_sum(scope) - linear(summed, shares))]

    def folding(self) -> set[int]:
        return self._swept
