"""Checking the arguments of public functions against their annotations.

A function then sees only the types that it declares: NumPy scalars as Python ones, and any ordered collection as a
list or tuple. So an annotation must admit all that the manual allows.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache, wraps
from inspect import Parameter
from types import FunctionType
from typing import Any, TypeVar, Unpack, cast, get_args, get_origin, is_typeddict

from templfit.base.errors import InputError, listing, suggest
from templfit.base.kinds import ANYTHING, Flag, Kind, Mismatch, Number, kind_of, resolved, shown

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_MOST_OPTIONS_LISTED = 24


def take(name: str, kind: Kind, value: Any) -> Any:
    """``value`` in its plain form, or an InputError that names it."""
    try:
        return kind.take(value)
    except Mismatch as mismatch:
        if name == "model":  # Its annotation is a protocol, whose name would tell a user nothing.
            raise InputError(f"expected a model, not {shown(value)}; call .model() of a workspace or pdf") from None
        raise InputError(mismatch.message(name)) from None


class _Signature:
    """The kind of each argument of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = function.__qualname__.removesuffix(".__init__")
        self.signature = inspect.signature(function)
        self.kinds: dict[str, Kind] = {}
        self.required: set[str] = set()
        self.further_keywords: Kind | None = None  # None if there are none
        namespace = inspect.unwrap(function).__globals__
        for name, parameter in self.signature.parameters.items():
            annotation = Any if parameter.annotation is Parameter.empty else parameter.annotation
            if parameter.kind is Parameter.VAR_KEYWORD:
                self._add_keywords(annotation, namespace)
                continue
            if parameter.kind is Parameter.VAR_POSITIONAL:
                annotation = list[annotation]  # type: ignore[valid-type]
            self.kinds[name] = kind_of(annotation, namespace)
            if parameter.default is Parameter.empty:
                self.required.add(name)

    def _add_keywords(self, annotation: Any, namespace: Mapping[str, Any]) -> None:
        if get_origin(annotation) is not Unpack:
            self.further_keywords = kind_of(annotation, namespace)
        elif is_typeddict(options := resolved(get_args(annotation)[0], namespace)):
            self.kinds |= {name: kind_of(item, namespace) for name, item in options.__annotations__.items()}
        else:
            self.further_keywords = ANYTHING

    def bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> inspect.BoundArguments:
        for name in keywords:
            if name not in self.kinds and self.further_keywords is None:
                raise self._unknown(name)
        try:
            bound = self.signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise InputError(f"{self.name}: {error}") from None
        bound.arguments = self._taken(bound.arguments)
        return bound

    def _unknown(self, name: str) -> InputError:
        known = [key for key in self.kinds if key not in self.required]
        hint = suggest(name, self.kinds) or f"; it has {listing(known, _MOST_OPTIONS_LISTED) or 'none'}"
        return InputError(f"{self.name} has no option {name!r}{hint}")

    def _taken(self, given: Mapping[str, Any]) -> Any:
        taken = {}
        for name, value in given.items():
            if name not in self.kinds:  # the ** parameter
                taken[name] = self._taken_keywords(value)
            elif not self._asks_for_default(name, value):
                taken[name] = take(name, self.kinds[name], value)
        return taken

    def _taken_keywords(self, given: Mapping[str, Any]) -> Any:
        if self.further_keywords is None:
            return self._taken(given)
        return {name: take(name, self.further_keywords, value) for name, value in given.items()}

    def _asks_for_default(self, name: str, value: Any) -> bool:
        """None does, except for a number or a flag: ``seed=None`` and ``postfit=None`` could mean something else."""
        if value is not None or name in self.required or isinstance(self.kinds[name], Number | Flag):
            return False
        try:
            self.kinds[name].take(None)
        except Mismatch:
            return True
        return False


def checked(function: Function) -> Function:
    """A wrong or unknown argument becomes an InputError that names it."""
    signature = cache(lambda: _Signature(function))  # made at the first call, to keep imports quick

    @wraps(function)
    def checking(*arguments: Any, **keywords: Any) -> Any:
        bound = signature().bind(arguments, keywords)
        return function(*bound.args, **bound.kwargs)

    return cast(Function, checking)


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


def exported(member: Any, package: str) -> Any:
    """What a package offers for one of its names: a function with its arguments checked, or anything else as it is."""
    if not isinstance(member, FunctionType):
        return member
    function = checked(member)
    function.__module__ = package  # where pickle must look, when a user sends the function to a worker
    return function
