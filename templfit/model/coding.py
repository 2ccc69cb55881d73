"""Between JSON and the typed declaration. Dicts end here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, reduce
from itertools import chain
from operator import or_
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from templfit.base import jsontext
from templfit.base.errors import InputError
from templfit.base.jsontext import Json, JsonObject
from templfit.model.channels import Channel
from templfit.model.declaration import Declaration
from templfit.model.events import Column
from templfit.model.modifiers.modifier import KINDS, Modifier
from templfit.model.parts import UNLISTED
from templfit.model.pdfs.node import PdfNode, parts_first
from templfit.model.pdfs.writing import FunctionName, PdfWriter
from templfit.model.samples import Sample

if TYPE_CHECKING:
    from templfit.model.pdfs.reading import PdfReader

Hook = Callable[[type, Json], object]


def decode(document: object, source: str, known: Mapping[int, Sample] | None = None) -> Declaration:
    """``known`` has samples that were decoded before, by the identity of their JSON."""
    with _faults_located(document, source):
        others = _Others(document)
        # The same JSON of a sample may name a listed pdf that has changed.
        unchanged = {key: sample for key, sample in (known or {}).items() if sample.pdf is None}
        typed = _with_typed_samples(others.with_listed_pdfs, unchanged, others.decode)
        return msgspec.convert(typed, Declaration, dec_hook=others.decode)


def validated(declaration: Declaration, source: str, sound: Mapping[int, Sample]) -> Declaration:
    """A declaration that was made in Python, checked as its JSON would be, with tuples for any lists or arrays.

    ``sound`` has samples that need no check, by their identity.
    """
    declaration = declaration.replace(pdfs=_listed_pdfs(declaration) or UNLISTED)
    document = _opened(declaration, sound) if sound else msgspec.to_builtins(declaration, enc_hook=_plain)
    _fill_in(document, declaration, lambda pdf: pdf, lambda column: column)
    if declaration.pdfs:
        document["pdfs"] = declaration.pdfs
    known = {id(raw): sample for raw, sample in sample_pairs(document, declaration) if id(sample) in sound}
    return decode(document, source, known)


def _opened(declaration: Declaration, sound: Mapping[int, Sample]) -> Any:
    """As builtin objects. The modifiers of sound samples stay as they are, since they need no check."""

    def bare(channel: Channel) -> Channel:
        return channel.replace(samples=tuple(sample.replace(modifiers=()) for sample in channel.samples))

    outline = declaration.replace(channels=tuple(map(bare, declaration.channels)))
    document = msgspec.to_builtins(outline, enc_hook=_plain)
    edited = [
        (encoded, sample)
        for channel, encoded_channel in zip(declaration.channels, document["channels"], strict=True)
        for sample, encoded in zip(channel.samples, encoded_channel["samples"], strict=True)
        if id(sample) not in sound or sample.pdf is not None
    ]
    # An edit keeps most modifiers of a sample, and mostly its name.
    names = {sample.name for _, sample in edited}
    namesakes = [sample for sample in sound.values() if sample.name in names]
    unchanged = set(map(id, chain.from_iterable(sample.modifiers for sample in namesakes)))
    kinds = set(KINDS.values())  # A notebook may have defined one anew.
    for encoded, sample in edited:
        encoded["modifiers"] = [
            modifier
            if id(modifier) in unchanged and type(modifier) in kinds
            else msgspec.to_builtins(modifier, enc_hook=_plain)
            for modifier in sample.modifiers
        ]
    return document


def _listed_pdfs(declaration: Declaration) -> tuple[PdfNode, ...]:
    """Those that the channels use, in the order that the list has so far."""
    roots = (use.pdf for channel in declaration.all_channels for use in channel.pdf_uses())
    used = dict.fromkeys(pdf for pdf in parts_first(roots) if pdf.is_listed)
    return tuple(dict.fromkeys(pdf for pdf in declaration.pdfs if pdf in used) | used)


def encode(declaration: Declaration) -> JsonObject:
    """As dicts and lists. Columns of events stay what they are."""
    document = msgspec.json.decode(msgspec.json.encode(declaration, enc_hook=_plain))
    return _written(document, declaration, lambda column: column)


def to_json(declaration: Declaration) -> JsonObject:
    """As nothing but JSON, which shares no part with the declaration."""
    document = encode(declaration)
    if any(next(channel.pdf_uses(), None) for channel in declaration.all_channels):
        document = jsontext.private_copy(document)
    return document


def digestible(declaration: Declaration) -> object:
    """As JSON in which a hash stands for each column of events."""
    return _written(msgspec.to_builtins(declaration, enc_hook=_plain), declaration, Column.digest)


def sample_pairs(document: Any, declaration: Declaration) -> Iterator[tuple[Json, Sample]]:
    """Each sample, with its JSON in the encoded ``document``."""
    for encoded, channel in zip(document["channels"], declaration.channels, strict=True):
        yield from zip(encoded["samples"], channel.samples, strict=True)


def _plain(value: object) -> object:
    """Pdfs and columns are left out, to be filled in."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else None


