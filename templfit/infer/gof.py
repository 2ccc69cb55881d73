"""Goodness of fit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from templfit.base import normal
from templfit.base.errors import AsymptoticsWarning, choose
from templfit.base.files import PathLike
from templfit.base.tables import Table, significant
from templfit.infer.best_fit import BestFit, best_fit
from templfit.infer.blinding import pose
from templfit.infer.distances import TITLES
from templfit.infer.options import FitOptions, Fixed, Scheduler, Shard, Start, ToyOptions
from templfit.infer.problem import Problem, require_bins_alone
from templfit.infer.result import Record, Result
from templfit.infer.rows import Cell, Labels, two_decimals
from templfit.infer.settings import Bounds, Settings
from templfit.infer.shape_tests import BEST_FIT, ShapeTestResult, shape_test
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

    Args:
        model: From ``Workspace.model``.
        test_stat: "ks" (Kolmogorov-Smirnov) and "ad" (Anderson-Darling) compare each channel's shape instead.
        toys: How many to draw at the best fit for the p-value. Without them, the saturated one is that of a
            chi-square, and "ks" and "ad" have none.

    >>> model = templfit.load("examples/search.json").model()
    >>> p_value = templfit.gof(model).p_value
    """
    if choose("test statistic", test_stat, ("saturated", *TITLES)) == "saturated":
        require_bins_alone(model, "the saturated goodness of fit")
    problem = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    toy_options = ToyOptions(seed, ensemble, workers, scheduler, progress, shard, checkpoint)
    if toys is None:
        toy_options.refuse_without_toys()
    if test_stat in TITLES:
        return shape_test(problem, test_stat, toys, toy_options)
    if toys is None:
        best = best_fit(problem)
        _check_counts(problem, best)
        return _measure(problem, best).asymptotic(problem.record())
    with ToyRun(problem, toys, toy_options, Settings(statistic="saturated")) as run:
        best = best_fit(problem)
        goodness = _measure(problem, best)
        return goodness.summarise(run.sample({BEST_FIT: (best.x, Saturated())}), run.record())


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GoodnessResult(Result):
    """``statistic`` is the saturated one. ``channels`` and ``constraints`` are its parts."""

    kind = "gof"
    statistic: float
    ndof: int
    p_value: float
    pearson: float
    pearson_p_value: float
    channels: Mapping[str, float]
    bins: Mapping[str, int]
    constraints: float

    def tables(self) -> Iterator[Table]:
        rows: list[list[Cell]] = [
            ["saturated", two_decimals(self.statistic), self.ndof, significant(self.p_value)],
            ["Pearson", two_decimals(self.pearson), self.ndof, significant(self.pearson_p_value)],
        ]
        yield Table("Goodness of fit", ["", "statistic", "ndof", "p-value"], rows)
        labels = Labels(self)
        rows = [[labels.channel(name), two_decimals(part), self.bins[name]] for name, part in self.channels.items()]
        rows.append(["constraints", two_decimals(self.constraints), None])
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


def _measure(problem: Problem, best: BestFit) -> _Goodness:
    model = problem.model
    expected = model.expected_counts(best.found.x)[0]
    counts = problem.data.counts[0]
    used = ~problem.masked & ((expected > _EMPTY) | (counts > 0) | model.bins.gaussian)
    with np.errstate(all="ignore"):
        deviances = np.where(problem.masked, 0.0, 2 * model.bins.deviance(expected, counts))
        squares = np.where(model.bins.gaussian, deviances, (counts - expected) ** 2 / expected)
    statistic = float(2 * best.found.value[0])
    if model.terms.centres:  # Only the yields are judged, as they are for toys.
        statistic -= 2 * model.terms.centres.in_all(best.found.x, problem.data)
    constraints = max(statistic - float(deviances.sum()), 0.0)
    # The degrees of freedom already allow for the parameters of an envelope's function.
    penalty = 2 * model.constraints.choice_penalty(best.found.x[0], problem.data.auxiliary[0])
    pearson = float(squares[used].sum()) + max(constraints - penalty, 0.0)
    channels = {name: bins for name, bins in model.channels.items() if used[bins].any()}
    parts = {name: float(deviances[bins].sum()) for name, bins in channels.items()}

    # How the two statistics differ tells the size of the counts, and an empty bin's part is twice its prediction.
    for name in problem.withheld_channels():
        pearson = np.nan
        if name in parts:
            parts[name] = np.nan

    ndof = int(used.sum()) - _free_directions(problem, best)
    if ndof <= 0:
        message = "the model has as many free parameters as bins, so the chi-square distribution gives no p-value"
        problem.note(message, category=AsymptoticsWarning)
    return _Goodness(
        statistic=statistic,
        ndof=ndof,
        p_value=_chi_square_p(max(statistic - penalty, 0.0), ndof),
        pearson=pearson,
        pearson_p_value=_chi_square_p(pearson, ndof),
        channels=parts,
        bins={name: int(used[bins].sum()) for name, bins in channels.items()},
        constraints=constraints,
    )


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
