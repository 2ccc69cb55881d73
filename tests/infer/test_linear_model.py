"""Every number of each measurement, in a model that is linear least squares."""

import csv

import numpy as np
import pytest
from models import MU, model_of
from scipy import linalg, stats

import templfit
from validation.random_models import modifier, sample, workspace

NAMES = ["mu", "k", "a", "b", "c"]
START = np.array([1.0, 1.0, 1.2, 0.9, 1.1])
# Each parameter scales one sample, which is a column here. The first two bins are one channel, and so on.
DESIGN = np.array(
    [[10, 20, 8, 3, 1], [25, 10, 2, 9, 4], [15, 12, 6, 1, 7], [4, 30, 1, 5, 2], [0, 50, 7, 2, 3], [0, 40, 1, 8, 9.0]]
)
DATA = np.array([66, 83, 70, 55, 76, 80.0])
ERRORS = np.array([3, 4, 2.5, 5, 2, 3.5])
CHANNELS = {"one": slice(0, 2), "two": slice(2, 4), "control": slice(4, 6)}
WIDTHS = np.array([0.3, 0.2, 0.4])  # of the constraints on a, b and c
PRIOR = np.outer(WIDTHS, WIDTHS) * [[1, 0, 0], [0, 1, 0.6], [0, 0.6, 1]]
PENALTY = linalg.block_diag(np.zeros((2, 2)), np.linalg.inv(PRIOR))


def document():
    channels = {}
    for channel, bins in CHANNELS.items():
        columns = [(name, column) for name, column in zip(NAMES, DESIGN[bins].T, strict=True) if column.any()]
        channels[channel] = DATA[bins], *(sample(name, y, modifier(name, "normfactor")) for name, y in columns)
    settings = [{"name": name, "inits": [x], "bounds": [[-20, 20]]} for name, x in zip(NAMES, START, strict=True)]
    for setting, width in zip(settings[2:], WIDTHS, strict=True):
        setting.update(constraint="gaussian", sigmas=[width])
    built = workspace(channels, settings, version="templfit-1")
    built["measurements"][0]["config"]["correlations"] = [
        {"parameters": ["b", "c"], "correlation": [[1, 0.6], [0.6, 1]]}
    ]
    for observation in built["observations"]:
        observation["errors"] = ERRORS[CHANNELS[observation["name"]]].tolist()
    return built


def least_squares(design=DESIGN, bins=slice(None)):
    """The best values, their covariance and the chi-square. Further columns of the design are free parameters."""
    extra = design.shape[1] - len(NAMES)
    penalty = np.pad(PENALTY, (0, extra))
    start = np.pad(START, (0, extra))
    scaled = (design / ERRORS[:, None])[bins]
    residuals = (DATA / ERRORS)[bins] - scaled @ start
    covariance = np.linalg.pinv(scaled.T @ scaled + penalty)
    step = covariance @ scaled.T @ residuals
    return start + step, covariance, np.square(residuals - scaled @ step).sum() + step @ penalty @ step


BEST, COVARIANCE, CHI_SQUARE = least_squares()
SIGMAS = np.sqrt(COVARIANCE.diagonal())


@pytest.fixture(scope="module")
def model():
    return model_of(document())


def test_a_fit_and_its_file_hold_the_whole_covariance(model, tmp_path):
    fitted = templfit.fit(model)
    fitted.save(tmp_path / "fit.json")
    constant = 2 * np.log(ERRORS).sum() + np.log(np.linalg.det(PRIOR)) + 9 * np.log(2 * np.pi)
    for fit in (fitted, templfit.load_result(tmp_path / "fit.json")):
        assert [fit.values[name] for name in NAMES] == pytest.approx(BEST)
        assert [fit.errors[name] for name in NAMES] == pytest.approx(SIGMAS)
        assert fit.covariance.of(NAMES) == pytest.approx(COVARIANCE)
        assert fit.correlation.of(NAMES) == pytest.approx(COVARIANCE / np.outer(SIGMAS, SIGMAS))
        assert [fit.covariance["k"][name] for name in NAMES] == pytest.approx(COVARIANCE[1])
        assert np.array([fit.prefit[name] for name in "abc"]) == pytest.approx(np.column_stack([START[2:], WIDTHS]))
        assert fit.twice_nll == pytest.approx(CHI_SQUARE + constant)
        assert (set(fit.prefit), fit.other_minimum, fit.covariance.shape) == (set("abc"), None, (5, 5))
        assert 0 <= fit.distance < 1e-6
        order = [NAMES.index(label) for label in fit.covariance.labels]
        assert np.array(fit.values) == pytest.approx(BEST[order])
        assert fit.covariance[1:3, 4] == pytest.approx(COVARIANCE[order[1:3], order[4]])


