"""A config of cabinetry, as typed objects."""

from typing import Literal

import msgspec

from templfit.base.errors import InputError, shorten
from templfit.base.files import PathLike, read_text
from templfit.base.lists import as_list

Names = str | tuple[str, ...]


class _Block(msgspec.Struct, frozen=True, kw_only=True, rename="pascal", forbid_unknown_fields=True):
    pass


class Fixed(_Block, frozen=True, kw_only=True):
    name: str
    value: float


class General(_Block, frozen=True, kw_only=True):
    measurement: str
    poi: str = msgspec.field(default="", name="POI")
    input_path: str
    histogram_folder: str = ""  # Nothing is kept there.
    fixed: tuple[Fixed, ...] = ()
    variation_path: str = ""


class Region(_Block, frozen=True, kw_only=True):
    name: str
    variable: str | None = None
    binning: tuple[float, ...] = ()
    filter: str | None = None
    region_path: str | None = None


class Sample(_Block, frozen=True, kw_only=True):
    name: str
    tree: str | None = None
    filter: str | None = None
    weight: str | None = None
    sample_path: Names | None = None
    data: bool = False
    disable_staterror: bool = False
    regions: Names = ()


class Limited(_Block, frozen=True, kw_only=True):
    """To some regions and samples; where none is named, to all."""

    regions: Names = ()
    samples: Names = ()

    def covers(self, region: Region, sample: Sample) -> bool:
        return is_among(region.name, self.regions) and is_among(sample.name, self.samples)


class NormFactor(Limited, frozen=True, kw_only=True):
    name: str
    nominal: float | None = None
    bounds: tuple[float, float] | None = None


class Template(_Block, frozen=True, kw_only=True):
    """What it states replaces the sample's and the region's."""

    tree: str | None = None
    weight: str | None = None
    variable: str | None = None
    filter: str | None = None
    region_path: str | None = None
    sample_path: Names | None = None
    variation_path: str | None = None
    normalization: float | None = None
    symmetrize: bool = False


class Smoothing(Limited, frozen=True, kw_only=True):
    algorithm: Literal["353QH, twice"]


class Systematic(Limited, frozen=True, kw_only=True):
    name: str
    type: Literal["Normalization", "NormPlusShape"]
    up: Template
    down: Template
    smoothing: Smoothing | None = None
    modifier_name: str | None = None


class Config(_Block, frozen=True, kw_only=True):
    general: General
    regions: tuple[Region, ...]
    samples: tuple[Sample, ...]
    norm_factors: tuple[NormFactor, ...]
    systematics: tuple[Systematic, ...] = ()


def is_among(name: str, names: Names) -> bool:
    return not names or name in as_list(names)


def read_config(path: PathLike) -> Config:
    import yaml

    try:
        # Not strictly, since YAML takes a number such as 1e3 for text.
        return msgspec.convert(yaml.safe_load(read_text(path)), Config, strict=False)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: not a config of cabinetry: {shorten(str(error), 200)}") from None
