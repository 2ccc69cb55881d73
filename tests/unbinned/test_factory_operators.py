"""EDIT, SIMCLONE and the other statements that need more than a class."""

import numpy as np
import pytest
from scipy import stats

import templfit
from templfit import unbinned as u

PEAK = ["x[-30,40]", "Gaussian::g(x,m[5,0,10],expr::width('0.1*m+s',m,s[1,0.1,3]))", "run[a,b,c]", "tag[u,v]"]
PLACES = np.array([2.0, 4.5, 7.0])


def density(*statements, **keywords):
    return u.factory([*PEAK, *statements], **keywords).pdf("model", "x").density(PLACES)


@pytest.mark.parametrize(
    ("statements", "mean", "sigma"),
    [
        (["EDIT::model(g,m=other[3,0,9])"], 3, 1.3),
        (["EDIT::model(g,m=4,s=expr('2*m',m))"], 4, 10.4),
        (["EDIT::model(g,m=s,s=m)"], 1, 5.1),
        (["EDIT::first(g,s=2)", "EDIT::model(first,width_first=0.5)"], 5, 0.5),
        (["SUM::model(0*g,EDIT::inner(g,width=2))"], 5, 2),
        (["NCONV::model(x,g,Gaussian(x,1,2))"], 6, 2.5),
        (["MomentMorph::model(t[1.5],{x},{Gaussian(x,7,2.5),g},{2,0})"], 6.5, 2.25),
        (["MomentMorph::model(t[1],{x},{g,Gaussian(x,7,2.5)},{0,2},RooMomentMorph::Linear)"], 6, 2),
        (["MultiVarGaussian::model({x},{m},{{4}})"], 5, 2),
    ],
)
def test_a_statement_gives_its_gaussian(statements, mean, sigma):
    inside = np.diff(stats.norm.cdf([-30, 40], mean, sigma))
    assert density(*statements) == pytest.approx(stats.norm.pdf(PLACES, mean, sigma) / inside, rel=1e-5)


def test_a_covariance_comes_from_python():
    shapes = u.factory("MultiVarGaussian::model({x[-30,30],y[-30,30]},v)", v=np.array([[2, 1], [1, 3]]))
    wanted = stats.multivariate_normal(cov=[[2, 1], [1, 3]]).pdf([1, 2])
    assert shapes.pdf("model", ["x", "y"]).density({"x": 1, "y": 2}) == pytest.approx(wanted)


def test_split_parameters_fit_their_own_events():
    rng = np.random.default_rng(1)
    events = {"x": rng.normal(5, 1, 120), "run": np.arange(120) % 3, "tag": np.arange(120) % 2}
    statement = "SIMCLONE::model(Gaussian::h(x,m,s),$SplitParam(m,{run,tag}),$SplitParam(s,tag))"
    best = templfit.fit(u.factory([*PEAK, statement]).model("model", events)).values
    by_state = events["x"].reshape(-1, 6)
    assert best["m_{b;u}"] == pytest.approx(by_state[:, 4].mean(), abs=1e-3)
    assert best["s_v"] == pytest.approx(np.sqrt(by_state[:, 1::2].var(axis=0).mean()), abs=1e-3)


def test_a_split_fraction_has_a_remainder_and_states_can_be_left_out():
    statement = "SIMCLONE::model(ExtendPdf::e(g,f[0.2,0,1]),$SplitParamConstrained(f,run,c),$Restrict(run,a,c))"
    pdfs = u.factory([*PEAK, statement]).pdf("model", "x").pdfs
    assert {state: pdf.total(pdf.scope()) for state, pdf in pdfs.items()} == pytest.approx({"a": 0.2, "c": 0.6})


@pytest.mark.filterwarnings("ignore:.*outside the")
def test_named_ranges_serve_yields_and_fits():
    ranges = {"low": {"x": (0, 3)}, "middle": {"x": (2, 4)}, "high": {"x": (8, 10)}}
    shapes = u.factory(["Uniform::flat(x[0,10])", "ExtendPdf::model(flat,n[3,0,90],'low,middle')"], ranges)
    events = {"x": [1, 5, 6, 8.5, 9]}
    assert templfit.fit(shapes.model("model", events)).values["n"] == pytest.approx(2, abs=1e-3)
    assert templfit.fit(shapes.model("model", events, ranges="low,high")).values["n"] == pytest.approx(2.4, abs=1e-3)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("EDIT::model(g,mm=1)", "does not depend on 'mm'"),
        ("EDIT(g,m=1)", "needs a name"),
        ("EDIT::model(g,m)", "old=new"),
        ("SIMCLONE::model(g)", "needs a .SplitParam"),
        ("SIMCLONE::model(g,$Split(m,run))", "SIMCLONE takes"),
        ("SIMCLONE::model(g,$SplitParam(m,s))", "not a category"),
        ("SIMCLONE::model(g,$SplitParam(width,run))", "not a variable"),
        ("SIMCLONE::model(g,$SplitParamConstrained(m,run,d))", "no state 'd'"),
        ("ExtendPdf::model(g,5,'peak')", "no range 'peak'"),
        ("MomentMorph::model(1,{x},{g,Uniform(x)},{0,2},SineLinear)", "SineLinear"),
    ],
)
def test_a_mistake_is_named(statement, words):
    with pytest.raises(templfit.InputError, match=words):
        density(statement)
