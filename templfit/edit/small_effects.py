"""Dropping the systematics of a builder's samples that are too small to matter."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from templfit.base.arrays import Array
from templfit.base.tables import Displayed, Table
from templfit.edit.drafts import ChannelDraft
from templfit.model.modifiers import HistoSys, Modifier, NormSys

_ROUNDING = 1e-12  # by which the total of a normalised template may differ from the nominal's


@dataclass(frozen=True)
class DroppedEffect:
    systematic: str
    channel: str
    sample: str
    part: Literal["shape", "rate"]
    size: float  # the largest relative change at one sigma


@dataclass(frozen=True, repr=False)
class DroppedEffects(Displayed):
    """What ``Builder.prune`` has dropped."""

    rows: tuple[DroppedEffect, ...]
    warnings: tuple[str, ...] = ()

    def tables(self) -> Iterator[Table]:
        header = ("systematic", "channel", "sample", "part", "size")
        cells = [(row.systematic, row.channel, row.sample, row.part, row.size) for row in self.rows]
        yield Table("Dropped effects", header, cells)


def drop_small_effects(
    channels: Iterable[ChannelDraft], shape: float, rate: float, spared: Container[str]
) -> DroppedEffects:
    rows = []
    for channel in channels:
        for sample in channel.samples.values():
            kept = []
            for modifier in sample.modifiers:
                size = None if modifier.name in spared else _size_if_small(modifier, sample.nominal, shape, rate)
                if size is None:
                    kept.append(modifier)
                    continue
                part: Literal["shape", "rate"] = "rate" if isinstance(modifier, NormSys) else "shape"
                rows.append(DroppedEffect(modifier.name, channel.name, sample.name, part, size))
            sample.modifiers = kept
    return DroppedEffects(tuple(rows))


def _size_if_small(modifier: Modifier, nominal: Array, shape: float, rate: float) -> float | None:
    if isinstance(modifier, NormSys):
        size = max(abs(modifier.data.hi - 1), abs(modifier.data.lo - 1))
        return size if size < rate else None
    if not isinstance(modifier, HistoSys) or not _has_plain_templates(modifier, len(nominal)):
        return None
    sides = np.array([modifier.data.hi_data, modifier.data.lo_data], float)
    size = _largest_change(sides, nominal)
    # A histosys that was not split holds the rate too.
    has_small_rate = _largest_change(sides.sum(axis=1), nominal.sum()) < max(rate, _ROUNDING)
    return size if size < shape and has_small_rate else None


def _has_plain_templates(modifier: HistoSys, bins: int) -> bool:
    """Whether they are the yields at one sigma. A wrong number of bins is left for the model to report."""
    fits_bins = len(modifier.data.hi_data) == len(modifier.data.lo_data) == bins
    return fits_bins and not modifier.scale and not modifier.shape_only


def _largest_change(varied: Array, nominal: Array) -> float:
    """Relative to the nominal, so infinite if something appears where that has nothing."""
    with np.errstate(divide="ignore", invalid="ignore"):
        changes = np.abs((varied - nominal) / nominal)
    return float(np.where(varied == nominal, 0.0, changes).max())
