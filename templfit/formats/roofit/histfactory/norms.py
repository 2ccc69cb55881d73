"""A FlexibleInterpVar as normsys modifiers."""

from typing import NamedTuple

import numpy as np

from templfit.expression import parse
from templfit.formats.roofit.histfactory.structure import MOST_POSITIVE_RATIO, NORM_INTERPOLATION
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.rootgraph.interpolation import NUMBER_SCHEMES, factor_formula
from templfit.model.effects import LOGARITHMIC, Scheme

_TRIAL_POINTS = 201  # between -1 and 1


class Norms(NamedTuple):
    """``nominal`` times a factor for each driver."""

    nominal: float
    drivers: list[Node]
    schemes: list[Scheme]
    lows: list[float]
    highs: list[float]


def norms_of(node: Node) -> Norms | None:
    """None unless it is such a product. ROOT sums additive variations, and keeps the total above 0."""
    if node.root_class != NORM_INTERPOLATION:
        return None
    members = node.members
    nominal = members.number("_nominal")
    drivers = node.arguments("_paramList")
    codes = members.array("_interpCode").tolist() if members.has("_interpCode") else [0] * len(drivers)
    if not nominal > 0 or not all(NUMBER_SCHEMES.get(code) in LOGARITHMIC for code in set(codes)):
        return None
    schemes = [NUMBER_SCHEMES[code] for code in codes]
    lows = (members.array("_low") / nominal).tolist()
    highs = (members.array("_high") / nominal).tolist()
    if not len(drivers) == len(schemes) == len(lows) == len(highs):
        return None
    if "polyexp" in schemes:
        extremes = [
            sides for sides in zip(lows, highs, strict=True) if max(sides) > MOST_POSITIVE_RATIO and min(sides) >= 0
        ]
        if members.number("_interpBoundary", 1.0) != 1 or any(_dips_below_zero(*sides) for sides in extremes):
            return None
    return Norms(nominal, drivers, schemes, lows, highs)


def _dips_below_zero(low: float, high: float) -> bool:
    factor = parse(factor_formula("polyexp", "t", low, high))
    return bool(np.asarray(factor.evaluate({"t": np.linspace(-1, 1, _TRIAL_POINTS)})).min() < 0)
