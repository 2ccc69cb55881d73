"""From a trace over a chunk of events to a routine, which computes only once what does not depend on the events."""

from collections.abc import Sequence
from typing import NamedTuple

from templfit.base.arrays import starts_of
from templfit.engine.compiled import Routine
from templfit.engine.loops.codes import LaneCode
from templfit.likelihood.tape.programs import nodes_behind, program_of, table_of
from templfit.likelihood.tape.tracing import Trace


class Sums(NamedTuple):
    """Nodes. Each result is its part in ``once``, plus its part in ``by_chunk`` for each chunk."""

    once: Sequence[int]
    by_chunk: Sequence[int]
    required: Sequence[int]


def routine_of(trace: Trace, inputs: Sequence[int], columns: Sequence[int], sums: Sums) -> Routine:
    operations = trace.operations
    of_events = set(columns)
    for node in nodes_behind(trace, [*sums.by_chunk, *sums.required]):
        if not of_events.isdisjoint(operations[node].operands):
            of_events.add(node)
    shared = {operand for node in of_events for operand in operations[node].operands} | set(sums.by_chunk)
    # To fill the lanes with a number is quicker than to hand them on.
    sources = {
        operations[node].operands[0] if operations[node].code == LaneCode.FILL else node for node in shared - of_events
    }
    handed = sorted(sources - trace.constants.keys())
    starts = starts_of([operations[node].lanes for node in handed])
    stored = dict(enumerate(sums.once)) | dict(zip((len(sums.once) + starts[:-1]).tolist(), handed, strict=True))
    programs = [
        program_of(trace, inputs, stored, [node for node in sums.required if node not in of_events]),
        program_of(trace, [*handed, *columns], dict(enumerate(sums.by_chunk)), sorted(of_events & {*sums.required})),
    ]
    return Routine(programs=table_of(programs), result_count=len(sums.once), handed=int(starts[-1]))
