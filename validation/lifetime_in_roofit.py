"""Run with ROOT's own Python: the fit of examples/lifetime.py. Takes a .npz of events and a formula; prints JSON."""

import json
import sys
import time

import numpy as np
import ROOT

DECAY = [
    "t[-0.5,4]",
    "error[0.02,0.25]",
    "weights[-100,100]",
    "GaussModel::resolution(t,bias[0,-0.1,0.1],scale[1,0.5,2],1,error)",
    "Decay::decay(t,tau[0.45,0.1,1],resolution,SingleSided)",
]


def fit(events, acceptance, **options):
    """From the declaration to the errors. Without an ``acceptance`` all integrals have closed forms."""
    before = time.process_time()
    space = ROOT.RooWorkspace()
    for statement in DECAY:
        space.factory(statement)
    shape = "decay"
    if acceptance:
        space.factory(f"expr::acceptance('{acceptance}',t)")
        accepted = space.factory("EffProd::accepted(decay,acceptance)")
        # The default integrator halves its steps everywhere until the narrow rise is resolved.
        accepted.specialIntegratorConfig(True).method1D().setLabel("RooAdaptiveGaussKronrodIntegrator1D")
        shape = "accepted"
    if "AsymptoticError" in options:
        # These errors ignore ConditionalObservables, and ROOT 6.40 wants a yield of a product.
        pdf = space.factory(f"ExtendPdf::model(PROD::joint({shape}|error,Uniform::flat(error)),1)")
    else:
        pdf = space[shape]
        options["ConditionalObservables"] = {space["error"]}
    columns = [space[name] for name in events]
    data = ROOT.RooDataSet.from_numpy(events, columns, weight_name="weights")
    result = pdf.fitTo(data, PrintLevel=-1, Save=True, Offset=True, Extended=False, **options)
    found = {item.GetName(): [item.getVal(), item.getError()] for item in result.floatParsFinal()}
    return {"seconds": time.process_time() - before, "status": result.status(), "found": found}


ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
EVENTS = dict(np.load(sys.argv[1]))
SPLINE = sys.argv[2]
fit({name: column[::200] for name, column in EVENTS.items()}, SPLINE, SumW2Error=False)  # ROOT loads and compiles.
RESULTS = {
    "whole": fit(EVENTS, SPLINE, AsymptoticError=True),
    "without the correction of the errors": fit(EVENTS, SPLINE, SumW2Error=False),
    "without that and the acceptance": fit(EVENTS, "", SumW2Error=False),
}
print(json.dumps(RESULTS))
