"""The slopes of a tape's nodes in its arguments."""

from math import isnan
from typing import TYPE_CHECKING, final

from templfit.engine.loops.vectors import Owner, fill
from templfit.engine.native import Index, Vector, native

if TYPE_CHECKING:
    from templfit.engine.tables import Tape


@final
class Gradients(Owner):
    """A node has one slope for each argument behind it."""

    argument_count: int
    starts: Index  # by node
    arguments: Index  # by slope
    slopes: Vector

    def __init__(self, tape: "Tape") -> None:
        super().__init__()
        self.argument_count = len(tape.arguments)
        self.starts = self.keep_index(tape.slope_starts)
        self.arguments = self.keep_index(tape.slope_arguments)
        self.slopes = self.zeros(len(tape.slope_arguments))
        fill(self.slopes, 1.0, self.argument_count)

    @native
    def add_outer(self, left_factor: float, left: int, right_factor: float, right: int, bending: Vector) -> None:
        """Adds the outer product of the scaled slopes of two nodes."""
        for i in range(self.starts[left], self.starts[left + 1]):
            row = self.arguments[i] * self.argument_count
            factor = times(left_factor, self.slopes[i])
            for j in range(self.starts[right], self.starts[right + 1]):
                bending[row + self.arguments[j]] += times(factor, right_factor * self.slopes[j])


@native
def times(a: float, b: float) -> float:
    """What has no effect must not spoil the derivatives, though it may have no value, as in a branch not taken."""
    product = a * b
    if isnan(product) and (a == 0 or b == 0):
        return 0.0
    return product
