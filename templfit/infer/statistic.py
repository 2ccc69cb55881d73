"""A bare test statistic, with its asymptotic p-value."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from templfit.base.tables import Table, significant
from templfit.infer import asymptotics
from templfit.infer.blinding import pose
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.profile import Profile
from templfit.infer.result import Result
from templfit.infer.rows import Labels
from templfit.infer.settings import Bounds, Settings
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class StatisticResult(Result):
    """The statistic's ``value``, and its ``p_value`` if the POI is ``poi_value``."""

    kind = "statistic"
    value: float
    p_value: float
    poi: str
    poi_value: float
    poi_hat: float
    q_asimov: float = np.inf  # for the statistics with a tilde

    def tables(self) -> Iterator[Table]:
        title = f"{self.settings['test_stat']} at {Labels(self).parameter(self.poi)} = {self.poi_value:g}"
        row = [significant(number) for number in (self.value, self.p_value, self.poi_hat)]
        yield Table(title, ["value", "p-value", "best fit"], [row])


@verb
def statistic(
    model: Model,
    poi_value: float = 1.0,
    *,
    test_stat: str = "qtilde",
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
) -> StatisticResult:
    """A profile-likelihood statistic of the data, with its asymptotic p-value.

    Args:
        model: From ``Workspace.model``.
        poi_value: The value of the POI to test. For "q0" it is always 0.
        test_stat: "q", "qtilde", "q0", "t" or "ttilde".

    >>> model = templfit.load("examples/search.json").model()
    >>> p_value = templfit.statistic(model, 1.0, test_stat="ttilde").p_value
    """
    problem = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    if test_stat == "q0":
        poi_value = 0.0
    profile = Profile(problem, test_stat, [poi_value])
    value = float(profile.observed(profile.tested)[0])
    q_asimov = profile.asimov(poi_value, profile.null.x) if profile.tilde else np.inf
    if test_stat in ("t", "ttilde"):
        p_value = asymptotics.two_sided_p(value, np.sqrt(q_asimov))
    else:
        log_p, _ = asymptotics.log_tails(value, q_asimov if profile.tilde else 0.0, profile.tilde)
        p_value = float(np.exp(log_p))
    profile.check_counts(poi_value or profile.poi_hat)
    return StatisticResult(
        value=value,
        p_value=p_value,
        poi=profile.name,
        poi_value=float(poi_value),
        poi_hat=profile.poi_hat,
        q_asimov=q_asimov,
        **problem.record(Settings(test_stat=test_stat)),
    )
