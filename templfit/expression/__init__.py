"""Formulas: one grammar, one tree and one printer, for models, file formats and selections of events."""

from templfit.expression.grammar import constant_formulas, parse, quote, replace_names
from templfit.expression.operations import OPERATIONS
from templfit.expression.tformula import divides_integers, to_tformula
from templfit.expression.tree import Expression
from templfit.expression.vocabulary import CONSTANTS, constants_among

__all__ = [
    "CONSTANTS",
    "OPERATIONS",
    "Expression",
    "constant_formulas",
    "constants_among",
    "divides_integers",
    "parse",
    "quote",
    "replace_names",
    "to_tformula",
]
