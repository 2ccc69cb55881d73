"""A named parameter, with everything that a fit needs to know of it."""

import math
from collections.abc import Mapping
from functools import lru_cache

from immutabledict import immutabledict

from templfit.model.measurements import Bounds, Constraint
from templfit.model.parts import Part

FREE = "free"  # the type of a parameter that no modifier declares
_USUAL_TOP = 10.0  # pyhf's default bound of a factor


class ParameterSet(Part, frozen=True, kw_only=True):
    """One name: a single parameter, or one for each bin. Every tuple of numbers has an entry for each component."""

    name: str
    types: tuple[str, ...]  # of the modifiers that use it
    inits: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    fixed: tuple[bool, ...]
    constraint: Constraint = "none"
    auxdata: tuple[float, ...] = ()
    sigmas: tuple[float, ...] = ()
    sigmas_low: tuple[float, ...] = ()
    auxdata_bounds: tuple[Bounds, ...] = ()
    factors: tuple[float, ...] = ()
    # Whether ``high`` and ``low`` are only defaults, which a fit may pass.
    open_above: bool = False
    open_below: bool = False
    # The constraint "uniform". It adds no term to the likelihood, so ``constraint`` is "none".
    flat_prior: bool = False
    is_factor: bool = False  # It multiplies yields.
    needs_setting: bool = False  # Only the measurement can say the centre and width of its constraint.
    per_bin: bool = False
    # The component of each channel's first bin, where channels do not share components.
    offsets: Mapping[str, int] = immutabledict()
    # For the index of a choice between pdfs: what each adds to -ln L, and the index and their parameters.
    penalties: tuple[float, ...] = ()
    governed: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return len(self.inits)

    @property
    def labels(self) -> list[str]:
        return [f"{self.name}[{index}]" for index in range(self.size)] if self.per_bin else [self.name]

    def limits(self, component: int = 0) -> tuple[float, float]:
        """The bounds that hold in a fit."""
        low = -math.inf if self.open_below else self.low[component]
        high = math.inf if self.open_above else self.high[component]
        return low, high


def alike(name: str, kind: str, *, init: float, low: float, high: float, size: int = 1) -> ParameterSet:
    """A free parameter whose components all start alike."""
    return ParameterSet(
        name=name, types=(kind,), inits=(init,) * size, low=(low,) * size, high=(high,) * size, fixed=(False,) * size
    )


def free_factor(name: str, kind: str, size: int = 1) -> ParameterSet:
    """It starts at 1, cannot be negative, and may pass the top of its default range."""
    factor = alike(name, kind, init=1.0, low=0.0, high=_USUAL_TOP, size=size)
    return factor.replace(open_above=True, is_factor=True)


def bin_factors(name: str, kind: str, bins: int) -> ParameterSet:
    """A ``free_factor`` for each bin."""
    return free_factor(name, kind, bins).replace(per_bin=True)


@lru_cache(maxsize=4096)  # Each point of a patchset asks for the same ones.
def unit_gaussian(name: str, kind: str, reach: float = 5.0) -> ParameterSet:
    """Its default range of ``reach`` sigmas gives way on both sides."""
    free = alike(name, kind, init=0.0, low=-reach, high=reach)
    return free.replace(constraint="gaussian", auxdata=(0.0,), sigmas=(1.0,), open_below=True, open_above=True)
