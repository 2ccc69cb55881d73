"""The densities of decays and resolution models beside RooFit's: python -m validation.decays --root ROOT_BIN_FOLDER

Each is declared in both factories, and read from ROOT's workspace. ROOT reads those that we can write as HS3.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import templfit
from templfit import unbinned as u
from validation.stopwatch import run_process

_TOLERANCE = 1e-9  # ROOT approximates the Faddeeva function.
_EVENTS = {"t": [-2.5, -0.4, 0.1, 0.9, 3.0, 7.5], "tag": [1, -1, 1, 1, -1, -1], "e": [0.6, 0.5, 1.0, 0.7, 1.4, 0.9]}
_MODELS = [
    "t[-3,8]",
    "e[0.4,1.5]",
    "tag[B0=1,B0bar=-1]",
    "tau[1.5,1,2]",
    "GaussModel::core(t,0.1,0.6)",
    "GaussModel::per_event(t,0.1,1.1,e)",
    "TruthModel::exact(t)",
    "GExpModel::early(t,0.6,0.9)",
    "GExpModel::late(t,0.6,0.9,0,Flipped)",
    "GExpModel::one_scale(t,1.1,0.8,e,0,Flipped)",
    "GExpModel::three_scales(t,0.2,1.1,0.8,e,e,e)",
    "AddModel::with_truth({core,exact},{0.7})",
    "AddModel::triple({per_event,three_scales,core},{0.5,0.3})",
    "AddModel::unscaled({late,with_truth},{0.5,0.3})",
]
_RESOLUTIONS = ["early", "late", "one_scale", "three_scales", "with_truth", "triple", "unscaled"]
_DECAYS = {
    "plain": "Decay::{}(t,tau,{},SingleSided)",
    "both": "Decay::{}(t,tau,{},DoubleSided)",
    "eff": "BCPEffDecay::{}(t,tag,tau,0.5,0.1,-1,0.9,0.7,1,0.02,{},DoubleSided)",
    "general": "BDecay::{}(t,tau,0.2,1,0.3,0.4,0.2,0.5,{},DoubleSided)",
}
_IN_HS3 = ["plain_with_truth", "both_with_truth"]


def _deviation(found, wanted):
    return float(np.max(np.abs(np.divide(found, wanted) - 1)))


def _stored_deviation(path, name, wanted):
    """Of -ln L. A workspace does not say which observables are conditional."""
    document = templfit.load(path, pdf=name, dataset="data").to_dict()
    (channel,) = document["unbinned"]
    channel["conditional"] = [item["name"] for item in channel["observables"] if item["name"] == "e"]
    return abs(templfit.load(document).model().twice_nll() / 2 + np.log(wanted).sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, metavar="FOLDER", help="ROOT's bin folder")
    python = parser.parse_args().root / "python"
    pdfs = {f"{kind}_{model}": (text, model) for kind, text in _DECAYS.items() for model in _RESOLUTIONS}
    for model in ("with_truth", "unscaled"):  # ROOT's density has an area of 1.01 for a two-sided sinh under the truth.
        del pdfs[f"general_{model}"]
    statements = [*_MODELS, *(text.format(name, model) for name, (text, model) in pdfs.items())]
    names = [*pdfs, "early", "three_scales"]
    shapes = u.factory(statements)
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        for name in _IN_HS3:
            templfit.convert(shapes.workspace(name, {"t": _EVENTS["t"]}), Path(scratch, f"{name}.hs3.json"), to="hs3")
        job = json.dumps({"statements": statements, "pdfs": names, "events": _EVENTS})
        script = Path(__file__).with_name("decays_in_roofit.py")
        theirs = json.loads(run_process([python, script, job, scratch]).output.splitlines()[-1])
        for name in names:
            pdf = shapes.pdf(name, ["t", "e"])
            points = {key: _EVENTS[key] for key in pdf.observables - {"e"}}
            ours = pdf.density(points, given={"e": _EVENTS["e"]} if "e" in pdf.observables else None)
            deviations = {route: _deviation(ours, found[name]) for route, found in theirs.items() if name in found}
            deviations["workspace"] = _stored_deviation(Path(scratch, "decays.root"), name, theirs["factory"][name])
            print(name, *(f"{route} {deviation:.0e}" for route, deviation in deviations.items()), sep=", ")
            worst = max(worst, *deviations.values())
    return 0 if worst < _TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
