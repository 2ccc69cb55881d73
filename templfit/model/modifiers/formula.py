"""A factor that is a formula of parameters."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self

from templfit.expression import Expression, parse, quote, replace_names
from templfit.model.effects import FormulaFactors
from templfit.model.modifiers.modifier import Modifier, Template


class Formula(Modifier, frozen=True, kw_only=True, dict=True, gc=True):
    """One expression that multiplies the sample, or one for each bin."""

    data: str | tuple[str, ...]

    marks_signal = True
    names_parameter = False

    def effect(self, template: Template) -> FormulaFactors:
        return FormulaFactors(self.formulas())

    def check(self, template: Template) -> None:
        self.formulas()
        if not isinstance(self.data, str):
            template.require_bins("data", self.data)

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.data,) if isinstance(self.data, str) else self.data

    def formulas(self) -> tuple[Expression, ...]:
        return self._trees

    @cached_property
    def _trees(self) -> tuple[Expression, ...]:
        """Kept here, since there may be more bins than the parser remembers formulas."""
        return tuple(map(parse, self.texts))

    def renamed(self, new_name: Callable[[str], str]) -> Self:
        texts = tuple(replace_names(text, lambda name: quote(new_name(name))) for text in self.texts)
        return self.replace(name=new_name(self.name), data=texts[0] if isinstance(self.data, str) else texts)

    def with_bins(self, kept: Sequence[int]) -> Self:
        if isinstance(self.data, str):
            return self
        return self.replace(data=tuple(self.data[k] for k in kept))
