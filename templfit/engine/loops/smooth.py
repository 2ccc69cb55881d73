"""The smooth functions of formulas, and their first two derivatives."""

from math import (
    acos,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cbrt,
    cos,
    cosh,
    erf,
    erfc,
    exp,
    expm1,
    gamma,
    hypot,
    lgamma,
    log,
    log1p,
    log2,
    log10,
    pow,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
)

from templfit.engine.loops.codes import BEND_AA, BEND_AB, BEND_BB, Code
from templfit.engine.native import Vector, native

_OFF_ZERO = 1e-40  # keeps the slope of a root finite at 0, as for jets
_PI = 3.141592653589793
_SERIES_START = 20.0  # From here on, the series of the digamma function and its slope are exact to 1e-15.


@native
def smooth_value(code: int, x: float, y: float) -> float:
    if code == Code.DIVIDE:
        return x / y
    if code == Code.POW:
        return pow(x, y)
    if code == Code.HYPOT:
        return hypot(x, y)
    if code == Code.ATAN2:
        return atan2(x, y)
    if code == Code.SQRT:
        return sqrt(x)
    if code == Code.CBRT:
        return cbrt(x)
    if code == Code.EXP:
        return exp(x)
    if code == Code.EXPM1:
        return expm1(x)
    if code == Code.LOG:
        return log(x)
    if code == Code.LOG2:
        return log2(x)
    if code == Code.LOG10:
        return log10(x)
    if code == Code.LOG1P:
        return log1p(x)
    if code == Code.SIN:
        return sin(x)
    if code == Code.COS:
        return cos(x)
    if code == Code.TAN:
        return tan(x)
    if code == Code.ASIN:
        return asin(x)
    if code == Code.ACOS:
        return acos(x)
    if code == Code.ATAN:
        return atan(x)
    if code == Code.SINH:
        return sinh(x)
    if code == Code.COSH:
        return cosh(x)
    if code == Code.TANH:
        return tanh(x)
    if code == Code.ASINH:
        return asinh(x)
    if code == Code.ATANH:
        return atanh(x)
    if code == Code.ERF:
        return erf(x)
    if code == Code.ERFC:
        return erfc(x)
    if code == Code.FREQ:
        return erfc(-x / sqrt(2.0)) / 2
    if code == Code.TGAMMA:
        return gamma(x)
    return lgamma(x)


@native
def is_logarithm(code: int) -> bool:
    """Its bend is stored times x, since the square of a tiny x would underflow."""
    return code in (Code.LOG, Code.LOG2, Code.LOG10)


@native
def differentiate_binary(code: int, a: float, b: float, value: float, partials: Vector, bends: Vector) -> None:
    if code == Code.DIVIDE:
        partials[0] = 1 / b
        partials[1] = -value / b
        bends[BEND_AB] = -partials[0] / b
        bends[BEND_BB] = -2 * partials[1] / b
    elif code == Code.POW:
        base = _OFF_ZERO if a == 0 else a
        lower_power = pow(base, b - 1)
        logarithm = log(base)
        partials[0] = b * lower_power
        partials[1] = value * logarithm
        bends[BEND_AA] = (b - 1) * partials[0] / base
        bends[BEND_AB] = lower_power * (1 + b * logarithm)
        bends[BEND_BB] = partials[1] * logarithm
    elif code == Code.HYPOT:
        length = sqrt(a * a + b * b + _OFF_ZERO)
        partials[0] = a / length
        partials[1] = b / length
        bends[BEND_AA] = (1 - partials[0] * partials[0]) / length
        bends[BEND_AB] = -partials[0] * partials[1] / length
        bends[BEND_BB] = (1 - partials[1] * partials[1]) / length
    else:
        square = max(a * a + b * b, _OFF_ZERO)
        partials[0] = b / square
        partials[1] = -a / square
        bends[BEND_AA] = 2 * partials[0] * partials[1]
        bends[BEND_AB] = partials[1] * partials[1] - partials[0] * partials[0]
        bends[BEND_BB] = -bends[BEND_AA]


