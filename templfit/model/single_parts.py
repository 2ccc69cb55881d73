"""Decoding one part of a declaration by itself, where a user states it outside a workspace."""

import msgspec

from templfit.base import jsontext
from templfit.base.errors import InputError
from templfit.base.schema import check_against
from templfit.model.parts import SomePart
from templfit.model.schema import workspace_schema


def decode_part(stated: object, cls: type[SomePart], place: str) -> SomePart:
    """A setting, a correlation or a modifier, from its JSON. It may hold NumPy values."""
    document = jsontext.private_copy(stated, place)
    try:
        return msgspec.convert(document, cls)
    except msgspec.ValidationError as error:
        # The schema finds all the faults, and words them better.
        check_against(document, {"$defs": workspace_schema()["$defs"], "$ref": f"#/$defs/{cls.__name__}"}, place)
        raise InputError(f"{place}: {error}") from None
