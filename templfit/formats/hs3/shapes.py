"""The analytic distributions of HS3 whose arguments are ours under other names."""

# our type: (HS3's type, {our key: its key})
SHAPES: dict[str, tuple[str, dict[str, str]]] = {
    "gaussian": ("gaussian_dist", {"x": "x", "mean": "mean", "sigma": "sigma"}),
    "bifurcated_gaussian": (
        "bifurkated_gaussian_dist",
        {"x": "x", "mean": "mean", "sigma_low": "sigmaL", "sigma_high": "sigmaR"},
    ),
    "exponential": ("exponential_dist", {"x": "x", "c": "c"}),
    "lognormal": ("lognormal_dist", {"x": "x", "median": "mu", "k": "sigma"}),
    "poisson": ("poisson_dist", {"x": "x", "mean": "mean", "rounded": "integer"}),
    "uniform": ("uniform_dist", {"x": "x"}),
    "polynomial": ("polynomial_dist", {"x": "x", "coefficients": "coefficients"}),
    "chebychev": ("chebychev_dist", {"x": "x", "coefficients": "coefficients"}),
    "bernstein": ("bernstein_poly_dist", {"x": "x", "coefficients": "coefficients"}),
    "crystal_ball": ("crystalball_dist", {"x": "m", "mean": "m0", "sigma": "sigma", "alpha": "alpha", "n": "n"}),
    "double_crystal_ball": (
        "crystalball_doublesided_dist",
        {"x": "m", "mean": "m0"}
        | {
            f"{key}_{ours}": f"{key}_{its}"
            for key in ("sigma", "alpha", "n")
            for ours, its in (("low", "L"), ("high", "R"))
        },
    ),
    "argus": ("ARGUS_dist", {"x": "mass", "end": "resonance", "c": "slope", "p": "power"}),
    "landau": ("landau_dist", {"x": "x", "mean": "mean", "sigma": "sigma"}),
    "gamma": ("gamma_dist", {"x": "x", "gamma": "gamma", "beta": "beta", "mu": "mu"}),
    "formula": ("generic_dist", {"expression": "expression"}),
    "extended": ("extend_pdf", {"pdf": "pdf", "events": "norm"}),
    "product": ("product_dist", {"pdfs": "factors"}),
}
# Where HS3's argument is a function of ours: the formula that reads it, and the one that writes it.
CHANGED = {
    ("exponential", "c"): ("-({})", "-({})"),
    ("lognormal", "median"): ("exp({})", "log({})"),
    ("lognormal", "k"): ("exp({})", "log({})"),
}
