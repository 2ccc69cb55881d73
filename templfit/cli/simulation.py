"""Verbs for simulated data, and for tests that were run in several parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

import click

import templfit
from templfit.cli.fitting import FitFlags, Values, takes_model
from templfit.cli.flags import comma_separated, values_by_name
from templfit.cli.outputs import prints_and_plots, writes_document

verbs = click.Group()

_DEFAULT_CL = 0.95


class _GenerateFlags(FitFlags, total=False):
    seed: int
    ensemble: str
    auxiliary: bool


@verbs.command()
@writes_document
@takes_model
@click.option("--toys", type=click.IntRange(1), help="How many to draw. Without it, the data of --asimov are written.")
@click.option(
    "--truth", multiple=True, callback=values_by_name, metavar="NAME=VALUE", help="By default the initial values."
)
@click.option("--seed", type=click.IntRange(0), help="By default 0.")
@click.option("--ensemble", type=click.Choice(["frequentist", "hybrid"]), help="By default frequentist.")
@click.option("--auxiliary/--no-auxiliary", default=None, help="Whether the auxiliary data are drawn too.")
def generate(
    model: templfit.Model, toys: int | None = None, truth: Values | None = None, **options: Unpack[_GenerateFlags]
) -> object:
    """Write toys or Asimov data, which any verb takes as --data.

    Example: templfit generate workspace.json --truth mu=2 --toys 500 -o toys.json
    """
    from templfit.infer.saved_data import data_document

    if toys is not None:
        return data_document(templfit.generate(model, truth, toys=toys, **options))
    if "data" not in options or truth or options.keys() & {"seed", "ensemble", "auxiliary"}:
        raise click.UsageError("Give --toys N, or for Asimov data only --asimov and --inject.")
    return data_document([options["data"]])


@verbs.command()
@prints_and_plots
@click.argument("sources", metavar="TESTS...", nargs=-1, required=True)
@click.option("--limit", is_flag=True, help="Give the upper limit from tests at several values of the POI.")
@click.option("--cl", type=float, help="Of that limit (by default 0.95), or of a Feldman-Cousins interval.")
@click.option("--quantiles", callback=comma_separated, help="Of the expected band.")
def pool(sources: Sequence[str], limit: bool, cl: float | None, quantiles: Sequence[float] | None) -> templfit.Result:
    """Join results of 'cls', 'significance' or Feldman-Cousins toys, which differ in their seeds or tested values.

    Example: templfit pool cls_*.json --limit
    """
    if limit:
        return templfit.pool_limit(sources, cl=_DEFAULT_CL if cl is None else cl, quantiles=quantiles)
    return templfit.pool(sources, quantiles=quantiles, cl=cl)
