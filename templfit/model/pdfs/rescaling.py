"""Pdfs stay right where the whole range lies so far in a tail that their formula underflows or overflows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.jets import Value, plain
from templfit.model.pdfs.pdf import Names, Pdf
from templfit.model.pdfs.quadrature import leading, values_alone
from templfit.model.pdfs.scaled import Scaled, finite_or_zero, underflows
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.variables import Category

_MODERATE = 1e60  # The second derivative of 1 / norm has the third power of the norm, which must fit in a float.
_PROBES = 17  # along each observable, besides its hints
_INSET = 1e-15  # of the range; a pdf may be 0 or infinite at the very end


class Rescalable(Pdf):
    """Where its norm is extreme, the pdf is divided by its largest value and integrated numerically."""

    def scaled(self, scope: Scope) -> Scaled:
        """As ``_raw``, in a form that neither underflows nor overflows."""
        return Scaled(self._raw(scope))

    def evaluate(self, scope: Scope, over: Names, box: Box, factor: Value = 1.0) -> Value:
        norm = self._norm(scope, over)
        if not _is_moderate(norm):
            return self._rescaled(scope, over).evaluate(scope, over, box, factor)
        scale = factor * scope.flat(over - self.observables, box) / norm
        return self._raw_integral(scope, {name: box[name] for name in box if name in self.observables}) * scale

    def log_density(self, scope: Scope, over: Names, factor: Value = 1.0) -> Value:
        norm = self._norm(scope, over)
        if not _is_moderate(norm):
            return self._rescaled(scope, over).log_density(scope, over, factor)
        return self._log_raw(scope) + np.log(factor * scope.flat(over - self.observables, {}) / norm)

    def _log_raw(self, scope: Scope) -> Value:
        raw = self._raw(scope)
        return self.scaled(scope).logarithm() if underflows(raw) else np.log(raw)

    def _rescaled(self, scope: Scope, over: Names) -> "_Rescaled":
        if not self.observables <= over:
            return _Rescaled(self, self._highest_log(scope, self.observables & over))
        if (self, "rescaled") not in scope.known:
            scope.known[self, "rescaled"] = _Rescaled(self, self._highest_log(scope.alone(), self.observables))
        rescaled: _Rescaled = scope.known[self, "rescaled"]
        return rescaled

    def _highest_log(self, scope: Scope, names: Names) -> Any:
        """The logarithm of about the largest value over these observables, for each value of the others."""
        scope = values_alone(scope)
        probed = scope
        for name in sorted(names):
            probed = probed.at({name: leading(probed, self._probes(scope, name))})
        logs = self.scaled(probed).log_size
        logs = np.where(np.isfinite(logs), logs, -np.inf)
        return finite_or_zero(logs.max(axis=tuple(range(logs.ndim - scope.ndim))))

    def _probes(self, scope: Scope, name: str) -> Array:
        item = scope.observables[name]
        if isinstance(item, Category):
            return item.codes
        hints = self.hints(scope, name)
        even = np.linspace(item.low, item.high, _PROBES)
        inset = even[[0, -1]] + _INSET * (even[[-1, 0]] - even[[0, -1]])
        return np.concatenate([even, inset, hints[(hints > item.low) & (hints < item.high)]])


def _is_moderate(norm: Value) -> bool:
    """A negative norm is not, since the two signs must cancel before a logarithm is taken."""
    size = plain(norm)
    if isinstance(size, float):
        return 1 / _MODERATE < size < _MODERATE
    return bool(np.all((size > 1 / _MODERATE) & (size < _MODERATE)))


@dataclass(eq=False, repr=False)
class _Wrapper(Pdf):
    """Another form of ``pdf``, which is never saved."""

    pdf: Pdf

    def __post_init__(self) -> None:
        self.children = [self.pdf]
        self.terms = []

    def __getattr__(self, name: str) -> Any:
        """Its variables, and all that is known of them, are those of the pdf."""
        if name == "pdf":  # It is not set yet while a worker unpacks a copy.
            raise AttributeError(name)
        return getattr(self.pdf, name)

    def __repr__(self) -> str:
        return repr(self.pdf)


@dataclass(eq=False, repr=False)
class Restricted(_Wrapper, Rescalable):
    """``pdf`` over the observables ``over``, normalised within ``ranges`` and 0 elsewhere."""

    over: Names
    ranges: Mapping[str, Sequence[tuple[float, float]]]

    def scaled(self, scope: Scope) -> Scaled:
        log = self.pdf.log_density(scope, self.over)
        for name, spans in self.ranges.items():
            x = plain(scope.points[name])
            log = np.where(np.any([(x >= low) & (x <= high) for low, high in spans], axis=0), log, -np.inf)
        return Scaled.exp(log)

    def _raw(self, scope: Scope) -> Value:
        return self.scaled(scope).over()

    def hints(self, scope: Scope, name: str) -> Array:
        return np.append(self.pdf.hints(scope, name), self.ranges.get(name, ()))


@dataclass(eq=False, repr=False)
class _Rescaled(_Wrapper):
    """``pdf`` divided by exp(level), which its norm cancels."""

    pdf: Rescalable
    level: Any

    def _raw(self, scope: Scope) -> Value:
        return self.pdf.scaled(scope).over(self.level)

    def log_density(self, scope: Scope, over: Names, factor: Value = 1.0) -> Value:
        scale = factor * scope.flat(over - self.observables, {}) / self._norm(scope, over)
        return (self.pdf.scaled(scope) * Scaled(scale, -self.level)).logarithm()
