"""A template as a pdf of steps, for data that are not in its bins."""

from templfit.base.arrays import Array
from templfit.expression import quote
from templfit.formats.roofit.translation.parametric_hists import steps_with_yields
from templfit.formats.rootgraph.tables import Edges, bin_volumes
from templfit.formats.rootgraph.terms import term
from templfit.model.modifiers import Formula, HistoSys
from templfit.model.pdfs.empirical import Histogram
from templfit.model.pdfs.node import PdfNode
from templfit.model.pdfs.vertical import MorphedHistogram
from templfit.model.samples import Sample


def with_pdf_of_steps(sample: Sample, edges: Edges) -> Sample:
    """It has a ``total`` and perhaps shapes, or else one axis and a formula for each bin."""
    plain = Sample(name=sample.name, signal=sample.signal, data=(1.0,), modifiers=())
    per_bin = next((item for item in sample.of_kind(Formula) if not isinstance(item.data, str)), None)
    scalings = tuple(item for item in sample.modifiers if item is not per_bin and not isinstance(item, HistoSys))
    if per_bin is None:
        assert sample.total is not None
        return plain.replace(data=(sample.total,), pdf=_histogram(sample, edges), modifiers=scalings)

    ((observable, along),) = edges.items()
    yields = [f"{term(rate)} * {text}" for rate, text in zip(sample.data, per_bin.texts, strict=True)]
    return plain.replace(pdf=steps_with_yields(observable, along, yields), modifiers=scalings)


def _histogram(sample: Sample, edges: Edges) -> PdfNode:
    shapes = sample.of_kind(HistoSys)
    if not shapes and len(edges) == 1:
        ((observable, along),) = edges.items()
        return Histogram.declared(None, x=quote(observable), edges=along.tolist(), contents=sample.floored.tolist())

    def heights(contents: Array) -> list[float]:
        listed: list[float] = (contents / contents.sum() / bin_volumes(edges)).tolist()
        return listed

    return MorphedHistogram.declared(
        None,
        x=[quote(name) for name in edges],
        edges=[along.tolist() for along in edges.values()],
        heights=heights(sample.nominal),
        parameters=[f"{item.scale or 1} * {quote(item.name)}" for item in shapes],
        ups=[heights(contents) for contents in sample.shapes.hi],
        downs=[heights(contents) for contents in sample.shapes.lo],
        smoothing=min((item.smoothing or 1.0 for item in shapes), default=1.0),
        logarithmic=sample.morphing == "log",
    )
