"""A peak on an exponential background, as events or as a histogram."""

from dataclasses import dataclass, field
from math import ceil, pi, sqrt

import numpy as np
from scipy.ndimage import minimum_filter
from scipy.special import exprel, ndtr, roots_legendre

from validation.brute_force.likelihood import Data, Likelihood, Parameter

LATTICE_WIDTHS = 6
MASSES_PER_BIN = 4
LATTICE_STARTS = 10  # the lowest local minima of the lattice of masses and widths


class Gaussian:
    name = "gaussian"
    width_argument = "sigma"
    nodes_per_width = 2.5  # of the quadrature for Asimov events

    def density(self, z):
        return np.exp(-0.5 * z * z) / sqrt(2 * pi)

    def cumulative(self, z):
        return ndtr(z)


class BreitWigner:
    name = "breit_wigner"
    width_argument = "width"
    nodes_per_width = 7  # Its poles are only half a width from the axis. This many integrate it to 2e-6.

    def density(self, z):
        return 1 / (2 * pi * (z * z + 0.25))

    def cumulative(self, z):
        return np.arctan(2 * z) / pi


@dataclass
class Peak(Likelihood):
    """The yields are `signal * mu` and `background * norm`. Of norm, slope and width, those not free are in `held`."""

    parameters: list[Parameter]
    held: dict[str, float]
    shape: Gaussian | BreitWigner
    low: float
    high: float
    signal: float
    background: float
    edges: np.ndarray | None = None
    observed: Data = field(init=False)
    is_linear = True

    def named(self, points):
        return self.held | super().named(points)

    def rates(self, points, data):
        values = self.named(points)
        signal = self.signal * values["mu"]
        background = self.background * values["norm"]
        if self.edges is not None:
            return self.bin_yields(points, self.edges)
        positions = data.positions[:, None]
        span = self.high - self.low
        peak = self.shape.density((positions - values["mass"]) / values["width"])
        peak *= signal / (values["width"] * self._peak_integrals(values, np.array([self.low, self.high]))[0])
        smooth = np.exp(values["slope"] * (positions - self.low)) * (background / span / exprel(values["slope"] * span))
        return np.vstack([peak + smooth, signal + background])

    def bin_yields(self, points, edges):
        values = self.named(points)
        peak = self._peak_integrals(values, edges)
        offsets = edges[:, None] - self.low
        smooth = np.diff(offsets * exprel(values["slope"] * offsets), axis=0)
        signal = self.signal * values["mu"] / peak.sum(axis=0)
        background = self.background * values["norm"] / smooth.sum(axis=0)
        return signal * peak + background * smooth

    def _peak_integrals(self, values, edges):
        return np.diff(self.shape.cumulative((edges[:, None] - values["mass"]) / values["width"]), axis=0)

    def events(self, positions, weights):
        exposures = np.append(np.zeros(len(positions)), 1)
        return Data(np.append(weights, 0), exposures, np.zeros(len(self.parameters)), positions)

    def asimov(self, point):
        if self.edges is not None:
            return super().asimov(point)
        half = (self.high - self.low) / 2
        nodes, weights = roots_legendre(ceil(self.shape.nodes_per_width * 2 * half / self._widths()[0]))
        positions = self.low + half * (nodes + 1)
        densities = self.rates(point[:, None], self.events(positions, weights))[:-1, 0]
        return self.events(positions, half * weights * densities)

    def _parameter(self, name):
        return next(parameter for parameter in self.parameters if parameter.name == name)

    def _widths(self):
        if "width" in self.held:
            return np.array([self.held["width"]])
        width = self._parameter("width")
        return np.geomspace(width.low, width.high, LATTICE_WIDTHS)

    def starts(self, poi, data, rng):
        """The corners and the lowest local minima of a lattice of masses and widths."""
        mass = self._parameter("mass")
        widths = self._widths()
        spacing = widths[0] / 2
        if self.edges is not None:  # Each bin can have a minimum of its own.
            spacing = min(spacing, np.diff(self.edges).min() / MASSES_PER_BIN)
        masses = np.linspace(mass.low, mass.high, ceil((mass.high - mass.low) / spacing) + 1)
        norm = max(data.counts.sum() - self.signal * poi / 2, 1) / self.background
        values = {"mu": poi, "mass": masses[:, None], "width": widths, "norm": norm, "slope": self._slope(data)}
        shape = len(masses), len(widths)
        lattice = np.array([np.broadcast_to(values[each.name], shape).ravel() for each in self.parameters])
        heights = self.twice_nll(lattice, data).reshape(shape)
        dips = np.flatnonzero(heights == minimum_filter(heights, size=3, mode="nearest"))
        lowest = dips[np.argsort(heights.ravel()[dips])[:LATTICE_STARTS]]
        corners = np.arange(heights.size).reshape(shape)[[0, 0, -1, -1], [0, -1, 0, -1]]
        return lattice[:, np.unique([*lowest, *corners, *rng.integers(heights.size, size=3)])]

    def _slope(self, data):
        """Roughly that of a fit without signal."""
        if "slope" in self.held:
            return self.held["slope"]
        slope = self._parameter("slope")
        points = np.repeat(self.initial[:, None], 41, axis=1)
        values = self.named(points)
        values["mu"][:] = 0
        values["slope"][:] = np.linspace(slope.low, slope.high, points.shape[1])
        return values["slope"][self.twice_nll(points, data).argmin()]

    def workspace(self):
        arguments = self.held | {parameter.name: parameter.name for parameter in self.parameters}
        peak = {"type": self.shape.name, "x": "m", "mean": "mass", self.shape.width_argument: arguments["width"]}
        smooth = {"type": "exponential", "x": "m", "c": arguments["slope"]}
        document = {"measurements": self.measurements(), "version": "templfit-1"}
        if self.edges is None:
            yields = [f"{self.signal} * mu", f"{self.background} * {arguments['norm']}"]
            channel = {
                "name": "spectrum",
                "observables": [{"name": "m", "range": [self.low, self.high]}],
                "pdf": {"type": "sum", "pdfs": [peak, smooth], "yields": yields},
                "events": {"m": self.observed.positions.tolist()},
            }
            return document | {"unbinned": [channel], "channels": [], "observations": []}

        factors = {name: [{"name": name, "type": "normfactor", "data": None}] for name in ("mu", "norm")}
        if "norm" in self.held:
            factors["norm"] = []
        samples = [
            {"name": "peak", "data": [self.signal], "pdf": peak, "modifiers": factors["mu"]},
            {"name": "background", "data": [self.background], "pdf": smooth, "modifiers": factors["norm"]},
        ]
        channel = {"name": "spectrum", "axes": [{"name": "m", "edges": self.edges.tolist()}], "samples": samples}
        observation = {"name": "spectrum", "data": self.observed.counts.tolist()}
        return document | {"channels": [channel], "observations": [observation]}
