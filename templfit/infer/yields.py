"""Pre-fit and post-fit yields with their correlated uncertainties."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_count
from templfit.base.errors import InputError, choose
from templfit.base.tables import Table
from templfit.edit.editing import matching
from templfit.infer.blinding import pose
from templfit.infer.encoding import decode
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.problem import Problem
from templfit.infer.result import Result
from templfit.infer.settings import Bounds, Groups, Settings
from templfit.infer.verb import verb
from templfit.infer.yield_errors import Sums
from templfit.infer.yield_rows import BACKGROUND as BACKGROUND
from templfit.infer.yield_rows import TOTAL as TOTAL
from templfit.infer.yield_rows import Axis, rows_of, selections_of
from templfit.infer.yield_rows import ChannelYields as ChannelYields
from templfit.infer.yield_rows import YieldRow as YieldRow
from templfit.infer.yieldtables import DATA, STYLES, Entry, as_grid, as_text
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model
from templfit.likelihood.panels import Range
from templfit.model.channels import Channel
from templfit.model.signals import dependents, is_signal

if TYPE_CHECKING:
    import hist

METHODS = ("linear", "shifted", "sampled")
MAX_DENSE = 5000  # parameters, for the methods that need the whole covariance
_MOST_SAMPLES = 10**6
_MOST_COLUMNS = 6  # of one table on a screen
_MOST_TABULATED_BINS = 10_000


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class YieldsResult(Result):
    """Each channel has its name, axes, data (NaN where they are withheld), masked bins and rows.

    A row has a name, a kind ("sample", "group" or "sum"), values and errors by bin, a total and a total_error.
    That of a signal sample also has its nominal values.
    """

    kind = "yields"
    channels: tuple[ChannelYields, ...]
    covariance: Array = field(default_factory=lambda: np.zeros(0))  # of the totals of all bins, if it was asked for

    def channel(self, name: str) -> ChannelYields:
        known = {channel["name"]: channel for channel in self.channels}
        return known[choose("channel", name, known)]

    def row(self, channel: str, name: str = TOTAL) -> YieldRow:
        """A sample, a group, "total background" or "total"."""
        known = {row["name"]: row for row in self.channel(channel)["rows"]}
        return known[choose("sample", name, known)]

    def hist(self, channel: str, name: str = TOTAL) -> "hist.Hist[hist.storage.Weight]":
        """A row, or "data", as a ``hist.Hist`` with the squared errors as variances."""
        import hist

        if name == DATA:
            values = self.channel(channel)["data"]
            variances = values
        else:
            values = self.row(channel, name)["values"]
            variances = self.row(channel, name)["errors"] ** 2
        axes = [
            hist.axis.Variable(list(axis["edges"]), name=axis.get("name", ""), label=axis.get("label", ""), flow=False)
            for axis in self.channel(channel)["axes"] or [Axis(edges=range(len(values) + 1))]
        ]
        histogram = hist.Hist(*axes, storage=hist.storage.Weight(), label=name)
        histogram[...] = np.stack([values, variances], axis=-1).reshape(*histogram.shape, 2)
        return histogram

    def table(self, style: str = "text", *, per_bin: bool = False) -> str:
        """As "text", "markdown", "latex" or "csv". CSV has one line for each number, at full precision."""
        choose("style", style, STYLES)
        bins = sum(len(channel["data"]) for channel in self.channels)
        if per_bin and style != "csv" and bins > _MOST_TABULATED_BINS:
            raise InputError(f"a table of more than {_MOST_TABULATED_BINS:,} bins must be CSV")
        return as_text(self._by_bin() if per_bin else self._by_channel(), style)

    def tables(self) -> Iterator[Table]:
        title = "Post-fit yields" if self.settings["postfit"] else "Pre-fit yields"
        header, rows = as_grid(self._by_channel())
        header[1:] = [name + _remark(channel) for name, channel in zip(header[1:], self.channels, strict=True)]
        for first in range(1, len(header), _MOST_COLUMNS):
            part = slice(first, first + _MOST_COLUMNS)
            yield Table(title, ["", *header[part]], [[row[0], *row[part]] for row in rows if set(row[part]) != {"-"}])

    def _by_channel(self) -> Iterator[Entry]:
        for channel in self.channels:
            for row in channel["rows"]:
                yield _entry(channel, None, row, row["total"], row["total_error"])
            yield _data_entry(channel, None, channel["data"].sum())

    def _by_bin(self) -> Iterator[Entry]:
        for channel in self.channels:
            for k, count in enumerate(channel["data"]):
                for row in channel["rows"]:
                    yield _entry(channel, k, row, row["values"][k], row["errors"][k])
                yield _data_entry(channel, k, count)


def _remark(channel: ChannelYields) -> str:
    """For its column's title. Its data say themselves if they are blinded."""
    unfitted = channel["masked"] & ~np.isnan(channel["data"])
    if not unfitted.any():
        return ""
    return " (not fitted)" if unfitted.all() else " (partly fitted)"


def _entry(channel: ChannelYields, position: int | None, row: YieldRow, value: float, error: float) -> Entry:
    labels = (channel.get("label", ""), row.get("label", ""))
    return Entry(channel["name"], position, row["kind"], row["name"], value, error, *labels)


