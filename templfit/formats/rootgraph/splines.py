"""ROOT's splines as formulas: the first piece, and from each further knot on the change of the highest term."""

import math

import numpy as np

from templfit.base.arrays import Array
from templfit.formats.rootgraph.terms import term

_QUINTIC = 5


def cubic_spline(x: str, knots: Array, values: Array) -> str:
    """TSpline3, whose first two and last two pieces are each one cubic."""
    from scipy.interpolate import CubicSpline

    return _from_pieces(x, knots[:-1], CubicSpline(knots, values).c)


def quintic_spline(x: str, knots: Array, values: Array) -> str:
    """TSpline5, whose third and fourth derivatives vanish at the ends. Above the last knot it is a parabola."""
    from scipy.interpolate import make_interp_spline

    natural = [(3, 0.0), (4, 0.0)]
    ends = (natural, natural)
    spline = make_interp_spline(knots, values, k=_QUINTIC, bc_type=ends)  # type: ignore[arg-type]  # a wrong stub
    pieces = np.array([spline(knots, nu=power) / math.factorial(power) for power in range(_QUINTIC, -1, -1)])
    pieces[0, -1] = 0.0
    return _from_pieces(x, knots, pieces)


def _from_pieces(x: str, starts: Array, pieces: Array) -> str:
    """``pieces[power, piece]`` has the coefficients around each start, from the highest power down."""
    text = "0"
    for coefficient in pieces[:, 0]:
        text = f"({text}) * ({x} - {term(starts[0])}) + {term(coefficient)}"
    degree = len(pieces) - 1
    for knot, change in zip(starts[1:], np.diff(pieces[0]), strict=True):
        text += f" + {term(change)} * max({x} - {term(knot)}, 0)^{degree}"
    return text
