"""Distributions without observables as the constraints of parameters, also of single bins of a shapefactor."""

from collections.abc import Iterable

from templfit.base.errors import InputError
from templfit.formats.hs3.distributions import Distributions
from templfit.formats.hs3.entries import NameOrNumber
from templfit.formats.hs3.shapes import plain_argument
from templfit.formats.hs3.symbols import Symbols
from templfit.formats.rootmodel import fixed_flags
from templfit.model.measurements import Correlation, Setting
from templfit.model.pdf_constraints import ConstraintReader, factors_of
from templfit.model.pdfs.builtin import Gaussian
from templfit.model.pdfs.node import PdfNode


class Constraints:
    """Collects them while the channels are read. Most wait until all values are known, and ``apply`` is called."""

    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.analysis = symbols.analysis
        self.model = symbols.model
        self.pdfs: list[PdfNode] = []  # from channels, in the names of the file
        self.applied: set[str] = set()  # the plain Gaussians that modifiers name, which are settings at once
        self.pending: dict[str, PdfNode] = {}  # the other distributions that modifiers name
        self.of_modifiers: set[str] = set()  # our systematics whose modifiers ask for their usual constraint
        self._measured: dict[str, str] = {}  # the variables that were taken as numbers, with their constraints

    def read(self, name: str) -> PdfNode:
        return Distributions(self.symbols.functions).pdf(name)

    def add_named(self, root_name: str, pdf_name: str) -> None:
        """The distribution that a modifier names for its parameter."""
        if pdf_name in self.applied or pdf_name in self.pending:
            return
        pdf = self.read(pdf_name)
        name = self.model.components[root_name].name
        plain = self._plain_gaussian(pdf, root_name)
        if plain is None or self.model.settings[name].constraint is not None:
            self.pending[pdf_name] = pdf
            return
        centre, width = (self._number(given, pdf_name) for given in plain)
        self.model.change(name, constraint="gaussian", auxdata=(centre,), sigmas=(width,))
        self.applied.add(pdf_name)

    def _plain_gaussian(self, pdf: PdfNode, root_name: str) -> tuple[NameOrNumber, NameOrNumber] | None:
        """The centre and the width, if the pdf is a Gaussian of this parameter without any function."""
        if not isinstance(pdf, Gaussian) or any(name in self.symbols.graph for name in pdf.names):
            return None
        x, mean, sigma = (plain_argument(pdf.term(key)) for key in ("x", "mean", "sigma"))
        if x is None or mean is None or sigma is None or root_name not in (x, mean):
            return None
        return mean if x == root_name else x, sigma

    def _number(self, given: NameOrNumber, pdf_name: str) -> float:
        if not isinstance(given, str):
            return given
        if self.analysis.values.get(given) is None:
            raise InputError(f"the constraint {pdf_name!r} needs a value for {given!r}")
        self._measured[given] = pdf_name
        return self.analysis.start(given)

    def is_unconstrained(self, root_name: str) -> bool:
        """Whether it is a parameter that has no constraint so far."""
        if root_name not in self.model.components:
            return False
        setting = self.model.settings[self.model.components[root_name].name]
        return setting.auxdata is None and not any(root_name in pdf.names for pdf in self.pdfs)

    def factors(self) -> list[PdfNode]:
        """All that wait, in our names. This declares their variables, so it comes before these get their values."""
        for variable, pdf_name in self._measured.items():
            if variable in self.model.components and variable not in self.analysis.constants:
                raise InputError(f"the constraint {pdf_name!r} needs a fixed {variable!r}, which is a free parameter")
        auxiliary = [self.read(name) for name in self.analysis.auxiliary if name not in self.applied]
        factors = (factor for pdf in (*self.pdfs, *self.pending.values(), *auxiliary) for factor in factors_of(pdf))
        waiting = (factor for factor in factors if factor.name not in self.applied)
        return [factor.with_formulas(self.symbols.in_constraint) for factor in waiting]

    def apply(self, factors: list[PdfNode]) -> list[Correlation]:
        """Adds them to the settings, and returns the correlations between them."""
        if not factors:
            return []
        settings = self.model.settings
        for name in self.of_modifiers:  # so that a second constraint is refused, and does not replace the modifier's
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
