"""A pdf without data as a model, so that it can be projected."""

from templfit.likelihood.model import Model
from templfit.model.pdfs.composite import Extended, Simultaneous
from templfit.model.pdfs.declarable import Declarable
from templfit.model.pdfs.pdf import Pdf


def model_alone(whole: Declarable) -> tuple[Model, set[str]]:
    """Also the channels that have no yields, each of which is given one event."""
    if isinstance(whole, Simultaneous):
        pdfs = whole.pdfs
        by_state = Simultaneous(whole.category, {state: _with_yield(pdf) for state, pdf in pdfs.items()})
        model = by_state.model({state: _no_events(pdf) for state, pdf in pdfs.items()})
    else:
        assert isinstance(whole, Pdf)
        pdfs = {whole.label: whole}
        model = _with_yield(whole).model(_no_events(whole), channel=whole.label)
    return model, {name for name, pdf in pdfs.items() if not pdf.extended}


def _with_yield(pdf: Pdf) -> Pdf:
    return pdf if pdf.extended else Extended(pdf, 1.0)


def _no_events(pdf: Pdf) -> dict[str, list[float]]:
    return {name: [] for name in pdf.observables}
