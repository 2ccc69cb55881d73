"""HS3 files against closed forms, SciPy and numbers from ROOT."""

import itertools
import json

import numpy as np
import pytest
from scipy import integrate, special, stats

import templfit
from templfit.base.errors import InputError, TemplfitWarning

EVENTS = np.array([0.7, 1.9, 2.4, 4.1, 5.5, 8.3])
X = {"name": "x", "min": 0, "max": 10}
BINS = {"name": "x", "edges": [0, 1, 3, 6]}
SIGNAL = np.array([2.0, 6.0, 9.0])
BACKGROUND = np.array([60.0, 40.0, 20.0])
COUNTS = np.array([75, 55, 31])
ERF_WINDOW = "0.5 * (TMath::Erf((x - 1) / 0.5) + 1)"


def entry(name, kind, **keys):
    return {"name": name, "type": kind, **keys}


def hs3(distributions, data, functions=(), values=None, **sections):
    """Its parameter ``a`` starts at 0.6, between 0.2 and 3."""
    listed = [{"name": name, "value": value} for name, value in {"a": 0.6, **(values or {})}.items()]
    return {
        "metadata": {"hs3_version": "0.2"},
        "distributions": list(distributions),
        "functions": list(functions),
        "data": list(data),
        "domains": [entry("default_domain", "product_domain", axes=[{"name": "a", "min": 0.2, "max": 3}])],
        "parameter_points": [{"name": "default_values", "parameters": listed}],
        **sections,
    }


def of_events(*distributions, functions=(), **keys):
    events = entry("events", "unbinned", axes=[X], entries=EVENTS[:, None].tolist())
    return hs3(distributions, [events], functions, **keys)


def of_counts(*modifiers, others=(), **keys):
    samples = [
        {"name": "signal", "data": {"contents": SIGNAL.tolist()}, "modifiers": [entry("a", "normfactor")]},
        {"name": "background", "data": {"contents": BACKGROUND.tolist()}, "modifiers": list(modifiers)},
    ]
    channel = entry("model_sr", "histfactory_dist", axes=[BINS], samples=samples)
    return hs3([channel, *others], [entry("counts", "binned", axes=[BINS], contents=COUNTS.tolist())], **keys)


def with_data(document, **keys):
    return document | {"data": [document["data"][0] | keys]}


def rise(document, point, start):
    """How much -ln L grows from the start to the point."""
    model = templfit.load(document).model()
    return (model.twice_nll(point) - model.twice_nll(start)) / 2


def counts_nll(factor, mu=0.6):
    return -stats.poisson.logpmf(COUNTS, mu * SIGNAL + factor * BACKGROUND).sum()


def events_nll(shape, is_extended=False):
    area = integrate.quad(shape, 0, 10, points=[1, 2, 3, 4, 5, 6])[0]
    return (area if is_extended else len(EVENTS) * np.log(area)) - sum(np.log(shape(x)) for x in EVENTS)


def histogram(name, contents):
    return entry(name, "histogram", data={"axes": [{"name": "x", "edges": [0, 2, 5, 10]}], "contents": contents})


def steps(x, contents):
    return contents[np.searchsorted([2, 5], x, "right")]


def tailed(z, alpha, n):
    """It is 1 at its peak, and has its tail below."""
    return stats.crystalball.pdf(z, alpha, n) / stats.crystalball.pdf(0, alpha, n)


def one_tail(x, sigma):
    return tailed((x - 4) / sigma, 1.1, 2)


def two_tails(x, sigma):
    return one_tail(x, sigma) if x < 4 else tailed((4 - x) / sigma, 0.9, 2)


def cut_gaussian(x, sigma):
    return (
        np.exp(-(((x - 4) / sigma) ** 2) / 2)
        / (special.ndtr(6 / sigma) - special.ndtr(-4 / sigma))
        / (sigma * np.sqrt(2 * np.pi))
    )


def smeared(x, tau, mean, sigma):
    return stats.exponnorm.pdf(x, tau / sigma, mean, sigma)


GAUSSIAN = entry("g", "gaussian_dist", x="x", mean=4, sigma="a")
BALL = {"m": "x", "m0": 4}
RESOLUTIONS = [
    entry("core", "gauss_model_function", x="x", mean=1, sigma=0.7),
    entry("tail", "gauss_model_function", x="x", mean=0, sigma=3),
    entry("both", "mixture_model", summands=["core", "tail"], coefficients=[0.3], extended=False),
]
SQUARE = entry("f", "generic_function", expression="a * x^2 + 1")
# name: (distributions, functions, the shape in x and a)
SHAPES = {
    "exponential": ([entry("p", "exponential_dist", x="x", c="a")], [], lambda x, a: np.exp(-a * x)),
    "lognormal": (
        [entry("p", "lognormal_dist", x="x", mu=1, sigma="a")],
        [],
        lambda x, a: stats.lognorm.pdf(x, a, scale=np.e),
    ),
    "polynomial": ([entry("p", "polynomial_dist", x="x", coefficients=["2.0", "a"])], [], lambda x, a: 2 + a * x),
    "generalized normal": (
        [entry("p", "generalized_normal_dist", x="x", mean=4, alpha=3, beta="a")],
        [],
        lambda x, a: stats.gennorm.pdf(x, a, 4, 3),
    ),
    "power sum": (
        [entry("p", "power_sum_dist", x="x", coefficients=["a", 2], exponents=[1.5, 1])],
        [],
        lambda x, a: a * x**1.5 + 2 * x,
    ),
    "crystal ball with a shared width": (
        [entry("p", "crystalball_dist", **BALL, sigma="a", n=2, alpha_L=1.1, alpha_R=0.9)],
        [],
        two_tails,
    ),
    "Breit-Wigner": (
        [entry("p", "relativistic_breit_wigner_dist", mass=4, channels=[{"Gamma": "a"}])],
        [],
        lambda x, a: x / ((16 - x**2) ** 2 + 16 * a**2),
    ),
    "Breit-Wigner with two channels": (
        [
            entry(
                "p", "relativistic_breit_wigner_dist", mass=4, channels=[{"Gamma": "a"}, {"Gamma": 2, "m1": 2, "m2": 1}]
            )
        ],
        [],
        lambda x, a: x / ((16 - x**2) ** 2 + 16 * (a + 2 * np.sqrt(max(x**2 - 9, 0) * (x**2 - 1)) / x**2) ** 2),
    ),
    "crystal ball with one tail": ([entry("p", "crystalball_dist", **BALL, sigma="a", alpha=1.1, n=2)], [], one_tail),
    "one tail as ROOT writes it": (
        [entry("p", "crystalball_doublesided_dist", **BALL, sigma_L="a", sigma_R="a", alpha_L=1.1, n_L=2)],
        [],
        one_tail,
    ),
    "crystal ball with two widths": (
        [entry("p", "crystalball_dist", **BALL, sigma_L="a", sigma_R=2, n_L=2, n_R=3, alpha=1.1)],
        [],
        lambda x, a: tailed((x - 4) / a, 1.1, 2) if x < 4 else tailed((4 - x) / 2, 1.1, 3),
    ),
    "exponential of a polynomial": (
        [entry("p", "legacy_exp_poly_dist", x="x", coefficients=[1, "a", -0.2])],
        [],
        lambda x, a: np.exp(a * x - 0.2 * x**2),
    ),
    "histogram": (
        [
            entry("p", "mixture_dist", summands=["h", "g"], coefficients=[0.3]),
            histogram("h", [3, 7, 5]) | {"type": "histogram_dist"},
            GAUSSIAN,
        ],
        [],
        lambda x, a: 0.3 * steps(x, [3 / 2, 7 / 3, 1]) / 15 + 0.7 * cut_gaussian(x, a),
    ),
    "weighted sum of a pdf": (
        [entry("p", "weighted_sum_dist", samples=["g", "x"], coefficients=[3, 0.1]), GAUSSIAN],
        [],
        lambda x, a: 3 * np.exp(-(((x - 4) / a) ** 2) / 2) + 0.1 * x,
    ),
    "resolution as a part": (
        [entry("p", "mixture_dist", summands=["g"]), GAUSSIAN | {"type": "gauss_model_function"}],
        [],
        cut_gaussian,
    ),
    "decay with one resolution": (
        [entry("p", "decay_dist", t="x", tau="a", resolutionModel="core", decayType=0), RESOLUTIONS[0]],
        [],
        lambda x, a: smeared(x, a, 1, 0.7),
    ),
    "efficiency": (
        [entry("p", "efficiency_product_pdf_dist", pdf="g", eff="e"), GAUSSIAN],
        [entry("e", "generic_function", expression=ERF_WINDOW)],
        lambda x, a: stats.norm.pdf(x, 4, a) * stats.norm.cdf(x, 1, 0.5 / np.sqrt(2)),
    ),
    "density": ([entry("p", "density_function_dist", function="f")], [SQUARE], lambda x, a: a * x**2 + 1),
    "log density": (
        [entry("p", "log_density_function_dist", function="f")],
        [entry("f", "product", factors=["a", "x", -0.5])],
        lambda x, a: np.exp(-a * x / 2),
    ),
    "derivative": (
        [entry("p", "generic_dist", expression="d + PI")],
        [SQUARE, entry("d", "derivative", function="f", x="x", order=1, eps=0.01)],
        lambda x, a: 2 * a * x + np.pi,
    ),
    "weighted sum": (
        [entry("p", "weighted_sum_dist", samples=["f", "h"], coefficients=[0.25], extended=False)],
        [SQUARE, histogram("h", [3, 7, 5])],
        lambda x, a: 0.25 * (a * x**2 + 1) + 0.75 * steps(x, [3, 7, 5]),
    ),
    "mixture without a yield": (
        [
            entry("p", "mixture_dist", summands=["g", "u"], coefficients=[0.6, 1.4], extended=False),
            entry("u", "uniform_dist", x=["x"]),
            GAUSSIAN,
        ],
        [],
        lambda x, a: 0.3 * cut_gaussian(x, a) + 0.07,
    ),
    "decay": (
        [entry("p", "decay_dist", t="x", tau="a", resolutionModel="both", decayType=0), *RESOLUTIONS],
        [],
        lambda x, a: 0.3 * smeared(x, a, 1, 0.7) + 0.7 * smeared(x, a, 0, 3),
    ),
    "flipped decay": (
        [entry("p", "decay_dist", t="x", tau="a", resolutionModel="both", decayType=2), *RESOLUTIONS],
        [],
        lambda x, a: 0.3 * smeared(-x, a, -1, 0.7) + 0.7 * smeared(-x, a, 0, 3),
    ),
}
RATES = {
    "histograms": (
        [entry("p", "weighted_sum_dist", samples=["f"], coefficients=[0.2], extended=True)],
        [
            entry("f", "interpolation", nom="n", low=["lo"], high=["hi"], vars=["a"], interpolationCodes=[0]),
            histogram("n", [3, 7, 5]),
            histogram("lo", [2, 6, 5]),
            histogram("hi", [5, 8, 4]),
        ],
        lambda x, a: 0.2 * steps(x, [3 + 2 * a, 7 + a, 5 - a]),
    ),
    "smooth": (
        [entry("p", "rate_density_dist", x="x", density="f")],
        [entry("f", "generic_function", expression="3 * exp(-a * x)")],
        lambda x, a: 3 * np.exp(-a * x),
    ),
}


