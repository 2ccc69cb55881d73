"""All that a minimiser sees of a likelihood.

Everything has a leading batch axis: ``x`` is [points, parameters], and so is a gradient.
A *value* is -ln L minus the constant at which the model would match the data exactly.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, Self

from templfit.base.arrays import Array
from templfit.engine.compiled import Objective
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.data import Data
from templfit.likelihood.leads import Hideouts, Leads
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.sweeps import Sweeps

if TYPE_CHECKING:  # It imports the code of pdfs.
    from templfit.likelihood.envelopes import Envelopes

# In -ln L. A reach up to this only allows for rough estimates; a larger one asks for the higher minima too.
ESTIMATE_MARGIN = 0.3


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

    def factorise(self, shift: Array) -> Factorisation:
        """Factorise the matrix with ``shift`` added to its diagonal."""


class Evaluation(Protocol):
    """A likelihood at a batch of points."""

    @property
    def value(self) -> Array:
        """Infinite where the parameters are not allowed."""

    def gradient(self) -> Array: ...

    def derivatives(self, exact: bool) -> tuple[Array, Curvature]:
        """The gradient, and the Hessian if ``exact`` or else the Fisher matrix."""

    def misfit(self) -> Array:
        """The value with each Poisson term replaced by the parabola that the Fisher matrix assumes."""

    def leads(self, reach: float, low: Array, high: Array) -> Leads:
        """If these points are minima: where others may lie that are at most ``reach`` higher.

        ``low`` and ``high`` are the bounds of each point. Equal ones hold a parameter.
        """

    def hideouts(self, low: Array, high: Array) -> Hideouts:
        """If these points are minima that hold a signal: where else it could hide from the data."""

    def walls(self) -> list[str]:
        """For the first point: the places where a fit has pushed the prediction to zero."""

    def impossible(self) -> list[str]:
        """For the first point: the bins or events that cannot occur."""

    def excess_variance(self) -> tuple[Array, Array] | None:
        """Parameters, and [points, K, K]: how far event weights raise the gradient's variance above the Hessian."""


@dataclass(frozen=True)
class Edge:
    """A step or kink of a pdf. -ln L is not smooth where parameters move it past one of the ``points``."""

    axis: Hashable  # the same for the edges along one observable of one pdf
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


class Compiled(Protocol):
    """What one thread needs for a fit in the engine, until its ``with`` block ends."""

    @property
    def total(self) -> Objective: ...

    def __enter__(self) -> Self: ...

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None: ...


class Likelihood(Protocol):
    @property
    def parameters(self) -> Parameters: ...

    @property
    def constraints(self) -> Constraints:
        """Their widths give a minimiser its scales."""

    @property
    def batch_size(self) -> int:
        """How many points to evaluate at once. The costlier a point, the fewer."""

    @property
    def sweeps(self) -> Sweeps:
        """The parameters in which the prediction can turn back."""

    @property
    def has_peaks(self) -> bool:
        """Whether a pdf has a peak that parameters move or widen."""

    @property
    def edge_finders(self) -> Sequence[EdgeFinder]:
        """Of the pdfs and formulas in which a parameter sits in a comparison, or moves an end."""

    @property
    def envelopes(self) -> "Envelopes | None":
        """What its discrete parameters switch, if it has any."""

    def category(self, number: int, data: Data) -> tuple["Likelihood", Data]:
        """One category of the envelopes alone, with all constraints, and its part of the data."""

    def evaluate(self, x: Array, data: Data, softness: float = 0.0) -> Evaluation:
        """A ``softness`` above 0 rounds kinks and turns walls into barriers, by about that much in -ln L."""

    def compiled(self, data: Data) -> Compiled | None:
        """The engine's own form of it for these data, unless it has terms in Python."""

    def coarse(self, data: Data) -> Data | None:
        """Far fewer events that give nearly the same fit, if there are many."""
