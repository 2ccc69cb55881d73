"""Verbs that fit and test."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Unpack

import click

import templfit
from templfit.cli.fitting import (
    EachFlags,
    FitFlags,
    Scan,
    ToyFlags,
    Values,
    WorkerFlags,
    signal_flags,
    takes_model,
    takes_model_and_sets,
    takes_model_to_exclude,
    toy_flags,
    worker_flags,
)
from templfit.cli.flags import Flags, comma_separated, texts_by_name, values_by_name
from templfit.cli.inputs import load, taken_card_flags
from templfit.cli.outputs import check_output, output_flag, prints_and_plots, prints_result, write_json

_PYHF_TOYS = 2000  # for its --calctype toybased
_PLOTTED_POINTS = 30

verbs = click.Group()

test_flags = Flags(
    click.option(
        "--test-stat",
        type=click.Choice(["qtilde", "q", "tevatron", "lep"]),
        help="By default qtilde; the last two need toys.",
    ),
    click.option(
        "--quantiles", callback=comma_separated, help="Of the expected band, such as 0.025,0.16,0.5,0.84,0.975."
    ),
    click.option("--prefit", is_flag=True, default=None, help="Take the formulas' Asimov data at the starting values."),
    signal_flags,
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
@takes_model_and_sets
@click.option("--value", is_flag=True, expose_value=False, hidden=True)
def fit(
    model: templfit.Model,
    data: templfit.Data | None = None,
    datasets: Sequence[templfit.Data] = (),
    **options: Unpack[EachFlags],
) -> templfit.Result:
    """Fit the model to its data, or to each of the sets in --data.

    Example: templfit fit workspace.json --fix lumi=1
    """
    if datasets:
        return templfit.fit_each(model, datasets, **options)
    return templfit.fit(model, data=data, **options)


class _TestFlags(ToyFlags, total=False):
    test_stat: str
    quantiles: Sequence[float]


class _ClsFlags(_TestFlags, total=False):
    poi_value: float


@verbs.command()
@prints_and_plots
@takes_model_to_exclude
@click.option("--test-poi", "poi_value", type=float, help="The value of the POI to test; by default 1.")
@click.option("--calctype", type=click.Choice(["asymptotics", "toybased"]), hidden=True)
@test_flags
def cls(
    model: templfit.Model | Scan, calctype: str = "", prefit: bool = False, **options: Unpack[_ClsFlags]
) -> templfit.Result:
    """Compute the observed and expected CLs.

    Example: templfit cls background.json -p signal.json
    """
    if calctype == "toybased":
        options.setdefault("toys", _PYHF_TOYS)
    if callable(model):
        return model("cls", prefit=prefit, **options)
    return templfit.hypotest(model, prefit=prefit, **options)


class _LimitFlags(_TestFlags, total=False):
    cl: float
    values: Sequence[float]
    points: int


@verbs.command()
@prints_and_plots
@takes_model_to_exclude
@click.option("--cl", type=float, help="The confidence level; by default 0.95.")
@test_flags
@values_flag
@click.option("--points", type=int, help="Without toys: give the curves of CLs at this many values. --plot takes 30.")
def limit(model: templfit.Model | Scan, prefit: bool = False, **options: Unpack[_LimitFlags]) -> templfit.Result:
    """Set the observed and expected upper limit.

    Example: templfit limit card.txt --mass 125 --cl 0.9
    """
    if callable(model):
        return model("limit", prefit=prefit, **options)
    if click.get_current_context().params["plot"]:
        options.setdefault("points", _PLOTTED_POINTS)
    return templfit.upper_limit(model, prefit=prefit, **options)


@verbs.command()
@prints_and_plots
@takes_model
@click.option("--test-stat", type=click.Choice(["q0", "tevatron", "lep"]), help="By default q0; the others need toys.")
@click.option("--uncapped", is_flag=True, help="Give a deficit a negative significance.")
@click.option("--over", metavar="NAME", help="Give the global significance in a scan of this parameter over --values.")
@click.option("--values", callback=comma_separated, help="The values of that scan.")
@toy_flags
def significance(
    model: templfit.Model,
    test_stat: str | None = None,
    uncapped: bool = False,
    over: str | None = None,
    values: Sequence[float] | None = None,
    **options: Unpack[ToyFlags],
) -> templfit.Result:
    """Compute the discovery significance; with --asimov, the expected one.

    Example: templfit significance workspace.json
    """
    if over is None and values is None:
        return templfit.significance(model, test_stat=test_stat or "q0", uncapped=uncapped, **options)
    if over is None or values is None or test_stat is not None or uncapped:
        raise click.UsageError("--over and --values go together, and without --test-stat or --uncapped.")
    return templfit.global_significance(model, over=over, values=values, **options)


class _ProfileFlags(WorkerFlags, total=False):
    track: Sequence[str]
    refit: bool


@verbs.command()
@prints_result
@takes_model
@click.option(
    "--at",
    "points",
    multiple=True,
    required=True,
    callback=values_by_name,
    metavar="NAME=V1,V2",
    help="A parameter's value at each point.",
)
@click.option("--track", multiple=True, metavar="NAME", help="Another parameter, group or pattern to report.")
@click.option("--refit/--no-refit", default=True, help="Whether the other parameters are refitted.")
@worker_flags
def profile(model: templfit.Model, points: Values, **options: Unpack[_ProfileFlags]) -> templfit.Result:
    """Fit with some parameters held at each of a list of points.

    Example: templfit profile workspace.json --at mu=0,1,2 --track 'norm_*'
    """
    listed = {name: values if isinstance(values, Sequence) else [values] for name, values in points.items()}
    return templfit.profile(model, listed, **options)


class _BeltFlags(ToyFlags, total=False):
    cl: float
    values: Sequence[float]


@verbs.command("feldman-cousins")
@prints_and_plots
@takes_model
@click.option("--cl", type=float, help="The confidence level; by default one sigma.")
@values_flag
@toy_flags
def feldman_cousins(model: templfit.Model, **options: Unpack[_BeltFlags]) -> templfit.Result:
    """Build the Feldman-Cousins interval of the POI from toys.

    Example: templfit feldman-cousins workspace.json --cl 0.9 --toys 2000
    """
    return templfit.feldman_cousins(model, **options)


class _StudyFlags(ToyFlags, total=False):
    parameters: Sequence[str]
    cl: float


@verbs.command()
@prints_and_plots
@takes_model
@click.option(
    "--truth",
    multiple=True,
    callback=values_by_name,
    metavar="NAME=VALUE",
    help="Where to draw the toys; by default the initial values.",
)
@parameter_flag
@click.option("--generator", metavar="FILE", help="Another model that draws the toys; a card gets the same flags.")
@click.option("--cl", type=float, help="The level for the coverage; by default one sigma.")
@toy_flags
def study(
    model: templfit.Model, truth: Values | None = None, generator: str | None = None, **options: Unpack[_StudyFlags]
) -> templfit.Result:
    """Measure bias, pulls and coverage with toys.

    Example: templfit study workspace.json --truth mu=2 --toys 1000
    """
    card = taken_card_flags(dict(click.get_current_context().params))
    drawing = None if generator is None else load(generator, **card).model()
    return templfit.study(model, truth or {}, generator=drawing, **options)


class _PosteriorFlags(FitFlags, total=False):
    parameters: Sequence[str]
    cl: float
    priors: Mapping[str, str]
    draws: int
    chains: int
    seed: int


@verbs.command()
@prints_and_plots
@takes_model
@parameter_flag
@click.option("--cl", type=float, help="The probability of the interval and limit; by default 0.95.")
@click.option(
    "--prior",
    "priors",
    multiple=True,
    callback=texts_by_name,
    metavar="NAME=PRIOR",
    help="flat, jeffreys, log-flat or a formula.",
)
@click.option("--draws", type=int, help="For each chain; by default 2000.")
@click.option("--chains", type=int, help="By default 4.")
@click.option("--seed", type=int)
def posterior(model: templfit.Model, **options: Unpack[_PosteriorFlags]) -> templfit.PosteriorResult:
    """Sample the Bayesian posterior, for a limit and an interval.

    Example: templfit posterior workspace.json --prior mu=jeffreys
    """
    return templfit.posterior(model, **options)


@verbs.command()
@prints_and_plots
@click.argument("sources", metavar="SHARDS...", nargs=-1, required=True)
def merge(sources: Sequence[str]) -> templfit.Result:
    """Join the results of a run that was split with --shard.

    Example: templfit merge shard1.json shard2.json -o result.json
    """
    merged: templfit.Result = templfit.merge(sources)
    return merged


class _SimplifyFlags(FitFlags, total=False):
    channels: Sequence[str]


@verbs.command()
@output_flag
@takes_model
@click.option("-c", "--channel", "channels", multiple=True, help="A channel to keep; by default all.")
@click.option("--report", metavar="FILE", help="Write the yields, covariance and limits as JSON.")
def simplify(
    model: templfit.Model, output_file: str | None = None, report: str | None = None, **options: Unpack[_SimplifyFlags]
) -> None:
    """Write a simplified likelihood as a workspace. Its limit is compared with the full one on standard error.

    Example: templfit simplify background.json -p signal.json -c 'SR*' -o simplified.json
    """
    check_output(output_file)
    check_output(report)
    result = templfit.simplify(model, **options)
    click.echo(result.text(), err=True)
    if report:
        write_json(result.to_dict(), report)
    write_json(result.workspace.to_dict(), output_file)
