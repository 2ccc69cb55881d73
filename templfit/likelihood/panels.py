"""What the projection of an unbinned channel on one or two observables consists of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

import numpy as np

from templfit.base.arrays import Array

# A pair of ends or a list of pairs; for a category, a state or a list of states.
Range = str | float | Sequence[str | float | Sequence[float]]
Bins = int | Sequence[float]  # their number, or their edges


@dataclass(frozen=True, kw_only=True)
class PanelChoices:
    """``templfit.project`` explains them."""

    observables: Sequence[str]
    plane: Sequence[str]
    bins: Bins | Mapping[str, Bins] | None
    ranges: Mapping[str, Range]
    fraction: Mapping[str, Range]
    components: Sequence[str]
    ratio_above: Mapping[str, float]

    def bins_of(self, observable: str) -> Bins | None:
        return self.bins.get(observable) if isinstance(self.bins, Mapping) else self.bins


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
    component_errors: NotRequired[dict[str, Array]]  # if the components were chosen


class Panel(Contents):
    channel: str
    observable: str
    label: str
    unit: str
    selection: dict[str, str]  # by observable, its ranges or states in words
    weighted: bool
    edges: Array
    x: Array
    normalised: NotRequired[bool]  # The curve is that of one event.


class Plane(TypedDict):
    """The lists have an entry for each of the two observables, and the other arrays an axis."""

    channel: str
    observables: list[str]
    labels: list[str]
    units: list[str]
    selection: dict[str, str]
    weighted: bool
    normalised: bool
    edges: list[Array]
    data: Array
    data_variances: Array
    expected: Array
    grid: list[Array]
    density: Array  # at the points of the grid, in events for each unit of both observables


def with_data_only(panel: Panel, shown: Array | bool) -> Panel:
    """The panel with NaN for the data of all other bins."""
    other = panel.copy()
    other["data"] = np.where(shown, panel["data"], np.nan)
    other["data_variances"] = np.where(shown, panel["data_variances"], np.nan)
    if "trials" in panel:
        other["trials"] = np.where(shown, panel["trials"], np.nan)
    return other
