"""Renaming channels, samples, parameters and measurements."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Generic

from templfit.base.errors import InputError, suggest
from templfit.base.jsontext import Document
from templfit.edit.editing import modifiers_of, with_components, with_config
from templfit.expression import quote, replace_names
from templfit.model.declared_model import DeclaredModel, SomeModel
from templfit.model.pdf_trees import axis_names, with_texts

Rules = Mapping[str, str] | None


def resolve(rules: Rules, names: Iterable[str], what: str, source: str) -> dict[str, str]:
    """Old to new names. A * in the new name takes what the * in the old one matched. The first rule to match holds."""
    known, mapping = list(dict.fromkeys(names)), dict[str, str]()
    for old, new in (rules or {}).items():
        if "*" in new and new.count("*") != old.count("*"):
            raise InputError(f"{source}: {old!r} and {new!r} must have the same number of *")
        pattern, pieces = re.compile("(.*?)".join(map(re.escape, old.split("*"))), re.DOTALL), new.split("*")
        if not (matches := [match for name in known if (match := pattern.fullmatch(name))]):
            raise InputError(f"{source}: there is no {what} {old!r}{suggest(old, known)}")
        for match in matches:
            filled = (
                "".join(piece + part for piece, part in zip(pieces[:-1], match.groups(), strict=False)) + pieces[-1]
            )
            mapping.setdefault(match[0], filled)
    return mapping


def parameter_names(workspace: DeclaredModel) -> list[str]:
    """Every name that links things: of modifiers, formulas, settings and POIs."""
    document = workspace.document
    settings = [setting for item in document["measurements"] for setting in item["config"]["parameters"]]
    named = [*modifiers_of(document["channels"]), *document.get("formulas", []), *settings]
    return list(
        dict.fromkeys(
            [
                *(item["name"] for item in named),
                *workspace.pois,
                *(name for name, item in workspace.declared.sets.items() if item.penalties),
            ]
        )
    )


def rename(
    workspace: SomeModel,
    *,
    channels: Rules = None,
    samples: Rules = None,
    modifiers: Rules = None,
    measurements: Rules = None,
) -> SomeModel:
    """A workspace with other names. Each argument maps old names to new ones, as in {"jes_*": "atlas_jes_*"}.

    ``modifiers`` renames parameters everywhere. Renaming onto an existing name makes the two one parameter.

    >>> workspace = templfit.load("examples/search.json")
    >>> renamed = templfit.rename(workspace, modifiers={"jet_*": "atlas_jet_*"})
    """
    document, source = workspace.document, workspace.source
    renamer = Renamer(
        workspace,
        resolve(channels, (spec["name"] for spec in workspace.channel_specs), "channel", source),
        resolve(
            samples, (sample.name for channel in workspace.channels for sample in channel.samples), "sample", source
        ),
        resolve(modifiers, parameter_names(workspace), "modifier", source),
        resolve(measurements, (item["name"] for item in document["measurements"]), "measurement", source),
    )
    return renamer.apply()


@dataclass
class Renamer(Generic[SomeModel]):
    workspace: SomeModel
    channels: dict[str, str]
    samples: dict[str, str]
    parameters: dict[str, str]
    measurements: dict[str, str]

    def apply(self) -> SomeModel:
        workspace, document = self.workspace, self.workspace.document
        self._follow_bin_errors()
        parts: Document = {
            "channels": [self.channel(channel) for channel in document["channels"]],
            "observations": [
                {**item, "name": self.channels.get(item["name"], item["name"])} for item in document["observations"]
            ],
            "measurements": [self._measurement(item) for item in document["measurements"]],
        }
        if "unbinned" in document:
            parts["unbinned"] = list(map(self.channel, workspace.unbinned))
        if "formulas" in document:
            parts["formulas"] = list(map(self.formula, document["formulas"]))
        if "groups" in document:
            parts["groups"] = {
                name: list(dict.fromkeys(map(self._name, members))) for name, members in document["groups"].items()
            }
        chosen = self.measurements.get(workspace.measurement, workspace.measurement)
        return workspace.from_json({**document, **parts}, workspace.source, chosen)

    def _follow_bin_errors(self) -> None:
        """autoMCStats parameters are named after their channel and sample."""
        for channel in self.workspace.channels:
            if plan := self.workspace.declared.bin_errors.get(channel.name):
                prefix = channel.spec["auto_mc_stats"].get(
                    "prefix", f"prop_bin{self.channels.get(channel.name, channel.name)}"
                )
                self.parameters.update({name: f"{prefix}_bin{k}" for k, name in plan.pooled.items()})
                for (row, k), name in [
                    *plan.gaussian.items(),
                    *((cell, name) for cell, (name, _) in plan.poisson.items()),
                ]:
                    sample = channel.samples[row].name
                    self.parameters[name] = f"{prefix}_bin{k}_{self.samples.get(sample, sample)}"

    def _name(self, name: str) -> str:
        base, bracket, rest = name.rpartition("[")
        labelled = name not in self.parameters and base in self.parameters
        return self.parameters[base] + bracket + rest if labelled else self.parameters.get(name, name)

    def _text(self, formula: str) -> str:
        return replace_names(formula, lambda name: quote(self._name(name)))

    def formula(self, spec: Document) -> Document:
        return {"name": self._name(spec["name"]), "expression": self._text(spec["expression"])}

    def _modifier(self, spec: Document) -> Document:
        renamed = {**spec, "name": self._name(spec["name"])}
        if spec["type"] == "formula":
            renamed["data"] = (
                self._text(spec["data"]) if isinstance(spec["data"], str) else list(map(self._text, spec["data"]))
            )
        if spec["type"] == "lumi" and renamed["name"] != "lumi":
            renamed["type"] = "normfactor"  # Its constraint moves into its setting.
        return spec if renamed == spec else renamed

    def _pdf(self, spec: Document, observables: list[str]) -> Document:
        def name(old: str) -> str:
            if old not in observables and self._name(old) in observables:
                raise InputError(f"{self.workspace.source}: {self._name(old)!r} is the name of an observable")
            return quote(old if old in observables else self._name(old))

        return with_texts(spec, lambda text: replace_names(text, name))

    def channel(self, spec: Document) -> Document:
        name = self.channels.get(spec["name"], spec["name"])
        if "pdf" in spec:
            return {**spec, "name": name, "pdf": self._pdf(spec["pdf"], [item["name"] for item in spec["observables"]])}
        samples = []
        for sample in spec["samples"]:
            renamed = {
                **sample,
                "name": self.samples.get(sample["name"], sample["name"]),
                "modifiers": list(map(self._modifier, sample["modifiers"])),
                **({"pdf": self._pdf(sample["pdf"], axis_names(spec))} if "pdf" in sample else {}),
            }
            samples.append(sample if renamed == sample else renamed)
        return {**spec, "name": name, "samples": samples}

    def _measurement(self, spec: Document) -> Document:
        config, settings = spec["config"], dict[str, Document]()
        for setting in map(self._setting, config["parameters"]):
            earlier = settings.setdefault(setting["name"], setting)
            if clash := [key for key in setting if earlier.setdefault(key, setting[key]) != setting[key]]:
                raise InputError(
                    f"{self.workspace.source}: the parameters that become {setting['name']!r} differ in {clash[0]!r}"
                )
        changes: Document = {"parameters": list(settings.values())}
        changes["poi"] = (
            self._name(config["poi"])
            if isinstance(config["poi"], str)
            else list(dict.fromkeys(map(self._name, config["poi"])))
        )
        if "correlations" in config:
            changes["correlations"] = [
                {**block, "parameters": list(map(self._name, block["parameters"]))} for block in config["correlations"]
            ]
        return with_config({**spec, "name": self.measurements.get(spec["name"], spec["name"])}, changes)

    def _setting(self, setting: Document) -> Document:
        renamed, item = (
            {**setting, "name": self._name(setting["name"])},
            self.workspace.declared.sets.get(setting["name"]),
        )
        if item and item.types == ("lumi",) and renamed["name"] != "lumi":
            kept = {"constraint": "gaussian", "sigmas": item.sigmas} if item.constraint == "gaussian" else {}
            return {"inits": item.inits, "bounds": [[0.0, None]], "constraint": "gaussian", **renamed, **kept}
        if item and len(item.offsets) > 1:
            # The components of a staterror run through its channels in order of name.
            ends = dict(zip(item.offsets, [*list(item.offsets.values())[1:], item.size], strict=True))
            order = sorted(item.offsets, key=lambda name: self.channels.get(name, name))
            return with_components(renamed, [k for name in order for k in range(item.offsets[name], ends[name])])
        return renamed
