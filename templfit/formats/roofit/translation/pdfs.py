"""Stored pdfs as ours, still in the names of the file."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from templfit.base.errors import InputError, located
from templfit.expression import quote
from templfit.formats.roofit.stored.dependence import Dependence
from templfit.formats.roofit.stored.nodes import Constant, Node
from templfit.formats.roofit.translation.functions import Functions, span_of
from templfit.formats.rootgraph.variables import Span
from templfit.model.pdfs.node import PdfNode

MAX_DEPTH = 50  # of pdfs inside each other
GRID_MORPH = "RooMomentMorphFuncND"  # a function in ROOT, which is read as the pdf that wraps it

PdfRule = Callable[[Node, "Pdfs"], PdfNode]  # the pdf for a node of one class


class Pdfs:
    """Those of one set of observables. Each becomes one node, however often it is used.

    ``spans`` has the range of each observable. A constraint has none.
    """

    def __init__(self, functions: Functions, rule_of: Callable[[Node], PdfRule], spans: Mapping[str, Span]) -> None:
        self.functions = functions
        self.graph = functions.graph
        self.spans = spans
        self.constraints: dict[Node, None] = {}  # the factors without an observable, which products leave out
        self.has_observables = Dependence(lambda node: functions.name(node) in spans)
        self.conditions = frozenset[str]()  # the observables that the pdf being read is not normalised over
        self.integrated_over_bins: set[Node] = set()  # each the whole pdf of a binned channel
        self.fitted_in_ranges: set[Node] = set()  # each the whole pdf of an unbinned channel
        self._rule_of = rule_of
        self._pdfs: dict[tuple[Node, frozenset[str]], PdfNode] = {}
        self._path: list[Node] = []

    def pdf(self, node: Node) -> PdfNode:
        key = (node, self.conditions)
        if key in self._pdfs:
            return self._pdfs[key]
        if node in self._path or len(self._path) > MAX_DEPTH:
            raise InputError(f"{node!r} depends on itself, or lies deeper than the limit of {MAX_DEPTH} levels")
        rule = self._rule_of(node)
        self._path.append(node)
        try:
            with located(repr(node)):
                pdf = rule(node, self)
                self._refuse_normalisation_range(node, pdf)
        finally:
            self._path.pop()
        self._pdfs[key] = pdf if pdf.name else pdf.replaced(name=node.name)
        return self._pdfs[key]

    @contextmanager
    def conditional_on(self, names: Iterable[str]) -> Iterator[None]:
        outer = self.conditions
        self.conditions = outer.union(names)
        try:
            yield
        finally:
            self.conditions = outer

    def refuse_conditions(self, pdf: PdfNode, what: str) -> None:
        """For a yield that is an integral, and so would differ from event to event."""
        if used := self.conditions & self.graph.variables_in(pdf):
            raise InputError(f"{what} is not supported with the conditional observable {min(used)!r}")

    def _refuse_normalisation_range(self, node: Node, pdf: PdfNode) -> None:
        name = node.members.text("_normRange", "")
        if not name or not self.named_boxes(pdf, name):
            return
        if node not in self.fitted_in_ranges:
            raise InputError(
                f"it is normalised over the range {name!r} ('_normRange'), which is supported only for the whole pdf "
                "of an unbinned channel"
            )

    def named_boxes(self, pdf: PdfNode, range_names: str) -> list[dict[str, Span]]:
        """The ranges of these names, which commas separate, in those observables of a pdf that they limit.

        There are none if one of them is the whole.
        """
        used = [name for name in self.spans if name in self.graph.variables_in(pdf)]

        def span(name: str, range_name: str = "") -> Span:
            return span_of(self.functions.leaves[name], range_name, may_be_unbounded=True)

        boxes = []
        for range_name in range_names.split(","):
            spans = {name: span(name, range_name) for name in used}
            boxes.append({name: ends for name, ends in spans.items() if ends not in (self.spans[name], span(name))})
        limited = {name: self.spans[name] for name in used if any(name in box for box in boxes)}
        return [limited | box for box in boxes] if all(boxes) else []

    def parts(self, node: Node, member: str) -> list[PdfNode]:
        return list(map(self.pdf, node.arguments(member)))

    def value(self, node: Node) -> str | float:
        """A function, a variable or a constant as an argument of a pdf."""
        text = self.functions.term(node)
        return node.value if isinstance(node, Constant) and text != quote(node.name) else text

    def argument(self, node: Node, member: str) -> str | float:
        """The same for what is behind a proxy."""
        return self.value(node.argument(member))

    def arguments(self, node: Node, member: str) -> list[str | float]:
        return list(map(self.value, node.arguments(member)))

    def spans_in(self, text: str) -> dict[str, Span]:
        """Of the observables that a formula depends on."""
        used = self.graph.variables(text)
        return {name: span for name, span in self.spans.items() if name in used}
