"""The public tests, which use the asymptotic formulas unless they are given a number of toys."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from templfit.base.checks import check_count, check_number
from templfit.base.errors import InputError
from templfit.base.threads import one_thread
from templfit.infer.asymptotics import checked_quantiles
from templfit.infer.goodness import GoodnessResult, asymptotic_goodness
from templfit.infer.hypotest import HypotestResult, SignificanceResult, asymptotic_hypotest, asymptotic_significance
from templfit.infer.limit import LimitResult, asymptotic_limit
from templfit.infer.problem import require_bins_alone
from templfit.infer.toys.options import ToyOptions, without_toys
from templfit.likelihood.protocol import BinnedLikelihood, Likelihood

if TYPE_CHECKING:
    from templfit.infer.toys.tests import ToyHypotestResult


@one_thread
def hypotest(
    model: Likelihood,
    poi_value: float = 1.0,
    *,
    test_stat: str = "qtilde",
    quantiles: Sequence[float] | None = None,
    toys: int | None = None,
    **options: Unpack[ToyOptions],
) -> "HypotestResult | ToyHypotestResult":
    """The observed CLs at ``poi_value``, and its expected values under the background: by default -2 to +2 sigma.

    ``test_stat`` is "qtilde" or "q"; with ``toys`` for each hypothesis, also "tevatron" or "lep".
    """
    if check_number("the tested POI", poi_value) < 0:
        raise InputError(f"CLs needs a tested POI of at least 0, not {poi_value:g}")
    if toys is None:
        return asymptotic_hypotest(
            without_toys(model, options, test_stat), poi_value, test_stat, checked_quantiles(quantiles)
        )
    from templfit.infer.toys.tests import toy_hypotest

    return toy_hypotest(model, poi_value, test_stat, checked_quantiles(quantiles), toys, options)


@one_thread
def upper_limit(
    model: Likelihood,
    *,
    cl: float = 0.95,
    test_stat: str = "qtilde",
    quantiles: Sequence[float] | None = None,
    toys: int | None = None,
    values: Sequence[float] | None = None,
    points: int | None = None,
    **options: Unpack[ToyOptions],
) -> LimitResult:
    """The POI at which CLs falls to 1 - ``cl``, observed and expected. The POI's range does not confine it.

    ``toys`` are drawn for each hypothesis at each value near a crossing, or at each of ``values``. Without toys,
    ``values``, or a number of ``points`` from 0 to beyond the limits, adds the curves of CLs to the result.
    """
    cl = check_number("cl", cl, 0, 1)
    if toys is None:
        listed = None if values is None else [check_number("a tested POI", value, -1e-300, 1e30) for value in values]
        tested = listed or (points and check_count("points", points, 2, 10**4)) or None
        return asymptotic_limit(
            without_toys(model, options, test_stat), cl, test_stat, checked_quantiles(quantiles), tested
        )
    from templfit.infer.toys.inversion import toy_limit

    return toy_limit(model, cl, test_stat, checked_quantiles(quantiles), toys, values, options)


@one_thread
def significance(
    model: Likelihood, *, test_stat: str = "q0", toys: int | None = None, **options: Unpack[ToyOptions]
) -> SignificanceResult:
    """The significance of an excess over a POI of 0; 0 for a deficit.

    With ``toys``, ``test_stat`` may also be "tevatron" or "lep", which compare a POI of 1 with 0.
    """
    if toys is None:
        return asymptotic_significance(without_toys(model, options, test_stat), test_stat)
    from templfit.infer.toys.tests import toy_significance

    return toy_significance(model, test_stat, toys, options)


@one_thread
def gof(model: BinnedLikelihood, *, toys: int | None = None, **options: Unpack[ToyOptions]) -> GoodnessResult:
    """The saturated statistic, in total and by channel, and Pearson's chi-square, with their p-values."""
    require_bins_alone(model, "a goodness of fit")
    if toys is None:
        return asymptotic_goodness(without_toys(model, options), model)
    from templfit.infer.toys.tests import toy_goodness

    return toy_goodness(model, toys, options)
