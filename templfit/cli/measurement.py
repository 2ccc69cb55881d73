"""Verbs for what follows a fit."""

from collections.abc import Callable
from typing import Any

import click

import templfit
from templfit.cli.fitting import takes_model, toy_flags, worker_flags
from templfit.cli.inference import parameter_flag
from templfit.cli.options import Verb, assignments, prints_and_plots, texts

verbs = click.Group()

derived_flag = click.option(
    "--derived", multiple=True, callback=texts, metavar="NAME=FORMULA", help="A formula of parameters."
)


def group_flag(what: str) -> Callable[[Verb], Verb]:
    def groups(context: click.Context, option: click.Parameter, items: list[str]) -> dict[str, list[str]]:
        return {name: text.split(",") for name, text in texts(context, option, items).items()}

    return click.option(
        "--group", "groups", multiple=True, callback=groups, metavar="NAME=A,B*", help=f"A group of {what}."
    )


@verbs.command()
@prints_and_plots
@takes_model
@parameter_flag
@derived_flag
@click.option("--cl", type=float, help="The confidence level; by default one sigma.")
def interval(model: Any, **options: Any) -> Any:
    """Find profile-likelihood intervals, as MINOS does.

    Example: templfit interval workspace.json --derived 'ratio=mu/norm' --cl 0.95
    """
    return templfit.interval(model, **options)


@verbs.command()
@prints_and_plots
@takes_model
@click.option("--parameter", "parameters", multiple=True, help="A parameter; by default the POIs.")
@derived_flag
@click.option("--points", type=int, help="On each axis; by default 41.")
@click.option("--range", "ranges", multiple=True, metavar="NAME=LOW,HIGH", help="By default to 3 sigma.")
@click.option("--profile/--no-profile", default=True, help="Whether the other parameters are refitted.")
@worker_flags
def scan(model: Any, ranges: tuple[str, ...] = (), **options: Any) -> Any:
    """Scan the likelihood in one or two quantities, with contours.

    Example: templfit scan workspace.json --parameter mu --parameter norm
    """
    return templfit.scan(model, ranges=assignments(ranges, "--range"), **options)


@verbs.command()
@prints_and_plots
@takes_model
@click.option("--method", type=click.Choice(["refit", "covariance", "global"]), help="By default refit.")
@click.option(
    "--shift", type=click.Choice(["postfit", "prefit", "interval"]), help="How far a refit moves each parameter."
)
@click.option("--parameter", "parameters", multiple=True, help="A parameter, group or pattern; by default all.")
@group_flag("parameters")
@worker_flags
def impacts(model: Any, **options: Any) -> Any:
    """Rank the parameters by their impact on the POI, with pulls and constraints.

    Example: templfit impacts workspace.json --method global --group 'jets=JET_*'
    """
    return templfit.impacts(model, **options)


@verbs.command()
@prints_and_plots
@takes_model
@toy_flags
def gof(model: Any, **options: Any) -> Any:
    """Test the goodness of fit.

    Example: templfit gof workspace.json --toys 1000
    """
    return templfit.gof(model, **options)


@verbs.command()
@prints_and_plots
@takes_model
@group_flag("channels that share a POI")
def compatibility(model: Any, **options: Any) -> Any:
    """Test whether the channels agree on the POI.

    Example: templfit compatibility workspace.json --group 'muon=*_mu'
    """
    return templfit.compatibility(model, **options)


@verbs.command()
@prints_and_plots
@takes_model
@click.option("--postfit/--prefit", default=True)
@click.option(
    "--method", type=click.Choice(["linear", "shifted", "sampled"]), help="How errors are found; by default linear."
)
@click.option("--samples", type=int, help="For sampled errors; by default 2000.")
@click.option("--seed", type=int)
@group_flag("samples")
@click.option(
    "--table", type=click.Choice(["text", "markdown", "latex", "csv"]), help="Give this table instead of JSON."
)
@click.option("--per-bin", is_flag=True, help="In the table, show bins instead of channels.")
def yields(model: Any, per_bin: bool, table: str | None = None, **options: Any) -> Any:
    """Give the yields with their uncertainties, after or before the fit.

    Example: templfit yields workspace.json --mask 'VR*' --table latex
    """
    result = templfit.yields(model, **options)
    return result, result.table(table or "text", per_bin=per_bin) if table or per_bin else None


def _selections(context: click.Context, option: click.Parameter, items: list[str]) -> dict[str, Any]:
    """NAME=LOW,HIGH or NAME=STATE,STATE"""

    def chosen(text: str) -> Any:
        try:
            return [float(word) for word in text.split(",")]
        except ValueError:
            return text.split(",")

    return {name: chosen(text) for name, text in texts(context, option, items).items()}


@verbs.command()
@prints_and_plots
@takes_model
@click.option("--observable", "observables", multiple=True, help="By default each one that the pdf describes.")
@click.option("-c", "--channel", "channels", multiple=True, help="An unbinned channel; by default all.")
@click.option("--bins", type=int, help="For the data.")
@click.option(
    "--range", "ranges", multiple=True, callback=_selections, metavar="NAME=LOW,HIGH", help="A slice; or NAME=STATE."
)
@click.option(
    "--fraction", multiple=True, callback=_selections, metavar="NAME=STATE", help="Show the part of the events here."
)
@click.option("--postfit/--prefit", default=True)
def project(model: Any, **options: Any) -> Any:
    """Compare unbinned data with the fitted pdf, along each observable.

    Example: templfit project diphoton.json --plot mass.pdf
    """
    return templfit.project(model, **options)
