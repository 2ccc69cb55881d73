"""What a pdf class states about itself: its arguments, and its names in RooFit and HS3."""

import dataclasses
import inspect
from collections import abc
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from inspect import Parameter
from types import NoneType, UnionType
from typing import Annotated, ClassVar, TypeAlias, TypeVar, Union, get_args, get_origin

from templfit.base.caching import cached_property
from templfit.model.pdfs.terms import Term

Leaf = TypeVar("Leaf")
Other = TypeVar("Other")
Nested: TypeAlias = Leaf | tuple["Nested[Leaf]", ...]

_NEVER_LISTS = (Term, int)  # They are quicker to recognise than a sequence is.


class Role(Enum):
    FORMULA = auto()  # a number or a term
    VARIABLE = auto()  # a term that is one variable
    PART = auto()  # a pdf
    PLAIN = auto()  # a value that no fit changes


@dataclass(frozen=True, eq=False)
class Slot:
    """One argument of a pdf class, and so one key of its JSON form."""

    parameter: Parameter  # of the constructor
    name: str
    role: Role
    depth: int  # of lists around its values
    leaf: object  # the annotation of these values

    @property
    def is_required(self) -> bool:
        return self.parameter.default is Parameter.empty

    @property
    def holds_function(self) -> bool:
        return abc.Callable in (self.leaf, get_origin(self.leaf))

    @cached_property
    def holds_terms(self) -> bool:
        return self.role in (Role.FORMULA, Role.VARIABLE)


@dataclass(frozen=True)
class RooFit:
    """The class in RooFit, without its "Roo". ``order`` names our arguments in RooFit's order, if that differs.

    ``members`` has the member that holds each of our arguments in a RooWorkspace, where its name differs.
    """

    name: str
    order: tuple[str, ...] = ()
    members: Mapping[str, str] = field(default_factory=dict)

    @property
    def stored_names(self) -> tuple[str, str]:
        """An analysis's own class may lack the "Roo"."""
        return f"Roo{self.name}", self.name


@dataclass(frozen=True)
class HS3:
    """The type of distribution in HS3.

    ``keys`` has HS3's key for each of our arguments that it names differently, and None for each that it lacks.
    Where HS3's argument is a function of ours, ``reads`` and ``writes`` have the formula of {} for each direction.
    """

    type: str
    keys: Mapping[str, str | None] = field(default_factory=dict)
    reads: Mapping[str, str] = field(default_factory=dict)
    writes: Mapping[str, str] = field(default_factory=dict)


def parameters_of(cls: type, base: type) -> list[Parameter]:
    """The annotated attributes of a class below ``base``, as a dataclass would take them."""
    stated: dict[str, Parameter] = {}
    for owner in reversed(cls.__mro__):
        if owner is base or not issubclass(owner, base):
            continue
        for name, annotation in inspect.get_annotations(owner, eval_str=True).items():
            default = vars(owner).get(name, Parameter.empty)
            if ClassVar in (annotation, get_origin(annotation)):
                continue
            if not isinstance(default, dataclasses.Field):
                stated[name] = Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation)
            elif default.init:
                kind = Parameter.KEYWORD_ONLY if default.kw_only is True else Parameter.POSITIONAL_OR_KEYWORD
                value = Parameter.empty if default.default is dataclasses.MISSING else default.default
                stated[name] = Parameter(name, kind, default=value, annotation=annotation)
    return list(stated.values())


def slot_of(parameter: Parameter, part: type) -> Slot:
    """The role follows from the annotation. ``part`` is the class of all pdfs."""
    depth = 0
    leaf = _without_none(parameter.annotation)
    while get_origin(leaf) in (abc.Sequence, list, tuple):
        leaf = get_args(leaf)[0]
        depth += 1
    return Slot(parameter, parameter.name, _role(leaf, part), depth, leaf)


def _choices(annotation: object) -> tuple[object, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _without_none(annotation: object) -> object:
    choices = [choice for choice in _choices(annotation) if choice is not NoneType]
    return choices[0] if len(choices) == 1 else annotation


def _role(leaf: object, part: type) -> Role:
    if get_origin(leaf) is Annotated and Role.PLAIN in get_args(leaf):
        return Role.PLAIN
    classes = [choice for choice in _choices(leaf) if isinstance(choice, type)]
    if Term in classes:
        return Role.FORMULA
    if any(issubclass(choice, Term) for choice in classes):
        return Role.VARIABLE
    if any(issubclass(choice, part) for choice in classes):
        return Role.PART
    return Role.PLAIN


def map_leaves(function: Callable[[Leaf], Other], value: Nested[Leaf]) -> Nested[Other]:
    """The function of a value, or of each item in tuples of any depth."""
    if isinstance(value, tuple):
        return tuple([map_leaves(function, item) for item in value])
    return function(value)


def leaves(value: Nested[Leaf]) -> Iterator[Leaf]:
    if isinstance(value, tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def frozen(value: object) -> object:
    """Lists and arrays as tuples, and NumPy's scalars as Python's."""
    if value is None or isinstance(value, _NEVER_LISTS):
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, str):
        if set(map(type, value)) == {float}:  # It may be a million simulated events.
            return tuple(value)
        return tuple([item if type(item) is float else frozen(item) for item in value])
    return value
