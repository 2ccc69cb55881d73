"""The parameters and formulas that a card declares, as workspace settings."""

import math
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from templfit.base.errors import InputError, shorten, suggest
from templfit.base.jsontext import Document
from templfit.expression import divides_integers, parse
from templfit.formats.datacard.card import Card, Key, Named, Nuisance, number, number_range
from templfit.formats.rootformulas import INTEGER_DIVISION, with_named_arguments
from templfit.model.parameters import OPEN_RANGE

_SHAPE_REACH = 4.0
_REACH = 7.0
_PARAM_REACH = 4.0
_CONSTRAINT_KEYS = ("constraint", "auxdata", "sigmas", "sigmas_low", "factors")


def nuisance_setting(item: Nuisance) -> Document:
    """The start, range and constraint that Combine gives a nuisance line. The range of a flat prior holds."""
    values = [value for value in item.effects.values() if not isinstance(value, tuple)]
    if item.kind == "gmN":
        return _count_setting(item.name, item.arguments[0])
    if item.kind == "gmM":
        return _gamma_setting(item.name, values)
    if item.kind == "trG":
        return _truncated_setting(values)
    if item.kind == "unif":
        return {"inits": [sum(item.arguments) / 2], "bounds": [item.arguments], "constraint": "uniform"}
    if item.kind in ("lnU", "shapeU"):
        return {"inits": [0.0], "bounds": [[-1.0, 1.0]], "constraint": "uniform"}
    reach = _SHAPE_REACH if item.kind == "shape" else _REACH
    return _unit_gaussian(-reach, reach) | OPEN_RANGE


def _unit_gaussian(low: float, high: float) -> Document:
    return {"inits": [0.0], "bounds": [[low, high]], "constraint": "gaussian", "auxdata": [0.0], "sigmas": [1.0]}


def _count_setting(name: str, count: float) -> Document:
    if count < 0:
        raise InputError(f"the gmN count of {name!r} is negative")
    low = _unlikely(count, 0.8) if count else 0.0
    constraint = {"constraint": "poisson", "auxdata": [count], "factors": [1.0]}
    return {"inits": [count + 1], "bounds": [[low, _unlikely(count, 1.2)]], **OPEN_RANGE, **constraint}


def _gamma_setting(name: str, widths: list[float]) -> Document:
    width = widths[0]
    if len(set(widths)) > 1 or not 1e-9 < width <= 1:
        raise InputError(f"the gmM {name!r} needs one relative width, of at most 1, in all its columns")
    shape = float(f"{width**-2:.6g}")
    scale = float(f"{width**2:.6g}")
    constraint = {"constraint": "gamma", "auxdata": [shape - 1], "factors": [1 / scale], "sigmas": [width]}
    return {"inits": [1.0], "bounds": [[max(0.01, 1 - 5 * width), 1 + 5 * width]], **OPEN_RANGE, **constraint}


def _truncated_setting(slopes: list[float]) -> Document:
    """A trG ends where one of its factors reaches 0. On a side where none does, its range is only a default."""
    below = [-1 / slope for slope in slopes if slope > 0]
    above = [-1 / slope for slope in slopes if slope < 0]
    setting = _unit_gaussian(max(below, default=-_REACH), min(above, default=_REACH))
    if not below:
        setting["open_below"] = True
    if not above:
        setting["open_above"] = True
    return setting


def _param_setting(name: str, words: Sequence[str], frozen: bool) -> Document:
    mean = number(words[0])
    width = words[1]
    if "/" not in width:
        low = high = number(width)
    elif re.fullmatch(r"-[^/]+/\+[^/]+", width):
        low, high = (abs(number(side)) for side in width.split("/"))
    else:
        raise InputError(f"an asymmetric width is written -LOW/+HIGH, not {width!r}")
    if min(low, high) < 0 or (min(low, high) == 0 and not frozen):
        raise InputError(f"the width of {name!r} must be above 0, unless the parameter is frozen")
    setting: Document = {"inits": [mean], "constraint": "gaussian", "auxdata": [mean], "sigmas": [high]}
    if low != high:
        setting["sigmas_low"] = [low]
    if stated := "".join(words[2:]):
        setting["bounds"] = [number_range(stated)]
    else:
        setting.update(bounds=[default_param_range(mean, low, high)], **OPEN_RANGE)
    return setting


def _constraint_of(setting: Document) -> Document:
    return {key: setting[key] for key in _CONSTRAINT_KEYS if key in setting}


def _with_constraint(setting: Document, other: Document) -> Document:
    return {key: value for key, value in setting.items() if key not in _CONSTRAINT_KEYS} | _constraint_of(other)


def default_param_range(mean: float, sigma_low: float, sigma_high: float) -> list[float]:
    return [mean - _PARAM_REACH * sigma_low, mean + _PARAM_REACH * sigma_high]


