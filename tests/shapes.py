"""One pdf of every type, with parameters."""

import numpy as np
from scipy import special

from templfit import unbinned as u

X, Y = u.Observable("x", 0.5, 9.5), u.Observable("y", -2, 3)
TAG, MIXED = (u.Category(name, {"minus": -1, "plus": 1}) for name in ("tag", "mixed"))
POINTS = np.random.default_rng(0).gamma(4, 1, 150).tolist()
SMEARED = {"bias": 4.0, "sides": "both"}

# Each takes parameters a, b, c and d that lie between 1 and 2.
SHAPES = {
    "gaussian": lambda a, b, c, d: u.Gaussian(X, 3 * a, b),
    "bifurcated_gaussian": lambda a, b, c, d: u.BifurcatedGaussian(X, 3 * a, b, c / 2),
    "breit_wigner": lambda a, b, c, d: u.BreitWigner(X, 3 * a, b),
    "voigtian": lambda a, b, c, d: u.Voigtian(X, 3 * a, b, c / 2),
    "landau": lambda a, b, c, d: u.Landau(X, 1.5 * a, b / 2),
    "crystal_ball": lambda a, b, c, d: u.CrystalBall(X, 3 * a, b / 2, c, d),
    "high tail": lambda a, b, c, d: u.CrystalBall(X, 3 * a, b / 2, -c, 3 * d),
    "double_crystal_ball": lambda a, b, c, d: u.DoubleCrystalBall(X, 3 * a, b / 2, c / 2, c, d, b, 2 * a),
    "johnson": lambda a, b, c, d: u.Johnson(X, 3 * a, b, c - 1.5, d),
    "novosibirsk": lambda a, b, c, d: u.Novosibirsk(X, 3 * a, b, c / 8),
    "gauss_exp_tails": lambda a, b, c, d: u.GaussExpTails(X, 3 * a, b / 2, c / 2, d),
    "bukin": lambda a, b, c, d: u.Bukin(X, 3 * a, b / 2, c - 1.5, -d / 9, a / 50),
    "hypatia": lambda a, b, c, d: u.Hypatia(X, -a, b / 2, (c - 1.5) / 3, d / 2, 3 * c, b, 2 * a, d, 3),
    "hypatia without zeta": lambda a, b, c, d: u.Hypatia(X, -a, 0, 0.1, b, 3 * c, d, 2 * a, 2, 3),
    "dstd0_background": lambda a, b, c, d: u.DstD0Background(X, 0.4, b, c - 1.5, d / 9),
    "uniform": lambda a, b, c, d: u.Uniform(X),
    "exponential": lambda a, b, c, d: u.Exponential(X, a - 1.5),
    "polynomial": lambda a, b, c, d: u.Polynomial(X, [a - 1, b / 9]),
    "chebychev": lambda a, b, c, d: u.Chebychev(X, [a - 1.5, b / 9, c / 9]),
    "bernstein": lambda a, b, c, d: u.Bernstein(X, [1, a, b - 1, c]),
    "argus": lambda a, b, c, d: u.Argus(X, 8 + a, -b, c / 2),
    "lognormal": lambda a, b, c, d: u.LogNormal(X, 2 * a, 0.5 + b),
    "gamma": lambda a, b, c, d: u.Gamma(X, 2 * a, b, c - 1.2),
    "poisson": lambda a, b, c, d: u.Poisson(X, 3 * a),
    "unrounded": lambda a, b, c, d: u.Poisson(X, 3 * a, False),
    "histogram": lambda a, b, c, d: u.Histogram(X, [0, 2, 3, 7, 10], [1, 5, 3, 2]),
    "interpolated": lambda a, b, c, d: u.Histogram(X, [0, 2, 3, 7, 10], [1, 5, 3, 2], True),
    "kernel_estimate": lambda a, b, c, d: u.KernelEstimate(X - (a - 1.5), POINTS),
    "fixed kernels": lambda a, b, c, d: u.KernelEstimate(X, POINTS, adaptive=False, mirror="low"),
    "formula": lambda a, b, c, d: u.Formula(u.formula("x^a * exp(-x / b) * (1.5 + sin(c * x))", X, a, b, c)),
    "python": lambda a, b, c, d: u.Function(lambda x, a, b: special.expit((x - a) / b) / np.hypot(x, a), [X, a, b]),
    "width of x": lambda a, b, c, d: u.Gaussian(X, 3 * a, b + X * c / 20),
    "decay": lambda a, b, c, d: u.Decay(X, a, bias=b, resolution=c / 3),
    "sharp decay": lambda a, b, c, d: u.Decay(X, a, **SMEARED),
    "mixing_decay": lambda a, b, c, d: u.MixingDecay(X, a, MIXED, TAG, b, c / 9, 0.02, resolution=d / 3, **SMEARED),
    "cp_decay": lambda a, b, c, d: u.CPDecay(X, a, TAG, b, c / 9, d / 3, 0.1, resolution=c / 3, **SMEARED),
    "general_decay": lambda a, b, c, d: u.GeneralDecay(X, a, b / 9, 1, 0.2, c / 9, 0.3, d, resolution=0.3, **SMEARED),
    "cp_eigenstate_decay": lambda a, b, c, d: u.CPEigenstateDecay(X, a, TAG, b, -1, c / 2, d / 3, 0.1, **SMEARED),
    "spline": lambda a, b, c, d: u.Spline(X, [1, 3, 8], [a, 1.5, b, c, d]),
    "accepted decay": lambda a, b, c, d: u.Decay(
        X, a, smearing=u.Decay(X, b, bias=2, resolution=c / 3), acceptance=u.Spline(X, [0, 9], [1, 2, d, 2])
    ),
    "truncated": lambda a, b, c, d: u.Truncated(u.Gaussian(X, 3 * a, b), X, low=0.6, high=9),
    "convolution": lambda a, b, c, d: u.Convolution(X, [u.BreitWigner(X, 3 * a, b), u.Gaussian(X, c - 1.5, d / 3)]),
    "integral_morph": lambda a, b, c, d: u.IntegralMorph(X, [u.Gaussian(X, 3 * a, b), u.Exponential(X, -c / 5)], d / 3),
    "moment_morph": lambda a, b, c, d: u.MomentMorph(X, [u.Gaussian(X, 2 * a, 1), u.Gamma(X, 5, b)], c, [0, 3]),
    "grid_morph": lambda a, b, c, d: u.GridMorph(
        X, [u.Gaussian(X, 3 + k % 3, 1 + k / 4) for k in range(6)], [a, b], [[0, 3], [0.5, 1.45, 2.5]]
    ),
    "multivariate_histogram": lambda a, b, c, d: u.MultivariateHistogram(
        [X, Y], [[0, 2, 3, 10], [-2, 0, 4]], [1, 5, 3, 2, 4, 9], True
    ),
    "multivariate_kernel_estimate": lambda a, b, c, d: u.MultivariateKernelEstimate(
        [X, Y], [POINTS[:6], [-1, 0, 2, 1, 0.3, 2.5]]
    ),
    "morphed_histogram": lambda a, b, c, d: u.MorphedHistogram(
        [X], [[0, 2, 3, 10]], [3, 2, 1], [a - b, c * d], [[4, 2, 1], [3, 2.2, 1.3]], [[2.5, 2, 2], [3, 1, 0.8]]
    ),
    "shape_sum": lambda a, b, c, d: u.ShapeSum([u.Gaussian(X, 3 * a, b), u.Exponential(X, -c / 5)], [d, 0.5]),
    "sum": lambda a, b, c, d: u.Sum(
        [u.Gaussian(X, 3 * a, b), u.Uniform(X), u.Landau(X, 2, 1)], fractions=[c / 3, d / 3], recursive=True
    ),
    "extended": lambda a, b, c, d: u.Extended(u.Gaussian(X, 3 * a, b), 50 * c),
    "extended_in_range": lambda a, b, c, d: u.ExtendedInRange(u.Gaussian(X, 3 * a, b), 20 * c, [X], [2], [5]),
    "extended_by_area": lambda a, b, c, d: u.ExtendedByArea(
        u.Formula(u.formula("a + b * x * exp(-x / c)", X, a, b, c))
    ),
    "with_integral": lambda a, b, c, d: u.WithIntegral(u.Formula(a + b * X), 9 * a + 45 * b),
    "envelope": lambda a, b, c, d: u.Envelope([u.Exponential(X, -a / 3), u.Uniform(X)]),
    "product": lambda a, b, c, d: u.Product([u.Gaussian(X, 3 * a + c * Y, b), u.Exponential(Y, -d / 3)], [[Y], []]),
    "acceptance": lambda a, b, c, d: u.Product([u.Gaussian(X, 3 * a, b), u.Formula(X + c)]),
    "multivariate_gaussian": lambda a, b, c, d: u.MultivariateGaussian(
        [X, Y], [3 * a, 0], [[2 * b, c / 2], [c / 2, d]]
    ),
    "efficiency": lambda a, b, c, d: u.Efficiency(X / (X + a), TAG, "plus"),
}


def shape(kind, numbers):
    return SHAPES[kind](*(u.Parameter(name, value) for name, value in zip("abcd", numbers, strict=True)))
