"""GoodnessOfFit with KS and AD."""

import numpy as np
import pytest
import uproot

# The channels are not in alphabetical order, and a free r leaves their shapes alone.
CARD = """imax 3
jmax *
kmax 0
shapes * * shapes.root $CHANNEL_$PROCESS
bin z a empty
observation -1 -1 -1
bin z z a a empty empty
process s b s b s b
process 0 1 0 1 0 1
rate -1 -1 -1 -1 -1 -1
"""
COUNTS = {"z": ([5, 5], [30, 10]), "a": ([2, 3, 5], [10, 10, 30]), "empty": ([1, 1], [0, 0])}


@pytest.fixture(autouse=True)
def shape_card(tmp_path):
    (tmp_path / "shapes.txt").write_text(CARD)
    with uproot.recreate(tmp_path / "shapes.root") as file:
        for channel, (expected, observed) in COUNTS.items():
            for process, counts in {"s": expected, "b": expected, "data_obs": observed}.items():
                file[f"{channel}_{process}"] = np.array(counts, float), np.arange(len(counts) + 1.0)


@pytest.mark.parametrize(("algorithm", "in_z", "in_a"), [("KS", 0.25, 0.1), ("AD", 5.0, 0.6)])
def test_each_channel_has_a_branch_even_if_masked_or_empty(rows, algorithm, in_z, in_a):
    masked = "--text2workspace=--channel-masks --setParameters mask_z=1"
    found = rows(f"shapes.txt -M GoodnessOfFit --algo {algorithm} {masked}")
    wanted = {"z": in_z, "a": in_a, "empty": -1, "limit": in_z + in_a - 1}
    assert {name: found[name][0] for name in wanted} == pytest.approx(wanted, abs=1e-5)


def test_each_toy_has_a_row(rows):
    found = rows("shapes.txt -M GoodnessOfFit --algo AD -t 300 --expectSignal 10")
    assert np.mean(found["z"]) == pytest.approx(0.5, abs=0.15)  # For two equal bins it is half of a chi-square.
