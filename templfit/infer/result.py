"""What all results share: they print, and they save to JSON and load again."""

import importlib
import math
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np

from templfit.base import jsontext
from templfit.base.arrays import Array
from templfit.base.errors import InputError, choose
from templfit.base.files import PathLike, display_name
from templfit.base.jsontext import Document
from templfit.base.schema import check_schema
from templfit.base.tables import Printable
from templfit.version import __version__

FORMAT = 1
EXPECTED_ONLY = "Asimov in place of blinded data"  # the label of the data of a test that has no observed result

# The kind of each result, and where its class is.
_KINDS = {
    "fit": "fit.FitResult",
    "cls": "hypotest.HypotestResult",
    "statistic": "hypotest.StatisticResult",
    "patchset": "patchset.PatchsetResult",
    "interval": "interval.IntervalResult",
    "derived": "derived.DerivedResult",
    "scan": "scan.ScanResult",
    "impacts": "impacts.ImpactsResult",
    "gof": "goodness.GoodnessResult",
    "compatibility": "goodness.CompatibilityResult",
    "projection": "projection.ProjectionResult",
    "yields": "yieldtables.YieldsResult",
    "simplified": "simplify.SimplifiedResult",
    "toy cls": "toys.tests.ToyHypotestResult",
    "toy significance": "toys.tests.ToySignificanceResult",
    "toy gof": "toys.tests.ToyGoodnessResult",
    "global significance": "toys.tests.GlobalSignificanceResult",
    "toy limit": "toys.limits.ToyLimitResult",
    "feldman-cousins": "toys.belts.FeldmanCousinsResult",
    "study": "toys.study.StudyResult",
    "posterior": "bayes.PosteriorResult",
    "limit": "limit.LimitResult",
    "significance": "hypotest.SignificanceResult",
}
_INFINITIES = {math.inf: "Infinity", -math.inf: "-Infinity"}
_COMMON = ("settings", "warnings", "origin", "version")


@dataclass(frozen=True)
class Digest:
    """A digest that is already known."""

    text: str

    def __call__(self) -> str:
        return self.text


def stored(key: str) -> dict[str, str]:
    """Metadata for a field whose JSON key is not its name."""
    return {"key": key}


def encode(value: Any) -> Any:
    """Plain JSON values. It has no infinity, so that is written as text; NaN becomes null."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.dtype.kind != "f" or np.isfinite(value).all() else encode(value.tolist())
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    if hasattr(value, "_asdict"):
        return encode(value._asdict())
    if isinstance(value, list | tuple | set | range):
        return [encode(item) for item in (sorted(value) if isinstance(value, set) else value)]
    if isinstance(value, float) and not math.isfinite(value):
        return _INFINITIES.get(value)
    return value


def frozen(value: Any) -> Any:
    """Lists as tuples, arrays and dicts read-only."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    if isinstance(value, dict):
        return MappingProxyType({key: frozen(item) for key, item in value.items()})
    return tuple(map(frozen, value)) if type(value) in (list, tuple) else value


def numbers(value: Any) -> Any:
    """The inverse of ``encode`` for numbers, in any lists and dicts."""
    if isinstance(value, Mapping):
        return {key: numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [numbers(item) for item in value]
    return math.nan if value is None else float(value)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(Printable):
    kind: ClassVar[str]
    settings: Mapping[str, Any]
    warnings: tuple[str, ...]
    origin: Callable[[], str]  # hashing a large workspace takes longer than fitting it, so it waits until asked
    version: str = field(default=__version__)

    def __post_init__(self) -> None:
        for item in fields(self):
            object.__setattr__(self, item.name, frozen(getattr(self, item.name)))

    @property
    def digest(self) -> str:
        """The SHA-256 digest of the workspace."""
        return self.origin()

    @property
    def expected_only(self) -> bool:
        """Whether this is a test without an observed result, because channels are blinded."""
        return self.settings.get("data") == EXPECTED_ONLY

    def content(self) -> Document:
        """The JSON keys of this kind of result."""
        own = (item for item in fields(self) if item.name not in _COMMON)
        return {item.metadata.get("key", item.name): encode(getattr(self, item.name)) for item in own}

    @classmethod
    def arguments(cls, document: Document) -> dict[str, Any]:
        """The inverse of ``content``."""
        own = {item.name: item for item in fields(cls) if item.name not in _COMMON}
        keys = {name: item.metadata.get("key", name) for name, item in own.items()}
        own = {name: item for name, item in own.items() if keys[name] in document or item.default is MISSING}
        values = {name: document[keys[name]] for name in own}
        for name, item in own.items():
            if item.type in (
                float,
                tuple[float, ...],
                tuple[tuple[float, float], ...],
                Mapping[str, tuple[tuple[float, float], ...]],
                Mapping[str, float],
                Mapping[str, tuple[float, ...]],
                Mapping[str, Mapping[str, float]],
            ):
                values[name] = numbers(values[name])
            elif item.type == Array:
                values[name] = np.array(numbers(values[name]))
            elif item.type == Mapping[str, Array]:
                values[name] = {key: np.array(listed) for key, listed in numbers(values[name]).items()}
        return values

    def to_dict(self) -> Document:
        header = {"result": self.kind, "format": FORMAT, "version": self.version, "digest": self.digest}
        return {**self.content(), "warnings": list(self.warnings), "settings": encode(self.settings), **header}

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        common = {key: document[key] for key in ("settings", "warnings", "version")}
        return cls(**cls.arguments(document), **common, origin=Digest(document["digest"]))

    def save(self, path: PathLike) -> None:
        jsontext.write(path, self.to_dict())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self.to_dict() == other.to_dict()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_dict, (self.to_dict(),)


def load_result(path: PathLike) -> Any:
    """A result that ``save`` or the command wrote.

    >>> model = templfit.load("examples/search.json").model()
    >>> templfit.fit(model).save("fit.json")
    >>> mu = templfit.load_result("fit.json").values["mu"]
    """
    return result_from(jsontext.read(path), display_name(path))


def result_from(document: Any, source: str) -> Any:
    check_schema(document, "result", source)
    module, name = _KINDS[choose("kind of result", document["result"], _KINDS)].rsplit(".", 1)
    try:
        return getattr(importlib.import_module(f"templfit.infer.{module}"), name).from_dict(document)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{source}: not a whole {document['result']} result: missing or wrong {error}") from None
