"""Processes and their data as a binned or an unbinned channel.

Either way -ln L is the exact number of events, less the weighted logarithms of the density at the rows of the data.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from templfit.base.errors import InputError, listing
from templfit.formats.roofit.mixture.observed import Observed, are_same_bins
from templfit.formats.roofit.mixture.steps import with_pdf_of_steps
from templfit.formats.roofit.mixture.yields import YieldFormulas
from templfit.formats.rootgraph.tables import Edges
from templfit.formats.rootgraph.terms import term
from templfit.model.channels import Axis, Channel, Observation
from templfit.model.events import Column, UnbinnedChannel
from templfit.model.pdfs.composite import Extended, Sum
from templfit.model.samples import Sample

_MOST_AXES = 3  # of a binned channel


@dataclass(frozen=True)
class Process:
    """A sample with a pdf and its rate, or a template in the bins ``edges``. Its names are the workspace's."""

    sample: Sample
    observables: frozenset[str]
    edges: Edges | None = None


class BinnedChannel(NamedTuple):
    channel: Channel
    observation: Observation


def build_channel(
    name: str, processes: Sequence[Process], observed: Observed, formulas: YieldFormulas
) -> BinnedChannel | UnbinnedChannel:
    """Events are counted in bins if all processes are templates of these bins, which leaves the likelihood as it is."""
    for process in processes:
        if not process.observables or not process.observables <= set(observed.names):
            wanted = listing(observed.names)
            raise InputError(f"the shape of {process.sample.name!r} is not one of the data's observables ({wanted})")
    observed = observed.only({name for process in processes for name in process.observables})
    edges = observed.edges or _common_edges(processes, observed)
    if edges is None or len(edges) > _MOST_AXES or observed.counts(edges).min() < 0:
        return _unbinned(name, processes, observed, formulas)

    samples = []
    for process in processes:
        if process.edges is not None and are_same_bins(process.edges, edges):
            samples.append(process.sample)
        else:
            samples.append(_with_pdf(process).replace(at_centres=True))
    units = {observable.name: observable.unit for observable in observed.observables}
    axes = tuple(Axis(name=axis, unit=units[axis], edges=tuple(along.tolist())) for axis, along in edges.items())
    observation = Observation(name=name, data=tuple(observed.counts(edges).tolist()))
    return BinnedChannel(Channel(name=name, axes=axes, samples=tuple(samples)), observation)


def _common_edges(processes: Sequence[Process], observed: Observed) -> Edges | None:
    first = processes[0].edges
    if first is None or not observed.is_spanned_by(first):
        return None
    return first if all(item.edges and are_same_bins(item.edges, first) for item in processes) else None


def _unbinned(name: str, processes: Sequence[Process], observed: Observed, formulas: YieldFormulas) -> UnbinnedChannel:
    parts = []
    for process in processes:
        sample = _with_pdf(process)
        assert sample.pdf is not None
        events = f"{term(sample.data[0])} * {formulas.scaling(sample)}"
        if isinstance(sample.pdf, Sum) and process.edges:  # Its bins have yields, which Extended would replace.
            events += f" * ({' + '.join(item.text for item in sample.pdf.terms)})"
        named = formulas.named(f"n_exp_bin{name}_proc_{sample.name}", events)
        parts.append(Extended.declared(sample.name, pdf=sample.pdf, events=named))
    rows = observed.rows.where(observed.rows.counts != 0)
    is_weighted = bool((rows.counts != 1).any())
    return UnbinnedChannel(
        name=name,
        observables=observed.observables,
        pdf=Sum.declared(None, pdfs=parts),
        events={observable: Column(rows.columns[observable]) for observable in observed.names},
        weights=Column(rows.counts) if is_weighted else None,
        frequencies=is_weighted or None,
    )


def _with_pdf(process: Process) -> Sample:
    return process.sample if process.edges is None else with_pdf_of_steps(process.sample, process.edges)
