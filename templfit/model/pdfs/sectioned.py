"""The base of shapes whose norm has no formula that the engine can run, but which are smooth between known places."""

from functools import cache
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, linear, plain
from templfit.model.pdfs.quadrature import GAUSS, LOBATTO, TOLERANCE
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.shape import Arguments, Shape
from templfit.model.pdfs.special import is_number

_PANELS = 8  # in each section


class Sections(NamedTuple):
    """From each of the rising ``borders`` to the next, a shape is smooth in asinh((x - origin) / scale).

    It is 0 outside them. A border needs its derivatives only if the slope of the shape jumps there.
    """

    origin: Numeric
    scale: Numeric
    borders: list[Numeric]


class _Rule(NamedTuple):
    """The nodes of a Gauss rule and of a Lobatto rule in all sections."""

    shares: Array  # [borders, nodes]: what each border adds to the place of a node
    signs: Array  # and to the length of its section
    weights: Array  # of the Gauss rule
    differences: Array  # from the weights of the Lobatto rule


@cache
def _rule(borders: int) -> _Rule:
    places = (np.arange(_PANELS)[:, None] + np.append(GAUSS[0], LOBATTO[0])).ravel() / _PANELS
    starts = np.eye(borders, borders - 1)
    ends = np.eye(borders, borders - 1, -1)
    panels = _PANELS * (borders - 1)
    return _Rule(
        shares=np.kron(starts, 1 - places) + np.kron(ends, places),
        signs=np.kron(ends - starts, np.ones(len(places))),
        weights=np.tile(np.append(GAUSS[1], 0 * LOBATTO[1]), panels) / _PANELS,
        differences=np.tile(np.append(GAUSS[1], -LOBATTO[1]), panels) / _PANELS,
    )


class SectionedShape(Shape):
    """Its nodes move with the parameters, so one trace serves a whole fit. Where they fall short, panels are split."""

    def sections(self, low: Numeric, high: Numeric, a: Arguments) -> Sections:
        """Those that cover a range."""
        raise NotImplementedError

    def closed_form(self, scope: Scope, box: Box) -> Numeric | None:
        if not self._is_separable or box.keys() != {self.axis} or scope.observables[str(self.axis)].states:
            return None
        low, high = box[str(self.axis)]
        a = self.values(scope)
        if not all(map(is_number, [low, high, *vars(a).values()])):
            return None
        origin, scale, borders = self.sections(low, high, a)
        rule = _rule(len(borders))
        angles = [fn.arcsinh((fn.minimum(fn.maximum(border, low), high) - origin) / scale) for border in borders]
        nodes = sum(angle * share for angle, share in zip(angles, rule.shares, strict=True))
        lengths = sum(angle * sign for angle, sign in zip(angles, rule.signs, strict=True))
        heights = self.shape(origin + scale * fn.sinh(nodes), a) * (scale * fn.cosh(nodes) * lengths)
        area = linear(lambda values: np.dot(values, rule.weights), heights)
        error = np.dot(plain(heights), rule.differences)
        return area if abs(error) <= TOLERANCE * plain(area) else None
