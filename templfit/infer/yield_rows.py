"""The rows of a channel's yields, and the samples that each of them sums."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple, NotRequired, TypedDict

from templfit.base.arrays import Array
from templfit.infer.yield_errors import Estimate
from templfit.model.channels import Channel
from templfit.model.signals import is_signal

BACKGROUND = "total background"
TOTAL = "total"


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


class Selection(NamedTuple):
    """What one row of a channel sums."""

    kind: str
    name: str
    holds: list[bool]  # for each sample


def selections_of(channel: Channel, groups: Mapping[str, set[str]], signals: set[str]) -> list[Selection]:
    samples = channel.samples
    rows = [Selection("sample", sample.name, [other is sample for other in samples]) for sample in samples]
    declared_groups = [sample.group for sample in samples if sample.group is not None]
    for name in dict.fromkeys([*declared_groups, *groups]):
        holds = [sample.name in groups.get(name, ()) or sample.group == name for sample in samples]
        if any(holds):
            rows.append(Selection("group", name, holds))
    rows.append(Selection("sum", BACKGROUND, [not is_signal(sample, signals) for sample in samples]))
    rows.append(Selection("sum", TOTAL, [True for _ in samples]))
    return rows


def rows_of(channel: Channel, selections: list[Selection], estimate: Estimate) -> list[YieldRow]:
    rows = []
    for selection, values, errors in zip(selections, estimate.values, estimate.errors, strict=True):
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
        else:
            row["samples"] = [sample.name for sample in samples]
        rows.append(row)
    return rows
