"""One column of a card as a process, in a channel with shapes from workspaces or trees."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression import quote
from templfit.formats.combine_defaults import FLOOR
from templfit.formats.datacard.card import Card, Column, Nuisance, ShapesLine
from templfit.formats.datacard.imports import Imports
from templfit.formats.datacard.samples import FROM_HISTOGRAM, SampleReader, smoothing_of, yield_factors
from templfit.formats.datacard.shapes import is_stored
from templfit.formats.datacard.stored_shapes import StoredShape, StoredShapes
from templfit.formats.drafts import ModifierNames
from templfit.formats.roofit.mixture.channel import Process
from templfit.formats.roofit.mixture.observed import Observed, are_same_bins
from templfit.formats.roofit.mixture.parametric_hist import BinShifts
from templfit.formats.roofit.mixture.stored import NamedHistogram, StoredProcesses, histogram_behind
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.roofit.translation.parametric_hists import PARAMETRIC_HIST
from templfit.formats.rootgraph.tables import bin_volumes
from templfit.model.modifiers import NormFactor
from templfit.model.parts import rounded
from templfit.model.pdfs.empirical import KernelEstimate
from templfit.model.samples import Sample

TH1_OBSERVABLE = "CMS_th1x"  # Combine's, along which bin k of a TH1 runs from k to k + 1
_KERNEL_WIDTH = 1.5  # Combine's rho for a process that is given as events
_UNIT_SUM = 1e-4  # Combine's tolerance for the yields of a RooAddPdf

_Kind = TypeVar("_Kind")


class ProcessReader(SampleReader):
    def __init__(
        self, card: Card, column: Column, stored: StoredShapes, names: ModifierNames, imports: Imports
    ) -> None:
        super().__init__(card, column, stored.shapes, names, mode=None)
        self._stored = stored
        self._imports = imports

    def process(self, processes: StoredProcesses, factors: Sequence[str], nuisances: Sequence[Nuisance]) -> Process:
        """``factors`` are its POIs and rateParams, and ``nuisances`` the lines that act on it."""
        line = self._shapes_line
        if line is None:
            with self._at(self._card.rate_line):
                raise InputError("this column needs a shape, but its shapes line is FAKE")
        with self._at(line.line):
            if not is_stored(line):
                bins = len(self._shapes.read(line, self._key).values)
                edges = {TH1_OBSERVABLE: np.arange(bins + 1.0)}
                return Process(self.read(bins, factors, nuisances), frozenset(edges), edges)
            shape = self._stored.read(line, self._key)
            rate, shape_lines = self._add_normalisations(self._rate(shape), factors, nuisances)
            if norm := self._imports.norms.get(self._key):
                self._modifiers.attach(NormFactor(name=norm, data=None))
            if isinstance(shape, NamedHistogram):
                return self._of_histogram(line, shape, rate, shape_lines)
            if isinstance(shape, Observed):
                return _of_events(self._sample([rate]), shape, shape_lines)
            return self._of_pdf(line, shape, rate, shape_lines, processes)

    def _has_variation(self, line: ShapesLine, systematic: str) -> bool:
        return (self._stored if is_stored(line) else self._shapes).has(line, self._key, systematic)

    def _rate(self, shape: StoredShape) -> float:
        if not isinstance(shape, Node):
            return self._checked_rate(shape.total)
        if self._column.rate == FROM_HISTOGRAM:
            with self._at(self._card.rate_line):
                raise InputError(f"{shape!r} has no sum to take for a rate of -1; write 1 to use only its _norm")
        return self._column.rate

    def _sides(self, line: ShapesLine, item: Nuisance, read: Callable[[StoredShape], _Kind]) -> tuple[_Kind, _Kind]:
        """Down and up."""
        stem = item.histogram_stem(self._key)
        with self._at(item.line):
            down, up = (read(self._stored.read(line, self._key, stem + side)) for side in ("Down", "Up"))
        return down, up

    def _of_histogram(
        self, line: ShapesLine, histogram: NamedHistogram, rate: float, items: Sequence[Nuisance], is_pdf: bool = False
    ) -> Process:
        """The variations of a pdf have no effect on its yield."""
        if not items:
            return histogram.process(self._sample([rate]))

        def contents(shape: StoredShape) -> Array:
            varied = histogram_behind(shape) if is_pdf and isinstance(shape, Node) else shape
            if not isinstance(varied, NamedHistogram) or not are_same_bins(varied.edges, histogram.edges):
                raise InputError("a variation must be a histogram of the nominal's kind, with its bins")
            return _as_morphed(varied, 1.0 if is_pdf else varied.total)

        nominal = _as_morphed(histogram, 1.0 if is_pdf else histogram.total)
        scales = self._scales(items)
        for item, scale in zip(items, scales, strict=True):
            down, up = self._sides(line, item, contents)
            self._add_shape(item, nominal, down, up, scale, smoothing_of(scales))
        is_logarithmic = items[0].is_logarithmic
        floor = 0.0 if is_logarithmic else float(FLOOR * nominal.sum() * bin_volumes(histogram.edges).mean())
        sample = self._sample(nominal.tolist())
        sample = sample.replace(morphing="log" if is_logarithmic else None, floor=floor, total=rate)
        return Process(sample, frozenset(histogram.edges), histogram.edges)

    def _of_pdf(
        self, line: ShapesLine, pdf: Node, rate: float, items: Sequence[Nuisance], processes: StoredProcesses
    ) -> Process:
        self._check_pdf(pdf)
        if not items:
            return processes.process(self._sample([rate]), pdf)
        if pdf.root_class == PARAMETRIC_HIST:
            shifts = self._bin_shifts(line, pdf, items)
            return processes.parametric(self._sample([rate]), pdf, shifts)
        if histogram := histogram_behind(pdf):
            return self._of_histogram(line, histogram, rate, items, is_pdf=True)
        return self._of_morphed_pdf(line, pdf, rate, items, processes)

    def _of_morphed_pdf(
        self, line: ShapesLine, pdf: Node, rate: float, items: Sequence[Nuisance], processes: StoredProcesses
    ) -> Process:
        def checked(shape: StoredShape) -> Node:
            if not isinstance(shape, Node) or not shape.is_pdf:
                raise InputError(f"a variation of {pdf!r} must be a pdf")
            return shape

        shapes = [pdf]
        parameters = []
        scales = self._scales(items)
        for item, scale in zip(items, scales, strict=True):
            if item.kind.removesuffix("?") not in ("shape", "shapeU"):
                with self._at(item.line):
                    raise InputError(f"{item.kind} takes histograms, but this process is {pdf!r}; use shape")
            down, up = self._sides(line, item, checked)
            shapes += [up, down]
            parameters.append(f"({scale!r} * {quote(item.name)})")
        morphed = self._imports.morphed(shapes, parameters, smoothing_of(scales), processes.observed)
        return Process(self._sample([rate]).replace(pdf=morphed), processes.observables_of(pdf))

    def _check_pdf(self, pdf: Node) -> None:
        way_out = "give the pdf alone, and its yield as the rate or as NAME_norm"
        if not pdf.is_pdf:
            raise InputError(f"{pdf!r} is not a pdf or a data set")
        if pdf.root_class == "RooExtendPdf":
            raise InputError(f"{pdf!r} has a yield, which Combine refuses too; {way_out}")
        if pdf.root_class == "RooAddPdf" and len(pdf.arguments("_coefList")) != len(pdf.arguments("_pdfList")) - 1:
            total = self._imports.stored_values(pdf.arguments("_coefList")).sum()
            if abs(total - 1) > _UNIT_SUM:
                raise InputError(f"the coefficients of {pdf!r} add up to {total:g}, not 1; {way_out}")

    def _bin_shifts(self, line: ShapesLine, pdf: Node, items: Sequence[Nuisance]) -> list[BinShifts]:
        """They start from the values that the bins have in their file. It adds their effects on the yield."""
        nominal = self._imports.stored_values(pdf.arguments("pars"))

        def contents(shape: StoredShape) -> Array:
            if not isinstance(shape, NamedHistogram) or len(shape.contents) != len(nominal) or shape.total <= 0:
                raise InputError(f"a variation of {pdf!r} must be a RooDataHist with its bins and a positive sum")
            return shape.contents

        if not nominal.sum() > 0:
            raise InputError(f"the bins of {pdf!r} do not start with a positive sum")
        scales = self._scales(items)
        shifts = []
        for item, scale in zip(items, scales, strict=True):
            down, up = self._sides(line, item, contents)
            shifts.append(BinShifts(quote(item.name), down - nominal, up - nominal, smoothing_of(scales), scale))
            if factors := yield_factors(nominal, down, up, scale):
                self._add_lnn(item.name, factors)
        return shifts


def _as_morphed(histogram: NamedHistogram, total: float) -> Array:
    """Combine morphs the shares of the bins, without the negative ones, in single precision."""
    if histogram.total <= 0:
        raise InputError("the histograms of a shape line need positive sums")
    shares = rounded(np.maximum(histogram.contents, 0) / histogram.total, single_precision=True)
    contents: Array = shares * (total / shares.sum())
    return contents


def _of_events(sample: Sample, events: Observed, items: Sequence[Nuisance]) -> Process:
    if items or len(events.names) != 1 or np.ptp(events.rows.counts) > 0:
        raise InputError("events become a kernel estimate, which takes one observable, no weights and no shape lines")
    (name,) = events.names
    points = events.rows.columns[name].tolist()
    pdf = KernelEstimate.declared(None, x=quote(name), points=points, rho=_KERNEL_WIDTH, mirror="both")
    return Process(sample.replace(pdf=pdf), frozenset(events.names))
