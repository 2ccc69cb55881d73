"""Writes classes.root, with a pdf for each of Combine's classes, and classes.json, with their likelihoods in ROOT.

Run it in this folder, with the Python that has ROOT and Combine.
"""

import json
from pathlib import Path

import numpy as np
import ROOT

ROOT.gSystem.Load("libHiggsAnalysisCombinedLimit")
ROOT.RooAbsReal.defaultIntegratorConfig().setEpsRel(1e-10)
ROOT.RooAbsReal.defaultIntegratorConfig().setEpsAbs(1e-30)
ROOT.RooAbsReal.defaultIntegratorConfig().method1D().setLabel("RooAdaptiveGaussKronrodIntegrator1D")

POINTS = [{"a": 0.0, "b": 0.0}, {"a": 0.3, "b": -0.7}, {"a": -1.4, "b": 1.2}, {"a": 0.8, "b": 0.15}]
rng = np.random.default_rng(5)
kept = []


def made(cls, *arguments):
    kept.append(cls(f"node{len(kept)}", "", *arguments))
    return kept[-1]


def listed(*items):
    return ROOT.RooArgList(list(items))


def vector(*values, of="double"):
    return ROOT.std.vector[of](values)


x = ROOT.RooRealVar("x", "", 110, 150)
y = ROOT.RooRealVar("y", "", 0, 1)
z = ROOT.RooRealVar("z", "", 0, 3)
z.setBins(2)
x.setBins(4)
y.setBins(2)
a = ROOT.RooRealVar("a", "", 0, -2, 2)
b = ROOT.RooRealVar("b", "", 0, -2, 2)


def moving(value, step=0.05):
    """An argument that differs between the points, and from the others."""
    return made(ROOT.RooFormulaVar, f"{value} * (1 + {step} * (@0 + {rng.uniform(-1, 1):.1f} * @1))", listed(a, b))


def peak(mean=125, width=3):
    return moving(mean, 0.005), moving(width)


def histogram(*variables):
    contents = ROOT.RooDataHist(f"node{len(kept)}", "", ROOT.RooArgSet(*variables))
    kept.append(contents)
    for position in range(contents.numEntries()):
        contents.set(position, float(rng.integers(3, 12)), 0)
    return made(ROOT.RooHistPdf, ROOT.RooArgSet(*variables), contents)


def morphed(cls, variables, *options, algorithm=1):
    templates = [histogram(*variables) for _ in range(5)]
    functions = listed(*templates)
    if cls.__name__.endswith("2"):
        functions = ROOT.TList()
        for template in templates:
            functions.Add(template)
    return made(cls, *variables, *options, functions, listed(a, b), 0.5, algorithm)


def given_x(pdf):
    falling = made(ROOT.RooExponential, x, moving(-0.02))
    return made(
        ROOT.RooProdPdf, ROOT.RooArgSet(falling), ROOT.RooFit.Conditional(ROOT.RooArgSet(pdf), ROOT.RooArgSet(y))
    )


def interpolated(make, algorithm):
    return made(ROOT.VerticalInterpPdf, listed(make(0), make(1), make(-1.5)), listed(a), 0.5, algorithm)


def gaussian(shift):
    return made(ROOT.RooGaussian, x, *peak(128 + shift, 9 + shift))


def bump(function):
    """A pdf that shows the value of a function."""
    return made(ROOT.RooGenericPdf, "1 + @1 * (@0 - 110) / 40", listed(x, function))


def normalisation():
    function = made(ROOT.ProcessNormalization, 1.5)
    function.addLogNormal(1.2, a)
    function.addAsymmLogNormal(0.7, 1.1, b)
    function.addAsymmLogNormal(1.1, 1.3, a)
    function.addOtherFactor(moving(2))
    return function


def spline(kind):
    knots = np.array([-2, -1.2, -0.5, 0, 0.6, 1.1, 2])
    return made(ROOT.RooSpline1D, a, 7, knots, np.array([1, 2, 2.2, 3, 1.5, 1.8, 1]), kind)


def zz(cls):
    return made(cls, x, *(moving(value) for value in (120, 20, 90, 135, 10, 60, 0.4)))


def zz_v2(cls, count):
    values = (115, 12, 100, 0.04, 135, 9, 30, 0.1, 60, 0.06, 125, 7, 25, 0.03)
    return made(cls, x, *(moving(value) for value in values[:count]))


def scaling():
    coefficients = ROOT.std.map["std::string", "double"]()
    for key, value in {"a": 0.3, "a_2": 0.5, "a_b": -0.1, "b_2": 0.2, "absent": 9}.items():
        coefficients[key] = value
    return made(ROOT.RooEFTScalingFunction, coefficients, listed(a, b))


