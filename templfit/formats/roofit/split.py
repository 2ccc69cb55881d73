"""The chosen pdf of a workspace as channels and constraints."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, announce, listing
from templfit.formats.roofit.stored.choice import Choice
from templfit.formats.roofit.stored.dependence import Dependence
from templfit.formats.roofit.stored.nodes import Category, Node, Variable, node_of, reached_from
from templfit.formats.roofit.stored.stores import Rows
from templfit.model.pdfs.graph import inputs_first

_SIMULTANEOUS = ("RooSimultaneous", "RooSimultaneousOpt")
_PRODUCT = "RooProdPdf"


@dataclass(frozen=True)
class StoredChannel:
    choice: Choice
    name: str  # the label of its state; without a simultaneous pdf, the name of the pdf
    pdfs: list[Node]  # Their product is its pdf, with any constraints. Nearly always there is one.
    factors: list[Node]  # those that depend on observables, through all products
    rows: Rows  # with the columns of all channels
    mask: Node | None = None  # Combine drops the channel unless this is 0.

    @property
    def is_masked(self) -> bool:
        return self.mask is not None and self.choice.value(self.mask) != 0

    @cached_property
    def observables(self) -> list[Variable | Category]:
        """The model's, in the order of the data. Finding them takes a walk over the whole channel."""
        leaves = {
            name: node for name, node in reached_from(self.factors).items() if isinstance(node, Variable | Category)
        }
        return [leaves[name] for name in self.choice.dataset.variables if name in leaves]


class Split:
    """Each constraint is listed once, however many channels have it."""

    def __init__(self, choice: Choice) -> None:
        self.choice = choice
        self._on_observables = Dependence(lambda node: node.name in choice.dataset.variables)
        self._constraints: dict[Node, None] = {}
        self._factors(choice.config.external_constraints if choice.config else [], are_constraints=True)
        self.channels = self._channels()
        self.constraints = list(self._constraints)

    def _factors(self, pdfs: list[Node], are_constraints: bool = False) -> list[Node]:
        """Those that depend on observables. It notes the others."""
        factors = [node for node in inputs_first(pdfs, _factors_in) if node.root_class != _PRODUCT]
        kept = []
        for factor in factors:
            if factor in self._constraints or not self._has_observables(factor):
                self._constraints[factor] = None
            elif are_constraints:
                raise InputError(f"{factor!r} depends on an observable, so it is no constraint")
            else:
                kept.append(factor)
        return kept

    def _has_observables(self, pdf: Node) -> bool:
        """The classes that never are constraints save a walk."""
        return pdf.root_class in (*_SIMULTANEOUS, "RooRealSumPdf") or self._on_observables(pdf)

    def _channels(self) -> list[StoredChannel]:
        choice = self.choice
        factors = self._factors([choice.pdf])
        if not factors:
            raise InputError(f"{choice.pdf!r} depends on no variable of {choice.dataset!r}")
        joint = [factor for factor in factors if factor.root_class in _SIMULTANEOUS]
        if not joint:
            return [StoredChannel(choice, choice.pdf.name, [choice.pdf], factors, self._rows_of_lone_pdf())]
        if len(joint) > 1:
            raise InputError(f"{choice.pdf!r} is a product of several simultaneous pdfs, which is not supported")
        return self._of_states(joint[0], [factor for factor in factors if factor != joint[0]])

    def _of_states(self, joint: Node, common: list[Node]) -> list[StoredChannel]:
        """As in RooFit, the rows of a state without a pdf are left out."""
        self._factors(joint.arguments("_extraConstraints"), are_constraints=True)
        category = joint.argument("_indexCat")
        pdfs = _pdfs_by_state(joint)
        labels = [label for label in category.states if label in pdfs] if isinstance(category, Category) else pdfs
        if len(labels) < len(pdfs):
            raise InputError(f"{joint!r} has a pdf for a state that {category!r} lacks")
        masks = dict(zip(getattr(category, "states", ()), joint.arguments("_channelMasks"), strict=False))
        channels = []
        for label in labels:
            parts = [pdfs[label], *common]
            rows = self.choice.dataset.rows.where(np.flatnonzero(self._is_in_state(category, label)))
            if factors := self._factors(parts):
                channels.append(StoredChannel(self.choice, label, parts, factors, rows, masks.get(label)))
        return channels

    def _rows_of_lone_pdf(self) -> Rows:
        """A pdf that only some states of a simultaneous pdf have does not describe the rows of the others."""
        choice = self.choice
        dataset = choice.dataset
        categories = {name for name, node in dataset.variables.items() if isinstance(node, Category)}
        is_configured = (
            choice.config is not None and choice.workspace.configs[choice.config.name].pdf == choice.pdf.name
        )
        if not categories or is_configured:
            return dataset.rows
        categories.difference_update(reached_from([choice.pdf]))
        for joint in choice.workspace.nodes.values():
            if joint.root_class not in _SIMULTANEOUS or not _is_made_of(joint.argument("_indexCat"), categories):
                continue
            pdfs = _pdfs_by_state(joint)
            labels = [label for label, pdf in pdfs.items() if choice.pdf.name in reached_from([pdf])]
            if not 0 < len(labels) < len(pdfs):
                continue
            is_kept = np.any([self._is_in_state(joint.argument("_indexCat"), label) for label in labels], axis=0)
            if not is_kept.all():
                where = f"{joint!r} has {choice.pdf!r} only for {listing(labels)}"
                announce([f"{choice.source}: {where}, so the other rows of {dataset!r} are left out"])
            return dataset.rows.where(np.flatnonzero(is_kept))
        return dataset.rows

    def _is_in_state(self, category: Node, label: str) -> Array:
        """The data have their own copy of a category, and ROOT matches its states by index."""
        dataset = self.choice.dataset
        is_in_state = np.ones(len(dataset.rows), bool)
        column = dataset.variables.get(category.name, category)  # A function of categories may have been stored.
        for part, state in _plain_states(category if isinstance(category, Category) else column, label):
            if part.name not in dataset.rows.columns:
                raise InputError(f"{dataset!r} has no column for {part!r}, which tells the channels apart")
            if state not in part.states:
                raise InputError(f"{part!r} has no state {state!r}")
            is_in_state &= dataset.rows.columns[part.name] == part.states[state]
        return is_in_state


def _pdfs_by_state(joint: Node) -> dict[str, Node]:
    return {proxy.text("fName"): node_of(proxy.part("_arg")) for proxy in joint.members.parts("_pdfProxyList")}


def _is_made_of(category: Node, columns: set[str]) -> bool:
    inputs = (name for name, node in reached_from([category]).items() if not node.servers)
    return category.name in columns or columns.issuperset(inputs)


def _factors_in(node: Node) -> list[Node]:
    return node.arguments("_pdfList") if node.root_class == _PRODUCT else []


def _plain_states(category: Node, label: str) -> list[tuple[Category, str]]:
    """A state of a product of categories is written as {a;b}."""
    if isinstance(category, Category):
        return [(category, label)]
    if category.root_class in ("RooSuperCategory", "RooMultiCategory"):
        parts = (category.optional_argument("_multiCat") or category).arguments("_catSet")
        plain = [part for part in parts if isinstance(part, Category)]
        states = label.removeprefix("{").removesuffix("}").split(";")
        if len(plain) == len(parts) == len(states):
            return list(zip(plain, states, strict=True))
    raise InputError(f"channels cannot be told apart by {category!r}")
