"""Writes the workspaces of the cards here with text2workspace.py, and workspaces.json, with Combine's numbers.

Run it in this folder, with the Python that has ROOT and Combine.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import ROOT

ROOT.gSystem.Load("libHiggsAnalysisCombinedLimit")
HERE = Path.cwd()
TWO_SIGNALS = (
    "-P HiggsAnalysis.CombinedLimit.PhysicsModel:multiSignalModel "
    "--PO map=.*/sig:r_sig[1,0,10] --PO map=long/top:r_top[1,0,3]"
)
LEAN = "--use-histsum --no-wrappers --no-b-only --X-pack-asympows --optimize-simpdf-constraints=cms"
CASES = {
    "counting": "counting.txt",
    "templates": f"templates.txt --channel-masks {TWO_SIGNALS}",
    "mcstats": "mcstats.txt",
    "histsum": f"mcstats.txt {LEAN}",
    "parametric": "parametric.txt -m 125",
}
# By channel and process: the contents, and the squared errors.
TEMPLATES = {
    "long": {
        "data_obs": ([42, 29, 13, 4], None),
        "sig": ([0.5, 2, 4, 1.5], [0.01, 0.04, 0.1, 0.05]),
        "top": ([20, 12, 4, 0.8], [2, 1.5, 3, 0.3]),
        "qcd": ([18, 11, 5, 0.3], [5, 30, 6, 0.4]),
    },
    "short": {"data_obs": ([30, 14], None), "top": ([22, 9], [1, 2]), "qcd": ([6, 4], [2, 8])},
}
SHIFTS = {"jesUp": (1.15, 0.9), "jesDown": (0.9, 1.04), "tiltUp": (0.8, 1.3), "tiltDown": (1.1, 0.85)}


def write_templates():
    with ROOT.TFile("histograms.root", "RECREATE"):
        for channel, processes in TEMPLATES.items():
            for process, (contents, variances) in processes.items():
                for suffix, ends in {"": (1, 1), **(SHIFTS if variances else {})}.items():
                    histogram = ROOT.TH1F(f"{channel}_{process}{suffix}", "", len(contents), 0, 1)
                    for position, content in enumerate(np.linspace(*ends, len(contents)) * contents):
                        histogram.SetBinContent(position + 1, content)
                        histogram.SetBinError(position + 1, (variances or contents)[position] ** 0.5)
                    histogram.Write()


def write_shapes(folder):
    ROOT.RooRandom.randomGenerator().SetSeed(3)
    shapes = ROOT.RooWorkspace("shapes")
    for statement in ("m[100,160]", "MH[125]", "shift[0,-1,1]", "index[first=0,second=1]", "bkg_norm[60,0,200]"):
        shapes.factory(statement)
    masses = np.array([120.0, 123, 127, 130])
    shapes.Import(ROOT.RooSpline1D("sig_norm", "", shapes["MH"], 4, masses, np.array([1.3, 1.1, 1.0, 0.7])))
    shapes.factory("Gaussian::sig(m, sum::mean(MH, shift), 3)")
    choices = [
        shapes.factory("Exponential::falling(m, c[-0.03,-1,0])"),
        shapes.factory("Chebychev::line(m, {c1[-0.5,-1,1]})"),
    ]
    shapes.Import(ROOT.RooMultiPdf("bkg", "", shapes["index"], choices), RecycleConflictNodes=True)
    shapes.Import(choices[0].generate([shapes["m"]], 60), Rename="data_obs")
    shapes.writeToFile(f"{folder}/shapes.root")


def run(command, folder):
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


def rises(workspace, rng):
    """Of -2 ln L from the stored values, at points where all floating parameters have moved."""
    pdf = workspace["model_s"]
    nll = ROOT.combineCreateNLL(pdf, workspace["data_obs"], workspace.set("ModelConfig_NuisParams"), False)
    floating = [item for item in pdf.getParameters(workspace["data_obs"]) if not item.isConstant()]
    variables = {item.GetName(): item for item in floating if item.InheritsFrom("RooRealVar")}
    start = {name: item.getVal() for name, item in variables.items()}
    first = nll.getVal()
    points = []
    for _ in range(2):
        values = {name: round(value + rng.uniform(-1, 1) * (0.15 * value or 0.9), 4) for name, value in start.items()}
        for name, item in variables.items():
            item.setVal(values[name])
        points.append({"values": values, "rise": 2 * (nll.getVal() - first)})
    return {"start": start, "points": points}


def compressed(source, name):
    """Without the toys and trees of combine's output, and with a snapshot that masks. Returns the workspace."""
    file = ROOT.TFile(source)
    workspace = file["w"]
    if mask := workspace.var("mask_short"):
        mask.setVal(1)
        workspace.saveSnapshot("masked", [mask])
        mask.setVal(0)
    with ROOT.TFile(f"{name}.root", "RECREATE", "", 209):
        workspace.Write()
    return workspace


expected = {}
with tempfile.TemporaryDirectory() as folder:
    write_templates()
    write_shapes(folder)
    for name, arguments in CASES.items():
        run(f"text2workspace.py {HERE}/{arguments} -o {name}.root", folder)
        expected[name] = rises(compressed(f"{folder}/{name}.root", name), np.random.default_rng(1))
    run("combine -M MultiDimFit mcstats.root --saveWorkspace --X-rtd MINIMIZER_no_analytic --freezeParameters sf "
        "--setParameters sf=0.01", folder)  # fmt: skip
    saved = compressed(f"{folder}/higgsCombineTest.MultiDimFit.mH120.root", "saved")
    saved.loadSnapshot("MultiDimFit")
    expected["saved"] = rises(saved, np.random.default_rng(1))
Path("workspaces.json").write_text(json.dumps(expected) + "\n")
