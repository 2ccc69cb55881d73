"""Distributions without observables as the constraints of parameters, also of single bins of a shapefactor."""

from collections.abc import Iterable, Set

from templfit.base.errors import InputError
from templfit.formats.hs3.constraints import NamedConstraints
from templfit.formats.hs3.distributions import Distributions
from templfit.formats.rootmodel import fixed_flags
from templfit.model.measurements import Correlation, Setting
from templfit.model.pdf_constraints import ConstraintReader, factors_of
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
        return Distributions(self.symbols.functions).pdf(name)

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

        formulas = self.symbols.constraint_formulas
        used = {name for factor in factors for name in factor.names}
        used.update(name for formula in formulas.values() for name in formula.names)
        labels = used.difference(settings, formulas)
        bins = {name: _single_bins(settings[name]) for name in {label.rpartition("[")[0] for label in labels}}
        reader = ConstraintReader(settings | {item.name: item for listed in bins.values() for item in listed}, formulas)
        for factor in factors:
            reader.add(factor)
        for name in settings:
            settings[name] = reader.settings[name]
        for name in sorted(bins):
            settings[name] = _joined(settings[name], [reader.settings[item.name] for item in bins[name]])
        return reader.correlations


def _single_bins(setting: Setting) -> list[Setting]:
    """Each component as a parameter by itself."""
    components = enumerate(zip(setting.inits or (), fixed_flags(setting), strict=True))
    return [
        Setting(name=f"{setting.name}[{position}]", inits=(start,), fixed=fixed, constraint=setting.constraint)
        for position, (start, fixed) in components
    ]


def _joined(setting: Setting, bins: list[Setting]) -> Setting:
    """The setting with the constraints that its single bins have got."""
    first = next((item for item in bins if item.auxdata), None)
    if first is None:
        return setting
    for item in bins:
        is_alike = item.constraint == first.constraint and item.lists().keys() == first.lists().keys()
        if not is_alike and not item.fixed:
            raise InputError(f"the free bins of {setting.name!r} must all have constraints of one kind")
    numbers = {key: _of_each(bins, key) for key in first.lists() if key != "inits"}
    return setting.replace(constraint=first.constraint, **numbers)


def _of_each(bins: Iterable[Setting], key: str) -> tuple[float, ...]:
    """Any number will do for a fixed bin."""
    return tuple((getattr(item, key) or (1.0,))[0] for item in bins)
