"""The variables and functions of an HS3 file as the parameters and named formulas of a workspace."""

import itertools
from collections.abc import Collection

from templfit.base.errors import InputError, suggest
from templfit.expression import quote
from templfit.formats.hs3.contents import Analysis, Contents
from templfit.formats.hs3.graph import Graph, names_of, substituted
from templfit.formats.rootmodel import RootModel
from templfit.model.measurements import Setting


class Symbols:
    """Declares each in ``model`` when it is first used."""

    def __init__(self, contents: Contents, analysis: Analysis, graph: Graph, model: RootModel) -> None:
        self.contents = contents
        self.analysis = analysis
        self.graph = graph
        self.model = model
        self.in_formulas: set[str] = set()  # the parameters that the workspace's formulas and pdfs use
        self._formulas: dict[str, str] = {}  # the term that stands for each function that has become a formula

    def parameter(self, root_name: str) -> str:
        """Our name for a variable."""
        analysis = self.analysis
        if root_name not in self.model.components:
            if root_name in self.contents.distributions:
                raise InputError(f"the distribution {root_name!r} is used as a function, which is not supported")
            if root_name not in analysis.values and root_name not in analysis.ranges:
                hint = suggest(root_name, analysis.values)
                raise InputError(f"{root_name!r} is no observable, function or parameter{hint}")
            setting = Setting(name=root_name, inits=(analysis.start(root_name),), bounds=((None, None),))
            self.model.declare([root_name], setting)
        name, index = self.model.components[root_name]
        is_per_bin = name != root_name and (root_name.startswith("gamma_") or self.model.size(name) > 1)
        return f"{name}[{index}]" if is_per_bin else name

    def translated(self, text: str, observables: Collection[str] = ()) -> str:
        """A formula in our names. A named formula cannot hold an observable, so functions of those are written out."""
        written_out = {name: quote(name) for name in observables}
        functions = self.graph.behind(text, self._formulas)
        for name in functions:
            body = self._replaced(self.graph.text(name), written_out)
            if written_out.keys().isdisjoint(self.graph.uses(name)):
                self._formulas[name] = quote(self._add_formula(name, body))
            else:
                written_out[name] = f"({body})"
        translated = self._replaced(text, written_out)
        for name in itertools.chain(names_of(text), *map(self.graph.uses, functions)):
            if name in self.model.components:
                self.in_formulas.add(self.model.components[name][0])
        return translated

    def named(self, function: str) -> str:
        """Our name for a function of parameters."""
        return names_of(self.translated(quote(function)))[0]

    def in_parameters(self, text: str) -> str:
        """A formula in our parameters alone."""
        written_out: dict[str, str] = {}
        for name in self.graph.behind(text):
            written_out[name] = f"({self._replaced(self.graph.text(name), written_out)})"
        return self._replaced(text, written_out)

    def _replaced(self, text: str, written_out: dict[str, str]) -> str:
        terms = {
            name: written_out.get(name) or self._formulas.get(name) or quote(self.parameter(name))
            for name in names_of(text)
        }
        return substituted(text, terms)

    def _add_formula(self, name: str, text: str) -> str:
        while name in self.model.settings or name in self.model.formulas:
            name += "_"
        self.model.formulas[name] = text
        return name
