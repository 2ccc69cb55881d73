"""Unchanged calls of pyhf, with templfit as its optimiser."""

import math
import warnings

import numpy as np
from scipy.special import ndtri

import templfit
from validation.common import close, expected, folders, holds, pyhf_problem

_WIDE_RANGE = (0.0, 1e4)  # pyhf finds no limit beyond the POI's range, where that of sbottomB lies.
_TOYS = 300
_MOST_PARAMETERS_FOR_LIMITS = 130  # pyhf makes some 60 tests for a limit, and its own part of each is slow beyond this.


def through_pyhf(corpus):
    import pyhf

    before = pyhf.get_backend()
    pyhf.set_backend("numpy", templfit.PyhfOptimizer())
    try:
        for folder in folders(corpus / "atlas"):
            yield from _published(pyhf, folder)
        for name, check in _TRAPS.items():
            workspace = pyhf.Workspace(expected(corpus / "traps", f"{name}.json"))
            model = workspace.model()
            right = expected(corpus / "traps")[name]["right"]
            for what, found, *wanted in check(pyhf, workspace.data(model), model, right):
                yield close(name, what, found, wanted[0], 1e-4, 1e-5) if wanted else holds(name, what, found)
    finally:
        pyhf.set_backend(*before)


def _published(pyhf, folder):
    case = folder.name
    right = expected(folder)
    data, model = pyhf_problem(folder)
    poi = model.config.poi_index

    best, twice_nll = pyhf.infer.mle.fit(data, model, return_uncertainties=True, return_fitted_val=True)
    value, error = best[poi]
    slack = 0.01 if case == "erjr" else 0  # pyhf's own sum, which the reference holds, rounds there.
    yield close(case, "twice_nll", twice_nll, right["twice_nll"], absolute=1e-4 + slack)
    yield close(case, "POI", value, right["poi_value"], absolute=1e-3)
    if right["poi_error"] is None:
        yield holds(case, "at bound", math.isnan(error))
    else:
        yield close(case, "error", error, right["poi_error"], 1e-3)

    cls, band = pyhf.infer.hypotest(1.0, data, model, return_expected_set=True)
    yield close(case, "CLs", [cls, *band], [right["CLs_obs"], *right["CLs_exp"]], 1e-3)
    yield close(case, "z", _significance(pyhf, data, model), right["z"], 1e-3, 1e-9)

    if right["n_parameters"] > _MOST_PARAMETERS_FOR_LIMITS:
        return
    bounds = model.config.suggested_bounds()
    limits = [right["limit"]["observed"], *right["limit"]["expected"]]
    if max(limits) > bounds[poi][1]:
        bounds[poi] = _WIDE_RANGE
    yield close(case, "limits", _limits(pyhf, data, model, par_bounds=bounds), limits, 1e-3)


def _significance(pyhf, data, model):
    return -ndtri(pyhf.infer.hypotest(0.0, data, model, test_stat="q0"))


def _limits(pyhf, data, model, **options):
    observed, band = pyhf.infer.intervals.upper_limits.upper_limit(data, model, **options)
    return [observed, *band]


def _best(pyhf, data, model, *names):
    values = pyhf.infer.mle.fit(data, model)
    return [values[model.config.par_slice(name)][0] for name in names]


def _warns(word, function, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*arguments)
    return any(word in str(warning.message) for warning in caught)


def _right_limits(right):
    return [right["limit_95"]["observed"], *right["limit_95"]["expected"]]


def _negative_bound(pyhf, data, model, right):
    """q-tilde is pyhf's own, and needs the bound at 0."""
    yield "best fit", _best(pyhf, data, model, "mu"), right["mu_hat"]
    bounds = model.config.param_set("mu").suggested_bounds
    bounds[0] = (0.0, bounds[0][1])
    yield "CLs", pyhf.infer.hypotest(1.0, data, model), right["cls_obs_at_mu_1"]
    yield "limits", _limits(pyhf, data, model), _right_limits(right)


def _zero_count(pyhf, data, model, right):
    yield "asymptotic limit", _limits(pyhf, data, model)[0], right["asymptotic_limit_95"]
    np.random.seed(1)  # pyhf draws from NumPy's global generator.
    calculator = pyhf.infer.calculators.ToyCalculator(data, model, ntoys=_TOYS, track_progress=False)
    clsb, clb, _ = calculator.pvalues(calculator.teststatistic(3.0), *calculator.distributions(3.0))
    exact = {"CLs+b": right["exact_cls_at_mu_3"] * right["exact_clb"], "CLb": right["exact_clb"]}
    for (name, wanted), found in zip(exact.items(), (clsb, clb), strict=True):
        yield f"toy {name}", abs(found - wanted) < 3 * math.sqrt(wanted * (1 - wanted) / _TOYS)


def _zero_background(pyhf, data, model, right):
    yield "best fit", _best(pyhf, data, model, "mu"), right["mu_hat"]
    yield "CLs", pyhf.infer.hypotest(1.0, data, model), right["cls_obs_at_mu_1"]
    yield "limits", _limits(pyhf, data, model), _right_limits(right)
    yield "names the bin", _warns("bin 1", pyhf.infer.hypotest, 1.0, data, model)
    yield "no finite significance", not math.isfinite(_significance(pyhf, data, model))


def _zero_factor(pyhf, data, model, right):
    yield "warns", _warns("rare_xs", pyhf.infer.mle.fit, data, model)
    yield "best fit", _best(pyhf, data, model, "mu", "rare_xs"), [right["mu_hat"], right["rare_xs_hat"]]


def _negative_yield(pyhf, data, model, right):
    """pyhf asks for the factor to be fixed, so only ``load`` can give the right error."""
    yield "warns", _warns("loses that uncertainty", pyhf.infer.mle.fit, data, model)
    yield "error, loaded", templfit.fit(templfit.load(model, data=data).model()).errors["mu"], right["sigma_mu"]


def _saddle(pyhf, data, model, right):
    yield "best fit", np.abs(_best(pyhf, data, model, "mu", "model")), [right["mu_hat"], right["abs_model_hat"]]
    yield "significance", _significance(pyhf, data, model), right["z0"]


def _negative_rate(pyhf, data, model, right):
    yield "best fit", _best(pyhf, data, model, "mu", "tail"), [right["mu_hat"], right["tail_hat"]]
    yield "names the bin", _warns("bin 1", pyhf.infer.mle.fit, data, model)


def _default_bound(pyhf, data, model, right):
    right = right["with_default_bounds_0_10"]
    yield "best fit", _best(pyhf, data, model, "mu", "k_bkg"), [right["mu_hat"], right["k_bkg_hat"]]
    yield "significance", _significance(pyhf, data, model), right["z0"]
    yield "says so", _warns("at a bound: k_bkg", pyhf.infer.mle.fit, data, model)


def _refused_for(name):
    def check(pyhf, data, model, right):
        message = ""
        try:
            pyhf.infer.mle.fit(data, model)
        except templfit.InputError as error:
            message = str(error)
        yield "refused by name", name in message

    return check


# pyhf cannot build the model of staterror-two-channels, and combine-settings is no fit.
_TRAPS = {
    "qtilde-negative-bound": _negative_bound,
    "zero-count": _zero_count,
    "event-in-zero-bkg-bin": _zero_background,
    "normsys-lo-zero": _zero_factor,
    "negative-yield-staterror": _negative_yield,
    "one-sided-saddle": _saddle,
    "negative-rate": _negative_rate,
    "normfactor-default-bound": _default_bound,
    "duplicate-modifier": _refused_for("calib"),
    "shapefactor-bin-mismatch": _refused_for("free_shape"),
}