@pytest.mark.parametrize("name", [*SHAPES, *RATES])
def test_a_distribution_has_its_shape(name):
    distributions, functions, shape = (SHAPES | RATES)[name]
    model = templfit.load(of_events(*distributions, functions=functions)).model()
    right = events_nll(lambda x: shape(x, 1.3), name in RATES)
    assert model.twice_nll({"a": 1.3}) / 2 == pytest.approx(right, abs=1e-5)


def test_an_exponential_is_written_with_the_sign_of_hs3():
    x = templfit.unbinned.Observable("x", 0, 10)
    falling = templfit.unbinned.Extended(templfit.unbinned.Exponential(x, -0.4), templfit.unbinned.Parameter("n", 4))
    written = templfit.convert(falling.model({"x": EVENTS}).workspace, to="hs3")
    assert [item["c"] for item in written["distributions"] if item["type"] == "exponential_dist"] == [0.4]


def test_additive_normsys_add_up_as_in_root():
    first = entry("u", "normsys", data={"hi": 1.2, "lo": 0.9}, interpolation=0)
    second = entry("v", "normsys", data={"hi": 1.1, "lo": 0.7}, interpolation=0)
    right = counts_nll(1 + 0.1 - 0.3) - counts_nll(1) + (0.5**2 + 1) / 2
    assert rise(of_counts(first, second), {"u": 0.5, "v": -1}, {}) == pytest.approx(right)


@pytest.mark.parametrize(
    ("scheme", "factor"), [("lin", 0.85), ("log", 0.7**0.5), ("parabolic", 0.8625), ("poly6", 0.855175781)]
)
def test_named_interpolations(scheme, factor):
    normsys = entry("n", "normsys", data={"hi": 1.2, "lo": 0.7}, constraint="Gauss", interpolation=scheme)
    sides = {"hi": {"contents": (1.2 * BACKGROUND).tolist()}, "lo": {"contents": (0.7 * BACKGROUND).tolist()}}
    for modifier in (normsys, normsys | {"type": "histosys", "data": sides}):
        assert rise(of_counts(modifier), {"n": -0.5}, {}) == pytest.approx(counts_nll(factor) - counts_nll(1) + 0.125)


def test_a_function_of_the_observable_is_taken_at_bin_centres():
    slope = entry("f", "generic_function", expression="1 + k * x")
    document = of_counts(entry("f", "custom"), functions=[slope], values={"k": 0, "x": 0.5})
    model = templfit.load(document).model()
    assert model.yields({"k": 0.1, "a": 1})["sr"] == pytest.approx(SIGNAL + BACKGROUND * [1.05, 1.2, 1.45])


def test_a_normfactor_acts_through_its_parameter():
    best = templfit.fit(templfit.load(of_counts(entry("other", "normfactor", parameter="a"))).model())
    assert best.values == pytest.approx({"a": COUNTS.sum() / (SIGNAL + BACKGROUND).sum()}, rel=1e-4)


def constrained_files():
    factor = entry("k", "normfactor")
    gaussian = entry("c", "gaussian_dist", x="k0", mean="k", sigma=0.1)
    plain = of_counts(factor, others=[gaussian], values={"k": 1, "k0": 1.05})
    likelihood = {"name": "L", "distributions": ["model_sr"], "data": ["counts"]}
    held = {
        "domains": [*plain["domains"], entry("A_global_observables", "product_domain", axes=[{"name": "k0"}])],
        "analyses": [{"name": "A", "likelihood": "L", "domains": ["A_global_observables"]}],
    }
    for key in ("constraint", "constraint_name"):
        yield of_counts(factor | {key: "c"}, others=[gaussian], values={"k": 1, "k0": 1.05})
    yield plain | held | {"likelihoods": [likelihood | {"aux_distributions": ["c"]}]}
    product = [*plain["distributions"], entry("all", "product_dist", factors=["c", "model_sr"])]
    yield plain | held | {"distributions": product, "likelihoods": [likelihood | {"distributions": ["all"]}]}
    both = {"name": "L", "distributions": ["model_sr", "c"]}
    yield plain | {"likelihoods": [both | {"data": ["counts", 1.05]}]}
    point = entry("measured", "point", value=1.05, axes=[{"name": "k0", "min": 0, "max": 2}])
    yield plain | {"data": [*plain["data"], point], "likelihoods": [both | {"data": ["counts", "measured"]}]}


@pytest.mark.parametrize("document", constrained_files())
def test_each_way_to_state_a_constraint(document):
    right = counts_nll(1.25) - counts_nll(1) + (2**2 - 0.5**2) / 2
    assert rise(document, {"k": 1.25}, {}) == pytest.approx(right)
    workspace = templfit.load(document)
    assert workspace.declared.sets["k"].constraint == "gaussian"
    assert set(templfit.fit(workspace.model()).values) == {"a", "k"}


