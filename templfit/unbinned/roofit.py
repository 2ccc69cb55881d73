"""Models from statements in RooFit's factory syntax."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from templfit.base.arguments import checked
from templfit.base.errors import InputError, located, shorten, suggest
from templfit.base.lists import as_list
from templfit.formats.columns import open_table
from templfit.formats.roofit.classes import CLASSES, WORDS
from templfit.formats.roofit.syntax import Call, Declaration, Name, Pair, parse_statement
from templfit.likelihood.model import Model
from templfit.model.pdfs.composite import Simultaneous
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.variables import Category, NamedTerm, Observable, Parameter, Term, Variable
from templfit.workspace.workspace import Workspace

MAX_SIZE = 100_000  # pdfs, or characters of a formula, once each use of a name is written out


def factory(statements: Iterable[str] | str, **pdfs: Pdf) -> "Factory":
    """Read statements such as "Gaussian::sig(x[100,160],mean[125,120,130],2)". They may use ``pdfs`` by name."""
    lines = statements.splitlines() if isinstance(statements, str) else list(statements)
    return Factory([line for line in lines if line.strip() and not line.lstrip().startswith(("#", "//"))], pdfs)


class Factory:
    """As in RooFit, the data decide which variables are observables."""

    def __init__(self, statements: list[str], pdfs: Mapping[str, Pdf]) -> None:
        self._given, self._nodes = pdfs, dict[str, tuple[Declaration | Call, str]]()
        for statement in statements:
            with located(f"in {shorten(statement)!r}"):
                self._note(parse_statement(statement), statement)

    def _note(self, node: Any, statement: str) -> None:
        """Checks the names, and keeps each named node."""
        if isinstance(node, Name) and not any(node.name in known for known in (self._nodes, self._given, WORDS)):
            raise InputError(f"{node.name!r} is not declared{suggest(node.name, [*self._nodes, *self._given])}")
        if isinstance(node, Call) and node.kind.removeprefix("Roo") not in CLASSES:
            raise InputError(f"the class {node.kind!r} is not supported{suggest(node.kind, CLASSES)}")
        parts = node.arguments if isinstance(node, Call) else node if isinstance(node, list) else []
        for part in [node.left] * (node.sign != "=") + [node.right] if isinstance(node, Pair) else parts:
            self._note(part, statement)
        name = node.name if isinstance(node, Declaration | Call) else None
        if name and (self._nodes.setdefault(name, (node, statement))[0] != node or name in self._given):
            raise InputError(f"{node.name!r} is declared twice, differently")

    @checked
    def pdf(self, name: str, observables: Collection[str] | str) -> Any:
        """The Python object of a pdf, with these variables as its observables."""
        return _Builder(self._nodes, self._given, as_list(observables)).pdf(name)

    @checked
    def workspace(self, name: str, data: Any, *, constraints: Sequence[Pdf | str] = (), **options: Any) -> Workspace:
        """The pdf of this name with its data. The options are those of a pdf; ``constraints`` may be names too."""
        states = isinstance(data, Mapping) and not data.keys() & self._nodes.keys()
        parts = list(data.values()) if states and data else [data]
        declared = [key for key, (node, _) in self._nodes.items() if isinstance(node, Declaration)]
        ranged = [key for key in declared if len(self._nodes[key][0].items) == 2]  # type: ignore[union-attr]
        tables = [
            open_table(part, next(iter(ranged), None)) if not hasattr(part, "variances") else part for part in parts
        ]
        found = [key for key in declared if any(_has(table, key, ranged[:1]) for table in tables)]
        if not found:
            raise InputError(
                f"the data have no column that is named as a variable, such as {(ranged or declared or ['x'])[0]!r}"
            )
        builder = _Builder(self._nodes, self._given, found)
        options["constraints"] = [builder.pdf(item) if isinstance(item, str) else item for item in constraints]
        workspace: Workspace = builder.pdf(name).workspace(data if states else tables[0], **options)
        return workspace

    @checked
    def model(self, name: str, data: Any, **options: Any) -> Model:
        """The likelihood of ``data`` under the pdf of this name."""
        return self.workspace(name, data, **options).model()


def _has(table: Any, name: str, default: list[str]) -> bool:
    if not hasattr(table, "variances"):
        return bool(table.has(name))
    return name in ([axis.name for axis in table.axes if getattr(axis, "name", "")] or default)


def _names_among(node: object) -> Iterator[str]:
    """The names that a node refers to, without looking into what they stand for."""
    if isinstance(node, list):
        for part in node:
            yield from _names_among(part)
    elif isinstance(node, Pair):
        yield from _names_among(node.right if node.sign == "=" else [node.left, node.right])
    elif isinstance(node, Name | Call) and node.name:
        yield node.name
    elif isinstance(node, Call):
        yield from _names_among(node.arguments)


class _Builder:
    def __init__(
        self,
        nodes: Mapping[str, tuple[Declaration | Call, str]],
        given: Mapping[str, Pdf],
        observables: Collection[str],
    ) -> None:
        self.nodes, self.observables, self.made = nodes, observables, dict[str, Any](given)
        for name in observables:
            if not isinstance(nodes.get(name, [None])[0], Declaration):
                raise InputError(f"there is no variable {name!r}{suggest(name, nodes)}")

    def pdf(self, name: str) -> Any:
        if name not in self.nodes and name not in self.made:
            raise InputError(f"there is no pdf {name!r}{suggest(name, self.nodes)}")
        for needed in self._needed_by(name):
            self.build(Name(needed))
        if not isinstance(found := self.build(Name(name)), Pdf | Simultaneous):
            raise InputError(f"{name!r} is not a pdf")
        return found

    def _needed_by(self, name: str) -> list[str]:
        """The named calls behind a name, each after its arguments, so that a long chain needs no deep recursion."""
        arguments: dict[str, list[str]] = {}
        pending = [name]
        while pending:
            current = pending.pop()
            if current not in arguments and current not in self.made and current in self.nodes:
                node = self.nodes[current][0]
                if isinstance(node, Call):
                    arguments[current] = list(_names_among(node.arguments))
                    pending += arguments[current]
        return [item for item in self.nodes if item in arguments]

    def build(self, node: Any) -> Any:
        if isinstance(node, list):
            return list(map(self.build, node))
        if isinstance(node, Pair):
            return Pair(
                node.sign,
                getattr(node.left, "name", node.left) if node.sign == "=" else self.build(node.left),
                self.build(node.right),
            )
        if isinstance(node, Call) and node.name is None:
            return self._make(node, f"{node.kind}(...)")
        if not isinstance(node, Name | Declaration | Call):
            return node
        if (name := str(node.name)) not in self.made:
            self.made[name] = self._make(*self.nodes[name]) if name in self.nodes else WORDS[name]
        return self.made[name]

    def _make(self, node: Declaration | Call, statement: str) -> Any:
        arguments = self.build(node.arguments) if isinstance(node, Call) else []
        with located(f"in {shorten(statement)!r}"):
            if isinstance(node, Declaration):
                return self._variable(node.name, node.items)
            try:
                made = CLASSES[node.kind.removeprefix("Roo")](*arguments)
            except (TypeError, AttributeError, ValueError, IndexError):
                raise InputError(f"{node.kind} does not take these {len(arguments)} arguments") from None
            if (len(made.text) if isinstance(made, Term) else getattr(made, "size", 0)) > MAX_SIZE:
                raise InputError(f"written out, it is larger than the limit of {MAX_SIZE:,} parts")
        if isinstance(made, Pdf):
            made.name = node.name
        elif node.name and isinstance(made, Term) and made.variables and not isinstance(made, Variable):
            made = NamedTerm(node.name, made)
        return made

    def _variable(self, name: str, items: list[Any]) -> Variable:
        if items and all(
            isinstance(item, Name)
            or (isinstance(item, Pair) and isinstance(item.left, Name) and isinstance(item.right, float))
            for item in items
        ):
            states: dict[str, int] = {}
            for item in items:
                label, code = (
                    (item.name, max(states.values(), default=-1) + 1)
                    if isinstance(item, Name)
                    else (item.left.name, item.right)
                )
                states[label] = int(code)
            return Category(name, states)
        if not 1 <= len(items) <= 3 or not all(isinstance(item, float) for item in items):
            raise InputError(f"{name!r} takes [value], [low,high] or [value,low,high]")
        if name in self.observables and len(items) > 1:
            return Observable(name, *items[-2:])
        if len(items) == 1:
            if name in self.observables:
                raise InputError(f"{name!r} is a column of the data, so it needs a range")
            return Parameter(name, items[0], fixed=True)
        middle = sum(items[-2:]) / 2
        return Parameter(
            name,
            items[0] if len(items) == 3 else middle if math.isfinite(middle) else min(max(0, items[0]), items[1]),
            *items[-2:],
        )
