"""Yields in a window, pdfs from workspaces, trees, projections, goodness of fit and weighted contours."""

import json

import numpy as np
import pytest
from scipy import stats

import templfit
from templfit import unbinned as u
from templfit.cli import run

X = u.Observable("x", -10, 10)
Y = u.Observable("y", -8, 8)
MEAN = u.Parameter("mean", 0, -2, 2, label="Mean")
PEAK = u.Gaussian(X, MEAN, 1, name="peak")
YIELDS = [u.Parameter("nsig", 300, 0), u.Parameter("nbkg", 700, 0)]
SPECTRUM = u.Sum([PEAK, u.Uniform(X, name="flat")], YIELDS, name="model")
PLANE = u.Sum(
    [u.Product([PEAK, u.Gaussian(Y, 0, 1)], name="signal"), u.Product([u.Uniform(X), u.Uniform(Y)], name="background")],
    YIELDS,
    name="model",
)
EVENTS = PLANE.sample(seed=1)
ALONG_X = {"x": EVENTS["x"]}


def saved(workspace, folder):
    workspace.save(folder / "workspace.json")
    return str(folder / "workspace.json")


# Yields in a window


@pytest.mark.parametrize("weight", [None, 1 + EVENTS["y"] ** 2 / 50])
def test_yields_in_a_window_follow_from_the_covariance(weight):
    model = SPECTRUM.model(ALONG_X, weight=weight, poi="nsig")
    fit = templfit.fit(model)
    ends = np.array([-1, 2]) - fit.values["mean"]
    share = np.diff(stats.norm.cdf(ends))[0]
    slopes = {"nsig": share, "nbkg": 0.15, "mean": -fit.values["nsig"] * np.diff(stats.norm.pdf(ends))[0]}
    found = templfit.yields(model, ranges={"x": (-1, 2)})
    rows = {"peak": ["nsig", "mean"], "total background": ["nbkg"], "total": list(slopes)}
    for row, names in rows.items():
        variance = sum(slopes[a] * slopes[b] * fit.covariance[a, b] for a in names for b in names)
        value = sum(slopes[name] * fit.values[name] for name in names if name != "mean")
        assert found.row("model", row)["total"] == pytest.approx(value, rel=1e-8)
        assert found.row("model", row)["total_error"] == pytest.approx(variance**0.5, rel=1e-5)
    inside = (EVENTS["x"] >= -1) & (EVENTS["x"] <= 2)
    assert found.channel("model")["data"] == pytest.approx([inside.sum() if weight is None else weight[inside].sum()])


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_pdf_without_a_yield_extrapolates_like_one_with_a_free_yield(is_weighted):
    slope = u.Exponential(X, u.Parameter("c", -0.1, -1, 1))
    events = slope.sample(500, seed=2)
    options = {"ranges": {"x": [(-10, -6), (3, 10)]}, "weight": 1 + (events["x"] + 10) if is_weighted else None}
    with pytest.warns(templfit.InputWarning, match="outside the fit ranges"):
        models = [pdf.model(events, **options) for pdf in (slope, u.Extended(slope, u.Parameter("n", 500, 0)))]
        plain, extended = (templfit.yields(model, ranges={"x": (-6, 3)}) for model in models)
    for key in ("total", "total_error"):
        assert plain.row("data")[key] == pytest.approx(extended.row("data")[key], rel=1e-4)
    assert np.isnan(plain.channel("data")["data"]).all()


def test_a_window_of_bins_and_a_group_of_inner_terms():
    pair = u.Sum([PEAK, u.Gaussian(X, MEAN, 2, name="tail")], fractions=[0.75], name="signal")
    pdf = u.Sum([pair, u.Uniform(X)], YIELDS)
    wanted = 300 * 0.25 * (2 * stats.norm.cdf(1) - 1)
    found = templfit.yields(pdf.model(ALONG_X), ranges={"x": (-2, 2)}, groups={"wide": ["tail"]}, postfit=False)
    assert found.row("data", "wide")["total"] == pytest.approx(wanted, rel=1e-5)
    binned = SPECTRUM.model(ALONG_X, bins=20)
    row = templfit.yields(binned, ranges={"x": (-2, 3)}).row("model", "flat")
    fit = templfit.fit(binned)
    assert (row["total"], row["total_error"]) == pytest.approx((fit.values["nbkg"] / 4, fit.errors["nbkg"] / 4))
    with pytest.raises(templfit.InputError, match="bin edges"):
        templfit.yields(binned, ranges={"x": (-2, 2.5)})


