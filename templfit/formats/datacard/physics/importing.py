"""Imports a user's model among the stand-in modules, and takes them all away again."""

import copy
import importlib
import os
import re
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from templfit.base.errors import InputError, suggest
from templfit.formats.datacard.physics.builtin.modules import BUILT_IN
from templfit.formats.datacard.physics.builtin.processes import lists_restored
from templfit.formats.datacard.physics.objects import UnsupportedError
from templfit.formats.datacard.physics.root import root_members

_ROOT = "ROOT"
_TOP = "HiggsAnalysis"
_COMBINE = f"{_TOP}.CombinedLimit"
_NEVER_FROM_A_FILE = "SMHiggsBuilder"  # Combine's own would not know where the tables are.
_TABLES = "data/lhc-hxswg"  # in Combine's source
_ONE_AT_A_TIME = threading.RLock()  # sys.modules is shared.


def tables_folder(given: str | os.PathLike[str] | None) -> Path | None:
    """By default where Combine looks."""
    if given is not None:
        if not Path(given).is_dir():
            raise InputError(f"{os.fspath(given)}: the Higgs tables must be a folder, Combine's {_TABLES}")
        return Path(given).absolute()
    if release := os.environ.get("CMSSW_BASE"):
        return Path(release, "src", _TOP, "CombinedLimit", _TABLES)
    return Path(os.environ["COMBINE_SRC"], _TABLES) if os.environ.get("COMBINE_SRC") else None


def is_library(file: str) -> bool:
    """Whether it belongs to Python, to an installed package or to templfit."""
    is_pythons = file.startswith(("<", sysconfig.get_path("stdlib") + os.sep))
    return is_pythons or bool(re.search(r"(site|dist)-packages", file)) or not is_outside_templfit(file)


def is_outside_templfit(file: str) -> bool:
    return not file.startswith(f"{Path(__file__).parents[3]}{os.sep}")


def has_models(members: Mapping[str, object]) -> bool:
    """Whether a module has a class of physics models."""
    return any("doParametersOfInterest" in dir(item) for item in members.values() if isinstance(item, type))


class _Filler(Loader):
    def __init__(self, members: Callable[[], Mapping[str, object]]) -> None:
        self._members = members

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._members())


def _root_members() -> dict[str, object]:
    def refuse(name: str) -> None:
        raise UnsupportedError(f"{_ROOT}.{name}")

    return {**root_members(), "__getattr__": refuse}


class _Finder(MetaPathFinder):
    """A package below HiggsAnalysis has the files of its folders, and also those that lie loose on Python's path."""

    def __init__(self, tables: Path | None) -> None:
        self._folders = [Path(entry).absolute() for entry in ("", *sys.path)]
        if release := os.environ.get("CMSSW_BASE"):
            self._folders.append(Path(release, "src"))
        self._checkout = [tables.parent.parent / "python"] if tables and tables.match(_TABLES) else []

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        package, _, last = name.rpartition(".")
        if name == _ROOT:
            return ModuleSpec(name, _Filler(_root_members))
        if _TOP in (name, package):
            spec = ModuleSpec(name, _Filler(dict), is_package=True)
            spec.submodule_search_locations = self._locations(name) if package else []
            return spec
        if package != _COMBINE or last not in BUILT_IN:
            return None
        if last != _NEVER_FROM_A_FILE:
            for folder in path or ():
                found = PathFinder.find_spec(name, [folder])
                if found and found.origin and not _imports(Path(found.origin), name):
                    return found
        return ModuleSpec(name, _Filler(BUILT_IN[last]))

    def _locations(self, package: str) -> list[str]:
        """CMSSW keeps the files in a folder python."""
        inside = [folder.joinpath(*package.split("."), below) for folder in self._folders for below in ("python", "")]
        checkout = self._checkout if package == _COMBINE else []
        return [str(folder) for folder in (*inside, *self._folders, *checkout) if folder.is_dir()]


def _imports(file: Path, module: str) -> bool:
    """Such a file builds on the module of its own name, so it cannot be that module."""
    return bool(re.search(rf"^\s*(from|import)\s+{re.escape(module)}\b", file.read_text(errors="replace"), re.M))


@contextmanager
def stand_in_modules(tables: Path | None) -> Iterator[None]:
    """Afterwards only the libraries that the model has imported stay, since many cannot be loaded twice."""
    with _ONE_AT_A_TIME, lists_restored():
        hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in (_ROOT, _TOP)}
        before = set(sys.modules)
        path = list(sys.path)
        finder = _Finder(tables)
        sys.meta_path.insert(0, finder)
        sys.path.append(os.getcwd())
        importlib.invalidate_caches()
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
            sys.path[:] = path
            added = {name: sys.modules[name] for name in sys.modules.keys() - before}
            passing = {name.split(".")[0] for name, module in added.items() if _is_passing(module)}
            for name in added:
                if name.split(".")[0] in {_ROOT, _TOP, *passing} - {"templfit"}:
                    del sys.modules[name]
            sys.modules.update(hidden)


def _is_passing(module: object) -> bool:
    """A user's file, or an installed one with models."""
    members = getattr(module, "__dict__", {})
    file = members.get("__file__") or "<none>"
    return not is_library(file) or has_models(members)


def model_named(stated: object) -> object:
    """An object that the caller also holds is copied, since a run changes it."""
    if not isinstance(stated, str):
        return copy.deepcopy(stated)
    module_name, colon, name = stated.partition(":")
    if not (colon and name and all(module_name.split("."))):
        raise InputError("expected MODULE:OBJECT, such as HiggsAnalysis.CombinedLimit.PhysicsModel:multiSignalModel")
    is_held = module_name in sys.modules
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # The model's file is there, and needs another.
        hint = "; for Combine's own files give --higgs-tables (higgs_tables= in Python) inside its source"
        cause = f"there is no module {module_name!r} on Python's path or in the working folder"
        raise InputError(cause + hint if module_name.startswith(_COMBINE) else cause) from None
    if not hasattr(module, name):
        raise InputError(f"{getattr(module, '__file__', module_name)} has no {name!r}{suggest(name, dir(module))}")
    return copy.deepcopy(getattr(module, name)) if is_held else getattr(module, name)
