"""A published set of signal patches for one background workspace."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import jsonpatch
import msgspec

from templfit.base import jsontext
from templfit.base.arguments import check_methods
from templfit.base.errors import Findings, InputError, suggest
from templfit.base.files import PathLike
from templfit.base.jsontext import Json, JsonLike, JsonObject
from templfit.base.kinds import shown
from templfit.base.schema import check_schema
from templfit.base.tables import Printable, Table
from templfit.edit.patch import apply_patch, patch_between
from templfit.model.declared_model import DeclaredModel, SomeModel
from templfit.model.extensions import version_of

Coordinates = Sequence[float | str]
Operations = Sequence[object]  # of a JSON patch, before they are checked


class Patch(jsonpatch.JsonPatch):
    """One point of a patchset. Like pyhf's it is a ``JsonPatch``, so ``patches=`` takes it here and in pyhf."""

    def __init__(self, operations: Sequence[JsonObject], metadata: JsonObject) -> None:
        super().__init__(operations)
        point = msgspec.convert(metadata, _PointMetadata)
        self.metadata = metadata
        self.name = point.name
        self.values = point.values

    def __repr__(self) -> str:
        return f"<Patch {self.name!r} at {self.values}>"


Point = str | Patch | Coordinates


class _SetMetadata(msgspec.Struct):
    labels: list[str]
    digests: dict[str, str]  # of the background, by algorithm
    description: str = ""
    references: dict[str, object] = msgspec.field(default_factory=dict)


class _PointMetadata(msgspec.Struct):
    name: str
    values: tuple[int | float | str, ...]


class _Entry(msgspec.Struct):
    """Metadata may have any further keys, which are kept. A patch is checked only when it is applied."""

    metadata: dict[str, object]
    patch: list[object]


class _File(msgspec.Struct):
    metadata: dict[str, object]
    patches: list[_Entry]


@dataclass(frozen=True, repr=False)
class PatchSetSummary(Printable):
    labels: list[str]
    values: Mapping[str, Coordinates]
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, JsonLike]:
        patches: list[JsonLike] = [{"name": name, "values": values} for name, values in self.values.items()]
        return {"labels": self.labels, "patches": patches}

    def tables(self) -> Iterator[Table]:
        rows = [[name, *values] for name, values in self.values.items()]
        yield Table(f"{len(rows)} patches", ["name", *self.labels], rows)


