"""Splitting a long run over batch jobs, and picking it up after it was killed."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import orjson

from templfit.base.errors import InputError
from templfit.base.files import PathLike, read_bytes, writing
from templfit.base.jsontext import Json, compact
from templfit.base.parallel import Workers
from templfit.base.suffixes import check_suffix
from templfit.infer.encoding import encode
from templfit.infer.options import Shard
from templfit.infer.settings import Settings
from templfit.likelihood.data import Data

Shared = TypeVar("Shared")
Job = TypeVar("Job")
Outcome = TypeVar("Outcome")


def in_shard(position: int, shard: Shard) -> bool:
    """The shards take the tasks in turn."""
    if shard is None:
        return True
    number, count = shard
    if not 1 <= number <= count:
        raise InputError(f"a shard is I/N with I from 1 to N, not {number}/{count}")
    return position % count == number - 1


def shard_settings(shard: Shard) -> Settings:
    return Settings() if shard is None else Settings(shards=[shard[0]], of=shard[1])


def digest_of(data: Data) -> str:
    """Tells apart runs on different data with the same label."""
    arrays = [data.counts, data.auxiliary]
    for events in data.event_sets:
        arrays += events.columns.values()
        if events.weights is not None:
            arrays.append(events.weights)
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


class Checkpoint:
    """A file with one line of JSON for each finished task, after a line that identifies the run.

    Without a path it keeps nothing, and does not ask for the ``digest`` of the model, which takes time.
    """

    def __init__(self, path: PathLike | None, digest: Callable[[], str], settings: Sequence[Settings]) -> None:
        self.path = None if path is None else Path(path)
        self.done: dict[str, Json] = {}
        if self.path is not None:
            self._resume(self.path, encode([digest(), *settings]))

    def _resume(self, path: Path, identity: Json) -> None:
        check_suffix(path, "JSON lines")
        header = compact({"templfit_checkpoint": hashlib.sha256(compact(identity)).hexdigest()}) + b"\n"
        content = read_bytes(path) if path.exists() else b""
        if not (content.startswith(header) or header.startswith(content)):
            raise InputError(f"{path}: not a checkpoint of this model and these settings; choose another file")
        # A run that was killed may have left half a line.
        whole_lines = content[: content.rfind(b"\n") + 1]
        try:
            self.done = dict(map(orjson.loads, whole_lines.splitlines()[1:]))
        except (ValueError, TypeError):
            raise self._damaged() from None
        with writing(path), open(path, "ab") as stream:
            stream.truncate(len(whole_lines))
            if not whole_lines:
                stream.write(header)

    def _damaged(self) -> InputError:
        return InputError(f"{self.path}: the checkpoint is damaged; delete it to start again")

    def complete(
        self,
        workers: Workers[Shared],
        function: Callable[[Shared, Job], Outcome],
        tasks: Mapping[str, Job],
        restore: Callable[[Json], Outcome],
        label: str,
    ) -> list[Outcome]:
        """The outcomes of all tasks: those in the file are restored, and the others are run."""
        try:
            outcomes = {key: restore(self.done[key]) for key in tasks if key in self.done}
        except (ValueError, TypeError, AttributeError):
            raise self._damaged() from None
        missing = [key for key in tasks if key not in outcomes]
        for position, outcome in workers.unordered(function, [tasks[key] for key in missing], label):
            key = missing[position]
            outcomes[key] = outcome
            if self.path is not None:
                with writing(self.path), open(self.path, "ab") as stream:
                    stream.write(compact([key, encode(outcome)]) + b"\n")
        return [outcomes[key] for key in tasks]
