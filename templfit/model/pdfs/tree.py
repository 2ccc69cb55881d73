"""What a pdf is made of, as a list of nodes that prints as a tree."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np

from templfit.base.errors import shorten
from templfit.base.jsontext import JsonLike
from templfit.base.tables import Printable, cell
from templfit.expression import Expression, parse
from templfit.model.pdfs.graph import inputs_first
from templfit.model.pdfs.node import PdfNode, parts_first
from templfit.model.pdfs.slots import Nested, Role
from templfit.model.pdfs.terms import Term, TermWriter, Variable, merged_variables
from templfit.model.pdfs.variables import Observable, Parameter

Kind = Literal["channel", "sample", "pdf", "formula", "parameter", "observable"]

_LONGEST_TEXT = 100
_MOST_NUMBERS = 6  # of a plain list; a longer one is only counted
_DEEPEST = 24  # levels of indentation; what lies deeper goes on in a tree of its own


@dataclass(frozen=True)
class Node:
    kind: Kind
    name: str  # A pdf without one goes by its class.
    summary: str  # such as the class of a pdf, or the value of a parameter
    arguments: str = ""
    inputs: tuple[int, ...] = ()  # positions among the nodes

    @property
    def line(self) -> str:
        text = f"{self.summary}({self.arguments})" if self.arguments else self.summary
        return cell(text if self.name == self.summary else f"{self.name}: {text}")


@dataclass(frozen=True, repr=False)
class Tree(Printable):
    """Pdfs, formulas and variables. Each of the ``nodes`` is listed once, after its inputs."""

    nodes: tuple[Node, ...]
    roots: tuple[int, ...]
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, JsonLike]:
        return {"nodes": [asdict(node) for node in self.nodes], "roots": self.roots}

    def text(self) -> str:
        """A node is spelled out where it first appears. After that it has only its name."""
        lines: list[str] = []
        seen: set[int] = set()
        roots = list(self.roots)
        for root in roots:  # The list grows.
            lines += self._lines(root, seen, roots)
        return "\n".join(lines)

    def _lines(self, root: int, seen: set[int], later: list[int]) -> Iterator[str]:
        pending = [(root, "", "", 0)]
        while pending:
            position, lead, indent, depth = pending.pop()
            node = self.nodes[position]
            if position in seen:
                yield f"{lead}{cell(node.name)} (see above)"
            elif depth == _DEEPEST and node.inputs:
                later.append(position)
                yield f"{lead}{cell(node.name)} (see below)"
            else:
                seen.add(position)
                yield lead + node.line
                for count, item in enumerate(reversed(node.inputs)):
                    branch, trunk = ("|- ", "|  ") if count else ("`- ", "   ")
                    pending.append((item, indent + branch, indent + trunk, depth + 1))

    def _repr_html_(self) -> str:
        import html

        return f"<pre>{html.escape(self.text())}</pre>"


class TreeBuilder:
    """Nodes that say the same, and have the same inputs, are one."""

    def __init__(self, formulas: Mapping[str, Expression], variable: Callable[[str], Node]) -> None:
        """``variable`` describes any name that is not among the ``formulas``."""
        self._formulas = formulas
        self._variable = variable
        self._positions: dict[Node, int] = {}
        self._by_name: dict[str, int] = {}
        self._observables: Mapping[str, Node] = {}

    def tree(self, roots: Iterable[int]) -> Tree:
        return Tree(tuple(self._positions), tuple(roots))

    def use_observables(self, observables: Mapping[str, Node]) -> None:
        """Those of the next channel."""
        if observables != self._observables:
            self._observables = observables
            self._by_name = {}

    def add(self, node: Node) -> int:
        return self._positions.setdefault(node, len(self._positions))

    def named(self, name: str) -> int:
        """The position of a variable or a named formula."""
        for step in inputs_first([name], self._missing_inputs):
            if step not in self._by_name:
                self._by_name[step] = self.add(self._node_named(step))
        return self._by_name[name]

    def _missing_inputs(self, name: str) -> list[str]:
        used = self._formulas[name].names if name in self._formulas else ()
        return [other for other in used if other not in self._by_name]

    def _node_named(self, name: str) -> Node:
        if name not in self._formulas:
            return self._observables.get(name) or self._variable(name)
        formula = self._formulas[name]
        inputs = tuple(self._by_name[other] for other in formula.names)
        return Node("formula", name, shorten(formula.text, _LONGEST_TEXT), inputs=inputs)

    def pdf(self, root: PdfNode, text_of: Callable[[Term], str] = lambda term: term.text) -> int:
        positions: dict[PdfNode, int] = {}
        for pdf in parts_first([root]):
            names = [name for term in pdf.terms for name in parse(text_of(term)).names]
            inputs = dict.fromkeys([*(positions[child] for child in pdf.children), *map(self.named, names)])
            kind = type(pdf).__name__
            positions[pdf] = self.add(Node("pdf", pdf.name or kind, kind, _arguments(pdf, text_of), tuple(inputs)))
        return positions[root]


def _arguments(pdf: PdfNode, text_of: Callable[[Term], str]) -> str:
    """All but its parts, and those that have their default."""

    def written(value: Nested[object]) -> str:
        if not isinstance(value, tuple):
            return text_of(value) if isinstance(value, Term) else cell(getattr(value, "__name__", value))
        if len(value) > _MOST_NUMBERS and not any(isinstance(item, Term) for item in value):
            return f"[{len(value)} values]"
        return f"[{', '.join(map(written, value))}]"

    texts = []
    for slot in pdf.slots():
        value = getattr(pdf, slot.name)
        if slot.role is not Role.PART and value is not None and value != slot.parameter.default:
            texts.append(f"{slot.name}={shorten(written(value), _LONGEST_TEXT)}")
    return ", ".join(texts)


def observable_node(name: str, ends: Sequence[float] | None, states: Iterable[str] | None, unit: str | None) -> Node:
    span = ", ".join(states or ()) if ends is None else f"{ends[0]:g} to {ends[1]:g} {unit or ''}".strip()
    return Node("observable", name, shorten(span, _LONGEST_TEXT))


def parameter_node(name: str, value: float, bounds: Sequence[float], fixed: bool, constraint: str) -> Node:
    if fixed:
        return Node("parameter", name, f"{value:g}, fixed")
    summary = f"{value:g}"
    if np.isfinite(bounds).any():
        summary += f" in [{bounds[0]:g}, {bounds[1]:g}]"
    if constraint != "none":
        summary += f", {constraint} constraint"
    return Node("parameter", name, summary)


def tree_of(whole: PdfNode | Mapping[str, PdfNode]) -> Tree:
    """Of a pdf from Python, or of such by channel."""
    pdfs = [whole] if isinstance(whole, PdfNode) else list(whole.values())
    variables = merged_variables(pdf.variables for pdf in pdfs)
    writer = TermWriter(term for pdf in parts_first(pdfs) for term in pdf.terms)
    formulas = {name: parse(text) for name, text in writer.formulas.items()}
    builder = TreeBuilder(formulas, lambda name: _variable_node(variables[name]))
    roots = [builder.pdf(pdf, writer.text) for pdf in pdfs]
    if isinstance(whole, PdfNode):
        return builder.tree(roots)
    channels = [Node("channel", name, "channel", inputs=(root,)) for name, root in zip(whole, roots, strict=True)]
    return builder.tree(list(map(builder.add, channels)))


def _variable_node(variable: Variable) -> Node:
    if isinstance(variable, Observable):
        ends = None if variable.states else (variable.low, variable.high)
        return observable_node(variable.name, ends, variable.states, variable.unit)
    assert isinstance(variable, Parameter)
    stated = variable.declaration
    ((low, high),) = np.array(stated["bounds"], float)  # An open end is None, and becomes NaN.
    bounds = (np.fmax(low, -np.inf), np.fmin(high, np.inf))
    constraint = str(stated.get("constraint", "none"))
    return parameter_node(variable.name, variable.value, bounds, bool(stated.get("fixed")), constraint)
