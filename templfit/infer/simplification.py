"""The background of some bins, with one covariance for all that is uncertain about it."""

from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.jsontext import Json, JsonObject
from templfit.edit.simplified import BackgroundSample, simplified_document
from templfit.engine.compiled import PIN
from templfit.infer.problem import Problem
from templfit.likelihood.selection import Selection

_FREE_WIDTH = 10.0  # a free factor that nothing else constrains varies by this many times its value
_STEP = 1e-4  # of a parameter's width or value, for the slopes of the yields
_NO_VARIANCE = 1e-12  # an eigenvalue of the correlation matrix that is only rounding
_REACH = 10  # sigmas: the bounds of the new parameters


class Background(NamedTuple):
    fitted: Array  # the yields of the kept bins, in the fit to all bins
    mean: Array  # what the other bins and the constraints alone say of them
    covariance: Array


def background_at(problem: Problem, kept: Array, x: Array) -> Background:
    """To first order around the fit ``x``."""
    model = problem.model
    held = problem.fixed
    scales = np.where(problem.unconstrained, np.abs(x) + 1e-3, model.constraints.widths)
    steps = np.diag(_STEP * scales)[~held]
    points = np.vstack([x, x + steps, x - steps])
    chunks = [points[first : first + model.batch_size] for first in range(0, len(points), model.batch_size)]
    counts = np.vstack([model.expected(chunk).counts[:, kept] for chunk in chunks])
    fitted = counts[0]
    up, down = np.split(counts[1:], 2)
    jacobian = np.zeros((len(x), kept.sum()))
    jacobian[~held] = (up - down) / (2 * steps.sum(axis=1, keepdims=True))

    the_rest = model.masking(Selection(kept))
    with np.errstate(all="ignore"):
        gradient, fisher = the_rest.evaluate(x[None], problem.data).derivatives(False)
        loose = problem.unconstrained / (_FREE_WIDTH * np.maximum(np.abs(x), 0.1)) ** 2
        solved = fisher.factorise(np.where(held, PIN, loose)[None]).solve(jacobian[None])[0]
    mean = fitted - np.where(held, 0.0, gradient[0]) @ solved  # one Newton step, towards the fit of the rest
    return Background(fitted, mean, jacobian.T @ solved)


def signal_at(problem: Problem, x: Array, kept: Array, background: Array) -> Array:
    points = np.tile(x, (2, 1))
    points[:, problem.poi] += [1, 2]
    once, twice = problem.model.expected(points).counts[:, kept] - background
    if not np.allclose(twice, 2 * once, rtol=1e-3, atol=1e-6 * background.max()):
        raise InputError(f"{problem.model.source}: a simplified likelihood needs a signal in proportion to the POI")
    return np.asarray(once)


def as_workspace(observed: Array, signal: Array, background: Background, poi: str) -> JsonObject:
    fitted = background.fitted
    errors = np.sqrt(np.maximum(background.covariance.diagonal(), 1e-300))
    eigenvalues, vectors = np.linalg.eigh(background.covariance / np.outer(errors, errors))
    shifts = (errors[:, None] * vectors * np.sqrt(np.abs(eigenvalues))).T
    shifts = shifts[eigenvalues > _NO_VARIANCE][::-1]  # the largest first
    # The templates are those of the fit, where yields are sure to be positive; the constraints carry the mean.
    centres = np.linalg.lstsq(shifts.T / errors[:, None], (background.mean - fitted) / errors)[0]

    modifiers: list[Json] = []
    settings: list[Json] = []
    for k, (shift, centre) in enumerate(zip(shifts, centres.tolist(), strict=True)):
        name = f"eigen_{k}"
        templates: Json = {"hi_data": (fitted + shift).tolist(), "lo_data": (fitted - shift).tolist()}
        modifiers.append({"name": name, "type": "histosys", "data": templates})
        reach = _REACH + abs(centre)
        settings.append({"name": name, "auxdata": [centre], "bounds": [[-reach, reach]]})
    sample = BackgroundSample(fitted, modifiers, settings, correlations=[])
    return simplified_document(observed, sample, signal if signal.any() else None, poi)
