"""Fast, checked likelihood fits for particle physics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from templfit.version import __version__

if TYPE_CHECKING:
    from templfit.base.errors import FitError, InputError, TemplfitError, TemplfitWarning
    from templfit.formats.loading import load
    from templfit.infer.fit import fit
    from templfit.infer.hypotest import asimov, hypotest, significance, statistic
    from templfit.infer.limit import upper_limit
    from templfit.infer.result import load_result
    from templfit.workspace.workspace import Workspace

# Each name is imported on first use, so that a command pays only for what it needs.
_MODULES = {
    "base.errors": ("FitError", "InputError", "TemplfitError", "TemplfitWarning"),
    "formats.loading": ("load",),
    "infer.fit": ("fit",),
    "infer.hypotest": ("asimov", "hypotest", "significance", "statistic"),
    "infer.limit": ("upper_limit",),
    "infer.result": ("load_result",),
    "workspace.workspace": ("Workspace",),
}

__all__ = [
    "FitError",
    "InputError",
    "TemplfitError",
    "TemplfitWarning",
    "Workspace",
    "__version__",
    "asimov",
    "fit",
    "hypotest",
    "load",
    "load_result",
    "significance",
    "statistic",
    "upper_limit",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"templfit.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'templfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
