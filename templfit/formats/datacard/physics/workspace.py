"""The stand-in for the RooWorkspace in which a physics model makes its variables and functions."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING

from templfit.base.errors import InputError, suggest
from templfit.expression import parse, quote
from templfit.formats.datacard.factory import Factory
from templfit.formats.datacard.physics.objects import ArgList, Function, Named, StandIn, Variable, clipped
from templfit.formats.datacard.symbols import Symbols
from templfit.model.measurements import Setting

if TYPE_CHECKING:
    from templfit.formats.roofit.translation.combine_splines import Spline


class Importable(Named, ABC):
    """An object that a model makes with ROOT, outside the workspace."""

    @abstractmethod
    def add_to(self, factory: "ModelFactory") -> None: ...


class ModelFactory(Factory):
    """As in RooFit, a function may use only what exists. A line of the card may later constrain a variable."""

    def __init__(self, symbols: Symbols) -> None:
        super().__init__(symbols)
        self.functions: list[str] = []  # in the order of their making
        self.splines: dict[str, tuple[str, Spline]] = {}  # each with the term of its argument
        self._part_names: dict[str, str] = {}  # by their formulas

    @property
    def parts(self) -> set[str]:
        """The functions that only serve others."""
        return {*self._part_names.values(), *self.splines}

    def require(self, names: Iterable[str]) -> None:
        symbols = self.symbols
        for name in names:
            if name not in symbols:
                hint = suggest(name, [*symbols.settings, *symbols.formulas])
                raise InputError(f"there is no variable or function {name!r}{hint}")

    def declare(self, setting: Setting) -> None:
        if setting.name not in self.symbols:
            self.symbols.declare_stored(clipped(setting))

    def define(self, name: str, text: str) -> None:
        self.require(parse(text).names)
        if name not in self.symbols:
            self.functions.append(name)
            super().define(name, text)

    def redefine(self, name: str, text: str) -> None:
        self.require(parse(text).names)
        self.symbols.formulas[name] = text

    def part(self, text: str) -> str:
        """A term that stands for the formula. Equal formulas share one."""
        if text not in self._part_names:
            name = f"part:{len(self._part_names) + 1}"
            self._part_names[text] = name
            self.define(name, text)
        return quote(self._part_names[text])


class Workspace(StandIn):
    """What is absent is None."""

    title = "RooWorkspace"

    def __init__(self, symbols: Symbols) -> None:
        self.maker = ModelFactory(symbols)
        self.dont_delete: list[object] = []
        self._symbols = symbols
        self._imported: dict[str, Importable] = {}
        self._sets: dict[str, ArgList] = {}
        setattr(self, "import", self.safe_import)

    def var(self, name: str) -> Variable | None:
        return Variable(name, self._symbols) if name in self._symbols.settings else None

    def function(self, name: str) -> Named | None:
        if name in self._symbols.formulas:
            return self._imported.get(name) or Function(name, self._symbols)
        return self.var(name)

    arg = obj = function

    def factory(self, statement: str) -> Named | None:
        name = self.maker.run(statement)
        self.maker.require([name])
        return self.function(name)

    def safe_import(self, added: Named, *options: object) -> None:
        if isinstance(added, Importable) and added.name not in self._symbols:
            added.add_to(self.maker)
            self._imported[added.name] = added
        self.maker.require([added.GetName()])

    Import = _import = safe_import

    def defineSet(self, name: str, members: str | Iterable[Named]) -> None:
        names = members.split(",") if isinstance(members, str) else [member.name for member in members]
        names = [word.strip() for word in names if word.strip()]
        self.maker.require(names)
        self._sets[name] = ArgList(filter(None, map(self.function, names)))

    def allVars(self) -> ArgList:
        return ArgList(Variable(name, self._symbols) for name in self._symbols.settings)

    def set(self, name: str) -> ArgList | None:
        return self._sets.get(name)
