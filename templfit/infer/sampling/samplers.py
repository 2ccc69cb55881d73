"""Draws from a posterior: by nutpie's No-U-Turn sampler, or with several modes by walkers that jump."""

import math
from types import ModuleType
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import FitError, InputError
from templfit.infer.best_fit import BestFit
from templfit.infer.sampling.density import Density, Unbounded
from templfit.infer.sampling.peaks import Landscape, fitted_peak
from templfit.infer.sampling.walkers import Walkers

GOOD_R_HAT = 1.01
_TUNING = 300  # draws of NUTS
_SHORTEST_PATH = 100  # draws of a walker; with fewer, R-hat says little
_MOST_THINNING = 16


def arviz_module() -> ModuleType:
    try:
        import arviz
        import nutpie  # noqa: F401
    except ImportError:
        raise InputError(
            "Bayesian inference needs the extra 'bayes'; from templfit's folder run: pip install '.[bayes]'"
        ) from None
    module: ModuleType = arviz
    return module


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
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    size = len(density.free)
    peak = fitted_peak(density, best)
    target = Unbounded(density, [peak])
    centre, root = target.gaussian(peak, np.arange(size))

    def log_density(z: Array) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            heights, gradients = target.log((centre + root @ z)[None])
        if heights[0] == -np.inf:
            return -np.inf, np.zeros(size)
        return float(heights[0]), gradients[0] @ root

    def kept_parameters(z: Array) -> dict[str, Array]:
        return {"x": target.parameters((centre + root @ z)[None])[0, request.kept]}

    def first_point(chain_seed: int) -> Array:
        return 0.5 * np.random.default_rng(chain_seed).normal(size=size)

    compiled = from_pyfunc(
        size,
        lambda: log_density,
        lambda *_: kept_parameters,
        [np.dtype(float)],
        [(len(request.kept),)],
        ["x"],
        make_initial_point_fn=first_point,
    )
    try:
        trace = nutpie.sample(
            compiled,
            draws=request.draws,
            tune=_TUNING,
            chains=request.chains,
            cores=1,
            seed=request.seed,
            progress_bar=False,
            save_warmup=False,
        )
    except RuntimeError as error:
        raise FitError(f"{density.problem.model.source}: the sampler failed: {str(error).splitlines()[0]}") from None
    return Drawn(np.asarray(trace.posterior["x"]), int(trace.sample_stats["diverging"].sum()), None)


def sample_modes(density: Density, landscape: Landscape, request: Request) -> Drawn:
    """Each chain is the paths of several walkers, end to end. They run on, and are thinned, until they agree."""
    kept = request.kept
    wanted = request.draws * request.chains
    walkers = Walkers(density, landscape, request.seed)
    walkers.warm_up()
    if not walkers.all_allowed:
        raise FitError(f"{density.problem.model.source}: the sampler found no point where the posterior is above zero")
    length = max(math.ceil(wanted / walkers.count), _SHORTEST_PATH)
    length += length % 2  # so that it can be halved
    thinning = 1
    paths = walkers.run(length, thinning, kept)
    while True:
        r_hats = np.array([arviz_module().rhat(paths[..., column]) for column in range(len(kept))])
        if r_hats.max() < GOOD_R_HAT or thinning == _MOST_THINNING:
            break
        thinning *= 2
        paths = np.concatenate([paths[:, 1::2], walkers.run(length // 2, thinning, kept)], axis=1)
    joined = paths.reshape(-1, len(kept))
    evenly = np.arange(wanted) * len(joined) // wanted
    return Drawn(joined[evenly].reshape(request.chains, request.draws, -1), 0, r_hats)
