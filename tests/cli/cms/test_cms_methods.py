"""The methods of `combine`, against closed forms and SciPy."""

import json
from pathlib import Path

import numpy as np
import pytest
import uproot
from scipy import optimize, stats

import templfit
from validation.common import command

FROZEN = "one.txt --freezeParameters allConstrainedNuisances"
TWO_POIS = (
    "two.txt --text2workspace '-P HiggsAnalysis.CombinedLimit.PhysicsModel:multiSignalModel "
    "--PO map=.*/x:a[1,-4,9] --PO map=.*/y:b[1,-2,9]'"
)


def near(expected):
    return pytest.approx(expected, abs=2e-3)


def deviance(mean, count):
    return 2 * (mean - count + count * np.log(count / mean))


def profiled(r, count=70, centre=0.0):
    """-2 ln L of the card with one bin, and its nuisance."""
    best = optimize.minimize_scalar(lambda x: deviance(10 * r + 50 * 1.1**x, count) + (x - centre) ** 2, (-1, 1))
    return best.fun, best.x


def crossings(curve, best, rise=1.0):
    return [optimize.brentq(lambda value: curve(value) - rise, best, best + reach) for reach in (-4, 4)]


@pytest.mark.parametrize("flag", ["", "--noFitAsimov", "--run blind"])
def test_the_median_limit_has_fitted_or_initial_asimov_data(rows, flag):
    syst = 0.0 if flag else profiled(0)[1]
    level = stats.norm.isf(0.025) ** 2
    median = optimize.brentq(lambda r: profiled(r, 50 * 1.1**syst, syst)[0] - level, 0, 9)
    tree = rows(f"one.txt {flag}")
    assert tree["limit"][2] == near(median)
    assert tree["quantileExpected"] == near([0.025, 0.16, 0.5, 0.84, 0.975, -1][: 5 if "blind" in flag else 6])


@pytest.mark.parametrize("flag", ["--noFitAsimov", "--run blind", "--bypassFrequentistFit"])
@pytest.mark.parametrize("syst", [-1, 1])
def test_unfitted_asimov_data_leave_the_constraints_where_they_are(rows, flag, syst):
    count = 50 * 1.1**syst
    best = max(count - 50, 0) / 10
    level = profiled(best, count, 0)[0] + stats.norm.isf(0.025) ** 2
    median = optimize.brentq(lambda r: profiled(r, count, 0)[0] - level, best, 9)
    assert rows(f"one.txt {flag} --setParameters syst={syst}")["limit"][2] == near(median)


def test_significance_of_data_asimov_data_and_a_deficit(rows):
    assert rows("one.txt -M Significance")["limit"] == near([profiled(0)[0] ** 0.5])
    assert rows("one.txt -M Significance -t -1 --expectSignal 1")["limit"] == near([profiled(0, 60)[0] ** 0.5])
    deficit = f"{FROZEN} -M Significance --setParameters syst=5"
    assert rows(deficit)["limit"] == [0]
    assert rows(f"{deficit} --uncapped 1 --rMin -4")["limit"] == near([-(deviance(50 * 1.1**5, 70) ** 0.5)])


def test_frequentist_asimov_data_move_the_constraint(rows):
    syst = profiled(1)[1]
    flags = "one.txt -M MultiDimFit -t -1 --expectSignal 1 --toysFreq --saveSpecifiedNuis all"
    tree = rows(flags)
    assert [tree["r"][0], tree["syst"][0], tree["iToy"][0]] == near([1, syst, -1])


def test_plain_asimov_data_have_no_signal_whatever_the_model(rows):
    tree = rows(f"{TWO_POIS} -M MultiDimFit -t -1")
    assert [tree["a"][0], tree["b"][0]] == near([0, 0])


