"""A RooTFnBinding whose TF1 is a formula."""

import re

from templfit.base.errors import InputError, shorten
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.roofit.translation.formulas import with_terms
from templfit.formats.roofit.translation.functions import Functions, number

_COORDINATES = "xyzt"
_SYMBOL = re.compile(r"\bx\[(?P<position>\d)\]|\[(?P<parameter>[^\]]*)\]|(?<![\w.:])(?P<coordinate>[xyzt])\b(?!\()")


def bound_function(node: Node, functions: Functions) -> str:
    """The parameters that it does not bind keep the TF1's values."""
    function = node.members.part("_func")
    stored = function.optional("fFormula")
    if stored is None:
        raise InputError("its TF1 is compiled code or a table, and not a formula")
    if function.flag("fNormalized", False):
        raise InputError("a TF1 that is normalised ('fNormalized') is not supported")
    coordinates = functions.arguments(node, "_olist")
    bound = functions.arguments(node, "_plist")
    parameters = [*bound, *map(number, stored.array("fClingParameters")[len(bound) :])]
    positions = stored.by_name("fParams", int)
    written = stored.text("fFormula")

    def by_position(symbol: re.Match[str]) -> str:
        if symbol["parameter"] is None:
            position = int(symbol["position"] or _COORDINATES.index(symbol["coordinate"]))
            if position < len(coordinates):
                return f"@{position}"
        elif symbol["parameter"] in positions:
            return f"@{len(coordinates) + positions[symbol['parameter']]}"
        raise InputError(f"nothing is bound to {symbol[0]!r} in its formula {shorten(written)!r}")

    return with_terms(node, _SYMBOL.sub(by_position, written), [*coordinates, *parameters], functions)
