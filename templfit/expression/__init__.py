"""Formulas: one grammar, one tree and one printer, for models, file formats and selections of events."""

from templfit.expression.grammar import parse, quote, replace_names
from templfit.expression.operations import OPERATIONS
from templfit.expression.tformula import divides_integers, to_tformula
from templfit.expression.tree import Expression
from templfit.expression.vocabulary import CONSTANTS, constants_among

__all__ = [
    "CONSTANTS",
    "OPERATIONS",
    "Expression",
    "constants_among",
    "divides_integers",
    "parse",
    "quote",
    "replace_names",
    "to_tformula",
]
