"""The peaks of a pdf that stand on a background, and the parameters that move or widen them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from templfit.expression.jets import Value
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.unbinned.compiled import CompiledPdf
from templfit.likelihood.unbinned.outlines import Outline, outline_of, slopes_of
from templfit.model.pdfs.composite import Envelope, Extended, Product, Sum
from templfit.model.pdfs.convolution import Convolution
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.scope import Scope

Path = tuple[tuple[Pdf, Pdf], ...]  # from the whole pdf to one of its terms: each mixture, and the part that is taken


@dataclass(frozen=True, eq=False)
class Peak:
    """One term of a sum. Parameters are given by their positions in the model."""

    compiled: CompiledPdf
    term: Pdf
    path: Path
    axis: str
    outline: Outline
    positions: frozenset[int]  # all that the term's shape depends on

    def share(self, scope: Scope) -> Value:
        """The term's fraction of the whole pdf."""
        share = 1.0
        for mixture, taken in self.path:
            share = share * sum(fraction for part, fraction in mixture.parts(scope) if part is taken)
        return share


def movable_peaks(compiled: CompiledPdf, parameters: Parameters, *, on_background: bool = False) -> list[Peak]:
    """``on_background`` says that the whole pdf is one term of a sum, as a sample of a channel is."""
    peaks = []
    for axis in sorted(compiled.pdf.observables):
        for term, path in terms_along(compiled.pdf, axis):
            if not on_background and not any(isinstance(mixture, Sum) for mixture, _ in path):
                continue
            with np.errstate(all="ignore"):
                positions = _positions(compiled, parameters, term)
                outline = outline_of(compiled, parameters, term, axis) if positions else None
            if outline and (outline.movers or outline.wideners):
                peaks.append(Peak(compiled, term, path, axis, outline, positions))
    return peaks


def _positions(compiled: CompiledPdf, parameters: Parameters, term: Pdf) -> frozenset[int]:
    values = compiled.scope(parameters.inits, 1).values
    names = term.variables.keys() - term.observables
    return frozenset(position for name in names for position in slopes_of(compiled, values[name]))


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
