"""Fits, tests and limits against closed forms and pyhf."""

import pickle

import numpy as np
import pyhf
import pytest
from models import MU, counting, counting_cls, counting_limit, deviance, model_of, two_bins
from scipy import optimize, stats

import templfit
from validation.random_models import histfactory, modifier, normsys, sample, workspace


@pytest.mark.parametrize("optimizer", ["newton", "minuit"])
def test_on_off_fit_has_its_closed_form(optimizer):
    norm = modifier("norm", "normfactor")
    channels = {"on": ([80], sample("s", [10], MU), sample("b", [20], norm)), "off": ([300], sample("b", [100], norm))}
    fit = templfit.fit(model_of(workspace(channels)), optimizer=optimizer)
    assert [fit.values["mu"], fit.values["norm"]] == pytest.approx([2, 3], rel=1e-7)
    covariance = np.array([[(80 + 300 / 25) / 100, -0.06], [-0.06, 0.03]])
    np.testing.assert_allclose(fit.covariance.of(["mu", "norm"]), covariance, rtol=1e-6)
    assert fit.errors["mu"] == pytest.approx(0.92**0.5)
    assert fit.correlation["mu", "norm"] == fit.correlation["norm"]["mu"] == pytest.approx(-0.06 / (0.92 * 0.03) ** 0.5)
    assert fit.twice_nll == pytest.approx(-2 * stats.poisson.logpmf([80, 300], [80, 300]).sum())
    assert fit.converged
    assert not fit.warnings


def test_fixed_parameters_and_other_data():
    model = model_of(two_bins())
    fit = templfit.fit(model, fixed={"stat": [1.0, 1.0]}, data={"sr": [74, 74]})
    assert fit.values["mu"] == pytest.approx(2, rel=1e-7)
    assert fit.fixed == ("stat[0]", "stat[1]")
    assert list(fit.errors["stat"]) == [0, 0]
    assert templfit.fit(model, fixed=["st*"], data={"sr": [74, 74]}).values["mu"] == fit.values["mu"]


@pytest.mark.parametrize(("count", "mu"), [(100, 1.0), (70, 2.0), (130, 5.0), (140, 1.0), (90, 50.0)])
def test_counting_cls_has_its_closed_form(count, mu):
    result = templfit.hypotest(model_of(counting(count, 10, 100)), mu)
    assert result.cls == pytest.approx(counting_cls(mu, count, 10, 100), rel=1e-6, abs=0)
    root = deviance(100 + 10 * mu, 100) ** 0.5
    band = [stats.norm.cdf(sigmas - root) / stats.norm.cdf(sigmas) for sigmas in range(-2, 3)]
    assert result.cls_expected == pytest.approx(band, rel=1e-6, abs=0)


@pytest.mark.parametrize(("count", "cl"), [(100, 0.95), (70, 0.9), (150, 0.99), (95, 0.5)])
def test_counting_limit_has_its_closed_form(count, cl):
    limit = templfit.upper_limit(model_of(counting(count, 10, 100)), cl=cl, quantiles=[0.16, 0.5])
    assert limit.observed == pytest.approx(counting_limit(count, 10, 100, cl), rel=1e-5)
    assert limit.expected[1] == pytest.approx(counting_limit(100, 10, 100, cl), rel=1e-5)
    root = stats.norm.isf((1 - cl) * 0.16) + stats.norm.ppf(0.16)
    assert deviance(100 + 10 * limit.expected[0], 100) ** 0.5 == pytest.approx(root, rel=1e-5)


def test_every_statistic_on_a_deficit():
    model = model_of(counting(80, 10, 100, settings=[{"name": "mu", "bounds": [[-5, 10]]}]))
    plain, tilde = deviance(110, 80), deviance(110, 80) - deviance(100, 80)
    for name, wanted in {"q": plain, "t": plain, "qtilde": tilde, "ttilde": tilde, "q0": 0}.items():
        assert templfit.statistic(model, 1.0, test_stat=name).value == pytest.approx(wanted, abs=1e-7)
    assert templfit.statistic(model, 1.0, test_stat="t").p_value == pytest.approx(stats.chi2.sf(plain, 1))
    assert templfit.statistic(model, -3.0, test_stat="q").value == 0
    assert templfit.significance(model).z == 0


def test_significance_has_its_closed_form():
    result = templfit.significance(model_of(counting(300, 10, 100)))
    assert result.z == pytest.approx(deviance(100, 300) ** 0.5)
    assert result.p0 == pytest.approx(stats.norm.sf(result.z), rel=1e-13, abs=0)


