"""The classes that do not follow their description, and those that make up the descriptions."""

from collections.abc import Callable
from struct import Struct

from templfit.formats.rootobjects.members import (
    POINTER,
    TEXT,
    ClassLayout,
    Container,
    Custom,
    FixedArray,
    InPlace,
    Kind,
    Member,
    Number,
)
from templfit.formats.rootobjects.record import ITEMS, Cursor, Value
from templfit.formats.rootreader import IS_REFERENCED, WORD, DamageError

_SHORT = Struct(">H")
_INT = Number("i")
_UNSIGNED = Number("I")
_DOUBLE = Number("d")
_ARRAY_ITEMS = {"TArrayC": "b", "TArrayS": "h", "TArrayI": "i", "TArrayL64": "q", "TArrayF": "f", "TArrayD": "d"}
_SYMMETRIC_MATRIX = "TMatrixTSym<double>"

_BASKET_KEY = Struct(">4xh8xh2x")  # the version, and the bytes of the key with the basket's own header
_BASKET_STATE = Struct(">iiB")  # entries, the bytes of the buffer, and a flag that says what follows
_WIDE_KEY = 1000  # Above this version, its two positions have 64 bits.
_OFFSETS_LEFT_OUT = 80  # is added to the flag


def _layout(*bases: str, **members: Kind) -> ClassLayout:
    return ClassLayout(bases, tuple(Member(*item) for item in members.items()))


def _object_bits(cursor: Cursor) -> Value:
    cursor.skip(WORD.size)  # the identifier
    bits = cursor.integer(WORD)
    if bits & IS_REFERENCED:
        cursor.skip(_SHORT.size)
    return bits


def _items_with_options(cursor: Cursor) -> Value:
    items: list[Value] = []
    for _ in range(cursor.count()):
        items.append(cursor.pointer())
        cursor.text()
    return items


def _items_after_lower_bound(cursor: Cursor) -> Value:
    count = cursor.count()
    cursor.integer()
    return POINTER.items(cursor, count)


def _upper_triangle(cursor: Cursor) -> Value:
    """By rows."""
    size = cursor.in_place("TMatrixTBase<double>").integer("fNrows")
    return _DOUBLE.items(cursor, size * (size + 1) // 2)


def _basket_content(cursor: Cursor) -> Value:
    """The bytes of the entries, of a basket that is inside its tree."""
    version, key_bytes = cursor.fields(_BASKET_KEY)
    cursor.skip(16 if version > _WIDE_KEY else 8)
    for _ in ("class", "name", "title"):
        cursor.text()
    cursor.skip(_SHORT.size + WORD.size)  # its version, and its capacity
    if cursor.integer() < 0:  # The size of an entry has a sign if a byte of options follows.
        cursor.skip(1)
    entries, buffer_bytes, flag = cursor.fields(_BASKET_STATE)
    if entries and 0 < flag < _OFFSETS_LEFT_OUT and flag % 10 != 2:
        cursor.skip(cursor.count() * WORD.size)
    flag %= _OFFSETS_LEFT_OUT
    if flag != 1 and flag <= 10:
        return None
    cursor.skip(key_bytes)
    return cursor.data[cursor.skip(buffer_bytes - key_bytes) : cursor.position]


def _rows_of_texts(width: int) -> Kind:
    return Custom(Container(FixedArray(TEXT, width)).item)


def _linked_list(version: int) -> ClassLayout:
    items = Custom(Container(POINTER).item)
    return _layout("TObject", **{ITEMS: items}, **({"_name": TEXT} if version in (2, 3) else {}))


def _real_variable(version: int) -> ClassLayout:
    shared = POINTER if version == 3 else InPlace("RooRealVarSharedProperties")
    return _layout(
        "RooAbsRealLValue",
        _error=_DOUBLE,
        _asymErrLo=_DOUBLE,
        _asymErrHi=_DOUBLE,
        _binning=POINTER,
        **({"_sharedProp": shared} if version >= 3 else {}),
    )


def _category(version: int) -> ClassLayout | None:
    shared = {1: POINTER, 2: InPlace("RooCategorySharedProperties")}.get(version)
    return _layout("RooAbsCategoryLValue", _sharedProp=shared) if shared else None


def _stored_code(version: int) -> ClassLayout:
    headers = {"headers": _rows_of_texts(3)} if version >= 2 else {}
    return _layout(files=_rows_of_texts(4), classes=_rows_of_texts(3), **headers)


def _element(version: int) -> ClassLayout:
    return _layout(
        "TNamed",
        fType=_INT,
        fSize=_INT,
        fArrayLength=_INT,
        fArrayDim=_INT,
        fMaxIndex=FixedArray(_INT, 5),
        fTypeName=TEXT,
    )


_LIST = _layout("TObject", fName=TEXT, **{ITEMS: Custom(_items_with_options)})
_COUNTED_ELEMENT = _layout("TStreamerElement", fCountVersion=_INT, fCountName=TEXT, fCountClass=TEXT)
_PLAIN_ELEMENTS = ("BasicType", "Object", "ObjectAny", "ObjectPointer", "ObjectAnyPointer", "String")

_FOR_ALL_VERSIONS = {
    "TObject": _layout(fBits=Custom(_object_bits)),
    "TNamed": _layout("TObject", fName=TEXT, fTitle=TEXT),
    "TList": _LIST,
    "THashList": _LIST,
    "TObjArray": _layout("TObject", fName=TEXT, **{ITEMS: Custom(_items_after_lower_bound)}),
    "TRef": _layout("TObject", fPID=Number("H")),
    _SYMMETRIC_MATRIX: _layout(fElements=Custom(_upper_triangle)),
    "TBasket": _layout(content=Custom(_basket_content)),
    "RooRefCountList": _layout("RooLinkedList"),
    "TStreamerInfo": _layout("TNamed", fCheckSum=_UNSIGNED, fClassVersion=_INT, fElements=POINTER),
    "TStreamerBase": _layout("TStreamerElement", fBaseVersion=_INT),
    "TStreamerBasicPointer": _COUNTED_ELEMENT,
    "TStreamerLoop": _COUNTED_ELEMENT,
    "TStreamerSTL": _layout("TStreamerElement", fSTLtype=_INT, fCtype=_INT),
    "TStreamerSTLstring": _layout("TStreamerSTL"),
    **{f"TStreamer{name}": _layout("TStreamerElement") for name in _PLAIN_ELEMENTS},
    **{name: _layout(fArray=Custom(Container(Number(code)).item)) for name, code in _ARRAY_ITEMS.items()},
}

_BY_VERSION: dict[str, Callable[[int], ClassLayout | None]] = {
    "TStreamerElement": _element,
    "RooLinkedList": _linked_list,
    "RooRealVar": _real_variable,
    "RooCategory": _category,
    "RooAbsBinning": lambda version: _layout("TObject" if version == 1 else "TNamed", "RooPrintable"),
    "RooWorkspace::CodeRepo": _stored_code,
}

# Earlier versions have layouts of their own, and are in no known file.
_FIRST_VERSIONS = {"RooRealVar": 2, "RooDataSet": 2, "RooDataHist": 3, "RooBinning": 2, "TStreamerElement": 2}


def irregular_layout(root_class: str, version: int) -> ClassLayout | None:
    """None if the file's description holds."""
    if version < _FIRST_VERSIONS.get(root_class, 0):
        raise DamageError(f"version {version} of {root_class} is too old to be read")
    if root_class in _BY_VERSION:
        return _BY_VERSION[root_class](version)
    return _FOR_ALL_VERSIONS.get(root_class)
