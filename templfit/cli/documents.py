"""Verbs that read, change and write workspaces."""

from typing import Any

import click

import templfit
from templfit.cli.options import prints_result, takes_workspace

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
