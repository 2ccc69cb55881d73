"""A user's subclass works like a built-in pdf, and all that is said of the built-in ones follows from their classes."""

import doctest
import inspect
import pickle
import runpy
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from scipy import stats

import templfit
from templfit import unbinned as u
from templfit.model.pdfs import declarable, pdf, terms, variables
from templfit.unbinned import roofit, splot

X = u.Observable("x", 0, 60)
EVENTS = np.random.default_rng(1).rayleigh(2, 400)
SIGMA = np.sqrt(np.mean(EVENTS**2) / 2)  # where the likelihood is highest


class Rayleigh(u.Shape):
    kind = "rayleigh"
    roofit = u.RooFit("Rayleigh", order=("sigma", "x"))
    hs3 = u.HS3("rayleigh_dist", keys={"sigma": "variance"}, reads={"sigma": "sqrt({})"}, writes={"sigma": "({})^2"})

    sigma: u.Argument

    def shape(self, x, a):
        return x * np.exp(-((x / a.sigma) ** 2) / 2)


class Ramp(u.Shape):
    kind = "ramp"
    formula = "{x} * ({x} < {end})"

    end: u.Argument
    factors: Sequence[float] = (1.0,)
    side: Literal["left", "right"] = "left"

    def shape(self, x, a):
        return np.where(x < a.end, x * np.prod(self.factors), 0.0)

    def edge_arguments(self):
        return ["end"]


def rayleigh_workspace():
    return Rayleigh(X, u.Parameter("sigma", 1.5, 0.5, 5)).workspace(EVENTS)


@pytest.mark.parametrize(
    "make",
    [
        rayleigh_workspace,
        lambda: templfit.load(rayleigh_workspace().to_dict()),
        lambda: templfit.load(templfit.convert(rayleigh_workspace(), to="hs3")),
        lambda: u.factory("RooRayleigh::r(sigma[1.5,0.5,5],x[0,60])").workspace("r", EVENTS),
    ],
    ids=["python", "json", "hs3", "factory"],
)
def test_a_new_shape_fits_by_every_way(make):
    fit = templfit.fit(make().model())
    assert (fit.values["sigma"], fit.errors["sigma"]) == pytest.approx((SIGMA, SIGMA / 40), rel=1e-4)
    assert fit.twice_nll == pytest.approx(-2 * stats.rayleigh.logpdf(EVENTS, scale=SIGMA).sum())


class Power(u.Pdf):
    kind = "power"

    pdf: u.Pdf
    exponent: u.Argument

    def raw(self, scope):
        return self.pdf.evaluate(scope, self.pdf.observables, {}) ** scope.term(self.term("exponent"))


def test_a_new_composition():
    """A unit Gaussian to the power k has the variance 1 / k."""
    events = np.random.default_rng(2).normal(0, 0.5, 200)
    pdf = Power(u.Gaussian(u.Observable("x", -9, 9), 0, 1), u.Parameter("k", 2, 1, 9))
    fit = templfit.fit(templfit.load(pdf.workspace(events).to_dict()).model())
    assert fit.values["k"] == pytest.approx(1 / np.mean(events**2), rel=1e-4)


def test_hs3_gets_the_keys_and_values_that_the_class_states():
    written = templfit.convert(Rayleigh(X, 3).workspace(EVENTS), to="hs3")
    assert written["distributions"] == [{"name": "model_data", "type": "rayleigh_dist", "x": "x", "variance": 9}]


@pytest.mark.filterwarnings("ignore")
def test_an_edge_of_a_new_shape_is_fitted_also_as_a_formula_from_hs3():
    workspace = Ramp(X, u.Parameter("end", 30, 1, 50)).workspace(EVENTS)
    for again in (workspace, templfit.load(templfit.convert(workspace, to="hs3"))):
        assert templfit.fit(again.model()).values["end"] == pytest.approx(EVENTS.max(), abs=1e-5)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"side": "up"}, "side.* is not one of left"),
        ({"factors": ["a"]}, "factors.*expected a finite number"),
        ({"ends": 3}, "unknown key 'ends'"),
        ({"type": "rampe"}, "did you mean 'ramp'"),
    ],
)
def test_its_json_is_checked_by_its_annotations(change, words):
    document = Ramp(X, 30).workspace(EVENTS).to_dict()
    document["unbinned"][0]["pdf"] |= change
    with pytest.raises(templfit.InputError, match=f"channel 'data'.*{words}"):
        templfit.load(document)


def test_its_constructor_is_checked_and_has_a_signature():
    assert list(inspect.signature(Ramp).parameters) == ["x", "end", "factors", "side", "name"]
    with pytest.raises(templfit.InputError, match="end must be"):
        Ramp(X, "far")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"kind": "gaussian"}, "Gaussian has the kind 'gaussian' already"),
        ({"kind": "other", "roofit": u.RooFit("CBShape")}, "CrystalBall has the RooFit name"),
        ({"kind": "other", "__annotations__": {"shape": u.Argument}}, "needs the name 'shape' itself"),
    ],
)
def test_a_name_that_is_taken_is_refused(body, words):
    with pytest.raises(templfit.InputError, match=words):
        type("Other", (u.Shape,), body)


def test_a_subclass_is_not_saved_as_its_base():
    class Wider(u.Gaussian):
        def log_shape(self, x, a):
            return super().log_shape(x, a) / 4

    with pytest.raises(templfit.InputError, match="Wider needs a kind of its own"):
        Wider(X, 5, 1).workspace(EVENTS)


SCRIPT = """
from __future__ import annotations
import threading, time
import numpy as np
import templfit
from templfit import unbinned as u

class Falling(u.Shape):
    kind = "falling"
    rate: u.Argument

    def log_shape(self, x, a):
        return -a.rate * x

if __name__ == "__main__":
    threading.Thread(target=time.sleep, args=(60,), daemon=True).start()  # With a thread, workers are not forked.
    pdf = Falling(u.Observable("x", 0, 9), u.Parameter("rate", 1, 0.1, 5))
    model = pdf.model(pdf.sample(50), poi="rate")
    studies = [str(templfit.study(model, toys=600, workers=workers)) for workers in (1, 2)]
    print(studies[0] == studies[1])
"""


def test_workers_get_a_class_from_the_main_script(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True).split() == ["True"]


def test_a_pdf_makes_a_model_in_a_process_that_only_unpacks_it():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).model([1.0]).twice_nll())"
    printed = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(u.Uniform(X)))
    assert float(printed) == pytest.approx(2 * np.log(60))


def test_the_tables_of_the_manual_are_those_of_the_classes():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "pdf_tables.py"))
    assert script["updated_page"]() == script["PAGE"].read_text(), "run python docs/pdf_tables.py"


@pytest.mark.parametrize("module", [declarable, pdf, roofit, splot, terms, variables])
def test_the_examples_in_docstrings_run(module):
    outcome = doctest.testmod(module)
    assert outcome.attempted
    assert not outcome.failed
