"""Fast, checked likelihood fits for particle physics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from templfit.version import __version__ as __version__

if TYPE_CHECKING:
    from templfit.base.errors import AsymptoticsWarning as AsymptoticsWarning
    from templfit.base.errors import BlindingWarning as BlindingWarning
    from templfit.base.errors import ConversionWarning as ConversionWarning
    from templfit.base.errors import FitError as FitError
    from templfit.base.errors import FitWarning as FitWarning
    from templfit.base.errors import InputError as InputError
    from templfit.base.errors import InputWarning as InputWarning
    from templfit.base.errors import RegionWarning as RegionWarning
    from templfit.base.errors import SamplingWarning as SamplingWarning
    from templfit.base.errors import TemplfitError as TemplfitError
    from templfit.base.errors import TemplfitWarning as TemplfitWarning
    from templfit.edit.builder import Builder as Builder
    from templfit.edit.diff import diff as diff
    from templfit.edit.lint import CheckResult as CheckResult
    from templfit.edit.lint import check as check
    from templfit.edit.patchset import PatchSet as PatchSet
    from templfit.edit.prune import prune as prune
    from templfit.edit.rename import rename as rename
    from templfit.edit.scale import scale as scale
    from templfit.edit.sort import sort as sort
    from templfit.edit.summary import Summary as Summary
    from templfit.edit.summary import inspect as inspect
    from templfit.edit.unfolding import unfolding as unfolding
    from templfit.formats.combination import combine as combine
    from templfit.formats.config import build as build
    from templfit.formats.convert import convert as convert
    from templfit.formats.loading import load as load
    from templfit.formats.patchsets import load_patchset as load_patchset
    from templfit.infer.bayes import PosteriorResult as PosteriorResult
    from templfit.infer.bayes import posterior as posterior
    from templfit.infer.derived import DerivedResult as DerivedResult
    from templfit.infer.derived import propagate as propagate
    from templfit.infer.fit import FitResult as FitResult
    from templfit.infer.fit import fit as fit
    from templfit.infer.goodness import CompatibilityResult as CompatibilityResult
    from templfit.infer.goodness import GoodnessResult as GoodnessResult
    from templfit.infer.goodness import compatibility as compatibility
    from templfit.infer.hypotest import HypotestResult as HypotestResult
    from templfit.infer.hypotest import SignificanceResult as SignificanceResult
    from templfit.infer.hypotest import StatisticResult as StatisticResult
    from templfit.infer.hypotest import asimov as asimov
    from templfit.infer.hypotest import statistic as statistic
    from templfit.infer.impacts import ImpactsResult as ImpactsResult
    from templfit.infer.impacts import impacts as impacts
    from templfit.infer.interval import IntervalResult as IntervalResult
    from templfit.infer.interval import interval as interval
    from templfit.infer.limit import LimitResult as LimitResult
    from templfit.infer.merge import merge as merge
    from templfit.infer.patchset import PatchsetResult as PatchsetResult
    from templfit.infer.patchset import scan_patchset as scan_patchset
    from templfit.infer.projection import ProjectionResult as ProjectionResult
    from templfit.infer.projection import project as project
    from templfit.infer.result import Result as Result
    from templfit.infer.result import load_result as load_result
    from templfit.infer.scan import ScanResult as ScanResult
    from templfit.infer.scan import scan as scan
    from templfit.infer.simplify import SimplifiedResult as SimplifiedResult
    from templfit.infer.simplify import simplify as simplify
    from templfit.infer.survey import Survey as Survey
    from templfit.infer.survey import survey as survey
    from templfit.infer.tests import gof as gof
    from templfit.infer.tests import hypotest as hypotest
    from templfit.infer.tests import significance as significance
    from templfit.infer.tests import upper_limit as upper_limit
    from templfit.infer.toys.belts import FeldmanCousinsResult as FeldmanCousinsResult
    from templfit.infer.toys.belts import feldman_cousins as feldman_cousins
    from templfit.infer.toys.limits import ToyLimitResult as ToyLimitResult
    from templfit.infer.toys.study import StudyResult as StudyResult
    from templfit.infer.toys.study import generate as generate
    from templfit.infer.toys.study import study as study
    from templfit.infer.toys.tests import GlobalSignificanceResult as GlobalSignificanceResult
    from templfit.infer.toys.tests import ToyGoodnessResult as ToyGoodnessResult
    from templfit.infer.toys.tests import ToyHypotestResult as ToyHypotestResult
    from templfit.infer.toys.tests import ToySignificanceResult as ToySignificanceResult
    from templfit.infer.toys.tests import global_significance as global_significance
    from templfit.infer.yields import yields as yields
    from templfit.infer.yieldtables import YieldsResult as YieldsResult
    from templfit.likelihood.data import Data as Data
    from templfit.likelihood.model import Model as Model
    from templfit.workspace.workspace import Workspace as Workspace

# Each name is imported on first use, so that a command pays only for what it needs.
_MODULES = {
    "base.errors": (
        "FitError",
        "InputError",
        "TemplfitError",
        "TemplfitWarning",
        "AsymptoticsWarning",
        "BlindingWarning",
        "ConversionWarning",
        "FitWarning",
        "InputWarning",
        "RegionWarning",
        "SamplingWarning",
    ),
    "formats.combination": ("combine",),
    "formats.config": ("build",),
    "formats.convert": ("convert",),
    "formats.loading": ("load",),
    "formats.patchsets": ("load_patchset",),
    "infer.bayes": ("PosteriorResult", "posterior"),
    "infer.derived": ("DerivedResult", "propagate"),
    "infer.fit": ("FitResult", "fit"),
    "infer.goodness": ("CompatibilityResult", "GoodnessResult", "compatibility"),
    "infer.hypotest": ("HypotestResult", "SignificanceResult", "StatisticResult", "asimov", "statistic"),
    "infer.impacts": ("ImpactsResult", "impacts"),
    "infer.interval": ("IntervalResult", "interval"),
    "infer.limit": ("LimitResult",),
    "infer.merge": ("merge",),
    "infer.patchset": ("PatchsetResult", "scan_patchset"),
    "infer.projection": ("ProjectionResult", "project"),
    "infer.result": ("Result", "load_result"),
    "infer.scan": ("ScanResult", "scan"),
    "infer.simplify": ("SimplifiedResult", "simplify"),
    "infer.survey": ("Survey", "survey"),
    "infer.tests": ("gof", "hypotest", "significance", "upper_limit"),
    "infer.toys.belts": ("FeldmanCousinsResult", "feldman_cousins"),
    "infer.toys.limits": ("ToyLimitResult",),
    "infer.toys.study": ("StudyResult", "generate", "study"),
    "infer.toys.tests": (
        "GlobalSignificanceResult",
        "ToyGoodnessResult",
        "ToyHypotestResult",
        "ToySignificanceResult",
        "global_significance",
    ),
    "infer.yields": ("yields",),
    "infer.yieldtables": ("YieldsResult",),
    "likelihood.data": ("Data",),
    "likelihood.model": ("Model",),
    "edit.builder": ("Builder",),
    "edit.diff": ("diff",),
    "edit.lint": ("CheckResult", "check"),
    "edit.patchset": ("PatchSet",),
    "edit.prune": ("prune",),
    "edit.rename": ("rename",),
    "edit.scale": ("scale",),
    "edit.sort": ("sort",),
    "edit.summary": ("Summary", "inspect"),
    "edit.unfolding": ("unfolding",),
    "workspace.workspace": ("Workspace",),
}
_PACKAGES = ("plot", "report", "unbinned")
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"templfit.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'templfit' has no attribute {name!r}")
    from templfit.base.arguments import exported

    globals()[name] = exported(getattr(import_module(f"templfit.{_HOMES[name]}"), name), __name__)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_PACKAGES])
