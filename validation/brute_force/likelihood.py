"""What a drawn model offers to the brute force, written from the manual's formulas.

A point is a column of parameter values, with the POI first. Every function takes many points at once.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import inf, log, pi

import numpy as np
from scipy.special import gammaln


@dataclass(frozen=True)
class Parameter:
    name: str
    initial: float
    low: float = -inf
    high: float = inf
    scale: float = 1.0  # the yields are close to a parabola over this distance
    constrained: bool = False  # by a unit Gaussian
    stated: bool = False  # the workspace gives the initial value and the bounds

    def setting(self):
        return {"name": self.name, "inits": [self.initial], "bounds": [[self.low, self.high]]}


@dataclass(frozen=True)
class Data:
    """Terms `exposure * rate - count * ln(rate)`, and the centres of the constraints.

    A bin has an exposure of 1. An event has none, and a last term without a count holds the total yield.
    """

    counts: np.ndarray
    exposures: np.ndarray
    centres: np.ndarray
    positions: np.ndarray | None = None  # of events


class Likelihood(ABC):
    parameters: list[Parameter]
    observed: Data
    period: float = inf  # the shortest one of the yields in the POI
    is_linear: bool = False  # whether the POI only scales a signal
    last_return: float = 0.0  # above this value of the POI, the yields only move further from the data
    grid_core: float = 1e-4  # the part of the range around 0 in which the first grid stops getting finer

    @abstractmethod
    def rates(self, points, data):
        """The rate of each term (rows) at each point (columns)."""

    @abstractmethod
    def starts(self, poi, data, rng):
        """Points with this value of the POI, meant to include one in every valley of the other parameters."""

    @abstractmethod
    def workspace(self):
        """The same model and data, as a document for templfit."""

    def asimov(self, point):
        counts = self.rates(point[:, None], self.observed)[:, 0]
        return Data(counts, self.observed.exposures, point)

    @property
    def initial(self):
        return np.array([parameter.initial for parameter in self.parameters])

    @property
    def constrained(self):
        return np.array([parameter.constrained for parameter in self.parameters])

    def named(self, points):
        return {parameter.name: row for parameter, row in zip(self.parameters, points, strict=True)}

    def measurements(self):
        settings = [parameter.setting() for parameter in self.parameters if parameter.stated]
        return [{"name": "main", "config": {"poi": self.parameters[0].name, "parameters": settings}}]

    def twice_nll(self, points, data):
        """-2 ln L with all constants; infinite where a rate is negative."""
        constrained = self.constrained
        pulls = points[constrained] - data.centres[constrained, None]
        constant = 2 * gammaln(data.counts + 1).sum() + len(pulls) * log(2 * pi)
        with np.errstate(all="ignore"):
            rates = self.rates(points, data)
            logarithms = np.log(np.maximum(rates, np.finfo(float).tiny))
            values = 2 * (data.exposures @ rates - data.counts @ logarithms) + (pulls**2).sum(axis=0) + constant
            return np.where((rates.min(axis=0) >= 0) & np.isfinite(values), values, inf)
