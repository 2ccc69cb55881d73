"""Bayesian limits and intervals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypedDict

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_count, check_number
from templfit.base.errors import FitError, InputError, SamplingWarning
from templfit.base.jsontext import JsonObject
from templfit.base.tables import Table, rounded, value_and_error
from templfit.expression import quote
from templfit.infer.best_fit import BestFit
from templfit.infer.blinding import pose
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.problem import Problem
from templfit.infer.regions import Piece
from templfit.infer.result import Result
from templfit.infer.rows import Labels, range_texts, summary_table
from templfit.infer.sampling.density import Density
from templfit.infer.sampling.diagnostics import bulk_size, mean_error, quantile_error, r_hat
from templfit.infer.sampling.marginal import Mode, highest_density, humps
from templfit.infer.sampling.peaks import REACH, REACH_WITH_FORMULAS, survey
from templfit.infer.sampling.samplers import GOOD_R_HAT, Drawn, Request, sample_modes, sample_one_mode
from templfit.infer.settings import Bounds, Settings
from templfit.infer.slices import chosen_parameters, from_best_fit
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model

PRIORS = {"flat": "0 * {0} + 1", "jeffreys": "1 / sqrt({0})", "log-flat": "1 / {0}"}
MAX_PARAMETERS = 5000
_WORST_R_HAT = 1.1
_FEWEST_EFFECTIVE = 400  # samples, without a warning
_MOST_DIVERGED = 0.01  # of the draws, likewise


class ParameterPosterior(TypedDict):
    mean: float
    sd: float
    median: float
    low: float  # of the central interval
    high: float
    upper_limit: float
    limit_error: float  # from the finite number of draws
    r_hat: float
    ess: float  # the effective sample size


_ROUNDED_TO = {
    **dict.fromkeys(("mean", "sd", "median", "low", "high"), "sd"),
    **dict.fromkeys(("upper_limit", "limit_error"), "limit_error"),
    **dict.fromkeys(("r_hat", "ess")),
}


def _mode_texts(mode: Mode) -> list[str]:
    places = [rounded(number, mode.sd) for number in (mode.median, mode.sd, mode.low, mode.high)]
    return [*value_and_error(mode.weight, mode.weight_error), *places]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PosteriorResult(Result):
    """For each parameter its summary, and its ``samples`` [chains, draws].

    ``modes`` has the humps of each parameter's density with their weights, and ``pieces`` its highest-density region.
    """

    kind = "posterior"
    parameters: Mapping[str, ParameterPosterior]
    samples: Mapping[str, Array]
    modes: Mapping[str, tuple[Mode, ...]]
    pieces: Mapping[str, tuple[Piece, ...]]
    cl: float
    divergences: int

    @classmethod
    def from_dict(cls, document: JsonObject) -> Self:
        return super().from_dict({"modes": {}, "pieces": {}, **document})  # Version 0.2 saved neither.

    def to_arviz(self) -> Any:
        """This needs the extra ``bayes``."""
        try:
            import arviz
        except ImportError:
            raise InputError(
                "ArviZ comes with the extra 'bayes'; from templfit's folder run: pip install '.[bayes]'"
            ) from None
        return arviz.from_dict(posterior={name: np.array(values) for name, values in self.samples.items()})

    def tables(self) -> Iterator[Table]:
        level = f"{100 * self.cl:.4g}%"
        label = Labels(self).parameter
        yield summary_table(f"Posterior, with interval and limit at {level}", self, self.parameters, _ROUNDED_TO)
        if pieces := [(label(name), *ends) for name, region in self.pieces.items() for ends in range_texts(region)]:
            yield Table(f"Highest-density region at {level}", ["parameter", "low", "high"], pieces)
        several = {name: found for name, found in self.modes.items() if len(found) > 1}
        if modes := [(label(name), *_mode_texts(mode)) for name, found in several.items() for mode in found]:
            yield Table("Modes", ["parameter", *(key.replace("_", " ") for key in Mode._fields)], modes)


@verb
def posterior(
    model: Model,
    parameters: Sequence[str] | str | None = None,
    *,
    cl: float = 0.95,
    priors: Mapping[str, str] | None = None,
    draws: int = 2000,
    chains: int = 4,
    seed: int = 0,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
) -> PosteriorResult:
    """Sample the posterior, and summarise some parameters. Constraints act as priors, and bounds hold.

    Args:
        model: From ``Workspace.model``.
        parameters: Names, groups or patterns; by default the POIs.
        cl: The probability of the intervals and limits.
        priors: Further ones by parameter: "flat" (the default), "jeffreys", "log-flat", or a formula for the density.
        draws: How many each chain keeps.
        chains: At least 2, so that they can be compared.

    >>> model = templfit.load("examples/combination/dimuon.txt").model()
    >>> limit = templfit.posterior(model, draws=200, chains=2).parameters["r"]["upper_limit"]
    """
    problem = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    cl = check_number("cl", cl, 0, 1)
    priors = dict(priors or {})
    _check_can_sample(problem)
    request = Request(
        kept=chosen_parameters(problem, parameters),
        draws=check_count("draws", draws, 10, 10**7),
        chains=check_count("chains", chains, 2, 1000),
        seed=check_count("seed", seed, 0),
    )
    density = Density(problem, {name: _prior_formula(problem, name, text) for name, text in priors.items()})
    reach = REACH if all(text in PRIORS for text in priors.values()) else REACH_WITH_FORMULAS
    drawn = from_best_fit(problem, lambda best: _sample(density, best, reach, request))

    samples = {}
    summaries = {}
    modes = {}
    pieces = {}
    for column, position in enumerate(request.kept):
        name = problem.parameters.labels[position]
        values = drawn.samples[..., column]
        summary = _summary(values, cl, None if drawn.r_hats is None else drawn.r_hats[column])
        _check_mixing(problem, name, summary)
        worth = min(summary["ess"] / values.size, 1.0)
        parts = humps(np.sort(values, axis=None), worth)
        ends = np.array([problem.low[position], problem.high[position]])
        samples[name] = values
        summaries[name] = summary
        modes[name] = tuple(_mode(values, hump) for hump in parts)
        pieces[name] = tuple(highest_density(parts, cl, worth, ends))
    if drawn.divergences > _MOST_DIVERGED * draws * chains:
        message = f"{drawn.divergences} trajectories diverged or met a wall, so the tails may be off"
        problem.note(message, category=SamplingWarning)
    return PosteriorResult(
        parameters=summaries,
        samples=samples,
        modes=modes,
        pieces=pieces,
        cl=cl,
        divergences=drawn.divergences,
        **problem.record(Settings(priors=priors, draws=draws, chains=chains, seed=seed)),
    )


def _check_can_sample(problem: Problem) -> None:
    source = problem.model.source
    problem.check_may_show("a posterior")
    problem.refuse_if_weighted("a posterior")
    if choices := [problem.parameters.labels[k] for k in problem.parameters.discrete if not problem.fixed[k]]:
        raise InputError(f"{source}: the sampler cannot choose between pdfs; fix {choices[0]!r}")
    if (~problem.fixed).sum() > MAX_PARAMETERS:
        raise InputError(f"{source}: the sampler takes at most {MAX_PARAMETERS} free parameters")


def _prior_formula(problem: Problem, name: str, text: str) -> str:
    lower_bound = problem.low[problem.parameters.position(name)]
    if text == "log-flat" and lower_bound <= 0:
        raise InputError(f"a log-flat prior cannot be normalised unless {name!r} has a lower bound above 0")
    return PRIORS[text].format(quote(name)) if text in PRIORS else text


def _sample(density: Density, best: BestFit, reach: float, request: Request) -> Drawn:
    problem = density.problem
    with np.errstate(all="ignore"):
        landscape = survey(density, best, reach)
        problem.notes.clear()  # They are about the peak, which only sets the scales here.
        if unbounded := problem.labels(best.covariance.degenerate & (problem.high - problem.low == np.inf)):
            message = "the data do not determine {} separately, so without bounds the posterior may not exist"
            problem.note(message, unbounded)
        if landscape is None:
            return sample_one_mode(density, best, request)
        return sample_modes(density, landscape, request)


def _summary(values: Array, cl: float, r_hat_of_walkers: float | None) -> ParameterPosterior:
    median, low, high, upper_limit = np.quantile(values, [0.5, (1 - cl) / 2, (1 + cl) / 2, cl]).tolist()
    disagreement = r_hat(values)
    if r_hat_of_walkers is not None:
        disagreement = float(np.maximum(disagreement, r_hat_of_walkers))
    return ParameterPosterior(
        mean=float(values.mean()),
        sd=float(values.std()),
        median=median,
        low=low,
        high=high,
        upper_limit=upper_limit,
        limit_error=quantile_error(values, cl),
        r_hat=disagreement,
        ess=bulk_size(values),
    )


def _check_mixing(problem: Problem, name: str, summary: ParameterPosterior) -> None:
    if not summary["r_hat"] < _WORST_R_HAT:
        cause = f"the chains disagree about {name} (R-hat is above {_WORST_R_HAT}); use more draws"
        raise FitError(f"{problem.model.source}: {cause}")
    if summary["r_hat"] > GOOD_R_HAT or summary["ess"] < _FEWEST_EFFECTIVE:
        problem.note("the chains have not mixed well for {}; use more draws", [name], category=SamplingWarning)


def _mode(values: Array, hump: Array) -> Mode:
    inside = (values >= hump[0]) & (values <= hump[-1])
    return Mode(
        weight=float(inside.mean()),
        weight_error=0.0 if inside.all() else mean_error(inside.astype(float)),
        median=float(np.median(hump)),
        sd=float(hump.std()),
        low=float(hump[0]),
        high=float(hump[-1]),
    )
