"""The ``nuisance edit`` lines, which change the lines above them."""

import math
from collections.abc import Callable, Iterable

from templfit.base.errors import InputError, choose, listing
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
        """The last line of this name, made if need be. lnN and shape together become shape?."""
        for item in reversed(self.card.nuisances):
            if item.name == name:
                if item.kind != kind and not {item.kind, kind} <= {"lnN", "shape", "shape?"}:
                    raise InputError(f"{name!r} is a {item.kind}, not a {kind}")
                item.kind = kind if item.kind == kind else "shape?"
                return item
        self.card.nuisances.append(Nuisance(self.line, name, kind, arguments, added=True))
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
        if len(words) == 2:
            return self._rename_everywhere(*words)
        if len(words) == 4:
            return self._rename_in_columns(*words)
        raise InputError("expected: nuisance edit rename [PROCESS CHANNEL] OLD NEW")

    def _rename_everywhere(self, old: str, new: str) -> bool:
        """The lines stay apart, so a column that both names act on keeps both effects."""
        card = self.card
        nuisances = [item for item in card.nuisances if item.name == old]
        for item in nuisances:
            item.name = new
            item.histograms = {key: item.histograms.get(key, old) for key in item.effects}
        named = [item for lines in card.named.values() for item in lines if item.name == old]
        has_param_line = any(item.name == old for item in card.named["param"])
        if nuisances and named and not has_param_line:
            return True  # A rateParam or extArg that only shared the line's name keeps it, and is now free.
        for line in named:
            line.name = new
        for line in card.named["rateParam"]:
            line.words[3:] = [",".join(_replaced(word.split(","), old, new)) for word in line.words[3:]]
        for group in card.groups.values():
            group.words = list(dict.fromkeys(_replaced(group.words, old, new)))
        card.frozen = set(_replaced(card.frozen, old, new))
        return bool(nuisances or named)

    def _rename_in_columns(self, process: str, channel: str, old: str, new: str) -> bool:
        """The old line's entries, empty ones too, replace those of the new name's line of the same type."""
        keys = self.columns(process, channel)
        sources = [item for item in self.card.nuisances if item.name == old]
        if old != new:
            for source in sources:
                self._move(source, self._rename_target(source, new), keys)
        has_param_line = any(item.name == old for item in self.card.named["param"])
        return bool(keys) and (bool(sources) or has_param_line)

    def _rename_target(self, source: Nuisance, name: str) -> Nuisance:
        for item in reversed(self.card.nuisances):
            # Combine's rename does not see the lines that other edits have added.
            if item.name == name and item.kind == source.kind and not item.added:
                return item
        self.card.nuisances.append(Nuisance(self.line, name, source.kind, source.arguments))
        return self.card.nuisances[-1]

    def _move(self, source: Nuisance, target: Nuisance, keys: list[Key]) -> None:
        overwritten = ["/".join(key) for key in keys if key in target.effects]
        if overwritten:
            cause = f"the rename overwrites the effect of {target.name!r} on {listing(overwritten)}, as in Combine"
            self.card.warn(self.line, cause)
        for key in keys:
            target.effects.pop(key, None)
            if key in source.effects:
                target.effects[key] = source.effects.pop(key)
                target.histograms[key] = source.histograms.pop(key, source.name)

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


def _replaced(names: Iterable[str], old: str, new: str) -> list[str]:
    return [new if name == old else name for name in names]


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
