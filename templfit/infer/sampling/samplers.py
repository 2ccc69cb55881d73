"""Draws from a posterior: by the No-U-Turn sampler, or with several modes by walkers that jump."""

import math
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import FitError
from templfit.infer.best_fit import BestFit
from templfit.infer.sampling.chain import Chain
from templfit.infer.sampling.density import Density, Unbounded
from templfit.infer.sampling.diagnostics import r_hat
from templfit.infer.sampling.peaks import Landscape, fitted_peak
from templfit.infer.sampling.walkers import Walkers

GOOD_R_HAT = 1.01
_SHORTEST_PATH = 100  # draws of a walker; with fewer, R-hat says little
_MOST_THINNING = 16


class Request(NamedTuple):
    kept: Array  # the positions of the parameters whose draws are wanted
    draws: int  # of each chain
    chains: int
    seed: int


class Drawn(NamedTuple):
    samples: Array  # [chains, draws, kept parameters]
    divergences: int
    r_hats: Array | None  # between the walkers that make up the chains, if there are any


def sample_one_mode(density: Density, best: BestFit, request: Request) -> Drawn:
    """NUTS, in coordinates z that are unbounded and, as far as the fit can tell, standard normal."""
    peak = fitted_peak(density, best)
    unbounded = Unbounded(density, [peak])
    centre, root = unbounded.gaussian(peak, peak.sparse_order())
    samples = np.empty((request.chains, request.draws, len(request.kept)))
    divergences = 0
    for drawn, random in zip(samples, np.random.default_rng(request.seed).spawn(request.chains), strict=True):
        chain = Chain(unbounded.target, centre, root, random)
        if not chain.start():
            raise _nowhere_allowed(density)
        chain.warm_up()
        np.concatenate([unbounded.parameters(u)[:, request.kept] for u in chain.run(request.draws)], out=drawn)
        divergences += chain.divergences
    return Drawn(samples, divergences, None)


def _nowhere_allowed(density: Density) -> FitError:
    return FitError(f"{density.problem.model.source}: the sampler found no point where the posterior is above zero")


def sample_modes(density: Density, landscape: Landscape, request: Request) -> Drawn:
    """Each chain is the paths of several walkers, end to end. They run on, and are thinned, until they agree."""
    kept = request.kept
    wanted = request.draws * request.chains
    walkers = Walkers(density, landscape, request.seed)
    walkers.warm_up()
    if not walkers.all_allowed:
        raise _nowhere_allowed(density)
    length = max(math.ceil(wanted / walkers.count), _SHORTEST_PATH)
    length += length % 2  # so that it can be halved
    thinning = 1
    paths = walkers.run(length, thinning, kept)
    while True:
        r_hats = np.array([r_hat(paths[..., column]) for column in range(len(kept))])
        if r_hats.max() < GOOD_R_HAT or thinning == _MOST_THINNING:
            break
        thinning *= 2
        paths = np.concatenate([paths[:, 1::2], walkers.run(length // 2, thinning, kept)], axis=1)
    joined = paths.reshape(-1, len(kept))
    evenly = np.arange(wanted) * len(joined) // wanted
    return Drawn(joined[evenly].reshape(request.chains, request.draws, -1), 0, r_hats)