def expansion():
    powers = vector(vector(of="int"), vector(0, of="int"), vector(0, 1, 1, of="int"), of="std::vector<int>")
    centres = listed(ROOT.RooFit.RooConst(0.1), ROOT.RooFit.RooConst(-0.2))
    return made(ROOT.RooTaylorExpansion, listed(a, b), centres, powers, vector(2, 0.5, 0.3))


tails = [moving(value) for value in (1.2, 3, 1.6, 5)]
slopes = (listed(a, b), vector(0.9, 0.1))
pdfs = {
    "RooDoubleCB": made(ROOT.RooDoubleCB, x, *peak(), *tails),
    "RooDoubleCB_shifted": made(ROOT.RooDoubleCB, x, moving(3), *peak(), *tails),
    "RooDoubleCBFast": made(ROOT.RooDoubleCBFast, x, *peak(), *tails),
    "RooCB": made(ROOT.RooCB, x, *peak(125, 5), moving(2), moving(3), moving(0.1)),
    "RooBernsteinFast": made(ROOT.RooBernsteinFast[3], x, listed(moving(0.5), moving(2), moving(0.2))),
    "RooPower": made(ROOT.RooPower, x, moving(-4)),
    "RooFermi": made(ROOT.RooFermi, x, *peak()),
    "RooRelBW": made(ROOT.RooRelBW, x, *peak(), moving(1.2)),
    "RooLevelledExp": made(ROOT.RooLevelledExp, x, moving(20), moving(0.1), moving(100), moving(0.01)),
    "GaussExp": made(ROOT.GaussExp, x, *peak(), moving(0.8)),
    "RooModZPdf": made(ROOT.RooModZPdf, x, moving(-0.01)),
    "RooModZPdf_all": made(ROOT.RooModZPdf, x, *(moving(value) for value in (-0.01, 1e-5, 1.5, 90, 3))),
    "RooModZPdf_polynomial": made(ROOT.RooModZPdf, x, moving(-0.01), listed(moving(0.2), moving(0.1))),
    "RooExpPdf": made(ROOT.RooExpPdf, x, moving(-0.03), True),
    "RooSumTwoExpPdf": made(ROOT.RooSumTwoExpPdf, x, moving(-0.1), moving(-0.01), moving(0.4), True),
    "RooPowerLawPdf": made(ROOT.RooPowerLawPdf, x, moving(-2), True),
    "RooPowerLawPdf_plain": made(ROOT.RooPowerLawPdf, x, moving(-2), False),
    "RooSumTwoPowerLawPdf": made(ROOT.RooSumTwoPowerLawPdf, x, moving(-2), moving(-3), moving(0.4), moving(90)),
    "RooStepBernstein": made(
        ROOT.RooStepBernstein, x, ROOT.RooFit.RooConst(0.02), listed(moving(1), moving(3), moving(2))
    ),
    "RooGaussStepBernstein": made(
        ROOT.RooGaussStepBernstein, x, moving(1), moving(4), moving(118, 0.005), listed(*map(moving, (5, 1, 2, 0.5)))
    ),
    "RooqqZZPdf": zz(ROOT.RooqqZZPdf),
    "RooggZZPdf": zz(ROOT.RooggZZPdf),
    "RooqqZZPdf_v2": zz_v2(ROOT.RooqqZZPdf_v2, 14),
    "RooggZZPdf_v2": zz_v2(ROOT.RooggZZPdf_v2, 10),
    "VerticalInterpPdf": interpolated(gaussian, 0),
    "VerticalInterpPdf_1": interpolated(lambda shift: made(ROOT.RooExponential, x, moving(-0.02 + shift / 999)), 1),
    "VerticalInterpPdf_2": interpolated(lambda shift: made(ROOT.RooCBShape, x, *peak(128, 5 + shift), *tails[:2]), 2),
    "FastVerticalInterpHistPdf": morphed(ROOT.FastVerticalInterpHistPdf, [x]),
    "VerticalInterpHistPdf": morphed(ROOT.VerticalInterpHistPdf, [x]),
    "FastVerticalInterpHistPdf3D": morphed(ROOT.FastVerticalInterpHistPdf3D, [x, y, z], False),
    "FastVerticalInterpHistPdf2": morphed(ROOT.FastVerticalInterpHistPdf2, [x]),
    "FastVerticalInterpHistPdf2_log": morphed(ROOT.FastVerticalInterpHistPdf2, [x], algorithm=-1),
    "FastVerticalInterpHistPdf2D": morphed(ROOT.FastVerticalInterpHistPdf2D, [x, y], False, algorithm=-1),
    "FastVerticalInterpHistPdf2D_conditional": given_x(morphed(ROOT.FastVerticalInterpHistPdf2D, [x, y], True)),
    "FastVerticalInterpHistPdf2D2_conditional": given_x(morphed(ROOT.FastVerticalInterpHistPdf2D2, [x, y], True)),
    "ProcessNormalization": bump(normalisation()),
    "AsymPow": bump(made(ROOT.AsymPow, moving(0.6), moving(1.3), a)),
    "RooCheapProduct": bump(made(ROOT.RooCheapProduct, listed(moving(2), ROOT.RooFit.RooConst(3), moving(1)), True)),
    "RooEFTScalingFunction": bump(scaling()),
    "RooTaylorExpansion": bump(expansion()),
    "SimpleTaylorExpansion1D": bump(
        made(ROOT.SimpleTaylorExpansion1D, made(ROOT.RooFormulaVar, "exp(@0)", listed(a)), a, 0.1, 2)
    ),
    "CMSHggFormulaA1": bump(made(ROOT.CMSHggFormulaA1, *map(moving, (1, 2, 3, 4)), *slopes)),
    "CMSHggFormulaA2": bump(made(ROOT.CMSHggFormulaA2, moving(1), 0.5, moving(3), moving(4), *slopes)),
    "CMSHggFormulaB1": bump(made(ROOT.CMSHggFormulaB1, moving(2), *slopes)),
    "CMSHggFormulaB2": bump(made(ROOT.CMSHggFormulaB2, 2.0, *slopes)),
    "CMSHggFormulaC1": bump(made(ROOT.CMSHggFormulaC1, *slopes)),
    "CMSHggFormulaD1": bump(made(ROOT.CMSHggFormulaD1, moving(0.5), moving(0.5))),
    "CMSHggFormulaD2": bump(made(ROOT.CMSHggFormulaD2, moving(0.5), 0.5)),
}
shapes = [
    made(ROOT.RooBifurGauss, x, *peak(), moving(9)),
    made(ROOT.RooBreitWigner, x, *peak()),
    made(ROOT.RooLandau, x, *peak()),
    made(ROOT.RooUniform, x),
    made(ROOT.RooPolynomial, x, listed(moving(-0.005))),
    made(ROOT.RooChebychev, x, listed(moving(0.3))),
    made(ROOT.RooBernstein, x, listed(moving(0.3), moving(2))),
    histogram(x),
    *(pdfs[name] for name in ("RooDoubleCB", "RooDoubleCBFast", "RooBernsteinFast", "RooCB", "RooModZPdf")),
]
pdfs["VerticalInterpPdf_mixed"] = made(
    ROOT.VerticalInterpPdf,
    listed(gaussian(1), *(shape for shape in shapes for _ in range(2))),
    listed(*(moving(0.05, 0.3) for _ in shapes)),
    0.01,
    0,
)
for kind in ("LINEAR", "POLYNOMIAL", "CSPLINE", "CSPLINE_PERIODIC", "AKIMA", "AKIMA_PERIODIC"):
    pdfs[f"RooSpline1D_{kind}"] = bump(spline(kind))

