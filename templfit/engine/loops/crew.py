"""Work that is done block by block. A block writes only what it owns, so threads change no result."""

from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import final

from templfit.base.threads import fit_thread_count, side_by_side
from templfit.engine.loops.callbacks import Guard
from templfit.engine.loops.vectors import Owner, add_scaled
from templfit.engine.native import Index, Vector, calls_python, native, without_gil

PICKED_AT_ONCE = 32  # rows of a tall matrix: so many stay in the first cache
_PARTS_PER_THREAD = 8  # enough to even out their load


@final
class Room(Owner):
    """The scratch vectors of one thread. No function keeps anything in them while it calls another."""

    guard: Guard
    by_column: Vector
    by_slot: Vector
    by_leaf: Vector
    by_factor: Vector
    on_yields: Vector
    on_templates: Vector
    _weights: Vector
    _starts: Index

    def __init__(self, size: int, guard: Guard) -> None:
        super().__init__()
        self.guard = guard
        self.by_column = self.zeros(size)
        self.by_slot = self.zeros(size)
        self.by_leaf = self.zeros(size)
        self.by_factor = self.zeros(size)
        self.on_yields = self.zeros(size)
        self.on_templates = self.zeros(size)
        self._weights = self.zeros(max(size, PICKED_AT_ONCE))
        self._starts = self.zero_index(max(size, PICKED_AT_ONCE))

    @native
    def pick(self, picked: int, weight: float, start: int) -> int:
        """Notes a row for ``add_picked``, unless its weight is 0. Returns how many are then picked."""
        self._weights[picked] = weight
        self._starts[picked] = start
        return picked + 1 if weight != 0 else picked

    @native
    def add_picked(self, picked: int, target: Vector, rows: Vector, size: int) -> None:
        """All matrix products come down to this, and so pass over zeros."""
        weights = self._weights
        starts = self._starts
        whole = picked - (picked & 3)
        for k in range(0, whole, 4):
            _add_four(target, weights[k:], rows, starts[k:], size)
        for k in range(whole, picked):
            add_scaled(target, weights[k], rows[starts[k] :], size)


@native
def _add_four(target: Vector, weights: Vector, rows: Vector, starts: Index, size: int) -> None:
    """The target is read and written once for four rows."""
    first = rows[starts[0] :]
    second = rows[starts[1] :]
    third = rows[starts[2] :]
    fourth = rows[starts[3] :]
    a = weights[0]
    b = weights[1]
    c = weights[2]
    d = weights[3]
    for k in range(size):
        target[k] += (a * first[k] + b * second[k]) + (c * third[k] + d * fourth[k])


class Task(Owner):
    @native
    def work(self, block: int, room: Room) -> None:
        """What is to be done for one block."""


@final
class Crew:
    room: Room
    _rooms: list[Room]  # one for each thread
    _room_size: int
    _uses_threads: bool

    def __init__(self, room_size: int, uses_threads: bool, guard: Guard) -> None:
        self.room = Room(room_size, guard)
        self._rooms = [self.room]
        self._room_size = room_size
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
            self._rooms.append(Room(self._room_size, self.room.guard))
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
