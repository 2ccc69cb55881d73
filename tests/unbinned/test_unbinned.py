"""Unbinned fits, and all inference on them, against closed forms and direct sums."""

import json

import hist
import numpy as np
import pytest
import uproot
from scipy import optimize, stats

import templfit
from templfit import unbinned as u
from templfit.cli import run

BUMP = [
    "x[0,10]",
    "Gaussian::sig(x,mean[5,2,8],sigma[0.4])",
    "Exponential::bkg(x,c[-0.2,-2,1])",
    "SUM::model(nsig[100,0,1e6]*sig,nbkg[600,0,1e7]*bkg)",
]
SHAPES = u.factory(BUMP)
PDF = SHAPES.pdf("model", "x")
EVENTS = PDF.sample(seed=1)["x"]
X = u.Observable("x", 0, 10)


def intensity(x, mean, c, nsig, nbkg):
    signal = stats.truncnorm.pdf(x, -mean / 0.4, (10 - mean) / 0.4, mean, 0.4)
    return nsig * signal + nbkg * c * np.exp(c * x) / np.expm1(10 * c)


def direct_fit(nll, start):
    return optimize.minimize(nll, start, method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-10, "maxfev": 9000})


def bump_nll(events, mean, c, nsig, nbkg):
    return nsig + nbkg - np.log(intensity(events, mean, c, nsig, nbkg)).sum()


@pytest.mark.parametrize("count", [300, 50_000])
def test_a_gaussian_fit_has_the_closed_form(count):
    x = np.random.default_rng(2).normal(3, 2, count)
    fit = templfit.fit(u.factory("Gaussian::g(x[-40,40],m[-20,-30,30],s[0.1,0.01,9])").model("g", x))
    assert [fit.values["m"], fit.values["s"]] == pytest.approx([x.mean(), x.std()], abs=1e-6)
    assert [fit.errors["m"], fit.errors["s"]] == pytest.approx(x.std() / np.sqrt([count, 2 * count]), rel=1e-5)
    assert fit.twice_nll == pytest.approx(-2 * stats.norm.logpdf(x, x.mean(), x.std()).sum())


def test_the_three_declarations_are_one_model(write):
    mean, c = u.Parameter("mean", 5, 2, 8), u.Parameter("c", -0.2, -2, 1)
    objects = u.Sum(
        [u.Gaussian(X, mean, 0.4), u.Exponential(X, c)], [u.Parameter("nsig", 100, 0), u.Parameter("nbkg", 600, 0)]
    )
    write("events.csv", "x\n" + "\n".join(map(str, EVENTS)))
    document = objects.workspace(EVENTS).to_dict()
    del document["unbinned"][0]["events"]
    document["unbinned"][0]["source"] = {"file": "events.csv"}
    direct = direct_fit(lambda p: bump_nll(EVENTS, *p), [5, -0.2, 100, 600])
    for model in (
        objects.model(EVENTS),
        SHAPES.model("model", {"x": EVENTS}),
        templfit.load(write("w.json", document)).model(),
    ):
        fit = templfit.fit(model)
        assert [fit.values[name] for name in ("mean", "c", "nsig", "nbkg")] == pytest.approx(direct.x, rel=1e-5)
        assert fit.twice_nll == pytest.approx(2 * direct.fun)


def test_a_peak_far_from_its_start_is_found():
    events = PDF.sample(values={"mean": 7.5, "nsig": 60}, seed=4)
    fit = templfit.fit(u.factory([line.replace("mean[5", "mean[2.5") for line in BUMP]).model("model", events))
    assert fit.values["mean"] == pytest.approx(7.5, abs=0.3)


