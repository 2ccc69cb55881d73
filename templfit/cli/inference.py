"""Verbs that fit and test."""

from functools import partial
from typing import Any

import click

import templfit
from templfit.cli.fitting import takes_model, toy_flags
from templfit.cli.options import (
    assignments,
    check_output,
    comma_separated,
    flags,
    output_flag,
    prints_and_plots,
    texts,
    write_json,
)

verbs = click.Group()

test_flags = flags(
    click.option(
        "--test-stat",
        type=click.Choice(["qtilde", "q", "tevatron", "lep"]),
        help="By default qtilde; the last two need toys.",
    ),
    click.option(
        "--quantiles", callback=comma_separated, help="Of the expected band, such as 0.025,0.16,0.5,0.84,0.975."
    ),
    click.option("--patchset", metavar="FILE", help="Do it for every signal of this patchset."),
    toy_flags,
)
values_flag = click.option(
    "--values", callback=comma_separated, help="The values of the POI to test, instead of chosen ones."
)
parameter_flag = click.option(
    "--parameter", "parameters", multiple=True, help="A parameter, group or pattern; by default the POIs."
)


@verbs.command()
@prints_and_plots
@takes_model
@click.option("--value", is_flag=True, expose_value=False, hidden=True)
def fit(model: Any, **options: Any) -> Any:
    """Fit the model to its data.

    Example: templfit fit workspace.json --fix lumi=1
    """
    return templfit.fit(model, **options)


@verbs.command()
@prints_and_plots
@partial(takes_model, injected=0.0)
@click.option("--test-poi", "poi_value", type=float, help="The value of the POI to test; by default 1.")
@click.option("--calctype", type=click.Choice(["asymptotics", "toybased"]), hidden=True)
@test_flags
def cls(model: Any, calctype: str = "", patchset: str | None = None, **options: Any) -> Any:
    """Compute the observed and expected CLs.

    Example: templfit cls background.json -p signal.json
    """
    options = {"toys": 2000} | options if calctype == "toybased" else options
    if patchset:
        return templfit.scan_patchset(model, templfit.load_patchset(patchset), "cls", **options)
    return templfit.hypotest(model, **options)


@verbs.command()
@prints_and_plots
@partial(takes_model, injected=0.0)
@click.option("--cl", type=float, help="The confidence level; by default 0.95.")
@test_flags
@values_flag
@click.option("--points", type=int, help="Without toys: give the curves of CLs at this many values. --plot takes 30.")
def limit(model: Any, patchset: str | None = None, **options: Any) -> Any:
    """Set the observed and expected upper limit.

    Example: templfit limit card.txt --mass 125 --cl 0.9
    """
    if patchset:
        return templfit.scan_patchset(model, templfit.load_patchset(patchset), "limit", **options)
    if click.get_current_context().params["plot"]:
        options.setdefault("points", 30)
    return templfit.upper_limit(model, **options)


@verbs.command()
@prints_and_plots
@takes_model
@click.option("--test-stat", type=click.Choice(["q0", "tevatron", "lep"]), help="By default q0; the others need toys.")
@click.option("--over", metavar="NAME", help="Give the global significance in a scan of this parameter over --values.")
@click.option("--values", callback=comma_separated, help="The values of that scan.")
@toy_flags
def significance(model: Any, **options: Any) -> Any:
    """Compute the discovery significance; with --asimov, the expected one.

    Example: templfit significance workspace.json
    """
    if ("over" in options) != ("values" in options) or ("over" in options and "test_stat" in options):
        raise click.UsageError("--over and --values go together, and without --test-stat.")
    return (templfit.global_significance if "over" in options else templfit.significance)(model, **options)


@verbs.command("feldman-cousins")
@prints_and_plots
@takes_model
@click.option("--cl", type=float, help="The confidence level; by default one sigma.")
@values_flag
@toy_flags
def feldman_cousins(model: Any, **options: Any) -> Any:
    """Build the Feldman-Cousins interval of the POI from toys.

    Example: templfit feldman-cousins workspace.json --cl 0.9 --toys 2000
    """
    return templfit.feldman_cousins(model, **options)


@verbs.command()
@prints_and_plots
@takes_model
@click.option(
    "--truth", multiple=True, metavar="NAME=VALUE", help="Where to draw the toys; by default the initial values."
)
@parameter_flag
@click.option("--cl", type=float, help="The level for the coverage; by default one sigma.")
@toy_flags
def study(model: Any, truth: tuple[str, ...] = (), **options: Any) -> Any:
    """Measure bias, pulls and coverage with toys.

    Example: templfit study workspace.json --truth mu=2 --toys 1000
    """
    return templfit.study(model, assignments(truth, "--truth"), **options)


@verbs.command()
@prints_and_plots
@takes_model
@parameter_flag
@click.option("--cl", type=float, help="The probability of the interval and limit; by default 0.95.")
@click.option(
    "--prior",
    "priors",
    multiple=True,
    callback=texts,
    metavar="NAME=PRIOR",
    help="flat, jeffreys, log-flat or a formula.",
)
@click.option("--draws", type=int, help="For each chain; by default 2000.")
@click.option("--chains", type=int, help="By default 4.")
@click.option("--seed", type=int)
def posterior(model: Any, **options: Any) -> Any:
    """Sample the Bayesian posterior, for a limit and an interval.

    Example: templfit posterior workspace.json --prior mu=jeffreys
    """
    return templfit.posterior(model, **options)


@verbs.command()
@prints_and_plots
@click.argument("sources", metavar="SHARDS...", nargs=-1, required=True)
def merge(sources: list[str]) -> Any:
    """Join the results of a run that was split with --shard.

    Example: templfit merge shard1.json shard2.json -o result.json
    """
    return templfit.merge(sources)


@verbs.command()
@output_flag
@takes_model
@click.option("-c", "--channel", "channels", multiple=True, help="A channel to keep; by default all.")
@click.option("--report", metavar="FILE", help="Write the yields, covariance and limits as JSON.")
def simplify(model: Any, output_file: str | None = None, report: str | None = None, **options: Any) -> None:
    """Write a simplified likelihood as a workspace. Its limit is compared with the full one on standard error.

    Example: templfit simplify background.json -p signal.json -c 'SR*' -o simplified.json
    """
    for path in (output_file, report):
        check_output(path)
    result = templfit.simplify(model, **options)
    click.echo(result.text(), err=True)
    if report:
        write_json(result.to_dict(), report)
    write_json(result.workspace.to_dict(), output_file)
