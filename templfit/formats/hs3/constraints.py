"""The constraints that modifiers name. Nearly all are plain Gaussians, which become settings at once."""

from templfit.base.errors import InputError
from templfit.formats.hs3.decoding import Entry, decode, inside
from templfit.formats.hs3.functions import Functions
from templfit.formats.rootgraph.symbols import ModelSymbols
from templfit.formats.rootgraph.terms import NameOrNumber, is_number

_GAUSSIAN = "gaussian_dist"


class GaussianConstraint(Entry, tag=_GAUSSIAN):
    """With it, templates are read and written without the time that the classes of pdfs take to import."""

    x: NameOrNumber
    mean: NameOrNumber
    sigma: NameOrNumber


class NamedConstraints:
    def __init__(self, functions: Functions, symbols: ModelSymbols) -> None:
        self.functions = functions
        self.symbols = symbols
        self.contents = functions.contents
        self.analysis = functions.analysis
        self.model = symbols.model
        self.applied: set[str] = set()  # the distributions that have become settings
        self.pending: list[str] = []  # those that are more than a plain Gaussian
        self.by_type: set[str] = set()  # our systematics whose modifiers name the type of their usual constraint
        self._measured: dict[str, str] = {}  # the variables that were taken as numbers, with their constraints

    def add(self, root_name: str, pdf_name: str) -> None:
        """The distribution that a modifier names for its parameter."""
        if pdf_name in self.applied or pdf_name in self.pending:
            return
        name = self.model.components[root_name].name
        gaussian = self._plain_gaussian(pdf_name, root_name)
        if gaussian is None or self.model.settings[name].constraint is not None:
            self.pending.append(pdf_name)
            return
        centre = self._number(gaussian.mean if gaussian.x == root_name else gaussian.x, pdf_name)
        width = self._number(gaussian.sigma, pdf_name)
        self.model.change(name, constraint="gaussian", auxdata=(centre,), sigmas=(width,))
        self.applied.add(pdf_name)

    def _plain_gaussian(self, pdf_name: str, root_name: str) -> GaussianConstraint | None:
        """The distribution, if it is a Gaussian of this parameter without any function."""
        entry = self.contents.distributions[pdf_name]
        if entry.get("type") not in (_GAUSSIAN, "normal_dist"):
            return None
        with inside(f"distribution {pdf_name!r}"):
            gaussian = decode(entry | {"type": _GAUSSIAN}, GaussianConstraint)
        has_function = any(given in self.contents.functions for given in (gaussian.x, gaussian.mean, gaussian.sigma))
        return gaussian if root_name in (gaussian.x, gaussian.mean) and not has_function else None

    def _number(self, given: NameOrNumber, pdf_name: str) -> float:
        if is_number(given):
            return float(given)
        variable = str(given)
        if self.analysis.values.get(variable) is None:
            raise InputError(f"the constraint {pdf_name!r} needs a value for {variable!r}")
        self._measured[variable] = pdf_name
        return self.analysis.start(variable)

    def check_measured(self) -> None:
        """Once all channels are read: a variable that was taken as a number must not be a free parameter."""
        for variable, pdf_name in self._measured.items():
            if variable in self.model.components and variable not in self.analysis.constants:
                raise InputError(f"the constraint {pdf_name!r} needs a fixed {variable!r}, which is a free parameter")

    def waiting(self) -> list[str]:
        """The distributions that the modifiers and the likelihood name, and that are no settings yet."""
        return [name for name in (*self.pending, *self.analysis.auxiliary) if name not in self.applied]