def test_significance_interval_and_expected_limit_match_direct_calculations():
    model, fixed = SHAPES.model("model", EVENTS, poi="nsig"), {"mean": 5}

    def profile(nsig, nll=lambda *p: bump_nll(EVENTS, 5, *p)):
        return direct_fit(lambda p: nll(p[0], nsig, p[1]), [-0.2, 600])

    best, null = direct_fit(lambda p: bump_nll(EVENTS, 5, *p), [-0.2, 100, 600]), profile(0)
    assert templfit.significance(model, fixed=fixed).z == pytest.approx(np.sqrt(2 * (null.fun - best.fun)), rel=1e-5)
    for end in templfit.interval(model, fixed=fixed).intervals["nsig"]:
        assert profile(end).fun - best.fun == pytest.approx(0.5, abs=1e-4)
    grid = np.linspace(0.001, 9.999, 5000)
    weights = intensity(grid, 5, null.x[0], 0, null.x[1]) * 0.002

    def asimov_nll(c, nsig, nbkg):
        return nsig + nbkg - weights @ np.log(intensity(grid, 5, c, nsig, nbkg))

    median = templfit.upper_limit(model, fixed=fixed).expected[2]
    assert 2 * (profile(median, asimov_nll).fun - profile(0, asimov_nll).fun) == pytest.approx(1.95996**2, rel=1e-3)


def test_toys_have_unit_pulls():
    result = templfit.study(SHAPES.model("model", EVENTS), {"nsig": 300}, ["mean", "c", "nsig"], toys=200, workers=1)
    for own in result.parameters.values():
        assert own["pull_width"] == pytest.approx(1, abs=0.15)
        assert own["pull_mean"] == pytest.approx(0, abs=0.25)


def test_weighted_fits_have_unit_pulls_and_intervals_to_match():
    pulls, model = [], SHAPES.model("model", EVENTS)
    for seed in range(600):
        x = PDF.sample(values={"nsig": 1500, "nbkg": 4000}, seed=seed)["x"]
        x = x[np.random.default_rng([seed, 1]).random(len(x)) < 0.05 + 0.04 * x]
        fit = templfit.fit(model, data=(data := {"x": x, "weights": 1 / (0.05 + 0.04 * x)}))
        pulls.append(
            [(fit.values[key] - true) / fit.errors[key] for key, true in {"mean": 5, "c": -0.2, "nsig": 1500}.items()]
        )
    assert np.std(pulls, axis=0) == pytest.approx(1, abs=0.1)
    assert np.ptp(templfit.interval(model, "mean", data=data).intervals["mean"]) / 2 == pytest.approx(
        fit.errors["mean"], rel=0.02
    )
    weighted = SHAPES.model("model", data, weight="weights")
    toys = templfit.study(weighted, {"nsig": 1500, "nbkg": 4000}, "nsig", toys=150, workers=1)
    assert toys.parameters["nsig"]["pull_width"] == pytest.approx(1, abs=0.18)


def test_equal_weights_change_no_test_unless_they_are_frequencies():
    plain, weighted, repeated = (
        templfit.significance(SHAPES.model("model", EVENTS, poi="nsig", **options), fixed={"mean": 5}).z
        for options in ({}, {"weight": "4 + 0 * x"}, {"weight": np.full(len(EVENTS), 4), "frequencies": True})
    )
    assert (weighted, repeated) == pytest.approx((plain, 2 * plain), rel=0.01)


def test_a_sideband_fit_extrapolates_and_reports_what_it_leaves_out():
    x = np.append(np.random.default_rng(0).uniform(0, 10, 1000), [11, 12])
    model = u.Extended(u.Uniform(X), u.Parameter("n", 500, 0)).model(x, ranges={"x": [(0, 3), (8, 10)]})
    inside = np.count_nonzero((x < 3) | ((x > 8) & (x < 10)))
    fit = templfit.fit(model)
    assert (fit.values["n"], fit.errors["n"]) == pytest.approx((2 * inside, 2 * np.sqrt(inside)))
    assert "2 of 1002 events lie outside [0, 10]" in fit.warnings[0]
    assert f"{1000 - inside} of 1002" in fit.warnings[1]
    (toy,) = templfit.generate(model, {"n": 4000})[0].event_sets
    assert len(toy) == pytest.approx(2000, abs=180)
    assert not ((toy.columns["x"] > 3) & (toy.columns["x"] < 8)).any()


def test_an_event_where_the_density_is_zero_is_named():
    model = u.Argus(X, 8, u.Parameter("c", -1, -9, 0)).model([3, 4, 5, 6, 8.5])
    with pytest.raises(templfit.FitError, match=r"event 4 \(x = 8.5\)"):
        templfit.fit(model)