def test_constraints_of_single_bins():
    gammas = ["g0", "g1", "g2"]
    simulated = np.array([10, 20, 30])
    constraint = entry("c", "barlow_beeston_lite_poisson_constraint_dist", x=gammas, expected=simulated.tolist())
    likelihood = {"name": "L", "distributions": ["model_sr"], "data": ["counts"], "aux_distributions": ["c"]}
    document = of_counts(entry("k", "shapefactor", parameters=gammas), others=[constraint], likelihoods=[likelihood])

    def nll(factors):
        return counts_nll(factors) - stats.poisson.logpmf(simulated, factors * simulated).sum()

    assert rise(document, {"k": [1.1, 0.8, 1.3]}, {}) == pytest.approx(nll(np.array([1.1, 0.8, 1.3])) - nll(1))


def test_a_poisson_point_is_a_count():
    mean = entry("f", "generic_function", expression="4 * a + 3")
    count = entry("n", "point", value=9)
    document = hs3([entry("p", "poisson_dist", x="seen", mean="f")], [count], [mean])
    assert templfit.fit(templfit.load(document).model()).values["a"] == pytest.approx(1.5, abs=1e-3)


@pytest.mark.parametrize("constraint", ["Poisson", "Gauss"])
def test_factors_without_widths_are_free_only_if_their_values_are_listed(constraint):
    shapesys = entry("u", "shapesys", data={"vals": [0, 0, 0]}, constraint=constraint)
    for values, is_fixed in (({}, True), ({f"gamma_u_bin_{k}": 1 for k in range(3)}, False)):
        workspace = templfit.load(of_counts(shapesys, values=values))
        assert workspace.declared.sets["u"].fixed == (is_fixed,) * 3


def test_the_domain_of_an_analysis_wins():
    document = of_counts(likelihoods=[{"name": "L", "distributions": ["model_sr"], "data": ["counts"]}])
    document["domains"].append(entry("narrow", "product_domain", axes=[{"name": "a", "min": 0.8, "max": 1.2}]))
    document["analyses"] = [{"name": "A", "likelihood": "L", "domain": "narrow"}]
    assert templfit.fit(templfit.load(document).model()).values["a"] == pytest.approx(1.2)


def test_binned_data_of_a_pdf_without_a_yield():
    document = hs3([entry("p", "exponential_dist", x="x", c="a")], of_counts()["data"])

    def nll(c):
        shares = np.diff(stats.expon.cdf(BINS["edges"], scale=1 / c))
        return -COUNTS @ np.log(shares / shares.sum())

    assert rise(document, {"a": 1}, {}) == pytest.approx(nll(1) - nll(0.6))


@pytest.mark.parametrize("name", RATES)
def test_binned_data_of_a_rate_density(name):
    distributions, functions, shape = RATES[name]
    edges = [0, 1, 2, 5, 10]
    data = entry("counts", "binned", axes=[{"name": "x", "edges": edges}], contents=[3, 1, 4, 2])
    model = templfit.load(hs3(distributions, [data], functions)).model()
    right = [integrate.quad(shape, low, high, args=(1.3,))[0] for low, high in itertools.pairwise(edges)]
    assert model.yields({"a": 1.3})["p"] == pytest.approx(right)


def test_a_projection_integrates_over_a_variable():
    projection = entry("p", "projected_dist", input_pdf="g", observables=["y"])
    document = of_events(projection, GAUSSIAN | {"mean": "y"})
    document["domains"][0]["axes"].append({"name": "y", "min": 2, "max": 5})
    right = events_nll(lambda x: stats.norm.cdf(5, x, 1.3) - stats.norm.cdf(2, x, 1.3))
    assert templfit.load(document).model().twice_nll({"a": 1.3}) / 2 == pytest.approx(right)


def test_a_pdf_and_a_dataset_are_chosen_by_name(tmp_path):
    document = of_events(GAUSSIAN, entry("e", "exponential_dist", x="x", c="a"))
    document["data"].append(entry("one", "unbinned", axes=[X], entries=[[4.0]]))
    with pytest.raises(InputError, match=r"--pdf.*g, e"):
        templfit.load(document)
    with pytest.raises(InputError, match=r"--dataset.*events, one"):
        templfit.load(document, pdf="g")
    path = tmp_path / "model.json"
    path.write_text(json.dumps(document))
    model = templfit.load(path, pdf="g", dataset="one").model()
    assert model.twice_nll() == pytest.approx(-2 * stats.norm.logpdf(0, scale=0.6))
    with pytest.raises(InputError, match="only from an HS3 file"):
        templfit.load(model.workspace.to_dict(), pdf="g")


def test_shared_functions_stay_named_formulas():
    names = ["a", *(f"f{k}" for k in range(1000))]
    chain = [
        entry(name, "generic_function", expression=f"({last} + {last}) / 2 + 0.001")
        for last, name in itertools.pairwise(names)
    ]
    workspace = templfit.load(of_events(GAUSSIAN | {"mean": names[-1], "sigma": 0.5}, functions=chain))
    for held in (workspace, templfit.load(templfit.convert(workspace, to="hs3"))):
        assert [item.name for item in held.declaration.formulas] == names[1:]
        right = -2 * stats.truncnorm.logpdf(EVENTS, -3.2, 16.8, 1.6, 0.5).sum()
        assert held.model().twice_nll() == pytest.approx(right)


def test_a_division_that_root_rounds_gets_a_warning():
    document = of_events(entry("p", "generic_dist", expression="1 + a * x * (1/2)"))
    document["metadata"]["packages"] = [{"name": "ROOT", "version": "6.38.00"}]
    with pytest.warns(TemplfitWarning, match="whole numbers"):
        templfit.load(document)


# Functions


def factor_at(functions, point, **keys):
    """The value of the function ``f`` in each bin, as a factor on the background."""
    document = of_counts(entry("f", "custom"), functions=functions, values=point, **keys)
    return (templfit.load(document).model().yields()["sr"] - 0.6 * SIGNAL) / BACKGROUND


def sextic(high, low):
    """Through 1, with the value, slope and curvature of high^t at 1 and of low^-t at -1."""
    conditions = [(0, 0, 1)]
    for order in range(3):
        conditions += [(1, order, high * np.log(high) ** order), (-1, order, low * (-np.log(low)) ** order)]
    powers = [np.polynomial.Polynomial.basis(power) for power in range(7)]
    matrix = [[power.deriv(order)(t) for power in powers] for t, order, _ in conditions]
    return np.polynomial.Polynomial(np.linalg.solve(matrix, [value for *_, value in conditions]))


def varied(scheme, t, low=4, high=12):
    """The nominal value is 10."""
    line = 10 + abs(t) * ((high if t > 0 else low) - 10)
    power = 10 * ((high if t > 0 else low) / 10) ** abs(t)
    odd = (high - low) / 2
    even = (high + low) / 2 - 10
    if abs(t) > 1:
        outside = {"parabola": 10 + odd * t + even * (2 * abs(t) - 1), "power": power, "sextic": power}
        return outside.get(scheme, line)
    return {
        "line": line,
        "power": power,
        "parabola": 10 + odd * t + even * t**2,
        "smooth line": 10 + odd * t + even * (15 * t**2 - 10 * t**4 + 3 * t**6) / 8,
        "sextic": 10 * sextic(high / 10, low / 10)(t),
    }[scheme]


@pytest.mark.parametrize(
    ("kind", "code", "scheme"),
    [
        *(
            ("interpolation0d", *pair)
            for pair in enumerate(["line", "power", "parabola", "parabola", "sextic", "sextic"])
        ),
        ("interpolation0d", None, "line"),
        *(("interpolation", *pair) for pair in enumerate(["smooth line", "sextic", "smooth line"], 4)),
    ],
)
def test_an_interpolation_has_the_curve_of_its_code(kind, code, scheme):
    codes = {} if code is None else {"interpolationCodes": [code]}
    function = entry("f", kind, nom=10, low=[4], high=[12], vars=["t"], **codes)
    model = templfit.load(of_counts(entry("f", "custom"), functions=[function], values={"t": 0})).model()
    for t in (-1.25, -0.6, 0.4, 1.7):
        assert model.yields({"t": t, "a": 1})["sr"] == pytest.approx(SIGNAL + varied(scheme, t) * BACKGROUND)


