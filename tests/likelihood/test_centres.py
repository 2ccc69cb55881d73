"""A pdf at bin centres against RooFit's likelihood, written out with SciPy."""

import numpy as np
import pytest
import reference
from scipy import optimize, special, stats

import templfit
from templfit.base.errors import InputError

EDGES = np.array([0.0, 1, 3, 6, 10])
CENTRES = np.array([0.5, 2, 4.5, 8])
COUNTS = np.array([300.0, 380, 260, 110])
FALLING = {"type": "exponential", "x": "x", "c": "-k"}
EXTENDED = {"type": "extended", "pdf": FALLING, "events": "n"}


def document(pdf=EXTENDED, channel=None, **keys):
    sample = {"name": "all", "pdf": pdf, "at_centres": True, "data": [1], "modifiers": []} | keys
    parameters = [{"name": "k", "inits": [0.3], "bounds": [[0.01, 2]]}]
    if pdf is EXTENDED:
        parameters.append({"name": "n", "inits": [1000], "bounds": [[0, 5000]]})
    return {
        "channels": [{"name": "c", "axes": [{"edges": EDGES.tolist()}], "samples": [sample], **(channel or {})}],
        "observations": [{"name": "c", "data": COUNTS.tolist()}],
        "measurements": [{"name": "fit", "config": {"poi": "k", "parameters": parameters}}],
        "version": "templfit-1",
    }


def shape(k):
    return stats.truncexpon(10 * k, scale=1 / k)


def yields(k, n):
    return n * shape(k).pdf(CENTRES) * np.diff(EDGES)


def roofit_nll(k, n):
    return n - COUNTS @ np.log(n * shape(k).pdf(CENTRES))


def deviance(counts, means):
    return 2 * special.kl_div(counts, means).sum()


def best_slope():
    return optimize.minimize_scalar(roofit_nll, bounds=(0.01, 2), args=(1,), options={"xatol": 1e-10}).x


@pytest.mark.parametrize("keys", [{}, {"pdf": FALLING, "data": [1050]}])
def test_the_fit_is_roofits(keys):
    model = templfit.load(document(**keys)).model()
    fit = templfit.fit(model)
    k = best_slope()
    information = COUNTS.sum() * shape(k).var()
    assert fit.values["k"] == pytest.approx(k, rel=1e-4)
    assert fit.errors["k"] == pytest.approx(information**-0.5, rel=1e-4)
    assert model.twice_nll() - model.twice_nll({"k": k}) == pytest.approx(2 * (roofit_nll(0.3, 1) - roofit_nll(k, 1)))
    assert model.yields(fit.values)["c"] == pytest.approx(yields(k, COUNTS.sum()), rel=1e-4)


def test_goodness_of_fit_judges_the_yields():
    result = templfit.gof(templfit.load(document()).model())
    assert result.statistic == pytest.approx(deviance(COUNTS, yields(best_slope(), COUNTS.sum())), rel=1e-3)
    assert result.constraints == pytest.approx(0, abs=1e-9)


def test_masked_bins_are_left_out_of_the_exact_total():
    model = templfit.load(document(channel={"masked": [3]})).model()

    def nll(k):
        return 1000 * shape(k).cdf(6) - COUNTS[:3] @ np.log(shape(k).pdf(CENTRES[:3]))

    assert model.twice_nll({"k": 0.5}) - model.twice_nll() == pytest.approx(2 * (nll(0.5) - nll(0.3)))


def test_real_and_asimov_data_each_keep_their_likelihood_in_one_batch():
    model = templfit.load(document()).model()
    x = model.parameters.vector({"k": 0.5})[None]
    both = templfit.Data.join([model.observed, model.expected(model.parameters.inits[None])])
    means = yields(0.5, 1000)
    real = deviance(COUNTS, means) + 2 * (1000 - means.sum())
    assert 2 * model.evaluate(x, both[[1, 0]]).value == pytest.approx([deviance(yields(0.3, 1000), means), real])


def test_without_the_key_the_pdf_is_integrated():
    model = templfit.load(document(at_centres=False)).model()
    assert model.yields()["c"] == pytest.approx(1000 * np.diff(shape(0.3).cdf(EDGES)))


