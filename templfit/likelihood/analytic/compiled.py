"""A pdf of a workspace, tied to the observables of one channel and to the parameter vector of a model."""

from collections.abc import Iterable, Mapping

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression.jets import Jet, Numeric
from templfit.likelihood.parameters import Parameters
from templfit.model.declared import Declared
from templfit.model.events import ObservableRange
from templfit.model.pdfs.node import PdfNode, shared_parts
from templfit.model.pdfs.pdf import bound
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.terms import Linker, Names
from templfit.model.pdfs.variables import Category, Observable, Parameter


def observable_from(stated: ObservableRange) -> Observable:
    if stated.range is None:
        return Category(stated.name, stated.states or {}, label=stated.label)
    low, high = stated.range
    return Observable(stated.name, low, high, label=stated.label, unit=stated.unit)


class CompiledPdf:
    """Derivatives are indexed by place in ``positions``, the parameters that the pdf depends on.

    A named formula of parameters alone counts as a variable of the pdf, and has its value in each scope.
    """

    def __init__(
        self, stated: PdfNode, observables: Mapping[str, Observable], declared: Declared, parameters: Parameters
    ) -> None:
        self.labels, behind = declared.behind(name for name in stated.names if name not in observables)
        of_events = {name: declared.formulas[name] for name in behind if name in declared.observed}
        mentioned = [*stated.names, *(name for formula in of_events.values() for name in formula.names)]
        scalars = {name: Parameter(name) for name in mentioned if name not in observables and name not in of_events}
        self._linker = Linker({**scalars, **observables}, of_events)  # First, so that pickle meets inputs first.
        self.pdf = bound(stated, self._linker)
        self.observables = observables
        self.positions = np.array([parameters.position(label) for label in self.labels], int)
        is_discrete = np.isin(self.positions, list(parameters.discrete))
        self.varies: list[bool] = (~parameters.fixed[self.positions] & ~is_discrete).tolist()
        self._shared = shared_parts([self.pdf])
        self._formulas = {name: declared.formulas[name] for name in behind if name not in of_events}
        self._still: dict[str, Numeric] | None = None
        self._named = [name for name in scalars if name in self._formulas]
        terms = dict.fromkeys(term for pdf in self.pdf.walk() for term in pdf.terms)
        self._scalar_terms = [term for term in terms if len(term.variables) > 1 and not term.observables]
        movers, untraced = self._mark_movers(parameters.inits)
        self.movers = self._free_behind(movers, declared)
        self.edge_movers = self._free_behind(movers - untraced, declared)
        self.untraced = self._free_behind(untraced, declared)

    def _mark_movers(self, x: Array) -> tuple[Names, Names]:
        """Tell each part of the pdf which variables move its edges.

        Returns all of these; and those whose effect has no derivative, since their edges cannot be followed.
        """
        parts = list(self.pdf.walk())
        varying = Names(name for name, value in self.scope(x, 1).values.items() if isinstance(value, Jet))
        middle = {name: np.full(2, sum(item.window) / 2) for name, item in self.observables.items()}
        scope = self.scope(x).at(middle)
        for part in parts:
            part.motion.varying = varying
        with np.errstate(all="ignore"):
            switches = [(part, item) for part in parts for item in part.switches(scope) if item.names & varying]
            can_follow = not switches or all(part.takes_moving_points(scope) for part in parts)
        untraced = Names()
        for part, switch in switches:
            axes = [self.observables[name] for name in switch.names & part.observables]
            continuous = [axis for axis in axes if not axis.states]
            if unbounded := [axis.name for axis in continuous if axis.is_unbounded]:
                raise InputError(f"a parameter moves an edge of the {part!r}, so {unbounded[0]!r} needs a finite range")
            if len(axes) == len(continuous) == 1 and can_follow:
                part.motion.movers |= switch.names & varying
            elif switch.may_jump or continuous:
                untraced |= switch.names & varying
                part.motion.is_slanted |= len(continuous) > 1
        if any(part.motion.is_slanted for part in parts):  # Such an integral follows no edge.
            untraced = untraced.union(*(part.motion.movers for part in parts))
        return varying & Names().union(*(switch.names for _, switch in switches)), untraced

    def _free_behind(self, names: Iterable[str], declared: Declared) -> Array:
        """The positions of the free parameters that these variables depend on."""
        labels = set(declared.behind(names)[0]) if names else set()
        chosen = [varies and label in labels for label, varies in zip(self.labels, self.varies, strict=True)]
        return self.positions.compress(chosen)

    def scope(self, x: Array, order: int = 0) -> Scope:
        """At a point, with the derivatives up to this order."""
        values: dict[str, Numeric] = {}
        for k, (label, value, varies) in enumerate(zip(self.labels, x[self.positions], self.varies, strict=True)):
            values[label] = Jet.variable(value, k, order) if varies else value
        return self.scope_with(values)

    def scope_with(self, values: dict[str, Numeric], part: PdfNode | None = None) -> Scope:
        """``values`` has the parameters, and gets the named formulas: all, or those of a ``part`` of the pdf."""
        if self._formulas:
            values.update(self._still_values(values))
            with np.errstate(all="ignore"):
                for name in self._formulas if part is None else self._formulas_behind(part):
                    if name not in values:
                        values[name] = self._formulas[name].run(values)
        return Scope(values, self.observables, self._shared)

    def _formulas_behind(self, part: PdfNode) -> list[str]:
        needed = set(part.variables)
        for name in reversed(self._formulas):
            if name in needed:
                needed.update(self._formulas[name].names)
        return [name for name in self._formulas if name in needed]

    def _still_values(self, values: Mapping[str, Numeric]) -> Mapping[str, Numeric]:
        """Of the formulas of fixed parameters alone, such as splines in a mass. They are kept until these change."""
        held = {label: values[label] for label, varies in zip(self.labels, self.varies, strict=True) if not varies}
        if not all(isinstance(value, float) for value in held.values()):
            return {}
        known = self._still
        if known is None or not held.items() <= known.items():
            known = held
            with np.errstate(all="ignore"):
                for name, formula in self._formulas.items():
                    if all(used in known for used in formula.names):
                        known[name] = formula.run(known)
            self._still = known
        return known

    def condense(self, scope: Scope, order: int) -> list[Jet]:
        """Make each formula of several parameters a variable of its own, so that each event has fewer derivatives.

        Returns these formulas; their variables follow the parameters.
        """
        listed: list[Jet] = []

        def fresh(value: Numeric) -> Numeric:
            if not isinstance(value, Jet) or len(value.first) < 2:
                return value
            listed.append(value)
            variable: Numeric = Jet.variable(value.value, len(self.labels) + len(listed) - 1, order)
            return variable

        scope.known.update({term.text: fresh(scope.term(term)) for term in self._scalar_terms})
        scope.values.update({name: fresh(scope.values[name]) for name in self._named})
        return listed


def gradient_of(value: Numeric, size: int) -> Array:
    """[size, ...]"""
    if not isinstance(value, Jet):
        return np.zeros((size, *np.shape(value)))
    gradient = np.zeros((size, *np.shape(value.value)))
    for k, slope in value.first.items():
        gradient[k] = slope
    return gradient


def hessian_of(value: Numeric, size: int) -> Array:
    hessian = np.zeros((size, size))
    if isinstance(value, Jet) and value.second:
        for (i, j), bend in value.second.items():
            hessian[i, j] = hessian[j, i] = bend
    return hessian
