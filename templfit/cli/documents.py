"""Verbs that read, change and write workspaces."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypedDict, Unpack

import click

import templfit
from templfit.base.tables import cell
from templfit.cli.fitting import worker_flags
from templfit.cli.flags import comma_separated
from templfit.cli.inputs import (
    CardFlags,
    LoadFlags,
    PartFlags,
    card_flags,
    edits_workspace,
    load,
    load_flags,
    measurement_flag,
    part_flags,
    require_input,
    taken_card_flags,
    taken_part_flags,
    takes_workspace,
)
from templfit.cli.outputs import (
    Showable,
    check_output,
    output_flag,
    prints_result,
    write_json,
    write_out,
    writes_document,
)

verbs = click.Group()


@verbs.command()
@prints_result
@load_flags
def inspect(source: str, **flags: Unpack[LoadFlags]) -> templfit.Summary | templfit.Contents:
    """List the channels, samples, parameters and measurements; of a ROOT file, also all that there is to choose from.

    Example: templfit inspect workspace.json
    """
    from templfit.base.files import ROOT_MAGIC, display_name, held, read_bytes
    from templfit.formats.packed_workspace import packed_texts

    require_input(source)
    file = held(source)
    raw = read_bytes(file)
    if not raw.startswith(ROOT_MAGIC) or packed_texts(raw, display_name(file)):
        return templfit.inspect(templfit.load(file, **flags))
    contents = templfit.contents(file)
    try:
        return replace(contents, summary=templfit.inspect(templfit.load(file, **flags)))
    except templfit.InputError as refusal:
        return replace(contents, warnings=(*contents.warnings, f"no model is loaded: {refusal}"))


@verbs.command()
@prints_result
@takes_workspace
def check(workspace: templfit.Workspace) -> templfit.CheckResult:
    """Check the input, and list suspicious variations, bins and settings.

    Example: templfit check workspace.json
    """
    workspace.model()
    return templfit.check(workspace)


@verbs.command()
@writes_document
@worker_flags
@click.option("--dropped", metavar="FILE", help="Write the table of the effects that were pruned.")
@click.argument("source", metavar="CONFIG")
def build(
    source: str, dropped: str | None, workers: int | None = None, scheduler: str | None = None
) -> templfit.Workspace:
    """Build a workspace from ROOT histograms or trees, as a TOML or JSON config says, or one of cabinetry.

    Example: templfit build analysis.toml -o workspace.json
    """
    from templfit.likelihood.selection import selection_text

    workspace = templfit.build(source, dropped=dropped, workers=workers, scheduler=scheduler)
    if blinded := [selection_text(item.name, item.blinded_bins) for item in workspace.channels if item.blinded]:
        click.echo(f"Blinded, with bins counted from 0: {' '.join(map(cell, blinded))}", err=True)
    return workspace


class _SimplifiedFlags(TypedDict):
    observed: str
    background: str
    covariance: str | None
    correlation: str | None
    errors: str | None
    third_moments: str | None
    matrix_column: str | None
    name: str


@verbs.command("simplified-likelihood")
@writes_document
@click.argument("table", metavar="YIELDS.yaml")
@click.option("--observed", metavar="COLUMN", required=True, help="The counts.")
@click.option("--background", metavar="COLUMN", required=True, help="The mean of the background.")
@click.option("--covariance", metavar="FILE", help="The table of the background's covariance.")
@click.option("--correlation", metavar="FILE", help="Or that of its correlation.")
@click.option("--errors", metavar="COLUMN", help="To go with --correlation; by default the background's own.")
@click.option("--third-moments", metavar="COLUMN", help="The central ones of the background.")
@click.option("--signal", metavar="COLUMN", help="The yields that mu scales.")
@click.option("--signal-yields", callback=comma_separated, metavar="A,B,...", help="Or these, in the table's order.")
@click.option("--matrix-column", metavar="COLUMN", help="If the table of the matrix has several.")
@click.option("--name", default="simplified", help="Of the channel, and the start of its parameters' names.")
def simplified_likelihood(
    table: str, signal: str | None, signal_yields: Sequence[float] | None, **options: Unpack[_SimplifiedFlags]
) -> templfit.Workspace:
    """Build a workspace from HEPData's YAML tables of yields and of the background's covariance or correlation.

    Example: templfit simplified-likelihood yields.yaml --observed Data --background SM --covariance matrix.yaml
    """
    if signal and signal_yields:
        raise click.UsageError("--signal does not go with --signal-yields.")
    return templfit.simplified_likelihood(table=table, signal=signal_yields or signal, **options)


def _bin_numbers(_: click.Context, __: click.Parameter, pairs: list[tuple[str, int]]) -> dict[str, list[int]]:
    return {name: [k for other, k in pairs if other == name] for name, _ in pairs}


class _PruneFlags(TypedDict, total=False):
    channels: Sequence[str]
    samples: Sequence[str]
    modifiers: Sequence[str]
    modifier_types: Sequence[str]
    measurements: Sequence[str]
    bins: Mapping[str, Sequence[int]]
    below: float
    in_channels: Sequence[str]
    in_samples: Sequence[str]


@verbs.command()
@writes_document
@edits_workspace
@click.option("-c", "--channel", "channels", multiple=True, help="A channel to remove. Names may have wildcards.")
@click.option("-s", "--sample", "samples", multiple=True, help="A sample to remove.")
@click.option("-m", "--modifier", "modifiers", multiple=True, help="A modifier to remove.")
@click.option("-t", "--modifier-type", "modifier_types", multiple=True, help="A type of modifier to remove.")
@click.option("--measurement", "measurements", multiple=True, help="A measurement to remove.")
@click.option(
    "--bin",
    "bins",
    type=(str, int),
    multiple=True,
    callback=_bin_numbers,
    metavar="CHANNEL N",
    help="A bin to remove, from 0.",
)
@click.option("--below", type=float, default=0.0, help="Remove variations that change no bin by this fraction.")
@click.option("--in-channel", "in_channels", multiple=True, help="Remove samples and modifiers only here.")
@click.option("--in-sample", "in_samples", multiple=True, help="Remove modifiers only from this sample.")
@click.option("--report", metavar="FILE", help="Write the full list of what was removed, as JSON.")
def prune(workspace: templfit.Workspace, report: str | None, **choices: Unpack[_PruneFlags]) -> templfit.Workspace:
    """Remove parts of a workspace. What went is listed on standard error.

    Example: templfit prune workspace.json -c validation --below 0.001
    """
    check_output(report)
    pruned = templfit.prune(workspace, **choices)
    removed = templfit.diff(workspace, pruned)
    click.echo(removed.text(), err=True)
    if report:
        write_json(removed.to_dict(), report)
    return pruned


def _new_names(_: click.Context, __: click.Parameter, pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    if len(dict(pairs)) < len(pairs):
        raise click.UsageError("A name can be renamed only once.")
    return dict(pairs)


@verbs.command()
@writes_document
@edits_workspace
@click.option("-c", "--channel", "channels", nargs=2, multiple=True, callback=_new_names, metavar="OLD NEW")
@click.option("-s", "--sample", "samples", nargs=2, multiple=True, callback=_new_names, metavar="OLD NEW")
@click.option("-m", "--modifier", "modifiers", nargs=2, multiple=True, callback=_new_names, metavar="OLD NEW")
@click.option("--measurement", "measurements", nargs=2, multiple=True, callback=_new_names, metavar="OLD NEW")
def rename(workspace: templfit.Workspace, **rules: Mapping[str, str]) -> templfit.Workspace:
    """Rename parts of a workspace. A * in NEW takes what the * in OLD matched.

    Example: templfit rename workspace.json -m 'JET_*' 'ATLAS_JET_*'
    """
    return templfit.rename(workspace, **rules)


@verbs.command()
@writes_document
@takes_workspace
def sort(workspace: templfit.Workspace) -> templfit.Workspace:
    """Put everything in order of name.

    Example: templfit sort workspace.json
    """
    return templfit.sort(workspace)


@verbs.command()
@writes_document
@takes_workspace
@click.option("--factor", type=float, required=True, help="The new luminosity over the old.")
@click.option("--more-mc", is_flag=True, help="Shrink MC errors as if the MC samples grew too.")
def scale(workspace: templfit.Workspace, factor: float, more_mc: bool) -> templfit.Workspace:
    """Scale all yields to another luminosity, for projections with Asimov data.

    Example: templfit scale workspace.json --factor 3 | templfit significance --asimov prefit
    """
    return templfit.scale(workspace, factor, more_mc=more_mc)


@verbs.command()
@click.argument("source", metavar="INPUT", default="-")
@click.option("-a", "--algorithm", "algorithms", multiple=True, default=["sha256"], help="By default sha256.")
@click.option("-j/-p", "--json/--plaintext", "as_json", default=False, help="By default one line for each algorithm.")
@card_flags
@part_flags
def digest(source: str, algorithms: Sequence[str], as_json: bool, **flags: Unpack[LoadFlags]) -> None:
    """Hash a workspace, as pyhf does.

    Example: templfit digest workspace.json -a md5
    """
    workspace = load(source, **flags)
    digests = {name: workspace.digest(name) for name in algorithms}
    if as_json:
        write_json(digests, None)
    else:
        write_out("\n".join(f"{name}:{text}" for name, text in digests.items()))


@verbs.command()
@prints_result
@click.argument("sources", metavar="OLD NEW", nargs=2)
@card_flags
@part_flags
def diff(sources: tuple[str, str], **flags: Unpack[LoadFlags]) -> Showable:
    """List what differs between two workspaces, by name.

    Example: templfit diff before.json after.json
    """
    old, new = sources
    return templfit.diff(load(old, **flags), load(new, **flags))


@verbs.command()
@writes_document
@click.argument("sources", metavar="INPUTS...", nargs=-1, required=True)
@click.option(
    "-j",
    "--join",
    type=click.Choice(["none", "outer", "left outer", "right outer"]),
    default="none",
    help="What to do with equal channel names.",
)
@click.option(
    "--merge-channels/--no-merge-channels", default=False, help="Unite the samples of channels of equal name."
)
@click.option("--poi", multiple=True, help="A POI of the combination; by default those of the inputs.")
@card_flags
@part_flags
def combine(
    sources: Sequence[str], join: str, merge_channels: bool, poi: Sequence[str], **flags: object
) -> templfit.Workspace:
    """Combine inputs of any formats, or carry out one combination file. Equal names become one parameter.

    LABEL=FILE names a single channel LABEL, and several LABEL_CHANNEL.

    Example: templfit combine atlas.json cms_card.txt -o combined.json
    """
    from templfit.workspace.combining import Combination

    card = taken_card_flags(flags)
    part = taken_part_flags(flags)
    parts = [_combination_input(source, card, part) for source in sources]
    if len(parts) == 1 and isinstance(parts[0], Combination) and not poi:
        combined = parts[0]
    elif poi:
        combined = templfit.combine(parts, join=join, merge_channels=merge_channels, poi=poi)
    else:
        combined = templfit.combine(parts, join=join, merge_channels=merge_channels)
    names = ", ".join(combined.correlated) or "none"
    click.echo(f"correlated between inputs ({len(combined.correlated)}): {names}", err=True)
    return combined


def _combination_input(source: str, card: CardFlags, part: PartFlags) -> templfit.Workspace | Mapping[str, object]:
    from templfit.formats.datacard.card import IncompleteCardError
    from templfit.formats.datacard.labels import split_label
    from templfit.formats.sources import card_options

    label, file = split_label(source)
    try:
        workspace = load(file, **card, **part)
    except IncompleteCardError:
        options = card_options(**card)
        if file == "-" or options.physics:
            raise  # A combination cannot read it again.
        stated = {"mass": options.mass, "maps": options.maps, "keywords": options.keywords}
        return {"file": file, "label": label, **{key: value for key, value in stated.items() if value}}
    return {"file": workspace, "label": label} if label else workspace


lossy_flag = click.option("--lossy", is_flag=True, help="Convert even if the results change.")


@verbs.command()
@takes_workspace
@click.option("--to", type=click.Choice(["templfit", "pyhf", "hs3", "xml", "datacard"]), required=True)
@output_flag
@lossy_flag
def convert(workspace: templfit.Workspace, to: str, output_file: str | None, lossy: bool) -> None:
    """Write a model in another format. XML and datacards put further files beside the output.

    Example: templfit convert card.txt --to templfit -o workspace.json
    """
    check_output(output_file, None)
    document = templfit.convert(workspace, None if output_file == "-" else output_file, to=to, lossy=lossy)
    if output_file in (None, "-"):
        write_json(document, None)


@verbs.command()
@writes_document
@click.argument("source", metavar="TOP.xml")
@click.option("--basedir", help="The folder that the paths in the XML start from.")
@click.option(
    "-v", "--mount", "mounts", multiple=True, metavar="LOCAL:IN_XML", help="Where a folder named in the XML is."
)
@measurement_flag
@lossy_flag
@click.option("--track-progress/--hide-progress", expose_value=False, hidden=True)
@click.option("--validation-as-error/--validation-as-warning", expose_value=False, hidden=True)
def xml2json(source: str, basedir: str | None, mounts: Sequence[str], measurement: str | None, lossy: bool) -> object:
    """Convert HistFactory XML to JSON: pyhf's if that keeps the results or with --lossy, or else templfit's.

    Example: templfit xml2json config/top.xml -o workspace.json
    """
    folders = {}
    for mount in mounts:
        local, _, named_in_xml = mount.partition(":")
        folders[named_in_xml] = local
    if basedir:
        folders["."] = basedir
    if lossy:
        from templfit.formats.xml.read import load_all_measurements

        workspace = load_all_measurements(source, measurement, folders)
    else:
        workspace = load(source, mounts=folders, measurement=measurement)
    try:
        return templfit.convert(workspace, to="pyhf", lossy=lossy)
    except templfit.InputError as reasons:
        click.echo(f"warning: the output is templfit JSON, which pyhf does not read. {reasons}", err=True)
        return workspace


@verbs.command()
@takes_workspace
@click.option("--output-dir", type=click.Path(exists=True, file_okay=False), default=".")
@click.option("--specroot", default="config", help="The folder for the channel files.")
@click.option("--dataroot", default="data", help="The folder for the ROOT file.")
@click.option("--resultprefix", default="FitConfig", help="The name of the top file.")
@lossy_flag
def json2xml(
    workspace: templfit.Workspace, output_dir: str, specroot: str, dataroot: str, resultprefix: str, lossy: bool
) -> None:
    """Convert to HistFactory XML, laid out as pyhf does. Run hist2workspace from the output folder.

    Example: templfit json2xml workspace.json --output-dir .
    """
    top_file = f"{output_dir}/{resultprefix}.xml"
    root_file = f"{dataroot}/data.root"
    templfit.convert(workspace, top_file, to="xml", lossy=lossy, channel_folder=specroot, root_file=root_file)
