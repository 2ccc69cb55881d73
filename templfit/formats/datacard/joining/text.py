"""The text of the joined card."""

from collections.abc import Iterator, Sequence

from templfit.base.errors import InputError, announce
from templfit.formats.datacard.card import Column, Key
from templfit.formats.datacard.joining.member import JoinOptions, Member
from templfit.formats.datacard.joining.nuisances import (
    effect_word,
    joined_nuisances,
    joined_params,
    nuisance_type,
    number_word,
)
from templfit.formats.datacard.layout import aligned

_RULE = "-" * 80


def join_cards(arguments: Sequence[str], options: JoinOptions) -> str:
    """Each argument is FILE or LABEL=FILE."""
    members = [Member(argument, position, options) for position, argument in enumerate(arguments, 1)]
    lines = [f"Combination of {'  '.join(arguments)}", *_JoinedCard(members, options).lines()]
    announce(warning for member in members for warning in member.card.findings.warnings())
    return "\n".join(lines) + "\n"


def _joined_columns(members: Sequence[Member]) -> dict[Key, Column]:
    """By their new keys, and in each channel with the signals first."""
    by_channel: dict[str, list[Column]] = {}
    roles: dict[str, bool] = {}
    for member in members:
        source = member.card.source
        for name in member.channels.values():
            if name in by_channel:
                raise InputError(f"{source}: an earlier card has a channel {name!r} too; give each its own label")
            by_channel[name] = []
        for key, column in member.card.columns.items():
            if key.channel not in member.channels:
                continue
            if roles.setdefault(key.process, column.is_signal) != column.is_signal:
                raise InputError(f"{source}: the process {key.process!r} is signal in one card, background in another")
            by_channel[member.channels[key.channel]].append(column)
    if not by_channel:
        raise InputError("no channel is left")
    return {
        Key(name, column.key.process): column
        for name, columns in by_channel.items()
        for column in sorted(columns, key=lambda column: not column.is_signal)
    }


class _JoinedCard:
    def __init__(self, members: Sequence[Member], options: JoinOptions) -> None:
        self._members = members
        self._options = options
        self._cards = [member.card for member in members]
        self._columns = _joined_columns(members)
        self._ids = self._process_ids()
        self._nuisances = joined_nuisances(members)
        self._params = joined_params(self._cards)

    def _process_ids(self) -> dict[str, int]:
        """Those of the signals end at 0."""
        roles = {key.process: column.is_signal for key, column in self._columns.items()}
        ordered = sorted(roles, key=lambda process: not roles[process])
        return {process: position for position, process in enumerate(ordered, 1 - sum(roles.values()))}

    def lines(self) -> Iterator[str]:
        members = self._members
        penalties = list(dict.fromkeys(line for member in members for line in member.penalty_lines()))
        yield f"imax {sum(len(member.channels) for member in members)} number of bins"
        yield f"jmax {len(self._ids) - 1} number of processes minus 1"
        yield f"kmax {len(self._nuisances) + len(self._params) + len(penalties)} number of nuisance parameters"
        yield _RULE
        if self._options.has_fake_shapes or any(card.shapes for card in self._cards):
            yield from aligned([row for member in members for row in member.shapes_rows()])
            yield _RULE
        yield from self._observation_lines()
        yield from self._table()
        yield from self._parameter_lines()
        yield from self._group_lines()
        for member in members:
            yield from member.mc_stats_lines()
        yield from self._edit_lines()
        yield from self._options.appended.splitlines()
        yield from penalties

    def _observation_lines(self) -> Iterator[str]:
        """None, if a card has none."""
        if all(card.observations for card in self._cards):
            channels = [(member.card, *pair) for member in self._members for pair in member.channels.items()]
            counts = [number_word(card.observations[old]) for card, old, _ in channels]
            yield from aligned([["bin", *(new for _, _, new in channels)], ["observation", *counts]])
            yield _RULE

    def _table(self) -> list[str]:
        columns = self._columns
        rows = [
            ["bin", "", *(key.channel for key in columns)],
            ["process", "", *(key.process for key in columns)],
            ["process", "", *(str(self._ids[key.process]) for key in columns)],
            ["rate", "", *(number_word(column.rate) for column in columns.values())],
        ]
        head = len(rows)
        positions = {key: position for position, key in enumerate(columns)}
        for item in self._nuisances:
            words = ["-"] * len(columns)
            for key, effect in item.effects.items():
                words[positions[key]] = effect_word(effect)
            rows.append([item.name + ("[nofloat]" if item.is_nofloat else ""), nuisance_type(item), *words])
        lines = aligned(rows)
        return [*lines[:head], _RULE, *lines[head:]]

    def _parameter_lines(self) -> Iterator[str]:
        cards = self._cards
        for line in self._params:
            yield " ".join([line.name, "param", *line.words])
        for name in sorted(set().union(*(card.flat_params for card in cards))):
            yield f"{name} flatParam"
        formulas = []
        for key, line in (pair for member in self._members for pair in member.rate_params()):
            if key.process not in self._ids:
                continue
            text = " ".join([line.name, "rateParam", *key, *line.words[2:]])
            if len(line.words) > 3 and not line.words[3].startswith("["):
                formulas.append(text)
            else:
                yield text
        yield from self._discrete_lines()
        for line in {line.name: line for card in cards for line in card.ext_args}.values():
            yield " ".join([line.name, "extArg", *line.words])
        yield from formulas

    def _discrete_lines(self) -> Iterator[str]:
        seen = set()
        for card in self._cards:
            for name, line in card.discretes.items():
                if name in seen:
                    with card.at(line):
                        raise InputError(f"an earlier card has the discrete {name!r} too; rename one of them")
                seen.add(name)
                yield f"{name} discrete"

    def _group_lines(self) -> Iterator[str]:
        """Without the names whose lines have vanished."""
        gone = {item.name for card in self._cards for item in card.nuisances}
        gone = gone.union(*(member.gone for member in self._members))
        gone -= {item.name for item in self._nuisances} | {line.name for line in self._params}
        groups: dict[str, dict[str, None]] = {}
        for card in self._cards:
            for name, group in card.groups.items():
                groups.setdefault(name, {}).update(dict.fromkeys(group.members))
        for name, members in groups.items():
            if kept := [member for member in members if member not in gone]:
                yield f"{name} group = {' '.join(kept)}"

    def _edit_lines(self) -> list[str]:
        edits = dict.fromkeys(edit for member in self._members for edit in member.edits())
        return [line for _, line in sorted(edits, key=lambda edit: edit[0])]
