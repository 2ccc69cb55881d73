"""A cubic spline in the basis of B-splines, as it serves for the acceptance of a decay time."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import increasing
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.shape import Arguments, Shape
from templfit.model.pdfs.terms import Argument

DEGREE = 3
MOST_KNOTS = 200  # The table of the basis grows with their square.


class Pieces(NamedTuple):
    """A polynomial before the first knot, between each two, and after the last; in the distance from its origin."""

    knots: Array
    weighted_tables: Sequence[tuple[Numeric, Array]]  # to be summed; each is [powers, pieces]

    @property
    def origins(self) -> Array:
        return np.append(self.knots[0], self.knots)

    def at(self, x: Numeric) -> Numeric:
        piece = np.searchsorted(self.knots, plain(x), "right")
        distance = x - self.origins[piece]
        total: Numeric = 0.0
        for weight, table in self.weighted_tables:
            value: Numeric = table[-1][piece]
            for row in table[-2::-1]:
                value = value * distance + row[piece]
            total = total + weight * value
        return total

    def integrated(self) -> "Pieces":
        """The integral from the first knot on."""
        return Pieces(self.knots, [(weight, self._integrated(table)) for weight, table in self.weighted_tables])

    def _integrated(self, table: Array) -> Array:
        powers = np.arange(1, len(table) + 1)[:, None]
        raised = table / powers
        areas = (raised[:, :-1] * np.diff(self.origins) ** powers).sum(axis=0)
        return np.vstack([np.append(0, areas.cumsum()), raised])


class Spline(Shape):
    """Cubic B-splines on the ``knots``, times two more ``coefficients`` than there are knots.

    It equals the first and the last coefficient at the outer knots, and goes on straight beyond them.
    """

    kind = "spline"

    knots: Sequence[float]
    coefficients: Sequence[Argument]

    def check(self) -> None:
        count = len(increasing(self.knots, "the knots"))
        require(count <= MOST_KNOTS, f"it has more knots than the limit of {MOST_KNOTS}")
        wanted = count + DEGREE - 1
        require(len(self.coefficients) == wanted, f"{count} knots need {wanted} coefficients")

    @cached_property
    def _basis(self) -> Array:
        return _basis_tables(np.array(self.knots, float))

    def pieces(self, a: Arguments) -> Pieces:
        """The coefficients that are plain numbers share one table."""
        numbers = [value if isinstance(value, float) else 0.0 for value in a.coefficients]
        pairs = zip(a.coefficients, self._basis, strict=True)
        others = [(value, table) for value, table in pairs if not isinstance(value, float)]
        return Pieces(np.array(self.knots, float), [(1.0, np.tensordot(numbers, self._basis, 1)), *others])

    def shape(self, x: Numeric, a: Arguments) -> Numeric:
        return self.pieces(a).at(x)

    def primitive(self, x: Plain, a: Arguments) -> Numeric:
        return self.pieces(a).integrated().at(x)

    def kinks(self, a: Arguments) -> Sequence[float]:
        return self.knots

    def may_be_negative(self, scope: Scope) -> bool:
        """Between the knots it is a mean of its coefficients, and beyond them it is straight."""
        if self.axis is None or self.observables != {self.axis}:
            return True
        a = self.values(scope)
        ends = [self.shape(end, a) for end in scope.span(self.axis)]
        return any(plain(value) < 0 for value in (*a.coefficients, *ends))


def _basis_tables(knots: Array) -> Array:
    """[B-splines, powers, pieces], by the recurrence of Cox and de Boor."""
    padded = np.pad(knots, DEGREE, "edge")
    starts = knots[:-1]
    tables = np.zeros((len(padded) - 1, DEGREE + 1, len(starts)))
    tables[DEGREE:-DEGREE, 0] = np.eye(len(starts))
    for degree in range(1, DEGREE + 1):
        lows = padded[:-degree, None, None]
        widths = padded[degree:, None, None] - lows
        times_x = np.roll(tables, 1, axis=1) + (starts - lows) * tables
        rising = times_x / np.where(widths > 0, widths, 1.0)
        tables = rising[:-1] + (tables - rising)[1:]
    before = np.zeros((len(tables), DEGREE + 1))
    before[:, :2] = tables[:, :2, 0]
    after = np.zeros_like(before)
    after[-1, 0] = 1
    after[-2:, 1] = np.array([-DEGREE, DEGREE]) / (knots[-1] - knots[-2])
    return np.dstack([before, tables, after])
