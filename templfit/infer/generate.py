"""Toys for the user's own ends."""

from dataclasses import replace

import numpy as np

from templfit.base.checks import check_count
from templfit.base.errors import choose
from templfit.infer.blinding import pose
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.settings import Bounds, Values
from templfit.infer.toys.ensemble import ENSEMBLES, TRUTH, Ensemble
from templfit.infer.verb import verb
from templfit.likelihood.data import Data, DataLike
from templfit.likelihood.model import Model

_MOST_TOYS = 10**7


@verb
def generate(
    model: Model,
    truth: Values | None = None,
    *,
    toys: int = 1,
    auxiliary: bool = True,
    seed: int = 0,
    ensemble: str = "frequentist",
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
) -> list[Data]:
    """Pseudo-data, each to pass as ``data=``. They are the toys that ``study`` fits.

    Args:
        model: From ``Workspace.model``.
        truth: The values at which they are drawn; the initial ones where it is silent.
        toys: How many to draw.
        auxiliary: Whether frequentist toys draw the auxiliary data too. Otherwise only counts and events vary.

    >>> model = templfit.load("examples/search.json").model()
    >>> fits = [templfit.fit(model, data=toy) for toy in templfit.generate(model, {"mu": 2}, toys=3)]
    """
    problem = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    choose("ensemble", ensemble, ENSEMBLES)
    source = Ensemble(TRUTH, problem.point(truth), ensemble, check_count("seed", seed, 0))
    drawn = source.draw(problem, 0, check_count("toys", toys, 1, _MOST_TOYS))
    if not auxiliary:
        drawn = replace(drawn, auxiliary=np.broadcast_to(problem.data.auxiliary, drawn.auxiliary.shape))
    return [replace(drawn[k : k + 1], label=f"toy {k} of seed {seed}") for k in range(len(drawn))]