def test_a_start_at_which_events_are_impossible_is_left():
    pdf = u.Argus(X, u.Parameter("end", 7, 5, 10), -2, 3)
    assert templfit.fit(pdf.model(pdf.sample(2000, {"end": 9}))).values["end"] == pytest.approx(9, abs=0.1)


def test_binned_and_chi_square_fits_integrate_over_each_bin():
    x = np.random.default_rng(1).normal(5, 2, 3000)
    counts, edges = np.histogram(x, 5, (0, 10))
    pdf = u.Extended(u.Gaussian(X, u.Parameter("m", 4, 0, 9), u.Parameter("s", 1, 0.1, 5)), u.Parameter("n", 2000, 0))

    def means(p):
        return p[2] * np.diff(stats.truncnorm.cdf(edges, -p[0] / p[1], (10 - p[0]) / p[1], p[0], p[1]))

    filled = hist.Hist.new.Reg(5, 0, 10).Double().fill(x)
    for model, loss in (
        (pdf.model(x, bins=5), lambda p: -stats.poisson.logpmf(counts, means(p)).sum()),
        (pdf.model(filled, chi2=True), lambda p: ((means(p) - counts) ** 2 / counts).sum()),
    ):
        fit, direct = templfit.fit(model), direct_fit(loss, [5, 2, 3000])
        assert [fit.values[name] for name in "msn"] == pytest.approx(direct.x, rel=1e-6)
    assert (templfit.gof(model).statistic, templfit.gof(model).ndof) == pytest.approx((direct.fun, 2))


def test_sweights_sum_to_the_yields_and_unfold_another_variable():
    rng = np.random.default_rng(5)
    x = np.concatenate([rng.normal(5, 0.4, 2000), rng.exponential(5, 6000)])
    fit = templfit.fit(model := SHAPES.model("model", x))
    weights = u.sweights(model, fit)
    assert [weights["sig"].sum(), weights["bkg"].sum()] == pytest.approx([fit.values["nsig"], fit.values["nbkg"]])
    assert (weights["sig"] + weights["bkg"])[x < 10] == pytest.approx(1)
    assert weights["sig"][2000:].sum() == pytest.approx(0, abs=4 * np.sqrt(np.square(weights["sig"][2000:]).sum()))


def counting(observed=30):
    signal = [{"name": "nsig", "type": "normfactor", "data": None}]
    background = [
        {"name": "rate", "type": "normsys", "data": {"hi": 1.2, "lo": 1 / 1.2}, "interpolation": "exponential"}
    ]
    samples = [{"name": "s", "data": [0.1], "modifiers": signal}, {"name": "b", "data": [15], "modifiers": background}]
    return {
        "channels": [{"name": "count", "samples": samples}],
        "observations": [{"name": "count", "data": [observed]}],
        "measurements": [{"name": "m", "config": {"poi": "nsig", "parameters": []}}],
        "version": "templfit-1",
    }


def test_a_mixed_model_is_the_sum_of_its_parts_in_every_format(tmp_path):
    combined = templfit.combine([SHAPES.workspace("model", EVENTS), counting()])

    def nll(p):
        return (
            bump_nll(EVENTS, *p[:4]) - stats.poisson.logpmf(30, 0.1 * p[2] + 15 * 1.2 ** p[4]) - stats.norm.logpdf(p[4])
        )

    direct = direct_fit(nll, [5, -0.2, 100, 600, 0.1])
    combined.save(tmp_path / "w.json")
    assert templfit.load(tmp_path / "w.json").digest() == combined.digest()
    for workspace in (combined, templfit.load(tmp_path / "w.json"), templfit.sort(combined)):
        fit = templfit.fit(workspace.model())
        assert (fit.twice_nll, fit.values["nsig"]) == pytest.approx((2 * direct.fun, direct.x[2]), rel=1e-6)
    through_hs3 = templfit.load(templfit.convert(combined, to="hs3", lossy=True))
    assert templfit.fit(through_hs3.model()).values["nsig"] == pytest.approx(direct.x[2], rel=1e-4)
    renamed = templfit.rename(combined, modifiers={"nsig": "events"}, channels={"model": "mass"})
    assert templfit.fit(renamed.model()).values["events"] == pytest.approx(direct.x[2], rel=1e-6)
    for alone in (templfit.prune(combined, channels="model").model(), combined.model(mask="model")):
        assert templfit.fit(alone).values["nsig"] == pytest.approx(150, rel=1e-5)
    assert templfit.compatibility(combined.model()).values["count"] == pytest.approx(150, rel=1e-4)
    assert templfit.yields(combined.model()).row("count", "s")["total"] == pytest.approx(0.1 * direct.x[2], rel=1e-5)
    assert templfit.impacts(combined.model())["rate"].up < 0
    with pytest.raises(templfit.InputError, match="cannot express an unbinned channel"):
        templfit.convert(combined, to="pyhf", lossy=True)