def test_fixed_parameters_have_no_covariance_and_those_at_a_bound_an_unknown_one(model):
    fitted = templfit.fit(model, fixed=["a"], bounds={"k": (-5, 1)})
    free = [0, 3, 4]
    wanted = np.zeros((5, 5))
    wanted[np.ix_(free, free)] = np.linalg.inv(np.linalg.inv(COVARIANCE)[np.ix_(free, free)])
    wanted[1] = wanted[:, 1] = np.nan
    for fit in (fitted, type(fitted).from_dict(fitted.to_dict())):
        assert (fit.at_bound, fit.fixed) == (("k",), ("a",))
        np.testing.assert_allclose(fit.covariance.of(NAMES), wanted, rtol=1e-6)
        assert fit.correlation["a", "mu"] == 0
        derived = templfit.propagate(fit, {"known": "2 * mu + a", "unknown": "mu + k"})
        np.testing.assert_allclose(derived.covariance, [[4 * wanted[0, 0], np.nan], [np.nan, np.nan]], rtol=1e-6)


def test_a_large_fit_saves_the_covariance_of_what_is_most_correlated_with_the_poi(model, monkeypatch):
    monkeypatch.setattr("templfit.infer.fit.MOST_SAVED_COVARIANCE", 4)
    monkeypatch.setattr("templfit.infer.fit._FEWEST_SAVED_COVARIANCE", 3)
    monkeypatch.setattr("templfit.infer.covariance._COLUMNS", 2)
    loaded = templfit.FitResult.from_dict(templfit.fit(model).to_dict())
    order = np.argsort(-np.abs(COVARIANCE[0] / SIGMAS))
    kept = order[:3]
    assert loaded.covariance.of([NAMES[k] for k in kept]) == pytest.approx(COVARIANCE[np.ix_(kept, kept)])
    with pytest.raises(templfit.InputError, match="no covariance"):
        loaded.covariance["mu", NAMES[order[3]]]


def test_intervals_and_errors_of_parameters_and_formulas(model):
    derived = {"sum": "mu + 2 * k - c"}
    slopes = np.vstack([np.eye(5), [1, 2, 0, 0, -1]])
    errors = np.sqrt((slopes @ COVARIANCE @ slopes.T).diagonal())
    result = templfit.interval(model, "*", cl=0.9, derived=derived)
    for name, best, error in zip([*NAMES, "sum"], slopes @ BEST, errors, strict=True):
        assert [result.best[name], result.errors[name]] == pytest.approx([best, error])
        assert result.intervals[name] == pytest.approx(stats.norm.interval(0.9, best, error), abs=1e-4)
    assert not result.open_ends
    assert templfit.propagate(templfit.fit(model), derived).errors["sum"] == pytest.approx(errors[-1])
    cut = templfit.interval(model, bounds={"mu": (0, BEST[0] + SIGMAS[0] / 2)}, derived={"less": "-mu"})
    assert cut.intervals["less"] == pytest.approx(-BEST[0] + SIGMAS[0] * np.array([-0.5, 1]), abs=1e-4)
    assert dict(cut.open_ends) == {"less": ("low",)}


