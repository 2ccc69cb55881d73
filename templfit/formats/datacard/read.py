"""A datacard as a declaration with the likelihood that Combine builds."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from templfit.base.errors import InputError, announce, located, suggest
from templfit.formats.combine_defaults import FLOOR
from templfit.formats.datacard.adjusting import adjusted_card, rescale_constraints
from templfit.formats.datacard.card import Card, Column, IncompleteCardError, Key, Nuisance
from templfit.formats.datacard.observations import observed_histogram, stated_count
from templfit.formats.datacard.options import CardOptions
from templfit.formats.datacard.samples import SampleReader
from templfit.formats.datacard.shapes import Shapes, is_stored
from templfit.formats.datacard.signals import MappedSignals, Signals
from templfit.formats.datacard.symbols import Symbols
from templfit.formats.drafts import ModifierNames, new_measurement
from templfit.formats.rootfile import RootFiles
from templfit.model.channels import AutoMCStats, Channel, Observation
from templfit.model.declaration import TEMPLFIT_VERSION, Declaration
from templfit.model.envelopes import index_names
from templfit.model.events import UnbinnedChannel
from templfit.model.measurements import Setting
from templfit.model.parts import UNLISTED

if TYPE_CHECKING:
    from templfit.formats.datacard.stored_channels import StoredChannels


def read_datacard(text: str, source: str, folder: Path, options: CardOptions) -> Declaration:
    card = adjusted_card(text, source, options.adjustments)
    symbols = Symbols(card)
    keywords = options.keywords
    if options.mass is not None:
        keywords = {**keywords, "MASS": f"{options.mass:.15g}"}
    with _signals(symbols, options) as signals, RootFiles() as files:
        declaration = _CardReader(card, symbols, Shapes(card, folder, keywords, files), options).declaration(signals)
    announce(card.findings.warnings())
    if symbols.undeclared:
        error = IncompleteCardError(f"{source}: {symbols.undeclared[0]}")
        error.source = source
        error.declaration = declaration
        raise error
    return declaration


def _signals(symbols: Symbols, options: CardOptions) -> AbstractContextManager[Signals]:
    if options.physics is not None:
        from templfit.formats.datacard.physics.running import physics_signals

        return physics_signals(symbols, options.physics, options.mass)
    with located(f"{symbols.card.source}: the maps"):
        return nullcontext(MappedSignals(symbols, options.maps))


def _keep_used_columns(card: Card, removed: set[Key]) -> list[Column]:
    """Takes the others out of the nuisance lines. A column with a rate of 0 is used only if it has a gmN."""
    counted = {key for item in card.nuisances if item.kind == "gmN" for key in item.effects}
    unused = removed | {key for key, column in card.columns.items() if column.rate == 0 and key not in counted}
    for item in card.nuisances:
        for key in unused.intersection(item.effects):
            del item.effects[key]
    return [column for key, column in card.columns.items() if key not in unused]


def _check_discretes(card: Card, declaration: Declaration) -> None:
    indices = index_names([use for channel in declaration.all_channels for use in channel.pdf_uses()])
    for name, line in card.discretes.items():
        if name not in indices:
            with card.at(line):
                raise InputError(f"no RooMultiPdf of a process has the index {name!r}{suggest(name, indices)}")


class _CardReader:
    def __init__(self, card: Card, symbols: Symbols, shapes: Shapes, options: CardOptions) -> None:
        self._card = card
        self._mass = options.mass
        self._adjustments = options.adjustments
        self._has_workspaces = False
        self._symbols = symbols
        self._shapes = shapes
        self._names = ModifierNames(symbols.formulas)
        self._nuisances: dict[Key, list[Nuisance]] = defaultdict(list)  # that act on each column

    @cached_property
    def _stored(self) -> "StoredChannels":
        from templfit.formats.datacard.stored_channels import StoredChannels  # Most cards need no RooFit.

        self._has_workspaces = True
        return StoredChannels(self._card, self._symbols, self._shapes, self._mass)

    def declaration(self, signals: Signals) -> Declaration:
        self._declare_symbols(signals)
        columns = _keep_used_columns(self._card, signals.removed)
        for item in self._card.nuisances:
            for key in item.effects:
                self._nuisances[key].append(item)
        declaration = self._with_channels(columns)
        signals.after_channels(declaration)
        self._symbols.declare_arguments(self._mass)
        _check_discretes(self._card, declaration)
        used = self._stored.imports.drop_unused(declaration) if self._has_workspaces else self._names.used()
        # A constraint is part of the likelihood even if nothing else uses its parameter.
        settings = [item for item in self._symbols.settings.values() if item.name in used or item.constraint]
        return declaration.replace(
            formulas=self._names.named_formulas(),
            groups=self._groups(settings) or None,
            measurements=(new_measurement("datacard", signals.pois, settings),),
        )

    def _declare_symbols(self, signals: Signals) -> None:
        """In Combine's order, since the first of equal names holds."""
        columns = _keep_used_columns(self._card, signals.removed)
        for column in columns:
            line = self._shapes.line_for(column.key)
            if line and is_stored(line):
                self._stored.imports.add_norm(column, line)
        signals.before_tail()
        self._symbols.declare_tail(lambda name, place: self._stored.imports.add_node(name, place))
        rescale_constraints(self._card, self._symbols.settings, self._adjustments)
        signals.after_tail(columns)

    def _with_channels(self, columns: Sequence[Column]) -> Declaration:
        """It has nothing else yet."""
        card = self._card
        by_channel: dict[str, list[Column]] = {name: [] for name in card.channels}
        for column in columns:
            by_channel[column.key.channel].append(column)
        binned: list[tuple[Channel, Observation]] = []
        unbinned = []
        for name, members in by_channel.items():
            if not members:
                with card.at(card.rate_line, f"channel {name!r}"):
                    raise InputError("every process has a rate of 0")
            keys = [Key(name, card.data_name), *(column.key for column in members)]
            if not any(is_stored(self._shapes.line_for(key)) for key in keys):
                binned.append(self._channel(name, members))
                continue
            built = self._stored.channel(name, members, self._nuisances, self._names)
            if isinstance(built, UnbinnedChannel):
                unbinned.append(built)
            else:
                binned.append(built)
        return Declaration(
            channels=tuple(channel for channel, _ in binned),
            observations=tuple(observation for _, observation in binned),
            unbinned=tuple(unbinned) or UNLISTED,
            measurements=(),
            version=TEMPLFIT_VERSION,
        )

    def _groups(self, settings: Sequence[Setting]) -> dict[str, tuple[str, ...]]:
        """Without those members that have not become parameters."""
        card = self._card
        known = {*self._symbols.settings, *self._symbols.formulas, *(item.name for item in card.nuisances)}
        known.update(card.flat_params, card.discretes)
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
        data_line = self._shapes.line_for(Key(name, card.data_name))
        if data_line is None:
            counts = [stated_count(card, name)]
            axes = None
            mc_stats = None
        else:
            counts, axis = observed_histogram(card, self._shapes, name, data_line)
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
