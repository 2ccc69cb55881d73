"""The significance of a discovery, from the asymptotic formulas or from toys."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from templfit.base import normal
from templfit.base.errors import FitError, InputError, choose, listing
from templfit.base.files import PathLike
from templfit.base.tables import Table, significant, value_and_error
from templfit.infer.blinding import pose
from templfit.infer.options import FitOptions, Fixed, Scheduler, Shard, Start, ToyOptions
from templfit.infer.problem import Problem
from templfit.infer.profile import Profile
from templfit.infer.result import Record, Result
from templfit.infer.rows import Cell, Labels, two_decimals
from templfit.infer.settings import Bounds, Settings
from templfit.infer.toys.counting import Context, Tally, ToyResult, Toys, tail
from templfit.infer.toys.run import ToyRun
from templfit.infer.toys.statistics import Profiled, exclusion_statistic
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model


@verb
def significance(
    model: Model,
    *,
    test_stat: str = "q0",
    uncapped: bool = False,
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
) -> "SignificanceResult":
    """The significance of an excess over a POI of 0; 0 for a deficit.

    Args:
        model: From ``Workspace.model``.
        test_stat: "q0"; with toys also "tevatron" or "lep", which compare a POI of 1 with 0.
        uncapped: Whether a deficit gives a negative significance. The POI's bounds must then allow negative values.
        toys: How many to draw without signal. Without them, the asymptotic formula is used.

    >>> model = templfit.load("examples/search.json").model()
    >>> z = templfit.significance(model).z
    """
    fit_options = FitOptions(data, poi, fixed, start, bounds, optimizer, restarts)
    toy_options = ToyOptions(seed, ensemble, workers, scheduler, progress, shard, checkpoint)
    problem = pose(model, fit_options).for_test(with_signal=True, is_hybrid=toy_options.is_hybrid)
    if toys is None:
        toy_options.refuse_without_toys(test_stat)
        choose("test statistic", test_stat, ["q0"])
        return _with_sign(problem) if uncapped else _from_formula(problem)
    if uncapped:
        raise InputError("an uncapped significance comes only from the asymptotic formula, not from toys")
    choose("test statistic", test_stat, ["q0", "tevatron", "lep"])
    with ToyRun(problem, toys, toy_options, Settings(test_stat=test_stat)) as run:
        return _from_toys(run, test_stat)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SignificanceResult(Result):
    """If it is ``expected_only``, it has just ``z_expected`` and ``p0_expected``. Otherwise those are NaN."""

    kind = "significance"
    z: float
    p0: float
    poi: str
    poi_hat: float
    z_expected: float = np.nan
    p0_expected: float = np.nan

    def shown(self) -> tuple[str, float, float]:
        """A title, z and p0: the observed ones if there are any."""
        poi = Labels(self).parameter(self.poi)
        if self.expected_only:
            return f"Expected significance of {poi}", self.z_expected, self.p0_expected
        return f"Significance of {poi} = {significant(self.poi_hat)}", self.z, self.p0

    def tables(self) -> Iterator[Table]:
        title, z, p0 = self.shown()
        yield Table(f"{title} against 0", ["z", "p0"], [[two_decimals(z), significant(p0)]])


def discovery_profile(problem: Problem, statistic: str = "q0") -> Profile:
    profile = Profile(problem, statistic, [])
    if profile.impossible:
        cause = f"events are observed in {listing(profile.impossible)}, where the background is zero"
        raise FitError(f"{problem.model.source}: there is no finite significance: {cause}")
    return profile


def _from_formula(problem: Problem) -> SignificanceResult:
    profile = discovery_profile(problem)
    q0 = profile.observed(profile.null)[0] if profile.poi_hat > 0 else 0.0
    z = float(np.sqrt(q0))
    profile.check_counts(profile.poi_hat)
    return SignificanceResult(z=z, p0=normal.cdf(-z), poi=profile.name, poi_hat=profile.poi_hat, **problem.record())


def _with_sign(problem: Problem) -> SignificanceResult:
    if problem.low[problem.poi] >= 0:
        problem.note(f"{problem.pois[0]} cannot be negative, so a deficit still gives 0; widen its bounds")
        return _from_formula(problem)
    profile = discovery_profile(problem, "t")
    z = float(np.copysign(np.sqrt(profile.observed(profile.null)[0]), profile.poi_hat))
    profile.check_counts(abs(profile.poi_hat))
    record = problem.record(Settings(test_stat="uncapped q0"))
    return SignificanceResult(z=z, p0=normal.cdf(-z), poi=profile.name, poi_hat=profile.poi_hat, **record)


def _from_toys(run: ToyRun, test_stat: str) -> "ToySignificanceResult":
    profile = discovery_profile(run.problem)
    is_q0 = test_stat == "q0"
    statistic = Profiled(0.0, *profile.range) if is_q0 else exclusion_statistic(test_stat, 1.0, profile)
    background_fit = profile.null.x[0]
    q = float(run.observed(statistic, background_fit))
    toys = run.sample({"background": (background_fit, statistic)})
    context = _Context(q=q, sign=1 if is_q0 else -1, poi=profile.name, poi_hat=profile.poi_hat)
    return context.summarise(toys, run.record())


@dataclass(frozen=True, kw_only=True)
class _Context(Context):
    q: float
    sign: int  # -1 for a ratio of signal over background, which is small where the data look like signal
    poi: str
    poi_hat: float

    def summarise(self, toys: Toys, record: Record) -> "ToySignificanceResult":
        tally = Tally(toys, record)
        p0 = tail(self.sign * toys["background"], self.sign * self.q)
        if p0.is_bound:
            tally.warn_of_bound("p0")
        return ToySignificanceResult(
            z=p0.sigmas,
            p0=p0.p,
            p0_error=p0.error,
            p0_is_bound=p0.is_bound,
            q=self.q,
            poi=self.poi,
            poi_hat=self.poi_hat,
            context=self,
            **tally.record(),
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ToySignificanceResult(ToyResult, SignificanceResult):
    """If ``p0_is_bound``, ``z`` is a lower bound."""

    kind = "toy significance"
    context: _Context
    p0_error: float
    p0_is_bound: bool
    q: float

    def tables(self) -> Iterator[Table]:
        title, z, p0 = self.shown()
        row: list[Cell] = [two_decimals(z), *value_and_error(p0, self.p0_error)]
        if self.p0_is_bound:
            row = [f"> {two_decimals(z)}", f"< {significant(p0)}", None]
        yield Table(f"{title}, from {len(self.toys['background'])} toys", ["z", "p0", "error"], [row])
