"""Each type of HS3 function as a formula in the names of the file."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, ClassVar, Literal

import msgspec
import numpy as np

from templfit.base.errors import InputError, choose, shorten
from templfit.expression import CONSTANTS, divides_integers, parse, quote, replace_names
from templfit.formats.hs3.analysis import Analysis
from templfit.formats.hs3.contents import Contents
from templfit.formats.hs3.decoding import Entry, Object, by_tag, decode, decode_one_of, inside
from templfit.formats.hs3.entries import Flag, Variable, edges_of, require_equal_lengths
from templfit.formats.rootgraph.graph import Graph, names_of
from templfit.formats.rootgraph.integrals import integrated
from templfit.formats.rootgraph.interpolation import (
    NUMBER_SCHEMES,
    SHAPE_SCHEMES,
    Code,
    Schemes,
    Variation,
    interpolated,
    scheme_of,
)
from templfit.formats.rootgraph.splines import cubic_spline, quintic_spline
from templfit.formats.rootgraph.tables import Table, bin_volumes, last_axis_fastest
from templfit.formats.rootgraph.terms import NameOrNumber, all_weights, polynomial, term
from templfit.model.parts import NOT_EMPTY

_CONSTANTS = CONSTANTS | {"PI": math.pi, "EULER": math.e, "TRUE": 1.0, "FALSE": 0.0}
# For each order of derivative, the weights of the values at -3 to 3 steps. The error falls at least as the 4th power.
_STENCILS = {
    1: (0, 1 / 12, -2 / 3, 0, 2 / 3, -1 / 12, 0),
    2: (0, -1 / 12, 4 / 3, -5 / 2, 4 / 3, -1 / 12, 0),
    3: (1 / 8, -1, 13 / 8, 0, -13 / 8, 1, -1 / 8),
}


class Functions:
    """The functions of one file. ``shape_of`` gives the term for a distribution that is not normalised."""

    def __init__(self, contents: Contents, analysis: Analysis, shape_of: Callable[[str], str]) -> None:
        self.contents = contents
        self.analysis = analysis
        self.graph = Graph(contents.functions, self._read)
        self._shape_of = shape_of

    def _read(self, name: str) -> str | Table:
        with inside(f"function {name!r}"):
            definition = decode_one_of(self.contents.functions[name], _TYPES, "function type").definition(self)
            if isinstance(definition, str):
                self.refuse_distributions(names_of(definition))
            return definition

    def refuse_distributions(self, names: Iterable[str]) -> None:
        """Whether ROOT normalises a pdf in a formula depends on who asks for its value."""
        for name in names:
            if name in self.contents.distributions and name not in self.graph:
                raise InputError(f"the distribution {name!r} is used as a function, which is not supported")

    def expression(self, written: str) -> str:
        """A formula of the file in our grammar."""
        text = written.replace("===", "==").replace("!==", "!=")
        formula = parse(text)
        if self.contents.from_root and divides_integers(formula):
            self.contents.warn(f"{shorten(text)!r} divides whole numbers, which ROOT rounds down and HS3 does not")
        return replace_names(text, self._constant_or_name)

    def _constant_or_name(self, name: str) -> str:
        is_defined = name in self.graph or self.analysis.knows(name)
        return repr(_CONSTANTS[name]) if name in _CONSTANTS and not is_defined else quote(name)

    def function_or_shape(self, given: NameOrNumber) -> str:
        """The term for an argument in whose place ROOT takes a distribution without normalising it."""
        if isinstance(given, str) and given in self.contents.distributions and given not in self.graph:
            return self._shape_of(given)
        return term(given)

    def weighted_sum(self, samples: Sequence[NameOrNumber], coefficients: Sequence[NameOrNumber]) -> str:
        parts = zip(all_weights(map(term, coefficients), len(samples)), samples, strict=True)
        return " + ".join(f"{weight} * {self.function_or_shape(sample)}" for weight, sample in parts)

    def integrated(self, owner: str, text: str, axes: Iterable[Variable]) -> str:
        """The term for the integral of a formula over these axes."""
        spans = {axis.name: self.analysis.span(axis) for axis in axes}
        return integrated(self.graph, self.analysis, owner, text, spans)

    def normalised(self, owner: str, text: str, variables: Sequence[str]) -> str:
        """The term for a formula over its integral."""
        return self.graph.define(owner, f"{text} / {self.integrated(owner, text, map(Variable, variables))}")

    def axes_within(self, domain: str | None, axes: Iterable[Variable]) -> list[Variable]:
        """Each axis as the domain has it, if it does."""
        stated = {axis.name: axis for axis in self.contents.domain(domain).axes} if domain else {}
        return [stated.get(axis.name, axis) for axis in axes]


class Function(Entry, rename="camel"):
    """A subclass is a type of function, and its fields are the keys of that type."""

    def definition(self, functions: Functions) -> str | Table:
        raise NotImplementedError


class GenericFunction(Function, tag="generic_function"):
    expression: str

    def definition(self, functions: Functions) -> str:
        return functions.expression(self.expression)


class Sum(Function, tag="sum"):
    summands: list[NameOrNumber]

    def definition(self, functions: Functions) -> str:
        return " + ".join(map(term, self.summands)) or "0"


class Product(Function, tag="product"):
    factors: list[NameOrNumber]

    def definition(self, functions: Functions) -> str:
        return " * ".join(map(term, self.factors)) or "1"


class Polynomial(Function, tag="polynomial"):
    x: NameOrNumber
    coefficients: Annotated[list[NameOrNumber], NOT_EMPTY]

    def definition(self, functions: Functions) -> str:
        return polynomial(term(self.x), map(term, self.coefficients))


class WeightedSum(Function, tag="weighted_sum"):
    samples: list[NameOrNumber]
    coefficients: list[NameOrNumber]

    def definition(self, functions: Functions) -> str:
        return functions.weighted_sum(self.samples, self.coefficients)


class HistogramData(Object):
    axes: list[Variable]
    contents: list[float]
    errors: list[float] = []
    name: str | None = None
    type: str | None = None

    def table(self) -> Table:
        return Table(edges_of(self.axes), list(map(term, self.contents)))


class Histogram(Function, tag="histogram"):
    data: HistogramData

    def definition(self, functions: Functions) -> Table:
        return self.data.table()


class Step(Function, tag="step"):
    """A parameter for each bin."""

    variables: list[str]
    axes: list[Variable]
    parameters: list[str]

    def definition(self, functions: Functions) -> Table:
        axes = {axis.name: axis for axis in self.axes}
        edges = edges_of(axes[choose("axis", name, axes)] for name in self.variables)
        return Table(edges, list(map(term, last_axis_fastest(self.parameters, edges))))


class BinWidth(Function, tag="binwidth"):
    histogram: str
    divide_by_bin_width: Flag

    def definition(self, functions: Functions) -> Table:
        edges = edges_of(decode(functions.contents.functions[self.histogram], Histogram).data.axes)
        volumes = bin_volumes(edges)
        return Table(edges, list(map(term, 1 / volumes if self.divide_by_bin_width else volumes)))


class _Interpolation(Function):
    vars: list[NameOrNumber]
    nom: NameOrNumber
    low: list[NameOrNumber]
    high: list[NameOrNumber]
    interpolation_codes: list[Code] | None = None

    schemes: ClassVar[Schemes]

    def total(self, functions: Functions) -> str:
        codes = self.interpolation_codes
        if codes is None:  # ROOT's classes then interpolate linearly.
            codes = [0 for _ in self.vars]
        require_equal_lengths(vars=self.vars, low=self.low, high=self.high, interpolationCodes=codes)
        variations = [
            Variation(scheme_of(code, self.schemes), term(parameter), term(low), term(high))
            for code, parameter, low, high in zip(codes, self.vars, self.low, self.high, strict=True)
        ]
        return interpolated(term(self.nom), variations, functools.partial(functions.graph.define, self.name))


class NumberInterpolation(_Interpolation, tag="interpolation0d"):
    schemes = NUMBER_SCHEMES

    def definition(self, functions: Functions) -> str:
        return f"max({self.total(functions)}, 0)"


class ShapeInterpolation(_Interpolation, tag="interpolation"):
    positive_definite: Flag = False

    schemes = SHAPE_SCHEMES

    def definition(self, functions: Functions) -> str:
        total = self.total(functions)
        return f"max({total}, 0)" if self.positive_definite else total


class _OfFunctionOrPdf(Function, kw_only=True):
    normalization: list[str] = []  # ROOT heeds it only for a pdf.

    def operand(self, functions: Functions, given: NameOrNumber) -> str:
        text = functions.function_or_shape(given)
        if self.normalization and given in functions.contents.distributions:
            variables = [name for name in self.normalization if name in functions.graph.variables(text)]
            return functions.normalised(self.name, text, variables)
        return text


class Derivative(_OfFunctionOrPdf, tag="derivative"):
    function: NameOrNumber
    x: str
    order: Literal[1, 2, 3]
    step: Annotated[float, msgspec.Meta(gt=0)] = msgspec.field(name="eps")

    def definition(self, functions: Functions) -> str:
        function = self.operand(functions, self.function)
        parts = []
        for steps, weight in enumerate(_STENCILS[self.order], -3):
            if weight:
                moved = {self.x: f"{quote(self.x)} + {term(steps * self.step)}"}
                parts.append(f"{term(weight)} * {functions.graph.at(function, moved)}")
        return f"({' + '.join(parts)}) / {term(self.step**self.order)}"


class Integral(_OfFunctionOrPdf, tag="integral"):
    integrand: NameOrNumber
    variables: list[str]
    domain: str | None = None

    def definition(self, functions: Functions) -> str:
        axes = functions.axes_within(self.domain, map(Variable, self.variables))
        return functions.integrated(self.name, self.operand(functions, self.integrand), axes)


class ProcessNormalization(Function, tag="CMS::process_normalization"):
    """Combine's rate of a process."""

    nominal_value: NameOrNumber
    theta_list: list[NameOrNumber] = []
    log_kappa: list[NameOrNumber] = []
    other_factor_list: list[NameOrNumber] = []
    asymm_theta_list: list[NameOrNumber] = []
    log_asymm_kappa: list[list[float] | float] = []
    expression: str | None = None  # It says the same again.

    def definition(self, functions: Functions) -> str:
        if self.asymm_theta_list or self.log_asymm_kappa:
            raise InputError("an 'asymmThetaList' is not supported; read the datacard instead")
        require_equal_lengths(thetaList=self.theta_list, logKappa=self.log_kappa)
        pairs = zip(self.theta_list, self.log_kappa, strict=True)
        lognormals = [f"exp({term(theta)} * {term(log_kappa)})" for theta, log_kappa in pairs]
        return " * ".join([term(self.nominal_value), *lognormals, *map(term, self.other_factor_list)])


