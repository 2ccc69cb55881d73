"""The terms of the sums in a pdf, at any depth."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace

from templfit.base.lists import distinct
from templfit.expression.jets import Numeric
from templfit.likelihood.unbinned.definition import Part
from templfit.model.pdfs.composite import Delegate, Envelope, Product, Sum
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.terms import Names


@dataclass(frozen=True)
class Component:
    label: str
    pdf: Pdf  # in a product, with the other factors
    share: Numeric  # of the channel's pdf
    variables: Names  # of its shape, and of its own yield or fraction

    @property
    def part(self) -> Part:
        return self.pdf, self.share


class Components:
    """Those of a pdf that describes the observables ``over``. A choice of pdfs is taken apart only if it is settled."""

    def __init__(self, pdf: Pdf, scope: Scope, over: Names, is_settled: bool = True) -> None:
        self._is_settled = is_settled
        self._scope = scope
        self._over = over
        self.whole = Component(_label(pdf), pdf, 1.0, Names(pdf.variables))
        terms = self._terms(pdf)
        labels = distinct([term.label for term in terms])
        # The terms of the outermost sum. A pdf that is no sum has none.
        self.outermost = [replace(term, label=label) for term, label in zip(terms, labels, strict=True)]

    @property
    def labels(self) -> list[str]:
        """At every depth."""
        return list(dict.fromkeys(self._labels_in(self.outermost)))

    def chosen(self, labels: Container[str]) -> list[Component]:
        """All that have one of these labels, but none that lies inside another of them."""
        return list(self._chosen_in(self.outermost, labels))

    def _labels_in(self, components: Sequence[Component]) -> Iterator[str]:
        for component in components:
            yield component.label
            yield from self._labels_in(self._inside(component))

    def _chosen_in(self, components: Sequence[Component], labels: Container[str]) -> Iterator[Component]:
        for component in components:
            if component.label in labels:
                yield component
            else:
                yield from self._chosen_in(self._inside(component), labels)

    def _inside(self, component: Component) -> list[Component]:
        return [replace(term, share=term.share * component.share) for term in self._terms(component.pdf)]

    def _terms(self, pdf: Pdf) -> list[Component]:
        """A sum whose fractions depend on an observable is not taken apart."""
        if isinstance(pdf, Product):
            return self._terms_of_product(pdf)
        has_moving_fractions = pdf.kind == "sum" and any(term.observables for term in pdf.terms)
        if has_moving_fractions or (isinstance(pdf, Envelope) and not self._is_settled):
            return []
        parts = pdf.parts(self._scope)
        if len(parts) == 1:
            inner, _ = parts[0]
            return [] if inner is pdf else self._terms(inner)
        amounts = pdf.terms if isinstance(pdf, Sum) else ()
        terms = []
        for position, (part, share) in enumerate(parts):
            of_amount = amounts[position].variables if position < len(amounts) else {}
            terms.append(Component(_label(part), part, share, Names([*part.variables, *of_amount])))
        return terms

    def _terms_of_product(self, product: Product) -> list[Component]:
        """Those of its first factor that is a sum and is normalised by itself, each times the other factors."""
        if product.given and product.motion.movers:
            return []  # A new product would not know of these moving edges.
        for factor, _ in product.stages(self._over):
            if factor in product.pdfs and (terms := self._terms(factor)):
                return [replace(term, pdf=_exchanged(product, factor, term.pdf)) for term in terms]
        return []


def _exchanged(product: Product, old: Pdf, new: Pdf) -> Pdf:
    pdfs = [new if factor is old else factor for factor in product.pdfs]
    observables = Names().union(*(factor.observables for factor in pdfs))
    given = product.given and [sorted(names & observables) for names in product.conditions]
    return product.replaced(pdfs=pdfs, given=given)


def _label(pdf: Pdf) -> str:
    """A pdf that only gives another a yield goes by that one's name, unless it has its own."""
    if pdf.name is None and isinstance(pdf, Delegate) and len(pdf.children) == 1:
        return _label(pdf.children[0])
    return pdf.label
