"""A pdf as a node of the graph: its arguments and its parts. ``pdf.py`` adds its density.

Importing this file needs no shape, so a binned workspace does not pay for them.
"""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import FrozenInstanceError, field
from functools import cache
from operator import attrgetter
from typing import ClassVar, Self, TypeVar, dataclass_transform

import msgspec

from templfit.base.arguments import checked
from templfit.base.caching import cached_property
from templfit.base.errors import InputError
from templfit.model.pdfs.graph import inputs_first, used_twice
from templfit.model.pdfs.slots import (
    HS3,
    Nested,
    Role,
    RooFit,
    Slot,
    frozen,
    leaves,
    map_leaves,
    parameters_of,
    slot_of,
)
from templfit.model.pdfs.terms import Argument, Names, Term, Variable, as_term, merged_variables

MAX_DEPTH = 125  # of pdfs inside each other: as deep as sums go in a JSON file, and within Python's stack
_STATED = ("kind", "roofit", "hs3", "formula")

Node = TypeVar("Node", bound="PdfNode")

SUBCLASSES: list[type["PdfNode"]] = []  # in the order of their definition


class _ConstructorSignature:
    """What ``help`` and editors show for a pdf class."""

    def __get__(self, instance: object, owner: type["PdfNode"]) -> inspect.Signature:
        return _signature(owner)


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
class PdfNode:
    """The annotated attributes of a subclass are the arguments of its constructor and the keys of its JSON form.

    A subclass acts as a frozen dataclass. It is not one, since msgspec would then write it out field by field.

    A pdf from Python is *bound*: its terms know their variables. A workspace holds it unbound, with terms that are
    texts, and each channel binds it to its own observables. Unbound pdfs are equal if they say the same.
    """

    described_as = "a Pdf"  # in messages about a wrong argument

    kind: ClassVar[str] = ""  # the "type" in JSON
    roofit: ClassVar[RooFit | None] = None
    hs3: ClassVar[HS3 | None] = None
    formula: ClassVar[str] = ""  # the shape as a formula of the {arguments}, for a format that lacks the class

    _slots: ClassVar[tuple[Slot, ...]]

    name: str | None = None
    is_bound = True
    is_listed = False  # A file lists it under "pdfs", and refers to it by name.
    omitted = Names()  # the keys that its file leaves to their defaults

    __signature__ = _ConstructorSignature()

    def __init_subclass__(cls) -> None:
        _check_argument_names(cls)
        for name in _STATED:  # A subclass is another pdf, so it inherits none of these.
            if name not in vars(cls):
                setattr(cls, name, vars(PdfNode)[name])
        _check_stated_names(cls)
        SUBCLASSES.append(cls)

    def __init__(self, *arguments: object, **keywords: object) -> None:
        cls: type = type(self)
        vars(self).update(_argument_check(cls)(*arguments, **keywords))
        self.__post_init__()

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"a pdf cannot be changed; make a new one with another {name!r}")

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError("a pdf cannot be changed")

    def __eq__(self, other: object) -> bool:
        if self.is_bound or not isinstance(other, PdfNode) or other.is_bound:
            return self is other
        return self._fingerprint == other._fingerprint

    def __hash__(self) -> int:
        return id(self) if self.is_bound else hash(self._fingerprint)

    @classmethod
    def slots(cls) -> tuple[Slot, ...]:
        """Its arguments, other than ``name``."""
        if "_slots" not in vars(cls):
            cls._slots = tuple(slot_of(item, PdfNode) for item in parameters_of(cls, PdfNode) if item.name != "name")
        return cls._slots

    @classmethod
    def hs3_keys(cls) -> dict[Slot, str]:
        """HS3's key for each argument that HS3 has."""
        if cls.hs3 is None:
            return {}
        keys = {slot: cls.hs3.keys.get(slot.name, slot.name) for slot in cls.slots()}
        return {slot: key for slot, key in keys.items() if key is not None}

    @classmethod
    def summary(cls) -> str:
        """The first paragraph of its description."""
        return " ".join((cls.__doc__ or "").split("\n\n")[0].split())

    @classmethod
    def declared(cls, name: str | None = None, /, **given: object) -> Self:
        """Unbound, as a workspace holds it. A formula is a number or a text."""
        values: dict[str, object] = {"name": name, "is_bound": False}
        for slot in cls.slots():
            value = frozen(given.get(slot.name, slot.parameter.default))
            values[slot.name] = map_leaves(_unbound, value) if slot.holds_terms else value
        values["omitted"] = Names(slot.name for slot in cls.slots() if slot.name not in given)
        return cls._assembled(values)

    @classmethod
    def _assembled(cls, values: Mapping[str, object]) -> Self:
        node = cls.__new__(cls)
        vars(node).update(values)
        node._finish()
        return node

    def __post_init__(self) -> None:
        vars(self).update({slot.name: frozen(getattr(self, slot.name)) for slot in self.slots()})
        self._finish()

    def _finish(self) -> None:
        try:
            require(self.depth <= MAX_DEPTH, f"its parts are nested deeper than the limit of {MAX_DEPTH} levels")
            if self.is_bound:
                require(all(child.is_bound for child in self.children), "a pdf of a workspace cannot be a part")
                _ = self.variables
                self._check_whole()
            else:
                _ = self._fingerprint  # now, so that a deep pdf needs no recursion
        except InputError as error:
            raise InputError(f"{self!r}: {error}") from None

    def check(self) -> None:
        """Refuse arguments that do not fit together."""

    def _check_whole(self) -> None:
        """With what holds for every subclass."""
        self.check()

    def __repr__(self) -> str:
        described = f"{self.kind or type(self).__name__} pdf"
        return f"{described} {self.name!r}" if self.name else described

    @cached_property
    def _fingerprint(self) -> bytes:
        """A hash of all that an unbound pdf says."""
        said: list[object] = [type(self).__qualname__, self.name, self.is_listed, sorted(self.omitted)]
        for slot in self.slots():
            value = getattr(self, slot.name)
            said.append(value if slot.role is Role.PLAIN else map_leaves(_essence, value))
        return hashlib.sha256(msgspec.msgpack.encode(said, enc_hook=id)).digest()

    @property
    def label(self) -> str:
        """In figures and tables."""
        return self.name or self.kind

    @cached_property
    def arguments(self) -> Mapping[str, Nested[Term]]:
        """Those that are formulas, by key."""
        given = {slot.name: getattr(self, slot.name) for slot in self.slots() if slot.holds_terms}
        return {key: map_leaves(as_term, value) for key, value in given.items() if value is not None}

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The same in one row."""
        return tuple(leaves(tuple(self.arguments.values())))

    def term(self, key: str) -> Term:
        """An argument that is one formula."""
        return next(leaves(self.arguments[key]))

    def terms_of(self, key: str) -> list[Term]:
        """An argument that is a list of formulas. It is empty if the argument is not given."""
        return list(leaves(self.arguments.get(key, ())))

    @cached_property
    def children(self) -> tuple["PdfNode", ...]:
        given = tuple(getattr(self, slot.name) for slot in self.slots() if slot.role is Role.PART)
        return tuple(part for part in leaves(given) if isinstance(part, PdfNode))

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    @cached_property
    def extended(self) -> bool:
        """Whether the pdf predicts its number of events."""
        return False

    def walk(self) -> Iterator["PdfNode"]:
        """This pdf and each of its parts once, from the top down."""
        seen = set()
        pending = [self]
        while pending:
            node = pending.pop()
            if node not in seen:
                seen.add(node)
                yield node
                pending.extend(reversed(node.children))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the observables, parameters and named formulas in the arguments of this pdf and its parts."""
        return tuple(dict.fromkeys(name for part in self.walk() for term in part.terms for name in term.formula.names))

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        """All that a bound pdf depends on."""
        return merged_variables([*(term.variables for term in self.terms), *(part.variables for part in self.children)])

    @cached_property
    def observables(self) -> Names:
        """Those of a bound pdf."""
        return Names(name for name, variable in self.variables.items() if variable.observables)

    def replaced(self, **changes: object) -> Self:
        """A copy with other values for some arguments, or for ``name`` or ``is_listed``."""
        kept = ("name", "is_bound", "is_listed", *(slot.name for slot in self.slots()))
        values = {key: getattr(self, key) for key in kept}
        changes = {key: frozen(value) for key, value in changes.items()}
        values["omitted"] = self.omitted.difference(key for key, value in changes.items() if value != values[key])
        return self._assembled(values | changes)

    def with_name(self, name: str) -> Self:
        """As ``replaced``, for a bound pdf. Nothing that is checked or computed depends on its name."""
        node = type(self).__new__(type(self))
        vars(node).update(vars(self), name=name)
        return node

    def with_arguments(
        self, change: Callable[[Argument], Argument], copy_of: Callable[["PdfNode"], "PdfNode"], **changes: object
    ) -> Self:
        """A copy with each number and term of its formulas changed, and each part replaced by its copy."""
        for slot in self.slots():
            value = getattr(self, slot.name)
            if value is not None and slot.holds_terms:
                changes.setdefault(slot.name, map_leaves(change, value))
            elif value is not None and slot.role is Role.PART:
                changes.setdefault(slot.name, map_leaves(copy_of, value))
        return self.replaced(**changes)

    def with_formulas(self, change: Callable[[str], str]) -> "PdfNode":
        """A copy of an unbound pdf and its parts, with the text of each formula changed."""

        def changed(argument: Argument) -> Argument:
            return Term(change(argument.text)) if isinstance(argument, Term) else argument

        copies: dict[PdfNode, PdfNode] = {}
        for node in parts_first([self]):
            copies[node] = node.with_arguments(changed, copies.__getitem__)
        return copies[self]


