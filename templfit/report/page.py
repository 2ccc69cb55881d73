"""Filling the page's template with tables and figures."""

from collections import Counter
from pathlib import Path
from typing import Unpack

import jinja2

from templfit.base.errors import located
from templfit.base.files import PathLike, write_text
from templfit.base.suffixes import check_suffix
from templfit.base.tables import cell
from templfit.edit.lint import GRAVE_KINDS
from templfit.infer.settings import FIGURE_KEYS
from templfit.infer.survey import Survey
from templfit.plot.canvas import Look, check_look
from templfit.plot.layers import check_colours
from templfit.report import structure
from templfit.report.numbers import headlines, parameter_table, yield_tables
from templfit.report.pictures import pictures
from templfit.report.selection import select_yields
from templfit.version import __version__

MAX_ROWS = 5000  # of a table
_MOST_FINDING_GROUPS = 50  # of one kind


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("templfit.report", ""), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["cell"] = cell
    return environment.get_template("page.html")


def html(survey: Survey, *, workers: int | None = None, **look: Unpack[Look]) -> str:
    """The page. It needs no network and runs one script, for the search. ``look`` goes to the figures."""
    check_look(look)
    workspace = survey.workspace
    with located(f"{workspace.source}: figures"):
        check_colours(workspace.figures.colours or {})
    title = Path(workspace.source).name  # The page is for passing on, so it shows no folders.
    parameter_count = sum(item.size for item in workspace.declared.sets.values())
    settings = survey.results["fit"].settings if "fit" in survey.results else {}
    selection = select_yields(survey)
    return _template().render(
        title=title,
        extent=f"{workspace.extent()}, {parameter_count} parameters",
        digest=workspace.digest(),
        version=__version__,
        settings={key: value for key, value in settings.items() if value and key not in ("optimizer", *FIGURE_KEYS)},
        headlines=list(headlines(survey)),
        failures={name: cause.replace(workspace.source, title) for name, cause in survey.failures.items()},
        warnings={text.replace(workspace.source, title): names for text, names in survey.warning_sources.items()},
        figures=pictures(survey, selection, workers, look),
        left_out=selection.remark,
        diagram=structure.diagram(workspace),
        matrices=structure.matrices(workspace),
        parameters=parameter_table(survey),
        yields=yield_tables(survey),
        findings=list(survey.findings.tables_by_kind(_MOST_FINDING_GROUPS)),
        grave_findings=Counter(item.kind for item in survey.findings.findings if item.kind in GRAVE_KINDS),
        most_rows=MAX_ROWS,
    )


def save(survey: Survey, path: PathLike, *, workers: int | None = None, **look: Unpack[Look]) -> None:
    """Write the page to a file."""
    check_suffix(path, "HTML")
    write_text(path, html(survey, workers=workers, **look))
