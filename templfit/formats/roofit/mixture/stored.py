"""A stored pdf as a process. One that is made of bins becomes a template, which the engine evaluates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.formats.roofit.mixture.channel import Process
from templfit.formats.roofit.mixture.observed import Observed
from templfit.formats.roofit.mixture.parametric_hist import BinShifts, parametric_sample
from templfit.formats.roofit.mixture.yields import YieldFormulas
from templfit.formats.roofit.stored.datasets import DataHistogram, dataset_of
from templfit.formats.roofit.stored.nodes import Node, Variable, reached_from
from templfit.formats.roofit.translation.parametric_hists import PARAMETRIC_HIST, edges_of
from templfit.formats.rootgraph.tables import Edges, bin_volumes
from templfit.formats.rootobjects.record import DamageError
from templfit.model.pdfs.node import PdfNode
from templfit.model.samples import Sample


class Translation(Protocol):
    """From nodes to the names of the workspace that is being made."""

    def term(self, function: Node) -> str:
        """A number, or a quoted name."""

    def pdf(self, pdf: Node, observed: Observed) -> PdfNode: ...


@dataclass(frozen=True)
class NamedHistogram:
    """One whose axes are observables."""

    edges: Edges
    contents: Array  # with the last axis fastest

    @property
    def total(self) -> float:
        return float(self.contents.sum())

    def process(self, sample: Sample) -> Process:
        """``sample`` has the rate and the modifiers. As in a RooHistPdf, negative bins are empty."""
        if not self.contents.max() > 0:
            raise InputError("its histogram is empty")
        floor = 0.0 if self.contents.min() < 0 else None
        template = sample.replace(data=tuple(self.contents.tolist()), total=sample.data[0], floor=floor)
        return Process(template, frozenset(self.edges), self.edges)


def histogram_behind(pdf: Node) -> NamedHistogram | None:
    """That of a RooHistPdf of plain variables, unless it interpolates."""
    if pdf.root_class != "RooHistPdf" or pdf.members.integer("_intOrder"):
        return None
    histogram = dataset_of(pdf.members.part("_dataHist"))
    observables = pdf.arguments("_pdfObsList")
    axes = [node.name for node in pdf.arguments("_histObsList") or observables]
    are_plain = all(isinstance(node, Variable) for node in observables) and len(axes) == len(observables)
    if not are_plain or not isinstance(histogram, DataHistogram) or set(axes) != histogram.variables.keys():
        return None
    edges = {observables[axes.index(axis)].name: along for axis, along in histogram.edges.items()}
    holds_densities = pdf.members.flag("_unitNorm", False)
    return NamedHistogram(edges, histogram.contents.ravel() * (bin_volumes(edges) if holds_densities else 1.0))


class StoredProcesses:
    """Those of one channel."""

    def __init__(self, channel: str, observed: Observed, translation: Translation, formulas: YieldFormulas) -> None:
        self._channel = channel
        self.observed = observed
        self._translation = translation
        self._formulas = formulas

    def process(self, sample: Sample, pdf: Node) -> Process:
        """``sample`` has the rate as its data, and the modifiers that scale it."""
        if pdf.root_class == PARAMETRIC_HIST:
            return self.parametric(sample, pdf, ())
        histogram = histogram_behind(pdf)
        if histogram and histogram.edges.keys() <= set(self.observed.names):
            return histogram.process(sample)
        translated = self._translation.pdf(pdf, self.observed)
        if pdf.root_class == "RooMultiPdf":  # Each use has its penalty, and equal envelopes would count once.
            translated = translated.replaced(name=f"{pdf.name}_{self._channel}_{sample.name}")
        return Process(sample.replace(pdf=translated), self.observables_of(pdf))

    def observables_of(self, pdf: Node) -> frozenset[str]:
        return frozenset(self.observed.names).intersection(reached_from([pdf]))

    def parametric(self, sample: Sample, pdf: Node, shifts: Sequence[BinShifts]) -> Process:
        """Of a RooParametricHist, with these shifts beside its own."""
        bins = [self._translation.term(node) for node in pdf.arguments("pars")]
        all_shifts = [*self._stored_shifts(pdf, len(bins)), *shifts]
        edges = {pdf.argument("x").name: edges_of(pdf)}
        template = parametric_sample(self._channel, sample, bins, all_shifts, self._formulas)
        return Process(template, frozenset(edges), edges)

    def _stored_shifts(self, pdf: Node, bins: int) -> list[BinShifts]:
        members = pdf.members
        if not members.flag("_hasMorphs", False):
            return []
        parameters = [self._translation.term(node) for node in pdf.arguments("_coeffList")]
        tables = [members.arrays(member) for member in ("_diffs", "_sums")]
        if any([len(row) for row in table] != [len(parameters)] * bins for table in tables):
            raise DamageError(f"{pdf!r} does not have a shift for each bin and parameter")
        differences, sums = (np.transpose(table) for table in tables)
        radius = members.number("_smoothRegion")
        return [
            BinShifts(name, (total - difference) / 2, (total + difference) / 2, radius)
            for name, difference, total in zip(parameters, differences, sums, strict=True)
        ]
