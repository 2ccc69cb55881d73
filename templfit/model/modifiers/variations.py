"""What normsys and histosys share: a unit Gaussian parameter that interpolates between two variations."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.model.effects import Interpolation, Scheme
from templfit.model.modifiers.modifier import Modifier, Use
from templfit.model.parameters import ParameterSet, unit_gaussian
from templfit.model.parts import Positive

_PYHF_KEYS = ("name", "data")


class Variation(Modifier, frozen=True, kw_only=True):
    interpolation: Scheme | None = None
    smoothing: Positive | None = None  # the half-width of the smoothed region

    family = "variation"
    is_abstract = True
    in_pyhf = True
    takes_formula = True

    @property
    def is_plain(self) -> bool:
        """Whether it is as pyhf has it."""
        return self.interpolation is None and self.smoothing is None

    @property
    def curve(self) -> Interpolation:
        raise NotImplementedError

    @classmethod
    def parameter(cls, name: str, uses: Sequence[Use[Self]]) -> ParameterSet:
        return unit_gaussian(name, cls.kind)

    def extensions(self) -> Iterator[str]:
        if not self.is_plain:
            yield from (key for key in self.stated_keys() if key not in _PYHF_KEYS)


def positions_by_curve(modifiers: Sequence[Variation], all_plain: bool) -> dict[Interpolation, Array]:
    if modifiers and all_plain:
        return {modifiers[0].curve: np.arange(len(modifiers))}
    found: dict[Interpolation, list[int]] = {}
    for position, modifier in enumerate(modifiers):
        found.setdefault(modifier.curve, []).append(position)
    return {curve: np.array(positions) for curve, positions in found.items()}
