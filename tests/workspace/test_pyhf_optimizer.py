"""pyhf with templfit as its optimiser, against pyhf with MINUIT and against closed forms."""

import copy
import doctest
import gc
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pyhf
import pytest
from models import MU, counting_cls, counting_limit
from pyhf.infer import hypotest, mle
from pyhf_models import CONVENTIONS, codes, rich, single, spec

import templfit
from templfit.workspace import pyhf_fits, pyhf_likelihood
from validation.random_models import modifier, sample

EVERYTHING = dict.fromkeys(
    ["return_uncertainties", "return_correlations", "return_fitted_val", "return_result_obj"], True
)


@pytest.fixture(autouse=True)
def on_our_engine():
    pyhf.set_backend("numpy", templfit.PyhfOptimizer())
    yield
    pyhf.set_backend("numpy")


def with_minuit(function, *arguments, **options):
    pyhf.set_backend("numpy", pyhf.optimize.minuit_optimizer(tolerance=1e-4))
    try:
        return function(*arguments, **options)
    finally:
        pyhf.set_backend("numpy", templfit.PyhfOptimizer())


def one_bin(signal, background, *modifiers, **options):
    return single([sample("s", [signal], MU), sample("b", [background], *modifiers)], **options)


@pytest.mark.parametrize("options", CONVENTIONS, ids=str)
def test_a_fit_to_a_toy_is_pyhfs(options):
    _, model = rich(**options)
    np.random.seed(4)
    toy = model.make_pdf(np.array(model.config.suggested_init())).sample(())
    toy[:5] = rich()[0][:5]
    values, twice_nll = mle.fit(toy, model, return_fitted_val=True)
    wanted, wanted_twice_nll = with_minuit(mle.fit, toy, model, return_fitted_val=True)
    assert values == pytest.approx(wanted, abs=5e-3)
    assert twice_nll == pytest.approx(wanted_twice_nll, abs=1e-4)
    assert twice_nll == pytest.approx(mle.twice_nll(values, toy, model)[0], abs=1e-9)


def test_all_that_is_returned_is_as_with_minuit():
    data, model = rich()
    model.config.param_set("mu").suggested_bounds = [(-50, 50)]  # A near bound distorts MINUIT's error.
    ours = mle.fit(data, model, do_stitch=True, do_grad=True, **EVERYTHING)
    theirs = with_minuit(mle.fit, data, model, **EVERYTHING)
    for found, wanted in zip(ours[:3], theirs[:3], strict=True):
        assert found.shape == wanted.shape
        assert found == pytest.approx(wanted, abs=0.02)
    result = ours[3]
    assert result.success
    assert result.hess_inv == pytest.approx(np.array(theirs[3].hess_inv), abs=0.01)
    assert result.unc[model.config.par_names.index("stat[1]")] == 0
    assert pickle.loads(pickle.dumps(result)).fun == result.fun

    found, wanted = (fit[3].minuit.minos("xs").merrors["xs"] for fit in (ours, theirs))
    assert (found.lower, found.upper) == pytest.approx((wanted.lower, wanted.upper), rel=0.01)


def test_errordef_scales_the_uncertainties():
    pyhf.set_backend("numpy", templfit.PyhfOptimizer(errordef=4, tolerance=0.1, verbose=1))
    assert mle.fit([36], one_bin(2, 20), return_uncertainties=True, maxiter=None) == pytest.approx(np.array([[8, 6]]))


def test_at_a_bound_there_is_a_curvature_but_no_error():
    best, result = mle.fit([16], one_bin(2, 20), return_uncertainties=True, return_result_obj=True)
    assert best[0, 0] == 0
    assert np.isnan(best[0, 1])
    assert result.hess_inv[0][0] == pytest.approx(20**2 / (16 * 2**2))


def test_bounds_and_fixed_parameters_are_those_of_each_call():
    model = one_bin(2, 20, modifier("k", "normfactor"))
    k, mu = (model.config.par_slice(name).start for name in ("k", "mu"))
    assert (k, mu) == (0, 1)
    held = {"fixed_params": [True, False]}
    with pytest.warns(templfit.FitWarning, match="at a bound: mu"):
        assert mle.fit([60], model, **held) == pytest.approx([1, 10])
    assert mle.fit([60], model, par_bounds=[(0, 10), (0, np.inf)], **held) == pytest.approx([1, 20])
    assert mle.fit([60], model, [3.5, 1], [(0, 10), (-10, 10)], **held) == pytest.approx([3.5, -5])
    assert mle.fit([60], model, [2.5, 1], [(2.5, 2.5), (0, 10)]) == pytest.approx([2.5, 5])
    assert mle.fit([60], model, fixed_params=[True, True]) == pytest.approx([1, 1])


