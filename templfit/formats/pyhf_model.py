"""Reading a live ``pyhf.Model``. This file is imported only when there is one."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np
import pyhf
from numpy.typing import ArrayLike

from templfit.base.arrays import Array
from templfit.base.errors import InputError, listing, suggest
from templfit.base.jsontext import private_copy
from templfit.model.channels import Channel
from templfit.model.declaration import PYHF_VERSION
from templfit.model.declared_model import DeclaredModel
from templfit.model.effects import Scheme
from templfit.model.extensions import version_of
from templfit.model.measurements import Setting
from templfit.model.modifiers import HistoSys, NormSys
from templfit.model.modifiers.gammas import Gammas
from templfit.model.modifiers.modifier import Modifier
from templfit.model.modifiers.variations import Variation
from templfit.model.parameters import ParameterSet
from templfit.model.samples import Sample

SOURCE = "the pyhf model"
_MEASUREMENT = "measurement"
# None is our default too, which is left unsaid so that the workspace stays plain pyhf.
_SCHEMES: dict[str, dict[str, Scheme | None]] = {
    NormSys.kind: {"code1": "exponential", "code4": None},
    HistoSys.kind: {"code0": "linear", "code2": "quadratic", "code4p": None},
}
_ROUNDING = 1e-9  # between two ways to compute the count of a Poisson constraint

GivenData = Mapping[str, ArrayLike] | ArrayLike


def read_model(model: pyhf.Model, data: GivenData | None) -> DeclaredModel:
    """With the settings that the model has now, but not yet its conventions. Without data, the samples' sums."""
    refuse_custom_code(model)
    counts, auxdata = _split(model, data)
    declared = _declared(model, counts, model.spec.get("parameters", []))
    settings = {setting.name: setting for setting in declared.parameter_settings}
    lost = set(errors_lost(declared, model))
    for name in model.config.par_order:
        parameter = declared.declared.sets[name]
        paramset = model.config.param_set(name)
        changes = _changed_range(parameter, paramset)
        if name not in lost:
            changes |= _changed_state(parameter, paramset, auxdata.get(name))
        if changes:
            settings[name] = settings.get(name, Setting(name=name)).replace(**changes)
    config = declared.chosen.config.replace(parameters=tuple(settings.values()))
    return declared.derive(declared.declaration.replace(measurements=(declared.chosen.replace(config=config),)))


def read_likelihood(model: pyhf.Model) -> DeclaredModel:
    """With exactly pyhf's constraints and conventions, for a caller who gives data and fixes parameters itself."""
    refuse_custom_code(model)
    settings = [_whole_setting(name, model.config.param_set(name)) for name in model.config.par_order]
    return with_conventions(_declared(model, _sums(model), settings), model)


def refuse_custom_code(model: pyhf.Model) -> None:
    if getattr(model.logpdf, "__func__", None) is not pyhf.Model.logpdf:
        raise InputError(f"{SOURCE}: this {type(model).__name__} has a logpdf of its own, which is not supported")
    standard = {kind: applier for kind, (_, applier) in pyhf.modifiers.histfactory_set.items()}
    appliers = model.main_model.modifiers_appliers
    custom_kinds = {kind for kind, applier in appliers.items() if type(applier) is not standard.get(kind)}
    if custom_kinds:
        custom = [f"{name!r} of type {kind!r}" for name, kind in model.config.modifiers if kind in custom_kinds]
        if custom:
            raise InputError(f"{SOURCE}: custom modifiers are not supported: {listing(custom)}")


