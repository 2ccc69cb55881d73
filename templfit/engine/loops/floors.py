"""max(value, floor) with its corner rounded over a width, which may be 0; and its derivatives."""

from math import hypot, inf

from templfit.engine.native import native


@native
def _is_sharp(floor: float, width: float) -> bool:
    return width == 0 or floor == -inf


@native
def _lift(gap: float, width: float) -> float:
    """How far the rounded corner lies above the sharp one."""
    return 2 * width * width / (hypot(gap, 2 * width) + abs(gap))


@native
def floored(value: float, floor: float, width: float) -> float:
    sharp = floor if value < floor else value
    return sharp if _is_sharp(floor, width) else sharp + _lift(value - floor, width)


@native
def floor_slope(value: float, floor: float, width: float) -> float:
    rounding = 0.0 if _is_sharp(floor, width) else _lift(value - floor, width) / hypot(value - floor, 2 * width)
    return 1 - rounding if value > floor else rounding


@native
def floor_bend(value: float, floor: float, width: float) -> float:
    if _is_sharp(floor, width):
        return 0.0
    root = hypot(value - floor, 2 * width)
    return 2 * (width / root) * (width / root) / root
