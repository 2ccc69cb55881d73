"""Move the bin edges of a classifier's score to the highest expected significance, with MC errors in the fit."""

import numpy as np
from scipy import interpolate, optimize, special

import templfit

BINS = 5
rng = np.random.default_rng(1)


def cumulative(scores, weights):
    """The sum of the weights below any score, as a smooth curve, so that it has a derivative."""
    sums, edges = np.histogram(scores, 20, range=(0, 1), weights=weights)
    return interpolate.PchipInterpolator(edges, np.append(0, sums.cumsum()))


def simulated(scores, events):
    weights = np.full(len(scores), events / len(scores))
    return {"yields": cumulative(scores, weights), "variances": cumulative(scores, weights**2)}


SAMPLES = {"signal": simulated(rng.beta(6, 1.5, 50_000), 60), "background": simulated(rng.beta(1, 2, 10_000), 5000)}


def model_of(histograms):
    builder = templfit.Builder(poi="mu")
    builder.add_channel("search", np.zeros(BINS))  # No observed count is used.
    for name, factor in (("signal", "mu"), ("background", "norm")):
        sample = histograms[name]
        builder.add_sample("search", name, sample["yields"], variances=sample["variances"], normfactors=[factor])
    builder.add_normsys("efficiency", 1.1, samples="signal")
    return builder.workspace().model()


def significance_and_slopes(inner_edges):
    """The expected significance, and its derivative in each inner edge."""
    edges = [0, *inner_edges, 1]
    histograms = {name: {key: np.diff(curve(edges)) for key, curve in SAMPLES[name].items()} for name in SAMPLES}
    result = templfit.sensitivity(model_of(histograms))
    slopes = np.zeros(len(inner_edges))
    for name, sample in histograms.items():
        # Events bring their own variance, so the errors must not follow the yields.
        by_log_error = result.by_log_error["search"][name]
        by_key = {
            "yields": result.by_yield["search"][name] - by_log_error / sample["yields"],
            "variances": by_log_error / (2 * sample["variances"]),
        }
        # An edge that rises moves what lies at it from the bin above to the bin below.
        for key, by_bin in by_key.items():
            slopes -= SAMPLES[name][key](inner_edges, 1) * np.diff(by_bin)
    return result.value, slopes


def loss(log_widths):
    """Any widths give edges that are in order."""
    widths = special.softmax(log_widths)
    inner_edges = widths.cumsum()[:-1]
    z, slopes = significance_and_slopes(inner_edges)
    edge_slopes = (np.tri(BINS - 1, BINS) - inner_edges[:, None]) * widths
    return -z, -slopes @ edge_slopes


even = np.zeros(BINS)
best = optimize.minimize(loss, even, jac=True, method="BFGS")
print(f"even bins: {-loss(even)[0]:.3f} sigma")
print(f"optimised bins: {-best.fun:.3f} sigma, after {best.nfev} evaluations")
print("edges:", np.append(0, special.softmax(best.x).cumsum()).round(3))
