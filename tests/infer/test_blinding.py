"""A blinded value follows from no output, and expected results include blinded channels."""

import json
import re

import numpy as np
import pytest
from models import MU, counting, counting_cls, counting_limit, deviance
from scipy import optimize, stats

import templfit
from templfit import plot
from templfit import unbinned as u
from templfit.cli import run
from validation.random_models import modifier, normsys, sample, workspace

NORM = modifier("k", "normfactor")
THEORY = normsys("theory", 1.1, 1 / 1.1)
LUMI = normsys("luminosity", 1.03, 1 / 1.03)
SQUARE = modifier("square", "formula", "mu**2 + 0.3*mu")
HIDDEN = 2.68516
BUMP = u.factory(
    [
        "x[0,10]",
        "Gaussian::sig(x,5,0.4)",
        "Exponential::bkg(x,c[-0.2,-2,1])",
        "SUM::model(nsig[100,0,1e6]*sig,nbkg[300,0,1e7]*bkg)",
    ]
)


def systematics(mu):
    """The counts are off the prediction only in the control region, whatever the signal is."""
    signal = np.array([40, 80])
    background = np.array([100, 50])
    channels = {
        "sr": (
            mu * signal + 1.1 * background,
            sample("s", signal, MU, THEORY, LUMI),
            sample("b", background, NORM, LUMI),
        ),
        "sr2": ([mu * 30 + 1.1 * 70], sample("s", [30], MU, THEORY, LUMI), sample("b", [70], NORM, LUMI)),
        "cr": ([5400, 5600], sample("b", [5000, 5000], NORM, LUMI)),
    }
    return workspace(channels)


def without_background(mu):
    return workspace({"sr": ([20 * mu], sample("s", [20], MU, THEORY))})


def quadratic(mu):
    count = 30 * (mu**2 + 0.3 * mu) + 50
    channels = {"sr": ([count], sample("s", [30], SQUARE, THEORY), sample("b", [50]))}
    return workspace(channels, [{"name": "mu", "inits": [1], "bounds": [[-10, 10]]}])


def numbers_in(item):
    if isinstance(item, dict):
        return numbers_in(list(item.values()))
    if isinstance(item, list):
        return [number for part in item for number in numbers_in(part)]
    return [item] if isinstance(item, float) else []


def saved_numbers(result):
    return np.array(numbers_in(json.loads(json.dumps(result.to_dict()))))


def gives_away(numbers, secrets):
    """Whether a number, a product, a ratio or a difference in quadrature is one of the secrets."""
    n = np.abs([0, 1, *numbers])
    ratios = n[:, None] / n[n > 0]
    guesses = np.hstack([np.outer(n, n), ratios, np.sqrt(np.abs(n[:, None] ** 2 - n**2))])
    return any(np.isclose(guesses, secret, rtol=2e-5).any() for secret in secrets)


VERBS = {
    "fit": templfit.fit,
    "statistical fit": lambda model: templfit.fit(model, fixed=["theory"]),
    "interval": lambda model: templfit.interval(model, ["mu", "theory"]),
    "scan": lambda model: templfit.scan(model, points=5, workers=1),
    "refit impacts": templfit.impacts,
    "global impacts": lambda model: templfit.impacts(model, method="global", groups={"all": ["theory"]}),
}


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("document", [systematics, without_background, quadratic])
def test_no_saved_number_depends_on_a_blinded_value(document, verb):
    first, second = (VERBS[verb](templfit.load(document(mu)).model(blind="mu")) for mu in (HIDDEN, 0.6))
    assert first.warnings == second.warnings
    assert saved_numbers(first) == pytest.approx(saved_numbers(second), rel=1e-4, abs=1e-5)
    assert not gives_away(saved_numbers(first), [HIDDEN, HIDDEN * np.log(1.1)])


