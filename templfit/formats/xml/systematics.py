"""A measurement's ConstraintTerms, and the parameters that they give to systematics."""

from collections.abc import Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element

from templfit.base.errors import InputError, choose
from templfit.expression import quote
from templfit.formats.rootmodel import BETA_TOP, RootModel
from templfit.formats.xml.elements import inside, number, required, words_in
from templfit.model.measurements import Setting

# These change the channels, which all measurements of a workspace share.
CHANNEL_TERMS = ("LogNormal", "Gamma", "NoConstraint")

_UNIFORM_SIGMA = 100.0  # ROOT's "Uniform" is a Gaussian as wide as this.


class Term(NamedTuple):
    kind: str = "Gaussian"
    size: float = 1.0  # its RelativeUncertainty

    @property
    def changes_channels(self) -> bool:
        return self.kind in CHANNEL_TERMS


def constraint_terms(measurement: Element) -> dict[str, Term]:
    """By the name of the systematic."""
    terms = {}
    with inside(measurement):
        for element in measurement.findall("ConstraintTerm"):
            kind = choose("ConstraintTerm", required(element, "Type"), ("Gaussian", "Uniform", *CHANNEL_TERMS))
            size = number(element, "RelativeUncertainty") if kind in ("LogNormal", "Gamma") else 1.0
            if not 1e-9 < size < 1e9:
                raise InputError(f"a {kind} ConstraintTerm needs a RelativeUncertainty above 0")
            for name in words_in(element):
                terms[name] = Term(kind, size)
    return terms


def channel_terms(terms: Mapping[str, Term]) -> dict[str, Term]:
    return {name: term for name, term in terms.items() if term.changes_channels}


class Systematics:
    """Declares the parameter or formula that drives the interpolation of each systematic."""

    def __init__(self, model: RootModel, terms: Mapping[str, Term]) -> None:
        self._model = model
        self._terms = terms

    def overallsys_driver(self, name: str) -> str | None:
        """None if the systematic is removed."""
        kind, size = self._terms.get(name, Term())
        if kind == "NoConstraint":
            return None
        if kind == "Gamma":
            return self._pull(name, quote(self._beta(name, size)), size)
        alpha = self.histosys_driver(name)
        if kind == "LogNormal":
            return self._pull(name, f"{1 + size!r}^{quote(alpha)}", size)
        return alpha

    def histosys_driver(self, name: str) -> str:
        """ROOT always drives a HistoSys by the plain alpha."""
        model = self._model
        alpha = model.systematic(f"alpha_{name}")
        kind = self._terms.get(name, Term()).kind
        if kind == "LogNormal":
            model.change(alpha, constraint="gaussian", auxdata=(0.0,), sigmas=(1.0,))
        elif kind == "Uniform":
            model.change(alpha, constraint="gaussian", auxdata=(0.0,), sigmas=(_UNIFORM_SIGMA,))
            model.change(alpha, open_below=None, open_above=None)  # The range is what defines a flat prior.
        return alpha

    def _beta(self, name: str, size: float) -> str:
        """A factor around 1 with a gamma constraint."""
        count = size**-2
        setting = Setting(
            name=f"beta_{name}",
            inits=(1.0,),
            bounds=((0.0, BETA_TOP),),
            open_above=True,
            constraint="gamma",
            auxdata=(count,),
            factors=(count,),
        )
        return self._model.declare([setting.name], setting)

    def _pull(self, name: str, factor: str, size: float) -> str:
        """A formula for how many times ``size`` the factor is away from 1."""
        pull = f"{name}#pull"
        self._model.formulas[pull] = f"({factor} - 1) / {size!r}"
        return pull