def test_a_scan_reaches_three_sigma_and_saves_its_crossings(model):
    result = templfit.scan(model, points=7)
    steps = np.arange(-3, 4)
    assert result.axes[0] == pytest.approx(BEST[0] + steps * SIGMAS[0], abs=1e-4)
    assert result.twice_delta_nll == pytest.approx(steps**2, abs=1e-3)
    assert (result.best["mu"], result.failures) == pytest.approx((BEST[0], 0))
    saved = templfit.scan(model, points=12).to_dict()["contours"]
    for key, cl in (("0.6827", 0.682689), ("0.95", 0.95)):
        assert saved[key][0] == pytest.approx(stats.norm.interval(cl, BEST[0], SIGMAS[0]), abs=1e-4)


@pytest.mark.parametrize("derived", [None, {"sum": "mu + 2 * k"}])
def test_a_scan_of_two_quantities_is_their_ellipse(model, derived):
    slopes = np.array([[0, 0, 1, 0, 0], [1, 2 if derived else 0, 0, 0, 0]])
    result = templfit.scan(model, ["a"] if derived else ["a", "mu"], derived=derived, points=13, workers=1)
    precision = np.linalg.inv(slopes @ COVARIANCE @ slopes.T)

    def rise(points):
        offsets = points - slopes @ BEST
        return np.vecdot(offsets @ precision, offsets)

    grid = np.stack(np.meshgrid(*result.axes, indexing="ij"), axis=-1)
    assert result.twice_delta_nll == pytest.approx(rise(grid), abs=1e-3)
    assert list(result.best.values()) == pytest.approx(slopes @ BEST)
    (contour,) = result.contours(0.9)
    assert rise(contour) == pytest.approx(stats.chi2.ppf(0.9, 2), abs=0.15)


def variance_of_poi_without(fixed):
    free = [k for k in range(5) if NAMES[k] not in fixed]
    return np.linalg.inv(np.linalg.inv(COVARIANCE)[np.ix_(free, free)])[0, 0]


@pytest.mark.parametrize(
    ("options", "shifts"),
    [
        ({}, SIGMAS[1:]),
        ({"method": "covariance"}, SIGMAS[1:]),
        ({"shift": "interval"}, SIGMAS[1:]),
        ({"shift": "prefit"}, WIDTHS),
    ],
)
def test_impacts_are_ranked_and_have_pulls_and_groups(model, options, shifts, monkeypatch):
    monkeypatch.setattr("templfit.infer.impact_refits._TASK", 3)
    result = templfit.impacts(model, groups={"some": ["mu", "k", "b"]}, workers=1, **options)
    moved = np.arange(5)[-len(shifts) :]
    changes = COVARIANCE[0, moved] / SIGMAS[moved] ** 2 * shifts
    widths = np.array([np.nan, np.nan, *WIDTHS])
    table = np.column_stack([BEST, SIGMAS, (BEST - START) / widths, SIGMAS / widths])
    order = np.argsort(-np.abs(changes))
    assert [impact.name for impact in result.impacts] == [NAMES[k] for k in moved[order]]
    wanted = np.column_stack([changes, -changes, table[moved]])[order]
    np.testing.assert_allclose([impact[1:] for impact in result.impacts], wanted, rtol=1e-4)
    statistical = variance_of_poi_without("abc")
    assert [result.poi_value, result.poi_error] == pytest.approx([BEST[0], SIGMAS[0]])
    assert [result.statistical**2, result.systematic**2] == pytest.approx([statistical, SIGMAS[0] ** 2 - statistical])
    assert result.groups["some"] ** 2 == pytest.approx(SIGMAS[0] ** 2 - variance_of_poi_without("kb"))


def test_global_impacts_follow_the_correlated_auxiliary_data(model):
    result = templfit.impacts(model, method="global", groups={"pair": ["b", "c"], "half": ["a", "b"]})
    slopes = (COVARIANCE @ PENALTY)[0, 2:]  # of the best POI in the centres of the constraints
    assert {impact.name: impact.up for impact in result.impacts} == pytest.approx(
        dict(zip("abc", slopes * WIDTHS, strict=True))
    )
    spreads = {"pair": slopes * [0, 1, 1], "half": slopes * [1, 1, 0]}
    assert {name: result.groups[name] ** 2 for name in spreads} == pytest.approx(
        {name: part @ PRIOR @ part for name, part in spreads.items()}
    )
    assert result.systematic**2 == pytest.approx(slopes @ PRIOR @ slopes)
    assert result.statistical == pytest.approx(np.linalg.norm(COVARIANCE[0] @ DESIGN.T / ERRORS))