def test_a_window_follows_the_choice_between_whole_sums():
    poor = u.Sum([u.Gaussian(X, 5, 1), u.Uniform(X)], YIELDS)
    rich = u.Sum([PEAK, u.Uniform(X), u.Gaussian(X, 5, 1)], [*YIELDS, 50])
    model = u.Envelope([poor, rich]).model(ALONG_X)
    fit = templfit.fit(model)
    assert fit.values["choice"] == 1
    wanted = fit.values["nsig"] + fit.values["nbkg"] + 50
    assert templfit.yields(model).row("data")["total"] == pytest.approx(wanted)


def test_blinding_holds_in_windows_projections_and_tests():
    workspace = SPECTRUM.workspace(ALONG_X)
    hidden = workspace.model(blind="nsig")
    for verb in (templfit.yields, templfit.gof):
        with pytest.raises(templfit.InputError, match="blinded"):
            verb(hidden)
    assert np.isnan(templfit.yields(hidden, postfit=False).channel("model")["data"]).all()
    shape = PEAK.workspace(ALONG_X).model(blind="peak")
    with pytest.raises(templfit.InputError, match="reveal their number"):
        templfit.yields(shape, postfit=False)
    assert templfit.project(shape, postfit=False).panels[0]["expected"].sum() == pytest.approx(1)


# The pdf of a workspace


@pytest.mark.parametrize("options", [{}, {"bins": 20}])
def test_a_saved_pdf_is_an_ordinary_one(tmp_path, options):
    width = u.Parameter("width", 1, 0.5, 2)
    other = u.Parameter("other", 3, 2, 5, sigma=0.2)
    shapes = [u.Gaussian(X, MEAN, (1.1 * width).named("wider"), name="peak"), u.Gaussian(X, MEAN, other * 3)]
    pdf = u.Sum(shapes, YIELDS)
    joint = u.MultivariateGaussian([MEAN, width], [0.1, 1], [[0.01, 0.005], [0.005, 0.01]])
    workspace = templfit.load(saved(pdf.workspace(ALONG_X, constraints=[joint], **options), tmp_path))
    again = workspace.pdf()
    assert again.density([0, 4]) == pytest.approx(pdf.density([0, 4]))
    assert again.sample(5)["x"].shape == (5,)
    assert again.variables["mean"].declaration["label"] == "Mean"
    first = templfit.fit(workspace.model())
    second = templfit.fit(again.model(ALONG_X, **options))
    assert second.twice_nll == pytest.approx(first.twice_nll, abs=1e-7)
    assert dict(second.errors) == pytest.approx(dict(first.errors), rel=1e-5)
    reused = u.Sum([workspace.pdf("peak"), u.Uniform(X)], YIELDS).model(ALONG_X)
    assert "wider" in reused.named_formulas


def test_several_channels_come_back_as_a_simultaneous_pdf():
    both = u.Simultaneous(u.Category("region", ["a", "b"]), {"a": SPECTRUM, "b": PEAK})
    workspace = both.workspace({"a": ALONG_X, "b": PEAK.sample(50)})
    again = workspace.pdf().model(workspace.events())
    assert templfit.fit(again).twice_nll == pytest.approx(templfit.fit(workspace.model()).twice_nll)
    assert workspace.tree().text().count("Gaussian") == both.tree().text().count("Gaussian") == 1
    with pytest.raises(templfit.InputError, match="did you mean 'peak'"):
        workspace.pdf("peek")


def test_the_modifiers_of_a_sample_go_into_its_yield():
    document = SPECTRUM.workspace(ALONG_X, bins=20).to_dict()
    factors = {"hi": 1.3, "lo": 0.9}
    document["channels"][0]["samples"][0]["modifiers"] = [
        {"name": "mu", "type": "normfactor", "data": None},
        {"name": "a", "type": "normsys", "data": factors},
        {"name": "b", "type": "normsys", "data": factors, "interpolation": "smoothlog"},
    ]
    pdf = templfit.load(document).pdf()
    found = templfit.yields(pdf.model(ALONG_X), postfit=False, start={"mu": 2, "a": 1, "b": -1})
    assert found.row("model", "peak")["total"] == pytest.approx(300 * 2 * 1.3 * 0.9)
    with pytest.raises(templfit.InputError, match="is a template"):
        templfit.load("examples/search.json").pdf()


# Trees


def test_a_tree_spells_out_a_shared_node_once(tmp_path, capsys):
    wanted = [
        "model: Sum(yields=[nsig, nbkg])",
        "|- peak: Gaussian(x=x, mean=mean, sigma=1)",
        "|  |- x: -10 to 10",
        "|  `- mean: 0 in [-2, 2]",
        "|- flat: Uniform(x=x)",
        "|  `- x (see above)",
        "|- nsig: 300 in [0, inf]",
        "`- nbkg: 700 in [0, inf]",
    ]
    assert str(SPECTRUM.tree()).splitlines() == wanted
    path = saved(SPECTRUM.workspace(ALONG_X), tmp_path)
    assert run(["inspect", path, "--tree"]) == 0
    assert [line[3:] for line in capsys.readouterr().out.splitlines()[1:]] == wanted
    boxes = [text.get_text() for text in templfit.plot.diagram(SPECTRUM.tree()).axes[0].texts]
    assert boxes.count("x") == 1


