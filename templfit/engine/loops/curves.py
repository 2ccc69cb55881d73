"""Curves of one variable x, each a polynomial where |x| < radius and a straight line on each side.

``terms`` has a row for each term and a column for each curve, so that curves are evaluated side by side. With
u = x / radius, the terms inside are 1 and x u^0 to x u^5; so a slope does not depend on the radius. Then come 1 and x
on the left, and on the right.
"""

from templfit.engine.loops.vectors import copy, fill
from templfit.engine.native import Vector, native

CURVE_TERMS = 11
_LEFT = 7
_RIGHT = 9


@native
def is_inside(x: float, radius: float) -> bool:
    return abs(x) < radius


@native
def curve_values(values: Vector, terms: Vector, count: int, x: float, radius: float) -> None:
    if not is_inside(x, radius):
        line = terms[(_RIGHT if x >= radius else _LEFT) * count :]
        for k in range(count):
            values[k] = line[k] + x * line[count + k]
        return
    u = x / radius
    for k in range(count):
        high = terms[4 * count + k] + u * (terms[5 * count + k] + u * terms[6 * count + k])
        values[k] = terms[k] + x * (
            terms[count + k] + u * (terms[2 * count + k] + u * (terms[3 * count + k] + u * high))
        )


@native
def curve_derivatives(slopes: Vector, bends: Vector, terms: Vector, count: int, x: float, radius: float) -> None:
    if not is_inside(x, radius):
        line = terms[(_RIGHT if x >= radius else _LEFT) * count :]
        copy(slopes, line[count:], count)
        fill(bends, 0.0, count)
        return
    per_radius = 1 / radius
    u = x * per_radius
    for k in range(count):
        linear = terms[count + k]
        square = terms[2 * count + k]
        cube = terms[3 * count + k]
        fourth = terms[4 * count + k]
        fifth = terms[5 * count + k]
        sixth = terms[6 * count + k]
        slopes[k] = linear + u * (2 * square + u * (3 * cube + u * (4 * fourth + u * (5 * fifth + u * 6 * sixth))))
        bends[k] = per_radius * (2 * square + u * (6 * cube + u * (12 * fourth + u * (20 * fifth + u * 30 * sixth))))
