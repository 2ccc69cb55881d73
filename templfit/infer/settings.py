"""What a result records of the call that made it."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import msgspec

from templfit.likelihood.panels import Range
from templfit.model.declared_model import DeclaredModel

Values = Mapping[str, float | Sequence[float]]  # of parameters, by name
Bounds = Mapping[str, Sequence[float | None]]
Groups = Mapping[str, Sequence[str]]

FIGURE_KEYS = ("figures", "parameter_labels", "channel_labels")  # They have no bearing on any number.


class Settings(TypedDict, total=False):
    """Each verb fills in the keys that apply to it. Most are its options."""

    # Of every fit.
    data: str | Values  # their label; in a patchset's result, the counts that were given
    poi: str | None
    fixed: Mapping[str, float | Sequence[float] | None] | Sequence[str]
    start: Values
    bounds: Bounds | None
    optimizer: str
    restarts: int
    mask: Sequence[str]
    blind: Sequence[str]

    # What the workspace states for figures, so that a saved result is drawn without it.
    figures: Mapping[str, object]  # the JSON of its key
    parameter_labels: Mapping[str, str]
    channel_labels: Mapping[str, str]

    # Of tests and limits.
    test_stat: str
    statistic: str
    poi_value: float
    cl: float
    quantiles: Sequence[float] | None
    values: Sequence[float] | None
    points: int | None
    over: str

    # Of runs with toys, and of their shards.
    toys: int
    seed: int
    ensemble: str
    task_size: int
    pois: Sequence[str]
    data_digest: str
    truth: Values
    generator: str  # its digest
    parameters: Sequence[str] | str | None
    shards: Sequence[int]
    of: int

    # Of measurements.
    derived: Mapping[str, str]
    profile: bool
    method: str
    shift: str
    groups: Groups | None
    postfit: bool
    samples: int
    observables: Sequence[str]
    channels: Sequence[str] | str
    ranges: Mapping[str, Range]
    fraction: Mapping[str, Range]

    # Of posteriors.
    priors: Mapping[str, str]
    draws: int
    chains: int

    # Of patchsets.
    compute: str
    patchset: str  # its digest


def parameter_label(labels: Mapping[str, str], name: str) -> str:
    """Empty if it has none. A component such as stat[0] takes the label of its set."""
    of_set, bracket, index = name.rpartition("[")
    if name not in labels and of_set in labels:
        return labels[of_set] + bracket + index
    return labels.get(name, "")


def figure_settings(workspace: DeclaredModel) -> Settings:
    """Empty for a workspace without labels or ``figures``."""
    settings = Settings()
    if workspace.declaration.figures is not None:
        settings["figures"] = msgspec.to_builtins(workspace.figures, enc_hook=dict)
    if labels := {setting.name: setting.label for setting in workspace.parameter_settings if setting.label}:
        settings["parameter_labels"] = labels
    if labels := {channel.name: channel.label for channel in workspace.all_channels if channel.label}:
        settings["channel_labels"] = labels
    return settings
