"""The options of a run of toys, beside those of its fits."""

from collections.abc import Mapping
from typing import Any, TypedDict

from templfit.base.errors import InputError
from templfit.base.files import PathLike
from templfit.infer.problem import Options, Problem
from templfit.likelihood.model import Model


class RunOptions(TypedDict, total=False):
    seed: int
    ensemble: str
    workers: int | None
    scheduler: Any
    progress: bool
    shard: tuple[int, int] | None
    checkpoint: PathLike | None


class ToyOptions(Options, RunOptions, total=False):
    pass


def fit_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in RunOptions.__annotations__}


def without_toys(model: Model, options: Mapping[str, Any], test_stat: str = "") -> Problem:
    """The problem of an asymptotic calculation, which has no use for workers or a seed."""
    if (
        options.get("shard")
        or options.get("checkpoint")
        or options.get("ensemble", "frequentist") != "frequentist"
        or test_stat in ("tevatron", "lep")
    ):
        raise InputError(
            "shards, checkpoints, the hybrid ensemble and the Tevatron and LEP statistics "
            "need toys (toys=N, or --toys N)"
        )
    return Problem(model, **fit_options(options))
