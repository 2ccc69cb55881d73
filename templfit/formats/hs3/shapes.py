"""The base of all types of distribution, and those types that a pdf class states: ours under other names."""

from types import GenericAlias
from typing import ClassVar, Protocol

import msgspec

from templfit.formats.hs3.decoding import Entry
from templfit.formats.hs3.entries import Variable
from templfit.formats.hs3.functions import Functions
from templfit.formats.rootgraph.terms import NameOrNumber, argument
from templfit.model.pdfs.node import PdfNode
from templfit.model.pdfs.slots import Role, Slot, frozen, map_leaves


class Parts(Protocol):
    """What a distribution needs of the rest of its file."""

    functions: Functions
    axes: dict[str, Variable]  # of the data; a constraint has none

    def pdf(self, name: str) -> PdfNode: ...


class Distribution(Entry):
    """A subclass is a type of distribution, and its fields are the keys of that type."""

    integrates_bins: ClassVar[bool] = False  # It asks for the integral over each bin of its data.

    def node(self, parts: Parts) -> PdfNode:
        """Our pdf, still in the names of the file."""
        raise NotImplementedError

    @property
    def variable(self) -> str | None:
        """The one that it names as its x."""
        x = getattr(self, "x", None)
        return x if isinstance(x, str) else None


class _StatedByClass(Distribution):
    """Its fields have the names of the class's arguments."""

    pdf_class: ClassVar[type[PdfNode]]

    def node(self, parts: Parts) -> PdfNode:
        given = {}
        for slot in self.pdf_class.hs3_keys():
            value = getattr(self, slot.name)
            if value is not None:
                given[slot.name] = _our_argument(self.pdf_class, slot, value, parts)
        return self.pdf_class.declared(**given)


_ENTRY_CLASSES: dict[type[PdfNode], type[Distribution]] = {}


def _our_argument(cls: type[PdfNode], slot: Slot, value: object, parts: Parts) -> object:
    form = cls.hs3.reads.get(slot.name) if cls.hs3 else None

    def ours(leaf: object) -> object:
        if slot.role is Role.PART:
            return parts.pdf(str(leaf))
        if not slot.holds_terms:
            return leaf
        return form.format(argument(str(leaf))) if form else argument(str(leaf))

    return map_leaves(ours, frozen(value))


def entry_class(cls: type[PdfNode]) -> type[Distribution]:
    """The type of distribution that a pdf class states."""
    if cls not in _ENTRY_CLASSES:
        _ENTRY_CLASSES[cls] = _new_entry_class(cls)
    return _ENTRY_CLASSES[cls]


def _new_entry_class(cls: type[PdfNode]) -> type[Distribution]:
    assert cls.hs3 is not None
    keys = cls.hs3_keys()
    fields = [(slot.name, _annotation(slot), msgspec.NODEFAULT if slot.is_required else None) for slot in keys]
    struct = msgspec.defstruct(
        cls.__name__,
        fields,
        bases=(_StatedByClass,),
        namespace={"pdf_class": cls},
        tag=cls.hs3.type,
        rename={slot.name: key for slot, key in keys.items()},
        kw_only=True,
    )
    assert issubclass(struct, Distribution)
    return struct


def _annotation(slot: Slot) -> object:
    annotation = slot.leaf
    if slot.role is Role.PART:
        annotation = str
    elif slot.holds_terms:
        annotation = NameOrNumber
    for _ in range(slot.depth):
        annotation = GenericAlias(list, annotation)
    return annotation


def stated_entry(cls: type[PdfNode], name: str, /, **arguments: object) -> Distribution:
    """The distribution that a pdf class states, for a writer. The keywords are our names for its arguments."""
    return entry_class(cls)(name=name, **arguments)
