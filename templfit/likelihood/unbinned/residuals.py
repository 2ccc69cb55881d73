"""How far the events in adaptive bins lie from their prediction, as independent numbers of unit variance."""

from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.base.errors import InputError
from templfit.expression.jets import plain
from templfit.likelihood.analytic.compiled import gradient_of
from templfit.likelihood.events import Events
from templfit.likelihood.unbinned.cell_integrals import box_chances
from templfit.likelihood.unbinned.cells import Stratum, strata
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.model.pdfs.scope import Scope

_LEAST_VARIANCE = 2.0  # events. A count that varies less is far from Gaussian, and is only a part of a measurement.
# Of the covariance of cells that were cut to the events. It makes the chi-square a deviance to third order, which has
# its asymptotic distribution with far fewer events.
_SEEN_PART = 1 / 3
_NEGLIGIBLE_DATA = 0.1  # of the effective simulated events
_EVENTS_AT_ONCE = 512  # Each may need a quadrature.


class Residuals(NamedTuple):
    values: Array
    slopes: Array  # [values, the channel's parameters], of the prediction
    measurements: float  # how many independent ones there are
    cells: int


def residuals(channel: EventChannel, x: Array, events: Events, are_toys: bool) -> Residuals:
    """The shape is judged given the number of events in each stratum, and a yield by the number of all.

    Toys are picked from the simulated events that normalise a pdf, so to them these are exact.
    """
    scope = channel.compiled.scope(x, 1)
    weights = events.every_weight()
    # The variance that one event adds to a sum.
    unit = float(weights @ weights / len(events)) if events.is_weighted and len(events) else 1.0
    parts = []
    for stratum in strata(channel, events) if len(events) else ():
        of_simulation = 0.0 if are_toys else _simulation_covariance(channel, x, stratum)
        parts.append(_of_stratum(channel, scope, stratum, unit, of_simulation))
    if channel.pdf.extended:
        predicted = channel.predicted(scope)
        variance = weights @ weights if events.is_weighted else plain(predicted)
        slopes = gradient_of(predicted, len(channel.compiled.positions))
        excess = np.array([events.sums[0] - plain(predicted)])
        parts.append(_whitened(excess, slopes[None], np.full((1, 1), variance), unit)._replace(cells=0))
    return Residuals(
        np.concatenate([[], *(part.values for part in parts)]),
        np.vstack([np.zeros((0, len(channel.compiled.positions))), *(part.slopes for part in parts)]),
        sum(part.measurements for part in parts),
        sum(part.cells for part in parts),
    )


def _of_stratum(channel: EventChannel, scope: Scope, stratum: Stratum, unit: float, of_simulation: Plain) -> Residuals:
    events = stratum.events
    weights = events.every_weight()
    size = len(stratum.cells)
    cell_of = np.zeros(len(events), int)
    for number, cell in enumerate(stratum.cells):
        cell_of[cell.rows] = number
    conditions = [name for name in channel.conditional if name in channel.pdf.observables]
    expected = np.zeros(size)
    slopes = np.zeros((size, len(channel.compiled.positions)))
    predicted = np.zeros((size, size))  # the covariance of the counts
    seen = np.zeros((size, size))  # the same, as the events estimate it
    step = _EVENTS_AT_ONCE if conditions else len(events)
    for first in range(0, len(events), step):
        rows = slice(first, first + step)
        given = {name: events.columns[name][rows, None] for name in conditions}
        chances, their_slopes = box_chances(channel, scope.at(given), [cell.box for cell in stratum.cells])
        # Without conditions all events have the same chances, and share one row.
        row_of = np.arange(len(weights[rows])) % len(chances)
        sums = np.bincount(row_of, weights[rows])
        expected += sums @ chances
        slopes += np.einsum("r,prc->cp", sums, their_slopes)
        predicted += np.diag(sums @ chances) - (chances.T * sums) @ chances
        squares = weights[rows] ** 2 if events.is_weighted else weights[rows]
        seen += _seen_covariance(chances, row_of, cell_of[rows], squares)
    excess = np.bincount(cell_of, weights, size) - expected
    if events.is_weighted:
        return _whitened(excess, slopes, seen + of_simulation, unit)
    if all(channel.observables[name].states for name in channel.over):
        return _whitened(excess, slopes, predicted + of_simulation, unit)
    seen -= np.outer(excess, excess) / events.sums[0]
    return _whitened(excess, slopes, predicted + _SEEN_PART * (seen - predicted) + of_simulation, unit)


def _simulation_covariance(channel: EventChannel, x: Array, stratum: Stratum) -> Plain:
    """That of the predicted counts, if they are sums over a finite number of simulated events."""
    simulated = channel.pdf.simulated
    if simulated is None:
        return 0.0
    count = stratum.events.sums[0]
    if simulated.names != channel.over or channel.conditional:
        if count > _NEGLIGIBLE_DATA * simulated.volumes.sum() ** 2 / np.square(simulated.volumes).sum():
            raise InputError(
                f"channel {channel.name!r}: Simulated covers only some of its observables, "
                f"so a goodness of fit needs {1 / _NEGLIGIBLE_DATA:g} effective simulated events for each of the data"
            )
        return 0.0
    densities = np.nan_to_num(np.exp(channel.every_log(x, Events(simulated.columns))))
    by_cell = (simulated.volumes_in(cell.box) * densities for cell in stratum.cells)
    sums, squares = np.transpose([(terms.sum(), terms @ terms) for terms in by_cell])
    cells = np.arange(len(sums))
    covariance = _seen_covariance(sums[None] / sums.sum(), np.zeros_like(cells), cells, squares)
    return covariance * float(count / sums.sum()) ** 2


def _seen_covariance(chances: Array, row_of: Array, cell_of: Array, squares: Array) -> Array:
    """The sum of w^2 (e - p)(e - p)', where e marks an event's cell and p has its chances."""
    seen = np.zeros(chances.shape)
    np.add.at(seen, (row_of, cell_of), squares)
    mixed = seen.T @ chances
    covariance: Array = np.diag(seen.sum(axis=0)) - mixed - mixed.T + (chances.T * seen.sum(axis=1)) @ chances
    return covariance


def _whitened(excess: Array, slopes: Array, covariance: Array, unit: float) -> Residuals:
    if not np.isfinite(covariance).all():
        return Residuals(np.full(len(excess), np.nan), slopes, np.nan, len(excess))
    variances, directions = np.linalg.eigh(covariance)
    floored = np.maximum(variances, _LEAST_VARIANCE * unit)
    whitening = (directions / np.sqrt(floored)).T
    return Residuals(whitening @ excess, whitening @ slopes, float((variances / floored).sum()), len(excess))
