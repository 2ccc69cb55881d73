"""A simplified likelihood: the background of each bin, with one covariance for all that is uncertain about it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from templfit.base import jsontext
from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.jsontext import Document
from templfit.base.tables import Table
from templfit.base.threads import one_thread
from templfit.edit.editing import matching
from templfit.infer.asymptotics import checked_quantiles
from templfit.infer.limit import asymptotic_limit
from templfit.infer.problem import Options, Problem, require_bins_alone
from templfit.infer.result import Result, encode
from templfit.infer.tests import upper_limit
from templfit.likelihood.model import Model
from templfit.likelihood.selection import Selection
from templfit.optimize.step import PIN
from templfit.workspace.workspace import Workspace

MAX_BINS = 2000
_FREE_WIDTH = 10.0  # a free factor that nothing else constrains varies by this many times its value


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
    document: Mapping[str, Any]

    @property
    def workspace(self) -> Workspace:
        """Plain pyhf JSON, with one symmetric histosys for each eigenvector of the covariance."""
        return Workspace.from_json(encode(self.document), "the simplified likelihood")

    def tables(self) -> Iterator[Table]:
        pairs = (
            zip(("observed", "expected"), self.limits["full"], self.limits["simplified"], strict=True)
            if self.limits
            else ()
        )
        rows = [[name, full, simple, f"{simple / full - 1:+.1%}"] for name, full, simple in pairs]
        yield Table(
            f"Simplified likelihood of {len(self.bins)} bins", ["limit", "full", "simplified", "difference"], rows
        )


def _moments(problem: Problem, model: Model, kept: Array, x: Array) -> tuple[Array, Array, Array]:
    """The kept bins' yields at ``x``, and the mean and covariance that everything else gives them to first order."""
    free, held = model.constraints.widths == np.inf, problem.fixed
    steps = np.diag(1e-4 * np.where(free, np.abs(x) + 1e-3, model.constraints.widths))[~held]
    points = np.vstack([x, x + steps, x - steps])
    counts = np.vstack(
        [
            model.expected(points[k : k + model.batch_size]).counts[:, kept]
            for k in range(0, len(points), model.batch_size)
        ]
    )
    jacobian = np.zeros((len(x), kept.sum()))
    jacobian[~held] = np.subtract(*np.split(counts[1:], 2)) / (2 * steps.sum(axis=1, keepdims=True))
    with np.errstate(all="ignore"):
        gradient, fisher = problem.model.masking(Selection(kept)).evaluate(x[None], problem.data).derivatives(False)
        loose = free / (_FREE_WIDTH * np.maximum(np.abs(x), 0.1)) ** 2
        solved = fisher.factorise(np.where(held, PIN, loose)[None]).solve(jacobian[None])[0]
    return counts[0], counts[0] - np.where(held, 0.0, gradient[0]) @ solved, jacobian.T @ solved


def _signal(problem: Problem, x: Array, kept: Array, background: Array) -> Array:
    once, twice = (
        problem.model.expected(x + np.outer([1, 2], np.arange(len(x)) == problem.poi)).counts[:, kept] - background
    )
    if not np.allclose(twice, 2 * once, rtol=1e-3, atol=1e-6 * background.max()):
        raise InputError(f"{problem.model.source}: a simplified likelihood needs a signal in proportion to the POI")
    return np.asarray(once)


def _document(observed: Array, signal: Array, fitted: Array, mean: Array, covariance: Array, poi: str) -> Document:
    scale = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    shifts = (scale[:, None] * vectors * np.sqrt(np.abs(eigenvalues))).T[eigenvalues > 1e-12][::-1]
    # The templates are those of the fit, where yields are sure to be positive; the constraints carry the mean.
    centres = np.linalg.lstsq(shifts.T / scale[:, None], (mean - fitted) / scale)[0]
    names = [f"eigen_{k}" for k in range(len(shifts))]
    modifiers = [
        {"name": n, "type": "histosys", "data": {"hi_data": fitted + s, "lo_data": fitted - s}}
        for n, s in zip(names, shifts, strict=True)
    ]
    samples = [{"name": "background", "data": fitted, "modifiers": modifiers}]
    samples += [
        {"name": "signal", "data": signal, "modifiers": [{"name": poi, "type": "normfactor", "data": None}]}
    ] * bool(signal.any())
    settings = [
        {"name": name, "auxdata": [centre], "bounds": [[-10 - abs(centre), 10 + abs(centre)]]}
        for name, centre in zip(names, centres, strict=True)
    ]
    document: Document = jsontext.private_copy(
        {
            "channels": [{"name": "simplified", "samples": samples}],
            "observations": [{"name": "simplified", "data": observed}],
            "measurements": [{"name": "simplified", "config": {"poi": poi, "parameters": settings}}],
            "version": "1.0.0",
        }
    )
    return document


@one_thread
def simplify(model: Model, channels: Sequence[str] | str = "*", **options: Unpack[Options]) -> SimplifiedResult:
    """Keep the bins of ``channels``, and fold the other channels and all systematics into a background covariance.

    The model is expanded to first order around the background-only fit. Systematics of the signal are dropped.

    >>> model = templfit.load("examples/search.json").model()
    >>> simple = templfit.simplify(model, "signal_region")
    """
    problem, chosen = Problem(model, **options), matching(channels, model.channels, "channel", model.source)
    problem.refuse_if_blinded("a simplified likelihood")
    require_bins_alone(model, "a simplified likelihood")
    kept = (
        np.concatenate([np.full(bins.stop - bins.start, name in chosen) for name, bins in model.channels.items()])
        & ~problem.masked
    )
    if not 0 < kept.sum() <= MAX_BINS:
        raise InputError(f"{model.source}: a simplified likelihood takes 1 to {MAX_BINS} bins, not {kept.sum()}")
    has_signal = bool(model.parameters.present(problem.pois))
    background_only = problem.holding(problem.poi, 0.0) if has_signal else problem
    x = background_only.minimise(background_only.batch(1)).x[0]
    fitted, mean, covariance = _moments(background_only, model, kept, x)
    signal = _signal(problem, x, kept, fitted) if has_signal else 0 * fitted
    observed, limits = problem.data.counts[0, kept], {}
    document = _document(observed, signal, fitted, mean, covariance, next(iter(problem.pois), ""))
    if signal.any():
        # Both limits leave out blinded bins, as the simplified likelihood does.
        full = asymptotic_limit(Problem(model, **options), 0.95, "qtilde", checked_quantiles(None), None)
        results = full, upper_limit(Workspace.from_json(document, "the simplified likelihood").model())
        limits = {
            name: (limit.observed, limit.expected[2])
            for name, limit in zip(("full", "simplified"), results, strict=True)
        }
    arrays = {"observed": observed, "signal": signal, "background": mean, "covariance": (covariance + covariance.T) / 2}
    return SimplifiedResult(
        bins=tuple(model.bins.names(kept)), **arrays, limits=limits, document=document, **problem.record()
    )
