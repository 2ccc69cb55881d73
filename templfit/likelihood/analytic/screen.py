"""The peaks of a pdf that stand on a background, and the parameters that move or widen them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from templfit.expression.jets import Numeric
from templfit.likelihood.analytic.compiled import CompiledPdf
from templfit.likelihood.analytic.outlines import Outline, outline_of, slopes_of
from templfit.likelihood.parameters import Parameters
from templfit.model.pdfs.composite import Envelope, Extended, Product, Sum
from templfit.model.pdfs.convolution import Convolution
from templfit.model.pdfs.node import parts_first
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.scope import Scope

# The ways from the whole pdf down to one of its terms: each pdf on them, with a part that is taken.
Path = tuple[tuple[Pdf, Pdf], ...]

_MOST_TERMS = 256  # into which a product is multiplied out


@dataclass(frozen=True, eq=False)
class Peak:
    """One term of a sum. Parameters are given by their positions in the model."""

    compiled: CompiledPdf
    term: Pdf
    path: Path
    axis: str
    outline: Outline
    positions: frozenset[int]  # all that the term's shape depends on

    def share(self, scope: Scope) -> Numeric:
        """The term's fraction of the whole pdf."""
        if not self.path:
            return 1.0
        shares: dict[Pdf, Numeric] = {self.path[0][0]: 1.0}
        for whole, taken in self.path:
            share = shares[whole]
            if isinstance(whole, Sum | Extended | Envelope):
                share = share * sum(fraction for part, fraction in whole.parts(scope) if part is taken)
            shares[taken] = shares[taken] + share if taken in shares else share
        return shares[self.path[-1][1]]


def movable_peaks(compiled: CompiledPdf, parameters: Parameters, *, on_background: bool = False) -> list[Peak]:
    """``on_background`` says that the whole pdf is one term of a sum, as a sample of a channel is."""
    peaks = []
    for axis in sorted(compiled.pdf.observables):
        for term, path in terms_along(compiled.pdf, axis).items():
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


def terms_along(pdf: Pdf, axis: str) -> dict[Pdf, Path]:
    """The pdf written out as a sum, as far as that shows along one observable. A shared part is one term."""
    terms: dict[Pdf, dict[Pdf, Path]] = {}
    for part in parts_first([pdf]):
        if isinstance(part, Sum | Extended | Envelope):
            terms[part] = _of_mixture(part, terms)
        elif isinstance(part, Product | Convolution):
            terms[part] = _multiplied_out(part, axis, terms)
        else:
            terms[part] = {part: ()}
    return terms[pdf]


def _of_mixture(mixture: Pdf, terms: Mapping[Pdf, Mapping[Pdf, Path]]) -> dict[Pdf, Path]:
    found: dict[Pdf, Path] = {}
    for child in mixture.children:
        for term, path in terms[child].items():
            steps = (*found.get(term, ()), (mixture, child), *path)
            # Where ways join, the later of two equal steps is kept, so that it follows all that lead to it.
            found[term] = tuple(dict.fromkeys(steps[::-1]))[::-1]
    return found


def _multiplied_out(pdf: Product | Convolution, axis: str, terms: Mapping[Pdf, Mapping[Pdf, Path]]) -> dict[Pdf, Path]:
    for factor in pdf.children[:1] if isinstance(pdf, Convolution) else pdf.children:
        if axis in factor.observables and 1 < len(terms[factor]) <= _MOST_TERMS:
            return {
                pdf.replaced(pdfs=[term if other is factor else other for other in pdf.pdfs]): ((pdf, factor), *path)
                for term, path in terms[factor].items()
                if term.observables == factor.observables
            }
    return {pdf: ()}
