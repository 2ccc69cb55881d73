"""The Gaussian of several observables, cut off at their ranges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.jets import Value, plain
from templfit.model.pdf_trees import map_leaves
from templfit.model.pdfs.pdf import require
from templfit.model.pdfs.rescaling import Rescalable
from templfit.model.pdfs.scaled import Scaled
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.special import ROOT_TWO_PI, bell_area
from templfit.model.pdfs.variables import Argument

_WHOLE = 7.5  # a range that reaches this many sigma on both sides holds everything


@dataclass(eq=False, repr=False)
class MultivariateGaussian(Rescalable, kind="multivariate_gaussian"):
    x: Sequence[Argument]
    mean: Sequence[Argument]
    covariance: Sequence[Sequence[Argument]]

    def _check(self) -> None:
        x, mean, matrix = (np.array(map_leaves(str, terms), object) for terms in self.arguments.values())
        require(
            x.ndim == 1 and x.shape == mean.shape and matrix.shape == 2 * x.shape,
            "x, mean and covariance differ in size",
        )
        require((matrix == matrix.T).all(), "the covariance must be symmetric")
        used = [name for term in self.terms for name in term.observables]
        self._axes = {
            term.name_alone: k for k, term in enumerate(self.arguments["x"]) if used.count(term.name_alone) == 1
        }

    def _moments(self, scope: Scope) -> tuple[list[Value], list[list[Value]]]:
        return map_leaves(scope.term, self.arguments["mean"]), map_leaves(scope.term, self.arguments["covariance"])

    def _conditioned(self, scope: Scope, given: Sequence[int]) -> tuple[Value, list[Value], list[list[Value]]]:
        """The log density of the ``given`` components, and the mean and covariance that they leave the others."""
        (mean, matrix), log = self._moments(scope), 0.0
        for k in given:
            offset, variance, column = scope.term(self.arguments["x"][k]) - mean[k], matrix[k][k], matrix[k]
            log = log - np.square(offset) / (2 * variance) - np.log(np.sqrt(variance) * ROOT_TWO_PI)
            mean = [own + column[i] / variance * offset for i, own in enumerate(mean)]
            matrix = [[own - row[k] * column[j] / variance for j, own in enumerate(row)] for row in matrix]
        return log, mean, matrix

    def _raw(self, scope: Scope) -> Value:
        return np.exp(self._conditioned(scope, range(len(self.x)))[0])

    def scaled(self, scope: Scope) -> Scaled:
        return Scaled.exp(self._conditioned(scope, range(len(self.x)))[0])

    def _cut(self, scope: Scope, box: Box) -> list[str]:
        """The observables whose ranges cut into the Gaussian, or that are not plain components."""
        mean, matrix = self._moments(scope.filled())

        def is_whole(name: str) -> bool:
            centre, reach = plain(mean[k := self._axes[name]]), _WHOLE * np.sqrt(plain(matrix[k][k]))
            return bool(np.all((box[name][0] < centre - reach) & (box[name][1] > centre + reach)))

        return [name for name in box if name not in self._axes or not is_whole(name)]

    def _outermost(self, scope: Scope, box: Box) -> str:
        return min(self._cut(scope, box), key=lambda name: name in self._axes)

    def _closed_form(self, scope: Scope, box: Box) -> Value | None:
        if not box.keys() <= self._axes.keys() or len(cut := self._cut(scope, box)) > 1:
            return None
        integrated = [self._axes[name] for name in box]
        log, mean, matrix = self._conditioned(scope, [k for k in range(len(self.x)) if k not in integrated])
        density = np.exp(log)
        for name in cut:
            k = self._axes[name]
            density = density * bell_area(*((end - mean[k]) / np.sqrt(matrix[k][k]) for end in box[name])) / ROOT_TWO_PI
        return density

    def hints(self, scope: Scope, name: str) -> Array:
        if name not in self._axes:
            return np.zeros(0)
        (mean, matrix), k = self._moments(scope.filled()), self._axes[name]
        places: Array = np.mean(plain(mean[k])) + np.sqrt(np.min(plain(matrix[k][k]))) * np.arange(-8, 9, 2)
        return places
