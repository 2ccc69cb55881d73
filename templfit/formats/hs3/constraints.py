"""Pdfs without observables as the constraints of parameters, also of single bins of a shapefactor."""

from templfit.base.errors import InputError
from templfit.base.jsontext import Document
from templfit.model.pdf_constraints import ConstraintReader
from templfit.model.pdf_trees import names_in

_NUMBERS = ("auxdata", "sigmas", "sigmas_low", "factors")


def constrain(settings: dict[str, Document], pdfs: list[Document]) -> list[Document]:
    """Adds the constraints to the settings, and returns the correlations between them."""
    labels = {name for pdf in pdfs for name in names_in(pdf)} - settings.keys()
    sets = {name: settings[name] for name in sorted({label.rpartition("[")[0] for label in labels})}
    for name, setting in sets.items():  # For the time being, each bin is a parameter of its own.
        for index, start in enumerate(setting["inits"]):
            settings[f"{name}[{index}]"] = {
                "inits": [start],
                "fixed": [setting["fixed"][index]],
                "constraint": setting.get("constraint", "none"),
            }
    reader = ConstraintReader(settings)
    for pdf in pdfs:
        reader.add(pdf)
    for name, setting in sets.items():
        _join(setting, [settings.pop(f"{name}[{index}]") for index in range(len(setting["inits"]))])
    return reader.correlations


def _join(setting: Document, bins: list[Document]) -> None:
    constrained = [part for part in bins if "auxdata" in part]
    if not constrained:
        return
    first = constrained[0]
    for part in bins:
        is_alike = part["constraint"] == first["constraint"] and part.keys() == first.keys()
        if not is_alike and not part["fixed"][0]:
            raise InputError(f"the free bins of {setting['name']!r} must all have constraints of one kind")
    setting["constraint"] = first["constraint"]
    for key in _NUMBERS:
        if key in first:  # Any number will do for a fixed bin.
            setting[key] = [part.get(key, [1.0])[0] for part in bins]
