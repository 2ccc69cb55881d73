"""Run with ROOT's own Python: the fit of examples/angular_fit.py in RooFit. Takes a .npz of events; prints JSON."""

import json
import math
import sys
import time

import numpy as np
import ROOT

# Each coefficient with its angular term, so that RooFit integrates each term once and keeps the result.
TERMS = {
    "FT": "0.75*(1-ck*ck)+0.25*(1-ck*ck)*(2*cl*cl-1)",
    "FL": "2*ck*ck*(1-cl*cl)",
    "AFB": "4./3*(1-ck*ck)*cl",
    "S3": "(1-ck*ck)*(1-cl*cl)*cos(2*phi)",
    "S4": "4*sqrt(1-ck*ck)*ck*sqrt(1-cl*cl)*cl*cos(phi)",
    "S5": "2*sqrt(1-ck*ck)*ck*sqrt(1-cl*cl)*cos(phi)",
    "S7": "2*sqrt(1-ck*ck)*ck*sqrt(1-cl*cl)*sin(phi)",
    "S8": "4*sqrt(1-ck*ck)*ck*sqrt(1-cl*cl)*cl*sin(phi)",
    "S9": "(1-ck*ck)*(1-cl*cl)*sin(2*phi)",
}
ACCEPTANCE = "1-0.15*ck-0.125*(3*ck*ck-1)-0.175*(3*cl*cl-1)+0.025*(3*ck*ck-1)*(3*cl*cl-1)+0.05*(1-cl*cl)*cos(2*phi)"


def fit(events):
    space = ROOT.RooWorkspace()
    for statement in ("cl[-1,1]", "ck[-1,1]", f"phi[{-math.pi},{math.pi}]", "FL[0.5,0,1]", "expr::FT('1-FL',FL)"):
        space.factory(statement)
    for name in list(TERMS)[2:]:
        space.factory(f"{name}[0,-1,1]")
    angles = [space[name] for name in ("cl", "ck", "phi")]
    terms = [ROOT.RooFormulaVar(f"f_{name}", f"({term})*({ACCEPTANCE})", angles) for name, term in TERMS.items()]
    pdf = ROOT.RooRealSumPdf("decays", "", terms, [space[name] for name in TERMS])
    data = ROOT.RooDataSet.from_numpy(events, angles)
    result = pdf.fitTo(data, PrintLevel=-1, Save=True, PrintEvalErrors=-1)
    return {item.GetName(): [item.getVal(), item.getError()] for item in result.floatParsFinal()}


def main():
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    events = dict(np.load(sys.argv[1]))
    times = []
    for _ in range(int(sys.argv[2])):
        before = time.process_time()
        found = fit(events)
        times.append(time.process_time() - before)
    print(json.dumps([times, found]))


if __name__ == "__main__":
    main()
