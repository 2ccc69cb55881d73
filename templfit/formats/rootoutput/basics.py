"""The classes that many others are made of. Here and in the other tables, the versions are those of ROOT 6.22."""

from templfit.base.arrays import Array
from templfit.formats.rootoutput.encoding import Framing, Instance, RootClass, text_bytes
from templfit.formats.rootoutput.kinds import (
    BITS,
    COUNTER,
    DOUBLE,
    FLOAT,
    INT,
    SHORT,
    UNSIGNED,
    CountedArray,
    Items,
    NumberType,
    Pointer,
    String,
)
from templfit.formats.rootreader import INTEGER

NOT_DELETED = 1 << 25  # a bit of TObject

OBJECT = RootClass("TObject", 1, framing=Framing.VERSION, fUniqueID=UNSIGNED(), fBits=BITS(NOT_DELETED))
NAMED = RootClass("TNamed", 1, OBJECT, fName=String(), fTitle=String())
TEXT = RootClass("TObjString", 1, OBJECT, fString=String())

_WITH_OPTIONS = Items(Pointer("TObject"), after_each=text_bytes(""))
_AFTER_LOWER_BOUND = Items(Pointer("TObject"), between=INTEGER.pack(0))
LIST = RootClass("TList", 5, OBJECT, described=False, fName=String(), items=_WITH_OPTIONS)
HASH_LIST = RootClass("THashList", 5, OBJECT, described=False, fName=String(), items=_WITH_OPTIONS)
OBJECT_ARRAY = RootClass("TObjArray", 3, OBJECT, described=False, fName=String(), items=_AFTER_LOWER_BOUND)

_ARRAY = RootClass("TArray", 1, framing=Framing.NONE, fN=COUNTER())


def _array_class(name: str, item: NumberType) -> RootClass:
    return RootClass(name, 1, _ARRAY, framing=Framing.NONE, fArray=CountedArray(item, "fN", bare=True))


INT_ARRAY = _array_class("TArrayI", INT)
FLOAT_ARRAY = _array_class("TArrayF", FLOAT)
DOUBLE_ARRAY = _array_class("TArrayD", DOUBLE)

LINE = RootClass("TAttLine", 2, fLineColor=SHORT(602), fLineStyle=SHORT(1), fLineWidth=SHORT(1))
FILL = RootClass("TAttFill", 2, fFillColor=SHORT(), fFillStyle=SHORT(1001))
MARKER = RootClass("TAttMarker", 2, fMarkerColor=SHORT(1), fMarkerStyle=SHORT(1), fMarkerSize=FLOAT(1))


def double_array(values: Array) -> Instance:
    return DOUBLE_ARRAY(fN=len(values), fArray=values)
