"""One of the cards that are joined, and those of its lines that only need its new names."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from templfit.base.errors import InputError
from templfit.base.files import read_text
from templfit.formats.datacard.card import Key, Nuisance, ParameterLine
from templfit.formats.datacard.labels import KEEPS_NAMES, labelled_channels, split_label
from templfit.formats.datacard.parse import parse_card
from templfit.formats.datacard.words import matches_any, rate_param_keys, regex

_FAKE = "FAKE"
_GLOBAL_EDITS = ("rename", "changepdf", "freeze")  # in the order in which they are applied


@dataclass(frozen=True)
class JoinOptions:
    """Patterns are regular expressions that match from the start of a name."""

    prefix: str = ""  # of the path of each card
    statistical_only: bool = False
    has_fake_shapes: bool = False  # even if no card has a shapes line
    excluded_channels: Sequence[str] = ()
    included_channels: Sequence[str] = ()
    excluded_names: Sequence[str] = ()
    keywords: Mapping[str, str] = field(default_factory=dict)
    drops_penalties: bool = False  # the lines of the type constr
    checks_jmax: bool = True
    appended: str = ""


class Member:
    def __init__(self, argument: str, position: int, options: JoinOptions) -> None:
        label, file = split_label(argument)
        label = label or f"ch{position}"
        self._options = options
        self._folder = os.path.dirname(options.prefix + file)
        path = options.prefix + file
        self.card = parse_card(read_text(path), path, self._sets_aside, options.checks_jmax)
        if options.statistical_only:
            self.gone = self.card.drop_constraints()
        else:
            self.gone = {item.name for item in self.card.nuisances if not self._acts(item)}
        self.gone.update(words[0] for words in self.card.set_aside if matches_any(options.excluded_names, words[0]))
        self.nuisances = [item for item in self.card.nuisances if self._acts(item)]
        renamed = labelled_channels(label, self.card.channels)
        is_known_by_label = len(renamed) == 1 and label != KEEPS_NAMES
        self.channels = {old: new for old, new in renamed.items() if self._keeps(label if is_known_by_label else old)}

    def _sets_aside(self, name: str, kind: str) -> bool:
        return kind in ("edit", "constr") or matches_any(self._options.excluded_names, name)

    def _acts(self, item: Nuisance) -> bool:
        return any(item.kind == "gmN" or self.card.columns[key].rate for key in item.effects)

    def _keeps(self, channel: str) -> bool:
        options = self._options
        is_included = not options.included_channels or matches_any(options.included_channels, channel)
        return is_included and not matches_any(options.excluded_channels, channel)

    def new_key(self, key: Key) -> Key:
        return Key(self.channels[key.channel], key.process)

    def shapes_rows(self) -> Iterator[list[str]]:
        """As in Combine, a line for one process in all channels becomes one of each channel."""
        by_channel: dict[str, dict[str, list[str]]] = {}
        for key, line in self.card.shapes.items():
            by_channel.setdefault(key.channel, {})[key.process] = [line.file, *line.patterns]
        for old, new in self.channels.items():
            lines = by_channel.get("*", {}) | by_channel.get(old, {}) if by_channel else {"*": [_FAKE]}
            for process, words in sorted(lines.items()):
                file, *patterns = (self._filled(word, old) for word in words)
                path = file if file == _FAKE or "://" in file else os.path.join(self._folder, file)
                yield ["shapes", process, new, " ".join([path, *patterns])]

    def _filled(self, word: str, channel: str) -> str:
        for keyword, value in {"CHANNEL": channel, **self._options.keywords}.items():
            word = word.replace(f"${keyword}", value)
        return word

    def rate_params(self) -> list[tuple[Key, ParameterLine]]:
        """Without wildcards, and in Combine's order, since the first line of a name gives its start."""
        card = self.card
        found = []
        for line in card.rate_params:
            with card.at(line.line):
                found += [(key, line) for key in rate_param_keys(card, line) if key.channel in self.channels]
        found.sort(key=lambda pair: "AND".join(pair[0]))
        return [(self.new_key(key), line) for key, line in found]

    def mc_stats_lines(self) -> Iterator[str]:
        for old, new in self.channels.items():
            if stats := self.card.mc_stats.get(old):
                yield f"{new} autoMCStats {stats.threshold:g} {stats.include_signal:d} {stats.mode.value}"

    def _kept_aside(self, kind: str) -> list[list[str]]:
        lines = self.card.set_aside
        return [words for words in lines if words[1] == kind and words[0] not in self.gone]

    def penalty_lines(self) -> list[str]:
        options = self._options
        is_dropped = options.drops_penalties or options.statistical_only
        return [] if is_dropped else [" ".join(words) for words in self._kept_aside("constr")]

    def edits(self) -> Iterator[tuple[int, str]]:
        """Each with its turn. Those of columns are confined to this card, and come before those that act on all."""
        for words in self._kept_aside("edit"):
            match words[2:]:
                case ["rename", _, _] | ["rename", _, _, "ifexists"] | ["changepdf" | "freeze", *_]:
                    yield _GLOBAL_EDITS.index(words[2]) + 1, " ".join(words)
                case [command, process, channel, *rest] if rest:
                    if edit := self._confined(command, process, channel, rest):
                        yield 0, edit
                case _:
                    raise InputError(f"{self.card.source}: too few entries in {' '.join(words)!r}")

    def _confined(self, command: str, process: str, channel: str, rest: list[str]) -> str:
        matches = regex(channel.replace("+", r"\+")).fullmatch
        channels = [new for old, new in self.channels.items() if matches(old)]
        if not channels:
            return ""
        # A + in a channel is literal already.
        pattern = "|".join(re.sub(r"[^\w+-]", r"\\\g<0>", name) for name in channels)
        if "*" in (process, channel) and "ifexists" not in rest:
            rest = [*rest, "ifexists"]
        return " ".join(["nuisance edit", command, process, f"({pattern})", *rest])
