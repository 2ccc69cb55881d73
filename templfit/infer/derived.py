"""Quantities that are formulas of the parameters."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, located
from templfit.base.tables import Table
from templfit.expression import Expression, parse
from templfit.infer.fit import FitResult
from templfit.infer.result import Result
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.parameters import Names


def compile_formulas(names: Names, texts: Mapping[str, str], named: Mapping[str, Expression]) -> Formulas:
    formulas = Formulas(names, named)
    for copy, (name, text) in enumerate(texts.items()):
        with located(f"derived quantity {name!r}"):
            if not parse(text).names:
                raise InputError("it uses no parameter")
            formulas.add(parse(text), copy)
    return formulas


def slopes_at(formulas: Formulas, x: Array) -> tuple[Array, Array]:
    """The formulas' values at one point, and their Jacobian in their arguments."""
    with np.errstate(all="ignore"):
        return formulas.values(x[None])[0], formulas.derivatives(x[None], np.zeros((1, len(formulas))))[0][0]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DerivedResult(Result):
    kind = "derived"
    values: Mapping[str, float]
    errors: Mapping[str, float]
    covariance: Array  # in the order of the values

    def tables(self) -> Iterator[Table]:
        yield Table(
            "Derived quantities",
            ["name", "value", "error"],
            [[name, self.values[name], self.errors[name]] for name in self.values],
        )


def propagate(fit: FitResult, derived: Mapping[str, str]) -> DerivedResult:
    """Formulas of a fit's parameters, such as {"ratio": "mu_a / mu_b"}, with errors to first order.

    >>> model = templfit.load("examples/search.json").model()
    >>> error = templfit.propagate(templfit.fit(model), {"ratio": "norm_top / norm_w"}).errors["ratio"]
    """
    formulas = compile_formulas(fit.values.names, derived, {})
    values, jacobian = slopes_at(formulas, fit.values.array)
    block = fit.covariance.block(formulas.arguments, formulas.arguments)
    # A parameter without an error spoils only the quantities that depend on it.
    unknown = (jacobian[:, np.isnan(block.diagonal())] != 0).any(axis=1)
    covariance = np.where(
        unknown[:, None] | unknown, np.nan, np.nan_to_num(jacobian) @ np.nan_to_num(block) @ np.nan_to_num(jacobian).T
    )
    covariance[np.isnan(values)] = covariance[:, np.isnan(values)] = np.nan
    return DerivedResult(
        values=dict(zip(derived, values.tolist(), strict=True)),
        errors=dict(zip(derived, np.sqrt(covariance.diagonal()).tolist(), strict=True)),
        covariance=covariance,
        settings={**fit.settings, "derived": dict(derived)},
        warnings=fit.warnings,
        origin=fit.origin,
    )
