"""The ``nuisance edit`` lines, which change the lines above them."""

import math
from collections.abc import Callable

from templfit.base.errors import InputError, choose
from templfit.formats.datacard.card import ARGUMENTS, SHAPE_TYPES, Card, Effect, Key, Nuisance, effect, regex


class _Edit:
    """Each command returns whether it matched anything."""

    def __init__(self, card: Card, line: int) -> None:
        self.card, self.line = card, line

    def columns(self, process: str, channel: str) -> list[Key]:
        processes, channels = regex(process), regex(channel.replace("+", r"\+"))
        return [key for key in self.card.columns if channels.fullmatch(key[0]) and processes.fullmatch(key[1])]

    def lines(self, name: str) -> list[Nuisance]:
        return [item for item in self.card.nuisances if regex(name).fullmatch(item.name)]

    def entries(self, process: str, channel: str, name: str) -> list[tuple[Nuisance, Key]]:
        keys = self.columns(process, channel)
        return [(item, key) for item in self.lines(name) for key in keys if key in item.effects]

    def target(self, name: str, kind: str, arguments: list[float]) -> Nuisance:
        """The line of this name, made if need be. lnN and shape together become shape?."""
        for item in self.card.nuisances:
            if item.name == name:
                if item.kind != kind and not {item.kind, kind} <= {"lnN", "shape", "shape?"}:
                    raise InputError(f"{name!r} is a {item.kind}, not a {kind}")
                item.kind = kind if item.kind == kind else "shape?"
                return item
        self.card.nuisances.append(Nuisance(self.line, name, kind, arguments))
        return self.card.nuisances[-1]

    def add(self, process: str, channel: str, name: str, kind: str, value: str, option: str = "") -> bool:
        choose("type", kind, [known for known, count in ARGUMENTS.items() if not count])
        item, keys, new = self.target(name, kind, []), self.columns(process, channel), effect(value, kind)
        for key in keys:
            if key in item.effects and option not in ("addq", "overwrite"):
                raise InputError(f"{name!r} already acts on {'/'.join(key)}; add 'addq' or 'overwrite'")
            if option == "overwrite":
                item.effects.pop(key, None)
            if new is not None:
                _add_in_quadrature(item, key, new)
        return bool(keys)

    def drop(self, process: str, channel: str, name: str) -> bool:
        for item, key in self.entries(process, channel, name):
            del item.effects[key]
        return bool(self.lines(name) and self.columns(process, channel))

    def rename(self, *words: str) -> bool:
        if len(words) not in (2, 4):
            raise InputError("expected: nuisance edit rename [PROCESS CHANNEL] OLD NEW")
        *where, old, new = words
        keys, moved = self.columns(*where or ("*", "*")), False
        for item in [item for item in self.card.nuisances if item.name == old and old != new]:
            for key in [key for key in keys if key in item.effects]:
                target, moved = self.target(new, item.kind, item.arguments), True
                target.histograms[key] = item.histograms.get(key, old)
                _add_in_quadrature(target, key, item.effects.pop(key))
        for named in [] if where else [named for lines in self.card.named.values() for named in lines]:
            moved |= named.name == old
            named.name = new if named.name == old else named.name
            named.words[3:] = [",".join(new if part == old else part for part in w.split(",")) for w in named.words[3:]]
        return moved or (bool(keys) and any(item.name == old for item in self.card.nuisances))

    def merge(self, process: str, channel: str, keep: str, name: str) -> bool:
        entries = [(item, key) for item, key in self.entries(process, channel, name) if item.name != keep]
        for item, key in entries:
            _add_in_quadrature(self.target(keep, item.kind, item.arguments), key, item.effects.pop(key))
        return bool(entries)

    def split(self, process: str, channel: str, name: str, first: str, second: str, one: str, other: str) -> bool:
        entries = self.entries(process, channel, name)
        for item, key in entries:
            del item.effects[key]
            for part, word in ((first, one), (second, other)):
                if (value := effect(word, item.kind)) is not None:
                    self.target(part, item.kind, item.arguments).effects[key] = value
        return bool(entries)

    def changepdf(self, name: str, kind: str) -> bool:
        families = [("lnN", "lnU"), ("trG", "unif"), SHAPE_TYPES]
        for item in self.lines(name):
            change = [next((k for k, family in enumerate(families) if own in family), -1) for own in (item.kind, kind)]
            if -1 in change or (2 in change and change != [2, 2]):
                raise InputError(f"a {item.kind} cannot become a {kind}")
            for key, value in item.effects.items() if change[0] != change[1] else ():
                if isinstance(value, tuple) or abs(value) > 700:
                    raise InputError(f"the value of {item.name!r} on {'/'.join(key)} cannot become a {kind}")
                item.effects[key] = math.log(value) if change == [0, 1] else math.exp(value)
            item.kind, item.arguments = kind, (item.arguments or [-1.0, 1.0]) if kind == "unif" else []
        return bool(self.lines(name))

    def flip(self, process: str, channel: str, name: str, direction: str, other: str = "") -> bool:
        directions = {choose("direction", word, ("p2n", "n2p")) for word in (direction, other or direction)}
        entries = self.entries(process, channel, name)
        for item, key in entries:
            if item.kind != "lnN":
                raise InputError(f"only lnN can be flipped, and {item.name!r} is a {item.kind}")
            value = item.effects[key]
            if ("p2n" if _pair(value)[0] < 1 else "n2p") in directions:
                item.effects[key] = (1 / value[0], 1 / value[1]) if isinstance(value, tuple) else 1 / value
        return bool(entries)

    def freeze(self, name: str) -> bool:
        named = self.card.named
        free = [item.name for item in named["rateParam"] + named["extArg"]] + list(self.card.flat)
        constrained = [item.name for item in self.card.nuisances] + [item.name for item in named["param"]]
        matches = list(filter(regex(name).fullmatch, free)) or list(filter(regex(name).fullmatch, constrained))
        self.card.frozen.update(matches)
        return bool(matches)


