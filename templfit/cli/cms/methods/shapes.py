"""The yields and histograms that FitDiagnostics saves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

import templfit
from templfit.base.arrays import Array
from templfit.base.errors import InputError, silenced
from templfit.cli.cms.arguments import Options, option, switch
from templfit.cli.cms.job import Job
from templfit.cli.cms.values import integer
from templfit.formats.rootoutput.values import ArgSet, Graph, Histogram, Value, Variable
from templfit.infer.fit import FitResult
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model
from templfit.likelihood.poisson import poisson_errors
from templfit.model.signals import dependents, is_signal

if TYPE_CHECKING:
    from templfit.infer.yields import ChannelYields, YieldRow, YieldsResult

_SIGNAL = "total_signal"
_BACKGROUND = "total_background"
_TOTAL = "total"
_FEWEST_DRAWS = 2000  # Combine's default of 200 leaves each error uncertain by 5%.
_MOST_SAMPLED = 1000  # parameters; with more, errors come from shifting each


@dataclass(frozen=True, kw_only=True)
class Shapes(Options):
    saves_norms: bool = switch("--saveNormalizations")
    saves_shapes: bool = switch("--saveShapes")
    saves_overall: bool = switch("--saveOverallShapes")
    saves_errors: bool = switch("--saveWithUncertainties")
    draws_for_errors: int = option("--numToysForShapes", read=integer(1), default=200)
    draws: bool = switch("--plots")
    folder: str = option("--out", default=".")

    accepted = "--rebinFactor= --signalPdfNames= --backgroundPdfNames="
    refused = "--savePredictionsPerToy --oldNormNames --filterString"

    def predictions(
        self, job: Job, stage: str, data: Data, best: FitResult | None, held: Mapping[str, float]
    ) -> dict[str, Value]:
        """Before any fit if there is no ``best``. ``stage`` is prefit, fit_b or fit_s."""
        wants_shapes = self.saves_shapes or self.saves_overall
        if not (wants_shapes or self.saves_norms or self.draws):
            return {}
        model = job.model
        if model.event_channels:
            model, data = _with_histograms(job, data, wants_shapes or self.draws)
        result = self._yields(job, model, data, best, held, wants_shapes)
        if self.draws:
            job.other_files |= _figures(result, Path(self.folder), stage)
        if not (wants_shapes or self.saves_norms):
            return {}
        channels = _channels(model, result, self.saves_errors)
        objects: dict[str, Value] = {f"norm_{stage}": _norms(channels)}
        if wants_shapes:
            covariance = result.covariance if self.saves_errors else None
            shapes = _by_channel(channels, covariance)
            if self.saves_overall:
                shapes |= _overall(channels, covariance)
            objects |= {f"shapes_{stage}/{path}": value for path, value in shapes.items()}
        return objects

    def _yields(
        self, job: Job, model: Model, data: Data, best: FitResult | None, held: Mapping[str, float], wants_shapes: bool
    ) -> "YieldsResult":
        signals = dependents(model.workspace, job.original.workspace.pois)
        names = {
            sample.name for item in model.workspace.channels for sample in item.samples if is_signal(sample, signals)
        }
        is_sampled = self.saves_errors and model.parameters.size <= _MOST_SAMPLED
        with silenced():  # The fit has given its warnings.
            return templfit.yields(
                model,
                postfit=best is not None,
                method="sampled" if is_sampled else "linear",
                groups={_SIGNAL: sorted(names)},
                covariance=self.saves_errors and wants_shapes,
                samples=max(self.draws_for_errors, _FEWEST_DRAWS),
                seed=job.options.seed,
                data=data,
                fixed=held,
                start=job.prefit.values if best is None else best,
            )


def _with_histograms(job: Job, data: Data, needs_bins: bool) -> tuple[Model, Data]:
    """A model that fits the same events, and predicts histograms of them."""
    from templfit.edit.event_histograms import with_event_histograms

    model = with_event_histograms(job.workspace_for(data)).model()
    counts = {name: data[name] for name in job.model.channels}
    histograms = {channel.name: channel for channel in model.workspace.channels}
    for name, events in zip(job.model.event_channels, data.event_sets, strict=True):
        axis, *others = histograms[name].axes or ()
        if others and needs_bins:
            raise InputError(f"shapes and plots of the unbinned channel {name!r} need it to have one observable")
        column = events.columns[str(axis.name)]
        if data.simulated and events.weights is not None:
            counts[name] = _spread(column, events.weights, np.array(axis.edges))
        else:
            counts[name], _ = np.histogram(column, axis.edges, weights=events.weights)
    return model, replace(model.data(counts), events=data.events, simulated=data.simulated)


def _spread(points: Array, weights: Array, edges: Array) -> Array:
    """Each point of Asimov data stands for its surroundings, so counting them would give a jagged histogram."""
    order = np.argsort(points)
    below = np.cumsum(weights[order]) - weights[order] / 2
    at_edges: Array = np.interp(edges, [edges[0], *points[order], edges[-1]], [0, *below, weights.sum()])
    return np.diff(at_edges)


def _figures(result: "YieldsResult", folder: Path, stage: str) -> dict[Path, bytes]:
    from templfit.plot.standard import draw, render

    figures = {}
    for channel in result.channels:
        observable = channel["axes"][0]["name"] if _has_observable(channel) else "CMS_th1x"
        figure = draw(result, channels=[channel["name"]])
        figures[folder / f"{channel['name']}_{observable}_{stage}.png"] = render(figure, "png")
    return figures


class _Channel(NamedTuple):
    name: str
    edges: Array  # of the histograms, which may have empty bins at the end
    bins: slice  # among those of the model
    counts: Array
    rows: Mapping[str, "YieldRow"]

    def padded(self, numbers: Array) -> Array:
        return np.pad(numbers, (0, len(self.edges) - 1 - len(numbers)))

    def density(self, numbers: Array) -> Array:
        density: Array = self.padded(numbers) / np.diff(self.edges)
        return density


def _has_observable(channel: "ChannelYields") -> bool:
    """Plain histograms have none, and Combine numbers their bins."""
    return len(channel["axes"]) == 1 and "name" in channel["axes"][0]


def _channels(model: Model, result: "YieldsResult", with_errors: bool) -> list[_Channel]:
    from templfit.infer.yields import BACKGROUND

    longest = max((len(channel["data"]) for channel in result.channels if not _has_observable(channel)), default=0)
    channels = []
    for channel in sorted(result.channels, key=lambda channel: channel["name"]):
        rows = {}
        for row in channel["rows"]:
            if row["kind"] != "group" or row["name"] == _SIGNAL:
                shown = row if with_errors else row | {"errors": 0 * row["values"], "total_error": 0.0}
                rows[_BACKGROUND if row["name"] == BACKGROUND else row["name"]] = shown
        is_count = not channel["axes"] and len(channel["data"]) == 1  # Combine pads only histograms.
        numbered = range(2 if is_count else longest + 1)
        edges = np.array(channel["axes"][0]["edges"] if _has_observable(channel) else numbered, float)
        channels.append(_Channel(channel["name"], edges, model.channels[channel["name"]], channel["data"], rows))
    return channels


def _norms(channels: Sequence[_Channel]) -> ArgSet:
    """In Combine's order: all processes, then the totals, which a channel has even if it lacks their processes."""
    totals = (_TOTAL, _SIGNAL, _BACKGROUND)
    entries = [(channel, name) for channel in channels for name in sorted(channel.rows) if name not in totals]
    entries += [(channel, name) for channel in channels for name in totals]
    norms = []
    for channel, name in entries:
        row = channel.rows.get(name)
        value, error = (row["total"], row["total_error"]) if row else (0.0, 0.0)
        norms.append(Variable(f"{channel.name}/{name}", value, error, is_constant=True))
    return ArgSet(norms)