def test_a_long_chain_of_formulas_makes_short_lines():
    term = MEAN
    for step in range(1200):
        term = (term + 1).named(f"step{step}")
    lines = str(u.Gaussian(X, term, 1).tree()).splitlines()
    assert sum(": " in line and "step" in line for line in lines) == 1200
    assert max(map(len, lines)) < 120


# Projections


def test_a_pdf_alone_is_its_density():
    (panel,) = templfit.project(PEAK, ranges={"x": (-2, 3)}, start={"mean": 1}).panels
    assert panel["curve"] == pytest.approx(stats.norm.pdf(panel["x"], 1))
    (ax,) = templfit.plot.draw(PEAK).axes
    assert ax.get_ylabel() == "Probability density"


def test_uneven_bins_and_the_band_of_one_component():
    model = SPECTRUM.model(ALONG_X)
    fit = templfit.fit(model)
    edges = [-4, -1, 0, 0.5, 6]
    (panel,) = templfit.project(model, bins=edges, components="flat").panels
    assert panel["data"] == pytest.approx(np.histogram(EVENTS["x"], edges)[0])
    in_peak = fit.values["nsig"] * np.diff(stats.norm.cdf(edges, fit.values["mean"]))
    assert panel["expected"] == pytest.approx(in_peak + fit.values["nbkg"] * np.diff(edges) / 20)
    assert list(panel["components"]) == ["flat"]
    assert panel["component_errors"]["flat"] == pytest.approx(fit.errors["nbkg"] / 20)


def test_a_wide_bin_of_an_efficiency_expects_the_mean_over_its_events():
    pdf = u.Efficiency(0.5 + 0.04 * X, u.Category("cut", ["fail", "pass"]))
    model = pdf.model({"x": [-9, -8, -1, 4], "cut": [0, 1, 0, 1]}, conditional=["x"])
    (panel,) = templfit.project(model, bins=[-10, 0, 10], postfit=False).panels
    assert panel["expected"] == pytest.approx([0.5 - 0.04 * 6, 0.5 + 0.04 * 4])


def test_a_plane_integrates_a_conditional_product_over_its_bins():
    pdf = u.Product([u.Gaussian(X, MEAN + 0.5 * Y, 1), u.Gaussian(Y, 0, 1)], given=[[Y], []])
    edges = {"x": [-3, 0, 1, 4], "y": [-2, 0.5, 3]}
    result = templfit.project(pdf.model(EVENTS), plane=("x", "y"), bins=edges, postfit=False)
    (plane,) = result.planes
    normal = stats.multivariate_normal(cov=[[1.25, 0.5], [0.5, 1]])
    below = normal.cdf(np.stack(np.meshgrid(*edges.values(), indexing="ij"), axis=-1))
    assert plane["expected"] / len(EVENTS["x"]) == pytest.approx(np.diff(np.diff(below, axis=0)), abs=1e-4)
    assert plane["data"] == pytest.approx(np.histogram2d(EVENTS["x"], EVENTS["y"], list(edges.values()))[0])
    assert templfit.ProjectionResult.from_dict(json.loads(json.dumps(result.to_dict()))) == result
    assert [ax.get_title("left") for ax in templfit.plot.draw(result).axes[1:3]] == ["Start", "Pulls"]


def test_a_cut_on_the_likelihood_ratio_is_a_window_in_the_other_observable():
    reach = 1.5
    threshold = 1 / (0.3 + 0.7 / 16 / stats.norm.pdf(reach))
    (panel,) = templfit.project(PLANE.model(EVENTS), "x", ratio_above={"signal": threshold}, postfit=False).panels
    assert panel["data"].sum() == np.count_nonzero(np.abs(EVENTS["y"]) < reach)
    signal = 300 * (2 * stats.norm.cdf(reach) - 1) * stats.norm.pdf(panel["x"])
    assert panel["curve"] == pytest.approx(signal + 700 / 20 * 2 * reach / 16, rel=1e-3)


