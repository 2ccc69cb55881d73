"""Verbs that fit and test."""

from typing import Any

import click

import templfit
from templfit.cli.options import comma_separated, flags, prints_result, takes_fit_options

verbs = click.Group()

test_flags = flags(
    click.option("--test-stat", type=click.Choice(["qtilde", "q"]), default="qtilde", help="The test statistic."),
    click.option("--quantiles", callback=comma_separated, help="Of the expected band, such as 0.025,0.16,0.5,0.84,0.975."),
)


@verbs.command()
@prints_result
@takes_fit_options
@click.option("--value", is_flag=True, hidden=True)
def fit(workspace: Any, options: dict[str, Any], value: bool) -> Any:
    """Fit the model to its data.

    Example: templfit fit workspace.json --fix lumi=1
    """
    return templfit.fit(workspace.model(poi=options["poi"]), **options)


@verbs.command()
@prints_result
@takes_fit_options
@click.option("--test-poi", type=float, default=1.0, help="The value of the POI to test; by default 1.")
@test_flags
def cls(workspace: Any, options: dict[str, Any], test_poi: float, **test: Any) -> Any:
    """Compute the observed and expected CLs.

    Example: templfit cls background.json -p signal.json
    """
    return templfit.hypotest(workspace.model(poi=options["poi"]), test_poi, **test, **options)


@verbs.command()
@prints_result
@takes_fit_options
@click.option("--cl", type=float, default=0.95, help="The confidence level; by default 0.95.")
@test_flags
def limit(workspace: Any, options: dict[str, Any], **test: Any) -> Any:
    """Set the observed and expected upper limit.

    Example: templfit limit card.txt --mass 125 --cl 0.9
    """
    return templfit.upper_limit(workspace.model(poi=options["poi"]), **test, **options)


@verbs.command()
@prints_result
@takes_fit_options
def significance(workspace: Any, options: dict[str, Any]) -> Any:
    """Compute the discovery significance.

    Example: templfit significance workspace.json
    """
    return templfit.significance(workspace.model(poi=options["poi"]), **options)