def test_singles_and_a_grid(rows):
    tree = rows("one.txt -M MultiDimFit --algo singles")
    assert tree["r"] == near([2, *crossings(lambda r: profiled(r)[0], 2)])
    tree = rows("one.txt -M MultiDimFit --algo grid --points 4 --rMax 4 --trackParameters syst")
    assert tree["r"] == near([2, 0.5, 1.5, 2.5, 3.5])
    rises, systs = np.transpose([profiled(r) for r in tree["r"]])
    assert 2 * tree["deltaNLL"] == near(rises)
    assert tree["trackedParam_syst"] == near(systs)
    assert tree["quantileExpected"][1:] == near(stats.chi2.sf(rises[1:], 1))


def test_a_card_without_shapes_lines_has_intervals_of_68_percent(rows):
    rise = stats.chi2.ppf(0.68, 1)
    ends = crossings(lambda a: deviance(10 * a + 50, 70), 2, rise)
    assert rows(f"{TWO_POIS} -M MultiDimFit --algo singles -P a")["a"] == pytest.approx([2, *ends], abs=5e-4)


def test_a_grid_in_two_dimensions_has_the_first_as_its_outer_loop(rows):
    tree = rows(f"{TWO_POIS} -M MultiDimFit --algo grid --points 3 --alignEdges 1 --setParameterRanges a=1,3:b=0,1")
    assert tree["a"] == near([2, 1, 1, 3, 3])
    assert tree["b"] == near([0.5, 0, 1, 0, 1])
    assert 2 * tree["deltaNLL"] == near(deviance(10 * tree["a"] + 50, 70) + deviance(16 * tree["b"] + 40, 48))


def test_a_redefined_poi_loses_its_constraint(rows):
    held = "one.txt -M MultiDimFit --setParameters r=0"
    assert rows(f"{held} --redefineSignalPOIs syst --freezeParameters r")["syst"] == near([np.log(1.4) / np.log(1.1)])
    assert rows(f"{held} -P syst")["syst"] == near([profiled(0)[1]])


def test_a_global_observable_can_be_set(rows):
    tree = rows("one.txt -M MultiDimFit --setParameters syst_In=1 --saveSpecifiedNuis syst")
    assert [tree["r"][0], tree["syst"][0]] == near([1.5, 1])


def test_a_snapshot_keeps_the_fit_for_freezing_and_for_load(cms, rows):
    cms("combine one.txt -M MultiDimFit --rMax 1 --saveWorkspace")
    saved = "higgsCombineTest.MultiDimFit.mH120.root"
    syst = profiled(1)[1]
    flags = "--snapshotName MultiDimFit --freezeNuisanceGroups theory --setParameterRanges r=0,9"
    assert rows(f"{saved} -M MultiDimFit {flags}")["r"] == near([7 - 5 * 1.1**syst])
    assert templfit.load(saved, snapshot="MultiDimFit").model().yields()["a"] == near([10 + 50 * 1.1**syst])
    assert command("inspect", saved)[1]["samples"] == ["b", "s"]
    assert "is an input" in cms(f"combine {saved} -M MultiDimFit", status=2)


def test_masks_need_their_flag(cms, rows):
    cms("text2workspace.py two.txt --channel-masks")
    assert rows("two.root -M MultiDimFit --setParameters 'rgx{mask_e{1,2}}=1'")["r"] == near([0.5])
    assert "nothing matches 'mask_ee'" in cms("combine two.txt -M MultiDimFit --setParameters mask_ee=1")


def test_a_mask_starts_at_the_value_that_the_card_gives_it(cms, rows, tmp_path):
    card = tmp_path / "two.txt"
    card.write_text(card.read_text() + "mask_ee extArg 1\n")
    cms("text2workspace.py two.txt --channel-masks")
    assert rows("two.root -M MultiDimFit")["r"] == near([0.5])
    assert rows("two.root -M MultiDimFit --setParameters mask_ee=0,mask_mm=1")["r"] == near([2])


OWN_MASKS = """from HiggsAnalysis.CombinedLimit.PhysicsModel import *

class OwnMasks(PhysicsModel):
    def getChannelMask(self, bin):
        self.modelBuilder.doVar("off_%s[0]" % bin)
        self.modelBuilder.factory_('expr::not_%s("1-@0", off_%s)' % (bin, bin))
        return self.prefix + bin

variables = OwnMasks()
variables.prefix = "off_"
functions = OwnMasks()
functions.prefix = "not_"
"""


