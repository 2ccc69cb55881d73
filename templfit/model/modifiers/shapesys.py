"""The uncorrelated errors of one sample's bins."""

from collections.abc import Sequence
from typing import Self

from templfit.base.errors import InputError
from templfit.model.modifiers.gammas import Gammas
from templfit.model.modifiers.modifier import Use
from templfit.model.parameters import ParameterSet


class ShapeSys(Gammas, frozen=True, kw_only=True):
    """A Poisson factor on each bin of one sample. The data are absolute errors."""

    constraint = "poisson"

    @classmethod
    def parameter(cls, name: str, uses: Sequence[Use[Self]]) -> ParameterSet:
        if len(uses) > 1:
            places = " and ".join(use.place for use in uses[:3])
            raise InputError(f"it belongs to one sample, but is used in {places}")
        return super().parameter(name, uses)
