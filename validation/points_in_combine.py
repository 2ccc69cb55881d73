"""Run by a Python that has ROOT and Combine: -2 ln L of text2workspace's output at random points, as JSON.

python points_in_combine.py WORKSPACE.root POINTS.json
"""

import json
import random
import sys
from pathlib import Path

import ROOT

_POINTS = 3  # after the start
_SIGMAS = 0.7  # the spread of a parameter with a constraint
_SHARE = 0.01  # of its value, for one without
_INTEGRALS = 1e-10


def moved(variable, start, is_constrained, generator):
    if variable.GetName() == "r":
        return generator.uniform(0.2, 2)
    spread = _SIGMAS * (variable.getError() or 0.1) if is_constrained else _SHARE * abs(start) or _SHARE
    value = generator.gauss(start, spread)
    return value if variable.getMin() < value < variable.getMax() else start


def twice_nll_at_points(workspace):
    config = workspace.obj("ModelConfig")
    data = workspace.data("data_obs")
    nuisances = config.GetNuisanceParameters() or ROOT.RooArgSet()
    nll = ROOT.CombineUtils.combineCreateNLL(config.GetPdf(), data, nuisances, False)
    leaves = ROOT.RooArgSet()
    config.GetPdf().leafNodeServerList(leaves)  # also those of the pdfs that an index has not chosen
    variables = [item for item in leaves if item.InheritsFrom("RooRealVar") and not data.get().find(item.GetName())]
    floating = [item for item in variables if not item.isConstant()]
    for item in floating:
        item.setVal(item.getVal())  # into its range
    starts = {item.GetName(): item.getVal() for item in floating}
    indices = [workspace.cat(item.GetName()) for item in workspace.genobj("discreteParams") or ()]
    generator = random.Random(1)
    points = []
    for position in range(_POINTS + 1):
        if position:
            for item in floating:
                item.setVal(moved(item, starts[item.GetName()], bool(nuisances.find(item)), generator))
        values = {item.GetName(): item.getVal() for item in floating}
        for index in filter(None, indices):
            if position:
                index.setIndex(generator.randrange(index.numTypes()))
            values[index.GetName()] = index.getCurrentIndex()
        points.append({"values": values, "twice_nll": 2 * nll.getVal()})
    return points


def main(source, target):
    ROOT.gSystem.Load("libHiggsAnalysisCombinedLimit")
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    ROOT.RooAbsReal.defaultIntegratorConfig().setEpsRel(_INTEGRALS)
    ROOT.RooAbsReal.defaultIntegratorConfig().setEpsAbs(0)
    ROOT.RooRealVar.enableSilentClipping()  # Some files have values outside their ranges.
    file = ROOT.TFile.Open(source)
    Path(target).write_text(json.dumps(twice_nll_at_points(file.Get("w"))))


if __name__ == "__main__":
    main(*sys.argv[1:])
