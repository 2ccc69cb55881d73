"""What the compiled loops are given. A list of lists is stored flat, with the place where each list starts."""

from typing import NamedTuple, Protocol

from templfit.base.arrays import Array


class Dependencies(NamedTuple):
    """The parameters behind each formula, each once. Those of formula k are from starts[k] to starts[k + 1]."""

    starts: Array
    parameters: Array


class FormulaSource(Protocol):
    @property
    def arguments(self) -> Array: ...

    @property
    def dependencies(self) -> Dependencies: ...

    def __len__(self) -> int: ...

    def values(self, x: Array, softness: float) -> Array: ...

    def derivatives(self, x: Array, weights: Array, softness: float) -> tuple[Array, Array]: ...
