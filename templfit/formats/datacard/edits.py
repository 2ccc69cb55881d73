"""The ``nuisance edit`` lines, which change the lines above them."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from templfit.base.errors import InputError, choose, listing
from templfit.formats.datacard.card import ARGUMENT_COUNTS, SHAPE_TYPES, Card, Effect, Key, Nuisance, down_and_up
from templfit.formats.datacard.words import effect, regex

_EXPONENTIAL = ("lnN", "lnU")
_LINEAR = ("trG", "unif")
_LARGEST_EXPONENT = 700  # whose exponential is still a float


class _Edit:
    """One line. Each command returns whether it matched anything."""

    def __init__(self, card: Card, line: int) -> None:
        self.card = card
        self.line = line

    def _columns(self, process: str, channel: str) -> list[Key]:
        processes = regex(process)
        channels = regex(channel.replace("+", r"\+"))
        return [
            key for key in self.card.columns if channels.fullmatch(key.channel) and processes.fullmatch(key.process)
        ]

    def _nuisances(self, pattern: str) -> list[Nuisance]:
        return [item for item in self.card.nuisances if regex(pattern).fullmatch(item.name)]

    def _entries(self, process: str, channel: str, pattern: str) -> list[tuple[Nuisance, Key]]:
        keys = self._columns(process, channel)
        return [(item, key) for item in self._nuisances(pattern) for key in keys if key in item.effects]

    def _target(self, name: str, kind: str, arguments: list[float]) -> Nuisance:
        """The last line of this name, made if need be. lnN and shape together become shape?."""
        item = next((item for item in reversed(self.card.nuisances) if item.name == name), None)
        if item is None:
            item = Nuisance(self.line, name, kind, arguments, added=True)
            self.card.nuisances.append(item)
        elif item.kind != kind:
            if not {item.kind, kind} <= {"lnN", "shape", "shape?"}:
                raise InputError(f"{name!r} is a {item.kind}, not a {kind}")
            item.kind = "shape?"
        return item

    def add(self, process: str, channel: str, name: str, kind: str, word: str, option: str = "") -> bool:
        choose("type", kind, [known for known, count in ARGUMENT_COUNTS.items() if count == 0])
        item = self._target(name, kind, [])
        keys = self._columns(process, channel)
        value = effect(word, kind)
        for key in keys:
            if key in item.effects and option not in ("addq", "overwrite"):
                raise InputError(f"{name!r} already acts on {key}; add 'addq' or 'overwrite'")
            if option == "overwrite":
                item.effects.pop(key, None)
            if value is not None:
                _add_in_quadrature(item, key, value)
        return bool(keys)

    def drop(self, process: str, channel: str, pattern: str) -> bool:
        for item, key in self._entries(process, channel, pattern):
            del item.effects[key]
        return bool(self._nuisances(pattern) and self._columns(process, channel))

    def rename(self, *words: str) -> bool:
        match words:
            case [old, new]:
                return self._rename_everywhere(old, new)
            case [process, channel, old, new]:
                return self._rename_in_columns(self._columns(process, channel), old, new)
        raise InputError("expected: nuisance edit rename [PROCESS CHANNEL] OLD NEW")

    def _has_param_line(self, name: str) -> bool:
        return any(line.name == name for line in self.card.params)

    def _rename_everywhere(self, old: str, new: str) -> bool:
        """The lines stay apart, so a column that both names act on keeps both effects."""
        card = self.card
        nuisances = [item for item in card.nuisances if item.name == old]
        for item in nuisances:
            item.histograms = {key: item.histogram_stem(key) for key in item.effects}
            item.name = new
        others = [line for line in (*card.params, *card.rate_params, *card.ext_args) if line.name == old]
        if nuisances and others and not self._has_param_line(old):
            return True  # A rateParam or extArg that only shared the line's name keeps it, and is now free.
        if self._has_param_line(old):
            card.renamed = dict(zip(card.renamed, _replaced(card.renamed.values(), old, new), strict=True))
            card.renamed.setdefault(old, new)
        for line in others:
            line.name = new
        for line in card.rate_params:  # The arguments of a formula follow the channel, the process and its text.
            line.words[3:] = [",".join(_replaced(word.split(","), old, new)) for word in line.words[3:]]
        for group in card.groups.values():
            group.members = list(dict.fromkeys(_replaced(group.members, old, new)))
        card.frozen = set(_replaced(card.frozen, old, new))
        return bool(nuisances or others)

    def _rename_in_columns(self, keys: list[Key], old: str, new: str) -> bool:
        """The old line's entries, empty ones too, replace those of the new name's line of the same type."""
        sources = [item for item in self.card.nuisances if item.name == old]
        if old != new:
            for source in sources:
                self._move(source, self._rename_target(source, new), keys)
        return bool(keys) and (bool(sources) or self._has_param_line(old))

    def _rename_target(self, source: Nuisance, name: str) -> Nuisance:
        for item in reversed(self.card.nuisances):
            # Combine's rename does not see the lines that other edits have added.
            if item.name == name and item.kind == source.kind and not item.added:
                return item
        made = Nuisance(self.line, name, source.kind, source.arguments)
        self.card.nuisances.append(made)
        return made

    def _move(self, source: Nuisance, target: Nuisance, keys: list[Key]) -> None:
        if overwritten := [str(key) for key in keys if key in target.effects]:
            cause = f"the rename overwrites the effect of {target.name!r} on {listing(overwritten)}, as in Combine"
            self.card.warn(self.line, cause)
        for key in keys:
            target.effects.pop(key, None)
            if key in source.effects:
                target.effects[key] = source.effects.pop(key)
                target.histograms[key] = source.histograms.pop(key, source.name)

    def merge(self, process: str, channel: str, kept: str, pattern: str) -> bool:
        entries = [(item, key) for item, key in self._entries(process, channel, pattern) if item.name != kept]
        for item, key in entries:
            target = self._target(kept, item.kind, item.arguments)
            _add_in_quadrature(target, key, item.effects.pop(key))
        return bool(entries)

    def split(
        self, process: str, channel: str, pattern: str, first: str, second: str, first_word: str, second_word: str
    ) -> bool:
        entries = self._entries(process, channel, pattern)
        for item, key in entries:
            del item.effects[key]
            for name, word in ((first, first_word), (second, second_word)):
                if (value := effect(word, item.kind)) is not None:
                    self._target(name, item.kind, item.arguments).effects[key] = value
        return bool(entries)

    def changepdf(self, pattern: str, kind: str) -> bool:
        items = self._nuisances(pattern)
        for item in items:
            kinds = {item.kind, kind}
            if not (kinds <= set(SHAPE_TYPES) or kinds <= {*_EXPONENTIAL, *_LINEAR}):
                raise InputError(f"a {item.kind} cannot become a {kind}")
            if item.kind in _EXPONENTIAL and kind in _LINEAR:
                _convert_values(item, kind, math.log)
            elif item.kind in _LINEAR and kind in _EXPONENTIAL:
                _convert_values(item, kind, math.exp)
            if item.kind != kind:
                item.arguments = [-1.0, 1.0] if kind == "unif" else []
            item.kind = kind
        return bool(items)

    def flip(self, process: str, channel: str, pattern: str, *words: str) -> bool:
        directions = {choose("direction", word, ("p2n", "n2p")) for word in words}
        entries = self._entries(process, channel, pattern)
        for item, key in entries:
            if item.kind != "lnN":
                raise InputError(f"only lnN can be flipped, and {item.name!r} is a {item.kind}")
            value = item.effects[key]
            down, _ = down_and_up(value)
            direction = "p2n" if down < 1 else "n2p"
            if direction in directions:
                item.effects[key] = _inverted(value)
        return bool(entries)

    def freeze(self, pattern: str) -> bool:
        """As in Combine, constrained parameters are searched only if no free one matches."""
        card = self.card
        free = {line.name for line in (*card.rate_params, *card.ext_args)} | card.flat_params
        constrained = {item.name for item in card.nuisances} | {line.name for line in card.params}
        matches = regex(pattern).fullmatch
        names = set(filter(matches, free)) or set(filter(matches, constrained))
        card.frozen |= names
        return bool(names)


class _Command(NamedTuple):
    action: Callable[..., bool]
    fewest_words: int
    most_words: int


_COMMANDS = {
    "add": _Command(_Edit.add, 5, 6),
    "drop": _Command(_Edit.drop, 3, 3),
    "rename": _Command(_Edit.rename, 2, 4),
    "merge": _Command(_Edit.merge, 4, 4),
    "split": _Command(_Edit.split, 7, 7),
    "changepdf": _Command(_Edit.changepdf, 2, 2),
    "flip": _Command(_Edit.flip, 4, 5),
    "freeze": _Command(_Edit.freeze, 1, 1),
}


def apply_edit(card: Card, line: int, words: list[str]) -> None:
    """``words`` are those after "nuisance edit"."""
    may_match_nothing = words[-1:] == ["ifexists"]
    if may_match_nothing:
        words = words[:-1]
    name, *arguments = words or [""]
    command = _COMMANDS[choose("nuisance edit", name, _COMMANDS)]
    if not command.fewest_words <= len(arguments) <= command.most_words:
        raise InputError(f"nuisance edit {name} takes {command.fewest_words} entries, not {len(arguments)}")
    matched = command.action(_Edit(card, line), *arguments)
    if not matched and not may_match_nothing:
        raise InputError(f"nuisance edit {name} matches nothing; add 'ifexists' to allow that")


def _replaced(names: Iterable[str], old: str, new: str) -> list[str]:
    return [new if name == old else name for name in names]


def _inverted(value: Effect) -> Effect:
    if isinstance(value, tuple):
        down, up = value
        return 1 / down, 1 / up
    return 1 / value


def _convert_values(item: Nuisance, kind: str, convert: Callable[[float], float]) -> None:
    for key, value in item.effects.items():
        if isinstance(value, tuple) or abs(value) > _LARGEST_EXPONENT:
            raise InputError(f"the value of {item.name!r} on {key} cannot become a {kind}")
        item.effects[key] = convert(value)


def _add_in_quadrature(item: Nuisance, key: Key, value: Effect) -> None:
    if key not in item.effects:
        item.effects[key] = value
        return
    if item.kind not in _EXPONENTIAL:
        raise InputError(f"{item.name!r} already acts on {key}, and only lnN and lnU add in quadrature")
    old = item.effects[key]
    sides = []
    for old_factor, new_factor in zip(down_and_up(old), down_and_up(value), strict=True):
        old_log = math.log(old_factor)
        new_log = math.log(new_factor)
        if old_log * new_log < 0:
            raise InputError(f"effects of opposite sign on {key} cannot be added in quadrature")
        sides.append(math.exp(math.copysign(math.hypot(old_log, new_log), old_log + new_log)))
    down, up = sides
    is_pair = isinstance(old, tuple) or isinstance(value, tuple)
    item.effects[key] = (down, up) if is_pair else up
