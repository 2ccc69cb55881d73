"""From toys to p-values, and what every result of toys has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from templfit.base import normal
from templfit.base.arrays import Array
from templfit.base.errors import FitError, FitWarning, SamplingWarning, TemplfitWarning, announce
from templfit.base.jsontext import JsonObject
from templfit.infer.encoding import decode, freeze_fields
from templfit.infer.result import Record, Result

Toys = Mapping[str, Array]  # by the label of its ensemble, the statistic of each toy; NaN where a fit failed

_TIE = 5e-5  # relative to 1 + the statistic; a little above the noise of a fit
_BOUND = 3.0  # toys: with none seen, more than this many are excluded at 95% CL
_MOST_FAILED = 0.1
_ALL_NUMBERS = slice(None)


class Tail(NamedTuple):
    """A fraction of toys. For an empty tail it is an upper bound."""

    p: float
    error: float
    is_bound: bool

    @property
    def sigmas(self) -> float:
        """The one-sided significance; 0 for a deficit."""
        return max(-normal.quantile(self.p), 0.0)


def tail(toys: Array, observed: float) -> Tail:
    """The part at or above ``observed``. Failed toys could be on either side, and widen the error."""
    edge = observed - _TIE * (1 + abs(observed)) if np.isfinite(observed) else observed
    failed = int(np.isnan(toys).sum())
    fitted = max(len(toys) - failed, 1)
    beyond = int((toys >= edge).sum())
    p = min((beyond or _BOUND) / fitted, 1.0)
    error = np.hypot(np.sqrt(p * (1 - p) / fitted), failed / 2 / len(toys))
    return Tail(float(p), float(error), is_bound=beyond == 0)


def cls_from(signal: Array, background: Array, observed: float) -> Tail:
    """Large values of the statistic speak against the signal."""
    clsb = tail(signal, observed)
    clb = tail(background, observed)
    if clb.is_bound:
        return Tail(1.0, 0.0, is_bound=True)
    cls = min(clsb.p / clb.p, 1.0)
    relative_error = float(np.hypot(clsb.error / clsb.p, clb.error / clb.p))
    return Tail(cls, cls * relative_error, clsb.is_bound)


def expected_cls(signal: Array, background: Array, quantiles: Sequence[float]) -> list[Tail]:
    edges = np.nanquantile(background, 1 - np.array(quantiles), method="higher")
    return [cls_from(signal, background, edge) for edge in edges]


@dataclass(frozen=True, kw_only=True)
class Context:
    """What a result needs beside its toys. It is saved with them, so that the toys of shards can be joined."""

    def __post_init__(self) -> None:
        freeze_fields(self)

    def summarise(self, toys: Toys, record: Record) -> "ToyResult":
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ToyResult(Result):
    """``toys`` has each ensemble's statistics, NaN where a fit failed."""

    toys: Toys
    context: Context
    failed_toys: int
    model_warnings: int  # how many of the warnings are about the model, and not about the toys

    @property
    def is_shard(self) -> bool:
        return "of" in self.settings

    def content(self) -> JsonObject:
        """Files hold ``model_warnings`` as a part of the context."""
        content = super().content()
        content["context"] = {**decode(JsonObject, content["context"]), "model_warnings": content.pop("model_warnings")}
        return content

    @classmethod
    def from_dict(cls, document: JsonObject) -> Self:
        context = decode(JsonObject, document["context"])
        return super().from_dict({**document, "model_warnings": context["model_warnings"]})


class ToyRecord(Record):
    toys: Toys
    failed_toys: int
    model_warnings: int


class Tally:
    """Counts the toys that failed, and gathers the warnings of a summary.

    ``required`` chooses those numbers of a toy that are NaN only if it failed.
    """

    def __init__(self, toys: Toys, record: Record, required: slice = _ALL_NUMBERS) -> None:
        self.toys = toys
        self.of_model = record
        self.warnings: list[str] = []
        self.failed = 0
        for statistics in toys.values():
            by_toy = statistics.reshape(len(statistics), -1)
            self.failed += int(np.isnan(by_toy[:, required]).any(axis=1).sum())
        total = sum(map(len, toys.values()))
        failure = f"the fits of {self.failed} of {total} toys failed"
        if self.failed > _MOST_FAILED * total:
            raise FitError(f"{failure}, too many for a result")
        if self.failed:
            self.warn(f"{failure}; they are left out and widen the errors", FitWarning)

    def warn(self, message: str, category: type[TemplfitWarning] = SamplingWarning) -> None:
        self.warnings.append(message)
        announce([message], category)

    def warn_of_bound(self, name: str) -> None:
        self.warn(f"no toy is as extreme, so {name} is only an upper bound (95% CL); use more toys")

    def record(self) -> ToyRecord:
        return ToyRecord(
            settings=self.of_model["settings"],
            origin=self.of_model["origin"],
            warnings=(*self.of_model["warnings"], *self.warnings),
            toys=dict(self.toys),
            failed_toys=self.failed,
            model_warnings=len(self.of_model["warnings"]),
        )
