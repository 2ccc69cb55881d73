"""Bayesian limits and intervals, by the No-U-Turn sampler of nutpie."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from scipy.special import expit, log_expit, logit

from templfit.base.arrays import Array
from templfit.base.checks import check_count, check_number
from templfit.base.errors import FitError, InputError
from templfit.base.tables import Table
from templfit.base.threads import one_thread
from templfit.infer.derived import compile_formulas
from templfit.infer.fit import BestFit, best_fit
from templfit.infer.problem import Options, Problem
from templfit.infer.result import Result
from templfit.infer.slices import chosen_parameters, rough_errors
from templfit.likelihood.protocol import Likelihood
from templfit.workspace.expression import quote

PRIORS = {"flat": "0 * {0} + 1", "jeffreys": "1 / sqrt({0})", "log-flat": "1 / {0}"}
MAX_PARAMETERS = 5000
_NEAR = 12.0  # errors; a bound further away is not mapped to infinity
_COLUMNS = ("mean", "sd", "median", "low", "high", "upper_limit", "limit_error", "r_hat", "ess")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PosteriorResult(Result):
    """For each parameter its mean, sd, median, central interval (low, high), upper_limit with its Monte Carlo
    limit_error, r_hat and effective sample size; and its ``samples`` [chains, draws].
    """

    kind = "posterior"
    parameters: Mapping[str, Mapping[str, float]]
    samples: Mapping[str, Array]
    cl: float
    divergences: int

    def to_arviz(self) -> Any:
        return _arviz().from_dict(posterior={name: np.array(values) for name, values in self.samples.items()})

    def tables(self) -> Iterator[Table]:
        rows = [[name, *(own[key] for key in _COLUMNS)] for name, own in self.parameters.items()]
        yield Table(
            f"Posterior, with interval and limit at {100 * self.cl:.4g}%",
            ["parameter", *(key.replace("_", " ") for key in _COLUMNS)],
            rows,
        )


def _arviz() -> Any:
    try:
        import arviz
        import nutpie  # noqa: F401
    except ImportError:
        raise InputError(
            "Bayesian inference needs the extra 'bayes'; from templfit's folder run: pip install '.[bayes]'"
        ) from None
    return arviz


class _Posterior:
    """The density in coordinates that are unbounded and, as far as the fit can tell, standard normal."""

    def __init__(self, problem: Problem, best: BestFit, priors: Mapping[str, str]) -> None:
        self.problem, self.x, self.free = problem, best.x, np.flatnonzero(~problem.fixed)
        self.priors = compile_formulas(problem.parameters, priors, problem.model.named_formulas)
        x, self.low, self.high = (values[self.free] for values in (best.x, problem.low, problem.high))
        self.scale = np.minimum(rough_errors(best, self.free), (self.high - self.low) / 4)
        near_low, near_high = x - self.low < _NEAR * self.scale, self.high - x < _NEAR * self.scale
        self.both, self.one = np.flatnonzero(near_low & near_high), np.flatnonzero(near_low ^ near_high)
        self.edge, self.stretch = (
            np.where(near_low, self.low, self.high)[self.one],
            np.where(near_low, self.scale, -self.scale)[self.one],
        )
        x = np.clip(x, self.low + 0.7 * self.scale, self.high - 0.7 * self.scale)
        self.centre = x.copy()
        self.centre[self.both] = logit((x - self.low)[self.both] / (self.high - self.low)[self.both])
        self.centre[self.one] = np.log(np.expm1((x[self.one] - self.edge) / self.stretch))
        correlation = best.covariance.block(self.free, self.free) / np.outer(*[best.errors[self.free]] * 2)
        correlation = np.where(np.eye(len(x)), 1 + 1e-10, np.nan_to_num(correlation))
        self.root = np.linalg.cholesky(correlation) * (self.scale / self._bounded(self.centre)[1])[:, None]

    def _bounded(self, u: Array) -> tuple[Array, Array, Array]:
        """The parameters, their slopes in u, and the slopes of the logarithms of those."""
        x, slopes, bends = u.copy(), np.ones(len(u)), np.zeros(len(u))
        if self.both.size:
            share, span = expit(u[self.both]), (self.high - self.low)[self.both]
            x[self.both], slopes[self.both], bends[self.both] = (
                self.low[self.both] + span * share,
                span * share * (1 - share),
                1 - 2 * share,
            )
        if self.one.size:
            share = expit(u[self.one])
            x[self.one], slopes[self.one], bends[self.one] = (
                self.edge - self.stretch * log_expit(-u[self.one]),
                self.stretch * share,
                1 - share,
            )
        return x, slopes, bends

    def parameters(self, z: Array) -> Array:
        x = self.x.copy()
        x[self.free] = self._bounded(self.centre + self.root @ z)[0]
        return x

    def log_density(self, z: Array) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            own, slopes, bends = self._bounded(self.centre + self.root @ z)
            x = self.x[None].copy()
            x[0, self.free] = own
            point = self.problem.model.evaluate(x, self.problem.data)
            value, gradient = np.log(np.abs(slopes)).sum() - point.value[0], -point.gradient()[0]
            if self.priors:
                densities = self.priors.values(x)
                value += np.log(densities).sum()
                gradient[self.priors.arguments] += (1 / densities[0]) @ self.priors.derivatives(x, 0 * densities)[0][0]
            gradient = (gradient[self.free] * slopes + bends) @ self.root
        allowed = np.isfinite(value + gradient.sum()) and ((own >= self.low) & (own <= self.high)).all()
        return (float(value), gradient) if allowed else (-np.inf, np.zeros(len(z)))


def _sample(posterior: _Posterior, kept: Array, draws: int, chains: int, seed: int) -> tuple[Array, int]:
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    size = len(posterior.free)
    compiled = from_pyfunc(
        size,
        lambda: posterior.log_density,
        lambda *_: lambda z: {"x": posterior.parameters(z)[kept]},
        [np.dtype(float)],
        [(len(kept),)],
        ["x"],
        make_initial_point_fn=lambda own_seed: 0.5 * np.random.default_rng(own_seed).normal(size=size),
    )
    try:
        trace = nutpie.sample(
            compiled, draws=draws, tune=300, chains=chains, cores=1, seed=seed, progress_bar=False, save_warmup=False
        )
    except RuntimeError as error:
        raise FitError(f"{posterior.problem.model.source}: the sampler failed: {str(error).splitlines()[0]}") from None
    return np.asarray(trace.posterior["x"]), int(trace.sample_stats["diverging"].sum())


@one_thread
def posterior(
    model: Likelihood,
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
    """
    problem, arviz, cl = Problem(model, **options), _arviz(), check_number("cl", cl, 0, 1)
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
    best = best_fit(problem)
    problem.notes.clear()  # They are about the peak, which only sets the scales here.
    if unbounded := np.flatnonzero(best.covariance.degenerate & (problem.high - problem.low == np.inf)).tolist():
        problem.note(
            "the data do not determine {} separately, so without bounds the posterior may not exist",
            [model.parameters.labels[k] for k in unbounded],
        )
    sizes = (
        check_count("draws", draws, 10, 10**7),
        check_count("chains", chains, 2, 1000),
        check_count("seed", seed, 0),
    )
    drawn, divergences = _sample(_Posterior(problem, best, texts), kept, *sizes)
    samples, summaries = {model.parameters.labels[k]: drawn[..., column] for column, k in enumerate(kept)}, {}
    for name, values in samples.items():
        quantiles = np.quantile(values, [0.5, (1 - cl) / 2, (1 + cl) / 2, cl])
        checks = arviz.mcse(values, method="quantile", prob=cl), arviz.rhat(values), arviz.ess(values)
        summaries[name] = dict(
            zip(
                _COLUMNS,
                (float(np.squeeze(v)) for v in (values.mean(), values.std(), *quantiles, *checks)),
                strict=True,
            )
        )
        if not summaries[name]["r_hat"] < 1.1:
            raise FitError(f"{model.source}: the chains disagree about {name} (R-hat is above 1.1); use more draws")
        if summaries[name]["r_hat"] > 1.01 or summaries[name]["ess"] < 400:
            problem.note("the chains have not mixed well for {}; use more draws", [name])
    if divergences > 0.01 * draws * chains:
        problem.note(f"{divergences} trajectories diverged or met a wall, so the tails may be off")
    settings = {"priors": dict(priors or {}), "draws": draws, "chains": chains, "seed": seed}
    return PosteriorResult(
        parameters=summaries, samples=samples, cl=cl, divergences=divergences, **problem.record(**settings)
    )