events = {
    "x": np.array([111.5, 116, 121, 124.5, 126, 131, 137, 148]),
    "y": rng.uniform(0, 1, 8).round(2),
    "z": rng.uniform(0, 3, 8).round(2),
}
workspace = ROOT.RooWorkspace("w")
workspace.Import(ROOT.RooDataSet.from_numpy(events, [x, y, z], name="events"))
expected = {}
for name, pdf in pdfs.items():
    pdf.SetName(name)
    workspace.Import(pdf, RecycleConflictNodes=True, Silence=True)
for name, pdf in pdfs.items():
    observables = pdf.getObservables(ROOT.RooArgSet(x, y, z))
    values = []
    for point in POINTS:
        a.setVal(point["a"])
        b.setVal(point["b"])
        densities = []
        for at_x, at_y, at_z in zip(*events.values(), strict=True):
            x.setVal(at_x)
            y.setVal(at_y)
            z.setVal(at_z)
            densities.append(pdf.getVal(observables))
        values.append(float(-2 * np.log(densities).sum()))
    expected[name] = [round(value - values[0], 9) for value in values[1:]]
with ROOT.TFile("classes.root", "RECREATE", "", 209):
    workspace.Write()
Path("classes.json").write_text(json.dumps({"points": POINTS, "rises": expected}) + "\n")
