"""How a measurement's setting changes the defaults of a parameter."""

import math

from templfit.base.errors import InputError
from templfit.model.measurements import Constraint, Setting
from templfit.model.parameters import ParameterSet
from templfit.model.parts import MAX_MAGNITUDE

_LEAST_WIDTH = 1 / MAX_MAGNITUDE
_CONSTRAINT_KEYS: dict[Constraint, tuple[str, ...]] = {
    "none": (),
    "uniform": (),
    "gaussian": ("auxdata", "sigmas", "sigmas_low", "auxdata_bounds"),
    "lognormal": ("auxdata", "sigmas"),
    "poisson": ("auxdata", "sigmas", "factors"),
    "gamma": ("auxdata", "sigmas", "factors"),
}
_COUNTING_CONSTRAINTS = ("poisson", "gamma")
_POSITIVE_CONSTRAINTS = ("lognormal", *_COUNTING_CONSTRAINTS)


def configured(defaults: ParameterSet, setting: Setting | None) -> ParameterSet:
    """The parameter under its setting, if it has one, with its constraint completed and its range checked."""
    if setting is None and not defaults.needs_setting and defaults.constraint not in _POSITIVE_CONSTRAINTS:
        _check_range(defaults)
        return defaults
    setting = setting or Setting(name=defaults.name)
    for key, values in setting.lists().items():
        if len(values) != defaults.size:
            raise InputError(f"{key} has {len(values)} entries but the parameter has {defaults.size}")
    parameter = defaults.replace(inits=setting.inits or defaults.inits, fixed=_fixed(defaults, setting))
    parameter = _with_bounds(parameter, setting)
    parameter = _with_constraint(parameter, setting)
    parameter = _kept_positive(parameter)
    _check_range(parameter)
    return parameter


def setting_of(parameter: ParameterSet) -> Setting:
    """One that declares this parameter without any modifier."""
    lows = [None if math.isinf(low) else low for low in parameter.low]
    highs = [None if math.isinf(high) else high for high in parameter.high]
    constraint: Constraint = "uniform" if parameter.flat_prior else parameter.constraint
    setting = Setting(
        name=parameter.name,
        inits=parameter.inits,
        bounds=tuple(zip(lows, highs, strict=True)),
        open_below=parameter.open_below or None,
        open_above=parameter.open_above or None,
        fixed=all(parameter.fixed) or None,
        constraint=None if constraint == "none" else constraint,
    )
    return setting.replace(**{key: getattr(parameter, key) or None for key in _CONSTRAINT_KEYS[constraint]})


def _fixed(parameter: ParameterSet, setting: Setting) -> tuple[bool, ...]:
    if isinstance(setting.fixed, tuple):
        return setting.fixed
    if setting.fixed is not None:
        return (setting.fixed,) * parameter.size
    if setting.threshold is None:
        return parameter.fixed
    sigmas = parameter.sigmas or (1.0,) * parameter.size
    return tuple(fixed or sigma < setting.threshold for fixed, sigma in zip(parameter.fixed, sigmas, strict=True))


def _with_bounds(parameter: ParameterSet, setting: Setting) -> ParameterSet:
    if setting.bounds:
        parameter = parameter.replace(
            low=tuple(-math.inf if low is None else low for low, _ in setting.bounds),
            high=tuple(math.inf if high is None else high for _, high in setting.bounds),
            open_below=False,
            open_above=False,
        )
    if setting.open_below is not None:
        parameter = parameter.replace(open_below=setting.open_below)
    if setting.open_above is not None:
        parameter = parameter.replace(open_above=setting.open_above)
    return parameter


def _with_constraint(parameter: ParameterSet, setting: Setting) -> ParameterSet:
    kind = setting.constraint or parameter.constraint
    for key in ("auxdata", "sigmas", "sigmas_low", "auxdata_bounds", "factors"):
        if getattr(setting, key) and key not in _CONSTRAINT_KEYS[kind]:
            raise InputError(f"{key} does not apply to the constraint {kind!r}; choose one with the key 'constraint'")
    if kind in ("none", "uniform"):
        return parameter.replace(constraint="none", flat_prior=kind == "uniform")
    parameter = parameter.replace(constraint=kind)
    if parameter.needs_setting and kind == "gaussian":
        parameter = _centred(parameter, setting)
    if setting.sigmas and not any(setting.sigmas) and all(_held(parameter)):
        return parameter.replace(constraint="none")  # It says no more than that the parameter is a constant.

    sigmas = _widths(parameter, "sigmas", setting.sigmas) or parameter.sigmas
    sigmas_low = _widths(parameter, "sigmas_low", setting.sigmas_low)
    factors = _widths(parameter, "factors", setting.factors)
    if not sigmas and not factors and kind in _COUNTING_CONSTRAINTS and parameter.factors:
        # A count of auto_mc_stats has no width.
        return _with_counts(parameter, parameter.factors, setting.auxdata or parameter.auxdata)
    if not sigmas and not factors:
        raise InputError(f"the constraint {kind!r} needs sigmas")
    parameter = parameter.replace(sigmas=sigmas, sigmas_low=sigmas_low)
    if kind in _COUNTING_CONSTRAINTS:
        return _with_counts(parameter, factors, setting.auxdata)
    auxdata = setting.auxdata or parameter.auxdata or parameter.inits
    if kind == "lognormal" and min(*auxdata, *parameter.inits) <= 0:
        raise InputError("a lognormal constraint needs positive auxdata and inits")
    return _with_auxdata_bounds(parameter.replace(auxdata=auxdata), setting)


