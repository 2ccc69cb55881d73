"""Run by ROOT's Python: prints as JSON what ROOT finds in a file of results, after it has added to the file."""

import json
import sys

import ROOT


def variable(item):
    ends = [item.getErrorLo(), item.getErrorHi()] if item.hasAsymError() else []
    limits = [item.getMin(), item.getMax()]
    return [item.GetName(), item.getVal(), item.getError(), *limits, *ends, bool(item.isConstant())]


def fit_result(fit):
    names = [item.GetName() for item in fit.floatParsFinal()]
    size = range(len(names))
    return {
        "final": [variable(item) for item in fit.floatParsFinal()],
        "initial": [variable(item) for item in fit.floatParsInit()],
        "constants": [variable(item) for item in fit.constPars()],
        "covariance": [[fit.covarianceMatrix()(row, column) for column in size] for row in size],
        "correlation": [[fit.correlation(row, column) for column in names] for row in names],
        "global": [fit.globalCorr(name) for name in names],
        "state": [fit.status(), fit.covQual(), fit.minNll(), fit.edm()],
        "steps": [[fit.statusLabelHistory(k), fit.statusCodeHistory(k)] for k in range(fit.numStatusHistory())],
    }


def histogram(item):
    axes = [item.GetXaxis(), item.GetYaxis(), item.GetZaxis()][: item.GetDimension()]
    cells = [k for k in range(item.GetNcells()) if not (item.IsBinUnderflow(k) or item.IsBinOverflow(k))]
    return {
        "values": [item.GetBinContent(k) for k in cells],
        "errors": [item.GetBinError(k) for k in cells],
        "edges": [[axis.GetBinLowEdge(k + 1) for k in range(axis.GetNbins() + 1)] for axis in axes],
        "labels": [label.GetName() for label in axes[0].GetLabels() or ()],
    }


def graph(item):
    columns = [item.GetX(), item.GetY(), item.GetEXlow(), item.GetEXhigh(), item.GetEYlow(), item.GetEYhigh()]
    return [[column[k] for k in range(item.GetN())] for column in columns]


def tree(item):
    branches = {}
    item.SetEstimate(item.GetEntries() + 1)
    for name in [branch.GetName() for branch in item.GetListOfBranches()]:  # A chain drops them as it goes on.
        count = item.Draw(name, "", "goff")
        branches[name] = [item.GetV1()[k] for k in range(count)]
    return branches


READERS = {
    "RooFitResult": fit_result,
    "RooArgSet": lambda items: [variable(item) for item in items],
    "TH1": histogram,
    "TGraph": graph,
    "TTree": tree,
    "TObjString": lambda text: text.GetName(),
    "TDirectory": lambda folder: [key.GetName() for key in folder.GetListOfKeys()],
}


def read(item):
    return next(reader(item) for root_class, reader in READERS.items() if item.InheritsFrom(root_class))


def main(path, merged_path, *names):
    file = ROOT.TFile(path, "UPDATE")
    longer = file.Get("limit")
    longer.GetEntry(0)
    longer.Fill()
    longer.Write("longer")
    file.Close()

    file = ROOT.TFile(path)
    found = {name: read(file.Get(name)) for name in (*names, "longer")}
    chain = ROOT.TChain("limit")
    chain.Add(path)
    chain.Add(path)
    found["chained"] = tree(chain)
    merged = ROOT.TFile(merged_path)
    found["merged"] = {name: read(merged.Get(name)) for name in ("limit", "shapes/channel/total", "toys/text")}
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
