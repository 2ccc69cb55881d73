"""Pdfs from their JSON form."""

from collections.abc import Sequence
from functools import cache

import jsonschema_rs

from templfit.base.errors import InputError, suggest
from templfit.base.jsontext import Json, JsonObject
from templfit.base.schema import check_against
from templfit.model.pdfs import table
from templfit.model.pdfs.node import MAX_DEPTH, SUBCLASSES, PdfNode
from templfit.model.pdfs.schema import PDF, pdf_definitions
from templfit.model.pdfs.slots import Role
from templfit.model.pdfs.writing import FunctionName, with_plain_texts


def _rules() -> JsonObject:
    return {"$defs": pdf_definitions(), **PDF}


@cache
def _validator(defined: int) -> jsonschema_rs.Validator:
    """It is made anew whenever more classes are ``defined``."""
    return jsonschema_rs.validator_for(_rules())


class PdfReader:
    """Reads the pdfs of one workspace. Each that is ``listed`` becomes one node, however often it is named."""

    def __init__(self, listed: Sequence[Json] = ()) -> None:
        self._classes = table.by_kind()
        self._entries: dict[str, Json] = {}
        self._named: dict[str, PdfNode] = {}
        self._open: list[str] = []  # the names that are being read
        self._depth = 0
        for entry in listed:
            name = entry.get("name") if isinstance(entry, dict) else None
            if not isinstance(name, str) or not name:
                raise InputError('each pdf that is listed under "pdfs" must be an object with a name')
            if name in self._entries:
                raise InputError(f'two pdfs that are listed under "pdfs" are named {name!r}')
            self._entries[name] = entry
        self.listed = tuple(map(self._by_name, self._entries))

    def read(self, value: Json) -> PdfNode:
        """From an object, or from the name of a listed pdf."""
        try:
            _validator(len(SUBCLASSES)).validate(value)
        except ValueError:  # This slower check says where, and why.
            check_against(with_plain_texts(value), _rules(), "the pdf")
        return self._node(value)

    def _by_name(self, name: str) -> PdfNode:
        if name not in self._entries:
            raise InputError(f'no pdf {name!r} is listed under "pdfs"{suggest(name, self._entries)}')
        if name in self._open:
            circle = [*self._open[self._open.index(name) :], name]
            raise InputError(f"pdfs depend on themselves: {' -> '.join(circle)}")
        if name not in self._named:
            self._open.append(name)
            self._named[name] = self.read(self._entries[name]).replaced(is_listed=True)
            self._open.pop()
        return self._named[name]

    def _node(self, value: Json) -> PdfNode:
        if not isinstance(value, dict):
            return self._by_name(str(value))
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise InputError(f"pdfs are nested deeper than the limit of {MAX_DEPTH} levels")
        cls = self._classes[str(value["type"])]
        given: dict[str, object] = {}
        for slot in cls.slots():
            argument = value.get(slot.name)
            if isinstance(argument, FunctionName):
                given[slot.name] = argument.function
            elif argument is not None:
                given[slot.name] = self._parts(argument) if slot.role is Role.PART else argument
        self._depth -= 1
        name = value.get("name")
        return cls.declared(name if isinstance(name, str) else None, **given)

    def _parts(self, value: Json) -> object:
        if isinstance(value, list | tuple):
            return list(map(self._node, value))
        return self._node(value)