def _with_auxdata_bounds(parameter: ParameterSet, setting: Setting) -> ParameterSet:
    if not setting.auxdata_bounds:
        return parameter
    if parameter.sigmas_low:
        raise InputError("auxdata_bounds cannot be used with sigmas_low")
    for measured, pair in zip(parameter.auxdata, setting.auxdata_bounds, strict=True):
        low = -math.inf if pair[0] is None else pair[0]
        high = math.inf if pair[1] is None else pair[1]
        if not low <= measured <= high or high - low < _LEAST_WIDTH:
            raise InputError(f"auxdata_bounds [{low:g}, {high:g}] must be a range around the auxdata {measured:g}")
    return parameter.replace(auxdata_bounds=setting.auxdata_bounds)


def _centred(parameter: ParameterSet, setting: Setting) -> ParameterSet:
    """A parameter without defaults of its own starts at the centre of its constraint."""
    has_width = setting.sigmas or all(parameter.fixed)
    if not setting.auxdata or not has_width:
        kind = parameter.types[0]
        raise InputError(f"a {kind} modifier needs auxdata and sigmas among the measurement's parameters")
    return parameter.replace(inits=setting.inits or setting.auxdata, sigmas=(1.0,))


def _held(parameter: ParameterSet) -> list[bool]:
    """Which components no fit can move."""
    limits = map(parameter.limits, range(parameter.size))
    return [fixed or low == high for fixed, (low, high) in zip(parameter.fixed, limits, strict=True)]


def _widths(parameter: ParameterSet, key: str, stated: tuple[float, ...] | None) -> tuple[float, ...]:
    """A held component's term is a constant, so 1 stands in for a width of 0, as for a bin without an error."""
    widths = stated or ()
    if not all(widths):
        pairs = zip(_held(parameter), widths, strict=True)
        widths = tuple(1.0 if held and width == 0 else width for held, width in pairs)
    if not all(_LEAST_WIDTH <= width <= MAX_MAGNITUDE for width in widths):
        allowed = f"from {_LEAST_WIDTH:g} to {MAX_MAGNITUDE:g}"
        raise InputError(f"{key} must be positive ({allowed}); to hold a parameter, set 'fixed'")
    return widths


def _with_counts(
    parameter: ParameterSet, factors: tuple[float, ...], auxdata: tuple[float, ...] | None
) -> ParameterSet:
    counts = tuple(sigma**-2 for sigma in parameter.sigmas) or factors
    is_gamma = parameter.constraint == "gamma"
    if auxdata is None:
        auxdata = tuple(count - 1 for count in counts) if is_gamma else counts
    if min(auxdata) < 0:
        cause = f"a {parameter.constraint} constraint needs auxdata of at least 0"
        raise InputError(f"{cause} and sigmas up to 1" if is_gamma else cause)
    return parameter.replace(factors=factors or counts, auxdata=auxdata)


def _kept_positive(parameter: ParameterSet) -> ParameterSet:
    """A default bound gives way only as far as the parameter has a meaning."""
    needs_positive = parameter.constraint in _POSITIVE_CONSTRAINTS
    is_positive_factor = parameter.constraint == "gaussian" and parameter.is_factor and min(parameter.low) >= 0
    if parameter.open_below and (needs_positive or is_positive_factor):
        return parameter.replace(low=(0.0,) * parameter.size, open_below=False)
    if needs_positive:
        return parameter.replace(low=tuple(max(low, 0.0) for low in parameter.low))
    return parameter


def _check_range(parameter: ParameterSet) -> None:
    is_open = parameter.open_below or parameter.open_above
    for init, low, high, fixed in zip(parameter.inits, parameter.low, parameter.high, parameter.fixed, strict=True):
        if low > high:
            raise InputError(f"the bounds [{low:g}, {high:g}] are in the wrong order")
        if parameter.flat_prior and (is_open or math.isinf(high - low)):
            raise InputError("a uniform constraint needs finite bounds, which are not open")
        is_outside = (init < low and not parameter.open_below) or (init > high and not parameter.open_above)
        if is_outside and not fixed:
            raise InputError(f"the initial value {init:g} is outside the bounds [{low:g}, {high:g}]")
    if max(map(abs, parameter.inits + parameter.auxdata)) > MAX_MAGNITUDE**2:
        raise InputError("inits or auxdata are too large")
