"""From the fit of a model with peaks to the starts that are worth a refit."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.data import Data
from templfit.likelihood.protocol import BinnedLikelihood, Likelihood
from templfit.unbinned.bins import BinIntegrals
from templfit.unbinned.events import Events
from templfit.unbinned.hunt.background import Background, Responses, fall
from templfit.unbinned.hunt.gains import best_gains
from templfit.unbinned.hunt.grid import MASS_STEP, WIDTH_STEP, Grid, Hunt, width_levels
from templfit.unbinned.hunt.strengths import scaling_parameters, strength_of
from templfit.unbinned.hunt.views import BinView, EventView, SampleYields, View
from templfit.unbinned.screen import Peak

if TYPE_CHECKING:
    from templfit.unbinned.channel import EventChannel

EventSets = Callable[[Data, int], Iterable[tuple["EventChannel", Events]]]

_SIGMAS = 4.0  # how far a constrained parameter is taken
_MATTERS = 0.15  # widths: a constrained parameter whose sigma does less to a peak leaves one minimum
_OPEN_WIDTH = 4.0  # A width without a bound is taken this factor beyond its initial and fitted values.
_CELLS_PER_WIDTH = 3
# A peak is strong if it gains this many times what the best window of the residuals would, and this much more.
_STRONG_FACTOR = 10.0
_STRONG_GAIN = 20.0
# What an estimated gain may lack: a fixed amount, a part of itself, and an amount for each shape parameter not varied.
_MARGIN = 0.25
_RELATIVE_MARGIN = 0.08
_SHAPE_MARGIN = 0.7
_TIE = 0.05  # Estimates of neighbouring nodes that differ less may be in the wrong order.
_NO_GAIN = 1e-3
_MOST_STARTS = 6  # and as many again for each unit of reach


@dataclass(frozen=True)
class Fit:
    """One minimum, with its data and bounds."""

    model: Likelihood
    x: Array
    low: Array
    high: Array
    counts: Array
    auxiliary: Array
    samples: Sequence[BinIntegrals]
    events: Sequence[tuple["EventChannel", Events]]


def peak_starts(
    model: Likelihood,
    pdf_samples: Sequence[BinIntegrals],
    event_sets: EventSets | None,
    x: Array,
    data: Data,
    bounds: tuple[Array, Array],
    reach: float,
) -> tuple[Array, Array]:
    """Rows of ``x``, and a start for each with a peak elsewhere."""
    samples = [sample for sample in pdf_samples if sample.peaks]
    rows = []
    starts = []
    for row, (low, high) in enumerate(zip(*bounds, strict=True)):
        events = [pair for pair in event_sets(data, row % len(data)) if pair[0].peaks] if event_sets else []
        counts = data.counts[row % len(data)]
        fit = Fit(model, x[row % len(x)], low, high, counts, data.auxiliary[row % len(data)], samples, events)
        with np.errstate(all="ignore"):
            found = [start for hunt in _hunts(fit) for start in _starts_of(fit, hunt, reach)]
        rows += [row] * len(found)
        starts += found
    return np.array(rows, int), np.array(starts).reshape(-1, x.shape[1])


def _hunts(fit: Fit) -> Iterator[Hunt]:
    """One for each mass that can move, and one for the widths of each set of peaks that stay in place."""
    peaks = [peak for sample in fit.samples for peak in sample.peaks]
    peaks += [peak for channel, _ in fit.events for peak in channel.peaks if peak.axis in channel.over]
    sigmas = np.where(fit.low < fit.high, fit.model.constraints.widths, 0.0)
    by_mass = defaultdict(list)
    by_width = defaultdict(list)
    for peak in peaks:
        masses = [k for k in peak.outline.movers if sigmas[k] == np.inf]
        if not masses and (loose := [k for k in peak.outline.movers if sigmas[k] > 0]):
            width = peak.outline.at(fit.x[None])[1][0]
            masses = [k for k in loose if sigmas[k] * abs(peak.outline.movers[k]) > _MATTERS * width]
        for mass in masses:
            by_mass[mass].append(peak)
        if not masses and (widths := _loose_widths([peak], sigmas)):
            by_width[widths[0]].append(peak)
    for mass, members in by_mass.items():
        yield _hunt(fit, members, mass, _loose_widths(members, sigmas))
    for members in by_width.values():
        yield _hunt(fit, members, None, _loose_widths(members, sigmas))


def _loose_widths(peaks: list[Peak], sigmas: Array) -> list[int]:
    slopes = {position: slope for peak in peaks for position, slope in peak.outline.wideners.items()}
    return [k for k, slope in slopes.items() if sigmas[k] == np.inf or sigmas[k] * abs(slope) > _MATTERS]


def _hunt(fit: Fit, peaks: list[Peak], mass: int | None, widths: list[int]) -> Hunt:
    """Its ranges are the bounds, narrowed by the constraints, and finite for the mass and the widths."""
    constraints = fit.model.constraints
    centres = constraints.centres(fit.auxiliary)
    low = np.clip(np.minimum(centres - _SIGMAS * constraints.widths, fit.x), fit.low, fit.high)
    high = np.clip(np.maximum(centres + _SIGMAS * constraints.widths, fit.x), fit.low, fit.high)
    for position in widths:
        known = np.array([fit.x[position], fit.model.parameters.inits[position]])
        if known.min() > 0:
            # Towards a width of 0 the likelihood of a single event has no limit, which is no minimum.
            ends = known.min() / _OPEN_WIDTH, known.max() * _OPEN_WIDTH
            is_open = low[position] <= 0
        else:
            ends = known.min() - np.log(_OPEN_WIDTH), known.max() + np.log(_OPEN_WIDTH)
            is_open = low[position] == -np.inf
        low[position] = ends[0] if is_open else low[position]
        high[position] = ends[1] if high[position] == np.inf else high[position]
    if mass is not None:
        reached = []
        for peak in peaks:
            axis = peak.compiled.observables[peak.axis]
            ends_around = np.array([2 * axis.low - axis.high, 2 * axis.high - axis.low])
            reached.append(fit.x[mass] + (ends_around - peak.outline.at(fit.x[None])[0]) / peak.outline.movers[mass])
        if not high[mass] - low[mass] < np.ptp(reached) and np.isfinite(reached).all():
            low[mass], high[mass] = np.clip([np.min(reached), np.max(reached)], low[mass], high[mass])
    return Hunt(peaks, mass, widths, low, high)


def _views(fit: Fit, hunt: Hunt) -> list[View]:
    views: list[View] = []
    for channel, events in fit.events:
        peaks = [peak for peak in channel.peaks if peak in hunt.peaks]
        if peaks:
            views.append(EventView(channel, events, [peak for peak in peaks if peak.axis == peaks[0].axis], fit.x))
    by_channel: dict[str, dict[Peak, BinIntegrals]] = defaultdict(dict)
    for sample in fit.samples:
        for peak in sample.peaks:
            members = by_channel[sample.channel]
            if peak in hunt.peaks and all(other.axis == peak.axis for other in members):
                members[peak] = sample
    yields = SampleYields(cast(BinnedLikelihood, fit.model))
    views += [BinView(yields, fit.counts, members) for members in by_channel.values() if members]
    return [view for view in views if view.cells.weights.any()]


def _is_strong(views: list[View], x: Array, reach: float) -> bool:
    """Whether the peaks explain far more than anything that they leave unexplained."""
    gained = 0.0
    unexplained = 0.0
    for view in views:
        predicted = view.predicted(x[None])[0]
        shapes = np.array([view.probabilities(peak, x, view.edges) for peak in view.peaks])
        total = view.seen(predicted)
        background = view.seen(predicted - view.yields(x[None])[0] @ shapes)
        if background.sum() > 0:
            background *= total.sum() / background.sum()
        gained += fall(view.cells.counts, background, total)
        unexplained += _best_window(view.cells.counts, total)
    return gained > _STRONG_FACTOR * unexplained + _STRONG_GAIN + 3 * reach


def _best_window(counts: Array, expected: Array) -> float:
    """The most that -ln L falls if the prediction is made exact in a range of cells."""
    running = np.pad(np.cumsum([counts, expected], axis=1), ((0, 0), (1, 0)))
    starts = np.arange(len(counts))
    ends = np.minimum(starts + 2 ** np.arange(len(counts).bit_length())[:, None], len(counts))
    seen, predicted = np.maximum(running[:, ends] - running[:, None, starts], 1e-9)
    return float((seen * np.log(seen / predicted) - seen + predicted).max())


def _starts_of(fit: Fit, hunt: Hunt, reach: float) -> Array:
    model = fit.model
    x = fit.x
    none = x[None][:0]
    if hunt.mass is not None and not hunt.high[hunt.mass] - hunt.low[hunt.mass] < np.inf:
        return none
    views = _views(fit, hunt)
    if not views or _is_strong(views, x, reach):
        return none
    levels = width_levels(hunt, views, x)
    views = [fine for view in views for fine in view.refined(x, _narrowest(view, levels) / _CELLS_PER_WIDTH)]
    free = fit.low < fit.high
    free[list(model.parameters.discrete)] = False
    shaping = np.isin(np.arange(len(x)), [k for peak in hunt.peaks for k in peak.positions])
    masses = [] if hunt.mass is None else [hunt.mass]
    responses = Responses.of(model, views, x, np.flatnonzero(free & ~shaping), fit.high)
    groups = scaling_parameters(model, responses, shaping[responses.positions], x)
    if list(groups) == [None] and not any(yields[0].any() for yields in responses.yields.values()):
        return none
    inside = ((x > fit.low) & (x < fit.high))[responses.positions]
    if not all(np.isfinite(values[0]).all() for values in responses.backgrounds.values()):
        return none
    background = Background(
        model, responses, inside & ~np.isin(responses.positions, [k for k in groups if k is not None])
    )
    grid = Grid(hunt, views, x, levels)
    starts = grid.points.copy()
    gains = np.zeros(len(starts))
    has_events = np.zeros(len(starts), bool)
    for position, members in groups.items():
        if strength := strength_of(model, hunt, position, members, x, grid.points):
            gain, sizes = best_gains(grid, background, strength)
            gains += gain
            has_events |= np.abs(gain) > _NO_GAIN
            if position is not None:
                starts[:, position] = np.interp(sizes, strength.sizes, strength.values)
    if (model.constraints.widths[(starts != x).any(axis=0)] < np.inf).any():
        penalties = model.constraints.value(np.vstack([starts, x]), fit.auxiliary[None])
        gains -= penalties[:-1] - penalties[-1]
    gains = np.nan_to_num(gains, nan=-np.inf)
    # Shape parameters that stay as they are here would adapt in a refit.
    unvaried = (
        int(np.count_nonzero(free & shaping & (model.constraints.widths == np.inf)))
        - min(len(hunt.widths), 1)
        - len(masses)
    )
    to_beat = float(np.fmin(background.loss, gains[-1]))
    margin = _MARGIN + _RELATIVE_MARGIN * abs(to_beat) + _SHAPE_MARGIN * max(unvaried, 0)
    chosen = _summits(grid, gains, has_events & (gains > to_beat - margin - reach))
    best: Array = starts[chosen[: int(_MOST_STARTS * (1 + reach))]]
    return best


def _narrowest(view: View, levels: Array) -> float:
    return float(min(peak.outline.at(levels)[1].min() for peak in view.peaks))


def _summits(grid: Grid, gains: Array, promising: Array) -> Array:
    """The promising nodes that have no better neighbour and are not the fit itself, the best first."""
    is_first = np.diff(grid.levels, prepend=-1) != 0
    is_last = np.roll(is_first, -1)
    rises = is_first | (gains > np.roll(gains, 1))
    falls = is_last | (gains >= np.roll(gains, -1))
    nodes = np.flatnonzero((promising & rises & falls)[:-1])
    nodes = nodes[np.argsort(-gains[nodes], kind="stable")]
    distances = np.zeros((len(nodes), len(gains)))
    for template in grid.templates.values():
        spreads = template.spreads
        apart = np.abs(template.centres[nodes, None] - template.centres) / np.minimum(spreads[nodes, None], spreads)
        factors = np.abs(np.log(spreads[nodes, None] / spreads))
        distances = np.fmax(distances, np.fmax(apart / MASS_STEP / 2, factors / np.log(WIDTH_STEP) / 1.1))
    is_beaten = ((distances < 1) & (gains > gains[nodes, None] + _TIE)).any(axis=1)
    is_the_fit = (distances[:, -1] < 0.5) & (gains[nodes] < gains[-1] + _TIE)
    summits: Array = nodes[~is_beaten & ~is_the_fit]
    return summits
