"""The stand-in for Combine's Datacard, which models know as ``DC``."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from templfit.base.errors import choose
from templfit.formats.datacard.card import ARGUMENT_COUNTS, Card, Effect, Key, Nuisance, ParameterLine
from templfit.formats.datacard.physics.objects import StandIn
from templfit.formats.datacard.words import effect

Row = Sequence[Any]  # name, nofloat, type, arguments and effect[bin][process], as a user's code leaves them
_Effects = Mapping[str, Mapping[str, float | Sequence[float]]]


class Datacard(StandIn):
    title = "DC"

    def __init__(self, card: Card) -> None:
        self._card = card
        self._sources: dict[int, tuple[object, Nuisance | ParameterLine]] = {}  # by the id of a row's arguments
        self.bins = list(card.channels)
        self.processes = list(card.processes)
        self.keyline = [(*key, column.is_signal) for key, column in card.columns.items()]
        self.isSignal = {key.process: column.is_signal for key, column in card.columns.items()}
        self.signals = [process for process, is_signal in self.isSignal.items() if is_signal]
        self.obs = dict(card.observations)
        self.exp: dict[str, dict[str, float]] = {channel: {} for channel in card.channels}
        for key, column in card.columns.items():
            self.exp[key.channel][key.process] = column.rate
        self.groups = {name: set(group.members) for name, group in card.groups.items()}
        self.hasShapes = bool(card.shapes)
        self.discretes = list(card.discretes)
        self.extArgs = {line.name: [line.name, "extArg", *line.words] for line in card.ext_args}
        self.rateParamsOrder = {line.name for line in card.rate_params}
        self.flatParamNuisances = dict.fromkeys(sorted(card.flat_params), True)
        self.frozenNuisances = card.frozen

    def list_of_bins(self) -> list[str]:
        return self.bins

    def list_of_procs(self) -> list[str]:
        return self.processes

    def list_of_signals(self) -> list[str]:
        return self.signals

    def list_of_backgrounds(self) -> list[str]:
        return [process for process in self.processes if not self.isSignal[process]]

    @cached_property
    def systs(self) -> list[Row]:
        """Made only on demand, since it has an entry for every column of every line."""
        card = self._card
        lines: list[Nuisance | ParameterLine] = [*(item for item in card.nuisances if item.effects), *card.params]
        return [self._row(line) for line in sorted(lines, key=lambda line: line.line)]

    def _row(self, line: Nuisance | ParameterLine) -> Row:
        if isinstance(line, ParameterLine):
            row: Row = (line.name, False, "param", list(line.words), [])
        else:
            effects: dict[str, dict[str, object]] = {name: dict.fromkeys(self.exp[name], 0.0) for name in self.bins}
            for key, value in line.effects.items():
                effects[key.channel][key.process] = list(value) if isinstance(value, tuple) else value
            row = (line.name, False, line.kind, list(line.arguments), effects)
        self._sources[id(row[3])] = (row[3], line)
        return row

    def store_nuisances(self) -> None:
        """Gives the card what the model has made of ``systs``."""
        if "systs" not in vars(self):
            return
        card = self._card
        card.nuisances = [item for item in card.nuisances if not item.effects]  # Groups may still list them.
        card.params = []
        for name, _, kind, arguments, effects in self.systs:
            _, source = self._sources.get(id(arguments), (None, None))
            line = source.line if source else card.rate_line
            if choose("type of nuisance", kind, [*ARGUMENT_COUNTS, "param"]) == "param":
                card.params.append(ParameterLine(line, name, list(map(str, arguments))))
                continue
            item = Nuisance(line, name, kind, list(map(float, arguments)), self._effects(effects, kind))
            if isinstance(source, Nuisance):
                item.histograms = source.histograms
                item.is_logarithmic_by_default = source.is_logarithmic_by_default
            card.nuisances.append(item)

    def _effects(self, stated: _Effects, kind: str) -> dict[Key, Effect]:
        effects = {}
        for channel, by_process in stated.items():
            for process, value in by_process.items():
                if not value or (channel, process) not in self._card.columns:
                    continue
                word = "/".join(map(str, value)) if isinstance(value, Sequence) else str(value)
                if checked := effect(word, kind):
                    effects[Key(channel, process)] = checked
        return effects
