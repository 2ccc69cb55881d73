"""Drawing pseudo-experiments. Toy number i of an ensemble depends only on the seed and on i."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from templfit.base.arrays import Array
from templfit.infer.problem import Problem
from templfit.likelihood.data import Data

ENSEMBLES = ("frequentist", "hybrid")
BLOCK = 50  # toys that share one random generator, which costs more to start than a toy to draw
_REDRAWS = 100


@dataclass(frozen=True)
class Ensemble:
    """Toys at the parameters ``x``. Ensembles with different labels or seeds are independent.

    "frequentist" also draws the auxiliary data. "hybrid" keeps them, and draws the constrained parameters first.
    """

    label: str
    x: Array
    kind: str
    seed: int

    def draw(self, problem: Problem, first: int, count: int) -> Data:
        """``first`` is a multiple of BLOCK."""
        stream = int.from_bytes(hashlib.sha256(self.label.encode()).digest()[:8])
        blocks = range(first // BLOCK, -(-(first + count) // BLOCK))
        generators = [
            np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(stream, block))) for block in blocks
        ]
        model, x = problem.model, self.x[None]
        if self.kind == "frequentist":
            auxiliary = np.concatenate([model.constraints.draw_auxiliary(x, rng, BLOCK) for rng in generators])
            drawn = model.draw(x, generators, BLOCK)
        else:
            auxiliary = np.broadcast_to(problem.data.auxiliary, (len(generators) * BLOCK, len(self.x)))
            drawn = model.draw(
                np.concatenate([self._parameters(problem, rng) for rng in generators]), generators, BLOCK
            )
        return replace(drawn, auxiliary=auxiliary).take(slice(count))

    def _parameters(self, problem: Problem, rng: np.random.Generator) -> Array:
        """Each constraint is cut off at its parameter's bounds."""
        constraints, drawn = problem.model.constraints, np.tile(self.x, (BLOCK, 1))
        pending = np.tile(~problem.fixed & (constraints.widths < np.inf), (BLOCK, 1))
        pending[:, problem.parameters.positions(problem.parameters.present(problem.pois))] = False
        for _ in range(_REDRAWS):
            drawn[pending] = constraints.draw_parameters(self.x, problem.data.auxiliary, rng, BLOCK)[pending]
            pending &= (drawn < problem.low) | (drawn > problem.high)
            if not pending.any():
                break
        return np.where(pending, np.clip(drawn, problem.low, problem.high), drawn)
