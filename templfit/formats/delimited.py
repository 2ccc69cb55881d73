"""Events in a text file: one header line, perhaps below a title, and then one event a line."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, counted, shorten, suggest
from templfit.base.files import read_text
from templfit.model.pdfs.variables import number_or_state

States = Mapping[str, Mapping[str, int] | None]  # the wanted columns, with the states of those that are categories

_MOST_TITLE_LINES = 200
_SIGNS = ",;\t"
_SIGNS_TO_SPACES = str.maketrans(dict.fromkeys(_SIGNS, " "))
# A comment, but not a spreadsheet's error such as #DIV/0!; or a row of empty cells.
_NO_EVENT = r'[ \t]*"?#(?!(?:N/A|[A-Z/0_]+[!?])(?:[\s,;]|$)).*|[ \t]+$|[ "]*[,;\t][ \t,;"]*$'
_LINE_WITHOUT_EVENT = re.compile(f"(?:{_NO_EVENT})|$")
_LATER_LINE_WITHOUT_EVENT = re.compile(f"\n(?:{_NO_EVENT})", re.MULTILINE)

# The one parser, for headers, events and the lines that a message explains.
_parse = partial(np.loadtxt, comments=None, quotechar='"', ndmin=1)


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return cell.isascii() and "_" not in cell  # Python takes more than NumPy's reader.


def _cells(line: str, separator: str | None) -> list[str]:
    """``separator`` is None for any run of spaces or tabs."""
    if not line.strip():
        return []
    return [cell.strip().strip('"') for cell in _parse([line], object, delimiter=separator)]


def _filled(cells: list[str]) -> list[str]:
    """Without the empty cells that spreadsheets leave at the end of a row."""
    return cells[: max((place + 1 for place, cell in enumerate(cells) if cell), default=0)]


@dataclass(frozen=True)
class _Header:
    line: int  # from 0
    separator: str | None
    names: list[str]


def _readings(lines: list[str], line: int) -> list[_Header]:
    """A line as a header, with each separator that it might have. numpy.savetxt puts a # in front."""
    text = lines[line].lstrip("# ")
    separators = [*(sign for sign in _SIGNS if sign in text), None, ","]
    return [_Header(line, separator, _filled(_cells(text, separator))) for separator in separators]


def _numbers_below(header: _Header, row: str) -> int:
    """How many of a row's cells are numbers below a name; 0 if the row cannot be an event with this header."""
    cells = _cells(row, header.separator)
    if not len(_filled(cells)) <= len(header.names) <= len(cells):
        return 0
    return sum(_is_number(cell) and not _is_number(name) for name, cell in zip(header.names, cells, strict=False))


def _find_header(lines: list[str]) -> _Header | None:
    """The line above the first event. It is a comment only if no other line will do."""
    plain: list[int] = []
    comments: list[int] = []
    for line, row in enumerate(lines):
        if _LINE_WITHOUT_EVENT.match(row):
            comments.append(line)
            continue
        for above in [*plain[-1:], *reversed(comments)]:
            header = max(_readings(lines, above), key=partial(_numbers_below, row=row))
            if _numbers_below(header, row):
                return header
        if plain and all(map(_is_number, _cells(row.translate(_SIGNS_TO_SPACES), None))):
            return _readings(lines, plain[-1])[0]  # The first event is faulty, and reading it will say how.
        plain.append(line)
        comments = []
    # There are no events, or they have only categories.
    written = plain or [line for line in reversed(comments) if lines[line].strip()]
    return _readings(lines, written[0])[0] if written else None


