"""Verbs that draw."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import click

import templfit
from templfit.base.errors import listing, located
from templfit.cli.fitting import FitFlags, takes_model
from templfit.cli.flags import comma_separated, given
from templfit.cli.inputs import CardFlags, PartFlags, card_flags, load, part_flags, taken_card_flags, taken_part_flags
from templfit.cli.outputs import check_figure_output, check_output, look_flags, stack_flags, taken_look, write_out

verbs = click.Group()


def _result_or_workspace(
    source: str, patches: Sequence[str], card: CardFlags, part: PartFlags
) -> templfit.Result | templfit.Workspace:
    from templfit.formats.sources import card_options, read_source
    from templfit.workspace.loading import workspace_from
    from templfit.workspace.results import result_from

    read = read_source(source, replace(card_options(**card), **part))
    if isinstance(read.content, dict) and "result" in read.content:
        result: templfit.Result = result_from(read.content, read.name)
        return result
    if source == "-":  # It cannot be read again.
        return workspace_from(read, patches)
    return load(source, patches=patches, **card, **part)


@verbs.command()
@click.argument("sources", metavar="RESULTS...", nargs=-1, required=True)
@click.option("-o", "--output-file", metavar="FILE", help="A .pdf, .png or .svg file; by default RESULT.pdf.")
@click.option("--kind", help="Another figure than the standard one, such as correlations, stack, summary or lep.")
@click.option("--values", callback=comma_separated, help="The mass of each of several results.")
@click.option("-c", "--channel", "channels", multiple=True, help="A channel to show. Names may have wildcards.")
@click.option("--parameter", "parameters", multiple=True, help="A parameter to show.")
@click.option("--poi", "pois", multiple=True, help="For impacts on several POIs: one to show.")
@click.option("-m", "--modifier", "modifiers", multiple=True, help="For a model: a variation to show.")
@click.option("-s", "--sample", "samples", multiple=True, help="For a model: a sample to show.")
@click.option("-p", "--patch", "patches", multiple=True, metavar="FILE", help="For a model: a JSON patch to apply.")
@click.option("--most", type=int, help="How many parameters or variations to show.")
@click.option("--show-prefit/--hide-prefit", default=None, help="For a ranking: the pre-fit impacts.")
@click.option("--theory", type=float, help="For a contour of limits: the relative error of the cross-section.")
@click.option(
    "--theory-results", nargs=2, metavar="DOWN UP", help="For a contour: results with the signal lowered and raised."
)
@click.option("--smoothing", type=float, help="For a contour: how much to even out MC noise; 1 is mild.")
@click.option("--show-points/--hide-points", default=None, help="For a contour: the tested points.")
@click.option("--signal-from", metavar="FILE", help="For a stack: other yields, whose signals are overlaid.")
@stack_flags
@look_flags
@card_flags
@part_flags
def plot(
    sources: Sequence[str],
    output_file: str | None,
    kind: str | None,
    values: Sequence[float] | None,
    patches: Sequence[str],
    theory_results: Sequence[str] | None,
    signal_from: str | None,
    **options: object,
) -> None:
    """Draw a saved result; several limits against their masses; or the templates of a model.

    Example: templfit plot fit.json --kind correlations -o correlations.png
    """
    masses = values or [0.0]
    if len(masses) != len(sources) or len(set(masses)) < len(masses):
        raise click.UsageError("Several results need --values, with a different mass for each.")
    if output_file is None and sources[0] == "-":
        raise click.UsageError("Name the figure with --output-file.")
    output_file = output_file or os.path.splitext(sources[0].removesuffix(".gz"))[0] + ".pdf"
    check_figure_output(output_file)
    card = taken_card_flags(options)
    part = taken_part_flags(options)
    read = [_result_or_workspace(source, patches, card, part) for source in sources]
    shown = dict(zip(masses, read, strict=True)) if values else read[0]
    if theory_results:
        options["theory_results"] = [templfit.load_result(path) for path in theory_results]
    if signal_from:
        options["signal_from"] = templfit.load_result(signal_from)
    with located(listing(sources)):
        figure = templfit.plot.draw(shown, kind, **given(options))
    templfit.plot.save(figure, output_file)


@verbs.command()
@click.option("-o", "--output-file", metavar="PAGE.html", default="report.html", help="By default report.html.")
@look_flags
@takes_model
@click.option("--workers", type=click.IntRange(1), help="The processes that draw; by default all cores.")
def report(
    model: templfit.Model,
    output_file: str,
    workers: int | None = None,
    **options: object,
) -> int:
    """Write one page, which needs no network, to browse the model and its fit.

    Example: templfit report workspace.json -o page.html
    """
    check_output(output_file, "HTML")
    look = taken_look(options)
    survey = templfit.survey(model, **cast(FitFlags, options))
    write_out(templfit.report.html(survey, workers=workers, **look), output_file)
    for name, cause in survey.failures.items():
        severity = "error" if name == "fit" else "warning"
        click.echo(f"{severity}: the report has no {name}: {cause}", err=True)
    return 1 if "fit" in survey.failures else 0
