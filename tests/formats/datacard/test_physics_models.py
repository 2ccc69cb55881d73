"""Physics models, run against the stand-ins."""

import math
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import templfit
from templfit import InputError, TemplfitWarning
from templfit.cli import run

COMBINE = "HiggsAnalysis.CombinedLimit"
HEADER = f"""import ROOT
from {COMBINE}.PhysicsModel import *
from {COMBINE}.SMHiggsBuilder import SMHiggsBuilder
class Model(PhysicsModel):
    def getYieldScale(self, bin, process):
        return "f" if self.DC.isSignal[process] else 1
    def doParametersOfInterest(self):
        b = self.modelBuilder
        b.doVar("k[2,-5,5]")
        b.doSet("POI", "k")
"""
FIRST_LINE = HEADER.count("\n") + 1
PLAIN = 'b.factory_("prod::f(k)")'


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delenv("CMSSW_BASE", raising=False)
    monkeypatch.delenv("COMBINE_SRC", raising=False)


def card(*signals, tail=""):
    """Each signal has a channel of its own, in which it expects 1 event over 10."""
    channels = [f"pass{position}" if position == 0 else f"fail{position}" for position in range(len(signals))]
    lines = [
        ["bin", *channels],
        ["observation", *["12"] * len(signals)],
        ["bin", *(f"{name} {name}" for name in channels)],
        ["process", *(f"{name} bkg" for name in signals)],
        ["process", *["0 1"] * len(signals)],
        ["rate", *["1 10"] * len(signals)],
    ]
    Path("card.txt").write_text("".join(" ".join(line) + "\n" for line in lines) + tail)
    return "card.txt"


def user_model(body, methods="", file="mine.py"):
    inside = textwrap.indent(body, " " * 8) + "\n" + textwrap.indent(methods, " " * 4)
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(f"{HEADER}{inside}\nmodel = Model()\n")
    return "mine:model"


def scales(workspace, **values):
    return [float(counts[0]) - 10 for counts in workspace.model().yields(values).values()]


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("""b.factory_("expr::f('@0^2 + TMath::Exp(@1)*x[2]', k, c[0], 3)")""", 7),
        ('b.doExp("f", "k*pi", "k")', 2 * math.pi),
        ('b.factory_("sum::f(k, prod::W+jets(k, 2HDM[4], 0.5), , k*k, prod::one(), sum::none(),)")', 11),
        ("""b.factory_('RooFormulaVar::f("@0-@1", {k, c[1,2]})')""", 0.5),
        ('b.doVar("f[0,-inf,inf]"); b.out.var("f").setVal(b.out.var("k").getMax()); b.doSet("POI", "f")', 5),
        ('b.factory_("prod::g(k,k)"); b.doExp("f", "@0+%g" % b.out.function("g").getVal(), "k")', 6),
        ('v = b.out.var("k"); v.setRange(3, 4); b.out._import(ROOT.RooFormulaVar("f", "@0", ROOT.RooArgList(v)))', 3),
        (
            'b.out.safe_import(ROOT.ProcessNormalization("f", "", 3))\n'
            'b.out.function("f").addAsymmLogNormal(0.5, 1.2, b.out.var("k"))',
            3 * 1.2**2,
        ),
        (
            'terms = {"k": 1, "k_2": 10, "k_absent": 100}\n'
            'b.out.Import(ROOT.RooEFTScalingFunction("f", "", terms, ROOT.RooArgList(b.out.var("k"))))',
            43,
        ),
    ],
)
def test_what_a_model_makes(body, wanted):
    assert scales(templfit.load(card("sig"), physics_model=user_model(body))) == pytest.approx([wanted])


