"""The constraints on the parameters. Auxiliary data have one value for each parameter, unused where it is free."""

from __future__ import annotations  # so that numpy.random is imported only when it is used

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from templfit.base.arrays import Array, joined, starts_of
from templfit.engine.compiled import Cuts, Priors
from templfit.likelihood import poisson
from templfit.likelihood.parameters import Parameters
from templfit.model.declared import CorrelatedBlock
from templfit.model.parameters import ParameterSet

_LEAST_COUNT = 1e-3  # gives a width to a constraint whose count is 0
_TINY = 1e-300  # keeps a quotient finite
_NO_END = 1e100  # of the range of a measured value


@dataclass(frozen=True)
class Block:
    """A Gaussian of several parameters, or a quadratic penalty on them."""

    index: Array
    precision: Array
    covariance: Array  # empty for a penalty


def _block(declared: CorrelatedBlock, parameters: Parameters) -> Block:
    index = parameters.positions(declared.labels)
    if declared.is_penalty:
        return Block(index, precision=declared.matrix, covariance=np.zeros(0))
    # The plain inverse of a nearly singular matrix is not symmetric enough to be inverted again.
    root = np.linalg.inv(np.linalg.cholesky(declared.matrix))
    return Block(index, precision=root.T @ root, covariance=declared.matrix)


def _column(by_set: Iterable[Sequence[float]]) -> Array:
    return np.fromiter(chain.from_iterable(by_set), float)


def _numbers(sets: Sequence[ParameterSet]) -> Array:
    """[4, components]: the auxiliary data, the widths above and below the centre, and the factors of counts."""
    return np.array(
        [
            _column(item.auxdata or item.inits for item in sets),
            _column(item.sigmas or [1.0] * item.size for item in sets),
            _column(item.sigmas_low or item.sigmas or [1.0] * item.size for item in sets),
            _column(item.factors or [1.0] * item.size for item in sets),
        ]
    )


