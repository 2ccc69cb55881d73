"""Trees whose branches hold one number for each entry."""

from struct import Struct
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.formats.rootoutput.basics import DOUBLE_ARRAY, FILL, INT_ARRAY, LINE, MARKER, NAMED, OBJECT_ARRAY
from templfit.formats.rootoutput.encoding import Framing, Instance, RootClass
from templfit.formats.rootoutput.kinds import (
    BOOL,
    BYTE,
    COUNTER,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    CountedArray,
    InPlace,
    NumberType,
    Pointer,
    String,
)
from templfit.formats.rootoutput.records import COMPRESSION, Label, OutputFile
from templfit.formats.rootoutput.values import Tree

_BASKET_BYTES = 32000  # ROOT's default, for those that are added later
_BASKET_SLOTS = 10  # ROOT's least
_BASKET = Struct(">hiiiix")  # version, capacity, bytes of an entry, entries, bytes with the key, a flag of 0
_BASKET_VERSION = 3
_NO_LIMIT = 10**12
_PLAIN_LEAF_NAME = str.maketrans("[]/:", "____")  # These would state an array, a type or a further leaf.

_FEATURES = RootClass("ROOT::TIOFeatures", 1, framing=Framing.LENGTH_AND_CHECKSUM, fIOBits=BYTE())
_LEAF = RootClass(
    "TLeaf",
    2,
    NAMED,
    fLen=INT(1),
    fLenType=INT(),
    fOffset=INT(),
    fIsRange=BOOL(),
    fIsUnsigned=BOOL(),
    fLeafCount=Pointer("TLeaf"),
)
_BRANCH = RootClass(
    "TBranch",
    13,
    NAMED,
    FILL,
    fCompress=INT(COMPRESSION),
    fBasketSize=INT(_BASKET_BYTES),
    fEntryOffsetLen=INT(),
    fWriteBasket=INT(),
    fEntryNumber=LONG(),
    fIOFeatures=InPlace(_FEATURES),
    fOffset=INT(),
    fMaxBaskets=COUNTER(_BASKET_SLOTS),
    fSplitLevel=INT(),
    fEntries=LONG(),
    fFirstEntry=LONG(),
    fTotBytes=LONG(),
    fZipBytes=LONG(),
    fBranches=InPlace(OBJECT_ARRAY),
    fLeaves=InPlace(OBJECT_ARRAY),
    fBaskets=InPlace(OBJECT_ARRAY),
    fBasketBytes=CountedArray(INT, "fMaxBaskets"),
    fBasketEntry=CountedArray(LONG, "fMaxBaskets"),
    fBasketSeek=CountedArray(LONG, "fMaxBaskets"),
    fFileName=String(),
)
_TREE = RootClass(
    "TTree",
    20,
    NAMED,
    LINE,
    FILL,
    MARKER,
    fEntries=LONG(),
    fTotBytes=LONG(),
    fZipBytes=LONG(),
    fSavedBytes=LONG(),
    fFlushedBytes=LONG(),
    fWeight=DOUBLE(1),
    fTimerInterval=INT(),
    fScanField=INT(25),
    fUpdate=INT(),
    fDefaultEntryOffsetLen=INT(1000),
    fNClusterRange=COUNTER(),
    fMaxEntries=LONG(_NO_LIMIT),
    fMaxEntryLoop=LONG(_NO_LIMIT),
    fMaxVirtualSize=LONG(),
    fAutoSave=LONG(-300_000_000),
    fAutoFlush=LONG(-30_000_000),
    fEstimate=LONG(1_000_000),
    fClusterRangeEnd=CountedArray(LONG, "fNClusterRange"),
    fClusterSize=CountedArray(LONG, "fNClusterRange"),
    fIOFeatures=InPlace(_FEATURES),
    fBranches=InPlace(OBJECT_ARRAY),
    fLeaves=InPlace(OBJECT_ARRAY),
    fAliases=Pointer("TList"),
    fIndexValues=InPlace(DOUBLE_ARRAY),
    fIndex=InPlace(INT_ARRAY),
    fTreeIndex=Pointer("TVirtualIndex"),
    fFriends=Pointer("TList"),
    fUserInfo=Pointer("TList"),
    fBranchRef=Pointer("TBranchRef"),
)

_LETTERS = {DOUBLE: "D", FLOAT: "F", INT: "I"}
_NUMBERS = {np.dtype(number.layout).name: number for number in _LETTERS}
_LEAVES = {
    number: RootClass(f"TLeaf{letter}", 1, _LEAF, fMinimum=number(), fMaximum=number())
    for number, letter in _LETTERS.items()
}


class _Basket(NamedTuple):
    """All the entries of a branch. One without entries has none."""

    position: int = 0
    stored_bytes: int = 0
    plain_bytes: int = 0


def tree_object(name: str, tree: Tree, file: OutputFile) -> Instance:
    """Its entries are added to the file."""
    [entries] = {len(column) for column in tree.branches.values()} or {0}
    baskets = []
    branches = []
    leaves = []
    for branch_name, column in tree.branches.items():
        number = _NUMBERS[column.dtype.name]
        leaf_name = branch_name.translate(_PLAIN_LEAF_NAME)
        leaf = _LEAVES[number](fName=leaf_name, fTitle=leaf_name, fLenType=number.size)
        basket = _add_basket(file, Label("TBasket", branch_name, name), number, column) if entries else _Basket()
        baskets.append(basket)
        leaves.append(leaf)
        branches.append(_branch(branch_name, f"{leaf_name}/{_LETTERS[number]}", leaf, basket, entries))
    return _TREE(
        fName=name,
        fTitle=tree.title,
        fEntries=entries,
        fTotBytes=sum(basket.plain_bytes for basket in baskets),
        fZipBytes=sum(basket.stored_bytes for basket in baskets),
        fBranches=OBJECT_ARRAY(items=branches),
        fLeaves=OBJECT_ARRAY(items=leaves),
    )


def _add_basket(file: OutputFile, label: Label, number: NumberType, column: Array) -> _Basket:
    content = number.array_bytes(column)
    plain_bytes = label.key_bytes + _BASKET.size + len(content)
    header = _BASKET.pack(_BASKET_VERSION, max(plain_bytes, _BASKET_BYTES), number.size, len(column), plain_bytes)
    written = file.add_unlisted(label._replace(further=header), content)
    return _Basket(written.position, written.size, plain_bytes)


def _branch(name: str, title: str, leaf: Instance, basket: _Basket, entries: int) -> Instance:
    return _BRANCH(
        fName=name,
        fTitle=title,
        fWriteBasket=1 if entries else 0,
        fEntryNumber=entries,
        fEntries=entries,
        fTotBytes=basket.plain_bytes,
        fZipBytes=basket.stored_bytes,
        fLeaves=OBJECT_ARRAY(items=[leaf]),
        fBasketBytes=_in_slots(basket.stored_bytes),
        fBasketEntry=_in_slots(0, entries),
        fBasketSeek=_in_slots(basket.position),
    )


def _in_slots(*first: int) -> tuple[int, ...]:
    return first + (0,) * (_BASKET_SLOTS - len(first))
