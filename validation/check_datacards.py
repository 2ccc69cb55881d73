"""The datacards, against Combine's own numbers."""

import math
import tempfile
from pathlib import Path

import numpy as np

import templfit
from templfit.model.modifiers import NormSys
from validation.common import atlas_workspace, card_workspace, close, default_bounds, expected, folders, holds

# Without a signal, Combine's fit of these cards is stopped by ranges that they do not state.
_ON_IMPLICIT_BOUNDS = ("ci-large-yields",)


def _rises(model, points):
    return [(model.twice_nll(point["values"]) - model.twice_nll()) / 2 for point in points]


def _allowed(right, phrase):
    """Whether the case's notes widen a tolerance."""
    return any(phrase in note for note in right["notes"])


def cards(corpus):
    for folder in folders(corpus / "datacards"):
        case, right = folder.name, expected(folder)
        workspace, check = card_workspace(folder, right), right["nll_check"]
        model, wanted = workspace.model(), [point["delta_nll"] for point in check["points"]]
        padding = 5e-4 * _allowed(right, "padding")
        yield close(case, "delta_nll", _rises(model, check["points"]), wanted, 1e-6, 1e-6 + padding)
        names = model.parameters
        yield holds(case, "names", set(np.array(names.labels)[~names.fixed]) == set(check["parameters"]))
        nuisances = {name: item for name, item in check["parameters"].items() if name not in right["poi_range"]}
        yield from _starts_and_ranges(case, model, nuisances)
        ours = _rises(model, check["points"])
        with tempfile.TemporaryDirectory() as scratch:
            for to, name in (("templfit", "card.json"), ("datacard", "card.txt")):
                templfit.convert(workspace, Path(scratch, name), to=to)
                again = templfit.load(Path(scratch, name)).model()
                yield close(case, f"written as {to}", _rises(again, check["points"]), ours, absolute=1e-9)
        if case in _ON_IMPLICIT_BOUNDS:
            workspace = _with_stated_ranges(workspace, nuisances)
        yield from _inference(case, right, with_poi_range(workspace, right).model())


def _starts_and_ranges(case, model, nuisances):
    """Combine's ranges are our defaults, unless the parameter's meaning gives a bound further out."""
    if not nuisances:
        return
    parameters = model.parameters
    where = parameters.positions(nuisances)
    yield close(case, "nominal", parameters.inits[where], [item["nominal"] for item in nuisances.values()], 1e-4, 1e-6)
    low, high = default_bounds(parameters)
    for (name, item), position in zip(nuisances.items(), where, strict=True):
        if item["min"] is not None:
            yield close(case, f"min {name}", low[position], _lowest(model, name, item["min"]), 1e-4, 1e-6)
        if item["max"] is not None:
            yield close(case, f"max {name}", high[position], item["max"], 1e-4, 1e-6)


def _lowest(model, name, combines):
    """A constrained factor or count may go down to 0, and a trG to where its steepest factor reaches 0."""
    declared = model.parameters.sets[name]
    unstated = {setting.name for setting in model.workspace.parameter_settings if setting.open_below}
    is_factor = declared.types == ("mcstat",) or (declared.types == ("normfactor",) and name in unstated)
    if is_factor and combines >= 0:
        return 0.0
    samples = (sample for channel in model.workspace.channels for sample in channel.samples)
    slopes = [
        normsys.data.hi - 1
        for sample in samples
        for normsys in sample.of_kind(NormSys)
        if normsys.name == name and normsys.interpolation == "linear"
    ]
    if declared.constraint == "gaussian" and combines == -7 and max(slopes, default=0) > 0:
        return -1 / max(slopes)
    return combines


def _with_stated_ranges(workspace, nuisances):
    document = workspace.to_dict()
    config = document["measurements"][0]["config"]
    settings = {setting["name"]: setting for setting in config["parameters"]}
    for name, item in nuisances.items():
        setting = settings.setdefault(name, {"name": name})
        setting.update(bounds=[[item["min"], item["max"]]], open_below=False, open_above=False)
    config["parameters"] = list(settings.values())
    return templfit.load(document)


def with_poi_range(workspace, right):
    """Combine's results use the range of its command line."""
    document = workspace.to_dict()
    for setting in document["measurements"][0]["config"]["parameters"]:
        if setting["name"] in right["poi_range"]:
            setting.update(bounds=[right["poi_range"][setting["name"]]], open_above=False)
            setting["inits"] = [min(setting["inits"][0], setting["bounds"][0][1])]
    return templfit.load(document)


def _exact_simple_end(rise):
    """With no event seen, the rise is s + pull^2 / 2 for a signal s = 4.76 r 1.2^pull. Combine is 0.5% below this."""
    slope = math.log(1.2)
    signal = (math.sqrt(1 + 2 * rise * slope**2) - 1) / slope**2  # The best pull is -s * slope.
    return signal / 4.76 * 1.2 ** (signal * slope)


def _inference(case, right, model):
    fit = templfit.fit(model)
    cl = math.erf(math.sqrt(right["fit_interval_nll_rise"]))
    intervals = templfit.interval(model, cl=cl).intervals
    for name, best in right["fit"].items():
        error = best["high"] - best["best"]
        if name in fit.degenerate:
            # Any value along the flat direction is a best fit, so Combine's must be as good as ours.
            held = templfit.fit(model, fixed={name: best["best"]})
            yield close(case, f"best {name} (degenerate)", held.twice_nll, fit.twice_nll, absolute=1e-6)
        else:
            yield close(case, f"best {name}", fit.values[name], best["best"], absolute=0.005 * error)
        slack = (0.01 if _allowed(right, "1 % on the errors") else 0.005) * error
        high = _exact_simple_end(right["fit_interval_nll_rise"]) if case == "counting-simple" else best["high"]
        yield close(case, f"interval {name}", intervals[name], [best["low"], high], absolute=slack)
    if "gof_saturated" in right:
        slack = 0.02 if _allowed(right, "0.02 on the GoF") else 0.002
        yield close(case, "saturated", templfit.gof(model).statistic, right["gof_saturated"], absolute=slack)
    if limits := right.get("limits"):
        limit = templfit.upper_limit(model, quantiles=limits["quantiles"])
        yield close(case, "limits", [limit.observed, *limit.expected], [limits["observed"], *limits["expected"]], 2e-3)
    if "significance" in right:
        slack = 0.005 if _allowed(right, "0.005 on the significance") else 0.002
        yield close(case, "significance", templfit.significance(model).z, right["significance"], absolute=slack)


def combined_with_atlas(corpus):
    """The likelihood of a combination is the sum of its parts', with the shared constraint counted once."""
    folder = corpus / "datacards" / "ci-automcstats"
    right, atlas = expected(folder), expected(corpus / "atlas" / "staus")
    shared = next(name for name, item in right["nll_check"]["parameters"].items() if item["constraint"] == "gaussian")
    card = templfit.rename(card_workspace(folder, right), modifiers={shared: "EG_SCALE_ALL"})
    parts = [atlas_workspace(corpus / "atlas" / "staus"), card]
    values = dict(zip(card.model().parameters.labels, card.model().parameters.inits + 0.1, strict=True))
    values |= atlas["points"][0]["values"]

    def rise(workspace):
        model = workspace.model()
        return model.twice_nll({k: v for k, v in values.items() if k in model.parameters.sizes}) - model.twice_nll()

    wanted = sum(map(rise, parts)) - values["EG_SCALE_ALL"][0] ** 2
    for order in (parts, parts[::-1]):
        yield close("staus and ci-automcstats", "sum", rise(templfit.combine(order)), wanted, absolute=1e-8)
