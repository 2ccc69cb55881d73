"""The nodes of RooFit's graph: variables, categories, functions and pdfs."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, located, shorten
from templfit.formats.rootobjects.record import DamageError, RootObject

_OPEN_END = 1e30  # RooFit's infinity
_MOST_BINS = 10_000_000
_CONSTANT = "Constant"

Range = tuple[float, float]  # An open end is infinite.


class Node:
    """``members`` has all that its class stores. Two nodes are equal if they are the same object of the file."""

    def __init__(self, members: RootObject) -> None:
        self.members = members
        self.root_class = members.root_class

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and other.members is self.members

    def __hash__(self) -> int:
        return id(self.members)

    def __repr__(self) -> str:
        return f"the {shorten(self.root_class)} {shorten(self.name)!r}"

    @cached_property
    def name(self) -> str:
        return self.members.text("fName")

    @property
    def title(self) -> str:
        return self.members.text("fTitle")

    @cached_property
    def flags(self) -> frozenset[str]:
        return frozenset(self.members.texts("_boolAttrib"))

    @property
    def attributes(self) -> Mapping[str, str]:
        return self.members.by_name("_stringAttrib", str)

    @property
    def is_constant(self) -> bool:
        return _CONSTANT in self.flags

    @cached_property
    def is_pdf(self) -> bool:
        return "RooAbsPdf" in self.members.classes()

    @cached_property
    def servers(self) -> list["Node"]:
        """What it depends on directly, in no order and without repeats."""
        servers = self.members.part("_serverList")
        listed = servers.parts("_storage") if servers.has("_storage") else self.members.parts("_serverList")
        return [node_of(item) for item in listed]

    def optional_argument(self, member: str) -> "Node | None":
        proxy = self.members.optional(member)
        argument = proxy.optional("_arg") if proxy else None
        return node_of(argument) if argument else None

    def argument(self, member: str) -> "Node":
        """The node behind a proxy."""
        found = self.optional_argument(member)
        if found is None:
            raise DamageError(f"{self!r} has no argument {member!r}")
        return found

    def arguments(self, member: str) -> list["Node"]:
        """The nodes of a list or a set. There are none if this version of the class lacks it."""
        collection = self.members.optional(member)
        return nodes_in(collection) if collection else []


def _finite_value(node: Node) -> float:
    value = node.members.number("_value")
    if not math.isfinite(value):
        raise InputError(f"{node!r} has the value {value}")
    return value


class Constant(Node):
    """A RooConstVar."""

    @property
    def value(self) -> float:
        return _finite_value(self)


class Variable(Node):
    """A RooRealVar."""

    @property
    def value(self) -> float:
        return _finite_value(self)

    @property
    def error(self) -> float | None:
        error = self.members.number("_error")
        return error if 0 <= error < math.inf else None

    @property
    def unit(self) -> str:
        return self.members.text("_unit")

    @cached_property
    def binning(self) -> "Binning":
        return Binning(self.members.part("_binning"))

    @property
    def range(self) -> Range:
        with located(repr(self)):
            return self.binning.range

    @cached_property
    def named_binnings(self) -> Mapping[str, "Binning"]:
        """Named ranges are among them."""
        shared = self.members.optional("_sharedProp")
        if shared is None:
            return {}
        if shared.version == 1:
            return {item.text("fName"): Binning(item) for item in shared.parts("_altBinning")}
        return {name: Binning(item) for name, item in shared.by_name("_altBinning", RootObject).items()}


class Binning:
    def __init__(self, members: RootObject) -> None:
        self.members = members

    @property
    def limits(self) -> tuple[Node, Node] | None:
        """The ends of a range that other nodes set."""
        if self.members.root_class != "RooParamBinning":
            return None
        listed = self.members.optional("_lp")
        ends = nodes_in(listed) if listed else [node_of(self.members.part(end)) for end in ("_xlo", "_xhi")]
        if len(ends) != 2:
            raise DamageError("a range does not have two ends")
        return ends[0], ends[1]

    @cached_property
    def range(self) -> Range:
        if limits := self.limits:
            raise InputError(f"its range runs from {limits[0].name!r} to {limits[1].name!r}, which are not numbers")
        members = self.members
        ends = members.array("_range") if members.has("_range") else [members.number("_xlo"), members.number("_xhi")]
        if len(ends) != 2:
            raise DamageError("a range does not have two ends")
        low, high = (math.copysign(math.inf, end) if abs(end) >= _OPEN_END else float(end) for end in ends)
        if not low <= high:
            raise InputError(f"its range runs from {low:g} to {high:g}")
        return low, high

    @cached_property
    def edges(self) -> Array:
        low, high = self.range
        if not math.isfinite(high - low):
            raise InputError("it has no bins, since its range is open")
        if self.members.has("_boundaries"):
            boundaries = self.members.array("_boundaries")
            return np.unique([low, *boundaries[(boundaries > low) & (boundaries < high)], high])
        return np.linspace(low, high, self.bins + 1)

    @property
    def bins(self) -> int:
        if self.members.has("_boundaries"):
            return len(self.edges) - 1
        count = self.members.integer("_nbins", 1)
        if not 0 < count <= _MOST_BINS:
            raise InputError(f"it has {count:,} bins; the limit is {_MOST_BINS:,}")
        return count


class Category(Node):
    """A RooCategory."""

    @cached_property
    def states(self) -> Mapping[str, int]:
        """The index of each label, in the order of the indices."""
        if self.members.has("_stateNames"):
            states = self.members.by_name("_stateNames", int)
        else:
            states = {_label(state): state.integer("_value") for state in self.members.parts("_types")}
        return dict(sorted(states.items(), key=lambda state: state[1]))

    @property
    def labels_of_bins(self) -> list[str]:
        """In the order of a histogram's bins: that in which they were defined, or else that of the alphabet."""
        if not self.members.has("_stateNames"):
            return list(map(_label, self.members.parts("_types")))
        defined = self.members.texts("_insertionOrder")
        return defined if sorted(defined) == sorted(self.states) else sorted(self.states)

    @property
    def value(self) -> int:
        if self.members.has("_currentIndex"):
            return self.members.integer("_currentIndex")
        return self.members.part("_value").integer("_value")


def _label(state: RootObject) -> str:
    return state.array("_label").astype(np.uint8).tobytes().partition(b"\0")[0].decode(errors="replace")


_CLASSES: dict[str, type[Node]] = {"RooRealVar": Variable, "RooConstVar": Constant, "RooCategory": Category}


def labels_of(node: Node) -> dict[str, str]:
    """Its title and unit, where they say something, as the keys of a setting or an observable."""
    label = node.title if node.title != node.name else ""
    unit = node.unit if isinstance(node, Variable) else ""
    return {key: text for key, text in (("label", label), ("unit", unit)) if text}


def node_of(members: RootObject) -> Node:
    """The same view each time, so that what it has worked out is kept."""
    if not isinstance(members.view, Node):
        members.view = _CLASSES.get(members.root_class, Node)(members)
    return members.view


def nodes_in(collection: RootObject) -> list[Node]:
    """Those of a RooArgSet or a RooArgList."""
    return [node_of(item) for item in collection.parts("_list")]


def reached_from(starts: Iterable[Node]) -> dict[str, Node]:
    """These nodes and all that they depend on, by name."""
    reached = set(starts)
    waiting = list(reached)
    while waiting:
        new = [server for server in waiting.pop().servers if server not in reached]
        reached.update(new)
        waiting += new
    return {node.name: node for node in reached}
