"""From the varied histograms of a sample to its modifiers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, assert_never

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.edit.drafts import Contents, as_numbers
from templfit.edit.smoothing import smoothed, with_significant_steps
from templfit.edit.symmetrising import Sides, Symmetrise, mirrored, mostly_cancels, normalised, symmetrised
from templfit.model.modifiers import HistoSys, Modifier, NormSys
from templfit.model.modifiers.histosys import HistoSysData
from templfit.model.modifiers.normsys import NormSysData

Keep = Literal["both", "shape", "rate"]
EnvelopeMethod = Literal["maximum", "rms", "hessian"]

_NOTABLE_CLIPPING = 0.1  # of the distance between the two templates; less is usual in the sparse bins of any sample


@dataclass(frozen=True, kw_only=True)
class Treatment:
    """What is done to one systematic of one sample. ``note`` takes what the user should know about it."""

    name: str
    nominal: Contents
    reference: Contents | None
    smooth_significance: float
    smooth: int
    keep: Keep
    split: bool
    note: Callable[[str], None]

    def of_pair(self, up: Contents, down: Contents | None, symmetrise: Symmetrise) -> list[Modifier]:
        nominal = self.nominal.values
        hi = self._prepared(up)
        lo = None if down is None else self._prepared(down)
        if symmetrise == "two_sided" and lo is not None and mostly_cancels(nominal, hi, lo):
            self.note("up and down lie on the same side, so most of their difference cancels; use symmetrise=True")
        hi, lo = symmetrised(nominal, hi, lo, symmetrise)
        if symmetrise and (hi + lo - 2 * nominal).sum() > _NOTABLE_CLIPPING * np.abs(hi - lo).sum():
            self.note("bins more than double, so their mirror images stop at 0 and the variation is not symmetric")
        if self.keep == "shape":  # Symmetrising may have changed the totals.
            return self._shape(normalised(hi, nominal), normalised(lo, nominal))
        return self._modifiers(hi, lo)

    def of_envelope(self, members: Sequence[Contents], method: EnvelopeMethod) -> list[Modifier]:
        if not members:
            raise InputError("an envelope needs at least one variation")
        templates = np.array([self._prepared(member) for member in members])
        hi, lo = _envelope(self.nominal.values, templates, method)
        if self.keep == "shape":  # All bins rise together, so normalising again would cancel the envelope.
            return self._shape(hi, lo)
        return self._modifiers(hi, lo)

    def _prepared(self, varied: Contents) -> Array:
        """Relative to the nominal, smoothed, and with only the part that is kept."""
        nominal = self.nominal.values
        template = varied.values
        if self.reference is not None:
            template = self._carried_over(template, self.reference.values)
        if self.smooth_significance:
            variances = self._shift_variances(varied)
            merged = with_significant_steps(template, nominal, variances, self.smooth_significance)
            if _has_shape(template, nominal) and not _has_shape(merged, nominal):
                self.note("no step in a variation is significant, so smoothing leaves it no shape")
            template = merged
        template = smoothed(template, nominal, self.smooth)
        match self.keep:
            case "both":
                return template
            case "shape":
                return normalised(template, nominal)
            case "rate":
                return nominal * _rate(template, nominal)
            case _:
                assert_never(self.keep)

    def _carried_over(self, varied: Array, reference: Array) -> Array:
        nominal = self.nominal.values
        has_ratio = reference > 0
        if (~has_ratio & (varied != reference) & (nominal != 0)).any():
            self.note("a reference has a bin of 0 or less, which is therefore not varied")
        ratio: Array = np.divide(varied, reference, out=np.ones_like(nominal), where=has_ratio)
        return nominal * ratio

    def _shift_variances(self, varied: Contents) -> Array:
        """Of a variation's distance from the nominal, if its events are independent of those it is compared with."""
        base = self.reference or self.nominal
        if base.variances is None:
            whose = "nominal" if self.reference is None else "reference"
            raise InputError(f"smooth_significance needs the variances of the {whose} histogram")
        of_varied = base.variances if varied.variances is None else varied.variances
        scale = np.divide(self.nominal.values, base.values, out=np.ones_like(base.values), where=base.values > 0)
        variances: Array = scale**2 * (np.abs(base.variances) + np.abs(of_varied))
        return variances

    def _modifiers(self, hi: Array, lo: Array) -> list[Modifier]:
        nominal = self.nominal.values
        if self.keep == "rate":
            return [self._normsys(_rate(hi, nominal), _rate(lo, nominal))]
        if not self.split:
            return [self._histosys(hi, lo)]
        keeps_sign = hi.sum() * nominal.sum() > 0 and lo.sum() * nominal.sum() > 0
        if not keeps_sign:
            self.note("a variation or its nominal sums to 0 or less, so it is not split")
            return [self._histosys(hi, lo)]
        hi_rate = _rate(hi, nominal)
        lo_rate = _rate(lo, nominal)
        return [self._normsys(hi_rate, lo_rate), *self._shape(hi / hi_rate, lo / lo_rate)]

    def _shape(self, hi: Array, lo: Array) -> list[Modifier]:
        """One bin has no shape."""
        return [self._histosys(hi, lo)] if len(hi) > 1 else []

    def _normsys(self, hi: float, lo: float) -> NormSys:
        return NormSys(name=self.name, data=NormSysData(hi=hi, lo=lo))

    def _histosys(self, hi: Array, lo: Array) -> HistoSys:
        return HistoSys(name=self.name, data=HistoSysData(hi_data=as_numbers(hi), lo_data=as_numbers(lo)))


def _has_shape(template: Array, nominal: Array) -> bool:
    return not np.allclose(template * nominal.sum(), nominal * template.sum(), atol=0)


def _rate(template: Array, nominal: Array) -> float:
    """The ratio of their totals."""
    if nominal.sum():
        return float(template.sum() / nominal.sum())
    if template.sum():
        raise InputError("the nominal sums to 0, so no factor can give the variation's rate")
    return 1.0


def _envelope(nominal: Array, templates: Array, method: EnvelopeMethod) -> Sides:
    squares = (templates - nominal) ** 2
    match method:
        case "maximum":
            return np.maximum(templates.max(axis=0), nominal), np.minimum(templates.min(axis=0), nominal)
        case "rms":
            return mirrored(nominal, np.sqrt(squares.mean(axis=0)))
        case "hessian":
            return mirrored(nominal, np.sqrt(squares.sum(axis=0)))
        case _:
            assert_never(method)
