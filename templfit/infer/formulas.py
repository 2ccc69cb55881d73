"""Quantities that are formulas of the parameters."""

from collections.abc import Mapping

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, located
from templfit.expression import Expression, parse
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.parameters import Names


def compile_formulas(names: Names, texts: Mapping[str, str], named: Mapping[str, Expression]) -> Formulas:
    """``texts`` may use the parameters ``names`` and the model's ``named`` formulas."""
    formulas = Formulas(names, named)
    for number, (name, text) in enumerate(texts.items()):
        with located(f"derived quantity {name!r}"):
            expression = parse(text)
            if not expression.names:
                raise InputError("it uses no parameter")
            formulas.add(expression, number)
    return formulas


def slopes_at(formulas: Formulas, x: Array) -> tuple[Array, Array]:
    """The formulas' values at one point, and their Jacobian in their arguments."""
    with np.errstate(all="ignore"):
        values = formulas.values(x[None])[0]
        jacobian = formulas.derivatives(x[None], np.zeros((1, len(formulas))))[0][0]
    return values, jacobian
