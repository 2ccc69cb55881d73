"""A measurement: the parameters of interest, the settings of parameters, and their correlations."""

from typing import Annotated, Literal

from msgspec import Meta

from templfit.model.parts import NOT_EMPTY, UNLISTED, Name, NotNegative, Number, Numbers, Part

Constraint = Literal["gaussian", "poisson", "gamma", "lognormal", "uniform", "none"]
Bounds = Annotated[tuple[Number | None, ...], Meta(min_length=2, max_length=2)]  # None is no bound.

_MAX_STRENGTH = 10**9  # A stronger penalty would leave no digits for the data.
_Strength = Annotated[int, Meta(gt=0, le=_MAX_STRENGTH)] | Annotated[float, Meta(gt=0, le=_MAX_STRENGTH)]


class Setting(Part, frozen=True, kw_only=True):
    """What a measurement changes of one parameter. Each list has an entry for each of its components."""

    name: Name
    inits: Numbers | None = None
    bounds: Annotated[tuple[Bounds, ...], NOT_EMPTY] | None = None
    open_below: bool | None = None  # The lower bound is only a default: a fit may pass it.
    open_above: bool | None = None
    fixed: bool | tuple[bool, ...] | None = None
    constraint: Constraint | None = None
    auxdata: Numbers | None = None
    sigmas: Numbers | None = None
    sigmas_low: Numbers | None = None  # the width below the centre, for a split Gaussian
    auxdata_bounds: Annotated[tuple[Bounds, ...], NOT_EMPTY] | None = None  # A Gaussian is normalised within these.
    factors: Numbers | None = None
    threshold: NotNegative | None = None  # Fix the bins whose relative error is below this.
    label: str | None = None
    unit: str | None = None

    def lists(self) -> dict[str, tuple[float | Bounds, ...]]:
        """The keys that it states by component."""
        stated = {key: getattr(self, key) for key in self.stated_keys()}
        return {key: value for key, value in stated.items() if isinstance(value, tuple)}


class Tikhonov(Part, frozen=True, kw_only=True):
    """A penalty on differences between free parameters, instead of a constraint."""

    strength: _Strength
    order: Literal[0, 1, 2] | None = None


class Correlation(Part, frozen=True, kw_only=True):
    """A joint Gaussian constraint: give the correlation, the covariance or a penalty."""

    parameters: Annotated[tuple[Name, ...], NOT_EMPTY]
    correlation: Number | tuple[Numbers, ...] | None = None
    covariance: Annotated[tuple[Numbers, ...], NOT_EMPTY] | None = None
    tikhonov: Tikhonov | None = None


class Config(Part, frozen=True, kw_only=True):
    poi: str | tuple[Name, ...]
    parameters: tuple[Setting, ...]
    correlations: tuple[Correlation, ...] = UNLISTED

    @property
    def pois(self) -> tuple[str, ...]:
        if isinstance(self.poi, str):
            return (self.poi,) if self.poi else ()
        return self.poi


class Measurement(Part, frozen=True, kw_only=True):
    name: str
    config: Config
