"""The exceptions and warnings that templfit raises, and helpers to word them."""

import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice

MAX_FAULTS = 20
_NOT_THE_USERS = ("templfit.", "contextlib")  # modules; a function may be wrapped in a context manager
_MOST_PLACES = 3  # that are named for one kind of oddity
_is_silenced = ContextVar("is_silenced", default=False)


class TemplfitError(Exception):
    """The base of every error that templfit raises."""


class InputError(TemplfitError):
    """A file, model or option cannot be used."""


class FitError(TemplfitError):
    """A fit or calculation has no trustworthy answer."""


class TemplfitWarning(UserWarning):
    """The result stands, but there is something to know about it."""


class InputWarning(TemplfitWarning):
    """A file, model or option has something odd, or something that is not used."""


class ConversionWarning(TemplfitWarning):
    """The format that is written cannot hold all of the model."""


class FitWarning(TemplfitWarning):
    """A bound cuts a fit off, or it has another minimum, leaves a parameter undetermined or fails at some point."""


class RegionWarning(TemplfitWarning):
    """A limit or an interval has several pieces, has no end, or lies beyond the parameter's range."""


class AsymptoticsWarning(TemplfitWarning):
    """The asymptotic formulas cannot be trusted here."""


class SamplingWarning(TemplfitWarning):
    """The toys, or the draws of a posterior, are too few or partly missing."""


class BlindingWarning(TemplfitWarning):
    """A number stands in for one that is blinded."""


Announcement = tuple[str, type[TemplfitWarning]]
_held_back: ContextVar[list[Announcement] | None] = ContextVar("held_back", default=None)


def announce(messages: Iterable[str], category: type[TemplfitWarning] = InputWarning) -> None:
    """Issue warnings, attributed to the line of the user's code that called templfit."""
    if _is_silenced.get():
        return
    if (held := _held_back.get()) is not None:
        held.extend((message, category) for message in messages)
        return
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS):
        frame = frame.f_back
        level += 1
    for message in messages:
        warnings.warn(message, category, stacklevel=level)


@contextmanager
def silenced() -> Iterator[None]:
    """Nothing is announced. Unlike a filter of warnings, this leaves other threads alone."""
    token = _is_silenced.set(True)
    try:
        yield
    finally:
        _is_silenced.reset(token)


@contextmanager
def held_back() -> Iterator[list[Announcement]]:
    """What is announced goes into the list, even in a silenced task, whose caller can then announce it in order."""
    held: list[Announcement] = []
    silence = _is_silenced.set(False)
    holding = _held_back.set(held)
    try:
        yield held
    finally:
        _held_back.reset(holding)
        _is_silenced.reset(silence)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Puts the place in front of any complaint about the input."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def shorten(text: str, width: int = 80) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def listing(names: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known spelling closest to ``word``, ignoring case."""
    from difflib import get_close_matches

    # Matching is slow, so very long lists and words are cut.
    spellings = {name.lower()[:100]: name for name in islice(known, 5000)}
    matches = get_close_matches(str(word).lower()[:100], spellings, 1, cutoff)
    return spellings[matches[0]] if matches else None


def suggest(word: str, known: Iterable[str]) -> str:
    """A tail for a message about an unknown ``word``."""
    match = nearest(word, known)
    return f"; did you mean {match!r}?" if match else ""


def choose(option: str, value: str, choices: Iterable[str]) -> str:
    """``value``, if it is one of the choices."""
    known = list(choices)
    if value not in known:
        raise InputError(f"unknown {option} {value!r}; choose from {listing(known, 24)}{suggest(str(value), known)}")
    return value


class Findings:
    """Collects the faults and oddities of one input, to report them together."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.faults: list[str] = []
        self._oddities: dict[str, list[str]] = {}

    def fault(self, place: str, cause: str) -> None:
        self.faults.append(f"{place}: {cause}" if place else cause)
        if len(self.faults) > MAX_FAULTS:
            self.raise_faults()

    def oddity(self, kind: str, place: str) -> None:
        self._oddities.setdefault(kind, []).append(place)

    def raise_faults(self) -> None:
        if len(self.faults) == 1:
            raise InputError(f"{self.source}: {self.faults[0]}")
        if self.faults:
            count = f"more than {MAX_FAULTS}" if len(self.faults) > MAX_FAULTS else len(self.faults)
            raise InputError("\n  ".join([f"{self.source}: {count} faults", *self.faults[:MAX_FAULTS]]))

    def warnings(self) -> tuple[str, ...]:
        """One line for each kind of oddity."""
        lines = []
        for kind, places in self._oddities.items():
            named = places[:_MOST_PLACES]
            if len(places) > _MOST_PLACES:
                named.append(f"and {len(places) - _MOST_PLACES} more")
            lines.append(f"{self.source}: {kind}: {'; '.join(named)}")
        return tuple(lines)
