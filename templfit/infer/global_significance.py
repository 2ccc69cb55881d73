"""The significance of the largest excess in a scan, with the look-elsewhere effect."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.errors import InputError
from templfit.base.files import PathLike
from templfit.base.tables import Table, value_and_error
from templfit.infer.blinding import pose
from templfit.infer.options import FitOptions, Fixed, Scheduler, Shard, Start, ToyOptions
from templfit.infer.result import Record
from templfit.infer.rows import Cell, Labels, two_decimals
from templfit.infer.settings import Bounds, Settings
from templfit.infer.significance import discovery_profile
from templfit.infer.toys.counting import Context, Tally, ToyResult, Toys, tail
from templfit.infer.toys.run import ToyRun
from templfit.infer.toys.statistics import ExcessScan
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model


@verb
def global_significance(
    model: Model,
    over: str,
    values: Sequence[float],
    *,
    toys: int = 1000,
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
) -> "GlobalSignificanceResult":
    """How often the background alone gives as large an excess as the data, anywhere in a scan.

    Args:
        model: From ``Workspace.model``.
        over: The parameter that is scanned, such as a morphing mass.
        values: Those at which it is held.
        toys: How many to draw without signal.

    >>> model = templfit.load("examples/search.json").model()
    >>> z = templfit.global_significance(model, "jet_energy_scale", [-1, 0, 1], toys=50).z
    """
    problem = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    toy_options = ToyOptions(seed, ensemble, workers, scheduler, progress, shard, checkpoint)
    grid = tuple(float(value) for value in values)
    position = model.parameters.position(over)
    if not grid or position == problem.poi or not np.isfinite(grid).all():
        raise InputError("the scan needs finite values of a parameter other than the POI")
    with ToyRun(problem, toys, toy_options, Settings(over=over, values=grid)) as run:
        background_fit = discovery_profile(problem.holding(position, grid[0])).null.x[0]
        statistic = ExcessScan(position, grid)
        context = _Context(q0=tuple(run.observed(statistic, background_fit).tolist()), over=over, values=grid)
        return context.summarise(run.sample({"background": (background_fit, statistic)}), run.record())


@dataclass(frozen=True, kw_only=True)
class _Context(Context):
    q0: tuple[float, ...]  # observed, at each of the values
    over: str
    values: tuple[float, ...]

    def summarise(self, toys: Toys, record: Record) -> "GlobalSignificanceResult":
        tally = Tally(toys, record)
        p0 = tail(toys["background"].max(axis=1), max(self.q0))
        if p0.is_bound:
            tally.warn_of_bound("p0")
        return GlobalSignificanceResult(
            z=p0.sigmas,
            p0=p0.p,
            p0_error=p0.error,
            p0_is_bound=p0.is_bound,
            over=self.over,
            values=self.values,
            local_z=tuple(np.sqrt(self.q0).tolist()),
            context=self,
            **tally.record(),
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GlobalSignificanceResult(ToyResult):
    """``z`` and ``p0`` are global: how often the background gives as large an excess anywhere in the scan."""

    kind = "global significance"
    context: _Context
    z: float
    p0: float
    p0_error: float
    p0_is_bound: bool
    over: str
    values: tuple[float, ...]
    local_z: tuple[float, ...]  # asymptotic

    def tables(self) -> Iterator[Table]:
        peak = int(np.argmax(self.local_z))
        z = f"> {two_decimals(self.z)}" if self.p0_is_bound else two_decimals(self.z)
        row: list[Cell] = [
            self.values[peak],
            two_decimals(self.local_z[peak]),
            z,
            *value_and_error(self.p0, self.p0_error),
        ]
        header = [Labels(self).parameter(self.over), "local z", "global z", "global p0", "error"]
        yield Table("The largest excess", header, [row])
