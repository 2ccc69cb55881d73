"""From toys to p-values, and what every result of toys has."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import FitError, announce
from templfit.infer.result import Result

_TIE = 5e-5  # relative to 1 + the statistic; a little above the noise of a fit
_BOUND = 3.0  # toys: with none seen, more than this many are excluded at 95% CL
_MOST_FAILED = 0.1


class Tail(NamedTuple):
    """A fraction of toys. For an empty tail it is an upper bound."""

    p: float
    error: float
    is_bound: bool


def tail(toys: Array, observed: float) -> Tail:
    """The part at or above ``observed``. Failed toys could be on either side, and widen the error."""
    failed = int(np.isnan(toys).sum())
    edge = observed - _TIE * (1 + abs(observed)) if np.isfinite(observed) else observed
    size, count = max(len(toys) - failed, 1), int((toys >= edge).sum())
    p = min((count or _BOUND) / size, 1.0)
    return Tail(float(p), float(np.hypot(np.sqrt(p * (1 - p) / size), failed / 2 / len(toys))), not count)


def cls_from(signal: Array, background: Array, observed: float) -> Tail:
    """Large values of the statistic speak against the signal."""
    both, alone = tail(signal, observed), tail(background, observed)
    if alone.is_bound:
        return Tail(1.0, 0.0, True)
    ratio = min(both.p / alone.p, 1.0)
    return Tail(ratio, ratio * float(np.hypot(both.error / both.p, alone.error / alone.p)), both.is_bound)


def expected_cls(signal: Array, background: Array, quantiles: Any) -> list[Tail]:
    edges = np.nanquantile(background, 1 - np.array(quantiles), method="higher")
    return [cls_from(signal, background, edge) for edge in edges]


def bound_note(name: str) -> str:
    return f"no toy is as extreme, so {name} is only an upper bound (95% CL); use more toys"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ToyResult(Result):
    """``toys`` has each ensemble's statistics, NaN where a fit failed. ``context`` is for the summary."""

    toys: Mapping[str, Array]
    context: Mapping[str, Any]
    failed_toys: int

    @classmethod
    def summary(cls, toys: Mapping[str, Array], context: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
        """The fields of this kind of result. It may add to ``notes``."""
        return {}

    @classmethod
    def from_toys(cls, toys: Mapping[str, Array], context: Mapping[str, Any], record: Mapping[str, Any]) -> Self:
        failed = sum(
            int(np.isnan(values.reshape(len(values), -1)[:, cls.required]).any(axis=1).sum())
            for values in toys.values()
        )
        total = sum(map(len, toys.values()))
        if failed > _MOST_FAILED * total:
            raise FitError(f"the fits of {failed} of {total} toys failed, too many for a result")
        notes = [f"the fits of {failed} of {total} toys failed; they are left out and widen the errors"] * bool(failed)
        fields = {"toys": dict(toys), **cls.summary(toys, context, notes)}
        announce(notes)
        # A merge keeps the warnings about the model, and works out those about the toys afresh.
        context, warnings = {**context, "model_warnings": len(record["warnings"])}, (*record["warnings"], *notes)
        return cls(**{**record, "warnings": warnings}, **fields, context=context, failed_toys=failed)

    required = slice(None)  # the numbers of a toy that are NaN only if it failed