@pytest.mark.parametrize("verb", ["fit", "refit impacts"])
def test_the_search_finds_a_value_that_is_not_blinded(verb):
    result = VERBS[verb](templfit.load(systematics(HIDDEN)).model())
    assert gives_away(saved_numbers(result), [HIDDEN])


def test_errors_and_impacts_are_those_at_the_initial_value():
    model = templfit.load(without_background(HIDDEN)).model(blind="mu")
    fit = templfit.fit(model)
    assert fit.errors["mu"] == pytest.approx(np.hypot(20**-0.5, np.log(1.1)), rel=1e-4)
    assert np.isnan(fit.twice_nll)
    assert templfit.impacts(model)["theory"].down == pytest.approx(0.1, rel=1e-4)


def test_pulls_are_those_of_the_real_data():
    channels = {
        "sr": ([150], sample("s", [10], MU), sample("b", [50], THEORY)),
        "cr": ([130], sample("b", [100], THEORY)),
    }
    model = templfit.load(workspace(channels)).model(blind="mu")
    pull = optimize.minimize_scalar(lambda t: deviance(100 * 1.1**t, 130) + t**2)
    assert templfit.impacts(model)["theory"].pull == pytest.approx(pull.x, rel=1e-5)
    assert templfit.fit(model).values["theory"] == pytest.approx(pull.x, rel=1e-5)
    assert templfit.fit(model).prefit["theory"] == (0, 1)
    assert templfit.gof(model).statistic == pytest.approx(pull.fun)


def test_post_fit_asimov_data_do_not_absorb_a_blinded_signal():
    model = templfit.load(systematics(HIDDEN)).model(blind="mu")
    assert templfit.asimov(model, {"mu": 0}, postfit=True)["sr"] == pytest.approx([110, 55], rel=1e-5)


def test_compatibility_and_goodness_of_fit_do_not_depend_on_a_blinded_value():
    models = [templfit.load(systematics(mu)).model(blind="mu") for mu in (HIDDEN, 0.6)]
    for verb in (templfit.compatibility, templfit.gof):
        first, second = map(verb, models)
        assert first.warnings == second.warnings
        assert saved_numbers(first) == pytest.approx(saved_numbers(second), rel=1e-4, abs=1e-4)


def test_data_are_withheld_where_a_blinded_parameter_acts():
    model = templfit.load(systematics(HIDDEN)).model(blind="mu")
    channels = templfit.yields(model, postfit=False).to_dict()["channels"]
    assert [channel["data"] for channel in channels] == [[None, None], [None], [5400, 5600]]
    with pytest.raises(templfit.InputError, match="blinded"):
        model.twice_nll({"mu": 0})


def test_a_wall_is_not_named():
    result = templfit.fit(templfit.load(counting(0, 10, 7)).model(blind="mu"))
    assert not result.at_wall
    assert "zero" not in str(result)


def test_a_factor_that_the_data_cannot_tell_from_a_blinded_one_is_blinded():
    document = workspace({"sr": ([90], sample("s", [10], MU, NORM))})
    assert np.isnan(templfit.fit(templfit.load(document).model(blind="mu")).values["k"])


def test_yields_that_add_up_to_the_number_of_events_are_blinded_together():
    events = BUMP.pdf("model", "x").sample(values={"nsig": 250, "nbkg": 700}, seed=1)["x"]
    built = BUMP.workspace("model", events)
    result = templfit.fit(built.model(blind="nsig"))
    assert set(result.blinded) == {"nsig", "nbkg"}
    assert result.values["c"] == pytest.approx(templfit.fit(built.model()).values["c"], rel=1e-5)
    assert result.covariance.block(*[result.values.names.positions(["nsig", "nbkg"])] * 2).sum() == pytest.approx(
        len(events), rel=1e-4
    )


def search(count):
    """The control region makes the background 60 rather than 50, with an error that is far too small to matter."""
    channels = {
        "sr": ([count], sample("s", [10], MU), sample("b", [50], NORM)),
        "cr": ([1.2e8], sample("b", [1e8], NORM)),
    }
    return workspace(channels)


