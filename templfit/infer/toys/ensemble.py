"""Drawing pseudo-experiments. Toy number i of an ensemble depends only on the seed and on i."""

import hashlib
import math
from dataclasses import dataclass, replace

import numpy as np

from templfit.base.arrays import Array
from templfit.infer.problem import Problem
from templfit.infer.toys.priors import draw_from_priors
from templfit.likelihood.data import Data

ENSEMBLES = ("frequentist", "hybrid")
TRUTH = "truth"  # the label of the toys at values that the user gives
BLOCK = 50  # toys that share one random generator, which costs more to start than a toy to draw


@dataclass(frozen=True)
class Ensemble:
    """Toys at the parameters ``x``. Ensembles with different labels or seeds are independent.

    "frequentist" also draws the auxiliary data. "hybrid" keeps them, and first draws each parameter that has a prior.
    """

    label: str
    x: Array
    kind: str
    seed: int

    def draw(self, problem: Problem, first: int, count: int) -> Data:
        """``first`` is a multiple of BLOCK. If the problem has a generator, ``x`` are the parameters of that."""
        if problem.generator is not None:
            assert problem.data.layout is not None
            return self.draw(problem.generator, first, count).matched_to(problem.data.layout)
        stream = int.from_bytes(hashlib.sha256(self.label.encode()).digest()[:8])
        blocks = range(first // BLOCK, math.ceil((first + count) / BLOCK))
        generators = [
            np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(stream, block))) for block in blocks
        ]
        model = problem.model
        x = self.x[None]
        if self.kind == "frequentist":
            auxiliary = model.constraints.draw_auxiliary(x, generators, BLOCK)
            drawn = model.draw(x, generators, BLOCK)
        else:
            auxiliary = np.broadcast_to(problem.data.auxiliary, (len(generators) * BLOCK, len(self.x)))
            points = [draw_from_priors(problem, self.x, rng, BLOCK) for rng in generators]
            drawn = model.draw(np.concatenate(points), generators, BLOCK)
        return replace(drawn, auxiliary=auxiliary).take(slice(count))
