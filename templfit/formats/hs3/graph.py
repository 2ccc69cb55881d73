"""Named functions that use each other, in the names of an HS3 file."""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.jsontext import Document
from templfit.expression import parse, quote, replace_names
from templfit.formats.hs3.entries import term
from templfit.model.pdf_trees import names_in

MAX_SIZE = 1_000_000  # characters of a formula that has to be written out


@dataclass(frozen=True)
class Table:
    """A function that is constant in each bin."""

    edges: dict[str, Array]
    cells: list[str]  # a term for each bin, with the last axis fastest

    def __post_init__(self) -> None:
        bins = math.prod(len(edges) - 1 for edges in self.edges.values())
        if len(self.cells) != bins:
            raise InputError(f"the axes have {bins} bins, but there are {len(self.cells)} values")

    def text(self) -> str:
        windows = [_windows(quote(name), edges) for name, edges in self.edges.items()]
        cells = zip(self.cells, itertools.product(*windows), strict=True)
        return " + ".join(" * ".join([cell, *window]) for cell, window in cells)

    def cell_at(self, point: Mapping[str, float]) -> str:
        position = 0
        for name, edges in self.edges.items():
            if not edges[0] <= point[name] <= edges[-1]:
                return "0"
            position = position * (len(edges) - 1) + int(np.searchsorted(edges[1:-1], point[name], "right"))
        return self.cells[position]


def _windows(variable: str, edges: Array) -> list[str]:
    """For each bin, a formula that is 1 inside it. The last holds its upper edge too."""
    bins = list(itertools.pairwise(edges.tolist()))
    signs = ["<"] * (len(bins) - 1) + ["<="]
    return [
        f"({variable} >= {low!r}) * ({variable} {sign} {high!r})" for (low, high), sign in zip(bins, signs, strict=True)
    ]


def bin_centres(edges: dict[str, Array]) -> list[dict[str, float]]:
    centres = [((along[:-1] + along[1:]) / 2).tolist() for along in edges.values()]
    return [dict(zip(edges, centre, strict=True)) for centre in itertools.product(*centres)]


def bin_volumes(edges: dict[str, Array]) -> Array:
    return np.ravel(functools.reduce(np.multiply.outer, map(np.diff, edges.values())))


def names_of(text: str) -> list[str]:
    return parse(text).names


def substituted(text: str, replacements: Mapping[str, str]) -> str:
    result = replace_names(text, lambda name: replacements.get(name) or quote(name))
    if len(result) > MAX_SIZE:
        raise InputError(f"a formula has more than {MAX_SIZE} characters once its functions are written out")
    return result


class Graph:
    """``read`` gives the definition of one of the functions ``names``, and is asked only for those in use."""

    def __init__(self, names: Collection[str], read: Callable[[str], str | Table]) -> None:
        self.tables: dict[str, Table] = {}
        self._names = set(names)
        self._read = read
        self._texts: dict[str, str] = {}
        self._uses: dict[str, list[str]] = {}
        self._count = itertools.count(1)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def text(self, name: str) -> str:
        if name not in self._texts:
            definition = self._read(name)
            if isinstance(definition, Table):
                self.tables[name] = definition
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
        name = f"{stem}:{next(self._count)}"
        self._names.add(name)
        self._texts[name] = text
        return quote(name)

    def behind(self, text: str, known: Collection[str] = ()) -> list[str]:
        """The functions that a formula needs beyond the ``known`` ones, each after those that it uses."""
        ordered: dict[str, None] = {}
        path: dict[str, Iterable[str]] = {}
        outermost = iter(names_of(text))
        while True:  # not by recursion, since chains of functions can be long
            waiting = next(reversed(path.values()), outermost)
            name = next((name for name in waiting if name in self and name not in ordered and name not in known), None)
            if name in path:
                raise InputError(f"the function {name!r} depends on itself")
            if name is not None:
                path[name] = iter(self.uses(name))
            elif path:
                ordered[path.popitem()[0]] = None
            else:
                return list(ordered)

    def variables(self, text: str) -> list[str]:
        """The parameters and observables that a formula depends on."""
        names = itertools.chain(names_of(text), *map(self.uses, self.behind(text)))
        return [name for name in dict.fromkeys(names) if name not in self]

    def variables_in(self, pdf: Document) -> set[str]:
        return set(self.variables(" + ".join(["0", *map(quote, names_in(pdf))])))

    def steps(self, text: str, variable: str, span: tuple[float, float]) -> Array:
        """The ends of a range, and between them the edges of the histograms in a formula."""
        tables = [self.tables[name] for name in self.behind(text) if name in self.tables]
        edges = np.concatenate([span, *(table.edges.get(variable, []) for table in tables)])
        return np.unique(np.clip(edges, *span))

    def is_stepwise(self, text: str, variable: str) -> bool:
        """Whether a formula depends on the variable through histograms alone."""
        for name in self.behind(text):
            is_axis = name in self.tables and variable in self.tables[name].edges
            if variable in self.uses(name) and not is_axis:
                return False
        return variable not in names_of(text)

    def at(self, text: str, point: Mapping[str, float | str]) -> str:
        """The formula with some variables replaced by numbers or formulas. The functions of these are copied."""
        replacements = {name: f"({value})" for name, value in point.items()}
        numbers = {name: value for name, value in point.items() if not isinstance(value, str)}
        for name in self.behind(text):
            if name in point:
                continue
            if name in self.tables and self.tables[name].edges.keys() <= numbers.keys():
                replacements[name] = substituted(self.tables[name].cell_at(numbers), replacements)
            elif not replacements.keys().isdisjoint(self.uses(name)):
                replacements[name] = self.define(name, substituted(self.text(name), replacements))
        return substituted(text, replacements)

    def tabulated(self, text: str, spans: Mapping[str, tuple[float, float]]) -> str:
        """The formula with each function of histograms as one histogram, whose cells are functions of parameters."""
        functions = self.behind(text)
        if self.tables.keys().isdisjoint(functions):
            return text
        histograms = {}
        absorbed = set(self.tables)
        for name in reversed(functions):
            if name in absorbed:
                continue
            function = quote(name)
            axes = [variable for variable in self.variables(function) if variable in spans]
            if all(self.is_stepwise(function, axis) for axis in axes):
                absorbed.update(self.behind(function))
                if axes:
                    edges = {axis: self.steps(function, axis, spans[axis]) for axis in axes}
                    cells = [self.at(function, centre) for centre in bin_centres(edges)]
                    histograms[name] = Table(edges, cells).text()
        return self.at(text, histograms)

    def evaluate(self, text: str, variables: Mapping[str, Array]) -> Array:
        values = dict(variables)
        for name in self.behind(text):
            values[name] = np.asarray(parse(self.text(name)).evaluate(values))
        return np.asarray(parse(text).evaluate(values))
