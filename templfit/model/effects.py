"""What a modifier can do to its sample. The likelihood knows these effects, and no kind of modifier."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

from templfit.base.arrays import Array
from templfit.expression import Expression

Scheme = Literal["linear", "exponential", "quadratic", "polylinear", "polyexp", "polyratio", "smoothlog"]
LOGARITHMIC: tuple[Scheme, ...] = ("exponential", "polyexp", "smoothlog")
MULTIPLYING: tuple[Scheme, ...] = (*LOGARITHMIC, "polyratio")


class Interpolation(NamedTuple):
    scheme: Scheme
    smoothing: float | None = None  # the half-width of the smoothed region; by default the scheme's
    scale: float = 1.0  # The variations are reached where this times the parameter is 1 or -1.


class Factor(Struct, frozen=True):
    """The whole sample is multiplied by a parameter or a named formula."""

    name: str


class FormulaFactors(Struct, frozen=True):
    """One formula multiplies the whole sample, or each bin has one."""

    formulas: tuple[Expression, ...]


class BinFactors(Struct, frozen=True):
    """Each bin is multiplied by its component of a per-bin parameter."""

    name: str


class TemplateSum(Struct, frozen=True, eq=False):
    """The template becomes ``base`` plus each of ``templates[n, bins]`` times its weight."""

    base: Array
    weights: tuple[Expression, ...]
    templates: Array


class NormVariations(Struct, frozen=True, eq=False):
    """For each named parameter a factor on the sample, which is ``hi[n]`` at +1 and ``lo[n]`` at -1."""

    names: tuple[str, ...]
    hi: Array
    lo: Array
    interpolations: Mapping[Interpolation, Array]  # the positions of those that use each


class ShapeVariations(Struct, frozen=True, eq=False):
    """For each named parameter the template becomes ``hi[n, bins]`` at +1 and ``lo[n, bins]`` at -1."""

    names: tuple[str, ...]
    hi: Array
    lo: Array
    interpolations: Mapping[Interpolation, Array]  # the positions of those that use each


Effect = Factor | FormulaFactors | BinFactors | TemplateSum | NormVariations | ShapeVariations
