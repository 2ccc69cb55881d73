"""Formulas: one grammar, one tree and one printer, for models, file formats and selections of events."""

from templfit.expression.grammar import OPERATIONS, Expression, parse, quote, replace_names

__all__ = ["OPERATIONS", "Expression", "parse", "quote", "replace_names"]
