"""A pdf without data as a model, so that it can be projected."""

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.model import Model
from templfit.model.pdfs.composite import Extended, Simultaneous
from templfit.model.pdfs.declarable import Declarable
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.variables import Observable

_DRAWN = 4000  # events
_TAIL = 0.003  # of them, at each end, are left out, lest a long tail squeeze the peak


def model_alone(whole: Declarable) -> tuple[Model, set[str]]:
    """Also the channels that have no yields, each of which is given one event."""
    if isinstance(whole, Simultaneous):
        pdfs = whole.pdfs
        by_state = Simultaneous(whole.category, {state: _with_yield(pdf) for state, pdf in pdfs.items()})
        model = by_state.model({state: _marking_events(pdf) for state, pdf in pdfs.items()})
    else:
        assert isinstance(whole, Pdf)
        pdfs = {whole.label: whole}
        model = _with_yield(whole).model(_marking_events(whole), channel=whole.label)
    return model, {name for name, pdf in pdfs.items() if not pdf.extended}


def _with_yield(pdf: Pdf) -> Pdf:
    return pdf if pdf.extended else Extended(pdf, 1.0)


def _marking_events(pdf: Pdf) -> dict[str, Array]:
    """An infinite range is drawn where its events lie, so the pdf supplies some. They are not shown."""
    unbounded = [name for name, item in pdf.variables.items() if isinstance(item, Observable) and item.is_unbounded]
    if not unbounded:
        return {name: np.zeros(0) for name in pdf.observables}
    events = pdf.sample(_DRAWN)
    is_central = np.ones(_DRAWN, bool)
    for name in pdf.observables.intersection(unbounded):
        low, high = np.quantile(events[name], [_TAIL, 1 - _TAIL])
        is_central &= (events[name] >= low) & (events[name] <= high)
    return {name: column[is_central] for name, column in events.items()}
