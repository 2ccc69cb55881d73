"""Feldman-Cousins point by point, against sums of Poisson terms."""

from pathlib import Path

import numpy as np
import pytest
import uproot
from scipy import optimize, stats

BELT = "one.txt --freezeParameters syst -M HybridNew --LHCmode LHC-feldman-cousins --clsAcc 0"


def p_value(r):
    counts = np.arange(200)
    ordering = stats.poisson.logpmf(counts, np.maximum(counts, 50)) - stats.poisson.logpmf(counts, 50 + 10 * r)
    return stats.poisson.pmf(counts, 50 + 10 * r)[ordering >= ordering[70]].sum()


def test_a_point_has_its_p_value(rows):
    assert rows(f"{BELT} --singlePoint r=3 -T 3000")["limit"] == pytest.approx([p_value(3)], abs=0.025)


def test_a_point_of_another_parameter_is_refused(cms):
    assert "--redefineSignalPOIs syst" in cms(f"combine {BELT} --singlePoint syst=1", status=2)


def test_saved_points_give_the_interval_at_any_level(cms, rows):
    cms(f"combineTool.py {BELT} --singlePoint 0.8:3.2:0.4 -s 1,2 -T 1000 --saveHybridResult -n .grid")
    with uproot.recreate("grid.root") as joined:
        for path in Path().glob("higgsCombine.grid.*"):
            with uproot.open(path) as file:
                joined.update({f"toys/{name}": str(text) for name, text in file["toys"].items(cycle=False)})
    reading = f"{BELT} --readHybridResults --grid grid.root"
    exact = [optimize.brentq(lambda r: p_value(r) - 0.32, *bracket) for bracket in ((0.8, 2), (2, 3.2))]
    assert rows(f"{reading} --cl 0.68")["limit"] == pytest.approx(exact, abs=0.12)
    point = rows(f"{reading} --singlePoint 2.8")
    assert point["limitErr"] == pytest.approx([(p_value(2.8) * (1 - p_value(2.8)) / 2000) ** 0.5], rel=0.1)
