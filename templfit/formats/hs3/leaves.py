"""The types of distribution without parts that need more than other names for the arguments of a pdf class."""

from typing import Annotated

import msgspec
import numpy as np

from templfit.base.errors import InputError
from templfit.base.lists import as_list
from templfit.expression import quote
from templfit.formats.hs3.decoding import Object
from templfit.formats.hs3.entries import Flag, Variable, require_equal_lengths
from templfit.formats.hs3.functions import HistogramData
from templfit.formats.hs3.shapes import Distribution, Parts
from templfit.formats.rootgraph.shapes import formula_pdf
from templfit.formats.rootgraph.tables import Table, bin_volumes
from templfit.formats.rootgraph.terms import NameOrNumber, argument, polynomial, term
from templfit.model.parts import NOT_EMPTY
from templfit.model.pdfs.builtin import (
    CrystalBall,
    DoubleCrystalBall,
    Extended,
    Histogram,
    MultivariateHistogram,
    Poisson,
    Polynomial,
    Product,
    Uniform,
)
from templfit.model.pdfs.node import PdfNode

Coefficients = Annotated[list[NameOrNumber], NOT_EMPTY]


class PoissonDist(Distribution, tag="poisson_dist"):
    x: NameOrNumber
    mean: NameOrNumber
    integer: Flag | None = None  # ROOT's key, which it needs even if it is false

    def node(self, parts: Parts) -> PdfNode:
        return Poisson.declared(x=argument(self.x), mean=argument(self.mean), rounded=bool(self.integer))


class PolynomialDist(Distribution, tag="polynomial_dist"):
    x: NameOrNumber
    coefficients: Coefficients

    def node(self, parts: Parts) -> PdfNode:
        coefficients = list(map(argument, self.coefficients))
        return Polynomial.declared(x=argument(self.x), coefficients=coefficients, lowest_order=0)


class UniformDist(Distribution, tag="uniform_dist"):
    x: str | list[str]

    def node(self, parts: Parts) -> PdfNode:
        factors = [Uniform.declared(x=quote(name)) for name in as_list(self.x)]
        return factors[0] if len(factors) == 1 else Product.declared(pdfs=factors)


class CrystalBallDist(Distribution, tag="crystalball_dist"):
    """A key without a side serves both. With only such keys there is one tail, as in ROOT."""

    x: NameOrNumber = msgspec.field(name="m")
    mean: NameOrNumber = msgspec.field(name="m0")
    sigma: NameOrNumber | None = None
    alpha: NameOrNumber | None = None
    n: NameOrNumber | None = None
    sigma_low: NameOrNumber | None = msgspec.field(default=None, name="sigma_L")
    alpha_low: NameOrNumber | None = msgspec.field(default=None, name="alpha_L")
    n_low: NameOrNumber | None = msgspec.field(default=None, name="n_L")
    sigma_high: NameOrNumber | None = msgspec.field(default=None, name="sigma_R")
    alpha_high: NameOrNumber | None = msgspec.field(default=None, name="alpha_R")
    n_high: NameOrNumber | None = msgspec.field(default=None, name="n_R")

    def node(self, parts: Parts) -> PdfNode:
        peak = {"x": argument(self.x), "mean": argument(self.mean)}
        low = {
            "sigma": _on_side("sigma", "L", self.sigma, self.sigma_low),
            "alpha": _on_side("alpha", "L", self.alpha, self.alpha_low),
            "n": _on_side("n", "L", self.n, self.n_low),
        }
        if self._has_one_tail():
            return CrystalBall.declared(**peak, **low)
        return DoubleCrystalBall.declared(
            **peak,
            **{f"{key}_low": value for key, value in low.items()},
            sigma_high=_on_side("sigma", "R", self.sigma, self.sigma_high),
            alpha_high=_on_side("alpha", "R", self.alpha, self.alpha_high),
            n_high=_on_side("n", "R", self.n, self.n_high),
        )

    def _has_one_tail(self) -> bool:
        low = (self.sigma_low, self.alpha_low, self.n_low)
        high = (self.sigma_high, self.alpha_high, self.n_high)
        if all(value is None for value in (*low, *high)):
            return True
        # ROOT writes a RooCrystalBall of one tail with keys for the low side alone, and both widths.
        of_high_tail = (self.alpha, self.n, self.alpha_high, self.n_high)
        return all(value is None for value in of_high_tail) and self.sigma_low == self.sigma_high


class DoubleCrystalBallDist(CrystalBallDist, tag="crystalball_doublesided_dist"):
    pass


def _on_side(key: str, side: str, of_both: NameOrNumber | None, of_side: NameOrNumber | None) -> str | float:
    if of_both is not None and of_side is not None:
        raise InputError(f"{key!r} cannot be given both with and without a side")
    given = of_side if of_both is None else of_both
    if given is None:
        raise InputError(f"{key!r} or '{key}_{side}' is missing")
    return argument(given)


class BarlowBeestonDist(Distribution, tag="barlow_beeston_lite_poisson_constraint_dist"):
    x: Coefficients
    expected: Coefficients

    def node(self, parts: Parts) -> PdfNode:
        require_equal_lengths(x=self.x, expected=self.expected)
        factors = [
            Poisson.declared(x=argument(count), mean=f"{term(gamma)} * {term(count)}", rounded=False)
            for gamma, count in zip(self.x, self.expected, strict=True)
        ]
        return Product.declared(pdfs=factors)


