"""Bayesian limits and intervals: by nutpie's No-U-Turn sampler, or with several modes by walkers that jump."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_count, check_number
from templfit.base.errors import FitError, InputError
from templfit.base.jsontext import Document
from templfit.base.tables import Table
from templfit.base.threads import one_thread
from templfit.expression import quote
from templfit.infer.density import Density, Unbounded
from templfit.infer.fit import BestFit
from templfit.infer.marginal import Mode, highest_density, humps
from templfit.infer.peaks import REACH, REACH_WITH_FORMULAS, Landscape, fitted_peak, survey
from templfit.infer.problem import Options, Problem
from templfit.infer.result import Result, numbers
from templfit.infer.slices import chosen_parameters, from_best_fit
from templfit.infer.walkers import Walkers
from templfit.likelihood.model import Model

PRIORS = {"flat": "0 * {0} + 1", "jeffreys": "1 / sqrt({0})", "log-flat": "1 / {0}"}
MAX_PARAMETERS = 5000
_GOOD_R_HAT = 1.01
_SHORTEST_PATH = 100  # draws of a walker; with fewer, R-hat says little
_MOST_THINNING = 16
_COLUMNS = ("mean", "sd", "median", "low", "high", "upper_limit", "limit_error", "r_hat", "ess")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PosteriorResult(Result):
    """For each parameter its mean, sd, median, central interval (low, high), upper_limit with its Monte Carlo
    limit_error, r_hat and effective sample size; and its ``samples`` [chains, draws].

    ``modes`` has the humps of each parameter's density with their weights, and ``pieces`` its highest-density region.
    """

    kind = "posterior"
    parameters: Mapping[str, Mapping[str, float]]
    samples: Mapping[str, Array]
    modes: Mapping[str, tuple[Mode, ...]]
    pieces: Mapping[str, tuple[tuple[float, float], ...]]
    cl: float
    divergences: int

    @classmethod
    def arguments(cls, document: Document) -> dict[str, Any]:
        values = super().arguments({"modes": {}, "pieces": {}, **document})
        values["modes"] = {name: [Mode(**mode) for mode in found] for name, found in numbers(values["modes"]).items()}
        return values

    def to_arviz(self) -> Any:
        return _arviz().from_dict(posterior={name: np.array(values) for name, values in self.samples.items()})

    def tables(self) -> Iterator[Table]:
        rows = [[name, *(summary[key] for key in _COLUMNS)] for name, summary in self.parameters.items()]
        yield Table(
            f"Posterior, with interval and limit at {100 * self.cl:.4g}%",
            ["parameter", *(key.replace("_", " ") for key in _COLUMNS)],
            rows,
        )
        if self.pieces:
            rows = [[name, *piece] for name, region in self.pieces.items() for piece in region]
            yield Table(f"Highest-density region at {100 * self.cl:.4g}%", ["parameter", "low", "high"], rows)
        if rows := [[name, *mode] for name, found in self.modes.items() if len(found) > 1 for mode in found]:
            yield Table("Modes", ["parameter", *(key.replace("_", " ") for key in Mode._fields)], rows)


def _arviz() -> Any:
    try:
        import arviz
        import nutpie  # noqa: F401
    except ImportError:
        raise InputError(
            "Bayesian inference needs the extra 'bayes'; from templfit's folder run: pip install '.[bayes]'"
        ) from None
    return arviz


class _Drawn(NamedTuple):
    samples: Array  # [chains, draws, kept parameters]
    divergences: int
    r_hats: Array  # between the walkers that make up the chains, or 1 if there are none


def _sample_one_mode(density: Density, best: BestFit, kept: Array, draws: int, chains: int, seed: int) -> _Drawn:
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

    compiled = from_pyfunc(
        size,
        lambda: log_density,
        lambda *_: lambda z: {"x": target.parameters((centre + root @ z)[None])[0, kept]},
        [np.dtype(float)],
        [(len(kept),)],
        ["x"],
        make_initial_point_fn=lambda chain_seed: 0.5 * np.random.default_rng(chain_seed).normal(size=size),
    )
    try:
        trace = nutpie.sample(
            compiled, draws=draws, tune=300, chains=chains, cores=1, seed=seed, progress_bar=False, save_warmup=False
        )
    except RuntimeError as error:
        raise FitError(f"{density.problem.model.source}: the sampler failed: {str(error).splitlines()[0]}") from None
    return _Drawn(np.asarray(trace.posterior["x"]), int(trace.sample_stats["diverging"].sum()), np.ones(len(kept)))


def _sample_modes(density: Density, landscape: Landscape, kept: Array, draws: int, chains: int, seed: int) -> _Drawn:
    """Each chain is the paths of several walkers, end to end. They run on, and are thinned, until they agree."""
    walkers = Walkers(density, landscape, seed)
    walkers.warm_up()
    if not walkers.all_allowed:
        raise FitError(f"{density.problem.model.source}: the sampler found no point where the posterior is above zero")
    length = max(-(-draws * chains // walkers.count), _SHORTEST_PATH)
    length += length % 2
    thinning = 1
    paths = walkers.run(length, thinning, kept)
    while True:
        r_hats = np.array([_arviz().rhat(paths[..., column]) for column in range(len(kept))])
        if r_hats.max() < _GOOD_R_HAT or thinning == _MOST_THINNING:
            break
        thinning *= 2
        paths = np.concatenate([paths[:, 1::2], walkers.run(length // 2, thinning, kept)], axis=1)
    joined = paths.reshape(-1, len(kept))
    evenly = np.arange(chains * draws) * len(joined) // (chains * draws)
    return _Drawn(joined[evenly].reshape(chains, draws, -1), 0, r_hats)


def _summary(values: Array, cl: float, walkers_r_hat: float) -> dict[str, float]:
    arviz = _arviz()
    quantiles = np.quantile(values, [0.5, (1 - cl) / 2, (1 + cl) / 2, cl])
    limit_error = arviz.mcse(values, method="quantile", prob=cl)
    r_hat = arviz.rhat(values)
    if walkers_r_hat != 1:
        r_hat = np.maximum(r_hat, walkers_r_hat)
    entries = (values.mean(), values.std(), *quantiles, limit_error, r_hat, arviz.ess(values))
    return {key: float(np.squeeze(entry)) for key, entry in zip(_COLUMNS, entries, strict=True)}


def _mode(values: Array, hump: Array) -> Mode:
    inside = (values >= hump[0]) & (values <= hump[-1])
    error = 0.0 if inside.all() else np.squeeze(_arviz().mcse(inside.astype(float)))
    return Mode(*map(float, (inside.mean(), error, np.median(hump), hump.std(), hump[0], hump[-1])))


@one_thread
def posterior(
    model: Model,
    parameters: Sequence[str] | str | None = None,
    *,
    cl: float = 0.95,
    priors: Mapping[str, str] | None = None,
    draws: int = 2000,
    chains: int = 4,
    seed: int = 0,
    **options: Unpack[Options],
) -> PosteriorResult:
    """Sample the posterior, and summarise the POIs or ``parameters``. Constraints act as priors, and bounds hold.

    ``priors`` multiplies in further ones: "flat" (the default), "jeffreys", "log-flat", or a formula for the density.

    >>> model = templfit.load("examples/combination/dimuon.txt").model()
    >>> limit = templfit.posterior(model, draws=200, chains=2).parameters["r"]["upper_limit"]
    """
    problem = Problem(model, **options)
    _arviz()
    cl = check_number("cl", cl, 0, 1)
    problem.refuse_if_blinded("a posterior")
    problem.refuse_if_weighted("a posterior")
    if free := [model.parameters.labels[k] for k in model.parameters.discrete if not problem.fixed[k]]:
        raise InputError(f"{model.source}: the sampler cannot choose between pdfs; fix {free[0]!r}")
    kept = chosen_parameters(problem, parameters)
    if (~problem.fixed).sum() > MAX_PARAMETERS:
        raise InputError(f"{model.source}: the sampler takes at most {MAX_PARAMETERS} free parameters")
    texts = {
        name: PRIORS[text].format(quote(name)) if text in PRIORS else text for name, text in (priors or {}).items()
    }
    for name, text in (priors or {}).items():
        if problem.low[model.parameters.position(name)] <= 0 and text == "log-flat":
            raise InputError(f"a log-flat prior cannot be normalised unless {name!r} has a lower bound above 0")
    sizes = (
        check_count("draws", draws, 10, 10**7),
        check_count("chains", chains, 2, 1000),
        check_count("seed", seed, 0),
    )
    density = Density(problem, texts)
    reach = REACH if all(text in PRIORS for text in (priors or {}).values()) else REACH_WITH_FORMULAS

    def sample(best: BestFit) -> _Drawn:
        with np.errstate(all="ignore"):
            landscape = survey(density, best, reach)
            problem.notes.clear()  # They are about the peak, which only sets the scales here.
            if unbounded := np.flatnonzero(
                best.covariance.degenerate & (problem.high - problem.low == np.inf)
            ).tolist():
                problem.note(
                    "the data do not determine {} separately, so without bounds the posterior may not exist",
                    [model.parameters.labels[k] for k in unbounded],
                )
            if landscape is None:
                return _sample_one_mode(density, best, kept, *sizes)
            return _sample_modes(density, landscape, kept, *sizes)

    drawn: _Drawn = from_best_fit(problem, sample)
    samples = {}
    summaries = {}
    modes = {}
    pieces = {}
    for column, position in enumerate(kept):
        name = model.parameters.labels[position]
        values = samples[name] = drawn.samples[..., column]
        summary = summaries[name] = _summary(values, cl, drawn.r_hats[column])
        if not summary["r_hat"] < 1.1:
            raise FitError(f"{model.source}: the chains disagree about {name} (R-hat is above 1.1); use more draws")
        if summary["r_hat"] > _GOOD_R_HAT or summary["ess"] < 400:
            problem.note("the chains have not mixed well for {}; use more draws", [name])
        worth = min(summary["ess"] / values.size, 1.0)
        parts = humps(np.sort(values, axis=None), worth)
        modes[name] = tuple(_mode(values, hump) for hump in parts)
        pieces[name] = highest_density(parts, cl, worth, np.array([problem.low[position], problem.high[position]]))
    if drawn.divergences > 0.01 * draws * chains:
        problem.note(f"{drawn.divergences} trajectories diverged or met a wall, so the tails may be off")
    return PosteriorResult(
        parameters=summaries,
        samples=samples,
        modes=modes,
        pieces={name: tuple(region) for name, region in pieces.items()},
        cl=cl,
        divergences=drawn.divergences,
        **problem.record(priors=dict(priors or {}), draws=draws, chains=chains, seed=seed),
    )
