"""Unbinned data beside the fitted pdf, along each observable."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from templfit.base.checks import check_count
from templfit.base.errors import InputError
from templfit.base.jsontext import Document
from templfit.base.lists import as_list
from templfit.base.tables import Table
from templfit.base.threads import one_thread
from templfit.infer.blinding import without_revealing_data
from templfit.infer.fit import best_fit
from templfit.infer.problem import Options, Problem
from templfit.infer.result import Result, numbers
from templfit.likelihood.model import Model
from templfit.likelihood.panels import PanelChoices

_ARRAYS = ("edges", "data", "data_variances", "trials", "expected", "x", "curve", "curve_errors")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ProjectionResult(Result):
    """Each panel has its channel, observable, selection and kind: "events", or the "fraction" in the selection.

    By bin it has edges, data (NaN where blinded or not fitted), data_variances and expected. At the points x it has
    the curve (events per unit of x), curve_errors and components.
    """

    kind = "projection"
    panels: Any

    @classmethod
    def arguments(cls, document: Document) -> dict[str, Any]:
        def panel(item: Document) -> Document:
            arrays = {key: np.array(numbers(item[key])) for key in _ARRAYS if key in item}
            return (
                item
                | arrays
                | {"components": {name: np.array(numbers(own)) for name, own in item["components"].items()}}
            )

        return {"panels": list(map(panel, document["panels"]))}

    def tables(self) -> Iterator[Table]:
        for panel in self.panels:
            rows = zip(panel["edges"][:-1], panel["edges"][1:], panel["data"], panel["expected"], strict=True)
            yield Table(
                f"{panel['channel']}: {panel['kind']} along {panel['observable']}",
                ["from", "to", "data", "fit"],
                list(rows),
            )


@one_thread
def project(
    model: Model,
    observables: Sequence[str] | str = (),
    *,
    channels: Sequence[str] | str = "*",
    bins: int | None = None,
    ranges: Mapping[str, Any] | None = None,
    fraction: Mapping[str, Any] | None = None,
    postfit: bool = True,
    **options: Unpack[Options],
) -> ProjectionResult:
    """Fit, and project each unbinned channel on ``observables``; by default on each that it describes.

    ``ranges`` takes a slice in the other observables, and limits a panel along its own. ``fraction`` shows the part
    of the events that lie in its ranges or states, as for an efficiency or an asymmetry.

    >>> pdf = templfit.unbinned.factory("Gaussian::peak(x[0, 10], mean[5, 0, 10], 1)").pdf("peak", "x")
    >>> panels = templfit.project(pdf.model({"x": [3.9, 4.8, 5.1, 6.0]}), bins=10).panels
    """
    problem, listed = Problem(model, **options), as_list(observables)
    events = model.terms.events
    if events is None:
        raise InputError(f"{model.source}: a projection needs an unbinned channel; for binned ones use yields")
    x, covariance = problem.start, np.zeros((len(events.positions),) * 2)
    if postfit:
        problem.refuse_if_blinded("a fitted curve")
        best = best_fit(problem)
        x, covariance = best.x, best.covariance.block(events.positions, events.positions)
        covariance *= (
            1 if best.covariance.definite and not best.covariance.degenerate[events.positions].any() else np.nan
        )
    choices = {
        "observables": listed,
        "ranges": dict(ranges or {}),
        "fraction": dict(fraction or {}),
        "channels": channels,
    }
    bins = bins and check_count("bins", bins, 1, 10**5)
    wanted = PanelChoices(
        observables=listed, channels=channels, bins=bins, ranges=ranges or {}, fraction=fraction or {}
    )
    panels = events.projections(x, covariance, problem.data, wanted)
    if not panels:
        raise InputError(
            f"{model.source}: no channel has a continuous observable {' or '.join(map(repr, listed))}".rstrip()
        )
    return ProjectionResult(
        panels=without_revealing_data(problem, panels), **problem.record(postfit=postfit, **choices)
    )