def test_a_blinded_channel_shows_nothing_of_its_events():
    results = [
        templfit.project(
            templfit.combine([SHAPES.workspace("model", own), counting()]).model(blind="model"), postfit=False, bins=20
        )
        for own in (EVENTS, EVENTS[:300] / 2)
    ]
    assert np.isnan(results[0].panels[0]["data"]).all()
    assert results[0].content() == results[1].content()


def test_scaling_the_luminosity_shrinks_expected_errors():
    models = [templfit.scale(SHAPES.workspace("model", EVENTS), factor).model() for factor in (1, 4)]
    one, four = (templfit.fit(model, data=templfit.asimov(model)) for model in models)
    assert (four.values["nsig"], four.errors["nsig"]) == pytest.approx((100, one.errors["nsig"] / 2))


def test_a_simultaneous_fit_shares_parameters_and_knows_its_constraint():
    rng = np.random.default_rng(3)
    data = {"x": rng.normal(1, 1, 50), "run": np.array(["a", "b"] * 25)}
    shapes = u.factory("""
        Gaussian::first(x[-20,20],m[0,-5,5],1)
        Gaussian::second(x,sum::shifted(m,shift[0,-5,5]),1)
        SIMUL::model(run[a,b],a=first,b=PROD::both(second,Gaussian::known(0.1,shift,0.2)))
    """)
    model = shapes.model("model", data, poi="m")
    design = np.array([[1, 0], [1, 1], [0, 1]]) * 5.0
    best = np.linalg.lstsq(design, 5 * np.array([data["x"][::2].mean(), data["x"][1::2].mean(), 0.1]))[0]
    fit = templfit.fit(model)
    assert [fit.values["m"], fit.values["shift"]] == pytest.approx(best, abs=1e-6)
    assert fit.covariance.of(["m", "shift"]) == pytest.approx(np.linalg.inv(design.T @ design))
    assert templfit.impacts(model)["shift"].pull == pytest.approx((best[1] - 0.1) / 0.2, abs=1e-5)
    again = templfit.load(templfit.convert(model.workspace, to="hs3"))
    assert templfit.fit(again.model()).twice_nll == pytest.approx(fit.twice_nll)


def test_per_event_errors_give_the_weighted_mean_and_asimov_data_its_error():
    rng, error = np.random.default_rng(4), u.Observable("error", 0.1, 1)
    errors = rng.uniform(0.1, 1, 100)
    x = rng.normal(0, errors)
    pdf = u.Gaussian(u.Observable("x", -20, 20), u.Parameter("m", 0.5, -3, 3), error)
    model = pdf.model({"x": x, "error": errors}, conditional=["error"])
    assert templfit.fit(model).values["m"] == pytest.approx(np.average(x, weights=errors**-2), abs=1e-7)
    expected = templfit.fit(model, data=templfit.asimov(model))
    assert (expected.values["m"], expected.errors["m"]) == pytest.approx((0.5, np.sum(errors**-2) ** -0.5), rel=1e-4)
    (toy,) = templfit.generate(model)[0].event_sets
    assert stats.kstest((toy.columns["x"] - 0.5) / errors, "norm").pvalue > 1e-3


