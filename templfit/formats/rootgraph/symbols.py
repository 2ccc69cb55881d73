"""The variables and functions of a file as the parameters and named formulas of a workspace."""

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Mapping, Sequence

from immutabledict import immutabledict

from templfit.base.errors import InputError, suggest
from templfit.expression import Expression, parse, quote
from templfit.formats.rootgraph.graph import Graph, names_of, substituted
from templfit.formats.rootgraph.variables import Span, Variables
from templfit.formats.rootmodel import RootModel
from templfit.model.measurements import Correlation, Measurement, Setting
from templfit.model.parts import UNLISTED
from templfit.model.pdfs.node import PdfNode

Terms = dict[str, str]  # by a name in the file, what stands for it in our formulas


class Symbols(ABC):
    """Puts each function into ``formulas`` when it is first used. A subclass declares the parameters."""

    def __init__(self, graph: Graph, formulas: dict[str, str]) -> None:
        self.graph = graph
        self.formulas = formulas
        self.used: set[str] = set()  # the variables that the workspace's formulas and pdfs use, in the file's names
        self.constraint_formulas: dict[str, Expression] = {}
        self._of_parameters: Terms = {}
        self._of_observables: dict[tuple[tuple[str, Span], ...], Terms] = {}  # for each set of observables
        self._of_constraints: Terms = {}
        self._formula_names: dict[tuple[str, str], str] = {}  # by the name of the function, and our text for it

    @abstractmethod
    def parameter(self, root_name: str) -> str:
        """Our label for a variable, which is declared if it is new."""

    @abstractmethod
    def is_parameter(self, name: str) -> bool:
        """Whether this name of ours is taken, so that no formula can have it."""

    def translated_pdf(self, pdf: PdfNode, spans: Mapping[str, Span]) -> PdfNode:
        """A pdf of these observables in our names."""
        return pdf.with_formulas(lambda text: self.translated(text, spans))

    def translated(self, text: str, spans: Mapping[str, Span] = immutabledict()) -> str:
        """A formula in our names. Each function behind it becomes a named formula. ``spans`` has the observables."""
        of_observables = self._of_observables.setdefault(tuple(spans.items()), {name: quote(name) for name in spans})
        terms = ChainMap(of_observables, self._of_parameters)
        if spans:
            for name, table in self.graph.merged_tables(text, spans, terms).items():
                of_observables[name] = self._named_formula(name, self._with_functions(table.text(), terms))
        return self._with_functions(text, terms)

    def _with_functions(self, text: str, terms: ChainMap[str, str]) -> str:
        of_observables, of_parameters = terms.maps
        for name in self.graph.behind(text, terms):
            formula = self._named_formula(name, self._in_workspace(self.graph.text(name), terms))
            if any(used in of_observables for used in self.graph.uses(name)):
                of_observables[name] = formula
            else:
                of_parameters[name] = formula
        return self._in_workspace(text, terms)

    def named(self, function: str) -> str:
        """Our name for a function of parameters."""
        return names_of(self.translated(quote(function)))[0]

    def in_constraint(self, text: str) -> str:
        """A formula in our names and those of ``constraint_formulas``, which do not go into the workspace."""
        for name in self.graph.behind(text, self._of_constraints):
            label = f"{name}(...)"  # No parameter has such a name.
            self.constraint_formulas[label] = parse(self._replaced(self.graph.text(name), self._of_constraints))
            self._of_constraints[name] = quote(label)
        return self._replaced(text, self._of_constraints)

    def _in_workspace(self, text: str, terms: Mapping[str, str]) -> str:
        replaced = self._replaced(text, terms)
        self.used.update(name for name in names_of(text) if name not in terms)
        return replaced

    def _replaced(self, text: str, terms: Mapping[str, str]) -> str:
        """A name without a term is a parameter."""
        return substituted(text, {name: terms.get(name) or quote(self.parameter(name)) for name in names_of(text)})

    def _named_formula(self, function: str, text: str) -> str:
        """The term for it. Channels share one formula as long as it says the same in each."""
        if (function, text) not in self._formula_names:
            name = function
            while self.is_parameter(name) or name in self.formulas:
                name += "_"
            self.formulas[name] = text
            self._formula_names[function, text] = name
        return quote(self._formula_names[function, text])


class ModelSymbols(Symbols):
    """Declares each variable in ``model`` when it is first used."""

    def __init__(self, graph: Graph, variables: Variables, model: RootModel) -> None:
        super().__init__(graph, model.formulas)
        self.variables = variables
        self.model = model

    def is_parameter(self, name: str) -> bool:
        return name in self.model.settings

    def parameter(self, root_name: str) -> str:
        if root_name not in self.model.components:
            if not self.variables.knows(root_name):
                hint = suggest(root_name, self.variables.values)
                raise InputError(f"{root_name!r} is no observable, function or parameter{hint}")
            start = self.variables.start(root_name)
            self.model.declare([root_name], Setting(name=root_name, inits=(start,), bounds=((None, None),)))
        name, position = self.model.components[root_name]
        is_per_bin = name != root_name and (root_name.startswith("gamma_") or self.model.size(name) > 1)
        return f"{name}[{position}]" if is_per_bin else name

    def measurement(self, name: str, pois: Sequence[str], correlations: Sequence[Correlation]) -> Measurement:
        """It leaves out the variables that only hold the measured values of constraints."""
        model = self.model
        in_formulas = {model.components[root_name].name for root_name in self.used}
        constrained = {setting.name for setting in model.settings.values() if setting.constraint}
        chosen = model.measurement(name, pois, in_formulas | constrained)
        only_observed = {observable for spans in self._of_observables for observable, _ in spans} - in_formulas
        settings = tuple(setting for setting in chosen.config.parameters if setting.name not in only_observed)
        config = chosen.config.replace(parameters=settings, correlations=tuple(correlations) or UNLISTED)
        return chosen.replace(config=config)
