"""Which yields of a large model get figures. Drawing takes far longer than fitting."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import kl_div

from templfit.infer.survey import Survey
from templfit.infer.yields import TOTAL, YieldsResult

MAX_CHANNELS = 12  # with figures of their own
_MOST_BINS_DRAWN_TWICE = 2000  # before and after the fit; they take about a second to draw
_MOST_CHANNELS_DRAWN_TWICE = 100  # in the summary, which takes about as long
_CHANNELS_OF_LARGE_MODEL = 4  # with figures of their own, if there are more channels than that


class Selection(NamedTuple):
    stages: Sequence[str]  # names of results in the survey
    channels: list[str]
    remark: str  # on what is left out


def select_yields(survey: Survey) -> Selection:
    channels = survey.workspace.channels
    stages = [name for name in ("pre-fit yields", "post-fit yields") if name in survey.results]
    # The summary shows all there is to see of a channel with one bin.
    names = [channel.name for channel in channels if channel.bins > 1 or len(channels) == 1]
    remarks = []
    bins = sum(channel.bins for channel in channels)
    if len(stages) > 1 and (bins > _MOST_BINS_DRAWN_TWICE or len(channels) > _MOST_CHANNELS_DRAWN_TWICE):
        stages = stages[1:]
        remarks.append("Only the post-fit yields are drawn.")
    last = survey.results.get("post-fit yields") or survey.results.get("pre-fit yields")
    most = MAX_CHANNELS if len(channels) <= _MOST_CHANNELS_DRAWN_TWICE else _CHANNELS_OF_LARGE_MODEL
    if last and len(names) > most:
        remarks.append(f"Of {len(names)} channels, the {most} that agree least with the data have a figure.")
        misfits = _misfits(last)
        names = sorted(names, key=lambda name: -misfits[name])[:most]
    return Selection(stages, names, " ".join(remarks))


def _misfits(yields: YieldsResult) -> dict[str, float]:
    """How far each channel's deviance lies above its mean, in standard deviations. Blinded bins do not count."""
    misfits = {}
    for channel in yields.channels:
        data = channel["data"]
        total = next(row["values"] for row in channel["rows"] if row["kind"] == "sum" and row["name"] == TOTAL)
        if errors := channel.get("data_errors"):
            deviances = ((data - total) / np.where(np.isnan(data), 1, errors)) ** 2
        else:
            deviances = 2 * kl_div(data, total)
        seen = deviances[~np.isnan(deviances)]
        misfits[channel["name"]] = float((seen - 1).sum() / np.sqrt(2 * seen.size)) if seen.size else -np.inf
    return misfits
