"""The centre and the width of a peak as functions of the parameters: as its shape states them, or as measured."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.jets import Jet, Numeric, plain
from templfit.likelihood.analytic.compiled import CompiledPdf, gradient_of
from templfit.likelihood.parameters import Parameters
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.shape import Shape
from templfit.model.pdfs.spectra import Argus, Bernstein, Chebychev, DstD0Background, Exponential, Polynomial, Uniform
from templfit.model.pdfs.terms import Names
from templfit.model.pdfs.vertical import ShapeSum

Slopes = dict[int, float]  # by the position of the parameter in the model

_NEVER_PEAKS = Argus | Bernstein | Chebychev | DstD0Background | Exponential | Polynomial | Uniform
_WIDENS = 0.3  # A parameter counts as a width if it widens a peak by at least this part of what it moves it.
_CELLS = 128
_PROMINENCE = 5.0  # how much higher than at both ends of its range a peak is
_EXPLAINED = 0.9  # the part of a parameter's effect that must be a shift and a stretch


class Outline(Protocol):
    @property
    def movers(self) -> Slopes:
        """Of the centre, at the initial values."""

    @property
    def wideners(self) -> Slopes:
        """Of the logarithm of the width, likewise."""

    def at(self, points: Array) -> tuple[Array, Array]:
        """The centre and the width at each point."""


@dataclass(frozen=True)
class Stated:
    compiled: CompiledPdf
    shape: Shape
    movers: Slopes
    wideners: Slopes

    def at(self, points: Array) -> tuple[Array, Array]:
        found = self.shape.peak(self.shape.values(scope_of_many(self.compiled, points, self.shape)))
        assert found is not None
        zeros = np.zeros(len(points))
        return plain(found[0]) + zeros, np.abs(plain(found[1])) + zeros


@dataclass(frozen=True)
class Measured:
    """From the initial values on, the centre is linear, and the width a power of each positive parameter."""

    origin: Array
    centre: float
    width: float
    shifts: Array
    stretches: Array
    is_positive: Array
    movers: Slopes
    wideners: Slopes

    def at(self, points: Array) -> tuple[Array, Array]:
        steps = points - self.origin
        logarithmic = np.where(self.is_positive, self.origin * np.log(np.maximum(points / self.origin, 1e-9)), steps)
        return self.centre + steps @ self.shifts, self.width * np.exp(logarithmic @ self.stretches)


def scope_of_many(compiled: CompiledPdf, points: Array, part: Pdf | None = None) -> Scope:
    """For the arguments of a pdf at several points at once. They must make the same choices between pdfs."""
    values: dict[str, Numeric] = {}
    columns = points.T[compiled.positions]
    differ = (columns != columns[:, :1]).any(axis=1).tolist()
    for label, varies, differs, column in zip(compiled.labels, compiled.varies, differ, columns, strict=True):
        values[label] = column if varies or differs else column[0]
    return compiled.scope_with(values, part).filled()


def slopes_of(compiled: CompiledPdf, value: Numeric) -> Slopes:
    first = value.first if isinstance(value, Jet) else {}
    return {int(compiled.positions[k]): float(slope) for k, slope in first.items()}


def outline_of(compiled: CompiledPdf, parameters: Parameters, term: Pdf, axis: str) -> Outline | None:
    """None if the term is no peak along this observable."""
    scope = compiled.scope(parameters.inits, 1).filled()
    parts = [part for part in term.walk() if axis in part.observables]
    shapes = [part for part in parts if isinstance(part, Shape) and part.axis == axis]
    peaked = [shape for shape in shapes if shape.peak(shape.values(scope))]
    if peaked and (stated := _stated(compiled, scope, peaked)).movers | stated.wideners:
        return stated
    if all(part.children or isinstance(part, _NEVER_PEAKS) for part in parts):
        return None
    return _measured(compiled, parameters, term, axis)


def _stated(compiled: CompiledPdf, scope: Scope, shapes: list[Shape]) -> Stated:
    """Of several shapes, such as a line and its resolution, the first that moves gives the centre."""
    centres = {}
    widths = []
    for shape in shapes:
        arguments = shape.values(scope)
        centre, width = shape.peak(arguments) or (0.0, 0.0)
        centres[shape] = slopes_of(compiled, getattr(arguments, "mean", centre))
        named = [value for key, value in vars(arguments).items() if key.startswith(("sigma", "width"))]
        widths += [(slopes_of(compiled, value), np.abs(plain(width))) for value in named or [width]]
    main = next((shape for shape in shapes if centres[shape]), shapes[0])
    moves = centres[main]
    wideners = {
        position: float(slope / width)
        for slopes, width in widths
        for position, slope in slopes.items()
        if abs(slope) >= _WIDENS * abs(moves.get(position, 0.0))
    }
    return Stated(compiled, main, {k: slope for k, slope in moves.items() if k not in wideners}, wideners)


def around(centre: float, width: float, low: float, high: float) -> Array:
    """Edges from ``low`` to ``high`` that are dense near a peak."""
    farthest = np.arcsinh(max(high - centre, centre - low) / (2 * width))
    offsets = 2 * width * np.sinh(farthest * (np.arange(_CELLS + 1) * (2 / _CELLS) - 1))
    return np.unique(np.clip(centre + offsets, low, high))


def _interpolating(compiled: CompiledPdf, x: Array, term: Pdf) -> list[int]:
    """The parameters in the weights of a sum of shapes. Far out its area is above 1, which a hunt would fall for."""
    scope = compiled.scope(x, 1).filled()
    weights = [weight for part in term.walk() if isinstance(part, ShapeSum) for weight in part.terms]
    return [position for weight in weights for position in slopes_of(compiled, scope.term(weight))]


def _measured(compiled: CompiledPdf, parameters: Parameters, term: Pdf, axis: str) -> Measured | None:
    inits = parameters.inits
    item = compiled.observables[axis]
    if item.states or term.simulated:
        return None
    middles = {name: np.float64(other.low + other.high) / 2 for name, other in compiled.observables.items()}
    del middles[axis]

    def probabilities(edges: Array, order: int) -> Numeric:
        return term.evaluate(compiled.scope(inits, order).at(middles), Names([axis]), {axis: (edges[:-1], edges[1:])})

    edges = np.linspace(*item.window, _CELLS + 1)
    even = np.asarray(probabilities(edges, 0))
    if not even.max() > _PROMINENCE * max(even[0], even[-1]):
        return None
    edges = around(edges[even.argmax()], (edges[1] - edges[0]) / even.max() / 4, *item.window)
    fine = probabilities(edges, 1)
    below = np.cumsum(plain(fine))
    changes = gradient_of(fine, len(compiled.labels)).cumsum(axis=1)
    if not (np.isfinite(changes).all() and np.isfinite(below).all()):
        return None
    first, centre, last = np.interp([0.16, 0.5, 0.84], below, edges[1:])
    density = np.gradient(below, edges[1:])
    # What a shift, a stretch and the normalisation do to the distribution function.
    effects = np.column_stack([-density, -(edges[1:] - centre) * density, below, np.ones(len(below))])
    solution = np.linalg.lstsq(effects, changes.T)[0]
    is_explained = np.square(effects @ solution).sum(axis=0) > _EXPLAINED * np.square(changes).sum(axis=1)
    is_explained &= ~np.isin(compiled.positions, _interpolating(compiled, inits, term))
    shifts = np.zeros(len(inits))
    stretches = np.zeros(len(inits))
    positions = compiled.positions[is_explained]
    shifts[positions], stretches[positions] = solution[:2, is_explained]
    width = (last - first) / 2
    widens = np.abs(stretches) * width >= _WIDENS * np.abs(shifts)
    movers = {k: shifts[k] for k in positions.tolist() if not widens[k]}
    wideners = {k: stretches[k] for k in positions.tolist() if widens[k]}
    return Measured(inits, centre, width, shifts, stretches, (parameters.low >= 0) & (inits > 0), movers, wideners)
