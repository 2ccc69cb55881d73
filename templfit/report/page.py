"""Filling the page's template with tables and figures."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Unpack

import jinja2
import numpy as np

from templfit.base.errors import InputError
from templfit.base.files import PathLike, write_text
from templfit.base.jsontext import Document
from templfit.base.parallel import Workers
from templfit.base.suffixes import check_suffix
from templfit.base.tables import Table, cell, with_error
from templfit.infer.survey import Survey
from templfit.plot.canvas import Look, check_look
from templfit.plot.standard import draw, render
from templfit.report import structure
from templfit.version import __version__

MAX_ROWS, MAX_CHANNELS = 5000, 48  # of a table; with figures of their own
Task = tuple[str, str, str, Document]  # the section, the result, the figure and its options


def _tasks(survey: Survey) -> Iterator[Task]:
    results, channels = survey.results, survey.workspace.channels
    stages = [name for name in ("pre-fit yields", "post-fit yields") if name in results]
    yield from (("yields", name, "summary", {}) for name in stages if len(channels) > 1)
    for channel in [channel for channel in channels if channel.bins > 1 or len(channels) == 1][:MAX_CHANNELS]:
        yield from (("yields", name, "stack", {"channels": channel.name}) for name in stages)
    panels = results["projections"].panels if "projections" in results else ()
    for name in list(dict.fromkeys(panel["channel"] for panel in panels))[:MAX_CHANNELS]:
        yield "yields", "projections", "projection", {"channels": name}
    yield from (
        ("parameters", "fit", kind, {})
        for kind in ("pulls", "correlations")
        if "fit" in results and (results["fit"].prefit or kind != "pulls")
    )
    yield from (("poi", name, name, {}) for name in ("impacts", "scan", "limit") if name in results)
    yield "structure", "workspace", "templates", {"most": 4}


def _figure(shared: tuple[Survey, Look], task: Task) -> Document | None:
    (survey, look), (section, name, kind, options) = shared, task
    try:
        figure = draw(survey.results.get(name, survey.workspace), kind, **options, **look)
    except InputError:
        return None  # There is nothing of this kind to show.
    return {
        "section": section,
        "description": " ".join([kind, "of", name, *map(str, options.values())]),
        "width": round(80 * figure.get_figwidth()),
        "content": base64.b64encode(render(figure, "svg")).decode(),
    }


def _parameters(survey: Survey) -> Table:
    fit, rows = survey.results.get("fit"), []
    impacts = {item.name: item for item in survey.results["impacts"].impacts} if "impacts" in survey.results else {}
    remarks = fit.remarks() if fit else {}
    sets = sorted(
        survey.workspace.declared.sets.values(), key=lambda item: (item.name not in survey.workspace.pois, item.per_bin)
    )
    for item, label in ((own, key) for own in sets for key in own.labels):
        value, error = (fit.values[label], fit.errors[label]) if fit else (np.nan, np.nan)
        centre, width = fit.prefit.get(label, (np.nan, np.nan)) if fit else (np.nan, np.nan)
        numbers = value, error, (value - centre) / width, *(impacts[label][1:3] if label in impacts else [np.nan] * 2)
        rows.append(
            [
                label,
                ", ".join(item.types),
                item.constraint,
                *(float(f"{own:.4g}") * (not abs(own) < 1e-15) for own in numbers),
                remarks.get(label, ""),
            ]
        )
    return Table(
        "Parameters", ["name", "type", "constraint", "value", "error", "pull", "impact up", "impact down", ""], rows
    )


def _headlines(survey: Survey) -> Iterator[tuple[str, str]]:
    results = survey.results
    used = results["fit"].settings if "fit" in results else {}
    partly = ", without blinded or masked bins" * bool(
        used.get("mask") or (used.get("blind") and used["data"] == "observed")
    )
    for name in results["fit"].pois[:6] if "fit" in results else ():
        value, error = results["fit"].values[name], results["fit"].errors[name]
        yield name + partly * (not np.isnan(value)), "blinded" if np.isnan(value) else with_error(value, error)
    if limit := results.get("limit"):
        if limit.expected_only:
            yield "expected limit at 95% CL", f"{limit.expected[2]:.3g}"
        else:
            yield "limit at 95% CL" + partly, f"{limit.observed:.3g} ({limit.expected[2]:.3g} expected)"
    if significance := results.get("significance"):
        if significance.expected_only:
            yield "expected significance", f"{significance.z_expected:.2f} sigma"
        else:
            yield "significance" + partly, f"{significance.z:.2f} sigma"
    if (goodness := results.get("goodness of fit")) and goodness.ndof > 0:
        yield "goodness of fit" + partly, f"p = {goodness.p_value:.2g}"


def html(survey: Survey, *, workers: int | None = None, **look: Unpack[Look]) -> str:
    """The page. It needs no network and runs one script, for the search. ``look`` goes to the figures."""
    check_look(look)
    with Workers((survey, look), workers) as pool:
        figures = [figure for figure in pool.map(_figure, list(_tasks(survey))) if figure]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["cell"], results, workspace = cell, survey.results, survey.workspace
    title = Path(workspace.source).name  # The page is for passing on, so it shows no folders.
    return environment.get_template("page.html").render(
        title=title,
        extent=f"{workspace.extent()}, {sum(item.size for item in workspace.declared.sets.values())} parameters",
        digest=workspace.digest(),
        version=__version__,
        settings={key: value for key, value in results["fit"].settings.items() if value and key != "optimizer"}
        if "fit" in results
        else {},
        headlines=list(_headlines(survey)),
        failures={name: cause.replace(workspace.source, title) for name, cause in survey.failures.items()},
        warnings=[own.replace(workspace.source, title) for own in survey.warnings],
        figures=figures,
        diagram=structure.diagram(workspace),
        matrices=structure.matrices(workspace),
        parameters=_parameters(survey),
        yields={
            name: list(results[name].tables()) for name in ("post-fit yields", "pre-fit yields") if name in results
        },
        findings=Table("Findings", ["kind", "where", "what"], survey.findings.findings),
        most_rows=MAX_ROWS,
    )


def save(survey: Survey, path: PathLike, *, workers: int | None = None, **look: Unpack[Look]) -> None:
    check_suffix(path, "HTML")
    write_text(path, html(survey, workers=workers, **look))