def _unlikely(count: float, factor: float) -> float:
    """The first mean, in steps of ``factor``, at which the count has a probability of at most 1e-12."""
    mean = count + 1
    while count * math.log(mean) - mean - math.lgamma(count + 1) > math.log(1e-12):
        mean *= factor
    return mean


class Symbols:
    def __init__(self, card: Card, mass: float | None) -> None:
        self.card, self.mass = card, mass
        self.settings: dict[str, Document] = {}
        self.formulas: dict[str, str] = {}
        self.factors: dict[Key, list[str]] = {key: [] for key in card.columns}  # POIs and rateParams
        self._formula_lines: dict[str, int] = {}
        self._nuisances: dict[str, list[Nuisance]] = {}
        self._params: set[str] = set()
        self.undeclared: list[str] = []  # a complaint for each name that only formulas have

    def __contains__(self, name: str) -> bool:
        return name in self.settings or name in self.formulas

    def declare(self, name: str, setting: Document) -> None:
        """The first declaration of a name holds."""
        if name in self:
            return
        (low, high), init = setting["bounds"][0], setting["inits"][0]
        if low is not None and not low <= init <= high:
            raise InputError(f"the initial value {init:g} of {name!r} is outside its range [{low:g},{high:g}]")
        self.settings[name] = {**setting, "name": name, **({"fixed": True} if name in self.card.frozen else {})}

    def declare_free(self, name: str, init: str, words: Sequence[str]) -> None:
        if ":" in init:
            raise InputError(f"{init!r} is inside a RooWorkspace, which is not supported; give a number or a formula")
        constant = list(words[:1]) == ["[const]"]
        bounds = number_range("".join(words)) if words and not constant else [None, None]
        self.declare(name, {"inits": [number(init)], "bounds": [bounds], **({"fixed": True} if constant else {})})

    def define(self, name: str, text: str, arguments: Sequence[str], line: int) -> None:
        if name in self:
            return
        self.formulas[name] = with_named_arguments(text, arguments)
        self._formula_lines[name] = line
        if divides_integers(parse(self.formulas[name])):
            self.card.findings.oddity(INTEGER_DIVISION, f"line {line}, {name!r} = {shorten(text)}")

    def add_nuisance(self, item: Nuisance) -> None:
        self._nuisances.setdefault(item.name, []).append(item)
        self.declare(item.name, nuisance_setting(item))

    def add_param(self, item: Named) -> None:
        """Call it after all nuisances. Of several lines of one name, the first in the card gives the constraint."""
        setting = _param_setting(item.name, item.words, item.name in self.card.frozen)
        known = self.settings.pop(item.name, {})
        nuisances = self._nuisances.get(item.name, [])
        if known.get("constraint", "uniform") != "uniform":
            if _constraint_of(known) != _constraint_of(setting):
                self.card.warn(item.line, f"{item.name!r} has only the constraint of its first line, as in Combine")
            if item.name in self._params or nuisances[0].line < item.line:
                setting = _with_constraint(setting, known)
            if nuisances and nuisances[0].kind == "trG" and not item.words[2:]:
                setting = {**known, **_constraint_of(setting), "inits": setting["inits"]}  # Factors stay above 0.
        low, high = setting["bounds"][0]
        if nuisances and nuisances[-1].line > item.line and low <= 0 <= high:
            setting["inits"] = [0.0]  # The last line gives the start.
        self._params.add(item.name)
        self.declare(item.name, setting)

    def add_rate_param(self, item: Named) -> None:
        channel, process, value, *rest = item.words
        if rest and not rest[0].startswith("["):
            if re.match(r"[-+.\d]", rest[0]):
                raise InputError(f"a range is written [{rest[0]}], in brackets; without them it is a list of arguments")
            self.define(item.name, value, rest[0].split(","), item.line)
        else:
            self.declare_free(item.name, value, rest)
        matched = []
        for pattern, what, names in (
            (channel, "channel", self.card.channels),
            (process, "process", {p for _, p in self.factors}),
        ):
            matched.append(
                [name for name in names if name == pattern or ("*" in channel + process and fnmatchcase(name, pattern))]
            )
            if not matched[-1]:
                raise InputError(f"the rateParam {item.name!r} matches no {what} {pattern!r}{suggest(pattern, names)}")
        for key in ((c, p) for c in matched[0] for p in matched[1]):
            if key in self.factors:
                self.factors[key].append(item.name)

    def declare_arguments(self) -> None:
        """Call it last. Each name in a formula that no line declares gets a bare setting."""
        for name, text in self.formulas.items():
            for used in parse(text).names:
                if used == "MH" and self.mass is not None:
                    self.declare_free(used, repr(self.mass), ["[const]"])
                if used not in self:
                    hint = suggest(used, [*self.settings, *self.formulas])
                    cause = f"the formula of {name!r} uses {used!r}, which the card does not declare{hint}"
                    self.undeclared.append(f"line {self._formula_lines[name]}: {cause}")
                    self.settings[used] = {"name": used}
