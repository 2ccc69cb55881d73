"""Verbs that change the parameters of a workspace."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypedDict, Unpack

import click

import templfit
from templfit.cli.fitting import Values, setting_flags
from templfit.cli.inputs import takes_workspace
from templfit.cli.measurement import group_flag
from templfit.cli.outputs import writes_document

verbs = click.Group()


class _ConfigureFlags(TypedDict):
    fixed: Mapping[str, float | Sequence[float] | None]
    start: Values | templfit.Result
    bounds: Mapping[str, Sequence[float]]
    free: Sequence[str]
    unconstrained: Sequence[str]
    mask: Sequence[str]


@verbs.command()
@writes_document
@takes_workspace
@setting_flags
@click.option("--free", multiple=True, metavar="NAME", help="Release a fixed parameter, group or pattern.")
@click.option("--unconstrained", multiple=True, metavar="NAME", help="Drop the constraint of a parameter.")
@click.option("--poi", "pois", multiple=True, metavar="NAME", help="A parameter of interest.")
@click.option("--mask", multiple=True, metavar="CHANNEL", help="Predict this channel, but do not fit it.")
def configure(
    workspace: templfit.Workspace, pois: Sequence[str], **choices: Unpack[_ConfigureFlags]
) -> templfit.Workspace:
    """Write starting values, bounds and other choices into a workspace; with a fit, a snapshot of it.

    Example: templfit configure workspace.json --start fit.json --fix theory -o frozen.json
    """
    return templfit.configure(workspace, poi=pois or None, **choices)


@verbs.command()
@writes_document
@takes_workspace
@click.option("--parameter", required=True, help="The free parameter to copy.")
@group_flag("channels that share a copy")
def split(workspace: templfit.Workspace, parameter: str, groups: Mapping[str, Sequence[str]]) -> templfit.Workspace:
    """Give each channel its own copy of a parameter. The copies become the POIs.

    Example: templfit split workspace.json --parameter mu | templfit interval
    """
    return templfit.split(workspace, parameter, groups).workspace
