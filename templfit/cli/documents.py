"""Verbs that read, change and write workspaces."""

from functools import partial
from typing import Any

import click

import templfit
from templfit.cli.options import (
    card_flags,
    check_output,
    load,
    output_flag,
    prints_result,
    takes_workspace,
    write_json,
    write_out,
    writes_document,
)

verbs = click.Group()


@verbs.command()
@prints_result
@takes_workspace
def inspect(workspace: Any) -> Any:
    """List the channels, samples, parameters and measurements.

    Example: templfit inspect workspace.json
    """
    return templfit.inspect(workspace)


@verbs.command()
@prints_result
@takes_workspace
def check(workspace: Any) -> Any:
    """Check the input, and list suspicious variations, bins and settings.

    Example: templfit check workspace.json
    """
    workspace.model()
    return templfit.check(workspace)


@verbs.command()
@writes_document
@click.argument("source", metavar="CONFIG")
def build(source: str) -> Any:
    """Build a workspace from ROOT histograms or trees, as a TOML or JSON config says.

    Example: templfit build analysis.toml -o workspace.json
    """
    return templfit.build(source)


def _bin_numbers(_: click.Context, __: click.Parameter, pairs: list[tuple[str, int]]) -> dict[str, list[int]]:
    return {name: [k for other, k in pairs if other == name] for name, _ in pairs}


@verbs.command()
@writes_document
@partial(takes_workspace, measurement_flag=False)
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
def prune(workspace: Any, report: str | None, **choices: Any) -> Any:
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


@verbs.command()
@writes_document
@partial(takes_workspace, measurement_flag=False)
@click.option("-c", "--channel", "channels", nargs=2, multiple=True, metavar="OLD NEW")
@click.option("-s", "--sample", "samples", nargs=2, multiple=True, metavar="OLD NEW")
@click.option("-m", "--modifier", "modifiers", nargs=2, multiple=True, metavar="OLD NEW")
@click.option("--measurement", "measurements", nargs=2, multiple=True, metavar="OLD NEW")
def rename(workspace: Any, **pairs: Any) -> Any:
    """Rename parts of a workspace. A * in NEW takes what the * in OLD matched.

    Example: templfit rename workspace.json -m 'JET_*' 'ATLAS_JET_*'
    """
    if any(len(dict(value)) < len(value) for value in pairs.values()):
        raise click.UsageError("A name can be renamed only once.")
    return templfit.rename(workspace, **{key: dict(value) for key, value in pairs.items()})


@verbs.command()
@writes_document
@takes_workspace
def sort(workspace: Any) -> Any:
    """Put everything in order of name.

    Example: templfit sort workspace.json
    """
    return templfit.sort(workspace)


@verbs.command()
@writes_document
@takes_workspace
@click.option("--factor", type=float, required=True, help="The new luminosity over the old.")
@click.option("--more-mc", is_flag=True, help="Shrink MC errors as if the MC samples grew too.")
def scale(workspace: Any, factor: float, more_mc: bool) -> Any:
    """Scale all yields to another luminosity, for projections with Asimov data.

    Example: templfit scale workspace.json --factor 3 | templfit significance --asimov prefit
    """
    return templfit.scale(workspace, factor, more_mc=more_mc)


@verbs.command()
@click.argument("source", metavar="INPUT", default="-")
@click.option("-a", "--algorithm", "algorithms", multiple=True, default=["sha256"], help="By default sha256.")
@click.option("-j/-p", "--json/--plaintext", "as_json", default=False, help="By default one line for each algorithm.")
@card_flags
def digest(source: str, algorithms: list[str], as_json: bool, **options: Any) -> None:
    """Hash a workspace, as pyhf does.

    Example: templfit digest workspace.json -a md5
    """
    workspace = load(source, **options)
    digests = {name: workspace.digest(name) for name in algorithms}
    if as_json:
        write_json(digests, None)
    else:
        write_out("\n".join(f"{name}:{text}" for name, text in digests.items()))


@verbs.command()
@prints_result
@click.argument("sources", metavar="OLD NEW", nargs=2)
@card_flags
def diff(sources: list[str], **options: Any) -> Any:
    """List what differs between two workspaces, by name.

    Example: templfit diff before.json after.json
    """
    return templfit.diff(*(load(source, **options) for source in sources))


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
def combine(sources: list[str], join: str, merge_channels: bool, poi: list[str], **options: Any) -> Any:
    """Combine inputs of any formats, or carry out one combination file. Equal names become one parameter.

    Example: templfit combine atlas.json cms_card.txt -o combined.json
    """
    parts = [_combination_input(source, options) for source in sources]
    alone = len(parts) == 1 and hasattr(parts[0], "correlated") and not poi
    combined = (
        parts[0]
        if alone
        else templfit.combine(parts, join=join, merge_channels=merge_channels, **({"poi": poi} if poi else {}))
    )
    click.echo(
        f"correlated between inputs ({len(combined.correlated)}): {', '.join(combined.correlated) or 'none'}", err=True
    )
    return combined


def _combination_input(source: str, options: dict[str, Any]) -> Any:
    from templfit.formats.datacard.card import IncompleteCardError

    try:
        return load(source, **options)
    except IncompleteCardError:
        if source == "-":
            raise  # It cannot be read again.
        return {"file": source, **{key: value for key, value in options.items() if value}}


lossy_flag = click.option("--lossy", is_flag=True, help="Convert even if the results change.")


@verbs.command()
@takes_workspace
@click.option("--to", type=click.Choice(["templfit", "pyhf", "hs3", "xml", "datacard"]), required=True)
@output_flag
@lossy_flag
def convert(workspace: Any, to: str, output_file: str | None, lossy: bool) -> None:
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
@click.option("--measurement", help="The measurement to use; by default the first.")
@lossy_flag
@click.option("--track-progress/--hide-progress", expose_value=False, hidden=True)
@click.option("--validation-as-error/--validation-as-warning", expose_value=False, hidden=True)
def xml2json(source: str, basedir: str | None, mounts: list[str], measurement: str | None, lossy: bool) -> Any:
    """Convert HistFactory XML to JSON: pyhf's if that keeps the results or with --lossy, or else templfit's.

    Example: templfit xml2json config/top.xml -o workspace.json
    """
    folders = {remote: local for local, _, remote in (item.partition(":") for item in mounts)}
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
def json2xml(workspace: Any, output_dir: str, specroot: str, dataroot: str, resultprefix: str, lossy: bool) -> None:
    """Convert to HistFactory XML, laid out as pyhf does. Run hist2workspace from the output folder.

    Example: templfit json2xml workspace.json --output-dir .
    """
    layout = {"channel_folder": specroot, "root_file": f"{dataroot}/data.root"}
    templfit.convert(workspace, f"{output_dir}/{resultprefix}.xml", to="xml", lossy=lossy, **layout)
