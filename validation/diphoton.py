"""Seeded models of a search in two photons: categories with peaks on backgrounds that are one of several functions."""

import numpy as np

from templfit.base.jsontext import JsonObject

_LOW = 100.0
_HIGH = 180.0
_MASS = 125.0
_SHARES = {"ggH": 0.7, "VBF": 0.15, "WH": 0.07, "ZH": 0.05, "ttH": 0.03}
_SHARED = ("scale", "smear", "material")
_RATES = ("lumi", "trigger", "photon_id", "pdf", "qcd_scale", "jes")


def diphoton(
    categories: int = 20,
    *,
    processes: int = 5,
    functions: int = 4,
    bins: tuple[int, int] = (100, 320),
    seed: int = 0,
) -> JsonObject:
    """The data follow none of the functions exactly, and have a signal of the strength 1."""
    rng = np.random.default_rng(seed)
    settings = [{"name": "r", "inits": [1], "bounds": [[-10, 20]]}]
    settings += [{"name": name, "inits": [0], "bounds": [[-4, 4]], "constraint": "gaussian"} for name in _SHARED]
    for setting in settings[1:]:
        setting["sigmas"] = [1]
    channels = []
    observations = []
    for number in range(categories):
        name = f"cat{number}"
        edges = np.linspace(_LOW, _HIGH, rng.integers(bins[0], bins[1] + 1) + 1)
        background = 10 ** rng.uniform(2.7, 4.7)
        signal = np.sqrt(background) * rng.uniform(0.3, 1.0)
        width = rng.uniform(1.0, 2.2)
        samples = [_signal(process, signal, width, number, rng) for process in list(_SHARES)[:processes]]
        samples.append(_background(name, background, functions, settings))
        channels.append({"name": name, "axes": [{"name": "m", "edges": edges.tolist()}], "samples": samples})
        observations.append({"name": name, "data": _counts(edges, background, signal, width, rng)})
    measurement = {"name": "fit", "config": {"poi": "r", "parameters": settings}}
    return {"channels": channels, "observations": observations, "measurements": [measurement], "version": "templfit-1"}


def _counts(edges: np.ndarray, background: float, signal: float, width: float, rng: np.random.Generator) -> list[int]:
    masses = (edges[1:] + edges[:-1]) / 2
    falling = masses ** -rng.uniform(1, 4) * np.exp(-rng.uniform(0.002, 0.02) * masses)
    peak = np.exp(-(((masses - _MASS) / width) ** 2) / 2)
    return rng.poisson(background * falling / falling.sum() + signal * peak / peak.sum()).tolist()


def _signal(process: str, signal: float, width: float, category: int, rng: np.random.Generator) -> JsonObject:
    """Every other category has double Crystal Balls, and the rest sums of two Gaussians."""
    mean = f"{_MASS} * (1 + {rng.uniform(0.0005, 0.002):.5f} * scale + {rng.uniform(0, 0.0005):.5f} * material)"
    sigma = f"{width * rng.uniform(0.9, 1.1):.3f} * (1 + {rng.uniform(0.02, 0.08):.3f} * smear)"
    if category % 2:
        parts = [{"type": "gaussian", "x": "m", "mean": mean, "sigma": f"{factor} * {sigma}"} for factor in (0.9, 2)]
        pdf = {"type": "sum", "pdfs": parts, "fractions": [0.85]}
    else:
        tails = {"alpha_low": 1.3, "n_low": 5, "alpha_high": 1.8, "n_high": 8}
        pdf = {"type": "double_crystal_ball", "x": "m", "mean": mean, "sigma_low": sigma, "sigma_high": sigma, **tails}
    modifiers = [{"name": "r", "type": "normfactor", "data": None}]
    for name in (*_RATES, f"theory_{process}"):
        sizes = {"hi": 1 + rng.uniform(0.01, 0.06), "lo": 1 - rng.uniform(0.01, 0.06)}
        modifiers.append({"name": name, "type": "normsys", "data": sizes, "interpolation": "smoothlog"})
    return {
        "name": process,
        "pdf": pdf,
        "at_centres": True,
        "data": [signal * _SHARES[process]],
        "modifiers": modifiers,
    }


def _background(category: str, events: float, functions: int, settings: list[JsonObject]) -> JsonObject:
    def free(name: str, start: float, low: float, high: float) -> str:
        settings.append({"name": f"{category}_{name}", "inits": [start], "bounds": [[low, high]]})
        return f"{category}_{name}"

    def power_law() -> JsonObject:
        return {"type": "formula", "expression": f"(m / 100)^{free('power', -4, -10, 0)}"}

    def exponentials() -> JsonObject:
        slopes = [free("steep", -0.06, -1, 0), free("flat", -0.02, -1, 0)]
        pdfs = [{"type": "exponential", "x": "m", "c": slope} for slope in slopes]
        return {"type": "sum", "pdfs": pdfs, "fractions": [free("fraction", 0.4, 0, 1)]}

    def bernstein() -> JsonObject:
        squares = [f"{free(f'b{k}', 0.75**k, -5, 5)}^2" for k in (1, 2, 3, 4)]
        return {"type": "bernstein", "x": "m", "coefficients": [1, *squares]}

    def laurent() -> JsonObject:
        pdfs = [{"type": "formula", "expression": f"(m / 100)^{power}"} for power in (-4, -5, -3)]
        fractions = [free(f"l{k}", 0.4, 0, 1) for k in (1, 2)]
        return {"type": "sum", "pdfs": pdfs, "fractions": fractions, "recursive": True}

    pdfs = [make() for make in (exponentials, power_law, bernstein, laurent)[:functions]]
    envelope = {"type": "envelope", "pdfs": pdfs, "index": free("index", 0, 0, functions - 1)}
    norm = {"name": free("norm", events, 0, 3 * events), "type": "normfactor", "data": None}
    return {"name": "background", "pdf": envelope, "at_centres": True, "data": [1], "modifiers": [norm]}
