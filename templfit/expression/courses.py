"""The variables in which formulas can turn back or jump, so that a fit must look further than their slopes."""

from collections.abc import Iterable, Mapping

from templfit.expression.operations import OPERATIONS, Course
from templfit.expression.tree import Expression


class Courses:
    """What is known of the formulas followed so far."""

    def __init__(self, named: Mapping[str, Expression]) -> None:
        """``named`` has the named formulas on the way, in order. They stand for the variables behind them."""
        self.folding: set[str] = set()  # the variables in which a formula need not be monotonic
        self.stepping: set[str] = set()  # those of them in which it can jump
        self._behind: dict[str, set[str]] = {}
        for name, formula in named.items():
            self._behind[name] = self.follow([formula])

    def follow(self, formulas: Iterable[Expression]) -> set[str]:
        """Returns the variables behind these formulas."""
        variables: set[str] = set()
        for formula in formulas:
            used = formula.run({name: self._behind.get(name, {name}) for name in formula.names}, self._track)
            if isinstance(used, set):
                variables |= used
        return variables

    def _track(self, operation: str, *operands: set[str] | float) -> set[str]:
        used: set[str] = set()
        for operand in operands:
            if isinstance(operand, set):
                self.folding |= used & operand
                used |= operand
        course = OPERATIONS[operation].course
        if course is not Course.MONOTONIC:
            self.folding |= used
        if course is Course.STEPS:
            self.stepping |= used
        return used
