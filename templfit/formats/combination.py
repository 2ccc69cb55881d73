"""Combinations of inputs in any format, stated in Python or in a small JSON file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from templfit.base import jsontext
from templfit.base.errors import InputError, suggest
from templfit.base.kinds import shown
from templfit.base.lists import as_list
from templfit.base.schema import check_schema
from templfit.edit.combine import Additions, Joined, join_workspaces
from templfit.edit.editing import matching, names_of
from templfit.edit.rename import Renamer, parameter_names, resolve
from templfit.formats.checking import checked_model
from templfit.formats.datacard.card import IncompleteCardError
from templfit.formats.datacard.labels import labelled_channels
from templfit.formats.fit_constraints import with_fit_as_constraint
from templfit.formats.sources import Input, ReadOptions, is_combination, read_source
from templfit.model.declared_model import DeclaredModel
from templfit.model.measurements import Correlation, Setting
from templfit.model.single_parts import decode_part


class _Entry(msgspec.Struct):
    """One input. Where a combination file has a path, Python may have an object."""

    file: object
    patches: Sequence[object] = ()
    measurement: str | None = None
    mass: int | float | None = None
    maps: Sequence[str] = ()
    keywords: Mapping[str, str] | None = None
    workspace: str | None = None
    pdf: str | None = None
    dataset: str | None = None
    snapshot: str | None = None
    rename: Mapping[str, str] | None = None
    suffix: str = ""
    suffix_except: Sequence[str] = ()
    channel_prefix: str = ""
    label: str = ""


class _FitConstraint(msgspec.Struct):
    fit: object  # a path, or a result
    parameters: Sequence[str] = ()


class _Recipe(msgspec.Struct):
    """A combination that has passed its schema."""

    inputs: Sequence[_Entry]
    join: str = "none"
    merge_channels: bool = False
    poi: str | Sequence[str] = ()
    formulas: Mapping[str, str] | None = None
    parameters: Sequence[Mapping[str, object]] = ()
    correlations: Sequence[Mapping[str, object]] = ()
    constraints: Sequence[_FitConstraint] = ()


def read_combination(stated: object, source: str, folder: Path) -> Joined:
    """Paths are taken from ``folder``."""
    recipe = _checked_recipe(stated, source)
    parts = _read_inputs(recipe.inputs, source, folder)
    added = Additions(
        formulas=recipe.formulas or {},
        settings=[decode_part(item, Setting, f"{source}: parameter {item['name']!r}") for item in recipe.parameters],
        correlations=[decode_part(item, Correlation, f"{source}: correlations") for item in recipe.correlations],
        pois=as_list(recipe.poi or ()),
    )
    for constraint in recipe.constraints:
        added = with_fit_as_constraint(added, _in_folder(constraint.fit, folder), constraint.parameters, parts)
    return join_workspaces(parts, recipe.join, recipe.merge_channels, added)


def _checked_recipe(stated: object, source: str) -> _Recipe:
    """The schema is shown the recipe as a file would have it. Any objects are put back afterwards."""
    document = jsontext.private_copy(_without_objects(stated), source)
    check_schema(document, "combination", source)
    recipe = msgspec.convert(document, _Recipe)
    assert isinstance(stated, Mapping)
    for entry, original in zip(recipe.inputs, stated["inputs"], strict=True):
        entry.file = original["file"]
        entry.patches = original.get("patches", ())
    for constraint, original in zip(recipe.constraints, stated.get("constraints", ()), strict=True):
        constraint.fit = original["fit"]
    return recipe


def _without_objects(node: object, key: str = "") -> object:
    """``key`` is the one under which the node stands."""
    if key in ("file", "fit"):
        return node if isinstance(node, str | int | float) else ""
    if isinstance(node, list | tuple):
        return [_without_objects(item, "file" if key == "patches" else "") for item in node]
    if isinstance(node, Mapping):
        return {inner: _without_objects(value, inner) for inner, value in node.items()}
    return os.fspath(node) if isinstance(node, Path) else node


def _in_folder(item: object, folder: Path) -> object:
    return folder / item if isinstance(item, str) and item != "-" else item


def _read_inputs(entries: Sequence[_Entry], source: str, folder: Path) -> list[DeclaredModel]:
    """The formulas of a card may use parameters of other inputs, such as those of control regions."""
    parts = []
    declared: set[str] = set()
    borrowed: dict[str, str] = {}  # names that cards use without declaring them, and one such card
    for entry in entries:
        try:
            read = _read_entry(entry, source, folder)
            is_complete = True
        except IncompleteCardError as error:
            read = Input(error.declaration, error.source)
            is_complete = False
        patches = [_in_folder(patch, folder) for patch in entry.patches]
        part = _renamed(checked_model(read, patches, entry.measurement), entry)
        missing = [] if is_complete else _only_named(part)
        borrowed |= dict.fromkeys(missing, read.name)
        declared |= part.declared.sets.keys() - missing
        parts.append(part)
    if unknown := borrowed.keys() - declared:
        name = min(unknown)
        cause = f"a formula uses {name!r}, which no input declares as a parameter{suggest(name, declared)}"
        raise InputError(f"{source}: {borrowed[name]}: {cause}")
    return parts


def _read_entry(entry: _Entry, source: str, folder: Path) -> Input:
    file = _in_folder(entry.file, folder)
    if not isinstance(file, str | os.PathLike | Mapping | DeclaredModel):
        raise InputError(f"{source}: an input must be a path, a dict or a Workspace, not {shown(file)}")
    options = ReadOptions(
        measurement=entry.measurement,
        mass=entry.mass,
        maps=entry.maps,
        keywords=entry.keywords or {},
        workspace=entry.workspace,
        pdf=entry.pdf,
        dataset=entry.dataset,
        snapshot=entry.snapshot,
    )
    read = read_source(file, options)
    if is_combination(read.content):
        raise InputError(f"{source}: {read.name}: a combination file cannot be an input; it is opened with load")
    return read


def _only_named(card: DeclaredModel) -> list[str]:
    """For each name that an incomplete card does not declare, it has a setting that says nothing else."""
    return [setting.name for setting in card.parameter_settings if setting == Setting(name=setting.name)]


def _renamed(part: DeclaredModel, entry: _Entry) -> DeclaredModel:
    if not (entry.rename or entry.suffix or entry.channel_prefix or entry.label):
        return part
    names = parameter_names(part)
    renamed = resolve(entry.rename, names, "parameter", part.source)
    spared = matching(entry.suffix_except, [*names, *renamed.values()], "parameter", part.source)
    suffixed = {name: name + entry.suffix for name in names if name not in spared and name not in renamed}
    if collisions := spared.difference(renamed).intersection(suffixed.values()):
        raise InputError(f"{part.source}: the suffix would make another parameter the same as {min(collisions)!r}")
    labelled = labelled_channels(entry.label, names_of(part.all_channels))
    channels = {name: entry.channel_prefix + new for name, new in labelled.items()}
    return Renamer(part, parameters=renamed | suffixed, channels=channels).apply()
