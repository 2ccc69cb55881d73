"""Between JSON and the typed declaration. Dicts end here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, reduce
from operator import or_
from typing import Any

import msgspec
import numpy as np

from templfit.base.errors import InputError
from templfit.base.jsontext import Json, JsonObject
from templfit.base.schema import check_against, check_schema
from templfit.model.declaration import Declaration
from templfit.model.events import Column, UnbinnedChannel, column_digest, with_stand_ins
from templfit.model.modifiers.modifier import KINDS, Modifier
from templfit.model.pdf_trees import PdfTree, old_view
from templfit.model.samples import Sample
from templfit.model.schema import workspace_schema


def decode(document: object, source: str, known: Mapping[int, Sample] | None = None) -> Declaration:
    """``known`` has samples that were decoded before, by the identity of their JSON."""
    with _faults_located(document, source):
        return msgspec.convert(_with_typed_samples(document, known or {}), Declaration, dec_hook=_decode_other)


def decode_unbinned(channel: object, source: str) -> UnbinnedChannel:
    """One channel, before its events are read."""
    measurement = {"name": "", "config": {"poi": "", "parameters": []}}
    return decode({"unbinned": [channel], "measurements": [measurement], "version": "templfit-1"}, source).unbinned[0]


def validated(declaration: Declaration, source: str, sound: Mapping[int, Sample]) -> Declaration:
    """A declaration that was made in Python, checked as its JSON would be, with tuples for any lists or arrays.

    ``sound`` has samples that need no check, by their identity.
    """
    document = _opened(declaration)
    known = {id(raw): sample for raw, sample in sample_pairs(document, declaration) if id(sample) in sound}
    return decode(document, source, known)


def encode(declaration: Declaration) -> JsonObject:
    """As dicts and lists. Columns of events, and Python functions in pdfs, stay what they are."""
    return old_view(declaration)


def digestible(declaration: Declaration) -> object:
    """As JSON in which a hash stands for each column of events."""
    return with_stand_ins(_opened(declaration), column_digest)


def sample_pairs(document: Any, declaration: Declaration) -> Iterator[tuple[Json, Sample]]:
    """Each sample, with its JSON in the encoded ``document``."""
    for encoded, channel in zip(document["channels"], declaration.channels, strict=True):
        yield from zip(encoded["samples"], channel.samples, strict=True)


def _opened(declaration: Declaration) -> Any:
    def plain(value: object) -> object:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return dict(value) if isinstance(value, Mapping) else None

    document = msgspec.to_builtins(declaration, enc_hook=plain)
    for encoded, sample in sample_pairs(document, declaration):
        if sample.pdf is not None and isinstance(encoded, dict):
            encoded["pdf"] = sample.pdf.tree
    for encoded, channel in zip(document.get("unbinned", ()), declaration.unbinned, strict=True):
        objects = {"pdf": channel.pdf.tree, "events": dict(channel.events or {}), "weights": channel.weights}
        encoded.update({key: value for key, value in objects.items() if key in encoded})
    return document


@contextmanager
def _faults_located(document: object, source: str) -> Iterator[None]:
    """msgspec is quick but stops at the first fault. The schema finds them all, and names their places."""
    try:
        yield
    except (msgspec.ValidationError, InputError) as error:
        plain = with_stand_ins(document, lambda column: [] if isinstance(column, Column) else column)
        check_against(plain, workspace_schema(), source)
        raise InputError(f"{source}: {error}") from None


def _with_typed_samples(document: object, known: Mapping[int, Sample]) -> object:
    """Samples are decoded one by one, since known ones are kept, and since more kinds of modifier may be defined."""
    if not isinstance(document, dict):
        return document
    if "unbinned" in document:
        document = {"channels": [], "observations": [], **document}
    match document:
        case {"channels": [*channels]}:
            return {**document, "channels": [_channel_with_typed_samples(channel, known) for channel in channels]}
    return document


def _channel_with_typed_samples(channel: object, known: Mapping[int, Sample]) -> object:
    match channel:
        case {"samples": [*samples], **rest}:
            return {**rest, "samples": [known.get(id(sample)) or _decode_sample(sample) for sample in samples]}
    return channel


def _decode_sample(sample: object) -> Sample:
    match sample:
        case {"modifiers": listed, **rest}:
            modifiers = msgspec.convert([listed], _holder_of(tuple(KINDS.values()))).modifiers
            bare = msgspec.convert({**rest, "modifiers": ()}, Sample, dec_hook=_decode_other)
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


def _decode_other(cls: type, value: Any) -> object:
    if cls is Column:
        return value if isinstance(value, Column) else Column(msgspec.convert(value, list[float]))
    if cls is PdfTree:
        (plain,) = with_stand_ins({"unbinned": [{"pdf": value, "events": {}}]}, id)["unbinned"]
        check_schema(plain["pdf"], "pdf", "the pdf", "pdf")
        return PdfTree(value)
    raise NotImplementedError