def test_a_physics_model_names_the_masks(cms, rows, tmp_path, monkeypatch):
    (tmp_path / "own_masks.py").write_text(OWN_MASKS)
    monkeypatch.syspath_prepend(tmp_path)
    cms("text2workspace.py two.txt --channel-masks -P own_masks:variables")
    assert rows("two.root -M MultiDimFit --setParameters off_mm=1")["r"] == near([2])
    refusal = cms("text2workspace.py two.txt --channel-masks -P own_masks:functions", status=2)
    assert "the mask 'not_ee' of channel 'ee' must be a variable" in refusal


def test_saved_toys_are_fitted_again_as_a_batch(cms, rows):
    cms("combine one.txt -M GenerateOnly -t 40 --expectSignal 3 --saveToys --toysFrequentist -s 4")
    reading = "one.txt -t 40 --toysFile higgsCombineTest.GenerateOnly.mH120.4.root -M MultiDimFit --rMin -4"
    direct = rows("one.txt -t 40 --expectSignal 3 --toysFrequentist -s 4 -M MultiDimFit --algo singles --pickToy 7")
    tree = rows(f"{reading} --toysFrequentist --trackParameters syst")
    assert tree["iToy"].tolist() == list(range(1, 41))
    assert tree["r"][6] == near(direct["r"][0])
    assert tree["r"].mean() == pytest.approx(3, abs=4 * 1.0 / 40**0.5)
    assert tree["trackedParam_syst"].std() > 0.5
    assert rows(f"{reading} --trackParameters syst")["trackedParam_syst"] == near(np.zeros(40))
    assert "40 toys, and not 41" in cms(f"combine {reading.replace('-t 40', '-t 41')}", status=2)


def test_fit_diagnostics(cms):
    assert "Best fit r: 2  -" in cms("combine one.txt -M FitDiagnostics --saveShapes --saveWithUncertainties")
    rise, syst = profiled(0)
    with uproot.open("fitDiagnosticsTest.root") as file:
        assert file["tree_fit_b/syst"].array(library="np") == near([syst])
        assert file["tree_fit_sb/nll_nll0"].array(library="np") == near([-rise / 2])
        assert file["shapes_prefit/a/total_signal"].values() == near([10])
        assert file["shapes_fit_b/a/b"].values() == near([50 * 1.1**syst])
        assert file["shapes_fit_s/a/total"].errors() == pytest.approx([70**0.5], rel=0.08)
        assert file["shapes_fit_s/a/total_covar"].values()[0] == pytest.approx([70], rel=0.16)


def test_goodness_of_fit_and_compatibility(cms, rows):
    common = optimize.minimize_scalar(lambda r: deviance(10 * r + 50, 70) + deviance(16 * r + 40, 48), (0, 1))
    assert rows("two.txt -M GoodnessOfFit --algo saturated")["limit"] == near([common.fun])
    assert rows("one.txt -M GoodnessOfFit --algo saturated --fixedSignalStrength 0")["limit"] == near([profiled(0)[0]])
    assert rows("two.txt -M ChannelCompatibilityCheck")["limit"] == near([common.fun])
    assert "Alternate fit: r =  0.5000" in cms("combine two.txt -M ChannelCompatibilityCheck")