def _declared(model: pyhf.Model, counts: Mapping[str, ArrayLike], settings: Sequence[object]) -> DeclaredModel:
    config = {"poi": model.config.poi_name or "", "parameters": settings}
    document = {
        "channels": model.spec["channels"],
        "observations": private_copy([{"name": name, "data": values} for name, values in counts.items()], SOURCE),
        "measurements": private_copy([{"name": _MEASUREMENT, "config": config}], SOURCE),
        "version": PYHF_VERSION,
    }
    try:
        declared = DeclaredModel.from_json(document, SOURCE)
    except InputError:
        # A spec may hold tensors. They are rare, and making it plain takes a quarter of the time of a first test.
        declared = DeclaredModel.from_json(private_copy(document, SOURCE), SOURCE)
    sizes = {name: parameter.size for name, parameter in declared.declared.sets.items()}
    their_sizes = {name: model.config.param_set(name).n_parameters for name in model.config.par_order}
    if odd := sorted({name for name, _ in sizes.items() ^ their_sizes.items()}):
        raise InputError(f"{SOURCE}: its parameters do not follow from its spec: {listing(odd)}")
    return declared


# Data


def _sums(model: pyhf.Model) -> dict[str, Array]:
    nominal = np.asarray(model.nominal_rates, float)[0, :, 0]  # [samples, bins]
    total = np.maximum(nominal.sum(axis=0), 0.0)
    return {name: total[bins] for name, bins in model.config.channel_slices.items()}


def _split(model: pyhf.Model, data: GivenData | None) -> tuple[Mapping[str, ArrayLike], dict[str, Array]]:
    """The counts by channel, and the auxiliary data by parameter."""
    config = model.config
    auxdata = np.array(config.auxdata, float)
    counts: Mapping[str, ArrayLike]
    if data is None:
        counts = _sums(model)
    elif isinstance(data, Mapping):
        for name in data:
            if name not in config.channels:
                raise InputError(f"{SOURCE}: there is no channel {name!r}{suggest(name, config.channels)}")
        counts = data
    else:
        flat = np.array(data, float)
        if len(flat) == config.nmaindata + config.nauxdata:
            auxdata = flat[config.nmaindata :]
        elif len(flat) != config.nmaindata:
            wanted = f"{config.nmaindata} counts, with or without {config.nauxdata} auxiliary values"
            raise InputError(f"{SOURCE}: the data must be {wanted}, not {len(flat)} numbers")
        counts = {name: flat[bins] for name, bins in config.channel_slices.items()}
    if not np.isfinite(auxdata).all():
        raise InputError(f"{SOURCE}: the auxiliary data must be finite")
    ends = np.cumsum([config.param_set(name).n_parameters for name in config.auxdata_order], dtype=int)
    return counts, dict(zip(config.auxdata_order, np.split(auxdata, ends), strict=False))


# Parameters


class _ParamSet(Protocol):
    """pyhf's settings of one name. Only a constrained one has the last four."""

    suggested_init: Sequence[float]
    suggested_bounds: Sequence[Sequence[float]]
    suggested_fixed: Sequence[bool]
    constrained: bool
    pdf_type: str
    auxdata: Sequence[float]
    factors: Sequence[float]

    def width(self) -> Sequence[float]: ...


def _bounds(paramset: _ParamSet) -> tuple[tuple[float | None, ...], ...]:
    pairs = np.array(paramset.suggested_bounds, float).tolist()
    return tuple(tuple(end if np.isfinite(end) else None for end in pair) for pair in pairs)


def _whole_setting(name: str, paramset: _ParamSet) -> dict[str, object]:
    low, high = np.array(paramset.suggested_bounds, float).T
    inits = np.clip(paramset.suggested_init, low, high)
    setting: dict[str, object] = {"name": name, "inits": inits, "bounds": _bounds(paramset), "fixed": False}
    if not paramset.constrained:
        return setting
    if paramset.pdf_type == "poisson":
        return setting | {"auxdata": paramset.auxdata, "factors": paramset.factors}
    return setting | {"auxdata": paramset.auxdata, "sigmas": paramset.width()}


def _changed_range(parameter: ParameterSet, paramset: _ParamSet) -> dict[str, object]:
    """Only what differs is stated, so that a default bound stays one."""
    changes: dict[str, object] = {}
    if not np.array_equal(paramset.suggested_init, parameter.inits):
        changes["inits"] = tuple(map(float, paramset.suggested_init))
    if not np.array_equal(paramset.suggested_bounds, np.transpose([parameter.low, parameter.high])):
        changes["bounds"] = _bounds(paramset)
    return changes


