"""Sending a msgspec struct class to a worker, which cannot import what a script or a notebook defines."""

import copyreg
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import msgspec

_PACKAGE = "templfit."


class ClassRecipe(NamedTuple):
    """cloudpickle sends functions and most classes by value, but cannot make a struct class anew."""

    name: str
    module: str
    base: type[msgspec.Struct]
    fields: list[tuple[str, type, object]]
    members: dict[str, object]

    def define(self) -> type[msgspec.Struct]:
        return msgspec.defstruct(
            self.name, self.fields, bases=(self.base,), module=self.module, namespace=self.members, kw_only=True
        )


def _reduced_constraints(constraints: msgspec.Meta) -> tuple[Callable[[], msgspec.Meta], tuple[()]]:
    """msgspec cannot pickle the constraints in an annotation."""
    return partial(msgspec.Meta, **dict(constraints.__rich_repr__())), ()


copyreg.pickle(msgspec.Meta, _reduced_constraints)


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith(_PACKAGE)


@cache
def packed(cls: type[msgspec.Struct]) -> bytes:
    """The pickled recipe of a user's subclass of one of our structs."""
    import cloudpickle

    base = next(ancestor for ancestor in cls.__mro__ if is_ours(ancestor))
    fields = [(field.name, field.type, field.default) for field in msgspec.structs.fields(cls)]
    members: dict[str, object] = {}
    for ancestor in reversed(cls.__mro__[: cls.__mro__.index(base)]):
        members |= {name: member for name, member in vars(ancestor).items() if not name.startswith("__")}
    for name in cls.__struct_fields__:
        members.pop(name, None)
    recipe: bytes = cloudpickle.dumps(ClassRecipe(cls.__name__, cls.__module__, base, fields, members))
    return recipe
