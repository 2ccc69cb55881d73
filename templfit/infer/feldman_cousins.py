"""Feldman-Cousins intervals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from templfit.base.checks import check_number
from templfit.base.errors import RegionWarning
from templfit.base.files import PathLike
from templfit.base.jsontext import JsonObject
from templfit.base.tables import Table, value_and_error
from templfit.infer.blinding import pose
from templfit.infer.interval import ONE_SIGMA, single_pieces
from templfit.infer.options import FitOptions, Fixed, Scheduler, Shard, Start, ToyOptions
from templfit.infer.regions import Piece
from templfit.infer.result import Record
from templfit.infer.rows import Labels
from templfit.infer.settings import Bounds, Settings
from templfit.infer.toys.acceptance import UNKNOWN
from templfit.infer.toys.belts import Belt, sample_for_belt
from templfit.infer.toys.counting import Context, Tally, ToyResult, Toys
from templfit.infer.toys.points import checked_values
from templfit.infer.toys.run import ToyRun
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model


@verb
def feldman_cousins(
    model: Model,
    *,
    cl: float = ONE_SIGMA,
    toys: int = 2000,
    values: Sequence[float] | None = None,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
    seed: int = 0,
    ensemble: str = "frequentist",
    workers: int | None = None,
    scheduler: Scheduler = None,
    progress: bool = False,
    shard: Shard = None,
    checkpoint: PathLike | None = None,
) -> "FeldmanCousinsResult":
    """The interval of the POI with likelihood-ratio ordering. Toys are drawn at the profiled nuisance parameters.

    Args:
        model: From ``Workspace.model``.
        cl: The confidence level; by default one sigma.
        toys: How many to draw at each tested value.
        values: Of the POI, each of which gets exactly ``toys``. Without them it chooses values, and adds toys where
            an end needs more.

    >>> model = templfit.load("examples/combination/dimuon.txt").model()
    >>> pieces = templfit.feldman_cousins(model, toys=100, values=[0, 0.5, 1, 1.5, 2]).pieces["r"]
    """
    check_number("cl", cl, 0, 1)
    problem = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    toy_options = ToyOptions(seed, ensemble, workers, scheduler, progress, shard, checkpoint)
    with ToyRun(problem, toys, toy_options, Settings(cl=cl, values=checked_values(values))) as run:
        points, endless = sample_for_belt(run, cl, values)
        context = BeltContext(
            observed=points.observed, cl=float(cl), poi=points.profile.name, bounds=points.bounds, endless=endless
        )
        return context.summarise(points.toys, run.record())


@dataclass(frozen=True, kw_only=True)
class BeltContext(Context):
    observed: Mapping[str, float]  # the statistic, by the text of each tested value
    cl: float
    poi: str
    bounds: Sequence[float]  # of the POI
    endless: Sequence[bool] = (False, False)  # whether the likelihood levels off below and above

    def summarise(self, toys: Toys, record: Record) -> "FeldmanCousinsResult":
        tally = Tally(toys, record)
        belt = Belt(toys, self.observed, 1 - self.cl)
        ends = [[belt.end(edge, self.bounds, self.endless) for edge in piece] for piece in belt.pieces()]
        if not ends:
            ends = [[UNKNOWN, UNKNOWN]]
        pieces = tuple((low.value, high.value) for low, high in ends)
        errors = tuple((low.error, high.error) for low, high in ends)
        if np.isnan(pieces).any():
            tally.warn("the interval does not end within the tested values; use more toys or other values")
        if len(pieces) > 1:
            tally.warn(f"the interval of {self.poi} has {len(pieces)} pieces", RegionWarning)
        critical = tuple(
            float(np.nanquantile(toys[point.signal], self.cl, method="higher")) if point.signal in toys else np.nan
            for point in belt.points
        )
        return FeldmanCousinsResult(
            intervals={self.poi: (pieces[0][0], pieces[-1][1])},
            errors=(errors[0][0], errors[-1][1]),
            pieces={self.poi: pieces},
            piece_errors=errors,
            cl=self.cl,
            values=tuple(belt.values.tolist()),
            observed=tuple(belt.observed.tolist()),
            critical=critical,
            p_values=tuple(belt.p.tolist()),
            p_errors=tuple(belt.errors.tolist()),
            context=self,
            **tally.record(),
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FeldmanCousinsResult(ToyResult):
    """``pieces`` has the accepted ranges, and ``intervals`` their outer ends.

    The belt is, at each of ``values``, the observed statistic, the critical one and the p-value.
    """

    kind = "feldman-cousins"
    context: BeltContext
    intervals: Mapping[str, tuple[float, ...]]
    errors: tuple[float, ...]  # of the two outer ends
    pieces: Mapping[str, tuple[Piece, ...]]
    piece_errors: tuple[Piece, ...]
    cl: float
    values: tuple[float, ...]
    observed: tuple[float, ...]
    critical: tuple[float, ...]
    p_values: tuple[float, ...]
    p_errors: tuple[float, ...]

    @classmethod
    def from_dict(cls, document: JsonObject) -> Self:
        return super().from_dict({"pieces": single_pieces(document), "piece_errors": [document["errors"]], **document})

    @property
    def poi(self) -> str:
        return self.context.poi

    @property
    def failures(self) -> int:
        is_missing = np.isnan(list(self.intervals.values())).any()
        return int(is_missing and not self.is_shard)

    def tables(self) -> Iterator[Table]:
        ((name, pieces),) = self.pieces.items()
        rows = []
        for ends, errors in zip(pieces, self.piece_errors, strict=True):
            (low, low_error), (high, high_error) = map(value_and_error, ends, errors)
            rows.append((Labels(self).parameter(name), low, high, low_error, high_error))
        yield Table(
            f"Feldman-Cousins interval at {100 * self.cl:.4g}% CL",
            ["name", "low", "high", "error of low", "error of high"],
            rows,
        )
