"""Histograms of unbinned channels, so that their yields can be predicted as those of any other."""

from collections.abc import Iterator

import numpy as np

from templfit.base.errors import InputError, located
from templfit.edit.editing import with_channels
from templfit.model.channels import Axis, Channel, Observation
from templfit.model.declared_model import SomeModel
from templfit.model.events import UnbinnedChannel
from templfit.model.modifiers import Formula
from templfit.model.pdfs.composite import Extended, Sum
from templfit.model.pdfs.node import PdfNode
from templfit.model.pdfs.variables import INFINITE
from templfit.model.samples import Sample

_DEFAULT_BINS = 100  # as in RooFit


def with_event_histograms(workspace: SomeModel) -> SomeModel:
    """The same likelihood, in which each unbinned channel gives its name to a masked histogram without data.

    That has a sample for each term of the pdf. With several observables it has one bin.
    """
    histograms = []
    for channel in workspace.unbinned_channels:
        with located(f"{workspace.source}: channel {channel.name!r}"):
            samples = tuple(_sample(channel, *term) for term in _terms(channel.pdf))
            histograms.append(Channel(name=channel.name, axes=tuple(_axes(channel)), masked=True, samples=samples))
    renamed = [channel.replace(name=f"{channel.name}#events") for channel in workspace.unbinned_channels]
    empty = [Observation(name=channel.name, data=(0.0,) * channel.bins) for channel in histograms]
    declaration = with_channels(workspace.declaration, [*workspace.channels, *histograms, *renamed])
    return workspace.derive(declaration.replace(observations=(*declaration.observations, *empty)))


def _axes(channel: UnbinnedChannel) -> Iterator[Axis]:
    if channel.conditional or channel.ranges:
        raise InputError("a histogram cannot have conditional observables or fit ranges")
    for observable in channel.observables:
        if observable.range is None or max(map(abs, observable.range)) >= INFINITE:
            raise InputError(f"a histogram needs a finite range of {observable.name!r}")
        bins = (observable.bins or _DEFAULT_BINS) if len(channel.observables) == 1 else 1
        edges = np.linspace(observable.range[0], observable.range[1], bins + 1)
        yield Axis(name=observable.name, label=observable.label, unit=observable.unit, edges=tuple(edges.tolist()))


def _terms(pdf: PdfNode) -> list[tuple[str | None, PdfNode, str]]:
    """The name, the shape and the formula of the yield of each."""
    if isinstance(pdf, Extended):
        return [(pdf.name, pdf.pdf, pdf.term("events").text)]
    if isinstance(pdf, Sum) and pdf.yields is not None:
        return [(part.name, part, events.text) for part, events in zip(pdf.pdfs, pdf.terms, strict=True)]
    if isinstance(pdf, Sum) and pdf.fractions is None:
        return [term for part in pdf.pdfs for term in _terms(part)]
    raise InputError("a histogram needs a pdf with yields")


def _sample(channel: UnbinnedChannel, name: str | None, shape: PdfNode, events: str) -> Sample:
    if name is None:
        raise InputError("a histogram needs a name for each term of the pdf")
    return Sample(name=name, pdf=shape, data=(channel.scale or 1.0,), modifiers=(Formula(name="events", data=events),))
