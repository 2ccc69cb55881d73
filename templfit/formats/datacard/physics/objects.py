"""Stand-ins for RooFit's variables, functions and lists. They are views of a card's symbols."""

import math
from collections.abc import Iterable, Iterator
from typing import Never

from templfit.base.errors import InputError
from templfit.expression import parse, quote
from templfit.formats.combine_defaults import range_of, start_of
from templfit.formats.datacard.factory import with_range
from templfit.formats.datacard.symbols import Symbols
from templfit.formats.rootgraph.graph import Graph
from templfit.model.measurements import Setting


class UnsupportedError(InputError, AttributeError):
    """A model asks for a part of ROOT or Combine that has no stand-in."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} is not supported")


class StandIn:
    """It refuses by name whatever it lacks."""

    title: str  # as users know it

    def __getattr__(self, name: str) -> Never:
        raise UnsupportedError(f"{self.title}.{name}")

    def Print(self, *options: object) -> None:
        """Nothing is printed."""


class Named(StandIn):
    def __init__(self, name: str) -> None:
        self.name = name

    def GetName(self) -> str:
        return self.name

    def ClassName(self) -> str:
        return self.title

    def SetTitle(self, title: str) -> None:
        """Results have no titles."""

    def setAttribute(self, attribute: str, value: bool = True) -> None:
        """None changes a likelihood: any floating variable without a constraint is flat."""

    def setStringAttribute(self, attribute: str, value: str) -> None:
        """None changes a likelihood."""


class Function(Named):
    title = "RooAbsReal"

    def __init__(self, name: str, symbols: Symbols) -> None:
        super().__init__(name)
        self._symbols = symbols

    def getVal(self) -> float:
        formulas = self._symbols.formulas
        values = {name: start_of(setting) for name, setting in self._symbols.settings.items()}
        for name in Graph(formulas, formulas.__getitem__).behind(quote(self.name)):
            values[name] = float(parse(formulas[name]).evaluate(values))
        return values[self.name]


class Variable(Function):
    """As in RooFit, its value stays inside its range."""

    title = "RooRealVar"

    @property
    def _setting(self) -> Setting:
        return self._symbols.settings[self.name]

    def _store(self, setting: Setting) -> None:
        self._symbols.settings[self.name] = clipped(setting)

    def getVal(self) -> float:
        return start_of(self._setting)

    def setVal(self, value: float) -> None:
        self._store(self._setting.replace(inits=(float(value),)))

    def isConstant(self) -> bool:
        return bool(self._setting.fixed)

    def setConstant(self, is_constant: bool = True) -> None:
        self._store(self._setting.replace(fixed=True if is_constant else None))

    def getMin(self) -> float:
        return range_of(self._setting)[0]

    def getMax(self) -> float:
        return range_of(self._setting)[1]

    def setRange(self, low: float, high: float) -> None:
        if low > high:
            raise InputError(f"the range [{low:g},{high:g}] of {self.name!r} must have its lower end first")
        self._store(with_range(self._setting, float(low), float(high)).replace(open_below=None, open_above=None))

    def setMin(self, low: float) -> None:
        self.setRange(low, self.getMax())

    def setMax(self, high: float) -> None:
        self.setRange(self.getMin(), high)

    def removeMin(self) -> None:
        self.setMin(-math.inf)

    def removeMax(self) -> None:
        self.setMax(math.inf)

    def removeRange(self) -> None:
        self.setRange(-math.inf, math.inf)

    def setBins(self, count: int) -> None:
        """A parameter has no use for them."""

    def setError(self, error: float) -> None:
        """It is only MINUIT's first step."""


def clipped(setting: Setting) -> Setting:
    low, high = range_of(setting)
    return setting.replace(inits=(min(max(start_of(setting), low), high),))


class ArgList(StandIn):
    title = "RooArgList"

    def __init__(self, *members: Named | Iterable[Named] | str) -> None:
        """A text among them is the list's name."""
        self._members: list[Named] = []
        for member in members:
            if not isinstance(member, str):
                self.add(member)

    def add(self, added: Named | Iterable[Named]) -> None:
        self._members += [added] if isinstance(added, Named) else added

    def find(self, name: str) -> Named | None:
        return next((member for member in self._members if member.name == name), None)

    def at(self, position: int) -> Named:
        return self._members[position]

    def getSize(self) -> int:
        return len(self._members)

    def __iter__(self) -> Iterator[Named]:
        return iter(self._members)

    __getitem__ = at
    __len__ = getSize
