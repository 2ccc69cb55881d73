"""A free factor on each bin of a sample."""

from collections.abc import Sequence
from typing import Self

from templfit.base.errors import InputError
from templfit.model.effects import BinFactors
from templfit.model.modifiers.modifier import Modifier, Template, Use
from templfit.model.parameters import ParameterSet, bin_factors


class ShapeFactor(Modifier, frozen=True, kw_only=True):
    """A free factor on each bin. Channels that use the same name share them."""

    data: None

    marks_signal = True

    @classmethod
    def parameter(cls, name: str, uses: Sequence[Use[Self]]) -> ParameterSet:
        channel_by_size = {use.template.bins: use.channel for use in uses}
        if len(channel_by_size) > 1:
            places = (f"{channel!r} with {bins}" for bins, channel in channel_by_size.items())
            raise InputError(f"shared by channels with unequal bins: {' and '.join(places)}")
        return bin_factors(name, cls.kind, uses[0].template.bins)

    def effect(self, template: Template) -> BinFactors:
        return BinFactors(self.name)
