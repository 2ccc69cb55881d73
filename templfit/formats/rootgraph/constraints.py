"""Pdfs without observables as the constraints of parameters, also of single bins of a shapefactor."""

from collections.abc import Iterable, Mapping, Sequence

from templfit.base.errors import InputError
from templfit.expression import Expression
from templfit.formats.rootmodel import fixed_flags
from templfit.model.measurements import Correlation, Setting
from templfit.model.pdf_constraints import ConstraintReader
from templfit.model.pdfs.node import PdfNode


def apply_constraints(
    factors: Sequence[PdfNode],
    settings: dict[str, Setting],
    formulas: Mapping[str, Expression],
    refused: dict[PdfNode, InputError] | None = None,
) -> list[Correlation]:
    """Adds pdfs in our names to the settings, and returns the correlations between them.

    One that no setting can express is an error, unless ``refused`` is given to collect it.
    """
    used = {name for factor in factors for name in factor.names}
    used.update(name for formula in formulas.values() for name in formula.names)
    labels = used.difference(settings, formulas)
    bins = {name: _single_bins(settings[name]) for name in {label.rpartition("[")[0] for label in labels}}
    reader = ConstraintReader(settings | {item.name: item for listed in bins.values() for item in listed}, formulas)
    for factor in factors:
        try:
            reader.add(factor)
        except InputError as error:
            if refused is None:
                raise
            refused[factor] = error
    for name in settings:
        settings[name] = reader.settings[name]
    for name in sorted(bins):
        settings[name] = _joined(settings[name], [reader.settings[item.name] for item in bins[name]])
    return reader.correlations


def _single_bins(setting: Setting) -> list[Setting]:
    """Each component as a parameter by itself."""
    components = enumerate(zip(setting.inits or (), fixed_flags(setting), strict=True))
    return [
        Setting(name=f"{setting.name}[{position}]", inits=(start,), fixed=fixed, constraint=setting.constraint)
        for position, (start, fixed) in components
    ]


def _joined(setting: Setting, bins: list[Setting]) -> Setting:
    """The setting with the constraints that its single bins have got."""
    first = next((item for item in bins if item.auxdata), None)
    if first is None:
        return setting
    for item in bins:
        is_alike = item.constraint == first.constraint and item.lists().keys() == first.lists().keys()
        if not is_alike and not item.fixed:
            raise InputError(f"the free bins of {setting.name!r} must all have constraints of one kind")
    numbers = {key: _of_each(bins, key) for key in first.lists() if key != "inits"}
    return setting.replace(constraint=first.constraint, **numbers)


def _of_each(bins: Iterable[Setting], key: str) -> tuple[float, ...]:
    """Any number will do for a fixed bin."""
    return tuple((getattr(item, key) or (1.0,))[0] for item in bins)
