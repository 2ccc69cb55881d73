"""The variables in which formulas can turn back or jump, so that a fit must look further than their slopes."""

from collections.abc import Hashable, Iterable, Mapping

from templfit.expression.operations import OPERATIONS, Course
from templfit.expression.tree import Expression

_STEPPING = frozenset(name for name, operation in OPERATIONS.items() if operation.course is Course.STEPS)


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

    def has_news(self, formula: Expression) -> bool:
        """Whether to follow it could add to what is known."""
        if not _STEPPING.isdisjoint(formula.operations):
            return True
        return not all(self.folding.issuperset(self._behind.get(name, (name,))) for name in formula.names)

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


def courses_of(formulas: Iterable[Expression], named: Mapping[str, Expression]) -> Courses:
    """For formulas that act together. Those of different forms can cancel, as a square and a root do."""
    courses = Courses(named)
    forms = _Forms(named)
    first_forms: dict[str, int] = {}  # by variable
    followed: set[tuple[int | str, ...]] = set()
    for formula in filter(courses.has_news, formulas):
        form = forms.number(formula)
        if (form, *formula.names) in followed:
            continue
        followed.add((form, *formula.names))
        for variable in courses.follow([formula]):
            if first_forms.setdefault(variable, form) != form:
                courses.folding.add(variable)
    return courses


def linear_names(formula: Expression) -> set[str]:
    """The variables in each of which the formula is a straight line.

    >>> from templfit.expression import parse
    >>> sorted(linear_names(parse("a * (1 - b) + a * x^2 + b / c")))
    ['a', 'b']
    """
    curved: set[str] = set()

    def track(operation: str, *operands: set[str] | float) -> set[str]:
        used = [operand if isinstance(operand, set) else set() for operand in operands]
        if operation == "*":
            curved.update(used[0] & used[1])
        elif operation == "/":
            curved.update(used[1])
        elif operation not in ("+", "-", "negative"):
            curved.update(*used)
        return set().union(*used)

    formula.run({name: {name} for name in formula.names}, track)
    return set(formula.names) - curved


class _Forms:
    """Formulas have the same form if they differ only in their numbers and variables."""

    def __init__(self, named: Mapping[str, Expression]) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._of_named: dict[str, int] = {}
        for name, formula in named.items():
            self._of_named[name] = self.number(formula)

    def number(self, formula: Expression) -> int:
        places: dict[str, int] = {}
        form: list[Hashable] = []
        for step in formula.steps:
            if step[0] == "name":
                form.append((places.setdefault(step[1], len(places)), self._of_named.get(step[1])))
            else:
                form.append(None if step[0] == "number" else step)
        return self._numbers.setdefault(tuple(form), len(self._numbers))
