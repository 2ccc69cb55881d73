"""Shapes and unbinned fits against RooFit's recorded values."""

import numpy as np

import templfit
from templfit import unbinned as u
from validation.common import close, command, expected, folders, holds, minuit_error

_PLAIN = {
    "Gaussian": u.Gaussian,
    "BifurGauss": u.BifurcatedGaussian,
    "Exponential": u.Exponential,
    "Uniform": u.Uniform,
    "Polynomial": u.Polynomial,
    "Chebychev": u.Chebychev,
    "Bernstein": u.Bernstein,
    "BreitWigner": u.BreitWigner,
    "Voigtian": u.Voigtian,
    "Landau": u.Landau,
    "ArgusBG": u.Argus,
    "CBShape": u.CrystalBall,
    "CrystalBall": u.DoubleCrystalBall,
    "Johnson": u.Johnson,
    "Novosibirsk": u.Novosibirsk,
    "Lognormal": u.LogNormal,
    "Gamma": u.Gamma,
}
_FLOOR = 1e-10  # the references' own numerical integrals are no better


def _shape(kind, x, a, sample):
    """The pdf for RooFit's constructor arguments ``a``."""
    if kind in _PLAIN:
        return _PLAIN[kind](x, *a.values())

    def part(own):
        return _PLAIN[own["pdf"]](x, *list(own.values())[1:])

    def category(name):
        return u.Category(name, {"minus": -1, "plus": 1})

    if "Decay" in kind:
        keys = {
            "bias": a["res_mean"],
            "resolution": a["res_sigma"],
            "sides": {"SingleSided": "positive"}.get(a["type"], "both"),
        }
    makers = {
        "Poisson": lambda: u.Poisson(x, a["mean"], not a["noRounding"]),
        "HistPdf": lambda: u.Histogram(x, a["edges"], a["contents"], bool(a["intOrder"])),
        "KeysPdf_fixed": lambda: u.KernelEstimate(x, sample, a["rho"], adaptive=False),
        "KeysPdf_adaptive": lambda: u.KernelEstimate(
            x, sample, a["rho"], mirror={"NoMirror": "none"}.get(a["mirror"], "both")
        ),
        "Decay": lambda: u.Decay(x, a["tau"], **keys),
        "BMixDecay": lambda: u.MixingDecay(
            x, a["tau"], category("mixState"), category("tagFlav"), a["dm"], a["mistag"], a["delMistag"], **keys
        ),
        "BCPGenDecay": lambda: u.CPDecay(
            x, a["tau"], category("tag"), *map(a.get, ("dm", "C", "S", "avgMistag", "delMistag", "mu")), **keys
        ),
        "BDecay": lambda: u.GeneralDecay(x, *list(a.values())[:7], **keys),
        "LandauGaussFFT": lambda: u.Convolution(
            x, [u.Landau(x, a["landau_mean"], a["landau_sigma"]), u.Gaussian(x, a["gauss_mean"], a["gauss_sigma"])]
        ),
        "IntegralMorph": lambda: u.IntegralMorph(x, [part(a["pdf1"]), part(a["pdf2"])], a["alpha"]),
        "MomentMorph": lambda: u.MomentMorph(
            x, list(map(part, a["pdfList"])), a["m"], a["mrefList"], a["setting"] != "Linear"
        ),
    }
    return makers[kind]()


def shapes(corpus):
    reference = expected(corpus / "roofit", "pdf_values.json")
    for kind, entry in reference["pdfs"].items():
        for number, own in enumerate(entry["sets"]):
            pdf = _shape(kind, u.Observable("x", *own["range"]), own["args"], reference["keys_sample"])
            for state in own.get("states", [own]):
                states = state.get("state", {})
                found = {
                    "density": pdf.density({"x": own["x"], **states}),
                    "integral": pdf.integral({"x": own["sub_range"], **states}),
                }
                for key, scale in (("density", np.max(state["density"])), ("integral", 1.0)):
                    allowed = (1.06 * own["deviation"][key] + _FLOOR) * scale  # It is stated to two digits.
                    yield close(kind, f"{key} {number}", found[key], state[key], absolute=allowed)
                    yield close(
                        kind, f"{key} {number}, formula", found[key], state[f"formula_{key}"], absolute=1e-7 * scale
                    )


