"""Curves that are a polynomial from each knot to the next."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from templfit.base.arrays import Array, Plain
from templfit.base.errors import InputError
from templfit.expression.jets import Numeric, plain

HIGHEST_ORDER = 9  # of an interpolation; ROOT's
_AT_KNOT = 1e-9  # of the width of a piece: a zero this close to its end is that end


class Pieces:
    """``coefficients`` [powers, pieces] are those of the distance from a piece's first knot. It is 0 outside."""

    def __init__(self, knots: Array, coefficients: Array) -> None:
        self.knots = knots
        self._coefficients = coefficients
        self._integrals = coefficients / np.arange(1, len(coefficients) + 1)[:, None]
        widths = np.diff(knots)
        self._below = np.append(0, np.cumsum(widths * polynomial.polyval(widths, self._integrals, tensor=False)))

    def _locate(self, x: Numeric) -> tuple[Array, Numeric]:
        piece = (self.knots.searchsorted(np.asarray(plain(x)), "right") - 1).clip(0, len(self.knots) - 2)
        return piece, x - self.knots[piece]

    def at(self, x: Numeric) -> Numeric:
        piece, offset = self._locate(x)
        is_inside = (x >= self.knots[0]) & (x <= self.knots[-1])
        height: Numeric = _horner(self._coefficients[:, piece], offset) * is_inside
        return height

    def below(self, x: Plain) -> Numeric:
        piece, offset = self._locate(np.clip(x, self.knots[0], self.knots[-1]))
        area: Numeric = self._below[piece] + offset * _horner(self._integrals[:, piece], offset)
        return area


def _horner(coefficients: Array, x: Numeric) -> Numeric:
    total: Numeric = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


class Stencils(NamedTuple):
    """From each centre of a bin to the next, the centres that the polynomial goes through."""

    knots: Array  # the centres, and both ends
    places: Array  # [pieces, order + 1]; beyond an end they are mirrored in it
    bins: Array  # whose height each place has


def stencils(edges: Array, order: int) -> Stencils:
    centres = (edges[:-1] + edges[1:]) / 2
    count = len(centres)
    if count <= order // 2 + order % 2:
        raise InputError(f"it has too few bins for interpolation of order {order}")
    places = np.concatenate([2 * edges[0] - centres[::-1], centres, 2 * edges[-1] - centres[::-1]])
    bins = np.pad(np.arange(count), count, "symmetric")
    nearest = np.arange(count - 1, 2 * count)[:, None] + np.arange(order + 1) - order // 2
    return Stencils(np.concatenate([edges[:1], centres, edges[-1:]]), places[nearest], bins[nearest])


def through_centres(edges: Array, heights: Array, order: int) -> Pieces:
    """It is 0 where its polynomials are negative."""
    knots, places, bins = stencils(edges, order)
    values = heights[bins]
    widths = np.diff(knots)
    zeros = [
        start + root.real
        for start, width, coefficients in zip(knots, widths, _fitted(knots, places, values).T, strict=False)
        for root in polynomial.polyroots(polynomial.polytrim(coefficients))
        if not root.imag and _AT_KNOT < root.real / width < 1 - _AT_KNOT
    ]
    cuts = np.union1d(knots, zeros)
    whole = knots.searchsorted(cuts[:-1], "right") - 1
    coefficients = _fitted(cuts, places[whole], values[whole])
    is_positive = polynomial.polyval(np.diff(cuts) / 2, coefficients, tensor=False) > 0
    return Pieces(cuts, coefficients * is_positive)


def _fitted(knots: Array, places: Array, values: Array) -> Array:
    """The coefficients of the polynomials through these points."""
    powers = np.arange(places.shape[1])
    units = np.ptp(places, axis=1)[:, None]
    offsets = (places - knots[:-1, None]) / units
    scaled = np.linalg.solve(offsets[..., None] ** powers, values[..., None])[..., 0]
    return np.transpose(scaled / units**powers)
