"""The flags of the verbs that fit."""

import os
import re
from functools import wraps
from typing import Any

import click

import templfit
from templfit.base.errors import announce
from templfit.cli.options import Verb, assignments, flags, takes_workspace

_OF_EVERY_FIT = ("fixed", "start", "bounds", "optimizer", "restarts")


def _start(_: click.Context, __: click.Parameter, items: tuple[str, ...]) -> Any:
    files = [item for item in items if "=" not in item or os.path.isfile(item)]
    if files and len(items) > 1:
        raise click.BadParameter("give one saved fit, or values as NAME=VALUE")
    return templfit.load_result(files[0]) if files else assignments(items, "--start")


def _bounds(_: click.Context, __: click.Parameter, items: tuple[str, ...]) -> dict[str, Any]:
    bounds = assignments(items, "--bounds")
    for name, ends in bounds.items():
        if not isinstance(ends, list) or len(ends) != 2:
            raise click.BadParameter(f"write it as {name}=LOW,HIGH")
    return bounds


def takes_model(verb: Verb, injected: float | None = None) -> Verb:
    """Gives the verb a ``model``, and as keywords the options that were given.

    ``injected`` is the POI of Asimov data, if not its initial value.
    With a patchset, ``model`` is the background workspace.
    """

    @flags(
        takes_workspace,
        click.option("--poi", help="The parameter of interest, instead of the measurement's."),
        click.option(
            "--fix", multiple=True, metavar="NAME[=VALUE]", help="Hold a parameter, group, pattern or 'constrained'."
        ),
        click.option(
            "--start", multiple=True, metavar="NAME=VALUE|FIT.json", callback=_start, help="Start here, or from a fit."
        ),
        click.option(
            "--bounds", multiple=True, metavar="NAME=LOW,HIGH", callback=_bounds, help="Bounds to use; 'inf' is open."
        ),
        click.option(
            "--mask", multiple=True, metavar="CHANNEL[:BINS]", help="Predict these bins, but do not fit them."
        ),
        click.option("--blind", multiple=True, metavar="NAME", help="Hide a channel's data, or a parameter's value."),
        click.option(
            "--asimov", type=click.Choice(["prefit", "postfit"]), help="Use Asimov data instead of the observed."
        ),
        click.option("--inject", multiple=True, metavar="NAME=VALUE", help="A value to make the Asimov data with."),
        click.option("--optimizer", type=click.Choice(["newton", "minuit", "scipy"]), metavar="[newton|minuit]"),
        click.option("--restarts", type=click.IntRange(0), help="Also start each fit from N scattered points."),
        click.option("--backend", expose_value=False, hidden=True),
        click.option("--optconf", multiple=True, hidden=True),
    )
    @wraps(verb)
    def wrapped(
        workspace: Any,
        fix: list[str],
        mask: list[str],
        blind: list[str],
        asimov: str | None,
        inject: list[str],
        **rest: Any,
    ) -> Any:
        if rest.pop("optconf"):
            announce(["--optconf is ignored: fits always run until their convergence is checked"])
        rest["optimizer"] = None if rest["optimizer"] == "scipy" else rest["optimizer"]  # pyhf's name for its default
        options = {
            key: value
            for key, value in (rest | {"fixed": assignments(fix, "--fix")}).items()
            if value not in (None, (), {})
        }
        options.update({"progress": True} if "workers" in rest else {})
        if "patchset" in options:
            if asimov or inject:
                raise click.UsageError("--patchset does not go with --asimov or --inject.")
            choices = {key: names for key, names in (("mask", mask), ("blind", blind)) if names}
            return verb(workspace, **options, **choices)
        model = workspace.model(poi=options.get("poi"), mask=mask, blind=blind)
        if asimov or inject:
            from templfit.infer.choices import with_choices

            starts = with_choices(model.parameters, options.get("start"), options.get("bounds")).inits
            values = {
                name: starts[model.parameters.position(name)].item() if injected is None else injected
                for name in model.parameters.present(model.pois)
            }
            shared: Any = {key: options[key] for key in _OF_EVERY_FIT if key in options}
            options["data"] = templfit.asimov(
                model, values | assignments(inject, "--inject"), postfit=asimov == "postfit", **shared
            )
        return verb(model, **options)

    return wrapped


def _shard(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is not None and not re.fullmatch(r"\d{1,9}/\d{1,9}", text):
        raise click.BadParameter("write it as I/N, such as 3/10")
    return None if text is None else tuple(map(int, text.split("/")))


def _quiet_dask(_: click.Context, __: click.Parameter, address: str | None) -> str | None:
    """Dask logs a traceback for each broken connection, beside the one line that says what happened."""
    if address is not None:
        import logging

        logging.disable()
    return address


worker_flags = flags(
    click.option(
        "--workers", type=click.IntRange(1), help="The number of processes; by default all cores for long runs."
    ),
    click.option("--scheduler", metavar="ADDRESS", callback=_quiet_dask, help="Run on this Dask scheduler."),
)
toy_flags = flags(
    click.option("--toys", type=click.IntRange(1), help="The number of pseudo-experiments for each hypothesis."),
    click.option("--seed", type=click.IntRange(0), help="By default 0."),
    click.option("--ensemble", type=click.Choice(["frequentist", "hybrid"]), help="By default frequentist."),
    worker_flags,
    click.option("--shard", metavar="I/N", callback=_shard, help="Do only part I of N; join the parts with 'merge'."),
    click.option("--checkpoint", metavar="FILE", help="Keep finished work here, and resume from it."),
)
