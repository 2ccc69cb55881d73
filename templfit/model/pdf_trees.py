"""Where a workspace uses its pdfs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from templfit.base.jsontext import Document
from templfit.expression import parse
from templfit.model.pdfs.node import PdfNode
from templfit.model.pdfs.writing import PdfWriter

_OTHER_KEYS = {
    *("name", "type", "pdf", "pdfs", "given", "recursive", "penalty", "cells", "references", "polynomial", "sides"),
    *("lowest_order", "rounded", "edges", "contents", "interpolate", "points", "rho", "adaptive", "mirror"),
    *("function", "accept"),
}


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

    def opened(spec: Any) -> Document:
        spec = listed[spec] if isinstance(spec, str) else spec
        return {key: map_leaves(opened, value) if key in ("pdf", "pdfs") else value for key, value in spec.items()}

    return opened(written)


def holds_formulas(key: str) -> bool:
    return key not in _OTHER_KEYS


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """The function of a value, or of each item in lists of any depth."""
    if isinstance(value, list | tuple | np.ndarray):
        return [map_leaves(function, item) for item in (value.tolist() if isinstance(value, np.ndarray) else value)]
    return function(value.item() if isinstance(value, np.generic) else value)


def parts_of(spec: Document) -> list[Document]:
    return [spec["pdf"]] if "pdf" in spec else list(spec.get("pdfs", ()))


def walk(spec: Document) -> Iterator[Document]:
    yield spec
    for part in parts_of(spec):
        yield from walk(part)


def with_texts(spec: Document, change: Callable[[str], str]) -> Document:
    """The pdf with each of its formulas changed."""

    def changed(key: str, value: Any) -> Any:
        if key in ("pdf", "pdfs"):
            return map_leaves(lambda part: with_texts(part, change), value)
        return (
            map_leaves(lambda leaf: change(leaf) if isinstance(leaf, str) else leaf, value)
            if holds_formulas(key)
            else value
        )

    return {key: changed(key, value) for key, value in spec.items()}


def names_in(spec: Document) -> list[str]:
    """The observables, parameters and named formulas that a pdf uses."""
    names: list[str] = []

    def note(text: str) -> str:
        names.extend(parse(text).names)
        return text

    with_texts(spec, note)
    return list(dict.fromkeys(names))


def axis_names(channel: Document) -> list[str]:
    """The observables of a binned channel, as the pdfs of its samples name them."""
    return [axis.get("name") or "xyz"[k] for k, axis in enumerate(channel.get("axes", []))]


def channel_pdfs(channel: Document) -> Iterator[tuple[str, Document, list[str]]]:
    """The place, the pdf and the observables, for an unbinned channel or for each analytic sample of a binned one."""
    if "pdf" in channel:
        yield f"channel {channel['name']!r}", channel["pdf"], [item["name"] for item in channel["observables"]]
    for sample in channel.get("samples", ()):
        if "pdf" in sample:
            yield f"channel {channel['name']!r}, sample {sample['name']!r}", sample["pdf"], axis_names(channel)


def parameters_in(channel: Document) -> list[str]:
    """The parameters and named formulas in a channel's pdfs."""
    return [name for _, pdf, own in channel_pdfs(channel) for name in names_in(pdf) if name not in own]
