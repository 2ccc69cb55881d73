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
        return (_binned(workspace.to_dict(), drawn) if self.binned else workspace).model()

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


X = u.Observable("x", LOW, HIGH)
MASS = u.Parameter("mass", 130, *MASSES)
WIDTH = u.Parameter("width", 1.5, *WIDTHS)


@pytest.mark.parametrize(
    "peak",
    [
        u.Formula(u.formula("exp(-(x - mass)^2 / (2 * width^2))", X, MASS, WIDTH)),
        u.Gaussian(X - MASS, 0, WIDTH),
        u.Sum([u.Gaussian(X, MASS, WIDTH), u.BifurcatedGaussian(X, MASS, WIDTH, WIDTH)], fractions=[0.3]),
    ],
    ids=["formula", "shifted", "sum"],
)
def test_a_peak_is_hunted_however_it_is_written(peak):
    hunt = HUNTS["plain"]
    drawn = hunt.draw(1001)
    background = u.Exponential(X, u.Parameter("slope0", -0.03, -0.2, 0.1))
    pdf = u.Sum([peak, background], [u.Parameter("ns0", 0, 0, 400), u.Parameter("nb0", 200, 0, 1e4)])
    assert hunt.nll(drawn, templfit.fit(pdf.model({"x": drawn[0]})).values) < hunt.lowest(drawn) + 1e-3


def test_a_strong_peak_moves_to_a_stronger_one():
    rng = np.random.default_rng(0)
    events = np.concatenate([rng.normal(130, 1, 2000), rng.normal(110, 1, 5000), rng.uniform(LOW, HIGH, 20000)])
    pdf = u.Sum([u.Gaussian(X, MASS, WIDTH), u.Uniform(X)], fractions=[u.Parameter("fraction", 0.1, 0, 1)])
    assert templfit.fit(pdf.model({"x": events})).values["mass"] == pytest.approx(110, abs=0.1)


def test_a_category_without_events_does_not_stop_the_hunt():
    hunt = Hunt(categories=2, own_yields=True)
    drawn = HUNTS["plain"].draw(1001)
    fit = templfit.fit(hunt.model([drawn[0], np.zeros(0)]))
    assert hunt.nll(drawn, fit.values) < HUNTS["plain"].lowest(drawn) + 1e-3


def _bell(events, mean, sigma):
    return SHAPES["gaussian"][0]((events - mean) / sigma) / sigma


# The yields of three peaks, of which the first and the last nearly coincide; and the true value of c.
TURNING = {
    "quadratic": (["20 * (c - 1)^2", "100 + 10 * c", "0"], lambda c: [20 * (c - 1) ** 2, 100 + 10 * c, 0], -2),
    "periodic": (
        ["150 + 150 * cos(c)", "60 + 60 * sin(2 * c)", "0"],
        lambda c: [150 + 150 * np.cos(c), 60 + 60 * np.sin(2 * c), 0],
        -0.8,
    ),
    "interfering": (
        ["200 * exp(c) + 1500", "0", "-900 * exp(c / 2)"],
        lambda c: [200 * np.exp(c) + 1500, 0, -900 * np.exp(c / 2)],
        0,
    ),
}


@pytest.mark.parametrize("events_below", [500, 20_000])
@pytest.mark.parametrize("name", TURNING)
def test_yields_that_turn_back_are_fitted_at_the_lowest_minimum(name, events_below):
    texts, yields, truth = TURNING[name]
    peaks = [(120, 2), (140, 2), (120.1, 2)]
    c = u.Parameter("c", 2.5, -3, 4)
    parts = [*(u.Gaussian(X, *peak) for peak in peaks), u.Uniform(X)]
    pdf = u.Sum(parts, [*(u.formula(text, c) for text in texts), events_below])
    events = pdf.sample(values={"c": truth}, seed=1)["x"]
    densities = np.array([_bell(events, *peak) for peak in peaks])

    def nll(value):
        return sum(yields(value)) - np.log(yields(value) @ densities + events_below / (HIGH - LOW)).sum()

    fit = templfit.fit(pdf.model({"x": events}))
    assert nll(fit.values["c"]) < min(map(nll, np.linspace(-3, 4, 300))) + 1e-3


@pytest.mark.parametrize(("kind", "count"), [("decay", 200), ("decay", 6000), ("formula", 200)])
def test_the_frequency_of_an_oscillation_is_found_across_its_range(kind, count):
    t = u.Observable("t", 0, 8)
    mixed = u.Category("mixed", {"no": 1, "yes": -1})
    frequency = u.Parameter("frequency", 2, 0, 9)
    pdf = u.MixingDecay(t, 1.5, mixed, 1, frequency, 0.25)
    if kind == "formula":
        pdf = u.Formula(u.formula("exp(-t / 1.5) * (1 + mixed * cos(frequency * t) / 2)", t, mixed, frequency))
    events = pdf.sample(count, {"frequency": 7}, seed=2)

    def nll(value):
        return -np.log1p(events["mixed"] * np.cos(value * events["t"]) / 2).sum()

    fit = templfit.fit(pdf.model(events))
    assert nll(fit.values["frequency"]) < min(map(nll, np.linspace(0, 9, 600))) + 1e-3


def test_ordinary_shapes_are_not_swept():
    power = u.Parameter("power", 3, 0, 20)
    tail = u.Parameter("tail", 5, 0, 20)
    falling = u.Formula(u.formula("(1 - x / 1000)^tail / (x / 1000)^power", X, power, tail))
    scale = u.formula("1.1^theta", u.Parameter("theta", 0, -5, 5, sigma=1))
    pdf = u.Sum([u.Gaussian(X, MASS, WIDTH * MASS / 125), falling], [u.Parameter("ns", 50, 0, 100) * scale, 100])
    assert not pdf.model(pdf.sample()).sweeps


def test_two_peaks_that_start_at_each_others_place_are_swapped():
    other = u.Parameter("other", 115, *MASSES)
    parts = [u.Gaussian(X, u.Parameter("mass", 145, *MASSES), 1.5), u.Gaussian(X, other, 2), u.Uniform(X)]
    pdf = u.Sum(parts, [u.Parameter(name, 3000, 0, 1e5) for name in ("narrow", "wide", "flat")])
    fit = templfit.fit(pdf.model(pdf.sample(values={"mass": 115, "other": 145})))
    assert [fit.values["mass"], fit.values["other"]] == pytest.approx([115, 145], abs=0.2)


def test_the_interval_of_a_mass_has_a_piece_at_each_of_two_equal_peaks():
    bump = special.ndtri((np.arange(30) + 0.5) / 30)
    events = np.concatenate([115 + bump, 145 + bump, np.linspace(LOW, HIGH, 300)])
    pdf = u.Sum([u.Gaussian(X, MASS, WIDTH), u.Uniform(X)], fractions=[u.Parameter("fraction", 0.1, 0, 1)])
    pieces = templfit.interval(pdf.model({"x": events}, poi="mass")).pieces["mass"]
    assert np.mean(pieces, axis=1) == pytest.approx([115, 145], abs=0.02)
