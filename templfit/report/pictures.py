"""The figures of the page."""

import base64
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from templfit.base.errors import InputError
from templfit.infer.survey import Survey
from templfit.plot.canvas import Look
from templfit.plot.layers import signal_samples
from templfit.plot.standard import draw
from templfit.report.rendering import render_once
from templfit.report.selection import Selection

_MOST_PROJECTIONS = 48  # channels
_MOST_PULLS = 160  # More are too small to read at the width of the page.
_MOST_TEMPLATES = 4
_MOST_VECTOR_BINS = 500  # With more, a figure is several times smaller as PNG.
_PIXELS_PER_INCH = 80
_DESCRIPTIONS = {
    "templates": "Templates of the largest variations",
    "pulls": "Pulls and constraints of the parameters",
    "correlations": "Correlations of the parameters",
    "summary": "Data and {result} of all channels",
    "stack": "Data and {result} of channel {channels}",
    "projection": "Data and fitted pdf of channel {channels}",
    "impacts": "Ranking of the impacts on the parameter of interest",
    "scan": "Likelihood scan of the parameter of interest",
    "limit": "Upper limit on the parameter of interest",
}


class Picture(NamedTuple):
    section: str
    description: str
    width: int
    media_type: str
    content: str  # in base64


class Wanted(NamedTuple):
    section: str
    result: str  # its name in the survey, or "workspace"
    figure: str
    options: Mapping[str, str | int]
    is_dense: bool = False


def wanted_pictures(survey: Survey, selection: Selection) -> Iterator[Wanted]:
    """The slow ones come first, so that the workers end together."""
    results = survey.results
    is_dense = any(channel.bins > _MOST_VECTOR_BINS for channel in survey.workspace.channels)
    yield Wanted("structure", "workspace", "templates", {"most": 1 if is_dense else _MOST_TEMPLATES}, is_dense)
    if "fit" in results:
        if results["fit"].prefit:
            yield Wanted("parameters", "fit", "pulls", {"most": _MOST_PULLS})
        yield Wanted("parameters", "fit", "correlations", {})
    yield from _wanted_yields(survey, selection)
    if "projections" in results:
        channels = dict.fromkeys(panel["channel"] for panel in results["projections"].panels)
        for channel in list(channels)[:_MOST_PROJECTIONS]:
            yield Wanted("yields", "projections", "projection", {"channels": channel})
    for name in ("impacts", "scan", "limit"):
        if name in results:
            yield Wanted("poi", name, name, {})


def _wanted_yields(survey: Survey, selection: Selection) -> Iterator[Wanted]:
    bins = {channel.name: channel.bins for channel in survey.workspace.channels}
    options = {stage: _signal_options(survey, stage) for stage in selection.stages}
    if len(bins) > 1:
        for stage in selection.stages:
            yield Wanted("yields", stage, "summary", options[stage])
    for name in selection.channels:
        for stage in selection.stages:
            is_dense = bins[name] > _MOST_VECTOR_BINS
            yield Wanted("yields", stage, "stack", {"channels": name, **options[stage]}, is_dense)


def _signal_options(survey: Survey, stage: str) -> dict[str, bool]:
    """A background-only fit has no signal of its own, so the nominal one is drawn over it."""
    if stage == "post-fit yields" and survey.held_pois and signal_samples(survey.results["post-fit yields"]):
        return {"nominal_signal": True}
    return {}


def picture(survey: Survey, wanted: Wanted, look: Look) -> Picture | None:
    shown = survey.results.get(wanted.result, survey.workspace)
    try:
        figure = draw(shown, wanted.figure, **wanted.options, **look)
    except InputError:
        return None  # There is nothing of this kind to show.
    return Picture(
        section=wanted.section,
        description=_DESCRIPTIONS[wanted.figure].format(result=wanted.result, **wanted.options),
        width=round(_PIXELS_PER_INCH * figure.get_figwidth()),
        media_type="image/png" if wanted.is_dense else "image/svg+xml",
        content=base64.b64encode(render_once(figure, "png" if wanted.is_dense else "svg")).decode(),
    )
