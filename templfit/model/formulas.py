"""The named formulas of a model: their order, and the observables behind them."""

import graphlib
from collections.abc import Mapping, Sequence, Set

from templfit.base.errors import Findings, InputError
from templfit.expression import Expression, parse
from templfit.model.declaration import NamedFormula
from templfit.model.parts import check_unique


def parsed_in_order(named: Sequence[NamedFormula], findings: Findings) -> dict[str, Expression]:
    """Each after the formulas that it uses."""
    check_unique(named, "formula", "", findings)
    formulas = {}
    for formula in named:
        try:
            formulas[formula.name] = parse(formula.expression)
        except InputError as error:
            findings.fault(f"formula {formula.name!r}", str(error))
    graph = {name: formula.names for name, formula in formulas.items()}
    try:
        order = list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        findings.fault("", f"formulas depend on themselves: {' -> '.join(error.args[1])}")
        return formulas
    return {name: formulas[name] for name in order if name in formulas}


def observables_behind(formulas: Mapping[str, Expression], observables: Set[str]) -> dict[str, frozenset[str]]:
    """For each formula that depends on any."""
    observed: dict[str, frozenset[str]] = {}
    for name, formula in formulas.items():
        direct = frozenset(used for used in formula.names if used in observables)
        if behind := direct.union(*(observed.get(used, ()) for used in formula.names)):
            observed[name] = behind
    return observed
