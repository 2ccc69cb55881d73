"""The functions and pdfs of a card's workspaces in the card's names. As in Combine, equal names are one node."""

from collections.abc import Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression import parse
from templfit.formats.datacard.card import Column, Key, ShapesLine
from templfit.formats.datacard.stored_shapes import StoredShapes
from templfit.formats.datacard.stored_variables import StoredVariables
from templfit.formats.datacard.symbols import MASS, Symbols
from templfit.formats.datacard.usage import names_behind, names_in_channels
from templfit.formats.roofit.mixture.observed import Observed
from templfit.formats.roofit.stored.nodes import Category, Constant, Node, Variable
from templfit.formats.roofit.translation.combine_morphs import interpolated_pdf
from templfit.formats.roofit.translation.translator import Translator
from templfit.formats.rootgraph import symbols as graph_symbols
from templfit.model.declaration import Declaration
from templfit.model.pdfs.node import PdfNode

_REPLACED = "#replaced"  # after the name of a variable for which an earlier function stands


class _TakenNames:
    """Those that a function from a workspace gives way to. Functions in different pdfs are kept apart."""

    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self.on_lines: set[str] = set()  # extArgs and rateParams from files
        self.are_pdfs_read = False

    def __contains__(self, name: object) -> bool:
        symbols = self._symbols
        if self.are_pdfs_read:
            return name in symbols.settings or name in symbols.stated_formulas or name in self.on_lines
        return name in symbols.settings or name in symbols.formulas


class Imports(graph_symbols.Symbols):
    """Call ``add_norm`` first, then ``add_node``, and then ask for pdfs."""

    def __init__(self, symbols: Symbols, stored: StoredShapes, mass: float | None) -> None:
        self.norms: dict[Key, str] = {}  # the name of each column's _norm
        self._symbols = symbols
        self._card = symbols.card
        self._stored = stored
        self._variables = StoredVariables(symbols, mass)
        self._taken = _TakenNames(symbols)
        self._norm_names: dict[Node, str] = {}
        self.observables: set[str] = set()  # of the data that have been read
        self._translator = Translator(self._variables, self._name_of, self._taken, self.observables)
        super().__init__(self._translator.graph, symbols.formulas)

    def _name_of(self, node: Node) -> str:
        if node in self._norm_names:
            return self._norm_names[node]
        if not isinstance(node, Variable | Category):
            return node.name
        name = self._variables.name(node)
        self._warn_of_other_value(node, self._translator.functions.leaves.get(name))
        return name + _REPLACED if name in self.graph else name

    def _warn_of_other_value(self, node: Variable | Category, first: Variable | Category | None) -> None:
        if first and first.is_constant and node.is_constant and first.value != node.value and node.name != MASS:
            cause = "constants of one name differ between workspaces; as in Combine, the first value holds for all"
            self._card.findings.oddity(cause, f"{node.name!r}, which is {first.value:g} and {node.value:g}")

    def is_parameter(self, name: str) -> bool:
        return name in self._symbols.settings

    def parameter(self, root_name: str) -> str:
        name = root_name.removesuffix(_REPLACED)
        if name != root_name:
            return self.named(name)
        if name not in self._symbols:
            self._symbols.declare_stored(self._variables.setting(name, self._translator.functions.leaves[name]))
        return name

    def add_norm(self, column: Column, line: ShapesLine) -> None:
        """Combine renames it after its column."""
        key = column.key
        with self._card.at(line.line, f"channel {key.channel!r}, process {key.process!r}"):
            norm = self._stored.norm(line, key)
            if norm is None:
                return
            name = f"shape{'Sig' if column.is_signal else 'Bkg'}_{key.process}_{key.channel}__norm"
            self._norm_names[norm] = name
            if isinstance(norm, Variable):
                self._warn_of_namesake(norm, name, line)
                self._symbols.declare_stored(self._variables.setting(name, norm))
            else:
                name = self._named_as(name, norm)
            self.norms[key] = name

    def _warn_of_namesake(self, norm: Variable, name: str, line: ShapesLine) -> None:
        card = self._card
        if norm.name in self._symbols or any(item.name == norm.name for item in card.params):
            cause = f"as in Combine, {norm.name!r} becomes {name!r}, and other uses of the old name do not act on it"
            card.warn(line.line, cause)

    def add_node(self, name: str, place: str) -> None:
        """An extArg or a rateParam from FILE:WORKSPACE."""
        self._variables.are_early = False
        self._named_as(name, self._stored.node(place, name))
        self._taken.on_lines.add(name)

    def _named_as(self, name: str, node: Node) -> str:
        """A constant gets this name, since it has no other."""
        if isinstance(node, Constant):
            self.formulas[name] = self._translator.term(node)
            return name
        return parse(self.term(node)).names[0]

    def start_pdfs(self) -> None:
        self._variables.are_early = False
        self._taken.are_pdfs_read = True

    def term(self, function: Node) -> str:
        return self.translated(self._translator.term(function))

    def pdf(self, pdf: Node, observed: Observed) -> PdfNode:
        self._translator.require_known([pdf])
        return self._finished_pdf(self._translator.pdf(pdf, observed.spans), observed)

    def morphed(self, shapes: Sequence[Node], parameters: Sequence[str], radius: float, observed: Observed) -> PdfNode:
        """``shapes`` has the nominal pdf, and then up and down for each of the terms ``parameters``."""
        self._translator.require_known(shapes)
        pdfs = self._translator.pdfs(observed.spans)
        return self._finished_pdf(interpolated_pdf(shapes, parameters, radius, pdfs), observed)

    def _finished_pdf(self, pdf: PdfNode, observed: Observed) -> PdfNode:
        if constraints := self._translator.constraints:
            raise InputError(f"{constraints[0]!r} is a factor without an observable; write it as a param line")
        return self.translated_pdf(pdf, observed.spans)

    def stored_values(self, functions: Sequence[Node]) -> Array:
        """At the values that their own file has."""
        translator = Translator()
        terms = list(map(translator.term, functions))
        for text in terms:
            translator.graph.behind(text)  # It meets the variables.
        values = {name: np.array(value) for name, value in translator.functions.variables.values.items()}
        return np.array([translator.graph.evaluate(text, values) for text in terms], float)

    def drop_unused(self, declaration: Declaration) -> set[str]:
        """Of the formulas from workspaces. Returns all names that the channels and the card's formulas use."""
        used = names_behind([*self._symbols.stated_formulas, *names_in_channels(declaration)], self.formulas)
        for name in self.formulas.keys() - used:
            del self.formulas[name]
        return used
