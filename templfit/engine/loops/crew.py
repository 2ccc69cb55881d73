"""Work that is done block by block. A block writes only what it owns, so threads change no result."""

from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import final

import numpy as np

from templfit.base.threads import fit_thread_count, side_by_side
from templfit.engine.loops.callbacks import Guard
from templfit.engine.loops.vectors import Owner, add_scaled
from templfit.engine.native import Index, Vector, calls_python, native, registers, without_gil

PICKED_AT_ONCE = 32  # rows of a tall matrix: so many stay in the first cache
_SPAN = 16  # numbers of a row that are summed at a time: four vector registers
_ZEROS_THEN_ONES = np.repeat([0.0, 1.0], _SPAN)
_PARTS_PER_THREAD = 8  # enough to even out their load


@final
class Room(Owner):
    """The scratch vectors of one thread.

    A function may call one that uses a later of ``first``, ``second`` and ``third`` than it does itself.
    """

    guard: Guard
    first: Vector
    second: Vector
    third: Vector
    by_column: Vector
    by_leaf: Vector
    panel: Vector
    other_panel: Vector
    _weights: Vector
    _starts: Index
    _zeros_then_ones: Vector

    def __init__(self, size: int, panel_size: int, guard: Guard) -> None:
        super().__init__()
        self.guard = guard
        self.first = self.zeros(size)
        self.second = self.zeros(size)
        self.third = self.zeros(size)
        self.by_column = self.zeros(size)
        self.by_leaf = self.zeros(panel_size)
        self.panel = self.zeros(panel_size)
        self.other_panel = self.zeros(panel_size)
        self._weights = self.zeros(max(size, PICKED_AT_ONCE) + 1)
        self._starts = self.zero_index(max(size, PICKED_AT_ONCE) + 1)
        self._zeros_then_ones = self.keep(_ZEROS_THEN_ONES)

    @native
    def pick(self, picked: int, weight: float, start: int) -> int:
        """Notes a row for ``add_picked``, unless its weight is 0. Returns how many are then picked."""
        self._weights[picked] = weight
        self._starts[picked] = start
        return picked + 1 if weight != 0 else picked

    @native
    def add_picked(self, picked: int, target: Vector, rows: Vector, size: int) -> None:
        """All matrix products come down to this, and so pass over zeros."""
        if size < _SPAN:
            for k in range(picked):
                add_scaled(target, self._weights[k], rows[self._starts[k] :], size)
            return
        if picked == 0:
            return
        self._weights[picked] = 0.0  # An odd one out gets a partner.
        self._starts[picked] = self._starts[0]
        for done in range(0, size, _SPAN):
            first = min(done, size - _SPAN)  # The last span overlaps the one before.
            self._add_span(picked, target[first:], rows[first:], done - first)

    @native
    def _add_span(self, picked: int, target: Vector, rows: Vector, skipped: int) -> None:
        sums = registers(_SPAN)
        for i in range(_SPAN):
            sums[i] = 0.0
        for k in range(0, picked, 2):
            left = rows[self._starts[k] :]
            right = rows[self._starts[k + 1] :]
            for i in range(_SPAN):
                sums[i] += self._weights[k] * left[i] + self._weights[k + 1] * right[i]
        is_new = self._zeros_then_ones[_SPAN - skipped :]
        for i in range(_SPAN):
            sums[i] = target[i] + is_new[i] * sums[i]
        for i in range(_SPAN):
            target[i] = sums[i]


class Task(Owner):
    @native
    def work(self, block: int, room: Room) -> None:
        """What is to be done for one block."""


@final
class Crew:
    room: Room
    _rooms: list[Room]  # one for each thread
    _room_size: int
    _panel_size: int
    _uses_threads: bool

    def __init__(self, room_size: int, panel_size: int, uses_threads: bool, guard: Guard) -> None:
        self.room = Room(room_size, panel_size, guard)
        self._rooms = [self.room]
        self._room_size = room_size
        self._panel_size = panel_size
        self._uses_threads = uses_threads

    @native
    def run(self, task: Task, blocks: int) -> None:
        if self._uses_threads and blocks > 1:
            self._run_on_threads(task, blocks)
            return
        for block in range(blocks):
            task.work(block, self.room)

    @calls_python
    def _run_on_threads(self, task: Task, blocks: int) -> None:
        self.room.guard.call(self._run_parts, (task, blocks))

    def _run_parts(self, task: Task, blocks: int) -> None:
        threads = min(fit_thread_count(), blocks)
        while len(self._rooms) < threads:
            self._rooms.append(Room(self._room_size, self._panel_size, self.room.guard))
        count = min(blocks, _PARTS_PER_THREAD * threads)
        parts = SimpleQueue[range]()
        for part in range(count):
            parts.put(range(part * blocks // count, (part + 1) * blocks // count))
        side_by_side(partial(self._take_parts, task, parts), threads)

    def _take_parts(self, task: Task, parts: SimpleQueue[range], seat: int) -> None:
        with suppress(Empty):
            while True:
                part = parts.get_nowait()
                _work_on(task, part.start, part.stop, self._rooms[seat])


def _work_on(task: Task, first: int, last: int, room: Room) -> None:
    with without_gil:
        for block in range(first, last):
            task.work(block, room)