@pytest.mark.parametrize("blind", ["sr", "sr:0", ["sr", "mu"]])
def test_expected_results_include_blinded_bins(blind):
    model = templfit.load(search(500)).model(blind=blind)
    limit = templfit.upper_limit(model, points=4)
    test = templfit.hypotest(model, 1.5)
    discovery = templfit.significance(model)
    assert limit.expected[2] == pytest.approx(counting_limit(60, 10, 60), rel=1e-4)
    assert test.cls_expected[2] == pytest.approx(counting_cls(1.5, 60, 10, 60), rel=1e-4)
    assert discovery.z_expected == pytest.approx(deviance(60, 70) ** 0.5, rel=1e-4)
    assert np.isnan([limit.observed, test.cls, test.clsb, test.clb, test.q, discovery.z, discovery.p0]).all()
    assert np.isnan([row[0] for row in limit.curves]).all()
    assert not limit.excluded
    for result in (limit, test, discovery):
        assert "observed" not in str(result)
        assert "nan" not in str(result)


def test_a_model_with_nothing_but_blinded_bins_has_an_expected_limit():
    model = templfit.load(counting(99, 10, 50)).model(blind="sr")
    assert templfit.upper_limit(model).expected[2] == pytest.approx(counting_limit(50, 10, 50), rel=1e-4)


def test_a_mask_still_leaves_its_bins_out_of_both_limits():
    document = workspace({name: ([50], sample("s", [10], MU), sample("b", [50])) for name in "abc"})
    masked = templfit.upper_limit(templfit.load(document).model(mask=["a", "b"]))
    assert (masked.observed, masked.expected[2]) == pytest.approx([counting_limit(50, 10, 50)] * 2, rel=1e-4)
    both = templfit.upper_limit(templfit.load(document).model(mask="a", blind="b"))
    assert both.expected[2] == pytest.approx(counting_limit(100, 20, 100), rel=1e-4)


@pytest.mark.parametrize("ensemble", ["frequentist", "hybrid"])
def test_toys_give_expected_results_with_blinded_bins(ensemble):
    model = templfit.load(counting(99, 10, 50)).model(blind="sr")
    test = templfit.hypotest(model, toys=4000, ensemble=ensemble, workers=1)
    discovery = templfit.significance(model, toys=4000, ensemble=ensemble, workers=1)
    assert test.cls_expected[2] == pytest.approx(stats.poisson.cdf(50, 60) / stats.poisson.cdf(50, 50), abs=0.04)
    assert discovery.p0_expected == pytest.approx(stats.poisson.sf(59, 50), abs=0.015)
    assert np.isnan([test.cls, test.q, discovery.z, discovery.p0]).all()


