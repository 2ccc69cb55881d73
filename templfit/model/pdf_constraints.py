"""Constraints that are written as pdfs, as in RooFit and HS3."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from templfit.base.errors import InputError, located
from templfit.expression import Expression
from templfit.model.measurements import Correlation, Setting
from templfit.model.pdfs.builtin import (
    BifurcatedGaussian,
    Gamma,
    Gaussian,
    LogNormal,
    MultivariateGaussian,
    Poisson,
    Product,
)
from templfit.model.pdfs.node import PdfNode, parts_first
from templfit.model.pdfs.terms import Term

_ROUNDING = 1e-12  # An offset this small, relative to the argument, is none.


def factors_of(pdf: PdfNode) -> list[PdfNode]:
    """The pdfs in products of products."""
    return [part for part in pdf.walk() if not isinstance(part, Product)]


def without_constraints(pdf: PdfNode, uses_events: Callable[[str], bool]) -> tuple[PdfNode, list[PdfNode]]:
    """An unbound pdf without those factors of its products that have no observable; and these, its constraints.

    ``uses_events`` tells whether a name is an observable, or a formula of one.
    """
    cleaned: dict[PdfNode, PdfNode] = {}
    constraints: list[PdfNode] = []
    for node in parts_first([pdf]):
        is_unchanged = not isinstance(node, Product) and all(cleaned[part] is part for part in node.children)
        if is_unchanged or not any(map(uses_events, node.names)):
            cleaned[node] = node
        elif isinstance(node, Product):
            kept = [k for k, factor in enumerate(node.pdfs) if any(map(uses_events, factor.names))]
            constraints += [item for k, factor in enumerate(node.pdfs) if k not in kept for item in factors_of(factor)]
            given = node.given and [node.given[k] for k in kept]
            factors = [cleaned[node.pdfs[k]] for k in kept]
            is_trivial = len(factors) == 1 and not any(given or ())
            cleaned[node] = _in_place_of(node, factors[0]) if is_trivial else node.replaced(pdfs=factors, given=given)
        else:
            cleaned[node] = node.with_arguments(lambda argument: argument, cleaned.__getitem__)
    return cleaned[pdf], constraints


def _in_place_of(product: PdfNode, factor: PdfNode) -> PdfNode:
    """It is used as often as the product was."""
    if product.is_listed and not factor.is_listed:
        return factor.replaced(name=factor.name or product.name, is_listed=True)
    return factor


@dataclass(frozen=True)
class _Linear:
    """An argument as ``offset + slope * parameter``. Without a free parameter it is the offset."""

    parameter: str | None
    offset: float
    slope: float

    @property
    def is_proportional(self) -> bool:
        return self.parameter is None or self.offset == 0


@dataclass(frozen=True)
class _Difference:
    """x - mean as ``slope * (parameter - centre)``."""

    parameter: str | None
    centre: float
    slope: float


class ConstraintReader:
    """Turns unbound pdfs of parameters into settings, so that toys, pulls and impacts know them as constraints."""

    def __init__(self, settings: dict[str, Setting], formulas: Mapping[str, Expression] | None = None) -> None:
        """It replaces entries of ``settings``. Each of the ``formulas`` follows those that it uses."""
        self.settings = settings
        self.correlations: list[Correlation] = []
        self._formulas = formulas or {}
        self._seen: set[PdfNode] = set()

    def add(self, pdf: PdfNode) -> None:
        pdf = pdf.replaced(is_listed=False)
        if pdf not in self._seen:
            self._seen.add(pdf)
            with located(f"the constraint {pdf.label!r}"):
                self._read(pdf)

    def _read(self, pdf: PdfNode) -> None:
        match pdf:
            case Gaussian():
                self._gaussian(pdf, pdf.term("sigma"), pdf.term("sigma"))
            case BifurcatedGaussian():
                self._gaussian(pdf, pdf.term("sigma_low"), pdf.term("sigma_high"))
            case MultivariateGaussian():
                self._joint(pdf)
            case LogNormal() if (x := self._linear(pdf.term("x"))).parameter and x.is_proportional:
                # As a density in the parameter, its factor 1 / x moves the peak.
                width = self._log_width(pdf)
                peak = self._number(pdf.term("median")) / x.slope * float(np.exp(-(width**2)))
                self._constrain(x.parameter, constraint="lognormal", auxdata=(peak,), sigmas=(width,))
            case LogNormal() if (median := self._linear(pdf.term("median"))).is_proportional:
                measured = self._measured(pdf) / (median.slope or 1)
                width = self._log_width(pdf)
                self._constrain(median.parameter, constraint="lognormal", auxdata=(measured,), sigmas=(width,))
            case Poisson() if (mean := self._linear(pdf.term("mean"))).is_proportional:
                count = self._measured(pdf)
                measured = count // 1 if pdf.rounded else count
                self._constrain(mean.parameter, constraint="poisson", auxdata=(measured,), factors=(mean.slope,))
            case Gamma() if (x := self._linear(pdf.term("x"))).parameter and x.offset == self._number(pdf.term("mu")):
                count = self._number(pdf.term("gamma")) - 1
                factor = x.slope / self._number(pdf.term("beta"))
                self._constrain(x.parameter, constraint="gamma", auxdata=(count,), factors=(factor,))
            case _:
                raise InputError(
                    "a constraint is a Gaussian, bifurcated or multivariate Gaussian, a gamma pdf of a parameter, or a "
                    "log-normal or Poisson pdf of a measured value whose median or mean is in proportion to a parameter"
                )

    def _constrain(self, parameter: str | None, **keys: str | tuple[float, ...]) -> None:
        """A pdf of fixed parameters is a constant."""
        if parameter is None:
            return
        self._require_unconstrained(parameter)
        self.settings[parameter] = self.settings[parameter].replace(**keys)

    def _require_unconstrained(self, parameter: str) -> None:
        if self.settings[parameter].constraint not in (None, "none"):
            raise InputError(f"{parameter!r} has a constraint already")

    def _gaussian(self, pdf: PdfNode, sigma_low: Term, sigma_high: Term) -> None:
        difference = self._difference(pdf.term("x"), pdf.term("mean"))
        low, high = (abs(self._number(sigma) / (difference.slope or 1)) for sigma in (sigma_low, sigma_high))
        if difference.slope < 0:
            low, high = high, low
        split = {} if low == high else {"sigmas_low": (low,)}
        self._constrain(
            difference.parameter, constraint="gaussian", auxdata=(difference.centre,), sigmas=(high,), **split
        )

    def _joint(self, pdf: MultivariateGaussian) -> None:
        differences = [self._difference(*pair) for pair in zip(pdf.terms_of("x"), pdf.terms_of("mean"), strict=True)]
        names = tuple(item.parameter for item in differences if item.parameter)
        if len(names) < len(differences):
            raise InputError("each component needs a free parameter")
        if len(set(names)) < len(names):
            raise InputError("its components need different parameters")
        for name in names:  # before any setting changes
            self._require_unconstrained(name)
        slopes = np.array([item.slope for item in differences])
        entries = [self._number(term) for term in pdf.terms_of("covariance")]
        covariance = np.reshape(entries, (len(names), len(names))) / np.outer(slopes, slopes)
        for item, variance in zip(differences, covariance.diagonal().tolist(), strict=True):
            self._constrain(
                item.parameter, constraint="gaussian", auxdata=(item.centre,), sigmas=(abs(variance) ** 0.5,)
            )
        self.correlations.append(Correlation(parameters=names, covariance=tuple(map(tuple, covariance.tolist()))))

    def _measured(self, pdf: PdfNode) -> float:
        x = self._linear(pdf.term("x"))
        if x.parameter:
            raise InputError(f"its x must be a measured number, but {x.parameter!r} is free")
        return x.offset

    def _log_width(self, pdf: LogNormal) -> float:
        return abs(float(np.log(self._number(pdf.term("k")))))

    def _difference(self, x: Term, mean: Term) -> _Difference:
        first = self._linear(x)
        second = self._linear(mean)
        if first.parameter and second.parameter:
            raise InputError(f"both {first.parameter!r} and {second.parameter!r} are free; fix the measured one")
        if second.parameter:
            return _Difference(second.parameter, (first.offset - second.offset) / second.slope, -second.slope)
        return _Difference(first.parameter, (second.offset - first.offset) / (first.slope or 1), first.slope)

    def _number(self, argument: Term) -> float:
        linear = self._linear(argument)
        if linear.parameter:
            raise InputError(f"its width must be constant, but {linear.parameter!r} is free")
        return linear.offset

    def _linear(self, argument: Term) -> _Linear:
        """From its values at three trial values of the parameter."""
        formula = argument.formula.linked(self._formulas)
        fixed = {name: _fixed_value(self.settings[name]) for name in formula.names}
        free = [name for name, value in fixed.items() if value is None]

        def at(trial: float) -> float:
            return float(formula.evaluate({name: trial if value is None else value for name, value in fixed.items()}))

        at_one = at(1.0)
        slope = at(2.0) - at_one
        is_straight = np.isclose(at(4.5) - at_one, 3.5 * slope, atol=0)
        if len(free) > 1 or not is_straight or (free and slope == 0):
            cause = "is not linear in one parameter; constrain a parameter, and use that in formulas"
            raise InputError(f"{argument.text!r} {cause}")
        offset = at_one - slope
        return _Linear(next(iter(free), None), offset if abs(offset) > _ROUNDING * abs(at_one) else 0.0, slope)


def _fixed_value(setting: Setting) -> float | None:
    is_fixed = all(setting.fixed) if isinstance(setting.fixed, tuple) else setting.fixed
    return setting.inits[0] if is_fixed and setting.inits else None
