"""Shapes, templates and factory statements against a running ROOT.

``python -m validation.check_root_shapes ROOT_BIN`` times the fits beside RooFit's.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tabulate import tabulate

import templfit
from templfit import unbinned as u
from templfit.formats.roofit.classes import MORPH_SETTINGS
from validation.common import close, holds

_EVENTS = 10_000
_NORM = 1e-4  # the accuracy of the integrals in RooFit
_X = u.Observable("x", 0, 10)
_Y = u.Observable("y", -2, 3)
_VARIABLES = ["x[0,10]", "y[-2,3]"]
_ALONG_X = {"x": np.linspace(0.013, 9.987, 41).tolist()}
_IN_PLANE = {"x": np.repeat(np.linspace(0.3, 9.6, 7), 5).tolist(), "y": np.tile(np.linspace(-1.9, 2.8, 5), 7).tolist()}

# Ordinary arguments first, then extreme ones.
_SHAPES = {
    "GaussExpTails": ["5,0.7,1.2,1.8", "5,0.01,0.05,0.02", "-3,2,6,0.5", "5,0.5,30,30", "12,1,0.001,9"],
    "BukinPdf": ["5,0.8,0.15,-0.1,0.05", "5,0.8,0,0,0", "4,0.3,-0.9,-0.01,-1", "5,2,3,0.001,-0.3", "11,1,0.01,-0.2,0"],
    "DstD0BG": ["0.4,3,1.2,0.5", "0.01,0.002,-0.5,0", "3,0.5,-3,0.001", "2,0.3,1,-1.1", "1,900,8,0"],
    "Hypatia2": [
        "-2,0,0,1,5,2,3,2,3",
        "-1.5,0.8,0.1,0.9,5,2,3,2.5,2",
        "-2.5,0.005,0,0.3,5,1.5,1,3,4",
        "-0.1,0,-0.3,0.02,4,50,0.5,0.3,20",
        "3,0.001,0.2,1,5,100,1,100,1",
        "-20,200,0,1,12,3,40,1,1",
        "0.5,2,-0.4,0.5,5,0.8,0.01,6,9",
    ],
}
_PEAKS = ["Gaussian::a(x,3,0.5)", "CBShape::b(x,5,0.7,1.5,4)", "Gaussian::c(x,6,1.6)"]
_STATEMENTS = {
    "EDIT": [
        "Gaussian::g(x,m[5,0,10],expr::s('0.2*m+0.1',m))",
        "SUM::sum(f[0.4,0,1]*g,Exponential::e(x,-0.2))",
        "EDIT::model(sum,m=other[3,0,10],e=Uniform::flat(x))",
    ],
    "NCONV": ["NCONV::model(x,BreitWigner::a(x,5,1),Gaussian::b(x,0.1,0.6))"],
    **{
        f"MomentMorph {setting}": [*_PEAKS, f"MomentMorph::model(m[1.4,0,3],{{x}},{{a,b,c}},{{0,1,3}},{setting})"]
        for setting in MORPH_SETTINGS
    },
}
_BACKGROUND = ["Exponential::bkg(x,c[-0.2,-1,0])", "SUM::model(s[4000,0,20000]*sig,b[6000,0,20000]*bkg)"]
_MASS = "mean[5,4,6]"
_WIDTH = "sigma[0.5,0.1,2]"
_FITS = {
    "GaussExpTails": [f"GaussExpTails::sig(x,{_MASS},{_WIDTH},kl[1,0.3,3],kh[1.3,0.3,3])", *_BACKGROUND],
    "Bukin": [f"BukinPdf::sig(x,{_MASS},{_WIDTH},xi[0.1,-0.5,0.5],left[-0.1,-2,2],-0.05)", *_BACKGROUND],
    "Hypatia, zeta 0": [f"Hypatia2::sig(x,l[-2.5,-9,-0.5],0,0,{_WIDTH},{_MASS},a[1,0.2,4],2,2,3)", *_BACKGROUND],
    "Hypatia": [f"Hypatia2::sig(x,l[-2.5,-9,-1.1],0.1,0,{_WIDTH},{_MASS},2,2,2.5,3)", *_BACKGROUND],
    "DstD0BG": [
        f"Gaussian::sig(x,{_MASS},{_WIDTH})",
        "DstD0BG::bkg(x,0.5,c[2,0.3,9],a[-0.3,-3,3],0)",
        _BACKGROUND[1],
    ],
    "MomentMorph": [*_PEAKS, "MomentMorph::model(m[0.6,0,3],{x},{a,b,c},{0,1,3},Linear)"],
    "ExtendPdf in a range": [f"Gaussian::g(x,{_MASS},{_WIDTH})", "ExtendPdf::model(g,n[5000,0,20000],'peak')"],
    "SIMCLONE": [
        f"SUM::sum(f[0.4,0,1]*Gaussian::g(x,{_MASS},{_WIDTH}),Exponential::e(x,c[-0.2,-1,0]))",
        "SIMCLONE::model(sum,$SplitParam(mean,run[early=0,late=1]),$SplitParam({f,c},{run,tag[a=0,b=1]}))",
    ],
    # Not a RooProdPdf, whose fit to a union is wrong in RooFit.
    "union of boxes": ["Gaussian::model(y,expr::line('m+c*x',m[0.3,-1,1],c[0.1,-1,1],x),s[1,0.3,3])"],
    "infinite range": [
        "Gaussian::sig(z,mean[5,4,6],sigma[0.5,0.1,2])",
        "SUM::model(f[0.4,0,1]*sig,Gaussian::wide(z,centre[3,0,6],width[4,2,9]))",
    ],
}
_NAMED_RANGES = {"peak": {"x": (4.5, 5.3)}, "left": {"x": (0, 3), "y": (-2, 0.5)}, "top": {"x": (3.5, 10), "y": (1, 3)}}


def _sample(count=300):
    """The sum of these weights equals the effective number of the events, which RooNDKeysPdf takes it for."""
    rng = np.random.default_rng(1)
    x = rng.beta(2, 3, count) * 10
    y = np.clip(0.25 * x - 1 + rng.normal(0, 0.7, count), -1.99, 2.99)
    weights = rng.uniform(0.2, 2, count)
    return {"x": x.tolist(), "y": y.tolist()}, (weights * weights.sum() / (weights @ weights)).tolist()


def _templates():
    """By name: our pdf, how ROOT makes it, and the tolerance."""
    columns, weights = _sample()
    points = list(columns.values())
    found = {}
    for mirror, ours in (("NoMirror", "none"), ("MirrorBoth", "both")):
        recipe = {"class": "keys", "columns": {"x": columns["x"]}, "mirror": mirror}
        pdf = u.KernelEstimate(_X, points[0], mirror=ours, weights=[0.3] * len(weights))  # Their scale does not count.
        found[f"KeysPdf {mirror}"] = pdf, recipe, 1e-2  # RooFit draws lines through 1,000 values.
    for options, rotate in (("", True), ("a", True), ("ma", True), ("ma", False)):
        recipe = {"class": "kernels", "columns": columns, "weights": weights, "options": options, "rotate": rotate}
        pdf = u.MultivariateKernelEstimate([_X, _Y], points, 1, "a" in options, "m" in options, rotate, weights)
        found[f"NDKeysPdf {options!r} {rotate}"] = pdf, recipe | {"reach": 60.0}, 1e-6
    counts = np.histogramdd(points, [8, 5], [(0, 10), (-2, 3)], weights=weights)
    for order in (0, 1):
        recipe = {"class": "histogram", "columns": columns, "weights": weights, "bins": [8, 5], "order": order}
        found[f"HistPdf of order {order}"] = u.Histogram.of([_X, _Y], counts, interpolate=bool(order)), recipe, 1e-9
    return found


def _grid_morph(setting):
    shapes = {f"g{k}": (4 + k % 3 * 0.7, 0.4 + 0.4 * (k // 3) + 0.02 * k) for k in range(6)}
    references = [[0, 2], [0, 1, 3]]
    recipe = {"class": "morph", "pdfs": list(shapes), "m": ["p", "q"], "references": references, "setting": setting}
    variables = [f"Gaussian::{name}(x,{mean},{sigma})" for name, (mean, sigma) in shapes.items()]
    case = {"variables": [*_VARIABLES, "p[0.7,0,2]", "q[1.6,0,3]", *variables], "statements": [], "template": recipe}
    pdfs = [u.Gaussian(_X, *arguments) for arguments in shapes.values()]
    m = [u.Parameter("p", 0.7, 0, 2), u.Parameter("q", 1.6, 0, 3)]
    return u.GridMorph(_X, pdfs, m, references, *MORPH_SETTINGS[setting]), case | {"points": _ALONG_X}


def _stated(kind, numbers):
    """With a variable for each number, since ROOT 6.40 crashes on a Hypatia2 of constants."""
    variables = (f"p{k}[{number}]" for k, number in enumerate(numbers.split(",")))
    return f"{kind}::model(x,{','.join(variables)})"


def _density_cases():
    """By name: our pdf, the case for ROOT, and the tolerance."""
    stated = {f"{kind}({text})": [_stated(kind, text)] for kind, texts in _SHAPES.items() for text in texts}
    for name, statements in (stated | _STATEMENTS).items():
        case = {"variables": _VARIABLES, "statements": statements, "points": _ALONG_X}
        yield name, _factory(case).pdf("model", "x"), case, 1e-8 if name in stated else 1e-4
    recipe = {"class": "gaussian", "covariance": [[4, 0.8], [0.8, 1]]}
    case = {"variables": [*_VARIABLES, "mx[4]", "my[0.5]"], "statements": [], "template": recipe, "points": _IN_PLANE}
    stated = u.factory([*case["variables"], "MultiVarGaussian::model({x,y},{mx,my},v)"], v=recipe["covariance"])
    yield "MultiVarGaussian", stated.pdf("model", ["x", "y"]), case, 1e-9
    for name, (pdf, recipe, tolerance) in _templates().items():
        points = _IN_PLANE if "y" in pdf.observables else _ALONG_X
        yield name, pdf, {"variables": _VARIABLES, "statements": [], "template": recipe, "points": points}, tolerance
    for setting in ("Linear", "NonLinear", "NonLinearPosFractions"):
        yield f"morph in two parameters {setting}", *_grid_morph(setting), 1e-5


def _factory(case, **pdfs):
    statements = [*case["variables"], *case["statements"]]
    return u.factory(statements, case.get("named_ranges"), **pdfs)


def _fit_cases(repeats):
    """By name: the case for ROOT, and our pdfs that its statements name."""
    common = {"variables": [*_VARIABLES, "z[-1e30,1e30]"], "named_ranges": _NAMED_RANGES, "repeats": repeats}
    cases = {name: (common | {"statements": statements}, {}) for name, statements in _FITS.items()}
    cases["union of boxes"][0]["range"] = "left,top"
    cases["MomentMorph"][0]["options"] = {"EvalBackend": "legacy"}  # The default crashes in ROOT 6.40.
    cases["Bukin"][0]["precision"] = 1e-11  # At the default, the noise of the norm stops MINUIT.
    peak = f"PROD::sig(Gaussian::gx(x,{_MASS},{_WIDTH}),Gaussian::gy(y,0,0.5))"
    for name in ("HistPdf of order 0", "NDKeysPdf 'ma' True"):
        pdf, recipe, _ = _templates()[name]
        statements = [peak, "SUM::model(f[0.3,0,1]*sig,template)"]
        cases[name] = common | {"statements": statements, "template": recipe}, {"template": pdf}
    morph, case = _grid_morph("Linear")
    of_morph = {"variables": case["variables"], "template": case["template"], "repeats": repeats}
    statements = ["SUM::model(f[0.7,0,1]*template,Uniform::flat(x))"]
    cases["morph in two parameters"] = of_morph | {"statements": statements}, {"template": morph}
    for name, (case, pdfs) in cases.items():
        text = "".join(case["statements"])
        observables = ["z"] if "(z," in text else ["x", "y"] if "(y," in text else ["x"]
        source = _factory(case, **pdfs).pdf("sum" if name == "SIMCLONE" else "model", observables)
        events = source.sample(_EVENTS, seed=1)
        if name == "SIMCLONE":
            events |= {"run": np.arange(_EVENTS) % 2, "tag": np.arange(_EVENTS) // 2 % 2}
        case["events"] = {key: column.tolist() for key, column in events.items()}
    return cases


def _ask_root(cases, root):
    with tempfile.TemporaryDirectory() as folder:
        asked = Path(folder, "cases.json")
        answered = Path(folder, "answers.json")
        asked.write_text(json.dumps(cases))
        environment = os.environ | {"PATH": f"{root}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}
        script = Path(__file__).with_name("shapes_in_root.py")
        subprocess.run(
            [root / "python", script, asked, answered], check=True, env=environment, stdout=subprocess.DEVNULL
        )
        return json.loads(answered.read_text())


def _our_fit(case, pdfs):
    """From the statements to the errors."""
    events = {name: np.array(column) for name, column in case["events"].items()}
    fresh = {name: pdf.replaced() for name, pdf in pdfs.items()}
    before = time.process_time()
    result = templfit.fit(_factory(case, **fresh).model("model", events, ranges=case.get("range")))
    return result, time.process_time() - before


def shapes(root):
    """RooFit's numerical norms are rough, so its densities are scaled to ours at the peak, and the norm is a check."""
    densities = list(_density_cases())
    fits = _fit_cases(repeats=1)
    asked = {name: case for name, _, case, _ in densities} | {f"fit: {name}": case for name, (case, _) in fits.items()}
    with tempfile.TemporaryDirectory() as folder:
        for number, (case, _) in enumerate(fits.values()):
            case["file"] = str(Path(folder, f"{number}.root"))
        answers = _ask_root(asked, root)
        saved = {name: templfit.fit(templfit.load(case["file"]).model()) for name, (case, _) in fits.items()}
    for name, pdf, case, tolerance in densities:
        ours = pdf.density(case["points"])
        theirs = np.array(answers[name])
        theirs = np.where(ours < 0, ours, theirs)  # RooFit has no value where a morph is negative.
        ratio = ours.max() / theirs[ours.argmax()]
        yield close(name, "shape", ours, theirs * ratio, rel=tolerance, absolute=tolerance * 1e-2 * ours.max())
        if name != "MultiVarGaussian" and "NDKeysPdf" not in name:  # RooFit approximates their norms.
            yield close(name, "norm", ratio, 1, rel=max(tolerance, _NORM))
    for name, (case, pdfs) in fits.items():
        result, _ = _our_fit(case, pdfs)
        parameters = answers[f"fit: {name}"]["parameters"]
        yield holds(f"fit: {name}", "names", parameters.keys() <= set(result.values))
        for key, (value, error) in parameters.items():
            yield close(f"fit: {name}", key, result.values[key], value, absolute=0.05 * error)
            yield close(f"fit: {name}", f"{key} from the file", saved[name].values[key], value, absolute=0.05 * error)
            yield close(f"fit: {name}", f"error of {key}", result.errors[key], error, rel=0.03)


def main():
    fits = _fit_cases(repeats=3)
    answers = _ask_root({name: case for name, (case, _) in fits.items()}, Path(sys.argv[1]))
    rows = []
    for name, (case, pdfs) in fits.items():
        ours = min(_our_fit(case, pdfs)[1] for _ in range(case["repeats"]))
        theirs = answers[name]["seconds"]
        rows.append([name, 1000 * ours, 1000 * theirs, theirs / ours])
    print(tabulate(rows, [f"fit of {_EVENTS:,} events", "templfit (ms)", "RooFit (ms)", "ratio"], floatfmt=".1f"))


if __name__ == "__main__":
    main()
