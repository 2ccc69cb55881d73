"""What staterror and shapesys share: a constrained factor on each bin."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from immutabledict import immutabledict

from templfit.base.errors import InputError
from templfit.model.effects import BinFactors
from templfit.model.measurements import Constraint
from templfit.model.modifiers.modifier import Modifier, Template, Use
from templfit.model.parameters import ParameterSet, bin_factors
from templfit.model.parts import MAX_MAGNITUDE, Numbers, times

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
            widths += cls._relative_errors(carriers)
        factors = bin_factors(name, cls.kind, len(widths))
        return factors.replace(
            offsets=immutabledict(offsets),
            low=(_LOWEST_FACTOR,) * len(widths),
            constraint=cls.constraint,
            auxdata=factors.inits,
            # The factor of a bin without an error is held at 1, so any width will do.
            fixed=tuple(width == 0 for width in widths),
            sigmas=tuple(width or 1.0 for width in widths),
        )

    @classmethod
    def _relative_errors(cls, carriers: Sequence[Use[Self]]) -> list[float]:
        total = np.abs(np.sum([use.template.nominal for use in carriers], axis=0))
        errors = np.array([use.modifier.data for use in carriers], float)
        error = np.sqrt(np.square(errors).sum(axis=0))
        usable = (total > error / MAX_MAGNITUDE) & (error > total / MAX_MAGNITUDE)
        relative: list[float] = np.divide(error, total, out=np.zeros(len(total)), where=usable).tolist()
        return relative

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

    def with_bins(self, kept: Sequence[int]) -> Self:
        return self.replace(data=tuple(self.data[k] for k in kept))
