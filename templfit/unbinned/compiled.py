"""A pdf from its JSON form, tied to the parameter vector of a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.jsontext import Document
from templfit.likelihood.jets import Jet, Value
from templfit.likelihood.parameters import Parameters
from templfit.unbinned.pdf import TYPES, Pdf
from templfit.unbinned.scope import Scope
from templfit.unbinned.variables import Category, Observable, Parameter, Term, Variable
from templfit.workspace.declared import Declared
from templfit.workspace.expression import parse
from templfit.workspace.pdfs import holds_formulas, map_leaves, names_in


def observable_from(spec: Document) -> Observable:
    if "states" in spec:
        return Category(spec["name"], spec["states"], label=spec.get("label"))
    return Observable(spec["name"], *spec["range"], label=spec.get("label"), unit=spec.get("unit"))


def pdf_from(spec: Document, variables: Mapping[str, Variable]) -> Pdf:
    def term(leaf: Any) -> Any:
        if not isinstance(leaf, str):
            return leaf
        made = Term(leaf, {name: variables[name] for name in parse(leaf, logic=True).names})
        return variables[made.name_alone] if made.name_alone else made

    def argument(key: str, value: Any) -> Any:
        if key in ("pdf", "pdfs"):
            return map_leaves(lambda part: pdf_from(part, variables), value)
        return map_leaves(term, value) if holds_formulas(key) else value

    return TYPES[spec["type"]](**{key: argument(key, value) for key, value in spec.items() if key != "type"})


class CompiledPdf:
    """Derivatives are indexed by place in ``positions``, the parameters that the pdf depends on."""

    def __init__(
        self, spec: Document, observables: Mapping[str, Observable], declared: Declared, parameters: Parameters
    ) -> None:
        names = [name for name in names_in(spec) if name not in observables]
        self.pdf, self.observables = (
            pdf_from(spec, {**{name: Parameter(name) for name in names}, **observables}),
            observables,
        )
        self.labels, formulas = declared.behind(names)
        self.positions = np.array([parameters.position(label) for label in self.labels], int)
        self.varies = (~parameters.fixed[self.positions] & ~np.isin(self.positions, list(parameters.discrete))).tolist()
        self._formulas = {name: declared.formulas[name] for name in formulas}
        self._named = [name for name in names if name in self._formulas]
        terms = (term for pdf in self.pdf.walk() for term in pdf.terms)
        self._scalars = {term.text: term for term in terms if len(term.variables) > 1 and not term.observables}

    def scope(self, x: Array, order: int = 0) -> Scope:
        values = {
            label: Jet.variable(value, k, order * varies)
            for k, (label, value, varies) in enumerate(zip(self.labels, x[self.positions], self.varies, strict=True))
        }
        for name, formula in self._formulas.items():
            values[name] = formula.evaluate(values)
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
