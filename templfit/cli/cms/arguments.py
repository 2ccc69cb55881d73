"""Command lines as Combine reads them: any unique prefix of a flag will do, and a value may start with a minus."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, TypeVar

from templfit.base.errors import InputError, listing, located, suggest

Reader = Callable[[str], object]


class _Flag(NamedTuple):
    names: tuple[str, ...]
    read: Reader | None  # None if it takes no value
    repeats: bool = False
    is_greedy: bool = False  # It takes all the words up to the next flag.
    is_refused: bool = False
    is_pair: bool = False  # It takes a name, and then the value that is read.


def option(*names: str, read: Reader = str, default: object = None) -> Any:
    return field(default=default, metadata={"flag": _Flag(names, read)})


def switch(*names: str) -> Any:
    return field(default=False, metadata={"flag": _Flag(names, None)})


def repeated(*names: str, read: Reader = str, greedy: bool = False) -> Any:
    return field(default=(), metadata={"flag": _Flag(names, read, repeats=True, is_greedy=greedy)})


def pairs(*names: str, read: Reader) -> Any:
    return field(default=(), metadata={"flag": _Flag(names, read, repeats=True, is_pair=True)})


@dataclass(frozen=True, kw_only=True)
class Options:
    """A subclass has a field for each flag that has an effect.

    It lists its other flags in two texts. There "--a/-b" are two names of one flag, and "--a=" takes a value.
    """

    accepted: ClassVar[str] = ""  # They only tune the minimiser or place jobs.
    refused: ClassVar[str] = ""


SomeOptions = TypeVar("SomeOptions", bound=Options)


def _flags_of(kind: type[Options]) -> Iterator[_Flag]:
    yield from (item.metadata["flag"] for item in fields(kind))
    for base in kind.__mro__:
        for word in vars(base).get("accepted", "").split():
            yield _Flag(tuple(word.removesuffix("=").split("/")), str if word.endswith("=") else None, repeats=True)
        for word in vars(base).get("refused", "").split():
            yield _Flag(tuple(word.split("/")), None, is_refused=True)


def usage(heading: str, *kinds: type[Options]) -> str:
    from textwrap import fill

    flags = [flag for kind in kinds for flag in _flags_of(kind)]
    known = [", ".join(flag.names) + (" VALUE" if flag.read else "") for flag in flags if not flag.is_refused]
    refused = " ".join(flag.names[0] for flag in flags if flag.is_refused)
    not_supported = ["", fill(f"Not supported: {refused}", break_on_hyphens=False)] if refused else []
    return "\n".join([heading, "", *(f"  {line}" for line in known), *not_supported])


def wants_help(words: Sequence[str]) -> bool:
    return not words or "-h" in words or "--help" in words


class CommandLine:
    """``others`` has the words that belong to no flag; if it ``passes_on``, unknown flags too, all in their order."""

    def __init__(self, words: Sequence[str], *kinds: type[Options], passes_on: bool = False) -> None:
        self.others: list[str] = []
        self._flags = {name: flag for kind in kinds for flag in _flags_of(kind) for name in flag.names}
        self._values: dict[_Flag, list[object]] = {}
        self._passes_on = passes_on
        remaining = list(reversed(words))
        while remaining:
            self._take(remaining)

    def options(self, kind: type[SomeOptions]) -> SomeOptions:
        arguments: dict[str, Any] = {}
        for item in fields(kind):
            flag = item.metadata["flag"]
            if values := self._values.get(flag):
                arguments[item.name] = tuple(values) if flag.repeats else values[0]
        return kind(**arguments)

    def _take(self, remaining: list[str]) -> None:
        word = remaining.pop()
        typed, attached = _parts(word)
        name = self._full_name(typed) if _is_flag(word) else None
        if name is None:
            self.others.append(word)
            return
        flag = self._flags[name]
        if flag.is_refused:
            raise InputError(f"{name} is not supported")
        values = self._values.setdefault(flag, [])
        if values and not flag.repeats:
            raise InputError(f"{name} is given more than once")
        if flag.read is None:
            if attached is not None:
                raise InputError(f"{name} takes no value")
            values.append(True)
            return
        if attached is None and (not remaining or remaining[-1] in self._flags):
            raise InputError(f"{name} needs a value")
        texts = [remaining.pop() if attached is None else attached]
        while flag.is_greedy and remaining and not _is_flag(remaining[-1]):
            texts.append(remaining.pop())
        with located(name):
            if not flag.is_pair:
                values += map(flag.read, texts)
            elif remaining:
                values.append((texts[0], flag.read(remaining.pop())))
            else:
                raise InputError("it needs two values")

    def _full_name(self, typed: str) -> str | None:
        if typed in self._flags:
            return typed
        longer = {flag: name for name, flag in self._flags.items() if typed.startswith("--") and name.startswith(typed)}
        if len(longer) > 1:
            raise InputError(f"{typed} is ambiguous: {listing(list(longer.values()))}")
        if not longer and not self._passes_on:
            raise InputError(f"there is no flag {typed} here{suggest(typed, self._flags)}")
        return next(iter(longer.values()), None)


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word.lstrip("-")[:1].isalpha()


def _parts(word: str) -> tuple[str, str | None]:
    """The flag, and any value in the same word."""
    if word.startswith("--"):
        name, equals, value = word.partition("=")
        return name, value if equals else None
    return word[:2], word[2:] or None
