"""Joining the shards of one run."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from templfit.base import jsontext
from templfit.base.errors import InputError, SamplingWarning, announce, listing
from templfit.base.files import PathLike, display_name
from templfit.infer.encoding import decode, encode
from templfit.infer.patchset import PatchsetResult, assemble
from templfit.infer.result import Record, Result
from templfit.infer.saved import result_from
from templfit.infer.settings import FIGURE_KEYS, Settings
from templfit.infer.toys.counting import ToyResult, Toys
from templfit.infer.verb import verb


class _Part(NamedTuple):
    name: str  # for messages
    result: Result


@verb
def merge(parts: Sequence[Result | PathLike]) -> Result:
    """The result that one run would have given. Shards of different runs, and shards given twice, are refused.

    Args:
        parts: The results of calls with ``shard=``, or their files.

    >>> model = templfit.load("examples/combination/dimuon.txt").model()
    >>> whole = templfit.merge([templfit.hypotest(model, toys=100, shard=(k, 2)) for k in (1, 2)])
    """
    if not parts:
        raise InputError("there is nothing to merge")
    opened = [_open(part, position) for position, part in enumerate(parts)]
    for part in opened:
        _check_same_run(part, opened[0])
    present = _shard_numbers(opened)

    first = opened[0].result
    count = first.settings["of"]
    settings = decode(Settings, encode(first.settings))
    missing = [str(number) for number in range(1, count + 1) if number not in present]
    if missing:
        settings["shards"] = present
    else:
        del settings["shards"], settings["of"]

    if not isinstance(first, PatchsetResult | ToyResult):
        raise InputError(f"{opened[0].name}: a {first.kind} result cannot be merged")
    # The warnings about the model are kept, and the others are worked out afresh.
    record = Record(settings=settings, origin=first.origin, warnings=first.warnings[: first.model_warnings])
    if isinstance(first, PatchsetResult):
        merged: Result = _merged_patchset(opened, first, record)
    else:
        merged = first.context.summarise(_merged_toys(opened, first), record)
    if not missing:
        return merged
    note = f"these shards of {count} are missing: {listing(missing)}"
    announce([note], SamplingWarning)
    return replace(merged, warnings=(*merged.warnings, note))


def _open(part: Result | PathLike, position: int) -> _Part:
    if isinstance(part, Result):
        return _Part(f"result {position}", part)
    return _Part(os.fspath(part), result_from(jsontext.read(part), display_name(part)))


def _check_same_run(part: _Part, first: _Part) -> None:
    if "shards" not in part.result.settings:
        raise InputError(f"{part.name}: not a shard; make it with --shard I/N")
    if (part.result.kind, part.result.digest) != (first.result.kind, first.result.digest):
        raise InputError(f"{part.name}: from another model or calculation than {first.name}")
    settings = part.result.settings
    for key in {**first.result.settings, **settings}:
        if key not in ("shards", *FIGURE_KEYS) and encode(settings.get(key)) != encode(first.result.settings.get(key)):
            raise InputError(f"{part.name}: its {key!r} differs from that of {first.name}")


def _shard_numbers(parts: list[_Part]) -> list[int]:
    holders: dict[int, str] = {}
    for part in parts:
        for number in part.result.settings["shards"]:
            if number in holders:
                raise InputError(f"{part.name}: shard {number} is also in {holders[number]}")
            holders[number] = part.name
    return sorted(holders)


def _merged_patchset(parts: list[_Part], first: PatchsetResult, record: Record) -> PatchsetResult:
    points = [point for _, result in parts if isinstance(result, PatchsetResult) for point in result.points]
    return assemble(sorted(points, key=lambda point: point["index"]), first.labels, record)


def _merged_toys(parts: list[_Part], first: ToyResult) -> Toys:
    """In the order of the unsplit run."""
    settings = first.settings
    # Toy i lies in task i // task_size, and the shards take the tasks in turn.
    shard_of_toy = np.arange(settings["toys"]) // settings["task_size"] % settings["of"] + 1
    numbers = []
    ensembles = []
    for name, result in parts:
        if not isinstance(result, ToyResult) or result.toys.keys() != first.toys.keys():
            raise InputError(f"{name}: tested at other values than {parts[0].name}; give all shards the same values")
        numbers.append(np.flatnonzero(np.isin(shard_of_toy, result.settings["shards"])))
        ensembles.append(result.toys)
    order = np.concatenate(numbers).argsort()
    return {label: np.concatenate([toys[label] for toys in ensembles])[order] for label in first.toys}
