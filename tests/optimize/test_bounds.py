"""Bounds that the input does not state, flat priors in hybrid toys, and constraints of zero width."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import templfit
from templfit.infer.options import FitOptions
from templfit.infer.problem import Problem
from templfit.infer.toys.priors import draw_from_priors
from tests.models import MU, counting, deviance, model_of
from validation.random_models import histosys, modifier, normsys, sample, workspace

pytestmark = pytest.mark.filterwarnings("ignore::templfit.TemplfitWarning")

CARD = """imax 1
jmax 1
kmax *
bin sr
observation {count}
bin sr sr
process sig bkg
process 0 1
rate 5 {background}
{lines}
"""
FILES = {"templfit": "out.json", "pyhf": "out.json", "hs3": "out.json", "xml": "top.xml", "datacard": "card.txt"}
LUMI = modifier("lumi", "lumi")


def card(write, count, background, lines):
    return templfit.load(write("input.txt", CARD.format(count=count, background=background, lines=lines)))


def converted(source, to, folder, lossy=False):
    templfit.convert(source, folder / FILES[to], to=to, lossy=lossy)
    return templfit.load(folder / FILES[to])


def without_signal(source):
    return templfit.fit(source.model(), fixed={source.pois[0]: 0}).values


def lowest(function, low, high):
    return optimize.minimize_scalar(function, bounds=(low, high), method="bounded", options={"xatol": 1e-9}).x


def pulled(count):
    """A background of 1000 with a 2% normsys, and the pull that the count gives it."""
    document = counting(count, 5, 1000, normsys("theory", 1.02, 1 / 1.02))
    return document, lowest(lambda pull: deviance(1000 * 1.02**pull, count) + pull**2, -50, 50)


def test_on_off_significance_is_li_and_ma():
    count, background, error = 6, 0.06, 0.25
    off = (background / error) ** 2
    shared = (count + off) / (background + off)
    wanted = math.sqrt(deviance(shared * background, count) + deviance(shared * off, off))
    model = model_of(counting(count, 1.5, background, modifier("sideband", "shapesys", [error])))
    assert shared > 10
    assert templfit.significance(model).z == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("count", [300, 2000])
@pytest.mark.parametrize("to", FILES)
def test_a_systematic_passes_its_default_bound_in_every_format(count, to, tmp_path):
    document, wanted = pulled(count)
    again = converted(templfit.load(document), to, tmp_path, lossy=to == "datacard")
    assert abs(wanted) > 7
    assert without_signal(again)["theory"] == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("to", ["templfit", "pyhf", "hs3"])
@pytest.mark.parametrize(("count", "bound"), [(300, -5), (2000, 5)])
def test_a_stated_bound_holds(count, bound, to, tmp_path):
    document, _ = pulled(count)
    document["measurements"][0]["config"]["parameters"] = [{"name": "theory", "bounds": [[-5, 5]]}]
    assert without_signal(converted(templfit.load(document), to, tmp_path))["theory"] == bound


@pytest.mark.parametrize("to", ["xml", "hs3"])
def test_gammas_and_lumi_pass_the_bounds_of_histfactory(to, tmp_path):
    samples = sample("signal", [5], MU, LUMI), sample("background", [100], modifier("stat", "shapesys", [10]), LUMI)
    lumi = {"name": "lumi", "auxdata": [1], "sigmas": [1e-6]}
    again = converted(templfit.load(workspace({"sr": ([2500], *samples)}, [lumi])), to, tmp_path)
    assert without_signal(again)["stat[0]"] == pytest.approx((2500 + 100) / (100 + 100), rel=1e-5)
    assert again.declared.sets["lumi"].limits() == (0, math.inf)


@pytest.mark.parametrize("to", FILES)
def test_a_free_factor_keeps_its_default_range(to, tmp_path):
    source = templfit.load(counting(500, 5, 10, modifier("scale", "normfactor")))
    again = converted(source, to, tmp_path)
    assert without_signal(again)["scale"] == pytest.approx(50, rel=1e-5)
    assert templfit.fit(again.model(), fixed={"scale": 1}).values["mu"] == pytest.approx(98, rel=1e-5)
    assert again.declared.sets["scale"].limits()[0] == 0


def test_unstated_ranges_are_not_written_to_pyhf(tmp_path):
    from_hs3 = converted(templfit.load(pulled(300)[0]), "hs3", tmp_path)
    document = templfit.convert(from_hs3, to="pyhf")
    settings = {setting["name"]: setting for setting in document["measurements"][0]["config"]["parameters"]}
    assert document["version"] == "1.0.0"
    assert "bounds" not in settings["theory"]


CARD_LINES = {
    "lnN": ("x lnN - 1.02", lambda x: 1000 * 1.02**x, lambda x: x**2, -50),
    "trG": ("x trG - 0.02", lambda x: 1000 * (1 + 0.02 * x), lambda x: x**2, -49),
    "gmN": ("x gmN 1000 - 1", lambda x: x, lambda x: deviance(x, 1000), 1),
    "gmM": ("x gmM - 0.02", lambda x: 1000 * x, lambda x: deviance(2500 * x, 2499), 0.01),
    "param": ("x param 1 0.02\nx rateParam sr bkg 1", lambda x: 1000 * x, lambda x: ((x - 1) / 0.02) ** 2, 0.01),
}


@pytest.mark.parametrize("count", [300, 2000])
@pytest.mark.parametrize("kind", CARD_LINES)
def test_the_implicit_ranges_of_a_card_give_way(kind, count, write, tmp_path):
    lines, background, constraint, low = CARD_LINES[kind]
    wanted = lowest(lambda x: deviance(background(x), count) + constraint(x), low, 3000 if kind == "gmN" else 50)
    source = card(write, count, 1000, lines)
    for each in (source, converted(source, "datacard", tmp_path)):
        assert without_signal(each)["x"] == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize(
    ("lines", "limits"),
    [
        ("x lnU - 2", (-1, 1)),
        ("x unif -2 3 - 0.1", (-2, 3)),
        ("x trG - 0.5", (-2, math.inf)),
        ("x gmN 20 - 0.5", (0, math.inf)),
        ("x param 1 0.1\nx rateParam sr bkg 1", (0, math.inf)),
        ("x param 1 0.1 [0.6,1.4]\nx rateParam sr bkg 1", (0.6, 1.4)),
        ("x param 1 0.1\nf rateParam sr bkg exp(@0) x", (-math.inf, math.inf)),
        ("x rateParam sr bkg 1", (-math.inf, math.inf)),
    ],
)
def test_bounds_that_have_a_meaning_stay(lines, limits, write, tmp_path):
    source = card(write, 10, 10, lines)
    for each in (source, converted(source, "datacard", tmp_path)):
        assert each.declared.sets["x"].limits() == limits


@pytest.mark.parametrize(
    ("steps", "limits"),
    [
        ({"bounds": [[-2, 3]]}, (-2, 3)),
        ({"bounds/0/1": 3}, (-math.inf, 3)),
        ({"bounds": [[-2, 3]], "open_above": True}, (-2, math.inf)),
    ],
)
def test_patched_bounds_are_stated(steps, limits, write):
    source = card(write, 10, 10, "x lnN - 1.1")
    patch = [{"op": "replace", "path": f"/parameters/1/{key}", "value": value} for key, value in steps.items()]
    assert templfit.load(source, patches=[patch]).declared.sets["x"].limits() == limits
    assert source.parameter_settings[1].open_above


@pytest.mark.parametrize("count", [100, 3000])
def test_mc_statistics_pass_seven_sigma(count):
    document = workspace({"sr": ([count], sample("signal", [5], MU), sample("background", [1000], errors=[20]))})
    document["channels"][0]["auto_mc_stats"] = {"threshold": 10}
    wanted = lowest(lambda pull: deviance(1000 + 20 * pull, count) + pull**2, -49, 50)
    assert without_signal(templfit.load(document))["prop_binsr_bin0"] == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("setting", "limits"),
    [
        ({"bounds": [[-4, 4]], "open_below": True, "open_above": True}, (-math.inf, math.inf)),
        ({"bounds": [[-2, 4]], "open_above": True}, (-2, math.inf)),
        ({"bounds": [[-3, 3]]}, (-3, 3)),
    ],
)
def test_a_combination_keeps_the_stated_bounds_only(setting, limits, order, write):
    other = counting(10, 5, 10, histosys("x", [11], [9]), settings=[{"name": "x", **setting}])
    other["channels"][0]["name"] = other["observations"][0]["name"] = "other"
    combined = templfit.combine([card(write, 10, 10, "x lnN - 1.1"), templfit.load(other)][::order])
    assert combined.declared.sets["x"].limits() == limits


@pytest.mark.parametrize(
    ("lines", "background"),
    [("x lnU - 2", lambda t: 6 * 2**t), ("x unif -1 1 - 0.8", lambda t: 6 * (1 + 0.8 * t))],
)
def test_hybrid_toys_draw_a_flat_prior(lines, background, write):
    wanted = integrate.quad(lambda t: stats.poisson.sf(12, background(t)) / 2, -1, 1)[0]
    model = card(write, 13, 6, lines).model()
    found = templfit.significance(model, toys=10_000, ensemble="hybrid", test_stat="lep", workers=1)
    assert found.p0 == pytest.approx(wanted, abs=4 * math.sqrt(wanted / 10_000))


def prior_draws(model, name):
    problem = Problem(model, FitOptions())
    return draw_from_priors(problem, problem.start, np.random.default_rng(1), 4000)[:, model.parameters.position(name)]


def test_a_free_factor_has_no_prior(write):
    assert set(prior_draws(card(write, 13, 6, "x rateParam sr bkg 1 [0,3]\nx flatParam").model(), "x")) == {1}


def test_a_flat_prior_leaves_the_likelihood_alone():
    free, flat = (
        model_of(counting(13, 5, 6, modifier("x", "normfactor"), settings=[{"name": "x", "bounds": [[0, 3]], **keys}]))
        for keys in ({}, {"constraint": "uniform"})
    )
    assert flat.twice_nll({"x": 2}) == free.twice_nll({"x": 2})
    assert stats.kstest(prior_draws(flat, "x"), stats.uniform(0, 3).cdf).pvalue > 0.001


def test_a_flat_prior_needs_a_range():
    with pytest.raises(templfit.InputError, match="uniform constraint needs finite bounds"):
        templfit.load(counting(13, 5, 6, normsys("x", 1.1, 0.9), settings=[{"name": "x", "constraint": "uniform"}]))


@pytest.mark.parametrize(
    ("keys", "density"),
    [
        ({"constraint": "gaussian", "sigmas": [100]}, stats.norm(1, 100).pdf),
        ({"constraint": "gaussian", "auxdata": [0], "sigmas": [0.3]}, stats.norm(0, 0.3).pdf),
        (
            {"constraint": "gaussian", "sigmas": [2], "sigmas_low": [0.1]},
            lambda x: np.exp(-0.5 * ((x - 1) / np.where(x < 1, 0.1, 2)) ** 2),
        ),
        ({"constraint": "lognormal", "sigmas": [2]}, stats.lognorm(2).pdf),
        ({"constraint": "poisson", "auxdata": [3], "factors": [0.5]}, stats.gamma(4, scale=2).pdf),
    ],
)
def test_a_prior_is_cut_off_at_narrow_bounds(keys, density):
    setting = {"name": "x", "bounds": [[0.8, 1.5]], **keys}
    drawn = prior_draws(model_of(counting(13, 5, 6, modifier("x", "normfactor"), settings=[setting])), "x")
    grid = np.linspace(0.8, 1.5, 2001)
    below = integrate.cumulative_trapezoid(density(grid), grid, initial=0)
    assert stats.kstest(drawn, lambda x: np.interp(x, grid, below / below[-1])).pvalue > 0.001


def test_correlated_priors_are_cut_off_together():
    systematics = normsys("x", 1.1, 0.9), normsys("y", 1.1, 0.9)
    document = counting(13, 5, 6, *systematics, settings=[{"name": "x", "bounds": [[0, None]]}])
    document["measurements"][0]["config"]["correlations"] = [{"parameters": ["x", "y"], "correlation": 0.8}]
    assert prior_draws(model_of(document), "y").mean() == pytest.approx(0.8 * math.sqrt(2 / math.pi), abs=0.05)


@pytest.mark.parametrize("held", [{"fixed": True}, {"bounds": [[1, 1]]}])
@pytest.mark.parametrize(
    ("acting", "keys"),
    [
        (LUMI, {"auxdata": [1]}),
        (normsys("x", 1, 1), {}),
        (modifier("x", "staterror", [1]), {}),
        (modifier("x", "shapesys", [1]), {}),
        *((modifier("x", "normfactor"), {"constraint": kind}) for kind in ("gaussian", "lognormal", "gamma")),
    ],
)
def test_a_held_parameter_may_have_no_width(acting, keys, held):
    setting = {"name": acting["name"], "inits": [1], "sigmas": [0], **keys, **held}
    fit = templfit.fit(model_of(counting(16, 5, 6, acting, settings=[setting])))
    assert (fit.values["mu"], fit.errors["mu"]) == pytest.approx((2, 4 / 5), rel=1e-4)


def test_one_fixed_bin_may_have_no_width():
    samples = sample("signal", [5, 0], MU), sample("background", [6, 10], modifier("x", "staterror", [1, 1]))
    setting = {"name": "x", "sigmas": [0, 0.1], "fixed": [True, False]}
    fit = templfit.fit(model_of(workspace({"sr": ([16, 10], *samples)}, [setting])))
    assert (fit.values["mu"], fit.errors["x[1]"]) == pytest.approx((2, (100 + 10) ** -0.5), rel=1e-4)
    with pytest.raises(templfit.InputError, match="sigmas must be positive"):
        templfit.load(workspace({"sr": ([16, 10], *samples)}, [setting | {"fixed": [False, True]}]))


def test_a_frozen_param_may_have_no_width(write):
    lines = "x param 1 0\nf rateParam sr bkg @0 x"
    assert templfit.fit(card(write, 16, 6, f"{lines}\nnuisance edit freeze x").model()).values["r"] == pytest.approx(2)
    with pytest.raises(templfit.InputError, match="width of 'x' must be above 0"):
        card(write, 16, 6, lines)


def test_a_luminosity_without_an_error_is_constant_in_xml(tmp_path):
    top = tmp_path / "top.xml"
    templfit.convert(templfit.load(counting(16, 5, 6)), top, to="xml")
    top.write_text(top.read_text().replace('LumiRelErr="0.1"', 'LumiRelErr="0"').replace('Const="True"', ""))
    fit = templfit.fit(templfit.load(top).model())
    assert (fit.values["mu"], fit.errors["mu"]) == pytest.approx((2, 4 / 5), rel=1e-4)
