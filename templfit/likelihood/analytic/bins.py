"""The integrals of a pdf over the bins of a channel, as variables of the binned engine."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.expression.jets import Jet, Numeric, plain
from templfit.likelihood.analytic.compiled import CompiledPdf
from templfit.likelihood.analytic.screen import movable_peaks
from templfit.likelihood.analytic.turns import Turns
from templfit.likelihood.parameters import Parameters
from templfit.model.channels import Channel
from templfit.model.declared import Declared
from templfit.model.pdfs.terms import Names
from templfit.model.pdfs.variables import Observable
from templfit.model.samples import Sample

_Key = TypeVar("_Key", int, tuple[int, int])


class BinIntegrals:
    """The pdf is normalised over the channel's axes. If it has yields, they multiply."""

    def __init__(self, channel: Channel, sample: Sample, declared: Declared, parameters: Parameters) -> None:
        assert sample.pdf is not None and channel.axes is not None
        self.channel = channel.name
        self.place = [other.name for other in channel.samples].index(sample.name)
        axes = zip(channel.observable_names, channel.axes, strict=True)
        self.edges = {name: np.array(axis.edges, float) for name, axis in axes}
        observables = {name: Observable(name, edges[0], edges[-1]) for name, edges in self.edges.items()}
        self.compiled = CompiledPdf(sample.pdf, observables, declared, parameters)
        self.slots: list[int] = []
        lows = np.ix_(*(edges[:-1] for edges in self.edges.values()))
        highs = np.ix_(*(edges[1:] for edges in self.edges.values()))
        self._box = dict(zip(self.edges, zip(lows, highs, strict=True), strict=True))
        self._shape = [ends.size for ends in lows]
        self.index = self.compiled.positions[:, None].repeat(np.prod(self._shape), axis=1)
        self.at_start = plain(self.evaluate(parameters.inits[None], 0.0, False))  # also shows up an unusable pdf
        self.peaks = movable_peaks(self.compiled, parameters, on_background=len(channel.samples) > 1)
        self._swept = {sweep.position for sweep in Turns(self.compiled, declared, parameters).sweeps()}

    def _at(self, x: Array, order: int) -> Numeric:
        pdf = self.compiled.pdf
        integral = pdf.intensity if pdf.extended else pdf.evaluate
        with np.errstate(all="ignore"):
            integrals: Numeric = integral(self.compiled.scope(x, order), Names(self._box), self._box)
        return integrals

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
