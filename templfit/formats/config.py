"""A build config, as typed objects. ``schemas/build.schema.json`` states what is allowed in it."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from templfit.base import jsontext
from templfit.base.errors import InputError
from templfit.base.files import PathLike, read_text
from templfit.base.jsontext import Json
from templfit.base.schema import check_schema
from templfit.formats.sources import read_json
from templfit.model.parts import Part

Names = str | tuple[str, ...]


class Origin(Part, frozen=True, kw_only=True):
    """Where a histogram is, or how it is filled from a tree. Each level of a config may state some of this."""

    file: Names | None = None
    histogram: str | None = None
    tree: str | None = None
    variable: Names | None = None
    selection: str | None = None
    weight: str | None = None
    reweight: str | None = None  # multiplies the weight

    def under(self, other: "Origin") -> "Origin":
        """With what the other states of these keys, in place of its values."""
        keys = [key for key in other.stated_keys() if key in Origin.__struct_fields__]
        return self.replace(**{key: getattr(other, key) for key in keys})


class ChannelConfig(Part, frozen=True, kw_only=True):
    name: str
    variable: Names | None = None
    edges: tuple[float | tuple[float, ...], ...] = ()  # of one axis, or for each of several
    selection: str | None = None
    rebin: int | tuple[float, ...] | None = None
    overflow: str | None = None
    label: str = ""
    axis_label: str = ""
    unit: str = ""


class SampleConfig(Origin, frozen=True, kw_only=True):
    name: str
    channels: Names = "*"
    normfactors: tuple[str, ...] = ()
    mc_stats: bool = True
    label: str = ""
    group: str = ""


class Factors(Part, frozen=True, kw_only=True):
    hi: int | float
    lo: int | float | None = None


class SystematicConfig(Part, frozen=True, kw_only=True):
    name: str
    channels: Names = "*"
    samples: Names = "*"
    normsys: Factors | None = None
    up: Origin | None = None
    down: Origin | None = None
    symmetrise: bool = False
    smooth: int = 0
    split: bool = True


class BuildConfig(Origin, frozen=True, kw_only=True):
    poi: Names = "mu"
    overflow: str | None = None
    data: Origin | None = None
    channels: tuple[ChannelConfig, ...]
    samples: tuple[SampleConfig, ...]
    systematics: tuple[SystematicConfig, ...] = ()
    parameters: Sequence[Mapping[str, object]] = ()  # The builder checks them.


def read_config(config: PathLike | Mapping[str, object]) -> tuple[BuildConfig, str]:
    """From a TOML or JSON file, or from a dict; with its name for messages."""
    if isinstance(config, str | os.PathLike) and Path(config).suffix == ".toml":
        source = str(config)
        document = _read_toml(config, source)
    else:
        document, source = read_json(config, "the config")
    check_schema(document, "build", source)
    # Not strictly, since to the schema 2.0 is a whole number.
    return msgspec.convert(document, BuildConfig, strict=False), source


def _read_toml(path: PathLike, source: str) -> Json:
    try:
        document: Json = jsontext.private_copy(tomllib.loads(read_text(path)), source)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{source}: not valid TOML: {error}") from None
    return document
