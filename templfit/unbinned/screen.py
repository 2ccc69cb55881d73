"""The peaks of a pdf that stand on a background, and the parameters that move or widen them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.jets import Jet, Value, plain
from templfit.likelihood.parameters import Parameters
from templfit.unbinned.compiled import CompiledPdf
from templfit.unbinned.composite import Envelope, Extended, Product, Sum
from templfit.unbinned.convolution import Convolution
from templfit.unbinned.pdf import Pdf
from templfit.unbinned.scope import Scope
from templfit.unbinned.shape import Shape

Path = tuple[tuple[Pdf, Pdf], ...]  # from the whole pdf to one of its terms: each mixture, and the part that is taken

_WIDENS = 0.3  # A parameter counts as a width if it widens a peak by at least this part of what it moves it.


@dataclass(frozen=True, eq=False)
class Peak:
    """One term of a sum. Parameters are given by their positions in the model."""

    compiled: CompiledPdf
    term: Pdf
    shape: Shape  # the part of the term that says where it peaks
    path: Path
    movers: dict[int, float]  # with the slope of the centre
    wideners: dict[int, float]  # with the slope of the logarithm of the width
    positions: frozenset[int]  # all that the term's shape depends on

    @property
    def axis(self) -> str:
        return str(self.shape.axis)

    def outline(self, points: Array) -> tuple[Array, Array]:
        """The centre and the width at each point."""
        found = self.shape.peak(self.shape.values(scope_of_many(self.compiled, points)))
        assert found is not None
        zeros = np.zeros(len(points))
        return found[0] + zeros, np.abs(found[1]) + zeros

    def share(self, scope: Scope) -> Value:
        """The term's fraction of the whole pdf."""
        share = 1.0
        for mixture, taken in self.path:
            share = share * sum(fraction for part, fraction in mixture.parts(scope) if part is taken)
        return share


def scope_of_many(compiled: CompiledPdf, points: Array) -> Scope:
    """For the arguments of a pdf at several points at once. Choices between pdfs are those of the first."""
    scope = compiled.scope(points.T)
    for label, varies in zip(compiled.labels, compiled.varies, strict=True):
        if not varies and np.ptp(scope.values[label]) == 0:
            scope.values[label] = scope.values[label][0]
    return scope.filled()


def movable_peaks(compiled: CompiledPdf, parameters: Parameters, *, on_background: bool = False) -> list[Peak]:
    """``on_background`` says that the whole pdf is one term of a sum, as a sample of a channel is."""
    peaks = []
    for axis in sorted(compiled.pdf.observables):
        for term, path in terms_along(compiled.pdf, axis):
            if on_background or any(isinstance(mixture, Sum) for mixture, _ in path):
                with np.errstate(all="ignore"):
                    peaks.append(_as_peak(compiled, parameters, term, path, axis))
    return [peak for peak in peaks if peak and (peak.movers or peak.wideners)]


def terms_along(pdf: Pdf, axis: str) -> Iterator[tuple[Pdf, Path]]:
    """The pdf written out as a sum, as far as that shows along one observable."""
    if isinstance(pdf, Sum | Extended | Envelope):
        for child in pdf.children:
            yield from ((term, ((pdf, child), *path)) for term, path in terms_along(child, axis))
        return
    if isinstance(pdf, Product | Convolution):
        for factor in pdf.children[:1] if isinstance(pdf, Convolution) else pdf.children:
            terms = list(terms_along(factor, axis)) if axis in factor.observables else []
            if len(terms) > 1:
                for term, path in terms:
                    if term.observables == factor.observables:
                        yield replace(pdf, pdfs=[term if other is factor else other for other in pdf.pdfs]), path
                return
    yield pdf, ()


def _as_peak(compiled: CompiledPdf, parameters: Parameters, term: Pdf, path: Path, axis: str) -> Peak | None:
    scope = compiled.scope(parameters.inits, 1).filled()
    shapes = [part for part in term.walk() if isinstance(part, Shape) and part.axis == axis]
    outlines = {shape: outline for shape in shapes if (outline := shape.peak(shape.values(scope)))}
    if not outlines:
        return None

    def slopes(value: Value) -> dict[int, float]:
        first = value.first if isinstance(value, Jet) else {}
        return {int(compiled.positions[k]): float(slope) for k, slope in first.items()}

    def centre_slopes(shape: Shape) -> dict[int, float]:
        return slopes(getattr(shape.values(scope), "mean", outlines[shape][0]))

    main = next(filter(centre_slopes, outlines), next(iter(outlines)))
    moves = centre_slopes(main)
    wideners = {}
    for shape, (_, width) in outlines.items():
        named = [value for key, value in vars(shape.values(scope)).items() if key.startswith(("sigma", "width"))]
        for value in named or [width]:
            for position, slope in slopes(value).items():
                if abs(slope) >= _WIDENS * abs(moves.get(position, 0.0)):
                    wideners[position] = slope / np.abs(plain(width))
    movers = {position: slope for position, slope in moves.items() if position not in wideners}
    arguments = (scope.term(argument) for part in term.walk() for argument in part.terms)
    positions = frozenset(position for argument in arguments for position in slopes(argument))
    return Peak(compiled, term, main, path, movers, wideners, positions)
