"""Checking the arguments of public functions against their annotations.

A function then sees only the types that it declares: NumPy scalars as Python ones, and any ordered collection as a
list or tuple. So an annotation must admit all that the manual allows.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property, wraps
from inspect import Parameter
from types import FunctionType
from typing import ParamSpec, TypeVar, Unpack, get_args, get_origin, is_typeddict

from templfit.base.errors import InputError, listing, suggest
from templfit.base.kinds import ANYTHING, Flag, Kind, Mismatch, Number, kind_of, resolved, shown

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Class = TypeVar("Class", bound=type)

_MOST_OPTIONS_LISTED = 24


def take(name: str, kind: Kind, value: object) -> object:
    """``value`` in its plain form, or an InputError that names it."""
    if type(value) in kind.plain_types and value == value:
        return value
    try:
        return kind.take(value)
    except Mismatch as mismatch:
        if name == "model":  # Its annotation is a protocol, whose name would tell a user nothing.
            advice = "call .model() of a workspace from templfit.load, or of a pdf"
            raise InputError(f"expected a model, not {shown(value)}; {advice}") from None
        raise InputError(mismatch.message(name)) from None


class _Signature:
    """The kind of each argument of one function."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.name = function.__qualname__.removesuffix(".__init__")
        self.signature = inspect.signature(function)
        self.kinds: dict[str, Kind] = {}
        self.required: set[str] = set()
        self.further_keywords: Kind | None = None  # None if there are none
        self.positional = self._names(Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
        self.further_positional = self._names(Parameter.VAR_POSITIONAL)  # one name, or none
        self.by_keyword = set(self._names(Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY))
        namespace = inspect.unwrap(function).__globals__
        for name, parameter in self.signature.parameters.items():
            annotation = object if parameter.annotation is Parameter.empty else parameter.annotation
            if parameter.kind is Parameter.VAR_KEYWORD:
                self._add_keywords(annotation, namespace)
                continue
            self.kinds[name] = kind_of(annotation, namespace)
            if parameter.default is Parameter.empty:
                self.required.add(name)
        self.options = set(self._names(Parameter.KEYWORD_ONLY)) - self.required
        # With these numbers of positional arguments, nothing that is required is missing.
        counts = range(len(self.positional) + 1)
        self.sufficient_counts = {count for count in counts if self.required.issubset(self.positional[:count])}

    def _names(self, *kinds: int) -> list[str]:
        return [name for name, parameter in self.signature.parameters.items() if parameter.kind in kinds]

    def _add_keywords(self, annotation: object, namespace: Mapping[str, object]) -> None:
        if get_origin(annotation) is not Unpack:
            self.further_keywords = kind_of(annotation, namespace)
        elif is_typeddict(options := resolved(get_args(annotation)[0], namespace)):
            self.kinds |= {name: kind_of(item, namespace) for name, item in options.__annotations__.items()}
        else:
            self.further_keywords = ANYTHING

    def taken(
        self, arguments: tuple[object, ...], keywords: dict[str, object]
    ) -> tuple[list[object], dict[str, object]]:
        """The same arguments in their plain form."""
        if not self._surely_binds(len(arguments), keywords):
            self._check_binding(arguments, keywords)  # It is slow, so the usual call does without.
        plain_arguments = list(map(self._taken_positional, self.positional, arguments))
        for name in self.further_positional:
            item = self.kinds[name]
            plain_arguments += [
                take(f"{name}[{index}]", item, value) for index, value in enumerate(arguments[len(self.positional) :])
            ]
        plain_keywords = {}
        for name, value in keywords.items():
            if self.further_keywords is not None and name not in self.by_keyword:
                plain_keywords[name] = take(name, self.further_keywords, value)
            elif not self._asks_for_default(name, value):
                plain_keywords[name] = take(name, self.kinds[name], value)
        return plain_arguments, plain_keywords

    def _surely_binds(self, count: int, keywords: dict[str, object]) -> bool:
        if count in self.sufficient_counts and self.options.issuperset(keywords):
            return True
        given = {*self.positional[:count], *keywords}
        return len(given) == count + len(keywords) and self.required <= given and self.by_keyword.issuperset(keywords)

    def _check_binding(self, arguments: tuple[object, ...], keywords: dict[str, object]) -> None:
        for name in keywords:
            if name not in self.kinds and self.further_keywords is None:
                raise self._unknown(name)
        try:
            self.signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise InputError(f"{self.name}: {error}") from None

    def _taken_positional(self, name: str, value: object) -> object:
        if self._asks_for_default(name, value):
            return self.signature.parameters[name].default
        return take(name, self.kinds[name], value)

    def _unknown(self, name: str) -> InputError:
        known = [key for key in self.kinds if key not in self.required]
        hint = suggest(name, self.kinds) or f"; it has {listing(known, _MOST_OPTIONS_LISTED) or 'none'}"
        return InputError(f"{self.name} has no option {name!r}{hint}")

    def _asks_for_default(self, name: str, value: object) -> bool:
        """None does, except for a number or a flag: ``seed=None`` and ``postfit=None`` could mean something else."""
        if value is not None or name in self.required or isinstance(self.kinds[name], Number | Flag):
            return False
        return name in self._without_none

    @cached_property
    def _without_none(self) -> set[str]:
        return {name for name, kind in self.kinds.items() if not _takes_none(kind)}


def _takes_none(kind: Kind) -> bool:
    try:
        kind.take(None)
    except Mismatch:
        return False
    return True


def checked(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """A wrong or unknown argument becomes an InputError that names it."""
    signature = cache(lambda: _Signature(function))  # made at the first call, to keep imports quick
    unchecked: Callable[..., Returned] = function

    @wraps(function)
    def checking(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        plain_arguments, plain_keywords = signature().taken(arguments, keywords)
        return unchecked(*plain_arguments, **plain_keywords)

    return checking


def check_methods(cls: Class, names: Iterable[str] | None = None) -> Class:
    """Check the named methods of a class; by default its constructor and all public methods that it defines."""
    if names is None:
        names = [name for name in vars(cls) if name == "__init__" or not name.startswith("_")]
    for name in names:
        member = vars(cls).get(name)
        if isinstance(member, FunctionType):
            setattr(cls, name, checked(member))
        elif isinstance(member, classmethod):
            setattr(cls, name, classmethod(checked(member.__func__)))
    return cls


def exported(member: object, package: str) -> object:
    """What a package offers for one of its names: a function with its arguments checked, or anything else as it is."""
    if not isinstance(member, FunctionType):
        return member
    function = checked(member)
    function.__module__ = package  # where pickle must look, when a user sends the function to a worker
    return function
