"""HistFactory XML, against the likelihood that hist2workspace of ROOT 6.38 builds from the same files."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import templfit
from templfit.cli.documents import xml2json
from templfit.formats.rootfile import RootHistogram, write_histograms

# Contents and errors. The statistical errors of top and qcd together are 4.5%, 5.4% and 20%.
HISTOGRAMS = {
    "data": ([108, 61, 14], None),
    "signal": ([2, 5, 7], None),
    "up": ([88, 45, 9], None),
    "down": ([77, 36, 7], None),
    "widths": ([0.1, 0.2, 0.3], None),
    "mc/top": ([80, 40, 8], [3.6, 2.7, 1.6]),
    "mc/qcd": ([20, 10, 2], [2.7, 0, 1.2]),
    "mc/up": ([70, 50, 12], None),
    "mc/down": ([85, 30, 5], None),
}
CHANNEL = """<Channel Name="sr" InputFile="histograms.root">
  <Data HistoName="data"/>{config}
  <Sample Name="signal" HistoName="signal" NormalizeByTheory="False">
    <NormFactor Name="mu" Val="1" Low="-5" High="10"/>
  </Sample>
  <Sample Name="top" HistoName="top" HistoPath="mc/">
    <StatError Activate="True"/>
    <OverallSys Name="xs" Low="0.8" High="1.1"/>
    <HistoSys Name="jes" HistoNameLow="down" HistoNameHigh="up" {paths}/>
  </Sample>
  <Sample Name="qcd" HistoName="qcd" HistoPath="mc/">
    <StatError Activate="True"/>
    <ShapeSys Name="fake" HistoName="widths" HistoPath=""/>
    <NormFactor Name="f" Val="1" Low="0" High="9"/>
  </Sample>
</Channel>"""
TOP = """<Combination OutputFilePrefix="out">{functions}
  <Input>channel.xml</Input>
  <Measurement Name="first" {lumi} ExportOnly="True"><POI>mu</POI>{terms}</Measurement>{more}
</Combination>"""
DEFAULTS = {"config": "", "paths": "", "functions": "", "lumi": "", "terms": "", "more": ""}
POINT = {
    "mu": 1.4,
    "f": 1.2,
    "lumi": 1.05,
    "xs": -0.6,
    "jes": 0.4,
    "staterror_sr[1]": 0.93,
    "staterror_sr[2]": 1.3,
    "fake[0]": 1.1,
    "fake[2]": 0.7,
}
TWO_FUNCTIONS = """
  <Function Name="g" Expression="x[1]-0.5*x[0]" Dependents="mu[1,-5,10],t[2,0,4]"/>
  <Function Name="f" Expression="@0*@1" Dependents="g, mu"/>"""

# What differs from the defaults, and ROOT's rise of 2 NLL from the start to POINT.
CASES = {
    "defaults": ({}, 10.55667),
    "gaussian": ({"config": '<StatErrorConfig ConstraintType="Gaussian"/>'}, 10.842104),
    "only a threshold": ({"config": '<StatErrorConfig RelErrorThreshold="0.01"/>'}, 10.55667),
    "empty paths": ({"paths": 'HistoPathLow="" HistoPathHigh=""'}, 9.336042),
    "one empty path": ({"paths": 'HistoPathLow=""'}, 10.414775),
    "luminosity": ({"lumi": 'Lumi="1.1" LumiRelErr="0.03"'}, 12.68588),
    "positions": ({"functions": TWO_FUNCTIONS}, 11.792982),
    "log-normal": (
        {"terms": '<ConstraintTerm Type="LogNormal" RelativeUncertainty="0.3">xs</ConstraintTerm>'},
        10.464758,
    ),
    "no constraint": ({"terms": '<ConstraintTerm Type="NoConstraint">xs</ConstraintTerm>'}, 10.901307),
}


def write_model(folder, **changes):
    edges = [np.arange(4.0)]
    histograms = {
        name: RootHistogram(np.array(values, float), np.square(errors or np.sqrt(values)), edges)
        for name, (values, errors) in HISTOGRAMS.items()
    }
    write_histograms(folder / "histograms.root", histograms)
    (folder / "channel.xml").write_text(CHANNEL.format(**DEFAULTS | changes))
    (folder / "top.xml").write_text(TOP.format(**DEFAULTS | changes))
    return folder / "top.xml"


@pytest.mark.parametrize("case", CASES)
def test_the_likelihood_is_roots(tmp_path, case):
    changes, rise = CASES[case]
    workspace = templfit.load(write_model(tmp_path, **changes))
    point = {label: value for label, value in POINT.items() if label in workspace.declared.components}
    model = workspace.model()
    assert model.twice_nll(point) - model.twice_nll() == pytest.approx(rise, abs=2e-5)


@pytest.mark.parametrize(
    ("config", "fixed"),
    [
        ("", [True, False, False]),
        ('<StatErrorConfig ConstraintType="Gauss"/>', [True, False, False]),
        ('<StatErrorConfig RelErrorThreshold="0.01"/>', [False, False, False]),
        ('<StatErrorConfig RelErrorThreshold="0.1"/>', [True, True, False]),
    ],
)
def test_statistical_errors_below_5_percent_are_fixed_by_default(tmp_path, config, fixed):
    assert templfit.load(write_model(tmp_path, config=config)).declared.sets["staterror_sr"].fixed == tuple(fixed)


def test_dividing_whole_numbers_gets_a_warning(tmp_path):
    function = '<Function Name="f" Expression="3/2*mu" Dependents="mu[1,-5,10]"/>'
    with pytest.warns(templfit.TemplfitWarning, match="top.xml: .*integer division.*Function 'f'"):
        templfit.load(write_model(tmp_path, functions=function))


def test_a_position_beyond_the_dependents_is_refused(tmp_path):
    function = '<Function Name="f" Expression="@0*@1" Dependents="mu[1,-5,10]"/>'
    with pytest.raises(templfit.InputError, match=r"top.xml: Function 'f': .* uses @1, but has 1 arg"):
        templfit.load(write_model(tmp_path, functions=function))


@pytest.mark.parametrize(
    "term",
    [
        "",
        '<ConstraintTerm Type="Uniform" RelativeUncertainty="1">xs</ConstraintTerm>',
        '<ConstraintTerm Type="Gamma" RelativeUncertainty="0.3">xs</ConstraintTerm>',
    ],
)
@pytest.mark.parametrize(
    ("flags", "order"), [([], ["first", "second"]), (["--measurement=second"], ["second", "first"])]
)
def test_xml2json_keeps_every_measurement(tmp_path, term, flags, order):
    second = f"""<Measurement Name="second" Lumi="2" LumiRelErr="0.03">
      <POI>f</POI><ParamSetting Const="True">alpha_jes</ParamSetting>{term}</Measurement>"""
    run = CliRunner().invoke(xml2json, [str(write_model(tmp_path, more=second)), "--lossy", *flags])
    document = json.loads(run.stdout)
    if "Gamma" in term and flags:  # pyhf has nothing to stand in for the chosen measurement's term.
        assert (document["version"], len(document["measurements"])) == ("templfit-1", 2)
        return
    assert document["version"] == "1.0.0"
    assert [item["name"] for item in document["measurements"]] == order
    for name, poi, lumi_width, fixed in (("first", "mu", 0.1, False), ("second", "f", 0.06, True)):
        workspace = templfit.load(document, measurement=name)
        sets = workspace.declared.sets
        assert (workspace.pois, sets["lumi"].sigmas, sets["jes"].fixed) == ((poi,), (lumi_width,), (fixed,))
