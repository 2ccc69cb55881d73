"""Pre-fit and post-fit yields with their correlated uncertainties."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_count
from templfit.base.errors import InputError, choose
from templfit.base.jsontext import Document
from templfit.base.threads import one_thread
from templfit.edit.editing import matching
from templfit.infer.blinding import withheld_bins
from templfit.infer.covariance import Covariance
from templfit.infer.fit import best_fit
from templfit.infer.problem import Options, Problem
from templfit.infer.undetermined import FlatDirections
from templfit.infer.yieldtables import BACKGROUND, TOTAL, YieldsResult
from templfit.likelihood.model import Model
from templfit.model.channels import Channel
from templfit.model.signals import dependents, is_signal
from templfit.optimize.batch import Batch
from templfit.optimize.edge_errors import without_edges

METHODS = ("linear", "shifted", "sampled")
MAX_DENSE = 5000  # parameters, for the methods that need the whole covariance
_PINNED = 1e-60  # a variance below this comes from parameters that are held


def _rows(channel: Channel, groups: Mapping[str, set[str]], signals: set[str]) -> dict[tuple[str, str], list[bool]]:
    """(kind, name) of each sum, and which samples it holds."""
    samples = channel.samples
    named = {sample.spec["group"]: set[str]() for sample in samples if "group" in sample.spec} | dict(groups)
    rows = {("sample", sample.name): [other is sample for other in samples] for sample in samples}
    for name, members in named.items():
        if any(chosen := [sample.name in members or sample.spec.get("group") == name for sample in samples]):
            rows["group", name] = chosen
    return rows | {
        ("sum", BACKGROUND): [not is_signal(sample, signals) for sample in samples],
        ("sum", TOTAL): [True] * len(samples),
    }


def prior_covariance(problem: Problem, model: Model) -> Covariance:
    """Of the constraints alone, at the initial values. Free parameters are held."""
    blank, batch = model.without_data(), problem.batch(1)
    held = problem.fixed | (model.constraints.widths == np.inf)
    return Covariance(Batch(blank, blank.expected(problem.start[None]), batch.low, batch.high), problem.start, held)


def _in_batches(model: Model, x: Array, weights: list[Array]) -> Any:
    for first in range(0, len(x), model.batch_size):
        yield np.hstack(
            [
                part.reshape(len(part), -1)
                for part in model.sample_sums.values(x[first : first + model.batch_size], weights)
            ]
        )


def _shaped_like(parts: Sequence[Array], joined: Array) -> list[Array]:
    pieces = np.split(joined, np.cumsum([part.size for part in parts])[:-1])
    return [piece.reshape(part.shape) for piece, part in zip(pieces, parts, strict=True)]


def _dense_variances(
    problem: Problem,
    model: Model,
    x: Array,
    covariance: Covariance,
    weights: list[Array],
    draws: Array | None,
) -> Array:
    """From standard normal ``draws``, or else from shifting each parameter by its error."""
    varying = np.flatnonzero(covariance.variances > 0)
    errors = np.sqrt(covariance.variances[varying])
    correlation = covariance.block(varying, varying) / np.outer(errors, errors)
    points = np.tile(x, (2 * len(varying) if draws is None else len(draws), 1))
    if draws is None:
        points[:, varying] += np.vstack([np.diag(errors), -np.diag(errors)])
        up, down = np.split(np.vstack([*_in_batches(model, np.vstack([points, x, x]), weights)])[:-2], 2)
        shifted: Array = ((correlation @ (up - down)) * (up - down)).sum(axis=0) / 4
        return shifted
    eigenvalues, vectors = np.linalg.eigh(correlation)
    points[:, varying] += (draws[:, varying] * np.sqrt(np.abs(eigenvalues))) @ vectors.T * errors
    centre, moments = next(_in_batches(model, x[None], weights)), np.zeros(1)
    for part in _in_batches(model, np.clip(points, problem.low, problem.high), weights):
        moments = moments + np.stack([(part - centre).sum(axis=0), np.square(part - centre).sum(axis=0)])
    sampled: Array = (moments[1] - moments[0] ** 2 / len(points)) / (len(points) - 1)
    return sampled


@one_thread
def yields(
    model: Model,
    *,
    postfit: bool = True,
    method: str = "linear",
    groups: Mapping[str, Sequence[str]] | None = None,
    samples: int = 2000,
    seed: int = 0,
    **options: Unpack[Options],
) -> YieldsResult:
    """The yield of each sample, group of samples, the background and the total, by bin and by channel.

    Errors are "linear" in the covariance, from each parameter "shifted" by its error (as cabinetry does), or
    "sampled" from that many ``samples``. Masked channels are predicted. A yield that the data do not determine has
    the error NaN.

    >>> model = templfit.load("examples/search.json").model()
    >>> latex = templfit.yields(model).table("latex")
    """
    problem, workspace = Problem(model, **options), model.workspace
    if not model.bins:
        raise InputError(f"{model.source}: yields need a binned channel; for unbinned ones use project")
    if problem.weighted and method == "linear":
        method = "shifted"  # Only the dense methods take the covariance of weighted events.
    if choose("method", method, METHODS) != "linear" and model.parameters.size > MAX_DENSE:
        raise InputError(f"the method {method!r} takes at most {MAX_DENSE} parameters; use 'linear'")
    names = {sample.name for channel in workspace.channels for sample in channel.samples}
    members = {name: matching(listed, names, "sample", model.source) for name, listed in (groups or {}).items()}
    signals = dependents(workspace, problem.pois)
    rows = [_rows(channel, members, signals) for channel in workspace.channels]
    weights = [np.array(list(sums.values()), float) for sums in rows]
    draws = None
    if method == "sampled":
        shape = (check_count("samples", samples, 2, 10**6), model.parameters.size)
        draws = np.random.default_rng(check_count("seed", seed, 0)).normal(size=shape)
    undetermined = np.asarray(False)
    if postfit:
        problem.refuse_if_blinded("post-fit yields")
        best = best_fit(problem)
        x, covariance = best.x, best.covariance
        if covariance.definite and covariance.degenerate.any():
            flat = FlatDirections(best)
            covariance = flat.pinned_covariance()
            undetermined = flat.changes(lambda points: np.vstack([*_in_batches(model, points, weights)]))
    else:
        x, covariance = problem.start, prior_covariance(problem, model)
    values = [part[0] for part in model.sample_sums.values(x[None], weights)]
    if not covariance.definite or covariance.degenerate.any():
        variances = np.full(sum(part.size for part in values), np.nan)
    elif method == "linear":
        inverse = without_edges(covariance.factorisation)
        parts = model.sample_sums.variances(x, inverse, weights, covariance.softness)
        variances = np.concatenate([part.ravel() for part in parts])
    else:
        variances = _dense_variances(problem, model, x, covariance, weights, draws)
    variances[variances < _PINNED] = 0.0
    errors = _shaped_like(values, np.sqrt(np.where(undetermined, np.nan, variances)))
    counts = np.where(withheld_bins(problem, model), np.nan, problem.data.counts[0])
    channels = [
        _channel(
            channel,
            workspace.observations[channel.name].sigmas,
            rows[k],
            values[k],
            errors[k],
            counts[bins],
            problem.masked[bins],
        )
        for k, (channel, bins) in enumerate(zip(workspace.channels, model.channels.values(), strict=True))
    ]
    drawn = {"samples": samples, "seed": seed} if method == "sampled" else {}
    return YieldsResult(channels=channels, **problem.record(postfit=postfit, method=method, **drawn))


def _channel(
    channel: Channel,
    sigmas: Array,
    rows: Mapping[tuple[str, str], Any],
    values: Array,
    errors: Array,
    counts: Array,
    masked: Array,
) -> Document:
    labels = {sample.name: sample.spec.get("label", "") for sample in channel.samples}
    members = {
        key: [s.name for s, held in zip(channel.samples, chosen, strict=True) if held] for key, chosen in rows.items()
    }
    listed = [
        {
            "name": name,
            "kind": kind,
            **({"label": labels[name]} if kind == "sample" else {"samples": members[kind, name]}),
            "values": value[:-1],
            "errors": error[:-1],
            "total": float(value[-1]),
            "total_error": float(error[-1]),
        }
        for (kind, name), value, error in zip(rows, values, errors, strict=True)
    ]
    return {
        "name": channel.name,
        "label": channel.spec.get("label", ""),
        "axes": channel.spec.get("axes", []),
        "data_errors": np.where(np.isnan(counts), 0.0, sigmas).tolist() if sigmas.any() else [],
        "data": counts,
        "masked": masked,
        "rows": listed,
    }
