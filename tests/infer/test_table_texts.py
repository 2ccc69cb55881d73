"""Tables show labels, and round to two digits of the error."""

import math

import pytest
from models import MU, sample, workspace

import templfit
from templfit.base.tables import rounded


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (1.23456, 0.0345, "1.235"),
        (1234.56, 78.0, "1235"),
        (-1e-7, 0.99, "0.00"),
        (125.125, 0.0, "125.125"),
        (0.5, math.nan, "0.5"),
        (3.2e-12, 1e-12, "3.2e-12"),
        (math.nan, 1.0, "-"),
    ],
)
def test_rounding(value, error, text):
    assert rounded(value, error) == text


def test_a_fit_is_printed_to_its_error():
    model = templfit.load(workspace({"sr": ([64], sample("s", [30], MU), sample("b", [20]))})).model()
    (table,) = templfit.fit(model).tables()
    assert table.rows == [["mu", "1.47", "0.27", ""]]  # 44 / 30 and 8 / 30


def test_yields_show_labels_that_are_plain_and_tell_samples_apart():
    labels = {"s": "Signal & co", "a": "Twin", "b": "Twin", "t": r"$t\bar t$"}
    document = workspace({"sr": ([64], sample("s", [30], MU), *(sample(name, [5]) for name in "abt"))})
    (channel,) = document["channels"]
    channel["label"] = "Signal region"
    for item in channel["samples"]:
        item["label"] = labels[item["name"]]
    result = templfit.yields(templfit.load(document).model())
    (table,) = result.tables()
    assert table.header == ["", "Signal region"]
    assert {row[0] for row in table.rows[:4]} == {"Signal & co", "a", "b", "t"}
    assert r"Signal \& co" in result.table("latex")
    assert result.table("csv").startswith("channel,bin,kind,name,value,error\nsr,")
