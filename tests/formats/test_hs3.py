"""HS3 files against closed forms and SciPy."""

import itertools
import json

import numpy as np
import pytest
from scipy import integrate, stats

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


def ball(x, sigma):
    z = (x - 4) / sigma
    return stats.crystalball.pdf(z, 1.1, 2) / stats.crystalball.pdf(0, 1.1, 2) if z < 0 else right_tail(z)


def right_tail(z):
    return stats.crystalball.pdf(-z, 0.9, 2) / stats.crystalball.pdf(0, 0.9, 2)


def smeared(x, tau, mean, sigma):
    return stats.exponnorm.pdf(x, tau / sigma, mean, sigma)


GAUSSIAN = entry("g", "gaussian_dist", x="x", mean=4, sigma="a")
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
        [entry("p", "crystalball_dist", m="x", m0=4, sigma="a", n=2, alpha_L=1.1, alpha_R=0.9)],
        [],
        ball,
    ),
    "Breit-Wigner": (
        [entry("p", "relativistic_breit_wigner_dist", mass=4, channels=[{"Gamma": "a"}])],
        [],
        lambda x, a: x / ((16 - x**2) ** 2 + 16 * a**2),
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
    "mixture that adds up to 1": (
        [
            entry("p", "mixture_dist", summands=["g", "u"], coefficients=[0.3, 0.7], extended=False),
            entry("u", "uniform_dist", x=["x"]),
            GAUSSIAN,
        ],
        [],
        lambda x, a: 0.3 * stats.truncnorm.pdf(x, -4 / a, 6 / a, 4, a) + 0.07,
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


@pytest.mark.parametrize(
    ("code", "at", "right"),
    [(0, -0.5, 7.0), (1, -0.5, 10 * 0.4**0.5), (2, -1.25, 2.0), (2, 0.5, 11.5), (4, 2, 14.4), (4, -2, 1.6)],
)
def test_interpolation0d(code, at, right):
    function = entry("f", "interpolation0d", nom=10, low=[4], high=[12], vars=["t"], interpolationCodes=[code])
    document = of_counts(entry("f", "custom"), functions=[function], values={"t": 0})
    yields = templfit.load(document).model().yields({"t": at, "a": 1})["sr"]
    assert yields == pytest.approx(SIGNAL + right * BACKGROUND)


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
    assert set(templfit.fit(templfit.load(document).model()).values) == {"a", "k"}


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


def with_data(document, **keys):
    return document | {"data": [document["data"][0] | keys]}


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
        (of_counts(extras=[]), "unknown key 'extras'"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(document, cause):
    with pytest.raises(InputError, match=cause):
        templfit.load(document)