def test_a_bin_that_pyhf_fixes_can_be_released():
    model = one_bin(2, 20, modifier("stat", "staterror", [0]))
    arguments = (1.0, [30, 1.0], model, None, None, [False, False])
    assert mle.fixed_poi_fit(*arguments) == pytest.approx(with_minuit(mle.fixed_poi_fit, *arguments), abs=1e-3)


@pytest.mark.parametrize("count", [12, 20, 27])
def test_cls_and_the_limit_equal_their_closed_forms(count):
    model = one_bin(4, 20)
    assert hypotest(1.5, [count], model) == pytest.approx(counting_cls(1.5, count, 4, 20), rel=1e-6)
    limit, _ = pyhf.infer.intervals.upper_limits.upper_limit([count], model)
    assert limit == pytest.approx(counting_limit(count, 4, 20), rel=1e-3)


def test_a_deficit_gives_a_statistic_of_exactly_0():
    data, model = rich()
    for count in range(40, 46):
        data[3:5] = count, 40
        assert hypotest(0.0, data, model) == pytest.approx(1)
        assert hypotest(0.0, data, model, test_stat="q0") == 0.5


def test_a_hypothesis_that_cannot_give_the_data_has_an_infinite_value():
    with pytest.warns(templfit.FitWarning, match="infinite.*'sr' bin 0"):
        assert mle.fixed_poi_fit(0.0, [3], one_bin(2, 0), **EVERYTHING)[2] == np.inf
    with pytest.raises(pyhf.exceptions.FailedMinimization, match="positive yield in channel 'sr'"):
        mle.fit([3], one_bin(2, 0), [0.0], [(-1, 0)])


def test_toys_give_pyhfs_statistics():
    model = pyhf.simplemodels.uncorrelated_background([6, 4], [20, 12], [3, 4])

    def statistics():
        np.random.seed(2)
        calculator = pyhf.infer.calculators.ToyCalculator(
            [22, 13, *model.config.auxdata], model, ntoys=4, track_progress=False
        )
        return np.array([distribution.samples for distribution in calculator.distributions(1.0)])

    assert statistics() == pytest.approx(with_minuit(statistics), abs=1e-3)


@pytest.mark.parametrize("options", [{"poi_name": None}, {"batch_size": 1}, {"batch_size": 3}])
def test_neither_the_poi_nor_a_batch_size_changes_a_fit(options):
    assert mle.fit(*rich(**options)) == pytest.approx(mle.fit(*rich()))


def test_single_precision_will_do():
    wanted = mle.fit(*rich())
    pyhf.set_backend("numpy", templfit.PyhfOptimizer(), precision="32b")
    found = mle.fit(*rich())
    assert found.dtype == np.float32
    assert found == pytest.approx(wanted)


def test_a_spec_may_hold_arrays():
    samples = [{"name": "s", "data": np.array([4.0]), "modifiers": [MU]}]
    assert mle.fit([12], single(samples)) == pytest.approx([3])


def test_a_clipped_sample_stops_at_zero():
    falling = modifier("fall", "histosys", {"hi_data": [-30], "lo_data": [50]})
    samples = [sample("s", [1], MU), sample("b", [10], falling), sample("c", [20])]
    model = single(samples, clip_sample_data=0.0)
    assert mle.fit([25, 0], model, [1, 1], fixed_params=[True, False]) == pytest.approx([1, 5])
    with pytest.raises(templfit.InputError, match="'mu' can be negative"):
        mle.fit([25, 0], model, par_bounds=[(-5, 5), (-5, 5)])


def test_a_model_is_compiled_once_and_is_not_kept_alive(monkeypatch):
    compiled = []
    compile_model = pyhf_likelihood.compile_model
    monkeypatch.setattr(pyhf_likelihood, "compile_model", lambda *a, **k: compiled.append(1) or compile_model(*a, **k))
    data, model = rich()
    hypotest(1.0, data, model)
    pyhf.set_backend("numpy", pickle.loads(pickle.dumps(templfit.PyhfOptimizer())))
    mle.fit(data, model, **EVERYTHING)
    assert len(compiled) == 1
    remains = weakref.ref(model), weakref.ref(pyhf_fits.fits_of(model))
    del model
    gc.collect()
    assert [reference() for reference in remains] == [None, None]


def test_a_caller_cannot_change_what_is_remembered():
    model = one_bin(2, 20)
    data = np.array([30.0])
    mle.fit(data, model)[0] = 99
    assert mle.fit(data, model) == pytest.approx([5])
    data[0] = 24
    assert mle.fit(data, model) == pytest.approx([2])


