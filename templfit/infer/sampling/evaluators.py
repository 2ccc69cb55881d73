"""How a sampler gets -ln L: point by point in the engine, or for many points at once if Python has a part in it."""

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import AllAtOnce, Evaluator, OneByOne, slopes_at, values_at
from templfit.infer.problem import Problem
from templfit.likelihood.tape.foresight import Foresight

_MOST_AT_ONCE = 256  # points; more than there are walkers, as a rule


def evaluator_for(problem: Problem, of_priors: Foresight | None) -> Evaluator:
    """It also looks ahead for the special functions of the priors."""
    model = problem.model
    size = len(problem.start)
    formulas = model.terms.kernel.formulas
    room = model.compiled(problem.data)  # It is never given back, so no fit meets what is changed in it.
    of_model = formulas.foresight() if room else None
    if room and not of_model and not of_priors:
        return OneByOne(room.total)
    if room and of_model:
        room.total.use_formulas(formulas.point(room.total.guard, of_model))
        values_at(room.total, np.full((1, size), np.nan), 1, 0.0)  # It forgets the latest point of the other formulas.

    def evaluate(x: Array, values: Array, gradients: Array) -> None:
        for foresight in filter(None, (of_model, of_priors)):
            foresight.look_ahead(x)
        if room:
            values[:], gradients[:], _ = slopes_at(room.total, x, len(x), 0.0)
            return
        point = model.evaluate(x, problem.data)
        gradients[:] = point.gradient()
        values[:] = point.value

    return AllAtOnce(evaluate, size, min(model.batch_size, _MOST_AT_ONCE))
