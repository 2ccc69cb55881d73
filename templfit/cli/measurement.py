"""Verbs for what follows a fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Unpack

import click

import templfit
from templfit.cli.fitting import (
    EachFlags,
    FitFlags,
    ToyFlags,
    Values,
    WorkerFlags,
    takes_model,
    takes_model_without_data,
    toy_flags,
    worker_flags,
)
from templfit.cli.flags import Flags, lists_by_name, ranges_by_name, texts_by_name, values_by_name
from templfit.cli.inference import parameter_flag
from templfit.cli.outputs import WithTable, prints_and_plots, prints_result, stack_flags

verbs = click.Group()

derived_flag = click.option(
    "--derived", multiple=True, callback=texts_by_name, metavar="NAME=FORMULA", help="A formula of parameters."
)
range_flag = click.option(
    "--range", "ranges", multiple=True, callback=ranges_by_name, metavar="NAME=LOW,HIGH", help="By default to 3 sigma."
)


def group_flag(what: str) -> Flags:
    return Flags(
        click.option(
            "--group", "groups", multiple=True, callback=lists_by_name, metavar="NAME=A,B*", help=f"A group of {what}."
        )
    )


class _IntervalFlags(FitFlags, total=False):
    parameters: Sequence[str]
    derived: Mapping[str, str]
    cl: float


@verbs.command()
@prints_and_plots
@takes_model
@parameter_flag
@derived_flag
@click.option("--cl", type=float, help="The confidence level; by default one sigma.")
def interval(model: templfit.Model, **options: Unpack[_IntervalFlags]) -> templfit.IntervalResult:
    """Find profile-likelihood intervals, as MINOS does.

    Example: templfit interval workspace.json --derived 'ratio=mu/norm' --cl 0.95
    """
    return templfit.interval(model, **options)


class _ScanFlags(WorkerFlags, total=False):
    parameters: Sequence[str]
    derived: Mapping[str, str]
    points: int
    ranges: Mapping[str, Sequence[float]]
    profile: bool


@verbs.command()
@prints_and_plots
@takes_model
@click.option("--parameter", "parameters", multiple=True, help="A parameter; by default the POIs.")
@derived_flag
@click.option("--points", type=int, help="On each axis; by default 41.")
@range_flag
@click.option("--profile/--no-profile", default=True, help="Whether the other parameters are refitted.")
@worker_flags
def scan(model: templfit.Model, **options: Unpack[_ScanFlags]) -> templfit.ScanResult:
    """Scan the likelihood in one or two quantities, with contours.

    Example: templfit scan workspace.json --parameter mu --parameter norm
    """
    return templfit.scan(model, **options)


class _ImpactsFlags(WorkerFlags, total=False):
    method: str
    shift: str
    pois: Sequence[str]
    parameters: Sequence[str]
    groups: Mapping[str, Sequence[str]]


@verbs.command()
@prints_and_plots
@takes_model
@click.option("--method", type=click.Choice(["refit", "covariance", "global"]), help="By default refit.")
@click.option(
    "--shift",
    type=click.Choice(["postfit", "prefit", "both", "interval"]),
    help="How far a refit moves each parameter; by default postfit, and with --plot both.",
)
@click.option("--parameter", "parameters", multiple=True, help="A parameter, group or pattern; by default all.")
@click.option("--on", "pois", multiple=True, metavar="POI", help="One of several POIs; by default the measurement's.")
@group_flag("parameters")
@worker_flags
def impacts(model: templfit.Model, **options: Unpack[_ImpactsFlags]) -> templfit.Result:
    """Rank the parameters by their impact on each POI, with pulls and constraints.

    Example: templfit impacts workspace.json --method global --group 'jets=JET_*'
    """
    if click.get_current_context().params["plot"]:
        options.setdefault("shift", "both")
    return templfit.impacts(model, **options)


class _PullsFlags(FitFlags, total=False):
    parameters: Sequence[str]
    poi_value: float


@verbs.command()
@prints_and_plots
@takes_model
@click.option("--parameter", "parameters", multiple=True, help="A parameter, group or pattern; by default all.")
@click.option("--poi-value", type=float, help="Where the background-only fit holds the POIs; by default 0.")
def pulls(model: templfit.Model, **options: Unpack[_PullsFlags]) -> templfit.PullsResult:
    """Compare the pulls of the background-only fit and the free fit.

    Example: templfit pulls card.txt --plot pulls.pdf
    """
    return templfit.pulls(model, **options)


def _named_or_listed(context: click.Context, option: click.Parameter, items: Sequence[str]) -> dict[str, list[str]]:
    """NAME=A,B; a bare NAME stands for itself."""
    return lists_by_name(context, option, [item if "=" in item else f"{item}={item}" for item in items])


class _BreakdownFlags(WorkerFlags, total=False):
    groups: Mapping[str, Sequence[str]]
    cl: float
    points: int
    ranges: Mapping[str, Sequence[float]]


@verbs.command()
@prints_and_plots
@takes_model
@click.option(
    "--group",
    "groups",
    multiple=True,
    callback=_named_or_listed,
    metavar="NAME[=A,B*]",
    help="The next group to freeze: one of the model's, or a new one.",
)
@click.option("--cl", type=float, help="The confidence level; by default one sigma.")
@click.option("--points", type=int, help="In each scan; by default 31, and 0 for no scans.")
@range_flag
@worker_flags
def breakdown(model: templfit.Model, **options: Unpack[_BreakdownFlags]) -> templfit.BreakdownResult:
    """Split the POI's uncertainty into groups and a statistical part.

    Example: templfit breakdown card.txt --group theory --group 'jets=jes*,jer' --plot breakdown.pdf
    """
    return templfit.breakdown(model, **options)


class _SensitivityFlags(EachFlags, total=False):
    figure: str
    values: Values
    cl: float


@verbs.command()
@prints_result
@takes_model_without_data
@click.option("--figure", type=click.Choice(["significance", "limit", "error"]), help="By default significance.")
@click.option(
    "--inject",
    "values",
    multiple=True,
    callback=values_by_name,
    metavar="NAME=VALUE",
    help="A value to make the Asimov data with.",
)
@click.option("--cl", type=float, help="The confidence level of a limit; by default 0.95.")
def sensitivity(model: templfit.Model, **options: Unpack[_SensitivityFlags]) -> templfit.SensitivityResult:
    """Differentiate an expected figure in every yield and MC error.

    Example: templfit sensitivity workspace.json --figure limit
    """
    return templfit.sensitivity(model, **options)


class _GoodnessFlags(ToyFlags, total=False):
    test_stat: str


@verbs.command()
@prints_and_plots
@takes_model
@click.option(
    "--test-stat",
    type=click.Choice(["saturated", "ks", "ad"], case_sensitive=False),
    help="By default saturated; or Kolmogorov-Smirnov or Anderson-Darling, whose p-values need toys.",
)
@toy_flags
def gof(model: templfit.Model, **options: Unpack[_GoodnessFlags]) -> templfit.Result:
    """Test the goodness of fit.

    Example: templfit gof workspace.json --toys 1000
    """
    return templfit.gof(model, **options)


class _CompatibilityFlags(FitFlags, total=False):
    groups: Mapping[str, Sequence[str]]


@verbs.command()
@prints_and_plots
@takes_model
@group_flag("channels that share a POI")
def compatibility(model: templfit.Model, **options: Unpack[_CompatibilityFlags]) -> templfit.CompatibilityResult:
    """Test whether the channels agree on the POI.

    Example: templfit compatibility workspace.json --group 'muon=*_mu'
    """
    return templfit.compatibility(model, **options)


class _YieldsFlags(FitFlags, total=False):
    postfit: bool
    method: str
    samples: int
    seed: int
    groups: Mapping[str, Sequence[str]]


@verbs.command()
@prints_and_plots
@stack_flags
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
def yields(
    model: templfit.Model, per_bin: bool, table: str | None = None, **options: Unpack[_YieldsFlags]
) -> templfit.YieldsResult | WithTable:
    """Give the yields with their uncertainties, after or before the fit.

    Example: templfit yields workspace.json --mask 'VR*' --table latex
    """
    result = templfit.yields(model, **options)
    if table or per_bin:
        return WithTable(result, result.table(table or "text", per_bin=per_bin))
    return result


def _selections(
    context: click.Context, option: click.Parameter, items: Sequence[str]
) -> dict[str, list[float] | list[str]]:
    """NAME=LOW,HIGH or NAME=STATE,STATE"""
    selections: dict[str, list[float] | list[str]] = {}
    for name, words in lists_by_name(context, option, items).items():
        try:
            selections[name] = [float(word) for word in words]
        except ValueError:
            selections[name] = words
    return selections


class _ProjectFlags(FitFlags, total=False):
    observables: Sequence[str]
    channels: Sequence[str]
    bins: int
    ranges: Mapping[str, Sequence[float] | Sequence[str]]
    fraction: Mapping[str, Sequence[float] | Sequence[str]]
    postfit: bool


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
def project(model: templfit.Model, **options: Unpack[_ProjectFlags]) -> templfit.ProjectionResult:
    """Compare unbinned data with the fitted pdf, along each observable.

    Example: templfit project diphoton.json --plot mass.pdf
    """
    return templfit.project(model, **options)
