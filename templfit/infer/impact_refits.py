"""How the POIs move when each parameter is held away from its best value."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import FitError
from templfit.base.parallel import Workers
from templfit.infer.best_fit import BestFit
from templfit.infer.options import Scheduler
from templfit.infer.pieces import parameter_regions
from templfit.infer.problem import Problem
from templfit.infer.slices import LowerMinimum, check_not_lower, responses

DOWN_AND_UP = (-1, 1)
_TASK = 40  # parameters
_CUSP = 1e-12  # an error this small comes from the infinite slope of a root


class Poi:
    """To have impacts, the POI needs an error and room to move."""

    def __init__(self, problem: Problem, position: int) -> None:
        self.problem = problem
        self.position = position
        self.name = problem.parameters.labels[self.position]
        self.stated_low = problem.low[self.position]
        self.stated_high = problem.high[self.position]
        self.is_released = False

    def check(self, best: BestFit) -> None:
        source = self.problem.model.source
        error = best.errors[self.position]
        is_at_end = np.isclose(best.x[self.position], [self.stated_low, self.stated_high]).any()
        if is_at_end and error < _CUSP * min(self.stated_high - self.stated_low, 1):
            raise FitError(
                f"{source}: the best {self.name} is where its formula ends, so it has no error and no impacts; "
                "use Asimov data with a signal"
            )
        if not np.isfinite(error):
            raise FitError(f"{source}: the data do not determine {self.name}, so there are no impacts")


def note_on_lifting(poi: str) -> str:
    return f"the bounds of {poi} would cut its impacts short, so they are lifted"


def make_room(pois: Sequence[Poi], at_bound: Container[int], best: BestFit) -> None:
    """If a POI at one of these positions still has bounds, lift them and start again."""
    problem = pois[0].problem
    released = [poi for poi in pois if poi.position in at_bound and problem.release(poi.position)]
    if not released:
        return
    for poi in released:
        poi.is_released = True
    for poi in pois:
        if poi.is_released:
            problem.note(note_on_lifting(poi.name))
    raise LowerMinimum(best.x)


class _Refits(NamedTuple):
    changes: Array  # [parameters, 2, POIs]
    lowest_value: float  # of these fits
    lowest_x: Array
    at_bound: tuple[int, ...] = ()  # the positions of the POIs that a fit took to a bound


@dataclass(frozen=True)
class _Refitter:
    problem: Problem
    best: BestFit
    shift: str
    pois: list[int]

    def refit(self, positions: Array) -> _Refits:
        problem = self.problem
        best = self.best
        changes = np.full((len(positions), 2, len(self.pois)), np.nan)
        try:
            targets = self._targets(positions).ravel()
        except LowerMinimum as lower:  # If it were raised here, the quickest task would choose the fresh start.
            return _Refits(changes, -np.inf, lower.x)
        usable = np.isfinite(targets)
        if not usable.any():
            return _Refits(changes, best.found.value[0], best.x)
        held = positions.repeat(2)[usable]
        values = np.clip(targets[usable], problem.low[held], problem.high[held])
        start = best.x + responses(best, positions).repeat(2, axis=0)[usable] * (values - best.x[held])[:, None]
        batch = problem.batch(len(held))
        found = problem.attempt(batch.holding(held, values), start, warm=self.shift != "prefit")
        has_fit = found.converged & (found.value < np.inf)
        changes[usable.reshape(-1, 2)] = np.where(has_fit[:, None], found.x[:, self.pois] - best.x[self.pois], np.nan)
        lowest = found.value.argmin()
        at_bound = np.compress(problem.at_bound(batch, found, self.pois).any(axis=0), self.pois)
        return _Refits(changes, found.value[lowest], found.x[lowest], tuple(at_bound.tolist()))

    def _targets(self, positions: Array) -> Array:
        """[positions, 2]: the values at which each is held."""
        best = self.best
        if self.shift == "interval":
            regions = parameter_regions(self.problem, best, best.found, positions, 1.0)
            return np.reshape([region.ends for region in regions], (-1, 2))
        widths = self.problem.model.constraints.widths if self.shift == "prefit" else best.errors
        targets: Array = best.x[positions, None] + np.outer(widths[positions], DOWN_AND_UP)
        return targets


def refitted_changes(
    pois: Sequence[Poi],
    best: BestFit,
    positions: Array,
    shift: str,
    workers: int | None,
    scheduler: Scheduler,
    progress: bool,
) -> Array:
    """[positions, 2, POIs]: for down and up; NaN where there is no fit."""
    problem = pois[0].problem
    refitter = _Refitter(problem, best, shift, [poi.position for poi in pois])
    tasks = [positions[first : first + _TASK] for first in range(0, max(len(positions), 1), _TASK)]
    with Workers(refitter, workers, scheduler, progress, problem.fits_in_engine) as pool:
        refits = pool.map(_Refitter.refit, tasks, "impacts")
    make_room(pois, {position for part in refits for position in part.at_bound}, best)
    lowest_values = np.array([part.lowest_value for part in refits])
    check_not_lower(best, lowest_values, np.array([part.lowest_x for part in refits]))
    changes = np.concatenate([part.changes for part in refits])
    lost = np.isnan(changes).any(axis=(1, 2)) & np.isfinite(best.errors[positions])
    if lost.any():
        message = "an impact of {} is missing: that value is not allowed, or its fit did not converge"
        problem.note(message, [problem.parameters.labels[k] for k in positions[lost]])
    return changes
