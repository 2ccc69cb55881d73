"""Wrong arguments of pdfs, models, figures and reports are refused by name."""

import pickle
import re

import hist
import numpy as np
import pytest

import templfit
from templfit import unbinned as u

X = u.Observable("x", 0, 10)
MEAN = u.Parameter("mean", 5, 1, 9)
PDF = u.Gaussian(X, MEAN, 2)
EVENTS = [4.0, 5.0, 6.0]
MODEL = PDF.model(EVENTS, poi=MEAN, selection=None)
FIT = templfit.fit(MODEL)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: u.Parameter("a", 1, (0, 2)), "low must be a number"),
        (lambda: u.Parameter("a", 1, fixed="no"), "fixed must be True or False"),
        (lambda: u.Gaussian(X, True, 1), "mean must be"),
        (lambda: u.Gaussian(X, mu=0, sigma=1), "no option 'mu'"),
        (lambda: u.Chebychev(X, 3), "coefficients must be a list"),
        (lambda: u.Sum({"signal": PDF}), "pdfs must be a list"),
        (lambda: PDF.sample(-1), "events must be a whole number from 0 up"),
        (lambda: PDF.density(1.0, [5.0]), "values must be a dict"),
        (lambda: PDF.model(EVENTS, bins=True), "bins must be"),
        (lambda: PDF.model(EVENTS, bins=[10, 0]), "increasing edges"),
        (lambda: PDF.model(EVENTS, selection=[True, False, True]), "selection must be text"),
        (lambda: PDF.model(hist.Hist.new.Reg(2, 0, 10).Mean()), "means, not counts"),
        (lambda: u.sweights(MODEL, FIT.values), "fit must be"),
        (lambda: MODEL.twice_nll(mean=5), "no option 'mean'"),
        (lambda: templfit.survey(PDF), "expected a model"),
        (lambda: templfit.plot.draw(FIT, most=-1), "most must be"),
        (lambda: templfit.plot.draw(FIT, ax=0), "ax must be"),
        (lambda: templfit.plot.save(templfit.plot.draw(FIT), "fit.pdf", style="CMS"), "already drawn"),
        (lambda: templfit.report.save(templfit.survey(PDF.model(EVENTS)), "page.pdf"), "this output is HTML"),
    ],
)
def test_a_wrong_argument_is_named(call, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(templfit.InputError, match=re.escape(words)):
        call()


def test_pdfs_take_arrays_and_generators_and_can_be_pickled():
    for coefficients in (np.array([0.5]), (value for value in [0.5])):
        pdf = pickle.loads(pickle.dumps(u.Chebychev(X, coefficients)))
        assert pdf.density(10.0) == pytest.approx(0.15)