def _data_graph(edges: Array, counts: Array, widths: Array) -> Graph:
    low, high = poisson_errors(counts)
    return Graph((edges[1:] + edges[:-1]) / 2, counts / widths, np.diff(edges) / 2, low / widths, high / widths)


def _by_channel(channels: Sequence[_Channel], covariance: Array | None) -> dict[str, Value]:
    shapes: dict[str, Value] = {}
    for channel in channels:
        edges = channel.edges
        widths = np.diff(edges)
        shapes[f"{channel.name}/data"] = _data_graph(edges, channel.padded(channel.counts), widths)
        for name, row in channel.rows.items():
            values = channel.density(row["values"])
            title = f"{name} in {channel.name}"
            variances = channel.density(row["errors"]) ** 2
            shapes[f"{channel.name}/{name}"] = Histogram(values, [edges], variances, title=title)
        block = np.zeros((0, 0)) if covariance is None else covariance[channel.bins, channel.bins]
        matrix = channel.padded(block) / np.outer(widths, widths)
        shapes[f"{channel.name}/total_covar"] = Histogram(matrix, [edges, edges], title="Covariance signal+background")
    return shapes


def _overall(channels: Sequence[_Channel], covariance: Array | None) -> dict[str, Value]:
    widths = np.concatenate([np.diff(channel.edges) for channel in channels])
    labels = [f"{channel.name}_{k}" for channel in channels for k in range(len(channel.edges) - 1)]
    edges = np.arange(len(labels) + 1.0)

    def histogram(row_name: str) -> Histogram:
        rows = [(channel, channel.rows.get(row_name)) for channel in channels]
        values = [channel.density(row["values"] if row else np.zeros(0)) for channel, row in rows]
        errors = [channel.density(row["errors"] if row else np.zeros(0)) for channel, row in rows]
        return Histogram(np.concatenate(values), [edges], np.concatenate(errors) ** 2, labels, single_precision=False)

    counts = np.concatenate([channel.padded(channel.counts) for channel in channels])
    shapes: dict[str, Value] = {
        "total_overall": histogram(_TOTAL),
        _SIGNAL: histogram(_SIGNAL),
        _BACKGROUND: histogram(_BACKGROUND),
        "total_bin_width": Histogram(widths, [edges], labels=labels, single_precision=False),
        "total_data": _data_graph(edges, counts, widths),
    }
    if covariance is not None:
        is_real = np.concatenate([channel.padded(np.ones(len(channel.counts), bool)) for channel in channels])
        order = np.concatenate([np.arange(channel.bins.start, channel.bins.stop) for channel in channels])
        matrix = np.zeros((len(labels), len(labels)))
        matrix[np.ix_(is_real, is_real)] = covariance[np.ix_(order, order)]
        matrix /= np.outer(widths, widths)
        shapes["overall_total_covar"] = Histogram(matrix, [edges, edges], labels=labels, single_precision=False)
    return shapes