@check_methods
class PatchSet:
    """Get one from ``templfit.load_patchset`` or ``PatchSet.create``. A point is a name or a tuple of values.

    ``patchset[point]`` is a ``Patch``, and a loop goes over all of them.
    """

    def __init__(self, document: object, source: str) -> None:
        check_schema(document, "patchset", source)
        self.document = document
        self.source = source
        self._file = msgspec.convert(document, _File)
        metadata = msgspec.convert(self._file.metadata, _SetMetadata)
        points = [msgspec.convert(entry.metadata, _PointMetadata) for entry in self._file.patches]
        _check_points(points, metadata.labels, source)
        self.labels = metadata.labels
        self.values: dict[str, tuple[float | str, ...]] = {point.name: point.values for point in points}
        self.description = metadata.description
        self.references = metadata.references
        self.digests = metadata.digests
        self._names = {key: point.name for point in points for key in (point.name, point.values)}
        self._entries = dict(zip(self.values, self._file.patches, strict=True))

    @classmethod
    def create(
        cls,
        background: DeclaredModel,
        points: Mapping[str, tuple[Coordinates, DeclaredModel | Operations]],
        *,
        labels: Sequence[str],
        description: str = "",
        hepdata: str | None = None,
    ) -> "PatchSet":
        """``points`` maps a name to its values and to either its whole workspace or its patch."""
        background_json = background.to_dict()
        patches = []
        for name, (values, signal) in points.items():
            patch = patch_between(background_json, signal.to_dict()) if isinstance(signal, DeclaredModel) else signal
            patches.append({"metadata": {"name": name, "values": values}, "patch": patch})
        metadata = {
            "description": description,
            "labels": labels,
            "digests": {"sha256": _as_saved(background).digest()},
            "references": {"hepdata": hepdata} if hepdata else {},
        }
        document = jsontext.private_copy({"metadata": metadata, "patches": patches, "version": "1.0.0"})
        patchset = cls(document, "the patchset")
        for name in patchset.values:
            patchset.apply(background, name, verify=False)  # to find a bad patch before it is published
        return patchset

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, point: Point) -> Patch:
        name = self._name_of(point)
        entry = self._entries[name]
        place = f"{self.source}, patch {name!r}"
        check_schema(entry.patch, "patch", place)
        try:
            return Patch(jsontext.private_copy(entry.patch), jsontext.private_copy(entry.metadata))
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException) as error:
            raise InputError(f"{place}: {error}") from None

    def __iter__(self) -> Iterator[Patch]:
        return (self[name] for name in self.values)

    def __contains__(self, point: object) -> bool:
        return _key(point) in self._names

    @property
    def patches(self) -> list[Patch]:
        return list(self)

    @property
    def metadata(self) -> JsonObject:
        copy: JsonObject = jsontext.private_copy(self._file.metadata)
        return copy

    def extract(self, point: Point, *, with_metadata: bool = False) -> Json:
        """The operations of one patch."""
        entry = self._entries[self._name_of(point)]
        described = {"metadata": entry.metadata | self._file.metadata, "patch": entry.patch}
        copy: Json = jsontext.private_copy(described if with_metadata else entry.patch)
        return copy

    def verify(self, background: DeclaredModel) -> None:
        """Raise unless this is the workspace that the patches were made for."""
        for algorithm, wanted in self.digests.items():
            found = background.digest(algorithm)
            if found != wanted and _as_saved(background).digest(algorithm) != wanted:
                cause = f"not made for {background.source}, whose {algorithm} is {found}, not {wanted}"
                raise InputError(f"{self.source}: {cause}")

    def apply(self, background: SomeModel, point: Point, *, verify: bool = True) -> SomeModel:
        """The background with the signal of one point."""
        if verify:
            self.verify(background)
        name = self._name_of(point)
        measurement = background.declaration.measurements.index(background.chosen)

        def with_signal(document: JsonObject) -> Json:
            return apply_patch(document, self._entries[name].patch, f"{self.source}, patch {name!r}", measurement)

        return background.patched(with_signal, f"{background.source} with {name}")

    def to_dict(self) -> JsonObject:
        copy: JsonObject = jsontext.private_copy(self.document)
        return copy

    def save(self, path: PathLike) -> None:
        jsontext.write(path, self.document)

    def summary(self) -> PatchSetSummary:
        return PatchSetSummary(self.labels, self.values)

    def _name_of(self, point: Point) -> str:
        key = _key(point)
        if key is None:
            raise InputError(f"{self.source}: a patch is chosen by its name or a tuple of values, not {shown(point)}")
        if key not in self._names:
            raise InputError(f"{self.source}: there is no patch {key!r}{suggest(str(key), self.values)}")
        return self._names[key]


def _key(point: object) -> str | tuple[float | str, ...] | None:
    """None for what can be no point."""
    if isinstance(point, str):
        return point
    if isinstance(point, Patch):
        return point.name
    if not isinstance(point, Iterable):
        return None
    values = tuple(point)
    return values if all(isinstance(value, str | Real) for value in values) else None


def _check_points(points: Sequence[_PointMetadata], labels: list[str], source: str) -> None:
    findings = Findings(source)
    for key, count in Counter(key for point in points for key in (point.name, point.values)).items():
        if count > 1:
            findings.fault("", f"{count} patches have {key!r}")
    for point in points:
        if len(point.values) != len(labels):
            findings.fault(f"patch {point.name!r}", f"{len(point.values)} values for the labels {labels}")
    findings.raise_faults()


def _as_saved(workspace: DeclaredModel) -> DeclaredModel:
    """Saving marks a workspace without extensions as pyhf's, which changes its digest."""
    return workspace.derive(workspace.declaration.replace(version=version_of(workspace.declaration)))
