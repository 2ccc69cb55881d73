"""The branches of a tree that hold one number for each entry. uproot cannot reach a tree inside another object."""

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, shorten
from templfit.formats.rootobjects.record import RootObject
from templfit.formats.rootreader import DamageError

_LEAF_TYPES = {"TLeafD": ">f8", "TLeafF": ">f4", "TLeafL": ">i8", "TLeafI": ">i4", "TLeafS": ">i2", "TLeafB": "i1"}
_LEAF_TYPES |= {"TLeafO": "?"}


def branch_values(branch: RootObject) -> Array:
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN warns.
        return stored_values(branch).astype(float)


def stored_values(branch: RootObject) -> Array:
    """In the type that the file has."""
    name = shorten(branch.text("fName"))
    leaves = branch.parts("fLeaves")
    if len(leaves) != 1 or leaves[0].root_class not in _LEAF_TYPES or leaves[0].integer("fLen") != 1:
        raise InputError(f"the branch {name!r} does not have one number for each entry")
    item = np.dtype(_LEAF_TYPES[leaves[0].root_class])
    stored = b"".join(_baskets(branch))
    if len(stored) != branch.number("fEntries") * item.itemsize:
        raise DamageError(f"the branch {name!r} does not have its stated number of entries")
    return np.frombuffer(stored, item).astype(item.newbyteorder("="))


def _baskets(branch: RootObject) -> list[bytes]:
    """Those that were full are records of the file, if there was one. The others are inside the branch."""
    written = branch.array("fBasketSeek")[: branch.integer("fWriteBasket")].astype(int).tolist()
    places: dict[int, int | RootObject] = {
        index: basket for index, basket in enumerate(branch.items("fBaskets")) if isinstance(basket, RootObject)
    }
    places |= {index: position for index, position in enumerate(written) if position}
    if len(set(places.values())) < len(places):
        raise DamageError("a branch has the same basket twice")
    return [_content(branch, places[index]) for index in sorted(places)]


def _content(branch: RootObject, basket: int | RootObject) -> bytes:
    content = branch.record.file.bytes_at(basket) if isinstance(basket, int) else basket.value("content")
    return content if isinstance(content, bytes) else b""
