"""The flags that verbs share. Each decorator turns its flags into one argument of the verb."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any

import click

import templfit
from templfit.base.errors import InputError, announce
from templfit.base.files import write_text, writing
from templfit.base.suffixes import check_suffix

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


def texts(_: click.Context, __: click.Parameter, items: Iterable[str]) -> dict[str, str]:
    if bare := [item for item in items if "=" not in item]:
        raise click.BadParameter(f"{bare[0]!r} needs a name and an = in front")
    return dict(item.partition("=")[::2] for item in items)


def comma_separated(_: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else numbers(text, option.opts[0])


card_flags = flags(
    click.option("--mass", type=float, help="The value of $MASS in a datacard."),
    click.option("--map", "--PO", "maps", multiple=True, help="A multiSignalModel map: '.*/ggH:r_ggH[1,0,10]'."),
    click.option(
        "--keyword",
        "keywords",
        multiple=True,
        callback=texts,
        metavar="WORD=VALUE",
        help="Another $WORD of a datacard.",
    ),
)


part_flags = flags(
    click.option("--pdf", metavar="NAME", help="The distribution to take from an HS3 file."),
    click.option("--dataset", metavar="NAME", help="The data set to take from an HS3 file."),
)


def load(source: str, **options: Any) -> Any:
    if source == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("Give an INPUT file, or pipe one in.")
    return templfit.load(source, **options)


def takes_workspace(verb: Verb, measurement_flag: bool = True) -> Verb:
    """Gives the verb a ``workspace``."""

    @flags(
        click.argument("source", metavar="INPUT", default="-"),
        click.option("-p", "--patch", "patches", multiple=True, metavar="FILE", help="A JSON patch to apply."),
        *[click.option("--measurement", help="The measurement to use; by default the first.")] * measurement_flag,
        card_flags,
        part_flags,
    )
    @wraps(verb)
    def wrapped(source: str, **rest: Any) -> Any:
        keys = ("patches", "measurement", "mass", "maps", "keywords", "pdf", "dataset")
        options = {key: rest.pop(key, None) for key in keys}
        return verb(workspace=load(source, **options), **rest)

    return wrapped


def check_output(path: str | None, content: str | None = "JSON") -> None:
    """Refuse, before any work, an output that cannot be written, or whose name promises other content."""
    if path is None or path == "-":
        return
    if content is not None:
        check_suffix(path, content)
    if not path or os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise InputError(f"{path!r} cannot be written: it must name a file in a folder that exists")
    given = click.get_current_context().params
    outputs = [
        os.path.realpath(given[key]) for key in ("output_file", "report", "checkpoint", "plot") if given.get(key)
    ]
    if len(set(outputs)) < len(outputs):
        raise InputError(f"{path}: two outputs cannot go to one file")


def write_out(text: str, path: str | None = None) -> None:
    """To a file, or to standard output."""
    if path is not None and path != "-":
        write_text(path, text + "\n")
        return
    if sys.stdout is None:
        raise InputError("standard output: cannot be written: it is closed")
    with writing("standard output"):
        click.echo(text)


def write_json(document: Any, path: str | None) -> None:
    from templfit.base.jsontext import pretty

    write_out(pretty(document), path)


output_flag = click.option("-o", "--output-file", metavar="FILE", help="Write the JSON here.")


look_flags = flags(
    click.option(
        "--style", type=click.Choice(["plain", "ATLAS", "CMS", "LHCb"], case_sensitive=False), help="Of figures."
    ),
    click.option("--caption", help="Text above a figure, after the experiment's name."),
    click.option(
        "--label", "labels", multiple=True, callback=texts, metavar="NAME=TEXT", help="Show a name so in figures."
    ),
)


def take_look(options: dict[str, Any]) -> dict[str, Any]:
    """Removes the values of ``look_flags`` from the options, and returns those that were given."""
    return {key: value for key in ("style", "caption", "labels") if (value := options.pop(key, None)) not in (None, {})}


_TABLE_CONTENTS = {"text": "plain text", "markdown": "Markdown", "latex": "LaTeX", "csv": "CSV"}


def _content(options: dict[str, Any]) -> str:
    """What a verb writes: JSON, unless its flags ask for a table."""
    if options.get("table") or options.get("per_bin"):
        return _TABLE_CONTENTS[options.get("table") or "text"]
    return "JSON"


def prints_result(verb: Verb, plots: bool = False) -> Verb:
    """Shows or saves the result that the verb returns. Of a pair, the second is a text to show instead."""
    plot_flags = [click.option("--plot", metavar="FILE", help="Draw the result as .pdf, .png or .svg."), look_flags]

    @flags(
        output_flag,
        click.option("--json", "as_json", is_flag=True, help="Print JSON on a terminal too."),
        *plot_flags * plots,
    )
    @wraps(verb)
    def wrapped(output_file: str | None, as_json: bool, plot: str | None = None, **rest: Any) -> int:
        look = take_look(rest)
        check_output(output_file, _content(rest))
        if plot is not None:
            check_output(plot, None)
            templfit.plot.standard.file_format(plot)
        returned = verb(**rest)
        result, text = returned if isinstance(returned, tuple) else (returned, None)
        announce(result.warnings)
        as_table = sys.stdout is not None and sys.stdout.isatty() and not as_json
        if text is not None:
            write_out(text, output_file)
        elif output_file or not as_table:
            # Those of the readers are issued before there is a result to hold them.
            issued = click.get_current_context().obj
            write_json(result.to_dict() | {"warnings": list(dict.fromkeys([*result.warnings, *issued]))}, output_file)
        if as_table and text is None:
            write_out(result.text())
        if plot is not None:
            templfit.plot.save(result, plot, **look)
        return int(getattr(result, "failures", 0) > 0)

    return wrapped


prints_and_plots = partial(prints_result, plots=True)


def writes_document(verb: Verb) -> Verb:
    """Prints or saves the workspace, or other JSON document, that the verb returns."""

    @output_flag
    @wraps(verb)
    def wrapped(output_file: str | None, **rest: Any) -> None:
        check_output(output_file)
        document = verb(**rest)
        write_json(document.to_dict() if hasattr(document, "to_dict") else document, output_file)

    return wrapped
