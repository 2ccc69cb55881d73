"""The maximum-likelihood fit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.jsontext import Document
from templfit.base.tables import Table
from templfit.base.threads import one_thread
from templfit.infer.blinding import shown_values, stand_in
from templfit.infer.covariance import Covariance
from templfit.infer.named import NamedMatrix, NamedValues
from templfit.infer.problem import Options, Problem
from templfit.infer.result import Result, encode, numbers
from templfit.likelihood.model import Model
from templfit.likelihood.parameters import Names
from templfit.optimize.batch import Batch, Minima

MOST_SAVED_COVARIANCE = 1000  # parameters
_MOST_ROWS = 400
_PLAIN = ("converged", "at_bound", "fixed", "degenerate", "blinded", "at_wall", "iterations", "pois")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FitResult(Result):
    """Errors are 0 for fixed parameters, and NaN for those at a bound or not determined by the data."""

    kind = "fit"
    values: NamedValues
    errors: NamedValues
    covariance: NamedMatrix
    twice_nll: float  # NaN if a parameter is blinded
    converged: bool
    distance: float  # the estimated distance to the minimum in -2 ln L, before the last step
    iterations: int
    at_bound: tuple[str, ...]
    fixed: tuple[str, ...]
    degenerate: tuple[str, ...]
    blinded: tuple[str, ...]  # their values are NaN
    at_wall: tuple[str, ...]  # bins whose yield is held at zero
    other_minimum: float | None  # how much higher in -2 ln L the next minimum seen is
    pois: tuple[str, ...]
    prefit: Mapping[str, tuple[float, ...]]  # the centre and width of each constrained scalar

    @property
    def correlation(self) -> NamedMatrix:
        errors = np.where(self.errors.array == 0, np.inf, self.errors.array)
        covariance = self.covariance.block
        return NamedMatrix(self.values.names, lambda i, j: covariance(i, j) / np.outer(errors[i], errors[j]))

    def saved_positions(self) -> Array:
        """Those whose covariance is saved: all that vary, or in a large model those most correlated with the POIs."""
        if isinstance(self.covariance.block, _SavedCovariance):
            return self.covariance.block.positions
        names, varying = self.values.names, self.errors.array > 0
        if varying.sum() <= MOST_SAVED_COVARIANCE:
            return np.flatnonzero(varying)
        pois = names.positions(self.pois[:MOST_SAVED_COVARIANCE])
        weight = np.nan_to_num(np.abs(self.correlation.block(np.arange(names.size), pois))).max(axis=1, initial=0)
        chosen = np.argsort(-weight, kind="stable")[: max(len(pois), 100)]
        saved: Array = np.sort(chosen[varying[chosen]])
        return saved

    def content(self) -> Document:
        names = self.values.names
        saved = self.saved_positions()
        matrix = self.covariance.block(saved, saved)
        return {
            "mle_parameters": self.values.as_lists(),
            "errors": self.errors.as_lists(),
            **{key: encode(getattr(self, key)) for key in ("twice_nll", "distance", "other_minimum", *_PLAIN)},
            "prefit": encode(self.prefit),
            "per_bin": [name for name, size in names.sizes.items() if size],
            "covariance": {
                "parameters": [names.labels[k] for k in saved],
                "lower_triangle": [row[: k + 1].tolist() for k, row in enumerate(matrix)],
            },
        }

    @classmethod
    def arguments(cls, document: Document) -> dict[str, Any]:
        best, per_bin = document["mle_parameters"], set(document["per_bin"])
        names = Names({name: len(values) if name in per_bin else None for name, values in best.items()})
        values, errors = (
            np.array([number for name in best for number in numbers(document[key][name])]).reshape(names.size)
            for key in ("mle_parameters", "errors")
        )
        return {
            "values": NamedValues(names, values),
            "errors": NamedValues(names, errors),
            "covariance": NamedMatrix(names, _SavedCovariance(names, errors, document["covariance"])),
            **{key: numbers(document[key]) for key in ("twice_nll", "distance")},
            **{key: document[key] for key in ("other_minimum", *_PLAIN)},
            "prefit": document.get("prefit", {}),
        }

    def remarks(self) -> dict[str, str]:
        """For each parameter that is not simply fitted, why."""
        keys = "fixed", "at_bound", "degenerate", "blinded"
        return {label: key.replace("_", " ") for key in keys for label in getattr(self, key)}

    def tables(self) -> Iterator[Table]:
        names, remarks = self.values.names, self.remarks()
        free_first = sorted(names.sizes, key=lambda name: names.sizes[name] is not None)
        order = names.positions([*self.pois, *free_first])
        rows = [
            [names.labels[k], self.values[k], self.errors[k], remarks.get(names.labels[k], "")]
            for k in order[:_MOST_ROWS]
        ]
        rows += [[f"({len(order) - _MOST_ROWS} more)", None, None, ""]] * (len(order) > _MOST_ROWS)
        title = f"Fit converged in {self.iterations} iterations: -2 ln L = {self.twice_nll:.4f}"
        if np.isnan(self.twice_nll):
            title = "Blinded fit converged"
        yield Table(title, ["parameter", "value", "error", ""], rows)


def _without_unknown(block: Array, row_errors: Array, column_errors: Array) -> Array:
    """A parameter without an error has no covariances either."""
    return np.where(np.isnan(row_errors)[:, None] | np.isnan(column_errors), np.nan, block)


class _SavedCovariance:
    def __init__(self, names: Names, errors: Array, saved: Document) -> None:
        self.names, self.errors, self.positions = names, errors, names.positions(saved["parameters"])
        size = len(self.positions)
        lower = np.zeros((size + 1, size + 1))
        lower[np.tril_indices(size)] = [value for row in saved["lower_triangle"] for value in row]
        self.matrix, self.slots = lower + np.tril(lower, -1).T, np.full(names.size, size)
        self.slots[self.positions] = np.arange(size)

    def __call__(self, rows: Array, columns: Array) -> Array:
        for k in (*rows, *columns):
            if self.slots[k] == len(self.positions) and self.errors[k] > 0:
                raise InputError(f"the saved fit of this large model has no covariance for {self.names.labels[k]!r}")
        block: Array = self.matrix[np.ix_(self.slots[rows], self.slots[columns])]
        return _without_unknown(block, self.errors[rows], self.errors[columns])


@dataclass(frozen=True)
class BestFit:
    """The free fit of a problem, with its covariance. Other inference starts from it."""

    batch: Batch
    found: Minima
    at_bound: Array
    walls: list[str]
    covariance: Covariance
    errors: Array

    @property
    def x(self) -> Array:
        x: Array = self.found.x[0]
        return x


def best_fit(problem: Problem, start: Array | None = None) -> BestFit:
    batch, labels = replace(problem.batch(1), tolerance=1e-8), problem.parameters.labels
    found = problem.minimise(batch, start)
    at_bound = problem.at_bound(batch, found)[0]
    covariance = Covariance(batch, found.x[0], problem.fixed | at_bound, found.softness[0])
    at_bound &= ~covariance.idle
    if covariance.degenerate.any():
        message = "the data do not determine {} separately: the values are arbitrary and have no error"
        problem.note(message, [labels[k] for k in np.flatnonzero(covariance.degenerate)])
        found.other_gap[covariance.degenerate[found.other_parameter]] = np.inf
    if not covariance.definite:
        problem.note("the curvature at the minimum is not positive, so there are no errors")
    unknown = at_bound | covariance.degenerate | (~problem.fixed & (not covariance.definite))
    errors = np.sqrt(np.where(unknown, np.nan, covariance.variances))
    return BestFit(batch, found, at_bound, problem.review(batch, found), covariance, errors)


@one_thread
def fit(model: Model, **options: Unpack[Options]) -> FitResult:
    """Find the parameters that maximise the likelihood, and their covariance. Raises ``FitError`` if it cannot.

    >>> model = templfit.load("examples/search.json").model()
    >>> best = templfit.fit(model, fixed={"lumi": 1.0})
    >>> mu, error = best.values["mu"], best.errors["mu"]
    """
    real = Problem(model, **options)
    problem = stand_in(real)
    best = best_fit(problem)
    names = problem.parameters
    found = best.found[0]
    errors = best.errors
    # The constant of the likelihood holds the counts.
    twice_nll = 2 * (found.value + problem.model.constant(problem.data)[0]) if problem is real else np.nan

    def labels(chosen: Array) -> tuple[str, ...]:
        return tuple(names.labels[k] for k in np.flatnonzero(chosen))

    widths, centres = model.constraints.widths, model.constraints.centres(real.data.auxiliary[0])
    scalars = ((name, k) for name, k in names.starts.items() if names.sizes[name] is None)
    return FitResult(
        prefit={name: (float(centres[k]), float(widths[k])) for name, k in scalars if widths[k] < np.inf},
        values=NamedValues(names, shown_values(problem, best.x)),
        errors=NamedValues(names, errors),
        covariance=NamedMatrix(names, lambda i, j: _without_unknown(best.covariance.block(i, j), errors[i], errors[j])),
        twice_nll=float(twice_nll),
        converged=bool(found.converged),
        distance=float(2 * found.distance),
        iterations=int(found.iterations),
        at_bound=labels(best.at_bound),
        fixed=labels(problem.fixed | best.covariance.idle),
        degenerate=labels(best.covariance.degenerate),
        blinded=labels(problem.blinded),
        at_wall=tuple(best.walls),
        other_minimum=float(2 * found.other_gap) if found.other_gap < np.inf else None,
        pois=tuple(names.present(problem.pois)),
        **problem.record(),
    )
