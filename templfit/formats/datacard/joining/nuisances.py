"""The nuisance and param lines of several cards, joined by name."""

from collections.abc import Sequence
from dataclasses import replace

from templfit.base.errors import InputError
from templfit.formats.datacard.card import Card, Effect, Nuisance, ParameterLine
from templfit.formats.datacard.joining.member import Member
from templfit.formats.datacard.words import number


def joined_nuisances(members: Sequence[Member]) -> list[Nuisance]:
    """Sorted, and without those that act on no column that is kept."""
    joined: dict[str, Nuisance] = {}
    for member in members:
        in_card: dict[str, Nuisance] = {}
        for item in member.nuisances:
            if item.name in in_card:
                member.card.warn(item.line, "as in combineCards.py, a line replaces an earlier one of its name")
            in_card[item.name] = item
            known = joined.setdefault(item.name, replace(item, effects={}))
            with member.card.at(item.line):
                known.kind = _common_kind(known, item)
        for item in in_card.values():
            kept = (key for key in item.effects if key.channel in member.channels)
            joined[item.name].effects.update({member.new_key(key): item.effects[key] for key in kept})
    return [item for _, item in sorted(joined.items()) if item.effects]


def _common_kind(known: Nuisance, item: Nuisance) -> str:
    if known.kind == item.kind == "gmN" and known.arguments != item.arguments:
        raise InputError(f"the gmN {item.name!r} counts {item.arguments[0]:g} here, but {known.arguments[0]:g} before")
    if known.kind == item.kind:
        return item.kind
    shape, *others = {kind.removesuffix("?") for kind in (known.kind, item.kind)} - {"lnN"}
    if others or not shape.startswith("shape"):
        raise InputError(f"{item.name!r} is a {item.kind} here, but a {known.kind} in an earlier line or card")
    return f"{shape}?"


def nuisance_type(item: Nuisance) -> str:
    """With its arguments."""
    return " ".join([item.kind, *map(number_word, item.arguments)])


def number_word(value: float) -> str:
    return repr(value).removesuffix(".0")


def effect_word(effect: Effect) -> str:
    return "/".join(map(number_word, effect)) if isinstance(effect, tuple) else number_word(effect)


def joined_params(cards: Sequence[Card]) -> list[ParameterLine]:
    """The first of each name."""
    joined: dict[str, ParameterLine] = {}
    for card in cards:
        for line in card.params:
            first = joined.setdefault(line.name, line)
            with card.at(line.line):
                if _numbers(first.words[1]) != _numbers(line.words[1]):
                    card.warn(line.line, "a param keeps the width of its first line")
                is_other_split = "/" in first.words[1] and _numbers(first.words[1]) != _numbers(line.words[1])
                if is_other_split or number(first.words[0]) != number(line.words[0]):
                    here, before = (" ".join(item.words[:2]) for item in (line, first))
                    raise InputError(f"the param {line.name!r} is {here} here, but {before} before")
    return list(joined.values())


def _numbers(width: str) -> list[float]:
    return [number(word) for word in width.split("/")]