class TextFile:
    """Commas, semicolons, tabs or spaces separate the columns. Empty lines and comments (#) are skipped."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._text = io.StringIO(read_text(path), newline=None).read()
        lines = self._text.split("\n", _MOST_TITLE_LINES)[:_MOST_TITLE_LINES]
        header = _find_header(lines)
        if header is None:
            raise InputError(f"{path}: the file is empty")
        if all(map(_is_number, header.names)):
            raise self._fault(header.line, "a header line must name the columns, above the first event")
        self._header = header
        self._header_text = lines[header.line]
        self.names = header.names
        for line, text in enumerate(lines[: header.line]):
            if not _LINE_WITHOUT_EVENT.match(text) and self._repeats_header(text):
                raise self._fault(header.line, f"a second header, after that of line {line + 1}")

    def _fault(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.path}: line {line + 1}: {cause}")

    def _repeats_header(self, text: str) -> bool:
        return sorted(_filled(_cells(text.lstrip("\ufeff# "), self._header.separator))) == sorted(self.names)

    def _place(self, name: str) -> int:
        if name not in self.names:
            found = shorten(repr(self._header_text))
            cause = f"{found} is read as the header, being above the first event, and has no column {name!r}"
            raise self._fault(self._header.line, cause + suggest(name, self.names))
        if self.names.count(name) > 1:
            raise self._fault(self._header.line, f"the column {name!r} is there twice")
        return self.names.index(name)

    def _body(self) -> str:
        """The lines from the header on, of which all but those of events are emptied."""
        below = self._text.split("\n", self._header.line)[-1].partition("\n")[2]

        def emptied(found: re.Match[str]) -> str:
            text = found[0].lstrip("\n# ")
            # Files from numpy.savetxt can be joined as long as their columns are in one order.
            if self._repeats_header(text) and _filled(_cells(text, self._header.separator)) != self.names:
                line = self._header.line + 1 + below.count("\n", 0, found.start())
                raise self._fault(line, "a second header, with the columns in another order")
            return "\n"

        is_comment = self._header_text.lstrip().startswith("#")
        return _LATER_LINE_WITHOUT_EVENT.sub(emptied if is_comment else "\n", "\n" + below)

    def read(self, wanted: States) -> dict[str, Array]:
        places = {self._place(name): states for name, states in wanted.items()}
        body = self._body()
        first_event = re.search(r".+", body)
        if first_event is None:
            return {name: np.zeros(0) for name in wanted}
        first_cells = _cells(first_event[0], self._header.separator)
        width = len(self.names) if any(first_cells[len(self.names) :]) else max(len(self.names), len(first_cells))
        # Every column is read, so that each line must have them all. Of those not wanted, one letter is enough.
        layout = np.dtype([(str(place), float if place in places else "U1") for place in range(width)])
        converters = {place: partial(number_or_state, states=states) for place, states in places.items() if states}
        stream = io.StringIO(body)
        try:
            table: Array = _parse(stream, layout, delimiter=self._header.separator, converters=converters or None)
        except ValueError:
            raise self._explain(body[: stream.tell()], places, width) from None
        for place in range(len(self.names), width):
            overfull = np.flatnonzero(np.strings.strip(table[str(place)]) != "")
            if overfull.size:
                event = list(re.finditer(r".+", body))[overfull[0]]
                raise self._explain(body[: event.end()], places, width)
        return {name: table[str(place)] for name, place in zip(wanted, places, strict=True)}

    def texts(self, name: str) -> list[str]:
        """One column as it is written, once ``read`` has found the lines to be whole."""
        lines = self._body().split("\n")
        if not any(lines):
            return []
        cells = _parse(lines, object, delimiter=self._header.separator, usecols=self._place(name))
        return [cell.strip().strip('"') for cell in cells]

    def _explain(self, read: str, places: Mapping[int, Mapping[str, int] | None], width: int) -> InputError:
        """What is wrong with the last line of the text that has been read."""
        *earlier, text = read.removesuffix("\n").split("\n")
        line = self._header.line + len(earlier)
        cells = _cells(text, self._header.separator)
        if self._repeats_header(text):
            return self._fault(line, "a second header; a file has only one, above all its events")
        if len(cells) != width or any(cells[len(self.names) :]):
            return self._fault(line, f"{counted(len(cells), 'value')} for {counted(len(self.names), 'column')}")
        for place, states in places.items():
            if not _is_number(cells[place]) and cells[place] not in (states or ()):
                expected = "a state, or a number" if states else "a number such as 1234.5"
                value = shorten(repr(cells[place]), 40)
                return self._fault(line, f"{value} is not {expected} (column {self.names[place]!r})")
        return self._fault(line, f"{shorten(text)!r} cannot be read; are its quotes right?")
