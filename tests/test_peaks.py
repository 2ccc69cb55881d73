"""Fits of weak peaks find the lowest minimum, as a dense grid with SciPy's minimiser finds it."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import ndimage, optimize, special

import templfit
from templfit import unbinned as u

pytestmark = pytest.mark.filterwarnings("ignore::templfit.TemplfitWarning")

LOW, HIGH = 100.0, 160.0
MASSES = (105.0, 155.0)
WIDTHS = (0.5, 4.0)
EDGES = np.linspace(LOW, HIGH, 121)
# The density and the distribution function of each shape, for a width of 1.
SHAPES = {
    "gaussian": (lambda z: np.exp(-z * z / 2) / np.sqrt(2 * np.pi), special.ndtr),
    "breit_wigner": (lambda z: 2 / np.pi / (1 + 4 * z * z), lambda z: np.arctan(2 * z) / np.pi),
}


@dataclass(frozen=True)
class Hunt:
    """A peak on a falling background. Category k has 1 + k / 2 times the width."""

    shape: str = "gaussian"
    signal: float = 10.0
    background: float = 200.0
    categories: int = 1
    own_yields: bool = False  # for the peak in each category
    yields: tuple[float, float] = (0.0, 400.0)  # bounds; equal ones hold the yield
    start: float = 10.0
    fraction: bool = False
    mass_sigma: float | None = None
    binned: bool = False

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        drawn = []
        for k in range(self.categories):
            peak = rng.normal(125, 1.5 * (1 + k / 2), rng.poisson(self.signal))
            rest = LOW + np.log1p(rng.random(rng.poisson(self.background)) * np.expm1(-1.8)) / -0.03
            drawn.append(np.append(peak, rest))
        return drawn

    def yield_name(self, k):
        return f"ns{k if self.own_yields else 0}"

    def model(self, drawn):
        x = u.Observable("x", LOW, HIGH)
        mass = u.Parameter("mass", 130, *MASSES, sigma=self.mass_sigma)
        width = u.Parameter("width", 1.5, *WIDTHS)
        pdfs = {}
        for k, events in enumerate(drawn):
            peak = {"gaussian": u.Gaussian, "breit_wigner": u.BreitWigner}[self.shape](x, mass, width * (1 + k / 2))
            parts = [peak, u.Exponential(x, u.Parameter(f"slope{k}", -0.03, -0.2, 0.1))]
            held = self.yields[0] == self.yields[1]
            signal = u.Parameter(
                self.yield_name(k), *((self.yields[0],) if held else (self.start, *self.yields)), fixed=held
            )
            if self.fraction:
                pdfs[f"c{k}"] = u.Sum(parts, fractions=[signal / len(events)])
            else:
                pdfs[f"c{k}"] = u.Sum(parts, [signal, u.Parameter(f"nb{k}", self.background, 0, 1e7)])
        category = u.Category("category", list(pdfs))
        columns = {"x": np.concatenate(drawn), "category": np.repeat(range(len(drawn)), list(map(len, drawn)))}
        workspace = u.Simultaneous(category, pdfs).workspace(columns)
        return (_binned(workspace.document, drawn) if self.binned else workspace).model()

    def _parts(self, k, events, mass, width, slope):
        """The peak and the background at the events or in the bins, and the weights of these."""
        density, below = SHAPES[self.shape]
        width = width * (1 + k / 2)
        inside = below((HIGH - mass) / width) - below((LOW - mass) / width)
        if self.binned:
            falling = np.diff(np.expm1(slope * (EDGES - LOW))) / np.expm1(slope * (HIGH - LOW))
            return np.diff(below((EDGES - mass) / width)) / inside, falling, np.histogram(events, EDGES)[0]
        falling = slope * np.exp(slope * (events - LOW)) / np.expm1(slope * (HIGH - LOW))
        return density((events - mass) / width) / (width * inside), falling, np.ones(len(events))

    def nll(self, drawn, values):
        """Up to a constant."""
        total = 0.0 if self.mass_sigma is None else ((values["mass"] - 130) / self.mass_sigma) ** 2 / 2
        for k, events in enumerate(drawn):
            peak, falling, weights = self._parts(k, events, values["mass"], values["width"], values[f"slope{k}"])
            signal = values[self.yield_name(k)]
            background = len(events) - signal if self.fraction else values[f"nb{k}"]
            total += signal + background - np.log(np.maximum(signal * peak + background * falling, 1e-30)) @ weights
        return total

    def lowest(self, drawn):
        masses, widths = np.meshgrid(np.linspace(*MASSES, 201), np.geomspace(*WIDTHS, 7))
        sizes = np.sqrt(self.background) * np.array([-2, -1.2, -0.7, -0.4, -0.2, 0.15, 0.3, 0.5, 0.75, 1.1, 1.6, 2.3])
        sizes = np.unique(np.clip(sizes, *self.yields))
        table = []
        for k, events in enumerate(drawn):
            peak, falling, weights = self._parts(k, events, masses[..., None], widths[..., None], -0.03)
            rates = (size * peak + (len(events) - size) * falling for size in sizes)
            table.append([-np.log(np.maximum(rate, 1e-30)) @ weights for rate in rates])
        table = np.array(table) if self.own_yields else np.sum(table, axis=0, keepdims=True)
        profile = table.min(axis=1).sum(axis=0) + ((masses - 130) / (self.mass_sigma or np.inf)) ** 2 / 2
        dips = np.flatnonzero(profile == ndimage.minimum_filter(profile, 3, mode="nearest"))
        found = []
        for dip in dips[profile.flat[dips].argsort()[:6]]:
            start = {"mass": (masses.flat[dip], 1, MASSES), "width": (widths.flat[dip], 1, WIDTHS)}
            for k, events in enumerate(drawn):
                size = sizes[table[k % len(table)].reshape(len(sizes), -1)[:, dip].argmin()]
                start[self.yield_name(k)] = (size, np.sqrt(len(events)) / 3, self.yields)
                start[f"slope{k}"] = (-0.03, 0.06 / np.sqrt(len(events)), (-0.2, 0.1))
                start[f"nb{k}"] = (len(events) - size, np.sqrt(len(events)), (0, 1e7))
            found.append(_polished(lambda values: self.nll(drawn, values), start))
        return min(found)


def _polished(function, start):
    """``start`` has a value, a scale and bounds for each name."""
    values, scales, bounds = map(np.array, zip(*start.values(), strict=True))
    return optimize.minimize(
        lambda steps: function(dict(zip(start, values + steps * scales, strict=True))),
        np.zeros(len(start)),
        method="SLSQP",
        bounds=(bounds - values[:, None]) / scales[:, None],
        options={"eps": 1e-6},
    ).fun


def _binned(document, drawn):
    """The same model with the peak and the background as samples of binned channels."""
    channels = []
    for spec in document["unbinned"]:
        samples = [
            {"name": name, "data": [1], "pdf": pdf, "modifiers": [{"name": size, "type": "normfactor", "data": None}]}
            for name, pdf, size in zip(("peak", "rest"), spec["pdf"]["pdfs"], spec["pdf"]["yields"], strict=True)
        ]
        channels.append({"name": spec["name"], "axes": [{"name": "x", "edges": EDGES.tolist()}], "samples": samples})
    observations = [
        {"name": channel["name"], "data": np.histogram(events, EDGES)[0].tolist()}
        for channel, events in zip(channels, drawn, strict=True)
    ]
    kept = {key: document[key] for key in ("measurements", "version")}
    return templfit.load({"channels": channels, "observations": observations, **kept})


HUNTS = {
    "plain": Hunt(),
    "no signal, from a yield of 0": Hunt(signal=0, start=0),
    "heavy tails": Hunt(shape="breit_wigner"),
    "fraction": Hunt(fraction=True, yields=(0, 150)),
    "negative yield": Hunt(signal=0, background=1500, yields=(-400, 400)),
    "held yield": Hunt(signal=0, yields=(12, 12)),
    "constrained mass": Hunt(signal=0, mass_sigma=6),
    "few events": Hunt(signal=2, background=15),
    "shared yield": Hunt(signal=4, background=100, categories=2),
    "own yields": Hunt(signal=4, background=100, categories=2, own_yields=True),
    "binned": Hunt(binned=True),
    "binned categories, held": Hunt(signal=0, categories=2, binned=True, yields=(8, 8)),
    "binned, negative yield": Hunt(signal=0, background=5000, binned=True, yields=(-900, 900)),
}


@pytest.mark.parametrize("name", HUNTS)
def test_a_weak_peak_is_fitted_at_the_lowest_minimum(name):
    hunt = HUNTS[name]
    for seed in range(2):
        drawn = hunt.draw(seed)
        assert hunt.nll(drawn, templfit.fit(hunt.model(drawn)).values) < hunt.lowest(drawn) + 1e-3
