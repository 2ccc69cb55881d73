"""Simplified likelihoods. Their result holds a ``Workspace``, so this verb lies above the others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import located
from templfit.base.jsontext import JsonLike
from templfit.base.tables import Table, significant
from templfit.edit.editing import matching
from templfit.edit.simplified import SOURCE, check_bin_count
from templfit.infer.asymptotics import SIGMA_QUANTILES
from templfit.infer.blinding import pose
from templfit.infer.encoding import encode
from templfit.infer.limit import asymptotic_limit
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.problem import Problem, require_bins_alone
from templfit.infer.result import Result
from templfit.infer.settings import Bounds
from templfit.infer.simplification import as_workspace, background_at, signal_at
from templfit.infer.verb import verb
from templfit.likelihood.compiling import compile_model
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model
from templfit.workspace.workspace import Workspace


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SimplifiedResult(Result):
    """``limits`` has the observed and median expected limit of the "full" and the "simplified" likelihood."""

    kind = "simplified"
    bins: tuple[str, ...]
    observed: Array
    signal: Array
    background: Array
    covariance: Array
    limits: Mapping[str, tuple[float, ...]]
    document: Mapping[str, JsonLike]

    @property
    def workspace(self) -> Workspace:
        """Plain pyhf JSON, with one symmetric histosys for each eigenvector of the covariance."""
        return Workspace.from_json(encode(self.document), SOURCE)

    def tables(self) -> Iterator[Table]:
        rows = []
        if self.limits:
            for k, name in enumerate(["observed", "expected"]):
                full = self.limits["full"][k]
                simplified = self.limits["simplified"][k]
                rows.append((name, significant(full), significant(simplified), f"{simplified / full - 1:+.1%}"))
        title = f"Simplified likelihood of {len(self.bins)} bins"
        yield Table(title, ["limit", "full", "simplified", "difference"], rows)


@verb
def simplify(
    model: Model,
    channels: Sequence[str] | str = "*",
    *,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
) -> SimplifiedResult:
    """Keep the bins of some channels, and fold the other channels and all systematics into a background covariance.

    The model is expanded to first order around the background-only fit. Systematics of the signal are dropped.

    Args:
        model: From ``Workspace.model``.
        channels: Those to keep: names or patterns.

    >>> model = templfit.load("examples/search.json").model()
    >>> simple = templfit.simplify(model, "signal_region")
    """
    options = FitOptions(data, poi, fixed, start, bounds, optimizer, restarts)
    problem = pose(model, options)
    kept = np.zeros(model.bins.size, bool)
    for name in matching(channels, model.channels, "channel", model.source):
        kept[model.channels[name]] = True
    problem.check_may_show("a simplified likelihood")
    require_bins_alone(model, "a simplified likelihood")
    kept &= ~problem.masked
    with located(model.source):
        check_bin_count(int(kept.sum()))

    has_signal = problem.poi_positions.size > 0
    background_only = problem.holding(problem.poi, 0.0) if has_signal else problem
    x = background_only.minimise(background_only.batch(1)).x[0]
    background = background_at(background_only, kept, x)
    signal = signal_at(problem, x, kept, background.fitted) if has_signal else np.zeros(kept.sum())
    observed = problem.data.counts[0, kept]
    document = as_workspace(observed, signal, background, problem.pois[0] if problem.pois else "")

    limits = {}
    if signal.any():
        # Both limits leave out the bins that are not fitted, as the simplified likelihood does.
        limits["full"] = _limits(pose(model, options))
        limits["simplified"] = _limits(pose(compile_model(Workspace.from_json(document, SOURCE)), FitOptions()))
    return SimplifiedResult(
        bins=tuple(model.bins.names(kept)),
        observed=observed,
        signal=signal,
        background=background.mean,
        covariance=(background.covariance + background.covariance.T) / 2,
        limits=limits,
        document=document,
        **problem.record(),
    )


def _limits(problem: Problem) -> tuple[float, float]:
    limit = asymptotic_limit(problem, 0.95, "qtilde", SIGMA_QUANTILES)
    return limit.observed, limit.expected[SIGMA_QUANTILES.index(0.5)]
