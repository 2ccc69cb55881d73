"""What counts as signal."""

from collections.abc import Iterable, Set

from templfit.model.declared_model import DeclaredModel
from templfit.model.samples import Sample


def dependents(model: DeclaredModel, parameters: Iterable[str]) -> set[str]:
    """The parameters, and the named formulas that depend on them."""
    names = set(parameters)
    for name, formula in model.declared.formulas.items():
        if not names.isdisjoint(formula.names):
            names.add(name)
    return names


def is_signal(sample: Sample, signals: Set[str]) -> bool:
    """Whether the sample says so, or else is scaled by one of ``signals``."""
    if sample.signal is not None:
        return sample.signal
    names = set(sample.pdf.names if sample.pdf else ())
    for modifier in sample.others:
        if modifier.marks_signal:
            names.update(modifier.parameter_names())
    return not names.isdisjoint(signals)
