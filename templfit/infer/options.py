"""The options that many verbs share. ``verb.py`` has their explanations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from templfit.base.errors import InputError
from templfit.base.files import PathLike
from templfit.infer.result import Result
from templfit.infer.settings import Bounds, Values
from templfit.likelihood.data import DataLike

Fixed = Mapping[str, float | Sequence[float] | None] | Iterable[str] | None
Start = Values | Result | None
Scheduler = object  # a Dask address, client or cluster; Dask is optional, so its classes cannot be named
Shard = tuple[int, int] | None  # job I of N, counted from 1


@dataclass(frozen=True)
class FitOptions:
    """What is fitted, and how."""

    data: DataLike = None
    poi: str | None = None
    fixed: Fixed = None
    start: Start = None
    bounds: Bounds | None = None
    optimizer: str = "newton"
    restarts: int = 0


@dataclass(frozen=True)
class ToyOptions:
    """How toys are drawn, and who fits them."""

    seed: int = 0
    ensemble: str = "frequentist"
    workers: int | None = None
    scheduler: Scheduler = None
    progress: bool = False
    shard: Shard = None
    checkpoint: PathLike | None = None

    @property
    def is_hybrid(self) -> bool:
        return self.ensemble == "hybrid"

    def refuse_without_toys(self, test_stat: str = "") -> None:
        """Workers and a seed do no harm to an asymptotic calculation, but the other options promise what it lacks."""
        if self.shard or self.checkpoint or self.ensemble != "frequentist" or test_stat in ("tevatron", "lep"):
            raise InputError(
                "shards, checkpoints, the hybrid ensemble and the Tevatron and LEP statistics "
                "need toys (toys=N, or --toys N)"
            )
