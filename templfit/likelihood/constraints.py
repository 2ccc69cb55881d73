"""The constraints on the parameters. Auxiliary data have one value for each parameter, unused where it is free."""

from __future__ import annotations  # so that numpy.random is imported only when it is used

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood import poisson
from templfit.likelihood.curvature import Blocks
from templfit.likelihood.parameters import Parameters
from templfit.model.declared import CorrelatedBlock

_LEAST_COUNT = 1e-3  # gives a width to a constraint whose count is 0
_TINY = 1e-300  # keeps a quotient finite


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
    return Block(index, precision=np.linalg.inv(declared.matrix), covariance=declared.matrix)


def _column(by_set: Iterable[Sequence[float]]) -> Array:
    return np.fromiter(chain.from_iterable(by_set), float)


class Constraints:
    """``gaussian``, ``flat`` and ``has_prior`` flag parameters. ``lognormal``, ``counted``, ``penalised`` list them."""

    def __init__(self, parameters: Parameters, blocks: Sequence[CorrelatedBlock] = ()) -> None:
        sets = parameters.sets.values()
        sizes = [item.size for item in sets]
        kinds = np.repeat([item.constraint for item in sets], sizes).astype(str)

        self.observed = _column(item.auxdata or item.inits for item in sets)
        # The auxiliary value of a discrete choice is the penalty that is waived: in Asimov data, that of the truth.
        self._choices = parameters.discrete
        self.observed[list(self._choices)] = 0.0

        self.blocks = [_block(block, parameters) for block in blocks]
        self.joint = [block for block in self.blocks if block.covariance.size]
        self.penalised = np.array([k for block in self.blocks if not block.covariance.size for k in block.index], int)

        self.gaussian = kinds == "gaussian"  # and independent of the others
        for block in self.joint:
            self.gaussian[block.index] = False
        self.sigmas = _column(item.sigmas or [1.0] * item.size for item in sets)
        self.sigmas_low = _column(item.sigmas_low or item.sigmas or [1.0] * item.size for item in sets)
        self._is_split = not np.array_equal(self.sigmas, self.sigmas_low)
        self._weights = np.where(self.gaussian, 1 / self.sigmas**2, 0.0)
        self._weights_low = np.where(self.gaussian, 1 / self.sigmas_low**2, 0.0)

        self.lognormal = np.flatnonzero(kinds == "lognormal")

        self.counted = np.flatnonzero((kinds == "poisson") | (kinds == "gamma"))
        # The count that is expected for each unit of the parameter.
        self.rates = _column(item.factors or [1.0] * item.size for item in sets)[self.counted]
        self._gamma_norm = np.log(self.rates[kinds[self.counted] == "gamma"]).sum()

        self.widths = self._widths()
        self.stiffness = self.widths**-2
        # A flat prior is no term of the likelihood. Its range is the parameter's.
        self.flat = np.repeat([item.flat_prior for item in sets], sizes).astype(bool) & (self.widths == np.inf)
        self.has_prior = self.flat | (self.widths < np.inf)
        self._drawn_normally = np.setdiff1d(np.flatnonzero(self.widths < np.inf), self.counted)

    def _widths(self) -> Array:
        """The uncertainty of each parameter before a fit; infinite for a free one."""
        widths = np.where(self.gaussian, (self.sigmas + self.sigmas_low) / 2, np.inf)
        widths[self.lognormal] = (self.sigmas * self.observed)[self.lognormal]
        widths[self.counted] = np.sqrt(np.maximum(self.observed[self.counted], _LEAST_COUNT)) / self.rates
        for block in self.joint:
            widths[block.index] = np.sqrt(block.covariance.diagonal())
        return widths

    # -ln L

    def value(self, x: Array, auxiliary: Array, softness: float = 0.0) -> Array:
        offsets = x - auxiliary
        total: Array = np.vecdot(offsets * self._gaussian_weights(offsets), offsets) / 2
        if self.counted.size:
            counts = auxiliary[:, self.counted]
            total += poisson.deviance(x[:, self.counted] * self.rates, counts, softness).sum(axis=1)
        if self.lognormal.size:
            total += np.square(self._log_pulls(x, auxiliary)).sum(axis=1) / 2
        for block in self.blocks:
            total += np.vecdot(offsets[:, block.index] @ block.precision, offsets[:, block.index]) / 2
        for position, penalties in self._choices.items():
            total += np.maximum(penalties.take(x[:, position].astype(int), mode="clip") - auxiliary[:, position], 0)
        return total

    def _gaussian_weights(self, offsets: Array) -> Array:
        """1 / sigma^2 on the side of each offset from the centre; 0 without an independent Gaussian."""
        return np.where(offsets < 0, self._weights_low, self._weights) if self._is_split else self._weights

    def _log_pulls(self, x: Array, auxiliary: Array) -> Array:
        pulls: Array = np.log(x[:, self.lognormal] / auxiliary[:, self.lognormal]) / self.sigmas[self.lognormal]
        return pulls

    def derivatives(self, x: Array, auxiliary: Array, exact: bool, softness: float = 0.0) -> tuple[Array, Array]:
        """The gradient, and the diagonal curvature of all but the blocks."""
        offsets = x - auxiliary
        diagonal = np.empty(offsets.shape)
        diagonal[:] = self._gaussian_weights(offsets)
        gradient = offsets * diagonal
        if self.counted.size:
            first, second = poisson.slopes(x[:, self.counted] * self.rates, auxiliary[:, self.counted], exact, softness)
            gradient[:, self.counted] = first * self.rates
            diagonal[:, self.counted] = second * self.rates**2
        if self.lognormal.size:
            pulls = self._log_pulls(x, auxiliary)
            sigmas = self.sigmas[self.lognormal]
            spread = sigmas * x[:, self.lognormal]
            gradient[:, self.lognormal] = pulls / spread
            diagonal[:, self.lognormal] = (1 - pulls * sigmas if exact else 1) / spread**2
        for block in self.blocks:
            gradient[:, block.index] = offsets[:, block.index] @ block.precision
        return gradient, diagonal

    def curvature_blocks(self, count: int) -> list[Blocks]:
        return [Blocks(np.broadcast_to(block.precision, (count, 1, *block.precision.shape))) for block in self.blocks]

    def constant(self, auxiliary: Array) -> Array:
        """-ln of the normalised constraints at their best."""
        root_two_pi = np.sqrt(2 * np.pi)
        total: Array = poisson.saturated(auxiliary[:, self.counted]).sum(axis=1) - self._gamma_norm
        total += np.log(root_two_pi * self.widths[self.gaussian]).sum()
        total += np.log(root_two_pi * self.sigmas[self.lognormal] * auxiliary[:, self.lognormal]).sum(axis=1)
        for block in self.joint:
            total += np.linalg.slogdet(2 * np.pi * block.covariance)[1] / 2
        return total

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

    def draw_auxiliary(self, x: Array, rng: np.random.Generator, count: int) -> Array:
        """Repeats of the auxiliary measurements, if the parameters are ``x`` [1, parameters]."""
        offsets = self._scatter(rng, count)
        means = self.expected(x)
        auxiliary: Array = means - offsets
        auxiliary[:, self.lognormal] = means[:, self.lognormal] * np.exp(offsets[:, self.lognormal])
        auxiliary[:, self.counted] = poisson.draw(rng, means[:, self.counted], count)
        auxiliary[:, list(self._choices)] = 0.0
        return auxiliary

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
