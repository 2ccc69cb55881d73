"""Tests of one value of the POI: CLs, the discovery significance, and the bare statistics."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np
from scipy.special import ndtr

from templfit.base.errors import FitError, InputError, choose, listing
from templfit.base.tables import Table
from templfit.base.threads import one_thread
from templfit.infer import asymptotics
from templfit.infer.blinding import fitted_at
from templfit.infer.problem import Options, Problem
from templfit.infer.profile import Profile
from templfit.infer.result import Result, stored
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model


def median_of(quantiles: Sequence[float], values: Sequence[float]) -> float | None:
    return dict(zip(quantiles, values, strict=True)).get(0.5)


def band_rows(quantiles: Sequence[float], values: Sequence[float]) -> list[list[Any]]:
    names = dict(
        zip(asymptotics.SIGMA_QUANTILES, ["-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma"], strict=True)
    )
    return [[f"expected {names.get(q, f'{q:.1%}')}", value] for q, value in zip(quantiles, values, strict=True)]


def observed_rows(result: Result, *cells: Any) -> list[list[Any]]:
    return [] if result.expected_only else [["observed", *cells]]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class HypotestResult(Result):
    kind = "cls"
    cls: float = field(metadata=stored("CLs_obs"))
    cls_expected: tuple[float, ...] = field(metadata=stored("CLs_exp"))
    clsb: float = field(metadata=stored("CLsb"))
    clb: float = field(metadata=stored("CLb"))
    quantiles: tuple[float, ...]
    poi: str
    poi_value: float
    q: float
    q_asimov: float

    def tables(self) -> Iterator[Table]:
        rows = [*observed_rows(self, self.cls), *band_rows(self.quantiles, self.cls_expected)]
        title = f"CLs at {self.poi} = {self.poi_value:g}"
        if not self.expected_only:
            title += f" (CLs+b = {self.clsb:.4g}, CLb = {self.clb:.4g})"
        yield Table(title, ["", "CLs"], rows)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SignificanceResult(Result):
    """With blinded channels it has only ``z_expected`` and ``p0_expected``, which are otherwise NaN."""

    kind = "significance"
    z: float
    p0: float
    poi: str
    poi_hat: float
    z_expected: float = np.nan
    p0_expected: float = np.nan

    def shown(self) -> tuple[str, float, float]:
        """A title, z and p0: the observed ones if there are any."""
        if self.expected_only:
            return f"Expected significance of {self.poi}", self.z_expected, self.p0_expected
        return f"Significance of {self.poi} = {self.poi_hat:.6g}", self.z, self.p0

    def tables(self) -> Iterator[Table]:
        title, z, p0 = self.shown()
        yield Table(f"{title} against 0", ["z", "p0"], [[z, p0]])


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class StatisticResult(Result):
    kind = "statistic"
    value: float
    p_value: float
    poi: str
    poi_value: float
    poi_hat: float
    q_asimov: float = np.inf  # for the statistics with a tilde

    def tables(self) -> Iterator[Table]:
        title = f"{self.settings['test_stat']} at {self.poi} = {self.poi_value:g}"
        yield Table(title, ["value", "p-value", "best fit"], [[self.value, self.p_value, self.poi_hat]])


def asymptotic_hypotest(
    problem: Problem, poi_value: float, test_stat: str, quantiles: tuple[float, ...]
) -> HypotestResult:
    profile = Profile(problem, choose("test statistic", test_stat, ("qtilde", "q")), [poi_value])
    q, q_asimov = float(profile.observed(profile.tested)[0]), profile.asimov(poi_value, profile.tested.x)
    if poi_value == 0:
        q = q_asimov = 0.0
    if np.inf in (q, q_asimov):
        raise FitError(f"{problem.model.source}: no parameters give positive yields at {profile.name} = {poi_value:g}")
    both, background = asymptotics.log_tails(q, q_asimov, profile.tilde)
    profile.check_counts(poi_value)
    return HypotestResult(
        cls=float(np.exp(np.minimum(both - background, 0))),
        cls_expected=tuple(asymptotics.expected_cls(q_asimov, quantiles).tolist()),
        clsb=float(np.exp(both)),
        clb=float(np.exp(background)),
        quantiles=quantiles,
        poi=profile.name,
        poi_value=float(poi_value),
        q=q,
        q_asimov=q_asimov,
        **problem.record(test_stat=test_stat),
    )


def discovery_profile(problem: Problem) -> Profile:
    profile = Profile(problem, "q0", [])
    if profile.impossible:
        cause = f"events are observed in {listing(profile.impossible)}, where the background is zero"
        raise FitError(f"{problem.model.source}: there is no finite significance: {cause}")
    return profile


def asymptotic_significance(problem: Problem, test_stat: str) -> SignificanceResult:
    choose("test statistic", test_stat, ["q0"])
    profile = discovery_profile(problem)
    z = float(np.sqrt(profile.observed(profile.null)[0])) if profile.poi_hat > 0 else 0.0
    profile.check_counts(profile.poi_hat)
    return SignificanceResult(z=z, p0=float(ndtr(-z)), poi=profile.name, poi_hat=profile.poi_hat, **problem.record())


@one_thread
def statistic(
    model: Model, poi_value: float = 1.0, *, test_stat: str = "qtilde", **options: Unpack[Options]
) -> StatisticResult:
    """One of q, qtilde, q0, t and ttilde, with its asymptotic p-value if the POI is ``poi_value`` (0 for q0).

    >>> model = templfit.load("examples/search.json").model()
    >>> p_value = templfit.statistic(model, 1.0, test_stat="ttilde").p_value
    """
    problem, poi_value = Problem(model, **options), 0.0 if test_stat == "q0" else poi_value
    profile = Profile(problem, test_stat, [poi_value])
    value = float(profile.observed(profile.tested)[0])
    q_asimov = profile.asimov(poi_value, profile.null.x) if profile.tilde else np.inf
    if test_stat.startswith("t"):
        p_value = asymptotics.two_sided_p(value, np.sqrt(q_asimov))
    else:
        p_value = float(np.exp(asymptotics.log_tails(value, q_asimov if profile.tilde else 0.0, profile.tilde)[0]))
    profile.check_counts(poi_value or profile.poi_hat)
    fields: dict[str, Any] = {"poi": profile.name, "poi_value": float(poi_value), "poi_hat": profile.poi_hat}
    return StatisticResult(
        value=value, p_value=p_value, q_asimov=q_asimov, **fields, **problem.record(test_stat=test_stat)
    )


@one_thread
def asimov(
    model: Model, values: Mapping[str, Any] | None = None, *, postfit: bool = False, **options: Unpack[Options]
) -> Data:
    """Data equal to the prediction, auxiliary data included, to pass as ``data=``.

    Parameters that ``values`` does not name keep their initial values, or with ``postfit`` are fitted to the data.

    >>> model = templfit.load("examples/search.json").model()
    >>> expected = templfit.significance(model, data=templfit.asimov(model, {"mu": 1}))
    """
    problem, values = Problem(model, **options), dict(values or {})
    named, x = model.parameters.positions(values), problem.point(values)
    if postfit:
        if problem.blinded.sum() > problem.blinded[named].sum():
            problem.refuse_if_blinded("post-fit Asimov data that leave it free")
        x = fitted_at(problem, named, x[named])
    data = model.expected(x[None])
    label = f"{'post-fit' if postfit else 'pre-fit'} Asimov" + "".join(f", {k} = {v}" for k, v in values.items())
    try:
        return model.data(replace(data, label=label))
    except InputError as error:
        raise InputError(f"{model.source}: there are no Asimov data at these values: {error}") from None
