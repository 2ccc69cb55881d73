"""The curves that a RooSpline1D draws through its points, as GSL defines them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, listing
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.rootgraph.terms import term

_MOST_POLYNOMIAL_POINTS = 50  # Far fewer already leave no digits.


@dataclass(frozen=True, eq=False)
class Spline:
    """``pieces[piece, power]`` has the coefficients around the start of each piece."""

    knots: Array
    pieces: Array

    def require_inside(self, name: str, value: float) -> None:
        if not self.knots[0] <= value <= self.knots[-1]:
            raise InputError(f"its points run from {self.knots[0]:g} to {self.knots[-1]:g}, but {name} is {value:g}")

    def text(self, x: str, define: Callable[[str], str]) -> str:
        """The first value, and the rise over each piece up to x. Beyond the points it keeps its last value.

        Each stretch is a difference, so that the slope at a knot counts once whichever piece takes it.
        """
        beyond = [define(f"max({x} - {term(knot)}, 0)") for knot in self.knots]
        rises = []
        for start, end, coefficients in zip(beyond, beyond[1:], self.pieces.tolist(), strict=False):
            stretch = define(f"{start} - {end}")
            powers = enumerate(coefficients[1:], 1)
            rises += [f"{term(coefficient)} * {stretch}^{power}" for power, coefficient in powers if coefficient]
        return " + ".join([term(self.pieces[0, 0]), *rises])


def spline_of(node: Node) -> Spline:
    return spline_through(node.members.text("type_"), node.members.array("x_"), node.members.array("y_"))


def spline_through(kind: str, knots: Array, values: Array) -> Spline:
    if kind not in _KINDS:
        raise InputError(f"its type {kind!r} is none of {listing(list(_KINDS))}")
    fewest, through = _KINDS[kind]
    are_usable = len(knots) == len(values) >= fewest and np.isfinite([knots, values]).all()
    if not are_usable or (np.diff(knots) <= 0).any():
        raise InputError(f"a spline of type {kind} needs at least {fewest} finite points, in increasing order")
    return through(knots, values)


def _linear(knots: Array, values: Array) -> Spline:
    return Spline(knots, np.column_stack([values[:-1], np.diff(values) / np.diff(knots)]))


def _polynomial(knots: Array, values: Array) -> Spline:
    if len(knots) > _MOST_POLYNOMIAL_POINTS:
        raise InputError(f"a polynomial through {len(knots)} points is past the limit of {_MOST_POLYNOMIAL_POINTS}")
    from scipy.interpolate import KroghInterpolator

    slopes = KroghInterpolator(knots, values).derivatives(knots[:-1])
    factorials = np.cumprod([1.0, *range(1, len(knots))])
    return Spline(knots, slopes.T / factorials)


def _natural(knots: Array, values: Array) -> Spline:
    """Solved here, since importing SciPy's splines takes longer than reading most workspaces."""
    widths = np.diff(knots)
    chords = np.diff(values) / widths
    # The tridiagonal equations for half the second derivative, which is 0 at both ends.
    diagonal = (2 * (widths[:-1] + widths[1:])).tolist()
    right = (3 * np.diff(chords)).tolist()
    for row in range(1, len(diagonal)):
        ratio = widths[row] / diagonal[row - 1]
        diagonal[row] -= ratio * widths[row]
        right[row] -= ratio * right[row - 1]
    bends = np.zeros(len(knots))
    for row in reversed(range(len(diagonal))):
        bends[row + 1] = (right[row] - widths[row + 1] * bends[row + 2]) / diagonal[row]
    starts = chords - widths * (2 * bends[:-1] + bends[1:]) / 3
    return _cubics(knots, values, starts, starts + widths * (bends[:-1] + bends[1:]))


def _periodic(knots: Array, values: Array) -> Spline:
    """The slopes repeat, even if the last value is not the first."""
    from scipy.interpolate import CubicSpline

    trend = (values[-1] - values[0]) / (knots[-1] - knots[0])
    level = np.append((values - trend * (knots - knots[0]))[:-1], values[0])
    slopes = CubicSpline(knots, level, bc_type="periodic")(knots, 1) + trend
    return _cubics(knots, values, slopes[:-1], slopes[1:])


def _akima(knots: Array, values: Array) -> Spline:
    chords = np.diff(values) / np.diff(knots)
    before = chords[0] + (chords[0] - chords[1]) * np.array([2, 1])
    after = chords[-1] + (chords[-1] - chords[-2]) * np.array([1, 2])
    return _from_chords(knots, values, np.concatenate([before, chords, after]))


def _periodic_akima(knots: Array, values: Array) -> Spline:
    return _from_chords(knots, values, np.pad(np.diff(values) / np.diff(knots), 2, mode="wrap"))


def _from_chords(knots: Array, values: Array, chords: Array) -> Spline:
    """Akima's slopes, from two chords on each side of a knot. A piece that starts without weights is straight."""
    turns = np.abs(np.diff(chords))
    weights = turns[:-2] + turns[2:]
    has_weights = weights > 0
    slopes = (turns[2:] * chords[1:-2] + turns[:-2] * chords[2:-1]) / np.where(has_weights, weights, 1.0)
    starts = np.where(has_weights[:-1], slopes[:-1], chords[2:-2])
    ends = np.where(has_weights[:-1] & has_weights[1:], slopes[1:], chords[2:-2])
    return _cubics(knots, values, starts, ends)


def _cubics(knots: Array, values: Array, starts: Array, ends: Array) -> Spline:
    """From the slopes at the start and the end of each piece."""
    widths = np.diff(knots)
    chords = np.diff(values) / widths
    squares = (3 * chords - 2 * starts - ends) / widths
    cubes = (starts + ends - 2 * chords) / widths**2
    return Spline(knots, np.column_stack([values[:-1], starts, squares, cubes]))


# With the fewest points that GSL takes.
_KINDS: dict[str, tuple[int, Callable[[Array, Array], Spline]]] = {
    "LINEAR": (2, _linear),
    "POLYNOMIAL": (3, _polynomial),
    "CSPLINE": (3, _natural),
    "CSPLINE_PERIODIC": (2, _periodic),
    "AKIMA": (5, _akima),
    "AKIMA_PERIODIC": (5, _periodic_akima),
}
