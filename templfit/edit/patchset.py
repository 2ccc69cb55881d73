"""A published set of signal patches for one background workspace."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from templfit.base import jsontext
from templfit.base.arguments import check_methods
from templfit.base.errors import Findings, InputError, suggest
from templfit.base.files import PathLike
from templfit.base.jsontext import Document
from templfit.base.schema import check_schema
from templfit.base.tables import Printable, Table
from templfit.edit.patch import apply_patch, patch_between
from templfit.model.declared_model import DeclaredModel, SomeModel

Point = str | Sequence[float | str]


@dataclass(frozen=True, repr=False)
class PatchSetSummary(Printable):
    labels: list[str]
    values: Mapping[str, Sequence[float | str]]
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> Document:
        return {
            "labels": self.labels,
            "patches": [{"name": name, "values": values} for name, values in self.values.items()],
        }

    def tables(self) -> Iterator[Table]:
        yield Table(
            f"{len(self.values)} patches",
            ["name", *self.labels],
            [[name, *values] for name, values in self.values.items()],
        )


@check_methods
class PatchSet:
    """Get one from ``templfit.load_patchset`` or ``PatchSet.create``. A point is a name or a tuple of values."""

    def __init__(self, document: Any, source: str) -> None:
        check_schema(document, "patchset", source)
        self.document, self.source = document, source
        self.labels: list[str] = document["metadata"]["labels"]
        listed = [(item["metadata"]["name"], tuple(item["metadata"]["values"])) for item in document["patches"]]
        findings = Findings(source)
        for key, count in Counter(key for pair in listed for key in pair).items():
            if count > 1:
                findings.fault("", f"{count} patches have {key!r}")
        for name, values in listed:
            if len(values) != len(self.labels):
                findings.fault(f"patch {name!r}", f"{len(values)} values for the labels {self.labels}")
        findings.raise_faults()
        self.values: dict[str, tuple[float | str, ...]] = dict(listed)
        self._patches = {key: item for pair, item in zip(listed, document["patches"], strict=True) for key in pair}

    @classmethod
    def create(
        cls,
        background: DeclaredModel,
        points: Mapping[str, tuple[Sequence[float | str], DeclaredModel | Sequence[Document]]],
        *,
        labels: Sequence[str],
        description: str = "",
        hepdata: str | None = None,
    ) -> "PatchSet":
        """``points`` maps a name to its values and to either its whole workspace or its patch."""
        plain, patches = background.to_dict(), []
        for name, (values, signal) in points.items():
            patch = patch_between(plain, signal.to_dict()) if isinstance(signal, DeclaredModel) else signal
            patches.append({"metadata": {"name": name, "values": values}, "patch": patch})
        digests, references = {"sha256": background.derive(plain).digest()}, {"hepdata": hepdata} if hepdata else {}
        metadata = {"description": description, "labels": labels, "digests": digests, "references": references}
        made = cls(
            jsontext.private_copy({"metadata": metadata, "patches": patches, "version": "1.0.0"}), "the patchset"
        )
        for name in made.values:
            made.apply(background, name, verify=False)
        return made

    def __len__(self) -> int:
        return len(self.values)

    def _find(self, point: Point) -> Document:
        key = point if isinstance(point, str) else tuple(point)
        if key not in self._patches:
            raise InputError(f"{self.source}: there is no patch {key!r}{suggest(str(key), self.values)}")
        found: Document = self._patches[key]
        return found

    def extract(self, point: Point, *, with_metadata: bool = False) -> Any:
        """The operations of one patch."""
        item = jsontext.private_copy(self._find(point))
        return (
            {"metadata": {**item["metadata"], **self.document["metadata"]}, "patch": item["patch"]}
            if with_metadata
            else item["patch"]
        )

    def verify(self, background: DeclaredModel) -> None:
        """Raise unless this is the workspace that the patches were made for."""
        for algorithm, digest in self.document["metadata"]["digests"].items():
            if (
                background.digest(algorithm) != digest
                and background.derive(background.to_dict()).digest(algorithm) != digest
            ):
                found = background.digest(algorithm)
                raise InputError(
                    f"{self.source}: not made for {background.source}, whose {algorithm} is {found}, not {digest}"
                )

    def apply(self, background: SomeModel, point: Point, *, verify: bool = True) -> SomeModel:
        if verify:
            self.verify(background)
        item = self._find(point)
        name = item["metadata"]["name"]
        chosen = background.declaration.measurements.index(background.chosen)
        place = f"{self.source}, patch {name!r}"
        return background.patched(
            lambda document: apply_patch(document, item["patch"], place, chosen), f"{background.source} with {name}"
        )

    def to_dict(self) -> Document:
        copy: Document = jsontext.private_copy(self.document)
        return copy

    def save(self, path: PathLike) -> None:
        jsontext.write(path, self.document)

    def summary(self) -> PatchSetSummary:
        return PatchSetSummary(self.labels, self.values)
