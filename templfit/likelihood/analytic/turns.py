"""The parameters of a pdf in which its prediction can turn back, and so give the likelihood another minimum."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.courses import Courses, linear_names
from templfit.expression.jets import Jet, Numeric, plain
from templfit.likelihood.analytic.compiled import CompiledPdf
from templfit.likelihood.analytic.outlines import outline_of
from templfit.likelihood.analytic.positivity import probe_points
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.sweeps import NOISE, relative_changes, resolved_lines, turns_back
from templfit.model.declared import Declared
from templfit.model.pdfs.composite import Extended, Sum
from templfit.model.pdfs.custom import Formula, Function
from templfit.model.pdfs.decays import Decay
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.terms import Term
from templfit.model.pdfs.vertical import ShapeSum

Numbers = Callable[[Scope], Sequence[Numeric]]  # from parameters [points, 1] and observables [probes]

_LIFETIMES = 1.6  # Four in five decays are over by then, so later ones hardly shape the likelihood of a frequency.
_OPPOSED = -0.2  # the correlation below which a step of a parameter undoes some of an earlier one


class Cause(Enum):
    ARGUMENT = auto()
    FREQUENCY = auto()
    DENSITY = auto()


class Sweep(NamedTuple):
    position: int
    values: Array  # that resolve every turn
    cause: Cause


class Turns:
    def __init__(self, compiled: CompiledPdf, declared: Declared, parameters: Parameters) -> None:
        self._compiled = compiled
        self._declared = declared
        self._parameters = parameters
        parts = list(dict.fromkeys(compiled.pdf.walk()))
        self._written_out = [part for part in parts if isinstance(part, Formula | Function)]
        self._oscillating = [part for part in parts if isinstance(part, Decay) and "dm" in part.arguments]
        # Far out, a sum of shapes has an area above 1, and so minima that mean nothing. Its weights are not swept.
        with_arguments = [part for part in parts if not isinstance(part, Formula | ShapeSum)]
        self._arguments = _distinct(term for part in with_arguments for term in part.terms)
        self._yields = _distinct(term for part in parts if isinstance(part, Sum | Extended) for term in part.terms)

    def sweeps(self) -> list[Sweep]:
        with np.errstate(all="ignore"):
            return [
                *(Sweep(*line, Cause.ARGUMENT) for line in [*self._of_arguments(), *self._of_yields()]),
                *(Sweep(*line, Cause.FREQUENCY) for line in self._of_frequencies()),
                *(Sweep(*line, Cause.DENSITY) for line in self._of_densities()),
            ]

    def _of_arguments(self) -> Iterable[tuple[int, Array]]:
        """An argument or a yield that rises and falls, or that jumps."""
        if all(term.name_alone in self._compiled.labels for term in self._arguments):
            return
        courses = self._courses(self._arguments)
        stepping = self._stepping(courses)
        lines = self._lines(self._free_behind(courses.folding), lambda scope: list(map(scope.term, self._arguments)))
        for position, values, found in lines:
            if position in stepping or (turns_back(relative_changes(found)) and not self._only_tilts(position)):
                yield position, values

    def _only_tilts(self, position: int) -> bool:
        """Whether all that turns back are yields of formulas, whose events at large move on in one direction.

        The integral of a function does so if a parameter tilts it. A free parameter could make up for the tilt, and
        leave only the turn, so all those of the function must be constrained.
        """
        parts = [part for part in self._compiled.pdf.walk() if not isinstance(part, Formula)]
        rest = [part for part in parts if not (isinstance(part, Extended) and self._tilts(position, part))]
        if len(rest) == len(parts):
            return False
        others = _distinct(term for part in rest for term in part.terms)
        lines = self._lines(np.array([position]), lambda scope: [np.zeros(1), *map(scope.term, others)])
        return not any(turns_back(relative_changes(found)) for _, _, found in lines)

    def _tilts(self, position: int, part: Extended) -> bool:
        shape = part.pdf
        if not isinstance(shape, Formula):
            return False
        free = self._free_behind(set(shape.variables))
        if position not in free or (self._constraints.widths[free] == np.inf).any():
            return False

        def roots(scope: Scope) -> list[Numeric]:
            """In these, equal steps are equally significant."""
            return [np.sqrt(plain(part.total(scope)) * _relative_density(shape, scope)[0])]

        steps = [np.diff(found, axis=0) for _, _, found in self._lines(np.array([position]), roots)]
        return all(np.isfinite(line).all() and not _are_opposed(line, 0.0) for line in steps)

    def _of_frequencies(self) -> Iterable[tuple[int, Array]]:
        def phases(scope: Scope) -> list[Array]:
            decays = [part.values(scope) for part in self._oscillating]
            return [np.cos(_LIFETIMES * decay.dm * decay.tau) for decay in decays]

        return self._turning({name for part in self._oscillating for name in part.term("dm").variables}, phases)

    def _turning(self, names: set[str], numbers: Numbers) -> Iterable[tuple[int, Array]]:
        for position, values, found in self._lines(self._free_behind(names), numbers):
            if turns_back(relative_changes(found)):
                yield position, values

    def _of_yields(self) -> Iterable[tuple[int, Array]]:
        """Yields that grow in different ways, as those of a signal and its interference do, can cancel."""
        formulas = [term for term in self._yields if term.name_alone not in self._compiled.labels]
        if len(self._yields) < 2 or not formulas:
            return
        scope = self._compiled.scope(self._parameters.inits, 2).filled()
        jets = [jet for jet in map(scope.term, formulas) if isinstance(jet, Jet)]
        curved = sorted({first for jet in jets for first, second in jet.second or () if first == second})
        candidates = self._compiled.positions[curved]
        if not candidates.size:
            return
        candidates = candidates[self._constraints.widths[candidates] == np.inf]
        candidates = np.setdiff1d(candidates, self._free_behind(self._masses()))
        for position, values, found in self._lines(candidates, lambda scope: list(map(scope.term, self._yields))):
            changes = np.abs(relative_changes(found))
            changes = changes[:, changes.any(axis=0)]
            if (np.abs(changes - changes[:, :1]) > NOISE).any():
                yield position, values

    def _masses(self) -> set[str]:
        """These are hunted instead."""
        means = [part.arguments["mean"] for part in self._compiled.pdf.walk() if "mean" in part.arguments]
        return {name for term in means if isinstance(term, Term) for name in term.variables}

    def _of_densities(self) -> Iterable[tuple[int, Array]]:
        """Formulas and functions with features that move, unless they are peaks or edges, which have their searches."""
        for part in self._written_out:
            courses = self._courses(part.terms)
            stepping = self._stepping(courses)
            names = courses.folding - self._mixing(part) if isinstance(part, Formula) else set(part.variables)
            candidates = np.setdiff1d(self._free_behind(names), self._compiled.movers)
            for axis in part.observables if candidates.size else ():
                if outline := outline_of(self._compiled, self._parameters, part, axis):
                    candidates = np.setdiff1d(candidates, [*outline.movers, *outline.wideners])
            for position, values, found in self._lines(candidates, partial(_relative_density, part)):
                if position in stepping or _undoes_itself(np.log(found)):
                    yield position, values

    def _mixing(self, part: Formula) -> set[str]:
        """Parameters in which a formula is linear only mix two shapes, and so have one minimum."""
        expression = part.term("expression").expression
        named = [name for name in expression.names if name in self._declared.formulas]
        return linear_names(expression).difference(self._declared.behind(named)[0])

    def _courses(self, terms: Sequence[Term]) -> Courses:
        names = sorted({name for term in terms for name in term.variables} - self._compiled.observables.keys())
        named = {name: self._declared.formulas[name] for name in self._declared.behind(names)[1]}
        courses = Courses(named)
        courses.follow(term.expression for term in terms)
        return courses

    def _stepping(self, courses: Courses) -> Array:
        """The parameters that make a formula jump, other than by moving an edge, which has its own search."""
        return np.setdiff1d(self._free_behind(courses.stepping), self._compiled.edge_movers)

    def _free_behind(self, names: set[str]) -> Array:
        compiled = self._compiled
        if not names:
            return compiled.positions[:0]
        labels = self._declared.behind(sorted(names - compiled.observables.keys()))[0]
        return compiled.positions.compress(np.isin(compiled.labels, labels) & np.array(compiled.varies, bool))

    @cached_property
    def _constraints(self) -> Constraints:
        return Constraints(self._parameters, self._declared.blocks)

    def _lines(self, candidates: Array, numbers: Numbers) -> Iterable[tuple[int, Array, Array]]:
        if not candidates.size:
            return []
        compiled = self._compiled
        probes = probe_points(compiled.observables)

        def table(points: Array) -> Array:
            columns = numbers(compiled.scope(points.T[..., None]).at(probes))
            return np.hstack([plain(column) + np.zeros((len(points), 1)) for column in columns])

        return resolved_lines(candidates, self._parameters, self._constraints, table)


def _distinct(terms: Iterable[Term]) -> list[Term]:
    return list({term.text: term for term in terms if term.variables.keys() - term.observables}.values())


def _relative_density(part: Formula | Function, scope: Scope) -> list[Array]:
    density = np.asarray(part.raw(scope))
    return [density / np.where(np.isfinite(density), density, 0.0).mean(axis=-1, keepdims=True)]


def _undoes_itself(logarithms: Array) -> bool:
    """Whether steps from row to row change the shape in opposite ways. Those of a slope or a power never do."""
    steps = np.diff(logarithms, axis=0)
    known = np.isfinite(steps)
    steps = np.where(known, steps, 0.0)
    steps = np.where(known, steps - steps.sum(axis=1, keepdims=True) / known.sum(axis=1, keepdims=True), 0.0)
    return _are_opposed(steps, _OPPOSED)


def _are_opposed(steps: Array, correlation: float) -> bool:
    """Whether rows have less than this correlation."""
    sizes = np.linalg.norm(steps, axis=1)
    directions = (steps / sizes[:, None])[sizes > NOISE]
    lags = 2 ** np.arange(len(directions).bit_length())
    return any((np.vecdot(directions[lag:], directions[:-lag]) < correlation).any() for lag in lags)
