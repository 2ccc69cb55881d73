"""A channel of any structure, as a graph of pdfs and formulas."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from templfit.base.errors import InputError, announce, counted
from templfit.formats.roofit.mixture.observed import Observed
from templfit.formats.roofit.plain_constraints import holds_count
from templfit.formats.roofit.reading import Reading
from templfit.formats.roofit.split import StoredChannel
from templfit.formats.roofit.stored.datasets import DataHistogram
from templfit.formats.roofit.stored.nodes import Node, Variable, labels_of, reached_from
from templfit.formats.roofit.stored.stores import Rows
from templfit.formats.roofit.translation.function_classes import weighted_sum
from templfit.formats.roofit.translation.functions import span_of
from templfit.formats.roofit.translation.leaves import is_extended_sum
from templfit.formats.rootgraph.channels import POISSON_BINS, Bins, PdfChannels
from templfit.formats.rootgraph.shapes import formula_pdf
from templfit.formats.rootgraph.variables import Span
from templfit.model.channels import Axis
from templfit.model.events import Column, UnbinnedChannel
from templfit.model.parts import UNLISTED
from templfit.model.pdfs.builtin import Poisson, Product
from templfit.model.pdfs.node import PdfNode

_MOST_AXES = 3  # of a binned channel
_MOST_BINS = 1_000_000  # Rows at the centres of more bins than this stay rows.


class GeneralReader:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.choice = reading.choice
        self.translator = reading.translator
        self.graph = reading.translator.graph
        self.channels = PdfChannels(reading.symbols, [], reading.unbinned)
        config = reading.choice.config
        self._conditional = {node.name for node in config.conditional_observables} if config else set()
        self._warn_of_variances()

    def _warn(self, oddity: str) -> None:
        announce([f"{self.choice.source}: {oddity}"])

    def _warn_of_variances(self) -> None:
        """Setting the content of a bin leaves its square, or 0, as its variance."""
        dataset = self.choice.dataset
        if isinstance(dataset, DataHistogram):
            contents = dataset.contents
            if not any(np.allclose(dataset.variances, usual) for usual in (contents, contents**2, 0)):
                self._warn(f"{dataset!r} has weighted entries; as in RooFit, its contents are fitted as counts")

    def add_channel(self, channel: StoredChannel) -> None:
        if self._add_counts(channel):
            return
        observed = self._observed(channel)
        if observed.edges and self._add_density(channel, observed):
            return
        is_sampled = self._is_sampled(channel)
        pdfs = self.translator.pdfs(observed.spans)
        if is_sampled:
            pdfs.integrated_over_bins.add(channel.factors[0])
        range_names = "" if observed.edges else _normalisation_range(channel)
        if range_names:
            pdfs.fitted_in_ranges.add(channel.pdfs[0])
        with pdfs.conditional_on(self._conditional):
            parts = list(map(pdfs.pdf, channel.pdfs))
        pdf = parts[0] if len(parts) == 1 else Product.declared(pdfs=parts)
        observed = observed.only(self.graph.variables_in(pdf))
        if not observed.observables:
            raise InputError(f"its pdf depends on no variable of {self.choice.dataset!r}")
        if observed.edges:
            is_flat = self.channels.is_flat_in_each_bin(pdf, observed.edges)
            bins = _bins(channel, pdf.label, observed)
            self.channels.add_binned_terms(bins, pdf, at_centres=not is_flat and not is_sampled)
        else:
            self._add_events(channel, pdf, observed, pdfs.named_boxes(pdf, range_names) if range_names else [])

    def _is_sampled(self, channel: StoredChannel) -> bool:
        """Whether its pdf asks for the integral over each bin of its observable."""
        first, *others = channel.factors
        if first.root_class != "RooBinSamplingPdf" or others:
            return False
        return channel.observables == [first.argument("_observable")]

    def _observed(self, channel: StoredChannel) -> Observed:
        """Ranges are the model's. Bins are those of a histogram, or else of the model or the data's own copies."""
        nodes = channel.observables
        rows = self._rows_inside(channel)
        observed = Observed.of(nodes, rows)
        copies = [self.choice.dataset.variables[node.name] for node in nodes]
        is_histogram = isinstance(self.choice.dataset, DataHistogram)
        edges = observed.edges
        if self._is_sampled(channel):
            edges = {node.name: node.binning.edges for node in nodes if isinstance(node, Variable)}
        elif (is_histogram or not edges) and rows.weights is not None and _have_same_ranges(nodes, copies):
            edges = Observed.of(copies, rows).edges
        can_be_bins = (
            len(nodes) <= _MOST_AXES
            and math.prod(len(along) - 1 for along in (edges or {}).values()) <= _MOST_BINS
            and self._conditional.isdisjoint(observed.names)
            and not (rows.counts < 0).any()
        )
        if self._is_sampled(channel) and not can_be_bins:
            raise InputError("bin sampling needs data that can be counted in bins")
        labelled = (item.replace(**labels_of(node)) for item, node in zip(observed.observables, nodes, strict=True))
        return replace(observed, observables=tuple(labelled), edges=edges if can_be_bins else None)

    def _rows_inside(self, channel: StoredChannel) -> Rows:
        rows = channel.rows
        columns = {}
        is_inside = np.ones(len(rows), bool)
        for node in channel.observables:
            if node.name not in rows.columns and len(rows):
                raise InputError(f"{self.choice.dataset!r} has no values for {node.name!r}")
            low, high = span_of(node, may_be_unbounded=True)
            column = columns[self.reading.root_name(node)] = rows.columns.get(node.name, np.zeros(0))
            is_inside &= ~((column < low) | (column > high))
        if outside := int(np.count_nonzero(rows.counts[~is_inside])):
            what = f"{counted(outside, 'row')} of {self.choice.dataset!r} beyond the ranges of the observables"
            self._warn(f"channel {channel.name!r}: left out {what}")
        return Rows(columns, rows.weights).where(is_inside)

    def _add_counts(self, channel: StoredChannel) -> bool:
        """One row under Poisson pdfs, each of a column of its own, is a count for each."""
        is_poisson = all(factor.root_class == "RooPoisson" for factor in channel.factors)
        if not is_poisson or channel.rows.counts.tolist() != [1] or channel.is_masked:
            return False
        variables = [factor.argument("x") for factor in channel.factors]
        if sorted(node.name for node in variables) != sorted(node.name for node in channel.observables):
            return False
        names = [self.reading.root_name(node) for node in variables]
        counts = [float(channel.rows.columns[node.name][0]) for node in variables]
        pdfs = list(map(self.translator.pdf, channel.factors))
        for node, count, pdf in zip(variables, counts, pdfs, strict=True):
            is_whole = isinstance(node, Variable) and holds_count(node.range, count)
            if not is_whole or not self.graph.variables(pdf.term("mean").text).isdisjoint(names):
                return False
        for count, pdf in zip(counts, pdfs, strict=True):
            assert isinstance(pdf, Poisson)
            self.channels.add_count(channel.name if len(pdfs) == 1 else pdf.label, pdf, count)
        return True

    def _add_density(self, channel: StoredChannel, observed: Observed) -> bool:
        """A RooRealSumPdf that gives each bin its volume times the value at its centre needs no integral."""
        node, *others = channel.factors
        if node.root_class != "RooRealSumPdf" or others:
            return False
        density = weighted_sum(node, self.reading.functions)
        is_flat = self.channels.is_flat_in_each_bin(formula_pdf(density), observed.edges or {})
        if POISSON_BINS not in node.flags and not (is_flat and is_extended_sum(node)):
            return False
        self.channels.add_density(_bins(channel, node.name, observed), density)
        return True

    def _add_events(
        self, channel: StoredChannel, pdf: PdfNode, observed: Observed, boxes: Sequence[Mapping[str, Span]]
    ) -> None:
        """Weights that are all whole numbers count repeated events. Others get the errors of weighted events."""
        rows = observed.rows.where(observed.rows.counts != 0)
        counts = rows.counts
        is_weighted = bool((counts != 1).any())
        is_histogram = isinstance(self.choice.dataset, DataHistogram)
        are_frequencies = bool((counts > 0).all() and (is_histogram or (counts == np.floor(counts)).all()))
        events = UnbinnedChannel(
            name=channel.name,
            observables=observed.observables,
            pdf=pdf,
            conditional=tuple(name for name in observed.names if name in self._conditional) or UNLISTED,
            ranges=tuple({name: (span,) for name, span in box.items()} for box in boxes) or None,
            masked=channel.is_masked or None,
            frequencies=(is_weighted and are_frequencies) or None,
            events={name: Column(rows.columns[name]) for name in observed.names},
            weights=Column(counts) if is_weighted else None,
        )
        self.channels.add_events(events)


def _normalisation_range(channel: StoredChannel) -> str:
    """That of its whole pdf. It is the fit range."""
    whole, *others = channel.pdfs
    names = "" if others else whole.members.text("_normRange", "")
    parts = reached_from([whole]).values() if names else ()
    for node in parts:
        if node.root_class == "RooRealSumPdf" or (node.root_class == "RooExtendPdf" and node != whole):
            raise InputError(f"the '_normRange' of {whole!r} is not supported with {node!r}, whose yield it may change")
    return names


def _have_same_ranges(nodes: Sequence[Node], copies: Sequence[Node]) -> bool:
    return all(
        isinstance(node, Variable) and isinstance(copy, Variable) and np.allclose(node.range, copy.range, atol=0)
        for node, copy in zip(nodes, copies, strict=True)
    )


def _bins(channel: StoredChannel, sample: str, observed: Observed) -> Bins:
    assert observed.edges is not None
    axes = tuple(
        Axis(name=item.name, label=item.label, unit=item.unit, edges=tuple(observed.edges[item.name].tolist()))
        for item in observed.observables
    )
    return Bins(channel.name, sample, axes, observed.counts(observed.edges), channel.is_masked)
