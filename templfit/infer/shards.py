"""Splitting a long run over batch jobs, and picking it up after it was killed."""

import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import orjson

from templfit.base.errors import InputError
from templfit.base.files import PathLike, read_bytes, writing
from templfit.base.jsontext import compact
from templfit.base.parallel import Workers
from templfit.base.suffixes import check_suffix
from templfit.infer.result import encode

Shard = tuple[int, int] | None  # job I of N, counted from 1


def in_shard(position: int, shard: Shard) -> bool:
    if shard is None:
        return True
    if len(shard) != 2 or not 1 <= shard[0] <= shard[1]:
        raise InputError(f"a shard is I/N with I from 1 to N, not {'/'.join(map(str, shard))}")
    return position % shard[1] == shard[0] - 1


class Checkpoint:
    """A file with one line of JSON for each finished task, after a line that identifies the run."""

    def __init__(self, path: PathLike | None, identity: Callable[[], Any]) -> None:
        self.path = None if path is None else Path(path)
        self.done: dict[str, Any] = {}
        if self.path is None:
            return
        check_suffix(self.path, "JSON lines")
        header = compact({"templfit_checkpoint": hashlib.sha256(compact(encode(identity()))).hexdigest()}) + b"\n"
        content = read_bytes(self.path) if self.path.exists() else b""
        if not (content.startswith(header) or header.startswith(content)):
            raise InputError(f"{self.path}: not a checkpoint of this model and these settings; choose another file")
        # A run that was killed may have left half a line.
        whole = content[: content.rfind(b"\n") + 1]
        try:
            self.done = dict(map(orjson.loads, whole.splitlines()[1:]))
            self._append(b"" if whole else header, truncate=len(whole))
        except (ValueError, TypeError):
            raise InputError(f"{self.path}: the checkpoint is damaged; delete it to start again") from None

    def _append(self, raw: bytes, truncate: int | None = None) -> None:
        path = self.path or os.devnull
        with writing(path), open(path, "ab") as stream:
            if truncate is not None:
                stream.truncate(truncate)
            stream.write(raw)

    def complete(
        self, workers: Workers[Any], function: Callable[[Any, Any], Any], tasks: Mapping[str, Any], label: str
    ) -> list[Any]:
        """The results of all tasks, by running those that the file does not have."""
        missing, results = [key for key in tasks if key not in self.done], dict(self.done)
        for position, result in workers.unordered(function, [tasks[key] for key in missing], label):
            results[missing[position]] = result
            if self.path:
                self._append(compact([missing[position], encode(result)]) + b"\n")
        return [results[key] for key in tasks]
