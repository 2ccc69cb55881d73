"""What a modifier can do to its sample. The likelihood knows these effects, and no kind of modifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from templfit.base.arrays import Array
from templfit.expression import Expression

Scheme = Literal["linear", "exponential", "quadratic", "polylinear", "polyexp", "polyratio", "smoothlog"]
LOGARITHMIC: tuple[Scheme, ...] = ("exponential", "polyexp", "smoothlog")
MULTIPLYING: tuple[Scheme, ...] = (*LOGARITHMIC, "polyratio")


class Interpolation(NamedTuple):
    scheme: Scheme
    smoothing: float | None = None  # the half-width of the smoothed region; by default the scheme's
    scale: float = 1.0  # The variations are reached where this times the parameter is 1 or -1.


@dataclass(frozen=True)
class Factor:
    """The whole sample is multiplied by a parameter or a named formula."""

    name: str


@dataclass(frozen=True)
class FormulaFactors:
    """One formula multiplies the whole sample, or each bin has one."""

    formulas: tuple[Expression, ...]


@dataclass(frozen=True)
class BinFactors:
    """Each bin is multiplied by its component of a per-bin parameter."""

    name: str


@dataclass(frozen=True, eq=False)
class TemplateSum:
    """The template becomes ``base`` plus each of ``templates[n, bins]`` times its weight."""

    base: Array
    weights: tuple[Expression, ...]
    templates: Array


@dataclass(frozen=True, eq=False)
class NormVariations:
    """For each named parameter a factor on the sample, which is ``hi[n]`` at +1 and ``lo[n]`` at -1."""

    names: tuple[str, ...]
    hi: Array
    lo: Array
    interpolations: Mapping[Interpolation, Array]  # the positions of those that use each


@dataclass(frozen=True, eq=False)
class ShapeVariations:
    """For each named parameter the template becomes ``hi[n, bins]`` at +1 and ``lo[n, bins]`` at -1."""

    names: tuple[str, ...]
    hi: Array
    lo: Array
    interpolations: Mapping[Interpolation, Array]  # the positions of those that use each


Effect = Factor | FormulaFactors | BinFactors | TemplateSum | NormVariations | ShapeVariations
