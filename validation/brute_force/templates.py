"""One channel of templates, with formulas, a free factor, normsys and histosys."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from math import inf, log

import numpy as np
from numpy.polynomial import Polynomial

from validation.brute_force.likelihood import Data, Likelihood

SCATTERED_STARTS = 8
DOUBLINGS = 12  # of a free factor, to make up for a negative yield


@dataclass(frozen=True)
class Factor:
    """A formula, or one for each bin: as text for templfit and as a function of the named parameters."""

    text: str | list[str]
    function: Callable[[dict[str, np.ndarray]], np.ndarray]

    def modifier(self, sample):
        return {"name": f"{sample}_factor", "type": "formula", "data": self.text}

    def __call__(self, values):
        return self.function(values)


@dataclass(frozen=True)
class NormFactor:
    name: str

    def modifier(self, sample):
        return {"name": self.name, "type": "normfactor", "data": None}

    def __call__(self, values):
        return values[self.name]


@dataclass(frozen=True)
class NormSys:
    """The scheme `polyexp`."""

    name: str
    up: float
    down: float

    def modifier(self, sample):
        return {"name": self.name, "type": "normsys", "data": {"hi": self.up, "lo": self.down}}

    @cached_property
    def _sextic(self):
        """Its coefficients, from the highest power down."""
        conditions = []
        targets = []
        for (end, factor), order in product([(1, self.up), (-1, self.down)], range(3)):
            conditions.append([Polynomial.basis(power).deriv(order)(end) for power in range(6, -1, -1)])
            targets.append(factor * (end * log(factor)) ** order)
        return np.linalg.solve([*conditions, [0, 0, 0, 0, 0, 0, 1]], [*targets, 1])

    def __call__(self, values):
        pull = values[self.name]
        outside = np.exp(pull * np.where(pull > 0, log(self.up), -log(self.down)))
        return np.where(np.abs(pull) < 1, np.polyval(self._sextic, pull), outside)


@dataclass(frozen=True)
class HistoSys:
    """The scheme `polylinear`."""

    name: str
    up: np.ndarray
    down: np.ndarray

    def modifier(self, sample):
        data = {"hi_data": self.up.tolist(), "lo_data": self.down.tolist()}
        return {"name": self.name, "type": "histosys", "data": data}

    def shift(self, values, nominal):
        pull = values[self.name]
        inner = np.clip(pull, -1, 1)
        step = inner * (15 + inner**2 * (3 * inner**2 - 10)) / 8
        odd = (self.up - self.down) / 2
        even = (self.up + self.down) / 2 - nominal
        return np.column_stack([odd, even]) @ np.array([pull, pull * step])


@dataclass
class Sample:
    name: str
    nominal: np.ndarray
    factors: list[Factor | NormFactor | NormSys] = field(default_factory=list)
    shapes: list[HistoSys] = field(default_factory=list)

    def yields(self, values):
        template = self.nominal[:, None]
        for shape in self.shapes:
            template = template + shape.shift(values, self.nominal)
        scale = 1.0
        for factor in self.factors:
            scale = scale * factor(values)
        return template * scale

    def document(self):
        modifiers = [each.modifier(self.name) for each in [*self.factors, *self.shapes]]
        return {"name": self.name, "data": self.nominal.tolist(), "modifiers": modifiers}


class Templates(Likelihood):
    """`valleys` has, for each parameter with several minima, values that lie in all of them."""

    def __init__(self, parameters, samples, period=inf):
        self.parameters = parameters
        self.samples = samples
        self.period = period
        self.valleys = {}

    def observe(self, counts):
        self.observed = Data(counts, np.ones(len(counts)), np.zeros(len(self.parameters)))

    def rates(self, points, data=None):
        values = self.named(points)
        return sum(sample.yields(values) for sample in self.samples)

    def starts(self, poi, data, rng):
        choices = [self.valleys.get(parameter.name, [parameter.initial]) for parameter in self.parameters[1:]]
        lattice = np.array(list(product([poi], *choices))).T
        scattered = lattice[:, rng.integers(lattice.shape[1], size=SCATTERED_STARTS)]
        for row, parameter in zip(scattered[1:], self.parameters[1:], strict=True):
            if parameter.constrained:
                row[:] = rng.normal(0, 1.5, SCATTERED_STARTS)
            elif parameter.stated:
                row[:] = rng.uniform(parameter.low, parameter.high, SCATTERED_STARTS)
            else:
                row[:] = rng.uniform(0, 2, SCATTERED_STARTS)
        return np.column_stack([[poi, *self.initial[1:]], lattice, scattered, self._filled(lattice)])

    def _filled(self, starts):
        """Those forbidden starts that larger free factors allow, with such factors."""
        factors = [not (each.constrained or each.stated) for each in self.parameters]
        points = starts[:, self.rates(starts).min(axis=0) < 0]
        if not (any(factors) and points.size):
            return starts[:, :0]
        for _ in range(DOUBLINGS):
            points[np.ix_(factors, self.rates(points).min(axis=0) < 0)] *= 2
        return points[:, self.rates(points).min(axis=0) >= 0]

    def workspace(self):
        return {
            "channels": [{"name": "region", "samples": [sample.document() for sample in self.samples]}],
            "observations": [{"name": "region", "data": self.observed.counts.tolist()}],
            "measurements": self.measurements(),
            "version": "templfit-1",
        }