@pytest.mark.parametrize(("mask", "used"), [((), [0, 1, 2, 3, 4, 5]), (["two", "one:0"], [1, 4, 5])])
def test_goodness_of_fit_and_its_parts(mask, used):
    result = templfit.gof(templfit.load(document()).model(mask=mask))
    best, _, chi_square = least_squares(bins=used)
    is_used = np.isin(np.arange(6), used)
    squares = np.where(is_used, np.square((DATA - DESIGN @ best) / ERRORS), 0)
    channels = {name: bins for name, bins in CHANNELS.items() if is_used[bins].any()}
    assert dict(result.channels) == pytest.approx({name: squares[bins].sum() for name, bins in channels.items()})
    assert dict(result.bins) == {name: is_used[bins].sum() for name, bins in channels.items()}
    assert [result.statistic, result.pearson, result.ndof] == pytest.approx([chi_square, chi_square, len(used) - 2])
    assert result.constraints == pytest.approx(chi_square - squares.sum())
    assert [result.p_value, result.pearson_p_value] == pytest.approx([stats.chi2.sf(chi_square, len(used) - 2)] * 2)


def test_every_number_of_the_compatibility_of_channels(model):
    design = np.column_stack([DESIGN, DESIGN[:, 0]])
    design[2:, 0] = 0
    design[:2, 5] = 0
    best, covariance, chi_square = least_squares(design)
    errors = np.sqrt(covariance.diagonal())
    result = templfit.compatibility(model)
    assert dict(result.values) == pytest.approx({"one": best[0], "two": best[5], "combined": BEST[0]})
    assert dict(result.errors) == pytest.approx({"one": errors[0], "two": errors[5], "combined": SIGMAS[0]})
    fall = CHI_SQUARE - chi_square
    assert [result.statistic, result.ndof, result.p_value] == pytest.approx([fall, 1, stats.chi2.sf(fall, 1)])


ROWS = {"a": [0, 0, 1, 0, 0], "pair": [0, 0, 0, 1, 1], "total background": [0, 1, 1, 1, 1], "total": [1, 1, 1, 1, 1]}


@pytest.mark.parametrize(("method", "rel"), [("linear", 1e-6), ("shifted", 1e-6), ("sampled", 0.02)])
@pytest.mark.parametrize("postfit", [True, False])
def test_the_yields_of_samples_groups_and_sums_by_bin_and_in_total(model, postfit, method, rel):
    result = templfit.yields(model, postfit=postfit, method=method, groups={"pair": ["b", "c"]}, samples=20_000)
    x = BEST if postfit else START
    covariance = COVARIANCE if postfit else np.linalg.pinv(PENALTY)
    for channel, bins in CHANNELS.items():
        assert result.channel(channel)["data"] == pytest.approx(DATA[bins])
        assert result.channel(channel)["data_errors"] == pytest.approx(ERRORS[bins])
        for name, holds in ROWS.items():
            slopes = np.vstack([DESIGN[bins], DESIGN[bins].sum(axis=0)]) * holds
            row = result.row(channel, name)
            assert [*row["values"], row["total"]] == pytest.approx(slopes @ x)
            errors = np.sqrt(np.vecdot(slopes @ covariance, slopes))
            assert [*row["errors"], row["total_error"]] == pytest.approx(errors, rel=rel)


def test_sampled_variances_have_no_bias_even_from_two_points():
    gaussian = {"name": "mu", "constraint": "gaussian", "sigmas": [0.1]}
    model = model_of(workspace({"sr": ([10], sample("s", [10], MU))}, [gaussian]))
    results = [templfit.yields(model, postfit=False, method="sampled", samples=2, seed=seed) for seed in range(200)]
    variances = [result.row("sr")["total_error"] ** 2 for result in results]
    assert np.mean(variances) == pytest.approx(1, abs=3 * (2 / 200) ** 0.5)


