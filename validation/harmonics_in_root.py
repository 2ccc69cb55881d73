"""Run with ROOT's own Python: declare factory statements, save the workspace, and print the densities as JSON.

Takes a JSON object with the ``statements``, the ``points`` and the ``file``. Each statement with "::" is a pdf.
"""

import json
import sys

import numpy as np
import ROOT


def main():
    task = json.loads(sys.argv[1])
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    ROOT.RooAbsReal.defaultIntegratorConfig().setEpsRel(1e-10)
    space = ROOT.RooWorkspace("w")
    made = {statement: space.factory(statement) for statement in task["statements"]}
    angles = ROOT.RooArgSet(*(space[name] for name in task["points"]))
    data = ROOT.RooDataSet.from_numpy({name: np.array(column) for name, column in task["points"].items()}, angles)
    space.Import(data, Rename="data")
    space.writeToFile(task["file"])
    found = {}
    for pdf in (item for statement, item in made.items() if "::" in statement):
        used = pdf.getObservables(angles)
        densities = []
        for row in range(data.numEntries()):
            angles.assign(data.get(row))
            densities.append(pdf.getVal(used))
        events = pdf.expectedEvents(used) if pdf.canBeExtended() else 0.0
        found[pdf.GetName()] = {"densities": densities, "events": events}
    print(json.dumps(found))


if __name__ == "__main__":
    main()
