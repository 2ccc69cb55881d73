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
result = space.pdf("simPdf").fitTo(space.data("obsData"), Save=True, PrintLevel=-1, Strategy=2, Offset=True)
print(json.dumps([space.var(poi).getVal(), space.var(poi).getError()]))
