"""The grammar against ROOT and SciPy, its derivatives against differences, and fits of steps and of shared formulas."""

import math

import numpy as np
import pytest
from models import model_of
from scipy import special, stats

import templfit
from templfit import unbinned as u
from templfit.expression import OPERATIONS, divides_integers, parse, to_tformula
from templfit.expression.jets import Jet
from templfit.formats.columns import read_events
from templfit.likelihood.formulas import Formulas
from validation.random_models import modifier, sample, workspace

X = 2.3
Y = 0.7
VALUES = {
    # As ROOT 6.38 gives them; % and the bit operators on variables as its TTreeFormula does.
    "!x^0": 0,
    "!x + 1": 1,
    "-7 % 4": -3,
    "7.5 % 2": 1,
    "6 & 2 == 2": 0,
    "(6 & 3) == 2": 1,
    "1 | 2 & 0": 1,
    "1 << 2 + 1": 8,
    "~5": -6,
    "0x10": 16,
    "1 < 2 == 1": 1,
    "1 == 2 < 3": 1,
    "x > 1 ? 2 : x > 3 ? 4 : 5": 2,
    "x && 0.5": 1,
    "sign(0)": 1,
    "sign(2, -3)": -2,
    "TMath::Nint(2.5)": 2,
    "round(2.5)": 3,
    "int(-2.7)": -2,
    "TMath::Landau(1, 0.5, 2)": 0.17331968995860203,
    "TMath::Landau(1, 0.5, 2, 1)": 0.08665984497930102,
    "TMath::BreitWigner(1)": 0.12732395447351627,
    "TMath::Poisson(2.5, 3)": 0.23353043198227907,
    "TMath::Gamma(2, 3)": 0.8008517265285442,
    # From other libraries.
    "TMath::Gaus(x, y, 2, 1)": stats.norm.pdf(X, Y, 2),
    "TMath::Voigt(x, y, 3)": special.voigt_profile(X, Y, 1.5),
    "TMath::Student(y, x)": stats.t.pdf(Y, X),
    "TMath::Prob(x, 3)": stats.chi2.sf(X, 3),
    "TMath::LogNormal(x, y, 0.2, 2)": stats.lognorm.pdf(X, Y, 0.2, 2),
    "TMath::GammaDist(x, 2.5, y, 2)": stats.gamma.pdf(X, 2.5, Y, 2),
    "TMath::CauchyDist(x, y, 2)": stats.cauchy.pdf(X, Y, 2),
    "ROOT::Math::normal_cdf(x, 2, y)": stats.norm.cdf(X, Y, 2),
    "TMath::BesselI0(x) + 2 * TMath::BesselK1(x)": special.i0(X) + 2 * special.k1(X),
    "TMath::BesselJ1(x) + 2 * TMath::BesselY0(x)": special.j1(X) + 2 * special.y0(X),
    "TMath::ErfInverse(y) + 2 * TMath::ErfcInverse(y)": special.erfinv(Y) + 2 * special.erfcinv(Y),
    "acosh(x)": math.acosh(X),
    "std::atan2(y, -x) * std::tgamma(x)": math.atan2(Y, -X) * math.gamma(X),
}


