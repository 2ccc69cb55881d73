"""Removing channels, samples, modifiers, bins and negligible effects."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from templfit.base.errors import InputError
from templfit.base.jsontext import Document
from templfit.edit.editing import by_kind, matching, modifiers_of, used_names, with_components, with_config
from templfit.model.channels import Channel
from templfit.model.declared_model import SomeModel
from templfit.model.parameters import ParameterSet
from templfit.model.samples import Sample

Names = Iterable[str]


def prune(
    workspace: SomeModel,
    *,
    channels: Names = (),
    samples: Names = (),
    modifiers: Names = (),
    modifier_types: Names = (),
    measurements: Names = (),
    bins: Mapping[str, Sequence[int]] | None = None,
    below: float = 0.0,
    in_channels: Names = (),
    in_samples: Names = (),
) -> SomeModel:
    """A workspace without the named things; names may have wildcards. ``templfit.diff`` reports what went.

    ``bins`` maps a channel to bin numbers, from 0. ``below`` removes each normsys and histosys that changes no bin
    of its sample by this fraction. ``in_channels`` and ``in_samples`` confine what is done to samples and modifiers.

    >>> workspace = templfit.load("examples/search.json")
    >>> smaller = templfit.prune(workspace, samples="diboson", below=0.01)
    """
    document, source = workspace.document, workspace.source
    if not 0 <= below < np.inf:
        raise InputError(f"below must be a fraction of at least 0, not {below!r}")
    channel_names, every = [spec["name"] for spec in workspace.channel_specs], modifiers_of(document["channels"])
    sample_names = {sample.name for channel in workspace.channels for sample in channel.samples}
    gone_channels, gone_samples = (
        matching(channels, channel_names, "channel", source),
        matching(samples, sample_names, "sample", source),
    )
    gone_names = matching(modifiers, (item["name"] for item in every), "modifier", source)
    gone_types = matching(modifier_types, (item["type"] for item in every), "modifier type", source)
    gone_measurements = matching(
        measurements, (item["name"] for item in document["measurements"]), "measurement", source
    )
    open_channels = matching(in_channels or "*", channel_names, "channel", source)
    open_samples = matching(in_samples or "*", sample_names, "sample", source)
    matching(bins or (), (channel.name for channel in workspace.channels), "channel", source)

    def trimmed(channel: Channel) -> list[Document]:
        specs = []
        for sample in channel.samples:
            if channel.name not in open_channels or sample.name not in open_samples:
                specs.append(sample.spec)
            elif sample.name not in gone_samples:
                small = _negligible(sample, below)
                kept = [
                    m
                    for m in sample.spec["modifiers"]
                    if not (m["name"] in gone_names or m["type"] in gone_types or id(m) in small)
                ]
                specs.append({**sample.spec, "modifiers": kept})
        return specs

    remaining = [channel for channel in workspace.channels if channel.name not in gone_channels]
    kept_bins = {channel.name: _kept_bins(channel, bins or {}, source) for channel in remaining}
    specs = [_with_bins({**c.spec, "samples": trimmed(c)}, kept_bins[c.name], c.bins, source) for c in remaining]
    observations = [
        item | {key: [item[key][k] for k in kept_bins[item["name"]]] for key in ("data", "errors") if key in item}
        if item["name"] in kept_bins
        else item
        for item in document["observations"]
        if item["name"] not in gone_channels
    ]
    formulas = document.get("formulas", [])
    specs += [spec for spec in workspace.unbinned if spec["name"] not in gone_channels]
    vanished = used_names(workspace.channel_specs, formulas) - used_names(specs, formulas)
    vanished |= {
        item.name
        for name, plan in workspace.declared.bin_errors.items()
        for item in plan.parameters
        if name not in kept_bins
    }
    kept = [
        _settings_after(item, workspace, specs, kept_bins, vanished)
        for item in document["measurements"]
        if item["name"] not in gone_measurements
    ]
    groups = {
        name: [member for member in members if member not in vanished]
        for name, members in document.get("groups", {}).items()
    }
    parts = {
        **by_kind(specs),
        "observations": observations,
        "measurements": kept,
        **({"groups": groups} if groups else {}),
    }
    return workspace.derive(
        {key: value for key, value in document.items() if key != "unbinned"} | parts, f"{source}, pruned"
    )


def _negligible(sample: Sample, below: float) -> set[int]:
    """The identities of the sample's modifiers whose effect is under the threshold."""
    norms, shapes, nominal = sample.norms, sample.shapes, sample.nominal
    sizes = np.maximum(np.abs(norms.hi - 1), np.abs(norms.lo - 1))
    small = {id(spec) for spec, size in zip(sample.specs("normsys"), sizes, strict=True) if size < below}
    if below and shapes.names:
        shifts = np.abs([side - nominal for side in (shapes.hi, shapes.lo)]).max(axis=0)
        for spec, shift in zip(sample.specs("histosys"), shifts, strict=True):
            small |= (
                {id(spec)} if ((shift * spec.get("scale", 1) < below * np.abs(nominal)) | (shift == 0)).all() else set()
            )
    return small


