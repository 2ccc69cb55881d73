"""Named functions that use each other, in the names of a file."""

import itertools
import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression import parse, quote, replace_names
from templfit.formats.rootgraph.tables import Table, bin_centres
from templfit.formats.rootgraph.terms import term
from templfit.formats.rootgraph.variables import Span
from templfit.model.pdfs.node import PdfNode

MAX_COPIES = 1_000_000  # Each integral or derivative inside another multiplies them.


def names_of(text: str) -> list[str]:
    return parse(text).names


def substituted(text: str, replacements: Mapping[str, str]) -> str:
    return replace_names(text, lambda name: replacements.get(name) or quote(name))


class _Dependence(NamedTuple):
    variables: frozenset[str]
    smooth: frozenset[str]  # those of them that are more than the axes of histograms


class Graph:
    """``read`` gives the definition of one of the functions ``names``, and is asked only for those in use."""

    def __init__(self, names: Iterable[str], read: Callable[[str], str | Table]) -> None:
        self._names = set(names)
        self._read = read
        self._texts: dict[str, str] = {}
        self._tables: dict[str, Table] = {}
        self._uses: dict[str, list[str]] = {}
        self._dependences: dict[str, _Dependence] = {}
        self._needed: dict[str, list[str]] = {}  # for formulas that are taken at many points
        self._count = itertools.count(1)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def add(self, name: str) -> None:
        """One more that ``read`` knows."""
        self._names.add(name)

    def text(self, name: str) -> str:
        if name not in self._texts:
            definition = self._read(name)
            if isinstance(definition, Table):
                self._tables[name] = definition
                definition = definition.text()
            self._texts[name] = definition
        return self._texts[name]

    def uses(self, name: str) -> list[str]:
        if name not in self._uses:
            self._uses[name] = names_of(self.text(name))
        return self._uses[name]

    def define(self, stem: str, text: str) -> str:
        """A term that stands for the formula: a number, a name that it is already, or a new function."""
        expression = parse(text)
        if not expression.names:
            value = float(expression.evaluate({}))
            if not math.isfinite(value):
                raise InputError(f"{stem!r} has no finite value")
            return term(value)
        if text == quote(expression.names[0]):
            return text
        return quote(self._new_function(stem, text))

    def define_table(self, stem: str, table: Table) -> str:
        """The term for a new function that is known to be constant in each bin."""
        name = self._new_function(stem, table.text())
        self._tables[name] = table
        return quote(name)

    def _new_function(self, stem: str, text: str) -> str:
        number = next(self._count)
        if number > MAX_COPIES:
            raise InputError(f"integrals, derivatives and bins need more than {MAX_COPIES:,} copies of functions")
        name = f"{stem}:{number}"
        self._names.add(name)
        self._texts[name] = text
        return name

    def behind(self, text: str, known: Container[str] = ()) -> list[str]:
        """The functions that a formula needs beyond the ``known`` ones, each after those that it uses."""
        ordered: dict[str, None] = {}
        path: dict[str, Iterator[str]] = {}  # each function on the way down, with the names that it has yet to visit
        outermost = iter(names_of(text))
        while True:  # not by recursion, since chains of functions can be long
            waiting = next(reversed(path.values()), outermost)
            name = next((name for name in waiting if name in self and name not in ordered and name not in known), None)
            if name in path:
                raise InputError(f"the function {name!r} depends on itself")
            if name is not None:
                path[name] = iter(self.uses(name))
            elif path:
                finished, _ = path.popitem()
                ordered[finished] = None
            else:
                return list(ordered)

    def variables(self, text: str) -> frozenset[str]:
        """The parameters and observables that a formula depends on."""
        return self._dependence(text).variables

    def variables_in(self, pdf: PdfNode) -> frozenset[str]:
        return frozenset[str]().union(*(self.variables(quote(name)) for name in pdf.names))

    def is_stepwise(self, text: str, variable: str) -> bool:
        """Whether a formula depends on the variable through histograms alone."""
        return variable not in self._dependence(text).smooth

    def _dependence(self, text: str) -> _Dependence:
        for name in self.behind(text, self._dependences):
            axes = self._tables[name].edges if name in self._tables else {}
            self._dependences[name] = self._joined(self.uses(name), axes)
        return self._joined(names_of(text), ())

    def _joined(self, names: list[str], axes: Container[str]) -> _Dependence:
        inner = [self._dependences[name] for name in names if name in self]
        direct = frozenset(name for name in names if name not in self)
        smooth = frozenset(name for name in direct if name not in axes)
        return _Dependence(
            variables=direct.union(*(item.variables for item in inner)),
            smooth=smooth.union(*(item.smooth for item in inner)),
        )

    def steps(self, text: str, variable: str, span: Span) -> Array:
        """The ends of a range, and between them the edges of the histograms in a formula."""
        tables = [self._tables[name] for name in self.behind(text) if name in self._tables]
        edges = np.concatenate([span, *(table.edges.get(variable, []) for table in tables)])
        return np.unique(np.clip(edges, *span))

    def at(self, text: str, point: Mapping[str, float | str]) -> str:
        """The formula with some variables replaced by numbers or formulas. The functions of these are copied."""
        if text not in self._needed:
            self._needed[text] = self.behind(text)
        replacements = {name: f"({value})" for name, value in point.items()}
        numbers = {name: value for name, value in point.items() if not isinstance(value, str)}
        for name in self._needed[text]:
            if name in point:
                continue
            table = self._tables.get(name)
            if table and table.edges.keys() <= numbers.keys():
                replacements[name] = substituted(table.cell_at(numbers), replacements)
            elif not replacements.keys().isdisjoint(self.uses(name)):
                replacements[name] = self.define(name, substituted(self.text(name), replacements))
        return substituted(text, replacements)

    def merged_tables(self, text: str, spans: Mapping[str, Span], known: Container[str]) -> dict[str, Table]:
        """Each outermost function of histograms of these observables as one table, which is quicker at each event."""
        merged = {}
        absorbed = set[str]()
        for name in reversed(self.behind(text, known)):
            function = quote(name)
            axes = [axis for axis in spans if axis in self.variables(function)]
            if name in absorbed or name in self._tables or not axes:
                continue
            if all(self.is_stepwise(function, axis) for axis in axes):
                absorbed.update(self.behind(function))
                edges = {axis: self.steps(function, axis, spans[axis]) for axis in axes}
                merged[name] = Table(edges, [self.at(function, centre) for centre in bin_centres(edges)])
        return merged

    def evaluate(self, text: str, variables: Mapping[str, Array]) -> Array:
        values = dict(variables)
        for name in self.behind(text):
            values[name] = np.asarray(parse(self.text(name)).evaluate(values))
        return np.asarray(parse(text).evaluate(values))
