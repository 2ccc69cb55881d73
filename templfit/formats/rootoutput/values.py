"""What a ROOT file of results can hold. Each value is named after the last part of its path."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array


@dataclass(frozen=True)
class Tree:
    """A TTree. Its branches have one length, and the types float64, float32 or int32."""

    branches: Mapping[str, Array]
    title: str = ""


@dataclass(frozen=True)
class Histogram:
    """A TH1, TH2 or TH3, without under- and overflow. ``values`` has an axis for each of ``edges``."""

    values: Array
    edges: Sequence[Array]
    variances: Array | None = None  # None stores errors of 0.
    labels: Sequence[str] = ()  # of the bins of every axis
    title: str = ""
    single_precision: bool = True  # such as TH1F, rather than TH1D


@dataclass(frozen=True)
class Graph:
    """A TGraphAsymmErrors."""

    x: Array
    y: Array
    x_errors: Array  # on either side
    y_low: Array
    y_high: Array
    title: str = ""


@dataclass(frozen=True)
class Text:
    """A TObjString."""

    text: str


class Variable(NamedTuple):
    """A RooRealVar."""

    name: str
    value: float
    error: float = 0.0
    low: float = float("-inf")
    high: float = float("inf")
    asymmetric_errors: tuple[float, float] | None = None  # The first is negative.
    is_constant: bool = False


@dataclass(frozen=True)
class ArgSet:
    """A RooArgSet."""

    variables: Sequence[Variable]


@dataclass(frozen=True)
class FitResult:
    """A RooFitResult of a fit that has converged."""

    final: Sequence[Variable]
    initial: Sequence[Variable]  # the same parameters, in the same order
    constants: Sequence[Variable]
    covariance: Array  # of ``final``
    min_nll: float
    edm: float
    covariance_quality: int  # MINUIT's: 3 is accurate, and 1 only an approximation

    @property
    def correlation(self) -> Array:
        """A parameter without an error is correlated with no other."""
        errors = np.sqrt(self.covariance.diagonal())
        errors[errors == 0] = np.inf
        correlation: Array = self.covariance / np.outer(errors, errors)
        np.fill_diagonal(correlation, 1.0)
        return correlation


@dataclass(frozen=True)
class Folder:
    """A TDirectory that exists even if it is empty. A path makes the folders that lead to it."""


Value = Tree | Histogram | Graph | Text | ArgSet | FitResult | Folder
Contents = Mapping[str, Value]  # by path, such as "shapes_prefit/signal_region/total"