def test_histograms_and_tables_hold_the_yields(model):
    result = templfit.yields(model)
    variances = (DESIGN @ COVARIANCE @ DESIGN.T).diagonal()
    histogram = result.hist("two")
    assert [*histogram.values(), *histogram.variances()] == pytest.approx([*DESIGN[2:4] @ BEST, *variances[2:4]])
    assert list(histogram.axes[0].edges) == [0, 1, 2]
    assert result.hist("two", "data").values() == pytest.approx(DATA[2:4])

    def column(name, key, per_bin):
        rows = csv.DictReader(result.table("csv", per_bin=per_bin).splitlines())
        return [float(row[key]) for row in rows if row["name"] == name]

    assert column("total", "value", True) == pytest.approx(DESIGN @ BEST)
    assert column("total", "error", True) == pytest.approx(np.sqrt(variances))
    assert column("data", "value", True) == pytest.approx(DATA)
    assert column("data", "value", False) == pytest.approx(DATA.reshape(3, 2).sum(axis=1))
    assert column("a", "error", False) == pytest.approx(SIGMAS[2] * DESIGN[:, 2].reshape(3, 2).sum(axis=1))


def test_a_simplified_likelihood_holds_what_the_other_channels_say(model):
    result = templfit.simplify(model, ["one", "two"])
    best, covariance, _ = least_squares(bins=slice(4, 6))
    slopes = DESIGN[:4, 1:]
    mean = slopes @ best[1:]
    covariance = slopes @ covariance[1:, 1:] @ slopes.T
    assert [*result.observed, *result.signal] == pytest.approx([*DATA[:4], *DESIGN[:4, 0]])
    assert result.background == pytest.approx(mean, rel=1e-4)
    assert result.covariance == pytest.approx(covariance, rel=1e-3)

    # Its workspace, with each parameter at the centre of its constraint, predicts the same.
    settings = result.document["measurements"][0]["config"]["parameters"]
    centres = {setting["name"]: setting["auxdata"][0] for setting in settings}
    simple = result.workspace.model()
    assert simple.yields({**centres, "mu": 2})["simplified"] == pytest.approx(mean + 2 * DESIGN[:4, 0], rel=1e-4)
    before = templfit.yields(simple, postfit=False).row("simplified")
    wanted = [*covariance.diagonal(), covariance.sum()]
    assert np.square([*before["errors"], before["total_error"]]) == pytest.approx(wanted, rel=1e-3)
    for setting in settings:
        assert np.mean(setting["bounds"]) == 0
        assert np.max(setting["bounds"]) == pytest.approx(10 + abs(centres[setting["name"]]))

    observed = BEST[0] + SIGMAS[0] * stats.norm.isf(0.05 * stats.norm.cdf(BEST[0] / SIGMAS[0]))
    assert result.limits["full"] == pytest.approx([observed, SIGMAS[0] * stats.norm.isf(0.025)], rel=1e-4)


def test_a_survey_has_the_standard_results(model):
    survey = templfit.survey(model)
    results = survey.results
    assert not survey.failures
    assert results["fit"].values["mu"] == pytest.approx(BEST[0])
    assert results["pre-fit yields"].row("one")["values"] == pytest.approx(DESIGN[:2] @ START)
    assert results["post-fit yields"].row("one")["values"] == pytest.approx(DESIGN[:2] @ BEST)
    assert results["goodness of fit"].statistic == pytest.approx(CHI_SQUARE)
    assert results["impacts"].settings["method"] == "refit"
    assert results["scan"].twice_delta_nll[[0, -1]] == pytest.approx([9, 9], abs=1e-3)
    assert results["significance"].z == pytest.approx(BEST[0] / SIGMAS[0])
    assert results["limit"].expected[2] == pytest.approx(SIGMAS[0] * stats.norm.isf(0.025), rel=1e-4)
