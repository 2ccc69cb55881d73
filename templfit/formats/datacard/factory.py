"""Statements of RooFit's factory that make variables and functions, as a card's symbols."""

import math
from collections.abc import Sequence

from templfit.base.errors import InputError, located, shorten
from templfit.expression import parse, replace_names
from templfit.formats.datacard.symbols import Symbols
from templfit.formats.roofit.syntax import Call, Declaration, Item, Name, Pair, parse_statement
from templfit.formats.rootformulas import variable_setting, with_named_arguments
from templfit.formats.rootgraph.terms import term
from templfit.model.measurements import Setting

_FORMULAS = ("expr", "cexpr", "FormulaVar")
_SUMS = ("sum", "Addition", "ConstVar")
_PRODUCTS = ("prod", "Product")


def new_variable(name: str, numbers: Sequence[float]) -> Setting:
    """``name[value]`` is a constant, and the ends of a range may be infinite."""
    if len(numbers) == 1:
        return Setting(name=name, inits=(numbers[0],), bounds=((None, None),), fixed=True)
    setting = variable_setting(name, numbers)
    low, high = numbers[-2:]
    if low > high:
        raise InputError(f"the range [{low:g},{high:g}] of {name!r} must have its lower end first")
    if len(numbers) == 2 and not math.isfinite(low + high):
        setting = setting.replace(inits=(min(max(0.0, low), high),))
    return with_range(setting, low, high)


def with_range(setting: Setting, low: float, high: float) -> Setting:
    return setting.replace(bounds=((None if math.isinf(low) else low, None if math.isinf(high) else high),))


class Factory:
    """The first declaration of a name holds."""

    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols

    def run(self, statement: str) -> str:
        """Returns the name of what it makes or mentions."""
        with located(f"in {shorten(statement)!r}"):
            item = parse_statement(statement, any_names=True)
            if not isinstance(item, Name | Declaration | Call):
                raise InputError("expected a variable such as x[1,0,2], or a function such as prod::f(x,y)")
            return self._argument(item)

    def declare(self, setting: Setting) -> None:
        self.symbols.declare(setting)

    def define(self, name: str, text: str) -> None:
        """The text has names, and no @0."""
        self.symbols.define(name, text, parse(text).names, self.symbols.card.rate_line)

    def _argument(self, item: Item) -> str:
        """A name, or a number as text."""
        match item:
            case float():
                return repr(item)
            case Name(name):
                return name
            case Declaration(name, items):
                numbers = [number for number in items if isinstance(number, float)]
                if len(numbers) < len(items):
                    raise InputError(f"{name!r} takes [value], [low,high] or [value,low,high]")
                self.declare(new_variable(name, numbers))
                return name
            case Call(kind, str(name), arguments):
                self.define(name, self._formula(kind, _flat(arguments)))
                return name
            case Call(kind):
                raise InputError(f"a function needs a name, as in {kind}::name(...)")
        raise InputError("an argument must be a name, a number, a variable or a function")

    def _formula(self, kind: str, arguments: list[Item]) -> str:
        kind = kind.removeprefix("Roo")
        if kind in _SUMS:
            return " + ".join(map(self._term, arguments)) or "0"
        if kind in _PRODUCTS:
            return " * ".join(map(self._term, arguments)) or "1"
        if kind not in _FORMULAS:
            raise InputError(f"{kind}:: is not supported; use expr::, sum:: or prod::")
        if not arguments or not isinstance(arguments[0], str):
            raise InputError(f"{kind}:: lacks its formula in quotes")
        named = with_named_arguments(arguments[0], [self._argument(item) for item in arguments[1:]])
        return replace_names(named, term)

    def _term(self, item: Item) -> str:
        if isinstance(item, Pair) and item.sign == "*":
            return f"{self._term(item.left)} * {self._term(item.right)}"
        return term(self._argument(item))


def _flat(items: list[Item]) -> list[Item]:
    """With the members of lists in braces."""
    return [member for item in items for member in (item if isinstance(item, list) else [item])]
