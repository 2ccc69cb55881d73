"""Makes every_class.root, with an object of each class that templfit writes. Run with ROOT 6.22."""

from array import array

import ROOT

workspace = ROOT.RooWorkspace()
workspace.factory("Gaussian::first(a[1,-5,5], b[0.5,-4,4], width[0.5])")
workspace.factory("Gaussian::second(b, sum::shifted(c[0,-9,9], x[1]), 1)")
workspace.factory("Gaussian::third(x, sum::both(a, c), 2)")
workspace.factory("expr::nll('-log(first * second * third)', first, second, third)")
minimizer = ROOT.RooMinimizer(workspace.function("nll"))
minimizer.setErrorLevel(0.5)
minimizer.minimize("Minuit", "Migrad")
minimizer.hesse()
minimizer.minos(ROOT.RooArgSet(workspace.var("a")))
fit = minimizer.save("fit")
fit.SetTitle("")

with_everything = ROOT.TFile("every_class.root", "RECREATE", "", 109)
fit.Write()
ROOT.RooArgSet(fit.floatParsFinal(), "set").snapshot().Write("set")
ROOT.TObjString("text").Write("text")
ROOT.TGraphAsymmErrors(1).Write("graph")
for dimensions in (1, 2, 3):
    for letter in "FD":
        name = f"TH{dimensions}{letter}"
        getattr(ROOT, name)(name, "", *(1, 0, 1) * dimensions).Write()
tree = ROOT.TTree("tree", "")
columns = {letter: array(letter.lower(), [0]) for letter in "DFI"}
for letter, column in columns.items():
    tree.Branch(letter, column, f"{letter}/{letter}")
tree.SetBasketSize("*", 32000)
for entry in range(3):
    for column in columns.values():
        column[0] = entry - 1
    tree.Fill()
tree.Write()
with_everything.Close()
