"""Makes shapes.root, and Combine's -2 ln L for each card. It needs ROOT and Combine; run it in this folder."""

import json
import subprocess
import sys
import tempfile
from array import array
from pathlib import Path

import ROOT

ROOT.gSystem.Load("libHiggsAnalysisCombinedLimit")
ROOT.RooRandom.randomGenerator().SetSeed(5)
POINTS = Path(__file__).resolve().parents[4] / "validation" / "points_in_combine.py"
COMPARED = ("templates", "events", "envelopes", "compositions")


def add_histogram(w, name, variables, contents):
    histogram = ROOT.RooDataHist(name, "", ROOT.RooArgSet(*(w[variable] for variable in variables)))
    for position, content in enumerate(contents):
        histogram.set(position, content, 0)
    w.Import(histogram)


def add_parametric_hist(w, name, bins):
    binning = ROOT.TH1F(f"{name}_bins", "", 4, 0, 8)
    parameters = ROOT.RooArgList(*(w[item] for item in bins))
    w.Import(ROOT.RooParametricHist(name, "", w["x"], parameters, binning), RecycleConflictNodes=True)


def add_templates(w):
    w.factory("x[0,8]").setBins(4)
    w.factory("y[0,1]").setBins(2)
    w.factory("u[0,10]").setBinning(ROOT.RooBinning(3, array("d", [0, 1, 3, 10])))
    in_x = {
        "data_sr": [52, 33, 19, 9],
        "data_cr": [81, 43, 21, 12],
        "sig": [1, 3, 5, 2],
        "sig_jesUp": [1, 2, 6, 3],
        "sig_jesDown": [2, 3.5, 4, 1],
        "top": [9, 7, 4, 2],
        "top_jesUp": [9, 8, 5, 3],
        "top_jesDown": [9, 6, 3, 0.5],
        "top_tiltUp": [8, 7, 5, 2],
        "top_tiltDown": [11, 7, 3, 1.5],
        "z_sr_jesUp": [41, 22, 12, 7],
        "z_sr_jesDown": [40, 19, 9, 4],
        "z_sr_tiltUp": [38, 20, 11, 6],
        "z_sr_tiltDown": [43, 21, 10, 4.5],
    }
    for name, contents in in_x.items():
        add_histogram(w, name, "x", contents)
    in_plane = {"data": [9, 4, 7, 6, 3, 8, 2, 5], "top": [8, 5, 6, 6, 4, 6, 3, 4]}
    in_plane |= {"top_jesUp": [9, 5, 7, 6, 4, 5, 3, 5], "top_jesDown": [7, 5, 6, 5, 4, 7, 2, 4]}
    for name, contents in in_plane.items():
        add_histogram(w, f"plane_{name}", "xy", contents)
    uneven = {"data": [20, 30, 50], "top": [20, 30, 50], "top_jesUp": [30, 30, 40], "top_jesDown": [10, 30, 60]}
    for name, contents in uneven.items():
        add_histogram(w, f"uneven_{name}", "u", contents)

    w.factory("transfer[0,-5,5]")
    for position, start in enumerate([80, 40, 20, 10]):
        w.factory(f"z{position}[{start},0,500]")
        w.factory(f"expr::z_sr{position}('0.5*@0*1.1^@1',z{position},transfer)")
    add_parametric_hist(w, "z_cr", [f"z{position}" for position in range(4)])
    add_parametric_hist(w, "z_sr", [f"z_sr{position}" for position in range(4)])
    w.factory("sum::z_cr_norm(z0,z1,z2,z3)")
    w.factory("sum::z_sr_norm(z_sr0,z_sr1,z_sr2,z_sr3)")
    w.factory("expr::top_scale('1+@0/10',pull[0.5,-3,3])")
    w.factory("efficiency[0.9]")


def add_pdfs(w):
    w.factory("MH[4.2,3,6]").setConstant(True)
    masses, sections = array("d", [3, 4, 5, 6]), array("d", [9, 7, 6, 5.5])
    w.Import(ROOT.RooSpline1D("peak_norm", "", w["MH"], 4, masses, sections))
    w.factory("expr::centre('@0+0.1*@1',MH,scale[0])")
    for name, width in {"peak": 0.8, "peak_resUp": 1.0, "peak_resDown": 0.7}.items():
        w.factory(f"Gaussian::{name}(x,centre,{width})")
    w.factory("Exponential::fall(x,slope[-0.3,-2,0])")
    w.factory("fall_norm[60,0,1000]")
    w.factory("Bernstein::curve(x,{1,c1[0.3,0,5],c2[0.1,0,5]})")
    index = ROOT.RooCategory("index", "")
    w.Import(ROOT.RooMultiPdf("either", "", index, ROOT.RooArgList(w["fall"], w["curve"])), RecycleConflictNodes=True)
    w.factory("either_norm[110,0,1000]")
    w.factory("ExtendPdf::extended(fall,fall_norm)")

    events = w["fall"].generate(ROOT.RooArgSet(w["x"]), 40)
    w.Import(events, Rename="events")
    weighted = ROOT.RooDataSet("weighted", "", ROOT.RooArgSet(w["x"]), WeightVar="weight")
    for position in range(events.numEntries()):
        weighted.add(events.get(position), 1.5 + position % 4)
    w.Import(weighted)


def add_compositions(w):
    w.factory("SUM::mixed(share[0.3,0,1]*fall,z_sr)")
    w.factory("prod::mixed_norm(z_sr_norm,1.4)")
    w.factory("PROD::sheet(z_cr,Exponential::along(y,tilt_y[-0.5,-3,3]))")
    w.factory("Gaussian::turn_on(cut[0.4,-2,2],0,1)")
    w.factory("expr::sheet_norm('0.3*@0*@1',z_cr_norm,turn_on)")


def combine_points(card):
    with tempfile.TemporaryDirectory() as scratch:
        workspace, points = Path(scratch, "w.root"), Path(scratch, "points.json")
        subprocess.run(["text2workspace.py", f"{card}.txt", "-m", "4.5", "-o", workspace], check=True)
        subprocess.run([sys.executable, POINTS, workspace, points], check=True)
        return json.loads(points.read_text())


w = ROOT.RooWorkspace("w")
add_templates(w)
add_pdfs(w)
add_compositions(w)
w.writeToFile("shapes.root")
Path("combine.json").write_text(json.dumps({card: combine_points(card) for card in COMPARED}) + "\n")
