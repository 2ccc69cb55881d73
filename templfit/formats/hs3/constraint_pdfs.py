"""Distributions without observables as the constraints of parameters."""

from collections.abc import Set

from templfit.base.errors import InputError
from templfit.formats.hs3.constraints import NamedConstraints
from templfit.formats.hs3.distributions import Distributions
from templfit.formats.rootgraph.constraints import apply_constraints
from templfit.model.measurements import Correlation
from templfit.model.pdf_constraints import factors_of
from templfit.model.pdfs.node import PdfNode


class ConstraintPdfs:
    """Collects them while the channels are read. They become settings once the values of all variables are known."""

    def __init__(self, named: NamedConstraints) -> None:
        self.named = named
        self.symbols = named.symbols
        self.model = named.model
        self.pdfs: list[PdfNode] = []  # from channels, in the names of the file

    def add_factor(self, name: str, observables: Set[str]) -> None:
        """A distribution that multiplies the templates of these observables."""
        pdf = self._read(name)
        if observables & self.symbols.graph.variables_in(pdf):
            raise InputError(f"{name!r} depends on an observable, so it is no constraint")
        self.pdfs.append(pdf)

    def _read(self, name: str) -> PdfNode:
        return Distributions(self.named.functions).pdf(name)

    def is_unconstrained(self, root_name: str) -> bool:
        """Whether it is a parameter that has no constraint so far."""
        if root_name not in self.model.components:
            return False
        setting = self.model.settings[self.model.components[root_name].name]
        return setting.auxdata is None and not any(root_name in pdf.names for pdf in self.pdfs)

    def factors(self) -> list[PdfNode]:
        """All that wait, in our names. This declares their variables, so it comes before these get their values."""
        pdfs = [*self.pdfs, *map(self._read, self.named.waiting())]
        waiting = (factor for pdf in pdfs for factor in factors_of(pdf) if factor.name not in self.named.applied)
        return [factor.with_formulas(self.symbols.in_constraint) for factor in waiting]

    def apply(self, factors: list[PdfNode]) -> list[Correlation]:
        """Adds them to the settings, and returns the correlations between them."""
        settings = self.model.settings
        for name in self.named.by_type:  # so that a second constraint is refused, and does not replace the modifier's
            self.model.change(name, constraint=settings[name].constraint or "gaussian")

        return apply_constraints(factors, settings, self.symbols.constraint_formulas)
