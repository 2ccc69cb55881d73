"""The narrow interface between models and inference.

Everything has a leading batch axis: ``x`` is [points, parameters], and so is a gradient.
A *value* is -ln L minus the constant at which the model would match the data exactly.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.expression import Expression
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.counts import CountTerms
from templfit.likelihood.data import Data, DataLike
from templfit.likelihood.parameters import Parameters
from templfit.workspace.workspace import Workspace

# In -ln L. A reach up to this only allows for rough estimates; a larger one asks for the higher minima too.
ESTIMATE_MARGIN = 0.3
NO_SUSPECTS: tuple[Array, Array, Array] = np.zeros(0, int), np.zeros(0, int), np.zeros(0)


class Factorisation(Protocol):
    @property
    def definite(self) -> Array:
        """For each point, whether the matrix is positive definite. If not, its solutions mean nothing."""

    def solve(self, right: Array) -> Array:
        """The inverse times ``right``, which is [points, parameters, columns]."""

    def variances(self) -> Array:
        """The diagonal of the inverse."""


class Curvature(Protocol):
    """Second derivatives, in a form that keeps their sparsity."""

    @property
    def diagonal(self) -> Array: ...

    def __getitem__(self, rows: Array) -> "Curvature": ...

    def factorise(self, shift: Array) -> Factorisation:
        """Factorise the matrix with ``shift`` added to its diagonal."""


class Evaluation(Protocol):
    @property
    def value(self) -> Array:
        """Infinite where the parameters are not allowed."""

    def derivatives(self, exact: bool) -> tuple[Array, Curvature]:
        """The gradient, and the Hessian if ``exact`` or else the Fisher matrix."""

    def steering(self) -> tuple[Array, Curvature]:
        """The gradient, and whatever positive stand-in for the Hessian makes a step cheapest."""

    def gradient(self) -> Array: ...

    def misfit(self) -> Array:
        """The value with each Poisson term replaced by the parabola that ``steering`` assumes."""

    def scan_suspects(self) -> tuple[Array, Array, Array]:
        """Where a lower minimum cannot be ruled out: (point, parameter, value), sorted in that order."""

    def refit_suspects(self) -> tuple[Array, Array, Array]:
        """Likewise for the parameters that only a full refit can clear."""

    def further_starts(self, reach: float, low: Array, high: Array) -> tuple[Array, Array]:
        """Points, and a whole start for each, near which a minimum may lie that is at most ``reach`` higher.

        ``low`` and ``high`` are the bounds of each point. Equal ones hold a parameter.
        """

    def walls(self) -> list[str]:
        """For the first point: the bins whose prediction a fit has pushed to zero."""

    def impossible(self) -> list[str]:
        """For the first point: the bins or events that cannot occur."""

    def excess_variance(self) -> tuple[Array, Array] | None:
        """Parameters, and [points, K, K]: how far event weights raise the gradient's variance above the Hessian."""


@dataclass(frozen=True)
class Edge:
    """A step or kink of a pdf. -ln L is not smooth where parameters move it past one of the ``points``."""

    axis: object  # the same for the edges along one observable of one pdf
    length: float  # of that observable's range
    place: float
    slopes: Array  # of the place, in each parameter
    points: Array  # events, or the borders of bins
    weights: Array
    roughness: float  # about how much -ln L changes at a point of weight 1
    jumps: bool  # whether -ln L jumps there, and does not merely bend


class EdgeFinder(Protocol):
    """The edges of one pdf."""

    movers: Array  # the parameters in its comparisons, absolute values and ends
    untraced: Array  # those of them that can make -ln L jump without an edge that ``edges`` could give

    def edges(self, x: Array, data: Data) -> list[Edge]:
        """At one point and for one data set. Edges that are smeared, or lie outside the range, are left out."""


class Likelihood(Protocol):
    workspace: Workspace
    parameters: Parameters
    constraints: Constraints
    pois: tuple[str, ...]
    source: str
    warnings: tuple[str, ...]
    batch_size: int  # how many points to evaluate at once
    cheap_steering: bool  # whether ``steering`` costs far less than the Hessian
    named_formulas: Mapping[str, Expression]
    # For each parameter in which the prediction can turn back: rising values, close enough to see every turn.
    sweeps: Mapping[int, Array]
    edge_finders: list[EdgeFinder]  # of the pdfs in which a parameter sits in a comparison, or moves an end
    blinded: Array  # which parameters' values must not be shown
    choices: Mapping[str, Any]  # what results should record about how the model was made

    @property
    def digest(self) -> Callable[[], str]: ...

    def data(self, given: DataLike = None) -> Data:
        """The observed data, or the given data after checks."""

    def with_parameters(self, parameters: Parameters) -> Self:
        """The same likelihood with other initial values and bounds."""

    def for_data(self, data: Data) -> Self:
        """The likelihood to fit these data with: for real data, without its blinded part."""

    def evaluate(self, x: Array, data: Data, softness: float = 0.0) -> Evaluation:
        """A ``softness`` above 0 rounds kinks and turns walls into barriers, by about that much in -ln L."""

    def constant(self, data: Data) -> Array:
        """What turns a value into -ln L."""

    def expected(self, x: Array) -> Data:
        """Asimov data: every count and auxiliary value at its expectation."""

    def draw(self, x: Array, generators: Sequence[np.random.Generator], count: int) -> Data:
        """``count`` toys from each generator, at one point or at one each, with the observed auxiliary data."""

    def coarse(self, data: Data) -> Data | None:
        """Far fewer events that give nearly the same fit, if there are many."""

    def sweep_data(self, x: Array, data: Data, position: int, reach: float) -> Data | None:
        """The data, or cheaper ones, to sweep a parameter on. None if only the minima ``x`` are within reach."""

    def effective_events(self, expected: Data) -> float:
        """How many events of the first of two Asimov sets carry the information that tells it from the second."""


class BinnedLikelihood(Likelihood, Protocol):
    """What yields and goodness of fit need besides."""

    channels: dict[str, slice]
    bins: int
    masked: Array | None  # bins that are predicted but not fitted
    hidden: Array  # bins whose observed counts are blinded

    terms: CountTerms
    event_channels: list[str]
    skipped: frozenset[str]  # unbinned channels that are not fitted

    def masking(self, masked: Array) -> Self: ...

    def without_data(self) -> Self: ...

    def expected_counts(self, x: Array) -> Array: ...

    def like(self, workspace: Workspace) -> Self:
        """The model of a workspace with the same bins, and this one's masked and blinded channels."""

    def bin_names(self, chosen: Array) -> list[str]: ...

    def yield_sums(self, x: Array, weights: Sequence[Array]) -> list[Array]:
        """For each channel [N, sums, bins + 1], from its weights [sums, samples]. The last column is the total."""

    def sum_variances(self, x: Array, inverse: Any, weights: Sequence[Array], softness: float) -> list[Array]:
        """Their variances at one point, from a factorisation of this model's Hessian."""


class EventLikelihood(Likelihood, Protocol):
    def projections(self, x: Array, covariance: Array, data: Data, **choices: Any) -> list[dict[str, Any]]:
        """Data and curves along observables. ``covariance`` is that of the parameters ``coupled``."""

    coupled: Array
    event_channels: list[str]