def _signature(cls: type) -> inspect.Signature:
    return inspect.Signature(sorted(parameters_of(cls, PdfNode), key=attrgetter("kind")))


@cache
def _argument_check(cls: type) -> Callable[..., Mapping[str, object]]:
    """A function that takes the constructor's arguments, and gives them by name."""
    signature = _signature(cls)
    defaults = {name: item.default for name, item in signature.parameters.items()}

    def by_name(*arguments: object, **keywords: object) -> Mapping[str, object]:
        return defaults | dict(zip(defaults, arguments, strict=False)) | keywords

    by_name.__qualname__ = cls.__name__
    vars(by_name)["__signature__"] = signature
    return checked(by_name)


def _check_argument_names(cls: type[PdfNode]) -> None:
    """An argument named ``shape``, say, would hide the method."""
    bases = cls.__mro__[1:]
    arguments = {"name", *_STATED}.union(*(inspect.get_annotations(base) for base in bases))
    taken = {"type"}.union(*map(vars, bases)) - arguments
    if clashes := taken.intersection(inspect.get_annotations(cls)):
        raise InputError(f"{cls.__name__}: a pdf needs the name {min(clashes)!r} itself, so no argument can have it")


def _check_stated_names(cls: type[PdfNode]) -> None:
    """Only the same class, defined again, may take the name of another."""

    def stated(item: type[PdfNode]) -> set[tuple[str, str]]:
        names = {
            "kind": item.kind,
            "RooFit name": item.roofit and item.roofit.name,
            "HS3 type": item.hs3 and item.hs3.type,
        }
        return {(what, name) for what, name in names.items() if name}

    for other in SUBCLASSES:
        is_same = (other.__module__, other.__qualname__) == (cls.__module__, cls.__qualname__)
        if not is_same and (common := stated(cls) & stated(other)):
            what, name = min(common)
            raise InputError(f"{cls.__name__}: {other.__name__} has the {what} {name!r} already")


def _essence(value: object) -> object:
    if isinstance(value, PdfNode):
        return value._fingerprint
    return value.text if isinstance(value, Term) else value


def _unbound(value: object) -> object:
    return Term(value) if isinstance(value, str) else value


def parts_first(roots: Iterable[Node]) -> list[Node]:
    """These pdfs and their parts, each once and after its own parts."""
    return inputs_first(roots, attrgetter("children"))


def shared_parts(roots: Iterable[Node]) -> frozenset[Node]:
    """Those of them that are used more than once."""
    return used_twice(roots, attrgetter("children"))


def require(condition: object, cause: str) -> None:
    if not condition:
        raise InputError(cause)
