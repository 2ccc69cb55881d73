"""Giving each channel, or each group of channels, a separate copy of a parameter."""

from collections.abc import Collection, Mapping, Sequence

from templfit.base.errors import InputError
from templfit.edit.editing import matching, names_of, used_names, with_channels
from templfit.edit.rename import Renamer
from templfit.model.declaration import NamedFormula
from templfit.model.declared_model import DeclaredModel, SomeModel
from templfit.model.measurements import Setting
from templfit.model.signals import dependents


def split_parameter(
    workspace: SomeModel, name: str, groups: Mapping[str, Sequence[str]] | None, ignored: Collection[str]
) -> tuple[SomeModel, dict[str, str]]:
    """A workspace in which each group of channels has an unbounded copy of a free parameter; and the copies' names.

    A channel in no group is a group by itself. ``ignored`` channels get the first copy.
    """
    parameter = workspace.declared.sets.get(name)
    if parameter is None or parameter.per_bin or parameter.constraint != "none":
        cause = f"only a free scalar parameter can be split by channel, and {name!r} is not one"
        raise InputError(f"{workspace.source}: {cause}")
    copied = dependents(workspace, [name])  # The formulas of it are copied too.
    group_of = _group_by_channel(workspace, groups or {})
    users = [
        channel.name
        for channel in workspace.all_channels
        if channel.name not in ignored and not copied.isdisjoint(used_names([channel]))
    ]
    labels = list(dict.fromkeys(group_of[user] for user in users)) or [""]
    renamers = {label: Renamer(workspace, parameters={old: f"{old}_{label}" for old in copied}) for label in labels}
    copies = {label: renamer.parameter(name) for label, renamer in renamers.items()}

    first = renamers[labels[0]]
    channels = [renamers.get(group_of[channel.name], first).channel(channel) for channel in workspace.all_channels]
    formulas: dict[str, NamedFormula] = {}
    for renamer in renamers.values():
        formulas |= {formula.name: formula for formula in map(renamer.formula, workspace.declaration.formulas)}
    settings = [setting for setting in workspace.parameter_settings if setting.name != name]
    settings += [Setting(name=copy, inits=parameter.inits, bounds=((None, None),)) for copy in copies.values()]
    config = workspace.chosen.config.replace(parameters=tuple(settings), poi=tuple(copies.values()))
    split = with_channels(workspace.declaration, channels).replace(
        formulas=tuple(formulas.values()), measurements=(workspace.chosen.replace(config=config),), groups={}
    )
    return workspace.derive(split), copies


def _group_by_channel(workspace: DeclaredModel, groups: Mapping[str, Sequence[str]]) -> dict[str, str]:
    channels = names_of(workspace.all_channels)
    group_of = {channel: channel for channel in channels}
    for group, patterns in groups.items():
        group_of |= dict.fromkeys(matching(patterns, channels, "channel", workspace.source), group)
    return group_of
