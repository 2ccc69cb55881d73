"""Carrying out a build config: fetching or filling each histogram that it names, and handing it to a builder."""

import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, located
from templfit.base.files import PathLike
from templfit.base.lists import as_list
from templfit.edit.builder import Builder
from templfit.edit.editing import matching, names_of
from templfit.edit.histograms import Histogram, added
from templfit.formats.config import (
    BuildConfig,
    ChannelConfig,
    Names,
    Origin,
    SampleConfig,
    SystematicConfig,
    read_config,
)
from templfit.formats.events import Filling, Tree, fill
from templfit.formats.rootfile import RootFiles
from templfit.model.declared_model import DeclaredModel

_DATA = "data"  # what {sample} stands for in the paths of the data


def build_from(config: PathLike | Mapping[str, object]) -> DeclaredModel:
    """Paths in a config are taken from its folder."""
    checked, source = read_config(config)
    folder = Path(config).parent if isinstance(config, str | os.PathLike) else Path()
    with RootFiles() as files:
        return _Build(checked, source, folder, files).run()


class _Build:
    def __init__(self, config: BuildConfig, source: str, folder: Path, files: RootFiles) -> None:
        self._config = config
        self._source = source
        self._folder = folder
        self._files = files
        self._builder = Builder(poi=config.poi, overflow=config.overflow, source=source)

    def run(self) -> DeclaredModel:
        for channel in self._config.channels:
            self._add_channel(channel)
            for sample in self._samples_in(channel):
                self._add_sample(channel, sample)
        for systematic in self._config.systematics:
            self._add_systematic(systematic)
        for setting in self._config.parameters:
            keys = dict(setting)
            self._builder.set_parameter(str(keys.pop("name")), **keys)
        return self._builder.declared_model()

    def _channel_names(self, patterns: Names) -> set[str]:
        return matching(patterns, names_of(self._config.channels), "channel", self._source)

    def _samples_in(self, channel: ChannelConfig) -> list[SampleConfig]:
        return [sample for sample in self._config.samples if channel.name in self._channel_names(sample.channels)]

    def _add_channel(self, channel: ChannelConfig) -> None:
        data = self._config.data
        self._builder.add_channel(
            channel.name,
            None if data is None else self._histogram(channel, _DATA, [data]),
            rebin=channel.rebin,
            overflow=channel.overflow,
            label=channel.label,
            axis_label=channel.axis_label,
            unit=channel.unit,
        )

    def _add_sample(self, channel: ChannelConfig, sample: SampleConfig) -> None:
        self._builder.add_sample(
            channel.name,
            sample.name,
            self._histogram(channel, sample.name, [sample]),
            normfactors=sample.normfactors,
            mc_stats=sample.mc_stats,
            label=sample.label,
            group=sample.group,
        )

    def _add_systematic(self, systematic: SystematicConfig) -> None:
        name = systematic.name
        factors = systematic.normsys
        if factors is not None and systematic.up is None:
            self._builder.add_normsys(
                name, factors.hi, factors.lo, channels=systematic.channels, samples=systematic.samples
            )
        elif factors is None and systematic.up is not None:
            self._add_variations(systematic, systematic.up, systematic.down)
        else:
            raise InputError(f"{self._source}: systematic {name!r}: give either 'normsys' or 'up'")

    def _add_variations(self, systematic: SystematicConfig, up: Origin, down: Origin | None) -> None:
        name = systematic.name
        for channel, sample in self._affected_by(systematic):
            self._builder.add_variation(
                channel.name,
                sample.name,
                name,
                self._histogram(channel, sample.name, [sample, up], name),
                None if down is None else self._histogram(channel, sample.name, [sample, down], name),
                symmetrise=systematic.symmetrise,
                smooth=systematic.smooth,
                split=systematic.split,
            )

    def _affected_by(self, systematic: SystematicConfig) -> list[tuple[ChannelConfig, SampleConfig]]:
        sample_names = matching(systematic.samples, names_of(self._config.samples), "sample", self._source)
        channel_names = self._channel_names(systematic.channels)
        affected = [
            (channel, sample)
            for channel in self._config.channels
            for sample in self._samples_in(channel)
            if channel.name in channel_names and sample.name in sample_names
        ]
        if not affected:
            raise InputError(f"{self._source}: systematic {systematic.name!r}: none of its samples is in its channels")
        return affected

    def _histogram(
        self, channel: ChannelConfig, sample: str, levels: Sequence[Origin], systematic: str = ""
    ) -> Histogram:
        """The keys of each level replace those before it, which start with the channel's and the top level's."""
        origin = Origin(variable=channel.variable)
        for level in (self._config, *levels):
            origin = origin.under(level)
        place = f"{self._source}: channel {channel.name!r}, sample {sample!r}"
        if systematic:
            place += f", systematic {systematic!r}"

        def filled_in(text: str) -> str:
            return (
                text.replace("{channel}", channel.name).replace("{sample}", sample).replace("{systematic}", systematic)
            )

        with located(place):
            if origin.file and origin.tree is not None and origin.histogram is None:
                paths = self._paths(list(map(filled_in, as_list(origin.file))))
                trees = [self._files.tree(path, filled_in(origin.tree)) for path in paths]
                return _from_trees(trees, channel, origin)
            if origin.file and origin.histogram is not None and origin.tree is None:
                _refuse_event_keys(channel, origin)
                paths = self._paths(list(map(filled_in, as_list(origin.file))))
                return added([self._files.histogram_with_flow(path, filled_in(origin.histogram)) for path in paths])
            raise InputError("give a 'file', and either a 'histogram' or a 'tree'")

    def _paths(self, patterns: Sequence[str]) -> list[Path]:
        """Each file once. A pattern that matches nothing stays, so that it is reported as a missing file."""
        paths = {}
        for pattern in patterns:
            for name in sorted(glob.glob(pattern, root_dir=self._folder)) or [pattern]:
                path = self._folder / name
                paths[path.resolve()] = path
        return list(paths.values())


def _refuse_event_keys(channel: ChannelConfig, origin: Origin) -> None:
    if channel.selection is not None or origin.selection is not None:
        raise InputError("'selection' cannot be applied to a histogram")
    for key, formula in (("weight", origin.weight), ("reweight", origin.reweight)):
        if formula is not None:
            raise InputError(f"{key!r} cannot be applied to a histogram")


def _from_trees(trees: Sequence[Tree], channel: ChannelConfig, origin: Origin) -> Histogram:
    variables = as_list(origin.variable or ())
    axes = _axes(channel)
    all_increase = all(len(edges) > 1 and (np.diff(edges) > 0).all() for edges in axes)
    if len(variables) != len(axes) or not all_increase:
        raise InputError("a channel that is filled from trees needs a 'variable' and increasing 'edges' for each axis")
    selections = [text for text in (channel.selection, origin.selection) if text is not None]
    weights = [text for text in (origin.weight, origin.reweight) if text is not None]
    return fill(trees, Filling(variables, selections, weights), axes)


def _axes(channel: ChannelConfig) -> list[Array]:
    """The edges of each."""
    if channel.edges and isinstance(channel.edges[0], tuple):
        return [np.array(edges, float) for edges in channel.edges]
    return [np.array(channel.edges, float)]
