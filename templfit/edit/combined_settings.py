"""One setting for each parameter of a combination, from those of its inputs.

A range is a default one if its setting marks it as open on either side, and otherwise a stated one.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from templfit.base.errors import Findings
from templfit.base.jsontext import compact
from templfit.edit.editing import conflicting_keys, overlaid
from templfit.model.declared_model import DeclaredModel
from templfit.model.measurements import Bounds, Setting
from templfit.model.modifiers.modifier import KINDS
from templfit.model.modifiers.variations import Variation
from templfit.model.parameters import ParameterSet

_CONSTRAINT_VALUES = ("auxdata", "sigmas", "sigmas_low", "factors")


class _Side(NamedTuple):
    """The lower or the upper end of a range."""

    position: int  # in a pair of bounds
    outward: int  # the sign of a step that widens the range
    open_key: str

    def is_open(self, setting: Setting) -> bool:
        return bool(getattr(setting, self.open_key))

    def bounds(self, setting: Setting) -> tuple[float | None, ...]:
        """For each component."""
        return tuple(pair[self.position] for pair in setting.bounds or ())

    def reach(self, bound: float | None) -> float:
        """How far out a bound lies."""
        return math.inf if bound is None else self.outward * bound


_LOWER = _Side(0, -1, "open_below")
_UPPER = _Side(1, 1, "open_above")


def merged_settings(
    parts: Sequence[DeclaredModel], overrides: Iterable[Setting], is_strict: bool, findings: Findings
) -> dict[str, Setting]:
    """In order of name. Unless the merge ``is_strict``, the earlier input wins a conflict."""
    return _Merge(parts, {setting.name: setting for setting in overrides}, is_strict, findings).settings()


class _Merge:
    def __init__(
        self, parts: Sequence[DeclaredModel], overrides: Mapping[str, Setting], is_strict: bool, findings: Findings
    ) -> None:
        self._parts = parts
        self._overrides = overrides
        self._is_strict = is_strict
        self._findings = findings
        self._first: dict[str, ParameterSet] = {}  # each parameter as the earliest input has it
        self._constraining: dict[str, Setting] = {}  # of the last input in which the parameter has a constraint
        for part in parts:
            sets = part.declared.sets
            for name, parameter in sets.items():
                self._first.setdefault(name, parameter)
            for setting in part.parameter_settings:
                if setting.name in sets and sets[setting.name].constraint != "none":
                    self._constraining[setting.name] = setting

    def settings(self) -> dict[str, Setting]:
        stated: defaultdict[str, list[Setting]] = defaultdict(list)
        for part in self._parts:
            for setting in part.parameter_settings:
                # A leftover setting must not take hold of another input's parameter.
                if setting.name in part.declared.sets or setting.name in part.pois:
                    stated[setting.name].append(self._yielding(setting, part))
            for parameter in part.declared.sets.values():
                self._compare_with_first(parameter, part.source)
        merged = {name: self._merged(name, listed) for name, listed in stated.items()}
        for name, override in self._overrides.items():
            merged[name] = overlaid(merged.get(name, override), override)
        return {name: merged[name] for name in sorted(merged)}

    def _is_overridden(self, name: str, key: str) -> bool:
        return name in self._overrides and key in self._overrides[name].stated_keys()

    def _compare_with_first(self, parameter: ParameterSet, source: str) -> None:
        name = parameter.name
        first = self._first[name]
        if first.fixed != parameter.fixed and not self._is_overridden(name, "fixed"):
            self._findings.oddity("fixed in only some inputs, and so in the combination", repr(name))
        if self._is_strict and _constraints_clash(first, parameter) and not self._is_overridden(name, "constraint"):
            cause = f"its constraint differs in {source}; rename one, or set it in 'parameters'"
            self._findings.fault(f"parameter {name!r}", cause)

    def _yielding(self, setting: Setting, part: DeclaredModel) -> Setting:
        """A free factor takes its start and range from the input that constrains it, as a rateParam from a param."""
        constraining = self._constraining.get(setting.name)
        if constraining is None or setting.name in part.pois:
            return setting
        parameter = part.declared.sets[setting.name]
        if parameter.constraint != "none" or parameter.flat_prior or any(parameter.fixed):
            return setting
        if constraining.inits:
            setting = setting.replace(inits=None)
        if constraining.bounds:
            is_bounded = parameter.limits() != (-math.inf, math.inf)
            if is_bounded and _has_stated_range(setting) and setting.bounds != constraining.bounds:
                self._findings.oddity("the range is that of the input with the constraint", repr(setting.name))
            setting = _without_range(setting)
        return setting

    def _is_constrained(self, name: str) -> bool:
        return name in self._first and self._first[name].constraint != "none"

    def _merged(self, name: str, listed: Sequence[Setting]) -> Setting:
        merged = Setting(name=name)
        for setting in self._with_default_ranges_settled(name, listed):
            for key in conflicting_keys(merged, setting):
                if self._is_strict and not self._is_overridden(name, key):
                    merged = self._reconciled(merged, setting, key)
            merged = overlaid(setting, merged)
        return merged

    def _with_default_ranges_settled(self, name: str, listed: Sequence[Setting]) -> Sequence[Setting]:
        """A stated range replaces default ones. Without one, they give way to their widest."""
        defaults = [setting for setting in listed if _has_default_range(setting)]
        if not defaults:
            return listed
        bare = [_without_range(setting) if _has_default_range(setting) else setting for setting in listed]
        if self._is_overridden(name, "bounds") or any(map(_has_stated_range, listed)):
            return bare
        if not self._is_constrained(name) and _closed_sides_differ(defaults):
            return listed  # The bounds that hold for a free parameter must agree, like other keys.
        return [_widest_default(defaults), *bare]

    def _reconciled(self, merged: Setting, setting: Setting, key: str) -> Setting:
        """Only the ranges of a constrained parameter may differ. Any other conflict is a fault."""
        name = merged.name
        if key == "bounds" and self._is_constrained(name) and _is_bounded(merged) and _is_bounded(setting):
            self._findings.oddity("the widest of the inputs' ranges is used", repr(name))
            both = [merged, setting]
            return merged.replace(bounds=_paired(_outermost(_LOWER, both), _outermost(_UPPER, both)))
        first, second = (compact(getattr(item, key)).decode() for item in (merged, setting))
        cause = f"the inputs differ in {key!r}: {first} and {second}; set it in the combination's 'parameters'"
        self._findings.fault(f"parameter {name!r}", cause)
        return merged


def _has_default_range(setting: Setting) -> bool:
    return bool(setting.open_below or setting.open_above)


def _has_stated_range(setting: Setting) -> bool:
    return setting.bounds is not None and not _has_default_range(setting)


def _is_bounded(setting: Setting) -> bool:
    return setting.bounds is not None and None not in setting.bounds[0]


def _without_range(setting: Setting) -> Setting:
    return setting.replace(bounds=None, open_below=None, open_above=None)


def _closed(side: _Side, settings: Iterable[Setting]) -> list[Setting]:
    """Those with a bound that holds on this side."""
    return [setting for setting in settings if setting.bounds and not side.is_open(setting)]


def _closed_sides_differ(settings: Sequence[Setting]) -> bool:
    return any(len(set(map(side.bounds, _closed(side, settings)))) > 1 for side in (_LOWER, _UPPER))


def _outermost(side: _Side, settings: Iterable[Setting]) -> list[float | None]:
    """For each component, the bound that lies farthest out."""
    return [max(bounds, key=side.reach) for bounds in zip(*map(side.bounds, settings), strict=False)]


def _innermost(side: _Side, settings: Iterable[Setting]) -> list[float | None]:
    return [min(bounds, key=side.reach) for bounds in zip(*map(side.bounds, settings), strict=False)]


def _paired(lows: Iterable[float | None], highs: Iterable[float | None]) -> tuple[Bounds, ...]:
    return tuple(zip(lows, highs, strict=False))


def _widest_default(settings: Sequence[Setting]) -> Setting:
    """One range for settings with default ranges. Bounds that hold in any of them all still hold."""
    merged = Setting(name=settings[0].name)
    ranged = [setting for setting in settings if setting.bounds]
    ends = []
    for side in (_LOWER, _UPPER):
        closed = _closed(side, ranged)
        ends.append(_innermost(side, closed) if closed else _outermost(side, ranged))
        if not closed and any(map(side.is_open, settings)):
            merged = merged.replace(**{side.open_key: True})
    return merged.replace(bounds=_paired(*ends)) if ranged else merged


def _constraints_clash(first: ParameterSet, second: ParameterSet) -> bool:
    """A free factor may take another input's constraint. A systematic may not lose or gain one."""
    if first.offsets or _is_free_factor(first) or _is_free_factor(second):
        return False
    if first.constraint != second.constraint:
        return True
    return first.constraint != "none" and any(getattr(first, key) != getattr(second, key) for key in _CONSTRAINT_VALUES)


def _is_free_factor(parameter: ParameterSet) -> bool:
    kind = KINDS.get(parameter.types[0])
    is_systematic = kind is not None and kind.family == Variation.family
    return parameter.constraint == "none" and not is_systematic
