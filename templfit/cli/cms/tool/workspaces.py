"""T2W: text2workspace.py on several cards, and on the joined cards of folders."""

import re
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from templfit.base.errors import InputError, announce, located
from templfit.base.files import write_text
from templfit.cli.cms import text2workspace
from templfit.cli.cms.arguments import option, repeated
from templfit.cli.cms.tool.placement import Tool, as_passed_on
from templfit.formats.datacard.joining.member import JoinOptions
from templfit.formats.datacard.joining.text import join_cards

_JOINED = "combined.txt"
_JOINS = "--cc"  # with or without a name


@dataclass(frozen=True, kw_only=True)
class T2W(Tool):
    inputs: tuple[str, ...] = repeated("--input", "-i", greedy=True)
    mass: str | None = option("--mass", "-m")

    def run(self, others: list[str]) -> None:
        joined, flags = _without_join(others)
        paths = list(map(Path, self.inputs))
        if not paths:
            raise InputError("give cards or folders with -i")
        if self.is_dry_run:
            return
        cards = [path for path in paths if not path.is_dir()]
        for folder in filter(Path.is_dir, paths):
            if members := sorted(Path(card.name) for card in folder.glob("*.txt")):
                self._convert(folder, f"{joined or _JOINED}.cmb", flags, members)
            else:
                announce([f"{folder}: it has no .txt file, and is skipped"])
        if joined and cards:
            self._convert(Path(), joined, flags, cards)
        else:
            for card in cards:
                self._convert(card.parent, card.name, flags)

    def _convert(self, folder: Path, card: str, flags: list[str], members: Sequence[Path] = ()) -> None:
        """The name of the folder may be the mass."""
        mass = self.mass or (folder.name if re.fullmatch(r"\d+\.?\d*", folder.name) else None)
        with chdir(folder), located(str(folder)):
            if members:
                write_text(card, join_cards([f"{member.stem}={member}" for member in members], JoinOptions()))
            text2workspace.main([card, *as_passed_on(flags), *(("-m", mass) if mass else ())])


def _without_join(words: list[str]) -> tuple[str | None, list[str]]:
    """The name of the joined card, if there is to be one, and the other words."""
    for position, word in enumerate(words):
        flag, _, name = word.partition("=")
        if flag == _JOINS:
            rest = words[position + 1 :]
            if not name and rest and not rest[0].startswith("-"):
                name = rest.pop(0)
            return name or _JOINED, words[:position] + rest
    return None, words
