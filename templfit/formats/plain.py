"""A workspace reduced to HistFactory's seven modifiers, which is what pyhf JSON, XML and HS3 have in common."""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.kinds import with_article
from templfit.expression import parse
from templfit.formats.losses import Losses
from templfit.model.channels import Channel, Observation
from templfit.model.declaration import PYHF_VERSION, Declaration
from templfit.model.declared_model import DeclaredModel
from templfit.model.effects import Scheme
from templfit.model.extensions import HISTFACTORY_KINDS
from templfit.model.measurements import Config, Setting
from templfit.model.modifiers import HistoSys, Modifier, NormSys, StatError
from templfit.model.modifiers.histosys import HistoSysData
from templfit.model.modifiers.normsys import NormSysData
from templfit.model.parameters import ParameterSet
from templfit.model.parts import UNLISTED
from templfit.model.samples import Sample

_NEGLIGIBLE_FLOOR = 1e-6  # events; floors this low only keep a yield positive
_HISTFACTORY_TYPES = frozenset(kind.kind for kind in HISTFACTORY_KINDS)


@dataclass(frozen=True)
class Extras:
    """What a format has beyond those modifiers."""

    named_formulas: bool = False
    norm_schemes: Container[Scheme | None] = ()
    shape_schemes: Container[Scheme | None] = ()


_NO_EXTRAS = Extras()


def plain_workspace(workspace: DeclaredModel, losses: Losses, extras: Extras = _NO_EXTRAS) -> DeclaredModel:
    """For a format with one measurement."""
    if others := other_measurements(workspace):
        losses.minor("only the chosen measurement is written, without", ", ".join(others))
    return reduced(workspace, losses, extras)


def other_measurements(workspace: DeclaredModel) -> list[str]:
    return [item.name for item in workspace.declaration.measurements if item.name != workspace.measurement]


def reduced(workspace: DeclaredModel, losses: Losses, extras: Extras = _NO_EXTRAS) -> DeclaredModel:
    """Keeps the bin edges and the chosen measurement's settings. Floors are dropped."""
    formulas = workspace.declaration.formulas
    if not extras.named_formulas:
        for formula in formulas:
            losses.impossible("formulas", repr(formula.name))
        formulas = UNLISTED
    in_formulas = {name.partition("[")[0] for formula in formulas for name in parse(formula.expression).names}
    losses.correlations(workspace.declared.blocks)
    losses.priors(workspace.declared.sets.values())
    observations = [
        Observation(name=channel.name, data=_as_numbers(workspace.observations[channel.name].counts))
        for channel in workspace.channels
    ]
    settings = [
        setting for setting in workspace.parameter_settings if setting.name in in_formulas or _stays(setting, workspace)
    ]
    config = Config(poi=workspace.chosen.config.poi, parameters=tuple(settings))
    declaration = Declaration(
        channels=tuple(_plain_channel(channel, losses, extras) for channel in workspace.channels),
        observations=tuple(observations),
        measurements=(workspace.chosen.replace(config=config),),
        formulas=formulas,
        version=PYHF_VERSION,
    )
    return workspace.derive(declaration)


def _stays(setting: Setting, workspace: DeclaredModel) -> bool:
    """Not if its parameter is there only for something that is left out."""
    parameter = workspace.declared.sets.get(setting.name)
    return parameter is None or not _HISTFACTORY_TYPES.isdisjoint(parameter.types)


def _as_numbers(values: Array) -> tuple[float, ...]:
    return tuple(values.tolist())


def _plain_channel(channel: Channel, losses: Losses, extras: Extras) -> Channel:
    place = f"channel {channel.name!r}"
    losses.masks_and_floor(channel, _NEGLIGIBLE_FLOOR)
    losses.blinding(channel)
    samples = [_plain_sample(channel, sample, losses, extras) for sample in channel.samples]
    if channel.auto_mc_stats and channel.auto_mc_stats.threshold >= 0:
        losses.changes("autoMCStats becomes a staterror", place)
        for position, original in enumerate(channel.samples):
            if original.errors:
                staterror = StatError(name=f"staterror_{channel.name}", data=original.errors)
                samples[position] = samples[position].replace(modifiers=(*samples[position].modifiers, staterror))
    return Channel(name=channel.name, axes=channel.axes, samples=tuple(samples))


