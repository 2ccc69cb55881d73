"""The errors of sums of samples, before and after a fit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.infer.best_fit import best_fit
from templfit.infer.covariance import Covariance
from templfit.infer.problem import Problem
from templfit.infer.undetermined import FlatDirections
from templfit.likelihood.model import Model
from templfit.optimize.batch import Batch
from templfit.optimize.edge_errors import without_edges

_PINNED = 1e-60  # a variance below this comes from parameters that are held


class Estimate(NamedTuple):
    """Of the sums of one channel: [sums, bins + 1], where the last column is the total."""

    values: Array
    errors: Array


class Sums:
    """``weights`` has for each channel [sums, samples]: which samples each sum holds.

    ``draws`` are the standard normal numbers [samples, parameters] of the method "sampled". With
    ``correlates``, a dense method leaves in ``of_totals`` the covariance of the last sum in all bins.
    """

    def __init__(
        self,
        problem: Problem,
        model: Model,
        weights: list[Array],
        method: str,
        draws: Array | None,
        correlates: bool = False,
    ) -> None:
        self.problem = problem
        self.model = model
        self.weights = weights
        self.method = method
        self.draws = draws
        self._totals = self._places_of_totals() if correlates else np.zeros(0, int)
        self.of_totals = np.full((len(self._totals),) * 2, np.nan) if correlates else np.zeros(0)

    def _places_of_totals(self) -> Array:
        """Among all sums of all channels."""
        places = []
        end = 0
        for matrix, bins in zip(self.weights, self.model.channels.values(), strict=True):
            width = bins.stop - bins.start + 1
            end += len(matrix) * width
            places.append(np.arange(end - width, end - 1))
        return np.concatenate(places)

    def before_fit(self) -> list[Estimate]:
        """At the initial values, with the covariance of the constraints alone. Free parameters are held."""
        problem = self.problem
        blank = self.model.without_data()
        bounds = problem.batch(1)
        batch = Batch(blank, blank.expected(problem.start[None]), bounds.low, bounds.high)
        return self._estimates(problem.start, Covariance(batch, problem.start, problem.fixed | problem.unconstrained))

    def after_fit(self) -> list[Estimate]:
        best = best_fit(self.problem)
        if best.covariance.definite and best.covariance.degenerate.any():
            flat = FlatDirections(best)
            return self._estimates(best.x, flat.pinned_covariance(), flat.changes(self._at))
        return self._estimates(best.x, best.covariance)

    def _estimates(self, x: Array, covariance: Covariance, undetermined: Array | bool = False) -> list[Estimate]:
        values = [part[0] for part in self._values(x[None])]
        sizes = [part.size for part in values]
        if covariance.definite and not covariance.degenerate.any():
            variances = self._variances(x, covariance)
        else:
            variances = np.full(sum(sizes), np.nan)
        variances[variances < _PINNED] = 0.0
        errors = np.split(np.sqrt(np.where(undetermined, np.nan, variances)), np.cumsum(sizes)[:-1])
        return [Estimate(part, error.reshape(part.shape)) for part, error in zip(values, errors, strict=True)]

    def _values(self, points: Array) -> list[Array]:
        """For each channel [points, sums, columns]."""
        return self.model.sample_sums.values(points, self.weights)

    def _in_batches(self, points: Array) -> Iterator[Array]:
        """[points, all sums of all channels], for as many points at a time as the model takes."""
        size = self.model.batch_size
        for first in range(0, len(points), size):
            by_channel = self._values(points[first : first + size])
            yield np.hstack([part.reshape(len(part), -1) for part in by_channel])

    def _at(self, points: Array) -> Array:
        return np.vstack(list(self._in_batches(points)))

    def _variances(self, x: Array, covariance: Covariance) -> Array:
        if self.method != "linear":
            return self._dense_variances(x, covariance)
        inverse = without_edges(covariance.factorisation)
        parts = self.model.sample_sums.variances(x, inverse, self.weights, covariance.softness)
        return np.concatenate([part.ravel() for part in parts])

    def _dense_variances(self, x: Array, covariance: Covariance, shift: float = 1.0) -> Array:
        """Without draws, each parameter is moved by ``shift`` times its error."""
        varying = np.flatnonzero(covariance.variances > 0)
        errors = np.sqrt(covariance.variances[varying])
        correlation = covariance.block(varying, varying) / np.outer(errors, errors)
        if self.draws is None:
            return self._shifted_variances(x, varying, shift * errors, correlation / shift**2)
        eigenvalues, vectors = np.linalg.eigh(correlation)
        points = np.tile(x, (len(self.draws), 1))
        points[:, varying] += (self.draws[:, varying] * np.sqrt(np.abs(eigenvalues))) @ vectors.T * errors
        return self._sampled_variances(x, np.clip(points, self.problem.low, self.problem.high))

    def _shifted_variances(self, x: Array, varying: Array, errors: Array, correlation: Array) -> Array:
        """From moving each parameter up and down by its error."""
        points = np.tile(x, (2 * len(varying), 1))
        points[:, varying] += np.vstack([np.diag(errors), -np.diag(errors)])
        sums = self._at(np.vstack([points, x]))[:-1]  # With x, there is a point even if nothing varies.
        up, down = np.split(sums, 2)
        slopes = (up - down) / 2
        correlated = correlation @ slopes
        if self._totals.size:
            self.of_totals = correlated[:, self._totals].T @ slopes[:, self._totals]
        variances: Array = (correlated * slopes).sum(axis=0)
        return variances

    def _sampled_variances(self, x: Array, points: Array) -> Array:
        """Summed batch by batch, since the sums at all the points may not fit in memory."""
        centre = self._at(x[None])[0]
        offsets = np.zeros(len(centre))
        squares = np.zeros(len(centre))
        totals = self._totals
        products = np.zeros((len(totals), len(totals)))
        for part in self._in_batches(points):
            shifts = part - centre
            offsets += shifts.sum(axis=0)
            squares += np.square(shifts).sum(axis=0)
            products += shifts[:, totals].T @ shifts[:, totals]
        if totals.size:
            self.of_totals = (products - np.outer(offsets[totals], offsets[totals]) / len(points)) / (len(points) - 1)
        variances: Array = (squares - offsets**2 / len(points)) / (len(points) - 1)
        return variances
