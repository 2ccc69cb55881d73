"""CLs, significance and goodness of fit from toys."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Unpack

import numpy as np
from scipy.special import ndtri

from templfit.base.arrays import Array
from templfit.base.errors import FitError, InputError, choose
from templfit.base.tables import Table
from templfit.base.threads import one_thread
from templfit.infer.fit import best_fit
from templfit.infer.goodness import GoodnessResult, goodness_fields
from templfit.infer.hypotest import SignificanceResult, band_rows, discovery_profile, observed_rows
from templfit.infer.profile import Profile
from templfit.infer.result import numbers, stored
from templfit.infer.toys.counting import ToyResult, bound_note, cls_from, expected_cls, tail
from templfit.infer.toys.options import ToyOptions
from templfit.infer.toys.run import ToyRun
from templfit.infer.toys.statistics import ExcessScan, Profiled, RatioOfProfiles, Saturated, SimpleRatio, Statistic
from templfit.likelihood.model import Model

TOY_STATISTICS = ("qtilde", "q", "tevatron", "lep")


def exclusion_statistic(name: str, value: float, profile: Profile) -> Statistic:
    if name == "lep":
        problem = profile.problem
        return SimpleRatio(value, np.where(problem.model.constraints.has_prior, problem.start, profile.null.x[0]))
    if name == "tevatron":
        return RatioOfProfiles(value)
    low, high = profile.range
    return Profiled(value, low, max(high, value), one_sided=True)


def exclusion_profile(run: ToyRun, test_stat: str, values: list[float]) -> Profile:
    return Profile(run.problem, "q" if choose("test statistic", test_stat, TOY_STATISTICS) == "q" else "qtilde", values)


def observed_value(run: ToyRun, statistic: Statistic, start: Array) -> Any:
    if np.isnan(value := run.observed(statistic, start)).any():
        raise FitError(f"{run.problem.model.source}: the test statistic cannot be computed for the observed data")
    return value.tolist()


def _significance_fields(background: Array, observed: float, notes: list[str]) -> dict[str, Any]:
    p0 = tail(background, observed)
    notes += [bound_note("p0")] * p0.is_bound
    return {"z": max(float(-ndtri(p0.p)), 0.0), "p0": p0.p, "p0_error": p0.error, "p0_is_bound": p0.is_bound}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ToyHypotestResult(ToyResult):
    """``toys`` has the statistic under "signal" and "background"; ``q`` is the observed one."""

    kind = "toy cls"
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

    @classmethod
    def summary(cls, toys: Mapping[str, Array], context: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
        signal, background, q = toys["signal"], toys["background"], numbers(context["q"])
        observed, band = cls_from(signal, background, q), expected_cls(signal, background, context["quantiles"])
        notes += [bound_note("CLs")] * observed.is_bound + [bound_note("the low end of the expected band")] * any(
            item.is_bound for item in band
        )
        both, alone = tail(signal, q), tail(background, q)
        return {
            **dict(zip(("cls", "cls_error", "cls_is_bound"), observed, strict=True)),
            **dict(zip(("clsb", "clsb_error", "clb", "clb_error"), (*both[:2], *alone[:2]), strict=True)),
            "cls_expected": [item.p for item in band],
            "cls_expected_errors": [item.error for item in band],
            **{key: context[key] for key in ("quantiles", "poi", "poi_value")},
            "q": q,
            "q_background": np.nanquantile(background, context["quantiles"], method="nearest").tolist(),
            "q_signal": float(np.nanquantile(signal, 0.5, method="nearest")),
        }

    def tables(self) -> Iterator[Table]:
        band = [
            [*row, error]
            for row, error in zip(band_rows(self.quantiles, self.cls_expected), self.cls_expected_errors, strict=True)
        ]
        rows = [*observed_rows(self, f"< {self.cls:.3g}" if self.cls_is_bound else self.cls, self.cls_error), *band]
        yield Table(
            f"CLs at {self.poi} = {self.poi_value:g}, from {len(self.toys['signal'])} toys each",
            ["", "CLs", "error"],
            rows,
        )


def toy_hypotest(
    model: Model, value: float, test_stat: str, quantiles: Sequence[float], toys: int, options: Mapping[str, Any]
) -> ToyHypotestResult:
    with ToyRun(model, toys, options, test_stat=test_stat, poi_value=value) as run:
        profile = exclusion_profile(run, test_stat, [value])
        statistic = exclusion_statistic(test_stat, value, profile)
        context = {
            "q": observed_value(run, statistic, profile.tested.x[0]),
            "quantiles": quantiles,
            "poi": profile.name,
            "poi_value": float(value),
        }
        drawn = run.sample({"signal": (profile.tested.x[0], statistic), "background": (profile.null.x[0], statistic)})
        return ToyHypotestResult.from_toys(drawn, context, run.record())


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ToySignificanceResult(ToyResult, SignificanceResult):
    """If ``p0_is_bound``, ``z`` is a lower bound."""

    kind = "toy significance"
    p0_error: float
    p0_is_bound: bool
    q: float

    @classmethod
    def summary(cls, toys: Mapping[str, Array], context: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
        # A ratio of signal over background is small where the data look like signal.
        sign, q = context["sign"], numbers(context["q"])
        own = _significance_fields(sign * toys["background"], sign * q, notes)
        return own | {"q": q} | {key: context[key] for key in ("poi", "poi_hat")}

    def tables(self) -> Iterator[Table]:
        title, z, p0 = self.shown()
        row = [f"> {z:.3g}", f"< {p0:.3g}", None] if self.p0_is_bound else [z, p0, self.p0_error]
        yield Table(f"{title}, from {len(self.toys['background'])} toys", ["z", "p0", "error"], [row])


def toy_significance(model: Model, test_stat: str, toys: int, options: Mapping[str, Any]) -> ToySignificanceResult:
    with ToyRun(model, toys, options, test_stat=test_stat) as run:
        profile, is_q0 = (
            discovery_profile(run.problem),
            choose("test statistic", test_stat, ("q0", "tevatron", "lep")) == "q0",
        )
        statistic = Profiled(0.0, *profile.range) if is_q0 else exclusion_statistic(test_stat, 1.0, profile)
        context = {
            "q": observed_value(run, statistic, profile.null.x[0]),
            "sign": 1 if is_q0 else -1,
            "poi": profile.name,
            "poi_hat": profile.poi_hat,
        }
        return ToySignificanceResult.from_toys(
            run.sample({"background": (profile.null.x[0], statistic)}), context, run.record()
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ToyGoodnessResult(ToyResult, GoodnessResult):
    """``p_value`` is from the toys; ``pearson_p_value`` stays asymptotic."""

    kind = "toy gof"
    p_error: float
    p_is_bound: bool

    @classmethod
    def summary(cls, toys: Mapping[str, Array], context: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
        p = tail(toys["best fit"], context["statistic"])
        notes += [bound_note("the p-value")] * p.is_bound
        known = {item.name: context[item.name] for item in fields(GoodnessResult) if item.name in context}
        return known | {
            "pearson_p_value": numbers(context["pearson_p_value"]),
            "p_value": p.p,
            "p_error": p.error,
            "p_is_bound": p.is_bound,
        }

    def tables(self) -> Iterator[Table]:
        yield from super().tables()
        yield Table(
            "The saturated p-value is from toys", ["toys", "error"], [[len(self.toys["best fit"]), self.p_error]]
        )


def toy_goodness(model: Model, toys: int, options: Mapping[str, Any]) -> ToyGoodnessResult:
    with ToyRun(model, toys, options, statistic="saturated") as run:
        best = best_fit(run.problem)
        context = goodness_fields(run.problem, model, best)
        return ToyGoodnessResult.from_toys(run.sample({"best fit": (best.x, Saturated())}), context, run.record())


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GlobalSignificanceResult(ToyResult):
    """``z`` and ``p0`` are global: how often the background gives as large an excess anywhere in the scan."""

    kind = "global significance"
    z: float
    p0: float
    p0_error: float
    p0_is_bound: bool
    over: str
    values: tuple[float, ...]
    local_z: tuple[float, ...]  # asymptotic

    @classmethod
    def summary(cls, toys: Mapping[str, Array], context: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
        q0 = np.array(numbers(list(context["q0"])))
        own = _significance_fields(toys["background"].max(axis=1), q0.max(), notes)
        return own | {"over": context["over"], "values": context["values"], "local_z": np.sqrt(q0).tolist()}

    def tables(self) -> Iterator[Table]:
        peak = int(np.argmax(self.local_z))
        row = [self.values[peak], self.local_z[peak], "> " * self.p0_is_bound + f"{self.z:.4g}", self.p0, self.p0_error]
        yield Table("The largest excess", [self.over, "local z", "global z", "global p0", "error"], [row])


@one_thread
def global_significance(
    model: Model, over: str, values: Sequence[float], *, toys: int = 1000, **options: Unpack[ToyOptions]
) -> GlobalSignificanceResult:
    """The significance of the largest excess in a scan of the parameter ``over``, such as a morphing mass.

    >>> model = templfit.load("examples/search.json").model()
    >>> z = templfit.global_significance(model, "jet_energy_scale", [-1, 0, 1], toys=50).z
    """
    grid = [float(value) for value in values]
    with ToyRun(model, toys, options, over=over, values=grid) as run:
        position = model.parameters.position(over)
        if not grid or position == run.problem.poi or not np.isfinite(grid).all():
            raise InputError("the scan needs finite values of a parameter other than the POI")
        profile, statistic = (
            discovery_profile(run.problem.holding(position, grid[0])),
            ExcessScan(position, tuple(grid)),
        )
        context = {"q0": observed_value(run, statistic, profile.null.x[0]), "over": over, "values": grid}
        return GlobalSignificanceResult.from_toys(
            run.sample({"background": (profile.null.x[0], statistic)}), context, run.record()
        )
