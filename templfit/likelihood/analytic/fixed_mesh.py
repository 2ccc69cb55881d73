"""Numerical integrals in a trace. They keep the panels of the initial values, and require that these stay accurate."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.jets import Jet, Numeric, linear
from templfit.likelihood.tape.tracing import Trace, Traced, UntraceableError
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.quadrature import GAUSS, LOBATTO, TOLERANCE, Integrand, mesh
from templfit.model.pdfs.scope import Box, Scope, without
from templfit.model.pdfs.shape import Shape
from templfit.model.pdfs.variables import Category

_LEAST_PANELS = 16  # more than the initial values need, since a fit may make the shape steeper
_MOST_NODES = 200_000
# A peak that the panels could miss mostly lies at a parameter. It shows as a bend over this part of the range,
_PROBE_STEP = 1e-3
_PROBE_BEND = 0.01  # of more than this part of the density.


class FixedMesh:
    def __init__(self, trace: Trace, start: Scope, plain: Scope, moving: Sequence[Any]) -> None:
        """``start`` has numbers, and ``plain`` traced values without derivatives. A fit changes the ``moving`` ones."""
        self._trace = trace
        self._start = start
        self._plain = plain
        self._moving: Sequence[Traced] = moving

    def integral(self, pdf: Pdf, scope: Scope, box: Box) -> Numeric:
        """Of ``raw``, over one range or many. All but one of the observables need a formula, or are categories."""
        name = pdf._outermost(scope, box)
        rest = without(box, name)
        item = scope.observables[name]
        if any(np.size(end) > 1 for ends in box.values() for end in ends) and (rest or item.states):
            raise UntraceableError("many integrals over several observables")
        if isinstance(item, Category):
            if (total := self._over_all_states(pdf, scope, box)) is not None:
                return total
            return sum([pdf._raw_integral(scope.at({name: code}), rest) for code in _codes(item, box)], 0.0)
        given = {key: scope.points[key] for key in pdf.observables - box.keys()}
        if not all(isinstance(point, float) for point in given.values()) or pdf.motion.movers or pdf.motion.is_slanted:
            raise UntraceableError("an integral with conditions or moving edges")

        def integrand(at: Scope) -> Numeric:
            return pdf._raw_integral(at.at(given), rest)

        low, high = np.broadcast_arrays(*map(np.atleast_1d, box[name]))
        cuts = self._cuts(integrand, name, low, high, pdf.hints(self._start.at(given), name))
        parts = self._by_panel(integrand, scope, name, cuts, GAUSS)
        fine: Any = parts.value if isinstance(parts, Jet) else parts
        errors = abs(fine - self._by_panel(integrand, self._plain, name, cuts, LOBATTO))
        if isinstance(errors, Traced):
            sizes = self._trace.folded(abs(fine), len(low))
            self._trace.require(self._trace.folded(errors, len(low)) <= sizes * (TOLERANCE * len(cuts)))
            self._require_no_hidden_peak(integrand, name, self._likely_peaks(pdf, name))
        return linear(lambda values: self._summed(values, len(low)), parts)

    def _over_all_states(self, pdf: Pdf, scope: Scope, box: Box) -> Numeric | None:
        """With a lane for each combination of states, if a formula does the rest and nothing else has lanes."""
        categories = [item for name, item in scope.observables.items() if name in box and isinstance(item, Category)]
        rest = {name: ends for name, ends in box.items() if not scope.observables[name].states}
        states = np.array(list(product(*(_codes(item, box) for item in categories))))
        if not rest or pdf.observables - box.keys() or not states.size:
            return None
        points = {item.name: column for item, column in zip(categories, states.T, strict=True)}
        areas = pdf.closed_form(scope.at(points), rest)
        if areas is None:
            return None
        return linear(lambda values: self._summed(values * np.ones(len(states)), 1), areas)

    def _cuts(self, integrand: Integrand, name: str, low: Array, high: Array, hints: Array) -> Array:
        """[panels + 1, ranges]. A range with fewer panels than others has empty ones."""
        found = mesh(integrand, self._start, name, (low.min(), high.max()), hints, least=_LEAST_PANELS)
        if not found.accurate or found.cores:
            raise UntraceableError("an integral around a pole")
        first = np.searchsorted(found.edges, low, "right") - 1
        panels = (np.searchsorted(found.edges, high) - first).max()
        if panels * len(low) * len(GAUSS[0]) > _MOST_NODES:
            raise UntraceableError("an integral with very many panels")
        cuts: Array = found.edges.take(first + np.arange(panels + 1)[:, None], mode="clip").clip(low, high)
        return cuts

    def _by_panel(
        self, integrand: Integrand, scope: Scope, name: str, cuts: Array, rule: tuple[Array, Array]
    ) -> Numeric:
        """[panels, ranges], laid end to end."""
        nodes, weights = rule
        widths = np.diff(cuts, axis=0).ravel()
        points = cuts[:-1].ravel() + np.outer(nodes, widths)
        weighted = integrand(scope.alone().at({name: points.ravel()})) * np.outer(weights, widths).ravel()
        return linear(lambda values: self._summed(values, len(widths)), weighted)

    def _summed(self, values: Any, lanes: int) -> Any:
        if isinstance(values, Traced):
            return self._trace.folded(values, lanes)
        return values.sum() if lanes == 1 else values.reshape(-1, lanes).sum(axis=0)

    def _likely_peaks(self, pdf: Pdf, name: str) -> Sequence[Traced]:
        """Where a shape says that its peak is, or else at any parameter."""
        peak: Any = None
        if isinstance(pdf, Shape) and pdf._is_separable and pdf.observables == {name}:
            peak = pdf.peak(pdf.values(self._plain))
        return [self._trace.taken(peak[0])] if peak else self._moving

    def _require_no_hidden_peak(self, integrand: Integrand, name: str, places: Sequence[Traced]) -> None:
        low, high = self._start.observables[name].window
        step = _PROBE_STEP * (high - low)
        for place in places:
            is_inside = (place > low + step) & (place < high - step)
            if not is_inside.value:
                self._trace.require(~is_inside)
                continue
            around = np.clip(place, low + step, high - step) + np.array([-step, 0.0, step])
            densities: Any = integrand(self._plain.at({name: around}))
            bend = self._trace.folded(densities * np.array([-0.5, 1.0, -0.5]))
            self._trace.require(abs(bend) <= abs(self._trace.folded(densities * np.array([0.0, _PROBE_BEND, 0.0]))))


def _codes(category: Category, box: Box) -> Array:
    low, high = box[category.name]
    codes: Array = category.codes[(category.codes > low) & (category.codes < high)]
    return codes