@pytest.mark.parametrize("text", VALUES)
def test_values_and_precedence_survive_printing(text):
    for form in (text, to_tformula(parse(text))):
        assert parse(form).evaluate({"x": X, "y": Y}) == pytest.approx(VALUES[text], rel=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gaus(0)", "did you mean 'TMath::Gaus'"),
        ("numpy::sin(x)", "unknown function"),
        ("sign(1, 2, 3)", "takes 1 or 2 arguments, not 3"),
        ("x ? 1", "ends too early"),
        ("x = 1", "unexpected '='"),
        ("0 < x <= 1", "chained"),
        ("x ? " * 5000, "nested"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_formulas_are_refused(text, cause):
    with pytest.raises(templfit.InputError, match=cause):
        parse(text)


def test_divisions_of_whole_numbers_are_found_and_never_written():
    for text in ("3/2", "k * (-1/(1 + 2))", "(k > 1)/2", "(k > 1 ? 3 : 1)/2", "(k > 0)/(k > 1)", "int(k)/2"):
        assert divides_integers(parse(text))
        assert not divides_integers(parse(to_tformula(parse(text))))
    for text in ("k * 3/2", "3./2", "3^2/2", "1e3/7", "(k > 1 ? k : 1)/2", "pi()/2", "floor(k)/2"):
        assert not divides_integers(parse(text))


def test_selections_take_bits_and_constants():
    columns = {"x": np.arange(8.0), "e": np.full(8, 10.0)}
    for selection, kept in {"x & 2": [2, 3, 6, 7], "x % 3 == 1": [1, 4, 7], "x > 2 * pi && e > 5": [7]}.items():
        assert read_events(columns, {"x": None}, selection=selection).events["x"].array.tolist() == kept


def differences(function, x, step=1e-3):
    """The gradient and the Hessian."""
    steps = step * np.eye(len(x))

    def gradient(at):
        return np.array([function(at + shift) - function(at - shift) for shift in steps]) / (2 * step)

    return gradient(x), np.array([gradient(x + shift) - gradient(x - shift) for shift in steps]) / (2 * step)


@pytest.mark.parametrize("name", [name for name in OPERATIONS if name.isidentifier()])
def test_every_function_has_exact_derivatives(name):
    arguments = ["0.4 * a * b", "b - 0.6", "a"][: OPERATIONS[name].arity]
    formula = parse(f"a * b * {name}({', '.join(arguments)})")
    x = np.array([1.7, 0.9])
    jet = formula.evaluate({"a": Jet.variable(x[0], 0), "b": Jet.variable(x[1], 1)})
    gradient, hessian = differences(lambda at: formula.evaluate({"a": at[0], "b": at[1]}), x, 1e-4)
    assert [jet.first[0], jet.first[1]] == pytest.approx(gradient, rel=1e-6, abs=1e-6)
    assert [jet.second.get(key, 0) for key in ((0, 0), (0, 1), (1, 1))] == pytest.approx(
        hessian[np.triu_indices(2)], rel=1e-5, abs=1e-5
    )


def counts_with(texts, counts, settings, named=None):
    """Each bin expects the value of its formula."""
    formulas = [{"name": name, "expression": text} for name, text in (named or {}).items()]
    yields = sample("all", [1] * len(counts), modifier("f", "formula", texts))
    document = workspace({"sr": (counts, yields)}, settings) | {"formulas": formulas}
    document["measurements"][0]["config"]["poi"] = settings[0]["name"]
    return document


def free(name, start, low, high):
    return {"name": name, "inits": [start], "bounds": [[low, high]]}


def test_shared_formulas_have_the_derivatives_of_the_whole():
    texts = {"p": "a * b", "q": "b * c", "root": "sqrt(-a)", "two": "2", "r": "sin(p) * q + a", "s": "r / p * two"}
    named = {name: parse(text) for name, text in texts.items()}
    parameters = model_of(counts_with(["a + b + c"], [3], [free(name, 1, 0, 2) for name in "abc"])).parameters
    formulas = Formulas(parameters, named)
    for text in ("r * s * c", "a > 0 ? s : root", "p^2", "q^3", "a * c"):
        formulas.add(parse(text))

    def by_hand(x):
        a, b, c = x
        r = np.sin(a * b) * b * c + a
        s = 2 * r / (a * b)
        return np.array([r * s * c, s, (a * b) ** 2, (b * c) ** 3, a * c])

    points = np.array([[0.7, 1.2, 0.4], [1.5, 0.6, 1.1]])
    weights = np.random.default_rng(0).normal(size=(2, 5))
    jacobians, hessians = formulas.derivatives(points, weights)
    for k, x in enumerate(points):
        slopes, bends = differences(by_hand, x, 1e-4)
        assert formulas.values(points)[k] == pytest.approx(by_hand(x))
        assert jacobians[k] == pytest.approx(slopes.T, abs=1e-6)
        assert hessians[k] == pytest.approx(bends @ weights[k], abs=1e-5)


def chain(length):
    """Formulas that all equal mu, each of which uses the one before twice."""
    return {"f0": "mu"} | {f"f{k + 1}": f"(f{k} + f{k}) / 2" for k in range(length)}


def test_a_long_chain_in_a_modifier_and_a_derived_quantity():
    model = model_of(counts_with(["100 * f300"], [144], [free("mu", 1, 0, 5)], chain(300)))
    result = templfit.fit(model)
    assert (result.values["mu"], result.errors["mu"]) == pytest.approx((1.44, 0.12), rel=1e-4)
    short = model_of(counts_with(["100 * mu"], [144], [free("mu", 1, 0, 5)], chain(30)))
    ends = templfit.interval(short, ["mu", "f30"]).intervals
    assert ends["f30"] == pytest.approx(ends["mu"], rel=1e-3)


def test_constants_in_a_modifier_and_a_derived_quantity():
    result = templfit.fit(model_of(counts_with(["pi * k"], [31], [free("k", 1, 0, 20)])))
    assert result.values["k"] == pytest.approx(31 / math.pi, rel=1e-5)
    assert templfit.propagate(result, {"n": "k * pi"}).values["n"] == pytest.approx(31, rel=1e-5)
    with pytest.raises(templfit.InputError, match="'e', which is not a parameter"):
        templfit.load(counts_with(["e * k"], [31], [free("k", 1, 0, 20)]))


def test_a_long_chain_in_a_pdf():
    events = np.random.default_rng(1).normal(1.3, 0.5, 100)
    pdf = u.Gaussian(u.Observable("x", -5, 8), u.Parameter("mu", 1, 0, 3), 0.5)
    document = pdf.workspace(events).to_dict()
    document["unbinned"][0]["pdf"]["mean"] = "f300"
    document["formulas"] = [{"name": name, "expression": text} for name, text in chain(300).items()]
    result = templfit.fit(model_of(document))
    assert (result.values["mu"], result.errors["mu"]) == pytest.approx((events.mean(), 0.05), rel=1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("text", "low", "high"),
    [
        ("k > 2 ? 40 : 10", 2, 5),
        ("10 * floor(k) + 10", 3, 4),
        ("10 + 30 * (k > 3 && k < 3.6)", 3, 3.6),
        ("k > 2 ? 10 * k : 10", 3.999, 4.001),
        ("25 + 15 * sign(k - 4)", 4, 5),
    ],
)
def test_a_parameter_behind_a_step_is_fitted(text, low, high):
    result = templfit.fit(model_of(counts_with([text], [40], [free("k", 0.5, 0, 5)])))
    assert low <= result.values["k"] <= high


@pytest.mark.filterwarnings("ignore")
def test_a_minimum_on_a_step_is_reached_from_its_better_side():
    result = templfit.fit(model_of(counts_with(["k > 2 ? 40 : 10", "10 * k"], [40, 12], [free("k", 1, 0.1, 5)])))
    assert 2 < result.values["k"] < 2.001


@pytest.mark.filterwarnings("ignore")
def test_a_step_in_an_argument_of_a_pdf_is_fitted():
    events = np.random.default_rng(2).normal(3, 1, 100)
    mean = u.formula("floor(k)", u.Parameter("k", 0.5, 0, 6))
    result = templfit.fit(u.Gaussian(u.Observable("x", -5, 10), mean, 1).model(events))
    assert 3 <= result.values["k"] < 4


@pytest.mark.parametrize("text", ["x < c ? 3 : 1", "2 - sign(x - c)", "3 - 2 * ((x - c + 4) % 8 > 3)"])
def test_the_edge_of_a_conditional_pdf_is_followed(text):
    rng = np.random.default_rng(3)
    events = np.sort(np.append(rng.uniform(0, 2.5, 150), rng.uniform(2.5, 4, 30)))
    pdf = u.Formula(u.formula(text, u.Observable("x", 0, 4), u.Parameter("c", 1.5, 0.5, 3.5)))
    # The likelihood is highest just after one of the events.
    likelihoods = np.arange(1, 181) * np.log(3) - 180 * np.log(4 + 2 * events)
    assert templfit.fit(pdf.model(events)).values["c"] == pytest.approx(events[likelihoods.argmax()], abs=1e-4)


def with_chain_of_events():
    """A Gaussian of unit width, whose exponent comes through a chain."""
    events = np.random.default_rng(4).normal(1.3, 1, 100)
    document = u.Gaussian(u.Observable("x", -8, 10), u.Parameter("mu", 1, 0, 3), 1).workspace(events).to_dict()
    document["unbinned"][0]["pdf"] = {"type": "formula", "expression": "exp(-f40^2 / 2)"}
    named = chain(40) | {"f0": "x - centre", "centre": "2 * mu"}
    document["formulas"] = [{"name": name, "expression": text} for name, text in named.items()]
    return document, events


def test_named_formulas_of_observables():
    document, events = with_chain_of_events()
    result = templfit.fit(model_of(document))
    assert (result.values["mu"], result.errors["mu"]) == pytest.approx((events.mean() / 2, 0.05), rel=1e-4)


def test_a_formula_of_an_observable_is_refused_where_that_does_not_exist():
    document, _ = with_chain_of_events()
    binned = counts_with(["f3"], [1], [free("mu", 1, 0, 3)])
    with pytest.raises(templfit.InputError, match="depends on the observable 'x'"):
        templfit.load(document | {key: binned[key] for key in ("channels", "observations")})
    other = {"name": "other", "observables": [{"name": "y", "range": [0, 1]}], "events": {"y": [0.5]}}
    document["unbinned"].append(other | {"pdf": {"type": "formula", "expression": "y + f1"}})
    with pytest.raises(templfit.InputError, match="'x', which is not an observable here"):
        templfit.load(document)


@pytest.mark.parametrize(
    ("first", "pdf"), [("mu", "Gaussian::g(x,f300,1)"), ("x-mu", "EXPR::g('exp(-f300^2/2)',f300)")]
)
def test_a_long_chain_in_the_factory(first, pdf):
    events = np.random.default_rng(5).normal(1.3, 1, 100)
    links = [f"expr::f{k + 1}('(@0+@0)/2',f{k})" for k in range(300)]
    shapes = u.factory(["x[-8,10]", "mu[1,0,3]", f"expr::f0('{first}',x,mu)", *links, pdf])
    assert shapes.pdf("g", "x").density(1.5) == pytest.approx(stats.norm.pdf(0.5))
    assert templfit.fit(shapes.model("g", events)).values["mu"] == pytest.approx(events.mean(), rel=1e-4)


def test_functions_of_functions_in_factors_and_constraints():
    events = np.random.default_rng(6).normal(1.3, 1, 100)
    statements = ["x[-8,10]", "mu[1,0,3]", "expr::d('x-mu',x,mu)", "expr::twice('2*mu',mu)", "sum::t(twice,1)"]
    shapes = u.factory([*statements, "PROD::g(EXPR::bell('exp(-d^2/2)',d),Gaussian::c(3,t,0.2))"])
    # The constraint puts mu at 1, as precisely as the events measure it.
    assert templfit.fit(shapes.model("g", events)).values["mu"] == pytest.approx((events.mean() + 1) / 2, rel=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_a_constrained_parameter_crosses_a_step():
    setting = {"name": "k", "inits": [0], "constraint": "gaussian", "auxdata": [0], "sigmas": [1]}
    result = templfit.fit(model_of(counts_with(["k > 1.5 ? 40 : 10"], [40], [setting])))
    assert 1.5 < result.values["k"] < 1.501


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("text", "count", "best"),
    [("10 + 20 * k * (k > 3.5)", 60, 3.5), ("k > 3.01 && k < 3.03 ? 40 : 10", 40, 3.01), ("10 + 30 * (k & 1)", 10, 2)],
)
def test_both_sides_of_every_jump_are_tried(text, count, best):
    """Within each step, the constraint or the yield pulls k to one end."""
    setting = {"name": "k", "inits": [1.8], "constraint": "gaussian", "auxdata": [1.8], "sigmas": [1]}
    result = templfit.fit(model_of(counts_with([text], [count], [setting])))
    assert result.values["k"] == pytest.approx(best, abs=1e-4)
    assert parse(text).evaluate(result.values) >= count
