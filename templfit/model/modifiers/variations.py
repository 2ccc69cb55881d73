"""What normsys and histosys share: a unit Gaussian parameter that interpolates between two variations."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import ClassVar, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.model.effects import Interpolation, Scheme
from templfit.model.modifiers.modifier import Modifier, Use
from templfit.model.parameters import ParameterSet, unit_gaussian
from templfit.model.parts import Positive


class Variation(Modifier, frozen=True, kw_only=True):
    interpolation: Scheme | None = None
    smoothing: Positive | None = None  # the half-width of the smoothed region

    options: ClassVar[tuple[str, ...]] = ("interpolation", "smoothing")  # the keys that pyhf does not have
    family = "variation"
    is_abstract = True
    takes_formula = True

    @property
    def curve(self) -> Interpolation:
        raise NotImplementedError

    @classmethod
    def parameter(cls, name: str, uses: Sequence[Use[Self]]) -> ParameterSet:
        return unit_gaussian(name, cls.kind)

    def extensions(self) -> Iterator[str]:
        return (key for key in self.options if getattr(self, key) is not None)


def all_plain(modifiers: Sequence[Variation]) -> bool:
    """Whether these modifiers of one kind are all as pyhf has them."""
    if not modifiers:
        return True
    options = modifiers[0].options
    stated = list(map(attrgetter(*options), modifiers))
    return stated.count((None,) * len(options)) == len(stated)


def positions_by_curve(modifiers: Sequence[Variation]) -> dict[Interpolation, Array]:
    if modifiers and all_plain(modifiers):
        return {modifiers[0].curve: np.arange(len(modifiers))}
    found: dict[Interpolation, list[int]] = {}
    for position, modifier in enumerate(modifiers):
        found.setdefault(modifier.curve, []).append(position)
    return {curve: np.array(positions) for curve, positions in found.items()}
