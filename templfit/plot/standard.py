"""The standard figure of each result, and saving figures."""

import io
from collections.abc import Callable, Mapping
from inspect import signature
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from templfit.base.arguments import checked
from templfit.base.errors import InputError, choose, listing
from templfit.base.files import PathLike, write_together
from templfit.plot import bands, distributions, parameters, posteriors, projections, scans, stacks
from templfit.plot.canvas import Look, settings
from templfit.workspace.workspace import Workspace

FORMATS = ("pdf", "png", "svg")
_FUNCTIONS: tuple[Callable[..., Figure], ...] = (
    *(stacks.stack, stacks.summary, stacks.templates, projections.projection),
    *(parameters.pulls, parameters.impacts, parameters.correlations, parameters.forest),
    *(bands.limit, bands.limits, bands.exclusion, bands.lep, scans.scan, scans.belt, posteriors.posterior),
    *(distributions.statistic, distributions.local_significance, distributions.study),
)
FIGURES = {function.__name__: checked(function) for function in _FUNCTIONS}
_STANDARD = {
    **dict.fromkeys(("cls", "significance", "statistic", "gof", "toy cls", "toy significance", "toy gof"), "statistic"),
    **dict.fromkeys(("compatibility", "interval", "derived"), "forest"),
    "toy limit": "limit",
    "feldman-cousins": "belt",
    "global significance": "local_significance",
    "simplified": "correlations",
}
_MOST_STACKS = 12
_UNDATED: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": None}


def _standard(result: Any, options: Mapping[str, Any]) -> str:
    if isinstance(result, Workspace):
        return "templates"
    if isinstance(result, Mapping) or getattr(result, "kind", "") == "patchset":
        places = (
            [np.ravel(key).tolist() for key in result]
            if isinstance(result, Mapping)
            else [own["values"] for own in result.points]
        )
        if sum(len(set(column)) > 1 for column in zip(*places, strict=False)) > 1:
            return "exclusion"
        first = next(iter(result.values()), None) if isinstance(result, Mapping) else result
        used = getattr(first, "settings", {})
        return (
            "lep"
            if used.get("test_stat") == "lep" and "cl" not in used and used.get("compute") != "limit"
            else "limits"
        )
    kind = choose(
        "kind of result", getattr(result, "kind", type(result).__name__), {*_STANDARD, *FIGURES, "yields", "fit"}
    )
    if kind == "yields":
        counting = len(result.channels) > 1 and all(len(channel["data"]) == 1 for channel in result.channels)
        return "summary" if (counting or len(result.channels) > _MOST_STACKS) and "channels" not in options else "stack"
    if kind == "fit":
        return "pulls" if result.prefit or len(result.saved_positions()) < 2 else "correlations"
    return _STANDARD.get(kind, kind)


def draw(result: Any, kind: str | None = None, **options: Any) -> Figure:
    """The standard figure of a result, or the one that ``kind`` names. ``options`` go to its function."""
    kind = choose("figure", kind or _standard(result, options), FIGURES)
    known = [*list(signature(FIGURES[kind]).parameters)[1:-1], *Look.__annotations__]
    for key in options.keys() - set(known):
        raise InputError(f"the figure {kind!r} has no option {key!r}, only {listing(known, 12)}")
    if kind == "templates" and not isinstance(result, Workspace):
        raise InputError("templates are drawn from a model, not from a result")
    return FIGURES[kind](result, **options)


def file_format(path: PathLike) -> str:
    if (suffix := Path(path).suffix[1:].lower()) not in FORMATS:
        raise InputError(f"{path}: the name of a figure must end in .pdf, .png or .svg")
    return suffix


def render(figure: Figure, kind: str) -> bytes:
    """The bytes of a file, which are the same on every run."""
    with matplotlib.rc_context(settings("plain")), np.errstate(all="ignore"):
        try:
            figure.savefig(stream := io.BytesIO(), format=kind, metadata=_UNDATED[kind])
        except ValueError as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(
                f"the figure cannot be drawn; is the mathematics of a label or caption wrong? {cause}"
            ) from None
    return stream.getvalue()


def save(result: Any, path: PathLike, kind: str | None = None, **options: Any) -> None:
    """Write a figure, or that of a result, as PDF, PNG or SVG."""
    suffix = file_format(path)
    if isinstance(result, Figure) and (kind or options):
        raise InputError(f"{min(options, default='kind')!r} cannot be applied to a figure that is already drawn")
    content = render(result if isinstance(result, Figure) else draw(result, kind, **options), suffix)
    write_together({Path(path): lambda draft: draft.write_bytes(content)})
