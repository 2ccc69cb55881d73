"""A free factor on a sample."""

from collections.abc import Sequence
from typing import Self

from templfit.model.effects import Factor
from templfit.model.modifiers.modifier import Modifier, Template, Use
from templfit.model.parameters import ParameterSet, free_factor


class NormFactor(Modifier, frozen=True, kw_only=True):
    """A free factor on the sample."""

    data: None

    takes_formula = True
    marks_signal = True

    @classmethod
    def parameter(cls, name: str, uses: Sequence[Use[Self]]) -> ParameterSet:
        return free_factor(name, cls.kind)

    def effect(self, template: Template) -> Factor:
        return Factor(self.name)