def model_of(folder, right, **changes):
    given = right["options"]
    options = {
        "ranges": {"x": list(given["fit_ranges"].values())} if "fit_ranges" in given else None,
        "conditional": given.get("conditional_observables"),
        "weight": given.get("weight_column"),
        "constraints": given.get("external_constraint"),
    }
    options = {key: value for key, value in options.items() if value} | changes
    return u.factory(right["factory"]).model(right["pdf"], folder / "data.csv", **options)


def _compare(case, values, errors, right, loose):
    for name, own in right.items():
        yield close(case, name, values[name], own["value"], absolute=(0.05 if loose else 0.01) * own["error"])
        yield close(case, f"error of {name}", errors[name], own["error"], rel=0.01)


def fits(corpus):
    for folder in folders(corpus / "roofit"):
        if folder.name == "hs3":
            continue
        case, right = folder.name, expected(folder)
        fit = templfit.fit(model := model_of(folder, right))
        errors = dict(fit.errors)
        if case == "diphoton_tutorial":  # MINUIT's bound transform shrinks an error that is a seventh of its range.
            errors["norm_s"] = minuit_error(fit.values["norm_s"], errors["norm_s"], 10, 100)
        yield from _compare(
            case, fit.values, errors, right["parameters"], case in ("landau_gauss", "diphoton_tutorial")
        )
        offset = right.get("independent_check", {}).get("nll_offset", 0)
        yield close(case, "-ln L", fit.twice_nll / 2, right["nll_at_minimum"] - offset, absolute=0.01)
        if "correlation" in right:
            yield close(
                case,
                "correlations",
                fit.correlation.of(right["correlation"]["order"]),
                right["correlation"]["matrix"],
                absolute=0.005,
            )
        if minos := right.get("minos"):
            name = minos["parameter"]
            ends = np.subtract(templfit.interval(model, name).intervals[name], fit.values[name])
            yield close(case, "MINOS", ends, [minos["lower"], minos["upper"]], rel=0.005)
        if variant := right.get("fraction_variant"):
            fit = templfit.fit(
                model_of(folder, right | {"factory": [*right["factory"][:-1], variant["factory_last_line"]]})
            )
            yield close(
                case,
                "errors with a fraction",
                [fit.errors[name] for name in variant["errors_sandwich"]],
                list(variant["errors_sandwich"].values()),
                rel=0.01,
            )


def hs3_fits(corpus):
    """RooFit's errors for the weighted file are uncorrected. Ours are corrected, unless the weights are frequencies."""
    folder = corpus / "roofit" / "hs3"
    for name, right in expected(folder)["files"].items():
        if name == "histfactory.json":
            continue
        wanted = right["parameters"]
        if name == "weighted_asymptotic.json":
            patch = [{"op": "add", "path": "/unbinned/0/frequencies", "value": True}]
            fit = templfit.fit(templfit.load(folder / name, patches=[patch]).model())
            yield from _compare(name, fit.values, fit.errors, wanted, False)
            wanted = expected(corpus / "roofit" / "weighted_asymptotic")["parameters"]
        status, result, _ = command("fit", folder / name)
        yield holds(name, "the command succeeds", status == 0)
        values, errors = ({key: own[0] for key, own in result[part].items()} for part in ("mle_parameters", "errors"))
        yield from _compare(name, values, errors, wanted, name == "landau_gauss.json")
        for to in ("templfit", "hs3"):
            again = templfit.fit(templfit.load(templfit.convert(templfit.load(folder / name), to=to)).model())
            yield close(name, f"through {to}", again.twice_nll, result["twice_nll"], absolute=1e-6)