def _changed_state(parameter: ParameterSet, paramset: _ParamSet, auxdata: Array | None) -> dict[str, object]:
    changes: dict[str, object] = {}
    fixed = tuple(map(bool, paramset.suggested_fixed))
    if fixed != parameter.fixed:
        changes["fixed"] = fixed[0] if len(set(fixed)) == 1 else fixed
    if auxdata is not None and not np.allclose(auxdata, parameter.auxdata, rtol=_ROUNDING, atol=0):
        changes["auxdata"] = tuple(auxdata.tolist())
    return changes


def errors_lost(declared: DeclaredModel, model: pyhf.Model) -> Iterator[str]:
    """The staterror and shapesys of which pyhf fixes a bin only because its yield is negative."""
    for channel in declared.channels:
        for sample in channel.samples:
            for modifier in sample.others if min(sample.data) < 0 else ():
                if isinstance(modifier, Gammas):
                    first = declared.declared.sets[modifier.name].offsets[channel.name]
                    fixed = model.config.param_set(modifier.name).suggested_fixed[first : first + channel.bins]
                    if ((sample.nominal < 0) & (np.array(modifier.data) > 0) & np.array(fixed)).any():
                        yield modifier.name


# Conventions, which pyhf keeps outside the spec


def with_conventions(declared: DeclaredModel, model: pyhf.Model) -> DeclaredModel:
    """With the model's interpolation and clipping. As in pyhf, they also hold for what a patch has added."""
    schemes = _schemes(model)
    sample_floor = model.main_model.clip_sample_data
    bin_floor = model.main_model.clip_bin_data
    if sample_floor:
        cause = f"clip_sample_data={sample_floor:g} is not supported; use 0, or clip_bin_data"
        raise InputError(f"{SOURCE}: {cause}")
    if not schemes and sample_floor is None and bin_floor is None:
        return declared

    def of_modifier(modifier: Modifier) -> Modifier:
        if isinstance(modifier, Variation) and modifier.interpolation is None:
            return modifier.replace(interpolation=schemes.get(modifier.kind))
        return modifier

    def of_sample(sample: Sample) -> Sample:
        sample = sample.replace(modifiers=tuple(map(of_modifier, sample.modifiers)))
        return sample if sample_floor is None else sample.replace(floor=0.0)

    def of_channel(channel: Channel) -> Channel:
        channel = channel.replace(samples=tuple(map(of_sample, channel.samples)))
        # A yield stops at zero anyway.
        return channel if bin_floor is None else channel.replace(floor=max(float(bin_floor), 0.0))

    declaration = declared.declaration.replace(channels=tuple(map(of_channel, declared.channels)))
    adopted = declared.derive(declaration.replace(version=version_of(declaration)))
    for parameter in adopted.declared.sets.values():
        if sample_floor is not None and parameter.is_factor and min(parameter.low) < 0:
            raise negative_factor_with_clipping(parameter.name)
    return adopted


def negative_factor_with_clipping(name: str) -> InputError:
    """pyhf clips a sample after its factors, and a floor acts before them."""
    return InputError(f"{SOURCE}: clip_sample_data is not supported where the factor {name!r} can be negative")


def _schemes(model: pyhf.Model) -> dict[str, Scheme]:
    """They are read from the appliers, since a kind that ``modifier_settings`` leaves out has yet another default."""
    schemes = {}
    for kind, by_code in _SCHEMES.items():
        code = getattr(model.main_model.modifiers_appliers.get(kind), "interpcode", None)
        if code is not None and code not in by_code:
            raise InputError(f"{SOURCE}: the interpcode {code!r} of {kind} is not supported")
        if code is not None and (scheme := by_code[code]):
            schemes[kind] = scheme
    return schemes
