"""Unbinned data beside the fitted pdf, along each observable."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_count
from templfit.base.errors import InputError
from templfit.base.lists import as_list
from templfit.base.tables import Table, significant
from templfit.infer.best_fit import best_fit
from templfit.infer.blinding import pose
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.problem import Problem
from templfit.infer.result import Result
from templfit.infer.rows import Labels
from templfit.infer.settings import Bounds, Settings
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model
from templfit.likelihood.panels import Panel, PanelChoices, Range, with_data_only

_MOST_BINS = 10**5


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ProjectionResult(Result):
    """Each panel has its channel, observable, selection and kind: "events", or the "fraction" in the selection.

    By bin it has edges, data (NaN where withheld or not fitted), data_variances and expected. At the points x it has
    the curve (events per unit of x), curve_errors and components.
    """

    kind = "projection"
    panels: tuple[Panel, ...]

    def tables(self) -> Iterator[Table]:
        for panel in self.panels:
            title = f"{Labels(self).channel(panel['channel'])}: {panel['kind']} along {panel['observable']}"
            expected = [significant(value, 4) for value in panel["expected"]]
            rows = zip(panel["edges"][:-1], panel["edges"][1:], panel["data"], expected, strict=True)
            yield Table(title, ["from", "to", "data", "fit"], list(rows))


@verb
def project(
    model: Model,
    observables: Sequence[str] | str = (),
    *,
    channels: Sequence[str] | str = "*",
    bins: int | None = None,
    ranges: Mapping[str, Range] | None = None,
    fraction: Mapping[str, Range] | None = None,
    postfit: bool = True,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
) -> ProjectionResult:
    """Fit, and project each unbinned channel on its observables.

    Args:
        model: From ``Workspace.model``.
        observables: Those to project on; by default each that a channel's pdf describes.
        channels: Names or patterns. By default a constraint, which is one event without a yield, is passed over.
        bins: How many the data get; by default 20 to 60, by the number of events.
        ranges: Ranges or states by observable. They take a slice in the others, and limit a panel along its own.
        fraction: Ranges or states by observable. Shows the part of the events in them, as for an efficiency.
        postfit: Whether to show the best fit. Otherwise the curves are at the initial values.

    >>> pdf = templfit.unbinned.factory("Gaussian::peak(x[0, 10], mean[5, 0, 10], 1)").pdf("peak", "x")
    >>> panels = templfit.project(pdf.model({"x": [3.9, 4.8, 5.1, 6.0]}), bins=10).panels
    """
    problem = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    events = model.terms.events
    if events is None:
        raise InputError(f"{model.source}: a projection needs an unbinned channel; for binned ones use yields")
    if bins:
        check_count("bins", bins, 1, _MOST_BINS)
    observables = as_list(observables)
    ranges = dict(ranges or {})
    fraction = dict(fraction or {})
    if postfit:
        problem.check_may_show("a fitted curve")
        x, covariance = _fitted(problem, events.positions)
    else:
        x = problem.start
        covariance = np.zeros((len(events.positions), len(events.positions)))

    choices = PanelChoices(observables=observables, channels=channels, bins=bins, ranges=ranges, fraction=fraction)
    panels = events.projections(x, covariance, problem.data, choices)
    if not panels:
        wanted = " or ".join(map(repr, observables))
        raise InputError(f"{model.source}: no channel has a continuous observable {wanted}".rstrip())
    withheld = problem.withheld_channels()
    shown = tuple(with_data_only(panel, panel["channel"] not in withheld) for panel in panels)
    settings = Settings(postfit=postfit, observables=observables, ranges=ranges, fraction=fraction, channels=channels)
    return ProjectionResult(panels=shown, **problem.record(settings))


def _fitted(problem: Problem, positions: Array) -> tuple[Array, Array]:
    """The best fit, and the covariance of these parameters. That is all NaN if the data do not determine one."""
    best = best_fit(problem)
    covariance = best.covariance.block(positions, positions)
    if not best.covariance.definite or best.covariance.degenerate[positions].any():
        covariance[:] = np.nan
    return best.x, covariance