def test_the_card_and_the_model_see_each_other():
    body = 'b.factory_("prod::g(k, eff[1,0,9], free[1,0,9])"); b.factory_("prod::idle(k, unused[0,1])")'
    methods = textwrap.dedent("""
        def preProcessNuisances(self, nuisances):
            nuisances[0][4]["pass0"]["sig"] = [0.5, 1.5]
            nuisances.append(("added", False, "param", ["0", "2"], []))
        def getYieldScale(self, bin, process):
            self.modelBuilder.factory_("prod::f(g, norm)")
            return {"sig": "f", "other": 0}.get(process, 1)
    """)
    tail = "lumi lnN 1.1 - - -\neff param 2 0.1\nnorm extArg 3 [0,5]\n"
    workspace = templfit.load(card("sig", "other", tail=tail), physics_model=user_model(body, methods))
    constraints = {name: item.constraint for name, item in workspace.declared.sets.items()}
    assert constraints == dict.fromkeys(["lumi", "eff", "added"], "gaussian") | dict.fromkeys(
        ["k", "free", "norm"], "none"
    )
    assert scales(workspace, lumi=1) == pytest.approx([2 * 2 * 3 * 1.5, 0])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("raise SystemExit('no')", "SystemExit: no"),
        ("print 'old'", "SyntaxError"),
        ("import not_installed", "No module named 'not_installed'"),
        ("ROOT.TFile.Open('a.root')", "ROOT.TFile is not supported"),
        ("b.out.pdf('model_s')", "RooWorkspace.pdf is not supported"),
        ("b.out.var('k').randomize()", "RooRealVar.randomize is not supported"),
        ("b.factory_('Gaussian::g(k,0,1)')", "Gaussian:: is not supported"),
        ("b.factory_('prod::f(kk)')", "no variable or function 'kk'; did you mean 'k'"),
        ("b.doVar('a[3,1]')", "lower end first"),
        ("SMHiggsBuilder(b).makeBR('hbb')", "--higgs-tables"),
    ],
)
def test_a_fault_has_its_file_and_line(body, words):
    place = rf"card.txt: the physics model mine:model: \S+mine.py: line {FIRST_LINE}"
    with pytest.raises(InputError, match=f"{place}: .*{words}"):
        templfit.load(card("sig"), physics_model=user_model(body))
    assert not {"ROOT", "HiggsAnalysis", "mine"} & sys.modules.keys()


@pytest.mark.parametrize(
    ("name", "methods", "words"),
    [
        ("mine", "", "MODULE:OBJECT"),
        ("absent:model", "", "no module 'absent'"),
        ("mine:modle", "", "did you mean"),
        ("mine:Model", "", "give an instance"),
        ("mine:re", "", "not an instance"),
        ("mine:model", "def getYieldScale(self, *_): return 0.5", r"\('pass0', 'sig'\) gives 0.5"),
        ("mine:model", "def doParametersOfInterest(self): self.modelBuilder.doVar('f[1]')", "set of POIs"),
    ],
)
def test_unusable_models_are_refused(name, methods, words):
    user_model(PLAIN, methods)
    with pytest.raises(InputError, match=words):
        templfit.load(card("sig"), physics_model=name)


@pytest.mark.parametrize(
    ("file", "module"),
    [
        ("Mine.py", f"{COMBINE}.Mine"),
        ("HiggsWidth.py", f"{COMBINE}.HiggsWidth"),
        ("PhysicsModel.py", "PhysicsModel"),
        ("HiggsAnalysis/Eft/python/Mine.py", "HiggsAnalysis.Eft.Mine"),
        ("source/python/Mine.py", f"{COMBINE}.Mine"),
    ],
)
def test_a_file_is_found_and_leaves_no_trace(file, module, monkeypatch):
    user_model(f'{PLAIN}; ALL_HIGGS_PROD.append("x"); assert ALL_HIGGS_PROD.count("x") == 1', file=file)
    Path("source/data/lhc-hxswg").mkdir(parents=True)
    monkeypatch.setitem(sys.modules, "ROOT", math)
    for _ in range(2):
        before = (dict(sys.modules), list(sys.path), list(sys.meta_path))
        workspace = templfit.load(card("sig"), physics_model=f"{module}:model", higgs_tables="source/data/lhc-hxswg")
        assert scales(workspace) == pytest.approx([2])
    assert (sys.modules, sys.path, sys.meta_path) == before
    assert sys.modules["ROOT"] is math