@pytest.mark.parametrize("options", [{}, {"bins": 20}])
def test_an_envelope_is_the_lowest_of_its_penalised_choices(options):
    choices = [
        u.Uniform(X),
        u.Exponential(X, u.Parameter("c", -0.1, -2, 1)),
        u.Chebychev(X, [u.Parameter(k, 0, -1, 1) for k in "abd"]),
    ]

    def model(background):
        yields = [u.Parameter("nsig", 50, 0, 1e3), u.Parameter("nbkg", 500, 0, 1e4)]
        return u.Sum([u.Gaussian(X, 5, 0.4), background], yields).model(EVENTS, poi="nsig", **options)

    def lowest(**fixed):
        return np.array([templfit.fit(model(own), fixed=fixed).twice_nll for own in choices]) + np.array([0, 1, 3])

    envelope = model(u.Envelope(choices))
    fit = templfit.fit(envelope)
    assert (fit.twice_nll, fit.values["choice"]) == pytest.approx((lowest().min(), lowest().argmin()))
    assert not fit.warnings
    for end in templfit.interval(envelope, cl=0.95).intervals["nsig"]:
        assert lowest(nsig=end).min() - fit.twice_nll == pytest.approx(3.8415, abs=2e-3)


def test_a_projection_holds_the_data_the_components_and_an_efficiency():
    fit = templfit.fit(model := SHAPES.model("model", EVENTS))
    (panel,) = templfit.project(model, bins=25).panels
    assert panel["data"] == pytest.approx(np.histogram(EVENTS, 25, (0, 10))[0])
    assert panel["curve"] == pytest.approx(
        intensity(panel["x"], *(fit.values[key] for key in ("mean", "c", "nsig", "nbkg")))
    )
    assert sum(panel["components"].values()) == pytest.approx(panel["curve"])
    assert panel["expected"].sum() == pytest.approx(len(EVENTS))
    passed = np.random.default_rng(0).random(len(EVENTS)) < 0.3
    pdf = u.Efficiency(u.Parameter("e", 0.5, 0, 1) + 0 * X, u.Category("cut", ["fail", "pass"]), "pass")
    (panel,) = templfit.project(pdf.model({"x": EVENTS, "cut": passed}, conditional="x")).panels
    assert panel["curve"] == pytest.approx(passed.mean())
    assert panel["curve_errors"] == pytest.approx(np.sqrt(passed.var() / len(EVENTS)))


@pytest.mark.parametrize(
    "text",
    [
        "x,kind\n1.5,a\n2.5,b\n",
        "\ufeffRun 7, selected events\r\n\r\nkind;x\r\na;1.5\r\n\r\nb;2.5\r\n;\r\n",
        '"x"\t"note"\t"kind"\n1.5\t"one, two"\t0\n2.5e0\t\t1',
        "# x  kind\n 1.5  0\n 2.5  1\n",
    ],
)
def test_text_files_are_read_as_people_save_them(text, write):
    pdf = u.Product([u.Uniform(X), u.Uniform(u.Category("kind", ["a", "b"]))])
    assert pdf.workspace(write("data.csv", text)).to_dict()["unbinned"][0]["events"] == {
        "x": [1.5, 2.5],
        "kind": [0, 1],
    }


def test_trees_and_data_frames_are_read(tmp_path):
    pandas, columns = pytest.importorskip("pandas"), {"x": np.array([1.0, 2, 3]), "w": np.array([2.0, 3, 4])}
    with uproot.recreate(tmp_path / "data.root") as file:
        file.mktree("events", columns)
    for data in (f"{tmp_path}/data.root:events", pandas.DataFrame(columns)):
        (channel,) = SHAPES.workspace("model", data, weight="2 * w", selection="x > 1").to_dict()["unbinned"]
        assert (channel["events"], channel["weights"]) == ({"x": [2, 3]}, [6, 8])


@pytest.mark.parametrize(
    ("statements", "data", "words"),
    [
        (BUMP, "x\n1,5\n", "line 2"),
        (BUMP, "x;y\n1,5;2\n", "line 2: '1,5' is not"),
        (BUMP, "x\n1\nnan\n", "no finite number"),
        (BUMP, "x\n# a comment\n1\n#DIV/0!\n", "line 4: .#DIV/0!. is not"),
        (BUMP, "mass\n1\n", "no column"),
        (["Gausian::model(x[0,1],0,1)"], "x\n1\n", "did you mean 'Gaussian'"),
        (["Gaussian::model(x[0,1],m,1)"], "x\n1\n", "'m' is not declared"),
        (["Gaussian::model(x[0,1],0)"], "x\n1\n", "missing a required argument: 'sigma'"),
        (["Gaussian::model(x[0,1],0,1"], "x\n1\n", "ends too early"),
        (["Gaussian::model(x[0,1],0,1)"], "x\n3\n", "no events"),
        (["PROD::model(Uniform(x[0,1]),Gaussian(1,prod(a[0,2],b[0,2]),1))"], "x\n1\n", "not linear in one parameter"),
    ],
)
def test_bad_input_is_named(statements, data, words, write):
    with pytest.raises(templfit.InputError, match=words):
        u.factory(statements).model("model", write("data.csv", data))


