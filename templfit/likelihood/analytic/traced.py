"""A pdf as programs of the engine, which are made by tracing its NumPy definition once at the initial values."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression import Expression, parse, quote
from templfit.expression.jets import Jet, Numeric, plain
from templfit.likelihood.analytic.compiled import CompiledPdf
from templfit.likelihood.analytic.fixed_mesh import FixedMesh
from templfit.likelihood.families import Variant
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.tape.programs import program_of
from templfit.likelihood.tape.tracing import Trace, UntraceableError
from templfit.model.pdfs.composite import Envelope
from templfit.model.pdfs.custom import Function
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.scope import INTEGRATOR, Scope
from templfit.model.pdfs.terms import Term

_MOST_VARIANTS = 64
# What NumPy code raises if it uses a value in a way that only true arrays allow.
REFUSALS = (UntraceableError, InputError, TypeError, AttributeError, ValueError, LookupError)


class Piece(NamedTuple):
    """Some of a family's values."""

    size: int
    values: Numeric


Pieces = Callable[[Scope, Trace], Sequence[Piece]]


def variants_of(compiled: CompiledPdf, parameters: Parameters, pieces: Pieces) -> Iterator[Variant]:
    """One for each choice of its envelopes that can be traced."""
    indices = [position for position in compiled.positions.tolist() if position in parameters.discrete]
    counts = [len(parameters.discrete[position]) for position in indices]
    if math.prod(counts) > _MOST_VARIANTS:
        return
    for choices in itertools.product(*map(range, counts)):
        x = parameters.inits.copy()
        x[indices] = choices
        held = {parameters.labels[position]: x[position] for position in indices}
        try:
            with np.errstate(all="ignore"):
                yield Tracer(compiled, x, held).variant(dict(zip(indices, choices, strict=True)), pieces)
        except REFUSALS:
            continue


def _chosen_parts(pdf: Pdf, scope: Scope) -> list[Pdf]:
    """The pdf and its parts, without those that its envelopes do not choose."""
    parts = [pdf]
    for part in parts:
        children = [child for child, _ in part.parts(scope)] if isinstance(part, Envelope) else part.children
        parts += [child for child in dict.fromkeys(children) if child not in parts]
    return parts


class Tracer:
    """Each formula of parameters alone is one input, so that there are few derivatives in each bin or event."""

    def __init__(self, compiled: CompiledPdf, x: Array, held: Mapping[str, float]) -> None:
        self.trace = Trace()
        self.formulas: list[Expression] = []  # by input; its number is also that of its slope in a jet
        self.varying: list[int] = []
        start = compiled.scope(x, 1)
        self.scope = Scope({}, compiled.observables, start.shared)
        self.plain_scope = Scope({}, compiled.observables, start.shared)
        parts = _chosen_parts(compiled.pdf, start)
        if any(isinstance(part, Function) for part in parts):
            raise UntraceableError("a Python function may depend on more than its arguments")
        for term in (term for part in parts for term in part.terms):
            self._add_inputs(term, start, held)
        moving = [plain(item) for item in self._inputs() if isinstance(item, Jet)]
        self.scope.known[INTEGRATOR] = FixedMesh(self.trace, compiled.scope(x), self.plain_scope, moving).integral
        self.plain_scope.known[INTEGRATOR] = self.scope.known[INTEGRATOR]

    def _inputs(self) -> list[Numeric]:
        return [*self.scope.values.values(), *self.scope.known.values()]

    def _add_inputs(self, term: Term, start: Scope, held: Mapping[str, float]) -> None:
        if term.observables or term.name_alone:
            for name in term.variables:
                if name in held:
                    self.scope.values[name] = self.plain_scope.values[name] = held[name]
                elif name not in term.observables and name not in self.scope.values:
                    pair = self._input(parse(quote(name)), start.values[name])
                    self.scope.values[name], self.plain_scope.values[name] = pair
        elif term.constant is None and term.text not in self.scope.known:
            pair = self._input(term.expression, start.term(term))
            self.scope.known[term.text], self.plain_scope.known[term.text] = pair

    def _input(self, formula: Expression, at_start: Numeric) -> tuple[Numeric, Numeric]:
        """With its derivatives, and without."""
        number = len(self.formulas)
        self.formulas.append(formula)
        traced: Any = self.trace.input(number, float(plain(at_start)))
        if not isinstance(at_start, Jet):
            return traced, traced
        self.varying.append(number)
        return Jet.variable(traced, number), traced

    def variant(self, conditions: Mapping[int, int], pieces_in: Pieces) -> Variant:
        trace = self.trace
        pieces = pieces_in(self.scope, trace)
        jets = [piece.values if isinstance(piece.values, Jet) else Jet(piece.values, {}, {}) for piece in pieces]
        varying = [number for number in self.varying if any(number in jet.first for jet in jets)]
        rows = [[jet.first.get(number, 0.0) for jet in jets] for number in varying]
        for j, second in enumerate(varying):
            rows += [[(jet.second or {}).get((first, second), 0.0) for jet in jets] for first in varying[: j + 1]]
        values = self._placed([[jet.value for jet in jets]], pieces)
        derivatives = self._placed(rows, pieces)

        needed = trace.behind([*values.values(), *derivatives.values(), *trace.required])
        nodes = list(trace.inputs)
        order = [*varying, *(number for number, node in enumerate(nodes) if needed[node] and number not in varying)]
        inputs = [nodes[number] for number in order]
        return Variant(
            conditions=conditions,
            inputs=[self.formulas[number] for number in order],
            varying=len(varying),
            values=program_of(trace, inputs, values, trace.required),
            derivatives=program_of(trace, inputs, derivatives, ()),
        )

    def _placed(self, rows: Sequence[Sequence[Any]], pieces: Sequence[Piece]) -> dict[int, int]:
        """The node for each place, if the rows are laid end to end."""
        nodes = {}
        place = 0
        for row in rows:
            for item, piece in zip(row, pieces, strict=True):
                nodes[place] = self.trace.filled(item, piece.size).node
                place += piece.size
        return nodes
