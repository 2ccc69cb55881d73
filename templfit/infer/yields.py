"""Pre-fit and post-fit yields with their correlated uncertainties."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple, NotRequired, TypedDict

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
from templfit.infer.yield_errors import Estimate, Sums
from templfit.infer.yieldtables import DATA, STYLES, Entry, as_grid, as_text
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model
from templfit.model.channels import Channel
from templfit.model.signals import dependents, is_signal

if TYPE_CHECKING:
    import hist

BACKGROUND = "total background"
TOTAL = "total"
METHODS = ("linear", "shifted", "sampled")
MAX_DENSE = 5000  # parameters, for the methods that need the whole covariance
_MOST_SAMPLES = 10**6
_MOST_COLUMNS = 6  # of one table on a screen
_MOST_TABULATED_BINS = 10_000


class Axis(TypedDict):
    edges: Sequence[float]
    name: NotRequired[str]
    label: NotRequired[str]
    unit: NotRequired[str]


class YieldRow(TypedDict):
    name: str
    kind: str  # "sample", "group" or "sum"
    label: NotRequired[str]  # of a sample
    samples: NotRequired[Sequence[str]]  # of a group or sum
    nominal: NotRequired[Array]  # of a signal sample: its values before any fit, with no POI at 0
    values: Array  # by bin
    errors: Array
    total: float
    total_error: float


class ChannelYields(TypedDict):
    name: str
    label: str
    axes: Sequence[Axis]
    data_errors: Sequence[float]  # only if the workspace declares them
    data: Array  # NaN where they are withheld
    masked: Array
    rows: Sequence[YieldRow]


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

    Masked channels are predicted. A yield that the data do not determine has the error NaN.

    Args:
        model: From ``Workspace.model``.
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
    if not model.bins:
        raise InputError(f"{model.source}: yields need a binned channel; for unbinned ones use project")
    if covariance and model.bins.size > MAX_DENSE:
        raise InputError(f"{model.source}: the covariance of yields takes at most {MAX_DENSE} bins")
    if (problem.weighted or covariance) and method == "linear":
        method = "shifted"  # Only the dense methods take the covariance of weighted events.
    if choose("method", method, METHODS) != "linear" and model.parameters.size > MAX_DENSE:
        raise InputError(f"the method {method!r} takes at most {MAX_DENSE} parameters; use 'linear'")
    settings = Settings(postfit=postfit, method=method)
    draws = None
    if method == "sampled":
        settings["samples"] = check_count("samples", samples, 2, _MOST_SAMPLES)
        settings["seed"] = check_count("seed", seed, 0)
        draws = np.random.default_rng(seed).normal(size=(samples, model.parameters.size))

    declared = model.workspace
    names = {sample.name for channel in declared.channels for sample in channel.samples}
    members = {name: matching(listed, names, "sample", model.source) for name, listed in (groups or {}).items()}
    signals = dependents(declared, problem.pois)
    selections = [_selections(channel, members, signals) for channel in declared.channels]
    weights = [np.array([row.holds for row in rows], float) for rows in selections]
    sums = Sums(problem, model, weights, method, draws, covariance)
    if postfit:
        problem.check_may_show("post-fit yields")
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
                rows=_rows(channel, rows, estimate, nominal, signals),
            )
        )
    return YieldsResult(channels=tuple(channels), covariance=sums.of_totals, **problem.record(settings))


class _Selection(NamedTuple):
    """What one row of a channel sums."""

    kind: str
    name: str
    holds: list[bool]  # for each sample


def _selections(channel: Channel, groups: Mapping[str, set[str]], signals: set[str]) -> list[_Selection]:
    samples = channel.samples
    rows = [_Selection("sample", sample.name, [other is sample for other in samples]) for sample in samples]
    declared_groups = [sample.group for sample in samples if sample.group is not None]
    for name in dict.fromkeys([*declared_groups, *groups]):
        holds = [sample.name in groups.get(name, ()) or sample.group == name for sample in samples]
        if any(holds):
            rows.append(_Selection("group", name, holds))
    rows.append(_Selection("sum", BACKGROUND, [not is_signal(sample, signals) for sample in samples]))
    rows.append(_Selection("sum", TOTAL, [True for _ in samples]))
    return rows


def _nominal_sums(problem: Problem, model: Model, weights: list[Array]) -> list[Array]:
    """For each channel [sums, bins]. No fit enters them, so they tell nothing that is blinded."""
    parameters = model.parameters
    x = np.array(parameters.inits, float)
    for position in parameters.positions(parameters.present(problem.pois)):
        x[position] = x[position] or 1.0
    return [sums[0, :, :-1] for sums in model.sample_sums.values(x[None], weights)]


def _rows(
    channel: Channel, selections: list[_Selection], estimate: Estimate, nominals: Array, signals: set[str]
) -> list[YieldRow]:
    rows = []
    for selection, values, errors, nominal in zip(selections, estimate.values, estimate.errors, nominals, strict=True):
        row = YieldRow(
            name=selection.name,
            kind=selection.kind,
            values=values[:-1],
            errors=errors[:-1],
            total=float(values[-1]),
            total_error=float(errors[-1]),
        )
        samples = list(compress(channel.samples, selection.holds))
        if selection.kind == "sample":
            row["label"] = samples[0].label or ""
            if is_signal(samples[0], signals):
                row["nominal"] = nominal
        else:
            row["samples"] = [sample.name for sample in samples]
        rows.append(row)
    return rows
