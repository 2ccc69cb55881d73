"""Pdfs stay right where the whole range lies so far in a tail that their formula underflows or overflows."""

from dataclasses import field
from functools import cached_property, partial

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.conditions import without_interpolation
from templfit.model.pdfs.factors import on_grid
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.quadrature import leading
from templfit.model.pdfs.regions import Region
from templfit.model.pdfs.scaled import Scaled, finite_or_zero, underflows
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.switches import Motion
from templfit.model.pdfs.terms import Names
from templfit.model.pdfs.variables import Category

_MODERATE = 1e60  # The second derivative of 1 / norm has the third power of the norm, which must fit in a float.
_PROBES = 17  # along each observable, besides its hints
_LEVEL = "`level`"  # among the points; no observable can have this name
_INSET = 1e-15  # of the range; a pdf may be 0 or infinite at the very end


class Rescalable(Pdf):
    """Where its norm is extreme, the pdf is divided by its largest value and integrated numerically."""

    def scaled(self, scope: Scope) -> Scaled:
        """As ``raw``, in a form that neither underflows nor overflows."""
        return Scaled(self.raw(scope))

    def _evaluate(self, scope: Scope, over: Names, box: Box, factor: Numeric) -> Numeric:
        norm = self._norm(scope, over)
        if not _is_moderate(norm):
            return self._rescaled(scope, over).evaluate(scope, over, box, factor)
        return self._normalised(scope, over, box, factor, norm)

    def _log_density(self, scope: Scope, over: Names, factor: Numeric) -> Numeric:
        norm = self._norm(scope, over)
        if not _is_moderate(norm):
            return self._rescaled(scope, over).log_density(scope, over, factor)
        return self._log_raw(scope) + fn.log(factor * scope.flat(over - self.observables, {}) / norm)

    def _log_raw(self, scope: Scope) -> Numeric:
        raw = self._raw_integral(scope, {})
        return self.scaled(scope).logarithm() if underflows(raw) else fn.log(raw)

    def _rescaled(self, scope: Scope, over: Names) -> "_Rescaled":
        if not self.observables <= over:
            return _Rescaled.of(self, self._highest_log(scope, self.observables & over))
        return scope.known.once(
            (self, "rescaled"), lambda: _Rescaled.of(self, self._highest_log(scope.alone(), self.observables))
        )

    def _highest_log(self, scope: Scope, names: Names) -> Plain:
        """The logarithm of about the largest value over these observables, for each value of the others."""
        scope = scope.without_derivatives()
        probed = scope
        for name in sorted(names):
            probed = probed.at({name: leading(probed, self._probes(scope, name))})
        sizes = self.scaled(probed).log_size
        logs = np.where(np.isfinite(sizes), sizes, -np.inf)
        return finite_or_zero(logs.max(axis=tuple(range(logs.ndim - scope.ndim))))

    def _probes(self, scope: Scope, name: str) -> Array:
        item = scope.observables[name]
        if isinstance(item, Category):
            return item.codes
        hints = self.hints(scope, name)
        even = np.linspace(*item.window, _PROBES)
        inset = even[[0, -1]] + _INSET * (even[[-1, 0]] - even[[0, -1]])
        return np.concatenate([even, inset, hints[(hints > item.low) & (hints < item.high)]])


def _is_moderate(norm: Numeric) -> bool:
    """A negative norm is not, since the two signs must cancel before a logarithm is taken."""
    size = plain(norm)
    if isinstance(size, float):
        return 1 / _MODERATE < size < _MODERATE
    return bool(np.all((size > 1 / _MODERATE) & (size < _MODERATE)))


class Wrapper(Pdf):
    """Another form of ``pdf``, which is never saved."""

    pdf: Pdf

    @cached_property
    def motion(self) -> Motion:
        return self.pdf.motion

    @property
    def label(self) -> str:
        return self.pdf.label

    def __repr__(self) -> str:
        return repr(self.pdf)


class Restricted(Wrapper, Rescalable):
    """``pdf`` over the observables ``over``, normalised within the ``region`` and 0 elsewhere."""

    over: Names
    region: Region

    def scaled(self, scope: Scope) -> Scaled:
        log = self.pdf.log_density(scope, self.over)
        points = {name: np.asarray(plain(scope.points[name])) for name in self.region.outline}
        return Scaled.exp(fn.where(self.region.holds(points), log, -np.inf))

    def raw(self, scope: Scope) -> Numeric:
        return self.scaled(scope).over()

    def _hints(self, scope: Scope, name: str) -> Array:
        return np.append(self.pdf.hints(scope, name), self.region.cuts(name))


class _Rescaled(Wrapper):
    """``pdf`` divided by exp(level), which its norm cancels."""

    pdf: Rescalable
    level: Plain = field(init=False)

    @classmethod
    def of(cls, pdf: Rescalable, level: Plain) -> "_Rescaled":
        """A fit makes many, so this skips the checks of the constructor."""
        return cls._assembled({"pdf": pdf, "level": level})

    def raw(self, scope: Scope) -> Numeric:
        return self.pdf.scaled(scope).over(plain(scope.points.get(_LEVEL, self.level)))

    def _conditional_integral(self, scope: Scope, box: Box) -> Numeric:
        """Events are taken in blocks, and each has its level with it."""
        if not box or not np.ndim(self.level):
            return self._raw_integral(scope, box)
        names = [*sorted(self.observables - box.keys()), _LEVEL]
        return without_interpolation(partial(self._raw_integral, box=box), scope.at({_LEVEL: self.level}), box, names)

    def closed_form(self, scope: Scope, box: Box) -> Numeric | None:
        return None if np.ndim(self.level) else on_grid(self, scope, box)

    def _log_density(self, scope: Scope, over: Names, factor: Numeric) -> Numeric:
        scale = factor * scope.flat(over - self.observables, {}) / self._norm(scope, over)
        return (self.pdf.scaled(scope) * Scaled(scale, -self.level)).logarithm()
