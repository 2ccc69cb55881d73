"""The options start, bounds and fixed="constrained"."""

import math

import numpy as np
import pytest
from models import counting, deviance, model_of
from scipy import optimize

import templfit
from templfit import unbinned as u
from validation.common import command
from validation.random_models import modifier, normsys, sample, workspace

RATE = normsys("rate", 1.2, 1 / 1.2, interpolation="exponential")


def test_bounds_replace_those_of_the_workspace_for_one_call():
    model = model_of(counting(80, 10, 100))
    assert templfit.fit(model, bounds={"mu": (-5, None)}).values["mu"] == pytest.approx(-2, abs=1e-6)
    assert templfit.fit(model, bounds={"mu": (2, 3)}).at_bound == ("mu",)
    assert templfit.fit(model).values["mu"] == 0


def test_wider_bounds_are_searched_in_full():
    channel = [150], sample("all", [100], modifier("f", "formula", "1 + sin(c)^2"))
    model = model_of(workspace({"sr": channel}, [{"name": "c", "inits": [0.5], "bounds": [[0, 1.5]]}], poi="c"))
    pieces = templfit.interval(model, bounds={"c": (0, 10 * math.pi)}).pieces["c"]
    assert np.mean(pieces, axis=1) == pytest.approx(math.pi / 4 * np.arange(1, 40, 2), abs=0.02)


def test_a_peak_is_hunted_within_the_given_bounds():
    x = u.Observable("x", 0, 100)
    peak = u.Gaussian(x, u.Parameter("mass", 20, 10, 30), 1.0)
    pdf = u.Sum([peak, u.Uniform(x)], yields=[u.Parameter("s", 5, 0, 100), 100])
    model = pdf.model({"x": np.r_[np.arange(100) + 0.5, np.linspace(69, 71, 12)]})
    assert templfit.fit(model, bounds={"mass": (10, 90)}).values["mass"] == pytest.approx(70, abs=1e-3)


def test_of_equal_minima_the_start_chooses():
    channel = [200], sample("all", [100], modifier("f", "formula", "1 + c^2"))
    model = model_of(workspace({"sr": channel}, [{"name": "c", "inits": [0.5], "bounds": [[-5, 5]]}], poi="c"))
    assert templfit.fit(model, start={"c": -3}).values["c"] == pytest.approx(-1, abs=1e-6)


def test_constrained_parameters_stay_at_their_start(write, tmp_path):
    document = counting(150, 10, 100, RATE)
    model = model_of(document)
    pulled = templfit.fit(model, fixed={"rate": 1.0})
    ends = [optimize.brentq(lambda y: deviance(y, 150) - 1, *bracket) for bracket in ((100, 150), (150, 200))]
    wanted = (np.array(ends) - 120) / 10
    assert templfit.interval(model, fixed="constrained", start=pulled).intervals["mu"] == pytest.approx(
        wanted, abs=1e-4
    )

    pulled.save(tmp_path / "fit.json")
    for start in (tmp_path / "fit.json", "rate=1"):
        _, result, _ = command("interval", write("model.json", document), "--fix", "constrained", "--start", start)
        assert result["intervals"]["mu"] == pytest.approx(wanted, abs=1e-4)


def test_the_command_takes_bounds(write):
    path = write("model.json", counting(80, 10, 100))
    assert command("fit", path, "--bounds", "mu=-5,inf")[1]["mle_parameters"]["mu"] == pytest.approx([-2], abs=1e-6)
    assert command("fit", path, "--bounds", "mu=5")[0] == 2


def test_channels_are_compared_within_the_bounds_of_other_parameters():
    signal = sample("signal", [10], modifier("mu", "normfactor"))
    background = sample("background", [100], modifier("k", "normfactor"))
    model = model_of(
        workspace({"a": ([130], signal, background), "b": ([150], signal, background), "c": ([90], background)})
    )
    result = templfit.compatibility(model, bounds={"k": (1, 2), "mu": (0, 1)}, start={"mu": 0.5})
    assert [result.values["a"], result.values["b"]] == pytest.approx([3, 5], abs=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start": {"mu": -1}}, "outside its bounds"),
        ({"start": {"nu": 1}}, "no parameter 'nu'"),
        ({"start": 3}, "start"),
        ({"bounds": {"mu": (3, 1)}}, "must rise"),
        ({"bounds": {"mu": (1,)}}, "two ends"),
        ({"fixed": {"constrained": 1}}, "takes no value"),
    ],
)
def test_bad_choices_are_refused(options, cause):
    with pytest.raises(templfit.InputError, match=cause):
        templfit.fit(model_of(counting(80, 10, 100, RATE)), **options)


def test_the_types_that_users_meet_are_exported():
    model = model_of(counting(80, 10, 100))
    assert isinstance(model, templfit.Model)
    assert isinstance(templfit.asimov(model), templfit.Data)
    assert isinstance(templfit.fit(model), templfit.FitResult)


def test_a_model_shows_its_channels_and_parameters_but_no_data():
    document = counting(77777, 10, 100, RATE)
    document["channels"][0]["samples"][1]["name"] = "<b>"
    model = templfit.load(document).model(blind="sr")
    lines = [line.split() for line in repr(model).splitlines()]
    assert ["sr", "1", "signal,", "<b>"] in lines
    assert lines[-2:] == [["mu", "1", "0", "inf", "none"], ["rate", "0", "-inf", "inf", "gaussian"]]
    for shown in (model, model.workspace):
        assert "77777" not in repr(shown)
        assert "&lt;b&gt;" in shown._repr_html_()
