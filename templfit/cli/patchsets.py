"""Verbs that give a background its signals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import click

import templfit
from templfit.cli.flags import values_by_name
from templfit.cli.inputs import load, takes_workspace
from templfit.cli.outputs import Showable, prints_result, write_out, writes_document

verbs = click.Group()

background_argument = click.argument("source", metavar="BACKGROUND", default="-")
patchset_argument = click.argument("patchset", default="-")
name_flag = click.option("--name", required=True, help="The name of the patch.")


@verbs.command("add-signal")
@writes_document
@takes_workspace
@click.option("--yields", multiple=True, required=True, callback=values_by_name, metavar="CHANNEL=Y1,Y2")
@click.option("--uncertainty", type=float, help="Relative, and common to all bins.")
@click.option("--name", default="signal", help="Of the sample; by default signal.")
@click.option("--poi", help="The parameter that scales it; by default the measurement's.")
def add_signal(
    workspace: templfit.Workspace,
    yields: Mapping[str, float | Sequence[float]],
    uncertainty: float | None,
    name: str,
    poi: str | None,
) -> templfit.Workspace:
    """Add a signal to a workspace that has only the background.

    Example: templfit add-signal background.json --yields SR=3.1,0.4 --uncertainty 0.2 | templfit cls
    """
    return templfit.add_signal(workspace, yields, uncertainty=uncertainty, name=name, poi=poi)


@verbs.group("patchset")
def group() -> None:
    """Create, inspect and apply patchsets. A file may be a HEPData archive, or ARCHIVE/MEMBER.

    Example: templfit patchset inspect patchset.json
    """


def _value(word: str) -> float | str:
    try:
        return int(word) if word.lstrip("-").isdecimal() else float(word)
    except ValueError:
        return word


@group.command()
@writes_document
@background_argument
@click.option(
    "--point",
    "points",
    nargs=3,
    multiple=True,
    required=True,
    metavar="NAME VALUES FILE",
    help="FILE is a JSON patch or the whole workspace.",
)
@click.option("--labels", required=True, help="The names of the values, such as m1,m2.")
@click.option("--description", default="")
@click.option("--hepdata", help="The record, such as ins1234567.")
def create(
    source: str, points: Sequence[tuple[str, str, str]], labels: str, description: str, hepdata: str | None
) -> templfit.PatchSet:
    """Make a patchset from signal patches or signal workspaces.

    Example: templfit patchset create background.json --labels mass --point m300 300 m300.json
    """
    from templfit.formats.sources import read_source

    signals = {}
    for name, values, path in points:
        if name in signals:
            raise click.BadParameter(f"{name!r} is given twice", param_hint="--point")
        content = read_source(path).content
        signal = content if isinstance(content, list) else load(path)
        signals[name] = [_value(word) for word in values.split(",")], signal
    return templfit.PatchSet.create(
        load(source), signals, labels=labels.split(","), description=description, hepdata=hepdata
    )


@group.command()
@writes_document
@patchset_argument
@name_flag
@click.option("--with-metadata/--without-metadata", default=False)
def extract(patchset: str, name: str, with_metadata: bool) -> object:
    """Take out one patch.

    Example: templfit patchset extract patchset.json --name m300
    """
    return templfit.load_patchset(patchset).extract(name, with_metadata=with_metadata)


@group.command()
@writes_document
@background_argument
@patchset_argument
@name_flag
def apply(source: str, patchset: str, name: str) -> templfit.Workspace:
    """Verify the background and apply one patch to it.

    Example: templfit patchset apply background.json patchset.json --name m300
    """
    return templfit.load_patchset(patchset).apply(load(source), name)


@group.command()
@background_argument
@patchset_argument
def verify(source: str, patchset: str) -> None:
    """Check that the patches were made for this background.

    Example: templfit patchset verify background.json patchset.json
    """
    templfit.load_patchset(patchset).verify(load(source))
    write_out("All good.")


@group.command()
@prints_result
@patchset_argument
def inspect(patchset: str) -> Showable:
    """List the patches.

    Example: templfit patchset inspect patchset.json
    """
    return templfit.load_patchset(patchset).summary()
