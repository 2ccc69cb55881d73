"""A pdf in the names of a file, with its data, as a channel: of events, of bins, or of one count."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, listing
from templfit.expression import quote
from templfit.formats.rootgraph.counts import in_steps, is_count, span_of_steps
from templfit.formats.rootgraph.shapes import plain_argument
from templfit.formats.rootgraph.symbols import ModelSymbols
from templfit.formats.rootgraph.tables import Edges, bin_centres, bin_volumes, splits_no_bin
from templfit.model import modifiers
from templfit.model.channels import Axis, Channel
from templfit.model.events import UnbinnedChannel
from templfit.model.pdf_constraints import without_constraints
from templfit.model.pdfs.builtin import (
    Extended,
    Formula,
    Histogram,
    MultivariateHistogram,
    Poisson,
    Product,
    Sum,
    Uniform,
)
from templfit.model.pdfs.node import PdfNode
from templfit.model.samples import Sample

UNCUT_SIGMAS = 6  # A range that ends this far from a measured value does not change its Gaussian.
POISSON_BINS = "BinnedLikelihood"  # With this attribute ROOT takes the yield of a bin from the density at its centre.


@dataclass(frozen=True)
class Bins:
    """A binned channel with its data, and the name of its sample if it has only one."""

    channel: str
    sample: str
    axes: tuple[Axis, ...]
    counts: Array  # with the last axis fastest
    is_masked: bool = False

    @property
    def edges(self) -> Edges:
        return {str(axis.name): np.array(axis.edges, float) for axis in self.axes}


class PdfChannels:
    """Adds binned channels to the model, others to ``unbinned``, and factors of no observable to ``constraints``."""

    def __init__(self, symbols: ModelSymbols, constraints: list[PdfNode], unbinned: list[UnbinnedChannel]) -> None:
        self.symbols = symbols
        self.graph = symbols.graph
        self.model = symbols.model
        self.constraints = constraints
        self.unbinned = unbinned

    def without_constraints(self, pdf: PdfNode, observables: Collection[str]) -> PdfNode:
        """Its factors without an observable go to the constraints."""
        variables = self.graph.variables_in(pdf)
        if variables.isdisjoint(observables):
            used = listing(sorted(variables))
            raise InputError(f"it depends on no observable of its data ({', '.join(observables)}), but on {used}")
        pdf, found = without_constraints(
            pdf, lambda name: not self.graph.variables(quote(name)).isdisjoint(observables)
        )
        self.constraints += found
        return pdf

    def add_events(self, channel: UnbinnedChannel) -> None:
        """Its pdf is still in the names of the file."""
        assert channel.events is not None
        pdf = channel.pdf
        observables = []
        spans = {}
        for observable in channel.observables:
            name = observable.name
            ends = observable.range or list((observable.states or {}).values())
            spans[name] = (min(ends), max(ends))
            if observable.range and is_count(name, channel.events[name].array, pdf, self.graph):
                pdf = in_steps(pdf, name)
                observables.append(observable.replace(range=span_of_steps(spans[name])))
            else:
                observables.append(observable)
        pdf = self.symbols.translated_pdf(pdf, spans)
        self.unbinned.append(channel.replace(pdf=pdf, observables=tuple(observables)))

    def add_binned(self, bins: Bins, pdf: PdfNode, at_centres: bool) -> None:
        self._add(bins, self._sample(bins, bins.sample, pdf, at_centres))

    def add_binned_terms(self, bins: Bins, pdf: PdfNode, at_centres: bool) -> None:
        """Each pdf in a sum with yields is a sample, so that tables and figures show it."""
        if not isinstance(pdf, Sum) or not pdf.extended:
            self.add_binned(bins, pdf, at_centres)
            return
        samples: dict[str, Sample] = {}
        for position, term in enumerate(_terms_of(pdf), 1):
            name = term.label
            while name in samples:
                name += f"_{position}"
            samples[name] = self._sample(bins, name, term, at_centres)
        self._add(bins, *samples.values())

    def _sample(self, bins: Bins, name: str, pdf: PdfNode, at_centres: bool) -> Sample:
        spans = {axis: (float(along[0]), float(along[-1])) for axis, along in bins.edges.items()}
        total = 1.0 if pdf.extended else float(bins.counts.sum())
        pdf = self.symbols.translated_pdf(pdf, spans)
        return Sample(name=name, data=(total,), pdf=pdf, at_centres=at_centres or None, modifiers=())

    def add_density(self, bins: Bins, density: str) -> None:
        """Each bin expects its volume times the density of events at its centre."""
        cells = zip(bin_centres(bins.edges), bin_volumes(bins.edges).tolist(), strict=True)
        yields = [self.symbols.translated(f"{volume!r} * ({self.graph.at(density, at)})") for at, volume in cells]
        modifier = modifiers.Formula(name=f"{bins.channel}_yields", data=tuple(yields))
        self._add(bins, Sample(name=bins.sample, data=(1.0,) * len(yields), modifiers=(modifier,)))

    def _add(self, bins: Bins, *samples: Sample) -> None:
        channel = Channel(name=bins.channel, axes=bins.axes, masked=bins.is_masked or None, samples=samples)
        self.model.add_finished_channel(channel, bins.counts.tolist())

    def add_count(self, name: str, pdf: Poisson, count: float) -> None:
        mean = self.symbols.translated(pdf.term("mean").text)
        sample = Sample(name=name, data=(1.0,), modifiers=(modifiers.Formula(name=f"{name}_mean", data=mean),))
        observed = math.floor(count) if pdf.rounded else count
        self.model.add_finished_channel(Channel(name=name, samples=(sample,)), [observed])

    def is_flat_in_each_bin(self, pdf: PdfNode, edges: Edges) -> bool:
        """If so, the centres of the bins give the same likelihood as the integrals over them."""
        for part in pdf.walk():
            if isinstance(part, Histogram | MultivariateHistogram):
                names = [str(plain_argument(x)) for x in part.terms_of("x")]
                steps = [part.edges] if isinstance(part, Histogram) else part.edges
                is_flat = not part.interpolate and all(
                    name in edges and splits_no_bin(np.array(along), edges[name])
                    for name, along in zip(names, steps, strict=True)
                )
            elif isinstance(part, Formula | Sum | Product | Extended):
                is_flat = all(self._is_flat_formula(item.text, edges) for item in part.terms)
            else:
                is_flat = isinstance(part, Uniform)
            if not is_flat:
                return False
        return True

    def _is_flat_formula(self, text: str, edges: Edges) -> bool:
        return all(
            self.graph.is_stepwise(text, name)
            and splits_no_bin(self.graph.steps(text, name, (along[0], along[-1])), along)
            for name, along in edges.items()
            if name in self.graph.variables(text)
        )


def _terms_of(total: Sum) -> list[PdfNode]:
    """Each with its yield. Terms of one pdf are joined, so that it is evaluated once."""
    if total.yields is None:
        return list(total.children)
    yields: dict[PdfNode, list[str]] = {}
    for part, events in zip(total.children, total.terms, strict=True):
        yields.setdefault(part, []).append(f"({events.text})")
    return [Extended.declared(part.label, pdf=part, events=" + ".join(texts)) for part, texts in yields.items()]
