"""An HS3 file as a declaration, with the meaning that the standard and ROOT give it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from templfit.formats.hs3.analysis import Analysis, choose_analysis
from templfit.formats.hs3.constraints import NamedConstraints
from templfit.formats.hs3.contents import Contents
from templfit.formats.hs3.data import Data, data_of
from templfit.formats.hs3.decoding import decode, inside
from templfit.formats.hs3.functions import Functions
from templfit.formats.hs3.histfactory import HistFactoryReader
from templfit.formats.hs3.templates import HISTFACTORY, HistFactoryEntry
from templfit.formats.rootgraph.sharing import with_shared_pdfs_listed
from templfit.formats.rootgraph.symbols import ModelSymbols
from templfit.formats.rootmodel import RootModel
from templfit.model.declaration import Declaration
from templfit.model.measurements import Bounds
from templfit.model.parts import UNLISTED
from templfit.model.pdfs.graph import inputs_first

if TYPE_CHECKING:
    from templfit.formats.hs3.channels import AnalyticReader


def read_hs3(
    document: object,
    source: str,
    measurement: str | None,
    pdf: str | None = None,
    dataset: str | None = None,
    snapshot: str | None = None,
) -> Declaration:
    with inside(source):
        contents = Contents(document, source)
        analysis = choose_analysis(contents, measurement, pdf, dataset, snapshot)
        return with_shared_pdfs_listed(_Reader(contents, analysis).read())


@dataclass(frozen=True)
class _Pair:
    """A distribution of the likelihood, and its data."""

    pdf: str
    factors: list[str]  # through all products; or the distribution alone
    templates: str | None  # the factor that is a histfactory_dist
    data: Data


class _Reader:
    def __init__(self, contents: Contents, analysis: Analysis) -> None:
        self.contents = contents
        self.analysis = analysis
        self.model = RootModel()
        functions = Functions(contents, analysis, shape_of=lambda name: self.analytic.unnormalised(name))
        self.symbols = ModelSymbols(functions.graph, analysis, self.model)
        self.constraints = NamedConstraints(functions, self.symbols)
        self.histfactory = HistFactoryReader(self.constraints)

    @cached_property
    def analytic(self) -> "AnalyticReader":
        from templfit.formats.hs3.channels import AnalyticReader  # Templates alone do not wait for the pdf classes.

        return AnalyticReader(self.constraints)

    def read(self) -> Declaration:
        pairs = [self._pair(pdf, data_of(self.contents, data)) for pdf, data in self.analysis.pairs]
        # Templates come first, since they decide the names of the parameters that they share.
        for pair in sorted(pairs, key=lambda pair: pair.templates is None):
            with inside(f"channel {pair.pdf!r}"):
                self._add_channel(pair)
        self.constraints.check_measured()

        has_pdfs = any(pair.pdf != pair.templates for pair in pairs) or self.constraints.waiting()
        factors = self.analytic.constraints.factors() if has_pdfs else []
        self._state_bounds()
        self._state_values()
        correlations = self.analytic.constraints.apply(factors) if factors else []

        unbinned = self.analytic.channels.unbinned if has_pdfs else []
        measurement = self.symbols.measurement(self.analysis.name, self.analysis.pois, correlations)
        declaration = self.model.declaration([measurement])
        return declaration.replace(unbinned=tuple(unbinned) or UNLISTED)

    def _pair(self, pdf: str, data: Data) -> _Pair:
        with inside(f"channel {pdf!r}"):
            factors = [name for name in inputs_first([pdf], self._factors_in) if not self._factors_in(name)]
        return _Pair(pdf, factors, next(filter(self._is_templates, factors), None), data)

    def _factors_in(self, name: str) -> list[str]:
        return [] if self._is_templates(name) else self.analytic.factors_in(name)

    def _is_templates(self, name: str) -> bool:
        return self.contents.distributions[name].get("type") == HISTFACTORY

    def _add_channel(self, pair: _Pair) -> None:
        if pair.templates is None:
            self.analytic.add_channel(pair.pdf, pair.factors, pair.data)
            return
        templates = decode(self.contents.distributions[pair.templates], HistFactoryEntry)
        self.histfactory.add_channel(templates, pair.data)
        observables = {axis.name for axis in templates.axes or pair.data.axes}
        for factor in pair.factors:
            if factor != pair.templates:
                self.analytic.constraints.add_factor(factor, observables)

    def _state_bounds(self) -> None:
        """An end that a domain gives is stated. One that it leaves out keeps ROOT's default."""
        ranges: dict[str, list[Bounds]] = {}
        for root_name, component in self.model.components.items():
            ranges.setdefault(component.name, []).append(tuple(self.analysis.range(root_name)))
        for name, listed in ranges.items():
            self.model.state_bounds(name, listed)

    def _state_values(self) -> None:
        starts = {}
        for root_name in self.model.components:
            start = self.analysis.values.get(root_name)
            if start is None:
                start = self.model.start(root_name)
            if root_name not in self.analysis.constants:  # The domain of an analysis may leave out the default value.
                start = self.analysis.range(root_name).nearest_to(start)
            starts[root_name] = start
        self.model.set_starts(starts)
        self.model.set_fixed(self.analysis.constants & self.model.components.keys())
