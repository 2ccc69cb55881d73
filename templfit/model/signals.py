"""What counts as signal."""

from collections.abc import Iterable

from templfit.expression import parse
from templfit.model.pdf_trees import names_in
from templfit.model.samples import Sample, formulas_of
from templfit.workspace.workspace import Workspace


def dependents(workspace: Workspace, parameters: Iterable[str]) -> set[str]:
    """The parameters, and the named formulas that depend on them."""
    names = set(parameters)
    for name, formula in workspace.declared.formulas.items():
        names |= {name} if names.intersection(formula.names) else set()
    return names


def is_signal(sample: Sample, signals: set[str]) -> bool:
    """Whether the sample says so, or else is scaled by one of ``signals``."""
    names = {modifier["name"] for modifier in sample.others if modifier["type"] in ("normfactor", "shapefactor")}
    texts = [text for modifier in sample.others if modifier["type"] == "formula" for text in formulas_of(modifier)]
    names.update(names_in(sample.spec["pdf"]) if "pdf" in sample.spec else ())
    return bool(sample.spec.get("signal", signals & names.union(*(parse(text).names for text in texts))))