def several_samples(scheme):
    normsys = {"name": "t", "type": "normsys", "data": {"hi": 1.3, "lo": 0.9}, "interpolation": scheme}
    even = {"name": "s", "type": "normsys", "data": {"hi": 1.25, "lo": 0.8}, "interpolation": "smoothlog"}
    factors = [
        {"name": "mu", "type": "normfactor", "data": None},
        {"name": "f", "type": "formula", "data": "1 + k * sin(pi / 2)"},
    ]
    whole = document(pdf=FALLING, data=[700], modifiers=[normsys, even])
    peak = {"type": "gaussian", "x": "x", "mean": 4, "sigma": 1}
    whole["channels"][0]["samples"] += [
        {"name": "peak", "pdf": peak, "at_centres": True, "data": [50], "modifiers": [*factors, normsys]},
        {"name": "template", "data": [10, 20, 30, 40], "modifiers": [even]},
    ]
    return whole


@pytest.mark.parametrize(
    "scheme", ["linear", "quadratic", "polylinear", "exponential", "polyexp", "polyratio", "smoothlog"]
)
@pytest.mark.parametrize("t", [-1.7, -0.3, 0.0, 1.0])
def test_several_scaled_samples_have_combines_likelihood(scheme, t):
    model = templfit.load(several_samples(scheme)).model()

    def nll(k, mu, s, t):
        factor = reference.factor(scheme, 1.3, 0.9, t)
        falling = 700 * factor * 1.25**s
        peak = 50 * mu * (1 + k) * factor
        template = np.array([10, 20, 30, 40]) * 1.25**s
        density = falling * shape(k).pdf(CENTRES) + peak * stats.truncnorm(-4, 6, 4).pdf(CENTRES)
        logs = np.log(density + template / np.diff(EDGES))
        return falling + peak + template.sum() - COUNTS @ logs + (s**2 + t**2) / 2

    values = {"k": 0.4, "mu": 1.5, "s": -0.8, "t": t}
    assert model.twice_nll(values) - model.twice_nll() == pytest.approx(2 * (nll(**values) - nll(0.3, 1, 0, 0)))
    gradient = model.evaluate(model.parameters.vector(values)[None], model.observed).gradient()[0]
    for name, value in values.items():
        slope = (nll(**values | {name: value + 1e-7}) - nll(**values)) / 1e-7
        assert gradient[model.parameters.position(name)] == pytest.approx(slope, rel=1e-4, abs=1e-3)


def test_stated_penalties_add_over_the_envelopes_of_one_index():
    pdfs = [FALLING, {"type": "uniform", "x": "x"}]
    envelope = {"type": "envelope", "pdfs": pdfs, "index": "which"}

    def rise(first, second, fixed=False):
        whole = document(pdf=envelope | {"penalties": first}, data=[500])
        (sample,) = whole["channels"][0]["samples"]
        whole["channels"][0]["samples"].append(sample | {"name": "b", "pdf": envelope | {"penalties": second}})
        whole["measurements"][0]["config"]["parameters"].append({"name": "which", "inits": [0], "fixed": fixed})
        model = templfit.load(whole).model()
        return model.twice_nll({"which": 1}) - model.twice_nll()

    bare = 2 * (-COUNTS.sum() * np.log(0.1) + COUNTS @ shape(0.3).logpdf(CENTRES))
    assert rise([1, 3], [0.5, 0.75]) == pytest.approx(bare + 2 * 2.25)
    assert rise([1, 3], [0, 2], fixed=True) == pytest.approx(bare + 2 * 4)
    with pytest.raises(InputError, match="penalties"):
        rise([1], [1, 2])


def test_the_key_needs_a_pdf_whose_bins_are_scaled_alike():
    with pytest.raises(InputError, match=r"modifier 'f'.*scale all its bins alike"):
        templfit.load(document(modifiers=[{"name": "f", "type": "formula", "data": ["k", "1", "1", "1"]}]))
    of_template = document(data=COUNTS.tolist())
    del of_template["channels"][0]["samples"][0]["pdf"]
    with pytest.raises(InputError, match="at_centres needs a pdf"):
        templfit.load(of_template)


@pytest.mark.parametrize("keys", [{"data": [2]}, {"channel": {"masked": [3]}}, {"at_centres": False}])
def test_what_hs3_would_read_otherwise_is_not_written(keys):
    with pytest.raises(InputError, match="channel 'c'"):
        templfit.convert(templfit.load(document(**keys)), to="hs3", lossy=True)