@native
def differentiate_unary(code: int, x: float, value: float, partials: Vector, bends: Vector) -> None:
    slope = _slope(code, x, value)
    partials[0] = slope
    bends[BEND_AA] = _bend(code, x, value, slope)


@native
def _slope(code: int, x: float, value: float) -> float:
    if code == Code.SQRT:
        return 0.5 / sqrt(x + _OFF_ZERO)
    if code == Code.CBRT:
        return 1 / (3 * (value + _OFF_ZERO) * (value + _OFF_ZERO))
    if code == Code.EXP:
        return value
    if code == Code.EXPM1:
        return value + 1
    if code == Code.LOG:
        return 1 / x
    if code == Code.LOG2:
        return 1 / (x * log(2.0))
    if code == Code.LOG10:
        return 1 / (x * log(10.0))
    if code == Code.LOG1P:
        return 1 / (1 + x)
    if code == Code.SIN:
        return cos(x)
    if code == Code.COS:
        return -sin(x)
    if code == Code.TAN:
        return 1 + value * value
    if code == Code.ASIN:
        return 1 / sqrt(1 - x * x)
    if code == Code.ACOS:
        return -1 / sqrt(1 - x * x)
    if code == Code.ATAN:
        return 1 / (1 + x * x)
    if code == Code.SINH:
        return cosh(x)
    if code == Code.COSH:
        return sinh(x)
    if code == Code.TANH:
        return 1 - value * value
    if code == Code.ASINH:
        return 1 / sqrt(1 + x * x)
    if code == Code.ATANH:
        return 1 / (1 - x * x)
    if code == Code.ERF:
        return 2 / sqrt(_PI) * exp(-x * x)
    if code == Code.ERFC:
        return -2 / sqrt(_PI) * exp(-x * x)
    if code == Code.FREQ:
        return exp(-x * x / 2) / sqrt(2 * _PI)
    if code == Code.TGAMMA:
        return value * _digamma(x)
    return _digamma(x)


@native
def _bend(code: int, x: float, value: float, slope: float) -> float:
    if is_logarithm(code):
        return -slope
    if code == Code.SQRT:
        return -2 * slope * slope * slope
    if code == Code.CBRT:
        return -2 * slope * slope / (value + _OFF_ZERO)
    if code in (Code.EXP, Code.EXPM1):
        return slope
    if code == Code.LOG1P:
        return -slope * slope
    if code in (Code.SIN, Code.COS):
        return -value
    if code == Code.TAN:
        return 2 * value * slope
    if code in (Code.ASIN, Code.ACOS):
        return x * slope * slope * slope
    if code == Code.ATAN:
        return -2 * x * slope * slope
    if code in (Code.SINH, Code.COSH):
        return value
    if code == Code.TANH:
        return -2 * value * slope
    if code == Code.ASINH:
        return -x * slope * slope * slope
    if code == Code.ATANH:
        return 2 * x * slope * slope
    if code in (Code.ERF, Code.ERFC):
        return -2 * x * slope
    if code == Code.FREQ:
        return -x * slope
    if code == Code.TGAMMA:
        return slope * _digamma(x) + value * _trigamma(x)
    return _trigamma(x)


@native
def _digamma(x: float) -> float:
    """By reflection, recurrence and the asymptotic series."""
    if x < 0:
        return _digamma(1 - x) - _PI / tan(_PI * x)
    total = 0.0
    while x < _SERIES_START:
        total -= 1 / x
        x += 1
    t = 1 / (x * x)
    return total + log(x) - 0.5 / x - t * (1.0 / 12 - t * (1.0 / 120 - t * (1.0 / 252 - t * (1.0 / 240 - t / 132))))


@native
def _trigamma(x: float) -> float:
    if x < 0:
        pole = _PI / sin(_PI * x)
        return pole * pole - _trigamma(1 - x)
    total = 0.0
    while x < _SERIES_START:
        total += 1 / (x * x)
        x += 1
    t = 1 / (x * x)
    return total + t / 2 + (1 + t * (1.0 / 6 - t * (1.0 / 30 - t * (1.0 / 42 - t * (1.0 / 30 - t * 5 / 66))))) / x
