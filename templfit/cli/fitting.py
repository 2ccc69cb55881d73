"""The flags of the verbs that fit. Each TypedDict has the keywords that its flags give, if they are used."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial, wraps
from typing import TypedDict, cast

import click

import templfit
from templfit.base.errors import InputError, announce
from templfit.cli.flags import (
    Flags,
    Returned,
    Verb,
    given,
    names_in_order,
    names_or_values,
    ranges_by_name,
    values_by_name,
)
from templfit.cli.inputs import takes_workspace

Values = Mapping[str, float | Sequence[float]]


class _SearchFlags(TypedDict, total=False):
    fixed: Mapping[str, float | Sequence[float] | None]
    start: Values | templfit.Result
    bounds: Mapping[str, Sequence[float]]
    optimizer: str
    restarts: int


class EachFlags(_SearchFlags, total=False):
    poi: str


class FitFlags(EachFlags, total=False):
    data: templfit.Data


class WorkerFlags(FitFlags, total=False):
    workers: int
    scheduler: str
    progress: bool


class ToyFlags(WorkerFlags, total=False):
    toys: int
    seed: int
    ensemble: str
    shard: tuple[int, int]
    checkpoint: str


class _TableFlags(TypedDict, total=False):
    coordinates: Sequence[str]
    uncertainty: float
    sample: str


# What a verb gets in place of a model with --patchset or --signals: a scan that awaits its computation and options.
Scan = partial["templfit.PatchsetResult"]


def _start(context: click.Context, option: click.Parameter, items: Sequence[str]) -> Values | templfit.Result:
    files = [item for item in items if "=" not in item or os.path.isfile(item)]
    if files and len(items) > 1:
        raise click.BadParameter("give one saved fit, or values as NAME=VALUE")
    return templfit.load_result(files[0]) if files else values_by_name(context, option, items)


def _shard(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    numbers = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if numbers is None:
        raise click.BadParameter("write it as I/N, such as 3/10")
    return int(numbers[1]), int(numbers[2])


def _quiet_dask(_: click.Context, __: click.Parameter, address: str | None) -> str | None:
    """Dask logs a traceback for each broken connection, beside the one line that says what happened."""
    if address is not None:
        import logging

        logging.disable()
    return address


setting_flags = Flags(
    click.option(
        "--fix",
        "fixed",
        multiple=True,
        metavar="NAME[=VALUE]",
        callback=names_or_values,
        help="Hold a parameter, group, pattern or 'constrained'.",
    ),
    click.option(
        "--start", multiple=True, metavar="NAME=VALUE|FIT.json", callback=_start, help="Start here, or from a fit."
    ),
    click.option(
        "--bounds",
        multiple=True,
        metavar="NAME=LOW,HIGH",
        callback=ranges_by_name,
        help="Bounds to use; 'inf' is open.",
    ),
)
_choice_flags = Flags(
    click.option("--poi", help="The parameter of interest, instead of the measurement's."),
    setting_flags,
    click.option("--mask", multiple=True, metavar="CHANNEL[:BINS]", help="Predict these bins, but do not fit them."),
    click.option("--blind", multiple=True, metavar="NAME", help="Hide a channel's data, or a parameter's value."),
)
_data_flags = Flags(
    click.option("--data", metavar="FILE[:N]", help="Use data from 'generate'; of several sets, number N from 0."),
    click.option("--asimov", type=click.Choice(["prefit", "postfit"]), help="Use Asimov data instead of the observed."),
    click.option(
        "--inject",
        multiple=True,
        metavar="NAME=VALUE",
        callback=values_by_name,
        help="A value to make the Asimov data with.",
    ),
)
_optimizer_flags = Flags(
    click.option("--optimizer", type=click.Choice(["newton", "minuit", "scipy"]), metavar="[newton|minuit]"),
    click.option("--restarts", type=click.IntRange(0), help="Also start each fit from N scattered points."),
    # pyhf's command has these.
    click.option("--backend", expose_value=False, hidden=True),
    click.option("--optconf", multiple=True, hidden=True),
)
_model_flags = Flags(_choice_flags, _data_flags, _optimizer_flags)
worker_flags = Flags(
    click.option("--workers", type=click.IntRange(1), help="The number of cores to use; by default all."),
    click.option("--scheduler", metavar="ADDRESS", callback=_quiet_dask, help="Run on this Dask scheduler."),
)
signal_flags = Flags(
    click.option("--patchset", metavar="FILE", help="Do it for every signal of this patchset."),
    click.option("--signals", metavar="FILE", help="Do it for every row of this table, with columns CHANNEL[BIN]."),
    click.option("--coordinates", callback=names_in_order, metavar="A,B", help="Its other columns, such as masses."),
    click.option("--uncertainty", type=float, help="The relative uncertainty of the table's signals."),
    click.option("--sample", metavar="NAME", help="The signal whose yields the table replaces, if there are several."),
)
toy_flags = Flags(
    click.option("--toys", type=click.IntRange(1), help="The number of pseudo-experiments for each hypothesis."),
    click.option("--seed", type=click.IntRange(0), help="By default 0."),
    click.option("--ensemble", type=click.Choice(["frequentist", "hybrid"]), help="By default frequentist."),
    worker_flags,
    click.option("--shard", metavar="I/N", callback=_shard, help="Do only part I of N; join the parts with 'merge'."),
    click.option("--checkpoint", metavar="FILE", help="Keep finished work here, and resume from it."),
)


def _asimov_data(
    model: templfit.Model, injected: Values, postfit: bool, with_signal: bool, search: _SearchFlags
) -> templfit.Data:
    """The POIs that are not injected are at their initial values, or at 0."""
    from templfit.infer.choices import with_choices

    starts = with_choices(model.parameters, search.get("start"), search.get("bounds")).inits
    pois = {
        name: float(starts[model.parameters.position(name)]) if with_signal else 0.0
        for name in model.parameters.present(model.pois)
    }
    return templfit.asimov(model, {**pois, **injected}, postfit=postfit, **search)


def _saved_data(text: str, model: templfit.Model) -> list[templfit.Data]:
    numbered = None if os.path.isfile(text) else re.fullmatch(r"(.+):(\d{1,9})", text)
    if numbered is None:
        return templfit.load_data(text, model)
    sets = templfit.load_data(numbered[1], model)
    if int(numbered[2]) >= len(sets):
        raise InputError(f"{numbered[1]}: it has the data sets 0 to {len(sets) - 1}, not {numbered[2]}")
    return [sets[int(numbered[2])]]


def _taken_scan(background: templfit.Workspace, flags: dict[str, object]) -> Scan | None:
    """Takes the ``signal_flags`` out of the others."""
    patchset = flags.pop("patchset", None)
    table = flags.pop("signals", None)
    of_table = cast(_TableFlags, given({name: flags.pop(name, None) for name in _TableFlags.__annotations__}))
    if patchset is not None and table is not None:
        raise click.UsageError("Give --patchset or --signals, not both.")
    if table is not None:
        return partial(templfit.scan_signals, background, table, **of_table)
    if of_table:
        raise click.UsageError(f"--{min(of_table)} needs --signals.")
    if patchset is None:
        return None
    return partial(templfit.scan_patchset, background, templfit.load_patchset(str(patchset)))


def _compiling(
    verb: Verb[Returned], asimov_has_signal: bool, takes_many: bool = False, flags: Flags = _model_flags
) -> Verb[Returned]:
    @wraps(verb)
    def with_model(
        workspace: templfit.Workspace,
        poi: str | None,
        fixed: Mapping[str, float | Sequence[float] | None],
        start: Values | templfit.Result,
        bounds: Mapping[str, Sequence[float]],
        mask: Sequence[str],
        blind: Sequence[str],
        optimizer: str | None,
        restarts: int | None,
        optconf: Sequence[str],
        data: str | None = None,
        asimov: str | None = None,
        inject: Values | None = None,
        **rest: object,
    ) -> Returned:
        if optconf:
            announce(["--optconf is ignored: fits always run until their convergence is checked"])
        search = _SearchFlags(fixed=fixed, start=start, bounds=bounds)
        if optimizer is not None and optimizer != "scipy":  # pyhf's name for its default
            search["optimizer"] = optimizer
        if restarts is not None:
            search["restarts"] = restarts
        scan = _taken_scan(workspace, rest)
        options = given({**rest, **search, "poi": poi})
        if "scheduler" in rest:
            options["progress"] = True

        if scan is not None:
            if asimov or inject or data:
                raise click.UsageError("--patchset and --signals do not go with --asimov, --inject or --data.")
            return verb(scan, **options, **given({"mask": mask, "blind": blind}))
        model = workspace.model(poi=poi, mask=mask, blind=blind)
        if data is not None:
            if asimov or inject:
                raise click.UsageError("--data does not go with --asimov or --inject.")
            sets = _saved_data(data, model)
            if len(sets) > 1 and not takes_many:
                raise InputError(f"{data}: it has {len(sets)} data sets; choose one, such as {data}:0")
            options |= {"datasets": sets} if len(sets) > 1 else {"data": sets[0]}
        if asimov or inject:
            options["data"] = _asimov_data(model, inject or {}, asimov == "postfit", asimov_has_signal, search)
        return verb(model, **options)

    return takes_workspace(flags(with_model))


def takes_model(verb: Verb[Returned]) -> Verb[Returned]:
    """Gives the verb a model, and as keywords the flags that were used."""
    return _compiling(verb, asimov_has_signal=True)


def takes_model_without_data(verb: Verb[Returned]) -> Verb[Returned]:
    """The same, for a verb that makes its own data."""
    return _compiling(verb, asimov_has_signal=True, flags=Flags(_choice_flags, _optimizer_flags))


def takes_model_and_sets(verb: Verb[Returned]) -> Verb[Returned]:
    """The same, but a file of several data sets gives it ``datasets``."""
    return _compiling(verb, asimov_has_signal=True, takes_many=True)


def takes_model_to_exclude(verb: Verb[Returned]) -> Verb[Returned]:
    """The same, but its Asimov data have no signal. With the ``signal_flags``, the verb gets a ``Scan``."""
    return _compiling(verb, asimov_has_signal=False)
