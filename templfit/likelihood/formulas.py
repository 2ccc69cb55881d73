"""Formulas of parameters. A model treats each as one more variable, and the chain rule is applied last."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from templfit.base.arrays import Array, ranks, starts_of
from templfit.base.caching import cached_property
from templfit.engine.compiled import FamilyTable, FormulaPoint, Guard
from templfit.engine.tables import Dependencies, FamilyRoom, Tape
from templfit.expression import Expression
from templfit.expression.courses import Courses, courses_of
from templfit.likelihood.parameters import Names

if TYPE_CHECKING:
    from templfit.likelihood.families import Family, PlacedFamily
    from templfit.likelihood.tape.foresight import Foresight
    from templfit.likelihood.tape.graph import Graph

_NOTHING = np.zeros(0, np.intp)
_START = np.zeros(1, np.intp)
_NO_FORMULA = Expression(())
_EMPTY_TAPE = Tape(
    arguments=_NOTHING,
    constants=np.zeros(0),
    run_starts=_START,
    run_codes=_NOTHING,
    specials={},
    edge_starts=_START,
    operands=_NOTHING,
    coefficients=np.zeros(0),
    slope_starts=_START,
    slope_arguments=_NOTHING,
    places=_NOTHING,
    results=_NOTHING,
    result_slopes=_NOTHING,
)


class Behind(NamedTuple):
    """The parameters that some variables depend on."""

    counts: Array  # by variable
    parameters: Array
    slopes: Array  # the place of each among the formulas' dependencies


class Formulas:
    """Filled by ``add`` while a model is compiled, then only read."""

    def __init__(self, names: Names, named: Mapping[str, Expression]) -> None:
        """In ``named``, each formula comes after those that it uses."""
        self._names = names
        self._named = named
        self.listed: list[Expression] = []
        self._results: list[int] = []  # their nodes in the graph
        self._slots: dict[Hashable, int] = {}
        self._families: list[PlacedFamily] = []

    def __len__(self) -> int:
        return len(self._results)

    @cached_property
    def _graph(self) -> "Graph":
        from templfit.likelihood.tape.graph import Graph

        return Graph(self._names, self._named)

    def add(self, formula: Expression, copy: int = 0) -> int:
        """The variable that holds the formula's value. Each ``copy`` of a formula has its own."""
        key = (formula.steps, copy)
        slot = self._slots.get(key)
        if slot is None:
            slot = len(self)
            self._results.append(self._graph.add(formula))
            self._slots[key] = slot
            self.listed.append(formula)
        return self._names.size + slot

    def add_family(self, family: "Family") -> Array:
        """The variables of values that are no formulas of the grammar."""
        from templfit.likelihood.families import PlacedFamily

        inputs = [list(map(self._graph.add, variant.inputs)) for variant in family.variants]
        self._families.append(PlacedFamily(family, len(self), inputs))
        return self._unlisted(self._graph.placeholder(family.positions.tolist()), family.size)

    def add_apart(self, formula: Expression) -> int:
        """The variable of a formula that is no part of the yields, and so cannot make them turn back."""
        return int(self._unlisted(self._graph.add(formula), 1)[0])

    def _unlisted(self, node: int, count: int) -> Array:
        first = self._names.size + len(self)
        self._results += [node] * count
        self.listed += [_NO_FORMULA] * count
        return first + np.arange(count)

    @property
    def arguments(self) -> Array:
        """The parameters that any formula uses."""
        return np.array(sorted(self._graph.parameters), np.intp) if self else _NOTHING

    def _tape_for(self, results: Sequence[int]) -> Tape:
        if not self:
            return _EMPTY_TAPE
        from templfit.likelihood.tape.ordering import tape_of

        return tape_of(self._graph, results)

    @cached_property
    def _tape(self) -> Tape:
        return self._tape_for(self._results)

    @cached_property
    def dependencies(self) -> Dependencies:
        """Those of each formula rise."""
        tape = self._tape
        counts = tape.slope_starts[tape.results + 1] - tape.slope_starts[tape.results]
        return Dependencies(starts_of(counts), tape.arguments[tape.slope_arguments[tape.result_slopes]])

    def behind(self, variables: Array) -> Behind:
        """A parameter stands for itself, with one place past those of the formulas' slopes."""
        starts, parameters = self.dependencies
        is_formula = variables >= self._names.size
        formulas = variables[is_formula] - self._names.size
        firsts = np.full(len(variables), len(parameters))
        firsts[is_formula] = starts[formulas]
        counts = np.ones(len(variables), int)
        counts[is_formula] = np.diff(starts)[formulas]
        owners = np.arange(len(variables)).repeat(counts)
        slopes = firsts[owners] + ranks(owners)
        return Behind(counts, np.where(is_formula[owners], np.append(parameters, 0)[slopes], variables[owners]), slopes)

    def foresight(self) -> "Foresight | None":
        """None if no special function calls back to Python."""
        from templfit.likelihood.tape.foresight import Foresight

        return Foresight(self._tape) if self._tape.specials else None

    def point(self, guard: Guard, foresight: "Foresight | None" = None) -> FormulaPoint:
        """Room for one evaluation at a time."""
        point = FormulaPoint(foresight.tape if foresight else self._tape, guard)
        if self._families:
            from templfit.likelihood.families import FamilyPoint

            size = self._names.size
            rooms: list[FamilyRoom] = [
                FamilyPoint(placed, size, self._tape.arguments, self.dependencies) for placed in self._families
            ]
            point.use_families(self._family_table, rooms)
        return point

    @cached_property
    def _family_table(self) -> FamilyTable:
        from templfit.likelihood.families import family_table

        return family_table(self._families, self._tape, self.dependencies)

    @cached_property
    def _courses(self) -> Courses:
        written = [formula for formula in self.listed if formula.steps]
        named = self._graph.named if self else {}
        needed = {name for formula in written for name in formula.names}
        for name in reversed(named):
            if name in needed:
                needed.update(named[name].names)
        return courses_of(written, {name: formula for name, formula in named.items() if name in needed})

    @cached_property
    def folding(self) -> Array:
        """The parameters that can give a formula the same value twice, and so the likelihood a second minimum."""
        found = set(map(self._names.position, self._courses.folding))
        for placed in self._families:
            found |= placed.family.folding()
        return np.array(sorted(found), int)

    @cached_property
    def stepping(self) -> Array:
        """Those of them at which a formula can jump."""
        return np.array(sorted(map(self._names.position, self._courses.stepping)), int)

    @cached_property
    def _switch_tape(self) -> Tape:
        return self._tape_for(self._graph.switches)

    def branches(self, x: Array) -> Array:
        """[N, switches]: for each comparison and rounding, a number that changes only where that jumps."""
        return FormulaPoint(self._switch_tape, Guard()).values_at(x, 0.0)

    def values(self, x: Array, softness: float = 0.0) -> Array:
        """[N, formulas]"""
        return self.point(Guard()).values_at(x, softness)

    def derivatives(self, x: Array, weights: Array, softness: float = 0.0) -> tuple[Array, Array]:
        """The Jacobian [N, formulas, arguments], and the formulas' Hessians summed with ``weights``."""
        tape = self._tape
        slopes, bending = self.point(Guard()).derivatives_at(x, weights, softness)
        rows = np.arange(len(self)).repeat(np.diff(self.dependencies.starts))
        jacobian = np.zeros((len(x), len(self), len(tape.arguments)))
        jacobian[:, rows, tape.slope_arguments[tape.result_slopes]] = slopes
        return jacobian, bending