def test_the_commands_take_windows_edges_and_cuts(tmp_path, capsys):
    path = saved(PLANE.workspace(EVENTS), tmp_path)
    assert run(["yields", path, "--range", "x=-10,-5", "--range", "x=5,10", "--prefit"]) == 0
    assert json.loads(capsys.readouterr().out)["channels"][0]["rows"][-1]["total"] == pytest.approx(350, abs=1e-3)
    assert run(["project", path, "--plane", "x,y", "--bins", "x=-1,0,2", "--bins", "y=2", "--no-data"]) == 0
    (plane,) = json.loads(capsys.readouterr().out)["planes"]
    assert plane["edges"] == [[-1, 0, 2], [-8, 0, 8]]
    assert plane["data"] == [[None, None]] * 2
    assert run(["project", path, "--component", "sgnal"]) == 2
    assert "did you mean 'signal'" in capsys.readouterr().err


# Goodness of fit


def test_p_values_are_uniform_with_fitted_parameters():
    """Four parameters take four of ten degrees of freedom, so that a wrong count shows."""
    shapes = [
        u.Gaussian(item, u.Parameter(f"m{item}", 0, -3, 3), u.Parameter(f"s{item}", 1, 0.2, 4)) for item in (X, Y)
    ]
    pdf = u.Product(shapes)
    model = pdf.model(pdf.sample(110))
    p_values = [templfit.gof(model, data={"data": pdf.sample(110, seed=seed)}).p_value for seed in range(120)]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_the_test_sees_a_correlation_that_no_projection_shows():
    product = u.Product([PEAK, u.Gaussian(Y, 0, 1)])
    x, y = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 1000).T
    assert templfit.gof(product.model({"x": x, "y": y})).p_value < 1e-6
    assert templfit.gof(PEAK.model({"x": x, "y": y})).p_value > 0.01


def test_categories_are_tested_like_bins():
    side = u.Category("side", ["a", "b", "c"])
    counts = np.array([3050, 2950, 4100])
    pdf = u.Formula(u.formula("1 + k * (side == 2)", side, u.Parameter("k", 0.3, -1, 3)))
    found = templfit.gof(pdf.model({"side": np.repeat([0, 1, 2], counts)}))
    assert found.ndof == 1
    assert found.statistic == pytest.approx(stats.chisquare(counts[:2]).statistic, rel=1e-3)


def test_conditional_and_numerically_normalised_pdfs_pass_with_their_own_events():
    pdf = u.Gaussian(X, MEAN + Y, 1)
    given = u.Gaussian(Y, 0, 1).sample(600, seed=5)
    events = pdf.sample(given=given)
    assert templfit.gof(pdf.model(events, conditional=["y"])).p_value > 0.01
    assert templfit.gof(u.Gaussian(X, MEAN, 2**0.5 + 0 * Y).model(events, conditional=["y"])).p_value < 1e-9
    closed = templfit.gof(u.Product([PEAK, u.Gaussian(Y, 0, 1)]).model(events))
    numerical = templfit.gof(u.Formula(u.formula("exp(-((x - mean)^2 + y^2) / 2)", X, Y, MEAN)).model(events))
    assert numerical.statistic == pytest.approx(closed.statistic, rel=1e-3)


# Weighted contours


def test_weighted_scans_follow_the_covariance_of_the_weighted_means():
    """The likelihood of two Gaussian means is a parabola, whose true covariance has a closed form."""
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(2, 400))
    weights = 0.2 + (x + y) ** 2
    pdf = u.Product([PEAK, u.Gaussian(Y, u.Parameter("centre", 0, -2, 2), 1)])
    model = pdf.model({"x": x, "y": y}, weight=weights)
    best = np.average([x, y], axis=1, weights=weights)
    scores = (np.array([x, y]) - best[:, None]) * weights / weights.sum()
    covariance = scores @ scores.T
    found = templfit.scan(model, ["mean", "centre"], points=5, workers=1)
    distances = np.stack(np.meshgrid(*found.axes, indexing="ij"), axis=-1) - best
    wanted = np.vecdot(distances @ np.linalg.inv(covariance), distances)
    assert found.twice_delta_nll == pytest.approx(wanted, rel=1e-4, abs=1e-6)
    low, high = templfit.interval(model, derived={"gap": "mean - centre"}).intervals["gap"]
    assert (high - low) / 2 == pytest.approx(np.sqrt([1, -1] @ covariance @ [1, -1]), rel=1e-3)


def test_weights_widen_the_interval_of_a_parameter_at_its_bound():
    x = np.array([-1.001, 0.999] * 50)
    pdf = u.Gaussian(X, u.Parameter("mean", 1, 0, 2), 1)
    with pytest.warns(templfit.FitWarning, match="at a bound"):
        plain, weighted = (templfit.interval(pdf.model(x, weight=w), "mean") for w in (None, np.full(100, 4.0)))
    assert weighted.intervals["mean"] == pytest.approx(plain.intervals["mean"], rel=1e-3)
