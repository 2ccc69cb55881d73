"""Run with ROOT's own Python: fit a hist2workspace output or an HS3 file, and print the POI's value and error."""

import json
import sys

import ROOT

path, poi = sys.argv[1:]
if path.endswith(".json"):
    space = ROOT.RooWorkspace("combined")
    ROOT.RooJSONFactoryWSTool(space).importJSON(path)
else:
    file = ROOT.TFile.Open(path)
    space = file.Get("combined")
minimizer = ROOT.RooMinimizer(nll := space.pdf("simPdf").createNLL(space.data("obsData"), Offset=True))
minimizer.setPrintLevel(-1)
minimizer.setStrategy(2)
minimizer.setEps(1e-3)  # The default stops up to 0.04 sigma from the minimum.
minimizer.migrad()
minimizer.hesse()
print(json.dumps([space.var(poi).getVal(), space.var(poi).getError()]))
