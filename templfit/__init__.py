"""Fast, checked likelihood fits for particle physics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from templfit.version import __version__ as __version__

if TYPE_CHECKING:
    from templfit.base.errors import FitError as FitError
    from templfit.base.errors import InputError as InputError
    from templfit.base.errors import TemplfitError as TemplfitError
    from templfit.base.errors import TemplfitWarning as TemplfitWarning
    from templfit.formats.combination import combine as combine
    from templfit.formats.config import build as build
    from templfit.formats.convert import convert as convert
    from templfit.formats.loading import load as load
    from templfit.formats.patchsets import load_patchset as load_patchset
    from templfit.infer.fit import fit as fit
    from templfit.infer.hypotest import asimov as asimov
    from templfit.infer.hypotest import hypotest as hypotest
    from templfit.infer.hypotest import significance as significance
    from templfit.infer.hypotest import statistic as statistic
    from templfit.infer.limit import upper_limit as upper_limit
    from templfit.infer.patchset import scan_patchset as scan_patchset
    from templfit.infer.result import load_result as load_result
    from templfit.workspace.builder import Builder as Builder
    from templfit.workspace.diff import diff as diff
    from templfit.workspace.editing import sort as sort
    from templfit.workspace.lint import check as check
    from templfit.workspace.patchset import PatchSet as PatchSet
    from templfit.workspace.prune import prune as prune
    from templfit.workspace.rename import rename as rename
    from templfit.workspace.summary import inspect as inspect
    from templfit.workspace.workspace import Workspace as Workspace

# Each name is imported on first use, so that a command pays only for what it needs.
_MODULES = {
    "base.errors": ("FitError", "InputError", "TemplfitError", "TemplfitWarning"),
    "formats.combination": ("combine",),
    "formats.config": ("build",),
    "formats.convert": ("convert",),
    "formats.loading": ("load",),
    "formats.patchsets": ("load_patchset",),
    "infer.fit": ("fit",),
    "infer.hypotest": ("asimov", "hypotest", "significance", "statistic"),
    "infer.limit": ("upper_limit",),
    "infer.patchset": ("scan_patchset",),
    "infer.result": ("load_result",),
    "workspace.builder": ("Builder",),
    "workspace.diff": ("diff",),
    "workspace.editing": ("sort",),
    "workspace.lint": ("check",),
    "workspace.patchset": ("PatchSet",),
    "workspace.prune": ("prune",),
    "workspace.rename": ("rename",),
    "workspace.summary": ("inspect",),
    "workspace.workspace": ("Workspace",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'templfit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"templfit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(_HOMES)
