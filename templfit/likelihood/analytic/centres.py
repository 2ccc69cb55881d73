"""The term that turns the Poisson likelihood of a pdf at bin centres into RooFit's.

RooFit has N - sum(n ln yield), with the exact number of events N, where the bins have sum(yield - n ln yield).
Yields from the centres do not add up to N, so this term is what they lack. Simulated counts are drawn from these very
yields, so for them the Poisson likelihood is the true one, and the term is 0.

The engine evaluates it for channels that are fitted whole. Python does for those of which some bins are left out.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import Shortfalls
from templfit.expression import Expression
from templfit.expression.jets import Jet, Numeric, plain
from templfit.likelihood.analytic.bins import PdfBins
from templfit.likelihood.analytic.compiled import gradient_of, hessian_of
from templfit.likelihood.analytic.edge_finders import CentreEdges
from templfit.likelihood.counts import Bins
from templfit.likelihood.data import Data
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.selection import Selection
from templfit.likelihood.term import Derivatives, PythonTerm, TermPoint
from templfit.model.declared import Declared


class CentreSample:
    """A pdf at bin centres, with the formula of the factor that multiplies it."""

    def __init__(self, shares: PdfBins, scale: Expression, declared: Declared, parameters: Parameters) -> None:
        self.shares = shares
        self.scale = scale
        self._scale = scale.linked(declared.formulas)
        in_scale = {name: parameters.position(name) for name in self._scale.names}
        positions = list(dict.fromkeys([*shares.compiled.positions.tolist(), *in_scale.values()]))
        self._in_scale = {name: positions.index(position) for name, position in in_scale.items()}
        self.footprint = np.array(positions, int)  # Those of the pdf come first.

    def shortfall(self, x: Array, order: int, chosen: Array) -> Numeric:
        """In events."""
        values = {name: Jet.variable(x[self.footprint[k]], k, order) for name, k in self._in_scale.items()}
        return self._scale.evaluate(values) * self.shares.shortfall(x, order, chosen)


class CentreTerm(PythonTerm):
    def __init__(self, samples: Sequence[CentreSample], table: Shortfalls, bins: Bins) -> None:
        self.samples = samples
        self.table = table
        self._bins = bins
        self._count(~bins.gaussian)
        self.footprints = [sample.footprint for sample in samples]
        self.edge_finders = [
            CentreEdges(shares.compiled, shares.centres, bins.channels[shares.channel])
            for shares in (sample.shares for sample in samples)
            if shares.compiled.movers.size
        ]

    def _count(self, counted: Array) -> None:
        """These are the Poisson bins that are fitted."""
        self._counted = [counted[self._bins.channels[sample.shares.channel]] for sample in self.samples]
        self._in_engine = np.array([flags.all() for flags in self._counted])
        self.in_python = [k for k, flags in enumerate(self._counted) if flags.any() and not flags.all()]

    def weights(self, data: Data) -> Array:
        """[sets, samples], for the engine."""
        return np.outer(~data.are_simulated, self._in_engine).astype(float)

    def in_all(self, x: Array, data: Data) -> float:
        """The whole term, at one point and for one data set."""
        parts = [self.shortfalls(number, x, data, 0) for number in range(len(self.samples))]
        return float(sum(plain(shortfall) for part in parts for _, shortfall in part))

    def shortfalls(self, number: int, x: Array, data: Data, order: int) -> Iterator[tuple[int, Numeric]]:
        """Of one sample, in each row that has real data. A single point or data set stands for any number."""
        counted = self._counted[number]
        if counted.any():
            are_real = np.broadcast_to(~data.are_simulated, max(len(x), len(data)))
            for row in np.flatnonzero(are_real).tolist():
                yield row, self.samples[number].shortfall(x[row % len(x)], order, counted)

    def without(self, mask: Selection) -> Self:
        other = copy.copy(self)
        other._count(~self._bins.gaussian & ~mask.bins)
        return other

    def evaluate(self, x: Array, data: Data, softness: float) -> "CentrePoint":
        return CentrePoint(self, x, data)

    def constant(self, data: Data) -> Array:
        return np.zeros(len(data))

    # The counts belong to the term of the bins.

    def expect(self, x: Array, data: Data) -> Data:
        return data

    def draw(self, x: Array, generators: Sequence[np.random.Generator], count: int, data: Data) -> Data:
        return data

    def rates(self, expected: Data) -> Array:
        return np.zeros((len(expected), 0))

    def check(self, data: Data) -> None:
        return None


class CentrePoint(TermPoint):
    def __init__(self, term: CentreTerm, x: Array, data: Data) -> None:
        self._term = term
        self._x = x
        self._data = data
        self.value = np.zeros(max(len(x), len(data)))
        for number in term.in_python:
            for row, shortfall in term.shortfalls(number, x, data, 0):
                self.value[row] += plain(shortfall)

    def add_derivatives(self, total: Derivatives) -> None:
        """The term does not depend on the counts, so it adds nothing to the Fisher matrix."""
        order = 2 if total.exact else 1
        for number, sample in enumerate(self._term.samples):
            positions = sample.footprint
            matrix = np.zeros((len(self.value), len(positions), len(positions)))
            rows = self._term.shortfalls(number, self._x, self._data, order) if number in self._term.in_python else ()
            for row, shortfall in rows:
                total.gradient[row, positions] += gradient_of(shortfall, len(positions))
                matrix[row] = hessian_of(shortfall, len(positions))
            total.blocks.append(matrix)

    def misfit(self) -> Array:
        return np.zeros(len(self.value))
