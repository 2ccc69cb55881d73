"""Values that count as formulas but are no part of the tape, such as the shares of a pdf in the bins of a channel."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from templfit.base.arrays import Array, joined, starts_of
from templfit.engine.compiled import FamilyTable
from templfit.engine.tables import Dependencies, Tape
from templfit.expression import Expression
from templfit.expression.jets import Jet, Numeric, plain
from templfit.likelihood.tape.programs import Program, table_of


class Variant(NamedTuple):
    """A family in the engine, for one choice. ``engine/loops/families.py`` explains the words."""

    conditions: Mapping[int, int]  # the values of discrete parameters, by position
    inputs: Sequence[Expression]
    varying: int
    values: Program
    derivatives: Program


class Family(Protocol):
    """Variables that are computed together, from the same parameters."""

    size: int

    @property
    def variants(self) -> Sequence[Variant]: ...

    @property
    def positions(self) -> Array:
        """Of its arguments, among the parameters."""

    def evaluate(self, x: Array, derivatives: bool) -> Numeric:
        """[size] at one point, in Python, with derivatives in the arguments."""

    def folding(self) -> set[int]:
        """The positions of those in which it need not be monotonic."""


class PlacedFamily(NamedTuple):
    family: Family
    first_slot: int  # among the formulas
    inputs: Sequence[Sequence[int]]  # the nodes of each variant's in the graph


def family_table(placed: Sequence[PlacedFamily], tape: Tape, dependencies: Dependencies) -> FamilyTable:
    families = [item.family for item in placed]
    variants = [variant for family in families for variant in family.variants]
    first_slots = np.array([item.first_slot for item in placed], int)
    most_varying = np.array([max((item.varying for item in family.variants), default=0) for family in families])
    sizes = np.array([family.size for family in families], int)
    conditions = [condition for variant in variants for condition in variant.conditions.items()]
    return FamilyTable(
        programs=table_of([program for variant in variants for program in (variant.values, variant.derivatives)]),
        families=len(families),
        formula_count=len(tape.results),
        dependency_count=len(dependencies.parameters),
        first_slots=first_slots,
        sizes=sizes,
        first_slopes=dependencies.starts[first_slots],
        placeholders=tape.results[first_slots],
        variant_starts=starts_of([len(family.variants) for family in families]),
        result_starts=starts_of(sizes * (most_varying + 1) * (most_varying + 2) // 2),
        seen_starts=starts_of([max(map(len, item.inputs), default=0) for item in placed]),
        condition_starts=starts_of([len(variant.conditions) for variant in variants]),
        input_starts=starts_of([len(variant.inputs) for variant in variants]),
        varying=np.array([variant.varying for variant in variants], int),
        condition_nodes=np.searchsorted(tape.arguments, [position for position, _ in conditions]),
        condition_values=np.array([value for _, value in conditions], float),
        inputs=tape.places[joined([np.array(nodes, int) for item in placed for nodes in item.inputs], int)],
    )


class FamilyPoint:
    """A family in Python, at the point evaluated last."""

    def __init__(self, placed: PlacedFamily, size: int, arguments: Array, dependencies: Dependencies) -> None:
        """``size`` counts all parameters, and ``arguments`` are those of all formulas."""
        self._family = placed.family
        self._slots = placed.first_slot + np.arange(placed.family.size)
        self._positions = placed.family.positions
        self._columns = np.searchsorted(arguments, self._positions)
        self._width = len(arguments)
        ranks = np.unique(self._positions, return_inverse=True)[1]
        self._slope_places = dependencies.starts[self._slots] + ranks[:, None]
        self._x = np.zeros(size)
        self._key: bytes | None = None
        self._values = np.empty(len(self._slots))
        self._jet: Jet | None = None

    def evaluate(self, arguments: Array, values: Array) -> None:
        used = arguments[self._columns]
        key = used.tobytes()
        if key != self._key:
            self._key = None  # in case it fails
            self._jet = None
            self._x[self._positions] = used
            self._values[:] = plain(self._family.evaluate(self._x, False))
            self._key = key
        values[self._slots] = self._values

    def _derivatives(self) -> Jet:
        if self._jet is None:
            found = self._family.evaluate(self._x, True)
            self._jet = found if isinstance(found, Jet) else Jet(found, {}, {})
        return self._jet

    def differentiate(self, slopes: Array) -> None:
        for k, slope in self._derivatives().first.items():
            slopes[self._slope_places[k]] += slope

    def bend(self, weights: Array, bending: Array) -> None:
        """The Hessian is ``bending`` plus its transpose."""
        weight = weights[self._slots]
        for (i, j), bend in (self._derivatives().second or {}).items():
            total = np.sum(weight * bend)
            bending[self._columns[i] * self._width + self._columns[j]] += total / 2 if i == j else total
