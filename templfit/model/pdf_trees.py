"""Where a workspace uses its pdfs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from templfit.base.jsontext import Document
from templfit.model.pdfs.node import PdfNode
from templfit.model.pdfs.writing import PdfWriter


@dataclass(frozen=True)
class PdfUse:
    """The pdf of an unbinned channel, or of a sample."""

    place: str
    pdf: PdfNode
    observables: list[str]

    @property
    def parameters(self) -> list[str]:
        """The parameters and named formulas in it."""
        return [name for name in self.pdf.names if name not in self.observables]


def old_view(part: object) -> Document:
    """A part as the dicts and lists of its JSON, for code that does not use its fields yet."""
    held: list[object] = []

    def hold(value: Any) -> object:
        if isinstance(value, Mapping):
            return dict(value)
        held.append(_nested(value) if isinstance(value, PdfNode) else value)
        return {"$held": len(held) - 1}

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return held[value["$held"]] if "$held" in value else {key: restored(item) for key, item in value.items()}
        return [restored(item) for item in value] if isinstance(value, list) else value

    view: Document = msgspec.json.decode(msgspec.json.encode(part, enc_hook=hold))
    return restored(view) if held else view


def _nested(pdf: PdfNode) -> Document:
    writer = PdfWriter()
    written = writer.as_object(pdf)
    entries: Any = writer.entries
    listed = {entry["name"]: entry for entry in entries}

    def opened(spec: Any) -> Any:
        if isinstance(spec, list):
            return list(map(opened, spec))
        spec = listed[spec] if isinstance(spec, str) else spec
        return {key: opened(value) if key in ("pdf", "pdfs") else value for key, value in spec.items()}

    nested: Document = opened(written)
    return nested
