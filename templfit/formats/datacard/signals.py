"""A card's parameters of interest: the default r, or what the options of Combine's multiSignalModel say."""

import re
from collections.abc import Sequence

from templfit.base.errors import InputError
from templfit.formats.datacard.card import Key, number, regex
from templfit.formats.datacard.symbols import Symbols
from templfit.formats.rootformulas import variable_setting

_DEFAULT_POI = {"name": "r", "inits": [1.0], "bounds": [[0.0, 20.0]], "open_above": True}
_REMOVED = "0"
_UNSCALED = "1"


class SignalModel:
    """Declares the POIs among the symbols, and makes them factors of their columns. The last matching map wins."""

    def __init__(self, symbols: Symbols, options: Sequence[str]) -> None:
        self.symbols = symbols
        self.pois: list[str] = []
        self._targets: dict[Key, str] = {}
        maps = []
        turned_off = []
        for option in options:
            key, _, value = option.partition("=")
            if key == "turnoff":
                turned_off += value.split(",")
            elif key == "higgsMassRange":
                self._float_mass(value)
            elif option != "verbose":
                maps.append(option)
        maps = maps or symbols.card.maps
        if not maps:
            self._scale_signals()
        for text in maps:
            self._apply_map(text)
        if turned_off:
            self._apply_map(f".*/({'|'.join(turned_off)}):{_REMOVED}")
        self.removed = {key for key, name in self._targets.items() if name == _REMOVED}
        for column, name in self._targets.items():
            if name not in (_REMOVED, _UNSCALED):
                symbols.factors[column].append(name)

    def _scale_signals(self) -> None:
        """A card without signal, such as that of a control region, has no POI."""
        self._targets = {key: "r" for key, column in self.symbols.card.columns.items() if column.signal}
        if self._targets:
            self.symbols.declare("r", _DEFAULT_POI)
            self.pois.append("r")
        else:
            card = self.symbols.card
            card.warn(card.lines["rate"], "no process has a signal's id of 0 or less, so the card has no POI")

    def _float_mass(self, text: str) -> None:
        ends = [number(word) for word in text.split(",")]
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise InputError(f"expected higgsMassRange=LOW,HIGH, in this order, not {text!r}")
        self._target(f"MH[{text}]")

    def _apply_map(self, text: str) -> None:
        patterns, colon, target = text.removeprefix("map=").partition(":")
        if not colon:
            raise InputError(
                f"a map is written PATTERNS:TARGET, such as '.*/ggH:r_ggH[1,0,10]', not {text!r}; "
                "the other options are turnoff=, higgsMassRange= and verbose"
            )
        name = self._target(target)
        matchers = [regex(pattern) for pattern in patterns.split(",")]
        for key in self.symbols.card.columns:
            if any(matcher.match("/".join(key)) for matcher in matchers):
                self._targets[key] = name

    def _target(self, target: str) -> str:
        # Combine lets ;; stand for ::.
        if match := re.fullmatch(r"(\w+)=(expr|prod|sum)::\w+\((.*)\)", target.replace(";", ":")):
            name, kind, inside = match.groups()
            self._define(name, kind, inside)
            return name
        name = self._variable(target)
        if name not in self.symbols and name not in (_REMOVED, _UNSCALED):
            raise InputError(f"the map target {target!r} needs a start and a range on first use: {name}[1,0,10]")
        if name in self.symbols.settings and name not in self.pois:
            self.pois.append(name)
        return name

    def _define(self, name: str, kind: str, inside: str) -> None:
        """``inside`` is the arguments, after a formula in quotes if the kind is expr."""
        text = ""
        if kind == "expr" and inside:
            text, _, inside = inside[1:].partition(inside[0])
        arguments = [self._variable(word) for word in re.findall(r"[^,\s\[]+(?:\[[^\]]*\])?", inside)]
        sign = "*" if kind == "prod" else "+"
        self.symbols.define(name, text or sign.join(arguments), arguments, self.symbols.card.lines["rate"])

    def _variable(self, word: str) -> str:
        """Declares ``name[value]``, ``name[low,high]`` or ``name[value,low,high]``."""
        name, bracket, inside = word.removesuffix("]").partition("[")
        if bracket:
            setting = variable_setting(name, [number(part) for part in inside.split(",")])
            self.symbols.declare(name, {"inits": setting.inits, "bounds": setting.bounds})
        return name
