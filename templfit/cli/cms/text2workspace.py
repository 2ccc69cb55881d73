"""text2workspace.py: from a datacard to a ROOT file that holds its workspace."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import templfit
from templfit.base.errors import InputError
from templfit.cli.cms.arguments import CommandLine, Options, option, repeated, switch, usage, wants_help
from templfit.cli.cms.files import write_files
from templfit.cli.cms.values import keyword, number
from templfit.cli.outputs import write_out
from templfit.formats.packed_workspace import PackedWorkspace


@dataclass(frozen=True, kw_only=True)
class Conversion(Options):
    output: str | None = option("--out", "-o")
    mass: float | None = option("--mass", "-m", read=number)
    keywords: tuple[tuple[str, str], ...] = repeated("--keyword-value", read=keyword)
    physics_model: str | None = option("--physics-model", "-P")
    physics_options: tuple[str, ...] = repeated("--physics-option", "--PO")
    has_masks: bool = switch("--channel-masks")
    is_for_fits: bool = switch("--for-fits", "--no-b-only")

    accepted = """
        --binary/-b --verbose/-v= --no-wrappers --use-histsum --X-pack-asympows --optimize-simpdf-constraints=
        --X-allow-no-signal --X-allow-no-background --LoadLibrary/-L=
    """

    def convert(self, card: str) -> PackedWorkspace:
        options = self.physics_options if self.physics_model else ()
        workspace = templfit.load(
            card,
            mass=self.mass,
            keywords=dict(self.keywords),
            physics_model=self.physics_model,
            physics_options=options,
        )
        return PackedWorkspace(workspace, has_masks=self.has_masks, has_background_model=not self.is_for_fits)


def main(words: Sequence[str]) -> int:
    if wants_help(words):
        write_out(usage("Usage: text2workspace.py CARD [FLAGS]", Conversion))
        return 0
    line = CommandLine(words, Conversion)
    if len(line.others) != 1:
        raise InputError(f"text2workspace.py takes one datacard, and was given {len(line.others)}")
    (card,) = line.others
    conversion = line.options(Conversion)
    output = Path(conversion.output or f"{card.removesuffix('.txt')}.root")
    write_files({output: {"w": conversion.convert(card).as_text()}})
    return 0