_WORDS = {
    "add": (5, 6),
    "drop": (3, 3),
    "rename": (2, 4),
    "merge": (4, 4),
    "split": (7, 7),
    "changepdf": (2, 2),
    "flip": (4, 5),
    "freeze": (1, 1),
}


def apply_edit(card: Card, line: int, words: list[str]) -> None:
    forgiving = words[-1:] == ["ifexists"]
    command, *arguments = words[: len(words) - forgiving] or [""]
    least, most = _WORDS[choose("nuisance edit", command, _WORDS)]
    if not least <= len(arguments) <= most:
        raise InputError(f"nuisance edit {command} takes {least} entries, not {len(arguments)}")
    action: Callable[..., bool] = getattr(_Edit(card, line), command)
    if not action(*arguments) and not forgiving:
        raise InputError(f"nuisance edit {command} matches nothing; add 'ifexists' to allow that")


def _pair(value: Effect) -> tuple[float, float]:
    return value if isinstance(value, tuple) else (1 / value, value)


def _add_in_quadrature(item: Nuisance, key: Key, value: Effect) -> None:
    if (old := item.effects.setdefault(key, value)) is value:
        return
    if item.kind not in ("lnN", "lnU"):
        raise InputError(f"{item.name!r} already acts on {'/'.join(key)}, and only lnN and lnU add in quadrature")
    sides = []
    for a, b in zip(map(math.log, _pair(old)), map(math.log, _pair(value)), strict=True):
        if a * b < 0:
            raise InputError(f"effects of opposite sign on {'/'.join(key)} cannot be added in quadrature")
        sides.append(math.exp(math.copysign(math.hypot(a, b), a + b)))
    item.effects[key] = (sides[0], sides[1]) if isinstance(old, tuple) or isinstance(value, tuple) else sides[1]