def test_the_command_fits_and_locates_a_fault(write, capsys):
    document = SHAPES.workspace("model", EVENTS, poi="nsig").to_dict()
    assert run(["limit", str(write("w.json", document)), "--fix", "mean=5"]) == 0
    assert json.loads(capsys.readouterr().out)["observed"] > 100
    document["unbinned"][0]["pdf"]["pdfs"][0]["mean"] = "mena"
    assert run(["fit", str(write("w.json", document))]) == 2
    assert "channel 'model', pdf 'sig': it uses 'mena'" in capsys.readouterr().err
    document["unbinned"][0]["pdf"]["pdfs"][0]["width"] = 1
    assert run(["fit", str(write("w.json", document))]) == 2
    assert "channel 'model', pdf, pdf 'sig': unknown key 'width'" in capsys.readouterr().err


def test_a_fit_stops_where_the_pdf_would_turn_negative():
    x = np.random.default_rng(1).triangular(0, 0, 8, 300)
    pdf = u.Chebychev(X, [u.Parameter("a", 0, -5, 5)])
    fit = templfit.fit(pdf.model(x))
    assert fit.values["a"] == pytest.approx(-1, abs=1e-5)
    assert fit.at_wall == ("channel 'data' at x = 10",)


def test_a_sum_of_sums_may_lose_one_of_them():
    mu, background = u.Parameter("mu", 1, 0, 9), u.Parameter("nbkg", 600, 0)
    peaks, flat = [u.Gaussian(X, 5, 0.4), u.Gaussian(X, 5, 0.8)], u.Exponential(X, -0.2)
    nested = u.Sum([u.Sum(peaks, [60 * mu, 30 * mu]), u.Extended(flat, background)])
    plain = u.Sum([*peaks, flat], [60 * mu, 30 * mu, background])
    first, second = (templfit.upper_limit(pdf.model(EVENTS, poi="mu")).observed for pdf in (nested, plain))
    assert first == pytest.approx(second)


@pytest.mark.parametrize("order", [1, -1])
def test_a_lognormal_constraint_has_its_shape_also_through_hs3(order):
    width = u.Parameter("width", 1, 0.1, 5)
    constraint = u.LogNormal(*[0.9, width][::order], 1.2)
    workspace = u.Gaussian(u.Observable("x", -99, 99), 0, width).workspace([0.5], constraints=[constraint])

    def nll(value):
        x, median = [0.9, value][::order]
        return -2 * (stats.norm.logpdf(0.5, 0, value) + stats.lognorm.logpdf(x, np.log(1.2), 0, median))

    for model in (workspace.model(), templfit.load(templfit.convert(workspace, to="hs3")).model()):
        assert model.twice_nll({"width": 1.4}) - model.twice_nll({"width": 0.8}) == pytest.approx(nll(1.4) - nll(0.8))


def test_a_histogram_takes_no_selection():
    with pytest.raises(templfit.InputError, match="'selection' cannot be applied to a histogram"):
        PDF.workspace(hist.Hist(hist.axis.Regular(5, 0, 10)).fill(EVENTS), selection="x > 1")


@pytest.mark.parametrize(("text", "states"), [("a,b", {"a": 0, "b": 1}), ("a=5,b", {"a": 5, "b": 6})])
def test_the_factory_numbers_states_as_roofit_does(text, states):
    shapes = u.factory([f"c[{text}]", "Efficiency::e(f[0.5,0,1],c,'a')"])
    (category,) = shapes.workspace("e", {"c": ["a", "b"]}).to_dict()["unbinned"][0]["observables"]
    assert category["states"] == states
