"""Joining workspaces into one, in which equal names are one parameter."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from templfit.base.errors import Findings, choose, suggest
from templfit.base.jsontext import Document
from templfit.base.lists import as_list, one_or_list
from templfit.edit.editing import by_kind
from templfit.edit.rename import Renamer
from templfit.expression import parse
from templfit.model.declaration import TEMPLFIT_VERSION
from templfit.model.declared_model import DeclaredModel
from templfit.model.parameters import OPEN_RANGE, ParameterSet

JOINS = ("none", "outer", "left outer", "right outer")
SOURCE = "the combination"


@dataclass(frozen=True, eq=False, repr=False)
class Joined(DeclaredModel):
    """A workspace that also knows which parameters its inputs share: ``correlated`` maps each to their positions."""

    correlated: Mapping[str, list[int]] = field(default_factory=dict)


def join_workspaces(parts: Sequence[DeclaredModel], join: str, merge_channels: bool, extra: Document) -> Joined:
    """``extra`` may have formulas, parameters, correlations and poi. Its settings override those of the inputs."""
    findings = Findings(SOURCE)
    if merge_channels and choose("join", join, JOINS) == "none":
        findings.fault("", "merging channels needs a join other than 'none'")
    parts = _separate_mc_statistics(parts)
    ranked = parts[::-1] if choose("join", join, JOINS) == "right outer" else parts
    merger = _Merger(findings, strict=join in ("none", "outer"))
    channels, observations = merger.channels(ranked, join, merge_channels)
    new_formulas = {name: {"name": name, "expression": text} for name, text in extra.get("formulas", {}).items()}
    formulas = (
        merger.by_name([item for part in ranked for item in part.document.get("formulas", [])], "formula")
        | new_formulas
    )
    overrides = {setting["name"]: setting for setting in extra.get("parameters", [])}
    settings = {name: setting for name, setting in merger.settings(ranked, overrides).items() if name not in formulas}
    chosen = extra.get("poi") or sorted({poi for part in parts for poi in part.pois} - set(formulas))
    pois, owners = as_list(chosen), _owners(parts)
    for name in formulas:
        if (
            name in new_formulas
            and name not in owners
            and not any(name in parse(item["expression"]).names for item in formulas.values())
        ):
            findings.fault(f"formula {name!r}", f"no input has a parameter of this name{suggest(name, owners)}")
        elif name not in new_formulas and name in owners:
            findings.fault(f"parameter {name!r}", "it is a formula in another input; rename one")
    for name in pois if "poi" in extra and not new_formulas else ():
        if name.partition("[")[0] not in owners and not any(name in part.pois for part in parts):
            findings.fault(f"the POI {name!r}", f"no input has it{suggest(name, owners)}")
    for name in pois if new_formulas else ():
        if name not in owners and name not in formulas:
            settings[name] = {
                "inits": [1.0],
                "bounds": [[0.0, 10.0]],
                "open_above": "bounds" not in settings.get(name, {}),
            } | settings.get(name, {"name": name})
    blocks = [block for part in ranked for block in part.config.get("correlations", [])] + extra.get("correlations", [])
    config: Document = {"poi": one_or_list(pois), "parameters": list(settings.values())}
    config.update({"correlations": list({repr(block): block for block in blocks}.values())} if blocks else {})
    names = {part.measurement for part in parts}
    document = {
        **by_kind(channels),
        "observations": observations,
        "measurements": [{"name": names.pop() if len(names) == 1 else "combination", "config": config}],
        **({"formulas": list(formulas.values())} if formulas else {}),
        **({"groups": groups} if (groups := _groups(parts, formulas)) else {}),
        "version": TEMPLFIT_VERSION,
    }
    findings.raise_faults()
    combined = Joined.from_json(document, SOURCE)
    correlated = {name: owners[name] for name in sorted(owners) if len(owners[name]) > 1}
    deliberate = {name for block in blocks for name in block["parameters"]} | set(formulas)
    for first, second in _near_misses({name: places for name, places in owners.items() if name not in deliberate}):
        findings.oddity("similar names are separate parameters", f"{first!r} and {second!r}")
    if len(pois) > 1 and "poi" not in extra and len({part.pois for part in parts if part.pois}) > 1:
        findings.oddity("the inputs have different POIs, which stay separate unless renamed", ", ".join(pois[:8]))
    return replace(combined, correlated=correlated).with_warnings(findings.warnings())


def _owners(parts: Sequence[DeclaredModel]) -> dict[str, list[int]]:
    owners = defaultdict(list)
    for position, part in enumerate(parts):
        for name in part.declared.sets:
            owners[name].append(position)
    return dict(owners)


def _groups(parts: Sequence[DeclaredModel], formulas: Mapping[str, Any]) -> dict[str, list[str]]:
    groups: dict[str, set[str]] = {}
    for part in parts:
        for name, members in part.document.get("groups", {}).items():
            groups.setdefault(name, set()).update(member for member in members if member not in formulas)
    return {name: sorted(members) for name, members in sorted(groups.items())}


def _separate_mc_statistics(parts: Sequence[DeclaredModel]) -> list[DeclaredModel]:
    """A staterror or shapesys name that inputs use for different channels gets the name of its channel."""
    homes = defaultdict[str, set[tuple[str, ...]]](set)
    for part in parts:
        for name, item in part.declared.sets.items():
            homes[name] |= {tuple(item.offsets)} if item.offsets else set()
    separated = []
    for part in parts:
        names = {
            name: f"{name}_{min(item.offsets)}"
            for name, item in part.declared.sets.items()
            if item.offsets and len(homes[name]) > 1
        }
        separated.append(Renamer(part, {}, {}, names, {}).apply() if names else part)
    return separated


class _Merger:
    """Unless it is ``strict``, the earlier input wins a conflict."""

    def __init__(self, findings: Findings, strict: bool) -> None:
        self.findings, self.strict = findings, strict

    def by_name(self, items: Sequence[Document], what: str) -> dict[str, Document]:
        merged: dict[str, Document] = {}
        for item in items:
            if merged.setdefault(item["name"], item) != item and self.strict:
                self.findings.fault(f"{what} {item['name']!r}", "the inputs define it differently; rename one")
        return merged

    def channels(self, parts: Sequence[DeclaredModel], join: str, merge: bool) -> tuple[list[Document], list[Document]]:
        channels: dict[str, Document] = {}
        for part in parts:
            for spec in part.channel_specs:
                place, earlier = f"channel {spec['name']!r}", channels.get(spec["name"])
                if earlier is None:
                    channels[spec["name"]] = spec
                elif merge and join != "none" and "samples" in spec and "samples" in earlier:
                    samples = self.by_name([*earlier["samples"], *spec["samples"]], f"{place}, sample")
                    channels[spec["name"]] = {**spec, **earlier, "samples": list(samples.values())}
                elif join == "none" or (self.strict and earlier != spec):
                    self.findings.fault(place, f"it is also in {part.source}; give the inputs channel prefixes")
        self.findings.raise_faults()
        listed = [item for part in parts for item in part.document["observations"] if item["name"] in channels]
        return list(channels.values()), list(self.by_name(listed, "observation").values())

    def settings(self, parts: Sequence[DeclaredModel], overrides: Mapping[str, Document]) -> dict[str, Document]:
        stated = defaultdict(list)
        first: dict[str, ParameterSet] = {}
        constrained = {
            setting["name"]: setting
            for part in parts
            for setting in part.config["parameters"]
            if setting["name"] in part.declared.sets and part.declared.sets[setting["name"]].constraint != "none"
        }
        for part in parts:
            for setting in part.config["parameters"]:
                # A leftover setting must not take hold of another input's parameter.
                if setting["name"] in part.declared.sets or setting["name"] in part.pois:
                    stated[setting["name"]].append(self._yielding(part, setting, constrained.get(setting["name"])))
            for name, item in part.declared.sets.items():
                if first.setdefault(name, item).fixed != item.fixed and "fixed" not in overrides.get(name, {}):
                    self.findings.oddity("fixed in only some inputs, and so in the combination", repr(name))
                if (
                    self.strict
                    and _constraints_clash(first.setdefault(name, item), item)
                    and "constraint" not in overrides.get(name, {})
                ):
                    self.findings.fault(
                        f"parameter {name!r}",
                        f"its constraint differs in {part.source}; rename one, or set it in 'parameters'",
                    )
        merged = {
            name: self._setting(listed, overrides.get(name, {}), first.get(name)) for name, listed in stated.items()
        }
        return {name: {**merged.get(name, {}), **overrides.get(name, {})} for name in sorted({*merged, *overrides})}

    def _yielding(self, part: DeclaredModel, setting: Document, constrained: Document | None) -> Document:
        """A free factor takes its start and range from the input that constrains it, as a rateParam from a param."""
        name = setting["name"]
        if constrained is None or name in part.pois:
            return setting
        item = part.declared.sets[name]
        if item.constraint != "none" or item.flat_prior or any(item.fixed):
            return setting
        if "inits" in constrained:
            setting = {key: value for key, value in setting.items() if key != "inits"}
        if "bounds" in constrained:
            is_stated = item.limits() != (-math.inf, math.inf) and not _has_default_range(setting)
            if is_stated and setting.get("bounds", constrained["bounds"]) != constrained["bounds"]:
                self.findings.oddity("the range is that of the input with the constraint", repr(name))
            setting = _without_range(setting)
        return setting

    def _setting(self, listed: list[Document], override: Document, item: ParameterSet | None) -> Document:
        defaults = [setting for setting in listed if _has_default_range(setting)]
        is_stated = "bounds" in override or any("bounds" in setting and setting not in defaults for setting in listed)
        is_free = item is None or item.constraint == "none"
        merged: Document = {}
        # A stated range replaces a default one. Bounds of a free parameter that hold must agree, like other keys.
        if defaults and (is_stated or not (is_free and _closed_sides_differ(defaults))):
            merged = {} if is_stated else _widest_default(defaults)
            listed = [_without_range(setting) if setting in defaults else setting for setting in listed]
        for key, value in (pair for setting in listed for pair in setting.items()):
            if merged.setdefault(key, value) == value or key in override or not self.strict:
                continue
            if key == "bounds" and item and item.constraint != "none" and None not in [*merged[key][0], *value[0]]:
                merged[key] = [[min(a[0], b[0]), max(a[1], b[1])] for a, b in zip(merged[key], value, strict=False)]
                self.findings.oddity("the widest of the inputs' ranges is used", repr(merged["name"]))
            else:
                cause = (
                    f"the inputs differ in {key!r}: {merged[key]} and {value}; set it in the combination's 'parameters'"
                )
                self.findings.fault(f"parameter {merged['name']!r}", cause)
        return merged


def _has_default_range(setting: Document) -> bool:
    return any(setting.get(key) for key in OPEN_RANGE)


def _without_range(setting: Document) -> Document:
    return {key: value for key, value in setting.items() if key != "bounds" and key not in OPEN_RANGE}


def _closed_sides_differ(settings: list[Document]) -> bool:
    for side, key in enumerate(("open_below", "open_above")):
        closed = [setting["bounds"] for setting in settings if "bounds" in setting and not setting.get(key)]
        if len({tuple(pair[side] for pair in bounds) for bounds in closed}) > 1:
            return True
    return False


def _widest_default(settings: list[Document]) -> Document:
    """One range for settings whose ranges are open on some side. Bounds that hold in any of them all still hold."""
    merged: Document = {"name": settings[0]["name"]}
    ranged = [setting for setting in settings if "bounds" in setting]
    sides = []
    for side, (key, outward) in enumerate((("open_below", -1), ("open_above", 1))):
        closed = [setting for setting in ranged if not setting.get(key)]
        if not closed and any(setting.get(key) for setting in settings):
            merged[key] = True
        # How far out each input's bound lies, for each component.
        reaches = [
            [math.inf if pair[side] is None else outward * pair[side] for pair in setting["bounds"]]
            for setting in closed or ranged
        ]
        chosen = map(min if closed else max, zip(*reaches, strict=False))
        sides.append([None if reach == math.inf else outward * reach for reach in chosen])
    if ranged:
        merged["bounds"] = [list(pair) for pair in zip(*sides, strict=True)]
    return merged


def _constraints_clash(a: ParameterSet, b: ParameterSet) -> bool:
    """A free factor may take another input's constraint. A systematic may not lose or gain one."""
    if a.offsets or (a.constraint == "none" and a.types[0] not in ("normsys", "histosys")):
        return False
    if b.constraint == "none" and b.types[0] not in ("normsys", "histosys"):
        return False
    keys = ("constraint", "auxdata", "sigmas", "sigmas_low", "factors") if a.constraint != "none" else ("constraint",)
    return any(getattr(a, key) != getattr(b, key) for key in keys)


def _near_misses(owners: Mapping[str, list[int]]) -> Iterator[tuple[str, str]]:
    """Names that no input has together, and that differ only in case, punctuation, a prefix alpha, or one letter."""
    buckets = defaultdict(set)
    for name in owners:
        plain = re.sub(r"^alpha|[^a-z0-9]", "", name.lower())[:100]
        numbers = tuple(re.findall(r"\d+", name))
        for key in [
            plain,
            *(plain[:k] + plain[k + 1 :] for k in range(len(plain)) if len(plain) > 5 and plain[k].isalpha()),
        ]:
            buckets[key, numbers].add(name)
    pairs = {(a, b) for names in buckets.values() if len(names) < 6 for a in names for b in names if a < b}
    return (pair for pair in sorted(pairs) if not set(owners[pair[0]]) & set(owners[pair[1]]))
