"""Makes the workspaces of this folder, and ROOT's numbers for them. It needs PyROOT 6.38 and hist2workspace."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import ROOT

HERE = Path(__file__).resolve().parent
RANDOM = np.random.default_rng(5)
UNEVEN = [[0, 10, 30, 70]]
EVEN = [[0, 0.5, 1, 1.5]]

SIGNAL_REGION = """
<StatErrorConfig RelErrorThreshold="0.05" ConstraintType="Poisson"/>
<Sample Name="signal" HistoName="signal">
  <NormFactor Name="mu" Val="1" Low="-2" High="8"/> <OverallSys Name="theory" Low="0.9" High="1.15"/>
</Sample>
<Sample Name="top" HistoName="top">
  <StatError Activate="True"/> <NormFactor Name="k_top" Val="1.1" Low="0" High="3"/>
  <OverallSys Name="jes" Low="0.95" High="1.08"/> <OverallSys Name="xsec" Low="0.8" High="1.1"/>
  <HistoSys Name="jes" HistoNameLow="top_a" HistoNameHigh="top_b"/>
  <HistoSys Name="shower" HistoNameLow="top_c" HistoNameHigh="top_d"/>
  <HistoSys Name="recoil" HistoNameLow="top_b" HistoNameHigh="top_c"/>
</Sample>
<Sample Name="w_jets" HistoName="w">
  <StatError Activate="True"/> <HistoSys Name="jes" HistoNameLow="w_a" HistoNameHigh="w_b"/>
</Sample>
<Sample Name="fakes" HistoName="fakes"> <ShapeSys Name="closure" HistoName="errors" ConstraintType="Poisson"/> </Sample>
"""
CONTROL_REGION = """
<StatErrorConfig RelErrorThreshold="0" ConstraintType="Gaussian"/>
<Sample Name="top" HistoName="top">
  <StatError Activate="True"/> <NormFactor Name="k_top" Val="1.1" Low="0" High="3"/>
  <OverallSys Name="xsec" Low="0.85" High="1.1"/>
</Sample>
<Sample Name="fakes" HistoName="fakes"> <ShapeFactor Name="free"/> </Sample>
"""
SHARING = """
<Sample Name="signal" HistoName="signal"> <NormFactor Name="rate" Val="1" Low="0" High="5"/> </Sample>
<Sample Name="top" HistoName="top">
  <OverallSys Name="flat" Low="0.9" High="1.1"/> <OverallSys Name="log" Low="0.8" High="1.2"/>
  <OverallSys Name="count" Low="0.7" High="1.3"/> <OverallSys Name="gone" Low="0.7" High="1.3"/>
  <ShapeSys Name="both" HistoName="errors"/> <ShapeFactor Name="free"/>
</Sample>
"""
TERMS = """
<ConstraintTerm Type="Uniform" RelativeUncertainty="1">flat</ConstraintTerm>
<ConstraintTerm Type="LogNormal" RelativeUncertainty="0.2">log</ConstraintTerm>
<ConstraintTerm Type="Gamma" RelativeUncertainty="0.35">count</ConstraintTerm>
<ConstraintTerm Type="NoConstraint">gone</ConstraintTerm>
<ParamSetting Const="True">Lumi</ParamSetting>
"""
FUNCTION = '<Function Name="rate" Expression="mu*mu+shift" Dependents="mu[1,0,4],shift[0.2,0,1]"/>'
GRID = """
<StatErrorConfig RelErrorThreshold="0" ConstraintType="Poisson"/>
<Sample Name="signal" HistoName="signal"> <NormFactor Name="mu" Val="1" Low="0" High="5"/> </Sample>
<Sample Name="top" HistoName="top">
  <StatError Activate="True"/> <HistoSys Name="jes" HistoNameLow="top_a" HistoNameHigh="top_b"/>
  <HistoSys Name="shower" HistoNameLow="top_c" HistoNameHigh="top_d"/>
  <HistoSys Name="recoil" HistoNameLow="top_b" HistoNameHigh="top_c"/>
