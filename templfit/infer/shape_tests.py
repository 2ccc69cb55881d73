"""The Kolmogorov-Smirnov and Anderson-Darling tests of ``gof``."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import BlindingWarning, InputError
from templfit.base.tables import Table, significant
from templfit.infer.best_fit import best_fit
from templfit.infer.distances import TITLES, Distances
from templfit.infer.options import ToyOptions
from templfit.infer.problem import Problem
from templfit.infer.result import Record, Result
from templfit.infer.rows import Cell, Labels, toy_cells
from templfit.infer.settings import Settings
from templfit.infer.toys.counting import Context, Tail, Tally, ToyResult, Toys, tail
from templfit.infer.toys.run import ToyRun
from templfit.likelihood.selection import Selection

BEST_FIT = "best fit"  # the label of the toys
SUM = "sum"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ShapeTestResult(Result):
    """``statistic`` is the sum of ``channels``. Only toys give it a p-value."""

    kind = "shape test"
    statistic: float
    channels: Mapping[str, float]

    @property
    def title(self) -> str:
        return TITLES[self.settings["test_stat"]]

    def tables(self) -> Iterator[Table]:
        labels = Labels(self)
        rows = [(SUM, significant(self.statistic))]
        rows += [(labels.channel(name), significant(value)) for name, value in self.channels.items()]
        yield Table(f"{self.title} test; p-values need toys", ["channel", "statistic"], rows)


@dataclass(frozen=True, kw_only=True)
class _Observed(Context):
    statistic: float
    channels: Mapping[str, float]

    def summarise(self, toys: Toys, record: Record) -> "ToyShapeTestResult":
        tally = Tally(toys, record)
        of_sum = _tail(toys[BEST_FIT].sum(axis=1), self.statistic)
        if of_sum.is_bound:
            tally.warn_of_bound("the p-value")
        tails = {name: _tail(toys[BEST_FIT][:, k], value) for k, (name, value) in enumerate(self.channels.items())}
        return ToyShapeTestResult(
            **vars(self),
            p_value=of_sum.p,
            p_error=of_sum.error,
            p_is_bound=of_sum.is_bound,
            channel_p_values={name: item.p for name, item in tails.items()},
            channel_p_errors={name: item.error for name, item in tails.items()},
            bounded_channels=tuple(name for name, item in tails.items() if item.is_bound),
            context=self,
            **tally.record(),
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ToyShapeTestResult(ToyResult, ShapeTestResult):
    """``toys["best fit"]`` is [toys, channels]."""

    kind = "toy shape test"
    context: _Observed
    p_value: float
    p_error: float
    p_is_bound: bool
    channel_p_values: Mapping[str, float]
    channel_p_errors: Mapping[str, float]
    bounded_channels: tuple[str, ...]  # No toy is as extreme in these, so their p-values are upper bounds.

    def tables(self) -> Iterator[Table]:
        labels = Labels(self)
        rows = [_row(SUM, self.statistic, self.p_value, self.p_error, self.p_is_bound)]
        for name, value in self.channels.items():
            is_bound = name in self.bounded_channels
            p_value = self.channel_p_values[name]
            rows.append(_row(labels.channel(name), value, p_value, self.channel_p_errors[name], is_bound))
        title = f"{self.title} test with {len(self.toys[BEST_FIT])} toys"
        yield Table(title, ["channel", "statistic", "p-value", "error"], rows)


def _tail(toys: Array, observed: float) -> Tail:
    """Distances shrink as the events grow, so ties are judged relative to the observed one."""
    unit = observed or 1.0
    return tail(toys / unit, observed / unit)


def _row(name: str, statistic: float, p_value: float, error: float, is_bound: bool) -> list[Cell]:
    return [name, significant(statistic), *toy_cells(p_value, error, is_bound)]


def shape_test(problem: Problem, test_stat: str, toys: int | None, toy_options: ToyOptions) -> ShapeTestResult:
    distances = Distances.of(problem.model, test_stat, _left_out(problem))
    if not distances.unbinned and all(len(bins) < 2 for bins in distances.binned.values()):
        raise InputError(
            f"{problem.model.source}: the {TITLES[test_stat]} test compares shapes, "
            "and no channel has two bins that are neither masked nor blinded"
        )
    settings = Settings(test_stat=test_stat)
    best = best_fit(problem)
    values = distances.at(problem.model, best.found.x, problem.data)[0]
    by_channel = dict(zip(distances.channels, values.tolist(), strict=True))
    observed = _Observed(statistic=float(values.sum()), channels=by_channel)
    if toys is None:
        return ShapeTestResult(**vars(observed), **problem.record(settings))
    problem.refuse_if_weighted("a test with toys")
    with ToyRun(problem, toys, toy_options, settings) as run:
        return observed.summarise(run.sample({BEST_FIT: (best.x, distances)}), run.record())


def _left_out(problem: Problem) -> Selection:
    """The spread of a channel's toys tells its number of events, so one with a blinded parameter is not tested."""
    model = problem.model
    withheld = problem.withheld_channels()
    bins = np.zeros(model.bins.size, bool)
    for name in withheld & model.channels.keys():
        bins[model.channels[name]] = True
    if withheld:
        problem.note("not tested, since a blinded parameter acts there: {}", sorted(withheld), category=BlindingWarning)
    return model.mask | Selection(bins, frozenset(withheld))
