"""HistFactory XML and HS3, against RooFit's fits; and, if ROOT is at hand, what templfit writes."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import templfit
from validation.common import close, default_bounds, expected, holds, minuit_error
from validation.random_models import histfactory


def our_label(root_name, model):
    """alpha_x is x, Lumi is lumi, and gamma_x_bin_1_0 is a component of x."""
    if not (match := re.fullmatch(r"gamma_(.+)_bin_([\d_]+)", root_name)):
        return "lumi" if root_name == "Lumi" else root_name.removeprefix("alpha_")
    name, index = re.sub("^stat_", "staterror_", match[1]), [int(digits) for digits in match[2].split("_")]
    carrier = next(c for c in model.workspace.channels for s in c.samples if any(m.name == name for m in s.others))
    return f"{name}[{np.ravel_multi_index(index, [len(axis.edges) - 1 for axis in carrier.axes])}]"


def _compare(case, model, parameters, fit=None):
    fit = fit or templfit.fit(model)
    labels = [our_label(name, model) for name in parameters]
    values, errors = (np.array([item[key] for item in parameters.values()]) for key in ("value", "error"))
    yield holds(case, "parameters", len(labels) == model.parameters.size - len(fit.fixed))
    yield close(case, "values", (np.array([fit.values[label] for label in labels]) - values) / errors, 0, absolute=0.01)
    yield from _errors(case, model, fit, labels, errors)


def _errors(case, model, fit, labels, errors):
    ours, where = np.array([fit.errors[label] for label in labels]), model.parameters.positions(labels)
    low, high = (side[where] for side in default_bounds(model.parameters))
    yield close(case, "errors", minuit_error(fit.values.array[where], ours, low, high), errors, 0.01)


def xml(corpus):
    for path, measurements in expected(corpus / "xml").items():
        for name, right in measurements.items():
            model = templfit.load(corpus / "xml" / path, measurement=name).model()
            if name == "GammaExample":  # ROOT puts this constraint's peak at 0.9, where 1 is meant.
                yield holds(f"{path} {name}", "peak at 1", abs(templfit.fit(model).values["beta_syst2"] - 1) < 0.02)
            elif "alpha_coupled_histosys" in right["parameters"]:
                yield from _higher_minimum(f"{path} {name}", model, right["parameters"])
            else:
                yield from _compare(f"{path} {name}", model, right["parameters"])


def _higher_minimum(case, model, parameters):
    """RooFit stops in the higher of two minima. Ours must be lower, and confined to RooFit's side must equal it."""
    document = model.workspace.to_dict()
    for setting in document["measurements"][0]["config"]["parameters"]:
        if setting["name"] == "coupled_histosys":
            setting.update(inits=[-0.5], bounds=[[-5, -0.1]], open_below=False, open_above=False)
    confined = templfit.load(document).model()
    yield holds(case, "a lower minimum", templfit.fit(model).twice_nll < templfit.fit(confined).twice_nll - 1)
    yield from _compare(case, model, parameters, templfit.fit(confined))


def hs3(corpus):
    folder = corpus / "roofit" / "hs3"
    right = expected(folder)["files"]["histfactory.json"]
    yield from _compare("histfactory.json", templfit.load(folder / "histfactory.json").model(), right["parameters"])


def written_for_root(corpus, root_bin):
    """Fits in real ROOT of the XML and HS3 that templfit writes."""
    sources = {
        "valid.json": corpus / "bad-input" / "valid.json",
        **{f"random {seed}": histfactory(seed) for seed in (0, 1, 2, 7)},
    }
    sources["ShapeSys2D"] = corpus / "xml/examples/config/examples/example_ShapeSys2D.xml"
    for case, source in sources.items():
        workspace = templfit.load(source)
        fit, poi = templfit.fit(workspace.model()), workspace.pois[0]
        for to, name in (("xml", "top.xml"), ("hs3", "model.json")):
            with tempfile.TemporaryDirectory() as folder:
                templfit.convert(workspace, Path(folder, name), to=to)
                if to == "xml":
                    subprocess.run([root_bin / "hist2workspace", name], cwd=folder, capture_output=True, check=True)
                    name = next(Path(folder).glob("*_combined_*_model.root")).name
                script = Path(__file__).with_name("fit_in_root.py")
                output = subprocess.run(
                    [root_bin / "python", script, name, poi], cwd=folder, capture_output=True, text=True, check=True
                )
            value, error = json.loads(output.stdout.splitlines()[-1])
            yield close(case, f"{to} value", value, fit.values[poi], absolute=0.01 * error + 1e-4)
            if poi not in fit.at_bound and fit.values[poi] > fit.errors[poi]:
                yield close(case, f"{to} error", error, fit.errors[poi], 0.02)
