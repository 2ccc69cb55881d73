"""The figures of the page."""

import base64
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from templfit.base.errors import InputError
from templfit.base.parallel import Workers
from templfit.infer.survey import Survey
from templfit.plot.canvas import Look
from templfit.plot.standard import draw, render

MAX_CHANNELS = 48  # with figures of their own
_PIXELS_PER_INCH = 80


class Picture(NamedTuple):
    section: str
    description: str
    width: int
    content: str  # SVG, in base64


class _Wanted(NamedTuple):
    section: str
    result: str  # its name in the survey, or "workspace"
    figure: str
    options: Mapping[str, str | int]


def pictures(survey: Survey, workers: int | None, look: Look) -> list[Picture]:
    with Workers((survey, look), workers) as pool:
        return [picture for picture in pool.map(_picture, list(_wanted(survey))) if picture]


def _wanted(survey: Survey) -> Iterator[_Wanted]:
    results = survey.results
    yield from _wanted_yields(survey)
    if "projections" in results:
        channels = dict.fromkeys(panel["channel"] for panel in results["projections"].panels)
        for channel in list(channels)[:MAX_CHANNELS]:
            yield _Wanted("yields", "projections", "projection", {"channels": channel})
    if "fit" in results:
        if results["fit"].prefit:
            yield _Wanted("parameters", "fit", "pulls", {})
        yield _Wanted("parameters", "fit", "correlations", {})
    for name in ("impacts", "scan", "limit"):
        if name in results:
            yield _Wanted("poi", name, name, {})
    yield _Wanted("structure", "workspace", "templates", {"most": 4})


def _wanted_yields(survey: Survey) -> Iterator[_Wanted]:
    channels = survey.workspace.channels
    stages = [name for name in ("pre-fit yields", "post-fit yields") if name in survey.results]
    if len(channels) > 1:
        for stage in stages:
            yield _Wanted("yields", stage, "summary", {})
        channels = tuple(channel for channel in channels if channel.bins > 1)  # The summary shows all of the others.
    for channel in channels[:MAX_CHANNELS]:
        for stage in stages:
            yield _Wanted("yields", stage, "stack", {"channels": channel.name})


def _picture(shared: tuple[Survey, Look], wanted: _Wanted) -> Picture | None:
    survey, look = shared
    shown = survey.results.get(wanted.result, survey.workspace)
    try:
        figure = draw(shown, wanted.figure, **wanted.options, **look)
    except InputError:
        return None  # There is nothing of this kind to show.
    return Picture(
        section=wanted.section,
        description=" ".join([wanted.figure, "of", wanted.result, *map(str, wanted.options.values())]),
        width=round(_PIXELS_PER_INCH * figure.get_figwidth()),
        content=base64.b64encode(render(figure, "svg")).decode(),
    )
