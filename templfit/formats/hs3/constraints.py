"""Pdfs without observables as the constraints of parameters, also of single bins of a shapefactor."""

from collections.abc import Sequence

from templfit.base.errors import InputError
from templfit.model.measurements import Correlation, Setting
from templfit.model.pdf_constraints import ConstraintReader
from templfit.model.pdfs.node import PdfNode

_NUMBERS = ("auxdata", "sigmas", "sigmas_low", "factors")


def constrain(settings: dict[str, Setting], pdfs: Sequence[PdfNode]) -> list[Correlation]:
    """Adds the constraints to the settings, and returns the correlations between them."""
    labels = {name for pdf in pdfs for name in pdf.names} - settings.keys()
    bins = {name: _by_bin(settings[name]) for name in sorted({label.rpartition("[")[0] for label in labels})}
    settings.update({part.name: part for parts in bins.values() for part in parts})
    reader = ConstraintReader(settings)
    for pdf in pdfs:
        reader.add(pdf)
    for name, parts in bins.items():
        settings[name] = _joined(settings[name], [settings.pop(part.name) for part in parts])
    return reader.correlations


def _by_bin(setting: Setting) -> list[Setting]:
    """For the time being, each bin is a parameter of its own."""
    return [
        Setting(
            name=f"{setting.name}[{index}]",
            inits=(start,),
            fixed=setting.fixed[index] if isinstance(setting.fixed, tuple) else bool(setting.fixed),
            constraint=setting.constraint or "none",
        )
        for index, start in enumerate(setting.inits or ())
    ]


def _joined(setting: Setting, bins: list[Setting]) -> Setting:
    first = next((part for part in bins if part.auxdata), None)
    if first is None:
        return setting
    for part in bins:
        is_alike = part.constraint == first.constraint and part.lists().keys() == first.lists().keys()
        if not is_alike and not part.fixed:
            raise InputError(f"the free bins of {setting.name!r} must all have constraints of one kind")
    # Any number will do for a fixed bin.
    keys = [key for key in _NUMBERS if key in first.lists()]
    numbers = {key: tuple(part.lists().get(key, (1.0,))[0] for part in bins) for key in keys}
    return setting.replace(constraint=first.constraint, **numbers)
