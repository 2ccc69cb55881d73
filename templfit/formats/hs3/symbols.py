"""The variables and functions of an HS3 file as the parameters and named formulas of a workspace."""

from collections import ChainMap
from collections.abc import Mapping

from immutabledict import immutabledict

from templfit.base.errors import InputError, suggest
from templfit.expression import Expression, parse, quote
from templfit.formats.hs3.analysis import Span
from templfit.formats.hs3.functions import Functions
from templfit.formats.hs3.graph import names_of, substituted
from templfit.formats.rootmodel import RootModel
from templfit.model.measurements import Setting

Terms = dict[str, str]  # by a name in the file, what stands for it in our formulas


class Symbols:
    """Declares each in ``model`` when it is first used."""

    def __init__(self, functions: Functions, model: RootModel) -> None:
        self.functions = functions
        self.contents = functions.contents
        self.analysis = functions.analysis
        self.graph = functions.graph
        self.model = model
        self.in_formulas: set[str] = set()  # the parameters that the workspace's formulas and pdfs use
        self.constraint_formulas: dict[str, Expression] = {}
        self._of_parameters: Terms = {}
        self._of_observables: dict[tuple[tuple[str, Span], ...], Terms] = {}  # for each set of observables
        self._of_constraints: Terms = {}
        self._formula_names: dict[tuple[str, str], str] = {}  # by the name of the function, and our text for it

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
        self.in_formulas.update(self.model.components[name].name for name in names_of(text) if name not in terms)
        return replaced

    def _replaced(self, text: str, terms: Mapping[str, str]) -> str:
        """A name without a term is a parameter."""
        return substituted(text, {name: terms.get(name) or quote(self._parameter(name)) for name in names_of(text)})

    def _parameter(self, root_name: str) -> str:
        """Our label for a variable."""
        if root_name not in self.model.components:
            if not self.analysis.knows(root_name):
                hint = suggest(root_name, self.analysis.values)
                raise InputError(f"{root_name!r} is no observable, function or parameter{hint}")
            start = self.analysis.start(root_name)
            self.model.declare([root_name], Setting(name=root_name, inits=(start,), bounds=((None, None),)))
        name, position = self.model.components[root_name]
        is_per_bin = name != root_name and (root_name.startswith("gamma_") or self.model.size(name) > 1)
        return f"{name}[{position}]" if is_per_bin else name

    def _named_formula(self, function: str, text: str) -> str:
        """The term for it. Channels share one formula as long as it says the same in each."""
        if (function, text) not in self._formula_names:
            name = function
            while name in self.model.settings or name in self.model.formulas:
                name += "_"
            self.model.formulas[name] = text
            self._formula_names[function, text] = name
        return quote(self._formula_names[function, text])
