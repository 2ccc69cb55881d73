"""Formulas of branches: the common grammar, with TTreeFormula's indices and its functions of lists."""

import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from templfit.base.errors import suggest
from templfit.expression.grammar import Parser
from templfit.expression.operations import OPERATIONS, TRUTHS
from templfit.expression.tree import Expression, Step

INDEX = "[]"  # the function that takes a list and a position in it
_LIST_ARITIES = {"Sum$": 1, "Length$": 1, "Min$": 1, "Max$": 1, "MinIf$": 2, "MaxIf$": 2, "Alt$": 2}
_WITH_FIXED_INDEX = re.compile(r"(?P<branch>.+)\[(?P<index>\d+)\]")


@dataclass(frozen=True)
class ListCall:
    function: str
    arguments: tuple["EventFormula", ...]


@dataclass(frozen=True)
class EventFormula:
    """Each name in ``expression`` is a branch, a constant, or stands for one of the ``calls``."""

    expression: Expression
    calls: dict[str, ListCall] = field(compare=False)
    text: str = field(compare=False)

    @cached_property
    def reads(self) -> frozenset[str]:
        """Its names, and those in the arguments of its calls."""
        names = self.expression.names
        arguments = [argument for name in names if name in self.calls for argument in self.calls[name].arguments]
        return frozenset(names).union(*(argument.reads for argument in arguments))

    @property
    def branches(self) -> frozenset[str]:
        return self.reads - self.calls.keys()

    @property
    def only_name(self) -> str | None:
        """If it is nothing but a branch or a call."""
        first, *rest = self.expression.steps
        return first[1] if first[0] == "name" and not rest else None

    @cached_property
    def conditions(self) -> tuple["EventFormula", ...]:
        """The terms that ``&&`` joins. Channels and variations have most of them in common."""
        found = []
        waiting = [self.expression.steps]
        while waiting:
            steps = waiting.pop()
            if steps[-1] == ("apply", "&&"):
                middle = _start_of_last_operand(steps, len(steps) - 1)
                waiting += [steps[:middle], steps[middle:-1]]
            else:
                found.append(EventFormula(Expression(steps), self.calls, self.text))
        return tuple(found)


@lru_cache(maxsize=4096)
def parse_of_events(text: str) -> EventFormula:
    """
    >>> sorted(parse_of_events("Sum$(jet_pt > 30) > 1 && jet_eta[best] < 2").branches)
    ['best', 'jet_eta', 'jet_pt']
    """
    parser = _EventParser(text)
    return EventFormula(parser.parse(), parser.calls, text)


def _start_of_last_operand(steps: tuple[Step, ...] | list[Step], end: int) -> int:
    missing = 1
    while missing:
        end -= 1
        step = steps[end]
        missing -= 1
        if step[0] == "apply":
            missing += OPERATIONS[step[1]].arity
        elif step[0] == "call":
            missing += len(step[1].parameters)
    return end


class _EventParser(Parser):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.calls: dict[str, ListCall] = {}

    def make_truth(self) -> None:
        """An item that is missing is false. It is NaN, which ``!= 0`` would take for true."""
        kind, value = self.steps[-1]
        if kind != "apply" or value not in TRUTHS:
            self.steps += [("apply", "abs"), ("number", 0), ("apply", ">")]

    def atom(self) -> None:
        super().atom()
        step = self.steps[-1]
        if step[0] != "name" or step[1] in self.calls:
            return
        if indexed := _WITH_FIXED_INDEX.fullmatch(step[1]):
            self.steps[-1:] = [("name", indexed["branch"]), ("number", int(indexed["index"]))]
            self._set_aside(INDEX, 2)
        elif self.accept("["):
            self.conditional()
            self.expect("]")
            self._set_aside(INDEX, 2)

    def call(self, written: str) -> None:
        if not written.endswith("$"):
            super().call(written)
            return
        if written not in _LIST_ARITIES:
            raise self.error(f"unknown function {written!r}{suggest(written, _LIST_ARITIES)}")
        count = self.arguments()
        if count != _LIST_ARITIES[written]:
            raise self.error(f"{written} takes {_LIST_ARITIES[written]} arguments, not {count}")
        self._set_aside(written, count)

    def _set_aside(self, function: str, count: int) -> None:
        """Replaces the last operands with a name that is the same for all equal calls."""
        arguments: list[EventFormula] = []
        for _ in range(count):
            start = _start_of_last_operand(self.steps, len(self.steps))
            arguments.insert(0, EventFormula(Expression(tuple(self.steps[start:])), self.calls, self.text))
            del self.steps[start:]
        name = f"`{function}({', '.join(map(_in_postfix, arguments))})"  # No branch's name has that quote.
        self.calls[name] = ListCall(function, tuple(arguments))
        self.steps.append(("name", name))


def _in_postfix(formula: EventFormula) -> str:
    steps = formula.expression.steps
    return " ".join(
        f"call:{step[1].name}/{len(step[1].parameters)}" if step[0] == "call" else f"{step[0]}:{step[1]}"
        for step in steps
    )
