"""The columns in each kind of RooFit's data stores."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, shorten
from templfit.formats.roofit.stored.nodes import Node, node_of, nodes_in
from templfit.formats.rootobjects.branches import branch_values
from templfit.formats.rootobjects.record import DamageError, RootObject

_BRANCH_LETTERS = str.maketrans("/-+*[](){}", "DMPXLRLRLR")  # RooFit keeps operators out of the names of branches.
_KEPT_LETTERS = 46  # of a long name; a checksum follows
_MOST_VALUES = 2**28  # of a composite store, where each part gets the columns of all


@dataclass(frozen=True)
class Rows:
    """A category's column has the indices of its states."""

    columns: Mapping[str, Array]
    weights: Array | None

    def __post_init__(self) -> None:
        arrays = [*self.columns.values(), *([] if self.weights is None else [self.weights])]
        if len({len(array) for array in arrays}) > 1:
            raise DamageError("its columns differ in length")

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    @property
    def counts(self) -> Array:
        """The weights, or ones."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def where(self, is_kept: Array) -> "Rows":
        columns = {name: column[is_kept] for name, column in self.columns.items()}
        return Rows(columns, None if self.weights is None else self.weights[is_kept])


def rows_of(store: RootObject) -> Rows:
    if store.root_class == "RooCompositeDataStore":
        return _joined_rows(store)
    return _plain_rows(store)


def _plain_rows(store: RootObject) -> Rows:
    if store.root_class == "RooVectorDataStore":
        columns = _vector_columns(store)
    elif store.root_class == "RooTreeDataStore":
        columns = _tree_columns(store)
    else:
        raise InputError(f"data in {store!r} cannot be read")
    for name, column in columns.items():
        if not np.isfinite(column).all():
            row = np.flatnonzero(~np.isfinite(column))[0]
            raise InputError(f"row {row} has the value {column[row]} for {shorten(name)!r}")
    weight = store.optional("_wgtVar")
    weights = columns.pop(node_of(weight).name, None) if weight else None
    if weight and weights is None:
        raise DamageError("it has no column for its weights")
    return Rows(columns, weights)


def _vector_columns(store: RootObject) -> dict[str, Array]:
    reals = [*store.parts("_realStoreList"), *store.parts("_realfStoreList")]
    columns = {node_of(column.part("_nativeReal")).name: column.array("_vec") for column in reals}
    for column in store.parts("_catStoreList"):
        is_old = column.version == 1
        indices = [state.integer("_value") for state in column.parts("_vec")] if is_old else column.array("_vec")
        columns[node_of(column.part("_cat")).name] = np.array(indices, float)
    return columns


def _tree_columns(store: RootObject) -> dict[str, Array]:
    if tree := store.optional("_tree"):
        return _branch_columns(store, tree)
    title = store.text("fTitle").replace(" ", "_").replace("-", "_")
    name = f"{store.root_class}_{store.text('fName')}_{title}"
    file = store.record.file
    cycles = file.cycles(name)
    if not cycles:
        raise InputError(f"its rows belong in the tree {shorten(name)!r}, which the file does not have")
    columns = _branch_columns(store, file.object(cycles[0]))
    for cycle in cycles[1:]:  # ROOT takes the last that was written, even for another data set of that name.
        others = _branch_columns(store, file.object(cycle))
        if not all(np.array_equal(column, others[name]) for name, column in columns.items()):
            raise InputError(f"the file has different trees named {shorten(name)!r}, and does not say which is meant")
    return columns


def _branch_columns(store: RootObject, tree: RootObject) -> dict[str, Array]:
    branches = {branch.text("fName"): branch for branch in tree.parts("fBranches")}
    variables = nodes_in(store.optional("_varsww") or store.part("_vars"))
    return {node.name: branch_values(branches[_branch_name(node, branches)]) for node in variables}


def _branch_name(node: Node, branches: Collection[str]) -> str:
    name = node.attributes.get("BranchName", node.name).translate(_BRANCH_LETTERS)
    suffix = "_idx" if "RooAbsCategory" in node.members.classes() else ""
    if name + suffix in branches:
        return name + suffix
    shortened = re.compile(re.escape(name[:_KEPT_LETTERS]) + "__crc[0-9a-f]{8}" + suffix)
    match [branch for branch in branches if shortened.fullmatch(branch)]:
        case [only]:
            return only
    raise InputError(f"its tree has no single branch for {node!r}")


def _joined_rows(store: RootObject) -> Rows:
    """A column that some parts lack is NaN there."""
    stores = {pair.integer("first"): pair.part("second") for pair in store.parts("_dataMap")}
    if len(set(stores.values())) < len(stores):
        raise DamageError("several states have one and the same store")
    parts = {index: _plain_rows(part) for index, part in stores.items()}
    if not parts:
        return Rows({}, None)
    names = dict.fromkeys(name for part in parts.values() for name in part.columns)
    lengths = [len(part) for part in parts.values()]
    if sum(lengths) * len(names) > _MOST_VALUES:
        raise InputError(
            f"it has {sum(lengths):,} rows of {len(names):,} columns; the limit is {_MOST_VALUES:,} values"
        )
    columns = {name: np.full(sum(lengths), np.nan) for name in names}
    for part, end in zip(parts.values(), accumulate(lengths), strict=True):
        for name, column in part.columns.items():
            columns[name][end - len(column) : end] = column
    columns[node_of(store.part("_indexCat")).name] = np.repeat(np.array(list(parts), float), lengths)
    is_weighted = any(part.weights is not None for part in parts.values())
    return Rows(columns, np.concatenate([part.counts for part in parts.values()]) if is_weighted else None)