</Sample>
"""


def write_histograms(path, edges):
    shape = [len(along) - 1 for along in edges]
    top = RANDOM.uniform(30, 60, shape).round(1)
    w = RANDOM.uniform(3, 6, shape).round(1)
    contents = {"signal": RANDOM.uniform(3, 9, shape).round(1), "top": top, "w": w, "fakes": np.full(shape, 6.0)}
    contents |= {f"top_{side}": (top * RANDOM.uniform(0.9, 1.1, shape)).round(1) for side in "abcd"}
    contents |= {"w_a": w * 0.3, "w_b": w * 1.8}  # It reaches ROOT's floor.
    contents["data"] = (top * RANDOM.uniform(1.2, 1.5, shape)).round(1)
    contents["errors"] = RANDOM.uniform(0.1, 0.4, shape)
    contents["errors"].flat[1] = 0
    relative_errors = np.resize([0.08, 0.01, 0.1], shape)
    with ROOT.TFile(path, "RECREATE"):
        for name, values in contents.items():
            axes = [item for along in edges for item in (len(along) - 1, np.array(along, float))]
            histogram = getattr(ROOT, f"TH{len(edges)}D")(name, "", *axes)
            for index in np.ndindex(*shape):
                cell = histogram.GetBin(*(int(position) + 1 for position in index))
                histogram.SetBinContent(cell, values[index])
                histogram.SetBinError(cell, values[index] * relative_errors[index])
            histogram.Write()


def from_xml(name, channels, measurement="", functions=""):
    """``channels`` has the edges and the XML of each."""
    for channel, (edges, samples) in channels.items():
        write_histograms(f"{channel}.root", edges)
        start = f'<Channel Name="{channel}" InputFile="{channel}.root"> <Data HistoName="data"/>'
        Path(f"{channel}.xml").write_text(f"{start}{samples}</Channel>")
    inputs = "".join(f"<Input>{channel}.xml</Input>" for channel in channels)
    measurement = f'<Measurement Name="fit" Lumi="1" LumiRelErr="0.03"> <POI>mu</POI> {measurement} </Measurement>'
    Path("top.xml").write_text(f'<Combination OutputFilePrefix="{name}">{inputs}{functions}{measurement}</Combination>')
    subprocess.run(["hist2workspace", "top.xml"], check=True, capture_output=True)
    return f"{name}_combined_fit_model.root"


def opened(path):
    with ROOT.TFile(str(path)) as file:
        return file.Get("combined")


def rebuilt(old, replacements, unconstrained):
    """With nodes replaced, as workspaceCombiner does. ``replacements`` has an expression of the factory for each."""
    new = ROOT.RooWorkspace("combined")
    names = [new.factory(expression).GetName() for expression in replacements.values()]
    for name in unconstrained:
        new.factory(f"Gaussian::{name}Constraint(unused[0],0,1)")
    renamed = ROOT.RooFit.RenameVariable(",".join(replacements), ",".join(names))
    new.Import(old["simPdf"], renamed, ROOT.RooFit.RecycleConflictNodes(), ROOT.RooFit.Silence())
    new.Import(old["obsData"])
    config = ROOT.RooStats.ModelConfig("ModelConfig", new)
    config.SetPdf("simPdf")
    config.SetParametersOfInterest("mu")
    config.SetObservables(old["ModelConfig"].GetObservables())
    config.SetGlobalObservables(old["ModelConfig"].GetGlobalObservables())
    new.Import(config)
    return new


def with_codes(workspace, norms, shapes, boundary=1.0):
    """For the sample top of the signal region."""
    norm = workspace["top_SR_epsilon"]
    shape = workspace["top_SR_Hist_alpha"]
    for parameter, code in zip(norm.variables(), norms, strict=True):
        norm.setInterpCode(parameter, code)
    for parameter, code in zip(shape.paramList(), shapes, strict=True):
        shape.setInterpCode(parameter, code, True)
    norm.setGlobalBoundary(boundary)
    return workspace


def edited(path):
    replacements = {
        "alpha_theory": "ATLAS_theory[0.3,-3,3]",
        "alpha_shower": "expr::mixed('0.5*@0+0.1',first[0,-2,2])",
        "k_top": "prod::both(k_a[1,0,3],k_b[1.2])",
        "gamma_free_bin_1": "expr::slope('1+@0',tilt[0,-0.5,0.5])",
        "gamma_stat_CR_bin_0": "gamma_stat_CR_bin_0_tag[1,0,1.2]",
    }
    workspace = rebuilt(opened(path), replacements, ["alpha_recoil"])
    workspace["nom_alpha_jes"].setVal(0.4)
    workspace["nom_gamma_stat_SR_bin_0"].setVal(150.5)
    workspace["nom_gamma_stat_CR_bin_2"].setVal(1.05)
    workspace["alpha_xsec"].setVal(0.7)
    workspace["alpha_xsec"].setConstant()
    workspace["gamma_closure_bin_2"].setVal(1.1)
    workspace["gamma_closure_bin_2"].setConstant()
    return workspace


def with_empty_bins(workspace):
    """ROOT's shortcut for bins needs a row for each, so it is switched off."""
    for channel in ("SR", "CR"):
        workspace[f"{channel}_model"].setAttribute("BinnedLikelihood", False)
    sparse = workspace["obsData"].reduce("channelCat!=channelCat::SR || obs_x_SR>10")
    workspace.Import(sparse, ROOT.RooFit.Rename("sparse"))
    return workspace


