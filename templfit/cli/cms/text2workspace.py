"""text2workspace.py: from a datacard to a ROOT file that holds its workspace."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from templfit.base.errors import InputError
from templfit.base.files import read_text
from templfit.base.memory import collection_paused
from templfit.cli.cms.arguments import CommandLine, Options, option, pairs, repeated, switch, usage, wants_help
from templfit.cli.cms.files import write_files
from templfit.cli.cms.values import keyword, number
from templfit.cli.outputs import write_out
from templfit.edit.configure import Changes, with_changes
from templfit.formats.datacard.options import Adjustments, PhysicsChoice
from templfit.formats.packed_workspace import PackedWorkspace
from templfit.formats.sources import ReadOptions, read_source
from templfit.workspace.loading import workspace_from

_DEFAULT_MODEL = "HiggsAnalysis.CombinedLimit.PhysicsModel:defaultModel"
_SHAPES_LINE = re.compile(r"^[ \t]*shapes\s", re.MULTILINE)


def _constant_function(text: str) -> float:
    if "(" in text or "[" in text:
        raise InputError(f"a width that is a function, as {text!r}, is not supported; give a number")
    return number(text)


@dataclass(frozen=True, kw_only=True)
class Conversion(Options):
    output: str | None = option("--out", "-o")
    mass: float | None = option("--mass", "-m", read=number)
    keywords: tuple[tuple[str, str], ...] = repeated("--keyword-value", read=keyword)
    physics_model: str | None = option("--physics-model", "-P")
    physics_options: tuple[str, ...] = repeated("--physics-option", "--PO")
    higgs_tables: str | None = option("--higgs-tables")
    only_checks: bool = switch("--just-check-physics-model")
    has_masks: bool = switch("--channel-masks")
    is_for_fits: bool = switch("--for-fits", "--no-b-only")
    statistical_only: bool = switch("--stat", "-s")
    excluded: tuple[str, ...] = repeated("--X-exclude-nuisance")
    widths: tuple[tuple[str, float], ...] = pairs("--X-rescale-nuisance", read=number)
    width_factors: tuple[tuple[str, float], ...] = pairs("--X-nuisance-function", read=_constant_function)
    group_width_factors: tuple[tuple[str, float], ...] = pairs("--X-nuisance-group-function", read=_constant_function)
    data_name: str = option("--dataMapName", default=Adjustments.data_name)
    default_morphing: str = option("--default-morphing", default=Adjustments.default_morphing)
    skips_rates: bool = switch("--X-no-check-norm")
    skips_jmax: bool = switch("--X-no-jmax")
    fixes_indices: bool = switch("--remove-multipdf")

    accepted = """
        --binary/-b --verbose/-v= --no-wrappers --use-histsum --X-pack-asympows --optimize-simpdf-constraints=
        --X-allow-no-signal --X-allow-no-background --LoadLibrary/-L= --compiled/-c --poisson= --no-optimize-pdfs
        --X-force-no-simpdf --X-no-optimize-templates --X-no-optimize-bound-nusances
        --X-no-optimize-bins --X-optimizeMHDependency=
    """
    refused = "--ascii/-a --fix-pars/-f --no-data --dump-datacard --X-assign-flatParam-prior --use-HistPdf"

    def convert(self, card: str) -> PackedWorkspace:
        physics = self._physics()
        options = ReadOptions(
            mass=self.mass, keywords=dict(self.keywords), physics=physics, adjustments=self._adjustments()
        )
        with collection_paused():
            workspace = workspace_from(read_source(card, options))
        has_background_model = not self.is_for_fits and (physics is None or physics.has_background_model)
        has_bins = workspace.unbinned_channels or any(channel.axes for channel in workspace.channels)
        is_plain_counting = not has_bins and Path(card).is_file() and not _SHAPES_LINE.search(read_text(card))
        masks = physics.masks if physics else {}
        switches = {channel: mask.switch for channel, mask in masks.items()}
        masked = {channel: True for channel, mask in masks.items() if mask.is_on}
        declared = with_changes(workspace, Changes(masked=masked))
        return PackedWorkspace(declared, {}, switches, has_background_model, is_plain_counting)

    def _physics(self) -> PhysicsChoice | None:
        """As in Combine, the default model ignores any physics options."""
        if not self.physics_model and not self.has_masks:
            return None
        model = self.physics_model or _DEFAULT_MODEL
        return PhysicsChoice(model, self.physics_options, self.higgs_tables, has_masks=self.has_masks)

    def _adjustments(self) -> Adjustments:
        return Adjustments(
            statistical_only=self.statistical_only,
            excluded=self.excluded,
            widths=self.widths,
            width_factors=self.width_factors,
            group_width_factors=self.group_width_factors,
            data_name=self.data_name,
            default_morphing=self.default_morphing,
            checks_rates=not self.skips_rates,
            checks_jmax=not self.skips_jmax,
            fixes_indices=self.fixes_indices,
        )


def main(words: Sequence[str]) -> int:
    if wants_help(words):
        write_out(usage("Usage: text2workspace.py CARD [FLAGS]", Conversion))
        return 0
    line = CommandLine(words, Conversion)
    if len(line.others) != 1:
        raise InputError(f"text2workspace.py takes one datacard, and was given {len(line.others)}")
    (card,) = line.others
    conversion = line.options(Conversion)
    output = Path(conversion.output or f"{card.removesuffix('.gz').removesuffix('.txt')}.root")
    packed = conversion.convert(card)
    if conversion.only_checks:
        write_out("Model is OK")
    else:
        write_files({output: {"w": packed.as_text()}})
    return 0