def test_asimov_data_are_fitted_exactly():
    model = model_of(counting(300, 10, 100, normsys("a", 1.2, 0.9)))
    fit = templfit.fit(model, data=templfit.asimov(model, {"mu": 3, "a": 1.0}))
    assert [fit.values["mu"], fit.values["a"]] == pytest.approx([3, 1], abs=1e-6)
    pull = optimize.minimize_scalar(lambda a: deviance(100 * 1.2**a, 300) + a**2, (2, 5)).x
    assert templfit.asimov(model, {"mu": 0}, postfit=True).counts[0, 0] == pytest.approx(100 * 1.2**pull, rel=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", [1, 2, 3, 5, 6, 7])
def test_pyhf_agrees(seed):
    document = histfactory(seed)
    ours, theirs = model_of(document), pyhf.Workspace(document).model()
    data = pyhf.Workspace(document).data(theirs)
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-12))
    best, twice_nll = pyhf.infer.mle.fit(data, theirs, return_fitted_val=True)
    values = {name: best[theirs.config.par_slice(name)] for name in theirs.config.par_order}
    assert ours.twice_nll(values) == pytest.approx(twice_nll, abs=1e-8)
    assert templfit.fit(ours).twice_nll == pytest.approx(twice_nll, abs=1e-5)
    observed, band = pyhf.infer.hypotest(1.5, data, theirs, return_expected_set=True)
    result = templfit.hypotest(ours, 1.5)
    assert [result.cls, *result.cls_expected] == pytest.approx(np.array([observed, *band]), rel=1e-3)


@pytest.mark.parametrize("function", ["fit", "hypotest", "upper_limit", "significance", "statistic"])
def test_results_save_load_and_print(function, tmp_path):
    model = model_of(two_bins())
    result = getattr(templfit, function)(model)
    result.save(tmp_path / "result.json")
    loaded = templfit.load_result(tmp_path / "result.json")
    assert loaded == result == pickle.loads(pickle.dumps(result))
    assert str(loaded) == str(result)
    assert loaded.digest == pyhf.utils.digest(model.workspace.to_dict())
    with pytest.raises(AttributeError):
        result.warnings = ()


def test_names_stay_text_in_a_notebook():
    fit = templfit.fit(model_of(counting(120, 10, 100, normsys("<script>", 1.1, 0.9))))
    assert "<script>" not in fit._repr_html_()
    assert "&lt;script&gt;" in fit._repr_html_()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: templfit.fit(model, fixed={"stta": 1}), "did you mean 'stat'"),
        (lambda model: templfit.fit(model, fixed={"stat": [1, 1, 1]}), "takes 2 number"),
        (lambda model: templfit.fit(model, data={"sr": [1, -1]}), "bin 1"),
        (lambda model: templfit.fit(model, optimizer="minut"), "did you mean 'minuit'"),
        (lambda model: templfit.hypotest(model, -1.0), "at least 0"),
        (lambda model: templfit.hypotest(model, fixed={"mu": 1}), "'mu' is fixed"),
        (lambda model: templfit.upper_limit(model, cl=95), "below 1"),
        (lambda model: templfit.fit(model.workspace), "expected a model"),
    ],
)
def test_bad_options_are_explained(call, words):
    with pytest.raises(templfit.InputError, match=words):
        call(model_of(two_bins()))


@pytest.mark.parametrize("count", [85, 104, 135])
def test_the_p_value_of_ttilde_counts_both_tails_and_the_boundary(count):
    """For a Gaussian estimate x of a POI m, both in sigmas, t-tilde is (x - m)^2, or m^2 - 2 m x below 0."""
    result = templfit.statistic(model_of(counting(count, 10, 100)), 1.0, test_stat="ttilde")
    tested = deviance(110, 100) ** 0.5
    estimates = tested + stats.norm.ppf((np.arange(400_000) + 0.5) / 400_000)
    toys = np.where(estimates > 0, (estimates - tested) ** 2, tested**2 - 2 * tested * estimates)
    observed = deviance(110, count) - deviance(max(count, 100), count)
    assert result.p_value == pytest.approx(np.mean(toys >= observed), abs=1e-5)


def test_a_conditional_fit_below_the_free_one_restarts_that(monkeypatch):
    """Without the search for other minima, the free fit stays in the dip beside its start."""
    formulas = ["1 + (mu - 1)^2 * (mu - 6)^2 / 20", "1 + mu / 50"]
    document = workspace(
        {"sr": ([100, 112], sample("all", [100, 100], modifier("f", "formula", formulas)))},
        [{"name": "mu", "inits": [0.5], "bounds": [[0, 8]]}],
    )
    monkeypatch.setattr("templfit.optimize.search._try_suspects", lambda *_: None)
    assert templfit.fit(model_of(document)).values["mu"] < 2
    result = templfit.statistic(model_of(document), 6.1, test_stat="t")
    assert result.poi_hat == pytest.approx(6, abs=1e-3)
    assert result.value == pytest.approx(deviance(100 + 5 * 0.51**2, 100) + deviance(112.2, 112), abs=1e-5)


def test_background_toys_are_drawn_at_the_fitted_nuisance_parameters():
    """The control region doubles the background. LEP's statistic is linear in the count, so it shows the toys' mean."""
    factor = modifier("k", "normfactor")
    document = workspace(
        {
            "sr": ([100], sample("signal", [10], modifier("mu", "normfactor")), sample("b", [50], factor)),
            "cr": ([2000], sample("b", [1000], factor)),
        }
    )
    toys = templfit.hypotest(model_of(document), toys=2000, test_stat="lep", workers=1).toys["background"]
    counts = (10 - toys / 2) / np.log(1.1)
    assert counts.mean() == pytest.approx(100, abs=4 * (100 / 2000) ** 0.5)
