"""The elementary operations of formulas. Each is written with NumPy's protocols, so it also takes jets."""

import operator
from collections.abc import Callable
from enum import Enum, auto
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from templfit.base.arrays import Plain


class Course(Enum):
    """How a result follows each argument, which tells a fit where to look for other minima."""

    MONOTONIC = auto()
    TURNS = auto()  # it can take a value twice
    STEPS = auto()  # it can jump, so that its slope does not show what lies beyond


class Operation(NamedTuple):
    arity: int
    function: Callable[..., Any]  # gives what it takes: numbers, arrays, or what stands in for them
    in_root: str  # the sign or the function's name in TFormula
    course: Course = Course.MONOTONIC


def _lazily(module: str, name: str) -> Callable[..., Plain]:
    """Reading a file should not cost the import of SciPy."""
    return lambda *arguments: getattr(import_module(module), name)(*arguments)


def _special(name: str) -> Callable[..., Plain]:
    return _lazily("scipy.special", name)


def _truth(sign: str, test: Callable[..., Plain], arity: int = 2) -> Operation:
    return Operation(arity, lambda *arguments: test(*arguments) * 1.0, sign, Course.STEPS)


def _on_bits(sign: str, function: Callable[..., Plain], arity: int = 2) -> Operation:
    def on_whole_parts(*arguments: Plain) -> Plain:
        wholes = np.broadcast_arrays(*(np.asarray(np.trunc(item)) for item in arguments))
        result = function(*(whole.astype(np.int64) for whole in wholes))
        return np.where(np.isfinite(wholes).all(axis=0), result, np.nan)[()]

    return Operation(arity, on_whole_parts, sign, Course.STEPS)


def _choose(condition: Plain, if_true: Plain, if_false: Plain) -> Plain:
    chosen: Plain = np.where(condition, if_true, if_false)
    return chosen * 1.0  # An array without dimensions becomes a number.


def _voigt(x: Plain, sigma: Plain, width: Plain) -> Plain:
    scale = sigma * np.sqrt(2)
    profile: Plain = _special("wofz")((x + width * 0.5j) / scale).real / (scale * np.sqrt(np.pi))
    return profile


ORDERINGS = ("<", "<=", ">", ">=")
TRUTHS = (*ORDERINGS, "==", "!=", "&&", "||", "!")  # these give 0 or 1
BIT_OPERATIONS = ("&", "|", "<<", ">>", "~")

OPERATIONS: dict[str, Operation] = {
    "+": Operation(2, operator.add, "+"),
    "-": Operation(2, operator.sub, "-"),
    "*": Operation(2, operator.mul, "*"),
    "/": Operation(2, operator.truediv, "/"),
    "negative": Operation(1, operator.neg, "-"),
    "<": _truth("<", np.less),
    "<=": _truth("<=", np.less_equal),
    ">": _truth(">", np.greater),
    ">=": _truth(">=", np.greater_equal),
    "==": _truth("==", np.equal),
    "!=": _truth("!=", np.not_equal),
    "&&": _truth("&&", np.logical_and),
    "||": _truth("||", np.logical_or),
    "!": _truth("!", np.logical_not, arity=1),
    "?:": Operation(3, _choose, "?:"),
    "&": _on_bits("&", np.bitwise_and),
    "|": _on_bits("|", np.bitwise_or),
    "<<": _on_bits("<<", np.left_shift),
    ">>": _on_bits(">>", np.right_shift),
    "~": _on_bits("~", np.invert, arity=1),
    "floor": Operation(1, np.floor, "floor", Course.STEPS),
    "ceil": Operation(1, np.ceil, "ceil", Course.STEPS),
    "trunc": Operation(1, np.trunc, "std::trunc", Course.STEPS),
    "rint": Operation(1, np.rint, "std::rint", Course.STEPS),
    "fmod": Operation(2, np.fmod, "std::fmod", Course.STEPS),
    "abs": Operation(1, np.abs, "abs", Course.TURNS),
    "min": Operation(2, np.minimum, "min", Course.TURNS),
    "max": Operation(2, np.maximum, "max", Course.TURNS),
    "pow": Operation(2, np.power, "pow", Course.TURNS),
    "hypot": Operation(2, np.hypot, "std::hypot", Course.TURNS),
    "sqrt": Operation(1, np.sqrt, "sqrt"),
    "cbrt": Operation(1, np.cbrt, "std::cbrt"),
    "exp": Operation(1, np.exp, "exp"),
    "expm1": Operation(1, np.expm1, "std::expm1"),
    "log": Operation(1, np.log, "log"),
    "log2": Operation(1, np.log2, "std::log2"),
    "log10": Operation(1, np.log10, "log10"),
    "log1p": Operation(1, np.log1p, "std::log1p"),
    "sin": Operation(1, np.sin, "sin", Course.TURNS),
    "cos": Operation(1, np.cos, "cos", Course.TURNS),
    "tan": Operation(1, np.tan, "tan", Course.TURNS),
    "asin": Operation(1, np.asin, "asin"),
    "acos": Operation(1, np.acos, "acos"),
    "atan": Operation(1, np.atan, "atan"),
    "atan2": Operation(2, np.atan2, "atan2", Course.STEPS),
    "sinh": Operation(1, np.sinh, "sinh"),
    "cosh": Operation(1, np.cosh, "cosh", Course.TURNS),
    "tanh": Operation(1, np.tanh, "tanh"),
    "asinh": Operation(1, np.asinh, "TMath::ASinH"),
    "atanh": Operation(1, np.atanh, "TMath::ATanH"),
    "erf": Operation(1, _special("erf"), "TMath::Erf"),
    "erfc": Operation(1, _special("erfc"), "TMath::Erfc"),
    "freq": Operation(1, _special("ndtr"), "TMath::Freq"),
    "normquantile": Operation(1, _special("ndtri"), "TMath::NormQuantile"),
    "tgamma": Operation(1, _special("gamma"), "TMath::Gamma", Course.TURNS),
    "lgamma": Operation(1, _special("gammaln"), "TMath::LnGamma", Course.TURNS),
    "inc_gamma": Operation(2, _special("gammainc"), "ROOT::Math::inc_gamma"),
    "inc_gamma_c": Operation(2, _special("gammaincc"), "ROOT::Math::inc_gamma_c"),
    "cyl_bessel_i": Operation(2, _special("iv"), "std::cyl_bessel_i", Course.TURNS),
    "cyl_bessel_j": Operation(2, _special("jv"), "std::cyl_bessel_j", Course.TURNS),
    "cyl_bessel_k": Operation(2, _special("kv"), "std::cyl_bessel_k", Course.TURNS),
    "cyl_neumann": Operation(2, _special("yv"), "std::cyl_neumann", Course.TURNS),
    "log_landau": Operation(1, _lazily("templfit.expression.landau", "log_landau"), "", Course.TURNS),
    "voigt_profile": Operation(3, _voigt, "TMath::Voigt", Course.TURNS),
}