def test_the_command_gives_null_for_the_observed_limit(tmp_path, capsys):
    path = tmp_path / "search.json"
    path.write_text(json.dumps(search(500)))
    assert run(["limit", str(path), "--blind", "sr"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["observed"] is None
    assert printed["expected"][2] == pytest.approx(counting_limit(60, 10, 60), rel=1e-4)


def test_a_pre_fit_projection_has_no_data_beside_a_blinded_signal():
    model = BUMP.workspace("model", BUMP.pdf("model", "x").sample(seed=1)["x"]).model(blind="nsig")
    (panel,) = templfit.project(model, postfit=False).panels
    assert np.isnan([panel["data"], panel["data_variances"]]).all()
    assert panel["expected"].sum() == pytest.approx(400)


def test_the_report_is_the_same_for_any_blinded_value():
    def page(mu):
        model = templfit.load(without_background(mu)).model(blind="mu")
        text = templfit.report.html(templfit.survey(model), workers=1)
        return re.findall(r"\d+\.\d{2,}", re.sub(r'src="[^"]*"|<footer>.*', "", text))

    assert page(HIDDEN) == page(0.6)


def test_weights_raise_the_blinded_errors():
    events = np.random.default_rng(1).normal(2, 1, 400)
    weights = np.tile([1.0, 3.0], 200)
    pdf = u.Gaussian(u.Observable("x", -10, 10), u.Parameter("m", 0.5, -3, 3), 1.0)
    result = templfit.fit(pdf.workspace({"x": events, "w": weights}, weight="w").model(blind="m"))
    assert result.errors["m"] == pytest.approx(np.linalg.norm(weights) / weights.sum(), rel=1e-4)


def test_sweights_are_refused_whichever_fit_is_given():
    model = BUMP.workspace("model", BUMP.pdf("model", "x").sample(seed=1)["x"]).model(blind="nsig")
    with pytest.raises(templfit.InputError, match="blinded"):
        u.sweights(model, templfit.fit(model, data=templfit.asimov(model)))


def test_toy_limits_and_merged_shards_have_no_observed_result():
    model = templfit.load(counting(99, 10, 50)).model(blind="sr")
    options = {"toys": 1000, "values": [0.5, 1, 1.5, 2, 3, 4], "workers": 1}
    whole = templfit.upper_limit(model, **options)
    merged = templfit.merge([templfit.upper_limit(model, shard=(k, 2), **options) for k in (1, 2)])
    for result in (whole, merged):
        assert result.expected[2] == pytest.approx(counting_limit(50, 10, 50), rel=0.12)
        assert np.isnan(result.observed)
        assert not result.failures
        assert not result.excluded
        assert "observed" not in str(result)


def test_patchsets_and_figures_show_only_what_is_expected():
    background = templfit.load(workspace({"sr": ([99], sample("b", [50]))}))
    signals = {
        f"s{a}_{b}": ([a, b], [{"op": "add", "path": "/channels/0/samples/0", "value": sample("s", [a + b], MU)}])
        for a in (5, 15)
        for b in (1, 9)
    }
    patchset = templfit.PatchSet.create(background, signals, labels=["a", "b"])
    result = templfit.scan_patchset(background, patchset, "limit", blind=["sr"], workers=1)
    assert result.points[0]["observed"] is None
    assert result.points[0]["expected"][2] == pytest.approx(counting_limit(50, 6, 50), rel=1e-4)
    assert "observed" not in str(result)
    model = templfit.load(search(500)).model(blind="sr")
    tests = [templfit.upper_limit(model), templfit.upper_limit(model, points=5), templfit.hypotest(model)]
    for shown in (result, *tests, templfit.significance(model)):
        (ax,) = plot.draw(shown).axes
        assert "Observed" not in ax.get_legend_handles_labels()[1]
        assert "nan" not in ax.get_title("left")


def test_the_pull_of_a_signal_shape_is_withheld():
    """It is the POI times a sum of the residuals, which the factors on the background's bins give away."""
    shape = modifier("shape", "histosys", {"hi_data": [6, 22, 37], "lo_data": [4, 18, 43]})
    background = sample("b", [100, 60, 30], modifier("stat", "staterror", [5, 4, 3]))
    document = workspace({"sr": ([118, 115, 110], sample("s", [5, 20, 40], MU, shape), background)})
    result = templfit.fit(templfit.load(document).model(blind="mu"))
    assert np.isnan(result.values["shape"])
    assert np.isfinite(result.values["stat"]).all()


def test_a_scan_of_two_parameters_shifts_only_the_blinded_one():
    background = modifier("k", "normfactor")
    channels = {
        "sr": ([130], sample("s", [10], MU), sample("b", [50], background)),
        "cr": ([400], sample("b", [200], background)),
    }
    scanned = templfit.scan(templfit.load(workspace(channels)).model(blind="mu"), ["mu", "k"], points=3)
    assert dict(scanned.best) == pytest.approx({"mu": 0, "k": 400 / 200}, abs=1e-4)
