"""The flags that verbs share. Each decorator turns its flags into one argument of the verb."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import click

import templfit
from templfit.base.errors import InputError, TemplfitWarning, announce

Verb = Callable[..., Any]


def flags(*decorators: Callable[[Verb], Verb]) -> Callable[[Verb], Verb]:
    def apply(verb: Verb) -> Verb:
        for decorator in reversed(decorators):
            verb = decorator(verb)
        return verb

    return apply


def numbers(text: str, flag: str) -> list[float]:
    try:
        return [float(word) for word in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number or a list of numbers", param_hint=flag) from None


def assignments(items: Iterable[str], flag: str) -> dict[str, Any]:
    """NAME=VALUE or NAME=V1,V2; a bare NAME gives None."""
    pairs = [item.rpartition("=")[::2] if "=" in item else (item, None) for item in items]
    values = {name: None if text is None else numbers(text, flag) for name, text in pairs}
    return {name: value[0] if value and len(value) == 1 else value for name, value in values.items()}


def comma_separated(_: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else numbers(text, option.opts[0])


card_flags = flags(
    click.option("--mass", type=float, help="The value of $MASS in a datacard."),
    click.option("--map", "--PO", "maps", multiple=True, help="A multiSignalModel map: '.*/ggH:r_ggH[1,0,10]'."),
    click.option("--keyword", "keywords", multiple=True, metavar="WORD=VALUE", help="Another $WORD of a datacard."),
)


def load(source: str, **options: Any) -> Any:
    if source == "-" and sys.stdin.isatty():
        raise click.UsageError("Give an INPUT file, or pipe one in.")
    keywords = dict(item.partition("=")[::2] for item in options.pop("keywords", ()))
    return templfit.load(source, keywords=keywords, **options)


def takes_workspace(verb: Verb, measurement_flag: bool = True) -> Verb:
    """Gives the verb a ``workspace``."""

    @flags(
        click.argument("source", metavar="INPUT", default="-"),
        click.option("-p", "--patch", "patches", multiple=True, metavar="FILE", help="A JSON patch to apply."),
        *[click.option("--measurement", help="The measurement to use; by default the first.")] * measurement_flag,
        card_flags,
    )
    @wraps(verb)
    def wrapped(source: str, **rest: Any) -> Any:
        options = {key: rest.pop(key, None) for key in ("patches", "measurement", "mass", "maps", "keywords")}
        return verb(workspace=load(source, **options), **rest)

    return wrapped


def takes_fit_options(verb: Verb) -> Verb:
    """Gives the verb a ``workspace`` and the ``options`` of every inference function."""

    @flags(
        takes_workspace,
        click.option("--poi", help="The parameter of interest, instead of the measurement's."),
        click.option("--fix", multiple=True, metavar="NAME[=VALUE]", help="Hold a parameter, group or pattern."),
        click.option("--optimizer", type=click.Choice(["newton", "minuit", "scipy"]), default="newton", metavar="[newton|minuit]"),
        click.option("--restarts", type=click.IntRange(0), default=0, help="Also start each fit from N scattered points."),
        click.option("--backend", hidden=True),
        click.option("--optconf", multiple=True, hidden=True),
    )
    @wraps(verb)
    def wrapped(poi: str | None, fix: list[str], optimizer: str, restarts: int, backend: str, optconf: list[str], **rest: Any) -> Any:
        if optconf:
            announce(["--optconf is ignored: fits always run until their convergence is checked"])
        optimizer = "newton" if optimizer == "scipy" else optimizer  # pyhf's name for its default
        return verb(options={"poi": poi, "fixed": assignments(fix, "--fix"), "optimizer": optimizer, "restarts": restarts}, **rest)

    return wrapped


def check_output(path: str | None) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    if path in (None, "-") or path is None:
        return
    if not os.path.isdir(os.path.dirname(path) or ".") or os.path.isdir(path):
        raise InputError(f"{path}: cannot be written: {'it is a folder' if os.path.isdir(path) else 'no such folder'}")
    given = click.get_current_context().params
    inputs = [given.get("source"), given.get("patchset"), *given.get("sources", ()), *given.get("patches", ())]
    if os.path.isfile(path) and any(item and os.path.isfile(item) and os.path.samefile(item, path) for item in inputs):
        raise InputError(f"{path}: this is an input, and is not overwritten")


def write_json(document: Any, path: str | None) -> None:
    from templfit.base import files, jsontext

    if path in (None, "-") or path is None:
        click.echo(jsontext.pretty(document))
    else:
        files.write_text(path, jsontext.pretty(document) + "\n")


output_flag = click.option("-o", "--output-file", metavar="FILE", help="Write the JSON here.")


def prints_result(verb: Verb) -> Verb:
    """Shows or saves the result that the verb returns."""

    @flags(output_flag, click.option("--json", "as_json", is_flag=True, help="Print JSON on a terminal too."))
    @wraps(verb)
    def wrapped(output_file: str | None, as_json: bool, **rest: Any) -> int:
        check_output(output_file)
        result = verb(**rest)
        for message in result.warnings:
            warnings.warn(message, TemplfitWarning, stacklevel=1)
        as_table = sys.stdout.isatty() and not as_json
        if output_file or not as_table:
            write_json(result.to_dict(), output_file)
        if as_table:
            click.echo(result.text())
        return int(getattr(result, "failures", 0) > 0)

    return wrapped


def writes_document(verb: Verb) -> Verb:
    """Prints or saves the workspace, or other JSON document, that the verb returns."""

    @output_flag
    @wraps(verb)
    def wrapped(output_file: str | None, **rest: Any) -> None:
        check_output(output_file)
        document = verb(**rest)
        write_json(document.to_dict() if hasattr(document, "to_dict") else document, output_file)

    return wrapped


def _shard(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is not None and not re.fullmatch(r"\d{1,9}/\d{1,9}", text):
        raise click.BadParameter("write it as I/N, such as 3/10")
    return None if text is None else tuple(map(int, text.split("/")))


worker_flags = flags(
    click.option("--workers", type=click.IntRange(1), help="The number of processes; by default all cores for long runs."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler."),
)
batch_flags = flags(
    click.option("--shard", metavar="I/N", callback=_shard, help="Do only part I of N; join the parts with 'merge'."),
    click.option("--checkpoint", metavar="FILE", help="Keep finished work here, and resume from it."),
)
