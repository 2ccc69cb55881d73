"""Verbs that draw."""

import os
from typing import Any

import click

import templfit
from templfit.base.errors import listing, located
from templfit.cli.fitting import takes_model
from templfit.cli.options import card_flags, check_output, comma_separated, load, look_flags, take_look, write_out

verbs = click.Group()


@verbs.command()
@click.argument("sources", metavar="RESULTS...", nargs=-1, required=True)
@click.option("-o", "--output-file", metavar="FILE", help="A .pdf, .png or .svg file; by default RESULT.pdf.")
@click.option("--kind", help="Another figure than the standard one, such as correlations, stack, summary or lep.")
@click.option("--values", callback=comma_separated, help="The mass of each of several results.")
@click.option("-c", "--channel", "channels", multiple=True, help="A channel to show. Names may have wildcards.")
@click.option("--parameter", "parameters", multiple=True, help="A parameter to show.")
@click.option("-m", "--modifier", "modifiers", multiple=True, help="For a model: a variation to show.")
@click.option("-s", "--sample", "samples", multiple=True, help="For a model: a sample to show.")
@click.option("-p", "--patch", "patches", multiple=True, metavar="FILE", help="For a model: a JSON patch to apply.")
@click.option("--most", type=int, help="How many parameters or variations to show.")
@click.option("--log/--linear", default=None, help="The vertical scale.")
@look_flags
@card_flags
def plot(
    sources: list[str], output_file: str | None, kind: str | None, values: list[float] | None, **rest: Any
) -> None:
    """Draw a saved result; several limits against their masses; or the templates of a model.

    Example: templfit plot fit.json --kind correlations -o correlations.png
    """
    from templfit.formats.sources import read_source
    from templfit.infer.result import result_from

    look, reading = take_look(rest), {key: rest.pop(key) for key in ("mass", "maps", "keywords")}
    if len(set(values or [0])) != len(sources) or len(values or [0]) != len(sources):
        raise click.UsageError("Several results need --values, with a different mass for each.")
    if output_file is None and sources[0] == "-":
        raise click.UsageError("Name the figure with --output-file.")
    output_file = output_file or os.path.splitext(sources[0].removesuffix(".gz"))[0] + ".pdf"
    check_output(output_file, None)
    shown, patches = [], rest.pop("patches")
    for source in sources:
        document, name = read_source(source, **reading)
        is_result = isinstance(document, dict) and "result" in document
        shown.append(
            result_from(document, name)
            if is_result
            else load(document if source == "-" else source, patches=patches, **reading)
        )
    options = {key: value for key, value in rest.items() if value not in (None, ())}
    templfit.plot.standard.file_format(output_file)
    with located(listing(sources)):
        figure = templfit.plot.draw(
            dict(zip(values, shown, strict=True)) if values else shown[0], kind, **options, **look
        )
    templfit.plot.save(figure, output_file)


@verbs.command()
@click.option("-o", "--output-file", metavar="PAGE.html", default="report.html", help="By default report.html.")
@look_flags
@takes_model
@click.option("--workers", type=click.IntRange(1), help="The processes that draw; by default all cores.")
def report(model: Any, output_file: str, workers: int | None = None, **options: Any) -> int:
    """Write one page, which needs no network, to browse the model and its fit.

    Example: templfit report workspace.json -o page.html
    """
    check_output(output_file, "HTML")
    look, _ = take_look(options), options.pop("progress")
    survey = templfit.survey(model, **options)
    write_out(templfit.report.html(survey, workers=workers, **look), output_file)
    for name, cause in survey.failures.items():
        click.echo(f"{'error' if name == 'fit' else 'warning'}: the report has no {name}: {cause}", err=True)
    return int("fit" in survey.failures)
