"""Analytic pdfs, their composition and their likelihood."""

from typing import TYPE_CHECKING

from templfit.base.arguments import check_methods, exported
from templfit.expression.complex_numbers import Complex as Complex
from templfit.expression.jets import Numeric as Numeric
from templfit.formats.roofit.translation.stated import RooFunction as RooFunction
from templfit.model.pdfs.angles import legendre as legendre
from templfit.model.pdfs.angles import spherical_harmonic as spherical_harmonic
from templfit.model.pdfs.builtin import *  # noqa: F403
from templfit.model.pdfs.composite import Simultaneous as Simultaneous
from templfit.model.pdfs.pdf import Pdf as Pdf
from templfit.model.pdfs.shape import Arguments as Arguments
from templfit.model.pdfs.shape import Shape as Shape
from templfit.model.pdfs.slots import HS3 as HS3
from templfit.model.pdfs.slots import RooFit as RooFit
from templfit.model.pdfs.table import BUILT_IN
from templfit.model.pdfs.terms import Argument as Argument
from templfit.model.pdfs.terms import Term as Term
from templfit.model.pdfs.terms import amplitude as amplitude
from templfit.model.pdfs.terms import formula as formula
from templfit.model.pdfs.variables import Category as Category
from templfit.model.pdfs.variables import Observable as Observable
from templfit.model.pdfs.variables import Parameter as Parameter
from templfit.unbinned.roofit import Factory as Factory
from templfit.unbinned.roofit import factory as factory
from templfit.unbinned.splot import sweights as sweights

_FUNCTIONS = ("amplitude", "factory", "formula", "legendre", "spherical_harmonic", "sweights")
_FOR_NEW_SHAPES = ("Argument", "Arguments", "HS3", "Numeric", "RooFit", "RooFunction", "Shape")
_CLASSES = ("Category", "Complex", "Factory", "Observable", "Parameter", "Pdf", "Simultaneous", "Term")

if not TYPE_CHECKING:  # A type checker cannot follow this, and takes the imports above.
    __all__ = sorted([*(cls.__name__ for cls in BUILT_IN), *_CLASSES, *_FOR_NEW_SHAPES, *_FUNCTIONS])

for _variable in (Category, Observable, Parameter):
    check_methods(_variable, ["__init__"])
for _name in _FUNCTIONS:
    globals()[_name] = exported(globals()[_name], __name__)
