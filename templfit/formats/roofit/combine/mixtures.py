"""A channel whose shapes came from a workspace."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from templfit.formats.roofit.combine.samples import SampleReader
from templfit.formats.roofit.mixture.channel import BinnedChannel, Process, build_channel
from templfit.formats.roofit.mixture.observed import Observed
from templfit.formats.roofit.mixture.stored import StoredProcesses
from templfit.formats.roofit.mixture.yields import YieldFormulas
from templfit.formats.roofit.reading import Reading
from templfit.formats.roofit.split import StoredChannel
from templfit.formats.roofit.stored import templates
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.roofit.stored.templates import StoredTemplate
from templfit.formats.roofit.translation.combine_morphs import template_of_parts
from templfit.formats.rootgraph.tables import bin_volumes
from templfit.model.pdfs.node import PdfNode

_WITH_ARRAYS = ("FastVerticalInterpHistPdf2", "FastVerticalInterpHistPdf2D2")
_WITH_PARTS = ("VerticalInterpHistPdf", "FastVerticalInterpHistPdf", "FastVerticalInterpHistPdf2D")


@dataclass(frozen=True)
class _Translation:
    reading: Reading

    def term(self, function: Node) -> str:
        return self.reading.term(function)

    def pdf(self, pdf: Node, observed: Observed) -> PdfNode:
        self.reading.translator.require_known([pdf])
        return self.reading.symbols.translated_pdf(self.reading.translator.pdf(pdf, observed.spans), observed.spans)


def add_mixture(
    reading: Reading, stored: StoredChannel, name: str, readers: Sequence[SampleReader], shapes: Sequence[Node]
) -> None:
    observed = Observed.of(stored.observables, stored.rows)
    formulas = YieldFormulas(reading.model.formulas)
    others = StoredProcesses(name, observed, _Translation(reading), formulas)
    processes = []
    for reader, shape in zip(readers, shapes, strict=True):
        if template := _shares(shape, reading, observed):
            edges = {node.name: along for node, along in zip(template.observables, template.edges, strict=True)}
            processes.append(Process(reader.renormalised(template), frozenset(edges), edges))
        else:
            processes.append(others.process(reader.counted(), shape))
    built = build_channel(name, processes, observed, formulas)
    masked = stored.is_masked or None
    if isinstance(built, BinnedChannel):
        reading.model.add_finished_channel(built.channel.replace(masked=masked), built.observation.data)
    else:
        reading.unbinned.append(built.replace(masked=masked))


def _shares(shape: Node, reading: Reading, observed: Observed) -> StoredTemplate | None:
    """For a morphed histogram, the share of each bin."""
    if shape.root_class not in (*_WITH_ARRAYS, *_WITH_PARTS) or shape.members.flag("_conditional", False):
        return None
    if shape.root_class in _WITH_PARTS:
        template = template_of_parts(shape, reading.translator.pdfs(observed.spans))
    else:
        template = templates.of_pdf(shape)
        if shape.name.startswith(("shapeSig_", "shapeBkg_")) and shape.name.endswith("_morph"):
            return _of_contents(template)
    return template.times(bin_volumes({str(axis): along for axis, along in enumerate(template.edges)}))


def _of_contents(template: StoredTemplate) -> StoredTemplate:
    """Combine takes the contents of a RooDataHist for densities, which is wrong where its bins are uneven."""
    nominal = template.nominal / template.nominal.sum()
    return replace(template, nominal=nominal, sides=template.sides / template.sides.sum(axis=2, keepdims=True))
