"""Writes decays.root: run it with PyROOT."""

import contextlib
from pathlib import Path

import numpy as np
import ROOT

STATEMENTS = [
    "t[-2,9]",
    "tag[B0=1,B0bar=-1]",
    "GExpModel::early(t,0.2,0.8,0.35,0.5,0.5,2)",
    "GExpModel::late(t,0.5,0.9,0,Flipped)",
    "AddModel::resolution({early,late},{0.6})",
    "BCPEffDecay::p(t,tag,tau[1.5,1,2],0.5,0.1,-1,0.9,0.7,1.1,0.02,resolution,DoubleSided)",
]
EVENTS = {"t": np.array([-1.1, -0.2, 0.3, 1.7, 4.2, 8.5]), "tag": np.ones(6, np.int32)}

SPACE = ROOT.RooWorkspace("w")
for statement in STATEMENTS:
    SPACE.factory(statement)
SPACE.Import(ROOT.RooDataSet.from_numpy(EVENTS, [SPACE[name] for name in EVENTS], name="data"))
with contextlib.chdir(Path(__file__).parent):  # The file holds the name that it is written under.
    SPACE.writeToFile("decays.root")
