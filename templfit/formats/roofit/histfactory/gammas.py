"""The factors on single bins: a staterror, shapesys or shapefactor if they form a set, and else a formula."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.formats.drafts import SampleDraft
from templfit.formats.roofit.histfactory.grid import variances_of
from templfit.formats.roofit.histfactory.names import gamma_set_name, is_staterror
from templfit.formats.roofit.histfactory.parameters import SAME_NUMBER, Parameters
from templfit.formats.roofit.histfactory.structure import BinFactors, Term
from templfit.formats.roofit.plain_constraints import PlainConstraint
from templfit.formats.roofit.stored.nodes import Node, Variable
from templfit.formats.rootmodel import GAMMA_REACH, SHAPEFACTOR_TOP, TOP_WITHOUT_ERROR, Carrier
from templfit.model.measurements import Constraint
from templfit.model.modifiers import Formula


class Use(NamedTuple):
    factors: BinFactors
    term: Term
    sample: SampleDraft


class _GammaSet(NamedTuple):
    name: str
    variables: list[Variable]
    root_names: list[str]
    priors: list[PlainConstraint | None]
    constraint: Constraint

    @property
    def widths(self) -> Array:
        return np.array(list(map(_width, self.priors)))


class Gammas:
    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._reading = parameters.reading
        self._model = parameters.reading.model
        self._shareable: dict[tuple[Node, ...], _GammaSet] = {}  # the sets that are declared, but for staterrors

    def add(self, uses: Sequence[Use]) -> None:
        """All those of one channel."""
        by_cells: dict[tuple[Node, ...], list[Use]] = {}
        for use in uses:
            by_cells.setdefault(use.factors.cells, []).append(use)
        for cells, alike in by_cells.items():
            is_repeated = len({use.sample for use in alike}) < len(alike)
            gammas = None if is_repeated else self._shareable.get(cells) or self._new_set(alike[0].factors)
            if gammas is None:
                self._add_formulas(alike)
            elif cells in self._shareable:
                self._add_shared(gammas, alike)
            else:
                self._declare(gammas, alike)

    def _new_set(self, factors: BinFactors) -> _GammaSet | None:
        """Each bin needs a variable of its own, and those that are free need constraints of one kind, or none."""
        variables = [cell for cell in factors.cells if isinstance(cell, Variable)]
        if len(set(filter(self._parameters.is_new, variables))) < len(factors.cells):
            return None
        priors = list(map(self._parameters.constraint_of, variables))
        kinds: set[Constraint] = {prior.kind for prior in priors if prior}
        for variable, prior in zip(variables, priors, strict=True):
            if prior is None and not self._reading.choice.is_constant(variable):
                kinds.add("none")
        if len(kinds) > 1 or "gamma" in kinds:
            return None
        root_names = list(map(self._reading.root_name, variables))
        without_errors: Constraint = "poisson" if is_staterror(root_names[0]) else "none"
        name = gamma_set_name(root_names[0]) or factors.name
        return _GammaSet(name, variables, root_names, priors, min(kinds, default=without_errors))

    def _add_formulas(self, uses: Sequence[Use]) -> None:
        texts = tuple(map(self._parameters.formula, uses[0].factors.cells))
        for use in uses:
            name = use.factors.name
            while any(modifier.name == name for modifier in use.sample.modifiers):
                name += "_"
            use.sample.modifiers.append(Formula(name=name, data=texts))

    def _declare(self, gammas: _GammaSet, uses: Sequence[Use]) -> None:
        root_names = gammas.root_names
        is_pooled = is_staterror(root_names[0]) and gammas.constraint != "none"
        if carriers := _carriers(gammas.widths, uses) if is_pooled else None:
            stem = gammas.name.replace("staterror_", "", 1)
            self._model.add_staterror(stem, carriers, root_names, gammas.constraint, threshold=0.0)
        else:
            self._add_shared(gammas, uses)
            self._shareable[uses[0].factors.cells] = gammas
        self._add_stored_numbers(self._model.components[root_names[0]].name, gammas)

    def _add_shared(self, gammas: _GammaSet, uses: Sequence[Use]) -> None:
        root_names = gammas.root_names
        for use in uses:
            if gammas.constraint == "none":
                self._model.add_shapefactor(use.sample, gammas.name, root_names, [1.0] * len(root_names), fixed=False)
            else:
                self._model.add_shapesys(use.sample, gammas.name, root_names, gammas.widths, gammas.constraint)

    def _add_stored_numbers(self, name: str, gammas: _GammaSet) -> None:
        """The measured values, and the ends of the ranges that are only defaults."""
        choice = self._reading.choice
        bounds = []
        for variable, prior in zip(gammas.variables, gammas.priors, strict=True):
            is_default = choice.is_constant(variable) or _has_implied_top(variable, prior)
            top = variable.range[1]
            bounds.append((None, top if is_default and math.isfinite(top) else None))
            if prior:
                self._reading.constraints.settle(prior.pdf)
        self._model.change(name, bounds=tuple(bounds))
        cuts = [prior.cut if prior else None for prior in gammas.priors]
        if any(cuts):
            self._model.change(name, auxdata_bounds=tuple(cut or (None, None) for cut in cuts))
        start_at_one = all(choice.value(variable) == 1 for variable in gammas.variables)
        if gammas.constraint != "none" and not (start_at_one and all(map(_is_centred, gammas.priors))):
            self._model.change(name, auxdata=tuple(prior.measured if prior else 1.0 for prior in gammas.priors))


def _width(prior: PlainConstraint | None) -> float:
    if prior is None:
        return 0.0
    return prior.scale if prior.kind == "gaussian" else 1 / math.sqrt(prior.scale)


def _is_centred(prior: PlainConstraint | None) -> bool:
    return prior is None or prior.measured == (1.0 if prior.kind == "gaussian" else prior.scale)


def _has_implied_top(variable: Variable, prior: PlainConstraint | None) -> bool:
    top = variable.range[1]
    if top in (TOP_WITHOUT_ERROR, SHAPEFACTOR_TOP):
        return True
    return prior is not None and math.isclose(top, 1 + GAMMA_REACH * _width(prior), rel_tol=SAME_NUMBER)


def _carriers(widths: Array, uses: Sequence[Use]) -> list[Carrier] | None:
    """With errors that add up to the relative ``widths``. None if a bin has a width but no yield.

    The file has only their sum. The errors of the histograms share it out if they agree with it, and else the yields.
    """
    yields = np.array([use.sample.data for use in uses])
    total_errors = widths * abs(yields.sum(axis=0))
    if ((total_errors > 0) != (widths > 0)).any():
        return None
    variances = np.array([_stored_variances(use.term) for use in uses])
    agrees = np.isclose(variances.sum(axis=0), total_errors**2, rtol=SAME_NUMBER, atol=0)
    weights = np.where(agrees, variances, yields**2)
    shares = np.divide(weights, weights.sum(axis=0), out=np.zeros_like(weights), where=total_errors > 0)
    return [Carrier(use.sample, total_errors * np.sqrt(share)) for use, share in zip(uses, shares, strict=True)]


def _stored_variances(term: Term) -> Array:
    variances: Array = (abs(variances_of(term.histogram)) if term.histogram else 0.0) * term.scale**2
    return variances
