"""The integrals of a pdf over the bins of a channel, as variables of the binned engine."""

import numpy as np

from templfit.base.arrays import Array
from templfit.base.jsontext import Document
from templfit.likelihood.jets import Jet, Value, plain
from templfit.likelihood.parameters import Parameters
from templfit.unbinned.compiled import CompiledPdf
from templfit.unbinned.pdf import Names
from templfit.unbinned.screen import movable_peaks
from templfit.unbinned.variables import Observable
from templfit.workspace.declared import Declared
from templfit.workspace.pdfs import axis_names


class BinIntegrals:
    """The pdf is normalised over the channel's axes. If it has yields, they multiply."""

    def __init__(self, channel: Document, spec: Document, declared: Declared, parameters: Parameters) -> None:
        edges = {
            name: np.array(axis["edges"], float)
            for name, axis in zip(axis_names(channel), channel["axes"], strict=True)
        }
        observables = {name: Observable(name, own[0], own[-1]) for name, own in edges.items()}
        self.compiled, self.slots = CompiledPdf(spec, observables, declared, parameters), list[int]()
        lows, highs = (np.ix_(*(own[part] for own in edges.values())) for part in (slice(-1), slice(1, None)))
        self._box, self._shape = (
            dict(zip(edges, zip(lows, highs, strict=True), strict=True)),
            [own.size for own in lows],
        )
        self.index = self.compiled.positions[:, None].repeat(np.prod(self._shape), axis=1)
        self._peaks = {k for _, k, _ in movable_peaks(self.compiled, parameters)}
        self.evaluate(parameters.inits[None], 0.0, False)

    def _at(self, x: Array, order: int) -> Value:
        pdf, scope = self.compiled.pdf, self.compiled.scope(x, order)
        with np.errstate(all="ignore"):
            return (pdf.intensity if pdf.extended else pdf.evaluate)(scope, Names(self._box), self._box)

    def evaluate(self, x: Array, softness: float, derivatives: bool) -> Value:
        rows = [self._at(point, 2 * derivatives) for point in x]

        def stacked(parts: list[Value]) -> Array:
            return np.array([np.broadcast_to(part, self._shape).ravel() for part in parts])

        def terms(order: str) -> dict[object, Array]:
            listed = [getattr(row, order, {}) for row in rows]
            return {key: stacked([own.get(key, 0.0) for own in listed]) for key in set().union(*listed)}

        values = stacked(list(map(plain, rows)))
        return Jet(values, terms("first"), terms("second")) if derivatives else values

    def folding(self) -> set[int]:
        return self._peaks
