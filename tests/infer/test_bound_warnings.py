"""A fit warns of a bound that cuts it off, and not of finding no signal."""

import warnings

import pytest
from models import MU, modifier, sample, workspace

import templfit


def fit(count, **options):
    """The unbounded best fit is mu = (count - 50) / 10."""
    model = templfit.load(workspace({"sr": ([count], sample("s", [10], MU), sample("b", [50]))})).model()
    return templfit.fit(model, **options)


def test_no_signal_is_a_result_and_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        best = fit(40)
    assert best.at_bound == ("mu",)
    assert not best.warnings
    assert "at bound" in best.text()


@pytest.mark.parametrize(("count", "bounds"), [(90, (0, 2)), (40, (0.5, 2)), (40, (-0.5, 2)), (90, (-2, 0))])
def test_any_other_bound_of_the_poi_warns(count, bounds):
    with pytest.warns(templfit.FitWarning, match="at a bound: mu"):
        fit(count, bounds={"mu": bounds})


def test_a_background_that_is_fitted_away_warns():
    free = sample("free", [10], modifier("k", "normfactor", None))
    channels = {"sr": ([40], sample("s", [10], MU), sample("b", [50])), "cr": ([40], free, sample("b", [50]))}
    with pytest.warns(templfit.FitWarning, match="at a bound: k$"):
        templfit.fit(templfit.load(workspace(channels)).model())
