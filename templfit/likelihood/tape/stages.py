"""From a trace over a chunk of events to a routine, which computes only once what does not depend on the events."""

from collections.abc import Sequence
from typing import NamedTuple

from templfit.engine.compiled import Routine, Traced
from templfit.likelihood.tape.programs import program_of, table_of
from templfit.likelihood.tape.tracing import Trace


class Sums(NamedTuple):
    """Nodes. Each result is its part in ``once``, plus its part in ``by_chunk`` for each chunk."""

    once: Sequence[int]
    by_chunk: Sequence[int]
    required: Sequence[int]
    exact: Sequence[int]  # These, and all behind them, round as in NumPy.


def routine_of(trace: Trace, inputs: Sequence[int], columns: Sequence[int], sums: Sums) -> Routine:
    of_events = trace.ahead(columns)
    required_once = [node for node in sums.required if not of_events[node]]
    required_by_chunk = [node for node in sums.required if of_events[node]]
    handed = trace.handed([*sums.by_chunk, *required_by_chunk], of_events).tolist()
    stored = dict(enumerate(sums.once))
    place = len(stored)
    for node in handed:
        stored[place] = node
        place += Traced(trace, node).lanes
    exact = trace.behind([*sums.exact, *sums.required])
    programs = [
        program_of(trace, inputs, stored, required_once),
        program_of(trace, [*handed, *columns], dict(enumerate(sums.by_chunk)), required_by_chunk, exact),
    ]
    return Routine(programs=table_of(programs), result_count=len(sums.once), handed=place - len(sums.once))