def _kept_bins(channel: Channel, bins: Mapping[str, Sequence[int]], source: str) -> list[int]:
    gone = {
        k
        for pattern, numbers in bins.items()
        if pattern == channel.name or fnmatchcase(channel.name, pattern)
        for k in np.atleast_1d(numbers).tolist()
    }
    if outside := gone - set(range(channel.bins)):
        raise InputError(f"{source}: channel {channel.name!r} has the bins 0 to {channel.bins - 1}, not {min(outside)}")
    return [k for k in range(channel.bins) if k not in gone]


def _with_bins(channel: Document, kept: list[int], size: int, source: str) -> Document:
    if len(kept) == size:
        return channel

    def cut(data: Any) -> Any:
        if isinstance(data, dict):
            return {
                key: value if key == "points" else [cut(row) for row in value] if key == "templates" else cut(value)
                for key, value in data.items()
            }
        return [data[k] for k in kept] if isinstance(data, list) else data

    samples = []
    for sample in channel["samples"]:
        if {"total", "pdf"} & sample.keys() or any(item.get("shape_only") for item in sample["modifiers"]):
            cause = "its template is normalised over all bins, so none can be removed; mask them instead"
            raise InputError(f"{source}: channel {channel['name']!r}, sample {sample['name']!r}: {cause}")
        by_bin = {key: cut(sample[key]) for key in ("data", "errors") if key in sample}
        samples.append(
            {**sample, **by_bin, "modifiers": [{**item, "data": cut(item["data"])} for item in sample["modifiers"]]}
        )
    result = {key: value for key, value in channel.items() if key != "axes"} | {"samples": samples}
    if len(axes := channel.get("axes", [])) == 1 and kept and kept[-1] - kept[0] + 1 == len(kept):
        result["axes"] = [{**axes[0], "edges": axes[0]["edges"][kept[0] : kept[-1] + 2]}]
    if isinstance(channel.get("masked"), list):
        result["masked"] = [position for position, k in enumerate(kept) if k in channel["masked"]]
    return result


def _settings_after(
    measurement: Document,
    workspace: SomeModel,
    channels: list[Document],
    kept_bins: Mapping[str, list[int]],
    vanished: set[str],
) -> Document:
    users: dict[str, set[str]] = {}
    for channel in channels:
        for modifier in modifiers_of([channel]):
            users.setdefault(modifier["name"], set()).add(channel["name"])
    sets = workspace.declared.sets
    components = {
        name: _components(item, sorted(users[name]), kept_bins, workspace.source)
        for name, item in sets.items()
        if item.per_bin and name in users
    }
    config = measurement["config"]
    singled_out = used_names(channels, workspace.document.get("formulas", [])) | set(workspace.pois)
    singled_out.update(name for spec in config.get("correlations", []) for name in spec["parameters"])
    for label in singled_out - sets.keys():
        base, _, index = label.removesuffix("]").rpartition("[")
        if base in components and components[base][int(index) : int(index) + 1] != [int(index)]:
            raise InputError(
                f"{workspace.source}: {label!r} is used by its number, which would change; mask the bins instead"
            )
    settings = [
        with_components(s, components[s["name"]]) if s["name"] in components else s
        for s in config["parameters"]
        if s["name"] not in vanished
    ]
    blocks = [
        block for spec in config.get("correlations", []) if (block := _block_after(spec, sets, components, vanished))
    ]
    return with_config(
        measurement, {"parameters": settings, **({"correlations": blocks} if "correlations" in config else {})}
    )


def _components(item: ParameterSet, channels: list[str], kept_bins: Mapping[str, list[int]], source: str) -> list[int]:
    if item.offsets:
        return [item.offsets[name] + k for name in channels for k in kept_bins[name]]
    if any(kept_bins[name] != kept_bins[channels[0]] for name in channels):
        raise InputError(f"{source}: the shapefactor {item.name!r} is shared, so its channels must lose the same bins")
    return kept_bins[channels[0]]


def _block_after(
    spec: Document, sets: Mapping[str, ParameterSet], components: Mapping[str, list[int]], vanished: set[str]
) -> Document | None:
    """What is left of a joint constraint is the marginal of the rest."""
    kept, start = [], 0
    for name in spec["parameters"]:
        size = sets[name].size if name in sets else 1
        kept += [] if name in vanished else [start + k for k in components.get(name, range(size))]
        start += size
    matrices = {
        key: [[value[i][j] for j in kept] for i in kept]
        for key, value in spec.items()
        if key != "parameters" and isinstance(value, list)
    }
    return (
        {**spec, **matrices, "parameters": [name for name in spec["parameters"] if name not in vanished]}
        if kept
        else None
    )
