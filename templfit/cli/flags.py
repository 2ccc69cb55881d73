"""Turning the text of flags into values."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import click

Returned = TypeVar("Returned")
Verb = Callable[..., Returned]  # Click passes every argument by name.


class Flags:
    """Several of Click's decorators as one, in the order of the help."""

    def __init__(self, *decorators: "Flags | Callable[[Verb[object]], object]") -> None:
        def holder() -> None:
            """Each flag is made once and shared by the verbs, since making hundreds would slow down every command."""

        for decorator in reversed(decorators):
            decorator(holder)  # Each only adds to the function's list of flags.
        self._flags = _flags_of(holder)

    def __call__(self, verb: Verb[Returned]) -> Verb[Returned]:
        _flags_of(verb).extend(self._flags)
        return verb


def _flags_of(verb: Verb[object]) -> list[click.Parameter]:
    """The list in which Click's decorators collect them."""
    flags: list[click.Parameter] = vars(verb).setdefault("__click_params__", [])
    return flags


def given(values: Mapping[str, object]) -> dict[str, object]:
    """Without the flags that were left out, so that the function's own defaults apply."""
    return {name: value for name, value in values.items() if value not in (None, (), {})}


def _numbers(text: str) -> list[float]:
    try:
        return [float(word) for word in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number or a list of numbers") from None


def _number_or_list(text: str) -> float | list[float]:
    numbers = _numbers(text)
    return numbers[0] if len(numbers) == 1 else numbers


def _split_at_last(items: Iterable[str], form: str) -> dict[str, str]:
    """A parameter's name may hold an equals sign, and a number cannot."""
    pairs = {}
    for item in items:
        name, equals, text = item.rpartition("=")
        if not equals:
            is_value = item[:1].isdigit() or item[:1] in ("-", ".")
            raise click.BadParameter(f"write it as NAME={item}" if is_value else f"write it as {item}={form}")
        pairs[name] = text
    return pairs


# The functions below are callbacks of options.


def comma_separated(_: click.Context, __: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else _numbers(text)


def names_in_order(_: click.Context, __: click.Parameter, text: str | None) -> list[str] | None:
    """A,B"""
    return None if text is None else text.split(",")


def values_by_name(_: click.Context, __: click.Parameter, items: Sequence[str]) -> dict[str, float | list[float]]:
    """NAME=VALUE or NAME=V1,V2"""
    return {name: _number_or_list(text) for name, text in _split_at_last(items, "VALUE").items()}


def names_or_values(
    context: click.Context, option: click.Parameter, items: Sequence[str]
) -> dict[str, float | list[float] | None]:
    """The same, but a bare NAME gives None."""
    values: dict[str, float | list[float] | None] = {}
    for item in items:
        if "=" in item:
            values |= values_by_name(context, option, [item])
        else:
            values[item] = None
    return values


def ranges_by_name(_: click.Context, __: click.Parameter, items: Sequence[str]) -> dict[str, list[float]]:
    """NAME=LOW,HIGH"""
    ranges = {name: _numbers(text) for name, text in _split_at_last(items, "LOW,HIGH").items()}
    for name, ends in ranges.items():
        if len(ends) != 2:
            raise click.BadParameter(f"write it as {name}=LOW,HIGH")
    return ranges


def texts_by_name(_: click.Context, __: click.Parameter, items: Sequence[str]) -> dict[str, str]:
    """NAME=TEXT"""
    texts = {}
    for item in items:
        name, equals, text = item.partition("=")
        if not equals:
            raise click.BadParameter(f"{item!r} needs a name and an = in front")
        texts[name] = text
    return texts


def lists_by_name(context: click.Context, option: click.Parameter, items: Sequence[str]) -> dict[str, list[str]]:
    """NAME=A,B"""
    return {name: text.split(",") for name, text in texts_by_name(context, option, items).items()}
