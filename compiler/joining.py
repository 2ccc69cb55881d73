"""Joins the engine's modules into one. They then call each other directly, and need no declaration files."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from compiler import rules
from compiler.errors import BuildError
from compiler.syntax import LOOPS_PACKAGE, assignments


def join(folder: Path) -> ast.Module:
    """Each module comes after those that it imports."""
    modules = {path.stem: _read(path) for path in sorted(folder.glob("[!_]*.py"))}
    for name, module in modules.items():
        _prefix_private_names(module, name)
    _refuse_clashes(modules)
    return ast.Module([node for name in _in_order(modules) for node in modules[name].body], [])


def _read(path: Path) -> ast.Module:
    module = ast.parse(path.read_bytes(), path.name)
    rules.check(module, path.name)
    return module


def _in_order(modules: dict[str, ast.Module]) -> list[str]:
    imports = {name: _siblings(module) for name, module in modules.items()}
    for name, siblings in imports.items():
        if missing := sorted(set(siblings) - set(modules)):
            raise BuildError(f"{name}.py imports {missing[0]}.py, which is not among the loops")
    try:
        return list(TopologicalSorter(imports).static_order())
    except CycleError as error:
        raise BuildError(f"these modules import each other in a circle: {', '.join(error.args[1])}") from None


def _siblings(module: ast.Module) -> list[str]:
    imported = [node.module or "" for node in module.body if isinstance(node, ast.ImportFrom)]
    return [name.removeprefix(LOOPS_PACKAGE) for name in imported if name.startswith(LOOPS_PACKAGE)]


def _definitions(module: ast.Module) -> list[ast.FunctionDef | ast.ClassDef]:
    return [node for node in module.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]


def _defined_names(module: ast.Module) -> list[str]:
    return [node.name for node in _definitions(module)] + [name for name, _ in assignments(module.body)]


def _prefix_private_names(module: ast.Module, prefix: str) -> None:
    """Two modules may use the same private name."""
    renamed = {name: f"_{prefix}{name}" for name in _defined_names(module) if name.startswith("_")}
    for node in ast.walk(module):
        if isinstance(node, ast.Name):
            node.id = renamed.get(node.id, node.id)
    for definition in _definitions(module):
        definition.name = renamed.get(definition.name, definition.name)


def _refuse_clashes(modules: dict[str, ast.Module]) -> None:
    homes: dict[str, str] = {}
    for module_name, module in modules.items():
        for name in _defined_names(module):
            if name in homes:
                raise BuildError(f"{name} is defined in {homes[name]}.py and again in {module_name}.py")
            homes[name] = module_name