def through_hs3(workspace):
    imported = ROOT.RooWorkspace("combined")
    ROOT.RooJSONFactoryWSTool(imported).importJSONfromString(ROOT.RooJSONFactoryWSTool(workspace).exportJSONtoString())
    return imported


def changes(path, dataset):
    """-2 ln L at random points, less that at the first, which has the stored values."""
    workspace = opened(path)
    config = workspace["ModelConfig"]
    # ROOT would normalise a gamma constraint over counts from 0 to 10, which is not followed.
    measured = [item for item in config.GetGlobalObservables() if item.GetName() != "nom_beta_count"]
    nll = config.GetPdf().createNLL(workspace[dataset], GlobalObservables=ROOT.RooArgSet(measured))
    free = [item for item in config.GetPdf().getParameters(workspace[dataset]) if not item.isConstant()]
    starts = {item.GetName(): item.getVal() for item in free}
    first = nll.getVal()
    points = []
    for _ in range(4):
        for item in free:
            reach = 2.0 if item.GetName().startswith("alpha_") else 0.1
            item.setVal(min(round(starts[item.GetName()] + RANDOM.uniform(-reach, reach), 2), item.getMax()))
        points.append(
            {"values": {item.GetName(): item.getVal() for item in free}, "change": 2 * (nll.getVal() - first)}
        )
    return points


def main():
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
    usual = from_xml("usual", {"SR": (UNEVEN, SIGNAL_REGION), "CR": (EVEN, CONTROL_REGION)})
    terms = from_xml("terms", {"one": (EVEN, SHARING), "two": (UNEVEN, SHARING)}, TERMS, FUNCTION)
    plane = [[0, 1, 3], [0, 2, 4, 5]]
    grids = from_xml("grids", {"plane": (plane, GRID), "cube": ([[0, 1, 2], [0, 3], [1, 2, 4]], GRID)})
    unfloored = with_codes(opened(usual), [1, 4], [0, 2, 5])
    unfloored["w_jets_SR_Hist_alpha"].setPositiveDefinite(False)
    workspaces = {
        "usual": with_empty_bins(opened(usual)),
        "terms": opened(terms),
        "grids": opened(grids),
        "codes": unfloored,
        "added_codes": with_codes(opened(usual), [0, 2], [4, 1, 6]),
        "mixed_codes": with_codes(opened(usual), [4, 4], [1, 4, 0]),
        "boundary": with_codes(opened(usual), [4, 1], [4, 4, 2], boundary=1.7),
        "edited": edited(usual),
        "imported": through_hs3(opened(usual)),
    }
    expected = {}
    for name, workspace in workspaces.items():
        path = HERE / f"{name}.root"
        with ROOT.TFile(str(path), "RECREATE", "", 109):
            workspace.Write()
        datasets = ("obsData", "asimovData", "sparse") if name == "usual" else ("obsData",)
        expected[name] = {dataset: changes(path, dataset) for dataset in datasets}
    lines = [f"{json.dumps(name)}: {json.dumps(points)}" for name, points in expected.items()]
    (HERE / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    main()
