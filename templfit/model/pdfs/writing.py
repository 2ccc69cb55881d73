"""Pdfs as a workspace holds them, and as JSON."""

import itertools
from collections.abc import Sequence

from templfit.base.errors import InputError
from templfit.base.jsontext import Json, JsonObject
from templfit.model.pdfs.node import PdfNode, parts_first, shared_parts
from templfit.model.pdfs.terms import Argument, Term, TermWriter, as_term


def unbound(pdfs: Sequence[PdfNode]) -> tuple[list[PdfNode], dict[str, str]]:
    """Pdfs from Python as a workspace holds them, and the named formulas that they need."""
    nodes = parts_first(pdfs)
    shared = shared_parts(pdfs)
    writer = TermWriter(term for node in nodes for term in node.terms)

    def as_text(argument: Argument) -> Argument:
        term = as_term(argument)
        if term.constant is not None and not term.name:
            return float(term.constant)
        return Term(writer.text(term))

    copies: dict[PdfNode, PdfNode] = {}
    for node in nodes:
        if not node.kind:
            raise InputError(f"the class {type(node).__name__} needs a kind of its own, which is its type in JSON")
        name = node.label if node in shared else node.name
        copies[node] = node.with_arguments(
            as_text, copies.__getitem__, name=name, is_bound=False, is_listed=node in shared
        )
    return [copies[pdf] for pdf in pdfs], writer.formulas


class FunctionName(str):
    """Stands for a Python function in JSON that stays in memory, and in a digest. No file can hold one."""

    function: object


def with_plain_texts(value: Json) -> Json:
    """Without the functions that some texts carry, which a validator cannot take."""
    if isinstance(value, dict):
        return {key: with_plain_texts(member) for key, member in value.items()}
    if isinstance(value, list):
        return [with_plain_texts(item) for item in value]
    return str(value) if isinstance(value, FunctionName) else value


class PdfWriter:
    """Writes the pdfs of one workspace. Those that are listed are written once, and ``entries`` has them."""

    def __init__(self, listed: Sequence[PdfNode] = ()) -> None:
        self._entries: dict[str, JsonObject] = {}
        self._names: dict[PdfNode, str] = {}
        self._first = [str(self.write(pdf)) for pdf in listed]

    @property
    def entries(self) -> list[Json]:
        """In the order in which they were listed."""
        return [self._entries[name] for name in dict.fromkeys([*self._first, *self._entries])]

    def write(self, pdf: PdfNode) -> Json:
        """The object, or the name under which it is listed."""
        if not pdf.is_listed:
            return self.as_object(pdf)
        if pdf not in self._names:
            self._names[pdf] = self._list(pdf.label, self.as_object(pdf))
        return self._names[pdf]

    def _list(self, wanted: str, written: JsonObject) -> str:
        """Combined workspaces may have different pdfs of one name. The later ones get a number."""
        names = itertools.chain([wanted], (f"{wanted}_{count}" for count in itertools.count(2)))
        name = next(name for name in names if name not in self._entries)
        self._entries[name] = written | {"name": name}
        return name

    def as_object(self, pdf: PdfNode) -> JsonObject:
        written: JsonObject = {} if pdf.name is None else {"name": pdf.name}
        written["type"] = pdf.kind
        for slot in pdf.slots():
            value = getattr(pdf, slot.name)
            if value is not None and slot.name not in pdf.omitted:
                written[slot.name] = self._value(value)
        return written

    def _value(self, value: object) -> Json:
        match value:
            case float() | int() | str():
                return value
            case Term():
                return value.text
            case PdfNode():
                return self.write(value)
            case tuple():
                return [self._value(item) for item in value]
        if callable(value):
            name = FunctionName(getattr(value, "__qualname__", ""))
            name.function = value
            return name
        raise InputError(f"a {type(value).__name__} cannot be an argument of a pdf, since JSON has no such value")
