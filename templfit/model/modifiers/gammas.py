"""What staterror and shapesys share: a constrained factor on each bin."""

from collections.abc import Sequence
from typing import ClassVar, Self, TypeVar

import numpy as np
from immutabledict import immutabledict

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.model.effects import BinFactors
from templfit.model.measurements import Constraint
from templfit.model.modifiers.modifier import Modifier, Template, Use, YieldChange
from templfit.model.parameters import ParameterSet, bin_factors
from templfit.model.parts import MAX_MAGNITUDE, Numbers, times

SomeGammas = TypeVar("SomeGammas", bound="Gammas")

_LOWEST_FACTOR = 1e-10  # pyhf's default bound


class Gammas(Modifier, frozen=True, kw_only=True):
    """``data`` has the absolute error of each bin."""

    data: Numbers

    constraint: ClassVar[Constraint]
    is_abstract = True
    needs_template = True

    @classmethod
    def parameter(cls, name: str, uses: Sequence[Use[Self]]) -> ParameterSet:
        """One factor for each bin of each channel, as wide as the relative error of the samples that carry it."""
        by_channel: dict[str, list[Use[Self]]] = {}
        for use in uses:
            by_channel.setdefault(use.channel, []).append(use)
        widths: list[float] = []
        offsets = {}
        for channel, carriers in by_channel.items():
            offsets[channel] = len(widths)
            widths += relative_errors(*pooled(carriers)).tolist()
        factors = bin_factors(name, cls.kind, len(widths))
        factors = factors.replace(
            offsets=immutabledict(offsets),
            low=(_LOWEST_FACTOR,) * len(widths),
            constraint=cls.constraint,
            auxdata=factors.inits,
        )
        return with_widths(factors, widths)

    def effect(self, template: Template) -> BinFactors:
        return BinFactors(self.name)

    def check(self, template: Template) -> None:
        template.require_bins("data", self.data)
        if min(self.data) < 0:
            raise InputError(f"the error {min(self.data):g} is negative")
        if max(self.data) > MAX_MAGNITUDE:
            raise InputError(f"an error is above the limit of {MAX_MAGNITUDE:g}")

    def scaled(self, on_yields: float, on_errors: float) -> Self:
        return self.replace(data=times(self.data, on_errors))

    def with_yields(self, template: Template, change: YieldChange) -> Self:
        return self.replace(data=change.of_errors(self.data))

    def with_bins(self, kept: Sequence[int]) -> Self:
        return self.replace(data=tuple(self.data[k] for k in kept))


def pooled(carriers: Sequence[Use[SomeGammas]]) -> tuple[Array, Array]:
    """The yield and the variance of each bin, summed over samples of one channel."""
    totals = np.sum([use.template.nominal for use in carriers], axis=0)
    errors = np.array([use.modifier.data for use in carriers], float)
    return totals, np.square(errors).sum(axis=0)


def relative_errors(totals: Array, variances: Array) -> Array:
    """0 for a bin without a yield or without an error."""
    sizes = np.abs(totals)
    errors = np.sqrt(variances)
    usable = (sizes > errors / MAX_MAGNITUDE) & (errors > sizes / MAX_MAGNITUDE)
    relative: Array = np.divide(errors, sizes, out=np.zeros(len(sizes)), where=usable)
    return relative


def with_widths(factors: ParameterSet, widths: Sequence[float]) -> ParameterSet:
    """The factor of a bin without an error is held at 1, so any width will do for it."""
    fixed = tuple([width == 0 for width in widths])
    return factors.replace(fixed=fixed, sigmas=tuple([width or 1.0 for width in widths]))
