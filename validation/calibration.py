"""Toys for the unbinned goodness of fit and for weighted contours: python -m validation.calibration [CASE...]"""

import argparse
import warnings

import numpy as np
from scipy import stats
from tabulate import tabulate

import templfit
from templfit import unbinned as u

X = u.Observable("x", 100, 160)
Y = u.Observable("y", -3, 3)
Z = u.Observable("z", 0, 5)
PEAK = u.Gaussian(X, u.Parameter("mean", 125, 120, 130), u.Parameter("sigma", 2, 1, 5), name="signal")
SLOPE = u.Exponential(X, u.Parameter("c", -0.03, -0.2, 0.1), name="background")
YIELDS = [u.Parameter("nsig", 300, 0), u.Parameter("nbkg", 700, 0)]
MASS = u.Sum([PEAK, SLOPE], YIELDS)
WIDE = u.Gaussian(Y, u.Parameter("centre", 0.2, -2, 2), u.Parameter("width", 1, 0.2, 5))
DECAY = u.Exponential(Z, u.Parameter("rate", -0.8, -3, 1))


def mass(seed):
    return MASS.model(MASS.sample(seed=seed))


def few_events(seed):
    return WIDE.model(WIDE.sample(100, seed=seed))


def sidebands(seed):
    return SLOPE.model(SLOPE.sample(2000, seed=seed), ranges={"x": [(100, 118), (132, 160)]})


def three_observables(seed):
    signal = u.Product([u.Gaussian(X, 125, 2), WIDE, DECAY])
    pdf = u.Sum([signal, u.Product([SLOPE, u.Uniform(Y), u.Uniform(Z)])], YIELDS)
    return pdf.model(pdf.sample(seed=seed))


def per_event_errors(seed):
    pdf = u.Gaussian(Y, u.Parameter("centre", 0.2, -2, 2), u.Parameter("scale", 0.3, 0.05, 2) * (Z + 0.2))
    given = DECAY.sample(1000, seed=seed + 10**6)
    return pdf.model(pdf.sample(seed=seed, given=given), conditional=["z"])


def efficiency(seed):
    cut = u.Category("cut", ["fail", "pass"])
    turn_on = u.formula("1 / (1 + exp(-(y - a) / b))", Y, u.Parameter("a", -1, -3, 3), u.Parameter("b", 0.5, 0.05, 3))
    pdf = u.Efficiency(turn_on, cut)
    return pdf.model(pdf.sample(seed=seed, given=WIDE.sample(2000, seed=seed + 10**6)), conditional=["y"])


def with_bins_and_a_constraint(seed):
    rng = np.random.default_rng(seed)
    sigma = u.Parameter("sigma", 2, 1, 5, constraint="gaussian", auxdata=[rng.normal(2, 0.1)], sigmas=[0.1])
    pdf = u.Sum([u.Gaussian(X, PEAK.mean, sigma), SLOPE], YIELDS)
    control = u.Extended(SLOPE, u.Parameter("ncontrol", 1000, 0))
    parts = [
        pdf.workspace(pdf.sample(seed=seed), channel="search"),
        control.workspace(control.sample(seed=seed + 10**6), channel="control", bins=10),
    ]
    return templfit.combine(parts).model()


def _subtracted(seed):
    """Two observables of a signal, whose background is removed by negative weights on a second sample of it."""
    rng = np.random.default_rng(seed)
    background = u.Product([u.Gaussian(Y, 0.5, 0.4), u.Exponential(Z, -2)])
    signal = u.Product([WIDE, DECAY])
    samples = [(signal, 4000, 1.0), (background, 6000, 1.0), (background, 12000, -0.5)]
    events = [(pdf.sample(rng.poisson(mean), seed=rng.integers(2**62)), weight) for pdf, mean, weight in samples]
    columns = {name: np.concatenate([part[name] for part, _ in events]) for name in "yz"}
    return signal.model(columns, weight=np.concatenate([np.full(len(part["y"]), weight) for part, weight in events]))


def _corrected(seed):
    """Events with an efficiency that falls by a factor of 12, weighted by its inverse."""
    events = u.Product([WIDE, DECAY]).sample(4000, seed=seed)
    kept = np.exp(-events["z"] / 2)
    passes = np.random.default_rng(seed).random(len(kept)) < kept
    return u.Product([WIDE, DECAY]).model({name: events[name][passes] for name in "yz"}, weight=1 / kept[passes])


def goodness(make):
    return lambda seed: templfit.gof(make(seed)).p_value


def contour(make):
    """The level of the contour that passes through the true values, as a p-value."""

    def p_value(seed):
        rise = templfit.profile(make(seed), {"width": [1.0], "rate": [-0.8]}, workers=1).twice_delta_nll[0]
        return stats.chi2.sf(rise, 2)

    return p_value


CASES = {
    "gof-mass": goodness(mass),
    "gof-100-events": goodness(few_events),
    "gof-sidebands": goodness(sidebands),
    "gof-3d": goodness(three_observables),
    "gof-conditional": goodness(per_event_errors),
    "gof-efficiency": goodness(efficiency),
    "gof-mixed": goodness(with_bins_and_a_constraint),
    "gof-subtracted": goodness(_subtracted),
    "gof-corrected": goodness(_corrected),
    "contour-subtracted": contour(_subtracted),
    "contour-corrected": contour(_corrected),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--toys", type=int, default=1000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    levels = (0.01, 0.05, 0.3173)
    table = []
    for case in arguments.cases:
        p_values = np.array([CASES[case](seed) for seed in range(arguments.toys)])
        below = [np.mean(p_values < level) for level in levels]
        table.append([case, *below, p_values.mean(), stats.kstest(p_values, "uniform").pvalue])
    print(tabulate(table, ["case", *(f"p < {level}" for level in levels), "mean", "KS test"], floatfmt=".3f"))


if __name__ == "__main__":
    main()
