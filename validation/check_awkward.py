"""Small models on which other tools go wrong, and faulty files."""

import templfit
from validation.common import close, command, expected, holds


def bad_input(corpus):
    folder = corpus / "bad-input"
    for name, case in expected(folder, "cases.json").items():
        status, result, messages = command("fit", folder / name)
        yield holds(name, "status", status == (2 if case["should"] == "refuse" else 0))
        yield holds(name, "names", all(word in messages for word in case["message_must_name"]))
        if result:
            yield holds(name, "warnings", bool(result["warnings"]) == ("warning" in case["should"]))
    yield holds("background_only.json", "needs the POI", command("cls", folder / "background_only.json")[0] == 2)


def traps(corpus):
    for name, case in expected(corpus / "traps").items():
        path, right = corpus / "traps" / f"{name}.json", case["right"]
        if name in _REFUSED:
            status, _, messages = command("fit", path)
            yield holds(name, "refused by name", status == 2 and _REFUSED[name] in messages)
        elif name == "combine-settings":
            for order in ("ab", "ba"):
                fit = templfit.fit(templfit.combine([path.with_stem(f"{name}-{part}") for part in order]).model())
                found = fit.values["transfer"], fit.values["mu"], fit.errors["mu"]
                yield close(name, order, found, [right[key] for key in ("transfer", "mu_hat", "sigma_mu")], 1e-4)
        else:
            for what, found, *wanted in _TRAPS[name](templfit.load(path).model(), right):
                yield close(name, what, found, wanted[0], 1e-4, 1e-5) if wanted else holds(name, what, found)


def _warns(result, word):
    return any(word in message for message in result.warnings)


def _limits(model, right):
    limit = templfit.upper_limit(model)
    return "limits", [limit.observed, *limit.expected], [right["limit_95"]["observed"], *right["limit_95"]["expected"]]


def _negative_bound(model, right):
    test = templfit.hypotest(model)
    yield "best fit", templfit.fit(model).values["mu"], right["mu_hat"]
    yield "q-tilde", test.q, right["qtilde_at_mu_1"]
    yield "CLs", [test.cls, test.cls_expected[2]], [right["cls_obs_at_mu_1"], right["cls_exp_median_at_mu_1"]]
    yield "CLs at 0", templfit.hypotest(model, 0.0).cls, 1.0
    yield _limits(model, right)


def _zero_count(model, right):
    limit = templfit.upper_limit(model)
    yield "asymptotic limit", limit.observed, right["asymptotic_limit_95"]
    yield "warns", _warns(limit, "toys")
    toys = templfit.upper_limit(model, toys=20_000)
    yield "toy limit", abs(toys.observed - right["exact_limit_95"]) < 3 * toys.observed_error < 0.1


def _zero_background(model, right):
    yield "best fit", templfit.fit(model).values["mu"], right["mu_hat"]
    yield "CLs", templfit.hypotest(model).cls, right["cls_obs_at_mu_1"]
    yield _limits(model, right)
    yield "names the bin", _warns(templfit.upper_limit(model), "bin 1")
    status, _, messages = command("significance", model.source)
    yield "no significance", status == 1 and "bin 1" in messages


def _zero_factor(model, right):
    fit = templfit.fit(model)
    yield "best fit", [fit.values["mu"], fit.values["rare_xs"]], [right["mu_hat"], right["rare_xs_hat"]]
    yield "yields", list(model.yields().values()), list(right["yields_at_nominal"].values())
    yield "warns", _warns(fit, "rare_xs")


def _value_and_error(model, right):
    fit = templfit.fit(model)
    yield "best fit", [fit.values["mu"], fit.errors["mu"]], [right["mu_hat"], right["sigma_mu"]]


def _saddle(model, right):
    fit = templfit.fit(model)
    yield "best fit", [fit.values["mu"], abs(fit.values["model"])], [right["mu_hat"], right["abs_model_hat"]]
    yield "significance", templfit.significance(model).z, right["z0"]


def _negative_rate(model, right):
    fit = templfit.fit(model)
    yield "best fit", [fit.values["mu"], fit.values["tail"]], [right["mu_hat"], right["tail_hat"]]
    yield "yields", model.yields(fit.values)["search"], right["yields"]
    yield "names the bin", _warns(fit, "bin 1")


def _default_bound(model, right):
    fit, right = templfit.fit(model), right["unbounded"]
    yield "best fit", [fit.values["mu"], fit.values["k_bkg"]], [right["mu_hat"], right["k_bkg_hat"]]
    yield "significance", templfit.significance(model).z, right["z0"]
    yield "says so", _warns(fit, "k_bkg")


_REFUSED = {"duplicate-modifier": "calib", "shapefactor-bin-mismatch": "free_shape"}
_TRAPS = {
    "qtilde-negative-bound": _negative_bound,
    "zero-count": _zero_count,
    "event-in-zero-bkg-bin": _zero_background,
    "normsys-lo-zero": _zero_factor,
    "negative-yield-staterror": _value_and_error,
    "staterror-two-channels": _value_and_error,
    "one-sided-saddle": _saddle,
    "negative-rate": _negative_rate,
    "normfactor-default-bound": _default_bound,
}
