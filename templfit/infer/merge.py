"""Joining the shards of one run."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from templfit.base.errors import InputError, announce, listing
from templfit.base.files import PathLike
from templfit.infer.blinding import without_observed
from templfit.infer.patchset import PatchsetResult, assemble
from templfit.infer.result import Result, encode, load_result
from templfit.infer.toys.counting import ToyResult


def _about_model(warnings: Sequence[str]) -> list[str]:
    return [message for message in warnings if not message.startswith("these shards of")]


def merge(parts: Sequence[Result | PathLike]) -> Any:
    """The result that one run would have given. Shards of different runs, and shards given twice, are refused.

    >>> model = templfit.load("examples/combination/dimuon.txt").model()
    >>> whole = templfit.merge([templfit.hypotest(model, toys=100, shard=(k, 2)) for k in (1, 2)])
    """
    names = [os.fspath(part) if isinstance(part, str | os.PathLike) else f"result {k}" for k, part in enumerate(parts)]
    results: list[Any] = [part if isinstance(part, Result) else load_result(part) for part in parts]
    if not results:
        raise InputError("there is nothing to merge")
    first, owners = results[0], dict[int, int]()
    settings = {key: value for key, value in encode(first.settings).items() if key != "shards"}
    for position, (name, result) in enumerate(zip(names, results, strict=True)):
        if "shards" not in result.settings:
            raise InputError(f"{name}: not a shard; make it with --shard I/N")
        if (result.kind, result.digest) != (first.kind, first.digest):
            raise InputError(f"{name}: from another model or calculation than {names[0]}")
        own = encode(result.settings)
        if differing := [key for key in {**settings, **own} if key != "shards" and own.get(key) != settings.get(key)]:
            raise InputError(f"{name}: its {differing[0]!r} differs from that of {names[0]}")
        for shard in result.settings["shards"]:
            if owners.setdefault(shard, position) != position:
                raise InputError(f"{name}: shard {shard} is also in {names[owners[shard]]}")
    notes = []
    if missing := [str(shard) for shard in range(1, settings["of"] + 1) if shard not in owners]:
        announce(notes := [f"these shards of {settings['of']} are missing: {listing(missing)}"])
    count = settings["of"]
    settings = (
        {**settings, "shards": sorted(owners)}
        if missing
        else {key: value for key, value in settings.items() if key != "of"}
    )
    if isinstance(first, PatchsetResult):
        points = sorted(
            (point for result in results for point in encode(result.points)), key=lambda point: point["index"]
        )
        return assemble(
            points,
            list(first.labels),
            settings,
            first.origin,
            (*_about_model(first.warnings[: first.model_warnings]), *notes),
        )
    if not isinstance(first, ToyResult):
        raise InputError(f"{names[0]}: a {first.kind} result cannot be merged")
    if odd := [name for name, result in zip(names, results, strict=True) if result.toys.keys() != first.toys.keys()]:
        raise InputError(f"{odd[0]}: tested at other values than {names[0]}; give all shards the same values")
    # Toy i lies in task i // task_size, and the shards take the tasks in turn.
    shard_of = np.arange(settings["toys"]) // settings["task_size"] % count + 1
    order = np.concatenate(
        [np.flatnonzero(np.isin(shard_of, result.settings["shards"])) for result in results]
    ).argsort()
    toys = {label: np.concatenate([result.toys[label] for result in results])[order] for label in first.toys}
    kept = _about_model(first.warnings[: first.context["model_warnings"]])
    merged = type(first).from_toys(
        toys, encode(first.context), {"settings": settings, "origin": first.origin, "warnings": (*kept, *notes)}
    )
    return without_observed(merged)
