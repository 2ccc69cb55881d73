"""Stored nodes as the terms of formulas, in the names of the file."""

import itertools
import math
from collections.abc import Callable, Container, Mapping
from typing import Protocol

from templfit.base.errors import InputError, located
from templfit.expression import quote
from templfit.formats.roofit.stored.nodes import Category, Constant, Node, Variable
from templfit.formats.rootgraph.graph import Graph
from templfit.formats.rootgraph.integrals import integrated
from templfit.formats.rootgraph.tables import Table
from templfit.formats.rootgraph.terms import term
from templfit.formats.rootgraph.variables import Range, Span, Variables
from templfit.model.pdfs.variables import INFINITE

FunctionRule = Callable[[Node, "Functions"], str | Table]  # the formula of a node of one class


class State(Protocol):
    """Of variables and categories."""

    def value(self, node: Node) -> float: ...

    def is_constant(self, node: Node) -> bool: ...


class StoredState:
    def value(self, node: Node) -> float:
        assert isinstance(node, Variable | Category | Constant)
        return node.value

    def is_constant(self, node: Node) -> bool:
        return node.is_constant


class Functions:
    """Variables of one name are one, and the first to arrive holds. Functions of one name are kept apart.

    A function is read only when ``graph`` is asked for it, so a long chain needs no recursion.
    """

    def __init__(
        self,
        rule_of: Callable[[Node], FunctionRule],
        shape_of: Callable[[Node], str],
        state: State,
        name_of: Callable[[Node], str],
        outside: Container[str],
    ) -> None:
        self.graph = Graph((), self._read)
        self.variables = Variables()
        self.leaves: dict[str, Variable | Category] = {}  # those met so far
        self.state = state
        self.oddities: list[str] = []
        self._rule_of = rule_of
        self._shape_of = shape_of
        self._name_of = name_of
        self._outside = outside
        self._names: dict[Node, str] = {}
        self._functions: dict[str, Node] = {}

    def name(self, node: Node) -> str:
        """That of a variable, a category or a function in ``graph``."""
        if node not in self._names:
            name = self.stem(node)
            if isinstance(node, Variable | Category):
                self._add_leaf(name, node)
            elif name not in self._outside:
                name = self._add_function(name, node)
            self._names[node] = name
        return self._names[node]

    def _add_leaf(self, name: str, node: Variable | Category) -> None:
        if name in self.graph:
            raise InputError(f"{node!r} has the name of {self._functions.get(name, 'a function')}")
        if name in self.leaves:
            return
        self.leaves[name] = node
        self.variables.values[name] = self.state.value(node)
        if isinstance(node, Category) or self.state.is_constant(node):
            self.variables.constants.add(name)
        if isinstance(node, Variable) and not _has_scaled_range(node):
            with located(repr(node)):
                self.variables.ranges[name] = Range(*(end if math.isfinite(end) else None for end in node.range))

    def _add_function(self, stem: str, node: Node) -> str:
        candidates = itertools.chain([stem], (f"{stem}_{count}" for count in itertools.count(2)))
        name = next(name for name in candidates if name not in self.graph and name not in self.leaves)
        self.graph.add(name)
        self._functions[name] = node
        return name

    def _read(self, name: str) -> str | Table:
        node = self._functions[name]
        rule = self._rule_of(node)
        with located(repr(node)):
            return rule(node, self)

    def term(self, node: Node) -> str:
        """A number, or a quoted name."""
        if isinstance(node, Constant) and self._name_of(node) not in self._outside:
            return number(node.value)
        return quote(self.name(node))

    def argument(self, node: Node, member: str) -> str:
        """The term for what is behind a proxy."""
        return self.term(node.argument(member))

    def arguments(self, node: Node, member: str) -> list[str]:
        return list(map(self.term, node.arguments(member)))

    def function_or_shape(self, node: Node) -> str:
        """The term for an argument in whose place ROOT takes a pdf without normalising it."""
        return self._shape_of(node) if node.is_pdf else self.term(node)

    def stem(self, node: Node) -> str:
        """Its name in a form that a formula can quote."""
        return self._name_of(node).replace("`", "'")

    def define(self, owner: Node, text: str) -> str:
        """The term for a part of the formula of a node, which is then computed once."""
        return self.graph.define(self.stem(owner), text)

    def integrated(self, owner: Node, text: str, spans: Mapping[str, Span]) -> str:
        """The term for the integral over some variables, and the sum over the states of categories."""
        continuous = {}
        for name, span in spans.items():
            leaf = self.leaves.get(name)
            if isinstance(leaf, Category):
                summands = (f"({self.graph.at(text, {name: float(index)})})" for index in leaf.states.values())
                text = self.define(owner, " + ".join(summands))
            else:
                continuous[name] = span
        return integrated(self.graph, self.variables, self.stem(owner), text, continuous)


def _has_scaled_range(variable: Variable) -> bool:
    """For a projection, text2workspace lets a default range follow the width of a constraint. It is no stated one."""
    limits = variable.binning.limits
    return limits is not None and limits[0].name == f"{variable.name}_BoundLo"


def number(value: float) -> str:
    """The term for a stored number."""
    if not math.isfinite(value):
        raise InputError(f"it has the number {value}")
    return term(float(value))


def span_of(node: Node, range_name: str = "", *, may_be_unbounded: bool = False) -> Span:
    """The range of an observable, or the one of that name. Like ROOT it takes the whole if there is no such name."""
    if isinstance(node, Category) and node.states:
        ranges = node.members.by_name("_ranges", object) if range_name and node.members.has("_ranges") else {}
        if range_name in ranges:
            raise InputError(f"the range {range_name!r} of {node!r} is not supported")
        return min(node.states.values()), max(node.states.values())
    if not isinstance(node, Variable):
        raise InputError(f"{node!r} must be a variable")
    if "," in range_name:
        raise InputError(f"several ranges at once ({range_name!r}) are not supported")
    with located(repr(node)):
        low, high = (node.named_binnings.get(range_name, node.binning) if range_name else node.binning).range
    if may_be_unbounded and low < high:
        return max(low, -INFINITE), min(high, INFINITE)
    if not -math.inf < low < high < math.inf:
        raise InputError(f"{node!r} needs a finite range, but it runs from {low:g} to {high:g}")
    return low, high


def stored_name(node: Node, member: str) -> str:
    """That of a range, which a class keeps as a text or in a TNamed. It is empty if there is none."""
    stored = node.members.value(member) if node.members.has(member) else None
    if stored is None:
        return ""
    return stored if isinstance(stored, str) else node.members.part(member).text("fName")
