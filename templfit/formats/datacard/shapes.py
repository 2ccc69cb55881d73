"""The histograms that a card's ``shapes`` lines point to."""

import re
from collections.abc import Mapping
from pathlib import Path

from templfit.base.errors import InputError
from templfit.formats.datacard.card import Card, Key, ShapesLine
from templfit.formats.datacard.tables import ShapeTable, is_table
from templfit.formats.rootfile import RootFiles, RootHistogram


def is_stored(line: ShapesLine | None) -> bool:
    """Whether it points into a RooWorkspace or a tree, and not to plain histograms."""
    return line is not None and ":" in line.patterns[0] and not is_table(line.file)


class Shapes:
    def __init__(self, card: Card, folder: Path, keywords: Mapping[str, str], files: RootFiles) -> None:
        self._card = card
        self._folder = folder
        self._keywords = keywords
        self.files = files
        self._tables: dict[Path, ShapeTable] = {}
        self._paths: dict[str, Path] = {}
        # The longest first, since a keyword may be followed by more letters.
        known = sorted(map(re.escape, [*keywords, "PROCESS", "CHANNEL", "SYSTEMATIC"]), key=len, reverse=True)
        self._keyword = re.compile(rf"\$({'|'.join(known)}|\w+)")

    def line_for(self, key: Key) -> ShapesLine | None:
        """None in a counting channel."""
        card = self._card
        for candidate in (key, Key(key.channel, "*"), Key("*", key.process), Key("*", "*")):
            if line := card.shapes.get(candidate):
                return None if line.file == "FAKE" else line
        if card.shapes:
            with card.at(card.rate_line):
                way_out = f"for a counting channel add 'shapes * {key.channel} FAKE'"
                cause = f"no shapes line matches process {key.process!r} in channel {key.channel!r}"
                raise InputError(f"{cause}; {way_out}")
        return None

    def has(self, line: ShapesLine, key: Key, systematic: str) -> bool:
        if len(line.patterns) < 2:
            return False
        path, name = self.locate(line, key, systematic)
        return self._table(path).has(name) if is_table(line.file) else self.files.has(path, name)

    def read(self, line: ShapesLine, key: Key, systematic: str = "") -> RootHistogram:
        """``systematic`` ends in Up or Down."""
        path, name = self.locate(line, key, systematic)
        histogram = self._table(path).histogram(name) if is_table(line.file) else self.files.histogram(path, name)
        if histogram.values.ndim != 1:
            raise InputError(f"the histogram {name!r} has more than one axis; unroll it, or save a RooDataHist")
        return histogram

    def _table(self, path: Path) -> ShapeTable:
        if path not in self._tables:
            self._tables[path] = ShapeTable(path)
        return self._tables[path]

    def locate(self, line: ShapesLine, key: Key, systematic: str) -> tuple[Path, str]:
        """The file, and the histogram's name in it."""
        if systematic and len(line.patterns) < 2:
            raise InputError(f"the shapes line (line {line.line}) has no pattern for systematics")
        pattern = line.patterns[1] if systematic else line.patterns[0]
        values = {**self._keywords, "PROCESS": key.process, "CHANNEL": key.channel, "SYSTEMATIC": systematic}
        return self.path(self._filled(line.file, values)), self._filled(pattern, values)

    def path(self, file: str) -> Path:
        """Combine tries the working directory first."""
        if file not in self._paths:
            self._paths[file] = Path(file) if Path(file).is_file() else self._folder / file
        return self._paths[file]

    def _filled(self, pattern: str, values: Mapping[str, str]) -> str:
        def value(match: re.Match[str]) -> str:
            keyword = match[1]
            if keyword not in values:
                option = "--mass (mass= in Python)" if keyword.startswith("MASS") else f"--keyword {keyword}=VALUE"
                raise InputError(f"${keyword} has no value; give {option}")
            return values[keyword]

        return self._keyword.sub(value, pattern)
