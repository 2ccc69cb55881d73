"""A pdf from its JSON form, tied to the parameter vector of a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.jsontext import Document
from templfit.expression import Expression, parse
from templfit.expression.jets import Jet, Value
from templfit.likelihood.parameters import Parameters
from templfit.model.declared import Declared
from templfit.model.events import ObservableRange
from templfit.model.pdf_trees import holds_formulas, map_leaves, names_in
from templfit.model.pdfs.pdf import TYPES, Names, Pdf
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.variables import Category, Observable, Parameter, Term, Variable


def observable_from(stated: ObservableRange) -> Observable:
    if stated.range is None:
        return Category(stated.name, stated.states or {}, label=stated.label)
    low, high = stated.range
    return Observable(stated.name, low, high, label=stated.label, unit=stated.unit)


def pdf_from(spec: Document, variables: Mapping[str, Variable], named: Mapping[str, Expression]) -> Pdf:
    """``named`` has the named formulas of observables. Those of parameters alone count as variables."""

    def term(leaf: Any) -> Any:
        if not isinstance(leaf, str):
            return leaf
        made = Term(leaf, {name: variables[name] for name in parse(leaf).linked(named).names}, named)
        return variables[made.name_alone] if made.name_alone else made

    def argument(key: str, value: Any) -> Any:
        if key in ("pdf", "pdfs"):
            return map_leaves(lambda part: pdf_from(part, variables, named), value)
        return map_leaves(term, value) if holds_formulas(key) else value

    return TYPES[spec["type"]](**{key: argument(key, value) for key, value in spec.items() if key != "type"})


class CompiledPdf:
    """Derivatives are indexed by place in ``positions``, the parameters that the pdf depends on."""

    def __init__(
        self, spec: Document, observables: Mapping[str, Observable], declared: Declared, parameters: Parameters
    ) -> None:
        names = names_in(spec)
        of_events = {name: declared.formulas[name] for name in declared.behind(names)[1] if name in declared.observed}
        names += [name for formula in of_events.values() for name in formula.names]
        names = [name for name in dict.fromkeys(names) if name not in observables and name not in of_events]
        self.observables = observables
        self.pdf = pdf_from(spec, {**{name: Parameter(name) for name in names}, **observables}, of_events)
        self.labels, formulas = declared.behind(names)
        self.positions = np.array([parameters.position(label) for label in self.labels], int)
        self.varies = (~parameters.fixed[self.positions] & ~np.isin(self.positions, list(parameters.discrete))).tolist()
        self._formulas = {name: declared.formulas[name] for name in formulas}
        self._named = [name for name in names if name in self._formulas]
        terms = (term for pdf in self.pdf.walk() for term in pdf.terms)
        self._scalars = {term.text: term for term in terms if len(term.variables) > 1 and not term.observables}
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
        middle = {name: np.full(2, (item.low + item.high) / 2) for name, item in self.observables.items()}
        scope = self.scope(x).at(middle)
        for part in parts:
            part.varying = varying
        with np.errstate(all="ignore"):
            switches = {part: [item for item in part.switches(scope) if item.names & varying] for part in parts}
            can_follow = not any(switches.values()) or all(part.takes_moving_points(scope) for part in parts)
        untraced = Names()
        for part in parts:
            for switch in switches[part]:
                axes = [self.observables[name] for name in switch.names & part.observables]
                if len(axes) == 1 and not axes[0].states and can_follow:
                    part.movers |= switch.names & varying
                elif switch.may_jump or any(not axis.states for axis in axes):
                    untraced |= switch.names & varying
                    part.is_slanted |= sum(not axis.states for axis in axes) > 1
        if any(part.is_slanted for part in parts):  # Such an integral follows no edge.
            untraced = untraced.union(*(part.movers for part in parts))
        return varying & Names().union(*(item.names for listed in switches.values() for item in listed)), untraced

    def _free_behind(self, names: Names, declared: Declared) -> Array:
        """The positions of the free parameters that these variables depend on."""
        labels = declared.behind(sorted(names))[0] if names else []
        chosen = [varies and label in labels for label, varies in zip(self.labels, self.varies, strict=True)]
        return self.positions.compress(chosen)

    def scope(self, x: Array, order: int = 0) -> Scope:
        values = {
            label: Jet.variable(value, k, order * varies)
            for k, (label, value, varies) in enumerate(zip(self.labels, x[self.positions], self.varies, strict=True))
        }
        if self._formulas:
            with np.errstate(all="ignore"):
                for name, formula in self._formulas.items():
                    values[name] = formula.run(values)
        return Scope(values, self.observables)

    def condense(self, scope: Scope, order: int) -> list[Jet]:
        """Make each formula of several parameters a variable of its own, so that each event has fewer derivatives.

        Returns these formulas; their variables follow the parameters.
        """
        listed: list[Jet] = []

        def fresh(value: Value) -> Value:
            if not isinstance(value, Jet) or len(value.first) < 2:
                return value
            listed.append(value)
            return Jet.variable(value.value, len(self.labels) + len(listed) - 1, order)

        scope.known.update({text: fresh(scope.term(term)) for text, term in self._scalars.items()})
        scope.values.update({name: fresh(scope.values[name]) for name in self._named})
        return listed


def gradient_of(value: Value, size: int) -> Array:
    """[size, ...]"""
    gradient = np.zeros((size, *np.shape(value)))
    for k, slope in value.first.items() if isinstance(value, Jet) else ():
        gradient[k] = slope
    return gradient


def hessian_of(value: Value, size: int) -> Array:
    hessian = np.zeros((size, size))
    for (i, j), bend in (value.second or {}).items() if isinstance(value, Jet) else ():
        hessian[i, j] = hessian[j, i] = bend
    return hessian
