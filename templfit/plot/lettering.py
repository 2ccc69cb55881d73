"""Names as plain text, and labels as mathtext. Neither ever reaches TeX."""

import re
from collections.abc import Callable
from functools import lru_cache

from matplotlib.cbook import is_math_text
from matplotlib.mathtext import MathTextParser

from templfit.base.errors import InputError
from templfit.base.tables import cell

_LONGEST_NAME = 64
_LONGEST_MATHEMATICS = 400  # characters; no label is longer, and parsing is slow
_MATHEMATICS = re.compile(r"(?<!\\)\$(.*?)(?<!\\)\$")
_WORD = re.compile(r"(?:(?<!\\)\$.*?(?<!\\)\$|\S)+")
_COMMAND = re.compile(r"\\[A-Za-z]+")
_MARKUP = re.compile(r"\\(?:math[a-z]+|text|bar|hat|tilde)\b|[{}^_ ]")  # It takes no room of its own.


def plain(text: str) -> str:
    """Text that matplotlib shows as it is. A leading underscore would drop it from a legend."""
    escaped = cell(text).replace("$", r"\$")
    return f" {escaped}" if text.startswith("_") else escaped


def name_text(name: str) -> str:
    """Plain, and cut in the middle if it is long."""
    if len(name) <= _LONGEST_NAME:
        return plain(name)
    half = _LONGEST_NAME // 2
    return plain(f"{name[:half]}…{name[1 - half :]}")


def label_text(label: str) -> str:
    """With its $mathematics$ if that parses, and otherwise like a name."""
    if not _is_mathematics(label):
        return name_text(label)
    return f" {label}" if label.startswith("_") else label


def _is_mathematics(label: str) -> bool:
    if len(label) > _LONGEST_MATHEMATICS or not label.isprintable() or not is_math_text(label):
        return False
    return _parses(label)


def check_mathematics(place: str, text: str) -> None:
    """For a text from the caller, who can correct it."""
    if not all(_parses(line) for line in text.splitlines() if is_math_text(line)):
        raise InputError(f"{place}: {text!r} cannot be drawn, since its mathematics does not parse")


@lru_cache(maxsize=1024)
def _parses(line: str) -> bool:
    try:
        MathTextParser("path").parse(line)
    except (ValueError, RecursionError):
        return False
    return True


def wrapped(text: str, fits: Callable[[str], bool]) -> list[str]:
    """Its lines, broken at spaces outside mathematics. A single word may be too long."""
    lines: list[str] = []
    for word in _WORD.findall(text):
        if lines and fits(f"{lines[-1]} {word}"):
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def shown_length(text: str) -> int:
    """About how many letters wide it is, once its mathematics is set."""
    return len(_MATHEMATICS.sub(lambda match: _COMMAND.sub("x", _MARKUP.sub("", match[1])), text))
