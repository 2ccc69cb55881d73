"""The constants of TFormula, the other spellings of its functions, and the functions that are formulas of others."""

import math
from collections.abc import Container, Iterable

# These count as numbers only where no variable has the name.
CONSTANTS = {"pi": math.pi, "e": math.e, "sqrt2": math.sqrt(2), "ln10": math.log(10), "true": 1.0, "false": 0.0}

NAMESPACES = ("TMath::", "std::", "ROOT::Math::")
# Without TMath::, these mean something else to ROOT: gaus(0) has numbered parameters, and C's gamma is a logarithm.
ONLY_IN_TMATH = {"gaus": "TMath::Gaus", "landau": "TMath::Landau", "gamma": "tgamma"}

ALIASES = {
    "power": "pow",
    "fabs": "abs",
    "ln": "log",
    "fmin": "min",
    "fmax": "max",
    "nint": "rint",
    "nearbyint": "rint",
    "floornint": "floor",
    "ceilnint": "ceil",
    "lround": "round",
    "lngamma": "lgamma",
    "copysign": "sign",
    "voigt": "voigt_profile",
}

# The signature, the formula, and the name in TFormula. A name may come twice, with different numbers of arguments.
DEFINITIONS = (
    ("pi()", repr(math.pi), ""),
    ("twopi()", "2 * pi()", ""),
    ("piover2()", "pi() / 2", ""),
    ("piover4()", "pi() / 4", ""),
    ("invpi()", "1 / pi()", ""),
    ("degtorad()", "pi() / 180", ""),
    ("radtodeg()", "180 / pi()", ""),
    ("e()", repr(math.e), ""),
    ("sqrt2()", "sqrt(2)", ""),
    ("ln10()", "log(10)", ""),
    ("double(x)", "x", ""),
    ("int(x)", "trunc(x)", ""),
    ("long(x)", "trunc(x)", ""),
    ("sq(x)", "x^2", ""),
    ("acosh(x)", "log(x + sqrt(x^2 - 1))", "TMath::ACosH"),
    ("exp2(x)", "2^x", ""),
    ("%(x, y)", "fmod(trunc(x), trunc(y))", ""),
    ("sign(x)", "x < 0 ? -1 : 1", ""),
    ("sign(x, y)", "y < 0 ? -abs(x) : abs(x)", "TMath::Sign"),
    ("round(x)", "x < 0 ? ceil(x - 0.5) : floor(x + 0.5)", "std::round"),
    ("range(low, high, x)", "min(max(x, low), high)", ""),
    ("erfinverse(x)", "normquantile((1 + x) / 2) / sqrt(2)", ""),
    ("erfcinverse(x)", "-normquantile(x / 2) / sqrt(2)", ""),
    ("gamma(x)", "tgamma(x)", ""),
    ("gamma(a, x)", "inc_gamma(a, x)", ""),
    ("prob(chi2, ndf)", "inc_gamma_c(ndf / 2, chi2 / 2)", ""),
    ("beta(a, b)", "exp(lgamma(a) + lgamma(b) - lgamma(a + b))", "TMath::Beta"),
    ("factorial(n)", "tgamma(trunc(n) + 1)", ""),
    ("besseli(n, x)", "cyl_bessel_i(trunc(n), x)", "TMath::BesselI"),
    ("besselk(n, x)", "cyl_bessel_k(trunc(n), x)", "TMath::BesselK"),
    ("besseli0(x)", "cyl_bessel_i(0, x)", "TMath::BesselI0"),
    ("besseli1(x)", "cyl_bessel_i(1, x)", "TMath::BesselI1"),
    ("besselj0(x)", "cyl_bessel_j(0, x)", "TMath::BesselJ0"),
    ("besselj1(x)", "cyl_bessel_j(1, x)", "TMath::BesselJ1"),
    ("besselk0(x)", "cyl_bessel_k(0, x)", "TMath::BesselK0"),
    ("besselk1(x)", "cyl_bessel_k(1, x)", "TMath::BesselK1"),
    ("bessely0(x)", "cyl_neumann(0, x)", "TMath::BesselY0"),
    ("bessely1(x)", "cyl_neumann(1, x)", "TMath::BesselY1"),
    (
        "gaus(x, mean=0, sigma=1, norm=0)",
        "exp(-0.5 * ((x - mean) / sigma)^2) / (norm ? sqrt(twopi()) * sigma : 1)",
        "TMath::Gaus",
    ),
    (
        "landau(x, mean=0, sigma=1, norm=0)",
        "exp(log_landau((x - mean) / sigma)) / (norm ? sigma : 1)",
        "TMath::Landau",
    ),
    (
        "breitwigner(x, mean=0, width=1)",
        "width / ((x - mean)^2 + width^2 / 4) / twopi()",
        "TMath::BreitWigner",
    ),
    (
        "cauchydist(x, mean=0, width=1)",
        "breitwigner(x, mean, 2 * width)",
        "TMath::CauchyDist",
    ),
    (
        "poisson(n, mean)",
        "n < 0 ? 0 : exp((n == 0 ? 0 : n * log(mean)) - mean - lgamma(n + 1))",
        "TMath::Poisson",
    ),
    (
        "student(t, ndf)",
        "(1 + t^2 / ndf)^(-(ndf + 1) / 2) / (sqrt(ndf) * beta(0.5, ndf / 2))",
        "TMath::Student",
    ),
    (
        "lognormal(x, sigma, start=0, median=1)",
        "x > start ? TMath::Gaus(log((x - start) / median), 0, sigma, 1) / (x - start) : 0",
        "TMath::LogNormal",
    ),
    (
        "gammadist(x, shape, start=0, scale=1)",
        "x < start ? 0 : ((x - start) / scale)^(shape - 1) * exp((start - x) / scale - lgamma(shape)) / scale",
        "TMath::GammaDist",
    ),
    ("gaussian_pdf(x, sigma=1, mean=0)", "TMath::Gaus(x, mean, abs(sigma), 1)", ""),
    ("normal_pdf(x, sigma=1, mean=0)", "gaussian_pdf(x, sigma, mean)", ""),
    ("gaussian_cdf(x, sigma=1, mean=0)", "freq((x - mean) / sigma)", ""),
    ("normal_cdf(x, sigma=1, mean=0)", "gaussian_cdf(x, sigma, mean)", ""),
)


def constants_among(names: Iterable[str], variables: Container[str]) -> dict[str, float]:
    """The values of those names that are constants, since no variable has them."""
    return {name: CONSTANTS[name] for name in names if name in CONSTANTS and name not in variables}
