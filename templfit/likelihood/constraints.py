"""The constraint terms of a likelihood. Auxiliary data has one value per parameter, unused where it is free."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood import poisson
from templfit.likelihood.curvature import Blocks
from templfit.likelihood.parameters import Parameters
from templfit.model.declared import CorrelatedBlock


@dataclass(frozen=True)
class Block:
    index: Array
    precision: Array
    covariance: Array  # empty for a penalty


class Constraints:
    def __init__(self, parameters: Parameters, blocks: Sequence[CorrelatedBlock] = ()) -> None:
        sets = parameters.sets.values()
        kinds = np.repeat([item.constraint for item in sets], [item.size for item in sets]).astype(str)

        def column(*keys: str) -> Array:
            choices = ([getattr(item, key) for key in keys] + [[1.0] * item.size] for item in sets)
            return np.array([value for lists in choices for value in next(filter(None, lists))], float)

        self.observed = column("auxdata", "inits")
        # The auxiliary value of a discrete choice is the penalty that is waived: in Asimov data, that of the truth.
        self.choices = parameters.discrete
        self.observed[list(self.choices)] = 0.0
        self.sigmas, self.sigmas_low = column("sigmas"), column("sigmas_low", "sigmas")
        self.split = not np.array_equal(self.sigmas, self.sigmas_low)
        self.gaussian = kinds == "gaussian"
        self.lognormal = np.flatnonzero(kinds == "lognormal")
        self.counted = np.flatnonzero((kinds == "poisson") | (kinds == "gamma"))
        self.rates = column("factors")[self.counted]
        self._gamma_norm = np.log(self.rates[kinds[self.counted] == "gamma"]).sum()
        self.blocks = [
            Block(
                parameters.positions(b.labels),
                *((b.matrix, b.matrix[:0]) if b.is_penalty else (np.linalg.inv(b.matrix), b.matrix)),
            )
            for b in blocks
        ]
        self.joint = [block for block in self.blocks if block.covariance.size]
        self.penalised = np.array([k for block in self.blocks if not block.covariance.size for k in block.index], int)
        # The pre-fit uncertainty of each parameter; infinite for a free one.
        self.widths = np.where(self.gaussian, (self.sigmas + self.sigmas_low) / 2, np.inf)
        self.widths[self.lognormal] = (self.sigmas * self.observed)[self.lognormal]
        self.widths[self.counted] = np.sqrt(np.maximum(self.observed[self.counted], 1e-3)) / self.rates
        for block in self.joint:
            self.gaussian[block.index] = False
            self.widths[block.index] = np.sqrt(block.covariance.diagonal())
        # A flat prior is no term of the likelihood. Its range is the parameter's.
        self.flat = np.repeat([item.flat_prior for item in sets], [item.size for item in sets]).astype(bool)
        self.flat &= self.widths == np.inf
        self.has_prior = self.flat | (self.widths < np.inf)
        self._normal = np.setdiff1d(np.flatnonzero(self.widths < np.inf), self.counted)
        self.stiffness = self.widths**-2
        self._weights, self._weights_low = self.gaussian / self.sigmas**2, self.gaussian / self.sigmas_low**2

    def centres(self, auxiliary: Array) -> Array:
        """The parameter values that the auxiliary data prefer."""
        centres = auxiliary.copy()
        centres[..., self.counted] /= self.rates
        return centres

    def expected(self, x: Array) -> Array:
        auxiliary = x.copy()
        auxiliary[:, self.counted] *= self.rates
        auxiliary[:, self.penalised] = self.observed[self.penalised]  # A penalty is not data.
        for position, penalties in self.choices.items():
            auxiliary[:, position] = penalties[x[:, position].astype(int)]
        return auxiliary

    def curvature_blocks(self, count: int) -> list[Blocks]:
        return [Blocks(np.broadcast_to(block.precision, (count, 1, *block.precision.shape))) for block in self.blocks]

    def _scatter(self, rng: np.random.Generator, count: int) -> Array:
        """Random offsets of Gaussian parameters from their centres, and of log-normal ones in the logarithm."""
        offsets, wide = np.zeros((count, len(self.widths))), self._normal
        offsets[:, wide] = normal = rng.normal(size=(count, len(wide)))
        if self.split:
            above = rng.random(normal.shape) * (self.sigmas + self.sigmas_low)[wide] < self.sigmas[wide]
            offsets[:, wide] = np.abs(normal) * np.where(above, 1, -self.sigmas_low[wide] / self.sigmas[wide])
        scaled: Array = offsets * self.sigmas
        for block in self.joint:
            scaled[:, block.index] = offsets[:, block.index] @ np.linalg.cholesky(block.covariance).T
        return scaled

    def draw_auxiliary(self, x: Array, rng: np.random.Generator, count: int) -> Array:
        """Repeats of the auxiliary measurements, if the parameters are ``x`` [1, parameters]."""
        offsets, means = self._scatter(rng, count), self.expected(x)
        auxiliary: Array = means - offsets
        auxiliary[:, self.lognormal] = means[:, self.lognormal] * np.exp(offsets[:, self.lognormal])
        auxiliary[:, self.counted] = poisson.draw(rng, means[:, self.counted], count)
        auxiliary[:, list(self.choices)] = 0.0
        return auxiliary

    def draw_parameters(self, x: Array, auxiliary: Array, rng: np.random.Generator, count: int) -> Array:
        """Constrained parameters drawn from their constraints, read as densities. The others stay at ``x``."""
        offsets = self._scatter(rng, count)
        drawn = np.where(self.widths < np.inf, auxiliary + offsets, x)
        if self.lognormal.size:
            drawn[:, self.lognormal] = auxiliary[:, self.lognormal] * np.exp(offsets[:, self.lognormal])
        if self.counted.size:
            drawn[:, self.counted] = rng.gamma(
                auxiliary[:, self.counted] + 1, 1 / self.rates, (count, len(self.counted))
            )
        return drawn

    def pushes(self, x: Array, auxiliary: Array, response: Array) -> Array:
        """How far a quantity with covariances ``response`` moves when each auxiliary value rises by one sigma."""
        forces = np.sqrt(self.gaussian_weights(x - auxiliary))
        forces[self.lognormal] = 1 / (self.sigmas * x)[self.lognormal]
        forces[self.counted] = np.sqrt(auxiliary[self.counted]) / np.maximum(x[self.counted], 1e-300)
        pushes: Array = response * forces
        for block in self.joint:
            pushes[block.index] = response[block.index] @ block.precision * self.widths[block.index]
        return pushes

    def gaussian_weights(self, offsets: Array) -> Array:
        """1 / sigma^2 on the side of each offset from the centre; 0 without an independent Gaussian."""
        weights: Array = np.where(offsets < 0, self._weights_low, self._weights) if self.split else self._weights
        return weights

    def value(self, x: Array, auxiliary: Array, softness: float = 0.0) -> Array:
        offsets = x - auxiliary
        total: Array = np.vecdot(offsets * self.gaussian_weights(offsets), offsets) / 2
        if self.counted.size:
            counts = auxiliary[:, self.counted]
            total += poisson.deviance(x[:, self.counted] * self.rates, counts, softness).sum(axis=1)
        if self.lognormal.size:
            total += np.square(self._log_pulls(x, auxiliary)).sum(axis=1) / 2
        for block in self.blocks:
            total += np.vecdot(offsets[:, block.index] @ block.precision, offsets[:, block.index]) / 2
        for position, penalties in self.choices.items():
            total += np.maximum(penalties.take(x[:, position].astype(int), mode="clip") - auxiliary[:, position], 0)
        return total

    def _log_pulls(self, x: Array, auxiliary: Array) -> Array:
        pulls: Array = np.log(x[:, self.lognormal] / auxiliary[:, self.lognormal]) / self.sigmas[self.lognormal]
        return pulls

    def derivatives(self, x: Array, auxiliary: Array, exact: bool, softness: float = 0.0) -> tuple[Array, Array]:
        """The gradient, and the diagonal curvature of all terms but the blocks."""
        offsets = x - auxiliary
        diagonal = self.gaussian_weights(offsets) + np.zeros(offsets.shape)
        gradient = offsets * diagonal
        if self.counted.size:
            first, second = poisson.slopes(x[:, self.counted] * self.rates, auxiliary[:, self.counted], exact, softness)
            gradient[:, self.counted], diagonal[:, self.counted] = first * self.rates, second * self.rates**2
        if self.lognormal.size:
            pulls, sigmas = self._log_pulls(x, auxiliary), self.sigmas[self.lognormal]
            spread = sigmas * x[:, self.lognormal]
            gradient[:, self.lognormal] = pulls / spread
            diagonal[:, self.lognormal] = (1 - exact * pulls * sigmas) / spread**2
        for block in self.blocks:
            gradient[:, block.index] = offsets[:, block.index] @ block.precision
        return gradient, diagonal

    def constant(self, auxiliary: Array) -> Array:
        """-ln of the normalised constraints at their best."""
        root_two_pi = np.sqrt(2 * np.pi)
        total: Array = poisson.saturated(auxiliary[:, self.counted]).sum(axis=1) - self._gamma_norm
        total += np.log(root_two_pi * self.widths[self.gaussian]).sum()
        total += np.log(root_two_pi * self.sigmas[self.lognormal] * auxiliary[:, self.lognormal]).sum(axis=1)
        for block in self.joint:
            total += np.linalg.slogdet(2 * np.pi * block.covariance)[1] / 2
        return total
