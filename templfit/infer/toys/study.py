"""Bias, pull and coverage studies, and toys for the user's own ends."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from scipy.special import chdtri

from templfit.base.arrays import Array
from templfit.base.checks import check_count, check_number
from templfit.base.errors import InputError, choose
from templfit.base.tables import Table
from templfit.base.threads import one_thread
from templfit.infer.interval import ONE_SIGMA
from templfit.infer.problem import Options, Problem
from templfit.infer.slices import chosen_parameters
from templfit.infer.toys.counting import ToyResult
from templfit.infer.toys.ensemble import ENSEMBLES, Ensemble
from templfit.infer.toys.options import ToyOptions
from templfit.infer.toys.run import ToyRun
from templfit.infer.toys.statistics import Estimates
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model

_LABEL = "truth"
_COLUMNS = ("truth", "bias", "bias_error", "spread", "pull_mean", "pull_width", "coverage", "coverage_error")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class StudyResult(ToyResult):
    """``parameters`` has each one's truth, bias, spread, pulls and coverage.

    ``toys["truth"]`` is [toys, 3, parameters]: the value, its error and the rise of -2 ln L at the truth.
    """

    kind = "study"
    parameters: Mapping[str, Mapping[str, float]]
    cl: float
    required = slice(1)

    @classmethod
    def summary(cls, toys: Mapping[str, Array], context: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
        good, level, found = toys[_LABEL][~np.isnan(toys[_LABEL][:, 0, 0])], chdtri(1, 1 - context["cl"]), {}
        for k, (name, truth) in enumerate(context["truth"].items()):
            values, errors, rises = good[:, :, k].T
            pulls, distances = pulls_and_distances(values - truth, errors, rises)
            covered = float(np.mean(distances <= level)) if distances.size else np.nan
            moments = (pulls.mean(), pulls.std()) if pulls.size else (np.nan, np.nan)
            spread = [values.mean() - truth, values.std() / np.sqrt(len(values)), values.std()]
            found[name] = dict(
                zip(
                    _COLUMNS,
                    map(float, [truth, *spread, *moments, covered, np.sqrt(covered * (1 - covered) / len(values))]),
                    strict=True,
                )
            )
            if (missing := len(values) - len(pulls)) > 0.01 * len(values) and len(notes) < 5:
                notes.append(f"{name} is at a bound or has no error in {missing} toys, which have no pull")
        return {"parameters": found, "cl": context["cl"]}

    def tables(self) -> Iterator[Table]:
        rows = [[name, *(own[key] for key in _COLUMNS)] for name, own in self.parameters.items()]
        yield Table(
            f"{len(self.toys[_LABEL])} toys; coverage at {100 * self.cl:.4g}% CL",
            ["parameter", *(key.replace("_", " ") for key in _COLUMNS)],
            rows,
        )


@one_thread
def study(
    model: Model,
    truth: Mapping[str, Any] | None = None,
    parameters: Sequence[str] | str | None = None,
    *,
    toys: int = 1000,
    cl: float = ONE_SIGMA,
    **options: Unpack[ToyOptions],
) -> StudyResult:
    """Fit toys drawn at ``truth`` (the initial values where it is silent), and summarise the POIs or ``parameters``.

    Coverage is that of the profile-likelihood interval for a POI, and of value plus or minus errors for the others.

    >>> model = templfit.load("examples/combination/dimuon.txt").model()
    >>> bias = templfit.study(model, {"r": 2}, toys=100).parameters["r"]["bias"]
    """
    options["data"] = replace(model.data(options.get("data")), simulated=True)  # Only its auxiliary part is used.
    with ToyRun(
        model, toys, options, truth=dict(truth or {}), parameters=parameters, cl=check_number("cl", cl, 0, 1)
    ) as run:
        problem, names = run.problem, model.parameters
        x, positions = problem.point(truth), chosen_parameters(problem, parameters)
        labels = [names.labels[k] for k in positions]
        if (outside := np.flatnonzero(~problem.fixed & ((x < problem.low) | (x > problem.high)))).size:
            raise InputError(
                f"the true value of {names.labels[outside[0]]} lies outside its bounds, where no fit can reach it"
            )
        statistic = Estimates(positions, x[positions], np.isin(labels, problem.pois))
        context = {"truth": dict(zip(labels, x[positions].tolist(), strict=True)), "cl": float(cl)}
        return StudyResult.from_toys(run.sample({_LABEL: (x, statistic)}), context, run.record())


def generate(
    model: Model,
    truth: Mapping[str, Any] | None = None,
    *,
    toys: int = 1,
    seed: int = 0,
    ensemble: str = "frequentist",
    **options: Unpack[Options],
) -> list[Data]:
    """Pseudo-data at ``truth``, each to pass as ``data=``. They are the toys that ``study`` fits.

    >>> model = templfit.load("examples/search.json").model()
    >>> fits = [templfit.fit(model, data=toy) for toy in templfit.generate(model, {"mu": 2}, toys=3)]
    """
    problem = Problem(model, **options)
    source = Ensemble(
        _LABEL, problem.point(truth), choose("ensemble", ensemble, ENSEMBLES), check_count("seed", seed, 0)
    )
    batch = source.draw(problem, 0, check_count("toys", toys, 1, 10**7))
    return [replace(batch[k : k + 1], label=f"toy {k} of seed {seed}") for k in range(len(batch))]


def pulls_and_distances(offsets: Array, errors: Array, rises: Array) -> tuple[Array, Array]:
    """The distance of the truth is the rise of -2 ln L there, or without that the squared pull."""
    pulls = (offsets / errors)[np.isfinite(errors)]
    return pulls, np.square(pulls) if np.isnan(rises).all() else rises[~np.isnan(rises)]