class HistogramDist(Distribution, tag="histogram_dist"):
    data: HistogramData

    def node(self, parts: Parts) -> PdfNode:
        edges = self.data.table().edges
        if len(edges) == 1:
            ((name, along),) = edges.items()
            return Histogram.declared(x=quote(name), edges=along, contents=self.data.contents)
        if edges.keys() <= parts.axes.keys() and min(self.data.contents) >= 0:
            return MultivariateHistogram.declared(
                x=list(map(quote, edges)), edges=list(edges.values()), contents=self.data.contents
            )
        densities = np.array(self.data.contents) / bin_volumes(edges)
        return formula_pdf(Table(edges, list(map(term, densities))).text())


class GenericDist(Distribution, tag="generic_dist"):
    expression: str

    def node(self, parts: Parts) -> PdfNode:
        return formula_pdf(parts.functions.expression(self.expression))


class DensityDist(Distribution, tag="density_function_dist"):
    function: NameOrNumber

    def node(self, parts: Parts) -> PdfNode:
        return formula_pdf(term(self.function))


class LogDensityDist(Distribution, tag="log_density_function_dist"):
    function: NameOrNumber

    def node(self, parts: Parts) -> PdfNode:
        return formula_pdf(f"exp({term(self.function)})")


class GeneralizedNormalDist(Distribution, tag="generalized_normal_dist"):
    x: NameOrNumber
    mean: NameOrNumber
    alpha: NameOrNumber
    beta: NameOrNumber

    def node(self, parts: Parts) -> PdfNode:
        distance = f"abs({term(self.x)} - {term(self.mean)}) / {term(self.alpha)}"
        return formula_pdf(f"exp(-({distance})^{term(self.beta)})")


class PowerSumDist(Distribution, tag="power_sum_dist"):
    x: NameOrNumber
    coefficients: Coefficients
    exponents: Coefficients

    def node(self, parts: Parts) -> PdfNode:
        require_equal_lengths(coefficients=self.coefficients, exponents=self.exponents)
        pairs = zip(self.coefficients, self.exponents, strict=True)
        return formula_pdf(" + ".join(f"{term(factor)} * {term(self.x)}^{term(power)}" for factor, power in pairs))


class ExponentialPolynomialDist(Distribution, tag="legacy_exp_poly_dist"):
    x: NameOrNumber
    coefficients: Coefficients

    def node(self, parts: Parts) -> PdfNode:
        return formula_pdf(f"exp({polynomial(term(self.x), map(term, self.coefficients))})")


class _DecayChannel(Object):
    width: NameOrNumber = msgspec.field(name="Gamma")
    m1: NameOrNumber = 0.0
    m2: NameOrNumber = 0.0
    angular_momentum: int = msgspec.field(default=0, name="l")
    radius: NameOrNumber | None = msgspec.field(default=None, name="R")  # It has no effect without the former.
    name: str | None = None

    def width_at(self, mass: str) -> str:
        if self.angular_momentum:
            raise InputError("an angular momentum 'l' above 0 is not supported")
        threshold = f"({term(self.m1)} + {term(self.m2)})"
        difference = f"({term(self.m1)} - {term(self.m2)})"
        phase_space = f"sqrt(max(1 - ({threshold} / {mass})^2, 0) * (1 - ({difference} / {mass})^2))"
        return f"{term(self.width)} * {phase_space}"


class RelativisticBreitWignerDist(Distribution, tag="relativistic_breit_wigner_dist"):
    """The first channel is the one that is seen."""

    mass: NameOrNumber
    channels: Annotated[list[_DecayChannel], NOT_EMPTY]

    def node(self, parts: Parts) -> PdfNode:
        if len(parts.axes) != 1:
            raise InputError("it does not name its variable, so its data must have one axis")
        m = quote(next(iter(parts.axes)))
        widths = [channel.width_at(m) for channel in self.channels]
        pole = term(self.mass)
        return formula_pdf(f"{m} * {widths[0]} / (({pole}^2 - {m}^2)^2 + ({pole} * ({' + '.join(widths)}))^2)")


class OfDensity(Distribution):
    """It may expect as many events as the integral of a function."""

    def extended_by_integral(self, density: str, parts: Parts) -> PdfNode:
        variables = parts.functions.graph.variables(density)
        axes = [axis for name, axis in parts.axes.items() if name in variables]
        return Extended.declared(pdf=formula_pdf(density), events=parts.functions.integrated(self.name, density, axes))


class WeightedSumDist(OfDensity, tag="weighted_sum_dist"):
    samples: Coefficients
    coefficients: list[NameOrNumber]
    extended: Flag = False

    def node(self, parts: Parts) -> PdfNode:
        density = parts.functions.weighted_sum(self.samples, self.coefficients)
        return self.extended_by_integral(density, parts) if self.extended else formula_pdf(density)


class RateDensityDist(OfDensity, tag="rate_density_dist"):
    density: NameOrNumber
    x: str | list[str] | None = None

    def node(self, parts: Parts) -> PdfNode:
        return self.extended_by_integral(term(self.density), parts)


class BinCountsDensityDist(RateDensityDist, tag="bincounts_density_dist"):
    axes: list[Variable] = []

    integrates_bins = True


TYPES: tuple[type[Distribution], ...] = (
    PoissonDist,
    PolynomialDist,
    UniformDist,
    CrystalBallDist,
    DoubleCrystalBallDist,
    BarlowBeestonDist,
    HistogramDist,
    GenericDist,
    DensityDist,
    LogDensityDist,
    GeneralizedNormalDist,
    PowerSumDist,
    ExponentialPolynomialDist,
    RelativisticBreitWignerDist,
    WeightedSumDist,
    RateDensityDist,
    BinCountsDensityDist,
)
