"""CLs at one value of the POI, from the asymptotic formulas or from toys."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from templfit.base.checks import check_number
from templfit.base.errors import FitError, InputError, choose
from templfit.base.files import PathLike
from templfit.base.tables import Table, significant, value_and_error
from templfit.infer import asymptotics
from templfit.infer.blinding import pose
from templfit.infer.encoding import stored
from templfit.infer.options import FitOptions, Fixed, Scheduler, Shard, Start, ToyOptions
from templfit.infer.problem import Problem
from templfit.infer.profile import Profile
from templfit.infer.result import Record, Result
from templfit.infer.rows import Labels, band_rows, observed_rows, toy_cells
from templfit.infer.settings import Bounds, Settings
from templfit.infer.toys.counting import Context, Tally, ToyResult, Toys, cls_from, expected_cls, tail
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model

if TYPE_CHECKING:
    from templfit.infer.toys.run import ToyRun


@verb
def hypotest(
    model: Model,
    poi_value: float = 1.0,
    *,
    test_stat: str = "qtilde",
    quantiles: Sequence[float] | None = None,
    prefit: bool = False,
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
) -> "HypotestResult | ToyHypotestResult":
    """The observed CLs at one value of the POI, and the values that are expected if there is no signal.

    Args:
        model: From ``Workspace.model``.
        poi_value: The value of the POI to test.
        test_stat: "qtilde" or "q"; with toys also "tevatron" or "lep".
        quantiles: Those of the expected band; by default -2 to +2 sigma.
        prefit: Whether the formulas take their Asimov data at the starting values, and not at the fit without signal.
            The constraints then stay where the data have them.
        toys: How many to draw for each hypothesis. Without them, the asymptotic formulas are used.

    >>> model = templfit.load("examples/search.json").model()
    >>> is_excluded = templfit.hypotest(model, 1.0).cls < 0.05
    """
    check_tested(poi_value)
    band = asymptotics.checked_quantiles(quantiles)
    fit_options = FitOptions(data, poi, fixed, start, bounds, optimizer, restarts)
    toy_options = ToyOptions(seed, ensemble, workers, scheduler, progress, shard, checkpoint)
    problem = pose(model, fit_options).for_test(is_hybrid=toy_options.is_hybrid)
    if toys is None:
        toy_options.refuse_without_toys(test_stat)
        return asymptotic_test(problem, poi_value, test_stat, band, prefit)
    asymptotics.refuse_prefit_toys(prefit)
    from templfit.infer.toys.run import ToyRun  # The formulas do not wait for the import of workers.

    with ToyRun(problem, toys, toy_options, Settings(test_stat=test_stat, poi_value=poi_value)) as run:
        return _from_toys(run, poi_value, test_stat, band)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class HypotestResult(Result):
    """CLs from the asymptotic formulas."""

    kind = "cls"
    cls: float = field(metadata=stored("CLs_obs"))
    cls_expected: tuple[float, ...] = field(metadata=stored("CLs_exp"))  # at each of the quantiles
    clsb: float = field(metadata=stored("CLsb"))
    clb: float = field(metadata=stored("CLb"))
    quantiles: tuple[float, ...]
    poi: str
    poi_value: float
    q: float  # the test statistic of the data
    q_asimov: float  # and of the Asimov data without signal

    def tables(self) -> Iterator[Table]:
        title = f"CLs at {Labels(self).parameter(self.poi)} = {self.poi_value:g}"
        if not self.expected_only:
            title += f" (CLs+b = {significant(self.clsb)}, CLb = {significant(self.clb)})"
        rows = observed_rows(self, significant(self.cls))
        rows += band_rows(self.quantiles, ([significant(cls)] for cls in self.cls_expected))
        yield Table(title, ["", "CLs"], rows)


def check_tested(poi_value: float) -> None:
    if check_number("the tested POI", poi_value) < 0:
        raise InputError(f"CLs needs a tested POI of at least 0, not {poi_value:g}")


def asymptotic_test(
    problem: Problem, poi_value: float, test_stat: str, quantiles: tuple[float, ...], prefit: bool = False
) -> HypotestResult:
    # Three fits to the data: with the POI free, at the tested value, and at 0. The last gives the Asimov data.
    profile = Profile(problem, choose("test statistic", test_stat, ("qtilde", "q")), [poi_value], prefit)

    # A fourth, to the Asimov data at the tested value, sets the width of the statistic's distributions.
    q, q_asimov = profile.at_tested()
    if poi_value == 0:  # The two hypotheses are the same.
        q = 0.0
        q_asimov = 0.0
    if math.inf in (q, q_asimov):
        raise FitError(f"{problem.model.source}: no parameters give positive yields at {profile.name} = {poi_value:g}")
    profile.check_counts(poi_value)

    log_clsb, log_clb = asymptotics.log_tails(q, q_asimov, profile.tilde)
    return HypotestResult(
        cls=math.exp(min(log_clsb - log_clb, 0.0)),
        cls_expected=asymptotics.expected_cls(q_asimov, quantiles),
        clsb=math.exp(log_clsb),
        clb=math.exp(log_clb),
        quantiles=quantiles,
        poi=profile.name,
        poi_value=float(poi_value),
        q=q,
        q_asimov=q_asimov,
        **problem.record(asymptotics.asymptotic_settings(test_stat, prefit)),
    )


def _from_toys(run: "ToyRun", poi_value: float, test_stat: str, quantiles: tuple[float, ...]) -> "ToyHypotestResult":
    from templfit.infer.toys.statistics import exclusion_profile, exclusion_statistic

    profile = exclusion_profile(run.problem, test_stat, [poi_value])
    statistic = exclusion_statistic(test_stat, poi_value, profile)
    # The toys of each hypothesis are drawn at its own fit to the data.
    signal_fit = profile.tested.x[0]
    background_fit = profile.null.x[0]
    q = float(run.observed(statistic, signal_fit))
    toys = run.sample({"signal": (signal_fit, statistic), "background": (background_fit, statistic)})
    context = _Context(q=q, quantiles=quantiles, poi=profile.name, poi_value=float(poi_value))
    return context.summarise(toys, run.record())


@dataclass(frozen=True, kw_only=True)
class _Context(Context):
    q: float
    quantiles: tuple[float, ...]
    poi: str
    poi_value: float

    def summarise(self, toys: Toys, record: Record) -> "ToyHypotestResult":
        tally = Tally(toys, record)
        signal = toys["signal"]
        background = toys["background"]
        clsb = tail(signal, self.q)
        clb = tail(background, self.q)
        cls = cls_from(signal, background, self.q)
        band = expected_cls(signal, background, self.quantiles)
        if cls.is_bound:
            tally.warn_of_bound("CLs")
        if any(expected.is_bound for expected in band):
            tally.warn_of_bound("the low end of the expected band")
        return ToyHypotestResult(
            cls=cls.p,
            cls_error=cls.error,
            cls_is_bound=cls.is_bound,
            cls_expected=tuple(expected.p for expected in band),
            cls_expected_errors=tuple(expected.error for expected in band),
            clsb=clsb.p,
            clsb_error=clsb.error,
            clb=clb.p,
            clb_error=clb.error,
            quantiles=self.quantiles,
            poi=self.poi,
            poi_value=self.poi_value,
            q=self.q,
            q_background=tuple(np.nanquantile(background, self.quantiles, method="nearest").tolist()),
            q_signal=float(np.nanquantile(signal, 0.5, method="nearest")),
            context=self,
            **tally.record(),
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ToyHypotestResult(ToyResult):
    """``toys`` has the statistic under "signal" and "background"; ``q`` is the observed one."""

    kind = "toy cls"
    context: _Context
    cls: float = field(metadata=stored("CLs_obs"))
    cls_error: float = field(metadata=stored("CLs_error"))
    cls_is_bound: bool = field(metadata=stored("CLs_is_bound"))
    cls_expected: tuple[float, ...] = field(metadata=stored("CLs_exp"))
    cls_expected_errors: tuple[float, ...] = field(metadata=stored("CLs_exp_errors"))
    clsb: float = field(metadata=stored("CLsb"))
    clsb_error: float = field(metadata=stored("CLsb_error"))
    clb: float = field(metadata=stored("CLb"))
    clb_error: float = field(metadata=stored("CLb_error"))
    quantiles: tuple[float, ...]
    poi: str
    poi_value: float
    q: float
    q_background: tuple[float, ...] = ()  # the statistic's quantiles without signal
    q_signal: float = np.nan  # its median with signal

    def tables(self) -> Iterator[Table]:
        poi = Labels(self).parameter(self.poi)
        title = f"CLs at {poi} = {self.poi_value:g}, from {len(self.toys['signal'])} toys each"
        rows = observed_rows(self, *toy_cells(self.cls, self.cls_error, self.cls_is_bound))
        rows += band_rows(self.quantiles, map(value_and_error, self.cls_expected, self.cls_expected_errors))
        yield Table(title, ["", "CLs", "error"], rows)
