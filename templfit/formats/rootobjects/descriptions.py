"""The layouts of classes, from the descriptions in a file."""

from collections.abc import Iterable

from templfit.base.errors import shorten
from templfit.formats.rootobjects.irregular import irregular_layout
from templfit.formats.rootobjects.members import (
    POINTER,
    TEXT,
    ClassLayout,
    Container,
    CountedArray,
    FixedArray,
    InPlace,
    Kind,
    Member,
    Number,
    Pair,
    String,
    Unknown,
)
from templfit.formats.rootobjects.record import LONGEST_CLASS_NAME, DamageError, RootObject, plain_type

# ROOT's codes for the types of members.
_NUMBER_CODES = {1: "b", 2: "h", 3: "i", 4: "q", 5: "f", 6: "i", 8: "d", 9: "f", 16: "q", 18: "B"}
_NUMBER_CODES |= {11: "B", 12: "H", 13: "I", 14: "Q", 15: "I", 17: "Q"}
_FIXED_ARRAY = 20  # is added to the code of the items
_COUNTED_ARRAY = 40
_IN_PLACE = (61, 62, 63, 66, 67, 68)
_POINTERS = (64, 69)
_TEXT = 65
_STANDARD = (71, 300, 365, 500)

_NUMBER_NAMES = {
    "b": ("char", "Char_t"),
    "B": ("unsigned char", "UChar_t", "bool", "Bool_t"),
    "h": ("short", "Short_t"),
    "H": ("unsigned short", "UShort_t"),
    "i": ("int", "Int_t"),
    "I": ("unsigned int", "unsigned", "UInt_t"),
    "q": ("long", "long long", "Long_t", "Long64_t"),
    "Q": ("unsigned long", "unsigned long long", "ULong_t", "ULong64_t", "size_t"),
    "f": ("float", "Float_t"),
    "d": ("double", "Double_t"),
}
_NAMED_KINDS: dict[str, Kind] = {name: Number(code) for code, names in _NUMBER_NAMES.items() for name in names}
_NAMED_KINDS |= {"string": String(), "TString": TEXT}
_SEQUENCES = ("vector", "list", "deque", "set", "multiset", "unordered_set")
_MAPS = ("map", "multimap", "unordered_map")

# ROOT 6.38 leaves this one out of its files.
_UNDESCRIBED = {
    "FastVerticalInterpHistPdfBase::Morph": ClassLayout(
        (), (Member("sum", InPlace("FastTemplate")), Member("diff", InPlace("FastTemplate")))
    )
}


class Descriptions:
    """``infos`` are the file's TStreamerInfo. Each is decoded when its class is first met."""

    def __init__(self, infos: Iterable[RootObject] = ()) -> None:
        self._infos: dict[str, list[RootObject]] = {}
        for info in infos:
            self._infos.setdefault(plain_type(info.text("fName")), []).append(info)
        self._layouts: dict[tuple[str, int | None, int | None], ClassLayout] = {}

    def of(self, root_class: str, version: int | None, checksum: int | None) -> ClassLayout:
        """Without a version, the file's first for that class."""
        key = (root_class, version, checksum)
        layout = self._layouts.get(key)
        if layout is None:
            layout = self._layouts[key] = irregular_layout(root_class, version or 0) or self._described(*key)
        return layout

    def _described(self, root_class: str, version: int | None, checksum: int | None) -> ClassLayout:
        for info in self._infos.get(root_class, ()):
            if checksum is None and version in (None, info.integer("fClassVersion")):
                return self._layout(info)
            if checksum == info.integer("fCheckSum"):
                return self._layout(info)
        if root_class in _UNDESCRIBED:
            return _UNDESCRIBED[root_class]
        raise DamageError(f"the file does not describe version {version} of the class {shorten(root_class)}")

    def _layout(self, info: RootObject) -> ClassLayout:
        bases = []
        members: list[Member] = []
        for element in info.parts("fElements"):
            name = plain_type(element.text("fName"))
            if element.root_class == "TStreamerBase" and not members:
                bases.append(name)
            else:
                members.append(Member(name, self._kind(element)))
        return ClassLayout(tuple(bases), tuple(members))

    def _kind(self, element: RootObject) -> Kind:
        code = element.integer("fType")
        type_name = plain_type(element.text("fTypeName"))
        length = element.integer("fArrayLength")
        if element.root_class == "TStreamerBase":
            return InPlace(element.text("fName"))
        if code - _COUNTED_ARRAY in _NUMBER_CODES:
            return CountedArray(Number(_NUMBER_CODES[code - _COUNTED_ARRAY]), element.text("fCountName"))
        if not length:
            return self._single_kind(code, type_name)
        is_marked = code - _FIXED_ARRAY in (*_NUMBER_CODES, *_IN_PLACE, *_POINTERS, _TEXT)
        return FixedArray(self._single_kind(code - _FIXED_ARRAY if is_marked else code, type_name), length)

    def _single_kind(self, code: int, type_name: str) -> Kind:
        if code in _NUMBER_CODES:
            return Number(_NUMBER_CODES[code])
        if code in _IN_PLACE:
            return InPlace(type_name.removesuffix("*"))
        if code in _POINTERS:
            return POINTER
        if code == _TEXT:
            return TEXT
        if code in _STANDARD:  # A pointer to a container is written as the container.
            return self._named_kind(type_name.removesuffix("*"))
        return Unknown(type_name)

    def _named_kind(self, type_name: str) -> Kind:
        if len(type_name) > LONGEST_CLASS_NAME:
            return Unknown(shorten(type_name))
        template, _, _ = type_name.partition("<")
        if type_name.endswith("*") or template == "unique_ptr":
            return POINTER
        if type_name in _NAMED_KINDS:
            return _NAMED_KINDS[type_name]
        if template in (*_SEQUENCES, *_MAPS, "pair"):
            return self._standard_kind(template, type_name)
        if type_name in self._infos or type_name in _UNDESCRIBED:
            return InPlace(type_name)
        return _NAMED_KINDS["int"]  # Only an enumeration has no description.

    def _standard_kind(self, template: str, type_name: str) -> Kind:
        match [self._named_kind(name) for name in _template_arguments(type_name)]:
            case [item, *_] if template in _SEQUENCES:
                return Container(item)
            case [key, value, *_] if template in _MAPS:
                return Container(Pair(key, value))
            case [first, second]:
                return Pair(first, second)
        return Unknown(type_name)


def _template_arguments(type_name: str) -> list[str]:
    arguments = [""]
    depth = 0
    for letter in type_name[type_name.find("<") + 1 : -1]:
        depth += (letter == "<") - (letter == ">")
        if letter == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += letter
    return [argument.strip() for argument in arguments]
