"""The luminosity."""

import math
from collections.abc import Callable, Sequence
from typing import Self

from templfit.base.errors import InputError
from templfit.model.effects import Factor
from templfit.model.modifiers.modifier import Modifier, Template, Use
from templfit.model.modifiers.normfactor import NormFactor
from templfit.model.parameters import ParameterSet, alike

LUMI = "lumi"  # the only name that it may have


class Lumi(Modifier, frozen=True, kw_only=True):
    """A factor on the sample, whose Gaussian constraint the measurement states."""

    data: None

    @classmethod
    def parameter(cls, name: str, uses: Sequence[Use[Self]]) -> ParameterSet:
        factor = alike(name, cls.kind, init=1.0, low=0.0, high=math.inf)
        return factor.replace(constraint="gaussian", is_factor=True, needs_setting=True)

    def effect(self, template: Template) -> Factor:
        return Factor(self.name)

    def check(self, template: Template) -> None:
        if self.name != LUMI:
            raise InputError(f"a lumi modifier must be named {LUMI!r}")

    def renamed(self, new_name: Callable[[str], str]) -> Modifier:
        """Under another name it is a normfactor, whose setting must then state the constraint."""
        name = new_name(self.name)
        return self if name == LUMI else NormFactor(name=name, data=None)
