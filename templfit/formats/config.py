"""A build config, as typed objects. ``schemas/build.schema.json`` states what is allowed in it."""

import math
import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from templfit.base import jsontext
from templfit.base.errors import InputError, choose
from templfit.base.files import PathLike, read_text
from templfit.base.jsontext import Json
from templfit.base.schema import check_schema
from templfit.edit.symmetrising import Symmetrise
from templfit.edit.variations import EnvelopeMethod, Keep
from templfit.formats.sources import read_json
from templfit.model.parts import Part

Names = str | tuple[str, ...]
_EDGE_DEPTH = 5  # the config, its channels, a channel, its axes, and the edges of one


def filled_in(text: str, channel: str, sample: str, systematic: str = "") -> str:
    return text.replace("{channel}", channel).replace("{sample}", sample).replace("{systematic}", systematic)


class Origin(Part, frozen=True, kw_only=True):
    """Where a histogram is, or how it is filled from a tree. Each level of a config may state some of this."""

    file: Names | None = None
    histogram: str | None = None
    tree: str | None = None
    selection: str | None = None
    weight: str | None = None

    def under(self, other: "Origin") -> "Origin":
        """With what the other states of these keys, in place of its values."""
        keys = [key for key in other.stated_keys() if key in Origin.__struct_fields__]
        return self.replace(**{key: getattr(other, key) for key in keys})


class Varied(Origin, frozen=True, kw_only=True):
    """How one template of a systematic differs from the sample's."""

    sample: str | None = None  # another one, which stands in for it
    variable: Names | None = None
    branches: dict[str, str] | None = None  # formulas that replace them wherever they are used
    reweight: str | None = None  # multiplies the weight
    scale: float = 1.0

    @property
    def has_same_events(self) -> bool:
        return self.sample is None and self.file is None and self.tree is None


class AutoRebin(Part, frozen=True, kw_only=True):
    max_mc_error: float = math.inf
    min_yield: float = 0.0


class Thresholds(Part, frozen=True, kw_only=True):
    shape: float = 0.0
    rate: float = 0.0


class ChannelConfig(Part, frozen=True, kw_only=True):
    name: str
    path: str | None = None  # what its placeholder stands for, other than in names
    variable: Names | None = None
    edges: tuple[float | tuple[float, ...], ...] = ()  # of one axis, or for each of several
    selection: str | None = None
    rebin: int | tuple[float, ...] | None = None
    auto_rebin: AutoRebin | None = None
    overflow: str | None = None
    validation: bool = False
    blind_above: float | None = None
    label: str = ""
    axis_label: str = ""
    unit: str = ""


class SampleConfig(Origin, frozen=True, kw_only=True):
    name: str = "data"  # The schema requires it of all but the data.
    path: str | None = None
    channels: Names = "*"
    exclude_channels: Names = ()
    scale: float = 1.0
    simulated: bool = True  # whether the luminosity and the weight of the whole job apply
    ghost: bool = False  # It is only there for variations to name.
    normfactors: tuple[str, ...] = ()
    mc_stats: bool = True
    label: str = ""
    group: str = ""


class Factors(Part, frozen=True, kw_only=True):
    hi: int | float
    lo: int | float | None = None


class SystematicConfig(Part, frozen=True, kw_only=True):
    name: str
    path: str | None = None
    channels: Names = "*"
    exclude_channels: Names = ()
    samples: Names = "*"
    exclude_samples: Names = ()
    normsys: Factors | None = None
    up: Varied | None = None
    down: Varied | None = None
    envelope: tuple[Varied, ...] = ()
    method: EnvelopeMethod | None = None
    reference: Varied | None = None
    symmetrise: Symmetrise = False
    smooth: int = 0
    smooth_significance: float = 0.0
    split: bool = True
    keep: Keep = "both"
    group: str = ""


class BuildConfig(Origin, frozen=True, kw_only=True):
    """Its selection and its weight apply besides those of the samples."""

    poi: Names = "mu"
    overflow: str | None = None
    luminosity: float = 1.0
    blind_above: float | None = None
    prune: Thresholds = Thresholds()
    data: SampleConfig | None = None
    channels: tuple[ChannelConfig, ...]
    samples: tuple[SampleConfig, ...]
    systematics: tuple[SystematicConfig, ...] = ()
    parameters: Sequence[Mapping[str, object]] = ()  # The builder checks them.
    figures: Mapping[str, object] | None = None

    def sample_named(self, name: str) -> SampleConfig:
        by_name = {sample.name: sample for sample in self.samples}
        return by_name[choose("sample", name, by_name)]


def read_config(config: PathLike | Mapping[str, object]) -> tuple[BuildConfig, str]:
    """From a TOML or JSON file, or from a dict; with its name for messages."""
    if not isinstance(config, str | os.PathLike):
        source = "the config"
        document = _as_json(config, source)
    elif Path(config).suffix == ".toml":
        source = str(config)
        document = _as_json(_read_toml(config, source), source)
    else:
        document, source = read_json(config, "the config")
    check_schema(document, "build", source)
    # Not strictly, since to the schema 2.0 is a whole number, and "inf" is an edge.
    return msgspec.convert(document, BuildConfig, strict=False), source


def _read_toml(path: PathLike, source: str) -> object:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{source}: not valid TOML: {error}") from None


def _as_json(config: object, source: str) -> Json:
    document: Json = jsontext.private_copy(_with_infinities_as_text(config, _EDGE_DEPTH), source)
    return document


def _with_infinities_as_text(value: object, depth: int) -> object:
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    if depth and isinstance(value, Mapping):
        return {key: _with_infinities_as_text(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list | tuple | np.ndarray):
        return [_with_infinities_as_text(item, depth - 1) for item in value]
    return value