def test_an_object_is_not_changed():
    class Squared(templfit.PhysicsModel):
        def getYieldScale(self, bin, process):
            self.modelBuilder.factory_("prod::f(r,r)")
            return "f" if process == "sig" else 1

    model = Squared()
    assert scales(templfit.load(card("sig"), physics_model=model), r=3) == pytest.approx([9])
    assert not vars(model)


def test_a_verb_keeps_prints_out_of_its_result(capsys):
    name = user_model('print("hello"); b.doExp("f", self.options.physOpt[0], "k")')
    assert run(["fit", card("sig"), "-P", name, "--PO", "4*@0", "-o", "fit.json"]) == 0
    assert "hello" not in capsys.readouterr().out
    assert templfit.load_result("fit.json").values["k"] == pytest.approx(0.5, abs=1e-4)


def test_only_the_option_runs_a_model():
    name = user_model(PLAIN)
    with pytest.raises(InputError, match="physics_model"):
        templfit.combine([{"file": card("sig"), "physics_model": name}])
    with pytest.raises(InputError, match="only to datacards"):
        templfit.load(templfit.load(card("sig")).to_dict(), physics_model=name)


HIGGS = ("ggH_hww", "qqH_hzz", "WH_hww", "ttH_hzz")
DECAYS = "modes=hww,hzz"


@pytest.mark.parametrize(
    ("name", "options", "signals", "values", "wanted"),
    [
        ("PhysicsModel:defaultModel", [], HIGGS, {"r": 2}, [2, 2, 2, 2]),
        (
            "PhysicsModel:multiSignalModel",
            ["turnoff=WH_hww", "map=.*/.*H:a[1,0,5]", "map=.*/qq:f=expr;;f('@0*@0',a)", "map=.*/tt:1", "verbose"],
            HIGGS,
            {"a": 3},
            [3, 9, 0, 1],
        ),
        ("PhysicsModel:floatingXSHiggs", ["ttH=ggH"], HIGGS, {"r_ggH": 2, "r_qqH": 3, "r_VH": 4}, [2, 3, 4, 2]),
        ("PhysicsModel:rVrFXSHiggs", [], HIGGS, {"RV": 2, "RF": 3}, [3, 2, 2, 3]),
        ("PhysicsModel:floatingBRHiggs", ["modes=hww", "map=hzz:0"], HIGGS, {"r_hww": 2}, [2, 0, 2, 0]),
        ("PhysicsModel:rVFBRHiggs", [DECAYS], HIGGS, {"Rvf": 5, "r_hww": 2, "r_hzz": 3}, [2, 15, 10, 3]),
        ("PhysicsModel:thetaVFBRHiggs", [DECAYS], HIGGS, {"thetaVF": 0, "r_hww": 2, "r_hzz": 3}, [2, 0, 0, 3]),
        ("PhysicsModel:floatingXSBRHiggs", [], HIGGS[1:3], {"r_qqH_hzz": 2, "r_VH_hww": 3}, [2, 3]),
        ("PhysicsModel:doubleRatioHiggs", [DECAYS], HIGGS, {"rho": 2, "Rvf": 3, "rf_hww": 4}, [4, 24, 12, 8]),
        ("PhysicsModel:ratioBRSMHiggs", [DECAYS], HIGGS, {"r_hzz_hww": 2}, [1, 2, 1, 2]),
        ("HiggsCouplings:cSq", [], HIGGS[:1], {"C": 1.5}, [2.25]),
        ("HiggsJPC:twoHypothesisHiggs", ["muAsPOI"], ("ggH", "ggH_ALT"), {"x": 0.25, "r": 2}, [1.5, 0.5]),
        ("HiggsWidth:higgswidth", [], ("ggH_s", "ggH_b", "qqH_sbi", "WH"), {"CMS_zz4l_GGsm": 9}, [6, -2, 3, 1]),
        ("ChargedHiggs:brChargedHiggs", [], ("HH", "HW_x", "tt"), {"BR": 0.1}, [0.01, 0.18, 0.81]),
        ("TagAndProbeModel:tagAndProbe", [], ("sig", "sig"), {"SF": 0.8}, [0.8, 1.2]),
    ],
)
def test_built_in_models(name, options, signals, values, wanted):
    workspace = templfit.load(card(*signals), mass=125, physics_model=f"{COMBINE}.{name}", physics_options=options)
    assert workspace.pois == tuple(values)
    assert scales(workspace, **values) == pytest.approx(wanted, abs=1e-8)


