"""The flags that say where a verb's outcome goes, and writing it there."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from functools import wraps
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

import click

import templfit
from templfit.base.errors import InputError, announce
from templfit.cli.flags import Flags, Verb, comma_separated, given, names_in_order, texts_by_name

if TYPE_CHECKING:
    from templfit.plot.canvas import Look

_OUTPUT_FLAGS = ("output_file", "report", "checkpoint", "plot")
_TABLE_CONTENTS = {"text": "plain text", "markdown": "Markdown", "latex": "LaTeX", "csv": "CSV"}


class Showable(Protocol):
    """A result, or the outcome of a check or a comparison."""

    @property
    def warnings(self) -> tuple[str, ...]: ...

    def text(self) -> str: ...

    def to_dict(self) -> Mapping[str, object]: ...


class WithTable(NamedTuple):
    """A result, and a table to write in place of its JSON."""

    result: Showable
    table: str


output_flag = click.option("-o", "--output-file", metavar="FILE", help="Write the JSON here.")
look_flags = Flags(
    click.option(
        "--style", type=click.Choice(["plain", "ATLAS", "CMS", "LHCb"], case_sensitive=False), help="Of figures."
    ),
    click.option("--caption", help="Text after the experiment's name, such as Internal."),
    click.option("--energy", type=float, metavar="TEV", help="For the experiment's label."),
    click.option("--luminosity", type=float, metavar="PER_FB", help="For the experiment's label."),
    click.option(
        "--label",
        "labels",
        multiple=True,
        callback=texts_by_name,
        metavar="NAME=TEXT",
        help="Show a name so in figures.",
    ),
)
_LOOK_NAMES = ("style", "caption", "energy", "luminosity", "labels")
stack_flags = Flags(
    click.option("--log/--linear", default=None, help="The vertical scale of a figure."),
    click.option("--per-width", type=float, help="Draw events per this width of the axis; 0 for per bin."),
    click.option("--y-range", callback=comma_separated, metavar="LOW,HIGH", help="Of the main panel of a stack."),
    click.option("--ratio-range", callback=comma_separated, metavar="LOW,HIGH", help="Of the ratio below a stack."),
    click.option(
        "--colour",
        "colours",
        multiple=True,
        callback=texts_by_name,
        metavar="NAME=COLOUR",
        help="Of a sample or group.",
    ),
    click.option("--order", callback=names_in_order, metavar="A,B,...", help="Of the stack, from the top."),
    click.option("--overlay-signal/--stack-signal", default=None, help="Draw signals as lines, or in the stack."),
    click.option(
        "--nominal-signal/--fitted-signal", default=None, help="Overlay signals at their size before any fit."
    ),
    click.option("--signal-scale", type=float, help="A factor on overlaid signals."),
)
_STACK_NAMES = (
    "log",
    "per_width",
    "y_range",
    "ratio_range",
    "colours",
    "order",
    "overlay_signal",
    "nominal_signal",
    "signal_scale",
)
_result_flags = Flags(
    output_flag, click.option("--json", "as_json", is_flag=True, help="Print JSON on a terminal too.")
)
_plot_flags = Flags(click.option("--plot", metavar="FILE", help="Draw the result as .pdf, .png or .svg."), look_flags)


def taken_look(flags: dict[str, object]) -> Look:
    """Removes the ``look_flags``, and returns those that were given."""
    return cast("Look", given({name: flags.pop(name, None) for name in _LOOK_NAMES}))


def check_output(path: str | None, content: str | None = "JSON") -> None:
    """Refuse, before any work, an output that cannot be written, or whose name promises other content."""
    from templfit.base.suffixes import check_suffix

    if path is None or path == "-":
        return
    if content is not None:
        check_suffix(path, content)
    if not path or os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise InputError(f"{path!r} cannot be written: it must name a file in a folder that exists")
    flags = click.get_current_context().params
    outputs = [os.path.realpath(flags[name]) for name in _OUTPUT_FLAGS if flags.get(name)]
    if len(set(outputs)) < len(outputs):
        raise InputError(f"{path}: two outputs cannot go to one file")


def check_figure_output(path: str) -> None:
    from templfit.plot.standard import file_format

    check_output(path, None)
    file_format(path)


def write_out(text: str, path: str | None = None) -> None:
    """To a file, or to standard output."""
    from templfit.base.files import write_text, writing

    if path is not None and path != "-":
        write_text(path, text + "\n")
        return
    if sys.stdout is None:
        raise InputError("standard output: cannot be written: it is closed")
    with writing("standard output"):
        click.echo(text)


def write_json(document: object, path: str | None) -> None:
    from templfit.base.jsontext import pretty

    write_out(pretty(document), path)


def _content() -> str:
    """What the current verb writes: JSON, unless its flags ask for a table."""
    flags = click.get_current_context().params
    if flags.get("table") or flags.get("per_bin"):
        return _TABLE_CONTENTS[flags.get("table") or "text"]
    return "JSON"


def _write_result(result: Showable, output_file: str | None, as_json: bool) -> None:
    shows_text = sys.stdout is not None and sys.stdout.isatty() and not as_json
    if output_file or not shows_text:
        # The readers' warnings are issued before there is a result to hold them.
        issued: list[str] = click.get_current_context().obj
        warnings = list(dict.fromkeys([*result.warnings, *issued]))
        write_json({**result.to_dict(), "warnings": warnings}, output_file)
    if shows_text:
        write_out(result.text())


def _showing(verb: Verb[Showable | WithTable]) -> Verb[int]:
    @wraps(verb)
    def with_output(
        output_file: str | None,
        as_json: bool,
        plot: str | None = None,
        **rest: object,
    ) -> int:
        figure_options = {**taken_look(rest), **given({name: rest.pop(name, None) for name in _STACK_NAMES})}
        check_output(output_file, _content())
        if plot is not None:
            check_figure_output(plot)
        outcome = verb(**rest)
        result = outcome.result if isinstance(outcome, WithTable) else outcome
        announce(result.warnings)
        if isinstance(outcome, WithTable):
            write_out(outcome.table, output_file)
        else:
            _write_result(result, output_file, as_json)
        if plot is not None:
            templfit.plot.save(result, plot, None, **figure_options)
        has_failed_points = getattr(result, "failures", 0) > 0  # as a patchset's result can
        return 1 if has_failed_points else 0

    return with_output


def prints_result(verb: Verb[Showable]) -> Verb[int]:
    """Shows or saves the result that the verb returns, and gives the exit status."""
    return _result_flags(_showing(verb))


def prints_and_plots(verb: Verb[Showable | WithTable]) -> Verb[int]:
    """The same, with flags to draw it."""
    return Flags(_result_flags, _plot_flags)(_showing(verb))


def writes_document(verb: Verb[object]) -> Verb[None]:
    """Prints or saves the workspace, or other JSON document, that the verb returns."""

    @output_flag
    @wraps(verb)
    def with_output(output_file: str | None, **rest: object) -> None:
        check_output(output_file)
        document = verb(**rest)
        write_json(document.to_dict() if hasattr(document, "to_dict") else document, output_file)

    return with_output
