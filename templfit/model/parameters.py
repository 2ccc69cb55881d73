"""A named parameter, and how a measurement's settings change its defaults."""

import math
from dataclasses import dataclass, field
from typing import Any

from templfit.base.errors import Findings
from templfit.base.jsontext import Document

# In a setting, these say that both of its bounds are only defaults.
OPEN_RANGE = {"open_below": True, "open_above": True}

_WIDTHS = (1e-30, 1e30)
_WIDTH_KEYS = ("sigmas", "sigmas_low", "factors")
_CONSTRAINT_KEYS = {
    "none": (),
    "uniform": (),
    "gaussian": ("auxdata", "sigmas", "sigmas_low"),
    "lognormal": ("auxdata", "sigmas"),
    "poisson": ("auxdata", "sigmas", "factors"),
    "gamma": ("auxdata", "sigmas", "factors"),
}
_POSITIVE_CONSTRAINTS = ("lognormal", "poisson", "gamma")
_FACTOR_TYPES = ("normfactor", "shapefactor", "lumi", "staterror", "shapesys")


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
    # Whether ``high`` and ``low`` are only defaults, which a fit may pass.
    open_above: bool = False
    open_below: bool = False
    # The constraint "uniform". It adds no term to the likelihood, so ``constraint`` is "none".
    flat_prior: bool = False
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

    def limits(self, component: int = 0) -> tuple[float, float]:
        """The bounds that hold in a fit."""
        low = -math.inf if self.open_below else self.low[component]
        high = math.inf if self.open_above else self.high[component]
        return low, high


def uniform(name: str, kind: str, init: float, low: float, high: float, size: int = 1, **rest: Any) -> ParameterSet:
    """A set whose components all start alike."""
    return ParameterSet(name, [kind], [init] * size, [low] * size, [high] * size, [False] * size, **rest)


def unit_gaussian(name: str, kind: str, reach: float) -> ParameterSet:
    """Its default range of ``reach`` sigmas gives way on both sides."""
    return ParameterSet(
        name, [kind], [0.0], [-reach], [reach], [False], "gaussian", [0.0], [1.0], open_above=True, open_below=True
    )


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
        target.open_below = target.open_above = False
    target.open_below = setting.get("open_below", target.open_below)
    target.open_above = setting.get("open_above", target.open_above)
    target.inits = setting.get("inits", target.inits)
    if cause := _complete_constraint(target, setting) or _complete_range(target):
        findings.fault(place, cause)


def _complete_constraint(target: ParameterSet, setting: Document) -> str | None:
    """Returns what is wrong, if anything."""
    kind = str(setting.get("constraint", target.constraint))
    for key in ("auxdata", *_WIDTH_KEYS):
        if key in setting and key not in _CONSTRAINT_KEYS[kind]:
            return f"{key} does not apply to the constraint {kind!r}; choose one with the key 'constraint'"
    target.flat_prior = kind == "uniform"
    target.constraint = "none" if target.flat_prior else kind
    if target.constraint == "none":
        return None
    if target.types == ["lumi"] and kind == "gaussian":
        if "auxdata" not in setting or not ("sigmas" in setting or all(target.fixed)):
            return "a lumi modifier needs auxdata and sigmas among the measurement's parameters"
        target.inits = setting.get("inits") or setting["auxdata"]
        target.sigmas = [1.0]
    if "sigmas" in setting and not any(setting["sigmas"]) and all(_held(target)):
        target.constraint = "none"  # It says no more than that the parameter is a constant.
        return None
    widths = {key: _usable_widths(target, setting[key]) for key in _WIDTH_KEYS if key in setting}
    for key, values in widths.items():
        if not all(_WIDTHS[0] <= value <= _WIDTHS[1] for value in values):
            return f"{key} must be positive (from {_WIDTHS[0]:g} to {_WIDTHS[1]:g}); to hold a parameter, set 'fixed'"
    target.sigmas = widths.get("sigmas", target.sigmas)
    target.sigmas_low = widths.get("sigmas_low", [])
    if not target.sigmas and "factors" not in widths:
        return f"the constraint {kind!r} needs sigmas"
    if kind in ("poisson", "gamma"):
        return _complete_count(target, widths.get("factors"), setting.get("auxdata"))
    target.auxdata = setting.get("auxdata", target.auxdata or target.inits)
    if kind == "lognormal" and min(*target.auxdata, *target.inits) <= 0:
        return "a lognormal constraint needs positive auxdata and inits"
    return None


def _held(target: ParameterSet) -> list[bool]:
    """Which components no fit can move."""
    limits = map(target.limits, range(target.size))
    return [fixed or low == high for fixed, (low, high) in zip(target.fixed, limits, strict=True)]


def _usable_widths(target: ParameterSet, widths: list[float]) -> list[float]:
    """A held component's term is a constant, so 1 stands in for a width of 0, as for a bin without an error."""
    if all(widths):
        return widths
    return [1.0 if held and width == 0 else width for held, width in zip(_held(target), widths, strict=True)]


def _complete_count(target: ParameterSet, factors: list[float] | None, auxdata: list[float] | None) -> str | None:
    counts = [sigma**-2 for sigma in target.sigmas] or factors or []
    target.factors = factors or counts
    is_gamma = target.constraint == "gamma"
    target.auxdata = auxdata or ([count - 1 for count in counts] if is_gamma else list(counts))
    if min(target.auxdata) < 0:
        cause = f"a {target.constraint} constraint needs auxdata of at least 0"
        return f"{cause} and sigmas up to 1" if is_gamma else cause
    return None


def _complete_range(target: ParameterSet) -> str | None:
    """Returns what is wrong, if anything."""
    is_constrained_factor = target.constraint == "gaussian" and target.types[0] in _FACTOR_TYPES
    needs_positive = target.constraint in _POSITIVE_CONSTRAINTS
    if target.open_below and (needs_positive or (is_constrained_factor and min(target.low) >= 0)):
        # This default bound gives way only as far as the parameter has a meaning.
        target.low = [0.0] * target.size
        target.open_below = False
    elif needs_positive:
        target.low = [max(low, 0.0) for low in target.low]
    for init, low, high, fixed in zip(target.inits, target.low, target.high, target.fixed, strict=True):
        if low > high:
            return f"the bounds [{low:g}, {high:g}] are in the wrong order"
        if target.flat_prior and (target.open_below or target.open_above or math.isinf(high - low)):
            return "a uniform constraint needs finite bounds, which are not open"
        outside = (init < low and not target.open_below) or (init > high and not target.open_above)
        if outside and not fixed:
            return f"the initial value {init:g} is outside the bounds [{low:g}, {high:g}]"
    if max(map(abs, target.inits + target.auxdata)) > _WIDTHS[1] ** 2:
        return "inits or auxdata are too large"
    return None
