"""A RooRealSumPdf as samples, each a template times factors. This only recognises them, and declares nothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from templfit.base.arrays import Array
from templfit.formats.roofit.histfactory.grid import HISTOGRAM, Grid, MisfitError
from templfit.formats.roofit.stored.choice import Choice
from templfit.formats.roofit.stored.nodes import Constant, Node, Variable, reached_from
from templfit.formats.rootgraph.interpolation import ADDITIVE_SCHEMES, SHAPE_SCHEMES
from templfit.model.effects import LOGARITHMIC, Scheme

NORM_INTERPOLATION = "RooStats::HistFactory::FlexibleInterpVar"
MOST_POSITIVE_RATIO = 15  # of a variation to the nominal. With more, a smoothed interpolation may dip below 0.
_SHAPE_INTERPOLATION = "PiecewiseInterpolation"
_MOST_FACTORS = 100_000  # of one sample. It ends a product that contains itself.
_ROUNDING = 1e-14  # of a bin's width times its inverse


@dataclass(frozen=True)
class Morphing:
    """The variations of a template, each in a row."""

    drivers: list[Node]
    schemes: list[Scheme]
    lows: Array
    highs: Array
    is_floored: bool


@dataclass(frozen=True, eq=False)
class BinFactors:
    """A ParamHistFunc."""

    name: str
    cells: tuple[Node, ...]


@dataclass(eq=False)
class Term:
    """One sample. It expects ``scale`` times the morphed ``nominal``, times its factors."""

    function: Node
    nominal: Array
    scale: Array
    histogram: Node | None = None  # that of the nominal
    morphing: Morphing | None = None
    factors: list[Node] = field(default_factory=list)  # of the whole sample
    bin_factors: list[BinFactors] = field(default_factory=list)


@dataclass(frozen=True)
class Structure:
    grid: Grid
    terms: list[Term]


def structure_of(pdf: Node, observables: Collection[str], choice: Choice) -> Structure:
    """Raises a ``MisfitError`` if samples and modifiers cannot give the same yields."""
    if pdf.root_class != "RooRealSumPdf" or not pdf.members.flag("_extended", default=True):
        raise MisfitError
    functions = pdf.arguments("_funcList")
    coefficients = pdf.arguments("_coefList")
    if len(functions) != len(coefficients):
        raise MisfitError
    products = [_factors_of(function) for function in functions]
    reader = _TermReader(_grid_of(products, observables), observables, choice)
    terms = [reader.term(*item) for item in zip(functions, products, coefficients, strict=True)]
    reader.add_morphings()
    return Structure(reader.grid, terms)


def _factors_of(node: Node) -> list[Node]:
    """Those of products within products."""
    factors = []
    waiting = [node]
    for _ in range(_MOST_FACTORS):
        node = waiting.pop()
        if node.root_class == "RooProduct" and not node.arguments("_compCSet"):
            waiting += reversed(node.arguments("_compRSet"))
        else:
            factors.append(node)
        if not waiting:
            return factors
    raise MisfitError


def _grid_of(products: Sequence[Sequence[Node]], observables: Collection[str]) -> Grid:
    for factors in products:
        for factor in factors:
            if _is_template(factor, observables):
                return Grid.of(_nominal_of(factor))
    raise MisfitError


def _nominal_of(factor: Node) -> Node:
    return factor.argument("_nominal") if factor.root_class == _SHAPE_INTERPOLATION else factor


def _is_template(factor: Node, observables: Collection[str]) -> bool:
    nominal = _nominal_of(factor)
    return nominal.root_class == HISTOGRAM and all(node.name in observables for node in nominal.arguments("_depList"))


class _TermReader:
    def __init__(self, grid: Grid, observables: Collection[str], choice: Choice) -> None:
        self.grid = grid
        self._observables = observables
        self._choice = choice
        self._morphed: list[tuple[Term, Node]] = []
        self._of_parameters: set[Node] = set()  # the nodes that are known to depend on no observable
        self._bin_factors: dict[Node, BinFactors] = {}

    def term(self, function: Node, factors: Sequence[Node], coefficient: Node) -> Term:
        """The pdf is a density, so the yields have the volumes of the bins as a factor."""
        term = Term(function, nominal=np.ones(len(self.grid.volumes)), scale=self.grid.volumes)
        if self._is_inverse_width(coefficient):
            term.scale = term.scale * self._choice.value(coefficient)
        else:
            factors = [*factors, *_factors_of(coefficient)]
        templates = [factor for factor in factors if _is_template(factor, self._observables)]
        self._add_templates(term, sorted(templates, key=lambda template: template.root_class == HISTOGRAM))
        for factor in factors:
            if factor not in templates:
                self._add_factor(term, factor)
        term.scale = np.where(abs(term.scale - 1) < _ROUNDING, 1.0, term.scale)
        return term

    def _is_inverse_width(self, coefficient: Node) -> bool:
        """Older versions of ROOT divide by a fixed variable. Unlike a normfactor, it has no range."""
        if not isinstance(coefficient, Variable) or not self._choice.is_constant(coefficient):
            return False
        return bool(np.isinf(coefficient.range).all()) and coefficient not in self._choice.pois

    def _add_templates(self, term: Term, templates: Sequence[Node]) -> None:
        """Only the first may morph."""
        if not templates:
            return
        term.histogram = _nominal_of(templates[0])
        term.nominal = self.grid.contents(term.histogram)
        if templates[0].root_class == _SHAPE_INTERPOLATION:
            self._morphed.append((term, templates[0]))
        for further in templates[1:]:
            term.scale = term.scale * self.grid.contents(further)

    def _add_factor(self, term: Term, factor: Node) -> None:
        if isinstance(factor, Constant):
            term.scale = term.scale * self._choice.value(factor)
        elif factor.root_class == "RooBinWidthFunction":
            self.grid.contents(factor.argument("_histFunc"))
            divides = factor.members.flag("_divideByBinWidth")
            term.scale = term.scale / self.grid.volumes if divides else term.scale * self.grid.volumes
        elif factor.root_class == "ParamHistFunc":
            if factor not in self._bin_factors:
                self._bin_factors[factor] = BinFactors(factor.name, self.grid.cells(factor))
                self._require_parameters(self._bin_factors[factor].cells)
            term.bin_factors.append(self._bin_factors[factor])
        else:
            self._require_parameters([factor])
            term.factors.append(factor)

    def _require_parameters(self, nodes: Sequence[Node]) -> None:
        for node in set(nodes).difference(self._of_parameters):
            used = node.arguments("_paramList") if node.root_class == NORM_INTERPOLATION else [node]
            for item in set(used).difference(self._of_parameters):
                names = [item.name] if isinstance(item, Variable) else reached_from([item])
                if any(name in self._observables for name in names):
                    raise MisfitError
            self._of_parameters.update(used)

    def add_morphings(self) -> None:
        """All histograms of the channel are read at once, which is far quicker."""
        sides = [node.arguments(side) for _, node in self._morphed for side in ("_lowSet", "_highSet")]
        table = self.grid.table([histogram for side in sides for histogram in side])
        tables = np.split(table, np.cumsum([len(side) for side in sides[:-1]], dtype=int))
        for position, (term, node) in enumerate(self._morphed):
            term.morphing = self._morphing(node, *tables[2 * position : 2 * position + 2])
            if not _is_exact(term, term.morphing):
                raise MisfitError

    def _morphing(self, node: Node, lows: Array, highs: Array) -> Morphing:
        drivers = node.arguments("_paramSet")
        self._require_parameters(drivers)
        stored = node.members.array("_interpCode").tolist() if node.members.has("_interpCode") else []
        codes = stored or [0] * len(drivers)
        if not len(drivers) == len(codes) == len(lows) == len(highs) or not SHAPE_SCHEMES.keys() >= set(codes):
            raise MisfitError
        schemes = [SHAPE_SCHEMES[code] for code in codes]
        return Morphing(drivers, schemes, lows, highs, node.members.flag("_positiveDefinite", default=False))


def _is_exact(term: Term, morphing: Morphing) -> bool:
    """ROOT applies the variations in their order, and then the floor. We add, apply the floor, and then multiply."""
    if morphing.is_floored and term.scale.min() < 0:
        return False
    adds = [scheme in ADDITIVE_SCHEMES for scheme in morphing.schemes]
    if adds != sorted(adds, reverse=True):
        return False
    multiplying = range(sum(adds), len(adds))
    return not morphing.is_floored or all(_stays_positive(term.nominal, morphing, row) for row in multiplying)


def _stays_positive(nominal: Array, morphing: Morphing, row: int) -> bool:
    """Whether a multiplying variation does so over the range of its parameter."""
    sides = np.array([morphing.lows[row], morphing.highs[row]])
    ratios = np.divide(sides, nominal, out=np.ones_like(sides), where=nominal != 0)
    if morphing.schemes[row] in LOGARITHMIC:
        return bool(ratios.min() >= 0 and ratios.max() <= MOST_POSITIVE_RATIO)
    driver = morphing.drivers[row]
    reach = max(1.0, *map(abs, driver.range)) if isinstance(driver, Variable) else np.inf
    return bool((1 - ratios.min()) * reach <= 1 and ratios.max() <= MOST_POSITIVE_RATIO)
