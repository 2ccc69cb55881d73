"""The errors of formulas of a fit's parameters, to first order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.tables import Table, value_and_error
from templfit.expression import parse
from templfit.infer.fit import FitResult
from templfit.infer.formulas import compile_formulas, slopes_at
from templfit.infer.result import Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DerivedResult(Result):
    """A quantity that depends on a parameter without an error has the error NaN."""

    kind = "derived"
    values: Mapping[str, float]
    errors: Mapping[str, float]
    covariance: Array  # in the order of the values

    def tables(self) -> Iterator[Table]:
        rows = [(name, *value_and_error(value, self.errors[name])) for name, value in self.values.items()]
        yield Table("Derived quantities", ["name", "value", "error"], rows)


def propagate(fit: FitResult, derived: Mapping[str, str]) -> DerivedResult:
    """Formulas of a fit's parameters, with errors to first order.

    Args:
        fit: From ``templfit.fit``.
        derived: Formulas by name, such as {"ratio": "mu_a / mu_b"}. They may use the model's named formulas.

    >>> model = templfit.load("examples/search.json").model()
    >>> error = templfit.propagate(templfit.fit(model), {"ratio": "norm_top / norm_w"}).errors["ratio"]
    """
    named = {name: parse(text) for name, text in fit.formulas.items()}
    formulas = compile_formulas(fit.values.names, derived, named)
    values, jacobian = slopes_at(formulas, fit.values.array)
    block = fit.covariance.block(formulas.arguments, formulas.arguments)
    finite_jacobian = np.nan_to_num(jacobian)
    covariance = finite_jacobian @ np.nan_to_num(block) @ finite_jacobian.T

    # A parameter without an error spoils only the quantities that depend on it.
    has_no_error = np.isnan(block.diagonal())
    unknown = (jacobian[:, has_no_error] != 0).any(axis=1) | np.isnan(values)
    covariance[unknown] = np.nan
    covariance[:, unknown] = np.nan
    return DerivedResult(
        values=dict(zip(derived, values.tolist(), strict=True)),
        errors=dict(zip(derived, np.sqrt(covariance.diagonal()).tolist(), strict=True)),
        covariance=covariance,
        settings={**fit.settings, "derived": dict(derived)},
        warnings=fit.warnings,
        origin=fit.origin,
    )
