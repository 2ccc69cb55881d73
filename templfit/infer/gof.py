"""Goodness of fit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from templfit.base import normal
from templfit.base.errors import AsymptoticsWarning, FitError, InputError, choose
from templfit.base.files import PathLike
from templfit.base.tables import Table, significant
from templfit.infer.best_fit import BestFit, best_fit
from templfit.infer.blinding import pose
from templfit.infer.cell_test import Cells, CellTest
from templfit.infer.distances import TITLES
from templfit.infer.options import FitOptions, Fixed, Scheduler, Shard, Start, ToyOptions
from templfit.infer.problem import Problem
from templfit.infer.result import Record, Result
from templfit.infer.rows import Cell, Labels, two_decimals
from templfit.infer.settings import Bounds, Settings
from templfit.infer.shape_tests import BEST_FIT, ShapeTestResult, left_out, shape_test
from templfit.infer.toys.counting import Context, Tally, ToyResult, Toys, tail
from templfit.infer.toys.run import ToyRun
from templfit.infer.toys.statistics import Saturated
from templfit.infer.undetermined import FlatDirections
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model

_EMPTY = 2e-9  # events; a bin that expects no more, and has none, says nothing
_THIN = 3.0  # events; too few for the chi-square distribution
_MOST_THIN = 0.2  # of the bins


@verb
def gof(
    model: Model,
    *,
    test_stat: str = "saturated",
    toys: int | None = None,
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
) -> "GoodnessResult | ShapeTestResult":
    """The saturated statistic, in total and by channel, and Pearson's chi-square, with their p-values.

    An unbinned channel, of any number of observables, takes part with a chi-square in adaptive bins.

    Args:
        model: From ``Workspace.model``.
        test_stat: "ks" (Kolmogorov-Smirnov) and "ad" (Anderson-Darling) compare each channel's shape instead.
        toys: How many to draw at the best fit for the p-value. Without them, the saturated one is that of a
            chi-square, and "ks" and "ad" have none.

    >>> model = templfit.load("examples/search.json").model()
    >>> p_value = templfit.gof(model).p_value
    """
    choose("test statistic", test_stat, ("saturated", *TITLES))
    problem = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    toy_options = ToyOptions(seed, ensemble, workers, scheduler, progress, shard, checkpoint)
    if toys is None:
        toy_options.refuse_without_toys()
    if test_stat in TITLES:
        return shape_test(problem, test_stat, toys, toy_options)
    cells = _cells(problem)
    if toys is None:
        best = best_fit(problem)
        _check_counts(problem, best)
        return _measure(problem, best, cells).asymptotic(problem.record())
    problem.refuse_if_weighted("a test with toys")
    with ToyRun(problem, toys, toy_options, Settings(statistic="saturated")) as run:
        best = best_fit(problem)
        goodness = _measure(problem, best, cells)
        return goodness.summarise(run.sample({BEST_FIT: (best.x, cells or Saturated())}), run.record())


def _cells(problem: Problem) -> Cells | None:
    """None if no unbinned channel is fitted."""
    model = problem.model
    fitted = frozenset(model.event_channels) - model.mask.events
    if not fitted:
        return None
    tested = fitted - left_out(problem, fitted & problem.withheld_channels()).events
    if not tested:
        raise InputError(
            f"{model.source}: a blinded parameter acts in every unbinned channel, "
            "and adaptive bins would tell the number of events; mask these channels, or use Asimov data"
        )
    return Cells(tested)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GoodnessResult(Result):
    """``statistic`` is the saturated one. It is the sum of ``channels`` and ``constraints``, less ``refit_gain``."""

    kind = "gof"
    statistic: float
    ndof: int
    p_value: float
    pearson: float
    pearson_p_value: float
    channels: Mapping[str, float]
    bins: Mapping[str, int]
    constraints: float
    refit_gain: float = 0.0  # what a fit to the adaptive bins of unbinned channels would gain

    def tables(self) -> Iterator[Table]:
        rows: list[list[Cell]] = [
            ["saturated", two_decimals(self.statistic), self.ndof, significant(self.p_value)],
            ["Pearson", two_decimals(self.pearson), self.ndof, significant(self.pearson_p_value)],
        ]
        yield Table("Goodness of fit", ["", "statistic", "ndof", "p-value"], rows)
        labels = Labels(self)
        rows = [[labels.channel(name), two_decimals(part), self.bins[name]] for name, part in self.channels.items()]
        rows.append(["constraints", two_decimals(self.constraints), None])
        if self.refit_gain:
            rows.append(["refit to the adaptive bins", two_decimals(-self.refit_gain), None])
        yield Table("Parts of the saturated statistic", ["", "part", "bins"], rows)


@dataclass(frozen=True, kw_only=True)
class _Goodness(Context):
    """What the data alone give."""

    statistic: float
    ndof: int
    p_value: float
    pearson: float
    pearson_p_value: float
    channels: Mapping[str, float]
    bins: Mapping[str, int]
    constraints: float
    refit_gain: float = 0.0

    def asymptotic(self, record: Record) -> GoodnessResult:
        return GoodnessResult(**vars(self), **record)

    def summarise(self, toys: Toys, record: Record) -> "ToyGoodnessResult":
        tally = Tally(toys, record)
        p = tail(toys[BEST_FIT], self.statistic)
        if p.is_bound:
            tally.warn_of_bound("the p-value")
        with_toys = replace(self, p_value=p.p)
        return ToyGoodnessResult(
            **vars(with_toys), p_error=p.error, p_is_bound=p.is_bound, context=self, **tally.record()
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ToyGoodnessResult(ToyResult, GoodnessResult):
    """``p_value`` is from the toys; ``pearson_p_value`` stays asymptotic."""

    kind = "toy gof"
    context: _Goodness
    p_error: float
    p_is_bound: bool

    def tables(self) -> Iterator[Table]:
        yield from super().tables()
        count = len(self.toys[BEST_FIT])
        yield Table("The saturated p-value is from toys", ["toys", "error"], [[count, significant(self.p_error, 2)]])


def _measure(problem: Problem, best: BestFit, cells: Cells | None) -> _Goodness:
    model = problem.model
    expected = model.expected_counts(best.found.x)[0]
    counts = problem.data.counts[0]
    used = ~problem.masked & ((expected > _EMPTY) | (counts > 0) | model.bins.gaussian)
    with np.errstate(all="ignore"):
        deviances = np.where(problem.masked, 0.0, 2 * model.bins.deviance(expected, counts))
        squares = np.where(model.bins.gaussian, deviances, (counts - expected) ** 2 / expected)
    if cells is None:
        of_events = _without_cells(problem, best)
    else:
        of_events = cells.at(problem, best.x, problem.data, best.found.softness[0])
        if np.isnan(of_events.statistic):
            raise FitError(f"{model.source}: the pdf has no finite integral over some of the adaptive bins")
    statistic = of_events.statistic
    of_cells = sum(of_events.parts.values()) - of_events.gain
    constraints = max(statistic - of_cells - float(deviances.sum()), 0.0)
    # The degrees of freedom already allow for the parameters of an envelope's function.
    penalty = 2 * model.constraints.choice_penalty(best.found.x[0], problem.data.auxiliary[0])
    pearson = float(squares[used].sum()) + max(constraints - penalty, 0.0) + of_cells
    channels = {name: bins for name, bins in model.channels.items() if used[bins].any()}
    parts = {name: float(deviances[bins].sum()) for name, bins in channels.items()}

    # How the two statistics differ tells the size of the counts, and an empty bin's part is twice its prediction.
    for name in problem.withheld_channels():
        pearson = np.nan
        if name in parts:
            parts[name] = np.nan

    ndof = int(used.sum()) + of_events.ndof
    if ndof <= 0:
        message = "the model has as many free parameters as bins, so the chi-square distribution gives no p-value"
        problem.note(message, category=AsymptoticsWarning)
    return _Goodness(
        statistic=statistic,
        ndof=ndof,
        p_value=_chi_square_p(max(statistic - penalty, 0.0), ndof),
        pearson=pearson,
        pearson_p_value=_chi_square_p(pearson, ndof),
        channels=parts | of_events.parts,
        bins={name: int(used[bins].sum()) for name, bins in channels.items()} | of_events.cells,
        constraints=constraints,
        refit_gain=of_events.gain,
    )


def _without_cells(problem: Problem, best: BestFit) -> CellTest:
    statistic = float(2 * best.found.value[0])
    if centres := problem.model.terms.centres:  # Only the yields are judged, as they are for toys.
        statistic -= 2 * centres.in_all(best.found.x, problem.data)
    return CellTest(statistic, {}, {}, 0.0, -_free_directions(problem, best))


def _chi_square_p(statistic: float, ndof: int) -> float:
    return normal.chi_square_tail(statistic, ndof) if ndof > 0 else np.nan


def _free_directions(problem: Problem, best: BestFit) -> int:
    """How many combinations of unconstrained parameters the data determine."""
    free = ~problem.fixed & ~best.covariance.idle & problem.unconstrained
    flat = len(FlatDirections(best)) if best.covariance.degenerate.any() else 0
    return int(free.sum()) - flat


def _check_counts(problem: Problem, best: BestFit) -> None:
    model = problem.model
    x = problem.shown_point(best.x)
    expected = model.expected_counts(x[None])[0][~problem.masked & ~model.bins.gaussian]
    thin = np.count_nonzero((expected > _EMPTY) & (expected < _THIN))
    if thin > _MOST_THIN * len(expected):
        problem.note(
            f"{thin} bins expect under {_THIN:g} events, too few to trust the p-value; use toys (toys=N, or --toys N)",
            category=AsymptoticsWarning,
        )
