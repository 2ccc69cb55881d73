"""What is chosen about a card from outside it, as text2workspace.py's flags do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from templfit.base.files import PathLike


@dataclass
class PhysicsChoice:
    model: object  # "module:object", or the object
    options: Sequence[str] = ()
    higgs_tables: PathLike | None = None
    has_background_model: bool = True  # The model may turn it off, and toys then always have the signal.
    has_masks: bool = False
    masks: dict[str, "Mask"] = field(default_factory=dict)  # by channel, as the model gives them if it ``has_masks``


@dataclass(frozen=True)
class Mask:
    switch: str  # the name of a constant
    is_on: bool


@dataclass(frozen=True)
class Adjustments:
    """Patterns are regular expressions that match from the start of a name."""

    statistical_only: bool = False  # without nuisance and param lines
    excluded: Sequence[str] = ()  # patterns of the names on lines below the rates
    widths: Sequence[tuple[str, float]] = ()  # patterns, and the width that their lnN and shape constraints get
    width_factors: Sequence[tuple[str, float]] = ()  # the same, but they also scale the widths of param lines
    group_width_factors: Sequence[tuple[str, float]] = ()  # as these, by the name of a group
    data_name: str = "data_obs"
    default_morphing: str = "shape"
    checks_rates: bool = True  # against the sums of their histograms
    checks_jmax: bool = True
    fixes_indices: bool = False  # those of discrete lines


@dataclass(frozen=True)
class CardOptions:
    mass: float | None = None
    maps: Sequence[str] = ()
    keywords: Mapping[str, str] = field(default_factory=dict)
    physics: PhysicsChoice | None = None
    adjustments: Adjustments = field(default_factory=Adjustments)
