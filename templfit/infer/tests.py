"""The public tests, which use the asymptotic formulas unless they are given a number of toys."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from templfit.base.checks import check_count, check_number
from templfit.base.errors import InputError
from templfit.base.threads import one_thread
from templfit.infer.asymptotics import checked_quantiles
from templfit.infer.blinding import options_for_test, without_observed
from templfit.infer.goodness import GoodnessResult, asymptotic_goodness
from templfit.infer.hypotest import HypotestResult, SignificanceResult, asymptotic_hypotest, asymptotic_significance
from templfit.infer.limit import LimitResult, asymptotic_limit
from templfit.infer.problem import require_bins_alone
from templfit.infer.toys.options import ToyOptions, without_toys
from templfit.likelihood.model import Model

if TYPE_CHECKING:
    from templfit.infer.toys.tests import ToyHypotestResult


@one_thread
def hypotest(
    model: Model,
    poi_value: float = 1.0,
    *,
    test_stat: str = "qtilde",
    quantiles: Sequence[float] | None = None,
    toys: int | None = None,
    **options: Unpack[ToyOptions],
) -> "HypotestResult | ToyHypotestResult":
    """The observed CLs at ``poi_value``, and its expected values under the background: by default -2 to +2 sigma.

    ``test_stat`` is "qtilde" or "q"; with ``toys`` for each hypothesis, also "tevatron" or "lep".

    >>> model = templfit.load("examples/search.json").model()
    >>> is_excluded = templfit.hypotest(model, 1.0).cls < 0.05
    """
    if check_number("the tested POI", poi_value) < 0:
        raise InputError(f"CLs needs a tested POI of at least 0, not {poi_value:g}")
    band = checked_quantiles(quantiles)
    options = options_for_test(model, options)
    if toys is None:
        problem = without_toys(model, options, test_stat)
        return without_observed(asymptotic_hypotest(problem, poi_value, test_stat, band))
    from templfit.infer.toys.tests import toy_hypotest

    return without_observed(toy_hypotest(model, poi_value, test_stat, band, toys, options))


@one_thread
def upper_limit(
    model: Model,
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

    >>> model = templfit.load("examples/search.json").model()
    >>> limit = templfit.upper_limit(model, cl=0.9)
    >>> observed, median = limit.observed, limit.expected[2]
    """
    cl = check_number("cl", cl, 0, 1)
    band = checked_quantiles(quantiles)
    options = options_for_test(model, options)
    if toys is None:
        listed = None if values is None else [check_number("a tested POI", value, -1e-300, 1e30) for value in values]
        tested = listed or (points and check_count("points", points, 2, 10**4)) or None
        problem = without_toys(model, options, test_stat)
        return without_observed(asymptotic_limit(problem, cl, test_stat, band, tested))
    from templfit.infer.toys.limits import toy_limit

    return without_observed(toy_limit(model, cl, test_stat, band, toys, values, options))


@one_thread
def significance(
    model: Model, *, test_stat: str = "q0", toys: int | None = None, **options: Unpack[ToyOptions]
) -> SignificanceResult:
    """The significance of an excess over a POI of 0; 0 for a deficit.

    With ``toys``, ``test_stat`` may also be "tevatron" or "lep", which compare a POI of 1 with 0.

    >>> model = templfit.load("examples/search.json").model()
    >>> z = templfit.significance(model).z
    """
    options = options_for_test(model, options, with_signal=True)
    if toys is None:
        return without_observed(asymptotic_significance(without_toys(model, options, test_stat), test_stat))
    from templfit.infer.toys.tests import toy_significance

    return without_observed(toy_significance(model, test_stat, toys, options))


@one_thread
def gof(model: Model, *, toys: int | None = None, **options: Unpack[ToyOptions]) -> GoodnessResult:
    """The saturated statistic, in total and by channel, and Pearson's chi-square, with their p-values.

    >>> model = templfit.load("examples/search.json").model()
    >>> p_value = templfit.gof(model).p_value
    """
    require_bins_alone(model, "a goodness of fit")
    if toys is None:
        return asymptotic_goodness(without_toys(model, options), model)
    from templfit.infer.toys.tests import toy_goodness

    return toy_goodness(model, toys, options)