def _plain_sample(channel: Channel, sample: Sample, losses: Losses, extras: Extras) -> Sample:
    modifiers: list[Modifier] = []
    for modifier in sample.others:
        if type(modifier) in HISTFACTORY_KINDS:
            modifiers.append(modifier)
        else:
            losses.impossible(with_article(f"{modifier.kind} modifier"), channel.place(sample, modifier.name))
    for normsys in sample.of_kind(NormSys):
        if normsys.interpolation in extras.norm_schemes:
            modifiers.append(normsys)
            continue
        if normsys.interpolation not in (None, "polyexp"):
            losses.changes("normsys has HistFactory's interpolation", channel.place(sample, normsys.name))
        modifiers.append(_plain_normsys(normsys))
    template = _PlainTemplate(sample)
    for histosys, hi, lo in zip(sample.of_kind(HistoSys), sample.shapes.hi, sample.shapes.lo, strict=True):
        scheme = histosys.interpolation if histosys.interpolation in extras.shape_schemes else None
        if not template.morphs_like_histfactory(histosys, scheme):
            losses.changes("histosys has HistFactory's interpolation", channel.place(sample, histosys.name))
        scale = histosys.scale or 1
        data = HistoSysData(hi_data=template.varied(hi, scale), lo_data=template.varied(lo, scale))
        modifiers.append(HistoSys(name=histosys.name, data=data, interpolation=scheme))
    if sample.shapes.names and (sample.floor or 0) > _NEGLIGIBLE_FLOOR * max(1, sample.floored.sum()):
        losses.changes("the floor of a morphed template is dropped", channel.place(sample))
    return Sample(name=sample.name, data=template.nominal(), modifiers=tuple(modifiers))


def _plain_normsys(normsys: NormSys) -> NormSys:
    """Other interpolations allow a negative factor."""
    factors = normsys.data
    if normsys.interpolation is None and normsys.smoothing is None:
        return normsys
    return NormSys(name=normsys.name, data=NormSysData(hi=max(factors.hi, 0), lo=max(factors.lo, 0)))


class _PlainTemplate:
    """The template of a sample, with its floor and its total worked in."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._floored = sample.floored
        self._stretch = 1.0 if sample.total is None else sample.total / self._floored.sum()
        self._is_untouched = self._stretch == 1 and np.array_equal(self._floored, sample.nominal)
        self._is_raised = bool((self._floored > sample.nominal + _NEGLIGIBLE_FLOOR).any())

    def nominal(self) -> tuple[float, ...]:
        return _as_numbers(self._floored * self._stretch)

    def varied(self, template: Array, scale: float) -> tuple[float, ...]:
        """At one sigma, for a histosys that reaches ``template`` where ``scale`` times its parameter is 1."""
        if self._is_untouched and scale == 1:
            return _as_numbers(template)  # to the last digit
        shift = template - self._sample.nominal
        return _as_numbers(self._stretch * (self._floored + scale * shift))

    def morphs_like_histfactory(self, histosys: HistoSys, scheme: Scheme | None) -> bool:
        """With this scheme, or else with HistFactory's."""
        is_smoothed_to_one_sigma = (histosys.smoothing or 1) == (histosys.scale or 1)
        if histosys.interpolation not in (None, "polylinear", scheme) or not is_smoothed_to_one_sigma:
            return False
        if scheme and histosys.scale:
            return False
        is_renormalised = self._sample.total is not None and not histosys.shape_only
        return not (is_renormalised or self._is_raised or self._sample.morphing == "log")


def note_floors(workspace: DeclaredModel, losses: Losses, target_has_them: bool) -> None:
    """ROOT raises a sample with a histosys to at least 0; pyhf does not."""
    for channel in workspace.channels:
        for sample in channel.samples:
            has_floor = sample.floor is not None
            if not sample.shapes.names or has_floor == target_has_them:
                continue
            if has_floor:
                losses.minor("a morphed template has no floor", channel.place(sample))
            else:
                report = losses.changes if sample.nominal.min() < 0 else losses.minor
                report("a morphed template is floored at 0", channel.place(sample))


def has_unit_gaussian(parameter: ParameterSet) -> bool:
    return parameter.constraint == "gaussian" and parameter.sigmas == (1,) and not parameter.sigmas_low
