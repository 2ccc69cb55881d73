"""Tables show labels, and round to two digits of the error."""

import math

import pytest
from models import MU, sample, workspace

import templfit
from templfit.base.tables import rounded, significant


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


@pytest.mark.parametrize(
    ("value", "text"),
    [(1.5, "1.50"), (0.0499, "0.0499"), (123.4, "123"), (999.7, "1000"), (12345.6, "12346"), (2.87e-7, "2.87e-07")],
)
def test_three_digits(value, text):
    assert significant(value) == text


def labelled(label):
    document = workspace({"sr": ([64], sample("s", [30], MU), sample("b", [20]))})
    document["measurements"][0]["config"]["parameters"] = [{"name": "mu", "label": label}]
    document["channels"][0]["samples"][1]["label"] = label
    return templfit.load(document).model()


def test_tests_show_the_label_and_round():
    model = labelled("Strength")
    (table,) = templfit.significance(model).tables()
    assert table.title == "Significance of Strength = 1.47 against 0"
    assert table.rows == [["7.80", "3.03e-15"]]  # z^2 = 2 (64 ln 3.2 - 44)
    limit = templfit.upper_limit(model)
    assert limit.text().startswith("Upper limit on Strength")
    assert next(limit.tables()).rows[0] == ["observed", f"{limit.observed:.2f}"]
    for verb in (templfit.fit, templfit.interval, templfit.scan, templfit.hypotest, templfit.impacts):
        assert "Strength" in verb(model).text()


def test_a_number_from_toys_is_rounded_to_its_error():
    result = templfit.hypotest(labelled("Strength"), 1.5, toys=200, seed=1)
    _, value, error = next(result.tables()).rows[0]
    assert len(error.lstrip("0.")) == 2
    assert len(value) == len(error)
    assert float(value) == pytest.approx(result.cls, abs=result.cls_error / 10)


@pytest.mark.parametrize(
    ("label", "text"),
    [
        (r"$t\bar{t}$ & $W^\pm$", r"$t\bar{t}$ \& $W^\pm$"),
        (r"$\input{secret}$", "b"),
        (r"$^^5cinput{secret}$", "b"),
        (r"$\barred$", "b"),
        ("$}{$", "b"),
        ("$5 % 2$", "b"),
        ("$5", "b"),
    ],
)
def test_latex_keeps_only_known_mathematics(label, text):
    lines = templfit.yields(labelled(label)).table("latex").splitlines()
    assert any(line.strip().startswith(f"{text} ") for line in lines)
