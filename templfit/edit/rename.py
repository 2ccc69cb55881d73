"""Renaming channels, samples, parameters and measurements."""

import re
from collections.abc import Iterable, Mapping
from typing import Generic

from templfit.base.errors import InputError, suggest
from templfit.edit.editing import (
    AnyChannel,
    conflicting_keys,
    listed_like,
    modifiers_of,
    names_of,
    overlaid,
    samples_of,
    with_channels,
    with_components,
)
from templfit.edit.figures import renamed_figures
from templfit.expression import quote, replace_names
from templfit.model.channels import Channel
from templfit.model.declaration import NamedFormula
from templfit.model.declared_model import DeclaredModel, SomeModel
from templfit.model.events import UnbinnedChannel
from templfit.model.mcstats import prefix_of
from templfit.model.measurements import Measurement, Setting
from templfit.model.modifiers import HistoSys, Lumi, Modifier, NormSys
from templfit.model.modifiers.lumi import LUMI
from templfit.model.parameters import ParameterSet
from templfit.model.pdfs.node import PdfNode
from templfit.model.samples import Sample

Rules = Mapping[str, str] | None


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
    source = workspace.source
    renamer = Renamer(
        workspace,
        channels=resolve(channels, names_of(workspace.all_channels), "channel", source),
        samples=resolve(samples, names_of(samples_of(workspace.channels)), "sample", source),
        parameters=resolve(modifiers, parameter_names(workspace), "modifier", source),
        measurements=resolve(measurements, names_of(workspace.declaration.measurements), "measurement", source),
    )
    return renamer.apply()


def resolve(rules: Rules, names: Iterable[str], what: str, source: str) -> dict[str, str]:
    """Old to new names. A * in the new name takes what the * in the old one matched. The first rule to match holds."""
    known = dict.fromkeys(names)
    new_names: dict[str, str] = {}
    for old, new in (rules or {}).items():
        if "*" in new and new.count("*") != old.count("*"):
            raise InputError(f"{source}: {old!r} and {new!r} must have the same number of *")
        if old in known and "*" not in old:  # Thousands of such rules must not each go through all names.
            new_names.setdefault(old, new)
            continue
        pattern = re.compile("(.*?)".join(map(re.escape, old.split("*"))), re.DOTALL)
        matches = [match for name in known if (match := pattern.fullmatch(name))]
        if not matches:
            raise InputError(f"{source}: there is no {what} {old!r}{suggest(old, known)}")
        for match in matches:
            new_names.setdefault(match[0], _stars_filled(new, match.groups()))
    return new_names


def _stars_filled(pattern: str, fillings: Iterable[str]) -> str:
    start, *after_stars = pattern.split("*")
    return start + "".join(filling + piece for filling, piece in zip(fillings, after_stars, strict=False))


def parameter_names(workspace: DeclaredModel) -> list[str]:
    """Every name that links things: of modifiers, formulas, settings, POIs and choices between pdfs."""
    declaration = workspace.declaration
    names = names_of(modifiers_of(workspace.channels)) + names_of(declaration.formulas)
    for measurement in declaration.measurements:
        names += names_of(measurement.config.parameters)
    names += workspace.pois
    names += [name for name, parameter in workspace.declared.sets.items() if parameter.penalties]
    return list(dict.fromkeys(names))


