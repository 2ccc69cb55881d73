"""The events that pdfs at bin centres lack. ``likelihood/analytic/centres.py`` explains the term.

Each such sample adds the product of two formulas: its scale, and what its shares lack of their exact sum.
"""

from dataclasses import dataclass

from templfit.engine.loops.vectors import Owner
from templfit.engine.native import Index, Vector, native


@dataclass
class Shortfalls(Owner):
    """Its methods take a weight for each sample, which is 0 for one that is left out."""

    count: int
    scales: Index  # formulas
    lacks: Index
    dependency_starts: Index  # by formula
    dependency_arguments: Index  # their places among the formulas' arguments
    argument_count: int

    @native
    def value(self, weights: Vector, formulas: Vector) -> float:
        total = 0.0
        for k in range(self.count):
            if weights[k] != 0:
                total += formulas[self.scales[k]] * formulas[self.lacks[k]]
        return total

    @native
    def add_slopes(self, weights: Vector, formulas: Vector, by_formula: Vector) -> None:
        for k in range(self.count):
            if weights[k] != 0:
                by_formula[self.scales[k]] += formulas[self.lacks[k]]
                by_formula[self.lacks[k]] += formulas[self.scales[k]]

    @native
    def add_bends(self, weights: Vector, slopes: Vector, bending: Vector) -> None:
        """Those between the two formulas, from the ``slopes`` of all formulas."""
        for k in range(self.count):
            if weights[k] == 0:
                continue
            for i in range(self.dependency_starts[self.scales[k]], self.dependency_starts[self.scales[k] + 1]):
                row = self.dependency_arguments[i]
                for j in range(self.dependency_starts[self.lacks[k]], self.dependency_starts[self.lacks[k] + 1]):
                    column = self.dependency_arguments[j]
                    bending[row * self.argument_count + column] += slopes[i] * slopes[j]
                    bending[column * self.argument_count + row] += slopes[i] * slopes[j]
