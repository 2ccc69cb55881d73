"""Giving channels their own copy of a parameter."""

from collections.abc import Collection, Mapping, Sequence

from templfit.base.errors import InputError
from templfit.edit.editing import by_kind, matching, used_names, with_config
from templfit.edit.rename import Renamer
from templfit.model.declared_model import SomeModel
from templfit.model.signals import dependents


def split_parameter(
    workspace: SomeModel, name: str, groups: Mapping[str, Sequence[str]] | None, ignored: Collection[str]
) -> tuple[SomeModel, dict[str, str]]:
    """A workspace in which each group of channels has an unbounded copy of a free parameter; and the copies' names.

    A channel in no group is a group of its own. ``ignored`` channels get the first copy.
    """
    document, item = workspace.document, workspace.declared.sets.get(name)
    if item is None or item.per_bin or item.constraint != "none":
        raise InputError(
            f"{workspace.source}: only a free scalar parameter can be split by channel, and {name!r} is not one"
        )
    dependent = dependents(workspace, [name])
    every = [spec["name"] for spec in workspace.channel_specs]
    homes = {
        member: label
        for label, listed in (groups or {}).items()
        for member in matching(listed, every, "channel", workspace.source)
    }
    users = [
        spec["name"]
        for spec in workspace.channel_specs
        if dependent & used_names([spec], []) and spec["name"] not in ignored
    ]
    labels = list(dict.fromkeys(homes.get(user, user) for user in users)) or [""]
    renamers = {label: Renamer(workspace, {}, {}, {key: f"{key}_{label}" for key in dependent}, {}) for label in labels}
    copies = {label: renamer.parameters[name] for label, renamer in renamers.items()}
    channels = [
        renamers.get(homes.get(spec["name"], spec["name"]), renamers[labels[0]]).channel(spec)
        for spec in workspace.channel_specs
    ]
    formulas = {
        new["name"]: new for renamer in renamers.values() for new in map(renamer.formula, document.get("formulas", []))
    }
    settings = [setting for setting in workspace.config["parameters"] if setting["name"] != name]
    settings += [{"name": copy, "inits": item.inits, "bounds": [[None, None]]} for copy in copies.values()]
    measurement = with_config(
        {"name": workspace.measurement, "config": workspace.config},
        {"parameters": settings, "poi": list(copies.values())},
    )
    parts = {**by_kind(channels), "formulas": list(formulas.values()), "measurements": [measurement], "groups": {}}
    return workspace.derive({**document, **parts}), copies