def _written(document: JsonObject, declaration: Declaration, for_column: Callable[[Column], object]) -> JsonObject:
    writer = PdfWriter(declaration.pdfs)
    _fill_in(document, declaration, writer.write, for_column)
    if writer.entries:
        document["pdfs"] = writer.entries
    return document


def _fill_in(
    document: Any,
    declaration: Declaration,
    for_pdf: Callable[[PdfNode], object],
    for_column: Callable[[Column], object],
) -> None:
    for channel, encoded in zip(declaration.channels, document["channels"], strict=True):
        for sample, encoded_sample in zip(channel.samples, encoded["samples"], strict=True):
            if sample.pdf is not None:
                encoded_sample["pdf"] = for_pdf(sample.pdf)
    for unbinned, encoded in zip(declaration.unbinned, document.get("unbinned", ()), strict=True):
        encoded["pdf"] = for_pdf(unbinned.pdf)
        if unbinned.events is not None:
            encoded["events"] = {name: for_column(column) for name, column in unbinned.events.items()}
        if unbinned.weights is not None:
            encoded["weights"] = for_column(unbinned.weights)


def _as_json(value: object) -> object:
    """With stand-ins for the columns and pdfs that are typed already, and so need no check."""
    match value:
        case Column():
            return []
        case PdfNode():
            return value.label
        case Modifier():
            return _as_json(msgspec.to_builtins(value, enc_hook=_plain))
        case FunctionName():
            return str(value)
        case {**members}:
            return {key: _as_json(member) for key, member in members.items()}
        case [dict() | PdfNode() | Modifier(), *_]:
            return [_as_json(item) for item in value]
    return value


@contextmanager
def _faults_located(document: object, source: str) -> Iterator[None]:
    """msgspec is quick but stops at the first fault. The schema finds them all, and names their places."""
    try:
        yield
    except (msgspec.ValidationError, InputError) as error:
        from templfit.base.schema import check_against  # A sound document does not wait for the validator.
        from templfit.model.schema import workspace_schema

        check_against(_as_json(document), workspace_schema(), source)
        raise InputError(f"{source}: {error}") from None


def _with_typed_samples(document: object, known: Mapping[int, Sample], hook: Hook) -> object:
    """Samples are decoded one by one, since known ones are kept, and since more kinds of modifier may be defined."""
    if not isinstance(document, dict):
        return document
    if "unbinned" in document:
        document = {"channels": [], "observations": [], **document}
    match document:
        case {"channels": [*channels]}:
            return {**document, "channels": [_channel_with_typed_samples(channel, known, hook) for channel in channels]}
    return document


def _channel_with_typed_samples(channel: object, known: Mapping[int, Sample], hook: Hook) -> object:
    match channel:
        case {"samples": [*samples], **rest}:
            return {**rest, "samples": [known.get(id(sample)) or _decode_sample(sample, hook) for sample in samples]}
    return channel


def _decode_sample(sample: object, hook: Hook) -> Sample:
    match sample:
        case {"modifiers": listed, **rest}:
            modifiers = msgspec.convert([listed], _holder_of(tuple(KINDS.values()))).modifiers
            bare = msgspec.convert({**rest, "modifiers": ()}, Sample, dec_hook=hook)
            return bare.replace(modifiers=modifiers)
    raise InputError("a sample must be an object with modifiers")


class _Holder(msgspec.Struct, array_like=True):
    modifiers: tuple[Modifier, ...]


@cache
def _holder_of(kinds: Sequence[type[Modifier]]) -> type[_Holder]:
    """msgspec prepares a struct once, but a bare union at every call."""
    any_kind = reduce(or_, kinds)
    holder = msgspec.defstruct("Holder", [("modifiers", tuple[any_kind, ...])], bases=(_Holder,))  # type: ignore[valid-type]
    assert issubclass(holder, _Holder)
    return holder


class _Others:
    """Decodes what msgspec does not know, in one document: columns of events, and pdfs."""

    def __init__(self, document: object) -> None:
        self.with_listed_pdfs = document
        self._entries: Sequence[Json] = ()
        match document:
            case {"pdfs": [*entries], **rest} if not all(isinstance(entry, PdfNode) for entry in entries):
                self._entries = entries
                self.with_listed_pdfs = {**rest, "pdfs": self._reader.listed}

    @cached_property
    def _reader(self) -> "PdfReader":
        from templfit.model.pdfs.reading import PdfReader  # A binned model does not wait for the shapes.

        return PdfReader(self._entries)

    def decode(self, cls: type, value: Json) -> object:
        if isinstance(value, cls):
            return value
        if cls is Column:
            return Column(msgspec.convert(value, list[float]))
        if cls is PdfNode:
            return self._reader.read(value)
        raise NotImplementedError
