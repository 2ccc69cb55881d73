"""Unbinned data beside the fitted pdf, along each observable."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_count, check_number
from templfit.base.errors import InputError, choose, located, suggest
from templfit.base.lists import as_list
from templfit.base.tables import Table, significant
from templfit.infer.best_fit import BestFit, best_fit
from templfit.infer.blinding import pose
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.problem import Problem
from templfit.infer.result import Result
from templfit.infer.rows import Labels
from templfit.infer.settings import Bounds, Settings
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.events import Events
from templfit.likelihood.model import Model
from templfit.likelihood.panels import Bins, Panel, PanelChoices, Plane, Range
from templfit.model.pdfs.declarable import Declarable

_MOST_BINS = 10**5


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ProjectionResult(Result):
    """Each panel has its channel, observable, selection and kind: "events", or the "fraction" in the selection.

    By bin it has edges, data (NaN where withheld or not fitted), data_variances and expected. At the points x it has
    the curve (events per unit of x), curve_errors and components. Projections on two observables are ``planes``.
    """

    kind = "projection"
    panels: tuple[Panel, ...]
    planes: tuple[Plane, ...] = ()

    def tables(self) -> Iterator[Table]:
        for panel in self.panels:
            title = f"{Labels(self).channel(panel['channel'])}: {panel['kind']} along {panel['observable']}"
            expected = [significant(value, 4) for value in panel["expected"]]
            rows = zip(panel["edges"][:-1], panel["edges"][1:], panel["data"], expected, strict=True)
            yield Table(title, ["from", "to", "data", "fit"], list(rows))
        for plane in self.planes:
            across, up = plane["observables"]
            header = [f"{across} from", "to", f"{up} from", "to", "data", "fit"]
            yield Table(f"{plane['channel']}: events in {across} and {up}", header, list(_rows_of(plane)))


def _rows_of(plane: Plane) -> Iterator[list[float]]:
    across, up = plane["edges"]
    for (i, j), expected in np.ndenumerate(plane["expected"]):
        yield [*across[i : i + 2], *up[j : j + 2], float(plane["data"][i, j]), float(expected)]


@verb
def project(
    model: Model | Declarable,
    observables: Sequence[str] | str = (),
    *,
    channels: Sequence[str] | str = "*",
    plane: Sequence[str] = (),
    bins: Bins | Mapping[str, Bins] | None = None,
    ranges: Mapping[str, Range] | None = None,
    fraction: Mapping[str, Range] | None = None,
    components: Sequence[str] | str = (),
    ratio_above: Mapping[str, float] | None = None,
    postfit: bool = True,
    with_data: bool = True,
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
        model: From ``Workspace.model``; or a pdf, which is shown alone, at its initial values or ``start``.
        observables: Those to project on; by default each that a channel's pdf describes.
        channels: Names or patterns. By default a constraint, which is one event without a yield, is passed over.
        plane: Two observables to project on together, instead.
        bins: A number or edges, or such by observable; by default 20 to 60, by the number of events.
        ranges: Ranges or states by observable. They take a slice in the others, and limit a panel along its own.
        fraction: Ranges or states by observable. Shows the part of the events in them, as for an efficiency.
        components: The names of the terms of sums to show, each with its error; by default those of the outermost sum.
        ratio_above: A cut, by component, on its density over that of the whole pdf, in the observables not shown.
        postfit: Whether to show the best fit. Otherwise the curves are at the initial values.
        with_data: Whether to show the data beside the curves.

    >>> pdf = templfit.unbinned.factory("Gaussian::peak(x[0, 10], mean[5, 0, 10], 1)").pdf("peak", "x")
    >>> panels = templfit.project(pdf.model({"x": [3.9, 4.8, 5.1, 6.0]}), bins=10).panels
    """
    from templfit.infer.pdf_alone import model_alone  # These need the code of pdfs.
    from templfit.likelihood.unbinned.planes import channel_plane
    from templfit.likelihood.unbinned.projection import channel_projections

    if isinstance(model, Declarable):
        if data is not None:
            raise InputError("a pdf alone takes no data; project pdf.model(data)")
        model, normalised = model_alone(model)
        postfit = False
        with_data = False
    else:
        normalised = set()
    problem = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    term = model.terms.events
    if term is None:
        raise InputError(f"{model.source}: a projection needs an unbinned channel; for binned ones use yields")
    choices = PanelChoices(
        observables=as_list(observables),
        plane=list(plane),
        bins=bins,
        ranges=dict(ranges or {}),
        fraction=dict(fraction or {}),
        components=as_list(components),
        ratio_above=dict(ratio_above or {}),
    )
    _check(choices, {name for channel in term.channels for name in channel.observables})
    if postfit:
        problem.check_may_show("a fitted curve")
    best = best_fit(problem) if postfit else None
    x = problem.start if best is None else best.x

    panels: list[Panel] = []
    planes: list[Plane] = []
    for channel, events in term.patterns(problem.data, channels):
        is_hidden = is_withheld(problem, channel.name)
        has_data = with_data and not is_hidden
        if is_hidden and not channel.pdf.extended and len(events):  # The curve's area would tell their number.
            events = Events(events.columns, events.every_weight() / events.sums[0])
            normalised.add(channel.name)
        with np.errstate(all="ignore"), located(f"{model.source}: channel {channel.name!r}"):
            if not plane:
                covariance = _covariance(best, channel.compiled.positions)
                panels += channel_projections(channel, x, covariance, events, choices, has_data)
            elif channel.observables.keys() >= set(plane):
                planes.append(channel_plane(channel, x, events, choices, has_data))
    _check_found(model, choices, panels, planes)
    projections: list[Panel | Plane] = [*panels, *planes]
    for projection in projections:
        if projection["channel"] in normalised:
            projection["normalised"] = True
    settings = _settings(choices, with_data) | Settings(postfit=postfit, channels=channels)
    return ProjectionResult(panels=tuple(panels), planes=tuple(planes), **problem.record(settings))


