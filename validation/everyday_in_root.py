"""Run with ROOT's own Python: fit the model of rf316, and print yields in a window and a projection with a cut."""

import json
import sys

import numpy as np
import ROOT

WINDOW = (-1.5, 1.0)
THRESHOLD = 10**0.7
SIMULATED = 400_000  # events that stand for the pdf in the projection
POINTS = [-4.0, -2.0, -1.0, 0.0, 0.5, 3.0]

ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
space = ROOT.RooWorkspace("w")
for statement in [
    "PROD::sig(Gaussian::gx(x[-5,5],mean[0,-1,1],sigma[1,0.3,3]),Gaussian::gy(y[-5,5],0,1),Gaussian::gz(z[-5,5],0,1))",
    "PROD::bkg(Polynomial::px(x,{a[-0.1,-0.19,0.19],0.004}),Polynomial::py(y,{0.1,-0.004}),Polynomial::pz(z,{0}))",
    "SUM::model(nsig[2000,0,10000]*sig,nbkg[18000,0,50000]*bkg)",
]:
    space.factory(statement)
x, y, z, sig, bkg, model = (space[name] for name in ["x", "y", "z", "sig", "bkg", "model"])
observables = ROOT.RooArgSet(x, y, z)
data = model.generate(observables, 20_000)
space.Import(data, Rename="data")
space.writeToFile(sys.argv[1])
fit = model.fitTo(data, Save=True, PrintLevel=-1, Strategy=2, Offset=True)

x.setRange("window", *WINDOW)
parts = [pdf.createIntegral(observables, NormSet=observables, Range="window") for pdf in (sig, bkg)]
inside = [ROOT.RooProduct(f"in{k}", "", [space[name], parts[k]]) for k, name in enumerate(["nsig", "nbkg"])]
inside.append(ROOT.RooAddition("inside", "", inside))
yields = [[item.getVal(), item.getPropagatedError(fit)] for item in inside]

projections = [pdf.createProjection(ROOT.RooArgSet(x)) for pdf in (sig, model)]
ratio = ROOT.RooFormulaVar("ratio", "@0/@1", projections)
simulated = model.generate(observables, SIMULATED)
for events in (data, simulated):
    events.addColumn(ratio)
passing, simulated_passing = (events.reduce(Cut=f"ratio>{THRESHOLD!r}") for events in (data, simulated))
frame = x.frame(Bins=10)
passing.plotOn(frame)
conditions = simulated_passing.reduce(ROOT.RooArgSet(y, z))
model.plotOn(frame, ProjWData=conditions, Precision=1e-4, Name="curve")
curve = frame.getCurve("curve")
found = {
    "window": WINDOW,
    "yields": yields,
    "threshold": THRESHOLD,
    "counts": np.histogram(passing.to_numpy()["x"], 10, (-5, 5))[0].tolist(),
    "points": POINTS,
    "shape": [curve.interpolate(point) / (10 * curve.average(-5, 5)) for point in POINTS],
    "passing": simulated_passing.sumEntries() / SIMULATED * model.expectedEvents(observables),
}
print(json.dumps(found))
