"""Statements of RooFit's factory, and the graph of functions and pdfs that they declare."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from templfit.base.errors import InputError, located, shorten, suggest
from templfit.expression.complex_numbers import Complex
from templfit.formats.roofit.classes import WORDS, Built, Joined, NamedRanges, makers
from templfit.formats.roofit.cloning import EXPANSIONS, Known
from templfit.formats.roofit.syntax import (
    Call,
    Declaration,
    Item,
    Name,
    Pair,
    names_in,
    parse_statement,
    parts_of,
    states_of,
)
from templfit.model.pdfs.composite import Simultaneous
from templfit.model.pdfs.graph import inputs_first
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.terms import Term, Variable
from templfit.model.pdfs.variables import Category, Observable, Parameter


class _Definition(NamedTuple):
    item: Declaration | Call
    statement: str  # for messages


class Statements:
    """What each name stands for. ``given`` are pdfs and matrices from Python that the statements may name too."""

    def __init__(self, statements: Iterable[str], given: Mapping[str, Built], ranges: NamedRanges) -> None:
        self.given = given
        self.makers = makers(ranges)
        self.words: dict[str, Built] = {**WORDS, **{name: name for name in ranges}}
        self.definitions: dict[str, _Definition] = {}
        for statement in statements:
            with located(f"in {shorten(statement)!r}"):
                self._note(parse_statement(statement), statement)

    def _note(self, item: Item, statement: str) -> None:
        """Checks the names, and keeps each named item."""
        if isinstance(item, Call) and item.kind in EXPANSIONS:
            self._expand(item, statement)
            return
        declared = (self.definitions, self.given, self.words)
        if isinstance(item, Name) and not any(item.name in known for known in declared):
            raise InputError(f"{item.name!r} is not declared{suggest(item.name, [*self.definitions, *self.given])}")
        if isinstance(item, Call) and item.kind.removeprefix("Roo") not in self.makers:
            raise InputError(
                f"the class {item.kind!r} is not supported{suggest(item.kind, [*self.makers, *EXPANSIONS])}"
            )
        for part in parts_of(item):
            self._note(part, statement)
        if isinstance(item, Declaration | Call) and item.name:
            first = self.definitions.setdefault(item.name, _Definition(item, statement))
            if first.item != item or item.name in self.given:
                raise InputError(f"{item.name!r} is declared twice, differently")

    def _expand(self, call: Call, statement: str) -> None:
        if not call.name or not call.arguments:
            raise InputError(f"{call.kind} needs a name and an original, as in {call.kind}::copy(original,...)")
        for part in call.arguments:
            is_option = isinstance(part, Call) and part.kind.startswith("$")
            if not is_option:
                self._note(part, statement)
                continue
            for argument in parts_of(part):  # Its other names may be those of states.
                for item in argument if isinstance(argument, list) else [argument]:
                    if isinstance(item, Declaration):
                        self._note(item, statement)
        known = Known({name: definition.item for name, definition in self.definitions.items()}, self.given)
        for item in EXPANSIONS[call.kind](call, known):
            self._note(item, statement)

    @property
    def variables(self) -> dict[str, Declaration]:
        return {name: item for name, (item, _) in self.definitions.items() if isinstance(item, Declaration)}


class Builder:
    """Builds each name once, with some of the variables as observables."""

    def __init__(self, statements: Statements, observables: Collection[str]) -> None:
        self._definitions = statements.definitions
        self._makers = statements.makers
        self._words = statements.words
        self._observables = observables
        self._built: dict[str, Built] = dict(statements.given)
        for name in observables:
            if name not in statements.variables:
                raise InputError(f"there is no variable {name!r}{suggest(name, self._definitions)}")

    def pdf(self, name: str) -> Pdf | Simultaneous:
        if name not in self._definitions and name not in self._built:
            raise InputError(f"there is no pdf {name!r}{suggest(name, self._definitions)}")
        for needed in inputs_first([name], self._names_needed):  # so that a long chain needs no deep recursion
            self._named(needed)
        found = self._named(name)
        if not isinstance(found, Pdf | Simultaneous):
            raise InputError(f"{name!r} is not a pdf")
        return found

    def _names_needed(self, name: str) -> Iterable[str]:
        return names_in(self._definitions[name].item) if name in self._definitions else ()

    def _named(self, name: str) -> Built:
        if name not in self._built:
            definition = self._definitions.get(name)
            self._built[name] = self._make(*definition) if definition else self._words[name]
        return self._built[name]

    def _build(self, item: Item) -> Built:
        match item:
            case float() | str():
                return item
            case list():
                return [self._build(part) for part in item]
            case Pair("=", Name(label), right):
                return Joined("=", label, self._build(right))
            case Pair():
                return Joined(item.sign, self._build(item.left), self._build(item.right))
            case Call(name=None):
                return self._make(item, f"{item.kind}(...)")
            case Name() | Declaration() | Call():
                return self._named(str(item.name))

    def _make(self, item: Declaration | Call, statement: str) -> Built:
        arguments = [self._build(part) for part in parts_of(item)]
        with located(f"in {shorten(statement)!r}"):
            if isinstance(item, Declaration):
                return _variable(item, item.name in self._observables)
            try:
                made = self._makers[item.kind.removeprefix("Roo")](*arguments)
            except (TypeError, AttributeError, ValueError, IndexError):
                raise InputError(f"{item.kind} does not take these {len(arguments)} arguments") from None
        if item.name and isinstance(made, Pdf):
            return made.with_name(item.name)
        if item.name and (isinstance(made, Complex) or (isinstance(made, Term) and made.variables)):
            return made.named(item.name)
        return made


def _variable(declaration: Declaration, is_observable: bool) -> Variable:
    name = declaration.name
    if states := states_of(declaration.items):
        return Category(name, states)
    match declaration.items:
        case [float()] if is_observable:
            raise InputError(f"{name!r} is a column of the data, so it needs a range")
        case [float(value)]:
            return Parameter(name, value, fixed=True)
        case [float(low), float(high)] | [float(), float(low), float(high)] if is_observable:
            return Observable(name, low, high)
        case [float(low), float(high)]:
            middle = (low + high) / 2
            return Parameter(name, middle if math.isfinite(middle) else min(max(0, low), high), low, high)
        case [float(value), float(low), float(high)]:
            return Parameter(name, value, low, high)
    raise InputError(f"{name!r} takes [value], [low,high] or [value,low,high]")
