"""What the projection of an unbinned channel on one observable consists of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

import numpy as np

from templfit.base.arrays import Array

# A pair of ends or a list of pairs; for a category, a state or a list of states.
Range = str | float | Sequence[str | float | Sequence[float]]


@dataclass(frozen=True, kw_only=True)
class PanelChoices:
    """``templfit.project`` explains them."""

    observables: Sequence[str]
    channels: Sequence[str] | str
    bins: int | None
    ranges: Mapping[str, Range]
    fraction: Mapping[str, Range]


class Contents(TypedDict):
    kind: Literal["events", "fraction"]
    # By bin. The data are NaN where they are blinded or not fitted.
    data: Array
    data_variances: Array
    trials: NotRequired[Array]  # of a fraction: the effective number of events that it is a part of
    expected: Array
    # At the points x, in events for each unit of x.
    curve: Array
    curve_errors: Array
    components: dict[str, Array]


class Panel(Contents):
    channel: str
    observable: str
    label: str
    unit: str
    selection: dict[str, str]  # by observable, its ranges or states in words
    weighted: bool
    edges: Array
    x: Array


def with_data_only(panel: Panel, shown: Array | bool) -> Panel:
    """The panel with NaN for the data of all other bins."""
    other = panel.copy()
    other["data"] = np.where(shown, panel["data"], np.nan)
    other["data_variances"] = np.where(shown, panel["data_variances"], np.nan)
    if "trials" in panel:
        other["trials"] = np.where(shown, panel["trials"], np.nan)
    return other
