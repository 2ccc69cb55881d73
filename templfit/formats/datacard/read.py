"""A datacard as a declaration with the likelihood that Combine builds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from templfit.base.errors import InputError, announce, located, suggest
from templfit.formats.combine_defaults import FLOOR
from templfit.formats.datacard.card import DATA, Card, Column, IncompleteCardError, Key, Nuisance, ShapesLine
from templfit.formats.datacard.parse import parse_card
from templfit.formats.datacard.samples import FROM_HISTOGRAM, SampleReader
from templfit.formats.datacard.shapes import Shapes
from templfit.formats.datacard.signals import SignalModel
from templfit.formats.datacard.symbols import Symbols
from templfit.formats.drafts import ModifierNames, new_measurement
from templfit.formats.rootfile import RootFiles
from templfit.model.channels import AutoMCStats, Axis, Channel, Observation
from templfit.model.declaration import TEMPLFIT_VERSION, Declaration
from templfit.model.measurements import Setting
from templfit.model.parts import rounded


def read_datacard(
    text: str, source: str, folder: Path, mass: float | None, maps: Sequence[str], keywords: Mapping[str, str]
) -> Declaration:
    card = parse_card(text, source)
    symbols = Symbols(card)
    with located(f"{source}: the maps"):
        signal_model = SignalModel(symbols, maps)
    columns = _keep_used_columns(card, signal_model.removed)
    symbols.declare_tail(mass)
    if mass is not None:
        keywords = {**keywords, "MASS": f"{mass:.10g}"}
    with RootFiles() as files:
        reader = _CardReader(card, symbols, Shapes(card, folder, keywords, files))
        declaration = reader.declaration(columns, signal_model.pois)
    announce(card.findings.warnings())
    if symbols.undeclared:
        error = IncompleteCardError(f"{source}: {symbols.undeclared[0]}")
        error.source = source
        error.declaration = declaration
        raise error
    return declaration


def _keep_used_columns(card: Card, removed: set[Key]) -> list[Column]:
    """Takes the others out of the nuisance lines. A column with a rate of 0 is used only if it has a gmN."""
    counted = {key for item in card.nuisances if item.kind == "gmN" for key in item.effects}
    unused = removed | {key for key, column in card.columns.items() if column.rate == 0 and key not in counted}
    for item in card.nuisances:
        for key in unused.intersection(item.effects):
            del item.effects[key]
    return [column for key, column in card.columns.items() if key not in unused]


class _CardReader:
    def __init__(self, card: Card, symbols: Symbols, shapes: Shapes) -> None:
        self._card = card
        self._symbols = symbols
        self._shapes = shapes
        self._names = ModifierNames(symbols.formulas)
        self._nuisances: dict[Key, list[Nuisance]] = defaultdict(list)  # that act on each column
        for item in card.nuisances:
            for key in item.effects:
                self._nuisances[key].append(item)

    def declaration(self, columns: Sequence[Column], pois: Sequence[str]) -> Declaration:
        by_channel: dict[str, list[Column]] = {name: [] for name in self._card.channels}
        for column in columns:
            by_channel[column.key.channel].append(column)
        read = [self._channel(name, members) for name, members in by_channel.items()]
        used = self._names.used()
        # A constraint is part of the likelihood even if nothing else uses its parameter.
        settings = [item for item in self._symbols.settings.values() if item.name in used or item.constraint]
        return Declaration(
            channels=tuple(channel for channel, _ in read),
            observations=tuple(observation for _, observation in read),
            formulas=self._names.named_formulas(),
            groups=self._groups(settings) or None,
            measurements=(new_measurement("datacard", pois, settings),),
            version=TEMPLFIT_VERSION,
        )

    def _groups(self, settings: Sequence[Setting]) -> dict[str, tuple[str, ...]]:
        """Without those members that have not become parameters."""
        card = self._card
        known = {*self._symbols.settings, *self._symbols.formulas, *(item.name for item in card.nuisances)}
        parameters = {setting.name for setting in settings}
        groups = {}
        for name, group in card.groups.items():
            if unknown := [member for member in group.members if member not in known]:
                with card.at(group.line):
                    raise InputError(f"the group {name!r} lists the unknown {unknown[0]!r}{suggest(unknown[0], known)}")
            groups[name] = tuple(member for member in group.members if member in parameters)
        return groups

    def _channel(self, name: str, columns: Sequence[Column]) -> tuple[Channel, Observation]:
        card = self._card
        data_line = self._shapes.line_for(Key(name, DATA))
        if not columns:
            with card.at(card.rate_line, f"channel {name!r}"):
                raise InputError("every process has a rate of 0")
        if data_line is None:
            counts = [self._stated_count(name)]
            axes = None
            mc_stats = None
        else:
            counts, axis = self._observed_histogram(name, data_line)
            axes = (axis,)
            mc_stats = card.mc_stats.get(name)

        samples = []
        for column in columns:
            reader = SampleReader(card, column, self._shapes, self._names, mc_stats.mode if mc_stats else None)
            samples.append(reader.read(len(counts), self._symbols.factors[column.key], self._nuisances[column.key]))
        channel = Channel(name=name, axes=axes, samples=tuple(samples))
        if mc_stats:
            auto = AutoMCStats(threshold=mc_stats.threshold, include_signal=mc_stats.include_signal)
            channel = channel.replace(floor=FLOOR, auto_mc_stats=auto)
        return channel, Observation(name=name, data=tuple(counts))

    def _stated_count(self, channel: str) -> float:
        card = self._card
        count = card.observations.get(channel)
        if count is None or count < 0:
            with card.at(card.observation_line or card.rate_line, f"channel {channel!r}"):
                raise InputError("a counting channel needs its count on an observation line")
        return count

    def _observed_histogram(self, channel: str, line: ShapesLine) -> tuple[list[float], Axis]:
        card = self._card
        with card.at(line.line, f"channel {channel!r}"):
            histogram = self._shapes.read(line, Key(channel, DATA))
        counts = rounded(histogram.values, single_precision=True).tolist()
        stated = card.observations.get(channel, FROM_HISTOGRAM)
        tolerance = 0.005 * stated if stated else 0.01  # Combine's
        if stated != FROM_HISTOGRAM and abs(sum(counts) - stated) > tolerance:
            with card.at(card.observation_line or card.rate_line, f"channel {channel!r}"):
                cause = f"the observation is {stated:g} but the histogram has {sum(counts):g}"
                raise InputError(f"{cause}; write -1 to use that")
        return counts, Axis(edges=tuple(histogram.edges[0].tolist()))