def test_a_changed_model_is_never_fitted_as_it_was():
    model = one_bin(2, 20)
    assert mle.fit([10], model) == 0
    twin = copy.deepcopy(model)
    twin.main_model.clip_bin_data = 25.0
    assert mle.fit([10], twin, return_fitted_val=True)[1] == pytest.approx(mle.twice_nll([0], [10], twin)[0])
    model.main_model.nominal_rates[0, model.config.samples.index("s")] *= 2
    edited = one_bin(2, 20)
    edited.spec["channels"][0]["samples"][0]["data"] = [3]
    for changed in (model, edited):
        with pytest.raises(templfit.InputError, match="does not follow from its spec"):
            mle.fit([10], changed)


def with_custom_modifier():
    builder, applier = pyhf.modifiers.histfactory_set["normfactor"]
    kinds = {**pyhf.modifiers.histfactory_set, "boost": (builder, type("Boost", (applier,), {"name": "boost"}))}
    return one_bin(2, 20, modifier("tilt", "boost"), modifier_set=kinds)


def with_penalty():
    class Penalised(pyhf.Model):
        def logpdf(self, pars, data):
            return super().logpdf(pars, data) - pars[0] ** 2

    return Penalised(spec(), validate=False)


def pulled_far():
    model = one_bin(1, 100, modifier("far", "histosys", {"hi_data": [120], "lo_data": [90]}), **codes(histosys="code2"))
    return mle.fit([200, 0], model)


def minimise(objective, pdf):
    return pyhf.optimizer.minimize(objective, [30], pdf, [1.0], [(0, 10)])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: mle.fit([30], with_custom_modifier()), "custom modifiers are not supported: 'tilt' of type 'boost'"),
        (lambda: templfit.load(with_custom_modifier()), "'tilt' of type 'boost'"),
        (lambda: mle.fit(rich()[0], with_penalty()), "Penalised has a logpdf of its own"),
        (lambda: mle.fit([30], one_bin(2, 20, clip_sample_data=0.5)), "clip_sample_data=0.5"),
        (pulled_far, "far beyond one sigma.*code2"),
        (lambda: minimise(counting_cls, one_bin(2, 20)), "not the objective counting_cls"),
        (lambda: minimise(mle.twice_nll, object()), "only a pyhf.Model"),
    ],
)
def test_what_we_cannot_fit_is_refused_by_name(call, words):
    with pytest.raises(templfit.InputError, match=words):
        call()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: mle.fit([3], one_bin(0, 0)), "FailedMinimization", "predicts none: channel 'sr'"),
        (lambda: mle.fit([np.nan], one_bin(2, 20)), "FailedMinimization", "not finite in .*'sr'"),
        (lambda: mle.fit([3, -1], one_bin(2, 9, modifier("mc", "shapesys", [3]))), "FailedMinimization", "of mc"),
        (lambda: mle.fit([30, 1], one_bin(2, 20)), "InvalidPdfData", "1 counts and 0 auxiliary"),
        (lambda: mle.fit([30], one_bin(2, 20), [1, 1]), "InvalidPdfParameters", "has 1 parameters"),
        (lambda: mle.fit([30], one_bin(2, 20), tolerence=1), "Unsupported", "'tolerence'"),
        (lambda: templfit.PyhfOptimizer(speed=1), "Unsupported", "'speed'"),
    ],
)
def test_failures_have_pyhfs_classes(call, error, words):
    with pytest.raises(getattr(pyhf.exceptions, error), match=words):
        call()


def test_a_library_that_sets_minuit_can_be_given_ours(monkeypatch):
    monkeypatch.setattr(pyhf.optimize, "minuit_optimizer", templfit.PyhfOptimizer)
    pyhf.set_backend("numpy", "minuit")
    _, result = mle.fit([36], one_bin(2, 20), return_result_obj=True, strategy=1)
    assert pyhf.optimizer.name == "templfit"
    assert result.minuit.valid
    assert result.minuit.values["mu"] == pytest.approx(8)


def test_the_example_runs():
    example = doctest.DocTestParser().get_doctest(templfit.PyhfOptimizer.__doc__, {"templfit": templfit}, "", None, 0)
    assert doctest.DocTestRunner().run(example) == (0, 4)


def test_pyhf_is_optional():
    script = "import sys; sys.modules['pyhf'] = None; import templfit; templfit.load; templfit.PyhfOptimizer()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "InputError: PyhfOptimizer needs pyhf" in done.stderr
