"""The Gaussian of several observables, cut off at their ranges."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from templfit.base.arrays import Array
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.node import require
from templfit.model.pdfs.rescaling import Rescalable
from templfit.model.pdfs.scaled import Scaled
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.slots import HS3, RooFit
from templfit.model.pdfs.special import ROOT_TWO_PI, bell_area
from templfit.model.pdfs.terms import Argument

Matrix = list[list[Numeric]]

_WHOLE = 7.5  # a range that reaches this many sigma on both sides holds everything


class MultivariateGaussian(Rescalable):
    """A Gaussian of a list ``x``. It is integrated numerically if several ranges cut it within 7.5 sigma."""

    kind = "multivariate_gaussian"
    roofit = RooFit("MultiVarGaussian")
    hs3 = HS3("multivariate_normal_dist", keys={"covariance": "covariances"})

    x: Sequence[Argument]
    mean: Sequence[Argument]
    covariance: Sequence[Sequence[Argument]]

    def check(self) -> None:
        size = len(self.x)
        sizes = {len(self.mean), len(self.covariance), *map(len, self.covariance)}
        require(size and sizes == {size}, "x, mean and covariance differ in size")
        matrix = np.reshape([term.text for term in self.terms_of("covariance")], (size, size))
        require((matrix == matrix.T).all(), "the covariance must be symmetric")

    @cached_property
    def _axes(self) -> dict[str, int]:
        """The position in x of each observable that is a component, and is used nowhere else."""
        used = [name for term in self.terms for name in term.observables]
        names = [term.name_alone for term in self.terms_of("x")]
        return {name: k for k, name in enumerate(names) if name and used.count(name) == 1}

    def _moments(self, scope: Scope) -> tuple[list[Numeric], Matrix]:
        mean = [scope.term(term) for term in self.terms_of("mean")]
        entries = [scope.term(term) for term in self.terms_of("covariance")]
        return mean, [entries[first : first + len(mean)] for first in range(0, len(entries), len(mean))]

    def _conditioned(self, scope: Scope, given: Sequence[int]) -> tuple[Numeric, list[Numeric], Matrix]:
        """The log density of the ``given`` components, and the mean and covariance that they leave the others."""
        mean, matrix = self._moments(scope)
        x = self.terms_of("x")
        log: Numeric = 0.0
        for k in given:
            offset = scope.term(x[k]) - mean[k]
            column = matrix[k]
            variance = column[k]
            log = log - fn.square(offset) / (2 * variance) - fn.log(fn.sqrt(variance) * ROOT_TWO_PI)
            mean = [centre + column[i] / variance * offset for i, centre in enumerate(mean)]
            matrix = [[entry - row[k] * column[j] / variance for j, entry in enumerate(row)] for row in matrix]
        return log, mean, matrix

    def raw(self, scope: Scope) -> Numeric:
        return fn.exp(self._conditioned(scope, range(len(self.x)))[0])

    def scaled(self, scope: Scope) -> Scaled:
        return Scaled.exp(self._conditioned(scope, range(len(self.x)))[0])

    def _cut(self, scope: Scope, box: Box) -> list[str]:
        """The observables whose ranges cut into the Gaussian, or that are not plain components."""
        mean, matrix = self._moments(scope.filled())

        def is_whole(name: str) -> bool:
            k = self._axes[name]
            centre = plain(mean[k])
            reach = _WHOLE * np.sqrt(plain(matrix[k][k]))
            return bool(np.all((box[name][0] < centre - reach) & (box[name][1] > centre + reach)))

        return [name for name in box if name not in self._axes or not is_whole(name)]

    def _outermost(self, scope: Scope, box: Box) -> str:
        return min(self._cut(scope, box), key=lambda name: name in self._axes)

    def closed_form(self, scope: Scope, box: Box) -> Numeric | None:
        if not box.keys() <= self._axes.keys() or len(cut := self._cut(scope, box)) > 1:
            return None
        integrated = [self._axes[name] for name in box]
        log, mean, matrix = self._conditioned(scope, [k for k in range(len(self.x)) if k not in integrated])
        density = fn.exp(log)
        for name in cut:
            k = self._axes[name]
            density = density * bell_area(*((end - mean[k]) / fn.sqrt(matrix[k][k]) for end in box[name])) / ROOT_TWO_PI
        return density

    def _hints(self, scope: Scope, name: str) -> Array:
        if name not in self._axes:
            return np.zeros(0)
        mean, matrix = self._moments(scope.filled())
        k = self._axes[name]
        places: Array = np.mean(plain(mean[k])) + np.sqrt(np.min(plain(matrix[k][k]))) * np.arange(-8, 9, 2)
        return places