def test_hybrid_points_are_saved_and_pooled(cms, rows):
    hybrid = f"{FROZEN} -M HybridNew --LHCmode LHC-limits"
    cls = rows(f"{hybrid} --singlePoint 3 --clsAcc 0.01")
    assert cls["limitErr"] <= 0.01
    assert cls["limit"] == pytest.approx([stats.poisson.cdf(70, 80) / stats.poisson.cdf(70, 50)], abs=0.04)

    cms(f"combineTool.py {hybrid} --singlePoint 3:4.5:0.5 -s 1,2 -T 1000 --clsAcc 0 --saveHybridResult -n .grid")
    with uproot.recreate("grid.root") as joined:
        for point in ("3.0", "3.5", "4.0", "4.5"):
            for seed in (1, 2):
                with uproot.open(f"higgsCombine.grid.POINT.{point}.HybridNew.mH120.{seed}.root") as file:
                    joined.update({f"toys/{name}": str(text) for name, text in file["toys"].items(cycle=False)})
    exact = optimize.brentq(lambda r: stats.poisson.cdf(70, 50 + 10 * r) / stats.poisson.cdf(70, 50) - 0.05, 2, 6)
    assert rows(f"{hybrid} --readHybridResults --grid grid.root")["limit"] == pytest.approx([exact], abs=0.15)


def test_approximate_impacts_come_from_the_covariance(cms):
    for step in ("--doFits", "-o impacts.json"):
        cms(f"combineTool.py -M Impacts -d one.txt -m 125 --approx hesse {step}")
    with open("impacts.json") as file:
        (entry,) = json.load(file)["params"]
    assert entry["r"] == near(2 + 5 * np.log(1.1) * np.array([1, 0, -1]))


def test_impacts_in_three_steps(cms):
    cms("text2workspace.py one.txt")
    for step in ("--doInitialFit", "--doFits --parallel 4", "-o impacts.json"):
        cms(f"combineTool.py -M Impacts -d one.root -m 125 {step}")
    with open("impacts.json") as file:
        document = json.load(file)
    low, high = crossings(lambda r: profiled(r)[0], 2)
    assert document["POIs"] == [{"name": "r", "fit": near([low, 2, high])}]
    assert document["params"] == [
        {
            "name": "syst",
            "type": "Gaussian",
            "groups": ["theory"],
            "prefit": [-1, 0, 1],
            "fit": near([-1, 0, 1]),
            "r": near([7 - 5 / 1.1, 2, 1.5]),
            "impact_r": near(0.5),
        }
    ]


@pytest.mark.parametrize("snapshot", ["", "--snapshotName MultiDimFit"])
def test_a_saved_workspace_keeps_the_constraints_that_asimov_data_moved(cms, rows, snapshot):
    moving = "-t -1 --toysFrequentist --bypassFrequentistFit --setParameters r=1,syst=1"
    cms(f"combine one.txt -M MultiDimFit {moving} --saveWorkspace")
    found = rows(f"higgsCombineTest.MultiDimFit.mH120.root -M MultiDimFit {snapshot} --saveSpecifiedNuis syst")
    assert found["syst"][0] == pytest.approx(1, abs=1e-3)
    assert found["r"][0] == pytest.approx((70 - 50 * 1.1) / 10, abs=1e-3)


def test_a_snapshot_has_the_constraints_of_its_toy(cms, rows):
    toy = rows("one.txt -M MultiDimFit -t 1 --toysFreq --expectSignal 5 --saveWorkspace --saveSpecifiedNuis syst")
    Path("higgsCombine.rows.MultiDimFit.mH120.123456.root").rename("toy.root")
    found = rows("toy.root -M MultiDimFit --snapshotName MultiDimFit --rMin -5 --saveSpecifiedNuis syst")
    assert found["syst"][0] == pytest.approx(toy["syst"][0], abs=1e-3)  # A free r leaves it at its constraint.


@pytest.mark.parametrize(("flags", "quantiles"), [("-t 2 --saveToys", [-2, -2]), ("-t 2", [])])
def test_generating_has_a_row_only_for_each_saved_toy(rows, flags, quantiles):
    assert list(rows(f"one.txt -M GenerateOnly {flags}")["quantileExpected"]) == quantiles


def test_the_snapshot_clean_is_the_state_before_the_fit(cms, rows):
    cms("combine one.txt -M MultiDimFit --setParameters syst=1 --saveWorkspace")
    found = rows("higgsCombineTest.MultiDimFit.mH120.root -M MultiDimFit --snapshotName clean --freezeParameters syst")
    assert found["r"][0] == pytest.approx((70 - 50 * 1.1) / 10, abs=1e-3)
