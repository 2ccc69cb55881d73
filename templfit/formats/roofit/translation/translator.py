"""The translator of stored nodes, with its tables of classes."""

import functools
from collections.abc import Callable, Container, Iterable, Mapping, Set
from operator import attrgetter

from immutabledict import immutabledict

from templfit.base.errors import InputError, listing, shorten
from templfit.formats.roofit.stored.nodes import Category, Constant, Node, Variable, reached_from
from templfit.formats.roofit.translation import combine_functions, function_classes
from templfit.formats.roofit.translation.functions import FunctionRule, Functions, State, StoredState
from templfit.formats.roofit.translation.pdfs import GRID_MORPH, PdfRule, Pdfs
from templfit.formats.roofit.translation.stated import USERS_FUNCTIONS, users_pdf
from templfit.formats.rootgraph.variables import Span
from templfit.model.pdfs.node import PdfNode

_BLINDING = "RooUnblind"
_MOST_CLASSES = 30  # in a message

_FUNCTIONS: Mapping[str, FunctionRule] = {**combine_functions.RULES, **function_classes.RULES}


def _pdf_rules() -> Mapping[str, PdfRule]:
    """Templates alone do not wait for the code of pdfs."""
    from templfit.formats.roofit.translation import combine_morphs, combine_shapes, compositions, decays, leaves
    from templfit.model.pdfs import table

    stated = {
        name: functools.partial(users_pdf, cls)
        for cls in table.by_roofit_name().values()
        if cls.roofit and cls not in table.BUILT_IN
        for name in cls.roofit.stored_names
    }
    return {
        **combine_shapes.RULES,
        **combine_morphs.RULES,
        **leaves.RULES,
        **compositions.RULES,
        **decays.RULES,
        **stated,
    }


class Translator:
    """Nodes of one file or of several as formulas and pdfs. ``Symbols`` then puts these into our names.

    ``name_of`` may rename a node. One whose name is among ``outside`` is not read, but stays that name.
    ``measured`` has all observables and global observables, if they are known. A pdf of none of them is a function too.
    """

    def __init__(
        self,
        state: State | None = None,
        name_of: Callable[[Node], str] = attrgetter("name"),
        outside: Container[str] = (),
        measured: Set[str] | None = None,
    ) -> None:
        self.functions = Functions(self._function_rule, self._shape, state or StoredState(), name_of, outside)
        self.graph = self.functions.graph
        self._measured = measured
        self._pdfs: dict[tuple[tuple[str, Span], ...], Pdfs] = {}

    def term(self, node: Node) -> str:
        """A number or a quoted name."""
        return self.functions.term(node)

    def pdfs(self, spans: Mapping[str, Span] = immutabledict()) -> Pdfs:
        """The translator of the pdfs of these observables."""
        key = tuple(spans.items())
        if key not in self._pdfs:
            self._pdfs[key] = Pdfs(self.functions, self._pdf_rule, dict(spans))
        return self._pdfs[key]

    def pdf(self, node: Node, spans: Mapping[str, Span] = immutabledict()) -> PdfNode:
        """Of these observables. Its factors that have none of them go to ``constraints``."""
        return self.pdfs(spans).pdf(node)

    @property
    def constraints(self) -> list[Node]:
        return list({node: None for pdfs in self._pdfs.values() for node in pdfs.constraints})

    def variables_of(self, node: Node) -> frozenset[str]:
        """The names of the variables and categories that a node depends on."""
        leaves = (item for item in reached_from([node]).values() if isinstance(item, Variable | Category))
        return frozenset(map(self.functions.name, leaves))

    def knows(self, node: Node) -> bool:
        if isinstance(node, Variable | Category | Constant):
            return True
        is_function = not node.is_pdf and node.root_class != GRID_MORPH
        return node.root_class in (self._table if is_function else self._pdf_table)

    def require_known(self, nodes: Iterable[Node]) -> None:
        """Refuses at once all the classes behind these nodes that have no rule."""
        unknown = [node for node in reached_from(nodes).values() if not self.knows(node)]
        if unknown:
            raise _refusal(unknown)

    @functools.cached_property
    def _table(self) -> Mapping[str, FunctionRule]:
        return {**_FUNCTIONS, **USERS_FUNCTIONS}

    @functools.cached_property
    def _pdf_table(self) -> Mapping[str, PdfRule]:
        return _pdf_rules()

    def _function_rule(self, node: Node) -> FunctionRule:
        if node.root_class in self._table:
            return self._table[node.root_class]
        if not node.is_pdf:
            raise _refusal([node])
        if self._measured is None or not self._measured.isdisjoint(reached_from([node])):
            # Whether ROOT normalises it there depends on who asks for its value.
            raise InputError(f"{node!r} is a pdf that is used as a function, which is not supported")
        return lambda pdf, _: self._shape(pdf)

    def _pdf_rule(self, node: Node) -> PdfRule:
        if node.root_class in self._pdf_table:
            return self._pdf_table[node.root_class]
        if not node.is_pdf:
            raise InputError(f"{node!r} is no pdf")
        raise _refusal([node])

    def _shape(self, node: Node) -> str:
        from templfit.formats.roofit.translation.leaves import shape

        return shape(node, self.pdfs())


def _refusal(nodes: list[Node]) -> InputError:
    for node in nodes:
        if node.root_class.startswith(_BLINDING):
            return InputError(f"{node!r} hides a value, which a translation into a formula would reveal")
    examples = {node.root_class: node.name for node in nodes}
    classes = [f"{shorten(name)} (as in {shorten(example)!r})" for name, example in sorted(examples.items())]
    return InputError(
        f"templfit does not know the class{'es' if len(classes) > 1 else ''} {listing(classes, _MOST_CLASSES)}, and "
        "never runs C++ from a file. Before loading, define a subclass of templfit.unbinned.Shape for a pdf, or of "
        "templfit.unbinned.RooFunction for a function, that states the name; see 'Extending' in the manual"
    )
