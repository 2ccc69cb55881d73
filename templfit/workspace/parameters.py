"""A named parameter, and how a measurement's settings change its defaults."""

import math
from dataclasses import dataclass, field
from typing import Any

from templfit.base.errors import Findings
from templfit.base.jsontext import Document

_WIDTHS = (1e-30, 1e30)


@dataclass
class ParameterSet:
    """One name: a single parameter, or one for each bin. Every list has an entry for each component."""

    name: str
    types: list[str]
    inits: list[float]
    low: list[float]
    high: list[float]
    fixed: list[bool]
    constraint: str = "none"
    auxdata: list[float] = field(default_factory=list)
    sigmas: list[float] = field(default_factory=list)
    sigmas_low: list[float] = field(default_factory=list)
    factors: list[float] = field(default_factory=list)
    open_above: bool = False
    open_below: bool = False
    per_bin: bool = False
    # The component of each channel's first bin, where channels do not share components.
    offsets: dict[str, int] = field(default_factory=dict)
    # For the index of a choice between pdfs: what each adds to -ln L, and the index and their parameters.
    penalties: list[float] = field(default_factory=list)
    governed: list[str] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.inits)

    @property
    def labels(self) -> list[str]:
        return [f"{self.name}[{index}]" for index in range(self.size)] if self.per_bin else [self.name]


def uniform(name: str, kind: str, init: float, low: float, high: float, size: int = 1, **rest: Any) -> ParameterSet:
    """A set whose components all start alike."""
    return ParameterSet(name, [kind], [init] * size, [low] * size, [high] * size, [False] * size, **rest)


def unit_gaussian(name: str, kind: str, reach: float) -> ParameterSet:
    return uniform(name, kind, 0.0, -reach, reach, constraint="gaussian", auxdata=[0.0], sigmas=[1.0])


def configure(target: ParameterSet, setting: Document, findings: Findings) -> None:
    """Apply one entry of a measurement's ``parameters``, which may be empty, and complete the constraint."""
    place = f"parameter {target.name!r}"
    wrong = [key for key, value in setting.items() if isinstance(value, list) and len(value) != target.size]
    for key in wrong:
        findings.fault(place, f"{key} has {len(setting[key])} entries but the parameter has {target.size}")
    if wrong:
        return
    if "threshold" in setting:
        target.fixed = [
            was or sigma < setting["threshold"]
            for was, sigma in zip(target.fixed, target.sigmas or [1.0] * target.size, strict=True)
        ]
    if "fixed" in setting:
        target.fixed = setting["fixed"] if isinstance(setting["fixed"], list) else [setting["fixed"]] * target.size
    if "bounds" in setting:
        target.low = [-math.inf if low is None else low for low, _ in setting["bounds"]]
        target.high = [math.inf if high is None else high for _, high in setting["bounds"]]
    target.open_above = setting.get("open_above", target.open_above and "bounds" not in setting)
    target.inits = setting.get("inits", target.inits)
    if cause := _complete_constraint(target, setting) or _check_range(target):
        findings.fault(place, cause)


def _complete_constraint(target: ParameterSet, setting: Document) -> str | None:
    kind = target.constraint = str(setting.get("constraint", target.constraint))
    allowed = {"none": (), "gaussian": ("auxdata", "sigmas", "sigmas_low"), "lognormal": ("auxdata", "sigmas")}
    for key in ("auxdata", "sigmas", "sigmas_low", "factors"):
        if key in setting and key not in allowed.get(kind, ("auxdata", "sigmas", "factors")):
            return f"{key} does not apply to the constraint {kind!r}; choose one with the key 'constraint'"
    target.sigmas, target.sigmas_low = setting.get("sigmas", target.sigmas), setting.get("sigmas_low", [])
    if target.types == ["lumi"] and kind == "gaussian":
        if "auxdata" not in setting or not (target.sigmas or all(target.fixed)):
            return "a lumi modifier needs auxdata and sigmas among the measurement's parameters"
        target.inits, target.sigmas = setting.get("inits") or setting["auxdata"], target.sigmas or [1.0]
    if kind == "none" or (all(target.fixed) and target.sigmas and not any(target.sigmas)):
        target.constraint = "none"
        return None
    for key in ("sigmas", "sigmas_low", "factors"):
        if not all(_WIDTHS[0] <= value <= _WIDTHS[1] for value in setting.get(key, ())):
            return f"{key} must be positive (from {_WIDTHS[0]:g} to {_WIDTHS[1]:g}); to hold a parameter, set 'fixed'"
    if not target.sigmas and "factors" not in setting:
        return f"the constraint {kind!r} needs sigmas"
    if kind in ("gaussian", "lognormal"):
        target.auxdata = setting.get("auxdata", target.auxdata or target.inits)
        if kind == "lognormal" and min(*target.auxdata, *target.inits) <= 0:
            return "a lognormal constraint needs positive auxdata and inits"
    else:
        counts = [sigma**-2 for sigma in target.sigmas] or setting["factors"]
        target.factors = setting.get("factors", counts)
        target.auxdata = setting.get("auxdata", [count - (kind == "gamma") for count in counts])
        if min(target.auxdata) < 0:
            return f"a {kind} constraint needs auxdata of at least 0" + (" and sigmas up to 1" * (kind == "gamma"))
    if kind != "gaussian":
        target.low = [max(low, 0.0) for low in target.low]
    return None


def _check_range(target: ParameterSet) -> str | None:
    for init, low, high, fixed in zip(target.inits, target.low, target.high, target.fixed, strict=True):
        if low > high:
            return f"the bounds [{low:g}, {high:g}] are in the wrong order"
        if not fixed and (init < low or (init > high and not target.open_above)):
            return f"the initial value {init:g} is outside the bounds [{low:g}, {high:g}]"
    if max(map(abs, target.inits + target.auxdata)) > _WIDTHS[1] ** 2:
        return "inits or auxdata are too large"
    return None
