"""Flags, file names, refusals, series of jobs and the launchers."""

import json
import os
import subprocess
from pathlib import Path

import pytest


def written():
    return sorted(path.name for path in Path().iterdir() if path.suffix != ".txt")


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("", "higgsCombineTest.AsymptoticLimits.mH120.root"),
        ("--meth=Significance --pval -n.x -m 125.38 --seed=7", "higgsCombine.x.Significance.mH125.38.7.root"),
        (
            "-MGenerateOnly -t -1 --saveToys --cminDefaultMinimizerStr 0",
            "higgsCombineTest.GenerateOnly.mH120.123456.root",
        ),
        ("-M MultiDimFit -n '' --keyword-value A=b --rMin -1e-1", "higgsCombine.MultiDimFit.mH120.Ab.root"),
    ],
)
def test_the_name_of_the_output(cms, flags, name):
    cms(f"combine one.txt {flags}")
    assert written() == [name]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--points 5", "no flag --points"),
        ("--minimizerStrategy 0", "no flag --minimizerStrategy"),
        ("--save", "--save is ambiguous"),
        ("-m 1 --mass 2", "--mass is given more than once"),
        ("--rMin --rMax 2", "--rMin needs a value"),
        ("--rMax two", "--rMax: 'two' is not a number"),
        ("--rMin 3 --rMax 2", "empty"),
        ("--saveToys=1", "takes no value"),
        ("--unbinned", "--unbinned is not supported"),
        ("-M Asymptotic", "'Asymptotic'"),
        ("-M MultiDimFit --algo stitch2d", "'stitch2d'"),
        ("-M MultiDimFit -P sist", "did you mean 'syst'"),
        ("--setParameters r=-1", "r = -1 is outside its range"),
        ("--setParameters r", "not NAME=VALUE"),
        ("--freezeParameters 'rgx{(}'", "not a regular expression"),
        ("--freezeNuisanceGroups other", "unknown group 'other'"),
        ("--snapshotName best", "no snapshot 'best'"),
        ("-t 1 --toysFile one.txt", "cannot be read as a ROOT file"),
        ("-M FitDiagnostics --out missing", "cannot be written"),
        ("two.txt", "one datacard"),
    ],
)
def test_a_bad_command_line_is_refused_by_name_and_writes_nothing(cms, flags, message):
    assert message in cms(f"combine one.txt {flags}", status=2)
    assert not written()


def test_a_failed_fit_is_a_failed_command(cms):
    Path("bare.txt").write_text(
        Path("one.txt").read_text().replace("rate 10 50", "rate 10 50\nk rateParam a b 0 [const]")
    )
    assert "no finite significance" in cms("combine bare.txt -M Significance", status=1)
    assert not written()


def test_a_series_of_masses_is_collected(cms, rows):
    cms(
        "combineTool.py -M AsymptoticLimits -d one.txt -m 120:125:5 --freezeParameters \"'rgx{s.*}'\" --job-mode condor"
    )
    assert written() == [f"higgsCombine.Test.AsymptoticLimits.mH{mass}.root" for mass in (120, 125)]
    cms(f"combineTool.py -M CollectLimits {' '.join(written())} -o limits.json")
    limits = rows("one.txt --freezeParameters syst")["limit"]
    band = dict(zip(["exp-2", "exp-1", "exp0", "exp+1", "exp+2", "obs"], limits, strict=True))
    assert json.loads(Path("limits.json").read_text()) == {"120.0": band, "125.0": band}


def test_a_split_grid_and_a_dry_run(cms):
    line = "combineTool.py one.txt -M MultiDimFit --algo grid --points 5 --split-points 3 --generate P:n::r,a:syst,b"
    assert cms(f"{line} --dry-run").count("[DRY-RUN]") == 4
    assert not written()
    cms(line)
    parts = [
        f"higgsCombine.Test.{name}.POINTS.{part}.MultiDimFit.mH120.root" for name in "ab" for part in ("0.2", "3.4")
    ]
    assert written() == parts


def test_goodness_of_fit_is_collected(cms):
    cms("combine two.txt -M GoodnessOfFit --algo saturated")
    cms("combine two.txt -M GoodnessOfFit --algo saturated -t 200 --expectSignal 1")
    cms(f"combineTool.py -M CollectGoodnessOfFit --input {' '.join(written())} -m 120.0 -o gof.json")
    result = json.loads(Path("gof.json").read_text())["120.0"]
    assert sum(result["toy"]) / 200 == pytest.approx(1, abs=0.4)  # a chi-square with one degree of freedom
    assert result["p"] == sum(toy >= result["obs"][0] for toy in result["toy"]) / 200


def test_launchers_run_and_replace_no_other_program(cms):
    cms("--install 'my bin'")
    cms("--install 'my bin'")
    environment = os.environ | {"PATH": f"{Path('my bin').resolve()}:{os.environ['PATH']}"}
    done = subprocess.run(["combine", "one.txt", "--run", "observed"], env=environment, capture_output=True, text=True)
    assert "Observed Limit: r < " in done.stdout

    Path("my bin/combine").write_text("the real one")
    assert "another program" in cms("--install 'my bin'", status=2)
    assert Path("my bin/combine").read_text() == "the real one"
