"""The analytic distributions of an HS3 file as our pdfs, still in the names of the file."""

from collections.abc import Iterable

from templfit.base.errors import InputError, choose
from templfit.formats.hs3 import compositions, decays, leaves
from templfit.formats.hs3.contents import Contents
from templfit.formats.hs3.decoding import by_tag, decode, inside, type_of
from templfit.formats.hs3.entries import Variable
from templfit.formats.hs3.functions import Functions
from templfit.formats.hs3.shapes import Distribution, entry_class
from templfit.formats.hs3.templates import HISTFACTORY
from templfit.model.pdfs import table
from templfit.model.pdfs.node import PdfNode

MAX_DEPTH = 50  # of distributions inside each other
_SPELLINGS = {"normal_dist": "gaussian_dist", "argus_dist": "ARGUS_dist", "binsampling": "binsampling_dist"}
_TYPES = by_tag(*leaves.TYPES, *compositions.TYPES, *decays.TYPES)


def distribution(contents: Contents, name: str) -> Distribution:
    """Its type is one of those in this package, or else one that a pdf class states."""
    entry = contents.distributions[name]
    with inside(f"distribution {name!r}"):
        tag = type_of(entry)
        tag = _SPELLINGS.get(tag, tag)
        if tag == HISTFACTORY:
            raise InputError("a histfactory_dist can be combined only with constraints, in a product")
        stated = table.by_hs3_type()
        choose("type", tag, stated | _TYPES)
        return decode(entry | {"type": tag}, _TYPES.get(tag) or entry_class(stated[tag]))


class Distributions:
    """Each becomes one node, however often it is used. ``axes`` are those of the data. A constraint has none."""

    def __init__(self, functions: Functions, axes: Iterable[Variable] = ()) -> None:
        self.functions = functions
        self.axes = {axis.name: axis for axis in axes}
        self.entries: dict[str, Distribution] = {}  # those that were read
        self._nodes: dict[str, PdfNode] = {}
        self._depth = 0

    def pdf(self, name: str) -> PdfNode:
        if name in self._nodes:
            return self._nodes[name]
        if name in self.entries or self._depth > MAX_DEPTH:
            raise InputError(f"{name!r} depends on itself, or lies deeper than the limit of {MAX_DEPTH} levels")
        entry = distribution(self.functions.contents, name)
        self.entries[name] = entry
        self._depth += 1
        with inside(f"distribution {name!r}"):
            node = entry.node(self).replaced(name=name)
            self.functions.refuse_distributions(node.names)
        self._depth -= 1
        self._nodes[name] = node
        return node
