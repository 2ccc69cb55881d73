"""A card's parameters of interest: the default r, or what the options of Combine's multiSignalModel say."""

import re
from collections.abc import Sequence

from templfit.base.errors import InputError
from templfit.formats.combine_defaults import DEFAULT_POI
from templfit.formats.datacard.card import Key
from templfit.formats.datacard.symbols import MASS, Symbols
from templfit.formats.datacard.words import number, regex
from templfit.formats.rootformulas import variable_setting

# The targets of a map that are no symbols.
_REMOVED = "0"
_UNSCALED = "1"

_FUNCTION = re.compile(r"(\w+)=(expr|prod|sum)::\w+\((.*)\)")
_ARGUMENT = re.compile(r"[^,\s\[]+(?:\[[^\]]*\])?")  # a name, and perhaps numbers in brackets


class SignalModel:
    """Declares the POIs among the symbols, and makes them factors of their columns. The last matching map wins."""

    def __init__(self, symbols: Symbols, options: Sequence[str]) -> None:
        self.pois: list[str] = []
        self._symbols = symbols
        self._card = symbols.card
        self._targets: dict[Key, str] = {}
        self._apply_options(options)
        self.removed = {key for key, target in self._targets.items() if target == _REMOVED}
        for key, target in self._targets.items():
            if target not in (_REMOVED, _UNSCALED):
                symbols.factors[key].append(target)

    def _apply_options(self, options: Sequence[str]) -> None:
        maps = []
        turned_off = []
        for option in options:
            keyword, _, value = option.partition("=")
            if keyword == "turnoff":
                turned_off += value.split(",")
            elif keyword == "higgsMassRange":
                self._float_mass(value)
            elif option != "verbose":
                maps.append(option)
        maps = maps or self._card.maps
        if not maps:
            self._scale_signals()
        for text in maps:
            self._apply_map(text)
        if turned_off:
            self._apply_map(f".*/({'|'.join(turned_off)}):{_REMOVED}")

    def _scale_signals(self) -> None:
        """A card without signal, such as that of a control region, has no POI."""
        card = self._card
        self._targets = {key: DEFAULT_POI.name for key, column in card.columns.items() if column.is_signal}
        if self._targets:
            self._symbols.declare(DEFAULT_POI)
            self.pois.append(DEFAULT_POI.name)
        else:
            card.warn(card.rate_line, "no process has a signal's id of 0 or less, so the card has no POI")

    def _float_mass(self, text: str) -> None:
        ends = [number(word) for word in text.split(",")]
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise InputError(f"expected higgsMassRange=LOW,HIGH, in this order, not {text!r}")
        self._declare_target(f"{MASS}[{text}]")

    def _apply_map(self, text: str) -> None:
        patterns, colon, target = text.removeprefix("map=").partition(":")
        if not colon:
            raise InputError(
                f"a map is written PATTERNS:TARGET, such as '.*/ggH:r_ggH[1,0,10]', not {text!r}; "
                "the other options are turnoff=, higgsMassRange= and verbose"
            )
        name = self._declare_target(target)
        matchers = [regex(pattern) for pattern in patterns.split(",")]
        for key in self._card.columns:
            if any(matcher.match(str(key)) for matcher in matchers):
                self._targets[key] = name

    def _declare_target(self, target: str) -> str:
        """Returns its name. A variable becomes a POI, and the arguments of a function do not."""
        if match := _FUNCTION.fullmatch(target.replace(";", ":")):  # Combine lets ;; stand for ::.
            name, kind, inside = match.groups()
            self._define_function(name, kind, inside)
            return name
        name = self._variable(target)
        if name not in self._symbols and name not in (_REMOVED, _UNSCALED):
            raise InputError(f"the map target {target!r} needs a start and a range on first use: {name}[1,0,10]")
        if name in self._symbols.settings and name not in self.pois:
            self.pois.append(name)
        return name

    def _define_function(self, name: str, kind: str, inside: str) -> None:
        """``inside`` is the arguments, after a formula in quotes if the kind is expr."""
        text = ""
        if kind == "expr" and inside:
            quote_sign = inside[0]
            text, _, inside = inside[1:].partition(quote_sign)
        arguments = [self._variable(word) for word in _ARGUMENT.findall(inside)]
        operator = "*" if kind == "prod" else "+"
        self._symbols.define(name, text or operator.join(arguments), arguments, self._card.rate_line)

    def _variable(self, word: str) -> str:
        """Returns its name, and declares it if numbers follow in brackets."""
        name, bracket, inside = word.removesuffix("]").partition("[")
        if bracket:
            self._symbols.declare(variable_setting(name, [number(part) for part in inside.split(",")]))
        return name
