"""Run with ROOT's own Python: RooFit's densities and fits. Takes a JSON file of cases, and a file for the answers."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import ROOT


def dataset(space, columns, weights=None):
    arrays = {name: np.array(column) for name, column in columns.items()}
    variables = [space[name] for name in columns]
    if weights is None:
        return ROOT.RooDataSet.from_numpy(arrays, variables)
    return ROOT.RooDataSet.from_numpy(arrays | {"w": np.array(weights)}, variables, weight_name="w")


def made_by_hand(space, recipe):
    """A pdf that the factory cannot make, and what it needs to stay alive."""
    x = space["x"]
    if recipe["class"] == "morph":
        axes = [ROOT.RooBinning(len(knots) - 1, np.array(knots, float)) for knots in recipe["references"]]
        grid = ROOT.RooMomentMorphFuncND.Grid2(*axes)
        for name, place in zip(recipe["pdfs"], np.ndindex(*map(len, recipe["references"])), strict=True):
            grid.addPdf(space[name], *place)
        setting = getattr(ROOT.RooMomentMorphFuncND, recipe["setting"])
        morph = ROOT.RooMomentMorphFuncND("morph", "", [space[name] for name in recipe["m"]], [x], grid, setting)
        morph.setPdfMode()
        return ROOT.RooWrapperPdf("template", "", morph, True), (morph, grid, axes)
    if recipe["class"] == "gaussian":  # The factory of ROOT 6.40 crashes on a matrix.
        matrix = ROOT.TMatrixDSym(2, np.array(recipe["covariance"], float).ravel())
        means = ROOT.RooArgList(space["mx"], space["my"])
        return ROOT.RooMultiVarGaussian("template", "", ROOT.RooArgList(x, space["y"]), means, matrix), matrix
    data = dataset(space, recipe["columns"], recipe.get("weights"))
    observables = [space[name] for name in recipe["columns"]]
    if recipe["class"] == "keys":
        return ROOT.RooKeysPdf("template", "", x, data, getattr(ROOT.RooKeysPdf, recipe["mirror"])), data
    if recipe["class"] == "kernels":
        options = recipe["options"], 1.0, recipe["reach"], recipe["rotate"]
        return ROOT.RooNDKeysPdf("template", "", ROOT.RooArgList(*observables), data, *options), data
    for observable, bins in zip(observables, recipe["bins"], strict=True):
        observable.setBins(bins)
    histogram = ROOT.RooDataHist("histogram", "", observables, data)
    return ROOT.RooHistPdf("template", "", observables, histogram, recipe["order"]), histogram


def densities(space, pdf, points):
    observables = ROOT.RooArgSet(*(space[name] for name in points))
    values = []
    for row in zip(*points.values(), strict=True):
        for name, value in zip(points, row, strict=True):
            space[name].setVal(value)
        values.append(pdf.getVal(observables))
    return values


def fit(space, pdf, case):
    states = {name: column for name, column in case["events"].items() if space.cat(name)}
    data = dataset(space, case["events"] | {name: np.array(column, np.int32) for name, column in states.items()})
    parameters = pdf.getParameters(data)
    start = parameters.snapshot()
    options = {"Range": case["range"]} if "range" in case else {}
    options |= case.get("options", {})
    if "file" in case:
        saved = ROOT.RooWorkspace("w")
        saved.Import(pdf)
        saved.Import(data, Rename="data")
        saved["model"].setNormRange(case.get("range", ""))
        saved.writeToFile(case["file"])
    times = []
    for _ in range(case["repeats"]):
        parameters.assign(start)
        before = time.process_time()
        result = pdf.fitTo(data, PrintLevel=-1, PrintEvalErrors=-1, Save=True, **options)
        times.append(time.process_time() - before)
    found = {item.GetName(): [item.getVal(), item.getError()] for item in result.floatParsFinal()}
    return {"seconds": min(times), "parameters": found}


def answer(case):
    integrator = ROOT.RooAbsReal.defaultIntegratorConfig()
    integrator.setEpsAbs(case.get("precision", 1e-7))
    integrator.setEpsRel(case.get("precision", 1e-7))
    space = ROOT.RooWorkspace("w")
    for statement in case["variables"]:
        space.factory(statement)
    for name, box in case.get("named_ranges", {}).items():
        for observable, ends in box.items():
            space[observable].setRange(name, *ends)
    if "template" in case:
        template, _alive = made_by_hand(space, case["template"])
        if not case["statements"]:
            return densities(space, template, case["points"])
        space.Import(template, RecycleConflictNodes=True)
    for statement in case["statements"]:
        space.factory(statement)
    return fit(space, space["model"], case) if "events" in case else densities(space, space["model"], case["points"])


ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
cases = json.loads(Path(sys.argv[1]).read_text())
Path(sys.argv[2]).write_text(json.dumps({name: answer(case) for name, case in cases.items()}))
