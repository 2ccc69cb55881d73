"""The parameters that interpolate between pdfs."""

from collections.abc import Sequence

from templfit.model.declared import Declared
from templfit.model.parameters import ParameterSet
from templfit.model.pdf_uses import PdfUse


def with_ranges_held(uses: Sequence[PdfUse], declared: Declared) -> dict[str, ParameterSet]:
    """Those behind the weights of a sum of shapes. Further out its integral may pass 0, and the likelihood a pole."""
    sums = (part for use in uses for part in use.pdf.walk() if part.kind == "shape_sum")
    labels, _ = declared.behind(name for part in sums for term in part.terms for name in term.formula.names)
    sets = (declared.components[label][0] for label in labels if label in declared.components)
    return {item.name: item.replace(open_below=False, open_above=False) for item in sets if item.constraint != "none"}
