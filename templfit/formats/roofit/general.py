"""A channel of any structure, as a graph of pdfs and formulas."""

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, announce, counted
from templfit.formats.roofit.reading import Reading
from templfit.formats.roofit.split import StoredChannel
from templfit.formats.roofit.stored.datasets import DataHistogram
from templfit.formats.roofit.stored.nodes import Category, Variable, labels_of
from templfit.formats.roofit.stored.stores import Rows
from templfit.formats.roofit.translation.functions import span_of
from templfit.formats.rootgraph.channels import POISSON_BINS, Bins, PdfChannels
from templfit.formats.rootgraph.shapes import plain_argument
from templfit.formats.rootgraph.tables import Edges
from templfit.formats.rootgraph.variables import Span
from templfit.model.channels import Axis
from templfit.model.events import Column, ObservableRange, UnbinnedChannel
from templfit.model.parts import UNLISTED
from templfit.model.pdfs.builtin import Extended, Poisson, Product
from templfit.model.pdfs.node import PdfNode

_MOST_AXES = 3  # of a binned channel
_MOST_BINS = 1_000_000  # Rows at the centres of more bins than this stay rows.
_AT_CENTRE = 1e-6  # of the width of a bin


class GeneralReader:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.choice = reading.choice
        self.graph = reading.translator.graph
        self.channels = PdfChannels(reading.symbols, [])
        self.channels.unbinned = reading.unbinned
        config = reading.choice.config
        self._conditional = {node.name for node in config.conditional_observables} if config else set()

    def add_channel(self, channel: StoredChannel) -> None:
        if self._add_counts(channel):
            return
        spans = {self.reading.root_name(node): self._span(node) for node in channel.observables}
        parts = [self.reading.translator.pdf(node, spans) for node in channel.pdfs]
        pdf = parts[0] if len(parts) == 1 else Product.declared(pdfs=parts)
        used = self.graph.variables_in(pdf)
        observables = [node for node in channel.observables if self.reading.root_name(node) in used]
        if not observables:
            raise InputError(f"its pdf depends on no variable of {self.choice.dataset!r}")
        rows = self._rows_inside(channel, observables)
        if edges := self._edges(observables, rows):
            self._add_binned(channel, pdf, observables, edges, rows)
        else:
            self._add_events(channel, pdf, observables, rows)

    def _span(self, node: Variable | Category) -> Span:
        """RooFit normalises over the range that the observable has in the model."""
        return span_of(node)

    def _rows_inside(self, channel: StoredChannel, observables: list[Variable | Category]) -> Rows:
        rows = channel.rows
        is_inside = np.ones(len(rows), bool)
        for node in observables:
            if node.name not in rows.columns and len(rows):
                raise InputError(f"{self.choice.dataset!r} has no values for {node.name!r}")
            low, high = self._span(node)
            column = rows.columns.get(node.name, np.zeros(0))
            is_inside &= ~((column < low) | (column > high))
        if outside := int(np.count_nonzero(rows.counts[~is_inside])):
            what = f"{counted(outside, 'row')} of {self.choice.dataset!r}"
            announce(
                [f"{self.choice.source}: channel {channel.name!r}: left out {what} beyond the observables' ranges"]
            )
        columns = {node.name: rows.columns.get(node.name, np.zeros(0)) for node in observables}
        return Rows(columns, rows.weights).where(is_inside & (rows.counts != 0))

    def _add_counts(self, channel: StoredChannel) -> bool:
        """One row under Poisson pdfs, each of its own column, is a count for each."""
        names = [node.name for node in channel.observables]
        if len(channel.rows) != 1 or channel.rows.counts[0] != 1 or len(names) != len(channel.factors):
            return False
        if any(factor.root_class != "RooPoisson" for factor in channel.factors):
            return False
        counts = {}
        for pdf in map(self.reading.translator.pdf, channel.factors):
            name = plain_argument(pdf.term("x"))
            if (
                isinstance(pdf, Poisson)
                and name in names
                and self.graph.variables(pdf.term("mean").text).isdisjoint(names)
            ):
                counts[str(name)] = pdf
        if len(counts) < len(names) or channel.is_masked:
            return False
        for name, pdf in counts.items():
            label = channel.name if len(counts) == 1 else pdf.label
            self.channels.add_count(label, pdf, float(channel.rows.columns[name][0]))
        return True

    def _edges(self, observables: list[Variable | Category], rows: Rows) -> Edges | None:
        """Those of the bins, if the rows are counts at their centres."""
        dataset = self.choice.dataset
        variables = [node for node in observables if isinstance(node, Variable) and node.name not in self._conditional]
        if self.choice.dataset.rows.weights is None or len(variables) < len(observables) or len(variables) > _MOST_AXES:
            return None
        if (rows.counts < 0).any():
            return None
        edges = {}
        for node in variables:
            copy = dataset.variables[node.name]
            candidates = [copy] if isinstance(dataset, DataHistogram) else [node, copy]
            binnings = (item.binning.edges for item in candidates if isinstance(item, Variable))
            fitting = (_within(along, self._span(node)) for along in binnings)
            found = next((along for along in fitting if _are_centres(rows.columns[node.name], along)), None)
            if found is None:
                return None
            edges[node.name] = found
        return edges if np.prod([len(along) - 1.0 for along in edges.values()]) <= _MOST_BINS else None

    def _add_binned(
        self, channel: StoredChannel, pdf: PdfNode, observables: list[Variable | Category], edges: Edges, rows: Rows
    ) -> None:
        counts, _ = np.histogramdd([rows.columns[name] for name in edges], list(edges.values()), weights=rows.counts)
        axes = tuple(
            Axis(name=self.reading.root_name(node), edges=tuple(edges[node.name].tolist()), **labels_of(node))
            for node in observables
        )
        bins = Bins(channel.name, pdf.label, axes, counts.ravel(), channel.is_masked)
        is_flat = self.channels.is_flat_in_each_bin(pdf, bins.edges)
        first, *others = channel.factors
        is_density = first.root_class == "RooRealSumPdf" and not others and isinstance(pdf, Extended)
        if is_density and (is_flat or POISSON_BINS in first.flags):
            self.channels.add_density(bins, pdf.children[0].term("expression").text)
        else:
            self.channels.add_binned(bins, pdf, at_centres=not is_flat)

    def _add_events(
        self, channel: StoredChannel, pdf: PdfNode, observables: list[Variable | Category], rows: Rows
    ) -> None:
        name_of = self.reading.root_name
        counts = rows.counts
        is_weighted = bool((counts != 1).any())
        are_frequencies = is_weighted and bool(((counts > 0) & (counts == np.floor(counts))).all())
        events = UnbinnedChannel(
            name=channel.name,
            observables=tuple(map(self._observable, observables)),
            pdf=pdf,
            conditional=tuple(name_of(node) for node in observables if node.name in self._conditional) or UNLISTED,
            masked=channel.is_masked or None,
            frequencies=are_frequencies or None,
            events={name_of(node): Column(rows.columns[node.name]) for node in observables},
            weights=Column(counts) if is_weighted else None,
        )
        self.channels.add_events(events)

    def _observable(self, node: Variable | Category) -> ObservableRange:
        name = self.reading.root_name(node)
        if isinstance(node, Category):
            return ObservableRange(name=name, states=node.states).replace(**labels_of(node))
        return ObservableRange(name=name, range=self._span(node)).replace(**labels_of(node))


def _within(edges: Array, span: Span) -> Array:
    """The edges in a range, if its ends are among them."""
    slack = _AT_CENTRE * np.diff(edges).min()
    inner = edges[(edges > span[0] - slack) & (edges < span[1] + slack)]
    if len(inner) < 2 or not np.allclose(inner[[0, -1]], span, rtol=0, atol=slack):
        return np.zeros(0)
    return np.concatenate([span[:1], inner[1:-1], span[1:]])


def _are_centres(values: Array, edges: Array) -> bool:
    if not len(edges):
        return False
    position = np.searchsorted(edges[1:-1], values, "right")
    low = edges[position]
    high = edges[position + 1]
    return bool((np.abs(values - (low + high) / 2) <= _AT_CENTRE * (high - low)).all())
