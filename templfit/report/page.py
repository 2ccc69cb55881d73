"""Filling the page's template with tables and figures."""

from collections import Counter
from pathlib import Path
from typing import Unpack

from templfit.base.cores import usable_cores
from templfit.base.errors import counted, located
from templfit.base.files import PathLike, write_text
from templfit.base.parallel import Workers
from templfit.base.suffixes import check_suffix
from templfit.edit.lint import GRAVE_KINDS
from templfit.infer.settings import FIGURE_KEYS
from templfit.infer.survey import Survey
from templfit.plot.canvas import Look, check_look
from templfit.plot.layers import check_colours
from templfit.report.numbers import headlines, remark_on_impacts, remarks_on_data
from templfit.report.pictures import Picture, Wanted, picture, wanted_pictures
from templfit.report.problems import sources_text, troubles
from templfit.report.selection import select_yields
from templfit.report.texts import Texts, template, texts
from templfit.version import __version__

_UNSHOWN = ("optimizer", "method", *FIGURE_KEYS)  # settings


def _part(shared: tuple[Survey, Look], wanted: Wanted | None) -> Picture | Texts | None:
    """A figure, or without one the texts."""
    survey, look = shared
    return texts(survey) if wanted is None else picture(survey, wanted, look)


def html(survey: Survey, *, workers: int | None = None, **look: Unpack[Look]) -> str:
    """The page. It needs no network and runs one script, for the search. ``look`` goes to the figures."""
    check_look(look)
    workspace = survey.workspace
    with located(f"{workspace.source}: figures"):
        check_colours(workspace.figures.colours or {})
    title = Path(workspace.source).name  # The page is for passing on, so it shows no folders.
    parameter_count = sum(item.size for item in workspace.declared.sets.values())
    # The fit may hold more than the caller asked for.
    chosen = survey.results.get("pre-fit yields") or survey.results.get("fit")
    settings = chosen.settings if chosen else {}
    selection = select_yields(survey)
    with Workers((survey, look), usable_cores() if workers is None else workers) as pool:
        long_texts, *figures = pool.map(_part, [None, *wanted_pictures(survey, selection)])
    return template("page.html").render(
        title=title,
        extent=f"{workspace.extent()}, {counted(parameter_count, 'parameter')}",
        version=__version__,
        settings={key: value for key, value in settings.items() if value and key not in _UNSHOWN},
        headlines=list(headlines(survey)),
        failures={name: cause.replace(workspace.source, title) for name, cause in survey.failures.items()},
        remarks=list(remarks_on_data(survey)),
        troubles=list(troubles(survey)),
        warnings={
            text.replace(workspace.source, title): sources_text(names, survey.results)
            for text, names in survey.warning_sources.items()
        },
        is_expected="expected fit" in survey.results,
        remark_on_impacts=remark_on_impacts(survey),
        figures=[figure for figure in figures if figure],
        left_out=selection.remark,
        texts=long_texts,
        grave_findings=Counter(item.kind for item in survey.findings.findings if item.kind in GRAVE_KINDS),
    )


def save(survey: Survey, path: PathLike, *, workers: int | None = None, **look: Unpack[Look]) -> None:
    """Write the page to a file."""
    check_suffix(path, "HTML")
    write_text(path, html(survey, workers=workers, **look))