def _data_entry(channel: ChannelYields, position: int | None, count: float) -> Entry:
    return Entry(channel["name"], position, DATA, DATA, count, np.nan, channel.get("label", ""))


@verb
def yields(
    model: Model,
    *,
    ranges: Mapping[str, Range] | None = None,
    postfit: bool = True,
    method: str = "linear",
    groups: Groups | None = None,
    covariance: bool = False,
    samples: int = 2000,
    seed: int = 0,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
) -> YieldsResult:
    """The yield of each sample, group of samples, the background and the total, by bin and by channel.

    Masked channels are predicted. A yield that the data do not determine has the error NaN. The samples of
    an unbinned channel are the terms of its sum. Beside binned channels it is listed only if ``ranges`` are given.

    Args:
        model: From ``Workspace.model``.
        ranges: A window: ranges or states by observable. Each channel that has these is then given as one bin.
        postfit: Whether to give them at the best fit. Otherwise they are at the initial values.
        method: Errors are "linear" in the covariance, come from each parameter "shifted" by its error (as cabinetry
            does), or are "sampled".
        groups: Samples to sum: names or patterns, by the name of their group.
        covariance: Whether to give that of the totals of all bins too. "linear" then means "shifted".
        samples: How many points "sampled" draws.

    >>> model = templfit.load("examples/search.json").model()
    >>> latex = templfit.yields(model).table("latex")
    """
    problem = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    in_window = ranges is not None or not model.bins
    if covariance and in_window:
        raise InputError(f"{model.source}: the covariance of yields is that of bins, and a window has none")
    if covariance and model.bins.size > MAX_DENSE:
        raise InputError(f"{model.source}: the covariance of yields takes at most {MAX_DENSE} bins")
    if (problem.weighted or covariance) and method == "linear" and not in_window:
        method = "shifted"  # Only the dense methods take the covariance of weighted events.
    if in_window and model.parameters.size > MAX_DENSE:
        raise InputError(f"{model.source}: yields in a window take at most {MAX_DENSE} parameters")
    if choose("method", method, METHODS) != "linear" and model.parameters.size > MAX_DENSE:
        raise InputError(f"the method {method!r} takes at most {MAX_DENSE} parameters; use 'linear'")
    settings = Settings(postfit=postfit, method=method)
    draws = None
    if method == "sampled":
        settings["samples"] = check_count("samples", samples, 2, _MOST_SAMPLES)
        settings["seed"] = check_count("seed", seed, 0)
        draws = np.random.default_rng(seed).normal(size=(samples, model.parameters.size))

    if postfit:
        problem.check_may_show("post-fit yields")
    if in_window:
        from templfit.infer.windows import window_yields  # It needs the code of pdfs.

        settings["ranges"] = dict(ranges or {})
        found = window_yields(problem, model, settings, groups or {}, draws)
        return YieldsResult(channels=found, **problem.record(settings))

    declared = model.workspace
    names = {sample.name for channel in declared.channels for sample in channel.samples}
    members = {name: matching(listed, names, "sample", model.source) for name, listed in (groups or {}).items()}
    signals = dependents(declared, problem.pois)
    selections = [selections_of(channel, members, signals) for channel in declared.channels]
    weights = [np.array([row.holds for row in rows], float) for rows in selections]
    sums = Sums(problem, model, weights, method, draws, covariance)
    estimates = sums.after_fit() if postfit else sums.before_fit()

    counts = problem.shown_counts()
    channels = []
    nominals = _nominal_sums(problem, model, weights)
    for channel, rows, estimate, nominal in zip(declared.channels, selections, estimates, nominals, strict=True):
        bins = model.channels[channel.name]
        sigmas = declared.observations[channel.name].sigmas
        channels.append(
            ChannelYields(
                name=channel.name,
                label=channel.label or "",
                axes=[decode(Axis, msgspec.to_builtins(axis)) for axis in channel.axes or ()],
                data_errors=np.where(np.isnan(counts[bins]), 0.0, sigmas).tolist() if sigmas.any() else [],
                data=counts[bins],
                masked=problem.masked[bins],
                rows=_with_nominals(rows_of(channel, rows, estimate), nominal, channel, signals),
            )
        )
    return YieldsResult(channels=tuple(channels), covariance=sums.of_totals, **problem.record(settings))


def _nominal_sums(problem: Problem, model: Model, weights: list[Array]) -> list[Array]:
    """For each channel [sums, bins]. No fit enters them, so they tell nothing that is blinded."""
    parameters = model.parameters
    x = np.array(parameters.inits, float)
    for position in parameters.positions(parameters.present(problem.pois)):
        x[position] = x[position] or 1.0
    return [sums[0, :, :-1] for sums in model.sample_sums.values(x[None], weights)]


def _with_nominals(rows: list[YieldRow], nominals: Array, channel: Channel, signals: set[str]) -> list[YieldRow]:
    """The first rows are those of the samples."""
    for row, nominal, sample in zip(rows, nominals, channel.samples, strict=False):
        if is_signal(sample, signals):
            row["nominal"] = nominal
    return rows
