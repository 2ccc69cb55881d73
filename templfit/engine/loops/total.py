"""The sum of the compiled terms: the constraints and the bins. A fit also has it call the term of the events."""

from typing import TYPE_CHECKING, final

from templfit.base.arrays import Array
from templfit.engine.loops.bending import Bending
from templfit.engine.loops.bins import BinTable
from templfit.engine.loops.counts import Counts
from templfit.engine.loops.crew import Crew
from templfit.engine.loops.elimination import Elimination
from templfit.engine.loops.formulas import FormulaPoint
from templfit.engine.loops.lowrank import LowRank
from templfit.engine.loops.objective import HESSIAN, NO_MATRIX, STEERING, Objective, allowed_or_infinite
from templfit.engine.loops.pattern import Hessian, Pattern
from templfit.engine.loops.prediction import Prediction
from templfit.engine.loops.priors import Priors
from templfit.engine.loops.shortfalls import Shortfalls
from templfit.engine.loops.slopes import Slopes
from templfit.engine.loops.vectors import Rows, copy, fill
from templfit.engine.native import Vector, as_array, calls_python, native

if TYPE_CHECKING:
    from templfit.engine.tables import EventRoom


@final
class Total(Objective):
    """It has all the room that a fit needs, so each thread takes one of its own."""

    pattern: Pattern
    priors: Priors
    crew: Crew
    prediction: Prediction
    counts: Counts
    slopes: Slopes
    bending: Bending
    hessian: Hessian
    elimination: Elimination
    auxiliary: Vector

    _formulas: FormulaPoint
    _formula_count: int
    _shortfalls: Shortfalls
    _has_shortfalls: bool
    _shortfall_rows: Rows
    _shortfall_weights: Vector
    _events: "EventRoom"
    _has_events: bool
    _event_value: float
    _low_rank: LowRank
    _uses_low_rank: bool
    _has_predicted: bool
    _prior_value: float
    _by_variable: Vector
    _count_rows: Rows
    _auxiliary_rows: Rows
    _fitted: Rows
    _data_sets: int

    def __init__(self, table: BinTable, priors: Priors, stiffness: Array, has_low_rank: bool) -> None:
        super().__init__(stiffness)
        self.pattern = table.pattern
        self.priors = priors
        self.crew = Crew(table.room_size, self.pattern.panel_size, self.pattern.is_large, self.guard)
        self.prediction = Prediction(table)
        self.counts = Counts(self.prediction)
        self.slopes = Slopes(self.prediction, self.counts)
        self.hessian = Hessian(self.pattern)
        self.bending = Bending(self.slopes, self.hessian)
        self.elimination = Elimination(self.hessian, self.guard)
        self._formula_count = self.pattern.variables - self.pattern.parameters
        self._by_variable = self.zeros(self.pattern.variables)
        self.has_cheap_steering = has_low_rank
        if has_low_rank:
            self._low_rank = LowRank(self.slopes)

    def use_formulas(self, formulas: FormulaPoint) -> None:
        self._formulas = formulas

    def use_data(self, counts: Array, auxiliary: Array, is_fitted: Array) -> None:
        """A row for each data set, and one row of flags for the bins."""
        bins = self.prediction.table.bins
        self._data_sets = len(counts)
        self._count_rows = Rows(counts, len(counts), bins)
        self._auxiliary_rows = Rows(auxiliary, len(counts), self.size)
        self._fitted = Rows(is_fitted, 1, bins)
        self._has_shortfalls = False
        self._has_events = False
        self._event_value = 0.0

    def use_events(self, events: "EventRoom") -> None:
        """For the data in use."""
        self._events = events
        self._has_events = True

    def use_shortfalls(self, shortfalls: Shortfalls, weights: Array) -> None:
        """For the data in use, with a row of weights for each set."""
        self._shortfalls = shortfalls
        self._shortfall_rows = Rows(weights, self._data_sets, shortfalls.count)
        self._has_shortfalls = True

    def check_rows(self, count: int) -> None:
        if self._data_sets != count and self._data_sets != 1:
            raise ValueError(f"{count} points were given for {self._data_sets} data sets")

    @native
    def choose(self, row: int) -> None:
        self.counts.choose(self._count_rows.at(row), self._fitted.at(0))
        self.auxiliary = self._auxiliary_rows.at(row)
        if self._has_shortfalls:
            self._shortfall_weights = self._shortfall_rows.at(row)
        if self._has_events:
            self._choose_events(row)

    @native
    def predict(self, x: Vector, softness: float) -> None:
        """What follows a fit starts where it ended, so the latest prediction is kept."""
        if self._has_predicted and softness == self.prediction.softness and self._is_at(x):
            return
        variables = self.prediction.variables
        copy(variables, x, self.size)
        if self._formula_count:
            self._formulas.evaluate(variables, softness, variables[self.size :])
        self.prediction.softness = softness
        self.crew.run(self.prediction, self.prediction.table.blocks)
        self._has_predicted = True

    @native
    def _is_at(self, x: Vector) -> bool:
        k = 0
        while k < self.size and x[k] == self.prediction.variables[k]:
            k += 1
        return k == self.size

    @native
    def evaluate(self, x: Vector, softness: float) -> float:
        self.predict(x, softness)
        self._prior_value = self.priors.value(x, self.auxiliary, softness)
        value = self._prior_value + self.counts.value()
        if self._has_shortfalls:
            value += self._shortfalls.value(self._shortfall_weights, self.prediction.variables[self.size :])
        if self._has_events:
            self._evaluate_events()
        return allowed_or_infinite(value + self._event_value)

    @native
    def differentiate(self, matrix: int) -> None:
        self._uses_low_rank = matrix == STEERING and self.has_cheap_steering
        if matrix != NO_MATRIX and not self._uses_low_rank:
            self.fill_hessian(matrix == HESSIAN)
            self.hessian.find_diagonal(self.diagonal)
            return
        self._begin_derivatives(False)
        self.crew.run(self.slopes, self.prediction.table.blocks)
        self._finish_gradient()
        if self._has_events:
            self._differentiate_events(False)
        if self._uses_low_rank:
            self._low_rank.update(self.hessian.extra, self.diagonal, self.crew.room)

    @native
    def fill_hessian(self, is_exact: bool) -> None:
        self._begin_derivatives(is_exact)
        self.bending.update(is_exact, False, self.crew)
        self._finish_gradient()
        self._fill_rest_of_hessian(is_exact)
        if self._has_events:
            self._differentiate_events(is_exact)

    @native
    def add_fisher_matrix(self) -> None:
        """After the gradient alone has been found."""
        self.bending.update(False, True, self.crew)
        self._fill_rest_of_hessian(False)

    @native
    def _fill_rest_of_hessian(self, is_exact: bool) -> None:
        first = self.pattern.matrix_starts[self.prediction.table.blocks]
        copy(self.hessian.matrices[first:], self.priors.precisions, self.priors.precision_starts[self.priors.blocks])
        copy(self.hessian.formula_slopes, self.slopes.formula_slopes, self.pattern.dependency_count())
        if self._formula_count and is_exact:
            self.slopes.add_layer_gradients(self._by_variable, False)
            self._formulas.bend(self._by_variable[self.size :], self.hessian.formula_bending)
            if self._has_shortfalls:
                slopes = self.slopes.formula_slopes
                self._shortfalls.add_bends(self._shortfall_weights, slopes, self.hessian.formula_bending)
        else:
            fill(self.hessian.formula_bending, 0.0, self.pattern.argument_count * self.pattern.argument_count)

    @native
    def _begin_derivatives(self, is_exact: bool) -> None:
        x = self.prediction.variables
        softness = self.prediction.softness
        self.priors.differentiate(x, self.auxiliary, softness, is_exact, self._by_variable, self.hessian.extra)
        fill(self._by_variable[self.size :], 0.0, self._formula_count)
        if self._has_shortfalls:
            self._shortfalls.add_slopes(self._shortfall_weights, x[self.size :], self._by_variable[self.size :])
        self.counts.differentiate(is_exact)
        if self._formula_count:
            self._formulas.differentiate(self.slopes.formula_slopes)

    @native
    def _finish_gradient(self) -> None:
        self.slopes.add_column_gradients(self._by_variable)
        self.slopes.add_layer_gradients(self._by_variable, True)
        copy(self.gradient, self._by_variable, self.size)
        slopes = self.slopes.formula_slopes
        for formula in range(self._formula_count):
            for k in range(self.pattern.dependency_starts[formula], self.pattern.dependency_starts[formula + 1]):
                self.gradient[self.pattern.dependencies[k]] += self._by_variable[self.size + formula] * slopes[k]

    @native
    def misfit(self) -> float:
        return self._prior_value + self.counts.misfit() + self._event_value

    @native
    def factorise(self, shift: Vector) -> bool:
        if self._uses_low_rank:
            return self._low_rank.factorise(shift, self.crew.room)
        return self.elimination.factorise(shift)

    @native
    def solve(self, right: Vector) -> None:
        if self._uses_low_rank:
            self._low_rank.solve(right, self.crew.room)
        else:
            self.elimination.solve(right)

    @calls_python
    def _choose_events(self, row: int) -> None:
        self.guard.call(self._events.choose, (row,))

    @calls_python
    def _evaluate_events(self) -> None:
        x = as_array(self.prediction.variables, self.size).copy()
        self._event_value = self.guard.call(self._events.value, (x, self.prediction.softness))

    @calls_python
    def _differentiate_events(self, is_exact: bool) -> None:
        x = as_array(self.prediction.variables, self.size).copy()
        first = self.pattern.matrix_starts[self.pattern.blocks - 1]
        block = as_array(self.hessian.matrices, self.pattern.matrix_starts[self.pattern.blocks])[first:]
        given = (x, self.prediction.softness, is_exact, as_array(self.gradient, self.size), block)
        self.guard.call(self._events.differentiate, given)
