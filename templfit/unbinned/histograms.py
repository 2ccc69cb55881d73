"""A pdf that is fitted to a histogram, as a binned channel whose samples are its integrals over the bins."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.lists import distinct
from templfit.edit.histograms import from_any
from templfit.likelihood.events import Events
from templfit.model.channels import Axis, Channel, Observation
from templfit.model.pdfs.composite import Extended, Sum
from templfit.model.pdfs.declarable import Bins
from templfit.model.pdfs.node import PdfNode
from templfit.model.pdfs.regions import Region
from templfit.model.pdfs.variables import Observable
from templfit.model.samples import Sample

_MOST_BINS = 10**6  # along one axis
_SAME_EDGE = 1e-9  # of the range


class _UhiAxis(Protocol):
    def __iter__(self) -> Iterator[tuple[float, float]]: ...


@runtime_checkable
class Uhi(Protocol):
    """A histogram of hist, boost-histogram or uproot."""

    @property
    def axes(self) -> Sequence[_UhiAxis]: ...
    def values(self) -> Array: ...
    def variances(self) -> Array | None: ...


@dataclass(frozen=True)
class Counts:
    """A histogram whose axes are in the order of the observables."""

    edges: list[Array]
    values: Array
    variances: Array


def axis_names(histogram: Uhi) -> list[str]:
    return [getattr(axis, "name", "") for axis in histogram.axes]


def counts_of(histogram: Uhi, observables: Sequence[str]) -> Counts:
    from_any(histogram)  # A profile, for one, is refused.
    names = axis_names(histogram)
    if len(names) != len(observables) or (len(names) > 1 and set(names) != set(observables)):
        raise InputError(f"the histogram needs the axes {list(observables)}")
    order = [names.index(name) for name in observables] if len(names) > 1 else [0]
    bins = [np.array(list(histogram.axes[k]), float) for k in order]
    values = histogram.values()
    variances = histogram.variances()
    if variances is None:
        variances = values
    return Counts(
        [np.append(ends[0, 0], ends[:, 1]) for ends in bins], values.transpose(order), variances.transpose(order)
    )


def counted(events: Events, observables: Mapping[str, Observable], bins: Bins | Mapping[str, Bins] | None) -> Counts:
    edges = [_edges(item, bins.get(name) if isinstance(bins, Mapping) else bins) for name, item in observables.items()]
    columns = [events.columns[name] for name in observables]
    if len(columns) == 1 and events.weights is None:  # This way sorts, which is several times quicker.
        counts = np.histogram(columns[0], edges[0])[0].astype(float)
        return Counts(edges, counts, counts)
    weights = events.every_weight()
    values, _ = np.histogramdd(columns, edges, weights=weights)
    variances, _ = np.histogramdd(columns, edges, weights=weights**2 if events.is_weighted else weights)
    return Counts(edges, values, variances)


def _edges(observable: Observable, bins: Bins | None) -> Array:
    if isinstance(bins, int) and 0 < bins < _MOST_BINS:
        return np.linspace(observable.low, observable.high, bins + 1)
    if isinstance(bins, Sequence) and len(bins) > 1 and (np.diff(bins) > 0).all():
        return np.array(bins, float)
    raise InputError("bins must be a number of bins or a list of increasing edges, for each observable")


def binned_channel(
    name: str, pdf: PdfNode, observables: Mapping[str, Observable], region: Region, counts: Counts
) -> Channel:
    axes = []
    for observable, edges in zip(observables.values(), counts.edges, strict=True):
        _check_edges(observable, edges, region)
        axes.append(
            Axis(name=observable.name, label=observable.label, unit=observable.unit, edges=tuple(edges.tolist()))
        )
    centres = np.ix_(*((edges[:-1] + edges[1:]) / 2 for edges in counts.edges))
    fitted = region.holds(dict(zip(observables, centres, strict=True)))
    if not fitted.all() and not pdf.extended:
        raise InputError("a binned fit to part of the range needs yields")
    total = 1.0 if pdf.extended else float(counts.values.sum())
    parts = _summands(pdf)
    names = distinct([part.label for part in parts])
    samples = [
        Sample(name=label, data=(total,), pdf=part, modifiers=()) for label, part in zip(names, parts, strict=True)
    ]
    masked = tuple(np.flatnonzero(~fitted).tolist())
    return Channel(name=name, axes=tuple(axes), samples=tuple(samples), masked=masked or None)


def _check_edges(observable: Observable, edges: Array, region: Region) -> None:
    name = observable.name
    whole = (observable.low, observable.high)
    close = _SAME_EDGE * (observable.high - observable.low)
    if not (np.diff(edges) > 0).all() or np.abs(edges[[0, -1]] - whole).max() > close:
        raise InputError(f"the edges must increase from {whole[0]:g} to {whole[1]:g}, the range of {name!r}")
    if any(np.abs(cut - edges).min() > close for cut in region.cuts(name)):
        raise InputError(f"the fit ranges of {name!r} must end at bin edges")


def _summands(pdf: PdfNode) -> list[PdfNode]:
    """Each pdf of a sum with yields becomes a sample."""
    if not isinstance(pdf, Sum) or pdf.yields is None:
        return [pdf]
    pairs = zip(pdf.pdfs, pdf.yields, strict=True)
    return [Extended.declared(part.label, pdf=part, events=events) for part, events in pairs]


def observation(name: str, counts: Counts, chi2: bool) -> Observation:
    """Weighted contents get a chi-square too."""
    data = tuple(counts.values.ravel().tolist())
    if not chi2 and np.allclose(counts.values, counts.variances, atol=0):
        return Observation(name=name, data=data)
    return Observation(name=name, data=data, errors=tuple(_errors(counts).ravel().tolist()))


def _errors(counts: Counts) -> Array:
    """An empty bin has the error of one event, which weighs as much as those of the nearest filled bin."""
    is_empty = counts.variances <= 0
    if is_empty.all():
        return np.ones(is_empty.shape)
    errors: Array = np.sqrt(np.maximum(counts.variances, 0))
    if is_empty.any():
        from scipy.ndimage import distance_transform_edt

        nearest = tuple(distance_transform_edt(is_empty, return_distances=False, return_indices=True))
        # Where weights of both signs cancel, the content says nothing of their size.
        weights = counts.variances[nearest] / np.maximum(np.abs(counts.values[nearest]), errors[nearest])
        errors = np.where(is_empty, weights, errors)
    return errors
