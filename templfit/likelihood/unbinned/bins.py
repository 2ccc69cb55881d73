"""The integrals of a pdf over the bins of a channel, as variables of the binned engine."""

import numpy as np

from templfit.base.arrays import Array
from templfit.base.jsontext import Document
from templfit.expression.jets import Jet, Value, plain
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.unbinned.compiled import CompiledPdf
from templfit.likelihood.unbinned.screen import movable_peaks
from templfit.likelihood.unbinned.turns import Turns
from templfit.model.declared import Declared
from templfit.model.pdf_trees import axis_names
from templfit.model.pdfs.pdf import Names
from templfit.model.pdfs.variables import Observable


class BinIntegrals:
    """The pdf is normalised over the channel's axes. If it has yields, they multiply."""

    def __init__(self, channel: Document, spec: Document, declared: Declared, parameters: Parameters) -> None:
        self.channel: str = channel["name"]
        self.place = [sample.get("pdf") is spec for sample in channel["samples"]].index(True)
        self.edges = {
            name: np.array(axis["edges"], float)
            for name, axis in zip(axis_names(channel), channel["axes"], strict=True)
        }
        observables = {name: Observable(name, edges[0], edges[-1]) for name, edges in self.edges.items()}
        self.compiled = CompiledPdf(spec, observables, declared, parameters)
        self.slots: list[int] = []
        lows = np.ix_(*(edges[:-1] for edges in self.edges.values()))
        highs = np.ix_(*(edges[1:] for edges in self.edges.values()))
        self._box = dict(zip(self.edges, zip(lows, highs, strict=True), strict=True))
        self._shape = [ends.size for ends in lows]
        self.index = self.compiled.positions[:, None].repeat(np.prod(self._shape), axis=1)
        self.evaluate(parameters.inits[None], 0.0, False)
        self.peaks = movable_peaks(self.compiled, parameters, on_background=len(channel["samples"]) > 1)
        self._swept = {sweep.position for sweep in Turns(self.compiled, declared, parameters).sweeps()}

    def _at(self, x: Array, order: int) -> Value:
        pdf = self.compiled.pdf
        integral = pdf.intensity if pdf.extended else pdf.evaluate
        with np.errstate(all="ignore"):
            return integral(self.compiled.scope(x, order), Names(self._box), self._box)

    def evaluate(self, x: Array, softness: float, derivatives: bool) -> Value:
        # Points often differ only in parameters that the pdf does not have.
        keys = [arguments.tobytes() for arguments in x[:, self.compiled.positions]]
        known = {
            key: self._at(point, 2 if derivatives else 0) for key, point in dict(zip(keys, x, strict=True)).items()
        }
        rows = [known[key] for key in keys]

        def stacked(parts: list[Value]) -> Array:
            return np.array([np.broadcast_to(part, self._shape).ravel() for part in parts])

        def terms(order: str) -> dict[Value, Value]:
            listed = [getattr(row, order, {}) for row in rows]
            return {key: stacked([row.get(key, 0.0) for row in listed]) for key in set().union(*listed)}

        values = stacked(list(map(plain, rows)))
        return Jet(values, terms("first"), terms("second")) if derivatives else values

    def folding(self) -> set[int]:
        return {k for k, position in enumerate(self.compiled.positions) if position in self._swept}
