"""Analytic pdfs, their composition and their likelihood."""

from templfit.base.arguments import check_methods, exported
from templfit.model.pdfs.composite import Envelope, Extended, Product, Simultaneous, Sum
from templfit.model.pdfs.convolution import Convolution
from templfit.model.pdfs.custom import Efficiency, Formula, Function
from templfit.model.pdfs.decays import CPDecay, Decay, GeneralDecay, MixingDecay
from templfit.model.pdfs.empirical import Histogram, KernelEstimate
from templfit.model.pdfs.morphing import IntegralMorph, MomentMorph
from templfit.model.pdfs.multivariate import MultivariateGaussian
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.peaks import (
    BifurcatedGaussian,
    BreitWigner,
    CrystalBall,
    DoubleCrystalBall,
    Gaussian,
    Johnson,
    Landau,
    Novosibirsk,
    Voigtian,
)
from templfit.model.pdfs.spectra import (
    Argus,
    Bernstein,
    Chebychev,
    Exponential,
    Gamma,
    LogNormal,
    Poisson,
    Polynomial,
    Uniform,
)
from templfit.model.pdfs.variables import Category, Observable, Parameter, formula
from templfit.unbinned.roofit import factory
from templfit.unbinned.splot import sweights

__all__ = [
    "Argus",
    "Bernstein",
    "BifurcatedGaussian",
    "BreitWigner",
    "CPDecay",
    "Category",
    "Chebychev",
    "Convolution",
    "CrystalBall",
    "Decay",
    "DoubleCrystalBall",
    "Efficiency",
    "Envelope",
    "Exponential",
    "Extended",
    "Formula",
    "Function",
    "Gamma",
    "Gaussian",
    "GeneralDecay",
    "Histogram",
    "IntegralMorph",
    "Johnson",
    "KernelEstimate",
    "Landau",
    "LogNormal",
    "MixingDecay",
    "MomentMorph",
    "MultivariateGaussian",
    "Novosibirsk",
    "Observable",
    "Parameter",
    "Pdf",
    "Poisson",
    "Polynomial",
    "Product",
    "Simultaneous",
    "Sum",
    "Uniform",
    "Voigtian",
    "factory",
    "formula",
    "sweights",
]

# The other methods of a pdf are called at every step of a fit, and never by users.
_CHECKED_METHODS = ("__init__", "density", "integral", "cdf", "sample", "workspace", "model")

for _name in __all__:
    if isinstance(_member := globals()[_name], type):
        check_methods(_member, _CHECKED_METHODS)
    else:
        globals()[_name] = exported(_member, __name__)
