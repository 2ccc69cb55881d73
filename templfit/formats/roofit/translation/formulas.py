"""The formulas that a workspace stores as text."""

import re

from templfit.base.errors import InputError, shorten
from templfit.expression import divides_integers, parse
from templfit.formats.roofit.stored.nodes import Category, Node
from templfit.formats.roofit.translation.functions import Functions, number
from templfit.formats.rootformulas import INTEGER_DIVISION, with_named_arguments
from templfit.formats.rootgraph.graph import names_of, substituted


def formula(node: Node, functions: Functions) -> str:
    """That of a RooFormulaVar or a RooGenericPdf."""
    arguments = node.arguments("_actualVars")
    written = _by_position(node.members.text("_formExpr"), arguments)
    return with_terms(node, written, list(map(functions.term, arguments)), functions)


def with_terms(node: Node, written: str, terms: list[str], functions: Functions) -> str:
    """A formula of a node, with terms in the places of ``@0`` or ``x[0]``."""
    places = [f"argument {position}" for position in range(len(terms))]
    text = with_named_arguments(written, places)
    if unknown := set(names_of(text)).difference(places):
        raise InputError(f"its formula {shorten(written)!r} uses {min(unknown)!r}, which is not among its arguments")
    if divides_integers(parse(text)):
        functions.oddities.append(f"{node!r}: {INTEGER_DIVISION}")
    return substituted(text, dict(zip(places, terms, strict=True)))


def _by_position(text: str, arguments: list[Node]) -> str:
    """With ``@0`` for a name, which may be any text, and with the index for a state such as ``tag::B0``."""
    replacements = {}
    for position, argument in enumerate(arguments):
        if not argument.name[:1].isdigit() and not argument.name.startswith(("-", ".")):  # Those read as numbers.
            replacements[argument.name] = f"@{position}"
        if isinstance(argument, Category):
            replacements |= {f"{argument.name}::{label}": number(index) for label, index in argument.states.items()}
    present = sorted((name for name in replacements if name and name in text), key=len, reverse=True)
    if not present:
        return text
    pattern = rf"(?<![\w@.])(?<!::)(?:{'|'.join(map(re.escape, present))})(?![\w\[(]|::)"
    return re.sub(pattern, lambda match: replacements[match[0]], text)
