"""The histograms that a card's ``shapes`` lines point to."""

import re
from collections.abc import Mapping
from pathlib import Path

from templfit.base.errors import InputError
from templfit.formats.datacard.card import Card, Named
from templfit.formats.rootfile import RootFiles, RootHistogram

_TABLES = (".csv", ".json", ".html", ".pkl", ".xlsx", ".h5", ".parquet")


class Shapes:
    def __init__(self, card: Card, folder: Path, keywords: Mapping[str, str], files: RootFiles) -> None:
        self.card, self.folder, self.keywords, self.files = card, folder, keywords, files

    def rule(self, channel: str, process: str) -> Named | None:
        """The shapes line of a column; None in a counting channel."""
        for key in ((channel, process), (channel, "*"), ("*", process), ("*", "*")):
            if rule := self.card.shapes.get(key):
                return None if rule.name == "FAKE" else rule
        if self.card.shapes:
            with self.card.at(self.card.lines["rate"]):
                way_out = f"for a counting channel add 'shapes * {channel} FAKE'"
                raise InputError(f"no shapes line matches process {process!r} in channel {channel!r}; {way_out}")
        return None

    def _locate(self, rule: Named, channel: str, process: str, systematic: str) -> tuple[Path, str]:
        if systematic and len(rule.words) < 2:
            raise InputError(f"the shapes line (line {rule.line}) has no pattern for systematics")
        pattern = rule.words[bool(systematic)]
        if ":" in pattern or rule.name.endswith(_TABLES):
            raise InputError(
                f"{pattern!r} in {rule.name!r} is inside a RooWorkspace, tree or table, which is not supported; "
                "save the shapes as TH1 histograms in a ROOT file and point this line at those"
            )
        words = {**self.keywords, "PROCESS": process, "CHANNEL": channel, "SYSTEMATIC": systematic}
        known = re.compile(r"\$(" + "|".join(sorted(map(re.escape, words), key=len, reverse=True)) + r"|\w+)")

        def value(match: re.Match[str]) -> str:
            if match[1] not in words:
                option = "--mass (mass= in Python)" if match[1].startswith("MASS") else f"--keyword {match[1]}=VALUE"
                raise InputError(f"{match[0]} has no value; give {option}")
            return words[match[1]]

        # Combine tries the working directory first.
        file = Path(known.sub(value, rule.name))
        return file if file.is_file() else self.folder / file, known.sub(value, pattern)

    def has(self, rule: Named, channel: str, process: str, systematic: str) -> bool:
        return len(rule.words) > 1 and self.files.has(*self._locate(rule, channel, process, systematic))

    def read(self, rule: Named, channel: str, process: str, systematic: str = "") -> RootHistogram:
        path, name = self._locate(rule, channel, process, systematic)
        histogram = self.files.histogram(path, name)
        if histogram.values.ndim != 1:
            raise InputError(f"the histogram {name!r} has more than one axis; unroll it into a TH1")
        return histogram
