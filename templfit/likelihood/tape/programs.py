"""From a trace to the programs that the engine runs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array, joined, starts_of
from templfit.engine.compiled import Programs, Schedule
from templfit.likelihood.tape.tracing import Trace


class Program(NamedTuple):
    input_count: int
    constants: Array
    steps: Array  # [steps, fields]
    memory_size: int


def program_of(
    trace: Trace, inputs: Sequence[int], results: Mapping[int, int], required: Sequence[int], exact: Array | None = None
) -> Program:
    """``results`` has the node to store at each place. Those marked ``exact``, by default all, round as in NumPy."""
    if exact is None:
        exact = np.ones(trace.size, np.intp)
    schedule = Schedule(trace, inputs, list(results.values()), list(results), required, exact)
    return Program(schedule.input_count, schedule.constants, schedule.steps, schedule.memory_size)


def table_of(programs: Sequence[Program]) -> Programs:
    return Programs(
        memory_size=max((program.memory_size for program in programs), default=0),
        input_counts=np.array([program.input_count for program in programs], int),
        constant_starts=starts_of([len(program.constants) for program in programs]),
        constants=joined([program.constants for program in programs], float),
        step_starts=starts_of([len(program.steps) for program in programs]),
        steps=joined([program.steps.ravel() for program in programs], int),
    )
