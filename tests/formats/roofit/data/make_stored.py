"""Run with PyROOT in this folder.

Makes stores.root, choices.root, the manual's uncompressed peak.root, and stores.json with the rows that ROOT reads.
"""

import json
import math
from pathlib import Path

import ROOT

LONG = 9000  # rows, which fill several baskets of a tree


def filled(name, variables, rows, **options):
    data = ROOT.RooDataSet(name, f"{name} rows-here", variables, **options)
    x, y, kind = (variables.find(name) for name in ("x", "y-z", "kind"))
    for row in range(rows):
        x.setVal(0.5 + row % 9)
        y.setVal(-0.25 * (row % 4))
        if kind:
            kind.setIndex((7, 3, 3)[row % 3])
        data.add(variables, *([1.5 - row % 5] if options.get("WeightVar") else []))
    return data


def stores():
    workspace = ROOT.RooWorkspace("w")
    workspace.factory("x[1, 0, 10]")
    workspace.factory("kind[a=7, b=3]")
    workspace.Import(ROOT.RooRealVar("y-z", "", 0, -1, 1))
    x, y, kind = workspace["x"], workspace["y-z"], workspace["kind"]
    x.setBins(3)
    y.setBins(2)
    every = ROOT.RooArgSet(x, y, kind)
    plain = ROOT.RooArgSet(x, y)
    for store in ("Vector", "Tree"):
        ROOT.RooAbsData.setDefaultStorageType(getattr(ROOT.RooAbsData, store))
        workspace.Import(filled(store, every, 6))
        workspace.Import(filled(f"weighted{store}", every, 6, WeightVar="weight"))
    workspace.Import(filled("longTree", plain, LONG))
    workspace.Import(filled("emptyTree", plain, 0))
    for store in ("Vector", "Tree"):
        ROOT.RooAbsData.setDefaultStorageType(getattr(ROOT.RooAbsData, store))
        parts = {label: filled(label + store, plain, rows, WeightVar="weight") for label, rows in (("a", 2), ("b", 3))}
        workspace.Import(ROOT.RooDataSet(f"linked{store}", "", plain, Index=kind, Link=parts))
    ROOT.RooAbsData.setDefaultStorageType(ROOT.RooAbsData.Vector)
    workspace.Import(filled("withErrors", every, 4, StoreError=ROOT.RooArgSet(x)))
    workspace.Import(ROOT.RooDataHist("histogram", "", ROOT.RooArgSet(x, kind, y), workspace["weightedVector"]))
    # Inside a workspace, a tree keeps its baskets, as the stores of ROOT 5 did.
    in_memory = workspace["longTree"].GetClonedTree()
    in_memory.SetDirectory(ROOT.nullptr)
    workspace.Import(in_memory.CloneTree(12), "inside")
    with ROOT.TFile("stores.root", "RECREATE", "", 109) as file:
        file.WriteObject(workspace, "w")


def rows_of(data):
    rows = []
    for row in range(data.numEntries()):
        values = {v.GetName(): v.getCurrentIndex() if v.isCategory() else v.getVal() for v in data.get(row)}
        rows.append(values | {"weight": data.weight()})
    return rows


def model(name, start):
    workspace = ROOT.RooWorkspace(name)
    workspace.factory(f"Gaussian::peak(x[0, -50, 50], mean[{start}, -5, 5], width[2, 0.1, 5])")
    data = ROOT.RooDataSet("events", "", {workspace["x"]})
    for value in (-1, 0.5, 2, 2.5):
        workspace["x"].setVal(value)
        data.add({workspace["x"]})
    workspace.Import(data)
    return workspace


def add_config(workspace, name, pdf, poi):
    config = ROOT.RooStats.ModelConfig(name, workspace)
    config.SetPdf(pdf)
    config.SetParametersOfInterest(poi)
    config.SetObservables("x")
    config.SetGlobalObservables("measured")
    workspace.Import(config)


def configured(name, configs):
    workspace = model(name, 0)
    workspace.factory("PROD::constrained(peak, Gaussian::prior(measured[0, -50, 50], mean, 1))")
    workspace.factory("Gaussian::null(x, 0, width)")
    for config in configs:
        add_config(workspace, *config)
    return workspace


def choices():
    usual = configured("usual", [("ModelConfig_bonly", "null", "mean"), ("ModelConfig", "constrained", "mean")])
    usual.Import(usual["events"].reduce("x > 0"), Rename="asimovData")
    toy = usual["events"].reduce("x < 1")
    usual["measured"].setVal(3)
    toy.setGlobalObservables({usual["measured"]})
    usual.Import(toy, Rename="toy")
    usual.Import(usual["events"], Rename="obsData")
    usual["measured"].setVal(-1)
    usual["width"].setVal(1)
    usual["width"].setConstant(True)
    usual.saveSnapshot("narrow", "width,measured")
    usual["measured"].setVal(0)
    usual["width"].setVal(2)
    usual["width"].setConstant(False)
    usual.defineSet("shape", "mean,width")

    rivals = configured("rivals", [("location", "constrained", "mean"), ("scale", "null", "width")])
    rivals.Import(rivals["events"], Rename="more")

    odd = model("odd", 0)
    odd.factory("Exponential::fall(t[0, 1], slope[-1, -5, 0])")
    odd.factory("NonCentralChiSquare::rare(x, 3, width)")
    odd.Import(ROOT.RooDataSet("times", "", {odd["t"]}))
    odd.Import(ROOT.RooRealVar("lost", "", math.nan))

    with ROOT.TFile("choices.root", "RECREATE", "", 109) as file:
        folder = file.mkdir("old")
        for start in (1, 2):
            folder.WriteObject(model("bare", start), "bare")
        for workspace in (usual, rivals, odd):
            file.WriteObject(workspace, workspace.GetName())
    with ROOT.TFile("../../../../examples/peak.root", "RECREATE", "", 0) as file:
        file.WriteObject(usual, "usual")
        file.SetCompressionSettings(109)  # for the descriptions of classes, which are most of the file


stores()
choices()
with ROOT.TFile("stores.root") as stored:
    listed = {data.GetName(): rows_of(data) for data in stored["w"].allData() if data.numEntries() < LONG}
Path("stores.json").write_text(json.dumps(listed) + "\n")
