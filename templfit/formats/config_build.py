"""Carrying out a build config: ordering each histogram that it names, and then handing them to a builder."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypedDict

from templfit.base.errors import InputError, located
from templfit.base.files import PathLike
from templfit.base.lists import as_list
from templfit.edit.builder import Builder
from templfit.edit.editing import matching, names_of
from templfit.edit.histograms import Histogram
from templfit.edit.small_effects import DroppedEffects
from templfit.edit.variations import Keep
from templfit.formats.cabinetry.build import build_from_cabinetry
from templfit.formats.config import (
    BuildConfig,
    ChannelConfig,
    Names,
    SampleConfig,
    SystematicConfig,
    Varied,
    filled_in,
    read_config,
)
from templfit.formats.config_templates import Templates
from templfit.formats.orders import Order, Orders
from templfit.model.declared_model import DeclaredModel

_OF_TEMPLATES = {"reference", "smooth_significance", "keep"}
# The keys that each kind of systematic takes, beside those that all do.
_OPTIONS = {"normsys": set[str](), "up": {"down", "symmetrise", *_OF_TEMPLATES}, "envelope": {"method", *_OF_TEMPLATES}}


class Built(NamedTuple):
    model: DeclaredModel
    dropped: DroppedEffects


class _Treatment(TypedDict):
    smooth: int
    smooth_significance: float
    split: bool
    keep: Keep
    reference: Histogram | None
    group: str


class _Cell(NamedTuple):
    """A sample in a channel."""

    channel: ChannelConfig
    sample: SampleConfig

    def named(self, pattern: str) -> str:
        return filled_in(pattern, self.channel.name, self.sample.name, "{systematic}")


class _Effect(NamedTuple):
    """Of a systematic on a cell. A normsys has no templates."""

    systematic: SystematicConfig
    cell: _Cell
    up: Order | None
    down: Order | None
    reference: Order | None
    envelope: list[Order]


def build_from(config: PathLike | Mapping[str, object], workers: int | None, scheduler: object) -> Built:
    """Paths in a config are taken from its folder."""
    if isinstance(config, str | os.PathLike) and Path(config).suffix in (".yml", ".yaml"):
        return Built(build_from_cabinetry(config, workers, scheduler), DroppedEffects(()))
    checked, source = read_config(config)
    folder = Path(config).parent if isinstance(config, str | os.PathLike) else Path()
    with Orders(folder) as orders:
        build = _Build(checked, source, orders)
    orders.read_trees(workers, scheduler)
    return build.finished()


def _check_keys(systematic: SystematicConfig) -> None:
    kinds = [kind for kind in _OPTIONS if getattr(systematic, kind)]
    if len(kinds) != 1:
        raise InputError("give either 'normsys' or 'up' or 'envelope'")
    is_mirrored_anyway = systematic.normsys is not None and systematic.normsys.lo is None
    usual = SystematicConfig(name=systematic.name, symmetrise=is_mirrored_anyway and systematic.symmetrise)
    for option in sorted(set().union(*_OPTIONS.values()) - _OPTIONS[kinds[0]]):
        if getattr(systematic, option) != getattr(usual, option):
            raise InputError(f"{option!r} does not go with {kinds[0]!r}")


class _Build:
    def __init__(self, config: BuildConfig, source: str, orders: Orders) -> None:
        self._config = config
        self._source = source
        self._orders = orders
        self._templates = templates = Templates(config, source, orders)
        data = config.data and config.data.replace(simulated=False)
        self._data = {channel.name: templates.order(channel, data) for channel in config.channels if data}
        self._cells = list(self._all_cells())
        self._nominal = [templates.order(*cell) for cell in self._cells]
        self._effects = [effect for systematic in config.systematics for effect in self._effects_of(systematic)]
        templates.check_shifts_act()

    def _chosen(self, what: str, among: list[str], included: Names, excluded: Names, owner: str) -> set[str]:
        place = f"{self._source}: {owner}"
        chosen = matching(included, among, what, place) - matching(excluded, among, what, place)
        if included and not chosen:
            raise InputError(f"{place}: all its {what}s are excluded")
        return chosen

    def _channels_of(self, part: SampleConfig | SystematicConfig) -> set[str]:
        owner = f"{'sample' if isinstance(part, SampleConfig) else 'systematic'} {part.name!r}"
        return self._chosen("channel", names_of(self._config.channels), part.channels, part.exclude_channels, owner)

    def _all_cells(self) -> Iterator[_Cell]:
        samples = [(sample, self._channels_of(sample)) for sample in self._config.samples if not sample.ghost]
        for channel in self._config.channels:
            yield from (_Cell(channel, sample) for sample, channels in samples if channel.name in channels)

    def _effects_of(self, systematic: SystematicConfig) -> Iterator[_Effect]:
        owner = f"systematic {systematic.name!r}"
        place = f"{self._source}: {owner}"
        with located(place):
            _check_keys(systematic)
        channels = self._channels_of(systematic)
        sample_names = names_of(self._config.samples)
        samples = self._chosen("sample", sample_names, systematic.samples, systematic.exclude_samples, owner)
        cells = [cell for cell in self._cells if cell.channel.name in channels and cell.sample.name in samples]
        if not cells:
            raise InputError(f"{place}: none of its samples is in its channels")
        for cell in cells:
            yield self._effect(systematic, cell)

    def _effect(self, systematic: SystematicConfig, cell: _Cell) -> _Effect:
        def order(varied: Varied | None) -> Order | None:
            return None if varied is None else self._templates.order(*cell, systematic, varied)

        envelope = [self._templates.order(*cell, systematic, varied) for varied in systematic.envelope]
        return _Effect(
            systematic, cell, order(systematic.up), order(systematic.down), order(systematic.reference), envelope
        )

    def finished(self) -> Built:
        config = self._config
        pois = [name for pattern in as_list(config.poi) for name in self._parameters_named(pattern)]
        poi = pois[0] if isinstance(config.poi, str) and len(pois) == 1 else pois
        builder = Builder(poi=poi, overflow=config.overflow, source=self._source)
        for channel in config.channels:
            self._add_channel(builder, channel)
        for cell, order in zip(self._cells, self._nominal, strict=True):
            self._add_sample(builder, cell, order)
        for channel in config.channels:
            if demands := channel.auto_rebin:
                builder.auto_rebin(channel.name, max_mc_error=demands.max_mc_error, min_yield=demands.min_yield)
        for effect in self._effects:
            self._add_effect(builder, effect)
        for setting in config.parameters:
            keys = dict(setting)
            for name in self._parameters_named(str(keys.pop("name"))):
                builder.set_parameter(name, **keys)
        if config.figures is not None:
            builder.set_figures(**config.figures)
        dropped = builder.prune(shape=config.prune.shape, rate=config.prune.rate)
        return Built(builder.declared_model(), dropped)

    def _parameters_named(self, pattern: str) -> list[str]:
        """All that a name with placeholders has become."""
        cells = [cell for cell in self._cells if pattern in cell.sample.normfactors]
        cells += [effect.cell for effect in self._effects if effect.systematic.name == pattern]
        return list(dict.fromkeys(cell.named(pattern) for cell in cells)) or [pattern]

    def _histogram(self, order: Order | None) -> Histogram | None:
        return None if order is None else self._orders[order]

    def _add_channel(self, builder: Builder, channel: ChannelConfig) -> None:
        builder.add_channel(
            channel.name,
            self._histogram(self._data.get(channel.name)),
            rebin=channel.rebin,
            overflow=channel.overflow,
            label=channel.label,
            axis_label=channel.axis_label,
            unit=channel.unit,
            validation=channel.validation,
            blind_above=self._config.blind_above if channel.blind_above is None else channel.blind_above,
        )

    def _add_sample(self, builder: Builder, cell: _Cell, order: Order) -> None:
        sample = cell.sample
        builder.add_sample(
            cell.channel.name,
            sample.name,
            self._orders[order],
            normfactors=[cell.named(factor) for factor in sample.normfactors],
            mc_stats=sample.mc_stats,
            label=sample.label,
            group=sample.group,
        )

    def _add_effect(self, builder: Builder, effect: _Effect) -> None:
        systematic = effect.systematic
        channel, sample = effect.cell
        name = effect.cell.named(systematic.name)
        if factors := systematic.normsys:
            group = systematic.group
            builder.add_normsys(name, factors.hi, factors.lo, channels=channel.name, samples=sample.name, group=group)
            return
        treatment = _Treatment(
            smooth=systematic.smooth,
            smooth_significance=systematic.smooth_significance,
            split=systematic.split,
            keep=systematic.keep,
            reference=self._histogram(effect.reference),
            group=systematic.group,
        )
        if effect.up:
            up = self._orders[effect.up]
            down = self._histogram(effect.down)
            builder.add_variation(
                channel.name, sample.name, name, up, down, symmetrise=systematic.symmetrise, **treatment
            )
        else:
            members = [self._orders[order] for order in effect.envelope]
            method = systematic.method or "maximum"
            builder.add_envelope(channel.name, sample.name, name, members, method=method, **treatment)
