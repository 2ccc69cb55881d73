"""Combinations of inputs in any format, stated in Python or in a small JSON file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from templfit.base import jsontext
from templfit.base.errors import InputError, suggest
from templfit.base.jsontext import Document
from templfit.base.schema import check_schema
from templfit.edit.combine import Joined, join_workspaces
from templfit.edit.editing import matching
from templfit.edit.rename import Renamer, parameter_names, resolve
from templfit.formats.datacard.card import IncompleteCardError
from templfit.formats.sources import patched, read_json, read_workspace
from templfit.model.declared_model import DeclaredModel

_LOAD_KEYS = ("patches", "measurement", "mass", "maps", "keywords")


def read_combination(spec: Document, source: str, folder: Path) -> Joined:
    """Paths are taken from ``folder``."""
    check_schema(jsontext.private_copy(_without_objects(spec), source), "combination", source)
    parts = _read_inputs(spec["inputs"], source, folder)
    extra = jsontext.private_copy(
        {key: spec[key] for key in ("formulas", "parameters", "correlations", "poi") if spec.get(key)}, source
    )
    for entry in spec.get("constraints", []):
        fit = entry["fit"].to_dict() if hasattr(entry["fit"], "to_dict") else _in_folder(entry["fit"], folder)
        _add_constraint(extra, *read_json(fit, "the fit result"), entry.get("parameters"), parts)
    return join_workspaces(parts, spec.get("join", "none"), spec.get("merge_channels", False), extra)


def _in_folder(item: Any, folder: Path) -> Any:
    return folder / item if isinstance(item, str) and item != "-" else item


def _read_inputs(entries: Sequence[Document], source: str, folder: Path) -> list[DeclaredModel]:
    """The formulas of a card may use parameters of other inputs, such as those of control regions."""
    parts = []
    borrowed: dict[str, str] = {}  # names that cards use without declaring them, and one such card
    declared: set[str] = set()
    for entry in entries:
        options: Document = {key: entry[key] for key in _LOAD_KEYS if key in entry}
        options["patches"] = [_in_folder(patch, folder) for patch in entry.get("patches", ())]
        missing: set[str] = set()
        try:
            part = _renamed(read_workspace(_in_folder(entry["file"], folder), **options), entry)
        except IncompleteCardError as error:
            part = _renamed(
                patched(error.declaration, error.source, options["patches"], entry.get("measurement")), entry
            )
            missing = {setting["name"] for setting in part.config["parameters"] if setting.keys() == {"name"}}
            borrowed.update(dict.fromkeys(missing, error.source))
        declared |= part.declared.sets.keys() - missing
        parts.append(part)
    if unknown := sorted(borrowed.keys() - declared):
        cause = f"a formula uses {unknown[0]!r}, which no input declares as a parameter{suggest(unknown[0], declared)}"
        raise InputError(f"{source}: {borrowed[unknown[0]]}: {cause}")
    return parts


def _without_objects(node: Any) -> Any:
    """For the schema: in Python, an object may stand where a file has a path."""
    if isinstance(node, Mapping):
        stand_ins = {"file": "", "fit": "", "patches": []}
        return {
            key: stand_ins[key]
            if key in stand_ins and not isinstance(value, str | int | float)
            else _without_objects(value)
            for key, value in node.items()
        }
    return (
        [_without_objects(item) for item in node]
        if isinstance(node, list | tuple)
        else os.fspath(node)
        if isinstance(node, Path)
        else node
    )


def _renamed(part: DeclaredModel, entry: Document) -> DeclaredModel:
    if not entry.keys() & {"rename", "suffix", "channel_prefix"}:
        return part
    names = parameter_names(part)
    mapping = resolve(entry.get("rename"), names, "parameter", part.source)
    spared = matching(entry.get("suffix_except", ()), [*names, *mapping.values()], "parameter", part.source)
    suffixed = {name: name + entry.get("suffix", "") for name in names if name not in spared and name not in mapping}
    if joined := sorted(set(suffixed.values()) & (spared - mapping.keys())):
        raise InputError(f"{part.source}: the suffix would make another parameter the same as {joined[0]!r}")
    mapping |= suffixed
    channels = {spec["name"]: entry.get("channel_prefix", "") + spec["name"] for spec in part.channel_specs}
    return Renamer(part, channels, {}, mapping, {}).apply()


def _add_constraint(
    extra: Document, fit: Any, source: str, chosen: Sequence[str] | None, parts: Sequence[DeclaredModel]
) -> None:
    """A fit result as a joint Gaussian. It replaces the parameters' own constraints, which the fit already holds."""
    check_schema(fit, "result", source)
    if fit["result"] != "fit" or not isinstance(fit.get("covariance"), dict):
        raise InputError(f"{source}: a constraint needs the result of a fit")
    saved = {
        name: k
        for k, name in enumerate(fit["covariance"]["parameters"])
        if fit["mle_parameters"].get(name, [None])[0] is not None
    }
    present = {name for part in parts for name in part.declared.sets} | {
        item["name"] for item in extra.get("parameters", [])
    }
    names = list(chosen or [name for name in saved if name in present])
    for name in names:
        if name not in saved:
            raise InputError(
                f"{source}: the fit has no value and error for the scalar parameter {name!r}{suggest(name, saved)}"
            )
    if not names:
        raise InputError(f"{source}: the fit shares no scalar parameter with the inputs")
    lower = fit["covariance"]["lower_triangle"]
    covariance = [[lower[max(saved[a], saved[b])][min(saved[a], saved[b])] for b in names] for a in names]
    settings = {item["name"]: item for item in extra.get("parameters", [])}
    for k, name in enumerate(names):
        gaussian = {
            "constraint": "gaussian",
            "auxdata": fit["mle_parameters"][name],
            "sigmas": [float(np.sqrt(covariance[k][k]))],
        }
        settings[name] = {"name": name, **settings.get(name, {}), **gaussian}
    extra["parameters"] = list(settings.values())
    extra.setdefault("correlations", []).append({"parameters": names, "covariance": covariance})
