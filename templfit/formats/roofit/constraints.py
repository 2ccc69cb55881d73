"""Constraints that are more than a plain Gaussian or Poisson pdf: as settings if they can be, or else as channels."""

import math
from collections.abc import Sequence

import numpy as np

from templfit.base.errors import InputError, located
from templfit.expression import quote
from templfit.formats.roofit.reading import Reading
from templfit.formats.roofit.stored.nodes import Node, Variable
from templfit.formats.rootgraph.channels import PdfChannels
from templfit.formats.rootgraph.constraints import apply_constraints
from templfit.formats.rootgraph.variables import Span
from templfit.model.events import Column, ObservableRange, UnbinnedChannel
from templfit.model.measurements import Correlation
from templfit.model.pdf_constraints import factors_of
from templfit.model.pdfs.builtin import Gamma, Gaussian, MultivariateGaussian, Poisson, Uniform
from templfit.model.pdfs.node import PdfNode

_WHOLE_SIGMAS = 1e4  # A fit never comes near the ends of a range that reaches this far to either side.


class OtherConstraints:
    """Making it declares their variables. ``apply`` comes once these have their stored state."""

    def __init__(self, reading: Reading, nodes: Sequence[Node], cut: Sequence[Node]) -> None:
        """Those in ``cut`` are normalised over a narrow range of their global observable."""
        reading.translator.require_known(nodes)
        self.reading = reading
        self.graph = reading.translator.graph
        self.variables = reading.functions.variables
        self.channels = PdfChannels(reading.symbols, [], reading.unbinned)
        self._of_events = dict.fromkeys(map(reading.translator.pdf, cut))
        self._in_file: dict[PdfNode, PdfNode] = {}  # by its translation into our names
        for pdf in (factor for node in nodes for factor in factors_of(reading.translator.pdf(node))):
            if isinstance(pdf, Uniform):  # It is constant.
                continue
            if isinstance(pdf, Gamma) and self._global_spans(pdf):  # Its integral over them is not constant.
                self._of_events[pdf] = None
            if pdf not in self._of_events:
                self._in_file[pdf.with_formulas(reading.symbols.in_constraint)] = pdf

    def apply(self) -> list[Correlation]:
        refused: dict[PdfNode, InputError] = {}
        symbols = self.reading.symbols
        settings = self.reading.model.settings
        correlations = apply_constraints(list(self._in_file), settings, symbols.constraint_formulas, refused)
        for pdf in self._of_events:
            self._add_event(pdf, self._global_spans(pdf))
        for translated, cause in refused.items():
            self._add_channel(self._in_file[translated], cause)
        return correlations

    def _add_channel(self, pdf: PdfNode, cause: InputError) -> None:
        """Its measured values are the data of a channel, which toys draw like any other."""
        if self._is_fixed(*(term.text for term in pdf.terms)):
            return
        if isinstance(pdf, Poisson) and self._is_fixed(pdf.term("x").text):
            self.channels.add_count(pdf.label, pdf, self._start(pdf.term("x").text))
        elif spans := self._global_spans(pdf):
            self._add_event(pdf, spans)
        elif isinstance(pdf, Gaussian) and self._is_fixed(pdf.term("sigma").text):
            self._add_differences(pdf, [abs(self._start(pdf.term("sigma").text))])
        elif isinstance(pdf, MultivariateGaussian):
            variances = pdf.terms_of("covariance")[:: len(pdf.x) + 1]
            self._add_differences(pdf, [math.sqrt(abs(self._start(variance.text))) for variance in variances])
        else:
            raise InputError(f"{cause}; any other needs a global observable with a finite range")

    def _global_spans(self, pdf: PdfNode) -> dict[str, Span]:
        """None, unless all of its global observables have finite ranges."""
        spans = {}
        for name in sorted(self.graph.variables_in(pdf) & self.reading.choice.global_observables):
            leaf = self.reading.functions.leaves[name]
            if not isinstance(leaf, Variable) or not 0 < leaf.range[1] - leaf.range[0] < math.inf:
                return {}
            spans[name] = leaf.range
        return spans

    def _add_event(self, pdf: PdfNode, spans: dict[str, Span], values: Sequence[float] = ()) -> None:
        measured = values or [self.variables.start(name) for name in spans]
        channel = UnbinnedChannel(
            name=pdf.label,
            observables=tuple(ObservableRange(name=name, range=span) for name, span in spans.items()),
            pdf=pdf,
            events={name: Column([value]) for name, value in zip(spans, measured, strict=True)},
        )
        with located(f"the constraint {pdf.label!r}"):
            self.channels.add_events(channel)

    def _add_differences(self, pdf: PdfNode, widths: list[float]) -> None:
        """For a Gaussian without a range: x - mean is observed to be 0."""
        pairs = zip(pdf.terms_of("x"), pdf.terms_of("mean"), strict=True)
        means = [f"({x.text}) - ({mean.text})" for x, mean in pairs]
        stem = f"{pdf.label}_residual".replace("`", "'")
        names = [stem] if len(widths) == 1 else [f"{stem}_{position}" for position in range(len(widths))]
        spans = {
            name: (-_WHOLE_SIGMAS * width, _WHOLE_SIGMAS * width) for name, width in zip(names, widths, strict=True)
        }
        given = {slot.name: getattr(pdf, slot.name) for slot in pdf.slots()}
        if isinstance(pdf, Gaussian):
            given |= {"x": quote(stem), "mean": means[0]}
        else:
            given |= {"x": list(map(quote, names)), "mean": means}
        self._add_event(type(pdf).declared(pdf.name, **given), spans, [0.0] * len(names))

    def _is_fixed(self, *texts: str) -> bool:
        return all(self.graph.variables(text) <= self.variables.constants for text in texts)

    def _start(self, text: str) -> float:
        starts = {name: np.asarray(self.variables.start(name)) for name in self.graph.variables(text)}
        return float(self.graph.evaluate(text, starts))