class Spline(Function, tag="spline"):
    x: NameOrNumber
    x0: list[float]
    y0: list[float]
    interpolation: str = "poly3"
    logx: Flag = False
    logy: Flag = False

    def definition(self, functions: Functions) -> str:
        splines = {"poly3": cubic_spline, "poly5": quintic_spline}
        spline = splines[choose("interpolation", self.interpolation, splines)]
        require_equal_lengths(x0=self.x0, y0=self.y0)
        x = f"log({term(self.x)})" if self.logx else term(self.x)
        has_logarithms = functions.contents.from_root  # ROOT writes the points as its spline holds them.
        with np.errstate(all="ignore"):  # The spline refuses what is not finite.
            knots = np.log(self.x0) if self.logx and not has_logarithms else np.array(self.x0)
            values = np.log(self.y0) if self.logy and not has_logarithms else np.array(self.y0)
        text = spline(x, knots, values)
        return f"exp({text})" if self.logy else text


_TYPES: dict[str, type[Function]] = by_tag(
    GenericFunction,
    Sum,
    Product,
    Polynomial,
    WeightedSum,
    Histogram,
    Step,
    BinWidth,
    NumberInterpolation,
    ShapeInterpolation,
    Derivative,
    Integral,
    ProcessNormalization,
    Spline,
)