def is_withheld(problem: Problem, channel: str) -> bool:
    """Whether the events of an unbinned channel may not be shown."""
    return problem.data.lacks(channel) or channel in problem.withheld_channels()


def _check(choices: PanelChoices, observables: set[str]) -> None:
    if choices.plane and (len(choices.plane) != 2 or len(set(choices.plane)) != 2):
        raise InputError(f"plane needs two different observables, not {choices.plane}")
    if choices.plane and (choices.observables or choices.fraction or choices.components):
        raise InputError("a plane takes no other observables, no fraction and no components")
    by_observable = choices.bins if isinstance(choices.bins, Mapping) else {}
    for name in [*choices.plane, *by_observable]:
        choose("observable", name, observables)
    for name in observables:
        _check_bins(choices.bins_of(name))
    for label, threshold in choices.ratio_above.items():
        check_number(f"the threshold of {label!r}", threshold, 0)


def _check_bins(bins: Bins | None) -> None:
    if isinstance(bins, int) and bins:
        check_count("bins", bins, 1, _MOST_BINS)
    elif isinstance(bins, Sequence) and not (1 < len(bins) <= _MOST_BINS + 1 and (np.diff(bins) > 0).all()):
        raise InputError(f"the edges of bins must increase, and make 1 to {_MOST_BINS:,} bins")


def _check_found(model: Model, choices: PanelChoices, panels: Sequence[Panel], planes: Sequence[Plane]) -> None:
    if choices.plane and not planes:
        raise InputError(f"{model.source}: no channel has both {choices.plane[0]!r} and {choices.plane[1]!r}")
    if not choices.plane and not panels:
        wanted = " or ".join(map(repr, choices.observables))
        raise InputError(f"{model.source}: no channel has a continuous observable {wanted}".rstrip())
    for label in choices.components:
        if not any(label in panel["components"] for panel in panels):
            pdfs = {part.label for channel in model.workspace.unbinned_channels for part in channel.pdf.walk()}
            raise InputError(f"{model.source}: no sum has a term {label!r}{suggest(label, pdfs - {label})}")


def _settings(choices: PanelChoices, with_data: bool) -> Settings:
    return Settings(
        observables=choices.observables,
        plane=choices.plane,
        ranges=choices.ranges,
        fraction=choices.fraction,
        components=choices.components,
        ratio_above=choices.ratio_above,
        with_data=with_data,
    )


def _covariance(best: BestFit | None, positions: Array) -> Array:
    """That of these parameters: 0 without a fit, and all NaN if the data do not determine one."""
    if best is None:
        return np.zeros((len(positions), len(positions)))
    covariance = best.covariance.block(positions, positions)
    if not best.covariance.definite or best.covariance.degenerate[positions].any():
        covariance[:] = np.nan
    return covariance