class Renamer(Generic[SomeModel]):
    """Gives the parts of one workspace their new names. Each mapping is from an exact old name to the new one."""

    def __init__(
        self,
        workspace: SomeModel,
        *,
        parameters: Mapping[str, str],
        channels: Rules = None,
        samples: Rules = None,
        measurements: Rules = None,
    ) -> None:
        self._workspace = workspace
        self._channels = channels or {}
        self._samples = samples or {}
        self._measurements = measurements or {}
        self._parameters = dict(parameters)
        for channel in workspace.channels:
            self._parameters |= self._bin_error_names(channel)
        self._unchanged = {name for name in workspace.declared.sets if self.parameter(name) == name}

    def apply(self) -> SomeModel:
        workspace = self._workspace
        old = workspace.declaration
        new = with_channels(old, [self.channel(channel) for channel in old.all_channels]).replace(
            observations=tuple(item.replace(name=self._channel_name(item.name)) for item in old.observations),
            measurements=tuple(map(self._measurement, old.measurements)),
            formulas=listed_like(old.formulas, map(self.formula, old.formulas)),
        )
        if old.groups:
            new = new.replace(groups={group: self._distinct(members) for group, members in old.groups.items()})
        if old.figures is not None:
            new = new.replace(figures=renamed_figures(workspace, self._channels, self._samples))
        chosen = self._measurements.get(workspace.measurement, workspace.measurement)
        return workspace.from_parts(new, workspace.source, chosen, [workspace])

    def parameter(self, name: str) -> str:
        """A label such as stat[0] follows its set."""
        if name in self._parameters:
            return self._parameters[name]
        base, bracket, rest = name.rpartition("[")
        return self._parameters[base] + bracket + rest if base in self._parameters else name

    def formula(self, formula: NamedFormula) -> NamedFormula:
        expression = replace_names(formula.expression, lambda name: quote(self.parameter(name)))
        return NamedFormula(name=self.parameter(formula.name), expression=expression)

    def channel(self, channel: AnyChannel) -> AnyChannel:
        name = self._channel_name(channel.name)
        if isinstance(channel, UnbinnedChannel):
            return channel.replace(name=name, pdf=self._pdf(channel.pdf, channel.observable_names))
        return channel.replace(name=name, samples=tuple(self._sample(sample, channel) for sample in channel.samples))

    def _channel_name(self, name: str) -> str:
        return self._channels.get(name, name)

    def _sample_name(self, name: str) -> str:
        return self._samples.get(name, name)

    def _distinct(self, parameters: Iterable[str]) -> tuple[str, ...]:
        """The new names, of which some may have become one."""
        return tuple(dict.fromkeys(map(self.parameter, parameters)))

    def _bin_error_names(self, channel: Channel) -> dict[str, str]:
        """autoMCStats parameters are named after their channel and sample."""
        plan = self._workspace.declared.bin_errors.get(channel.name)
        if plan is None:
            return {}
        prefix = prefix_of(channel.replace(name=self._channel_name(channel.name)))
        new_names = {name: f"{prefix}_bin{position}" for position, name in plan.pooled.items()}
        by_cell = {**plan.gaussian, **{cell: name for cell, (name, _) in plan.poisson.items()}}
        for (row, position), name in by_cell.items():
            new_names[name] = f"{prefix}_bin{position}_{self._sample_name(channel.samples[row].name)}"
        return new_names

    def _sample(self, sample: Sample, channel: Channel) -> Sample:
        renamed = sample.replace(
            name=self._sample_name(sample.name),
            modifiers=self._modifiers(sample),
            pdf=None if sample.pdf is None else self._pdf(sample.pdf, channel.observable_names),
        )
        # A sample that stays the same object is not checked again.
        return sample if renamed == sample else renamed

    def _modifiers(self, sample: Sample) -> tuple[Modifier, ...]:
        """Nearly all are a normsys or a histosys, and most of those keep their names, so they are not asked."""
        return tuple(
            modifier
            if type(modifier) in (NormSys, HistoSys) and modifier.name in self._unchanged
            else modifier.renamed(self.parameter)
            for modifier in sample.modifiers
        )

    def _pdf(self, pdf: PdfNode, observables: list[str]) -> PdfNode:
        def new_name(name: str) -> str:
            if name in observables:
                return quote(name)
            if self.parameter(name) in observables:
                raise InputError(f"{self._workspace.source}: {self.parameter(name)!r} is the name of an observable")
            return quote(self.parameter(name))

        return pdf.with_formulas(lambda text: replace_names(text, new_name))

    def _measurement(self, measurement: Measurement) -> Measurement:
        old = measurement.config
        blocks = (block.replace(parameters=tuple(map(self.parameter, block.parameters))) for block in old.correlations)
        config = old.replace(
            poi=self.parameter(old.poi) if isinstance(old.poi, str) else self._distinct(old.poi),
            parameters=self._joined(map(self._setting, old.parameters)),
            correlations=listed_like(old.correlations, blocks),
        )
        return Measurement(name=self._measurements.get(measurement.name, measurement.name), config=config)

    def _joined(self, settings: Iterable[Setting]) -> tuple[Setting, ...]:
        """Settings that now have one name become one."""
        by_name: dict[str, Setting] = {}
        for setting in settings:
            earlier = by_name.get(setting.name)
            if earlier is None:
                by_name[setting.name] = setting
            elif conflicts := conflicting_keys(earlier, setting):
                cause = f"the parameters that become {setting.name!r} differ in {conflicts[0]!r}"
                raise InputError(f"{self._workspace.source}: {cause}")
            else:
                by_name[setting.name] = overlaid(setting, earlier)
        return tuple(by_name.values())

    def _setting(self, setting: Setting) -> Setting:
        renamed = setting.replace(name=self.parameter(setting.name))
        parameter = self._workspace.declared.sets.get(setting.name)
        if parameter is None:
            return renamed
        if parameter.types == (Lumi.kind,) and renamed.name != LUMI:
            return _with_lumi_defaults(renamed)
        if len(parameter.offsets) > 1:
            return with_components(renamed, self._new_order(parameter))
        return renamed

    def _new_order(self, parameter: ParameterSet) -> list[int]:
        """The components of a staterror run through its channels in order of name."""
        starts = list(parameter.offsets.values())
        ends = [*starts[1:], parameter.size]
        spans = dict(zip(parameter.offsets, map(range, starts, ends), strict=True))
        return [component for channel in sorted(spans, key=self._channel_name) for component in spans[channel]]


def _with_lumi_defaults(setting: Setting) -> Setting:
    """Under another name a lumi is a normfactor, so its setting must state what a lumi has by default."""
    defaults = Setting(name=setting.name, inits=(1.0,), bounds=((0.0, None),), constraint="gaussian")
    if setting.constraint in (None, "gaussian"):
        defaults = defaults.replace(inits=setting.auxdata, sigmas=(1.0,))
    return overlaid(defaults, setting)
