"""Which parameter scales which of the hunted peaks, and which numbers of events it can give them."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.hunt.background import Responses
from templfit.likelihood.hunt.grid import Grid
from templfit.likelihood.hunt.plans import Fit, Hunt
from templfit.likelihood.hunt.views import View
from templfit.likelihood.protocol import Likelihood

Members = dict[View, list[int]]  # places among the peaks of each view

# The steps that a scaling parameter is tried with, in units of its value.
_SHORTEST_STEP = 1 / 16
_LONGEST_STEP = 1e7
_STEP_RATIO = 4.0
_NEARLY_ZERO = 1e-20
_CANCELLED = 1e-4  # Yields whose changes cancel to this part only trade events, as a core and a tail do.
_ROUNDING = 1e-12
_SELECTIVE = 0.5  # from 0 for a factor of the whole prediction, to 1 for one that leaves the background alone
_LOOSE = 0.25  # of a yield: a constraint that is tighter holds it
_ANCHORS = np.linspace(0, 1, 7)


@dataclass(frozen=True)
class Strength:
    """Peaks that are scaled together. Their size is their number of events, if they are at the fitted mass."""

    position: int | None  # of the parameter, unless they are held
    sizes: Array  # those that can be had, rising
    values: Array  # of the parameter, for these sizes
    shares: dict[View, dict[int, Array]]  # for each peak: its events at each node, for a size of 1
    preferred: float = 0.0  # the size that a constraint prefers
    stiffness: float = 0.0


def scaling_parameters(model: Likelihood, responses: Responses) -> dict[int | None, Members]:
    """The peaks by the parameter that scales them. Those that nothing scales are under None."""
    groups: dict[int | None, Members] = defaultdict(lambda: defaultdict(list))
    widths = model.constraints.widths[responses.positions]
    for view, yields in responses.yields.items():
        changes = yields[1:] - yields[0]
        background = responses.backgrounds[view].sum(axis=1)
        of_peaks = changes.sum(axis=1) * background[0]
        of_background = (background[1:] - background[0]) * yields[0].sum()
        selectivity = np.abs(of_peaks - of_background) / (np.abs(of_peaks) + np.abs(of_background))
        scales = np.abs(changes.sum(axis=1)) > _CANCELLED * np.abs(changes).sum(axis=1)
        for place, change in enumerate(np.abs(changes.T)):
            is_loose = widths * change / np.abs(responses.steps) > _LOOSE * abs(yields[0, place])
            is_real = change > _ROUNDING * abs(yields[0, place])
            suits = scales & is_real & is_loose & (selectivity > _SELECTIVE)
            ranks = np.where(suits, selectivity.round(3) + (widths == np.inf), 0.0)
            groups[int(responses.positions[ranks.argmax()]) if suits.any() else None][view].append(place)
    return groups


def strength_of(fit: Fit, grid: Grid, position: int | None, members: Members) -> Strength | None:
    """None if these peaks cannot have any events."""
    points = fit.x[None] if position is None else _ladder(fit, grid.hunt, position)
    sizes = np.hstack([view.yields(points)[:, places] for view, places in members.items()])
    sizes = np.nan_to_num(sizes).sum(axis=1)
    largest = np.abs(sizes).argmax()
    if sizes[largest] == 0:
        return None
    shares = {view: _shares(grid, view, places, points[largest], sizes[largest]) for view, places in members.items()}
    if position is None:
        return Strength(None, sizes, sizes, shares)
    # Of a yield that turns back, one branch will do.
    first, last = sorted([sizes.argmin(), sizes.argmax()])
    branch = first + sizes[first : last + 1].argsort()
    values = points[:, position]
    constraints = fit.model.constraints
    width = constraints.widths[position]
    if width == np.inf:
        return Strength(position, sizes[branch], values[branch], shares)
    centre = constraints.centres(fit.auxiliary)[position]
    below, preferred, above = np.interp(centre + width * np.arange(-1, 2), values, sizes)
    return Strength(position, sizes[branch], values[branch], shares, preferred, 4 / (above - below) ** 2)


def _shares(grid: Grid, view: View, places: list[int], point: Array, size: float) -> dict[int, Array]:
    """A yield may depend on the mass, as a cross section does."""
    mass = grid.hunt.mass
    masses = np.zeros(len(grid.points)) if mass is None else grid.points[:, mass]
    anchors = masses.min() + np.ptp(masses) * _ANCHORS
    points = np.tile(point, (len(anchors), 1))
    if mass is not None:
        points[:, mass] = anchors
    yields = np.nan_to_num(view.yields(points))
    return {place: np.interp(masses, anchors, yields[:, place]) / size for place in places}


def _ladder(fit: Fit, hunt: Hunt, position: int) -> Array:
    """Points at which one parameter takes ever larger steps to both sides."""
    now = fit.x[position]
    # Neither value need be typical: a fit may rest just off 0, and may have started there.
    sizes = np.abs([now, fit.model.parameters.inits[position]])
    shortest = _SHORTEST_STEP * (max(sizes) if max(sizes) > _NEARLY_ZERO else 1.0)
    longest = _LONGEST_STEP * max(*sizes, 1.0)
    steps = shortest * _STEP_RATIO ** np.arange(np.log(longest / shortest) / np.log(_STEP_RATIO))
    values = np.concatenate([now - steps, now + steps, [now, 0.0]])
    values = np.unique(np.clip(values, hunt.low[position], hunt.high[position]))
    points = np.tile(fit.x, (len(values), 1))
    points[:, position] = values
    return points
