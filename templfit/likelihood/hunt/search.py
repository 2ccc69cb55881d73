"""From the fit of a model with peaks to the starts that are worth a refit."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.data import Data
from templfit.likelihood.events import Events
from templfit.likelihood.hunt.background import Background, Responses
from templfit.likelihood.hunt.choosing import Estimates, chosen_starts
from templfit.likelihood.hunt.clearing import are_strong, cannot_hide
from templfit.likelihood.hunt.gains import best_gains
from templfit.likelihood.hunt.grid import Grid, width_levels
from templfit.likelihood.hunt.hiding import hideouts_of
from templfit.likelihood.hunt.plans import Fit, Hunt, hunts_of, rough_views
from templfit.likelihood.hunt.standing import standing_of
from templfit.likelihood.hunt.strengths import Members, scaling_parameters, strength_of
from templfit.likelihood.hunt.views import View
from templfit.likelihood.leads import Hideouts
from templfit.likelihood.protocol import Likelihood

if TYPE_CHECKING:
    from templfit.likelihood.binned.term import BinnedTerm
    from templfit.likelihood.unbinned.channel import EventChannel

EventSets = Callable[[Data, int], Iterable[tuple["EventChannel", Events]]]

_CELLS_PER_WIDTH = 3
_NO_GAIN = 1e-3  # in -ln L: a node that changes less has no events


def peak_starts(
    model: Likelihood,
    binned: "BinnedTerm | None",
    event_sets: EventSets | None,
    x: Array,
    data: Data,
    bounds: tuple[Array, Array],
    reach: float,
) -> tuple[Array, Array]:
    """Rows of ``x``, and a start for each with a peak elsewhere."""
    rows = []
    starts = []
    fits = list(_fits(model, binned, event_sets, x, data, bounds))
    with np.errstate(all="ignore"):
        for row in np.flatnonzero(~are_strong(fits, reach)).tolist():
            found = _starts_of(fits[row], reach)
            rows += [row] * len(found)
            starts += found
    return np.array(rows, int), np.array(starts).reshape(-1, x.shape[1])


def hideouts(
    model: Likelihood,
    binned: "BinnedTerm | None",
    event_sets: EventSets | None,
    x: Array,
    data: Data,
    bounds: tuple[Array, Array],
) -> Hideouts:
    fits = list(_fits(model, binned, event_sets, x, data, bounds))
    with np.errstate(all="ignore"):
        found = [hideouts_of(fits[row], row) for row in np.flatnonzero(~cannot_hide(fits)).tolist()]
    return Hideouts.join(found) if found else Hideouts.none(x.shape[1])


def _fits(
    model: Likelihood,
    binned: "BinnedTerm | None",
    event_sets: EventSets | None,
    x: Array,
    data: Data,
    bounds: tuple[Array, Array],
) -> Iterator[Fit]:
    samples = [sample for sample in binned.pdf_samples if sample.peaks] if binned else []
    for row, (low, high) in enumerate(zip(*bounds, strict=True)):
        events = [pair for pair in event_sets(data, row % len(data)) if pair[0].peaks] if event_sets else []
        counts = data.counts[row % len(data)]
        yield Fit(model, binned, x[row % len(x)], low, high, counts, data.auxiliary[row % len(data)], samples, events)


def _starts_of(fit: Fit, reach: float) -> list[Array]:
    starts: list[Array] = []
    masses = []
    is_in_doubt = False
    for hunt in hunts_of(fit):
        views = rough_views(fit, hunt)
        if not views:
            continue
        standing = standing_of(views, fit.x)
        is_weak = not standing.is_strong(reach)
        if is_weak:
            starts.extend(_elsewhere(fit, hunt, views, reach))
        if hunt.mass is not None:
            masses.append((hunt, hunt.mass))
        is_in_doubt |= is_weak or bool(standing.is_misfit())
    if is_in_doubt:
        starts += _swapped(fit, masses)
    return starts


def _swapped(fit: Fit, masses: list[tuple[Hunt, int]]) -> list[Array]:
    """Two peaks may each sit where the other belongs, which no move of one alone can mend."""
    starts = []
    for (first, one), (second, other) in combinations(masses, 2):
        peak = first.peaks[0]
        partner = second.peaks[0]
        if peak.axis != partner.axis or set(first.peaks) & set(second.peaks):
            continue
        gap = (partner.outline.at(fit.x[None])[0] - peak.outline.at(fit.x[None])[0])[0]
        start = fit.x.copy()
        start[one] += gap / peak.outline.movers[one]
        start[other] -= gap / partner.outline.movers[other]
        if first.low[one] <= start[one] <= first.high[one] and second.low[other] <= start[other] <= second.high[other]:
            starts.append(start)
    return starts


def _elsewhere(fit: Fit, hunt: Hunt, rough: list[View], reach: float) -> Array:
    """Starts at the masses and widths where the peaks could be nearly as good as they are now, the best first."""
    model = fit.model
    x = fit.x
    levels = width_levels(hunt, rough, x)
    views = [fine for view in rough for fine in view.refined(x, _narrowest(view, levels) / _CELLS_PER_WIDTH)]
    is_free = fit.low < fit.high
    is_free[list(model.parameters.discrete)] = False
    is_shaping = np.isin(np.arange(len(x)), [k for peak in hunt.peaks for k in peak.positions])
    responses = Responses.of(model, views, x, np.flatnonzero(is_free & ~is_shaping), fit.high)
    groups = scaling_parameters(model, responses)
    scaling = [position for position in groups if position is not None]
    is_held_at_zero = not scaling and not any(yields[0].any() for yields in responses.yields.values())
    if is_held_at_zero or not all(np.isfinite(values[0]).all() for values in responses.backgrounds.values()):
        return levels[:0]
    adapts = (x > fit.low) & (x < fit.high)
    adapts[scaling] = False
    background = Background(model, responses, adapts[responses.positions])
    grid = Grid(hunt, views, x, levels)
    estimates = _estimates(fit, grid, background, groups)
    to_beat = float(np.fmin(background.loss, estimates.gains[-1]))
    # The ratio of two peaks is not varied on the grid, and so counts as one more parameter of their shape.
    is_ratio = np.isin(np.arange(len(x)), np.setdiff1d(responses.of_yields(), scaling))
    shape_count = int(np.count_nonzero(is_free & (is_shaping | is_ratio) & (model.constraints.widths == np.inf)))
    return chosen_starts(fit, grid, estimates, to_beat, shape_count, reach)


def _estimates(fit: Fit, grid: Grid, background: Background, groups: dict[int | None, Members]) -> Estimates:
    """Peaks with separate yields mostly lie in separate cells, so their gains add up."""
    constraints = fit.model.constraints
    starts = grid.points.copy()
    gains = np.zeros(len(starts))
    has_events = np.zeros(len(starts), bool)
    events = np.zeros(len(starts))
    for position, members in groups.items():
        if strength := strength_of(fit, grid, position, members):
            gain, sizes = best_gains(grid, background, strength)
            gains += gain
            events += np.abs(sizes)
            has_events |= np.abs(gain) > _NO_GAIN
            if position is not None:
                starts[:, position] = np.interp(sizes, strength.sizes, strength.values)
    if (constraints.widths[(starts != fit.x).any(axis=0)] < np.inf).any():
        penalties = constraints.priors.values(np.vstack([starts, fit.x]), fit.auxiliary[None])
        gains -= penalties[:-1] - penalties[-1]
    doubts = events * np.minimum(events / max(background.counts[-1], 1.0), 1.0) ** 2
    return Estimates(starts, np.where(np.isfinite(gains), gains, -np.inf), has_events, doubts)


def _narrowest(view: View, levels: Array) -> float:
    return float(min(peak.outline.at(levels)[1].min() for peak in view.peaks))
