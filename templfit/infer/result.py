"""What all results share: they cannot be changed, they print, and they save to JSON."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import ClassVar, Self, TypedDict

from templfit.base import jsontext
from templfit.base.errors import InputError
from templfit.base.files import PathLike
from templfit.base.jsontext import JsonObject
from templfit.base.tables import Printable
from templfit.infer.encoding import decode, decode_fields, encode, freeze_fields, key_of
from templfit.infer.settings import Settings
from templfit.version import __version__

FORMAT = 1
EXPECTED_ONLY = "Asimov in place of blinded data"  # the label of the data of a test that has no observed result


class Record(TypedDict):
    """The fields that every result has. ``Problem.record`` fills them in."""

    settings: Settings
    warnings: tuple[str, ...]
    origin: Callable[[], str]


@dataclass(frozen=True)
class _KnownDigest:
    text: str

    def __call__(self) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(Printable):
    """A subclass adds its ``kind``, its fields and the ``tables`` that show them. Fields load by their types."""

    kind: ClassVar[str]
    settings: Settings
    warnings: tuple[str, ...]
    origin: Callable[[], str]  # Hashing a large workspace takes longer than fitting it, so that waits until asked.
    version: str = __version__

    def __post_init__(self) -> None:
        freeze_fields(self)

    @property
    def digest(self) -> str:
        """The SHA-256 digest of the workspace."""
        return self.origin()

    @property
    def expected_only(self) -> bool:
        """Whether this is a test without an observed result."""
        return self.settings.get("data") == EXPECTED_ONLY

    def as_start(self) -> dict[str, float]:
        """The values that this result stands for in the option ``start``."""
        raise InputError(f"start must be values by name or a fit, not a {self.kind} result")

    def content(self) -> JsonObject:
        """The JSON keys of this kind of result."""
        common = [item.name for item in fields(Result)]
        return {key_of(item): encode(getattr(self, item.name)) for item in fields(self) if item.name not in common}

    def to_dict(self) -> JsonObject:
        return {
            **self.content(),
            "warnings": encode(self.warnings),
            "settings": encode(self.settings),
            "result": self.kind,
            "format": FORMAT,
            "version": self.version,
            "digest": self.digest,
        }

    def save(self, path: PathLike) -> None:
        jsontext.write(path, self.to_dict())

    @classmethod
    def from_dict(cls, document: JsonObject) -> Self:
        """The inverse of ``to_dict``."""
        return cls(**decode_fields(cls, document, leaving=["origin"]), origin=saved_origin(document))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self.to_dict() == other.to_dict()

    def __reduce__(self) -> tuple[Callable[[JsonObject], Self], tuple[JsonObject]]:
        return type(self).from_dict, (self.to_dict(),)


def saved_origin(document: JsonObject) -> Callable[[], str]:
    return _KnownDigest(decode(str, document["digest"]))
