"""The whole of a workspace's JSON as one frozen object, before it is checked as a model."""

from collections.abc import Mapping
from typing import Annotated, Final, Literal

from immutabledict import immutabledict
from msgspec.structs import force_setattr

from templfit.model.channels import Channel, Observation
from templfit.model.events import UnbinnedChannel
from templfit.model.figures import Figures
from templfit.model.measurements import Measurement
from templfit.model.parts import NOT_EMPTY, UNLISTED, Name, Part
from templfit.model.pdfs.node import PdfNode

Version = Literal["1.0.0", "templfit-1"]
PYHF_VERSION: Final = "1.0.0"
TEMPLFIT_VERSION: Final = "templfit-1"


class NamedFormula(Part, frozen=True, kw_only=True):
    name: Name
    expression: str


class Declaration(Part, frozen=True, kw_only=True):
    """A templfit workspace: pyhf's format 1.0.0 with optional extensions."""

    channels: tuple[Channel, ...]
    unbinned: tuple[UnbinnedChannel, ...] = UNLISTED
    observations: tuple[Observation, ...]
    formulas: tuple[NamedFormula, ...] = UNLISTED
    pdfs: tuple[PdfNode, ...] = UNLISTED  # Channels hold these same nodes, so an edit need not touch this list.
    groups: Mapping[str, tuple[Name, ...]] | None = None  # of parameters
    figures: Figures | None = None
    measurements: Annotated[tuple[Measurement, ...], NOT_EMPTY]
    version: Version

    def __post_init__(self) -> None:
        if self.groups is not None:
            force_setattr(self, "groups", immutabledict(self.groups))

    @property
    def all_channels(self) -> tuple[Channel | UnbinnedChannel, ...]:
        return (*self.channels, *self.unbinned)
