"""The published ATLAS likelihoods, through Python and through the command."""

import numpy as np
from scipy.special import ndtr

import templfit
from validation.common import atlas_workspace, close, command, expected, folders, holds


def published(corpus):
    for folder in folders(corpus / "atlas"):
        case, right, model = folder.name, expected(folder), atlas_workspace(folder).model()
        # pyhf's own sum rounds for erjr, whose constraint has tau = 1.9e11.
        slack = 0.01 if case == "erjr" else 0
        found = [model.twice_nll(point["values"]) for point in right["points"]]
        yield close(case, "points", found, [point["twice_nll"] for point in right["points"]], absolute=1e-6 + slack)
        yield holds(case, "parameters", model.parameters.size == right["n_parameters"])
        results = (
            templfit.fit(model),
            templfit.hypotest(model),
            templfit.upper_limit(model),
            templfit.significance(model),
        )
        yield from _compare(case, "Python", right, slack, *(result.to_dict() for result in results))
        inputs = folder / "workspace.json.gz", "-p", folder / "signal.json"
        outputs = (command(verb, *inputs)[1] for verb in ("fit", "cls", "limit", "significance"))
        yield from _compare(case, "command", right, slack, *outputs)


def measurement(corpus):
    folder = corpus / "atlas" / "1Lbb"
    right, model = expected(folder), atlas_workspace(folder).model()
    yield close("1Lbb", "interval", templfit.interval(model).intervals[right["poi"]], right["poi_interval"], 1e-3)
    yield close("1Lbb", "saturated", templfit.gof(model).statistic, right["gof_saturated"], 1e-3)
    refit, linear = (templfit.impacts(model, method=method) for method in ("refit", "covariance"))
    # The reference ranks neither free factors nor per-bin parameters.
    ranked = [item.name for item in linear.impacts if not item.name.startswith(("mu_", "staterror_"))]
    yield holds("1Lbb", "ranking", set(ranked[:8]) == set(right["impacts"]))
    for name, item in right["impacts"].items():
        found = refit[name].up, refit[name].down, refit[name].error, linear[name].up
        yield close("1Lbb", name, found, [item[key] for key in ("up", "down", "error", "from_covariance")], 1e-3)


def patchset(corpus):
    folder = corpus / "atlas" / "1Lbb"
    right = expected(folder, "patchset-expected.json")
    points = command("cls", folder / "workspace.json.gz", "--patchset", folder / "patchset.json.gz")[1]["points"]
    yield holds("1Lbb", "all points", {point["name"] for point in points} == set(right))
    for point in points:
        own = right[point["name"]]
        found, wanted = ([item["CLs_obs"], *item["CLs_exp"]] for item in (point, own))
        if point["name"] == "C1N2_Wh_hbb_275_25":
            # TtbarFSR has two minima in the Asimov fit. From eight starts pyhf finds q = 31.69617, which the
            # reference holds, and the lower 31.67294.
            band = np.arange(2, -3, -1)
            wanted[1:] = ndtr(-np.sqrt(31.67294) - band) / ndtr(-band)
        yield close("1Lbb", point["name"], found, wanted, 0.5 if own.get("several_minima") else 1e-3)


def _compare(case, route, right, slack, fit, cls, limit, significance):
    poi = right["poi"]
    yield close(case, f"twice_nll, {route}", fit["twice_nll"], right["twice_nll"], absolute=1e-4 + slack)
    yield close(case, f"POI, {route}", fit["mle_parameters"][poi], right["poi_value"], absolute=1e-3)
    if right["poi_error"] is None:
        yield holds(case, f"at bound, {route}", poi in fit["at_bound"] and fit["errors"][poi] == [None])
    else:
        yield close(case, f"error, {route}", fit["errors"][poi], right["poi_error"], 1e-3)
    yield close(case, f"CLs, {route}", [cls["CLs_obs"], *cls["CLs_exp"]], [right["CLs_obs"], *right["CLs_exp"]], 1e-3)
    limits = [right["limit"]["observed"], *right["limit"]["expected"]]
    yield close(case, f"limits, {route}", [limit["observed"], *limit["expected"]], limits, 1e-3)
    yield close(case, f"z, {route}", significance["z"], right["z"], 1e-3, 1e-9)
