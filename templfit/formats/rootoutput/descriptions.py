"""The descriptions of a file's classes, by which a ROOT with other versions of them reads it."""

from collections.abc import Iterable

from templfit.formats.rootoutput.basics import LIST, NAMED, OBJECT, OBJECT_ARRAY
from templfit.formats.rootoutput.encoding import Element, Instance, RootClass
from templfit.formats.rootoutput.kinds import INT, UNSIGNED, FixedArray, Pointer, String

_MOST_DIMENSIONS = 5
_BASE_CODES = {OBJECT: 66, NAMED: 67}  # Any other base has 0.

_INFO = RootClass("TStreamerInfo", 9, NAMED, fCheckSum=UNSIGNED(), fClassVersion=INT(), fElements=Pointer("TObjArray"))
_ELEMENT = RootClass(
    "TStreamerElement",
    4,
    NAMED,
    fType=INT(),
    fSize=INT(),
    fArrayLength=INT(),
    fArrayDim=INT(),
    fMaxIndex=FixedArray(UNSIGNED, _MOST_DIMENSIONS),
    fTypeName=String(),
)
_BASE = RootClass("TStreamerBase", 3, _ELEMENT, fBaseVersion=INT())
_CONTAINER = RootClass("TStreamerSTL", 3, _ELEMENT, fSTLtype=INT(), fCtype=INT())
_COUNTED = RootClass(
    "TStreamerBasicPointer", 2, _ELEMENT, fCountVersion=INT(), fCountName=String(), fCountClass=String()
)
_PLAIN_NAMES = [f"TStreamer{name}" for name in ("BasicType", "String", "Object", "ObjectAny", "ObjectPointer")]
_PLAIN = {name: RootClass(name, 2, _ELEMENT) for name in _PLAIN_NAMES}


def descriptions(classes: Iterable[RootClass]) -> Instance:
    return LIST(items=[_description(root_class) for root_class in classes if root_class.described])


def _description(root_class: RootClass) -> Instance:
    bases = [_base(base) for base in root_class.bases]
    members = [_member(root_class, name, kind.element()) for name, kind in root_class.members.items()]
    return _INFO(
        fName=root_class.name,
        fCheckSum=root_class.checksum,
        fClassVersion=root_class.version,
        fElements=OBJECT_ARRAY(items=[*bases, *members]),
    )


def _base(base: RootClass) -> Instance:
    return _BASE(
        fName=base.name,
        fType=_BASE_CODES.get(base, 0),
        fMaxIndex=(0, base.checksum, 0, 0, 0),  # ROOT has found room for it there.
        fTypeName="BASE",
        fBaseVersion=base.version,
    )


def _member(holder: RootClass, name: str, element: Element) -> Instance:
    common = {"fName": name, "fType": element.code, "fSize": element.size, "fTypeName": element.type_name}
    if element.array_length:
        common |= {
            "fArrayLength": element.array_length,
            "fArrayDim": 1,
            "fMaxIndex": (element.array_length, 0, 0, 0, 0),
        }
    if element.container_codes:
        container, item = element.container_codes
        return _CONTAINER(**common, fSTLtype=container, fCtype=item)
    if element.counter:
        counting = _declaring(holder, element.counter)
        return _COUNTED(
            **common,
            fTitle=f"[{element.counter}]",
            fCountVersion=counting.version,
            fCountName=element.counter,
            fCountClass=counting.name,
        )
    return _PLAIN[element.root_class](**common)


def _declaring(root_class: RootClass, member: str) -> RootClass:
    """The class itself, or the base from which it has the member."""
    if member in root_class.members:
        return root_class
    return _declaring(next(base for base in root_class.bases if member in base.all_names), member)
