"""The standard figure of each result, and saving figures."""

import io
from collections.abc import Callable, Container, Mapping
from inspect import signature
from pathlib import Path
from typing import get_args

import numpy as np
from matplotlib.figure import Figure

from templfit.base.arguments import checked
from templfit.base.errors import InputError, choose, listing
from templfit.base.files import PathLike, write_together
from templfit.infer.fit import FitResult
from templfit.infer.patchset import PatchsetResult
from templfit.infer.projection import project
from templfit.infer.result import Result
from templfit.infer.yields import YieldsResult
from templfit.model.declared_model import DeclaredModel
from templfit.model.pdfs.declarable import Declarable
from templfit.plot.bands import limit
from templfit.plot.breakdowns import breakdown
from templfit.plot.canvas import Look
from templfit.plot.diagrams import diagram
from templfit.plot.distributions import local_significance, statistic, study
from templfit.plot.forests import forest
from templfit.plot.grids import Results, count_coordinates, settings_of
from templfit.plot.masses import lep, limits
from templfit.plot.matrices import correlations
from templfit.plot.parameters import compared_pulls, grouped_impacts, impacts, pulls
from templfit.plot.planes import exclusion
from templfit.plot.posteriors import posterior
from templfit.plot.projections import projection
from templfit.plot.scans import belt, scan
from templfit.plot.shape_tests import shape_test
from templfit.plot.stacks import stack, summary
from templfit.plot.styles import styled
from templfit.plot.variations import templates

_FUNCTIONS: list[Callable[..., Figure]] = [
    stack,
    summary,
    templates,
    projection,
    diagram,
    pulls,
    impacts,
    grouped_impacts,
    breakdown,
    compared_pulls,
    correlations,
    forest,
    limit,
    limits,
    exclusion,
    lep,
    scan,
    belt,
    posterior,
    statistic,
    shape_test,
    local_significance,
    study,
]
FIGURES = {function.__name__: checked(function) for function in _FUNCTIONS}
_MOST_STACKS = 12
# By format, the metadata that leaves the date out.
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": None}


def _shown_classes(figure: str) -> tuple[type, ...]:
    """Those that the annotation of its first argument names. The argument checks see to what is in a dict."""
    annotation = next(iter(signature(FIGURES[figure]).parameters.values())).annotation
    return tuple(choice if isinstance(choice, type) else Mapping for choice in get_args(annotation) or [annotation])


def _kind_of(shown: object) -> str:
    return shown.kind if isinstance(shown, Result) else type(shown).__name__


def _standard_for_masses(results: Results) -> str:
    if count_coordinates(results) > 1:
        return "exclusion"
    settings = settings_of(results)
    is_limit = "cl" in settings or settings.get("compute") == "limit"
    return "lep" if settings.get("test_stat") == "lep" and not is_limit else "limits"


def _standard(result: object, options: Container[str]) -> str:
    if isinstance(result, Mapping) and not all(isinstance(item, Result) for item in result.values()):
        return "limits"  # which says what is wrong
    if isinstance(result, Mapping | PatchsetResult):
        return _standard_for_masses(result)
    if isinstance(result, YieldsResult):
        is_counting = len(result.channels) > 1 and all(len(channel["data"]) == 1 for channel in result.channels)
        is_crowded = len(result.channels) > _MOST_STACKS
        return "summary" if (is_counting or is_crowded) and "channels" not in options else "stack"
    if isinstance(result, FitResult):
        return "pulls" if result.prefit or len(result.saved_positions()) < 2 else "correlations"
    for figure in FIGURES:
        if isinstance(result, _shown_classes(figure)):
            return figure
    raise InputError(f"there is no figure of {_kind_of(result)!r}; give a result, results by mass or a workspace")


def _check_shown(result: object, figure: str) -> None:
    classes = _shown_classes(figure)
    if isinstance(result, classes):
        return
    if figure == "diagram":
        raise InputError("a diagram shows a tree; call .tree() of a pdf or workspace, or use templfit inspect --plot")
    if classes == (DeclaredModel,):
        raise InputError("templates are drawn from a model, not from a result")
    kinds = [shown.kind for shown in classes if issubclass(shown, Result)]
    message = f"this figure shows a result of the kind {' or '.join(map(repr, kinds))}, not {_kind_of(result)!r}"
    if isinstance(result, DeclaredModel):
        message += f"; make one with the verb {kinds[0].replace('projection', 'project')}"
    raise InputError(message)


def draw(result: object, kind: str | None = None, **options: object) -> Figure:
    """The standard figure of a result, or the one that ``kind`` names. ``options`` go to its function."""
    if isinstance(result, Declarable):  # a pdf alone
        result = project(result)
    figure = choose("figure", kind or _standard(result, options), FIGURES)
    _, *keywords, _ = signature(FIGURES[figure]).parameters
    known = [*keywords, *Look.__annotations__]
    if unknown := [key for key in options if key not in known]:
        raise InputError(f"the figure {figure!r} has no option {unknown[0]!r}, only {listing(known, len(known))}")
    _check_shown(result, figure)
    return FIGURES[figure](result, **options)


def file_format(path: PathLike) -> str:
    suffix = Path(path).suffix[1:].lower()
    if suffix not in _UNDATED:
        raise InputError(f"{path}: the name of a figure must end in .pdf, .png or .svg")
    return suffix


def render(figure: Figure, suffix: str) -> bytes:
    """The bytes of a file, which are the same on every run."""
    stream = io.BytesIO()
    with styled("plain"), np.errstate(all="ignore"):
        try:
            figure.savefig(stream, format=suffix, metadata=_UNDATED[suffix])
        except ValueError as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(
                f"the figure cannot be drawn; is the mathematics of a label or caption wrong? {cause}"
            ) from None
    return stream.getvalue()


def save(result: object, path: PathLike, kind: str | None = None, **options: object) -> None:
    """Write a figure, or that of a result, as PDF, PNG or SVG."""
    suffix = file_format(path)
    if isinstance(result, Figure) and (kind or options):
        raise InputError(f"{min(options, default='kind')!r} cannot be applied to a figure that is already drawn")
    content = render(result if isinstance(result, Figure) else draw(result, kind, **options), suffix)
    write_together({Path(path): lambda draft: draft.write_bytes(content)})
