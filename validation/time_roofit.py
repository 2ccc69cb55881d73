"""Run with ROOT's own Python: time RooFit's fitTo. Takes a JSON entry and a .npy of events; prints JSON."""

import json
import sys
import time

import numpy as np
import ROOT

entry, events = json.loads(sys.argv[1]), np.load(sys.argv[2])
ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
space = ROOT.RooWorkspace()
for statement in entry["factory"]:
    space.factory(statement)
x, pdf = space.var(entry["factory"][0].partition("[")[0]), space.pdf("model")
if "cache_bins" in entry:
    x.setBins(entry["cache_bins"], "cache")
    pdf.setBufferFraction(entry["buffer_fraction"])
data = ROOT.RooDataSet.from_numpy({x.GetName(): events}, [x])
parameters = pdf.getParameters(data)
start, times = parameters.snapshot(), []
for _ in range(int(sys.argv[3])):
    parameters.assign(start)
    before = time.process_time()
    result = pdf.fitTo(data, PrintLevel=-1, Save=True)
    times.append(time.process_time() - before)
print(json.dumps([min(times), {own.GetName(): [own.getVal(), own.getError()] for own in result.floatParsFinal()}]))