class Constraints:
    """``gaussian``, ``flat`` and ``has_prior`` flag parameters. ``lognormal``, ``counted``, ``penalised`` list them."""

    def __init__(self, parameters: Parameters, blocks: Sequence[CorrelatedBlock] = ()) -> None:
        sets = list(parameters.sets.values())
        sizes = [item.size for item in sets]
        kinds = np.repeat([item.constraint for item in sets], sizes).astype(str)

        self.blocks = [_block(block, parameters) for block in blocks]
        self.joint = [block for block in self.blocks if block.covariance.size]
        self.penalised = np.array([k for block in self.blocks if not block.covariance.size for k in block.index], int)

        self.gaussian = kinds == "gaussian"  # and independent of the others
        for block in self.joint:
            self.gaussian[block.index] = False
        self.lognormal = np.flatnonzero(kinds == "lognormal")
        is_counted = (kinds == "poisson") | (kinds == "gamma")
        self.counted = np.flatnonzero(is_counted)
        self._is_gamma = kinds[self.counted] == "gamma"

        self._cut = np.flatnonzero(np.repeat([bool(item.auxdata_bounds) for item in sets], sizes))
        ends = [pair for item in sets for pair in item.auxdata_bounds]
        self._lows = np.array([-_NO_END if low is None else low for low, _ in ends], float)
        self._highs = np.array([_NO_END if high is None else high for _, high in ends], float)

        self._choices = parameters.discrete
        self._take(_numbers(sets))
        # A flat prior is no term of the likelihood. Its range is the parameter's.
        self.flat = np.repeat([item.flat_prior for item in sets], sizes).astype(bool) & (self.widths == np.inf)
        self.has_prior = self.flat | (self.widths < np.inf)
        self._drawn_normally = np.flatnonzero((self.widths < np.inf) & ~is_counted)

    def with_sets(self, parameters: Parameters, changed: Sequence[ParameterSet]) -> Self:
        """These sets have other numbers, in constraints of the same kinds. None is part of a block."""
        numbers = self._numbers.copy()
        positions = [parameters.starts[item.name] + index for item in changed for index in range(item.size)]
        numbers[:, positions] = _numbers(changed)
        other = copy.copy(self)
        other._take(numbers)
        return other

    def _take(self, numbers: Array) -> None:
        """Sets all that follows from them."""
        self._numbers = numbers
        self.observed, self.sigmas, self.sigmas_low, factors = numbers
        # The auxiliary value of a discrete choice is the penalty that is waived: in Asimov data, that of the truth.
        self.observed[list(self._choices)] = 0.0
        self._is_split = not np.array_equal(self.sigmas, self.sigmas_low)
        self._weights = np.where(self.gaussian, 1 / self.sigmas**2, 0.0)
        self._weights_low = np.where(self.gaussian, 1 / self.sigmas_low**2, 0.0)
        self._cuts = Cuts(len(self._cut), self._cut, self.sigmas[self._cut], self._lows, self._highs)
        self.rates = factors[self.counted]  # the count that is expected for each unit of the parameter
        self.widths = self._widths()
        self.stiffness = self.widths**-2
        self.priors = self._priors()  # their term of -ln L

    def _widths(self) -> Array:
        """The uncertainty of each parameter before a fit; infinite for a free one."""
        widths = np.where(self.gaussian, (self.sigmas + self.sigmas_low) / 2, np.inf)
        widths[self.lognormal] = (self.sigmas * self.observed)[self.lognormal]
        widths[self.counted] = np.sqrt(np.maximum(self.observed[self.counted], _LEAST_COUNT)) / self.rates
        for block in self.joint:
            widths[block.index] = np.sqrt(block.covariance.diagonal())
        return widths

    def _priors(self) -> Priors:
        penalties = list(self._choices.values())
        return Priors(
            size=len(self.widths),
            weights_above=self._weights,
            weights_below=self._weights_low,
            cuts=self._cuts,
            counted_count=len(self.counted),
            counted=self.counted,
            rates=self.rates,
            lognormal_count=len(self.lognormal),
            lognormal=self.lognormal,
            log_sigmas=self.sigmas[self.lognormal],
            blocks=len(self.blocks),
            member_starts=starts_of([len(block.index) for block in self.blocks]),
            members=joined([block.index for block in self.blocks], int),
            precision_starts=starts_of([block.precision.size for block in self.blocks]),
            precisions=joined([block.precision.ravel() for block in self.blocks], float),
            choice_count=len(penalties),
            choices=np.array(list(self._choices), int),
            penalty_starts=starts_of([len(of_choice) for of_choice in penalties]),
            penalties=joined(penalties, float),
        )

    def _gaussian_weights(self, offsets: Array) -> Array:
        """1 / sigma^2 on the side of each offset from the centre; 0 without an independent Gaussian."""
        return np.where(offsets < 0, self._weights_low, self._weights) if self._is_split else self._weights

    def constant(self, auxiliary: Array) -> Array:
        """-ln of the normalised constraints at their best."""
        if not self.has_prior.any():
            return np.zeros(len(auxiliary))
        root_two_pi = np.sqrt(2 * np.pi)
        total: Array = poisson.saturated(auxiliary[:, self.counted]).sum(axis=1)
        total -= np.log(self.rates[self._is_gamma]).sum()
        total += np.log(root_two_pi * self.widths[self.gaussian]).sum()
        total += np.log(root_two_pi * self.sigmas[self.lognormal] * auxiliary[:, self.lognormal]).sum(axis=1)
        if self._cut.size:
            total += np.log(self._cuts.shares(auxiliary.take(self._cut, axis=1))).sum(axis=1)
        for block in self.joint:
            total += np.linalg.slogdet(2 * np.pi * block.covariance)[1] / 2
        return total

    def choice_penalty(self, x: Array, auxiliary: Array) -> float:
        """What the envelopes add to -ln L at one point."""
        return float(sum(penalties[int(x[k])] - auxiliary[k] for k, penalties in self._choices.items()))

    # Between parameters and auxiliary values

    def centres(self, auxiliary: Array) -> Array:
        """The parameter values that the auxiliary data prefer."""
        centres = auxiliary.copy()
        centres[..., self.counted] /= self.rates
        return centres

    def expected(self, x: Array) -> Array:
        """The auxiliary data that prefer the points ``x``."""
        auxiliary = x.copy()
        if self.counted.size:
            auxiliary[:, self.counted] *= self.rates
        if self._cut.size:
            auxiliary[:, self._cut] = self._cuts.means(x.take(self._cut, axis=1))
        if self.penalised.size:
            auxiliary[:, self.penalised] = self.observed[self.penalised]  # A penalty is not data.
        for position, penalties in self._choices.items():
            auxiliary[:, position] = penalties[x[:, position].astype(int)]
        return auxiliary

    def pushes(self, x: Array, auxiliary: Array, response: Array) -> Array:
        """How far a quantity with covariances ``response`` moves when each auxiliary value rises by one sigma."""
        forces = np.sqrt(self._gaussian_weights(x - auxiliary))
        forces[self.lognormal] = 1 / (self.sigmas * x)[self.lognormal]
        forces[self.counted] = np.sqrt(auxiliary[self.counted]) / np.maximum(x[self.counted], _TINY)
        pushes: Array = response * forces
        for block in self.joint:
            pushes[block.index] = response[block.index] @ block.precision * self.widths[block.index]
        return pushes

    # Random draws

    def draw_auxiliary(self, x: Array, generators: Sequence[np.random.Generator], count: int) -> Array:
        """``count`` repeats of the auxiliary measurements from each generator, at ``x`` [1, parameters]."""
        means = self.expected(x)
        auxiliary = means.repeat(count * len(generators), axis=0)
        if self._drawn_normally.size:
            for rng, rows in zip(generators, auxiliary.reshape(len(generators), count, -1), strict=True):
                offsets = self._scatter(rng, count)
                rows -= offsets
                if self._cut.size:
                    rows[:, self._cut] = self._within_ranges(x[:, self._cut], offsets[:, self._cut])
                if self.lognormal.size:
                    rows[:, self.lognormal] = means[:, self.lognormal] * np.exp(offsets[:, self.lognormal])
        auxiliary[:, self.counted] = poisson.draw(generators, means[:, self.counted], count)
        auxiliary[:, list(self._choices)] = 0.0
        return auxiliary

    def _within_ranges(self, centres: Array, offsets: Array) -> Array:
        """Draws of the cut Gaussians, at the same quantiles as these draws of the whole ones."""
        from scipy.stats import norm, truncnorm

        sigmas = self.sigmas[self._cut]
        ends = ((self._lows - centres) / sigmas, (self._highs - centres) / sigmas)
        return np.asarray(truncnorm.ppf(norm.cdf(-offsets / sigmas), *ends, centres, sigmas))

    def draw_parameters(self, x: Array, auxiliary: Array, rng: np.random.Generator, count: int) -> Array:
        """Constrained parameters drawn from their constraints, read as densities. The others stay at ``x``."""
        offsets = self._scatter(rng, count)
        drawn = np.where(self.widths < np.inf, auxiliary + offsets, x)
        if self.lognormal.size:
            drawn[:, self.lognormal] = auxiliary[:, self.lognormal] * np.exp(offsets[:, self.lognormal])
        if self.counted.size:
            shapes = auxiliary[:, self.counted] + 1
            drawn[:, self.counted] = rng.gamma(shapes, 1 / self.rates, (count, len(self.counted)))
        return drawn

    def _scatter(self, rng: np.random.Generator, count: int) -> Array:
        """Random offsets of Gaussian parameters from their centres, and of log-normal ones in the logarithm."""
        drawn = self._drawn_normally
        normal = rng.normal(size=(count, len(drawn)))
        if self._is_split:
            # Each side is taken in proportion to its width.
            is_above = rng.random(normal.shape) * (self.sigmas + self.sigmas_low)[drawn] < self.sigmas[drawn]
            normal = np.abs(normal) * np.where(is_above, 1, -self.sigmas_low[drawn] / self.sigmas[drawn])
        pulls = np.zeros((count, len(self.widths)))
        pulls[:, drawn] = normal
        offsets: Array = pulls * self.sigmas
        for block in self.joint:
            offsets[:, block.index] = pulls[:, block.index] @ np.linalg.cholesky(block.covariance).T
        return offsets
