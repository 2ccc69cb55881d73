"""The maximum-likelihood fit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.jsontext import JsonObject
from templfit.base.tables import Table, rounded
from templfit.infer.best_fit import best_fit
from templfit.infer.blinding import pose
from templfit.infer.encoding import decode, decode_fields, encode
from templfit.infer.named import NamedMatrix, NamedValues
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.problem import Problem
from templfit.infer.result import Result, saved_origin
from templfit.infer.rows import Cell, Labels
from templfit.infer.saved_covariance import SavedCovariance, SavedMatrix, without_unknown
from templfit.infer.settings import Bounds
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model
from templfit.likelihood.parameters import Names

MOST_SAVED_COVARIANCE = 1000  # parameters
_FEWEST_SAVED_COVARIANCE = 100  # of a model that has more
_MOST_ROWS = 400
_SAVED_AS_THEY_ARE = (
    "twice_nll",
    "distance",
    "other_minimum",
    "converged",
    "at_bound",
    "fixed",
    "degenerate",
    "blinded",
    "at_wall",
    "iterations",
    "pois",
    "prefit",
    "formulas",
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FitResult(Result):
    """Errors are 0 for fixed parameters, and NaN for those at a bound or not determined by the data."""

    kind = "fit"
    values: NamedValues
    errors: NamedValues
    covariance: NamedMatrix
    twice_nll: float  # NaN if it is withheld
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
    formulas: Mapping[str, str]  # the model's named ones, each after those that it uses

    @property
    def correlation(self) -> NamedMatrix:
        errors = np.where(self.errors.array == 0, np.inf, self.errors.array)

        def block(rows: Array, columns: Array) -> Array:
            correlation: Array = self.covariance.block(rows, columns) / np.outer(errors[rows], errors[columns])
            return correlation

        return NamedMatrix(self.values.names, block)

    def as_start(self) -> dict[str, float]:
        by_label = zip(self.values.names.labels, self.values.array.tolist(), strict=True)
        return {label: value for label, value in by_label if np.isfinite(value)}

    def remarks(self) -> dict[str, str]:
        """For each parameter that is not simply fitted, why."""
        return {
            **dict.fromkeys(self.fixed, "fixed"),
            **dict.fromkeys(self.at_bound, "at bound"),
            **dict.fromkeys(self.degenerate, "degenerate"),
            **dict.fromkeys(self.blinded, "blinded"),
        }

    def tables(self) -> Iterator[Table]:
        names = self.values.names
        remarks = self.remarks()
        labels = Labels(self)
        scalars_first = sorted(names.sizes, key=lambda name: names.sizes[name] is not None)
        order = names.positions([*self.pois, *scalars_first])
        rows: list[list[Cell]] = []
        for k in order[:_MOST_ROWS]:
            label = names.labels[k]
            error = self.errors[k]
            cells = [rounded(self.values[k], error), rounded(error, error)]
            rows.append([labels.parameter(label), *cells, remarks.get(label, "")])
        if len(order) > _MOST_ROWS:
            rows.append([f"({len(order) - _MOST_ROWS} more)", None, None, ""])
        if np.isnan(self.twice_nll):
            title = "Blinded fit converged"
        else:
            title = f"Fit converged in {self.iterations} iterations: -2 ln L = {self.twice_nll:.4f}"
        yield Table(title, ["parameter", "value", "error", ""], rows)

    def saved_positions(self) -> Array:
        """Those whose covariance is saved: all that vary, or in a large model those most correlated with the POIs."""
        if isinstance(self.covariance.block, SavedCovariance):
            return self.covariance.block.positions
        varying = self.errors.array > 0
        if varying.sum() <= MOST_SAVED_COVARIANCE:
            return np.flatnonzero(varying)
        names = self.values.names
        pois = names.positions(self.pois[:MOST_SAVED_COVARIANCE])
        with_pois = np.nan_to_num(np.abs(self.correlation.block(np.arange(names.size), pois)))
        ranked = np.argsort(-with_pois.max(axis=1, initial=0), kind="stable")
        chosen = ranked[: max(len(pois), _FEWEST_SAVED_COVARIANCE)]
        saved: Array = np.sort(chosen[varying[chosen]])
        return saved

    def content(self) -> JsonObject:
        """The values are a list for every name, as pyhf writes them."""
        names = self.values.names
        saved = self.saved_positions()
        matrix = self.covariance.block(saved, saved)
        return {
            "mle_parameters": self.values.as_lists(),
            "errors": self.errors.as_lists(),
            **{name: encode(getattr(self, name)) for name in _SAVED_AS_THEY_ARE},
            "per_bin": [name for name, size in names.sizes.items() if size],
            "covariance": {
                "parameters": [names.labels[k] for k in saved],
                "lower_triangle": [row[: k + 1].tolist() for k, row in enumerate(matrix)],
            },
        }

    @classmethod
    def from_dict(cls, document: JsonObject) -> Self:
        values = decode(dict[str, list[float]], document["mle_parameters"])
        errors = decode(dict[str, list[float]], document["errors"])
        per_bin = set(decode(list[str], document["per_bin"]))
        names = Names({name: len(listed) if name in per_bin else None for name, listed in values.items()})
        value_array = np.array([value for name in values for value in values[name]]).reshape(names.size)
        error_array = np.array([error for name in values for error in errors[name]]).reshape(names.size)
        covariance = SavedCovariance(names, error_array, decode(SavedMatrix, document["covariance"]))
        return cls(
            values=NamedValues(names, value_array),
            errors=NamedValues(names, error_array),
            covariance=NamedMatrix(names, covariance),
            origin=saved_origin(document),
            **decode_fields(
                cls, {"prefit": {}, "formulas": {}, **document}, leaving=["values", "errors", "covariance", "origin"]
            ),
        )


@verb
def fit(
    model: Model,
    *,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
) -> FitResult:
    """Find the parameters that maximise the likelihood, and their covariance. Raises ``FitError`` if it cannot.

    Args:
        model: From ``Workspace.model``.

    >>> model = templfit.load("examples/search.json").model()
    >>> best = templfit.fit(model, fixed={"lumi": 1.0})
    >>> mu, error = best.values["mu"], best.errors["mu"]
    """
    posed = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    problem = posed.for_errors()
    best = best_fit(problem)
    found = best.found[0]
    names = problem.parameters

    def covariance(rows: Array, columns: Array) -> Array:
        return without_unknown(best.covariance.block(rows, columns), best.errors[rows], best.errors[columns])

    return FitResult(
        values=NamedValues(names, problem.shown_values(best.x)),
        errors=NamedValues(names, best.errors),
        covariance=NamedMatrix(names, covariance),
        twice_nll=problem.twice_nll(float(found.value)),
        converged=bool(found.converged),
        distance=float(2 * found.distance),
        iterations=int(found.iterations),
        at_bound=problem.labels(best.at_bound),
        fixed=problem.labels(problem.fixed | best.covariance.idle),
        degenerate=problem.labels(best.covariance.degenerate),
        blinded=problem.labels(~problem.shown),
        at_wall=tuple(best.walls),
        other_minimum=float(2 * found.other_gap) if found.other_gap < np.inf else None,
        pois=tuple(names.present(problem.pois)),
        formulas=model.outline.declared.texts_of_parameters(),
        prefit=_prefit(posed),
        **problem.record(),
    )


def _prefit(problem: Problem) -> dict[str, tuple[float, float]]:
    """The centre and width of each scalar's constraint."""
    names = problem.parameters
    widths = problem.model.constraints.widths
    centres = problem.model.constraints.centres(problem.data.auxiliary[0])
    return {
        name: (float(centres[k]), float(widths[k]))
        for name, k in names.starts.items()
        if names.sizes[name] is None and widths[k] < np.inf
    }