def test_an_idle_poi_is_left_out():
    with pytest.warns(TemplfitWarning, match="left out: RV"):
        assert templfit.load(card("ggH_hww"), physics_model=f"{COMBINE}.PhysicsModel:rVrFXSHiggs").pois == ("RF",)
    with pytest.warns(TemplfitWarning, match="left out: k"):
        name = user_model(PLAIN, "def getYieldScale(self, *_): return 1")
        assert not templfit.load(card("sig"), physics_model=name).pois


MASSES = np.array([120.0, 123, 125, 128, 130])


def table(name, columns):
    """Invented. Returns the natural spline of each column after the mass."""
    values = np.random.default_rng(columns).uniform(0.05, 0.15, (len(MASSES), columns))
    Path("tables", name).parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(Path("tables", name), np.column_stack([MASSES, values]), header="a title")
    return CubicSpline(MASSES, values, bc_type="natural")


def test_a_floating_mass_follows_the_splines():
    cross_section = table("sm/xs/13TeV/13TeV-vbfH.txt", 1)
    body = 'b.doVar("MH[self]"); SMHiggsBuilder(b).makeXS("qqH", "13TeV"); b.factory_("prod::f(k,SM_XS_qqH_13TeV)")'
    workspace = templfit.load(
        card("sig"), physics_model=user_model(body.replace("self", "121,129")), higgs_tables="tables"
    )
    for mass in (121.3, 125, 128.9):
        assert scales(workspace, MH=mass) == pytest.approx(2 * cross_section(mass))
    with pytest.raises(InputError, match="from 120 to 130, but MH is 200"):
        templfit.load(card("sig"), physics_model=user_model(body.replace("self", "200")), higgs_tables="tables")


def test_the_couplings_to_bosons_and_fermions():
    mass, bosons, fermions = 126.3, 1.2, 0.7
    bb, tt, mm, cc, ss, _, gluons, photons, z_photon, ww, zz, _ = table("sm/br/BR4.txt", 12)(mass)
    powers = np.array([0, 0, 2, 0, 1, 1, 0, 0, 0, 1])  # of the coupling to the W, in each column of a loop
    terms = table("couplings/Gamma_Hgammagamma.txt", 11)(mass)[1:]
    table("couplings/Gamma_HZgamma.txt", 11)
    loop = terms @ (bosons**powers * fermions ** (2 - powers)) / terms.sum()
    shares = np.array([bb + tt + mm + cc + ss + gluons, ww + zz, photons + z_photon])
    width = shares @ [fermions**2, bosons**2, loop] / shares.sum()
    workspace = templfit.load(
        card("ggH_hww", "qqH_hgg", "tHq_hbb"),
        physics_model=f"{COMBINE}.HiggsCouplings:cVcF",
        physics_options=["BRU=0", "higgsMassRange=121,129"],
        higgs_tables="tables",
    )
    single_top = 2.633 * fermions**2 + 3.578 * bosons**2 - 5.211 * fermions * bosons
    wanted = np.array([fermions**2 * bosons**2, bosons**2 * loop, single_top * fermions**2]) / width
    assert scales(workspace, kappa_V=bosons, kappa_F=fermions, MH=mass) == pytest.approx(wanted)
