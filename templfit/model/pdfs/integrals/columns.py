"""What is still in a density is computed once for each event, as a further column of the data."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from templfit.base.arrays import Plain
from templfit.expression.jets import Jet, Numeric
from templfit.model.pdfs.integrals.nodes import Graph, Program
from templfit.model.pdfs.scope import TABULATOR, Memo, Scope

Pinned = tuple[tuple[str, float], ...]  # the values of parameters that no fit changes


def pinned_values(scope: Scope, names: Iterable[str]) -> Pinned | None:
    """None if one of them has derivatives or several values after all."""
    values = []
    for name in names:
        value: Any = scope.values[name]
        number = getattr(value, "value", value)
        # A trace takes the comparison as a requirement, and so holds only while the parameter keeps its value.
        if isinstance(value, Jet) or np.ndim(number) or not value == number:  # noqa: SIM201
            return None
        values.append((name, float(number)))
    return tuple(values)


def scope_with(pinned: Pinned, scope: Scope) -> Scope:
    """It has plain numbers, and no points."""
    return Scope({name: np.float64(value) for name, value in pinned}, scope.observables, scope.shared, scope.narrowest)


class KeptColumns:
    """For one set of points. What a pass does not ask for is dropped, as after a step of a fixed parameter."""

    def __init__(self) -> None:
        self._latest = Memo()

    def offer(self, scope: Scope) -> None:
        """Starts a pass, in which the scope asks here for what depends on its points alone."""
        earlier = self._latest
        kept = self._latest = Memo()
        bare = scope.at({})

        def column(function: Callable[[Scope], Plain]) -> Plain:
            return kept.once(function, lambda: earlier[function] if function in earlier else function(bare))

        scope.here[TABULATOR] = column


@dataclass(frozen=True)
class _Column:
    """A function of the points alone."""

    program: Program
    place: int
    pinned: Pinned

    def __call__(self, scope: Scope) -> Numeric:
        def every_column() -> list[Numeric]:
            return self.program.run(scope_with(self.pinned, scope).at(scope.points))

        return scope.here.once((self.program, self.pinned), every_column)[self.place]


class Tabulating:
    """As a ``Program``, but it asks the scope for the largest parts that are still."""

    def __init__(self, graph: Graph, outputs: Sequence[int]) -> None:
        reached = graph.behind(outputs, {number for number, node in enumerate(graph.nodes) if not node.moves})
        still = [number for number in reached if graph[number].observables and not graph[number].moves]
        self._columns = [number for number in still if graph[number].operands or graph[number].degree > 1]
        self._pinned = sorted({name for number in self._columns for name in graph[number].parameters})
        self._of_columns = Program(graph, self._columns)
        self._rest = Program(graph, outputs, set(self._columns))

    def run(self, scope: Scope) -> list[Numeric]:
        pinned = pinned_values(scope, self._pinned) if TABULATOR in scope.here else None
        columns: list[Numeric]
        if pinned is None:
            columns = self._of_columns.run(scope)
        else:
            columns = [scope.of_points(_Column(self._of_columns, k, pinned)) for k in range(len(self._columns))]
        return self._rest.run(scope, zip(self._columns, columns, strict=True))