@pytest.mark.parametrize(
    ("keys", "point", "right"),
    [
        ({"interpolationCodes": [0, 4]}, (-1, 1), 4 + 5),
        ({"interpolationCodes": [0, 6]}, (-1, 1), 4 * 1.5),
        ({"interpolationCodes": [0, 1]}, (-1, 1), 4 * 1.5),
        ({}, (-1.7, 0), -0.2),
        ({"positiveDefinite": True}, (-1.7, 0), 0),
        ({"type": "interpolation0d"}, (-1.7, 0), 0),
    ],
)
def test_variations_add_to_the_running_total_or_scale_it(keys, point, right):
    function = entry("f", "interpolation", nom=10, low=[4, 9], high=[12, 15], vars=["t", "u"]) | keys
    assert factor_at([function], dict(zip("tu", point, strict=True))) == pytest.approx([right] * 3, abs=1e-9)


WAVE = entry("w", "generic_function", expression="2 + sin(t)")
BELL = entry("bell", "gaussian_dist", x="y", mean="t", sigma=1.5)
BELL_AREA = stats.norm.cdf(5, 0.7, 1.5) - stats.norm.cdf(0, 0.7, 1.5)
WIDE = entry("h", "histogram", data={"axes": [BINS], "contents": [3, 7, 5]})
# name: (the function f and those that it needs, its value at t = 0.7)
FUNCTIONS = {
    "sum": ([entry("f", "sum", summands=["t", 2, "-0.5"])], 2.2),
    "empty sum and product": (
        [
            entry("f", "sum", summands=["t", "s", "p"]),
            entry("s", "sum", summands=[]),
            entry("p", "product", factors=[]),
        ],
        1.7,
    ),
    "polynomial": ([entry("f", "polynomial", x="t", coefficients=[2, 3, 5])], 2 + 3 * 0.7 + 5 * 0.49),
    "constants": ([entry("f", "generic_function", expression="t * EULER + TRUE + FALSE")], 0.7 * np.e + 1),
    "strict comparisons": ([entry("f", "generic_function", expression="t + (1 === 1) + 2 * (1 !== 1)")], 1.7),
    "weighted sum": ([entry("f", "weighted_sum", samples=["t", 3], coefficients=[0.2])], 0.14 + 2.4),
    "histogram": ([WIDE | {"name": "f"}], [3, 7, 5]),
    "histogram of a smaller range": (
        [
            entry(
                "f", "histogram", data={"axes": [{"name": "x", "min": 1, "max": 4, "nbins": 3}], "contents": [3, 7, 5]}
            )
        ],
        [0, 7, 0],
    ),
    "histogram of a parameter": (
        [entry("f", "histogram", data={"axes": [{"name": "t", "edges": [0, 0.5, 0.7]}], "contents": [3, 7]})],
        7,
    ),
    "histogram at an inner edge": (
        [entry("f", "histogram", data={"axes": [{"name": "t", "edges": [0, 0.7, 1, 2]}], "contents": [3, 7, 5]})],
        7,
    ),
    "bin width": ([entry("f", "binwidth", histogram="h", divideByBinWidth=False), WIDE], [1, 2, 3]),
    "inverse bin width": ([entry("f", "binwidth", histogram="h", divideByBinWidth=True), WIDE], [1, 1 / 2, 1 / 3]),
    "step": ([entry("f", "step", variables=["x"], axes=[BINS], parameters=["a", "t", "a"])], [0.6, 0.7, 0.6]),
    "first derivative": ([entry("f", "derivative", function="w", x="t", order=1, eps=0.02), WAVE], np.cos(0.7)),
    "second derivative": ([entry("f", "derivative", function="w", x="t", order=2, eps=0.02), WAVE], -np.sin(0.7)),
    "third derivative": ([entry("f", "derivative", function="w", x="t", order=3, eps=0.02), WAVE], -np.cos(0.7)),
    "integral": (
        [
            entry("f", "integral", integrand="e", variables=["y"]),
            entry("e", "generic_function", expression="exp(t * y)"),
        ],
        np.expm1(3.5) / 0.7,
    ),
    "integral over a domain": (
        [entry("f", "integral", integrand="p", variables=["y"], domain="r"), entry("p", "product", factors=["t", "y"])],
        0.7 * (9 - 1) / 2,
    ),
    "integral of a pdf": (
        [entry("f", "integral", integrand="bell", variables=["y"])],
        BELL_AREA * 1.5 * (2 * np.pi) ** 0.5,
    ),
    "integral of a normalised pdf": (
        [entry("f", "integral", integrand="bell", variables=["y"], domain="r", normalization=["y"])],
        (stats.norm.cdf(3, 0.7, 1.5) - stats.norm.cdf(1, 0.7, 1.5)) / BELL_AREA,
    ),
    "integral of a product of pdfs": (
        [entry("f", "integral", integrand="lines", variables=["y"])],
        5 + 0.7 * 25 + 0.49 * 125 / 3,
    ),
    "process normalization": (
        [
            entry(
                "f", "CMS::process_normalization", nominalValue=2, thetaList=["t"], logKappa=[0.3], otherFactorList=[4]
            )
        ],
        8 * np.exp(0.21),
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_has_its_value(name):
    functions, right = FUNCTIONS[name]
    line = entry("line", "polynomial_dist", x="y", coefficients=[1, "t"])
    others = [BELL, line, entry("lines", "product_dist", factors=["line", "line"])]
    domains = [
        entry("default_domain", "product_domain", axes=[{"name": "y", "min": 0, "max": 5}]),
        entry("r", "product_domain", axes=[{"name": "y", "min": 1, "max": 3}]),
    ]
    likelihood = {"name": "L", "distributions": ["model_sr"], "data": ["counts"]}
    factors = factor_at(functions, {"t": 0.7}, others=others, domains=domains, likelihoods=[likelihood])
    assert factors == pytest.approx(np.broadcast_to(right, 3), rel=1e-6, abs=1e-9)


KNOTS = np.array([1, 2, 3, 4.5, 5, 6, 7])
HEIGHTS = np.array([1, 1.5, 1.2, 2, 2.2, 2.1, 3])
ROOT = {"hs3_version": "0.2", "packages": [{"name": "ROOT", "version": "6.38.04"}]}
# The values of ROOT 6.38's RooSpline at 0.5, 2.5, 6.5 and 8.
CUBIC = [-0.21316105769, 1.31736778846, 2.28479567308, 7.14326923077]
QUINTIC = [0.17787088735, 1.33620499473, 2.32654658989, 5.78369542855]
OF_LOGARITHMS = [0.39289579166, 1.31431997482, 2.25249250709, 16.18186541011]


@pytest.mark.parametrize(
    ("keys", "sections", "right"),
    [
        ({}, {}, CUBIC),
        ({"interpolation": "poly5"}, {}, QUINTIC),
        ({"logy": True}, {}, OF_LOGARITHMS),
        ({"logy": True, "y0": np.log(HEIGHTS)}, {"metadata": ROOT}, OF_LOGARITHMS),
        ({"logx": True, "x0": np.exp(KNOTS)}, {}, CUBIC),
        ({"logx": True}, {"metadata": ROOT}, CUBIC),
    ],
)
def test_a_spline_has_the_values_of_root(keys, sections, right):
    spline = entry("f", "spline", x="t", x0=KNOTS, y0=HEIGHTS) | keys
    model = templfit.load(of_counts(entry("f", "custom"), functions=[spline], values={"t": 3}, **sections)).model()
    points = np.array([0.5, 2.5, 6.5, 8])
    for t, factor in zip(np.exp(points) if "logx" in keys else points, right, strict=True):
        assert model.yields({"t": t, "a": 1})["sr"] == pytest.approx(SIGNAL + factor * BACKGROUND)


@pytest.mark.parametrize(("ends", "t"), [({"min": 0, "max": 9}, 8), ({"min": -9, "max": 0}, -8), ({}, 0.95)])
def test_an_integral_holds_all_over_the_range_of_its_parameter(ends, t):
    """At the start the integrand is a constant, for which the coarsest rule would do."""
    wave = entry("e", "generic_function", expression="2 + cos(t * y)")
    functions = [entry("f", "integral", integrand="e", variables=["y"]), wave]
    document = of_counts(entry("f", "custom"), functions=functions, values={"t": 0})
    document["domains"][0]["axes"] += [{"name": "y", "min": 0, "max": 5}, {"name": "t", **ends}]
    yields = templfit.load(document).model().yields({"t": t, "a": 1})["sr"]
    assert yields == pytest.approx(SIGNAL + (10 + np.sin(5 * t) / t) * BACKGROUND, rel=1e-8)


def test_functions_of_observables_and_shared_pdfs_keep_their_names():
    functions = [entry("f0", "generic_function", expression="exp(-a * x)")]
    functions += [entry(f"f{k + 1}", "generic_function", expression=f"(f{k} + f{k}) / 2") for k in range(40)]
    pdfs = [entry("d0", "density_function_dist", function="f40")]
    pdfs += [entry(f"d{k + 1}", "mixture_dist", summands=[f"d{k}"] * 2, coefficients=[0.3]) for k in range(40)]
    workspace = templfit.load(of_events(*pdfs, functions=functions))
    written = templfit.convert(workspace, to="hs3")
    assert len(written["distributions"]) == 41
    for held in (workspace, templfit.load(written)):
        assert [item.name for item in held.declaration.formulas] == [item["name"] for item in functions]
        assert [pdf.name for pdf in held.declaration.pdfs] == [item["name"] for item in pdfs[:-1]]
        assert held.model().twice_nll() / 2 == pytest.approx(events_nll(lambda x: np.exp(-0.6 * x)))


def test_a_function_serves_channels_with_different_ranges():
    likelihood = {"name": "L", "distributions": ["p", "q"], "data": ["events", "wide"]}
    pdfs = [entry(name, "density_function_dist", function="f") for name in "pq"]
    sloped = entry("f", "generic_function", expression="raised + a * x")
    functions = [sloped, entry("raised", "sum", summands=["h", "a"]), histogram("h", [3, 7, 5])]
    document = of_events(*pdfs, functions=functions, likelihoods=[likelihood])
    document["data"].append(entry("wide", "unbinned", axes=[X | {"max": 20}], entries=[[1], [15]]))
    right = events_nll(lambda x: 0.6 + 0.6 * x + steps(x, [3, 7, 5])) - np.log(4.2 * 9.6 / (52 + 12 + 120) ** 2)
    workspace = templfit.load(document)
    for held in (workspace, templfit.load(templfit.convert(workspace, to="hs3"))):
        assert held.model().twice_nll() / 2 == pytest.approx(right)


# Analytic distributions with other data


def test_a_mixture_of_decays_in_a_range_around_0():
    resolutions = [*RESOLUTIONS[:2], entry("exact", "truth_model_function", x="x")]
    both = entry("both", "mixture_model", summands=["core", "tail", "exact"], coefficients=[0.3, 0.2])
    decay = entry("p", "decay_dist", t="x", tau="a", resolutionModel="both", decayType=1)
    document = with_data(of_events(decay, both, *resolutions), axes=[X | {"min": -1}])

    def shape(x):
        smeared_sides = sum(0.3 * smeared(s * x, 2, s, 0.7) + 0.2 * smeared(s * x, 2, 0, 3) for s in (1, -1))
        return 2 * smeared_sides + 0.5 * np.exp(-abs(x) / 2) / 2  # ROOT counts a Gaussian twice.

    right = len(EVENTS) * np.log(integrate.quad(shape, -1, 10, points=[0])[0]) - np.log(shape(EVENTS)).sum()
    assert templfit.load(document).model().twice_nll({"a": 2}) / 2 == pytest.approx(right)


PLANE = [{"name": "x", "edges": [0, 1, 3]}, {"name": "y", "edges": [0, 2, 3, 7]}]
AREAS = np.outer([1, 2], [2, 1, 4])
GRID = np.array([[3.0, 7, 5], [11, 2, 13]])


def test_a_histogram_of_two_observables_with_weighted_events():
    mixture = entry("p", "mixture_dist", summands=["h", "u"], coefficients=["a"])
    table = entry("h", "histogram_dist", data={"axes": PLANE, "contents": GRID.ravel()})
    events = entry("d", "unbinned", axes=PLANE, entries=[[0.5, 2.5], [2, 1]], weights=[2, 3])
    model = templfit.load(hs3([mixture, table, entry("u", "uniform_dist", x=["x", "y"])], [events])).model()
    densities = 0.6 * (GRID / AREAS)[[0, 1], [1, 0]] / GRID.sum() + 0.4 / 21
    assert model.twice_nll() / 2 == pytest.approx(-np.log(densities) @ [2, 3], rel=1e-5)


def test_a_projection_of_a_sum_of_products():
    pdfs = [
        entry("p", "projected_dist", input_pdf="sum", observables=["y"]),
        entry("sum", "mixture_dist", summands=["first", "second"], coefficients=[2, 5]),
        entry("first", "product_dist", factors=["g", "of_y"]),
        entry("second", "product_dist", factors=["e", "of_both"]),
        entry("of_y", "landau_dist", x="y", mean=3, sigma=1),
        entry("e", "exponential_dist", x="x", c=0.2),
        entry("of_both", "generic_dist", expression="x + y"),
        GAUSSIAN,
    ]
    document = of_events(*pdfs)
    document["domains"][0]["axes"].append({"name": "y", "min": 2, "max": 5})
    area = integrate.quad(lambda x: np.exp(-0.2 * x) * (x + 3.5), 0, 10)[0]
    right = events_nll(lambda x: 2 * stats.norm.pdf(x, 4, 0.6) + 5 * np.exp(-0.2 * x) * (x + 3.5) / area, True)
    assert templfit.load(document).model().twice_nll() / 2 == pytest.approx(right)


def test_a_mixture_without_coefficients_adds_the_yields_of_its_summands():
    pdfs = [
        entry("p", "mixture_dist", summands=["peak", "flat"]),
        entry("peak", "extend_pdf", pdf="g", norm=2),
        entry("flat", "rate_extended_dist", dist="u", rate=5),
        entry("u", "uniform_dist", x="x"),
    ]
    right = events_nll(lambda x: 2 * cut_gaussian(x, 0.6) + 0.5, True)
    assert templfit.load(of_events(*pdfs, GAUSSIAN)).model().twice_nll() / 2 == pytest.approx(right)


def test_a_yield_within_a_named_range():
    document = of_events(entry("p", "extend_pdf", pdf="g", norm=5, range="r"), GAUSSIAN)
    document["domains"].append(entry("r", "product_domain", axes=[{"name": "x", "min": 2, "max": 5}]))
    in_range = stats.norm.cdf(5, 4, 1.3) - stats.norm.cdf(2, 4, 1.3)
    right = events_nll(lambda x: 5 * stats.norm.pdf(x, 4, 1.3) / in_range, True)
    assert templfit.load(document).model().twice_nll({"a": 1.3}) / 2 == pytest.approx(right)


def binned_in_root(*distributions, functions=(), axis=X | {"nbins": 5}, contents=(3, 5, 7, 4, 6), **keys):
    data = entry("d", "binned", axes=[axis], contents=contents)
    return hs3(distributions, [data], functions, metadata=ROOT, **keys)


PEAK = entry("g", "gaussian_dist", x="x", mean="m", sigma="s")
FALLING = [
    entry("u", "generic_function", expression="h * exp(-k * x)"),
    entry("h", "histogram", data={"axes": [X | {"nbins": 5}], "contents": [1] * 5}),
]
RATE = entry("p", "weighted_sum_dist", samples=["u"], coefficients=["n"], extended=True)
AS_POISSON = {"ROOT_internal": {"attributes": {"p": {"tags": ["BinnedLikelihood"]}}}}


@pytest.mark.parametrize(
    ("distributions", "keys", "start", "in_root"),
    [
        ([PEAK], {}, {"m": 4, "s": 1.5}, -10.7104965916),
        ([PEAK, entry("p", "binsampling", pdf="g", observable="x")], {}, {"m": 4, "s": 1.5}, -8.7215247208),
        ([RATE], {"functions": FALLING}, {"k": 0.3, "n": 3}, 1.7962845272),
        ([RATE], {"functions": FALLING, "misc": AS_POISSON}, {"k": 0.3, "n": 3}, 1.7647239223),
        (
            [
                entry("p", "mixture_dist", summands=["e", "g"], coefficients=["n", "b"], extended=True),
                entry("e", "exponential_dist", x="x", c="c"),
                PEAK,
            ],
            {"axis": {"name": "x", "edges": [0, 1, 3, 6, 10]}, "contents": [3, 5, 7, 4]},
            {"n": 3, "b": 4, "c": 0.3, "m": 4, "s": 1.5},
            -1.8125519677,
        ),
    ],
)
def test_binned_data_from_root_have_its_likelihood(distributions, keys, start, in_root):
    """The numbers are the rise of ROOT 6.38's -ln L when every parameter grows by a tenth."""
    document = binned_in_root(*distributions, values=start, **keys)
    assert rise(document, {name: 1.1 * value for name, value in start.items()}, {}) == pytest.approx(in_root)


@pytest.mark.parametrize("extended", [False, True])
def test_a_pdf_at_bin_centres_is_written_and_read_back(extended):
    pdfs = [entry("p", "extend_pdf", pdf="g", norm="n"), PEAK] if extended else [PEAK]
    values = {"m": 4, "s": 1.5, "n": 20}
    workspace = templfit.load(binned_in_root(*pdfs, axis=BINS, contents=[3, 5, 7], values=values))
    written = templfit.convert(workspace, to="hs3")
    assert [(data["type"], data["contents"]) for data in written["data"]] == [("binned", [3, 5, 7])]

    def nll(mean):
        return -stats.truncnorm.logpdf([0.5, 2, 4.5], -mean / 1.5, (6 - mean) / 1.5, mean, 1.5) @ [3, 5, 7]

    assert rise(written, {"m": 3}, {}) == pytest.approx(nll(3) - nll(4))


@pytest.mark.parametrize("keys", [{}, {"integer": True}])
@pytest.mark.parametrize(("low", "high", "counts"), [(0, 4, range(5)), (0.5, 4.5, range(1, 5)), (0, 1e6, range(99))])
def test_whole_numbers_under_a_poisson_are_normalised_by_their_sum(keys, low, high, counts):
    seen = [1, 4, 2, 1]
    events = entry("events", "unbinned", axes=[{"name": "x", "min": low, "max": high}], entries=seen)
    pdfs = [entry("p", "extend_pdf", pdf="q", norm=4), entry("q", "poisson_dist", x="x", mean="a", **keys)]

    def nll(mean):
        return len(seen) * np.log(stats.poisson.pmf(counts, mean).sum()) - stats.poisson.logpmf(seen, mean).sum()

    assert rise(hs3(pdfs, [events]), {"a": 2.5}, {}) == pytest.approx(nll(2.5) - nll(0.6))


def test_counts_at_bin_centres_get_the_errors_of_counts():
    document = binned_in_root(PEAK | {"sigma": 0.5}, contents=[0, 20, 60, 20, 0], values={"m": 4})
    assert templfit.fit(templfit.load(document).model()).errors["m"] == pytest.approx(0.05, rel=1e-4)


@pytest.mark.parametrize(("edges", "is_flat"), [([0, 1, 2, 5, 10], True), ([2, 5, 7], True), ([0, 2, 4.9, 10], False)])
@pytest.mark.parametrize(
    "shape", [histogram("h", [3, 7, 5]) | {"type": "histogram_dist"}, entry("h", "generic_dist", expression="f")]
)
def test_histograms_from_root_are_integrated_if_no_step_lies_in_a_bin(shape, edges, is_flat):
    pdfs = [entry("p", "mixture_dist", summands=["h", "u"], coefficients=["a", 9]), entry("u", "uniform_dist", x="x")]
    axis = {"name": "x", "edges": edges}
    contents = [4] * (len(edges) - 1)
    document = binned_in_root(*pdfs, shape, functions=[histogram("f", [3, 7, 5])], axis=axis, contents=contents)
    (channel,) = templfit.load(document).channels
    assert bool(channel.samples[0].at_centres) != is_flat


@pytest.mark.parametrize(
    ("pdf", "total"),
    [
        (entry("p", "bincounts_extended_dist", dist="e", rate=8, axes=[X | {"nbins": 2}]), 8),
        (entry("p", "bincounts_density_dist", density="f", axes=[X | {"nbins": 2}]), -np.expm1(-6) / 0.6),
        (entry("p", "binsampling_dist", pdf="e", observable="x"), len(EVENTS)),
    ],
)
def test_a_distribution_may_count_events_in_bins(pdf, total):
    falling = entry("f", "generic_function", expression="exp(-a * x)")
    document = of_events(pdf, entry("e", "exponential_dist", x="x", c="a"), functions=[falling], metadata=ROOT)
    workspace = templfit.load(with_data(document, axes=[X | {"nbins": 2}]), pdf="p")
    assert workspace.observations["p"].data == (4, 2)
    assert workspace.model().yields()["p"] == pytest.approx(total * np.array([1, np.exp(-3)]) / (1 + np.exp(-3)))


@pytest.mark.parametrize(("keys", "count"), [({}, 9.5), ({"integer": True}, 9)])
def test_a_poisson_count_is_rounded_only_on_request(keys, count):
    document = hs3([entry("p", "poisson_dist", x="seen", mean="a", **keys)], [entry("n", "point", value=9.5)])
    assert rise(document, {"a": 1.2}, {}) == pytest.approx(0.6 - count * np.log(2))


@pytest.mark.parametrize(("low", "high"), [(0.9, 2), (0, 1.2)])
def test_a_point_near_the_end_of_its_range_is_an_event(low, high):
    gaussian = entry("c", "gaussian_dist", x="k0", mean="k", sigma="width")
    document = of_counts(entry("k", "normfactor"), others=[gaussian], values={"k": 1})
    document["parameter_points"][0]["parameters"].append({"name": "width", "value": 0.1, "const": True})
    point = entry("measured", "point", value=1.05, uncertainty=0.1, axes=[{"name": "k0", "min": low, "max": high}])
    document["data"].append(point)
    document["likelihoods"] = [{"name": "L", "distributions": ["c", "model_sr"], "data": ["measured", "counts"]}]

    def nll(k):
        return counts_nll(k) - stats.truncnorm.logpdf(1.05, (low - k) / 0.1, (high - k) / 0.1, k, 0.1)

    assert rise(document, {"k": 1.1}, {}) == pytest.approx(nll(1.1) - nll(1))


# Templates and their constraints

GAMMAS = np.array([1.1, 0.8, 1.3])
WIDTHS = np.array([0.1, 0.2, 0.3])


def gamma_rise(kind, widths):
    """Of the constraint terms, from 1 to GAMMAS."""
    terms = (GAMMAS - 1) ** 2 / 2 if kind == "Gauss" else GAMMAS - 1 - np.log(GAMMAS)
    return (terms / widths**2).sum()


def with_staterror(keys, errors=WIDTHS * BACKGROUND, **channel):
    document = of_counts(entry("staterror", "staterror", **keys))
    document["distributions"][0] |= channel
    document["distributions"][0]["samples"][1]["data"]["errors"] = errors
    return document


@pytest.mark.parametrize(
    ("document", "kind", "widths"),
    [
        (of_counts(entry("u", "shapesys", data={"vals": WIDTHS})), "Gauss", WIDTHS),
        (of_counts(entry("u", "shapesys", data={"vals": WIDTHS}, constraint="Poisson")), "Poisson", WIDTHS),
        (of_counts(entry("u", "shapefactor", data={"vals": WIDTHS})), "Gauss", WIDTHS),
        (of_counts(entry("u", "shapefactor", constraint="Gaussian")), "Gauss", 1),
        (of_counts(entry("u", "shapefactor")), "Gauss", np.inf),
        (with_staterror({}), "Poisson", WIDTHS),
        (with_staterror({}, errors=None), "Poisson", BACKGROUND**-0.5),
        (with_staterror({"constraint_type": "Gauss"}), "Gauss", WIDTHS),
        (with_staterror({"constraint_type": "Poisson"}, staterror={"constraint": "Gauss"}), "Gauss", WIDTHS),
    ],
)
def test_factors_of_bins_have_their_constraints(document, kind, widths):
    workspace = templfit.load(document)
    (name,) = workspace.declared.sets.keys() - {"a"}
    assert workspace.declared.sets[name].fixed == (False,) * 3
    right = counts_nll(GAMMAS) - counts_nll(1) + gamma_rise(kind, widths)
    for held in (document, templfit.convert(workspace, to="hs3")):
        assert rise(held, {name: GAMMAS}, {}) == pytest.approx(right)


@pytest.mark.parametrize(
    ("document", "fixed"),
    [
        (with_staterror({}, staterror={"relThreshold": 0.15}), (True, False, False)),
        (with_staterror({"constraint": "Const"}), (True, True, True)),
        (of_counts(entry("u", "shapesys", data={"vals": WIDTHS}, constraint="Const")), (True, True, True)),
        (of_counts(entry("u", "normfactor", constraint="Const")), (True,)),
        (of_counts(entry("u", "normsys", data={"hi": 2, "lo": 1}, constraint="Const")), (True,)),
    ],
)
def test_a_threshold_or_the_constraint_const_fixes(document, fixed):
    (item,) = (item for name, item in templfit.load(document).declared.sets.items() if name != "a")
    assert item.fixed == fixed
    assert item.inits == (0 if item.types == ("normsys",) else 1,) * len(fixed)


@pytest.mark.parametrize(
    ("constraint", "right"), [("Gauss", 0.125), ("Poisson", 0.5 - np.log(1.5)), ("LogNormal", np.log(1.5) ** 2 / 2)]
)
def test_the_unit_constraints_of_a_factor(constraint, right):
    document = of_counts(entry("k", "normfactor", constraint=constraint))
    assert rise(document, {"k": 1.5}, {}) == pytest.approx(counts_nll(1.5) - counts_nll(1) + right)


SYSTEMATIC = entry("n", "normsys", data={"hi": 1.2, "lo": 0.7})


@pytest.mark.parametrize(
    ("keys", "gaussian", "centre", "width"),
    [
        ({}, {"name": "unused"}, 0.3, 1),
        ({}, {"name": "alpha_nConstraint"}, 0.2, 0.5),
        ({"constraint_name": "c"}, {"x": "nom_alpha_n", "mean": "alpha_n", "type": "normal_dist"}, 0.3, 0.5),
        ({"constraint_name": "c"}, {"x": "twice"}, 0.1, 0.25),
    ],
)
@pytest.mark.parametrize("code", [4, 0])
def test_the_constraint_of_a_systematic(keys, gaussian, centre, width, code):
    """With the code 0, both normsys are parts of one formula."""
    constraint = entry("c", "gaussian_dist", x="alpha_n", mean=0.2, sigma=0.5) | gaussian
    twice = entry("twice", "product", factors=["alpha_n", 2])
    other = SYSTEMATIC | {"name": "other", "interpolation": code}
    document = of_counts(SYSTEMATIC | keys, other, others=[constraint], functions=[twice])
    document["parameter_points"][0]["parameters"].append({"name": "nom_alpha_n", "value": 0.3, "const": True})
    document["likelihoods"] = [{"name": "L", "distributions": ["model_sr"], "data": ["counts"]}]
    right = counts_nll(1.2) - counts_nll(1) + ((1 - centre) ** 2 - centre**2) / width**2 / 2
    assert rise(document, {"n": 1}, {}) == pytest.approx(right)


def test_lumi_and_the_default_interpolations_survive_writing():
    lumi = entry("Lumi", "normfactor", constraint_name="c")
    sides = {"hi": {"contents": BACKGROUND * GAMMAS}, "lo": {"contents": BACKGROUND / 2}}
    gaussian = entry("c", "gaussian_dist", x="Lumi", mean=1, sigma=0.1)
    document = of_counts(lumi, SYSTEMATIC, entry("h", "histosys", data=sides), others=[gaussian])
    workspace = templfit.load(document)
    assert workspace.declared.sets["lumi"].types == ("lumi",)
    factor = 1.1 * sextic(1.2, 0.7)(0.5) * np.array([varied("smooth line", -0.4, 5, high) for high in 10 * GAMMAS]) / 10
    right = counts_nll(factor) - counts_nll(1) + (1 + 0.25 + 0.16) / 2
    for held in (document, templfit.convert(workspace, to="hs3")):
        assert rise(held, {"lumi": 1.1, "n": 0.5, "h": -0.4}, {}) == pytest.approx(right)


@pytest.mark.parametrize(
    "data",
    [
        entry("d", "binned", contents=GRID.ravel()),
        entry("d", "binned", axes=PLANE[::-1], contents=GRID.T.ravel(), uncertainty={"sigma": GRID.T.ravel() ** 0.5}),
        entry(
            "d", "unbinned", axes=PLANE, entries=list(itertools.product([0.5, 2], [1, 2.5, 5])), weights=GRID.ravel()
        ),
    ],
)
def test_the_order_of_bins_in_two_dimensions(data):
    """Contents have the last axis fastest, and lists of parameters the first."""
    names = [f"g{i}{j}" for j in range(3) for i in range(2)]
    modifiers = [entry("k", "shapefactor", parameters=names), entry("f", "custom")]
    sample = {"name": "s", "data": {"contents": [1] * 6}, "modifiers": modifiers}
    table = entry("f", "histogram", data={"axes": PLANE, "contents": GRID.ravel()})
    values = {f"g{i}{j}": AREAS[i, j] for i in range(2) for j in range(3)}
    workspace = templfit.load(
        hs3([entry("c", "histfactory_dist", axes=PLANE, samples=[sample])], [data], [table], values)
    )
    assert workspace.observations["c"].counts == pytest.approx(GRID.ravel())
    assert workspace.model().yields()["c"] == pytest.approx((GRID * AREAS).ravel())


def test_a_formula_can_use_one_bin_of_a_shapefactor():
    modifiers = [entry("k", "shapefactor", parameters=["g0", "g1", "g2"]), entry("f", "custom")]
    model = templfit.load(of_counts(*modifiers, functions=[entry("f", "sum", summands=["g1", 1])])).model()
    assert model.yields({"k": GAMMAS, "a": 1})["sr"] == pytest.approx(SIGNAL + 1.8 * GAMMAS * BACKGROUND)


def test_correlated_constraints():
    covariance = [[0.04, 0.01], [0.01, 0.09]]
    joint = entry("c", "multivariate_normal_dist", x=["a", "k"], mean=[0.5, 1.1], covariances=covariance)
    likelihood = {"name": "L", "distributions": ["model_sr"], "data": ["counts"], "aux_distributions": ["c"]}
    document = of_counts(entry("k", "normfactor"), others=[joint], likelihoods=[likelihood])

    def nll(a, k):
        return counts_nll(k, a) - stats.multivariate_normal.logpdf([a, k], [0.5, 1.1], covariance)

    assert rise(document, {"a": 0.9, "k": 1.2}, {}) == pytest.approx(nll(0.9, 1.2) - nll(0.6, 1))


# Values and ranges


@pytest.mark.parametrize(
    ("kind", "value", "ends", "start", "limits"),
    [
        ("custom", {}, {"min": 1, "max": 4}, 2.5, (1, 4)),
        ("custom", {}, {"max": 4}, 0, (-np.inf, 4)),
        ("custom", {"value": 7}, {"min": -1e30, "max": 4}, 4, (-np.inf, 4)),
        ("custom", {"value": -7, "min": 0, "max": 9}, {"min": 1}, 1, (1, 9)),
        ("normfactor", {}, {"min": 0.5}, 1, (0.5, np.inf)),
        ("normfactor", {}, {}, 1, (-np.inf, np.inf)),
        ("normfactor", {"value": 7}, {}, 7, (-np.inf, np.inf)),
    ],
)
def test_the_start_and_the_bounds_of_a_parameter(kind, value, ends, start, limits):
    modifier = entry("f", kind) if kind == "custom" else entry("k", kind)
    document = of_counts(modifier, functions=[entry("f", "sum", summands=["k", 1])])
    document["domains"][0]["axes"].append({"name": "k", **ends})
    if value:
        document["parameter_points"][0]["parameters"].append({"name": "k", **value})
    parameter = templfit.load(document).declared.sets["k"]
    assert (parameter.inits, parameter.limits(), parameter.fixed) == ((start,), limits, (False,))


def test_the_analysis_with_observed_data_is_chosen_and_lends_its_settings():
    document = of_counts()
    document["data"].append(document["data"][0] | {"name": "expected", "contents": [1, 2, 3]})
    document["likelihoods"] = [
        {"name": name, "distributions": ["model_sr"], "data": [name]} for name in ("expected", "counts")
    ]
    document["parameter_points"].append({"name": "held", "parameters": [{"name": "a", "value": 2, "const": True}]})
    document["analyses"] = [
        {"name": "AsimovData", "likelihood": "expected"},
        {"name": "observed", "likelihood": "counts", "init": "held", "parameter_of_interest": "a"},
    ]
    for options, counts, start, is_fixed in (
        ({}, COUNTS, 2, True),
        ({"measurement": "AsimovData"}, [1, 2, 3], 0.6, False),
        ({"dataset": "expected"}, [1, 2, 3], 2, True),
    ):
        workspace = templfit.load(document, **options)
        assert workspace.observations["sr"].counts == pytest.approx(counts)
        assert (workspace.declared.sets["a"].inits, workspace.declared.sets["a"].fixed) == ((start,), (is_fixed,))
        assert workspace.pois == (("a",) if is_fixed else ())


def test_the_first_of_two_analyses_is_used_with_a_warning():
    likelihoods = [{"name": name, "distributions": ["model_sr"], "data": ["counts"]} for name in "AB"]
    with pytest.warns(TemplfitWarning, match="A, B, the first is used"):
        assert templfit.load(of_counts(likelihoods=likelihoods)).measurement == "A"


def test_an_analysis_of_another_pdf_lends_its_settings_only_by_name():
    document = of_events(GAUSSIAN, entry("e", "exponential_dist", x="x", c="a"))
    document["likelihoods"] = [{"name": "L", "distributions": ["g"], "data": ["events"]}]
    document["parameter_points"].append({"name": "later", "parameters": [{"name": "a", "value": 2}]})
    document["analyses"] = [{"name": "A", "likelihood": "L", "init": "later"}]
    assert templfit.load(document, pdf="e").declared.sets["a"].inits == (0.6,)
    assert templfit.load(document, pdf="e", measurement="A").declared.sets["a"].inits == (2,)


def test_a_simultaneous_pdf_meets_its_data_by_label():
    pdfs = [GAUSSIAN, entry("e", "exponential_dist", x="x", c="a")]
    data = [entry(f"d_{label}", "unbinned", axes=[X], entries=[[x]]) for label, x in (("tail", 1), ("peak", 4))]
    notes = {
        "combined_distributions": {"sim": {"labels": ["peak", "tail"], "distributions": ["g", "e"]}},
        "combined_datasets": {"d": {"labels": ["tail", "peak"]}},
    }
    workspace = templfit.load(hs3(pdfs, data, misc={"ROOT_internal": notes}))
    assert [channel.name for channel in workspace.unbinned_channels] == ["peak", "tail"]
    right = stats.norm.logpdf(0, scale=0.6) + stats.truncexpon.logpdf(1, 6, scale=1 / 0.6)
    assert workspace.model().twice_nll() == pytest.approx(-2 * right)


def test_a_null_is_a_key_that_is_not_stated():
    document = of_counts(functions=[])
    document["distributions"][0]["samples"][1]["modifiers"] = None
    assert templfit.load(document).digest() == templfit.load(of_counts()).digest()


# Refusals

UNEVEN = entry("f", "interpolation0d", nom=1, vars=["a"], low=[1, 1], high=[2])
NESTED = [entry(f"d{k + 1}", "mixture_dist", summands=[f"d{k}"]) for k in range(51)]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (of_events(GAUSSIAN | {"skew": 1}), "unknown key 'skew'"),
        (of_events(GAUSSIAN | {"type": "cauchy_dist"}), "cauchy_dist"),
        (of_events({"name": "g"}), "no type"),
        (of_events(GAUSSIAN | {"mean": "f"}, functions=[SQUARE | {"scale": 2}]), "unknown key 'scale'"),
        (of_events(GAUSSIAN | {"mean": "f"}, functions=[entry("f", "sum", summands=["f", 1])]), "depends on itself"),
        (of_events(*(entry(name, "product_dist", factors=["q"]) for name in "pq")), "depends on itself"),
        (of_events(GAUSSIAN | {"x": "a"}), "no observable"),
        (with_data(of_events(GAUSSIAN), entries_uncertainties=[[0.1]] * 6), "entries_uncertainties"),
        (with_data(of_counts(), uncertainty={"sigma": [30, 30, 30]}), "'uncertainty'"),
        (of_counts(entry("k", "normfactor", constraint="Cauchy")), "Cauchy"),
        (of_counts(entry("u", "shapesys", data={"vals": [1, 1, 1]}, constraint="LogNormal")), "LogNormal"),
        (of_counts(entry("u", "staterror", constraint_name="c")), "constraint_name"),
        (of_counts(entry("n", "normsys", data={"hi": 2, "lo": 1, "interpolation": "code1"})), "'interpolation'"),
        (of_events(GAUSSIAN | {"name": "d0"}, *NESTED), "deeper than the limit of 50"),
        (of_events(entry("p", "crystalball_dist", **BALL, sigma=1, alpha_L=1, n=2)), "'alpha_R' is missing"),
        (of_counts(entry("f", "custom"), functions=[UNEVEN]), "'low' has 2, 'high' has 1"),
        (of_counts(extras=[]), "unknown key 'extras'"),
        (of_counts(entry("k", "normfactr")), "sample 'background': modifier 'k': unknown modifier type 'normfactr'"),
        (of_counts(entry("n", "normsys", data={"hi": 2})), "modifier 'n': 'lo' is missing"),
        (of_counts(entry("n", "normsys", data={"hi": 2, "lo": "x"})), r"modifier 'n': not valid HS3.*data\.lo"),
        (of_counts(entry("u", "shapesys", data={"vals": [1, 1]})), "3 bins, but there are 2 'vals'"),
        (with_data(of_counts(), axes=[{"name": "x", "edges": [0, 1, 4, 6]}]), "other bins"),
        (with_data(of_counts(), uncertainty={"sigma": COUNTS**0.5, "correlation": np.ones((3, 3))}), "'uncertainty'"),
        (of_events(GAUSSIAN | {"sigma": [1]}), r"distribution 'g': not valid HS3.*sigma"),
        (of_events(GAUSSIAN, entry("p", "density_function_dist", function="g")), "'g' is used as a function"),
        (of_events(entry("p", "power_sum_dist", x="x", coefficients=[1], exponents=[1, 2])), "differ in length"),
        (of_events(entry("p", "crystalball_dist", **BALL, sigma=1, alpha=1, n=2, n_R=3)), "with and without a side"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(document, cause):
    with pytest.raises(InputError, match=cause):
        templfit.load(document)
