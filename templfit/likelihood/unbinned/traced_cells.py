"""What an unbinned channel predicts in the cells of a histogram, with some peaks and without them, for many fits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import results_of
from templfit.expression.jets import plain
from templfit.likelihood.analytic.outlines import scope_of_many
from templfit.likelihood.analytic.screen import Peak
from templfit.likelihood.analytic.traced import Tracer
from templfit.likelihood.events import Events
from templfit.likelihood.tape.programs import program_of, table_of
from templfit.likelihood.unbinned.definition import ChannelDefinition


class TracedCells:
    """The channel has no conditional observables and no envelopes. If it has no yields, this is for one event."""

    def __init__(self, channel: ChannelDefinition, peaks: Sequence[Peak], edges: Array) -> None:
        tracer = Tracer(channel.compiled, channel.parameters.inits, {})
        trace = tracer.trace
        scope = tracer.plain_scope
        scope.shared |= {peak.term for peak in peaks}  # Each is needed twice.
        box = {peaks[0].axis: (edges[:-1], edges[1:])}
        one_event = Events({name: np.zeros(1) for name in channel.observables})
        total: Any = channel.expected_in(scope, one_event, box)
        background = total
        for peak in peaks:
            background = background - channel.expected_in(scope, one_event, box, None, (peak.term, peak.share(scope)))
        self._cells = len(edges) - 1
        results = {0: trace.filled(total, self._cells).node, self._cells: trace.filled(background, self._cells).node}
        self._programs = table_of([program_of(trace, list(trace.inputs), results, trace.required)])
        self._inputs = tracer.formulas
        self._compiled = channel.compiled

    def at(self, points: Array) -> tuple[Array, Array]:
        """[points, cells] for the whole pdf, and for the background. They are NaN where the trace does not hold."""
        values = scope_of_many(self._compiled, points).values
        inputs = np.empty((len(points), len(self._inputs)))
        for number, formula in enumerate(self._inputs):
            inputs[:, number] = plain(formula.run(values))
        results = results_of(self._programs, inputs, 2 * self._cells)
        return results[:, : self._cells], results[:, self._cells :]
