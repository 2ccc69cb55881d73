"""The channels of a card that have shapes in workspaces or trees."""

from collections.abc import Mapping, Sequence

import numpy as np

from templfit.base.errors import InputError
from templfit.formats.datacard.card import Card, Column, Key, Nuisance
from templfit.formats.datacard.imports import Imports
from templfit.formats.datacard.observations import check_observation, observed_histogram
from templfit.formats.datacard.shapes import Shapes, is_stored
from templfit.formats.datacard.stored_samples import TH1_OBSERVABLE, ProcessReader
from templfit.formats.datacard.stored_shapes import StoredShapes
from templfit.formats.datacard.symbols import Symbols
from templfit.formats.drafts import ModifierNames
from templfit.formats.roofit.mixture.channel import BinnedChannel, build_channel
from templfit.formats.roofit.mixture.observed import Observed
from templfit.formats.roofit.mixture.stored import StoredProcesses
from templfit.formats.roofit.mixture.yields import YieldFormulas
from templfit.model.events import UnbinnedChannel


class StoredChannels:
    def __init__(self, card: Card, symbols: Symbols, shapes: Shapes, mass: float | None) -> None:
        self._card = card
        self._symbols = symbols
        self._shapes = shapes
        self._stored = StoredShapes(shapes)
        self._formulas = YieldFormulas(symbols.formulas)
        self.imports = Imports(symbols, self._stored, mass)

    def channel(
        self, name: str, columns: Sequence[Column], nuisances: Mapping[Key, Sequence[Nuisance]], names: ModifierNames
    ) -> BinnedChannel | UnbinnedChannel:
        card = self._card
        self.imports.start_pdfs()
        if name in card.mc_stats:
            with card.at(card.mc_stats[name].line, f"channel {name!r}"):
                raise InputError(
                    "autoMCStats takes only TH1 histograms, as in Combine; name the channels that have them"
                )
        observed = self._observed(name)
        self.imports.observables.update(observed.names)
        processes = StoredProcesses(name, observed, self.imports, self._formulas)
        read = []
        for column in columns:
            reader = ProcessReader(card, column, self._stored, names, self.imports)
            read.append(reader.process(processes, self._symbols.factors[column.key], nuisances[column.key]))
        with card.at(card.rate_line, f"channel {name!r}"):
            return build_channel(name, read, observed, self._formulas)

    def _observed(self, channel: str) -> Observed:
        card = self._card
        key = Key(channel, self._card.data_name)
        line = self._shapes.line_for(key)
        if line is None:
            with card.at(card.rate_line, f"channel {channel!r}"):
                raise InputError("its processes have shapes, so its data cannot be FAKE")
        if not is_stored(line):
            counts, _ = observed_histogram(card, self._shapes, channel, line)
            return Observed.of_histogram({TH1_OBSERVABLE: np.arange(len(counts) + 1.0)}, np.array(counts))
        with card.at(line.line, f"channel {channel!r}"):
            observed = self._stored.data(line, key)
        check_observation(card, channel, observed.total)
        return observed
