"""A card's parameters of interest: the default r, or what the options of Combine's multiSignalModel say."""

from collections.abc import Sequence

from templfit.base.errors import InputError
from templfit.formats.combine_defaults import DEFAULT_POI
from templfit.formats.datacard.card import Column, Key
from templfit.formats.datacard.maps import REMOVED, UNSCALED, Map, option_range, parse_map, target_of, turning_off
from templfit.formats.datacard.symbols import MASS, Symbols
from templfit.model.declaration import Declaration


class Signals:
    """What declares the POIs, and makes factors of them. The reader of a card calls each method once, in this order."""

    def __init__(self) -> None:
        self.pois: list[str] = []
        self.removed: set[Key] = set()

    def before_tail(self) -> None:
        """The card's own parameters are still to come."""

    def after_tail(self, columns: Sequence[Column]) -> None:
        """No shape has been read yet."""

    def after_channels(self, declaration: Declaration) -> None:
        """The declaration has only its channels."""


class MappedSignals(Signals):
    """They are complete from the start."""

    def __init__(self, symbols: Symbols, options: Sequence[str]) -> None:
        super().__init__()
        self._symbols = symbols
        self._card = symbols.card
        for key, target in self._targets(options).items():
            if target == REMOVED:
                self.removed.add(key)
            elif target != UNSCALED:
                symbols.factors[key].append(target)

    def _targets(self, options: Sequence[str]) -> dict[Key, str]:
        maps = []
        turned_off = []
        for option in options:
            keyword, _, value = option.partition("=")
            if keyword == "turnoff":
                turned_off.append(turning_off(value))
            elif keyword == "higgsMassRange":
                low, high = option_range(option)
                self._declare_target(Map([], MASS, f"{MASS}[{low!r},{high!r}]", is_function=False))
            elif option != "verbose":
                maps.append(parse_map(option))
        maps = maps or [parse_map(text) for text in self._card.maps]
        for item in maps:
            self._declare_target(item)
        if maps:
            return {key: target_of(maps + turned_off, *key) for key in self._card.columns}
        removed = [key for key in self._card.columns if target_of(turned_off, *key) == REMOVED] if turned_off else []
        return self._scaled_signals() | dict.fromkeys(removed, REMOVED)

    def _scaled_signals(self) -> dict[Key, str]:
        """A card without signal, such as that of a control region, has no POI."""
        card = self._card
        targets = {key: DEFAULT_POI.name for key, column in card.columns.items() if column.is_signal}
        if targets:
            self._symbols.declare(DEFAULT_POI)
            self.pois.append(DEFAULT_POI.name)
        else:
            card.warn(card.rate_line, "no process has a signal's id of 0 or less, so the card has no POI")
        return targets

    def _declare_target(self, item: Map) -> None:
        """A variable becomes a POI, and the arguments of a function do not."""
        from templfit.formats.datacard.factory import Factory  # Most cards have no maps.

        name = item.target
        if name in (REMOVED, UNSCALED):
            return
        Factory(self._symbols).run(item.statement)
        if name not in self._symbols:
            raise InputError(f"the map target {name!r} needs a start and a range on first use: {name}[1,0,10]")
        if name in self._symbols.settings and name not in self.pois:
            self.pois.append(name)
