"""Run with ROOT's own Python: the densities of decays. Takes a JSON job and a folder for its files; prints JSON."""

import json
import sys
from pathlib import Path

import numpy as np
import ROOT

JOB = json.loads(sys.argv[1])
FOLDER = Path(sys.argv[2])
ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)


def densities(space, name):
    pdf = space[name]
    observables = ROOT.RooArgSet(*[space[key] for key in ("t", "tag") if space.arg(key) and pdf.dependsOn(space[key])])
    found = []
    for row in zip(*JOB["events"].values(), strict=True):
        for key, value in zip(JOB["events"], row, strict=True):
            if space.cat(key):
                space[key].setIndex(value)
            elif space.var(key):
                space[key].setVal(value)
        found.append(pdf.getVal(observables))
    return found


SPACE = ROOT.RooWorkspace("w")
for statement in JOB["statements"]:
    assert SPACE.factory(statement), statement
COLUMNS = {key: np.array(column, np.int32 if key == "tag" else float) for key, column in JOB["events"].items()}
SPACE.Import(ROOT.RooDataSet.from_numpy(COLUMNS, [SPACE[key] for key in COLUMNS], name="data"))
SPACE.writeToFile(str(FOLDER / "decays.root"))
RESULTS = {"factory": {name: densities(SPACE, name) for name in JOB["pdfs"]}, "hs3": {}}
for path in FOLDER.glob("*.hs3.json"):
    read = ROOT.RooWorkspace("read")
    ROOT.RooJSONFactoryWSTool(read).importJSON(str(path))
    (decay,) = (pdf.GetName() for pdf in read.allPdfs() if pdf.ClassName() == "RooDecay")
    RESULTS["hs3"][path.name.partition(".")[0]] = densities(read, decay)
print(json.dumps(RESULTS))
