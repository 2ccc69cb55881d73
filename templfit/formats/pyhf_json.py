"""Writing pyhf's JSON, which is a workspace without any extension."""

import math
from typing import NamedTuple

from templfit.base.errors import InputError
from templfit.base.jsontext import JsonObject, private_copy
from templfit.formats.losses import Losses, finite_range
from templfit.formats.plain import has_unit_gaussian, note_floors, other_measurements, reduced
from templfit.model import coding
from templfit.model.declaration import PYHF_VERSION
from templfit.model.declared_model import DeclaredModel
from templfit.model.measurements import Config, Constraint, Measurement, Setting
from templfit.model.modifiers import HistoSys, Lumi, NormFactor, NormSys, ShapeFactor, ShapeSys, StatError
from templfit.model.parameters import ParameterSet

_LOWEST_GAMMA = 1e-10  # pyhf's bound, which stands for 0


class _Rules(NamedTuple):
    """How pyhf treats the parameter of one kind of modifier."""

    constraint: Constraint
    default_range: tuple[float, float] | None
    constraint_keys: tuple[str, ...] = ()  # what a setting may state of the constraint
    is_unit_gaussian: bool = False


_FREE = _Rules("none", (0.0, 10.0))
_VARIATION = _Rules("gaussian", (-5.0, 5.0), ("auxdata",), is_unit_gaussian=True)
_RULES = {
    NormFactor.kind: _FREE,
    ShapeFactor.kind: _FREE,
    NormSys.kind: _VARIATION,
    HistoSys.kind: _VARIATION,
    StatError.kind: _Rules("gaussian", (_LOWEST_GAMMA, 10.0), ("auxdata", "sigmas")),
    ShapeSys.kind: _Rules("poisson", (_LOWEST_GAMMA, 10.0), ("auxdata", "factors")),
    Lumi.kind: _Rules("gaussian", None, ("auxdata",)),
}


def pyhf_document(workspace: DeclaredModel, losses: Losses) -> JsonObject:
    as_it_is = workspace.to_dict()
    if as_it_is["version"] == PYHF_VERSION:
        return as_it_is
    note_floors(workspace, losses, target_has_them=False)
    is_described = any(channel.axes is not None or channel.label is not None for channel in workspace.channels)
    if is_described or workspace.declaration.groups is not None:
        losses.minor("bin edges, labels and groups are dropped", "the workspace")
    if workspace.declaration.figures is not None:
        losses.minor("the style of figures is dropped", "the workspace")
    plain = reduced(workspace, losses)
    measurements = [_measurement(plain, losses)]  # The chosen one comes first, which makes it the default.
    for name in other_measurements(workspace):
        try:
            measurements.append(_further_measurement(workspace, name, losses))
        except InputError as reasons:
            losses.minor("a measurement is left out", str(reasons))
    channels = tuple(channel.replace(axes=None) for channel in plain.channels)
    written = plain.declaration.replace(channels=channels, measurements=tuple(measurements))
    document: JsonObject = private_copy(coding.encode(written))
    return document


def _further_measurement(workspace: DeclaredModel, name: str, losses: Losses) -> Measurement:
    """Its losses are settled by themselves, so that it cannot stop the conversion of the chosen one."""
    separate = Losses(f"{losses.source}, measurement {name!r}", losses.target, losses.lossy)
    other = DeclaredModel.from_parts(workspace.declaration, separate.source, name, [workspace])
    measurement = _measurement(reduced(other, separate), separate)
    separate.settle()
    return measurement


def _measurement(plain: DeclaredModel, losses: Losses) -> Measurement:
    if len(plain.pois) > 1:
        losses.minor("only the first POI is named", ", ".join(plain.pois))
    settings = []
    for given in plain.parameter_settings:
        parameter = plain.declared.sets.get(given.name)
        if parameter is not None and parameter.types[0] in _RULES:
            settings.append(_setting(parameter, given, losses))
    config = Config(poi=plain.pois[0] if plain.pois else "", parameters=tuple(settings))
    return Measurement(name=plain.measurement, config=config)


def _setting(parameter: ParameterSet, given: Setting, losses: Losses) -> Setting:
    kind = parameter.types[0]
    rules = _RULES[kind]
    place = f"parameter {parameter.name!r}"
    setting = Setting(name=parameter.name, inits=parameter.inits, bounds=_bounds(parameter, rules))
    if kind == Lumi.kind:  # pyhf needs these even if it is fixed.
        sigmas = parameter.sigmas if any(parameter.sigmas) else (1.0,)
        setting = setting.replace(auxdata=parameter.auxdata or parameter.inits, sigmas=sigmas)
    if all(parameter.fixed):
        return setting.replace(fixed=True)
    if _fixes_single_bins(parameter):
        losses.changes("single bins cannot be fixed, so they are free", place)

    if not _has_pyhf_constraint(parameter, rules):
        if rules.constraint == "none":
            losses.impossible(f"a constraint on a {kind}", place)
        losses.changes(f"a {kind} has pyhf's own constraint ({rules.constraint})", place)
        return _kept_positive(setting, parameter)
    if given.auxdata or given.sigmas or given.factors:
        return setting.replace(**{key: getattr(parameter, key) for key in rules.constraint_keys})
    return setting


def _fixes_single_bins(parameter: ParameterSet) -> bool:
    """pyhf, too, holds the bins without an error, whose width is given as 1."""
    if not parameter.sigmas:
        return any(parameter.fixed)
    return any(fixed and sigma != 1 for fixed, sigma in zip(parameter.fixed, parameter.sigmas, strict=True))


def _has_pyhf_constraint(parameter: ParameterSet, rules: _Rules) -> bool:
    if rules.is_unit_gaussian:
        return has_unit_gaussian(parameter)
    return parameter.constraint == rules.constraint and not parameter.sigmas_low


def _kept_positive(setting: Setting, parameter: ParameterSet) -> Setting:
    """pyhf's constraints on bins need factors above 0."""
    if not parameter.per_bin or setting.bounds is None:
        return setting
    return setting.replace(bounds=tuple((max(low, _LOWEST_GAMMA), high) for low, high in _ranges(parameter)))


def _ranges(parameter: ParameterSet) -> tuple[tuple[float, float], ...]:
    return tuple(finite_range(parameter, component) for component in range(parameter.size))


def _bounds(parameter: ParameterSet, rules: _Rules) -> tuple[tuple[float, float], ...] | None:
    """None if pyhf's default range says the same, so that a range which is not stated stays so."""
    if rules.default_range is None:
        return (_lumi_range(parameter),)
    low, high = rules.default_range
    if low < 0:
        same_below = parameter.open_below
    else:
        same_below = not parameter.open_below and all(0 <= bound <= _LOWEST_GAMMA for bound in parameter.low)
    starts_inside = all(low <= start <= high for start in parameter.inits)  # or pyhf refuses to fit
    if same_below and parameter.open_above and starts_inside:
        return None
    return _ranges(parameter)


def _lumi_range(lumi: ParameterSet) -> tuple[float, float]:
    """HistFactory's default bound, at ten times the luminosity, is far enough to stand for none."""
    low, high = finite_range(lumi)
    if lumi.open_above and lumi.inits[0] < lumi.high[0] < math.inf:
        return low, lumi.high[0]
    return low, high
