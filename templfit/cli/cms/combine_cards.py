"""combineCards.py: prints one datacard that has the channels of several."""

from collections.abc import Sequence
from dataclasses import dataclass

from templfit.base.errors import InputError
from templfit.base.files import read_text
from templfit.cli.cms.arguments import CommandLine, Options, option, repeated, switch, usage, wants_help
from templfit.cli.cms.values import keyword
from templfit.cli.outputs import write_out
from templfit.formats.datacard.joining.member import JoinOptions
from templfit.formats.datacard.joining.text import join_cards


@dataclass(frozen=True, kw_only=True)
class _Joining(Options):
    statistical_only: bool = switch("--stat", "-s")
    has_fake_shapes: bool = switch("--force-shape", "-S")
    prefix: str = option("--prefix", "-P", default="")
    excluded_channels: tuple[str, ...] = repeated("--exclude-channel", "--xc")
    included_channels: tuple[str, ...] = repeated("--include-channel", "--ic")
    exclusions_file: str | None = option("--exclude-nuisances-from-file", "--xn-file")
    edits_file: str | None = option("--edit-nuisances-from-file", "--en-file")
    keywords: tuple[tuple[str, str], ...] = repeated("--keyword-value", read=keyword)
    drops_penalties: bool = switch("--drop_regularization_terms")
    skips_jmax: bool = switch("--X-no-jmax")

    accepted = "--asimov/-a"  # Combine's does nothing either.

    def chosen(self) -> JoinOptions:
        return JoinOptions(
            prefix=self.prefix,
            statistical_only=self.statistical_only,
            has_fake_shapes=self.has_fake_shapes,
            excluded_channels=self.excluded_channels,
            included_channels=self.included_channels,
            excluded_names=read_text(self.exclusions_file).split() if self.exclusions_file else (),
            keywords=dict(self.keywords),
            drops_penalties=self.drops_penalties,
            checks_jmax=not self.skips_jmax,
            appended=read_text(self.edits_file) if self.edits_file else "",
        )


def main(words: Sequence[str]) -> int:
    if wants_help(words):
        write_out(usage("Usage: combineCards.py [FLAGS] [LABEL=]CARD...", _Joining))
        return 0
    line = CommandLine(words, _Joining)
    if not line.others:
        raise InputError("give the datacards to combine")
    write_out(join_cards(line.others, line.options(_Joining).chosen()).removesuffix("\n"))
    return 0
