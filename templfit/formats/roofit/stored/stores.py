"""The columns in each kind of RooFit's data stores."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.formats.roofit.stored.nodes import node_of
from templfit.formats.rootobjects.record import DamageError, RootObject


@dataclass(frozen=True)
class Rows:
    """A category's column has the indices of its states."""

    columns: Mapping[str, Array]
    weights: Array | None

    def __post_init__(self) -> None:
        arrays = [*self.columns.values(), *([] if self.weights is None else [self.weights])]
        if len({len(array) for array in arrays}) > 1:
            raise DamageError("the columns of a data set differ in length")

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
    if store.root_class != "RooVectorDataStore":
        raise InputError(f"data in {store!r} cannot be read")
    columns = _vector_columns(store)
    weight = store.optional("_wgtVar")
    weights = columns.pop(node_of(weight).name, None) if weight else None
    return Rows(columns, weights)


def _vector_columns(store: RootObject) -> dict[str, Array]:
    reals = [*store.parts("_realStoreList"), *store.parts("_realfStoreList")]
    columns = {node_of(column.part("_nativeReal")).name: column.array("_vec") for column in reals}
    for column in store.parts("_catStoreList"):
        is_old = column.version == 1
        indices = [state.integer("_value") for state in column.parts("_vec")] if is_old else column.array("_vec")
        columns[node_of(column.part("_cat")).name] = np.array(indices, float)
    return columns


def _joined_rows(store: RootObject) -> Rows:
    """A column that some parts lack is NaN there."""
    parts = {pair.integer("first"): _plain_rows(pair.part("second")) for pair in store.parts("_dataMap")}
    if not parts:
        return Rows({}, None)
    names = dict.fromkeys(name for part in parts.values() for name in part.columns)
    columns = {
        name: np.concatenate([part.columns.get(name, np.full(len(part), np.nan)) for part in parts.values()])
        for name in names
    }
    columns[node_of(store.part("_indexCat")).name] = np.repeat(list(parts), [len(part) for part in parts.values()])
    is_weighted = any(part.weights is not None for part in parts.values())
    return Rows(columns, np.concatenate([part.counts for part in parts.values()]) if is_weighted else None)
