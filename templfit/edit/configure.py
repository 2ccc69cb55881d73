"""Writing starting values, bounds and other choices into a workspace."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from templfit.base.errors import InputError
from templfit.edit.editing import AnyChannel, with_channels
from templfit.model.channels import BinChoice, Channel
from templfit.model.declared_model import DeclaredModel, SomeModel
from templfit.model.mcstats import MCSTAT, BinErrors
from templfit.model.measurements import Setting
from templfit.model.modifiers import NormFactor
from templfit.model.parameters import ParameterSet
from templfit.model.settings import setting_of

_SIGNAL_SWITCH = "signal#off"


@dataclass(frozen=True)
class Changes:
    """Parameters go by their labels. Those that the model lacks are passed over."""

    values: Mapping[str, float] = field(default_factory=dict)  # A free parameter's is moved inside its bounds.
    fixed: Mapping[str, bool] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    unconstrained: Collection[str] = ()
    pois: Sequence[str] | None = None
    masked: Mapping[str, bool] = field(default_factory=dict)  # by channel
    measured: Mapping[str, float] = field(default_factory=dict)  # the auxiliary data of constraints
    open_below: Collection[str] = ()  # A fit may pass that bound.
    open_above: Collection[str] = ()


def with_changes(workspace: SomeModel, changes: Changes) -> SomeModel:
    """The result has the same parameters, and values alone move no constraint."""
    components = workspace.declared.components
    labels = [*changes.values, *changes.fixed, *changes.bounds, *changes.unconstrained, *changes.measured]
    labels += [*changes.open_below, *changes.open_above]
    touched = dict.fromkeys(components[label][0].name for label in labels if label in components)
    if not touched and not changes.masked and changes.pois is None:
        return workspace

    settings = {setting.name: setting for setting in workspace.parameter_settings}
    for name in touched:
        stated = settings.get(name, Setting(name=name))
        changed = _changed(workspace.declared.sets[name], changes)
        settings[name] = changed.replace(label=stated.label, unit=stated.unit)
    channels = [_channel(channel, workspace, changes) for channel in workspace.all_channels]
    return _with_settings(workspace, channels, list(settings.values()), changes.pois)


def without_signal(workspace: SomeModel) -> SomeModel:
    """Every sample that is marked as signal has a yield of 0. The free parameters stay the same."""
    switch = NormFactor(name=_SIGNAL_SWITCH, data=None)
    channels: list[AnyChannel] = []
    for channel in workspace.channels:
        samples = [
            sample.replace(modifiers=(*sample.modifiers, switch)) if sample.signal else sample
            for sample in channel.samples
        ]
        channels.append(_with_lasting_errors(channel, workspace).replace(samples=tuple(samples)))
    off = Setting(name=_SIGNAL_SWITCH, inits=(0.0,), fixed=True)
    return _with_settings(workspace, [*channels, *workspace.unbinned_channels], [*workspace.parameter_settings, off])


def _with_settings(
    workspace: SomeModel, channels: Sequence[AnyChannel], settings: Sequence[Setting], pois: Sequence[str] | None = None
) -> SomeModel:
    config = workspace.chosen.config.replace(parameters=tuple(settings))
    if pois is not None:
        config = config.replace(poi=pois[0] if len(pois) == 1 else tuple(pois))
    chosen = workspace.chosen.replace(config=config)
    measurements = tuple(chosen if item.name == chosen.name else item for item in workspace.declaration.measurements)
    return workspace.derive(with_channels(workspace.declaration, channels).replace(measurements=measurements))


def _changed(parameter: ParameterSet, changes: Changes) -> Setting:
    labels = parameter.labels
    if any(label in changes.bounds for label in labels):
        parameter = _bounded(parameter, changes.bounds)
    if any(label in changes.open_below for label in labels):
        parameter = parameter.replace(open_below=True)
    if any(label in changes.open_above for label in labels):
        parameter = parameter.replace(open_above=True)
    fixed = tuple(changes.fixed.get(label, held) for label, held in zip(labels, parameter.fixed, strict=True))
    inits = []
    for index, label in enumerate(labels):
        value = float(changes.values.get(label, parameter.inits[index]))
        low, high = parameter.limits(index)
        inits.append(value if fixed[index] else min(max(value, low), high))
    auxdata = [changes.measured.get(label, value) for label, value in zip(labels, parameter.auxdata, strict=False)]
    parameter = parameter.replace(inits=tuple(inits), auxdata=tuple(auxdata))

    dropped = [label in changes.unconstrained for label in labels]
    if any(dropped) and not all(dropped):
        raise InputError(f"the constraint of {parameter.name!r} can be dropped only for all its components")
    if all(dropped):
        parameter = parameter.replace(constraint="none", flat_prior=False)
    setting = setting_of(parameter).replace(fixed=fixed if len(set(fixed)) > 1 else fixed[0])
    if setting.constraint is None:
        return setting.replace(constraint="none")
    # A setting that states a constraint would declare a second parameter of that name.
    return setting.replace(constraint=None) if parameter.types == (MCSTAT,) else setting


def _bounded(parameter: ParameterSet, bounds: Mapping[str, tuple[float, float]]) -> ParameterSet:
    if parameter.penalties:
        raise InputError(f"{parameter.name!r} chooses between pdfs, and takes no bounds; fix it instead")
    ends = [bounds.get(label, parameter.limits(index)) for index, label in enumerate(parameter.labels)]
    if not all(low <= high and low < math.inf and high > -math.inf for low, high in ends):
        raise InputError(f"the bounds of {parameter.name!r} must rise")
    lows, highs = zip(*ends, strict=True)
    return parameter.replace(low=lows, high=highs, open_below=False, open_above=False)


def _channel(channel: AnyChannel, workspace: DeclaredModel, changes: Changes) -> AnyChannel:
    if isinstance(channel, Channel) and (changes.values or changes.bounds):
        channel = _with_lasting_errors(channel, workspace)
    if channel.name in changes.masked:
        return channel.replace(masked=changes.masked[channel.name] or None)
    return channel


def _with_lasting_errors(channel: Channel, workspace: DeclaredModel) -> Channel:
    """Which parameters autoMCStats makes depends on the starting values, unless that is written down."""
    plan = workspace.declared.bin_errors.get(channel.name)
    if plan is None or channel.auto_mc_stats is None:
        return channel
    return channel.replace(auto_mc_stats=channel.auto_mc_stats.replace(choices=_choices_of(plan, channel.bins)))


def _choices_of(plan: BinErrors, bins: int) -> tuple[BinChoice, ...]:
    choices: list[BinChoice] = ["none"] * bins
    for position in plan.pooled:
        choices[position] = "pooled"
    for _, position in (*plan.gaussian, *plan.poisson):
        choices[position] = "separate"
    return tuple(choices)
